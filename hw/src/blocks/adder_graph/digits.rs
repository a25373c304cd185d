//! Takes codes a few bits at a time, the lowest first, and adds up what the graph makes of each digit.

use super::levels::{Levels, Word};
use crate::blocks::{Flow, Stream};
use crate::circuit::{Net, Range};

/// How a code is cut up. A signed code is first made unsigned, by adding half its span.
#[derive(Clone, Copy)]
pub struct Digits {
    codes: Range,
    pub steps: usize,
    /// The line buffer holds each code's bits XOR these, so that its padding is all zeros.
    mask: i64,
}

impl Digits {
    pub fn new(codes: Range, steps: usize, padding: Option<i64>) -> Self {
        let base = codes.widened().low;
        Self { codes, steps, mask: padding.map_or(0, |fill| fill - base) }
    }

    pub fn bits(self) -> u32 {
        self.codes.bits().div_ceil(self.steps as u32)
    }

    /// What the graph takes in each step.
    pub fn range(self) -> Range {
        if self.steps == 1 { self.codes } else { Range::of_width(self.bits(), false) }
    }

    /// The code whose digits are all zero.
    pub fn base(self) -> i64 {
        if self.steps == 1 { 0 } else { self.codes.widened().low }
    }

    /// Sends each beat as one for each step. Those follow each other with no gap.
    pub fn serialise<'b>(self, stream: Stream, input: &Flow<'b>) -> (Stream, Flow<'b>) {
        if self.steps == 1 {
            return (stream, input.clone());
        }
        let (b, all) = (input.valid.builder(), Range::of_width(self.codes.bits(), false));
        let flow = b.module("digits", "digits", "Sends each code a few bits at a time, the lowest first.", || {
            let (input, ready) = (input.enter("s_axis", None), b.wire(Range::BIT));
            b.stage("A shift register for each lane, which is loaded as its last digit leaves.");
            let (load, valid) = (b.register("load", Range::BIT, Some(1)), b.register("valid", Range::BIT, Some(0)));
            let has_digit = input.valid | !*load;
            input.ready.drive(ready & *load);
            valid.set_if(ready, has_digit);
            load.set_if(ready & has_digit, b.counter("digit", self.steps, ready & has_digit).last);
            let data = b.each("lane", &input.data, |code| {
                let (rest, code) = (b.register("rest", all, None), code.within(all) ^ (self.mask ^ -self.base()));
                rest.set_if(ready, load.select(code, *rest >> self.bits()));
                rest.low_bits(self.bits())
            });
            Flow { data, valid: *valid, ready }.leave(None)
        });
        (Stream { range: self.range(), ..stream }, flow)
    }

    /// The digits that were stored. `step` counts them.
    pub fn unmask<'b>(self, levels: Levels, stored: &[Net<'b>], step: Net<'b>) -> Vec<Word<'b>> {
        // The wires that fan an input out across the graph take about as long as an adder.
        let words = stored.iter().map(|&net| levels.word(net, usize::from(levels.per_cycle > 1)));
        if self.steps == 1 || self.mask == 0 {
            return words.collect();
        }
        let (b, high) = (step.builder(), self.range().high);
        b.stage("Undoes the mask that made the padding zero.");
        let masks: Vec<_> =
            (0..self.steps as u32).map(|at| b.constant(self.mask >> (at * self.bits()) & high)).collect();
        let mask = levels.word(step.choose(&masks).register("mask").until(levels.first), 0);
        b.each("input", words, |word| levels.apply([word, mask], |[digit, mask]| (digit ^ mask).named("digit")))
    }

    /// `start` plus the `partial` sums of all steps, in the cycle of the last. `continuing` is low in the first. The
    /// result lies in `range`, and so many of its low bits are not wanted.
    pub fn total<'b>(
        self,
        levels: Levels,
        partial: Word<'b>,
        continuing: Net<'b>,
        start: i64,
        range: Range,
        unwanted: u32,
    ) -> Word<'b> {
        let (b, bits, partial) = (continuing.builder(), self.bits(), levels.settled(partial));
        b.stage("Adds up the steps. Each moves the total down by a digit, whose bits are then final.");
        let (mut kept, mut step) = (Range::new(start, start), Range::new(start, start));
        for _ in 1..self.steps {
            step = Range::new((step.low + partial.range().low) >> bits, (step.high + partial.range().high) >> bits);
            kept = kept.union(step);
        }
        let sums = Range::new(kept.low + partial.range().low, kept.high + partial.range().high);
        let total = b.register("total", sums, None);
        let total = total.set(partial + continuing.until(partial.cycle()).select(*total >> bits, start));
        let finished = total.low_bits(bits).named("final_digit");
        let join = |high: Net<'b>, age: usize| {
            let is_wanted = (self.steps - age) as u32 * bits > unwanted;
            let digit = if is_wanted { finished.until(total.cycle() + age) } else { b.constant(0) };
            high.join(digit.at_cycle(total.cycle()), bits)
        };
        let low = if unwanted > 0 { range.low >> unwanted << unwanted } else { range.low };
        levels.registered((1..self.steps).fold(total, join).within(Range::new(low, range.high)))
    }
}
