//! Adds its input streams element by element, and requantises the sums with any multipliers.

use super::fifo::{Claims, claimed_fifo};
use super::multiplier::{Multiplier, Partial, adder_tree, digit_bias, digit_product, digits_for, tree_cycles};
use super::rule::{Invalid, equals};
use super::stream::all;
use super::{Flow, Pace, Requantiser, Stream};
use crate::circuit::{LOOKUP_CYCLES, Net, Range, Watch};
use serde::{Deserialize, Serialize};

/// From taking a beat to having its sums and their multipliers.
const SUM_CYCLES: usize = 1 + LOOKUP_CYCLES;

/// All inputs have the same lanes. Takes a beat in every cycle unless it multiplies serially.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Elementwise {
    pub requantiser: Requantiser,
    /// Reuses one adder in each lane for every two bits of the multipliers.
    pub serial: bool,
    /// The output beats that may be under way.
    pub queue: usize,
}

#[derive(Clone, Copy)]
enum Scaling {
    Shift(u32),
    Serial { digits: u32 },
    Parallel { digits: u32 },
}

impl Elementwise {
    pub(super) fn check(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let Stream { pixels, channels, .. } = inputs[0];
        inputs.iter().try_for_each(|input| equals("each input's channels", input.channels, channels))?;
        self.requantiser.check(pixels, channels)
    }

    fn scaling(&self) -> Scaling {
        let digits = digits_for(self.requantiser.multipliers());
        match self.requantiser.left_shift() {
            Some(bits) => Scaling::Shift(bits),
            None if self.serial => Scaling::Serial { digits },
            None => Scaling::Parallel { digits },
        }
    }

    pub fn cycles_per_beat(&self) -> usize {
        if let Scaling::Serial { digits } = self.scaling() { digits as usize } else { 1 }
    }

    fn product_cycles(&self) -> usize {
        match self.scaling() {
            Scaling::Shift(_) => 0,
            Scaling::Serial { digits } => digits as usize + 1,
            Scaling::Parallel { digits } => tree_cycles(digits as usize, 0).max(1),
        }
    }

    fn cycles(&self) -> usize {
        SUM_CYCLES + self.product_cycles() + 1 + self.requantiser.cycles()
    }

    pub fn pace(&self, input: Stream) -> Pace {
        Pace::beat_by_beat(input.beats(), self.cycles_per_beat(), self.cycles() + 2 - self.cycles_per_beat())
    }

    pub fn describe<'b>(&self, stream: Stream, inputs: &[Flow<'b>]) -> Flow<'b> {
        let b = inputs[0].valid.builder();
        b.stage("Takes a beat from every input at once, when there is room for the result, and follows it down.");
        let (room, take) = (b.wire(Range::BIT), b.wire(Range::BIT).named("take"));
        let work = b.burst("working", self.cycles_per_beat(), take);
        take.drive(all(b, inputs.iter().map(|input| input.valid)) & room & work.free());
        inputs.iter().for_each(|input| input.ready.drive(take));
        b.watch(Watch::Busy, work.active);
        b.watch(Watch::Blocked, !room);

        let address = self.requantiser.address("input", stream, take).register_if("address", take);
        let offset_address = address.delay("offset_address", self.product_cycles());
        let shift_address = offset_address.register("shift_address");
        let digit = work.step.value.delay("digit", LOOKUP_CYCLES);
        let write = take.delay_flag("valid", self.cycles());
        let lane = |lane: usize| {
            b.stage("Adds the inputs, and looks up the sum's multiplier.");
            let rescales = self.requantiser.lane(stream, lane);
            let terms = b.each("input", inputs, |input| input.data[lane].register_if("term", take));
            let sum = terms.into_iter().fold(b.constant(0), |sum, term| sum + term).delay("sum", LOOKUP_CYCLES);
            let multiplier = |bias: i64| {
                b.lookup("multipliers", address, &[rescales.iter().map(|it| it.multiplier + bias).collect()])[0]
            };
            let product = match self.scaling() {
                Scaling::Shift(bits) => Partial::whole(sum << bits),
                Scaling::Serial { digits } => serial_product(sum, multiplier(digit_bias(digits)), digits, digit),
                Scaling::Parallel { digits } => adder_tree(
                    Multiplier::Logic { digits }.product(sum, multiplier(digit_bias(digits))),
                    self.product_cycles(),
                ),
            };
            b.stage("Adds the offset to the product.");
            let offset = b.lookup("offsets", offset_address, &[rescales.iter().map(|it| it.offset).collect()])[0];
            self.requantiser.narrow(&rescales, shift_address, product.add_to(offset).register("scaled"))
        };
        let codes = b.each("lane", 0..stream.lanes, lane);
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: self.cycles_per_beat() };
        let (has_room, output) = claimed_fifo(claims, take, write, &codes);
        room.drive(has_room);
        output
    }
}

/// Multiplies from the top digit down, one for each `step`. The product stands a cycle after the one after the last.
fn serial_product<'b>(left: Net<'b>, right: Net<'b>, digits: u32, step: Net<'b>) -> Partial<'b> {
    left.builder().stage("Multiplies by one base-4 digit in each cycle, from the top down.");
    let choices: Vec<_> = (0..digits).rev().map(|digit| (right >> (2 * digit)).low_bits(2)).collect();
    let term = digit_product(left, step.choose(&choices)).register("partial");
    let (values, bias) = (left.range(), digit_bias(digits));
    let extremes = [right.range().low - bias, right.range().high - bias];
    let range = Range::spanning(extremes.into_iter().flat_map(|right| [right * values.low, right * values.high]));
    let product = left.builder().register("product", range, None);
    product.set(term.add_to(step.equals(0).register("first_digit").select(0, (*product << 2).modulo(range.bits()))));
    Partial::whole(*product)
}
