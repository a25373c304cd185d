//! Convolutions and dense layers whose weights are wiring: a graph of shifts and adds, in which a zero costs nothing.
//!
//! ```text
//! stream ─▶ digits ─▶ line buffer ─▶ shared sums ─▶ a heap of bits ─▶ total of ─▶ requantise ─▶
//!                                                   for each output    the steps
//! ```
//!
//! The graph takes a whole window in each cycle. Where there is time, it takes the inputs' [`digits`] in several steps,
//! and is that much smaller. [`sharing`] finds the graph, and a [`heap`] adds up what is left of each output.

mod bits;
mod digits;
mod estimate;
mod heap;
mod levels;
mod products;
mod sharing;

use super::fifo::{Claims, claimed_fifo};
use super::requantiser::dot_range;
use super::rule::{Invalid, at_most, equals, positive, require};
use super::sizes::part_sizes;
use super::window::Kernel;
use super::{
    Block, Candidate, Contract, ConvShape, Flow, Goal, Job, Jobs, Logic, Pace, Requantiser, Rescale, Storage, Stream,
};
use crate::circuit::{Net, Pipeline, Range, Watch};
use digits::Digits;
use estimate::Size;
use levels::{Levels, Word};
use products::Products;
use serde::{Deserialize, Serialize};
use sharing::signed_digits;

/// The planner is offered no graph with more signed digits. One that large would fill any chip several times.
const MOST_DIGITS: usize = 150_000;

/// How the results leave a graph that has no line buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outlet {
    /// Through a FIFO, so that the graph never stalls.
    Fifo,
    /// From the graph's last register. The whole graph stalls while a result waits.
    Register,
    /// The same, for a reader that starts with a register: that one ends the graph's last cycle.
    Wire,
}

/// A beat of the input holds one or more whole pixels, and so does one of the output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AdderGraph {
    pub shape: ConvShape,
    /// By filter, row, column and the group's channel.
    pub weights: Vec<i16>,
    /// The value of the padding.
    pub fill: i64,
    /// The cycles for each beat.
    pub steps: usize,
    /// It goes by channel. Without it, the block gives its plain sums.
    pub requantiser: Option<Requantiser>,
    /// Holds those sums.
    pub sums: Range,
    pub outlet: Outlet,
    /// The input beats that the line buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

/// The nonzero signed digits of some weights, each of which takes an adder unless it is shared.
pub fn digit_count(weights: &[i16]) -> usize {
    weights.iter().map(|&weight| signed_digits(weight.into()).count()).sum()
}

impl AdderGraph {
    fn kernel(&self) -> Kernel {
        Kernel::new(self.shape.rows, self.shape.columns)
    }

    pub fn has_line_buffer(&self) -> bool {
        !self.kernel().is_pointwise()
    }

    fn filters(&self) -> std::slice::Chunks<'_, i16> {
        self.weights.chunks(self.weights.len() / self.shape.filters)
    }

    /// Its inputs are the lanes of the window's ports.
    fn matrix(&self, places: &[Vec<usize>]) -> sharing::Matrix {
        let ConvShape { channels, filters, groups, .. } = self.shape;
        let row = |places: &[usize], filter: usize, weights: &[i16]| {
            let (own, first) = (channels / groups, filter / (filters / groups) * (channels / groups));
            let weights = weights.iter().enumerate().filter(|(_, weight)| **weight != 0);
            weights.map(|(at, &weight)| (places[at / own] * channels + first + at % own, weight)).collect()
        };
        places
            .iter()
            .flat_map(|places| self.filters().enumerate().map(|(at, weights)| row(places, at, weights)))
            .collect()
    }

    /// Its weights have so many `digits`.
    fn size(&self, input: Stream, steps: usize, digits: usize) -> Size {
        let pixels = self.kernel().outputs(input.pixels_per_beat());
        Size {
            outputs: pixels * self.shape.filters,
            readers: self.shape.filters / self.shape.groups,
            digits: pixels * digits,
            weights: pixels * self.weights.len(),
            bits: Digits::new(input.range, steps, None).bits(),
        }
    }

    fn price(&self, input: Stream, steps: usize, Goal { prices, digits, sums, .. }: Goal) -> f64 {
        let (size, sum_bits) = (self.size(input, steps, digits), sums.bits() as usize);
        let (graph, code_bits) = (size.logic(Pipeline::USUAL), self.output(&[input]).range.bits() as usize);
        let serialiser = if steps > 1 { input.lanes * input.range.bits() as usize } else { 0 };
        let rescaler = self.requantiser.as_ref().map_or(0.0, |it| {
            let multiplier = signed_digits(it.multipliers().high).count().saturating_sub(1) * sum_bits;
            let table = it.table.as_ref().map_or(0.0, |table| prices.memory(table.len(), code_bits, true));
            (code_bits + multiplier) as f64 + prices.flip_flops(code_bits + multiplier) + table
        });
        let cells = serialiser + if steps > 1 { size.outputs * sum_bits * 2 / 3 } else { 0 };
        (graph.logic_cells + cells) as f64
            + prices.flip_flops(graph.flip_flops + 2 * cells)
            + size.outputs as f64 * rescaler
            + self.kernel().price(prices, input, steps)
            + prices.memory(16, size.outputs * code_bits, false)
    }

    /// The codes of a window whose digits are `stored`, from the first cycle of its `step`s on.
    fn codes<'b>(&self, stream: Stream, stored: &[Net<'b>], step: Net<'b>, first: Net<'b>) -> (Levels, Vec<Word<'b>>) {
        let levels = Levels { first: stored[0].cycle(), per_cycle: first.builder().pipeline().adders_per_cycle };
        let (digits, requantiser) = (self.digits(stream), self.requantiser.as_ref());
        let matrix = self.matrix(&self.kernel().window(stream.pixels_per_beat()).places);
        let products = Products { matrix, codes: stream.range, digits, levels, requantiser };
        (levels, products.describe(&digits.unmask(levels, stored, step), first))
    }

    fn digits(&self, input: Stream) -> Digits {
        Digits::new(input.range, self.steps, self.kernel().meets_padding().then_some(self.fill))
    }

    /// Sends the codes through a FIFO, and drives `room`.
    fn queued<'b>(
        &self,
        (levels, codes): (Levels, Vec<Word<'b>>),
        claim: Net<'b>,
        last: Net<'b>,
        room: Net<'b>,
    ) -> Flow<'b> {
        let codes: Vec<_> = codes.into_iter().map(|code| levels.settled(code)).collect();
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: self.steps };
        let (has_room, output) = claimed_fifo(claims, claim, last, &codes);
        room.drive(has_room);
        output
    }

    fn with_line_buffer<'b>(&self, stream: Stream, input: &Flow<'b>) -> Flow<'b> {
        let (b, (words, digits)) = (input.valid.builder(), self.digits(stream).serialise(stream, input));
        let (room, fill) = (b.wire(Range::BIT), if self.steps == 1 { self.fill } else { 0 });
        let scan = self.kernel().window(stream.pixels_per_beat()).scan(self.steps, fill, self.buffer_words());
        let windows = scan.describe(words, &digits, room);
        b.stage("Counts the steps of each window.");
        let steps = b.burst("working", self.steps, windows.start);
        let codes = self.codes(stream, &windows.ports.concat(), steps.step.value, windows.start);
        self.queued(codes, windows.claim, (steps.active & steps.step.last).named("last_step"), room)
    }

    /// A beat's digits are stored up to a beat later than the schedule has it arrive.
    fn buffer_words(&self) -> usize {
        (self.buffer + if self.steps > 1 { 2 } else { 0 }) * self.steps
    }

    fn pointwise<'b>(&self, stream: Stream, input: &Flow<'b>) -> Flow<'b> {
        let (b, (_, digits)) = (input.valid.builder(), self.digits(stream).serialise(stream, input));
        b.stage("Takes a digit of every input in each cycle, while there is room for the result.");
        let (room, take) = (b.wire(Range::BIT).named("has_room"), b.wire(Range::BIT).named("take"));
        let step = b.counter("step", self.steps, take);
        let is_first = step.value.equals(0);
        take.drive(digits.accept(if self.outlet == Outlet::Fifo { room | !is_first } else { room }));
        b.watch(Watch::Busy, take);
        b.watch(Watch::Blocked, !room);
        let taken = if self.outlet == Outlet::Fifo { take } else { digits.valid };
        if self.outlet != Outlet::Fifo {
            b.run_while(room);
        }
        let [first, last] = [is_first, step.last].map(|it| (taken & it).at_cycle(0));
        let stored = b.each("lane", &digits.data, |lane| lane.at_cycle(0).extra_register("input"));
        let (levels, codes) = self.codes(stream, &stored, step.value, first.named("first_step"));
        if self.outlet == Outlet::Fifo {
            return self.queued((levels, codes), first, last, room);
        }
        b.stage("The results. While they wait, so does every register of the graph.");
        let level = codes.iter().map(|code| code.level).fold(1, usize::max);
        let cycle = if self.outlet == Outlet::Wire { levels.cycle(level + 1) } else { levels.cycle(level) + 1 };
        let output = Flow::new(
            codes.iter().map(|code| code.net.until(cycle)).collect(),
            last.named("last_step").flag_until(cycle),
        );
        room.drive(if cycle == 0 { output.ready } else { output.ready | !output.valid.untimed() });
        output
    }
}

impl Contract for AdderGraph {
    fn title(&self) -> (&'static str, &'static str) {
        ("adders", "A layer whose weights are a graph of shifts and adds.")
    }

    fn takes_several_pixels(&self) -> bool {
        true
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let (input, ConvShape { rows, columns, channels, filters, groups, stacked }) = (inputs[0], self.shape);
        require(!stacked, "the shape must not be stacked")?;
        self.shape.check(input)?;
        require(input.lanes >= channels, "a beat must hold whole pixels")?;
        self.kernel().check(input.pixels_per_beat())?;
        positive([("steps", self.steps)])?;
        let (bits, digit) = (input.range.bits(), self.digits(input).bits());
        at_most(&format!("the steps for {bits} bits, {digit} at a time,"), self.steps, bits.div_ceil(digit) as usize)?;
        equals("the number of weights", self.weights.len(), filters * rows.taps * columns.taps * channels / groups)?;
        input.check_fill(self.fill)?;
        require(
            self.outlet == Outlet::Fifo || !self.has_line_buffer(),
            "with a line buffer, the outlet must be a FIFO",
        )?;
        let Some(requantiser) = &self.requantiser else {
            let sums = self.filters().map(|it| dot_range(it.iter().map(|&it| it.into()), input.range));
            let Range { low, high } = sums.fold(self.sums, Range::union);
            return require(self.sums == Range::new(low, high), format_args!("sums must reach from {low} to {high}"));
        };
        require(
            !requantiser.by_pixel && requantiser.room.is_none(),
            "the requantiser must be fixed, and go by channel",
        )?;
        requantiser.check(1, filters)
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let ConvShape { rows, columns, filters, .. } = self.shape;
        Stream {
            pixels: rows.outputs * columns.outputs,
            channels: filters,
            lanes: filters * self.kernel().outputs(inputs[0].pixels_per_beat()),
            range: self.requantiser.as_ref().map_or(self.sums, |it| it.output),
        }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let (steps, beats) = (self.steps, inputs[0].beats());
        let jobs = if self.has_line_buffer() {
            let scan = self.kernel().window(inputs[0].pixels_per_beat()).scan(steps, 0, 0);
            let in_beats = move |job: Job| Job { needs: job.needs / steps, keeps: job.keeps / steps as i64, ..job };
            scan.jobs(1, |job| job + 1).map(in_beats)
        } else {
            Jobs::new(beats, 1, |beat| Job::passing(beat + 1, beat + 1))
        };
        // The serialiser holds each beat back: for a cycle, and before a line buffer until all its digits are in.
        let lag = if steps == 1 { 0 } else { 1 + steps * usize::from(self.has_line_buffer()) };
        Pace { last_step: steps - 1 + lag, cycles_per_beat: steps, ..Pace::in_steps(jobs, steps) }
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let is_sane = |&pixels: &usize| self.kernel().outputs(pixels) * goal.digits <= MOST_DIGITS;
        let Some(pixels) = self.kernel().fewest_pixels(goal.cycles).filter(is_sane) else { return Vec::new() };
        let input = Stream { lanes: pixels * inputs[0].channels, ..inputs[0] };
        let (bits, most) = (input.range.bits() as usize, goal.cycles / self.kernel().beats(pixels));
        let candidate = |steps: usize| Candidate {
            pauses_input: steps > 1,
            ..Candidate::new(input.lanes, self.price(input, steps, goal), move || Self { steps, ..self.clone() })
        };
        part_sizes(bits).map(|digit| bits.div_ceil(digit)).filter(|&steps| steps <= most).map(candidate).collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        let (has_buffer, has_queue) = (self.has_line_buffer(), self.outlet == Outlet::Fifo);
        Storage { buffer: has_buffer.then_some(&mut self.buffer), queue: has_queue.then_some(&mut self.queue) }
    }

    fn method(&self) -> Option<String> {
        Some(if self.steps == 1 { "adder graph".into() } else { format!("adder graph in {} steps", self.steps) })
    }

    fn stand_in(&self, inputs: &[Stream], pipeline: Pipeline) -> Option<(Block, Logic)> {
        let mut weights = vec![0; self.weights.len()];
        for (kept, filter) in weights.chunks_mut(self.weights.len() / self.shape.filters).zip(self.filters()) {
            kept[0] = filter.iter().copied().max_by_key(|weight| weight.unsigned_abs()).unwrap_or(0);
        }
        let unshifted = |it: &Requantiser| Requantiser {
            rescales: it
                .rescales
                .iter()
                .map(|&it| Rescale { offset: 0, shift: it.multiplier.abs().max(1).ilog2(), ..it })
                .collect(),
            ..it.clone()
        };
        let omitted = self.size(inputs[0], self.steps, digit_count(&self.weights)).logic(pipeline);
        Some((Self { weights, requantiser: self.requantiser.as_ref().map(unshifted), ..*self }.into(), omitted))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        if self.has_line_buffer() {
            self.with_line_buffer(streams[0], &inputs[0])
        } else {
            self.pointwise(streams[0], &inputs[0])
        }
    }
}
