//! Runs the fixed-point model as it grows, to find the mean error that rounding and saturation leave in each channel.
//! Unlike noise, such an error adds up over a filter's taps and survives pooling. The next bias takes it out.

use super::calibrate::Calibration;
use super::lower::View;
use crate::fixed::Model;
use crate::graph::Tensor;
use crate::infer;

const MOST_FRAMES: usize = 128;

/// By fixed-point tensor: its codes on the first calibration frames.
pub struct Drift {
    frames: usize,
    codes: Vec<Vec<i32>>,
}

impl Drift {
    /// A model that rounds its own activations is followed as it is, on no frames.
    pub fn new(calibration: &Calibration, model: &Model) -> Self {
        let sample = calibration.frames.as_ref().filter(|_| !calibration.stages.quantised);
        let frames = sample.map_or(0, |frames| frames.sample.len().min(MOST_FRAMES));
        let codes = |input: Tensor| {
            model.input(input.index()).codes(&calibration.values(input)[..frames * model.graph.shape(input).elements()])
        };
        Self { frames, codes: model.graph.input_tensors().map(codes).collect() }
    }

    /// Runs the node that gives `output`, which nothing reads yet.
    pub fn run(&mut self, model: &Model, output: Tensor) {
        let node = &model.graph[output];
        let input = node.inputs[0];
        let codes = if node.inputs.len() == 1 && self.frames > 0 {
            let mut alone = Model::new(model.graph.shape(input), model.formats[input]);
            alone.push("", &[Tensor::INPUT], node.shape, node.op.clone(), model.formats[output]);
            infer::Fixed::new(&alone).trace(&self.codes[input]).swap_remove(1)
        } else {
            let frame = |tensor: Tensor, at: usize| {
                let elements = model.graph.shape(tensor).elements();
                &self.codes[tensor][at * elements..][..elements]
            };
            let inputs = |at| node.inputs.iter().map(|&input| frame(input, at)).collect::<Vec<_>>();
            (0..self.frames).flat_map(|at| model.evaluate(node, &inputs(at))).collect()
        };
        self.codes.resize(model.formats.len(), Vec::new());
        self.codes[output] = codes;
    }

    /// `view`, with each channel moved so that its mean is that of the float values `reals`.
    pub fn corrected(&self, view: &View, reals: &[f32]) -> View {
        let (codes, channels) = (&self.codes[view.tensor], view.scale.len());
        let (pixels, mut corrected) = ((codes.len() / channels) as f64, view.clone());
        for (codes, reals) in codes.chunks(channels).zip(reals.chunks(channels)) {
            for (at, offset) in corrected.offset.iter_mut().enumerate() {
                *offset += (f64::from(reals[at]) - f64::from(codes[at]) * view.scale[at] - view.offset[at]) / pixels;
            }
        }
        corrected
    }
}
