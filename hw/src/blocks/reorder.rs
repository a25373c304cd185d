//! Sends a frame's elements in any order, from a frame buffer.

use super::fifo::{Claims, claimed_fifo};
use super::rule::{Invalid, at_most, divides, equals, positive};
use super::window::{Emission, Repeat, Scan, Tap};
use super::{Axis, Candidate, Contract, Flow, Goal, Pace, Storage, Stream};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

/// Buffers a frame, and sends its elements in another order, one in every cycle. Both streams have one lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reorder {
    /// Output element `i` is input element `sources[i]`.
    pub sources: Vec<u32>,
    /// The channels of an output pixel.
    pub channels: usize,
    /// The input beats that the buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Reorder {
    fn scan(&self, input: Stream) -> Scan {
        Scan {
            rows: Axis::POINT,
            columns: Axis::POINT,
            words_per_pixel: input.beats(),
            program: self.sources.iter().map(|&word| vec![Tap { word: word as usize, ..Tap::default() }]).collect(),
            folds: self.sources.len(),
            reads: 1,
            period: 1,
            emission: Emission::every(1),
            fill: input.range.low,
            buffer: self.buffer,
            repeat: Repeat::BY_WORD,
            watched: true,
        }
    }
}

impl Contract for Reorder {
    fn title(&self) -> (&'static str, &'static str) {
        ("reorder", "Sends a frame's elements in another order.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let input = inputs[0];
        equals("the input's lanes", input.lanes, 1)?;
        positive([("the number of sources", self.sources.len())])?;
        divides(("channels", self.channels), ("the number of sources", self.sources.len()))?;
        self.sources.iter().try_for_each(|&source| at_most("a source", source as usize, input.beats() - 1))
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { pixels: self.sources.len() / self.channels, channels: self.channels, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace::single_cycle(self.scan(inputs[0]).jobs(self.sources.len(), |job| job + 1))
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, (goal.allows(inputs[0], 1) && self.sources.len() <= goal.cycles).then_some(1))
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (stream, input) = (streams[0], &inputs[0]);
        let room = input.valid.builder().wire(Range::BIT);
        let windows = self.scan(stream).describe(stream, input, room);
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 1 };
        let (has_room, output) = claimed_fifo(claims, windows.claim, windows.start, &windows.ports[0]);
        room.drive(has_room);
        output
    }
}
