//! The graph that untrained, float and fixed-point networks share.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Index, IndexMut, Range};

/// The extent of one frame. Elements are stored by row, then column, then channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Shape {
    pub const fn new(height: usize, width: usize, channels: usize) -> Self {
        Self { height, width, channels }
    }

    /// A vector: one pixel with `channels` elements.
    pub const fn flat(channels: usize) -> Self {
        Self::new(1, 1, channels)
    }

    pub const fn pixels(self) -> usize {
        self.height * self.width
    }

    pub const fn elements(self) -> usize {
        self.pixels() * self.channels
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.height, self.width, self.channels)
    }
}

/// Names a tensor of a graph. The inputs come first, and then each node's output. It indexes lists that go by tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tensor(usize);

impl Tensor {
    /// A graph's first input.
    pub const INPUT: Self = Self(0);

    pub const fn new(index: usize) -> Self {
        Self(index)
    }

    pub const fn index(self) -> usize {
        self.0
    }
}

impl<T> Index<Tensor> for [T] {
    type Output = T;

    fn index(&self, tensor: Tensor) -> &T {
        &self[tensor.0]
    }
}

impl<T> IndexMut<Tensor> for [T] {
    fn index_mut(&mut self, tensor: Tensor) -> &mut T {
        &mut self[tensor.0]
    }
}

impl<T> Index<Tensor> for Vec<T> {
    type Output = T;

    fn index(&self, tensor: Tensor) -> &T {
        &self[tensor.0]
    }
}

impl<T> IndexMut<Tensor> for Vec<T> {
    fn index_mut(&mut self, tensor: Tensor) -> &mut T {
        &mut self[tensor.0]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub tensor: Tensor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node<Op> {
    /// The user's name for the layer; any text.
    pub name: String,
    pub inputs: Vec<Tensor>,
    /// The shape of the output.
    pub shape: Shape,
    pub op: Op,
}

/// Nodes in an order where each reads only earlier tensors. Every tensor is read, or is an output.
///
/// A *frame* holds the elements of all the inputs, back to back, and an *output frame* those of all the outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph<Op> {
    pub inputs: Vec<Input>,
    pub nodes: Vec<Node<Op>>,
    pub outputs: Vec<Output>,
    /// Whether frames are consecutive pieces of one [signal](crate::signal). The references give its first frame.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuous: bool,
}

/// One shape for several: their own if there is one, and otherwise a vector of all their elements.
fn joined(shapes: &[Shape]) -> Shape {
    if let [only] = shapes { *only } else { Shape::flat(shapes.iter().map(|shape| shape.elements()).sum()) }
}

/// Where each of `shapes` lies when they are back to back.
fn spans(shapes: &[Shape]) -> Vec<Range<usize>> {
    let next = |end: &mut usize, shape: &Shape| Some(std::mem::replace(end, *end + shape.elements())..*end);
    shapes.iter().scan(0, next).collect()
}

/// The elements at `span` of each of `frames`, which have `size` elements.
pub fn part<T: Copy>(frames: &[T], size: usize, span: &Range<usize>) -> Vec<T> {
    frames.chunks(size).flat_map(|frame| &frame[span.clone()]).copied().collect()
}

impl<Op> Graph<Op> {
    /// A graph with one input, named `input`.
    pub fn new(shape: Shape) -> Self {
        Self::with_inputs(vec![Input { name: "input".into(), shape }])
    }

    /// A graph with one output, named `output`, which is whichever tensor was added last. Set `outputs` for others.
    pub fn with_inputs(inputs: Vec<Input>) -> Self {
        let outputs = vec![Output { name: "output".into(), tensor: Tensor(inputs.len() - 1) }];
        Self { inputs, nodes: Vec::new(), outputs, continuous: false }
    }

    /// Appends a node and returns its output.
    pub fn push(&mut self, name: impl Into<String>, inputs: &[Tensor], shape: Shape, op: Op) -> Tensor {
        let before = self.last();
        self.nodes.push(Node { name: name.into(), inputs: inputs.to_vec(), shape, op });
        let last = self.last();
        if let [only] = &mut self.outputs[..]
            && only.tensor == before
        {
            only.tensor = last;
        }
        last
    }

    /// Appends a node that reads the last tensor.
    pub fn then(&mut self, name: impl Into<String>, shape: Shape, op: Op) -> Tensor {
        self.push(name, &[self.last()], shape, op)
    }

    /// The tensor that was added last.
    pub fn last(&self) -> Tensor {
        Tensor(self.inputs.len() + self.nodes.len() - 1)
    }

    pub fn tensors(&self) -> impl DoubleEndedIterator<Item = Tensor> + ExactSizeIterator + Clone + use<Op> {
        (0..self.inputs.len() + self.nodes.len()).map(Tensor)
    }

    pub fn input_tensors(&self) -> impl ExactSizeIterator<Item = Tensor> + Clone + use<Op> {
        (0..self.inputs.len()).map(Tensor)
    }

    pub fn output_tensors(&self) -> impl ExactSizeIterator<Item = Tensor> + Clone {
        self.outputs.iter().map(|output| output.tensor)
    }

    /// Each node, with the tensor that it gives.
    pub fn layers(&self) -> impl DoubleEndedIterator<Item = (Tensor, &Node<Op>)> + Clone {
        self.tensors().skip(self.inputs.len()).zip(&self.nodes)
    }

    /// The node that gives `tensor`, unless that is an input.
    pub fn node(&self, tensor: Tensor) -> Option<&Node<Op>> {
        tensor.0.checked_sub(self.inputs.len()).map(|node| &self.nodes[node])
    }

    pub fn node_mut(&mut self, tensor: Tensor) -> Option<&mut Node<Op>> {
        tensor.0.checked_sub(self.inputs.len()).map(|node| &mut self.nodes[node])
    }

    /// The name of the input or the node that gives `tensor`.
    pub fn name(&self, tensor: Tensor) -> &str {
        self.node(tensor).map_or_else(|| &self.inputs[tensor].name, |node| &node.name)
    }

    pub fn shape(&self, tensor: Tensor) -> Shape {
        self.node(tensor).map_or_else(|| self.inputs[tensor].shape, |node| node.shape)
    }

    fn shapes(&self, tensors: impl Iterator<Item = Tensor>) -> Vec<Shape> {
        tensors.map(|tensor| self.shape(tensor)).collect()
    }

    /// The shape of a frame: the input's own, or with several inputs a vector.
    pub fn frame(&self) -> Shape {
        joined(&self.shapes(self.input_tensors()))
    }

    /// The same for an output frame.
    pub fn output_frame(&self) -> Shape {
        joined(&self.shapes(self.output_tensors()))
    }

    /// Where each input lies in a frame.
    pub fn input_spans(&self) -> Vec<Range<usize>> {
        spans(&self.shapes(self.input_tensors()))
    }

    /// Where each output lies in an output frame.
    pub fn output_spans(&self) -> Vec<Range<usize>> {
        spans(&self.shapes(self.output_tensors()))
    }

    /// By tensor: the outputs of the nodes that read it, once for each time that they do.
    pub fn readers(&self) -> Vec<Vec<Tensor>> {
        let mut readers = vec![Vec::new(); self.tensors().len()];
        for (output, node) in self.layers() {
            node.inputs.iter().for_each(|&input| readers[input].push(output));
        }
        readers
    }

    /// Evaluates the nodes in order on one frame, and returns every tensor.
    pub fn trace<T: Clone>(&self, frame: &[T], evaluate: impl FnMut(&Node<Op>, &[&[T]]) -> Vec<T>) -> Vec<Vec<T>> {
        self.trace_from(self.input_spans().into_iter().map(|span| frame[span].to_vec()).collect(), evaluate)
    }

    /// The same from a list of values for each input.
    pub fn trace_from<T>(
        &self,
        mut tensors: Vec<Vec<T>>,
        mut evaluate: impl FnMut(&Node<Op>, &[&[T]]) -> Vec<T>,
    ) -> Vec<Vec<T>> {
        for node in &self.nodes {
            let inputs: Vec<&[T]> = node.inputs.iter().map(|&tensor| tensors[tensor].as_slice()).collect();
            tensors.push(evaluate(node, &inputs));
        }
        tensors
    }

    /// The output frame among the `tensors` of one frame.
    pub fn output_of<T: Copy>(&self, tensors: &[Vec<T>]) -> Vec<T> {
        self.output_tensors().flat_map(|tensor| &tensors[tensor]).copied().collect()
    }
}

/// The node that gives a tensor. It panics for an input.
impl<Op> Index<Tensor> for Graph<Op> {
    type Output = Node<Op>;

    fn index(&self, tensor: Tensor) -> &Node<Op> {
        self.node(tensor).expect("an input has no node")
    }
}

impl<Op> IndexMut<Tensor> for Graph<Op> {
    fn index_mut(&mut self, tensor: Tensor) -> &mut Node<Op> {
        self.node_mut(tensor).expect("an input has no node")
    }
}
