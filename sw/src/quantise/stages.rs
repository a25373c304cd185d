//! The fused stages, with the ways from each tensor to its readers.

use super::fuse::{Head, Stage, Step, fuse};
use crate::fixed::Quantiser;
use crate::float;
use crate::graph::{Graph, Node, Tensor};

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
        let mut readers = vec![Vec::new(); graph.output() + 1];
        for (node, output) in graph.nodes.iter().zip(1..) {
            node.inputs.iter().for_each(|&input| readers[input].push(output));
        }
        let quantised = graph.nodes.iter().flat_map(|node| &node.op.tail).any(|step| step.format().is_some());
        let mut stages = Self { sharers: vec![Vec::new(); readers.len()], graph, readers, quantised };
        for tensor in 0..=stages.graph.output() {
            let destination = stages.destination(tensor);
            stages.sharers[destination].push(tensor);
        }
        stages
    }

    /// The stage whose output is `tensor`.
    pub fn node(&self, tensor: Tensor) -> &Node<Stage<'a>> {
        &self.graph.nodes[tensor - 1]
    }

    pub fn names(&self, tensor: Tensor) -> &[&'a str] {
        if tensor == 0 { &[] } else { &self.node(tensor).op.names }
    }

    pub fn counterpart(&self, tensor: Tensor) -> Option<Tensor> {
        if tensor == 0 { Some(0) } else { self.node(tensor).op.counterpart }
    }

    pub fn only_reader(&self, tensor: Tensor) -> Option<Tensor> {
        Some(&self.readers[tensor]).filter(|readers| readers.len() == 1).map(|readers| readers[0])
    }

    /// `tensor`, and the outputs of the stages after it for as long as each `passes`, with no fork on the way.
    pub fn onward(&self, tensor: Tensor, passes: fn(&Stage) -> bool) -> impl Iterator<Item = Tensor> {
        let next = move |&at: &Tensor| self.only_reader(at).filter(|&reader| passes(&self.node(reader).op));
        std::iter::successors(Some(tensor), next)
    }

    /// The last tensor that the codes of `tensor` reach unchanged, with no fork on the way. A format is chosen for
    /// the values that arrive there. It always has a counterpart.
    pub fn destination(&self, tensor: Tensor) -> Tensor {
        self.onward(tensor, |stage| stage.head.keeps_format()).last().unwrap_or(tensor)
    }

    /// The tensors with the destination of `tensor`, in order.
    pub fn sharers(&self, tensor: Tensor) -> &[Tensor] {
        &self.sharers[self.destination(tensor)]
    }

    /// Whether the codes of `tensor` reach the output port. An affine map on the way changes only what they mean.
    pub fn is_final(&self, tensor: Tensor) -> bool {
        self.onward(tensor, |stage| stage.head.keeps_format() || stage.is_affine()).last() == Some(self.graph.output())
    }

    /// The quantiser that the model applies next to the values of `tensor`, with no arithmetic in between.
    pub fn next_quantiser(&self, tensor: Tensor) -> Option<Quantiser> {
        let stage = &self.node(self.only_reader(self.destination(tensor))?).op;
        match (stage.head, stage.tail.first()) {
            (Head::Copy, Some(Step::Quantise(quantiser))) if stage.is_unscaled() => Some(*quantiser),
            _ => None,
        }
    }
}
