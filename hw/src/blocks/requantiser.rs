//! Turns sums into codes: `(sum * multiplier + offset) >> shift`, corrected, saturated, then looked up.
//!
//! This file has the shift and what follows it. Where every multiplier is one, a block starts its sums at the
//! offsets and needs nothing more; otherwise an [`Elementwise`](super::Elementwise) block multiplies first.

use super::Stream;
use super::rule::{Invalid, equals, require};
use crate::circuit::{Net, Range, align};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescale {
    pub multiplier: i64,
    pub offset: i64,
    pub shift: u32,
    /// If the bits that the shift drops amount to less than this, the sum lies on the edge between two codes.
    pub edge: i64,
}

/// Moves some codes by one, which turns rounding down into any other way of rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    /// Takes one from the codes of sums on an edge. Otherwise it adds one to those of all other sums.
    pub on_edge: bool,
    pub codes: Codes,
}

/// The codes that a [`Correction`] applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codes {
    All,
    Odd,
    Even,
    Below(i64),
    From(i64),
}

impl Correction {
    fn apply<'b>(self, code: Net<'b>, on_edge: Net<'b>) -> Net<'b> {
        let applies = match self.codes {
            Codes::All => code.builder().constant(1),
            Codes::Odd => code.bit(0),
            Codes::Even => !code.bit(0),
            Codes::Below(bound) => code.less(bound),
            Codes::From(bound) => !code.less(bound),
        };
        let moves = (applies & if self.on_edge { on_edge } else { !on_edge }).extra_register("moves");
        if self.on_edge { code - moves } else { code + moves }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requantiser {
    /// One for all elements, or one for each channel, or with `by_pixel` one for each pixel.
    pub rescales: Vec<Rescale>,
    pub by_pixel: bool,
    pub correction: Option<Correction>,
    pub saturation: Range,
    /// The output for each saturated value.
    pub table: Option<Vec<i64>>,
    pub output: Range,
}

impl Requantiser {
    /// The same function with the smallest multipliers, and with one for all if they are powers of two.
    pub fn simplified(mut self) -> Self {
        for rescale in &mut self.rescales {
            let spare = rescale.multiplier.trailing_zeros().min(rescale.shift);
            let dropped = rescale.offset & ((1 << spare) - 1);
            *rescale = Rescale {
                multiplier: rescale.multiplier >> spare,
                offset: rescale.offset >> spare,
                shift: rescale.shift - spare,
                edge: (rescale.edge - dropped + (1 << spare) - 1) >> spare,
            };
        }
        if self.rescales.iter().all(|rescale| rescale.multiplier > 0 && rescale.multiplier.count_ones() == 1) {
            let multiplier = self.multipliers().high;
            for rescale in &mut self.rescales {
                let up = multiplier.ilog2() - rescale.multiplier.ilog2();
                let Rescale { offset, shift, edge, .. } = *rescale;
                *rescale = Rescale { multiplier, offset: offset << up, shift: shift + up, edge: edge << up };
            }
        }
        self
    }

    /// For a frame of so many pixels and channels.
    pub(super) fn check(&self, pixels: usize, channels: usize) -> Result<(), Invalid> {
        if self.rescales.len() != 1 {
            equals("the number of rescales", self.rescales.len(), if self.by_pixel { pixels } else { channels })?;
        }
        let (Range { low, high }, output) = (self.saturation, self.output);
        let codes = self.table.as_ref().map_or(Ok(self.saturation), |table| {
            equals("the table's length", table.len(), (high - low + 1) as usize)?;
            Ok(Range::spanning(table.iter().copied()))
        })?;
        require(
            output.holds(codes),
            format_args!("the output must hold the codes from {} to {}", codes.low, codes.high),
        )
    }

    /// For a block that cannot multiply.
    pub(super) fn check_shift_only(&self, pixels: usize, channels: usize) -> Result<(), Invalid> {
        self.check(pixels, channels)?;
        require(self.left_shift() == Some(0), "the requantiser's multipliers must all be 1")
    }

    /// For one that cannot count pixels either.
    pub(super) fn check_by_channel(&self, channels: usize) -> Result<(), Invalid> {
        require(!self.by_pixel, "the requantiser must go by channel")?;
        self.check_shift_only(1, channels)
    }

    pub fn multipliers(&self) -> Range {
        Range::spanning(self.rescales.iter().map(|rescale| rescale.multiplier))
    }

    /// The left shift that stands in for all multipliers, if there is one.
    pub fn left_shift(&self) -> Option<u32> {
        self.multipliers()
            .constant()
            .filter(|multiplier| *multiplier > 0 && multiplier.count_ones() == 1)
            .map(i64::ilog2)
    }

    pub fn rescale(&self, index: usize) -> Rescale {
        self.rescales[index % self.rescales.len()]
    }

    /// Counts the beats of `stream`, on each `step`, as the address of [`Self::lane`].
    pub fn address<'b>(&self, name: &str, stream: Stream, step: Net<'b>) -> Net<'b> {
        let count = |what: &str, count, step: Net<'b>| step.builder().counter(&format!("{name}_{what}"), count, step);
        let beat = count("beat", stream.beats_per_pixel(), step);
        if self.by_pixel {
            count("pixel", stream.pixels / stream.pixels_per_beat(), step & beat.last).value
        } else {
            beat.value
        }
    }

    /// The rescale that one lane of `stream` applies at each address.
    pub fn lane(&self, stream: Stream, lane: usize) -> Vec<Rescale> {
        if self.by_pixel {
            let pixels = (lane / stream.channels..stream.pixels).step_by(stream.pixels_per_beat());
            return pixels.map(|pixel| self.rescale(pixel)).collect();
        }
        (0..stream.beats_per_pixel())
            .map(|beat| self.rescale((beat * stream.lanes + lane % stream.channels).min(stream.channels - 1)))
            .collect()
    }

    fn shifts(&self) -> Range {
        Range::spanning(self.rescales.iter().map(|rescale| rescale.shift.into()))
    }

    /// Each stage of the shifter chooses among four.
    fn shifter_stages(&self) -> u32 {
        (64 - (self.shifts().high - self.shifts().low).leading_zeros()).div_ceil(2)
    }

    /// The code of a sum that is multiplied and offset. `address` comes early enough for a lookup.
    pub fn narrow<'b>(&self, lane: &[Rescale], address: Net<'b>, sum: Net<'b>) -> Net<'b> {
        let (b, least) = (sum.builder(), self.shifts().low as u32);
        b.stage("Requantises: shifts each sum right, rounds and saturates it, and looks up any activation.");
        let lookup = |name: &str, field: &dyn Fn(&Rescale) -> i64| {
            b.lookup_for(sum, name, address, lane.iter().map(field).collect())
        };
        let extra = lookup("shifts", &|rescale| (rescale.shift - least).into());
        // With every value of its width allowed for, even a spare lane saturates.
        let mut value = sum.within(sum.range().widened()) >> least;
        for stage in 0..self.shifter_stages() {
            let digit = (extra >> (2 * stage)).low_bits(2).named(&format!("shift_digit{stage}"));
            let choices = [0, 1, 2, 3].map(|digit: u32| value >> (digit << (2 * stage)).min(63));
            value = digit.choose(&choices).register(&format!("shifted{stage}"));
        }
        if let Some(correction) = self.correction {
            let dropped = sum.low_bits(self.shifts().high.max(1) as u32) & lookup("masks", &|it| (1 << it.shift) - 1);
            let mut nets = [value, dropped.less(lookup("edges", &|rescale| rescale.edge)).register("on_edge")];
            align(&mut nets);
            value = correction.apply(nets[0], nets[1]).register("rounded");
        }
        let Range { low, high } = self.saturation;
        let (below, above) = (value.less(low).extra_register("below"), (!value.less(high + 1)).extra_register("above"));
        let code = below.select(low, above.select(high, value.within(self.saturation).named("in_range")));
        let code = code.within(self.saturation).register("code");
        let Some(table) = &self.table else { return code.within(self.output) };
        let bits = self.saturation.bits();
        let entry = |address: i64| table[(self.saturation.wrap(address).clamp(low, high) - low) as usize];
        b.lookup("activation", code.low_bits(bits), &[(0..1 << bits).map(entry).collect()])[0].within(self.output)
    }
}

/// The range of a sum of `weights` times values in `input`.
pub fn dot_range(weights: impl IntoIterator<Item = i64>, input: Range) -> Range {
    weights.into_iter().fold(Range::new(0, 0), |sum, weight| {
        let (a, b) = (weight * input.low, weight * input.high);
        Range::new(sum.low + a.min(b), sum.high + a.max(b))
    })
}

/// The range of sums that start at the offsets of `requantiser`, given the range of each channel's sum from zero.
pub fn offset_range(requantiser: Option<&Requantiser>, sums: impl IntoIterator<Item = Range>) -> Range {
    let all_offsets =
        requantiser.filter(|it| it.by_pixel).map(|it| Range::spanning(it.rescales.iter().map(|it| it.offset)));
    let offset = |(channel, sum): (usize, Range)| {
        let own = requantiser.map_or(0, |requantiser| requantiser.rescale(channel).offset);
        let offsets = all_offsets.unwrap_or(Range::new(own, own));
        Range::new(sum.low + offsets.low, sum.high + offsets.high)
    };
    sums.into_iter().enumerate().map(offset).fold(Range::BIT, Range::union)
}
