//! From frames, back to back, to a group with a frame in each lane.

use super::pointwise::apply;
use super::unit::{Floats, Unit};
use super::{Packing, Pointwise, Reals};
use crate::graph::Shape;
use crate::window::Axis;
use fearless_simd::prelude::*;

/// Where each stored channel of each pixel comes from: an element of the frame, or the zero after its last.
pub struct Loading {
    sources: Vec<[u32; 2]>,
    elements: usize,
}

impl Loading {
    /// The frame's elements in their own order, under the packing's shape.
    pub fn plain(packing: Packing) -> Self {
        Self::unfolded(packing.shape, Axis::valid(1, 1), packing)
    }

    /// Each pixel of the packing holds the pixels under one position of `columns`, side by side as its channels.
    pub fn unfolded(frame: Shape, columns: Axis, packing: Packing) -> Self {
        let (Shape { width, channels, .. }, stored) = (packing.shape, packing.stored_channels());
        let source = |at: usize| {
            let (pixel, channel) = (at / stored, at % stored);
            let column =
                columns.source(frame.width, pixel % width, channel / frame.channels).filter(|_| channel < channels);
            let element = |column| (pixel / width * frame.width + column) * frame.channels + channel % frame.channels;
            column.map_or(frame.elements(), element) as u32
        };
        let pairs = (0..packing.shape.pixels() * stored).step_by(2);
        Self { sources: pairs.map(|at| [source(at), source(at + 1)]).collect(), elements: frame.elements() }
    }
}

/// `(rounding(value) - centre) * scale`.
#[derive(Clone, Copy)]
pub struct Scaling {
    pub rounding: Pointwise,
    pub centre: f32,
    pub scale: f32,
}

/// The frame of each lane. Lanes with no frame repeat the first.
#[inline(always)]
pub(super) fn rows(frames: &[f32], elements: usize) -> [&[f32]; 16] {
    let mut rows = [frames; 16];
    for (row, frame) in rows.iter_mut().zip(frames.chunks_exact(elements)) {
        *row = frame;
    }
    rows
}

/// One element of each lane's frame.
#[inline(always)]
pub(super) fn across<U: Unit>(unit: U, rows: &[&[f32]; 16], element: usize) -> Floats<U> {
    let mut values = [0.0; 16];
    for (value, row) in values[..U::LANES].iter_mut().zip(rows) {
        *value = row[element];
    }
    Floats::<U>::from_slice(unit.simd(), &values[..U::LANES])
}

#[inline(always)]
fn load<U: Unit>(unit: U, loading: &Loading, scaling: Scaling, frames: &[f32], lanes: &mut [u32], output: &mut [u32]) {
    let rows = rows(frames, loading.elements);
    for element in 0..loading.elements {
        let values = apply(unit, scaling.rounding, across(unit, &rows, element), 0);
        unit.store(lanes, element, ((values - scaling.centre) * scaling.scale).bitcast());
    }
    unit.store(lanes, loading.elements, unit.word(0));
    for (pair, &[a, b]) in loading.sources.iter().enumerate() {
        unit.store_pair(output, pair, [unit.load(lanes, a as usize).bitcast(), unit.load(lanes, b as usize).bitcast()]);
    }
}

impl Reals {
    /// `scratch` holds a vector for each element of a frame, and one more. Lanes with no frame repeat the first.
    pub fn load(self, loading: &Loading, scaling: Scaling, frames: &[f32], scratch: &mut [u32], output: &mut [u32]) {
        with_reals!(self, unit => load(unit, loading, scaling, frames, scratch, output));
    }
}
