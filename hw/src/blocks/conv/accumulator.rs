//! Below the array: adds up the folds of each filter, and requantises.
//!
//! Sums are kept modulo a power of two that just holds the true result. Each starts from the requantiser's offset,
//! less the constant error of the array's arithmetic.

use super::array::FOLD_STARTS;
use super::weights::Weights;
use super::{Folding, Transform};
use crate::blocks::window::Windows;
use crate::blocks::{Prices, Requantiser};
use crate::circuit::{Net, Range, align};

const PAIRING: &str = "The filter of zeros gives the part of a paired sum that all filters share, which is taken off.";
const OUTPUT: &str = "Holds each column back until the last has finished, and marks the output's beats.";

/// The price of the columns' accumulators, their ROMs, their requantisers and their lanes of the FIFO.
pub fn price(folding: &Folding, sum_bits: usize, prices: Prices) -> f64 {
    let (array, sums, beats) = (folding.array, folding.transform.outputs(), folding.beats());
    let ring = if folding.folds() > 1 { prices.memory(beats, sums * sum_bits, false) } else { 0.0 };
    let column = ((array.products.zero_filters() + 4 * sums - 2) * sum_bits + 50) as f64
        + prices.flip_flops((3 * sums + 2) * sum_bits + 4 * array.columns)
        + prices.memory(beats * folding.shape.groups, sums * sum_bits, true)
        + prices.memory((2 * sums * beats).next_power_of_two().max(16), 8, false)
        + ring;
    array.columns as f64 * column
}

/// What a column needs to know of each sum.
#[derive(Clone, Copy)]
struct Control<'b> {
    step: Net<'b>,
    /// The group and the beat.
    address: Net<'b>,
    /// The first fold of the sum, and with minimal filtering of the second sum.
    first: [Net<'b>; 2],
    /// Minimal filtering's third and fourth phases.
    phase: [Net<'b>; 2],
}

impl<'b> Control<'b> {
    /// For the folds that `start` announces, in the cycle before their first sums.
    fn new(folding: &Folding, start: Net<'b>) -> Self {
        let b = start.builder();
        b.stage("Counts the beats, folds and groups as their sums arrive, and marks the folds that start a total.");
        let beat = b.burst("adding", folding.beats(), start);
        let fold = b.counter("fold", folding.folds(), start);
        let group =
            b.counter("group", folding.shape.groups, start & fold.last).value.register_if("current_group", start);
        let during = |name: &str, folds| fold.value.among(folds).register_if(name, start);
        let second = folding.phase(1).start;
        Self {
            step: beat.active,
            address: group.join(beat.step.value, folding.beats().next_power_of_two().ilog2()).named("address"),
            first: [during("first_fold", 0..1), during("second_starts", second..second + 1)],
            phase: [during("subtracts", folding.phase(2)), during("second_ends", folding.phase(3))],
        }
    }
}

/// Returns the output beats, and when they are valid.
pub fn describe<'b>(
    weights: &Weights<'_>,
    requantiser: Option<&Requantiser>,
    range: Range,
    windows: &Windows<'b>,
    sums: &[Net<'b>],
) -> (Net<'b>, Vec<Net<'b>>) {
    let (b, folding) = (windows.start.builder(), weights.folding);
    let lookup = b.pipeline().lookup_cycles;
    b.stage(FOLD_STARTS);
    let [start, emit] = [windows.start, windows.claim].map(|flag| flag.flag_until(sums[0].cycle() - lookup - 1));
    b.module("accumulator", "accumulator", "Adds up the folds of each filter, and requantises the totals.", || {
        let (start, emit) = (b.input("start", start), b.input("emit", emit));
        let bits = folding.transform.sum_range(range).bits();
        let sum = |(column, &sum): (usize, &Net<'b>)| b.input(&format!("sum_{column}"), sum);
        let sums: Vec<_> = sums.iter().enumerate().map(sum).collect();
        let mut parts = sums.clone();
        if folding.array.products.is_paired() {
            b.stage(PAIRING);
            // The first column runs the filter of zeros first, and its own filters after that.
            let shared = sums[0].register_if("zero_filter", start.until(sums[0].cycle()));
            parts[0] = sums[0].later(1);
            parts = b.each("column", parts, |sum| (sum - shared).modulo(bits).register("part"));
        }
        let control = Control::new(folding, start.flag_until(parts[0].cycle() - lookup - 1));
        let mut codes = parts.clone();
        b.each("column", parts.iter().enumerate(), |(index, &part)| {
            codes[weights.lane(index)] = Column { weights, requantiser, range, index }.describe(control, part);
        });
        codes.truncate(folding.shape.filters / folding.shape.output_stack());
        b.stage(OUTPUT);
        let emit = emit.flag_until(align(&mut codes).expect("codes come from a pipeline") - 1);
        (b.output("valid", b.burst("emitting", folding.beats(), emit).active), b.output_bus("codes", &codes, None))
    })
}

struct Column<'a> {
    weights: &'a Weights<'a>,
    requantiser: Option<&'a Requantiser>,
    range: Range,
    index: usize,
}

impl Column<'_> {
    /// The filter at each address of [`Control`]. An address with none borrows another's.
    fn filters(&self) -> Vec<usize> {
        let (shape, beats) = (self.weights.folding.shape, self.weights.folding.beats());
        let pitch = beats.next_power_of_two();
        let filter = |address| self.weights.filter(self.index, address / pitch, address % pitch).unwrap_or(0);
        (0..(shape.groups - 1) * pitch + beats).map(filter).collect()
    }

    /// Where a filter's sums start.
    fn initial(&self, filter: usize) -> Vec<i64> {
        let folding = self.weights.folding;
        let offset = self.requantiser.map_or(0, |requantiser| requantiser.rescale(filter).offset);
        let error = |phase| self.weights.error(filter, phase);
        if folding.transform == Transform::Direct {
            return vec![offset - error(0)];
        }
        // The second sum subtracts by inverting, which takes one too many in each fold.
        let (errors, inversions) = ([0, 1, 2, 3].map(error), folding.phase(2).len() as i64);
        vec![
            2 * offset - errors[0] - errors[1] - errors[2],
            2 * offset - errors[1] + errors[2] - errors[3] + inversions,
        ]
    }

    fn describe<'b>(&self, control: Control<'b>, part: Net<'b>) -> Net<'b> {
        let (b, folding) = (part.builder(), self.weights.folding);
        let scaled = folding.transform.sum_range(self.range);
        let all = Range::of_width(scaled.bits(), false);
        let filters = self.filters();
        let wanted = if b.is_outline() { &filters[..1] } else { &filters };
        let initial: Vec<_> = wanted.iter().map(|&filter| self.initial(filter)).collect();
        let column = |sum: usize| initial.iter().map(|initial| all.wrap(initial[sum])).collect();
        b.stage("Where each filter's total starts: its offset, less the constant error of the array's arithmetic.");
        let address = control.address.until(part.cycle() - b.pipeline().lookup_cycles);
        let requantise = self.requantiser.map(|it| (it, Vec::from_iter(filters.iter().map(|&at| it.rescale(at)))));
        // Loaded shifts share the table, which saves a memory.
        let shifts = requantise.as_ref().filter(|(it, _)| it.room.is_some());
        let shifts = shifts.map(|(it, rescales)| it.extra_shifts(&rescales[..wanted.len()]));
        let (sums, is_loaded) = (initial[0].len(), self.weights.loads_error() || shifts.is_some());
        let (columns, room): (Vec<_>, Vec<_>) = (0..sums).map(|sum| (column(sum), all)).chain(shifts).unzip();
        let mut initial = b.parameters("starts", address, &columns, is_loaded.then_some(&room));
        let extra = initial.drain(sums..).next();

        b.stage("Adds each fold to its filter's total, which waits in a delay line while the other filters pass.");
        let step = control.step.flag_until(part.cycle());
        let registers = b.each("output", &initial, |_| b.register("total", all, None));
        let earlier: Vec<_> = registers.iter().map(|total| **total).collect();
        let earlier = b.delay_line("earlier", &earlier, folding.beats() - 1, step);
        let parts = [part, part ^ control.phase[0].until(part.cycle()).select(-1, 0)];
        let add = |sum: usize| {
            registers[sum].set_if(step, control.first[sum].select(initial[sum], earlier[sum]) + parts[sum])
        };
        let totals: Vec<_> = (0..registers.len()).map(add).collect();
        let total = match totals[..] {
            [first, second] => {
                b.stage("The output side of F(2,3): takes the total that has just ended, and halves it.");
                (control.phase[1].select(second, first).within(scaled) >> 1).register("finished")
            }
            _ => totals[0].within(scaled),
        };
        requantise
            .map_or(total, |(requantiser, rescales)| requantiser.narrow_by(extra, &rescales, control.address, total))
    }
}
