//! Joins the channels of several streams.

use super::fifo::skid_buffer;
use super::rule::{Invalid, divides};
use super::sizes::{divisors, gcd};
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
        let b = inputs[0].valid.builder();
        b.stage("Passes on one pixel from each input in turn.");
        let (step, next) = (b.wire(Range::BIT).named("step"), b.wire(Range::BIT).named("next_source"));
        let source = b.counter("source", inputs.len(), next).value;
        let pick = |net: &dyn Fn(&Flow<'b>) -> Net<'b>| source.choose(&inputs.iter().map(net).collect::<Vec<_>>());
        let data = (0..streams[0].lanes).map(|lane| pick(&|input| input.data[lane])).collect();
        let joined = Flow::new(data, pick(&|input| input.valid));
        step.drive(joined.valid & joined.ready);
        let share = |(index, (input, stream)): (usize, (&Flow<'b>, &Stream))| {
            let taken = input.accept(joined.ready & source.equals(index as i64));
            b.counter("beat", stream.beats_per_pixel(), taken).last
        };
        next.drive(step & source.choose(&b.each("input", inputs.iter().zip(streams).enumerate(), share)));
        b.watch(Watch::Busy, step);
        b.watch(Watch::Blocked, !joined.ready);
        skid_buffer("joined", &joined).at_cycle(1)
    }
}
