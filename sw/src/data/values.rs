//! Numbers, stored in the smallest form that holds them exactly.

use super::Fault;
use super::split::digest;
use bytemuck::allocation::cast_vec;
use std::collections::TryReserveError;
use std::ops::Range;

/// The frames' values, back to back. A number means itself in every form.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Bytes(Vec<u8>),
    SignedBytes(Vec<i8>),
    Reals(Vec<f32>),
}

/// Evaluates one expression on the vector inside any form.
macro_rules! each_form {
    ($values:expr, $vector:ident => $body:expr) => {
        match $values {
            Values::Bytes($vector) => $body,
            Values::SignedBytes($vector) => $body,
            Values::Reals($vector) => $body,
        }
    };
}
pub(super) use each_form;

impl Default for Values {
    fn default() -> Self {
        Self::Bytes(Vec::new())
    }
}

impl From<Vec<u8>> for Values {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<Vec<i8>> for Values {
    fn from(bytes: Vec<i8>) -> Self {
        Self::SignedBytes(bytes)
    }
}

impl From<Vec<f32>> for Values {
    fn from(reals: Vec<f32>) -> Self {
        Self::Reals(reals)
    }
}

impl Values {
    pub fn len(&self) -> usize {
        each_form!(self, vector => vector.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the values are 8-bit integers, signed or not.
    pub fn is_bytes(&self) -> bool {
        !matches!(self, Self::Reals(_))
    }

    /// Fills `reals` with the values from `start` on.
    pub fn read(&self, start: usize, reals: &mut [f32]) {
        fn widen<T: Copy + Into<f32>>(from: &[T], to: &mut [f32]) {
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into());
        }
        each_form!(self, vector => widen(&vector[start..start + reals.len()], reals));
    }

    /// The least and the greatest value.
    pub fn range(&self) -> [f32; 2] {
        // Compared in their own type, so that a loop over bytes takes a vector at a time.
        fn range<T: Copy + PartialOrd + Into<f32>>(values: &[T]) -> [f32; 2] {
            let Some(&first) = values.first() else { return [f32::MAX, f32::MIN] };
            let widen = |(low, high): (T, T), &x: &T| (if x < low { x } else { low }, if x > high { x } else { high });
            let (low, high) = values.iter().fold((first, first), widen);
            [low.into(), high.into()]
        }
        each_form!(self, vector => range(vector))
    }

    /// Appends `reals`, in a wider form if they need one. `expected` is the final length, or 0 if it is unknown.
    pub(crate) fn extend(&mut self, reals: &[f32], expected: usize) -> Result<(), Fault> {
        let more = expected.saturating_sub(self.len()).max(reals.len());
        let all = |fits: fn(f32) -> bool| reals.iter().fold(true, |all, &x| all & fits(x));
        let signed = |x: f32| f32::from(x as i8) == x;
        match self {
            Self::Bytes(bytes) if all(|x| f32::from(x as u8) == x) => {
                append(bytes, more, reals.iter().map(|&x| x as u8))
            }
            Self::SignedBytes(bytes) if all(signed) => append(bytes, more, reals.iter().map(|&x| x as i8)),
            Self::Reals(stored) => append(stored, more, reals.iter().copied()),
            Self::Bytes(bytes) if all(signed) && bytes.is_ascii() => {
                *self = Self::SignedBytes(cast_vec(std::mem::take(bytes)));
                self.extend(reals, expected)
            }
            _ => {
                let mut wide = Vec::new();
                wide.try_reserve(self.len() + more).map_err(no_room)?;
                wide.resize(self.len(), 0.0);
                self.read(0, &mut wide);
                *self = Self::Reals(wide);
                self.extend(reals, expected)
            }
        }
    }

    /// Appends `more`, as `extend` does.
    pub(super) fn join(&mut self, more: &Self, expected: usize) -> Result<(), Fault> {
        const RUN: usize = 1 << 16;
        let mut reals = vec![0.0; more.len().min(RUN)];
        (0..more.len()).step_by(RUN).try_for_each(|start| {
            let run = &mut reals[..RUN.min(more.len() - start)];
            more.read(start, run);
            self.extend(run, expected)
        })
    }

    /// A hash of some values, which does not depend on their form.
    pub(super) fn digest(&self, range: Range<usize>) -> u64 {
        if let Self::Bytes(bytes) = self {
            return digest(&bytes[range]);
        }
        let mut reals = vec![0.0; range.len()];
        self.read(range.start, &mut reals);
        if reals.iter().all(|&x| f32::from(x as u8) == x) {
            digest(Vec::from_iter(reals.iter().map(|&x| x as u8)))
        } else {
            // Adding zero makes -0 into 0.
            digest(Vec::from_iter(reals.iter().map(|&x| (x + 0.0).to_bits())))
        }
    }

    /// Makes element `i` of each frame its former element `sources[i]`.
    pub(super) fn reorder(&mut self, sources: &[u32]) {
        each_form!(self, vector => for frame in vector.chunks_exact_mut(sources.len()) {
            let before = frame.to_vec();
            frame.iter_mut().zip(sources).for_each(|(to, &source)| *to = before[source as usize]);
        });
    }
}

pub(super) fn append<T>(vector: &mut Vec<T>, room: usize, more: impl Iterator<Item = T>) -> Result<(), Fault> {
    vector.try_reserve(room).map_err(no_room)?;
    vector.extend(more);
    Ok(())
}

fn no_room(_: TryReserveError) -> Fault {
    Fault("the data does not fit in memory".into())
}
