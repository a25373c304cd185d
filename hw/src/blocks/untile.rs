//! Puts pixels that come tile by tile back into rows.

use super::fifo::{Claims, claimed_fifo};
use super::ring::RingWriter;
use super::rule::{Invalid, at_most, equals, positive};
use super::sizes::part_sizes;
use super::{Candidate, Contract, Flow, Goal, Job, Jobs, Pace, Storage, Stream};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

/// `has_space` is up to this many writes behind.
const LATE_WRITES: usize = 4;
/// The price of the counters.
const CONTROL_CELLS: f64 = 250.0;

/// Tiles come in raster order, as do the pixels of each. Those that lie past the frame's edge are dropped. It sends a
/// *strip*, which is one row of tiles, once all of that has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Untile {
    /// The size of a tile.
    pub rows: usize,
    pub columns: usize,
    /// The size of the frame.
    pub height: usize,
    pub width: usize,
    /// The input beats that the buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Untile {
    fn strip_pixels(&self) -> usize {
        self.rows * self.width.next_multiple_of(self.columns)
    }
}

impl Contract for Untile {
    fn title(&self) -> (&'static str, &'static str) {
        ("untile", "Puts the pixels of tiles back into rows.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        positive([("rows", self.rows), ("columns", self.columns), ("width", self.width)])?;
        at_most("rows", self.rows, self.height)?;
        equals("the input's pixels", inputs[0].pixels, self.height.div_ceil(self.rows) * self.strip_pixels())
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { pixels: self.height * self.width, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let words = inputs[0].beats_per_pixel();
        let (held, sent) = (self.strip_pixels() * words, self.rows * self.width * words);
        let job = move |beat: usize| Job {
            needs: (beat / sent + 1) * held,
            keeps: (beat / sent * held) as i64,
            emitted: beat + 1,
        };
        Pace::single_cycle(
            Jobs::new(self.output(inputs).beats(), sent, job).regular_until(self.height / self.rows * sent),
        )
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let input = inputs[0];
        let candidate = |lanes: usize| {
            let words = 2 * self.strip_pixels() * input.channels.div_ceil(lanes) + 8;
            let memory = |words: usize| {
                goal.prices.memory(words.next_power_of_two(), lanes * input.range.bits() as usize, false)
            };
            Candidate::new(lanes, CONTROL_CELLS + memory(words) + memory(16), || self.clone())
        };
        part_sizes(input.channels)
            .chain([input.lanes])
            .filter(|&lanes| goal.allows(input, lanes))
            .map(candidate)
            .collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn method(&self) -> Option<String> {
        Some(format!("tiles of {}x{}", self.rows, self.columns))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (b, words) = (inputs[0].valid.builder(), streams[0].beats_per_pixel());
        let (run, strip) = (self.columns * words, self.strip_pixels() * words);
        let depth = (self.buffer.max(strip) + LATE_WRITES).next_power_of_two();
        let pointer = Range::below(2 * depth);
        let ring = RingWriter::new(&inputs[0], pointer);

        b.stage("Counts through the output while a whole strip waits. A run is one row of one tile.");
        let (room, strip_read) = (b.wire(Range::BIT), b.wire(Range::BIT).named("strip_read"));
        let strip_written = ring.write & b.counter("word_in_strip", strip, ring.write).last;
        let read = (room & b.backlog("strips", depth / strip, strip_written, strip_read)).named("read");
        let row_ends = b.counter("beat", self.width * words, read).last;
        let run_ends = b.restarting_counter("run", run, read, row_ends).last;
        let last_row = b.counter("row", self.height, read & row_ends).last;
        let strip_ends = b.restarting_counter("row_in_strip", self.rows, read & row_ends, last_row).last;
        strip_read.drive(read & row_ends & (strip_ends | last_row));

        b.stage("Moves the address on to the next word, run, row or strip.");
        let tile = self.rows * run;
        let row_end = (self.width - 1) / self.columns * tile + ((self.width - 1) % self.columns + 1) * words - 1;
        let to = |target: usize, row: usize| (target as i64 - (row * run + row_end) as i64).rem_euclid(depth as i64);
        let [next_row, next_strip, next_frame] =
            [to(run, 0), to(strip, self.rows - 1), to(strip, (self.height - 1) % self.rows)];
        let after_row = last_row.select(next_frame, strip_ends.select(next_strip, next_row));
        let step = row_ends.select(after_row, run_ends.select((tile - run + 1) as i64, 1)).register("step");
        let (read, address) = (read.at_cycle(0), b.register("address", Range::below(depth), Some(0)));
        address.set_if(read.flag_until(1).untimed(), *address + step);
        let word = ring.read(depth, address.at_cycle(1));

        b.stage("A strip's words are free once it has been read.");
        let [finished, level] = ["finished", "level"].map(|name| b.register(name, pointer, Some(0)));
        finished.set_if(strip_read.register_flag("strip_finished"), *finished + strip as i64);
        level.set(ring.written - *finished);
        ring.has_space.set(level.less((depth + 1 - LATE_WRITES) as i64));

        let (has_room, output) =
            claimed_fifo(Claims { outstanding: self.queue, beats: 1, spacing: 1 }, read, read, &word);
        room.drive(has_room);
        output
    }
}
