//! What a float model must satisfy.

use super::{Activation, Filters, Model, Op};
use crate::graph::{Node, Shape};
use crate::validate::{self, Check, Invalid, require};

fn finite(values: &[f32]) -> Check {
    require(values.iter().all(|value| value.is_finite()), "its parameters must be finite numbers")
}

fn by_channel(values: &[f32], output: Shape) -> Check {
    require(values.len() == output.channels, "there must be one parameter for each channel").and(finite(values))
}

fn filters(filters: &Filters, output: Shape) -> Check {
    finite(&filters.weights).and(by_channel(&filters.bias, output))?;
    let Some(steps) = &filters.steps else { return Ok(()) };
    by_channel(steps, output)?;
    let mut filters = filters.weights.chunks(filters.weights.len() / output.channels).zip(steps);
    let codes = f32::from(i16::MIN)..=f32::from(i16::MAX);
    let fit = filters.all(|(weights, step)| weights.iter().all(|weight| codes.contains(&(weight / step).round())));
    require(fit, "quantised weights must fit 16 bits")
}

fn node(node: &Node<Op>, inputs: &[Shape]) -> Check {
    let output = node.shape;
    let unary = validate::elementwise(inputs, 1, output);
    match &node.op {
        Op::Conv { window, groups, filters: kernel } => {
            validate::conv(*window, *groups, kernel.weights.len(), inputs, output)?;
            filters(kernel, output)
        }
        Op::Dense { filters: units } => {
            validate::dense(units.weights.len(), inputs, output)?;
            filters(units, output)
        }
        Op::MaxPool { window } => validate::pool(*window, inputs, output),
        Op::AveragePool(pool) => {
            validate::pool(pool.window, inputs, output)?;
            let padding = pool.window.padding();
            let within = pool.counted_padding.as_flattened().iter().zip(padding.as_flattened()).all(|(a, b)| a <= b);
            require(within, "a pool cannot count more padding than it has")
        }
        Op::Affine { scale, offset } => unary.and(by_channel(scale, output)).and(by_channel(offset, output)),
        Op::Activation(Activation::LeakyRelu { slope }) => unary.and(finite(&[*slope])),
        Op::Activation(Activation::Clip { low, high }) => unary.and(finite(&[*low, *high])),
        Op::Activation(_) => unary,
        Op::Quantise(format) => unary.and(format.check()),
        Op::Round(quantiser) => unary.and(quantiser.format.check()),
        Op::Bipolar { scale } => unary.and(require(scale.is_normal() && *scale > 0.0, "a scale must be positive")),
        Op::Add => validate::elementwise(inputs, 2, output),
        Op::Pad { window, value } => validate::pool(*window, inputs, output)
            .and_then(|()| require(window.taps() == 1, "padding must have a 1x1 window"))
            .and(finite(&[*value])),
        Op::Layout(layout) => validate::layout(layout, inputs, output),
    }
}

impl Model {
    /// Checks all that evaluating and quantising the model rely on.
    pub fn validate(&self) -> Result<(), Invalid> {
        validate::graph(self, |_, each, inputs| node(each, inputs))
    }
}
