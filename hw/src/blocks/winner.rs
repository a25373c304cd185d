//! The index of a frame's largest element; the first of them in a tie.

use super::rule::{Invalid, equals};
use super::{Candidate, Contract, Flow, Goal, Pace, Stream};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

/// Takes one element in every cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Winner;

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
        let (stream, input) = (streams[0], &inputs[0]);
        let (b, score) = (input.valid.builder(), input.data[0]);
        b.stage("Keeps the best element so far and its index, which is the output after the frame's last.");
        let valid = b.register("valid", Range::BIT, Some(0));
        let ready = b.wire(Range::BIT);
        let free = !*valid | ready;
        let take = input.accept(free);
        let index = b.counter("index", stream.beats(), take);
        let best = b.register("best", stream.range, None);
        let leads = take & (index.value.equals(0) | best.less(score));
        best.set_if(leads, score);
        valid.set_if(free, input.valid & index.last);
        Flow { data: vec![index.value.register_if("winner", leads)], valid: *valid, ready }.at_cycle(1)
    }
}
