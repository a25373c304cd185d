//! The trained network in real numbers. Its [reference](Model::reference) is plain loops, one frame at a time.

pub use crate::ops::Float as Op;

use crate::graph::{Graph, Node};
use crate::validate::{self, Invalid};

/// Takes the data's own values: any scaling that training used is folded in.
pub type Model = Graph<Op>;

impl Model {
    /// Every tensor of one frame, the inputs first.
    pub fn reference(&self, frame: &[f32]) -> Vec<Vec<f32>> {
        self.trace(frame, |node, inputs| self.evaluate(node, inputs))
    }

    /// One node's output for one frame.
    pub fn evaluate(&self, node: &Node<Op>, inputs: &[&[f32]]) -> Vec<f32> {
        node.op.operator().evaluate(inputs, [self.shape(node.inputs[0]), node.shape])
    }

    /// Checks all that evaluating and quantising the model rely on.
    pub fn validate(&self) -> Result<(), Invalid> {
        validate::graph(self, |_, node, inputs| node.op.operator().check(inputs, node.shape))
    }
}
