//! A regression's targets, brought to the range that the last layer learns best.

use super::preprocess::{Preprocessor, sample};
use crate::architecture::{Architecture, Layer};
use crate::data::Dataset;
use crate::float::{Model, Op};
use crate::graph::Tensor;
use crate::ops::{Activation, Affine};
use crate::quantise::calibrate::moments;

/// The channels of an image share a scale unless their deviations differ by more than this factor.
const SAME_UNITS: f64 = 4.0;

/// The network learns `(target - centre) * scale`, by channel.
#[derive(Clone, Debug)]
pub struct Scaling {
    pub centres: Vec<f32>,
    pub scales: Vec<f32>,
    /// The mean of the channels' variances after that, which is the loss of giving each its mean.
    pub variance: f32,
}

/// Whether the input itself is a term of the output, as where a network learns a correction to it.
pub fn carries_input(architecture: &Architecture) -> bool {
    let mut carries = vec![true];
    for node in &architecture.nodes {
        let passes = !matches!(node.op, Layer::Weighted(_) | Layer::BatchNorm(()));
        carries.push(passes && node.inputs.iter().any(|&input| carries[input]));
    }
    carries[architecture.last()]
}

/// The values that `tensor` can take, if an activation bounds them.
fn bounds(architecture: &Architecture, tensor: Tensor) -> Option<[f32; 2]> {
    let node = architecture.node(tensor)?;
    match node.op {
        Layer::Frozen(Op::Activation(Activation::LeakyRelu { .. })) => None,
        Layer::Frozen(Op::Activation(function)) => Some([f32::MIN, f32::MAX].map(|end| function.apply(end))),
        Layer::Frozen(_) | Layer::Dropout { .. } if node.inputs.len() == 1 => bounds(architecture, node.inputs[0]),
        _ => None,
    }
}

impl Scaling {
    /// `input` is how the frames are scaled.
    pub fn fit(targets: &Dataset, architecture: &Architecture, input: &Preprocessor) -> Self {
        let channels = targets.shape.channels;
        let own = moments(&Vec::from_iter(sample(targets).flatten()), channels);
        let mean = |of: &dyn Fn(&(f64, f64)) -> f64| own.iter().map(of).sum::<f64>() / channels as f64;
        let shared = (mean(&|it| it.0), mean(&|it| it.1 * it.1).sqrt());
        let alike = |it: &(f64, f64)| it.1 * SAME_UNITS >= shared.1 && (it.0 - shared.0).abs() <= SAME_UNITS * shared.1;
        let shares = targets.shape.pixels() > 1 && own.iter().all(alike);
        let (carries, bounds) = (carries_input(architecture), bounds(architecture, architecture.last()));
        let ranges = if bounds.is_some() { ranges(targets, shares) } else { Vec::new() };
        let line = |channel: usize| {
            let (mean, deviation) = if shares { shared } else { own[channel] };
            let scale = Some(deviation.recip() as f32).filter(|scale| scale.is_normal()).unwrap_or(1.0);
            match bounds.map(|bounds| (bounds, ranges[channel])) {
                _ if carries => (input.centre, input.scale),
                None => (mean as f32, scale),
                Some(([_, f32::MAX], [least, _])) => (least.min(0.0), scale),
                Some(([low, high], [least, most])) if low <= least && most <= high => (0.0, 1.0),
                Some(([low, high], [least, most])) => {
                    let scale = Some((high - low) / (most - least)).filter(|scale| scale.is_normal()).unwrap_or(1.0);
                    (least - low / scale, scale)
                }
            }
        };
        let (centres, scales): (Vec<f32>, Vec<f32>) = (0..channels).map(line).unzip();
        let variances = own.iter().zip(&scales).map(|(it, scale)| (it.1 as f32 * scale).powi(2));
        let variance = Some(variances.sum::<f32>() / channels as f32).filter(|it| it.is_normal()).unwrap_or(1.0);
        Self { centres, scales, variance }
    }

    /// Makes a model of the scaled targets give their own values.
    pub fn append(self, mut model: Model) -> Model {
        if self.scales.iter().any(|&scale| scale != 1.0) || self.centres.iter().any(|&centre| centre != 0.0) {
            let scale = self.scales.iter().map(|scale| scale.recip()).collect();
            model.then("output units", model.output_frame(), Op::Affine(Affine { scale, offset: self.centres }));
        }
        model
    }
}

/// The least and the greatest value of each channel, or of all where they are `shared`.
fn ranges(targets: &Dataset, shared: bool) -> Vec<[f32; 2]> {
    let channels = targets.shape.channels;
    if shared { vec![targets.values.range(); channels] } else { targets.ranges(channels) }
}
