//! The index of the largest element: of a frame, or of each pixel.

use super::fifo::{Claims, claimed_fifo};
use super::rule::{Invalid, equals};
use super::{Candidate, Contract, Flow, Goal, Job, Jobs, Pace, Storage, Stream};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

/// The results that are under way when every element is a whole frame, with some to spare.
const WINNERS_UNDER_WAY: usize = 14;

/// Of a whole frame; the first wins a tie. It takes one element in every cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Winner;

/// Of each pixel's channels. It takes one element in every cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArgMax {
    /// Whether the last wins a tie, and not the first.
    pub last: bool,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Contract for Winner {
    fn title(&self) -> (&'static str, &'static str) {
        ("winner", "The index of the frame's largest element.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        equals("the input's lanes", inputs[0].lanes, 1)
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { pixels: 1, channels: 1, lanes: 1, range: Range::below(inputs[0].beats().max(2)) }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace::reducing(inputs[0].beats(), 1)
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, goal.allows(inputs[0], 1).then_some(1))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let frame = streams[0].grouped(streams[0].pixels);
        ArgMax { last: false, queue: WINNERS_UNDER_WAY / frame.channels + 2 }.circuit(&[frame], inputs)
    }
}

impl Contract for ArgMax {
    fn title(&self) -> (&'static str, &'static str) {
        ("arg_max", "The index of each pixel's largest channel.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        equals("the input's lanes", inputs[0].lanes, 1)
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { channels: 1, range: Range::below(inputs[0].channels.max(2)), ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let count = inputs[0].channels;
        Pace::single_cycle(Jobs::new(inputs[0].beats(), count, move |beat| Job::passing(beat + 1, (beat + 1) / count)))
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, goal.allows(inputs[0], 1).then_some(1))
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: None, queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (stream, input) = (streams[0], &inputs[0]);
        let b = input.valid.builder();
        b.stage("Keeps the best element so far and its index, which is the output after the last.");
        let (room, take) = (b.wire(Range::BIT), b.wire(Range::BIT).named("take").at_cycle(0));
        let index = b.counter("index", stream.channels, take);
        take.drive(input.accept(room | !index.last.untimed()));
        let (score, best) = (input.data[0].at_cycle(0).register("score"), b.register("best", stream.range, None));
        let beats_best = if self.last { !score.less(*best) } else { best.less(score) };
        let leads = take.register_flag("step") & (index.value.equals(0).register("first") | beats_best);
        best.set_if(leads, score);
        let (winner, ends) = (index.value.register_if("winner", leads), (take & index.last).named("ends"));
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: stream.channels };
        let (has_room, output) = claimed_fifo(claims, ends, ends, &[winner]);
        room.drive(has_room);
        output
    }
}
