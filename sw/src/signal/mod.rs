//! Networks whose frames are consecutive pieces of one signal.
//!
//! [`causal`] checks that a network can work so, and lays it out with time along the rows of every tensor. In that
//! form, and in its fixed-point model, the padding before a window's rows stands for the rows of earlier frames, and a
//! recurrent layer goes on from its last state. [`Signal`] runs such a network.

mod causal;
mod run;

pub use causal::{NotCausal, causal};
pub use run::Signal;

use crate::data::Dataset;
use crate::graph::{Graph, Input, Shape, Tensor};
use crate::ops::{AveragePool, Conv, FixedConv, FixedMaxPool, Layout, MaxPool, Pad, SumPool};
use crate::window::Window;
use crate::{fixed, float, infer};

/// How long a recurrent layer's memory is taken to be, in steps.
const RECURRENT_STEPS: usize = 64;

/// A float or a fixed-point network, in the form that [`causal`] gives.
pub trait Network: Clone {
    type Element: Copy + Default;
    type Op: Clone;

    fn graph(&self) -> &Graph<Self::Op>;
    fn graph_mut(&mut self) -> &mut Graph<Self::Op>;

    /// The operator's window, and what its padding holds.
    fn window(op: &mut Self::Op) -> Option<(&mut Window, Self::Element)>;

    fn layout(op: &mut Self::Op) -> Option<&mut Layout>;

    /// A recurrent layer's outputs for any number of steps, from `states`, which it moves on.
    fn resume(
        op: &Self::Op,
        steps: &[Self::Element],
        states: &mut Vec<Vec<Self::Element>>,
    ) -> Option<Vec<Self::Element>>;

    /// Runs `frames` through `layer`, a graph of one node whose tensors have the codes of the node at `tensor`.
    fn run_alone(&self, tensor: Tensor, layer: Graph<Self::Op>, frames: Vec<Self::Element>) -> Vec<Self::Element>;

    /// The same network on frames that are `times / over` as long. One of the two is 1.
    fn resized(&self, times: usize, over: usize) -> Self {
        let (old, mut resized) = (self.graph(), self.clone());
        let graph = resized.graph_mut();
        graph.inputs.iter_mut().for_each(|input| input.shape.height = input.shape.height * times / over);
        for (tensor, node) in old.layers() {
            let (before, input) = (old.shape(node.inputs[0]), graph.shape(node.inputs[0]));
            let (op, rows) = (&mut graph[tensor].op, node.shape.height);
            if let Some(Layout::Gather(gather)) = Self::layout(op) {
                let period = input.elements().saturating_sub(before.elements()) / (times - 1).max(1);
                let row = |at: usize| gather.rows[at % rows] + (at / rows * period) as u32;
                gather.rows = (0..rows * times / over).map(row).collect();
            }
            let is_gather = matches!(Self::layout(op), Some(Layout::Gather(_)));
            graph[tensor].shape.height = match Self::window(op) {
                Some((window, _)) => window.rows.outputs(input.height).expect("a causal window fits any frame"),
                None if rows == before.height && !is_gather => input.height,
                None => rows * times / over,
            };
        }
        resized
    }
}

/// How many frames back an output may reach.
pub fn history_frames(model: &float::Model) -> f64 {
    let mut frames = vec![0.0_f64; model.tensors().len()];
    for (tensor, node) in model.layers() {
        let recurrent = matches!(node.op, float::Op::Recurrent(_)).then_some(RECURRENT_STEPS);
        let rows = recurrent.or(node.op.window().map(|window| window.rows.padding[0])).unwrap_or(0);
        let before = node.inputs.iter().map(|&input| frames[input]).fold(0.0, f64::max);
        frames[tensor] = before + rows as f64 / model.shape(node.inputs[0]).height as f64;
    }
    frames.into_iter().fold(0.0, f64::max)
}

/// The frames of `model` [resized](Network::resized) by `times`, each from so many of `data`. Any that are left over
/// are dropped, and too few are repeated.
pub fn joined(model: &float::Model, data: &Dataset, times: usize) -> Dataset {
    let (spans, mut values) = (model.input_spans(), Vec::new());
    for first in (0..(data.frames() / times).max(1)).map(|frame| frame * times) {
        let frames = Vec::from_iter((first..first + times).map(|frame| data.frame(frame % data.frames())));
        values.extend(spans.iter().flat_map(|span| frames.iter().flat_map(|frame| &frame[span.clone()])));
    }
    Dataset::unlabelled(model.resized(times, 1).frame(), values)
}

/// A graph of one node.
fn alone<Op>(inputs: impl Iterator<Item = Shape>, output: Shape, op: Op) -> Graph<Op> {
    let mut graph = Graph::with_inputs(inputs.map(|shape| Input { name: String::new(), shape }).collect());
    graph.push("", &Vec::from_iter(graph.input_tensors()), output, op);
    graph
}

impl Network for float::Model {
    type Element = f32;
    type Op = float::Op;

    fn graph(&self) -> &Self {
        self
    }

    fn graph_mut(&mut self) -> &mut Self {
        self
    }

    fn window(op: &mut Self::Op) -> Option<(&mut Window, f32)> {
        match op {
            Self::Op::Conv(Conv { window, .. }) | Self::Op::AveragePool(AveragePool { window, .. }) => {
                Some((window, 0.0))
            }
            Self::Op::MaxPool(MaxPool { window }) => Some((window, f32::MIN)),
            Self::Op::Pad(Pad { window, value }) => Some((window, *value)),
            _ => None,
        }
    }

    fn layout(op: &mut Self::Op) -> Option<&mut Layout> {
        if let Self::Op::Layout(layout) = op { Some(layout) } else { None }
    }

    fn resume(op: &Self::Op, steps: &[f32], states: &mut Vec<Vec<f32>>) -> Option<Vec<f32>> {
        if let Self::Op::Recurrent(layer) = op { Some(layer.resume(steps, states)) } else { None }
    }

    fn run_alone(&self, _: Tensor, mut layer: Self, frames: Vec<f32>) -> Vec<f32> {
        if let Self::Op::AveragePool(pool) = &mut layer.nodes[0].op {
            pool.counted_padding = pool.window.padding();
        }
        infer::Float::new(&layer).outputs(&Dataset::unlabelled(layer.frame(), frames))
    }
}

impl Network for fixed::Model {
    type Element = i32;
    type Op = fixed::Op;

    fn graph(&self) -> &Graph<Self::Op> {
        &self.graph
    }

    fn graph_mut(&mut self) -> &mut Graph<Self::Op> {
        &mut self.graph
    }

    fn window(op: &mut Self::Op) -> Option<(&mut Window, i32)> {
        match op {
            Self::Op::Conv(FixedConv { window, fill, .. })
            | Self::Op::MaxPool(FixedMaxPool { window, fill })
            | Self::Op::SumPool(SumPool { window, fill, .. }) => Some((window, *fill)),
            _ => None,
        }
    }

    fn layout(op: &mut Self::Op) -> Option<&mut Layout> {
        if let Self::Op::Layout(layout) = op { Some(layout) } else { None }
    }

    fn resume(op: &Self::Op, steps: &[i32], states: &mut Vec<Vec<i32>>) -> Option<Vec<i32>> {
        if let Self::Op::Recurrent(layer) = op { Some(layer.resume(steps, states)) } else { None }
    }

    fn run_alone(&self, tensor: Tensor, layer: Graph<Self::Op>, frames: Vec<i32>) -> Vec<i32> {
        let formats = self.graph[tensor].inputs.iter().chain([&tensor]).map(|&at| self.formats[at]).collect();
        infer::Fixed::new(&Self::of(layer, formats)).trace(&frames).pop().expect("a layer has an output")
    }
}
