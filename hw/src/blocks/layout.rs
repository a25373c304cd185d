//! Blocks that move elements and compute nothing.

use super::fifo::{Claims, claimed_fifo, skid_buffer};
use super::rule::{Invalid, at_most, divides, equals, positive};
use super::window::{Emission, READ_CYCLES, Scan, Tap};
use super::{Axis, Flow, Job, Jobs, Pace, Stream};
use crate::circuit::{Net, Range, Watch};
use serde::{Deserialize, Serialize};

pub fn check_reshape(input: Stream, channels: usize) -> Result<(), Invalid> {
    divides(("channels", channels), ("the frame's elements", input.pixels * input.channels))?;
    if channels != input.channels {
        divides(("the input's lanes", input.lanes), ("its channels", input.channels))?;
        divides(("the input's lanes", input.lanes), ("channels", channels))?;
    }
    Ok(())
}

pub fn check_concat(inputs: &[Stream]) -> Result<(), Invalid> {
    let whole = |input: &Stream| {
        divides(("the lanes", input.lanes), ("the channels of all but the last input", input.channels))
    };
    inputs[..inputs.len() - 1].iter().try_for_each(whole)
}

/// Each input's share of one output pixel is counted as a whole, so every input must be able to hold a pixel.
pub fn concat_pace(input: Stream, output: Stream) -> Pace {
    let after = move |pixels: usize| Job::passing(pixels * input.beats_per_pixel(), pixels * output.beats_per_pixel());
    let jobs = Jobs::new(input.pixels, 1, move |pixel| after(pixel + 1));
    Pace { cycles_per_job: output.beats_per_pixel(), ..Pace::unbuffered(jobs) }
}

/// Joins the inputs' channels, a beat in every cycle. They have the same lanes, and only the last has spare ones.
pub fn concat<'b>(streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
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
    skid_buffer("joined", &joined)
}

/// Buffers a frame, and sends its elements in another order, one in every cycle. Both streams have one lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reorder {
    /// Output element `i` is input element `sources[i]`.
    pub sources: Vec<u32>,
    /// The channels of an output pixel.
    pub channels: usize,
    /// The input beats that the buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Reorder {
    pub(super) fn check(&self, input: Stream) -> Result<(), Invalid> {
        equals("the input's lanes", input.lanes, 1)?;
        positive([("the number of sources", self.sources.len())])?;
        divides(("channels", self.channels), ("the number of sources", self.sources.len()))?;
        self.sources.iter().try_for_each(|&source| at_most("a source", source as usize, input.beats() - 1))
    }

    pub fn output(&self, input: Stream) -> Stream {
        Stream { pixels: self.sources.len() / self.channels, channels: self.channels, ..input }
    }

    fn scan(&self, input: Stream) -> Scan {
        Scan {
            rows: Axis::POINT,
            columns: Axis::POINT,
            words_per_pixel: input.beats(),
            program: self.sources.iter().map(|&word| vec![Tap { word: word as usize, ..Tap::default() }]).collect(),
            folds: self.sources.len(),
            reads: 1,
            period: 1,
            emission: Emission::every(1),
            fill: input.range.low,
            buffer: self.buffer,
        }
    }

    pub fn pace(&self, input: Stream) -> Pace {
        Pace { latency: READ_CYCLES + 2, ..Pace::unbuffered(self.scan(input).jobs(self.sources.len(), |job| job + 1)) }
    }

    pub fn describe<'b>(&self, stream: Stream, input: &Flow<'b>) -> Flow<'b> {
        let room = input.valid.builder().wire(Range::BIT);
        let windows = self.scan(stream).describe(stream, input, room);
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 1 };
        room.builder().stage("Marks each element as it leaves the buffer.");
        let write = windows.start.delay_flag("valid", READ_CYCLES);
        let (has_room, output) = claimed_fifo(claims, windows.claim, write, &windows.ports[0]);
        room.drive(has_room);
        output
    }
}
