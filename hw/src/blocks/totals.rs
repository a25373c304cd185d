//! The end of a block that adds up a window in several steps: a running total in each lane, and its requantiser.

use super::multiplier::Partial;
use super::{Requantiser, Stream};
use crate::circuit::{Net, Range};

pub const STEPS: &str =
    "Follows each window down the pipeline, to fetch its weights and mark its first and last steps.";

pub struct Totals<'a> {
    pub requantiser: Option<&'a Requantiser>,
    pub output: Stream,
    /// Holds each result, with any offset, before it is requantised.
    pub range: Range,
    pub steps: usize,
    /// Divides each total exactly: a power of two, or -3 times one.
    pub divisor: i64,
}

impl Totals<'_> {
    /// Each lane's code, from its sum in each step. `start` marks a window's first step.
    pub fn describe<'b>(&self, sums: &[Partial<'b>], start: Net<'b>, last_step: Net<'b>) -> Vec<Net<'b>> {
        let (b, output) = (start.builder(), self.output);
        let kept = if self.divisor == 1 { self.range } else { Range::of_width(self.bits(), false) };
        // Lanes of DSP blocks and of logic differ in their cycles.
        let cycle = sums.iter().map(|sum| sum.value.cycle()).fold(0, usize::max);
        b.stage(STEPS);
        let first_step = start.flag_until(cycle - b.pipeline().lookup_cycles);
        let counted = [("offset", first_step), ("shift", last_step.flag_until(first_step.cycle() + 1))];
        let addresses = self.requantiser.map(|it| counted.map(|(name, due)| it.address(name, output, due)));
        b.each("lane", sums.iter().enumerate(), |(lane, sum)| {
            b.stage("Adds up a window's steps, from any offset that the requantiser has.");
            let (sum, result) = (sum.until(cycle), b.register("result", kept, None));
            let requantise = self.requantiser.zip(addresses).map(|(it, at)| (it, it.lane(output, lane), at));
            let offset = requantise.as_ref().map_or(b.constant(0), |(it, rescales, [address, _])| {
                let room = it.room.map(|_| kept.widened());
                let offsets = rescales.iter().map(|rescale| rescale.offset * self.divisor);
                let offsets = offsets.map(|offset| room.map_or(offset, |room| room.wrap(offset)));
                b.parameters_for(sum.value, ("offsets", *address), offsets.collect(), room)
            });
            let earlier = if self.steps == 1 { offset } else { first_step.until(cycle).select(offset, *result) };
            let result = self.divide(result.set(sum.add_to(earlier)));
            requantise.map_or(result, |(it, rescales, [_, address])| it.narrow(&rescales, address, result))
        })
    }

    /// Totals are kept modulo two to the power of this.
    pub fn bits(&self) -> u32 {
        self.range.bits() + self.divisor.trailing_zeros()
    }

    fn divide<'b>(&self, total: Net<'b>) -> Net<'b> {
        let (mut value, bits) = (total >> self.divisor.trailing_zeros(), self.range.bits());
        if self.divisor < 0 {
            total
                .builder()
                .stage("Divides by -3 exactly: modulo a power of two, that multiplies by 5, 17, 257 and so on.");
            for shift in [2, 4, 8, 16, 32].into_iter().filter(|&shift| shift < bits) {
                let upper = ((value >> shift) + value.low_bits(bits - shift)).low_bits(bits - shift);
                value = upper.join(value.low_bits(shift), shift).register(&format!("quotient{shift}"));
            }
        }
        value.within(self.range)
    }
}
