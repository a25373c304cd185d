//! Turns real lines into [`Rescale`]s with as few multiplier bits as keep them faithful.

use super::exact::MAX_EXACT_MULTIPLIER;
use crate::fixed::{Correction, Format, MAX_MULTIPLIER_BITS, Rescale, Rounding};

const USUAL_MULTIPLIER_BITS: u32 = 16;
/// A larger gain is cut down to this, since one step of the sum then saturates any usual output.
pub const MAX_GAIN: f64 = 32768.0;
const MAX_SHIFT: u32 = 40;
/// A sum that moves its output by less than this many codes is left out.
const NEGLIGIBLE: f64 = 1.0 / 256.0;
/// Outputs with at most this many thresholds get every one of them exactly, if a multiplier can do that.
const FEW_THRESHOLDS: i32 = 15;
/// So do those with this many, if the gain is a simple fraction, as that of a mean is.
const MANY_THRESHOLDS: i32 = 4096;
const LARGEST_DENOMINATOR: f64 = 65_536.0;
/// Absorbs the rounding of `f64` where a value lies exactly on a threshold.
const SLACK: f64 = 1e-7;

/// `sum * gain + offset`, for sums within a range.
#[derive(Clone, Copy)]
pub struct Line {
    pub gain: f64,
    pub offset: f64,
    pub sums: [f64; 2],
}

/// How the values of lines, which are in codes, are rounded.
#[derive(Clone, Copy)]
pub struct Rescaling {
    /// With the bounds that codes saturate at.
    pub codes: Format,
    /// The model's own. Without it, to the nearest code with ties up.
    pub rounding: Option<Rounding>,
    /// A gain that cannot be exact is kept to within `2^-gain_bits` of itself, as far as `multiplier_bits` allow.
    pub gain_bits: u32,
    pub multiplier_bits: u32,
}

/// `gain` as a multiplier of `bits`, rounded by `round`, and a shift. The multiplier is odd unless the shift is 0.
fn approximate(gain: f64, bits: u32, round: fn(f64) -> f64) -> (i64, u32) {
    let shift = bits as i32 - 1 - gain.abs().log2().floor() as i32;
    let multiplier = round(gain * f64::from(shift).exp2()) as i64;
    let spare = (multiplier.trailing_zeros() as i32).min(shift);
    (if spare < 0 { multiplier << -spare } else { multiplier >> spare }, (shift - spare) as u32)
}

/// Whether `x` is whole, but for the rounding of `f64`.
fn is_whole(x: f64) -> bool {
    (x - x.round()).abs() <= 1e-13 * x.abs()
}

/// Whether `x` is a fraction with a small denominator. Those to try come from its continued fraction.
fn is_simple_fraction(x: f64) -> bool {
    let (mut rest, mut before, mut denominator) = (x.abs().fract(), 0.0, 1.0);
    while denominator <= LARGEST_DENOMINATOR && !is_whole(x * denominator) {
        (before, denominator) = (denominator, rest.recip().floor() * denominator + before);
        rest = rest.recip().fract();
    }
    denominator <= LARGEST_DENOMINATOR
}

impl Line {
    /// The values at the two ends of the sums.
    pub fn ends(self) -> [f64; 2] {
        self.sums.map(|sum| sum * self.gain + self.offset)
    }

    fn is_negligible(self) -> bool {
        self.gain.abs() * self.sums[1].abs().max(self.sums[0].abs()) < NEGLIGIBLE
    }
}

impl Rescaling {
    /// For a model's own rounding, they are exact if all of them can be.
    pub fn rescales(&self, lines: &[Line]) -> Vec<Rescale> {
        let settled: Vec<_> = lines.iter().map(|&line| self.constant(line).or_else(|| self.few(line))).collect();
        let pairs = || lines.iter().zip(&settled);
        let exact = pairs().map(|(&line, settled)| settled.or_else(|| self.exact(line))).collect::<Option<_>>();
        exact.unwrap_or_else(|| pairs().map(|(&line, settled)| settled.unwrap_or_else(|| self.near(line))).collect())
    }

    /// What the rescales need to round as the model does. Where their offsets can do that, they are changed to.
    pub fn correction(&self, rescales: &mut [Rescale]) -> Option<Correction> {
        let (rounding, Format { low, zero_point, .. }) = (self.rounding?, self.codes);
        let nudge: fn(&Rescale) -> i64 = match (rounding, low >= zero_point) {
            (Rounding::Floor, _) | (Rounding::TowardZero | Rounding::HalfAwayFromZero, true) => |_| 0,
            (Rounding::Ceiling, _) | (Rounding::AwayFromZero, true) => |it| (1 << it.shift) - it.edge,
            (Rounding::HalfTowardZero, true) => |it| -it.edge,
            _ if rounding.is_nearest() && rescales.iter().all(|it| it.edge == 0) => |_| 0,
            _ => return Some(Correction { rounding, zero_point }),
        };
        rescales.iter_mut().for_each(|it| *it = Rescale::new(it.multiplier, it.offset + nudge(it), it.shift));
        None
    }

    fn bias(&self) -> f64 {
        self.rounding.map_or(0.5, Rounding::bias)
    }

    /// The edge with which a correction leaves whole values alone.
    fn plain_edge(&self) -> i64 {
        self.rounding.is_some_and(|rounding| !rounding.is_nearest()).into()
    }

    fn code(&self, value: f64) -> f64 {
        let (zero, half) = (f64::from(self.codes.zero_point), (2.0 * value).round() / 2.0);
        let value = if (value - half).abs() < SLACK { half } else { value };
        let code = self.rounding.map_or((value + 0.5).floor(), |rounding| rounding.apply(value - zero) + zero);
        code.clamp(self.codes.low.into(), self.codes.high.into())
    }

    fn always(&self, value: f64) -> Rescale {
        Rescale { multiplier: 0, offset: self.code(value) as i64, shift: 0, edge: self.plain_edge() }
    }

    fn constant(&self, line: Line) -> Option<Rescale> {
        let [a, b] = line.ends();
        (self.code(a) == self.code(b)).then(|| self.always(a))
    }

    fn few(&self, line: Line) -> Option<Rescale> {
        let (thresholds, octaves) = (self.codes.high - self.codes.low, line.gain.abs().log2());
        // A model that was trained for shifts keeps them.
        let shifts = thresholds > 2 && (octaves - octaves.round()).abs() < 1e-5;
        (thresholds <= FEW_THRESHOLDS && !shifts).then(|| self.by_thresholds(line, USUAL_MULTIPLIER_BITS))?
    }

    fn exact(&self, line: Line) -> Option<Rescale> {
        self.rounding?;
        let scaled = |value: f64, shift: u32| value * f64::from(shift).exp2();
        let mut shifts = (0..=MAX_SHIFT).take_while(|&shift| scaled(line.gain.abs(), shift) < MAX_EXACT_MULTIPLIER);
        let Some(shift) = shifts.find(|&shift| is_whole(scaled(line.gain, shift))) else {
            let simple = self.codes.high - self.codes.low <= MANY_THRESHOLDS && is_simple_fraction(line.gain);
            return simple.then(|| self.by_thresholds(line, MAX_MULTIPLIER_BITS))?;
        };
        let offset = scaled(line.offset + self.bias(), shift);
        let edge = ((offset - offset.round()).abs() < SLACK).into();
        let multiplier = scaled(line.gain, shift).round() as i32;
        Some(Rescale { multiplier, offset: (offset + SLACK).floor() as i64, shift, edge })
    }

    fn near(&self, line: Line) -> Rescale {
        if line.is_negligible() {
            return self.always(line.offset);
        }
        let (gain, most) = (line.gain.clamp(-MAX_GAIN, MAX_GAIN), self.multiplier_bits.max(USUAL_MULTIPLIER_BITS));
        let real = |(multiplier, shift): (i64, u32)| multiplier as f64 / f64::from(shift).exp2();
        let (multiplier, shift) = (1..most)
            .map(|bits| approximate(gain, bits, f64::round))
            .find(|&near| (real(near) / gain - 1.0).abs() <= (-f64::from(self.gain_bits)).exp2())
            .unwrap_or(approximate(gain, most, f64::trunc));
        // The two lines cross at the zero point, where values are densest.
        let zero = f64::from(self.codes.zero_point.clamp(self.codes.low, self.codes.high));
        let offset = zero + (line.offset - zero) * real((multiplier, shift)) / line.gain + self.bias();
        let offset = offset * f64::from(shift).exp2();
        let edge = if (offset - offset.round()).abs() < SLACK { self.plain_edge() } else { 0 };
        Rescale { multiplier: multiplier as i32, offset: (offset + SLACK).floor() as i64, shift, edge }
    }

    /// The narrowest rescale that steps to each code at the very sum at which the line does, and that tells the sums
    /// which lie exactly on a threshold from the others.
    fn by_thresholds(&self, line: Line, most_bits: u32) -> Option<Rescale> {
        let rounding = self.rounding?;
        let threshold = |code: i32| {
            let sum = (f64::from(code) - rounding.bias() - line.offset) / line.gain.abs();
            let on_edge = rounding != Rounding::Floor && (sum - sum.round()).abs() < SLACK;
            (i128::from(code), (sum - SLACK).ceil() as i128, on_edge)
        };
        // A rounding that may add one also needs to know where the lowest code starts.
        let first = self.codes.low + i32::from(rounding.is_nearest() || rounding == Rounding::Floor);
        let thresholds: Vec<_> = (first..=self.codes.high).map(threshold).collect();
        if thresholds.len() > 1 && line.is_negligible() {
            return None;
        }
        let gain = if thresholds.len() == 1 { 1.0 } else { line.gain.abs().min(4096.0) };
        let roundings: [fn(f64) -> f64; 3] = [f64::round, |x| (x.round() - 1.0).max(1.0), |x| x.round() + 1.0];
        let mut candidates = (1..most_bits).flat_map(|bits| roundings.map(|to| approximate(gain, bits, to)));
        candidates.find_map(|(multiplier, shift)| {
            // The least offset with which each threshold's sum reaches its code.
            let least = |on_edge: Option<bool>| {
                let chosen = thresholds.iter().filter(move |threshold| on_edge.is_none_or(|it| it == threshold.2));
                chosen.map(move |(code, sum, _)| (code << shift) - sum * i128::from(multiplier))
            };
            let offset = least(None).max()?;
            let edge = least(Some(true)).min().map_or(0, |least| offset - least + 1);
            let apart = edge <= 1 << shift && least(Some(false)).all(|least| offset - least >= edge);
            (apart && offset < least(None).min()? + i128::from(multiplier)).then_some(Rescale {
                multiplier: multiplier as i32 * line.gain.signum() as i32,
                offset: offset as i64,
                shift,
                edge: edge as i64,
            })
        })
    }
}
