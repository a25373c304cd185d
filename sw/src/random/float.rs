//! Fills a sketch in as a network to train, or as a float model.

use super::{Kind, Sketch, Step, neighbours, outputs};
use crate::architecture::{Architecture, Bits, Layer};
use crate::data::Dataset;
use crate::fixed::{Format, Quantiser, Rounding};
use crate::float::{Model, Op};
use crate::graph::Shape;
use crate::ops::{
    Activation, Affine, AveragePool, Bipolar, Conv, Curve, Dense, Filters, Function, Interpolate, MaxPool, Pad, Prelu,
    Recurrent,
};
use crate::quantise::random_frames;
use crate::window::Axis;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

struct Numbers {
    random: ChaCha8Rng,
    /// Whether to add quantisers and quantised weights.
    quantised: bool,
}

impl Numbers {
    fn values(&mut self, count: usize, reach: f32) -> Vec<f32> {
        (0..count).map(|_| self.random.random_range(-reach..reach)).collect()
    }

    fn filters(&mut self, count: usize, length: usize) -> Filters {
        let mut weights = self.values(count * length, 2.0 / (length as f32).sqrt());
        let steps: Vec<f32> = (0..count).map(|_| self.random.random_range(0.02..0.1)).collect();
        let steps = (self.quantised && self.random.random()).then_some(steps);
        for (filter, step) in weights.chunks_mut(length).zip(steps.iter().flatten()) {
            filter.iter_mut().for_each(|weight| *weight = (*weight / step).round() * step);
        }
        if self.random.random_ratio(1, 8) {
            weights[..length].fill(0.0);
        }
        Filters { weights, bias: self.values(count, 0.5), steps }
    }

    fn activation(&mut self) -> Op {
        Op::Activation(match self.random.random_range(0..8) {
            0..4 => Activation::Relu,
            4 => Activation::LeakyRelu { slope: self.random.random_range(-0.2..0.5) },
            5 => Activation::Clip { low: self.random.random_range(-1.0..0.2), high: 0.9 },
            6 => Activation::Sigmoid,
            _ => Activation::Tanh,
        })
    }

    fn table(&mut self) -> Op {
        let curves = [Curve::Elu { alpha: 0.8 }, Curve::Abs, Curve::Erf, Curve::Sin, Curve::Softplus, Curve::Softsign];
        let curve = Op::Curve(*curves.choose(&mut self.random).unwrap());
        let line = Op::Affine(Affine { scale: vec![0.8], offset: vec![-0.3] });
        match self.random.random_range(0..3) {
            0 => Op::Function(Function::of(&[line, Op::Activation(Activation::Sigmoid), Op::Mul])),
            1 => Op::Function(Function::of(&[curve, line, Op::Add])),
            _ => curve,
        }
    }

    fn pointwise(&mut self, channels: usize) -> Op {
        match self.random.random_range(0..if self.quantised { 12 } else { 8 }) {
            0..4 => self.activation(),
            4 => self.table(),
            5 | 6 => Op::Affine(Affine { scale: self.values(channels, 2.0), offset: self.values(channels, 1.0) }),
            7 => Op::Affine(Affine { scale: vec![0.7; channels], offset: self.values(1, 1.0).repeat(channels) }),
            8 => Op::Bipolar(Bipolar { scale: self.random.random_range(0.5..1.0) }),
            _ => {
                let (bits, signed) = (self.random.random_range(2..=8), self.random.random());
                let scale = self.random.random_range(2.0..6.0) / (1 << bits) as f32;
                let format = Format::new(bits, signed, scale, self.random.random_range(0..=1));
                let rounding = *[Rounding::HalfEven; 16].iter().chain(&Rounding::ALL).choose(&mut self.random).unwrap();
                Op::Quantise(Quantiser { format, rounding })
            }
        }
    }

    fn op(&mut self, kind: &Kind, input: Shape, output: Shape) -> Op {
        match kind.clone() {
            Kind::Pointwise => self.pointwise(output.channels),
            Kind::Conv { window, groups } => {
                let filters = self.filters(output.channels, window.taps() * input.channels / groups);
                Op::Conv(Conv { window, groups, filters })
            }
            Kind::Dense => Op::Dense(Dense { filters: self.filters(output.channels, input.elements()) }),
            Kind::MaxPool(window) => Op::MaxPool(MaxPool { window }),
            Kind::AveragePool(window) => {
                let counted = |axis: Axis| axis.padding.map(|padding| self.random.random_range(0..=padding));
                Op::AveragePool(AveragePool { window, counted_padding: [window.rows, window.columns].map(counted) })
            }
            Kind::Add => Op::Add,
            Kind::Pad(window) => {
                Op::Pad(Pad { window, value: *[0.0, 0.0, -0.8, 3.0].choose(&mut self.random).unwrap() })
            }
            Kind::Layout(layout) => Op::Layout(layout),
            Kind::Resize(resize) => Op::Resize(resize),
            Kind::Mul => Op::Mul,
            Kind::Prelu => Op::Prelu(Prelu { slopes: self.values(output.channels, 1.2) }),
            Kind::Interpolate { down } => {
                let (firsts, shares) = neighbours(down, input, output);
                Op::Interpolate(Interpolate { down, firsts, shares })
            }
            Kind::Softmax => Op::Softmax,
            Kind::ArgMax => unreachable!("a float model has none"),
            Kind::Recurrent { cell, gives_memory } => {
                let filters = Filters { steps: None, ..self.filters(input.channels, input.channels / cell.gates()) };
                Op::Recurrent(Recurrent { cell, filters, limit: f32::MAX, gives_memory })
            }
        }
    }
}

impl Sketch {
    fn numbers(&self, quantised: bool) -> Numbers {
        Numbers { random: ChaCha8Rng::seed_from_u64(self.seed), quantised }
    }

    /// A float model, with quantisers and quantised weights if `quantised`, and frames for it.
    pub fn float(&self, quantised: bool) -> (Model, Dataset) {
        let (graph, mut numbers) = (self.graph(true), self.numbers(quantised));
        let range = *[[-1.0, 1.0], [0.0, 2.0], [0.0, 255.0], [-3.0, -2.0]].choose(&mut numbers.random).unwrap();
        let mut model = Model::with_inputs(graph.inputs.clone());
        let mut tensors = Vec::from_iter(graph.input_tensors());
        for x in tensors.iter_mut().filter(|_| range[1] == 255.0) {
            let shape @ Shape { channels, .. } = model.shape(*x);
            let op = Op::Affine(Affine { scale: vec![0.01; channels], offset: vec![-0.424; channels] });
            *x = model.push(format!("scale {}", x.index()), &[*x], shape, op);
        }
        for node in &graph.nodes {
            let inputs = Vec::from_iter(node.inputs.iter().map(|&input| tensors[input]));
            let op = numbers.op(&node.op, graph.shape(node.inputs[0]), node.shape);
            tensors.push(model.push(node.name.clone(), &inputs, node.shape, op));
        }
        model.outputs = outputs(&graph, &tensors);
        let frames = random_frames(model.frame(), range, 32);
        (model, frames)
    }

    /// The steps that the trainer has, and then three scores.
    pub fn architecture(&self) -> Architecture {
        use Step::{Add, AveragePool as Average, Conv, Dense, MaxPool, Pointwise};
        let trains =
            |step: &Step| matches!(step, Pointwise | Conv { .. } | Dense { .. } | MaxPool(_) | Average(_) | Add(_));
        let steps = self.steps.iter().filter(|step| trains(step)).cloned().chain([Dense { units: 3 }]).collect();
        let (graph, mut numbers) = (Self { steps, ..*self }.graph(true), self.numbers(false));
        let (mut network, bits) = (Architecture::new(self.input), Bits { weights: 8, activations: 8 });
        for node in &graph.nodes {
            let layer = match node.op {
                Kind::Conv { window, groups } => Layer::conv(window, groups, bits),
                Kind::Dense => Layer::dense(bits),
                Kind::Add => Layer::Add { bits: bits.activations },
                Kind::AveragePool(window) => Layer::Frozen(Op::AveragePool(AveragePool::new(window))),
                Kind::Pointwise => match numbers.random.random_range(0..6) {
                    0 => Layer::BatchNorm(()),
                    1 => Layer::Dropout { rate: 0.3 },
                    _ => Layer::Frozen(numbers.activation()),
                },
                ref kind => Layer::Frozen(numbers.op(kind, node.shape, node.shape)),
            };
            network.push(node.name.clone(), &node.inputs, node.shape, layer);
        }
        network
    }
}
