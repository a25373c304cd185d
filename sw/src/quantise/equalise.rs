//! Gives each channel its own scale, where the next layer's weights can take that up at no cost.
//!
//! A channel that spans `r` and meets weights of norm `w` gets the range `sqrt(k * r / w)`, with `k` the largest
//! `r * w`. That minimises the rounding noise of the activations and of those weights together.

use super::calibrate::{Range, magnitude};
use super::lower::Lowering;
use crate::graph::Tensor;

/// A channel that is seldom active is taken to reach this share of its spread before the activation.
const SPREAD_SHARE: f64 = 0.25;
/// Channels that contribute less than this share of the largest get no further room.
const FLOOR: f64 = 1e-4;

/// The fewest independent values that show a channel's range, and the most of them that one frame holds.
const ENOUGH_VALUES: usize = 32;
const VALUES_PER_FRAME: usize = 8;

enum Reader {
    /// Each filter reads one channel, so no scale affects another's weights.
    Depthwise,
    /// The squared norm of the weights on each channel, relative to the spread of their outputs.
    Mixing(Vec<f64>),
}

fn spread([low, high]: Range) -> f64 {
    f64::from(high - low)
}

fn reader(lowering: &Lowering, tensor: Tensor) -> Option<Reader> {
    let stages = lowering.stages();
    let (channels, output) = (stages.graph.shape(tensor).channels, stages.only_reader(tensor)?);
    let node = &stages.graph[output];
    let stage = &node.op;
    let mut norms = vec![0.0; channels];
    if let Some((filters, groups)) = stage.head().filters() {
        let depth = channels / groups;
        if lowering.kept_steps(output).is_some() {
            return None;
        } else if depth == 1 {
            return Some(Reader::Depthwise);
        }
        let outputs = &lowering.calibration.ranges[stage.linear];
        for (filter, weights) in filters.weights.chunks(filters.weights.len() / node.shape.channels).enumerate() {
            let range = outputs[filter % outputs.len()];
            let importance = stage.scale[filter] / (spread(range) + f64::from(magnitude(range)) + 1e-30);
            let group = &mut norms[filter / (node.shape.channels / groups) * depth..][..depth];
            for tap in weights.chunks(depth) {
                group.iter_mut().zip(tap).for_each(|(norm, &w)| *norm += (f64::from(w) * importance).powi(2));
            }
        }
        return Some(Reader::Mixing(norms));
    }
    let passes = stages.passes_scales(output);
    let Reader::Mixing(onward) = passes.then(|| reader(lowering, output))?? else { return Some(Reader::Depthwise) };
    onward.iter().enumerate().for_each(|(at, norm)| norms[at % channels] += norm * stage.scale[at].powi(2));
    Some(Reader::Mixing(norms))
}

/// The range of each channel of the stage at `tensor`, relative to the widest, if its channels may differ.
pub fn gains(lowering: &Lowering, tensor: Tensor) -> Option<Vec<f32>> {
    let (stages, calibration) = (lowering.stages(), lowering.calibration);
    let node = &stages.graph[tensor];
    let linear = &calibration.ranges[node.op.linear];
    let frames = calibration.frames.as_ref().map_or(ENOUGH_VALUES, |frames| frames.sample.len());
    let scarce = frames * node.shape.pixels().min(VALUES_PER_FRAME) < ENOUGH_VALUES;
    if node.op.head().rescales_by_pixel() || scarce || node.shape.channels == 1 || linear.len() != node.shape.channels {
        return None;
    }
    let reader = reader(lowering, tensor)?;
    let mut spans: Vec<f64> = linear.iter().map(|&range| SPREAD_SHARE * spread(range)).collect();
    for (at, &range) in calibration.channel_ranges(stages.destination(tensor)).iter().enumerate() {
        spans[at % linear.len()] = spans[at % linear.len()].max(magnitude(range).into());
    }
    if let Reader::Mixing(norms) = reader {
        let largest = spans.iter().zip(&norms).map(|(span, norm)| span * norm.sqrt()).fold(0.0, f64::max);
        for (span, norm) in spans.iter_mut().zip(norms).filter(|(_, norm)| *norm > 0.0 && largest > 0.0) {
            let share = *span * norm.sqrt() / largest;
            *span /= share.max(FLOOR).sqrt();
        }
    }
    let widest = spans.iter().copied().fold(0.0, f64::max);
    (widest > 0.0).then(|| spans.iter().map(|span| (span / widest).max(1e-12) as f32).collect())
}
