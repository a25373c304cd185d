//! The change from float to quantisation-aware training.
//!
//! Every activation's scale is a power of two, and so is each filter's step times its input's scale. Each rescale in
//! hardware is then a shift.

use super::draft::{Draft, Grid, Op};
use super::thinning::Thinning;
use crate::fixed::Format;
use crate::float;
use crate::graph::{Node, Tensor};
use crate::ops::Affine;

/// A share of one code that is too small to move anything but a tie.
const TIE_BREAK: f32 = 1.0 / 4096.0;

/// Of the steps `unit * 2^k`, the one that rounds `values` to codes from `low` to `high` with the least squared error.
fn best_step(values: &[f32], unit: f32, low: f32, high: f32) -> f32 {
    let largest = values.iter().fold(0.0_f32, |largest, value| largest.max(value.abs())).max(1e-6);
    let covering = (largest / high / unit).log2().ceil() as i32;
    let error = |step: f32| {
        let squared = |&value: &f32| ((value / step).round_ties_even().clamp(low, high) * step - value).powi(2);
        (step, values.iter().map(squared).sum::<f32>())
    };
    let candidates = (0..6).map(|finer| error(unit * 2.0_f32.powi(covering - finer)));
    candidates.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are candidates").0
}

/// Whether a layer's output is made of the codes of its one input.
fn only_moves(node: &Node<Op>) -> bool {
    node.inputs.len() == 1
        && matches!(node.op, Op::Dropout { .. } | Op::Frozen(float::Op::Resize(_) | float::Op::Layout(_)))
}

impl Draft {
    /// Whether a tensor's values are the output's, which is not rounded.
    fn is_output(&self, tensor: Tensor) -> bool {
        self.nodes[tensor.index()..].iter().all(only_moves)
    }

    /// Puts the weights after `input` on grids, and a quantiser after each layer with its activation. The draft must
    /// be folded. `samples` are values of each tensor, and `format` is that of `input`.
    pub(super) fn rounded(&self, input: Tensor, format: Format, samples: &[Vec<f32>]) -> Self {
        let mut start = Self::new(self.frame());
        for node in &self.nodes[..input.index()] {
            start.push(&node.name, &node.inputs, node.shape, node.op.clone());
        }
        // By tensor: its scale and width, or for one that is not rounded those that its activation goes on from.
        let mut codes = vec![(format.scale, format.bits()); input.index() + 1];
        self.rebuild((input, input), start, |graph, tensor, inputs| {
            let node = &self[tensor];
            let (mut op, (mut scale, mut bits)) = (node.op.clone(), codes[node.inputs[0]]);
            match &mut op {
                Op::Weighted(layer) => {
                    let limit = ((1 << (layer.bits.weights - 1)) - 1).max(1) as f32;
                    let filters = layer.weights.values.chunks(layer.fan_in());
                    let steps = filters.map(|filter| best_step(filter, 1.0 / scale, -limit, limit)).collect();
                    let thinning = Thinning::new((node.shape.pixels() * bits as usize) as f32);
                    (layer.grid, bits) = (Grid::Steps { steps, limit, thinning }, layer.bits.activations);
                }
                Op::Add { bits: width } => bits = *width,
                _ => {}
            }
            let keeps_codes = only_moves(node) || matches!(op, Op::Frozen(float::Op::MaxPool(_)));
            let is_output = self.is_output(tensor);
            let activated = matches!(self.sole_reader(tensor), Some(Op::Frozen(float::Op::Activation(_))));
            let unbiased = matches!(op, Op::Add { .. } | Op::Frozen(float::Op::AveragePool(_)));
            let mut output = graph.push(&node.name, inputs, node.shape, op);
            if unbiased && !is_output {
                // With no bias, these often fall exactly between two codes. The hardware then takes the upper one.
                let [scale, offset] = [1.0, scale * TIE_BREAK].map(|value| vec![value; node.shape.channels]);
                let nudge = Op::Frozen(float::Op::Affine(Affine { scale, offset }));
                output = graph.push(format!("{}_ties_up", node.name), &[output], node.shape, nudge);
            }
            if !keeps_codes && !activated && !is_output {
                let values = &samples[tensor];
                let format = Format::new(bits, values.iter().any(|&value| value < 0.0), 1.0, 0);
                scale = best_step(values, 1.0, format.low as f32, format.high.max(1) as f32);
                let quantise = Op::Frozen(float::Op::Quantise(Format { scale, ..format }.into()));
                output = graph.push(format!("{}_codes", node.name), &[output], node.shape, quantise);
            }
            codes.push((scale, bits));
            output
        })
    }
}
