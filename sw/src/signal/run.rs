//! Runs the pieces of a signal in turn, a layer at a time, on the engines of [`infer`](crate::infer).

use super::{Network, alone};
use crate::graph::{Node, Shape, Tensor, part};
use crate::ops::interleave;
use crate::window::Axis;
use std::iter::once;

/// A batch of frames has about this many values in all its tensors.
const BATCH_VALUES: usize = 1 << 22;

/// A network, and what it remembers of the signal so far.
pub struct Signal<'a, N: Network> {
    network: &'a N,
    /// By tensor: a recurrent layer's states, or the last rows of a window's input. Empty at the start.
    memories: Vec<Vec<Vec<N::Element>>>,
}

impl<'a, N: Network> Signal<'a, N> {
    /// At the start of a signal, as the hardware is after reset.
    pub fn new(network: &'a N) -> Self {
        Self { network, memories: vec![Vec::new(); network.graph().tensors().len()] }
    }

    /// How many frames are best given at once.
    pub fn batch(&self) -> usize {
        let graph = self.network.graph();
        BATCH_VALUES.div_ceil(graph.tensors().map(|tensor| graph.shape(tensor).elements()).sum())
    }

    /// By tensor, the inputs first: its values for the next `frames`, back to back.
    pub fn tensors(&mut self, frames: &[N::Element]) -> Vec<Vec<N::Element>> {
        let graph = self.network.graph();
        let size = graph.frame().elements();
        let mut tensors = Vec::from_iter(graph.input_spans().iter().map(|span| part(frames, size, span)));
        for (tensor, node) in graph.layers() {
            let inputs = Vec::from_iter(node.inputs.iter().map(|&input| tensors[input].as_slice()));
            let resumed = N::resume(&node.op, inputs[0], &mut self.memories[tensor]);
            let values = resumed.or_else(|| self.slide(tensor, inputs[0])).unwrap_or_else(|| {
                let layer = alone(node.inputs.iter().map(|&input| graph.shape(input)), node.shape, node.op.clone());
                self.network.run_alone(tensor, layer, interleave(&inputs, frames.len() / size))
            });
            tensors.push(values);
        }
        tensors
    }

    /// The output frames for the next `count` frames, which `frame` gives by their index among those.
    pub fn outputs(&mut self, count: usize, frame: impl Fn(usize) -> Vec<N::Element>) -> Vec<N::Element> {
        let (graph, batch, mut outputs) = (self.network.graph(), self.batch(), Vec::new());
        for frames in (0..count).step_by(batch).map(|first| first..count.min(first + batch)) {
            let tensors = self.tensors(&Vec::from_iter(frames.clone().flat_map(&frame)));
            outputs
                .extend(interleave(&Vec::from_iter(graph.output_tensors().map(|at| &tensors[at][..])), frames.len()));
        }
        outputs
    }

    /// The output of a window that reaches back into earlier frames. The rows under its taps make a small frame of
    /// their own at each position, so the work does not grow with the dilation.
    fn slide(&mut self, tensor: Tensor, input: &[N::Element]) -> Option<Vec<N::Element>> {
        let graph = self.network.graph();
        let Node { inputs, shape, mut op, .. } = graph[tensor].clone();
        let (window, fill) = N::window(&mut op).filter(|(window, _)| window.rows.padding[0] > 0)?;
        let (Axis { size, stride, dilation, padding: [before, _] }, frame) = (window.rows, graph.shape(inputs[0]));
        window.rows = Axis::valid(size, 1);

        let row = frame.width * frame.channels;
        let mut rows = self.memories[tensor].pop().unwrap_or_else(|| vec![fill; before * row]);
        rows.extend_from_slice(input);
        let mut taps = Vec::new();
        for start in (0..input.len() / row).step_by(frame.height) {
            for first in (0..shape.height).map(|output| start + output * stride) {
                (0..size).for_each(|tap| taps.extend_from_slice(&rows[(first + tap * dilation) * row..][..row]));
            }
        }
        self.memories[tensor].push(rows.split_off(input.len()));
        let layer = alone(once(Shape { height: size, ..frame }), Shape { height: 1, ..shape }, op);
        Some(self.network.run_alone(tensor, layer, taps))
    }
}
