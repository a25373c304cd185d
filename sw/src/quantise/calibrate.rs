//! The values that a float model takes on its calibration frames: their ranges on all, and a sample of the values.

use super::lower::{Lowered, Lowering};
use super::output::Meaning;
use super::precision::{Change, Widths};
use super::stages::Stages;
use super::{Error, Precision};
use crate::data::Dataset;
use crate::float;
use crate::graph::Tensor;
use crate::infer;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

const MAX_FRAMES: usize = 1024;
/// Large networks get fewer frames, so that about this many values are kept.
const KEPT_VALUES: usize = 1 << 25;
/// They get this many frames even so, unless that keeps over [`MOST_KEPT_VALUES`].
const MIN_FRAMES: usize = 32;
const MOST_KEPT_VALUES: usize = 1 << 26;
/// Frames are run in batches of about this many values.
const BATCH_VALUES: usize = 1 << 24;
const MAX_BATCH_FRAMES: usize = 64;
/// The most window positions that the rounding of a layer's weights looks at.
const PATCHES: usize = 2048;
/// A frame is far out if it drives the first layer this many times as hard as three quarters of the frames do.
const FAR: f32 = 16.0;
const LARGEST_VALUE: f32 = 1e30;

/// The smallest and the largest value.
pub type Range = [f32; 2];

pub const EMPTY: Range = [f32::INFINITY, f32::NEG_INFINITY];

pub fn union([low, high]: Range, other: Range) -> Range {
    [low.min(other[0]), high.max(other[1])]
}

/// The range that holds all of `ranges`.
pub fn overall(ranges: &[Range]) -> Range {
    ranges.iter().copied().fold(EMPTY, union)
}

pub fn magnitude([low, high]: Range) -> f32 {
    high.max(-low)
}

/// The mean and the deviation of each channel of `values`.
pub fn moments(values: &[f32], channels: usize) -> Vec<(f64, f64)> {
    let count = (values.len() / channels).max(1) as f64;
    let average = |term: &dyn Fn(usize, f64) -> f64| {
        let mut sums = vec![0.0; channels];
        for pixel in values.chunks(channels) {
            sums.iter_mut().zip(pixel).enumerate().for_each(|(at, (sum, &x))| *sum += term(at, x.into()));
        }
        sums.into_iter().map(|sum| sum / count).collect::<Vec<f64>>()
    };
    let means = average(&|_, x| x);
    let variances = average(&|at, x| (x - means[at]).powi(2));
    means.into_iter().zip(variances).map(|(mean, variance)| (mean, variance.sqrt())).collect()
}

/// How many frames to keep every tensor of at once.
pub fn batch_frames(model: &float::Model) -> usize {
    let elements: usize = model.tensors().map(|tensor| model.shape(tensor).elements()).sum();
    (BATCH_VALUES / elements).clamp(2, MAX_BATCH_FRAMES)
}

/// Up to `most` different numbers below `count`, in a random order with a fixed seed.
pub fn picks(count: usize, most: usize) -> Vec<usize> {
    rand::seq::index::sample(&mut ChaCha8Rng::seed_from_u64(0), count, most.min(count)).into_vec()
}

pub fn sample(data: &Dataset, most: usize) -> Dataset {
    data.select(&picks(data.frames(), most))
}

/// For each input, the output of the first layer with weights that it reaches. There, features in any units count by
/// their effect.
pub fn first_sums(model: &float::Model) -> Vec<Tensor> {
    let readers = model.readers();
    let first = |input: Tensor| {
        let mut path = std::iter::successors(Some(input), |&at| readers[at].first().copied());
        path.find(|&at| model.node(at).is_some_and(|node| node.op.filters().is_some())).unwrap_or(input)
    };
    model.input_tensors().map(first).collect()
}

/// The value that stands out most in the frame that lies farthest from the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FarValue {
    pub value: f32,
    /// The input's name, if there are several.
    #[serde(default)]
    pub input: Option<String>,
    pub channel: usize,
    /// The mean and the deviation of that channel in the usual frames.
    pub usual: (f64, f64),
    /// How many frames are far out.
    pub frames: usize,
}

impl fmt::Display for FarValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, input, channel, usual: (mean, deviation), frames } = self;
        let input = input.as_ref().map_or("input".into(), |name| format!("`{name}`,"));
        write!(
            f,
            "the calibration data has the value {value} in {input} channel {channel}, whose usual values are \
             {mean:.3} with a deviation of {deviation:.3} (frames so far out: {frames})"
        )
    }
}

/// Which of the calibration frames are what.
#[derive(Clone, Default)]
pub struct Frames {
    /// Those whose values are kept. None is far out.
    pub sample: Vec<usize>,
    /// Those that are far out, the farthest first.
    pub far: Vec<usize>,
    /// Those in which the output, or any whole tensor, reaches an end of its range.
    pub extreme: Vec<usize>,
    /// A frame is far out if one of the [`first_sums`] passes its entry.
    pub far_peaks: Vec<f32>,
}

pub struct Calibration<'a> {
    pub model: &'a float::Model,
    pub stages: Stages<'a>,
    /// By output.
    pub meanings: Vec<Meaning>,
    /// `None` if the values are made up, and are pixels of no frame.
    pub frames: Option<Frames>,
    pub patches: usize,
    /// By input: whether all its values are whole numbers.
    pub whole: Vec<bool>,
    /// By float tensor and channel, over all frames.
    pub ranges: Vec<Vec<Range>>,
    /// By float tensor: the sampled frames back to back, if a stage equals it.
    pub(super) values: Vec<Vec<f32>>,
}

pub fn is_whole(values: &[f32]) -> bool {
    values.iter().all(|&x| x as i32 as f32 == x)
}

/// Whether the elements at `span` of every frame are whole numbers.
pub fn has_whole_numbers(data: &Dataset, span: std::ops::Range<usize>) -> bool {
    data.values.is_bytes() || (0..data.frames()).all(|index| is_whole(&data.frame(index)[span.clone()]))
}

/// Fails unless `data` holds frames for `model`.
pub fn check_frames(model: &float::Model, data: &Dataset) -> Result<(), Error> {
    model.validate()?;
    if data.shape != model.frame() {
        return Err(Error::Shape { data: data.shape, model: model.frame() });
    }
    if data.frames() == 0 { Err(Error::NoFrames) } else { Ok(()) }
}

impl<'a> Calibration<'a> {
    pub fn new(model: &'a float::Model, data: &Dataset, meanings: &[Meaning]) -> Result<Self, Error> {
        check_frames(model, data)?;
        let (stages, network) = (Stages::new(model), infer::Float::new(model));
        let kept = BTreeSet::from_iter(stages.graph.tensors().filter_map(|at| stages.counterpart(at)));
        let elements: usize = kept.iter().map(|&at| model.shape(at).elements()).sum();
        let most = (KEPT_VALUES / elements).max(MIN_FRAMES.min(MOST_KEPT_VALUES / elements)).clamp(2, MAX_FRAMES);

        let survey = network.survey(data, &first_sums(model));
        let frames = Frames::new(model, &survey, most);
        let (sample, batch) = (data.select(&frames.sample), batch_frames(model));
        let mut values = vec![Vec::new(); model.tensors().len()];
        for first in (0..sample.frames()).step_by(batch) {
            let tensors = network.tensors(&sample, first..(first + batch).min(sample.frames()));
            kept.iter().for_each(|&at| values[at].extend_from_slice(&tensors[at]));
        }
        let range = |ends: &[infer::Extreme; 2]| ends.map(|end| end.value);
        let ranges = survey.extremes.iter().map(|channels| channels.iter().map(range).collect()).collect();
        let whole = model.input_spans().into_iter().map(|span| has_whole_numbers(data, span)).collect();
        Self { model, stages, meanings: meanings.into(), frames: Some(frames), patches: PATCHES, whole, ranges, values }
            .finite()
    }

    pub(super) fn finite(self) -> Result<Self, Error> {
        for (tensor, (ranges, values)) in self.model.tensors().zip(self.ranges.iter().zip(&self.values)) {
            let mut values = ranges.as_flattened().iter().chain(values);
            if let Some(&value) = values.find(|value| value.is_nan() || value.abs() >= LARGEST_VALUE) {
                let layer = self.model.name(tensor).into();
                return Err(Error::NotFinite { layer, value });
            }
        }
        Ok(self)
    }

    /// The same ranges with the values of fewer frames, which is quicker to lower.
    pub fn brief(&self, most: usize) -> Self {
        let mut frames = self.frames.clone().unwrap_or_default();
        frames.sample.truncate(most);
        let first = |(tensor, values): (Tensor, &Vec<f32>)| {
            values[..values.len().min(most * self.model.shape(tensor).elements())].to_vec()
        };
        let values = self.model.tensors().zip(&self.values).map(first).collect();
        let (stages, ranges) = (Stages::new(self.model), self.ranges.clone());
        let (model, meanings, whole) = (self.model, self.meanings.clone(), self.whole.clone());
        Self { model, stages, meanings, frames: Some(frames), patches: PATCHES / 8, whole, ranges, values }
    }

    /// What makes the farthest of the frames in `data` far out, if any is.
    pub fn far_value(&self, data: &Dataset) -> Option<FarValue> {
        let far = &self.frames.as_ref()?.far;
        let (frame, model, mut farthest) = (data.frame(*far.first()?), self.model, None);
        for (tensor, span) in model.input_tensors().zip(model.input_spans()) {
            let usual = moments(self.values(tensor), model.shape(tensor).channels);
            for (&value, (channel, &usual)) in frame[span].iter().zip(usual.iter().enumerate().cycle()) {
                let distance = (f64::from(value) - usual.0).abs() / (usual.1 + 1e-30);
                if farthest.as_ref().is_none_or(|(most, _)| distance > *most) {
                    let input = (model.inputs.len() > 1).then(|| model.name(tensor).into());
                    farthest = Some((distance, FarValue { value, input, channel, usual, frames: far.len() }));
                }
            }
        }
        farthest.map(|(_, value)| value)
    }

    /// The values of a stage's tensor, which must have a counterpart.
    pub fn values(&self, tensor: Tensor) -> &[f32] {
        &self.values[self.counterpart(tensor)]
    }

    /// The range of each channel of a stage's tensor, which must have a counterpart.
    pub fn channel_ranges(&self, tensor: Tensor) -> &[Range] {
        &self.ranges[self.counterpart(tensor)]
    }

    fn counterpart(&self, tensor: Tensor) -> Tensor {
        self.stages.counterpart(tensor).expect("only tensors on the way to a destination lose their counterpart")
    }

    pub fn lower(&self, precision: &Precision, changes: &[Change]) -> Result<Lowered, Error> {
        precision.check(self.model)?;
        let mut lowered = Lowering::run(self, Widths { stages: &self.stages, precision, changes });
        lowered.model.graph.continuous = self.model.continuous;
        lowered.model.validate()?;
        Ok(lowered)
    }
}

impl Frames {
    fn new(model: &float::Model, infer::Survey { extremes, peaks }: &infer::Survey, most: usize) -> Self {
        let far_peak = |peaks: &Vec<f32>| {
            let upper_quartile = *peaks.clone().select_nth_unstable_by(peaks.len() / 4, |a, b| b.total_cmp(a)).1;
            if upper_quartile > 0.0 { FAR * upper_quartile } else { f32::INFINITY }
        };
        let frames = Self { far_peaks: peaks.iter().map(far_peak).collect(), ..Self::default() };
        let (mut far, usual): (Vec<usize>, Vec<_>) =
            (0..peaks[0].len()).partition(|&at| frames.excess(peaks, at) > 1.0);
        far.sort_by(|&a, &b| frames.excess(peaks, b).total_cmp(&frames.excess(peaks, a)));
        let sample = picks(usual.len(), most).into_iter().map(|at| usual[at]).collect();

        let ends = |channels: &Vec<[infer::Extreme; 2]>| {
            let by_value = |a: &&infer::Extreme, b: &&infer::Extreme| a.value.total_cmp(&b.value);
            let all = channels.as_flattened().iter();
            [all.clone().min_by(by_value), all.max_by(by_value)].map(|end| end.map(|end| end.frame))
        };
        let of_outputs = model.output_tensors().flat_map(|output| extremes[output].as_flattened()).map(|end| end.frame);
        Self { sample, far, extreme: extremes.iter().flat_map(ends).flatten().chain(of_outputs).collect(), ..frames }
    }

    /// Above 1 if the frame, whose survey gave `peaks`, is far out.
    pub fn excess(&self, peaks: &[Vec<f32>], frame: usize) -> f32 {
        peaks.iter().zip(&self.far_peaks).map(|(peaks, limit)| peaks[frame] / limit).fold(0.0, f32::max)
    }
}
