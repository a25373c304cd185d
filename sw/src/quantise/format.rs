//! Chooses a tensor's format: the range that balances rounding against saturation.

use super::calibrate::{Range, union};
use crate::fixed::Format;

const BINS: usize = 2048;
/// Ranges are tried in eighths of an octave.
const CANDIDATES: i32 = 96;

/// Scales `unit * 2^k / m`, for which a sum in steps of `unit` needs a multiplier `m` of at most `multiplier_bits`.
#[derive(Clone, Copy)]
pub struct Grid {
    pub unit: f64,
    pub multiplier_bits: u32,
}

/// The multiplier width worth paying for to fit codes of `bits` closely: a power of two wastes up to one bit.
pub fn multiplier_bits(bits: u32) -> u32 {
    match bits {
        ..=4 => 3,
        5 => 2,
        _ => 1,
    }
}

/// The grid on which sums in steps of each of `units` need no multiplier, if there is one.
pub fn common_grid(units: &[f64], bits: u32) -> Option<Grid> {
    let mut units = units.iter().map(|unit| unit.abs()).filter(|unit| unit.is_normal());
    let unit = units.next()?;
    let in_step = |other: f64| ((other / unit).log2() - (other / unit).log2().round()).abs() < 1e-5;
    units.all(in_step).then_some(Grid { unit, multiplier_bits: multiplier_bits(bits) })
}

impl Grid {
    /// The least scale on the grid that is no less than `scale`.
    pub fn above(self, scale: f64) -> f64 {
        let ratio = self.unit / scale * (1.0 + 1e-6);
        let last_bit = (ratio.log2().floor() + 1.0 - f64::from(self.multiplier_bits)).exp2();
        self.unit / ((ratio / last_bit).floor() * last_bit)
    }
}

/// The format of `bits` that spans `range` and zero; it is signed if the range is.
pub fn spanning(range: Range, bits: u32, grid: Option<Grid>) -> Format {
    let [low, high] = union(range, [0.0; 2]).map(f64::from);
    let steps = f64::from((1u32 << bits) - 1);
    let width = if high - low > 1e-30 { high - low } else { 1.0 };
    let scale = grid.map_or(width / steps, |grid| grid.above(width / steps));
    let format = Format::new(bits, low < 0.0, scale as f32, 0);
    Format { zero_point: format.low + (-low / width * steps).round() as i32, ..format }
}

/// The values that are not zero, since zero is always exact.
pub struct Histogram {
    /// Each value and how often it occurs.
    bins: Vec<(f32, f32)>,
    range: Range,
}

impl Histogram {
    /// `values` lie in `range` once each channel is divided by its gain.
    pub fn new(values: &[f32], gains: &[f32], range: Range) -> Self {
        let width = (range[1] - range[0]).max(1e-30) / BINS as f32;
        let factors: Vec<f32> = gains.iter().map(|gain| 1.0 / (gain * width)).collect();
        let (first, mut counts) = (range[0] / width, vec![0u32; BINS]);
        for pixel in values.chunks(gains.len()) {
            for (&x, factor) in pixel.iter().zip(&factors) {
                counts[((x * factor - first) as usize).min(BINS - 1)] += u32::from(x != 0.0);
            }
        }
        let bins = counts.iter().enumerate().filter(|(_, count)| **count > 0);
        Self { bins: bins.map(|(bin, &count)| (range[0] + (bin as f32 + 0.5) * width, count as f32)).collect(), range }
    }

    /// Adds the ends of a range that frames outside the sample may reach.
    pub fn expect(&mut self, range: Range) {
        self.bins.extend(range.map(|x| (x, 1.0)));
        self.range = union(self.range, range);
    }

    /// The format with the least squared error, where saturation counts `caution` times as much as rounding.
    pub fn best_format(&self, bits: u32, grid: Option<Grid>, caution: f64) -> Format {
        let error = |format: &Format| -> f64 {
            let (low, high) = (format.real(format.low), format.real(format.high));
            let rounding = f64::from(format.scale).powi(2) / 12.0;
            let error = |x: f32| {
                let saturation = f64::from(x - x.clamp(low, high)).powi(2);
                caution * saturation + rounding.min(f64::from(x).powi(2))
            };
            self.bins.iter().map(|&(x, count)| f64::from(count) * error(x)).sum()
        };
        let shrunk = |eighths: i32| self.range.map(|x| x * (-eighths as f32 / 8.0).exp2());
        let candidates = (0..CANDIDATES).map(|eighths| spanning(shrunk(eighths), bits, grid));
        let scored = candidates.map(|format| (error(&format), format));
        scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are candidates").1
    }
}
