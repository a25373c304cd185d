//! The float reference: plain loops, one frame at a time.

use super::{Filters, Model, Op};
use crate::graph::Node;

fn dot(values: &[f32], weights: &[f32]) -> f32 {
    values.iter().zip(weights).map(|(value, weight)| value * weight).sum()
}

fn add_bias(sums: Vec<f32>, filters: &Filters) -> Vec<f32> {
    sums.iter().zip(filters.bias.iter().cycle()).map(|(sum, bias)| sum + bias).collect()
}

impl Model {
    /// Every tensor of one frame, the input first.
    pub fn reference(&self, frame: &[f32]) -> Vec<Vec<f32>> {
        self.trace(frame, |node, inputs| self.evaluate(node, inputs))
    }

    /// One node's output for one frame.
    pub fn evaluate(&self, node: &Node<Op>, inputs: &[&[f32]]) -> Vec<f32> {
        let (x, input, output) = (inputs[0], self.shape(node.inputs[0]), node.shape);
        match &node.op {
            Op::Conv { window, groups, filters } => {
                add_bias(window.convolve((x, input), output, (&filters.weights, *groups), 0.0, dot), filters)
            }
            Op::Dense { filters } => add_bias(filters.weights.chunks(x.len()).map(|w| dot(x, w)).collect(), filters),
            Op::MaxPool { window } => window.reduce((x, input), output, f32::MIN, f32::MIN, f32::max),
            Op::AveragePool(pool) => {
                let mut sums = pool.window.reduce((x, input), output, 0.0, 0.0, |sum, x| sum + x);
                for (pixel, sums) in sums.chunks_mut(output.channels).enumerate() {
                    let divisor = pool.divisor(input, pixel / output.width, pixel % output.width) as f32;
                    sums.iter_mut().for_each(|sum| *sum /= divisor);
                }
                sums
            }
            Op::Affine { scale, offset } => {
                x.iter().zip(scale.iter().zip(offset).cycle()).map(|(x, (scale, offset))| x * scale + offset).collect()
            }
            Op::Activation(activation) => x.iter().map(|&x| activation.apply(x)).collect(),
            Op::Quantise(format) => x.iter().map(|&x| format.real(format.code(x))).collect(),
            Op::Round(quantiser) => x.iter().map(|&x| quantiser.apply(x)).collect(),
            Op::Bipolar { scale } => x.iter().map(|&x| if x < 0.0 { -scale } else { *scale }).collect(),
            Op::Add => x.iter().zip(inputs[1]).map(|(a, b)| a + b).collect(),
            Op::Pad { window, value } => window.reduce((x, input), output, *value, 0.0, |_, x| x),
            Op::Layout(layout) => layout.apply(inputs, output),
        }
    }
}
