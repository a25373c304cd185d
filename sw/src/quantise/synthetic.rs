//! Calibration with no frames, for planning. Each tensor is a few made-up pixels, and a window's taps are drawn from
//! them at random, so the work follows the weights and not the size of a frame.

use super::Error;
use super::calibrate::{Calibration, EMPTY, Range, is_whole, union};
use super::fuse::finite;
use super::input::random_frames;
use super::output::Meaning;
use super::stages::Stages;
use crate::float::{self, Op};
use crate::graph::{Node, Shape};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const LARGEST_VALUE: f32 = 1e6;
const MOST_PIXELS: usize = 64;
/// Large networks get fewer pixels, so that about this many products are formed.
const PRODUCTS: usize = 1 << 24;

impl<'a> Calibration<'a> {
    /// `ranges` go by input.
    pub fn synthetic(model: &'a float::Model, ranges: &[Range]) -> Result<Self, Error> {
        model.validate()?;
        let size = |node: &Node<Op>| node.op.filters().map_or(node.shape.channels, |filters| filters.weights.len());
        let pixels = (PRODUCTS / model.nodes.iter().map(size).sum::<usize>().max(1)).clamp(4, MOST_PIXELS);
        let column = |channels: usize| Shape::new(pixels, 1, channels);
        let inputs = model.inputs.iter().zip(ranges);
        let inputs: Vec<_> =
            inputs.map(|(input, &range)| random_frames(column(input.shape.channels), range, 1).frame(0)).collect();
        let (whole, mut random) =
            (inputs.iter().map(|values| is_whole(values)).collect(), ChaCha8Rng::seed_from_u64(0));
        let values = model.trace_from(inputs, |node, inputs| {
            let shapes @ [input, _] = [model.shape(node.inputs[0]), node.shape];
            let mut draw = || &inputs[0][random.random_range(0..pixels) * input.channels..][..input.channels];
            let drawn: Option<Vec<_>> = (0..pixels).map(|_| node.op.operator().sample(&mut draw, shapes)).collect();
            let mut values = drawn.map_or_else(|| model.evaluate(node, inputs), |pixels| pixels.concat());
            // Made-up values may lie where a function is not defined, or where it grows without bound.
            if matches!(node.op, Op::Curve(_) | Op::Function(_) | Op::Mul) {
                values.iter_mut().for_each(|x| *x = finite(*x).clamp(-LARGEST_VALUE, LARGEST_VALUE));
            }
            values
        });
        let ranges = |values: &Vec<f32>| {
            let channels = values.len() / pixels;
            let range = |at| values.iter().skip(at).step_by(channels).fold(EMPTY, |range, &x| union(range, [x; 2]));
            (0..channels).map(range).collect()
        };
        let (stages, ranges) = (Stages::new(model), values.iter().map(ranges).collect());
        let meanings = model.output_tensors().map(|it| Meaning::Scores { classes: model.shape(it).channels }).collect();
        Self { model, stages, meanings, frames: None, patches: 0, whole, ranges, values }.finite()
    }
}
