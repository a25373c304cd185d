//! From a data set's own values to what the first layer is trained on.

use crate::data::Dataset;
use crate::fixed::Format;
use crate::graph::Shape;
use crate::kernels::{Pointwise, Scaling};
use crate::quantise::input_format;

/// Frames that the scaling is fitted to.
const SAMPLE_FRAMES: usize = 1024;

/// Data is centred only if its mean is more than this many deviations from zero: a dark background is best left at zero.
const OFF_CENTRE: f64 = 1.5;

/// `(value - centre) * scale`, after rounding to `format`.
#[derive(Clone, Copy, Debug)]
pub struct Preprocessor {
    pub centre: f32,
    /// A power of two, so that folding it into weights is exact.
    pub scale: f32,
    pub format: Option<Format>,
}

/// Evenly spread frames of a data set.
pub fn sample(data: &Dataset) -> impl Iterator<Item = Vec<f32>> {
    (0..data.frames()).step_by(data.frames().div_ceil(SAMPLE_FRAMES)).map(|index| data.frame(index))
}

/// The mean and the deviation of all values.
pub fn statistics(frames: impl Iterator<Item = Vec<f32>>) -> (f64, f64) {
    let (mut count, mut sum, mut squares) = (0.0, 0.0, 0.0);
    for value in frames.flatten().map(f64::from) {
        (count, sum, squares) = (count + 1.0, sum + value, squares + value * value);
    }
    (sum / count, (squares / count - (sum / count).powi(2)).max(0.0).sqrt())
}

/// The power of two that brings a root mean square nearest to 1.
pub fn unit_scale(mean: f64, deviation: f64) -> f32 {
    let size = mean.hypot(deviation);
    if size > 0.0 { (-size.log2().round().clamp(-100.0, 100.0)).exp2() as f32 } else { 1.0 }
}

impl Preprocessor {
    pub const IDENTITY: Self = Self { centre: 0.0, scale: 1.0, format: None };

    /// With `bits`, frames are rounded to codes of that width.
    pub fn fit(data: &Dataset, bits: Option<u32>) -> Self {
        let (mean, deviation) = statistics(sample(data));
        let format = bits.map(|bits| input_format(data, bits));
        let step = format.map(|format| f64::from(format.scale)).or(data.values.is_bytes().then_some(1.0));
        let centre = step.map_or(mean, |step| (mean / step).round() * step);
        let centre = if mean.abs() > OFF_CENTRE * deviation { centre } else { 0.0 };
        Self { centre: centre as f32, scale: unit_scale(mean - centre, deviation), format }
    }

    pub fn scaling(&self) -> Scaling {
        Scaling {
            rounding: self.format.map_or(Pointwise::Identity, Pointwise::Quantise),
            centre: self.centre,
            scale: self.scale,
        }
    }
}

/// Copies a frame, moved down and to the right. The edge is repeated into the space that opens.
pub fn shift(frame: &[f32], shape: Shape, [down, right]: [isize; 2], moved: &mut [f32]) {
    let source = |at: usize, by: isize, size: usize| at.saturating_add_signed(-by).min(size - 1);
    let row_length = shape.width * shape.channels;
    for (row, moved) in moved.chunks_exact_mut(row_length).enumerate() {
        let from = &frame[source(row, down, shape.height) * row_length..][..row_length];
        for channel in 0..shape.channels {
            for column in 0..shape.width {
                moved[column * shape.channels + channel] =
                    from[source(column, right, shape.width) * shape.channels + channel];
            }
        }
    }
}
