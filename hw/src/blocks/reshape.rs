//! The same beats as pixels of another size.

use super::rule::{Invalid, divides, require};
use super::sizes::{divisors, gcd};
use super::{Candidate, Contract, Flow, Goal, Pace, Stream};
use serde::{Deserialize, Serialize};

/// It is only wires. Neither size leaves spare lanes, unless they are equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reshape {
    /// Of an output pixel.
    pub channels: usize,
}

impl Contract for Reshape {
    fn title(&self) -> (&'static str, &'static str) {
        ("reshape", "Passes its beats on.")
    }

    fn takes_several_pixels(&self) -> bool {
        true
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let input = inputs[0];
        divides(("channels", self.channels), ("the frame's elements", input.elements()))?;
        self.output(inputs).check()?;
        let fills = |stream: Stream| {
            require(
                self.channels == input.channels || !stream.has_spare_lanes(),
                format_args!(
                    "{} lanes must fill every beat, and do not with {} channels",
                    stream.lanes, stream.channels
                ),
            )
        };
        [input, self.output(inputs)].into_iter().try_for_each(fills)
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { pixels: inputs[0].elements() / self.channels, channels: self.channels, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace::beat_by_beat(inputs[0].beats(), 1)
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let (input, common) = (inputs[0], gcd(inputs[0].channels, self.channels));
        let unchanged = self.rules(inputs).is_ok().then_some(input.lanes);
        let unchanged = unchanged.filter(|&lanes| lanes <= self.channels || !goal.allows(input, common));
        Candidate::only(self, unchanged.into_iter().chain(divisors(common).filter(|&lanes| goal.allows(input, lanes))))
    }

    fn circuit<'b>(&self, _: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        inputs[0].clone().at_cycle(0)
    }
}
