//! The sum or the maximum of each channel over a whole frame, with no frame buffer.

use super::channelwise::larger;
use super::fifo::{Claims, claimed_fifo};
use super::requantiser::dot_range;
use super::{Flow, Pace, Stream};
use crate::circuit::{Net, Range, Watch};
use serde::{Deserialize, Serialize};

/// Takes a beat in every cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GlobalPool {
    pub maximum: bool,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl GlobalPool {
    pub fn output(&self, input: Stream) -> Stream {
        let range = if self.maximum { input.range } else { dot_range([input.pixels as i64], input.range) };
        Stream { pixels: 1, range, ..input }
    }

    pub fn pace(&self, input: Stream) -> Pace {
        Pace::reducing(input.beats(), input.beats_per_pixel(), 3)
    }

    pub fn describe<'b>(&self, stream: Stream, input: &Flow<'b>) -> Flow<'b> {
        let b = input.valid.builder();
        b.stage("Counts the frame's beats. Those of its last pixel wait for room for the results.");
        let (room, take) = (b.wire(Range::BIT), b.wire(Range::BIT).named("take"));
        let beat = b.counter("beat", stream.beats_per_pixel(), take);
        let pixel = b.counter("pixel", stream.pixels, take & beat.last);
        take.drive(input.accept(room | !pixel.last));
        b.watch(Watch::Busy, take);
        b.watch(Watch::Blocked, pixel.last & !room);

        b.stage("Each channel's result so far waits in a delay line for that channel of the next pixel.");
        let (step, first) = (take.delay_flag("step", 1), pixel.value.equals(0).register("first_pixel"));
        let totals = b.each("lane", &input.data, |_| b.register("total", self.output(stream).range, None));
        let results: Vec<Net<'b>> = totals.iter().map(|total| **total).collect();
        let earlier = b.delay_line("earlier", &results, stream.beats_per_pixel() - 1, step);
        let values = b.each("lane", &input.data, |value| value.register("value"));
        for ((total, earlier), value) in totals.iter().zip(earlier).zip(values) {
            let next = if self.maximum {
                first.select(value, larger(earlier, value))
            } else {
                first.select(0, earlier) + value
            };
            total.set_if(step, next);
        }
        let (claims, claim) = (Claims { outstanding: self.queue, beats: 1, spacing: 1 }, take & pixel.last);
        let (has_room, output) = claimed_fifo(claims, claim, claim.delay_flag("valid", 2), &results);
        room.drive(has_room);
        output
    }
}
