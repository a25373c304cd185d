//! Float models, in f32.

use super::groups::{Idle, Runner};
use super::slots::Slots;
use super::tiles::{Tiles, has_large_frames, stored_values};
use crate::data::Dataset;
use crate::fixed::{Quantiser, Rounding};
use crate::float::{Model, Op};
use crate::graph::{Node, Shape, Tensor};
use crate::kernels::{Buffer, Channels, Finish, Level, Line, Links, Mix, Packing, Pointwise, Product, Reals};
use crate::ops::{Affine, Conv, Dense, Filters, MaxPool};
use crate::signal::Signal;
use std::ops::Range;

enum FloatKernel {
    Product {
        product: Product,
        weights: Vec<f32>,
        bias: Vec<f32>,
    },
    MaxPool(Links),
    Mix(Mix),
    Map(Pointwise),
    Combine(Vec<Line>),
    /// A model for one tile of a large frame, and the value of the padding.
    Tiled(Tiles, Model, f32),
    Reference,
}

impl FloatKernel {
    fn new(node: &Node<Op>, input: Shape) -> Self {
        let product = |links: Links, groups, filters: &Filters| {
            let channels = Channels { inputs: input.channels, outputs: filters.bias.len(), groups, pack: 1 };
            let product = Product::forward(&links, channels);
            let (mut weights, mut bias) = (vec![0.0; product.weight_words()], filters.bias.clone());
            channels.places(links.taps).zip(&filters.weights).for_each(|(place, &weight)| weights[place] = weight);
            bias.resize(channels.stored_outputs(), 0.0);
            Self::Product { product, weights, bias }
        };
        match &node.op {
            Op::Conv(Conv { window, groups, filters }) => {
                product(Links::window(*window, input, node.shape, false), *groups, filters)
            }
            Op::Dense(Dense { filters }) => product(Links::dense(input), 1, filters),
            Op::MaxPool(MaxPool { window }) => Self::MaxPool(Links::window(*window, input, node.shape, false)),
            Op::AveragePool(pool) => Self::Mix(Mix::average(pool, input, node.shape)),
            Op::Affine(Affine { scale, offset }) if scale.len() == input.channels => {
                Self::Combine(Line::affine(scale, offset))
            }
            Op::Add => Self::Combine(Line::SUM.into()),
            Op::Activation(activation) => Self::Map(Pointwise::Activation(*activation)),
            Op::Quantise(Quantiser { format, rounding: Rounding::HalfEven }) => Self::Map(Pointwise::Quantise(*format)),
            _ => Self::Reference,
        }
    }

    /// `None` if the node cannot be cut into tiles.
    fn tiled(node: &Node<Op>, input: Shape) -> Option<Self> {
        let (tiles, mut op) = (Tiles::new(node.op.window()?, [input, node.shape])?, node.op.clone());
        let (fill, window) = match &mut op {
            Op::Conv(Conv { window, .. }) => (0.0, window),
            Op::MaxPool(MaxPool { window }) => (f32::MIN, window),
            _ => return None,
        };
        *window = tiles.window();
        let mut model = Model::new(tiles.input);
        model.then("", tiles.output, op);
        Some(Self::Tiled(tiles, model, fill))
    }
}

/// A float model, ready to run.
pub struct Float<'a> {
    model: &'a Model,
    reals: Reals,
    level: Level,
    pub(super) packings: Vec<Packing>,
    slots: Slots,
    stages: Vec<FloatKernel>,
    idle: Idle,
}

impl<'a> Float<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self::with_level(model, Level::best())
    }

    /// # Panics
    /// If the processor lacks the level.
    pub fn with_level(model: &'a Model, level: Level) -> Self {
        let values = Slots::new(model, stored_values).sizes.iter().sum();
        Self::arranged(model, level, has_large_frames(model, values, Op::window))
    }

    /// With `large`, frames run one at a time, in tiles.
    pub(super) fn arranged(model: &'a Model, level: Level, large: bool) -> Self {
        let reals = Reals::new(if level == Level::Avx512Bf16 { Level::Avx512 } else { level });
        let packing = |shape| if large { Packing { shape, pack: 1, lanes: 1 } } else { reals.packing(shape) };
        let packings = model.tensors().map(|tensor| packing(model.shape(tensor))).collect();
        let stage = |node: &Node<Op>| match large {
            true => FloatKernel::tiled(node, model.shape(node.inputs[0])).unwrap_or(FloatKernel::Reference),
            false => FloatKernel::new(node, model.shape(node.inputs[0])),
        };
        let (slots, stages) =
            (Slots::new(model, |shape| packing(shape).words()), model.nodes.iter().map(stage).collect());
        Self { model, reals, level, packings, slots, stages, idle: Idle::default() }
    }

    /// The output frames of all frames, back to back.
    pub fn outputs(&self, data: &Dataset) -> Vec<f32> {
        if self.model.continuous {
            return Signal::new(self.model).outputs(data.frames(), |frame| data.frame(frame));
        }
        self.output_frames(data.frames(), |index, frame| data.read(index, frame))
    }

    /// By tensor, the inputs first: its values for `frames`, back to back. Each frame runs with no history.
    pub fn tensors(&self, data: &Dataset, frames: Range<usize>) -> Vec<Vec<f32>> {
        self.all_tensors(frames, |index, frame| data.read(index, frame))
    }
}

impl Runner for Float<'_> {
    type Element = f32;
    type Op = Op;

    fn graph(&self) -> &Model {
        self.model
    }

    fn lanes(&self) -> usize {
        self.packings[0].lanes
    }

    fn idle(&self) -> &Idle {
        &self.idle
    }

    fn buffers(&self) -> Vec<Buffer> {
        self.slots.sizes.iter().copied().map(Buffer::new).collect()
    }

    fn slot(&self, tensor: Tensor) -> usize {
        self.slots.of[tensor]
    }

    fn write(&self, tensor: Tensor, words: &mut [u32], lane: usize, frame: &[f32]) {
        self.packings[tensor].write_reals(words, lane, frame);
    }

    fn read(&self, tensor: Tensor, words: &[u32], lane: usize, frame: &mut [f32]) {
        self.packings[tensor].read_reals(words, lane, frame);
    }

    fn run(&self, buffers: &mut [Buffer], frames: usize, visit: &mut dyn FnMut(Tensor, &[u32])) {
        let (reals, words) = (self.reals, |tensor: Tensor| self.packings[tensor].words());
        for ((tensor, node), stage) in self.model.layers().zip(&self.stages) {
            let (slot, packing) = (self.slot(tensor), self.packings[tensor]);
            let (earlier, rest) = buffers.split_at_mut(slot);
            let (output, later) = rest.split_first_mut().expect("the slot has a buffer");
            let [input, other] = [node.inputs[0], node.inputs[node.inputs.len() - 1]].map(|input| {
                let at = self.slot(input);
                &(if at < slot { &earlier[at] } else { &later[at - slot - 1] })[..words(input)]
            });
            let output = &mut output[..words(tensor)];
            // The channels that fill up the last quad meet weights of zero, and so must not keep an infinity.
            let writes_all = matches!(stage, FloatKernel::Product { .. } | FloatKernel::Map(_));
            if !writes_all && packing.stored_channels() > packing.shape.channels {
                output.fill(0);
            }
            match stage {
                FloatKernel::Product { product, weights, bias } => {
                    let finish = Finish { bias: Some(bias), ..Finish::default() };
                    reals.product(product, bytemuck::cast_slice(weights), input, finish, output);
                }
                FloatKernel::MaxPool(links) => reals.max_pool(links, input, output),
                FloatKernel::Mix(mix) => reals.mix(mix, input, Finish::default(), output),
                FloatKernel::Map(function) => reals.map(*function, input, output),
                FloatKernel::Combine(lines) => reals.combine(lines, [input, other], frames, false, output),
                FloatKernel::Tiled(tiles, model, fill) => self.run_plainly(tensor, buffers, frames, |inputs| {
                    tiles.run(inputs[0], *fill, |values| {
                        Float::arranged(model, self.level, false).outputs(&Dataset::unlabelled(tiles.input, values))
                    })
                }),
                FloatKernel::Reference => {
                    self.run_plainly(tensor, buffers, frames, |inputs| self.model.evaluate(node, inputs));
                }
            }
            visit(tensor, &buffers[slot][..words(tensor)]);
        }
    }
}
