//! Calibration with no frames, for planning. Each tensor is a few made-up pixels, and a window's taps are drawn from
//! them at random, so the work follows the weights and not the size of a frame.

use super::Error;
use super::calibrate::{Calibration, EMPTY, Range, is_whole, union};
use super::input::random_frames;
use super::output::Meaning;
use super::stages::Stages;
use crate::float::{self, Op};
use crate::graph::{Layout, Node, Shape};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MOST_PIXELS: usize = 64;
/// Large networks get fewer pixels, so that about this many products are formed.
const PRODUCTS: usize = 1 << 24;
/// A pool draws at most this many taps.
const POOL_TAPS: usize = 64;

/// One pixel of a node's output, from the pixels `x` of its input.
fn pixel(node: &Node<Op>, input: Shape, x: &[f32], random: &mut ChaCha8Rng) -> Vec<f32> {
    let mut draw = || &x[random.random_range(0..x.len() / input.channels) * input.channels..][..input.channels];
    let mut pool = |taps: usize, fold: fn(f32, f32) -> f32| {
        let first = draw().to_vec();
        (1..taps).fold(first, |so_far, _| so_far.iter().zip(draw()).map(|(&a, &b)| fold(a, b)).collect())
    };
    let (filters, groups) = match &node.op {
        Op::Conv { groups, filters, .. } => (filters, *groups),
        Op::Dense { filters } => (filters, 1),
        Op::MaxPool { window } => return pool(window.taps().min(POOL_TAPS), f32::max),
        Op::AveragePool(average) => {
            let taps = average.window.taps().min(POOL_TAPS);
            return pool(taps, |a, b| a + b).into_iter().map(|sum| sum / taps as f32).collect();
        }
        Op::Layout(Layout::Reorder { sources }) => {
            return sources[..node.shape.channels].iter().map(|&at| draw()[at as usize % input.channels]).collect();
        }
        _ => return (0..node.shape.channels).map(|at| draw()[at % input.channels]).collect(),
    };
    let (count, depth) = (node.shape.channels, input.channels / groups);
    let taps: Vec<&[f32]> = (0..filters.weights.len() / count / depth).map(|_| draw()).collect();
    let sum = |(at, weights): (usize, &[f32])| {
        let under = taps.iter().flat_map(|tap| &tap[at / (count / groups) * depth..][..depth]);
        filters.bias[at] + under.zip(weights).map(|(x, weight)| x * weight).sum::<f32>()
    };
    filters.weights.chunks(filters.weights.len() / count).enumerate().map(sum).collect()
}

impl<'a> Calibration<'a> {
    pub fn synthetic(model: &'a float::Model, range: Range) -> Result<Self, Error> {
        model.validate()?;
        let size = |node: &Node<Op>| match &node.op {
            Op::Conv { filters, .. } | Op::Dense { filters } => filters.weights.len(),
            _ => node.shape.channels,
        };
        let pixels = (PRODUCTS / model.nodes.iter().map(size).sum::<usize>().max(1)).clamp(4, MOST_PIXELS);
        let inputs = random_frames(Shape::new(pixels, 1, model.input.channels), range, 1);
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let values = model.trace(&inputs.frame(0), |node, inputs| match &node.op {
            Op::Layout(Layout::Concat) => Layout::Concat.apply(inputs, Shape::new(pixels, 1, node.shape.channels)),
            Op::Pad { .. } => inputs[0].to_vec(),
            Op::Conv { .. } | Op::Dense { .. } | Op::MaxPool { .. } | Op::AveragePool(_) | Op::Layout(_) => {
                (0..pixels).flat_map(|_| pixel(node, model.shape(node.inputs[0]), inputs[0], &mut random)).collect()
            }
            _ => model.evaluate(node, inputs),
        });
        let ranges = |values: &Vec<f32>| {
            let channels = values.len() / pixels;
            let range = |at| values.iter().skip(at).step_by(channels).fold(EMPTY, |range, &x| union(range, [x; 2]));
            (0..channels).map(range).collect()
        };
        let (stages, ranges) = (Stages::new(model), values.iter().map(ranges).collect());
        let meaning = Meaning::Scores { classes: model.shape(model.output()).channels };
        Self { model, stages, meaning, frames: None, patches: 0, whole: is_whole(&inputs), ranges, values }.finite()
    }
}
