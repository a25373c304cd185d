//! The sum or the maximum of each channel over a whole frame, with no frame buffer.

use super::channelwise::larger;
use super::fifo::{Claims, claimed_fifo};
use super::requantiser::dot_range;
use super::{Candidate, Contract, Flow, Goal, Invalid, Pace, Storage, Stream};
use crate::circuit::{Net, Range, Watch};
use serde::{Deserialize, Serialize};

/// Takes a beat in every cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GlobalPool {
    pub maximum: bool,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Contract for GlobalPool {
    fn title(&self) -> (&'static str, &'static str) {
        ("global_pool", "Pools each channel over the whole frame.")
    }

    fn rules(&self, _: &[Stream]) -> Result<(), Invalid> {
        Ok(())
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let input = inputs[0];
        let range = if self.maximum { input.range } else { dot_range([input.pixels as i64], input.range) };
        Stream { pixels: 1, range, ..input }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let input = inputs[0];
        Pace::reducing(input.beats(), input.beats_per_pixel())
    }

    fn candidates(&self, inputs: &[Stream], _: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, [inputs[0].lanes])
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: None, queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (stream, input) = (streams[0], &inputs[0]);
        let b = input.valid.builder();
        b.stage("Counts the frame's beats. Those of its last pixel wait for room for the results.");
        let (room, take) = (b.wire(Range::BIT), b.wire(Range::BIT).named("take"));
        let beat = b.counter("beat", stream.beats_per_pixel(), take);
        let pixel = b.counter("pixel", stream.pixels, take & beat.last);
        take.drive(input.accept(room | !pixel.last));
        b.watch(Watch::Busy, take);
        b.watch(Watch::Blocked, pixel.last & !room);

        b.stage("Each channel's result so far waits in a delay line for that channel of the next pixel.");
        let step = take.at_cycle(0).register_flag("step");
        let first = pixel.value.equals(0).at_cycle(0).register("first_pixel");
        let totals = b.each("lane", &input.data, |_| b.register("total", self.output(streams).range, None));
        let earlier: Vec<Net<'b>> = totals.iter().map(|total| **total).collect();
        let earlier = b.delay_line("earlier", &earlier, stream.beats_per_pixel() - 1, step);
        let results = b.each("lane", 0..stream.lanes, |lane| {
            let (earlier, value) = (earlier[lane], input.data[lane].at_cycle(0).register("value"));
            let next = if self.maximum {
                first.select(value, larger(earlier, value))
            } else {
                first.select(0, earlier) + value
            };
            totals[lane].set_if(step, next)
        });
        let claim = (take & pixel.last).at_cycle(0).named("ends");
        let (has_room, output) =
            claimed_fifo(Claims { outstanding: self.queue, beats: 1, spacing: 1 }, claim, claim, &results);
        room.drive(has_room);
        output
    }
}
