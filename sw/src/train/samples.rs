//! Networks and data for tests.

use crate::architecture::{Architecture, Bits, Layer, Weighted};
use crate::data::Dataset;
use crate::float;
use crate::graph::Shape;
use crate::ops::{Activation, Layout, MaxPool, Resize};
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

    fn shaped(mut self, layer: Layer, shape: Shape) -> Self {
        self.network.then(format!("layer{}", self.network.last().index()), shape, layer);
        self
    }

    pub fn upsample(self, rows: usize, columns: usize) -> Self {
        let Shape { height, width, channels } = self.shape();
        self.shaped(
            Layer::Frozen(float::Op::Resize(Resize { rows, columns })),
            Shape::new(rows * height, columns * width, channels),
        )
    }

    /// In blocks of 2x2.
    pub fn depth_to_space(self) -> Self {
        let (layer, shape) = Layer::depth_to_space(self.shape(), [2, 2]);
        self.shaped(layer, shape)
    }

    /// Two paths from here, which meet in `join`.
    pub fn branches(self, main: impl FnOnce(Self) -> Self, skip: impl FnOnce(Self) -> Self, join: Layer) -> Self {
        let (start, mut stack) = (self.network.last(), main(self));
        let main = stack.network.last();
        stack.network.outputs[0].tensor = start;
        let first = stack.network.nodes.len();
        let mut stack = skip(stack);
        let skip = stack.network.nodes.get_mut(first).map(|node| node.inputs[0] = start);
        let skip = skip.map_or(start, |()| stack.network.last());
        let mut shape = stack.network.shape(main);
        if matches!(join, Layer::Frozen(_)) {
            shape.channels += stack.network.shape(skip).channels;
        }
        let name = format!("layer{}", stack.network.last().index());
        stack.network.outputs[0].tensor = stack.network.push(name, &[main, skip], shape, join);
        stack
    }

    pub fn residual(self, block: impl FnOnce(Self) -> Self) -> Self {
        let bits = self.bits.activations;
        self.branches(block, |skip| skip, Layer::Add { bits })
    }

    pub fn concat(self, block: impl FnOnce(Self) -> Self) -> Self {
        self.branches(block, |skip| skip, Layer::Frozen(float::Op::Layout(Layout::Concat)))
    }

    pub fn dense(self, units: usize) -> Self {
        let bits = self.bits;
        self.then(Layer::dense(bits), units)
    }
}

fn labelled(shape: Shape, values: Vec<f32>, labels: Vec<u32>) -> Dataset {
    Dataset {
        labels: Some(labels),
        classes: ["a", "b", "c"].map(String::from).into(),
        ..Dataset::unlabelled(shape, values)
    }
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
