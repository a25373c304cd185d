//! What float and fixed point share: the division of frames into groups, and the way out to a reference.

use crate::graph::{Graph, Tensor};
use crate::kernels::Buffer;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Mutex;

/// Sets of buffers that no thread is using, kept from one call to the next.
pub type Idle = Mutex<Vec<Vec<Buffer>>>;

/// A model that is ready to run on a group of frames.
pub trait Runner: Sync {
    type Element: Copy + Default + Send;
    type Op;

    fn graph(&self) -> &Graph<Self::Op>;
    fn lanes(&self) -> usize;
    fn idle(&self) -> &Idle;
    /// Those of the tensors, the inputs' first, and then any that `run` needs.
    fn buffers(&self) -> Vec<Buffer>;
    /// The buffer that holds a tensor, at least until its last reader has run.
    fn slot(&self, tensor: Tensor) -> usize {
        tensor.index()
    }
    fn write(&self, tensor: Tensor, words: &mut [u32], lane: usize, frame: &[Self::Element]);
    fn read(&self, tensor: Tensor, words: &[u32], lane: usize, frame: &mut [Self::Element]);
    /// Computes every tensor from the inputs, and shows each to `visit` as it is made.
    fn run(&self, buffers: &mut [Buffer], frames: usize, visit: &mut dyn FnMut(Tensor, &[u32]));

    /// The tensors in `wanted`, each with its frames back to back. `fill(index, frame)` supplies a frame.
    fn collect(
        &self,
        frames: Range<usize>,
        wanted: &[Tensor],
        fill: impl Fn(usize, &mut [Self::Element]) + Sync,
    ) -> Vec<Vec<Self::Element>> {
        let (lanes, graph) = (self.lanes(), self.graph());
        let sizes: Vec<usize> = graph.tensors().map(|tensor| graph.shape(tensor).elements()).collect();
        let mut tensors: Vec<_> =
            wanted.iter().map(|&at| vec![Self::Element::default(); frames.len() * sizes[at]]).collect();
        let mut groups: Vec<Vec<&mut [Self::Element]>> = frames.clone().step_by(lanes).map(|_| Vec::new()).collect();
        for (&tensor, values) in wanted.iter().zip(&mut tensors) {
            groups.iter_mut().zip(values.chunks_mut(lanes * sizes[tensor])).for_each(|(group, part)| group.push(part));
        }
        self.for_each_group(frames, groups, fill, |parts, _, tensor, words| {
            for (part, _) in parts.iter_mut().zip(wanted).filter(|(_, wanted)| **wanted == tensor) {
                for (lane, frame) in part.chunks_mut(sizes[tensor]).enumerate() {
                    self.read(tensor, words, lane, frame);
                }
            }
        });
        tensors
    }

    /// The output frames of all `frames`, back to back.
    fn output_frames(&self, frames: usize, fill: impl Fn(usize, &mut [Self::Element]) + Sync) -> Vec<Self::Element> {
        let mut outputs = self.collect(0..frames, &Vec::from_iter(self.graph().output_tensors()), fill);
        if outputs.len() == 1 {
            return outputs.swap_remove(0);
        }
        let frame =
            |at: usize| outputs.iter().flat_map(move |all| &all[at * (all.len() / frames)..][..all.len() / frames]);
        (0..frames).flat_map(frame).copied().collect()
    }

    /// Every tensor, with its `frames` back to back.
    fn all_tensors(
        &self,
        frames: Range<usize>,
        fill: impl Fn(usize, &mut [Self::Element]) + Sync,
    ) -> Vec<Vec<Self::Element>> {
        self.collect(frames, &Vec::from_iter(self.graph().tensors()), fill)
    }

    /// Runs each group of `frames`, and calls `visit` with that group's entry of `groups`, its frames and each tensor.
    fn for_each_group<T: Send>(
        &self,
        frames: Range<usize>,
        groups: Vec<T>,
        fill: impl Fn(usize, &mut [Self::Element]) + Sync,
        visit: impl Fn(&mut T, Range<usize>, Tensor, &[u32]) + Sync,
    ) {
        let (idle, lanes, size) = (self.idle(), self.lanes(), self.graph().frame().elements());
        let inputs = Vec::from_iter(self.graph().input_tensors().zip(self.graph().input_spans()));
        let run = |(group, mut entry): (usize, T)| {
            let taken = idle.lock().expect("no task panicked").pop();
            let (mut buffers, mut frame) =
                (taken.unwrap_or_else(|| self.buffers()), vec![Self::Element::default(); size]);
            let first = frames.start + group * lanes;
            let count = lanes.min(frames.end - first);
            for lane in 0..count {
                fill(first + lane, &mut frame);
                for (input, span) in &inputs {
                    self.write(*input, &mut buffers[*input], lane, &frame[span.clone()]);
                }
            }
            let mut visit = |tensor, words: &[u32]| visit(&mut entry, first..first + count, tensor, words);
            inputs.iter().for_each(|&(input, _)| visit(input, &buffers[input]));
            self.run(&mut buffers, count, &mut visit);
            idle.lock().expect("no task panicked").push(buffers);
        };
        match lanes {
            // The threads share the tiles of one large frame.
            1 => groups.into_iter().enumerate().for_each(run),
            _ => groups.into_par_iter().enumerate().with_max_len(1).for_each(run),
        }
    }

    /// Computes one tensor a frame at a time.
    fn run_plainly(
        &self,
        output: Tensor,
        buffers: &mut [Buffer],
        frames: usize,
        evaluate: impl Fn(&[&[Self::Element]]) -> Vec<Self::Element>,
    ) {
        let (graph, tensors) = (self.graph(), &self.graph()[output].inputs);
        let mut inputs: Vec<_> =
            tensors.iter().map(|&at| vec![Self::Element::default(); graph.shape(at).elements()]).collect();
        for lane in 0..frames {
            tensors
                .iter()
                .zip(&mut inputs)
                .for_each(|(&tensor, frame)| self.read(tensor, &buffers[self.slot(tensor)], lane, frame));
            let values = evaluate(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>());
            self.write(output, &mut buffers[self.slot(output)], lane, &values);
        }
    }
}
