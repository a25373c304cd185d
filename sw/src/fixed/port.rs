//! What the codes at a model's inputs and outputs mean to its user.

use super::{Format, Model};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// One channel's real value = (code - `zero_point`) * `scale`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub scale: f64,
    /// With a fraction where the edges between codes must lie on a quantiser's thresholds.
    pub zero_point: f64,
}

impl From<Format> for Unit {
    fn from(format: Format) -> Self {
        Self { scale: format.scale.into(), zero_point: format.zero_point.into() }
    }
}

impl Unit {
    pub fn real(self, code: i32) -> f32 {
        ((f64::from(code) - self.zero_point) * self.scale) as f32
    }

    /// The nearest code, with no limit on its size.
    pub fn code(self, real: f32) -> f64 {
        let whole = self.zero_point.floor();
        (f64::from(real) / self.scale + (self.zero_point - whole)).round_ties_even() + whole
    }
}

/// Converts between the real values of frames and their codes. An element's index may run on over several frames.
#[derive(Clone, Copy, Debug)]
pub struct Encoding<'a> {
    pub format: Format,
    /// One for each channel; or none, if the format's own scale and zero point hold for all.
    pub units: &'a [Unit],
}

/// An [`Encoding`] that owns its units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortCodes {
    pub format: Format,
    pub units: Vec<Unit>,
}

impl From<Encoding<'_>> for PortCodes {
    fn from(Encoding { format, units }: Encoding<'_>) -> Self {
        Self { format, units: units.to_vec() }
    }
}

impl PortCodes {
    pub fn encoding(&self) -> Encoding<'_> {
        Encoding { format: self.format, units: &self.units }
    }
}

impl Encoding<'_> {
    pub fn unit(&self, element: usize) -> Unit {
        element.checked_rem(self.units.len()).map_or(self.format.into(), |channel| self.units[channel])
    }

    pub fn code(&self, element: usize, real: f32) -> i32 {
        match self.units {
            [] => self.format.code(real),
            _ => (self.unit(element).code(real) as i32).clamp(self.format.low, self.format.high),
        }
    }

    pub fn codes(&self, reals: &[f32]) -> Vec<i32> {
        reals.iter().enumerate().map(|(element, &real)| self.code(element, real)).collect()
    }

    pub fn real(&self, element: usize, code: i32) -> f32 {
        self.unit(element).real(code)
    }

    pub fn reals(&self, codes: &[i32]) -> Vec<f32> {
        codes.iter().enumerate().map(|(element, &code)| self.real(element, code)).collect()
    }
}

/// Converts `frames`, whose ports lie at `spans`, a port's elements at a time.
fn by_port<A: Copy, B>(frames: &[A], spans: &[Range<usize>], convert: impl Fn(usize, &[A]) -> Vec<B>) -> Vec<B> {
    match spans {
        [_] => convert(0, frames),
        _ => frames
            .chunks(spans[spans.len() - 1].end)
            .flat_map(|frame| spans.iter().enumerate().flat_map(|(port, span)| convert(port, &frame[span.clone()])))
            .collect(),
    }
}

impl Model {
    pub fn input(&self, port: usize) -> Encoding<'_> {
        Encoding { format: self.formats[port], units: self.input_units.get(port).map_or(&[], Vec::as_slice) }
    }

    pub fn output(&self, port: usize) -> Encoding<'_> {
        let units = self.output_units.get(port).map_or(&[][..], Vec::as_slice);
        Encoding { format: self.formats[self.graph.outputs[port].tensor], units }
    }

    /// The codes of whole frames.
    pub fn encode(&self, frames: &[f32]) -> Vec<i32> {
        by_port(frames, &self.graph.input_spans(), |port, reals| self.input(port).codes(reals))
    }

    /// The real values of whole output frames.
    pub fn decode(&self, frames: &[i32]) -> Vec<f32> {
        by_port(frames, &self.graph.output_spans(), |port, codes| self.output(port).reals(codes))
    }
}
