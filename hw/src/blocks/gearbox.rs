//! Changes the number of lanes of a stream. The narrow side passes a beat each cycle.

use super::fifo::skid_buffer;
use super::rule::{Invalid, divides};
use super::{Candidate, Contract, Flow, Goal, Job, Jobs, Pace, Prices, Stream};
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

/// The wide side's lanes are a multiple of the narrow side's, or else hold one whole pixel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gearbox {
    /// Of the output.
    pub lanes: usize,
}

impl Gearbox {
    /// The price of going from `input` to these lanes, in two steps if neither divides the other.
    pub fn price(&self, input: Stream, prices: Prices) -> f64 {
        let (narrow, wide, bits) =
            (input.lanes.min(self.lanes), input.lanes.max(self.lanes), input.range.bits() as usize);
        let steps = if narrow == wide { 0 } else { 1 + usize::from(!wide.is_multiple_of(narrow)) };
        steps as f64 * (15.0 + (wide * bits / 2) as f64 + prices.flip_flops(self.lanes * bits))
    }

    /// Both sides, with the pixels of a wide beat taken as one.
    fn sides(&self, input: Stream) -> [Stream; 2] {
        let sides = [input, Stream { lanes: self.lanes, ..input }];
        sides.map(|side| side.grouped(sides[0].pixels_per_beat().max(sides[1].pixels_per_beat())))
    }
}

impl Contract for Gearbox {
    fn title(&self) -> (&'static str, &'static str) {
        ("gearbox", "Changes the number of elements in a beat.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let (input, output) = (inputs[0], self.output(inputs));
        output.check()?;
        let (narrow, wide) = (output.lanes.min(input.lanes), output.lanes.max(input.lanes));
        if wide > input.channels && narrow < input.channels {
            divides(("the narrow side's lanes", narrow), ("the channels", input.channels))?;
        }
        if wide == input.channels {
            Ok(())
        } else {
            divides(("the narrow side's lanes", narrow), ("the wide side's", wide))
        }
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { lanes: self.lanes, ..inputs[0] }
    }

    fn candidates(&self, inputs: &[Stream], _: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, [inputs[0].lanes])
    }

    fn takes_several_pixels(&self) -> bool {
        true
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let [input, output] = self.sides(inputs[0]);
        let job = move |beat: usize| {
            let (pixel, within) = (beat / output.beats_per_pixel(), beat % output.beats_per_pixel());
            let channels = ((within + 1) * output.lanes).min(input.channels);
            Job::passing(pixel * input.beats_per_pixel() + channels.div_ceil(input.lanes), beat + 1)
        };
        Pace::single_cycle(Jobs::new(output.beats(), output.beats_per_pixel(), job))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let ([from, to], b) = (self.sides(streams[0]), inputs[0].valid.builder());
        // With extra registers, a buffer on the narrow side keeps `ready` from passing straight through.
        let buffered = |is_narrow: bool, flow: Flow<'b>| {
            if is_narrow && b.pipeline().extra_registers { skid_buffer("buffer", &flow) } else { flow }
        };
        let input = &buffered(to.lanes > from.lanes, inputs[0].clone());
        b.stage(if to.lanes > from.lanes {
            "Gathers narrow beats into the parts of a wide one."
        } else {
            "Sends the parts of a wide beat in turn, and takes it with the last."
        });
        let valid = b.register("valid", Range::BIT, Some(0));
        let ready = b.wire(Range::BIT);
        let free = !*valid | ready;
        let step = input.valid & free;
        let data = if to.lanes > from.lanes {
            let (part, last) = part(from, to, step);
            input.ready.drive(free);
            valid.set_if(free, input.valid & last);
            let gather = |(part_number, first): (usize, usize)| {
                let load = free & part.equals(part_number as i64);
                (first..to.lanes)
                    .zip(&input.data)
                    .map(move |(lane, code)| code.register_if(&format!("lane{lane}_data"), load))
            };
            (0..to.lanes).step_by(from.lanes).enumerate().flat_map(gather).collect()
        } else {
            let (part, last) = part(to, from, step);
            input.ready.drive(free & last);
            valid.set_if(free, input.valid);
            let scatter = |lane: usize| {
                let choices: Vec<_> = input.data[lane..].iter().step_by(to.lanes).copied().collect();
                part.choose(&choices).register_if("data", free)
            };
            b.each("lane", 0..to.lanes, scatter)
        };
        let output = buffered(to.lanes <= from.lanes, Flow { data, valid: *valid, ready });
        output.at_cycle(1 + usize::from(b.pipeline().extra_registers))
    }
}

/// Which part of a wide beat the narrow beat is, and whether it is the last.
fn part<'b>(narrow: Stream, wide: Stream, step: Net<'b>) -> (Net<'b>, Net<'b>) {
    let (b, parts) = (step.builder(), wide.lanes.div_ceil(narrow.lanes));
    if narrow.beats_per_pixel().is_multiple_of(parts) {
        let part = b.counter("part", parts, step);
        return (part.value, part.last);
    }
    let part = b.register("part", Range::below(parts), Some(0));
    let last = b.counter("beat", narrow.beats_per_pixel(), step).last | part.equals(parts as i64 - 1);
    part.set_if(step, last.select(0, *part + 1));
    (*part, last)
}
