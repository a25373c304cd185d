//! Networks and data for tests.

use crate::architecture::{Architecture, Bits, Layer, Weighted};
use crate::data::Dataset;
use crate::float;
use crate::graph::Shape;
use crate::ops::{Activation, AveragePool, MaxPool};
use crate::window::{Axis, Window};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A chain of layers.
pub struct Stack {
    pub network: Architecture,
    pub bits: Bits,
}

impl Stack {
    pub fn new(input: Shape, bits: u32) -> Self {
        Self { network: Architecture::new(input), bits: Bits { weights: bits, activations: bits } }
    }

    pub fn shape(&self) -> Shape {
        self.network.output_frame()
    }

    pub fn then(mut self, layer: Layer, channels: usize) -> Self {
        let (last, input) = (self.network.last(), self.shape());
        let shape = match layer {
            Layer::Weighted(Weighted { window: None, .. }) => Shape::flat(channels),
            Layer::Weighted(Weighted { window: Some(window), .. }) => window.output(input, channels).unwrap(),
            Layer::Frozen(ref op) => op.window().map_or(input, |window| window.output(input, channels).unwrap()),
            _ => input,
        };
        self.network.push(format!("layer{}", last.index()), &[last], shape, layer);
        self
    }

    /// A layer that keeps the channels.
    pub fn with(self, layer: Layer) -> Self {
        let channels = self.shape().channels;
        self.then(layer, channels)
    }

    /// With same padding.
    pub fn conv(self, filters: usize, kernel: usize, groups: usize) -> Self {
        let (axis, shape, bits) = (Axis::valid(kernel, 1), self.shape(), self.bits);
        let window = Window { rows: axis.same(shape.height), columns: axis.same(shape.width) };
        self.then(Layer::conv(window, groups, bits), filters)
    }

    pub fn relu(self) -> Self {
        self.with(Layer::Frozen(float::Op::Activation(Activation::Relu)))
    }

    pub fn pool(self) -> Self {
        self.with(Layer::Frozen(float::Op::MaxPool(MaxPool { window: Window::square(Axis::valid(2, 2)) })))
    }

    pub fn residual(self, block: impl FnOnce(Self) -> Self) -> Self {
        let skip = self.network.last();
        let mut stack = block(self);
        let (last, shape) = (stack.network.last(), stack.shape());
        stack.network.push(
            format!("layer{}", last.index()),
            &[last, skip],
            shape,
            Layer::Add { bits: stack.bits.activations },
        );
        stack
    }

    pub fn dense(self, units: usize) -> Self {
        let bits = self.bits;
        self.then(Layer::dense(bits), units)
    }
}

/// Any window that fits, and whose every position meets the frame.
pub fn random_window(random: &mut impl Rng, input: Shape) -> Window {
    let mut axis = |size: usize| loop {
        let (taps, stride, dilation) =
            (random.random_range(1..=4), random.random_range(1..=3), random.random_range(1..=2));
        let axis = Axis { size: taps, stride, dilation, padding: [0; 2].map(|_| random.random_range(0..taps)) };
        let meets = |output| (0..taps).any(|tap| axis.source(size, output, tap).is_some());
        if axis.outputs(size).is_some_and(|outputs| (0..outputs).all(meets)) {
            break axis;
        }
    };
    Window { rows: axis(input.height), columns: axis(input.width) }
}

pub fn random_shape(random: &mut impl Rng) -> Shape {
    Shape::new(random.random_range(1..10), random.random_range(1..12), random.random_range(1..7))
}

/// A number of groups that divides `channels`.
pub fn random_groups(random: &mut impl Rng, channels: usize) -> usize {
    Some(random.random_range(1..=channels)).filter(|groups| channels.is_multiple_of(*groups)).unwrap_or(1)
}

/// Layers of every kind, and three scores.
pub fn random_network(seed: u64) -> Architecture {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut stack = Stack::new(random_shape(random), 8);
    for _ in 0..random.random_range(1..5) {
        let (shape, bits) = (stack.shape(), stack.bits);
        let (window, groups) = (random_window(random, shape), random_groups(random, shape.channels));
        stack = match random.random_range(0..9) {
            0..3 => stack.then(Layer::conv(window, groups, bits), groups * random.random_range(1..=14 / groups.min(7))),
            3 => stack.with(Layer::Frozen(float::Op::MaxPool(MaxPool { window }))),
            4 => stack.with(Layer::Frozen(float::Op::AveragePool(AveragePool::new(window)))),
            5 => stack.with(Layer::BatchNorm(())),
            6 => stack.with(Layer::Dropout { rate: 0.3 }),
            7 => stack.residual(|block| block.conv(shape.channels, 3, groups).relu()),
            _ => stack.dense(random.random_range(2..20)),
        };
        let activations = [
            Activation::Relu,
            Activation::LeakyRelu { slope: 0.2 },
            Activation::Clip { low: -0.7, high: 0.9 },
            Activation::Sigmoid,
            Activation::Tanh,
        ];
        if let Some(&activation) = activations.get(random.random_range(0..8_usize).saturating_sub(1)) {
            stack = stack.with(Layer::Frozen(float::Op::Activation(activation)));
        }
    }
    stack.dense(3).network
}

fn labelled(shape: Shape, values: Vec<f32>, labels: Vec<u32>) -> Dataset {
    Dataset { shape, values: values.into(), labels: Some(labels), classes: ["a", "b", "c"].map(String::from).into() }
}

/// Values from -1 to 1, in three classes that mean nothing.
pub fn noise(shape: Shape, frames: usize) -> Dataset {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let values = (0..frames * shape.elements()).map(|_| random.random_range(-1.0..1.0)).collect();
    labelled(shape, values, (0..frames).map(|_| random.random_range(0..3)).collect())
}

pub const LINES: Shape = Shape::new(8, 8, 1);

/// A row, a column or a diagonal of `brightness` anywhere on a noisy `background`.
pub fn lines(frames: u32, background: f32, brightness: f32) -> Dataset {
    let mut random = ChaCha8Rng::seed_from_u64(frames.into());
    let mut values = Vec::new();
    for frame in 0..frames {
        let place = random.random_range(0..8);
        for (row, column) in (0..64).map(|pixel| (pixel / 8, pixel % 8)) {
            let lit = [row, column, (row + column) % 8][frame as usize % 3] == place;
            values.push(background + brightness * (f32::from(lit) + random.random_range(0.0..0.3)));
        }
    }
    labelled(LINES, values, (0..frames).map(|frame| frame % 3).collect())
}
