//! Convolutions and dense layers.

mod lower;

use super::{Draw, FixedOperator, Float, Operator, Pad, Shapes};
use crate::fixed::{Format, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::Port;
use crate::onnx::export::{FixedLayer, Frames, Writer, int, sliding};
use crate::onnx::proto::Type;
use crate::quantise::lower::{Lowering, View};
use crate::validate::{self, Check, count, require};
use crate::window::{Axis, Window};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filters {
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
    /// For weights that are already quantised: each filter's step, of which its weights are whole multiples.
    pub steps: Option<Vec<f32>>,
}

/// Weights go by filter, row, column and the group's channel. Padding is zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conv {
    pub window: Window,
    pub groups: usize,
    pub filters: Filters,
}

/// Weights go by unit, then in the order of the input's elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dense {
    pub filters: Filters,
}

/// Weights go as in [`Conv`]. Padding holds the code `fill`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedConv {
    pub window: Window,
    pub groups: usize,
    pub weights: Vec<i16>,
    pub fill: i32,
    pub requantise: Requantise,
}

/// Weights go as in [`Dense`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedDense {
    pub weights: Vec<i16>,
    pub requantise: Requantise,
}

fn check_conv(window: Window, groups: usize, weights: usize, inputs: &[Shape], output: Shape) -> Check {
    validate::window(window, inputs, output)?;
    let divides = inputs[0].channels.is_multiple_of(groups) && output.channels.is_multiple_of(groups);
    require(divides, "the groups must divide the channels and the filters")?;
    let expected = count(&[output.channels, window.taps(), inputs[0].channels / groups]);
    require(expected == Some(weights), "there must be a weight for each tap of each filter")
}

fn check_dense(weights: usize, inputs: &[Shape], output: Shape) -> Check {
    require(inputs.len() == 1 && output.pixels() == 1, "a dense layer must turn one input into a vector")?;
    let expected = count(&[output.channels, inputs[0].elements()]);
    require(expected == Some(weights), "there must be a weight for each input of each unit")
}

pub(super) fn dot(values: &[f32], weights: &[f32]) -> f32 {
    values.iter().zip(weights).map(|(value, weight)| value * weight).sum()
}

pub(super) fn dot_codes(codes: &[i32], weights: &[i16]) -> i64 {
    codes.iter().zip(weights).map(|(&code, &weight)| i64::from(code) * i64::from(weight)).sum()
}

fn reach(weights: &[i16], input: Format, output: Shape) -> u64 {
    let magnitude = |filter: &[i16]| filter.iter().map(|weight| u64::from(weight.unsigned_abs())).sum::<u64>();
    weights.chunks(weights.len() / output.channels).map(magnitude).max().unwrap_or(0) * input.reach()
}

impl Filters {
    fn check(&self, output: Shape) -> Check {
        validate::finite(&self.weights).and(validate::by_channel(&self.bias, output))?;
        let Some(steps) = &self.steps else { return Ok(()) };
        validate::by_channel(steps, output)?;
        let mut filters = self.weights.chunks(self.weights.len() / output.channels).zip(steps);
        let codes = f32::from(i16::MIN)..=f32::from(i16::MAX);
        let fit = filters.all(|(weights, step)| weights.iter().all(|weight| codes.contains(&(weight / step).round())));
        require(fit, "quantised weights must fit 16 bits")
    }

    fn add_bias(&self, sums: Vec<f32>) -> Vec<f32> {
        sums.iter().zip(self.bias.iter().cycle()).map(|(sum, bias)| sum + bias).collect()
    }

    fn sample(&self, groups: usize, draw: Draw, [input, output]: Shapes) -> Vec<f32> {
        let (count, depth) = (output.channels, input.channels / groups);
        let taps: Vec<&[f32]> = (0..self.weights.len() / count / depth).map(|_| draw()).collect();
        let sum = |(at, weights): (usize, &[f32])| {
            let under = taps.iter().map(|tap| &tap[at / (count / groups) * depth..][..depth]);
            under.zip(weights.chunks(depth)).map(|(values, weights)| dot(values, weights)).sum()
        };
        self.add_bias(self.weights.chunks(self.weights.len() / count).enumerate().map(sum).collect())
    }

    /// The weights, of `dims` over `depth` channels, and the bias. ONNX has a filter's channels before its positions.
    fn export(&self, writer: &mut Writer, dims: &[usize], depth: usize) -> [String; 2] {
        let order = Port { dims: vec![depth, self.weights.len() / dims[0] / depth], channels_first: true };
        let (weights, bias) = (order.from_stream(&self.weights), writer.reals(&dims[..1], &self.bias));
        let Some(steps) = &self.steps else { return [writer.reals(dims, &weights), bias] };
        let rows = weights.chunks(weights.len() / steps.len()).zip(steps);
        let codes: Vec<i64> = rows.flat_map(|(row, step)| row.iter().map(move |w| (w / step).round() as i64)).collect();
        let of = if codes.iter().all(|&code| i8::try_from(code).is_ok()) { Type::Int8 } else { Type::Int32 };
        let zeros = writer.integers(of, &dims[..1], vec![0; dims[0]]);
        let (codes, steps) = (writer.integers(of, dims, codes), writer.reals(&dims[..1], steps));
        [writer.node("DequantizeLinear", &[&codes, &steps, &zeros], vec![int("axis", 0)]), bias]
    }

    /// Those that give the values which `layer` rounds, for the weights `codes`.
    fn of_codes(codes: &[i16], requantise: &Requantise, layer: &FixedLayer) -> Self {
        let (mut weights, mut bias, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (at, codes) in codes.chunks(codes.len() / layer.shape.channels).enumerate() {
            let total: f64 = codes.iter().map(|&code| f64::from(code)).sum();
            let (gain, offset) = layer.line(requantise, at, 1.0, total * f64::from(layer.formats[0].zero_point));
            weights.extend(codes.iter().map(|&code| f32::from(code) * gain));
            bias.push(offset);
            steps.push(if gain == 0.0 { 1.0 } else { gain.abs() });
        }
        Self { weights, bias, steps: Some(steps) }
    }
}

impl Operator for Conv {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        check_conv(self.window, self.groups, self.filters.weights.len(), inputs, output)?;
        self.filters.check(output)
    }

    fn evaluate(&self, inputs: &[&[f32]], [input, output]: Shapes) -> Vec<f32> {
        let Self { window, groups, filters } = self;
        filters.add_bias(window.convolve((inputs[0], input), output, (&filters.weights, *groups), 0.0, dot))
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let Self { window, groups, .. } = *self;
        lowering.lower_filters(tensor, window, |weights, fill, requantise| {
            super::Fixed::Conv(FixedConv { window, groups, weights, fill, requantise })
        })
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let Self { window, groups, filters } = self;
        let (x, depth) = (writer.shaped(&inputs[0], false), inputs[0].shape.channels / groups);
        let [weights, bias] =
            filters.export(writer, &[shape.channels, depth, window.rows.size, window.columns.size], depth);
        let attributes = [sliding(*window, window.padding()), vec![int("group", *groups)]].concat();
        Frames { name: writer.node("Conv", &[&x.name, &weights, &bias], attributes), shape, flat: false }
    }

    fn with_padding(&self, pad: &Pad) -> Option<Float> {
        (pad.value == 0.0).then(|| Float::Conv(Self { window: self.window.padded(pad.window), ..self.clone() }))
    }

    fn window(&self) -> Option<Window> {
        Some(self.window)
    }

    fn filters(&self) -> Option<(&Filters, usize)> {
        Some((&self.filters, self.groups))
    }

    fn sample(&self, draw: Draw, shapes: Shapes) -> Option<Vec<f32>> {
        Some(self.filters.sample(self.groups, draw, shapes))
    }
}

impl Operator for Dense {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        check_dense(self.filters.weights.len(), inputs, output)?;
        self.filters.check(output)
    }

    fn evaluate(&self, inputs: &[&[f32]], _: Shapes) -> Vec<f32> {
        self.filters.add_bias(self.filters.weights.chunks(inputs[0].len()).map(|unit| dot(inputs[0], unit)).collect())
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let stages = &lowering.stages().graph;
        let input = stages.shape(stages[tensor].inputs[0]);
        let whole = Window { rows: Axis::valid(input.height, 1), columns: Axis::valid(input.width, 1) };
        lowering.lower_filters(tensor, whole, |weights, _, requantise| {
            super::Fixed::Dense(FixedDense { weights, requantise })
        })
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let input = inputs[0].shape;
        let [weights, bias] = self.filters.export(writer, &[shape.channels, input.elements()], input.channels);
        let x = writer.shaped(&inputs[0], true);
        Frames { name: writer.node("Gemm", &[&x.name, &weights, &bias], vec![int("transB", 1)]), shape, flat: true }
    }

    fn filters(&self) -> Option<(&Filters, usize)> {
        Some((&self.filters, 1))
    }

    fn sample(&self, draw: Draw, shapes: Shapes) -> Option<Vec<f32>> {
        Some(self.filters.sample(1, draw, shapes))
    }
}

impl FixedOperator for FixedConv {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        check_conv(self.window, self.groups, self.weights.len(), inputs, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], [input, output]: Shapes) -> Vec<i64> {
        self.window.convolve((inputs[0], input), output, (&self.weights, self.groups), self.fill, dot_codes)
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let window =
            if self.fill == layer.formats[0].zero_point { self.window } else { layer.pad(self.window, self.fill) };
        layer.apply(&Conv {
            window,
            groups: self.groups,
            filters: Filters::of_codes(&self.weights, &self.requantise, layer),
        })
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, inputs: &[Format], output: Shape) -> u64 {
        reach(&self.weights, inputs[0], output)
    }

    fn weights(&self) -> &[i16] {
        &self.weights
    }

    fn window(&self) -> Option<(Window, i32)> {
        Some((self.window, self.fill))
    }
}

impl FixedOperator for FixedDense {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        check_dense(self.weights.len(), inputs, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], _: Shapes) -> Vec<i64> {
        self.weights.chunks(inputs[0].len()).map(|unit| dot_codes(inputs[0], unit)).collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        layer.apply(&Dense { filters: Filters::of_codes(&self.weights, &self.requantise, layer) })
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, inputs: &[Format], output: Shape) -> u64 {
        reach(&self.weights, inputs[0], output)
    }

    fn weights(&self) -> &[i16] {
        &self.weights
    }
}

#[test]
fn filters_sum_their_taps_and_padding_is_zero() {
    let filters = |weights: &[f32]| Filters { weights: weights.to_vec(), bias: vec![0.5], steps: None };
    let (row, frame) = (Shape::new(1, 3, 1), [1.0, 2.0, 4.0]);
    let window = Window { rows: Axis::valid(1, 1), columns: Axis::valid(2, 1).same(3) };
    let conv = Float::Conv(Conv { window, groups: 1, filters: filters(&[1.0, -2.0]) });
    assert_eq!(super::both_references(conv, 1, [row, row], &frame), [-2.5, -5.5, 4.5]);
    let dense = Float::Dense(Dense { filters: filters(&[1.0, -2.0, 0.25]) });
    assert_eq!(super::both_references(dense, 1, [row, Shape::flat(1)], &frame), [-1.5]);
}
