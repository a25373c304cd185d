//! A max-pool on beats of several pixels.

use super::channelwise::larger;
use super::fifo::{Claims, claimed_fifo};
use super::rule::{Invalid, require};
use super::window::Kernel;
use super::{Axis, Candidate, Contract, Flow, Goal, Pace, Storage, Stream};
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

/// Takes a beat of whole pixels in every cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WideMaxPool {
    pub rows: Axis,
    pub columns: Axis,
    /// The value of the padding.
    pub fill: i64,
    /// The input beats that the line buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl WideMaxPool {
    fn kernel(&self) -> Kernel {
        Kernel::new(self.rows, self.columns)
    }
}

impl Contract for WideMaxPool {
    fn title(&self) -> (&'static str, &'static str) {
        ("max_pool", "The largest code under each window, for several pixels at once.")
    }

    fn takes_several_pixels(&self) -> bool {
        true
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let input = inputs[0];
        Axis::check_both(self.rows, self.columns, input)?;
        require(input.lanes >= input.channels, "a beat must hold whole pixels")?;
        input.check_fill(self.fill)?;
        self.kernel().check(input.pixels_per_beat())
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let lanes = inputs[0].channels * self.kernel().outputs(inputs[0].pixels_per_beat());
        Stream { pixels: self.rows.outputs * self.columns.outputs, lanes, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let scan = self.kernel().window(inputs[0].pixels_per_beat()).scan(1, self.fill, 0);
        Pace::single_cycle(scan.jobs(1, |job| job + 1))
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let candidate = |pixels: usize| {
            let input = Stream { lanes: pixels * inputs[0].channels, ..inputs[0] };
            let comparators = self.output(&[input]).lanes * self.rows.taps * self.columns.taps;
            let cells =
                self.kernel().price(goal.prices, input, 1) + (comparators * 3 * input.range.bits() as usize) as f64;
            Candidate::new(input.lanes, cells, || self.clone())
        };
        Vec::from_iter(self.kernel().fewest_pixels(goal.cycles).filter(|&pixels| pixels > 1).map(candidate))
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (stream, b) = (streams[0], inputs[0].valid.builder());
        let (window, room) = (self.kernel().window(stream.pixels_per_beat()), b.wire(Range::BIT));
        let windows = window.scan(1, self.fill, self.buffer).describe(stream, &inputs[0], room);
        let codes = windows.ports.concat();
        b.stage("A tree of comparators for each lane.");
        let results = b.each("lane", 0..self.output(streams).lanes, |lane| {
            let (places, channel) = (&window.places[lane / stream.channels], lane % stream.channels);
            maximum(places.iter().map(|place| codes[place * stream.channels + channel]).collect(), 1)
        });
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 1 };
        let (has_room, output) = claimed_fifo(claims, windows.claim, windows.start, &results);
        room.drive(has_room);
        output
    }
}

fn maximum(codes: Vec<Net<'_>>, level: usize) -> Net<'_> {
    if let [only] = codes[..] {
        return only;
    }
    let pairs = codes.chunks(2).enumerate();
    let best = pairs.map(|(at, pair)| {
        pair.get(1).map_or(pair[0], |&it| larger(pair[0], it)).register(&format!("level{level}_best{at}"))
    });
    maximum(best.collect(), level + 1)
}
