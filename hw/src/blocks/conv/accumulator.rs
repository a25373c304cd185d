//! Below the array: adds up the folds of each filter, and requantises.
//!
//! Sums are kept modulo a power of two that just holds the true result. Each starts from the requantiser's offset,
//! less the constant error of the array's arithmetic.

use super::Folding;
use super::weights::Weights;
use crate::blocks::Requantiser;
use crate::circuit::{LOOKUP_CYCLES, Net, Range};

/// How long before the first column's first sum a fold is announced.
pub const LEAD_CYCLES: usize = 1 + LOOKUP_CYCLES;

const PAIRING: &str = "The filter of zeros gives the part of a paired sum that all filters share, which is taken off.";
const OUTPUT: &str = "Holds each column back until the last has finished, and marks the output's beats.";

/// Minimal filtering doubles the sums, to keep its weights whole.
pub fn scaled(folding: &Folding, sums: Range) -> Range {
    if folding.array.minimal_filtering { Range::new(2 * sums.low, 2 * sums.high) } else { sums }
}

/// How long after the first column's first sum a column has its first filter's.
fn skew(folding: &Folding, column: usize) -> usize {
    column.max(folding.array.paired.into())
}

/// From a column's sum to its accumulator's input.
fn intake_cycles(folding: &Folding) -> usize {
    usize::from(folding.array.paired)
}

/// From an accumulator's input to the finished sum.
fn total_cycles(folding: &Folding) -> usize {
    1 + usize::from(folding.array.minimal_filtering)
}

/// From the first column's first sum to the first output beat.
pub fn cycles(folding: &Folding, requantiser: Option<&Requantiser>) -> usize {
    let last_column = skew(folding, folding.array.columns - 1);
    last_column + intake_cycles(folding) + total_cycles(folding) + requantiser.map_or(0, Requantiser::cycles)
}

/// What a column needs to know, [`LOOKUP_CYCLES`] before a sum reaches its accumulator.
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
    /// For a fold that is announced `lead` cycles too early for the first column.
    fn new(folding: &Folding, start: Net<'b>, lead: usize) -> Self {
        let b = start.builder();
        b.stage("Counts the beats, folds and groups as their sums arrive, and marks the folds that start a total.");
        let start = start.delay_flag("fold_starts", lead);
        let beat = b.burst("adding", folding.beats(), start);
        let fold = b.counter("fold", folding.folds(), start);
        let group =
            b.counter("group", folding.shape.groups, start & fold.last).value.register_if("current_group", start);
        let during = |name: &str, folds| fold.value.among(folds).register_if(name, start);
        let second = folding.phase(1).start;
        Self {
            step: beat.active,
            address: group.join(beat.step.value, folding.beats().next_power_of_two().ilog2()),
            first: [during("first_fold", 0..1), during("second_starts", second..second + 1)],
            phase: [during("subtracts", folding.phase(2)), during("second_ends", folding.phase(3))],
        }
    }

    /// `when` ends the names of its registers.
    fn delay(self, when: &str, cycles: usize) -> Self {
        let delay = |name: &str, net: Net<'b>| net.delay(&format!("{name}_{when}"), cycles);
        Self {
            step: self.step.delay_flag(&format!("step_{when}"), cycles),
            address: delay("address", self.address),
            first: [delay("first_fold", self.first[0]), delay("second_starts", self.first[1])],
            phase: [delay("subtracts", self.phase[0]), delay("second_ends", self.phase[1])],
        }
    }
}

/// Returns the output beats, and when they are valid. `start` announces each fold, and `emit` those that end a sum.
pub fn describe<'b>(
    weights: &Weights<'_>,
    requantiser: Option<&Requantiser>,
    range: Range,
    [start, emit]: [Net<'b>; 2],
    sums: &[Net<'b>],
) -> (Net<'b>, Vec<Net<'b>>) {
    let (b, folding) = (start.builder(), weights.folding);
    b.module("accumulator", "accumulator", "Adds up the folds of each filter, and requantises the totals.", || {
        let (start, emit) = (b.input("start", start), b.input("emit", emit));
        let bits = scaled(folding, range).bits();
        let sum = |(column, &sum): (usize, &Net<'b>)| b.input(&format!("sum_{column}"), sum);
        let sums: Vec<_> = sums.iter().enumerate().map(sum).collect();
        b.stage(PAIRING);
        let mut zero_filter = sums[0].register_if("zero_filter", start.delay("zero_filter_due", LEAD_CYCLES));
        let mut control = Control::new(folding, start, skew(folding, 0) + intake_cycles(folding));
        let mut codes = sums.clone();
        b.each("column", sums.iter().enumerate(), |(column, &sum)| {
            let step = skew(folding, column) - skew(folding, column.saturating_sub(1));
            b.stage("Passes the control on to each column, in step with its sums.");
            control = control.delay("early", step);
            b.stage(PAIRING);
            zero_filter = zero_filter.delay("shared_part", step);
            let part = if folding.array.paired { (sum - zero_filter).modulo(bits).register("part") } else { sum };
            let code = Column { weights, requantiser, range, index: column }.describe(control, part);
            b.stage(OUTPUT);
            codes[weights.lane(column)] = code.delay("aligned", skew(folding, sums.len() - 1) - skew(folding, column));
        });
        codes.truncate(folding.shape.filters);
        let emit = emit.delay_flag("emit", LEAD_CYCLES + cycles(folding, requantiser) - 1);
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
        if !folding.array.minimal_filtering {
            return vec![offset - error(0)];
        }
        // The second sum subtracts by inverting, which takes one too many in each fold.
        let (errors, inversions) = ([0, 1, 2, 3].map(error), folding.phase(2).len() as i64);
        vec![
            2 * offset - errors[0] - errors[1] - errors[2],
            2 * offset - errors[1] + errors[2] - errors[3] + inversions,
        ]
    }

    fn describe<'b>(&self, early: Control<'b>, part: Net<'b>) -> Net<'b> {
        let (b, folding) = (part.builder(), self.weights.folding);
        let scaled = scaled(folding, self.range);
        let all = Range::of_width(scaled.bits(), false);
        let filters = self.filters();
        let initial: Vec<_> = filters.iter().map(|&filter| self.initial(filter)).collect();
        let column = |sum: usize| initial.iter().map(|initial| all.wrap(initial[sum])).collect();
        b.stage("Where each filter's total starts: its offset, less the constant error of the array's arithmetic.");
        let initial = b.lookup("starts", early.address, &(0..initial[0].len()).map(column).collect::<Vec<_>>());

        b.stage("Adds each fold to its filter's total, which waits in a delay line while the other filters pass.");
        let control = early.delay("due", LOOKUP_CYCLES);
        let registers = b.each("output", &initial, |_| b.register("total", all, None));
        let totals: Vec<_> = registers.iter().map(|total| **total).collect();
        let earlier = b.delay_line("earlier", &totals, folding.beats() - 1, control.step);
        let parts = [part, part ^ control.phase[0].select(-1, 0)];
        for (sum, register) in registers.iter().enumerate() {
            register.set_if(control.step, control.first[sum].select(initial[sum], earlier[sum]) + parts[sum]);
        }
        let total = match totals[..] {
            [first, second] => {
                b.stage("The output side of F(2,3): takes the total that has just ended, and halves it.");
                (control.phase[1].register("takes_second").select(second, first).within(scaled) >> 1)
                    .register("finished")
            }
            _ => totals[0].within(scaled),
        };
        self.requantiser.map_or(total, |requantiser| {
            let rescales: Vec<_> = filters.iter().map(|&filter| requantiser.rescale(filter)).collect();
            requantiser.narrow(&rescales, early.address.delay("shift_due_address", total_cycles(folding)), total)
        })
    }
}
