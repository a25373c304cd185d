//! The line buffer, and the sequencer that reads windows out of it.
//!
//! ```text
//!            ┌─────────────┐   port 0
//! stream ───▶│ ring of     │──────────▶ words, with the padding filled in
//!            │ input beats │──────────▶
//!            └──────▲──────┘   port 1
//!     position + program[step][port]
//! ```
//!
//! The window visits each position in turn, and there runs a number of *folds* of `period` cycles each. A fold reads
//! one word on every port in each of its first `reads` cycles. Nothing stalls within a fold: it starts only once its
//! input has arrived and, if it completes an output, once there is room for that.

use super::rule::{Invalid, equals, positive};
use super::{Flow, Job, Jobs, Prices, Stream};
use crate::circuit::{Builder, Counter, Net, Range, Watch};
use serde::{Deserialize, Serialize};

/// How a kernel moves along one axis of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub input: usize,
    pub outputs: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the first element.
    pub padding: usize,
}

impl Axis {
    /// An axis of one element.
    pub const POINT: Self = Self { input: 1, outputs: 1, taps: 1, stride: 1, dilation: 1, padding: 0 };

    /// Checks the two axes of a window on `input`.
    pub(super) fn check_both(rows: Self, columns: Self, input: Stream) -> Result<(), Invalid> {
        for (name, Self { outputs, taps, stride, dilation, .. }) in [("rows", rows), ("columns", columns)] {
            positive([("outputs", outputs), ("taps", taps), ("stride", stride), ("dilation", dilation)])
                .map_err(|invalid| invalid.within(name))?;
        }
        equals("rows.input times columns.input", rows.input * columns.input, input.pixels)
    }

    /// The elements from a window's first to its last.
    pub fn span(self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    /// The positions at which the element `offset` into the window is not padding.
    fn inside(self, offset: usize) -> std::ops::Range<usize> {
        let first = |index: usize| index.saturating_sub(offset).div_ceil(self.stride).min(self.outputs);
        first(self.padding)..first(self.padding + self.input)
    }
}

/// A word's place within the window.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tap {
    pub row: usize,
    pub column: usize,
    /// The beat within the pixel.
    pub word: usize,
}

/// Which folds complete an output.
#[derive(Clone, Copy, Debug)]
pub struct Emission {
    /// The last of every run of this many folds does.
    pub folds: usize,
    /// So does this fold of the run; it is neither the first nor the last.
    pub early: Option<usize>,
    /// But not the run's last at the last position of a row.
    pub short_row: bool,
}

impl Emission {
    pub fn every(folds: usize) -> Self {
        Self { folds, early: None, short_row: false }
    }
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub rows: Axis,
    pub columns: Axis,
    pub words_per_pixel: usize,
    /// For each read, the tap of each port. Where a position has more reads than this, the program runs again for
    /// each later word.
    pub program: Vec<Vec<Tap>>,
    pub folds: usize,
    pub reads: usize,
    pub period: usize,
    pub emission: Emission,
    /// The value of the padding.
    pub fill: i64,
    /// The words that the buffer holds at least.
    pub buffer: usize,
}

pub struct Windows<'b> {
    /// High in the first cycle of each fold, which is cycle 1 of the pipeline.
    pub start: Net<'b>,
    /// High a cycle before `start` where the fold completes an output.
    pub claim: Net<'b>,
    /// The lanes of each port's word.
    pub ports: Vec<Vec<Net<'b>>>,
}

/// The price of one read port: its copy of a ring of `words`, its program of so many reads, and its registers.
pub fn port_price(prices: Prices, words: usize, word_bits: usize, reads: usize) -> f64 {
    let address = words.next_power_of_two().ilog2() as usize;
    let memories = prices.memory(words.next_power_of_two(), word_bits, false) + prices.memory(reads, address + 3, true);
    memories + (address + word_bits + 4) as f64 + prices.flip_flops(2 * address + word_bits)
}

impl Scan {
    fn words(&self) -> usize {
        self.rows.input * self.columns.input * self.words_per_pixel
    }

    fn repeats(&self) -> usize {
        self.folds * self.reads / self.program.len()
    }

    fn offset(&self, tap: Tap) -> i64 {
        ((tap.row * self.columns.input + tap.column) * self.words_per_pixel + tap.word) as i64
    }

    /// The word under the window's corner.
    fn base(&self, row: usize, column: usize) -> i64 {
        self.offset(Tap { row: row * self.rows.stride, column: column * self.columns.stride, word: 0 })
            - self.offset(Tap { row: self.rows.padding, column: self.columns.padding, word: 0 })
    }

    /// How far past the base the input must have arrived. Even a window of pure padding waits for its frame to begin.
    fn span(&self) -> i64 {
        let last = self.program.iter().flatten().map(|&tap| self.offset(tap)).max().unwrap_or(0);
        (last + self.repeats() as i64).max(1 - self.base(0, 0))
    }

    /// The base's move to the next column, row and frame.
    fn moves(&self) -> [i64; 3] {
        let (row, column) = (self.rows.outputs - 1, self.columns.outputs - 1);
        let next_frame = self.words() as i64 + self.base(0, 0);
        [self.base(0, 1) - self.base(0, 0), self.base(1, 0) - self.base(0, column), next_frame - self.base(row, column)]
    }

    /// How far the base can fall back, as it does where padding makes the output larger than the input.
    fn fall_back(&self) -> i64 {
        let [_, row, frame] = self.moves();
        (-frame).max(if self.rows.outputs > 1 { -row } else { 0 }).max(0)
    }

    /// Each position's needs, `parts` times over, with `emitted(job)` output beats complete after each job.
    pub fn jobs(self, parts: usize, emitted: impl Fn(usize) -> usize + 'static) -> Jobs {
        let (span, words, rows, columns) = (self.span(), self.words(), self.rows.outputs, self.columns.outputs);
        // Each row repeats the one before, until windows reach past the frame's end.
        let whole_rows =
            (0..rows).rfind(|&row| self.base(row, columns - 1) + span <= words as i64).map_or(0, |it| it + 1);
        let job = move |job: usize| {
            let keeps = self.base(job / parts / columns, job / parts % columns);
            Job { needs: ((keeps + span) as usize).min(words), keeps, emitted: emitted(job) }
        };
        Jobs::new(rows * columns * parts, columns * parts, job).regular_until(whole_rows * columns * parts)
    }

    /// The words that the input must position_cycles behind the window. `has_space` answers for the write pointer of two cycles
    /// ago, and the rest keep a write off the last read, which waits for its tap to be looked up.
    fn write_margin(b: &Builder) -> usize {
        b.pipeline().lookup_cycles.max(2) + 1
    }

    fn depth(&self, b: &Builder) -> usize {
        (self.buffer.max(self.span() as usize) + self.fall_back() as usize + Self::write_margin(b) + 1)
            .next_power_of_two()
    }

    /// `room` allows the next output to be claimed.
    pub fn describe<'b>(&self, stream: Stream, input: &Flow<'b>, room: Net<'b>) -> Windows<'b> {
        let (b, depth, ports) = (room.builder(), self.depth(room.builder()), self.program[0].len());
        let doc = format!("A line buffer of {depth} words with {ports} read ports, and the sequencer that reads it.");
        b.module("window", "window", &doc, || {
            let windows = self.body(b, stream, &input.enter("s_axis", None), b.input("room", room));
            let port = |(port, word): (usize, &Vec<Net<'b>>)| b.output_bus(&format!("word_{port}"), word, None);
            let ports = windows.ports.iter().enumerate().map(port).collect();
            Windows { start: b.output("start", windows.start), claim: b.output("claim", windows.claim), ports }
        })
    }

    fn body<'b>(&self, b: &'b Builder, stream: Stream, input: &Flow<'b>, room: Net<'b>) -> Windows<'b> {
        let (depth, span, moves) = (self.depth(b), self.span(), self.moves());
        // Pointers count words, and wrap where no distance between two of them can be mistaken.
        let reach = depth as i64 + span + moves.iter().map(|step| step.abs()).max().unwrap_or(0) + self.fall_back();
        let distance = Range::new(-reach, reach).widened();
        let pointer = Range::of_width(distance.bits(), false);
        let first_need = pointer.wrap(self.base(0, 0) + span);

        b.stage("Counts the words that are written into the ring.");
        let has_space = b.register("has_space", Range::BIT, Some(0));
        let write = input.accept(*has_space).named("write");
        let written = b.register("written", pointer, Some(0));
        written.set_if(write, *written + 1);

        b.stage("Counts the cycles of a fold, and the folds at each position of the window.");
        let start = b.wire(Range::BIT).named("starting");
        let fold = b.burst("running", self.period, start);
        let folds = b.counter("fold", self.folds, start);
        let first = b.register("first_fold", Range::new((self.folds == 1).into(), 1), Some(1));
        first.set_if(start, folds.last);

        // `need`, `row` and `column` are those of the next position. More cycles at a position leave time for more registers.
        b.stage("The next position: its row and column, the word that it needs last, and whether that has arrived.");
        let position_cycles = self.folds * self.period;
        let advance = if position_cycles >= 3 { (start & *first).register_flag("advance") } else { start & *first };
        let column = b.counter("column", self.columns.outputs, advance);
        let row = b.counter("row", self.rows.outputs, advance & column.last);
        let need = b.register("need", pointer, Some(first_need));
        need.set_if(advance, *need + column.last.select(row.last.select(moves[2], moves[1]), moves[0]));
        let mut arrived = !(*written - *need).within(distance).negative();
        if self.base(self.rows.outputs - 1, self.columns.outputs - 1) + span > self.words() as i64 {
            arrived = arrived | self.whole_frame(write, advance & column.last & row.last);
        }
        let arrived = if position_cycles >= 2 { arrived.register_flag("arrived") } else { arrived };

        b.stage("A fold starts once its input has arrived and, if it completes an output, there is room for that.");
        let emits = self.emits(start, folds, column.last.register_if("row_ends", start & *first));
        start.drive(fold.free() & (!*first | arrived) & (!emits | room));
        b.watch(Watch::Busy, fold.active);
        b.watch(Watch::Blocked, emits & !room);

        b.stage("The input may run ahead of the current position until it would overwrite that window.");
        let between = (fold.free() & *first).named("between_positions");
        let current = b.register("current", pointer, Some(first_need));
        current.set_if(between, *need);
        let ahead = b.register("ahead", distance, Some(-span));
        ahead.set(*written - *current);
        has_space.set(ahead.less((depth - Self::write_margin(b)) as i64 - span - self.fall_back()));

        b.stage("Steps through the program of reads, and finds the window's place in the ring.");
        let (start, running) = (start.at_cycle(0), fold.active.at_cycle(1));
        let read = b.counter("read", self.program.len(), running & fold.step.value.less(self.reads as i64));
        let repeat = b.counter("repeat", self.repeats(), running & read.last).value;
        let base = (current.low_bits(depth.ilog2()) + repeat).low_bits(depth.ilog2()).named("base");
        let between = between.at_cycle(0);
        let mut rows = Border::new("rows", self.rows, row.value, between);
        let mut columns = Border::new("columns", self.columns, column.value, between);
        b.stage(
            "Whether the window's rows and columns lie in the frame. Taps that meet the padding alike share a test.",
        );
        let program = |port: usize| {
            let taps = || self.program.iter().map(move |taps| taps[port]);
            [
                taps().map(|tap| self.offset(tap) - span).collect(),
                taps().map(|tap| rows.class(tap.row)).collect(),
                taps().map(|tap| columns.class(tap.column)).collect(),
            ]
        };
        let programs: Vec<[Vec<i64>; 3]> = (0..self.program[0].len()).map(program).collect();

        b.stage("Each port looks up its tap, reads its own copy of the ring, and puts the fill in place of padding.");
        let ports = b.each("port", &programs, |program| {
            let tap = b.lookup("taps", read.value, program);
            let address = (base + tap[0]).low_bits(depth.ilog2()).register("address");
            let inside = (tap[1].choose(&rows.inside) & tap[2].choose(&columns.inside)).named("is_inside");
            let write = (written.low_bits(depth.ilog2()), write);
            let word = b.ram("lines", depth, &input.data, write, (address, b.constant(1)));
            b.each("lane", word, |lane| inside.select(lane, self.fill).within(stream.range).register("word"))
        });
        Windows { start: start.register_flag("started"), claim: start & emits, ports }
    }

    /// High once all of the next position's frame has arrived, which is all that a window in the last padding needs.
    fn whole_frame<'b>(&self, write: Net<'b>, frame_started: Net<'b>) -> Net<'b> {
        let b = write.builder();
        let frames = (self.depth(b) / self.words() + 4).next_power_of_two();
        let frame_written = write & b.counter("word_in_frame", self.words(), write).last;
        !b.counter("frames_written", frames, frame_written)
            .value
            .equals(b.counter("frames_read", frames, frame_started).value)
    }

    /// Whether the next fold completes an output.
    fn emits<'b>(&self, start: Net<'b>, folds: Counter<'b>, row_ends: Net<'b>) -> Net<'b> {
        let (b, emission) = (start.builder(), self.emission);
        let run = if emission.folds == self.folds { folds } else { b.counter("fold_of_sum", emission.folds, start) };
        let last = if emission.short_row { run.last & !row_ends } else { run.last };
        emission.early.map_or(last, |fold| {
            let early = b.register("emits_early", Range::BIT, Some(0));
            early.set_if(start, run.value.equals(fold as i64 - 1));
            last | *early
        })
    }
}

/// The distinct tests for padding along one axis, which the ports share.
struct Border<'b> {
    name: &'static str,
    axis: Axis,
    position: Net<'b>,
    load: Net<'b>,
    classes: Vec<std::ops::Range<usize>>,
    /// For each class.
    inside: Vec<Net<'b>>,
}

impl<'b> Border<'b> {
    fn new(name: &'static str, axis: Axis, position: Net<'b>, load: Net<'b>) -> Self {
        Self { name, axis, position, load, classes: Vec::new(), inside: Vec::new() }
    }

    fn class(&mut self, offset: usize) -> i64 {
        let positions = self.axis.inside(offset);
        let class = self.classes.iter().position(|class| *class == positions).unwrap_or_else(|| {
            let name = format!("in_{}_{}_to_{}", self.name, positions.start, positions.end);
            self.inside.push(self.position.among(positions.clone()).register_if(&name, self.load));
            self.classes.push(positions);
            self.classes.len() - 1
        });
        class as i64
    }
}
