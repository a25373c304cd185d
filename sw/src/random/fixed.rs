//! Fills a sketch in as a fixed-point model, with numbers that no calibration would choose.

use super::{Kind, Sketch, neighbours, outputs};
use crate::fixed::{Correction, Format, Model, Op, Requantise, Rescale, Rounding};
use crate::graph::{Graph, Input, Node, Shape, Tensor};
use crate::ops::{
    FixedArgMax, FixedConv, FixedDense, FixedInterpolate, FixedMaxPool, FixedPrelu, FixedRecurrent, FixedSoftmax,
    Layout, Product, Sum, SumPool, Tanh,
};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

impl Sketch {
    /// A fixed-point model, and frames for it. The first three frames hold only the extreme codes.
    pub fn fixed(&self, frames: usize) -> (Model, Vec<Vec<i32>>) {
        let (graph, mut rng) = (self.graph(false), ChaCha8Rng::seed_from_u64(self.seed));
        let mut format = |_| {
            let bits = *[1, 2, 4, 4, 8, 8, 8, 12, 16].choose(&mut rng).unwrap();
            Format::new(bits, bits > 1 && rng.random(), 1.0, 0)
        };
        let formats = Vec::from_iter(graph.input_tensors().map(&mut format));
        let mut frame = |frame: usize| {
            let codes = |(input, &Format { low, high, .. }): (&Input, &Format)| {
                let code =
                    |_| [low, high, *[low, high].choose(&mut rng).unwrap(), rng.random_range(low..=high)][frame.min(3)];
                (0..input.shape.elements()).map(code).collect()
            };
            graph.inputs.iter().zip(&formats).map(codes).collect()
        };
        let traces = (0..frames).map(&mut frame).collect();
        let mut grower = Grower { rng, traces, model: Model::of(Graph::with_inputs(graph.inputs.clone()), formats) };
        let mut tensors = Vec::from_iter(graph.input_tensors());
        for node in &graph.nodes {
            let inputs = Vec::from_iter(node.inputs.iter().map(|&input| tensors[input]));
            tensors.push(grower.layer(node.op.clone(), &inputs, node.shape));
        }
        grower.model.graph.outputs = outputs(&graph, &tensors);
        (grower.model, grower.traces.iter().map(|tensors| tensors[..graph.inputs.len()].concat()).collect())
    }
}

struct Grower {
    rng: ChaCha8Rng,
    model: Model,
    /// By frame and tensor, to set each layer's scale so that its codes vary.
    traces: Vec<Vec<Vec<i32>>>,
}

impl Grower {
    fn layer(&mut self, kind: Kind, inputs: &[Tensor], shape: Shape) -> Tensor {
        let (input, format) = (self.model.graph.shape(inputs[0]), self.model.formats[inputs[0]]);
        let fill = self.rng.random_range(format.low..=format.high);
        let sum = |requantise| Op::Sum(Sum { requantise });
        match kind {
            Kind::Pointwise | Kind::Add => self.requantised(inputs, shape, None, sum),
            Kind::Conv { window, groups } => {
                let weights = self.weights(shape.channels * window.taps() * input.channels / groups);
                self.requantised(inputs, shape, None, |requantise| {
                    Op::Conv(FixedConv { window, groups, weights: weights.clone(), fill, requantise })
                })
            }
            Kind::Dense => {
                let weights = self.weights(shape.channels * input.elements());
                let dense = |requantise| Op::Dense(FixedDense { weights: weights.clone(), requantise });
                self.requantised(inputs, shape, None, dense)
            }
            Kind::MaxPool(window) | Kind::Pad(window) => {
                self.push(inputs, shape, Op::MaxPool(FixedMaxPool { window, fill }), format)
            }
            Kind::AveragePool(window) => {
                self.requantised(inputs, shape, None, |requantise| Op::SumPool(SumPool { window, fill, requantise }))
            }
            Kind::Layout(layout @ (Layout::Concat | Layout::Append { .. })) => {
                let alike = |&x: &Tensor| match self.model.formats[x] == format {
                    true => x,
                    false => self.requantised(&[x], input, Some(format), sum),
                };
                let inputs = Vec::from_iter(inputs.iter().map(alike));
                self.push(&inputs, shape, Op::Layout(layout), format)
            }
            Kind::Layout(layout) => self.push(inputs, shape, Op::Layout(layout), format),
            Kind::Resize(resize) => self.push(inputs, shape, Op::Resize(resize), format),
            Kind::Mul => {
                let zeros = [fill, self.rng.random_range(-3..=3)];
                self.requantised(inputs, shape, None, |requantise| Op::Product(Product { zeros, requantise }))
            }
            Kind::Prelu => {
                let (slopes, one) = (self.weights(shape.channels), 1 << self.rng.random_range(0..9));
                let prelu = |requantise| Op::Prelu(FixedPrelu { zero: fill, slopes: slopes.clone(), one, requantise });
                self.requantised(inputs, shape, None, prelu)
            }
            Kind::Interpolate { down } => {
                let ((firsts, shares), bits) = (neighbours(down, input, shape), self.rng.random_range(0..=10));
                let weights = Vec::from_iter(shares.iter().map(|share| (share * (1 << bits) as f32).round() as u32));
                self.requantised(inputs, shape, None, |requantise| {
                    let (firsts, weights) = (firsts.clone(), weights.clone());
                    Op::Interpolate(FixedInterpolate { down, firsts, weights, bits, requantise })
                })
            }
            Kind::Softmax => {
                let (shift, bits) = (format.bits().saturating_sub(6), self.rng.random_range(1..=14));
                let powers = Vec::from_iter((0..self.rng.random_range(1..50)).map(|at| 4000 / (1 + at * at * at)));
                let softmax =
                    |requantise| Op::Softmax(FixedSoftmax { powers: powers.clone(), shift, bits, requantise });
                self.requantised(inputs, shape, None, softmax)
            }
            Kind::ArgMax => {
                let last = self.rng.random();
                self.requantised(inputs, shape, None, |requantise| Op::ArgMax(FixedArgMax { last, requantise }))
            }
            Kind::Recurrent { cell, gives_memory } => {
                let (weights, fraction) =
                    (self.weights(input.channels.pow(2) / cell.gates()), self.rng.random_range(3..=12));
                let biases = Vec::from_iter(self.weights(input.channels).into_iter().map(i64::from));
                // The input and the sums both span about as much as a table.
                let largest = weights.iter().map(|weight| weight.unsigned_abs()).fold(1, u16::max);
                let (sum_shift, input_shift) =
                    ((largest.ilog2() + fraction).saturating_sub(5), 7 - format.bits() as i32);
                let [gates, memories] = [2, fraction - 3].map(|shift| {
                    let entry = |_| self.rng.random_range(-1 << fraction..=1 << fraction);
                    Tanh { table: (0..40).map(entry).collect(), shift }
                });
                self.requantised(inputs, shape, None, |requantise| {
                    let (weights, biases, gates, memories) =
                        (weights.clone(), biases.clone(), gates.clone(), memories.clone());
                    let (zero, limit) = (fill, 3 << fraction >> 1);
                    Op::Recurrent(FixedRecurrent {
                        cell,
                        weights,
                        biases,
                        sum_shift,
                        zero,
                        input_shift,
                        fraction,
                        gates,
                        memories,
                        limit,
                        gives_memory,
                        requantise,
                    })
                })
            }
        }
    }

    fn weights(&mut self, count: usize) -> Vec<i16> {
        let format = Format::new(*[2, 3, 4, 4, 8, 8, 8, 8, 16].choose(&mut self.rng).unwrap(), true, 1.0, 0);
        let extreme = self.rng.random_ratio(1, 4);
        let mut weight = || match extreme {
            true => *[format.low, format.high].choose(&mut self.rng).unwrap(),
            false => self.rng.random_range(format.low..=format.high),
        };
        (0..count).map(|_| weight() as i16).collect()
    }

    fn evaluate(&self, node: &Node<Op>) -> Vec<Vec<i32>> {
        let frame = |tensors: &Vec<Vec<i32>>| {
            self.model.evaluate(node, &node.inputs.iter().map(|&input| &tensors[input][..]).collect::<Vec<_>>())
        };
        self.traces.iter().map(frame).collect()
    }

    /// Adds a node whose rescales spread its sums a little wider than its codes.
    fn requantised(
        &mut self,
        inputs: &[Tensor],
        shape: Shape,
        format: Option<Format>,
        op: impl Fn(Requantise) -> Op,
    ) -> Tensor {
        let bits = *[1, 2, 4, 4, 8, 8, 8, 8, 16].choose(&mut self.rng).unwrap();
        let format = format.unwrap_or(Format::new(bits, bits > 1 && self.rng.random(), 1.0, 0));
        let probe = |shift| {
            let rescales = vec![Rescale::new(1, 0, shift)];
            let plain =
                Requantise { rescales, by_pixel: false, correction: None, low: -1 << 20, high: 1 << 20, table: None };
            let mut sums =
                self.evaluate(&Node { name: String::new(), inputs: inputs.to_vec(), shape, op: op(plain) }).concat();
            sums.sort_unstable();
            Some([1, 2, 3].map(|quarter| i64::from(sums[sums.len() * quarter / 4]) << shift))
                .filter(|_| sums.iter().all(|sum| sum.abs() < 1 << 20))
        };
        let [low, middle, high] = (0..).step_by(10).find_map(probe).unwrap();

        let rng = &mut self.rng;
        let table =
            rng.random_ratio(1, 6).then(|| (0..21).map(|_| rng.random_range(format.low..=format.high)).collect());
        let codes = if table.is_some() { -9..=11 } else { format.low..=format.high };
        let by_pixel = rng.random_ratio(1, 8);
        let correction =
            Correction { rounding: *Rounding::ALL.choose(rng).unwrap(), zero_point: rng.random_range(-2..3) };
        let correction = rng.random_ratio(1, 4).then_some(correction);
        let most = *[1, 1, 1, 1, 3, 200, 65535].choose(rng).unwrap();
        let mut rescale = || {
            let multiplier = rng.random_range(1..=most) * if most > 1 && rng.random_ratio(1, 4) { -1 } else { 1 };
            let spread = ((high - low + 1) * i64::from(multiplier)).abs().ilog2() + rng.random_range(1..4);
            let shift = spread.saturating_sub((codes.end() - codes.start() + 1).ilog2());
            let centre = i64::from((codes.start() + codes.end()) / 2) << shift;
            Rescale {
                multiplier,
                offset: centre - middle * i64::from(multiplier) + rng.random_range(0..=1 << shift),
                shift,
                edge: [0, 1, rng.random_range(0..=1 << shift)][rng.random_range(0..3)],
            }
        };
        let rescales = (0..if by_pixel { shape.pixels() } else { shape.channels }).map(|_| rescale()).collect();
        self.push(
            inputs,
            shape,
            op(Requantise { rescales, by_pixel, correction, low: *codes.start(), high: *codes.end(), table }),
            format,
        )
    }

    fn push(&mut self, inputs: &[Tensor], shape: Shape, op: Op, format: Format) -> Tensor {
        let output = self.model.push(format!("layer {}", self.model.graph.nodes.len()), inputs, shape, op, format);
        let codes = self.evaluate(&self.model.graph[output]);
        self.traces.iter_mut().zip(codes).for_each(|(tensors, codes)| tensors.push(codes));
        output
    }
}
