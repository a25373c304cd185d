//! Changes the number of lanes of a stream. The narrow side passes a beat each cycle.
//!
//! The wide side's lanes are a multiple of the narrow side's, or else hold a whole pixel.

use super::rule::{Invalid, divides};
use super::{Flow, Job, Jobs, Pace, Stream};
use crate::circuit::{Net, Range};

pub fn check(input: Stream, lanes: usize) -> Result<(), Invalid> {
    Stream { lanes, ..input }.check()?;
    let (narrow, wide) = (lanes.min(input.lanes), lanes.max(input.lanes));
    if wide == input.channels {
        Ok(())
    } else {
        divides(("the narrow side's lanes", narrow), ("the wide side's", wide))
    }
}

pub fn pace(input: Stream, output: Stream) -> Pace {
    let job = move |beat: usize| {
        let (pixel, within) = (beat / output.beats_per_pixel(), beat % output.beats_per_pixel());
        let channels = ((within + 1) * output.lanes).min(input.channels);
        Job::passing(pixel * input.beats_per_pixel() + channels.div_ceil(input.lanes), beat + 1)
    };
    Pace::unbuffered(Jobs::new(output.beats(), output.beats_per_pixel(), job))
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

pub fn describe<'b>(from: Stream, to: Stream, input: &Flow<'b>) -> Flow<'b> {
    let b = input.valid.builder();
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
            let load = step & part.equals(part_number as i64);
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
    Flow { data, valid: *valid, ready }
}
