//! The fused stages, with the ways from each tensor to its readers.

use super::fuse::{Stage, Step, fuse};
use crate::fixed::Quantiser;
use crate::float;
use crate::graph::{Graph, Tensor};
use crate::ops::Activation;

pub struct Stages<'a> {
    pub graph: Graph<Stage<'a>>,
    /// By tensor: the outputs of the stages that read it.
    pub readers: Vec<Vec<Tensor>>,
    /// By destination: the tensors that have it.
    sharers: Vec<Vec<Tensor>>,
    /// Whether the model quantises any activation itself.
    pub quantised: bool,
}

impl<'a> Stages<'a> {
    pub fn new(model: &'a float::Model) -> Self {
        let graph = fuse(model);
        let quantised = graph.nodes.iter().flat_map(|node| &node.op.tail).any(|step| step.format().is_some());
        let sharers = vec![Vec::new(); graph.tensors().len()];
        let mut stages = Self { sharers, readers: graph.readers(), graph, quantised };
        for tensor in stages.graph.tensors() {
            let destination = stages.destination(tensor);
            stages.sharers[destination].push(tensor);
        }
        stages
    }

    /// The stage whose output is `tensor`, unless that is an input.
    pub fn stage(&self, tensor: Tensor) -> Option<&Stage<'a>> {
        self.graph.node(tensor).map(|node| &node.op)
    }

    pub fn names(&self, tensor: Tensor) -> &[&'a str] {
        self.stage(tensor).map_or(&[], |stage| &stage.names)
    }

    pub fn counterpart(&self, tensor: Tensor) -> Option<Tensor> {
        self.stage(tensor).map_or(Some(tensor), |stage| stage.counterpart)
    }

    pub fn only_reader(&self, tensor: Tensor) -> Option<Tensor> {
        Some(&self.readers[tensor]).filter(|readers| readers.len() == 1).map(|readers| readers[0])
    }

    /// `tensor`, and the outputs of the stages after it for as long as each `passes`, with no fork on the way.
    pub fn onward(&self, tensor: Tensor, passes: fn(&Stage) -> bool) -> impl Iterator<Item = Tensor> {
        let next = move |&at: &Tensor| self.only_reader(at).filter(|&reader| passes(&self.graph[reader].op));
        std::iter::successors(Some(tensor), next)
    }

    /// Whether each channel of the input of the stage at `tensor` may have a scale of its own on the way through it.
    pub fn passes_scales(&self, tensor: Tensor) -> bool {
        let node = &self.graph[tensor];
        node.op.tail.is_empty() && node.op.head().passes_scales([self.graph.shape(node.inputs[0]), node.shape])
    }

    /// The last tensor that the codes of `tensor` reach unchanged, with no fork on the way. A format is chosen for
    /// the values that arrive there. It always has a counterpart.
    pub fn destination(&self, tensor: Tensor) -> Tensor {
        self.onward(tensor, |stage| stage.head().keeps_format()).last().unwrap_or(tensor)
    }

    /// The tensors with the destination of `tensor`, in order.
    pub fn sharers(&self, tensor: Tensor) -> &[Tensor] {
        &self.sharers[self.destination(tensor)]
    }

    /// The stages that compute the codes of the destination of `tensor`.
    pub fn sources(&self, tensor: Tensor) -> impl Iterator<Item = &Stage<'a>> {
        let stages = self.sharers(tensor).iter().filter_map(|&sharer| self.stage(sharer));
        stages.filter(|stage| !stage.head().keeps_format())
    }

    /// Their tails. A softmax gives probabilities, as a sigmoid does.
    pub fn source_tails(&self, tensor: Tensor) -> impl Iterator<Item = &[Step<'a>]> {
        self.sources(tensor).map(|stage| match stage.own_format().is_some() || stage.tail.is_empty() {
            true if *stage.head == float::Op::Softmax && stage.is_unscaled() => {
                &[Step::Activation(Activation::Sigmoid)]
            }
            _ => &stage.tail[..],
        })
    }

    /// Whether `tensor` is a softmax's output, as it is or moved about.
    pub fn gives_probabilities(&self, tensor: Tensor) -> bool {
        self.graph.node(tensor).filter(|node| node.op.tail.is_empty() && node.op.is_unscaled()).is_some_and(|node| {
            let moves = node.op.head().keeps_format() && node.inputs.len() == 1;
            *node.op.head == float::Op::Softmax || moves && self.gives_probabilities(node.inputs[0])
        })
    }

    /// The output port that the codes of `tensor` reach, if any. An affine map on the way changes only what they mean.
    pub fn port(&self, tensor: Tensor) -> Option<usize> {
        let last = self.onward(tensor, |stage| stage.head().keeps_format() || stage.is_affine()).last();
        self.graph.output_tensors().position(|output| Some(output) == last)
    }

    pub fn is_final(&self, tensor: Tensor) -> bool {
        self.port(tensor).is_some()
    }

    /// The quantiser that the model applies next to the values of `tensor`, with no arithmetic in between.
    pub fn next_quantiser(&self, tensor: Tensor) -> Option<Quantiser> {
        let stage = &self.graph[self.only_reader(self.destination(tensor))?].op;
        match stage.tail.first() {
            Some(Step::Quantise(quantiser)) if stage.head().is_pointwise() && stage.is_unscaled() => Some(*quantiser),
            _ => None,
        }
    }
}
