//! The circuit of a [`Scan`].

use super::{Axis, Scan, Tap, Windows};
use crate::blocks::ring::RingWriter;
use crate::blocks::{Flow, Stream};
use crate::circuit::{Builder, Counter, Net, Range, Watch};

/// Up to so many ports each take their padding through the reset of their register, which costs no logic.
const MOST_RESETS: usize = 8;

impl Scan {
    /// The words that the input must stay behind the window. `has_space` answers for the write pointer of two cycles
    /// ago, or three, and the rest keep a write off the last read, which waits for its tap to be looked up.
    fn write_margin(b: &Builder) -> usize {
        b.pipeline().lookup_cycles.max(2) + 1 + usize::from(b.pipeline().extra_registers)
    }

    fn depth(&self, b: &Builder) -> usize {
        (self.buffer.max(self.span() as usize) + self.fall_back() as usize + Self::write_margin(b) + 1)
            .next_power_of_two()
    }

    /// `room` allows the next output to be claimed.
    pub fn describe<'b>(&self, stream: Stream, input: &Flow<'b>, room: Net<'b>) -> Windows<'b> {
        self.describe_loading(stream, input, room, false)
    }

    /// The same, where the padding's value may be loaded.
    pub fn describe_loading<'b>(
        &self,
        stream: Stream,
        input: &Flow<'b>,
        room: Net<'b>,
        loads_fill: bool,
    ) -> Windows<'b> {
        let (b, depth, ports) = (room.builder(), self.depth(room.builder()), self.program[0].len());
        let doc = format!("A line buffer of {depth} words with {ports} read ports, and the sequencer that reads it.");
        b.module("window", "window", &doc, || {
            let windows = self.body(stream, &input.enter("s_axis", None), b.input("room", room), loads_fill);
            let port = |(port, word): (usize, &Vec<Net<'b>>)| b.output_bus(&format!("word_{port}"), word, None);
            let ports = windows.ports.iter().enumerate().map(port).collect();
            Windows { start: b.output("start", windows.start), claim: b.output("claim", windows.claim), ports }
        })
    }

    fn body<'b>(&self, stream: Stream, input: &Flow<'b>, room: Net<'b>, loads_fill: bool) -> Windows<'b> {
        let b = room.builder();
        let (depth, span, moves) = (self.depth(b), self.span(), self.moves());
        // Pointers count words, and wrap where no distance between two of them can be mistaken.
        let reach = depth as i64 + span + moves.iter().map(|step| step.abs()).max().unwrap_or(0) + self.fall_back();
        let distance = Range::new(-reach, reach).widened();
        let pointer = Range::of_width(distance.bits(), false);
        let first_need = pointer.wrap(self.base(0, 0) + span);

        let ring = RingWriter::new(input, pointer);
        let RingWriter { has_space, write, written, .. } = ring;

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
        let step = |sign: i64| column.last.select(row.last.select(sign * moves[2], sign * moves[1]), sign * moves[0]);
        need.set_if(advance, *need + step(1));
        let mut arrived = if position_cycles >= 2 {
            (!(written - *need).within(distance).negative()).register_flag("arrived")
        } else {
            // With a position in each cycle, the difference is kept ready, whether or not the window moves.
            let surplus = b.register("surplus", distance, Some(-self.base(0, 0) - span));
            surplus.set(advance.select(surplus.add_carry(step(-1), write), *surplus + write));
            !surplus.negative()
        };
        if self.base(self.rows.outputs - 1, self.columns.outputs - 1) + span > self.words() as i64 {
            arrived = arrived | self.whole_frame(write, advance & column.last & row.last);
        }

        b.stage("A fold starts once its input has arrived and, if it completes an output, there is room for that.");
        let emits = self.emits(start, folds, column.last.register_if("row_ends", start & *first));
        start.drive(fold.free() & (!*first | arrived) & (!emits | room));
        if self.watched {
            b.watch(Watch::Busy, fold.active);
            b.watch(Watch::Blocked, emits & !room);
        }

        b.stage("The input may run ahead of the current position until it would overwrite that window.");
        let between = (fold.free() & *first).named("between_positions");
        let current = b.register("current", pointer, Some(first_need));
        current.set_if(between, *need);
        let ahead = b.register("ahead", distance, Some(-span));
        ahead.set(written - *current);
        has_space.set(ahead.less((depth - Self::write_margin(b)) as i64 - span - self.fall_back()));

        b.stage("Steps through the program of reads, and finds the window's place in the ring.");
        let reading = if self.reads == self.period { fold } else { b.burst("reading", self.reads, start) };
        let (start, (read, repeat)) = (start.at_cycle(0), self.program_counter(reading.active.at_cycle(1)));
        let base = (current.low_bits(depth.ilog2()) + repeat).low_bits(depth.ilog2()).named("base");
        let between = between.at_cycle(0);
        let mut rows = Border::new("rows", self.rows, self.row_position(row, advance & column.last), between);
        let mut columns = Border::new("columns", self.columns, column.value, between);
        b.stage(
            "Whether the window's rows and columns lie in the frame. Taps that meet the padding alike share a test.",
        );
        let program = |port: usize| {
            let taps = || self.padded_program().map(move |taps| taps[port]);
            [
                taps().map(|tap| self.offset(tap) - span).collect(),
                taps().map(|tap| rows.class(tap.row)).collect(),
                taps().map(|tap| columns.class(tap.column)).collect(),
            ]
        };
        let programs: Vec<[Vec<i64>; 3]> = (0..self.program[0].len()).map(program).collect();

        b.stage("Each port looks up its tap, reads its own copy of the ring, and puts the fill in place of padding.");
        let fill = b.parameter("fill", self.fill, loads_fill.then_some(stream.range));
        let ports = b.each("port", &programs, |program| {
            let tap = b.lookup("taps", read, program);
            let address = (base + tap[0]).low_bits(depth.ilog2()).register("address");
            let inside = (tap[1].choose(&rows.inside) & tap[2].choose(&columns.inside)).named("is_inside");
            let word = ring.read(depth, address);
            let by_gates = programs.len() > MOST_RESETS && !loads_fill;
            let filled =
                |lane: Net<'b>| if by_gates { lane.forced(!inside, self.fill) } else { inside.select(lane, fill) };
            b.each("lane", word, |lane| filled(lane).within(stream.range).register("word"))
        });
        Windows { start: start.register_flag("started"), claim: start & emits, ports }
    }

    /// The next position's row: in its frame, or for a continuous signal since reset, until that no longer matters.
    fn row_position<'b>(&self, row: Counter<'b>, row_ends: Net<'b>) -> Net<'b> {
        let (b, rows) = (row_ends.builder(), self.rows);
        if !rows.continuous {
            return row.value;
        }
        let position = b.register("rows_since_reset", Range::below(rows.settled() + 1), Some(0));
        let step = row.last.select(1 + (rows.input / rows.stride) as i64 - rows.outputs as i64, 1);
        position.set_if(row_ends & !position.equals(rows.settled() as i64), *position + step);
        *position
    }

    fn part_reads(&self) -> usize {
        self.program.len() / self.repeat.parts
    }

    /// The program, with each part but the last filled up to a power of two.
    fn padded_program(&self) -> impl Iterator<Item = &Vec<Tap>> {
        let (reads, pitch) = (self.part_reads(), self.part_reads().next_power_of_two());
        let taps = move |address: usize| &self.program[address / pitch * reads + (address % pitch).min(reads - 1)];
        (0..(self.repeat.parts - 1) * pitch + reads).map(taps)
    }

    /// The address into that program, and the words that its taps are moved on by.
    fn program_counter<'b>(&self, reading: Net<'b>) -> (Net<'b>, Net<'b>) {
        let (b, step) = (reading.builder(), self.repeat.step as i64);
        let read = b.counter("read", self.part_reads(), reading);
        let run = b.counter("run", self.repeats(), reading & read.last);
        let part = b.counter("part", self.repeat.parts, reading & read.last & run.last).value;
        let address = part.join(read.value, self.part_reads().next_power_of_two().ilog2()).named("read_address");
        if step == 1 {
            return (address, run.value);
        }
        let moved = b.register("run_offset", Range::new(0, run.value.range().high * step), Some(0));
        moved.set_if((reading & read.last).untimed(), run.last.untimed().select(0, *moved + step));
        (address, moved.at_cycle(reading.cycle()))
    }

    /// High once all of the next position's frame has arrived, which is all that a window in the last padding needs.
    fn whole_frame<'b>(&self, write: Net<'b>, frame_started: Net<'b>) -> Net<'b> {
        let b = write.builder();
        let frame_written = write & b.counter("word_in_frame", self.words(), write).last;
        b.backlog("frames", self.depth(b) / self.words() + 3, frame_written, frame_started)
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
