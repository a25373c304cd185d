//! Sums of a few pixels of a window, each times a power of two: the transforms on both sides of minimal filtering.

use super::fifo::{Claims, claimed_fifo};
use super::multiplier::{Partial, adder_tree};
use super::requantiser::offset_range;
use super::rule::{Invalid, at_most, positive, require};
use super::sizes::part_sizes;
use super::totals::{STEPS, Totals};
use super::window::{Emission, Repeat, Scan, Tap, port_price};
use super::{Axis, Candidate, Contract, Flow, Goal, Pace, Requantiser, Storage, Stream};
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

/// The price of the sequencer and of the FIFO's counters.
const CONTROL_CELLS: usize = 350;

/// A pixel of the window, and what it is multiplied by: a power of two, of either sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addend {
    pub row: usize,
    pub column: usize,
    pub factor: i64,
}

/// At each position of its window, sends a pixel for each of its sums. Channels stay apart, and keep their lanes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Combine {
    pub rows: Axis,
    pub columns: Axis,
    /// The value of the padding.
    pub fill: i64,
    /// Whether that is loaded.
    #[serde(default)]
    pub loads_fill: bool,
    pub sums: Vec<Vec<Addend>>,
    /// Divides each sum exactly: a power of two, or -3 times one.
    pub divisor: i64,
    /// Holds every quotient.
    pub range: Range,
    /// The addends that are read in a cycle.
    pub ports: usize,
    /// Its multipliers are all one, and it goes by channel.
    pub requantiser: Option<Requantiser>,
    /// The input beats that the line buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Contract for Combine {
    fn title(&self) -> (&'static str, &'static str) {
        ("combine", "Adds and subtracts pixels, for minimal filtering.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let input = inputs[0];
        Axis::check_both(self.rows, self.columns, input)?;
        input.check_fill(self.fill)?;
        let fewest = self.sums.iter().map(Vec::len).min().unwrap_or(0);
        positive([("ports", self.ports), ("the number of sums, and of each one's addends", fewest)])?;
        at_most("ports", self.ports, self.addends())?;
        for Addend { row, column, factor } in self.sums.iter().flatten() {
            at_most("an addend's row", *row, self.rows.span() - 1)?;
            at_most("an addend's column", *column, self.columns.span() - 1)?;
            require(
                factor.unsigned_abs().is_power_of_two(),
                format_args!("a factor must be a power of two, not {factor}"),
            )?;
        }
        let (divisor, odd) = (self.divisor, self.divisor.checked_shr(self.divisor.trailing_zeros()));
        require(
            matches!(odd, Some(1 | -3)),
            format_args!("divisor must be 1 or -3 times a power of two, not {divisor}"),
        )?;
        self.requantiser.as_ref().map_or(Ok(()), |it| it.check_by_channel(input.channels))
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let range = self.requantiser.as_ref().map_or(self.range, |it| it.output);
        Stream { pixels: self.pixels(), range, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace::in_steps(
            self.scan(inputs[0]).jobs(self.sums.len() * inputs[0].beats_per_pixel(), |job| job + 1),
            self.steps(),
        )
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let lanes = part_sizes(inputs[0].channels).chain([inputs[0].lanes]).filter(|&it| goal.allows(inputs[0], it));
        lanes.filter_map(|lanes| self.candidate(Stream { lanes, ..inputs[0] }, goal)).collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (stream, b) = (streams[0], inputs[0].valid.builder());
        let room = b.wire(Range::BIT);
        let windows = self.scan(stream).describe_loading(stream, &inputs[0], room, self.loads_fill);
        b.stage(STEPS);
        let fetch = windows.ports[0][0].cycle() - b.pipeline().lookup_cycles;
        let steps = b.burst("fetching", self.steps(), windows.start.flag_until(fetch - 1));
        let last_step = (steps.active & steps.step.last).named("last_step");
        let pixel_ends = last_step & b.counter("word", stream.beats_per_pixel(), last_step).last;
        let sum = b.counter("sum", self.sums.len(), pixel_ends).value;
        let address = sum.join(steps.step.value, self.steps().next_power_of_two().ilog2()).named("address");

        let range = offset_range(self.requantiser.as_ref(), vec![self.range; stream.channels]);
        let (requantiser, output) = (self.requantiser.as_ref(), self.output(streams));
        let totals = Totals { requantiser, output, range, steps: self.steps(), divisor: self.divisor };
        b.stage("Shifts each pixel by its factor, and inverts it if that is negative.");
        let ports = b.each("port", windows.ports.iter().enumerate(), |(port, word)| {
            self.scaled(port, word, address, totals.bits())
        });
        let sums = b.each("lane", 0..stream.lanes, |lane| adder_tree(ports.iter().map(|port| port[lane]).collect()));
        let codes = totals.describe(&sums, windows.start, last_step);
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: self.steps() };
        let (has_room, output) = claimed_fifo(claims, windows.claim, last_step, &codes);
        room.drive(has_room);
        output
    }
}

impl Combine {
    fn pixels(&self) -> usize {
        self.rows.outputs * self.columns.outputs * self.sums.len()
    }

    /// Of the longest sum.
    fn addends(&self) -> usize {
        self.sums.iter().map(Vec::len).fold(1, usize::max)
    }

    fn steps(&self) -> usize {
        self.addends().div_ceil(self.ports)
    }

    /// The block with the fewest ports that keep the rate on these lanes.
    fn candidate(&self, input: Stream, Goal { cycles, prices, .. }: Goal) -> Option<Candidate<'_>> {
        let (lanes, words, addends) = (input.lanes, input.beats_per_pixel(), self.addends());
        let ports = part_sizes(addends).find(|&ports| addends.div_ceil(ports) * self.pixels() * words <= cycles)?;
        let (bits, sum_bits) =
            (input.range.bits() as usize, (self.range.bits() + self.divisor.trailing_zeros()) as usize);
        let pixels = match self.rows.span() {
            1 => self.columns.span() + self.columns.stride + 4,
            span => (span + self.rows.stride - 1) * self.columns.input - usize::from(self.columns.input > 1) + 4,
        };
        let port = port_price(prices, pixels * words, lanes * bits, self.sums.len() * addends.div_ceil(ports));
        let shifts = self.sums.iter().flatten().map(|it| it.factor.trailing_zeros() as usize).fold(0, usize::max);
        let dividers = if self.divisor < 0 { 3 } else { 0 };
        let adders = ports * (2 + shifts / 2) + dividers + 2 + 2 * usize::from(self.requantiser.is_some());
        let lane = (adders * sum_bits) as f64 + prices.flip_flops((2 * ports + dividers + 3) * sum_bits);
        let cells = CONTROL_CELLS as f64 + ports as f64 * port + lanes as f64 * lane;
        Some(Candidate::new(lanes, cells, move || Self { ports, ..self.clone() }))
    }

    fn scan(&self, input: Stream) -> Scan {
        let reads = |addends: &Vec<Addend>| {
            // A step that runs out of addends reads the last again, and takes none of it.
            let tap = |place: usize| {
                let Addend { row, column, .. } = addends[place.min(addends.len() - 1)];
                Tap { row, column, word: 0 }
            };
            Vec::from_iter((0..self.steps()).map(|step| (step * self.ports..).take(self.ports).map(tap).collect()))
        };
        Scan {
            rows: self.rows,
            columns: self.columns,
            words_per_pixel: input.beats_per_pixel(),
            program: self.sums.iter().flat_map(reads).collect(),
            repeat: Repeat { parts: self.sums.len(), step: 1 },
            folds: self.sums.len() * input.beats_per_pixel(),
            reads: self.steps(),
            period: self.steps(),
            emission: Emission::every(1),
            fill: self.fill,
            buffer: self.buffer,
            watched: false,
        }
    }

    /// The lanes of one port's word, each times its factor and modulo `2^bits`. `address` is the sum and the step.
    fn scaled<'b>(&self, port: usize, word: &[Net<'b>], address: Net<'b>, bits: u32) -> Vec<Partial<'b>> {
        let (b, pitch) = (address.builder(), self.steps().next_power_of_two());
        let factor = |address: usize| {
            let place = (address % pitch).min(self.steps() - 1) * self.ports + port;
            self.sums[address / pitch].get(place).map_or(0, |addend| addend.factor)
        };
        let factors: Vec<_> = (0..self.sums.len() * pitch).map(factor).collect();
        let mut sizes: Vec<_> = factors.iter().map(|factor| factor.abs()).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let columns = [
            factors.iter().map(|factor| sizes.partition_point(|&size| size < factor.abs()) as i64).collect(),
            factors.iter().map(|&factor| (factor < 0).into()).collect(),
        ];
        let found = b.lookup("factors", address, &columns);
        b.each("lane", word, |&lane| {
            let times = |&size: &i64| if size == 0 { b.constant(0) } else { lane << size.ilog2() };
            let value = found[0].choose(&sizes.iter().map(times).collect::<Vec<_>>());
            let value = (value ^ found[1].select(-1, 0)).modulo(bits);
            Partial::with_carry(value, found[1]).register("addend")
        })
    }
}
