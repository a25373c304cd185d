//! Formats that lose nothing, for the values that a quantised model computes exactly between its quantisers.

use super::calibrate::Range;
use super::rescale::Line;
use crate::fixed::{Format, MAX_EXACT_BITS};

/// A sum reaches its exact format by a whole multiplier below this.
pub const MAX_EXACT_MULTIPLIER: f64 = 65_536.0;

/// The largest step of which both are whole multiples. Remainders of floating-point numbers are exact.
pub fn common_step(a: f64, b: f64) -> f64 {
    if b == 0.0 { a.abs() } else { common_step(b, a % b) }
}

/// Values that are whole multiples of a step.
#[derive(Clone, Copy)]
pub struct Multiples {
    pub step: f64,
    pub low: f64,
    pub high: f64,
    /// The largest step of the sums that they come from.
    pub gain: f64,
}

impl Multiples {
    const ZERO: Self = Self { step: 0.0, low: 0.0, high: 0.0, gain: 0.0 };

    /// Zero, and whatever `lines` can give.
    pub fn of_lines(lines: &[Line]) -> Self {
        let add = |all: Self, line: &Line| {
            let (step, [a, b]) = (common_step(common_step(all.step, line.gain), line.offset), line.ends());
            Self { step, low: all.low.min(a).min(b), high: all.high.max(a).max(b), gain: all.gain.max(line.gain.abs()) }
        };
        lines.iter().fold(Self::ZERO, add)
    }

    /// Zero and `values`.
    pub fn of_values(values: &[f32]) -> Self {
        values.iter().fold(Self::ZERO, |all, &value| all.with(value.into()))
    }

    pub fn with(self, value: f64) -> Self {
        Self { step: common_step(self.step, value), low: self.low.min(value), high: self.high.max(value), ..self }
    }

    /// The values after they are clamped to `bounds`.
    pub fn clamped(self, bounds: Range) -> Self {
        let [low, high] = [self.low, self.high].map(|end| end.clamp(bounds[0].into(), bounds[1].into()));
        Self { low: 0.0, high: 0.0, ..self }.with(low).with(high)
    }

    /// The format whose codes are these values, if they are few enough.
    pub fn format(self) -> Option<Format> {
        let (scale, most) = (self.step as f32, f64::from(1 << (MAX_EXACT_BITS - 1)));
        let [low, high] = [self.low, self.high].map(|end| (end / self.step).round());
        let fits = scale.is_normal() && f64::from(scale) == self.step && -most <= low && high < most;
        (fits && self.gain < MAX_EXACT_MULTIPLIER * self.step).then_some(Format {
            low: low as i32,
            high: high as i32,
            scale,
            zero_point: 0,
        })
    }
}
