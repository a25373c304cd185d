//! A network in training: its weights with the optimiser's state, and the layers that only training has.

use super::draws::{Purpose, draws};
use super::preprocess::Preprocessor;
use super::thinning::Thinning;
use crate::architecture::{Architecture, Bits, Layer};
use crate::float;
use crate::graph::{Graph, Node, Tensor};
use crate::kernels::{OptimiserStep, Reals};
use crate::ops::{Affine, Conv, Dense, Filters};
use crate::window::Window;
use rand::Rng;
use serde::{Deserialize, Serialize};

/// Added to a variance before batch normalisation divides by it, as in Keras.
pub const VARIANCE_FLOOR: f32 = 1e-3;

pub type Draft = Graph<Op>;

pub type Op = Layer<Weighted, BatchNorm>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameters {
    pub values: Vec<f32>,
    /// The running mean of the gradient, and of its square.
    pub means: Vec<f32>,
    pub squares: Vec<f32>,
}

impl Parameters {
    pub fn new(values: Vec<f32>) -> Self {
        Self { means: vec![0.0; values.len()], squares: vec![0.0; values.len()], values }
    }

    pub fn optimise(&mut self, reals: Reals, step: OptimiserStep, gradient: &[f32]) {
        reals.optimise(step, gradient, [&mut self.values, &mut self.means, &mut self.squares]);
    }

    /// Multiplies each of `factors.len()` equal parts by its factor. Their gradients shrink as much.
    fn scale(&mut self, factors: &[f32]) {
        let part = self.values.len() / factors.len();
        for at in 0..self.values.len() {
            let factor = factors[at / part];
            self.values[at] *= factor;
            let divisor = factor.abs().max(1e-6).copysign(factor);
            self.means[at] /= divisor;
            self.squares[at] /= divisor * divisor;
        }
    }
}

/// A convolution, or with no window a dense layer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Weighted {
    pub window: Option<Window>,
    pub groups: usize,
    pub bits: Bits,
    /// The share of the weights that ends up pruned.
    pub sparsity: f32,
    pub weights: Parameters,
    pub bias: Parameters,
    pub grid: Grid,
}

/// The values that weights take in the forward pass. The gradient moves the unrounded ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Grid {
    Free,
    /// Up to `limit` of each filter's step, either side of zero.
    Steps {
        steps: Vec<f32>,
        limit: f32,
        thinning: Thinning,
    },
    /// A device's responsivities, each programmed with normal error. There is no bias.
    Levels {
        levels: Vec<f32>,
        error: f32,
    },
}

impl Grid {
    /// Rounds one filter, and holds its weights within the grid's range.
    pub fn round(&self, reals: Reals, filter: usize, weights: &mut [f32], rounded: &mut [f32]) {
        match self {
            Self::Free => rounded.copy_from_slice(weights),
            Self::Steps { steps, limit, thinning } => {
                reals.round(steps[filter], *limit, weights, rounded);
                thinning.apply(filter * weights.len(), (steps[filter], *limit), weights, rounded);
            }
            Self::Levels { levels, .. } => {
                for (weight, rounded) in weights.iter_mut().zip(rounded) {
                    *weight = weight.max(levels[0]).min(levels[levels.len() - 1]);
                    let above = levels.partition_point(|level| level < weight);
                    let (low, high) = (levels[above.saturating_sub(1)], levels[above]);
                    *rounded = if *weight - low < high - *weight { low } else { high };
                }
            }
        }
    }
}

impl Weighted {
    pub fn fan_in(&self) -> usize {
        self.weights.values.len() / self.bias.values.len()
    }

    pub fn rounded(&self) -> Vec<f32> {
        let (mut weights, reals) = (self.weights.values.clone(), Reals::new(crate::kernels::Level::Portable));
        let mut rounded = weights.clone();
        let filters = weights.chunks_mut(self.fan_in()).zip(rounded.chunks_mut(self.fan_in()));
        filters.enumerate().for_each(|(filter, (weights, rounded))| self.grid.round(reals, filter, weights, rounded));
        rounded
    }

    /// The same layer for an input that has yet to be multiplied by `scale`.
    fn export(&self, scale: f32) -> float::Op {
        let scaled = |values: &[f32]| values.iter().map(|value| value * scale).collect();
        let steps = if let Grid::Steps { steps, .. } = &self.grid { Some(scaled(steps)) } else { None };
        let filters = Filters { weights: scaled(&self.rounded()), bias: self.bias.values.clone(), steps };
        match self.window {
            Some(window) => float::Op::Conv(Conv { window, groups: self.groups, filters }),
            None => float::Op::Dense(Dense { filters }),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchNorm {
    pub gain: Parameters,
    pub offset: Parameters,
    /// Running statistics, for frames outside training.
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
}

impl BatchNorm {
    /// One channel's scale and offset under the running statistics.
    pub fn affine(&self, channel: usize) -> (f32, f32) {
        let scale = self.gain.values[channel] / (self.variance[channel] + VARIANCE_FLOOR).sqrt();
        (scale, self.offset.values[channel] - self.mean[channel] * scale)
    }
}

impl Draft {
    /// Appends the layers of `architecture`, with Glorot's uniform weights and no bias.
    pub(super) fn append(&mut self, architecture: &Architecture, seed: u64) {
        let base = self.last().index();
        for (index, node) in architecture.nodes.iter().enumerate() {
            let (input, channels) = (architecture.shape(node.inputs[0]), node.shape.channels);
            let filled = |value: f32| Parameters::new(vec![value; channels]);
            let weighted = |crate::architecture::Weighted { window, groups, bits, sparsity }| {
                let fan_in = window.map_or(input.elements(), |window| window.taps() * input.channels / groups);
                let fan_out = window.map_or(1, Window::taps) * channels / groups;
                let (limit, mut random) =
                    ((6.0 / (fan_in + fan_out) as f32).sqrt(), draws(seed, Purpose::Weights, [1, index]));
                let weights =
                    Parameters::new((0..fan_in * channels).map(|_| random.random_range(-limit..limit)).collect());
                Op::Weighted(Weighted { window, groups, bits, sparsity, weights, bias: filled(0.0), grid: Grid::Free })
            };
            let op = match node.op {
                Layer::Weighted(layer) => weighted(layer),
                Layer::BatchNorm(()) => {
                    let (mean, variance) = (vec![0.0; channels], vec![1.0; channels]);
                    Op::BatchNorm(BatchNorm { gain: filled(1.0), offset: filled(0.0), mean, variance })
                }
                Layer::Dropout { rate } => Op::Dropout { rate },
                Layer::Noise { deviation } => Op::Noise { deviation },
                Layer::Frozen(ref op) => Op::Frozen(op.clone()),
                Layer::Add { bits } => Op::Add { bits },
            };
            let inputs: Vec<Tensor> = node.inputs.iter().map(|tensor| Tensor::new(base + tensor.index())).collect();
            self.push(&node.name, &inputs, node.shape, op);
        }
    }

    pub(super) fn reading(&self, tensor: Tensor) -> impl Iterator<Item = &Node<Op>> {
        self.nodes.iter().filter(move |node| node.inputs.contains(&tensor))
    }

    /// The op that reads a tensor, if only one does.
    pub(super) fn sole_reader(&self, tensor: Tensor) -> Option<&Op> {
        let mut readers = self.reading(tensor);
        readers.next().filter(|_| readers.next().is_none()).map(|node| &node.op)
    }

    /// Builds another graph from the nodes after `from`, whose output stands for the tensor `start`. `translate` gets
    /// each node's output tensor and its inputs in the new graph, and returns the tensor that stands for it there.
    pub(super) fn rebuild<New>(
        &self,
        (from, start): (Tensor, Tensor),
        mut graph: Graph<New>,
        mut translate: impl FnMut(&mut Graph<New>, Tensor, &[Tensor]) -> Tensor,
    ) -> Graph<New> {
        let mut moved = vec![start; from.index() + 1];
        for (tensor, node) in self.layers().filter(|&(tensor, _)| tensor > from) {
            let inputs: Vec<Tensor> = node.inputs.iter().map(|&tensor| moved[tensor]).collect();
            moved.push(translate(&mut graph, tensor, &inputs));
        }
        graph
    }

    /// Freezes each batch normalisation, and folds it into the weights before it where nothing else reads them.
    pub(super) fn folded(&self) -> Self {
        self.rebuild((Tensor::INPUT, Tensor::INPUT), Self::new(self.frame()), |graph, tensor, inputs| {
            let node = &self[tensor];
            let Op::BatchNorm(norm) = &node.op else {
                return graph.push(&node.name, inputs, node.shape, node.op.clone());
            };
            let (scale, offset): (Vec<f32>, Vec<f32>) = (0..node.shape.channels).map(|at| norm.affine(at)).unzip();
            let before = graph.node_mut(inputs[0]).filter(|_| self.sole_reader(node.inputs[0]).is_some());
            let Some(Op::Weighted(layer)) = before.map(|before| &mut before.op) else {
                return graph.push(
                    &node.name,
                    inputs,
                    node.shape,
                    Op::Frozen(float::Op::Affine(Affine { scale, offset })),
                );
            };
            layer.weights.scale(&scale);
            layer.bias.scale(&scale);
            layer.bias.values.iter_mut().zip(offset).for_each(|(bias, offset)| *bias += offset);
            // The normalisation took away the bias's gradient, so the optimiser knows nothing of its size.
            layer.bias.squares.fill(1.0e-4);
            inputs[0]
        })
    }

    /// The float model from `input` on, taking the values that `preprocessor` takes.
    pub(super) fn export(&self, input: Tensor, preprocessor: &Preprocessor) -> float::Model {
        let (draft, shape) = (self.folded(), self.shape(input));
        let foldable = draft.only_weights_read(input);
        let mut model = float::Model::new(shape);
        if let Some(format) = preprocessor.format {
            model.push("input_codes", &[Tensor::INPUT], shape, float::Op::Quantise(format.into()));
        }
        // Zero padding comes after the offset, so no bias can stand in for it.
        let (kept, folded) = if foldable { (1.0, preprocessor.scale) } else { (preprocessor.scale, 1.0) };
        if kept != 1.0 || preprocessor.centre != 0.0 {
            let (scale, offset) = (vec![kept; shape.channels], vec![-preprocessor.centre * kept; shape.channels]);
            model.then("input_scaling", shape, float::Op::Affine(Affine { scale, offset }));
        }
        let start = model.last();
        draft.rebuild((input, start), model, |model, tensor, inputs| {
            let node = &draft[tensor];
            let op = match &node.op {
                Op::Weighted(layer) => layer.export(if inputs[0] == start { folded } else { 1.0 }),
                Op::Add { .. } => float::Op::Add,
                Op::Frozen(op) => op.clone(),
                Op::Dropout { .. } | Op::Noise { .. } => return inputs[0],
                Op::BatchNorm(_) => unreachable!("the draft is folded"),
            };
            model.push(&node.name, inputs, node.shape, op)
        })
    }

    fn only_weights_read(&self, tensor: Tensor) -> bool {
        let mut readers = self.layers().filter(|(_, node)| node.inputs.contains(&tensor));
        tensor != self.last()
            && readers.all(|(output, node)| match node.op {
                Op::Dropout { .. } => self.only_weights_read(output),
                _ => matches!(node.op, Op::Weighted(_)),
            })
    }
}
