//! Nearest-neighbour upsampling by whole factors, from a line buffer.

use super::fifo::{Claims, claimed_fifo};
use super::ring::RingWriter;
use super::rule::{Invalid, divides, positive};
use super::sizes::part_sizes;
use super::{Candidate, Contract, Flow, Goal, Job, Jobs, Pace, Storage, Stream};
use crate::circuit::{Range, Watch};
use serde::{Deserialize, Serialize};

/// Sends each pixel `columns` times, and each row `rows` times: a beat in every cycle, with the lanes of its input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resize {
    pub rows: usize,
    pub columns: usize,
    /// The pixels in a row of the input.
    pub width: usize,
    /// The input beats that the line buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Resize {
    /// The beats that are sent again: a row, or only a pixel.
    fn repeated_beats(&self, input: Stream) -> usize {
        input.beats_per_pixel() * if self.rows > 1 { self.width } else { 1 }
    }
}

impl Contract for Resize {
    fn title(&self) -> (&'static str, &'static str) {
        ("resize", "Repeats each pixel and each row.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        positive([("rows", self.rows), ("columns", self.columns), ("width", self.width)])?;
        divides(("width", self.width), ("the input's pixels", inputs[0].pixels))
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { pixels: inputs[0].pixels * self.rows * self.columns, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let (Self { rows, columns, width, .. }, words) = (self.clone(), inputs[0].beats_per_pixel());
        let job = move |beat: usize| {
            let (pixel, word) = (beat / words, beat % words);
            let (row, column) = (pixel / (width * columns), pixel % (width * columns));
            let (row_start, place) = (row / rows * width * words, column / columns * words);
            let (last_row, last_copy) = (row % rows + 1 == rows, column % columns + 1 == columns);
            let finished = if last_row { place + if last_copy { word } else { 0 } } else { 0 };
            Job { needs: row_start + place + word + 1, keeps: (row_start + finished) as i64, emitted: beat + 1 }
        };
        let jobs = Jobs::new(self.output(inputs).beats(), rows * columns * width * words, job);
        Pace::single_cycle(jobs)
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let (input, output) = (inputs[0], self.output(inputs));
        let candidate = |lanes: usize| {
            let (words, bits) = (self.repeated_beats(Stream { lanes, ..input }), lanes * input.range.bits() as usize);
            let memories = [2 * words, 16].map(|words| goal.prices.memory(words.next_power_of_two(), bits, false));
            Candidate::new(lanes, memories.iter().sum(), || self.clone())
        };
        part_sizes(input.channels)
            .chain([input.lanes])
            .filter(|&lanes| goal.allows(output, lanes))
            .map(candidate)
            .collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (stream, input) = (streams[0], &inputs[0]);
        let (b, words) = (input.valid.builder(), stream.beats_per_pixel());
        let depth = (self.buffer.max(self.repeated_beats(stream)) + RingWriter::late_words(b)).next_power_of_two();
        let pointer = Range::below(2 * depth);
        let ring = RingWriter::new(input, pointer);

        b.stage("Counts the words that have been read for the last time. The input may take their place.");
        let finished = b.register("finished", pointer, Some(0));
        ring.keep_from(*finished, depth);

        b.stage("Reads each word once it has arrived, and steps back to repeat a pixel or a row.");
        let (room, next) = (b.wire(Range::BIT), b.register("next", pointer, Some(0)));
        let read = (room & !next.equals(ring.written)).named("read");
        let pixel_ends = b.counter("word", words, read).last;
        let last_copy = b.counter("copy", self.columns, read & pixel_ends).last;
        let last_column = b.counter("column", self.width, read & pixel_ends & last_copy).last;
        let last_row = b.counter("row_copy", self.rows, read & pixel_ends & last_copy & last_column).last;
        let after_pixel = (last_column & !last_row).select(1 - (self.width * words) as i64, 1);
        next.set_if(read, *next + pixel_ends.select(last_copy.select(after_pixel, 1 - words as i64), 1));
        finished.set_if(read & last_copy & last_row, *finished + 1);
        b.watch(Watch::Busy, read);
        b.watch(Watch::Blocked, !room);

        let (read, word) = (read.at_cycle(0), ring.read(depth, next.low_bits(depth.ilog2()).at_cycle(0)));
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 1 };
        let (has_room, output) = claimed_fifo(claims, read, read, &word);
        room.drive(has_room);
        output
    }
}
