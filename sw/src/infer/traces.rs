//! Every tensor of one frame after another, for a simulator to compare with.

use super::Fixed;
use crate::data::Dataset;
use crate::fixed::Model;
use crate::signal::Signal;
use std::ops::Range;
use std::sync::Mutex;

/// The codes of a data set's frames. For a continuous signal, each reader needs its own, and should go forwards.
pub struct Traces<'a> {
    engine: &'a Fixed<'a>,
    data: &'a Dataset,
    batch: Mutex<Option<Batch<'a>>>,
}

/// The last frames of a signal that were run.
struct Batch<'a> {
    signal: Signal<'a, Model>,
    frames: Range<usize>,
    tensors: Vec<Vec<i32>>,
}

impl<'a> Traces<'a> {
    pub fn new(engine: &'a Fixed<'a>, data: &'a Dataset) -> Self {
        Self { engine, data, batch: Mutex::default() }
    }

    /// By tensor, the inputs first.
    pub fn get(&self, frame: usize) -> Vec<Vec<i32>> {
        let model = self.engine.model;
        let codes = |frame: usize| model.encode(&self.data.frame(frame));
        if !model.graph.continuous {
            return self.engine.trace(&codes(frame));
        }
        let mut batch = self.batch.lock().expect("no task panicked");
        batch.take_if(|batch| frame < batch.frames.start);
        let Batch { signal, frames, tensors } =
            batch.get_or_insert_with(|| Batch { signal: Signal::new(model), frames: 0..0, tensors: Vec::new() });
        while frame >= frames.end {
            // Batches start small, since many readers want only the first frames.
            *frames =
                frames.end..(frames.end + signal.batch().min(frames.end + 4)).min(self.data.frames().max(frame + 1));
            *tensors = signal.tensors(&Vec::from_iter(frames.clone().flat_map(codes)));
        }
        let of_frame = |all: &Vec<i32>| all.chunks(all.len() / frames.len()).nth(frame - frames.start).map(Vec::from);
        tensors.iter().filter_map(of_frame).collect()
    }
}
