//! What the codes at a model's input and output mean to its user.

use super::{Format, Model};
use serde::{Deserialize, Serialize};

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

impl Model {
    pub fn input(&self) -> Encoding<'_> {
        Encoding { format: self.formats[0], units: &self.input_units }
    }

    pub fn output(&self) -> Encoding<'_> {
        Encoding { format: self.formats[self.graph.output()], units: &self.output_units }
    }
}
