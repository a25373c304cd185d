//! Joins several streams: their channels, or their pixels.

use super::fifo::skid_buffer;
use super::rule::{Invalid, divides, equals, positive};
use super::sizes::{divisors, gcd, part_sizes};
use super::{Candidate, Contract, Flow, Goal, Job, Jobs, Pace, Stream};
use crate::circuit::{Net, Range, Watch};
use serde::{Deserialize, Serialize};

/// Sends a beat in every cycle. The inputs have the same lanes, and only the last has spare ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Concat;

impl Contract for Concat {
    fn title(&self) -> (&'static str, &'static str) {
        ("concat", "Joins the channels of its inputs.")
    }

    fn takes_several_inputs(&self) -> bool {
        true
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        Stream::check_alike(inputs)?;
        let whole = |input: &Stream| {
            divides(("the lanes", input.lanes), ("the channels of all but the last input", input.channels))
        };
        inputs[..inputs.len() - 1].iter().try_for_each(whole)
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        inputs[1..].iter().fold(inputs[0], |joined, input| Stream {
            channels: joined.channels + input.channels,
            range: joined.range.union(input.range),
            ..joined
        })
    }

    /// A job is a whole pixel, so each input must be able to hold one while the next arrives.
    fn pace(&self, inputs: &[Stream]) -> Pace {
        let (first, beats) = (inputs[0].beats_per_pixel(), self.output(inputs).beats_per_pixel());
        let jobs = Jobs::new(inputs[0].pixels, 1, move |pixel| Job::passing((pixel + 1) * first, (pixel + 1) * beats));
        let needs = |&input: &Stream| Box::new(move |pixel: usize| (pixel + 1) * input.beats_per_pixel()) as _;
        let other_needs = inputs[1..].iter().map(needs).collect();
        Pace { other_needs, waiting_pixels: 2, cycles_per_job: beats, last_step: beats - 1, ..Pace::single_cycle(jobs) }
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let common = inputs.iter().fold(0, |common, input| gcd(common, input.channels));
        Candidate::only(self, divisors(common).filter(|&lanes| goal.allows(self.output(inputs), lanes)))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        in_turn(inputs, streams.iter().map(|stream| stream.beats_per_pixel()))
    }
}

/// Takes a share of each input's frame in turn, and so joins their rows or their columns. It sends a beat in every
/// cycle. The inputs have the same channels and lanes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Append {
    /// The turns in a frame: one to join rows, and one for each row to join columns.
    pub turns: usize,
}

impl Contract for Append {
    fn title(&self) -> (&'static str, &'static str) {
        ("append", "Joins the pixels of its inputs.")
    }

    fn takes_several_inputs(&self) -> bool {
        true
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        positive([("turns", self.turns)])?;
        inputs.iter().try_for_each(|input| {
            equals("each input's channels", input.channels, inputs[0].channels)?;
            equals("each input's lanes", input.lanes, inputs[0].lanes)?;
            divides(("turns", self.turns), ("each input's pixels", input.pixels))
        })
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        inputs[1..].iter().fold(inputs[0], |joined, input| Stream {
            pixels: joined.pixels + input.pixels,
            range: joined.range.union(input.range),
            ..joined
        })
    }

    /// While an input waits for its turn, its beats go on arriving.
    fn pace(&self, inputs: &[Stream]) -> Pace {
        let (turn, mut start, mut waiting_pixels) = (self.output(inputs).beats() / self.turns, 0, 0);
        let mut other_needs: Vec<Box<dyn Fn(usize) -> usize>> = Vec::new();
        for input in inputs {
            let share = input.beats() / self.turns;
            other_needs.push(Box::new(move |at| at / turn * share + (at % turn + 1).saturating_sub(start).min(share)));
            waiting_pixels = waiting_pixels.max((input.pixels / self.turns * start).div_ceil(turn));
            start += share;
        }
        let needs = other_needs.remove(0);
        let jobs = Jobs::new(turn * self.turns, turn, move |at| Job::passing(needs(at), at + 1));
        Pace { other_needs, waiting_pixels, ..Pace::single_cycle(jobs) }
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, part_sizes(inputs[0].channels).filter(|&lanes| goal.allows(self.output(inputs), lanes)))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        in_turn(inputs, streams.iter().map(|stream| stream.beats() / self.turns))
    }
}

/// Passes on so many beats from each input in turn.
fn in_turn<'b>(inputs: &[Flow<'b>], shares: impl Iterator<Item = usize>) -> Flow<'b> {
    let b = inputs[0].valid.builder();
    b.stage("Passes on a share of each input in turn.");
    let (step, next) = (b.wire(Range::BIT).named("step"), b.wire(Range::BIT).named("next_source"));
    let source = b.counter("source", inputs.len(), next).value;
    let pick = |net: &dyn Fn(&Flow<'b>) -> Net<'b>| source.choose(&inputs.iter().map(net).collect::<Vec<_>>());
    let data = (0..inputs[0].data.len()).map(|lane| pick(&|input| input.data[lane])).collect();
    let joined = Flow::new(data, pick(&|input| input.valid));
    step.drive(joined.valid & joined.ready);
    let share = |(index, (input, beats)): (usize, (&Flow<'b>, usize))| {
        let taken = input.accept(joined.ready & source.equals(index as i64));
        b.counter("beat", beats, taken).last
    };
    next.drive(step & source.choose(&b.each("input", inputs.iter().zip(shares).enumerate(), share)));
    b.watch(Watch::Busy, step);
    b.watch(Watch::Blocked, !joined.ready);
    skid_buffer("joined", &joined).at_cycle(1)
}
