//! Turns sums into codes: `(sum * multiplier + offset) >> shift`, corrected, saturated, then looked up.
//!
//! This file has the shift and what follows it. Where every multiplier is one, a block starts its sums at the
//! offsets and needs nothing more; otherwise an [`Elementwise`](super::Elementwise) block multiplies first.

use super::room::within;
use super::rule::{Invalid, equals, require};
use super::{RescaleRoom, Stream};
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
    pub(super) fn apply<'b>(self, code: Net<'b>, on_edge: Net<'b>) -> Net<'b> {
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
    /// With this, its numbers are loaded.
    #[serde(default)]
    pub room: Option<RescaleRoom>,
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
        if let Some(room) = self.room {
            within("a multiplier", self.rescales.iter().map(|it| it.multiplier), room.multipliers)?;
            within("a shift", self.rescales.iter().map(|it| it.shift.into()), room.shifts)?;
            within("an offset", self.rescales.iter().map(|it| it.offset), room.sums)?;
            within("a bound", [low, high], room.codes)?;
        }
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
        let own = || Range::spanning(self.rescales.iter().map(|rescale| rescale.multiplier));
        self.room.map_or_else(own, |room| room.multipliers)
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
        let own = || Range::spanning(self.rescales.iter().map(|rescale| rescale.shift.into()));
        self.room.map_or_else(own, |room| room.shifts)
    }

    /// Each stage of the shifter chooses among four.
    fn shifter_stages(&self) -> u32 {
        (64 - (self.shifts().high - self.shifts().low).leading_zeros()).div_ceil(2)
    }

    /// What a lane shifts by at each address, beyond the least shift, and the range of that.
    pub fn extra_shifts(&self, lane: &[Rescale]) -> (Vec<i64>, Range) {
        let shifts = self.shifts();
        (lane.iter().map(|rescale| i64::from(rescale.shift) - shifts.low).collect(), shifts.moved(-shifts.low))
    }

    /// The code of a sum that is multiplied and offset. `address` comes early enough for a lookup.
    pub fn narrow<'b>(&self, lane: &[Rescale], address: Net<'b>, sum: Net<'b>) -> Net<'b> {
        self.narrow_by(None, lane, address, sum)
    }

    /// The same, for a block that may have looked the [extra shift](Self::extra_shifts) up itself.
    pub fn narrow_by<'b>(&self, extra: Option<Net<'b>>, lane: &[Rescale], address: Net<'b>, sum: Net<'b>) -> Net<'b> {
        let (b, least) = (sum.builder(), self.shifts().low as u32);
        b.stage("Requantises: shifts each sum right, rounds and saturates it, and looks up any activation.");
        let table = |name: &str, (column, room): (Vec<i64>, Range)| {
            b.parameters_for(sum, (name, address), column, self.room.map(|_| room))
        };
        let lookup = |name: &str, most: i64, field: fn(&Rescale) -> i64| {
            table(name, (lane.iter().map(field).collect(), Range::new(0, most)))
        };
        let extra = extra.unwrap_or_else(|| table("shifts", self.extra_shifts(lane)));
        // With every value of its width allowed for, even a spare lane saturates.
        let mut value = sum.within(sum.range().widened()) >> least;
        for stage in 0..self.shifter_stages() {
            let digit = (extra >> (2 * stage)).low_bits(2).named(&format!("shift_digit{stage}"));
            let choices = [0, 1, 2, 3].map(|digit: u32| value >> (digit << (2 * stage)).min(63));
            value = digit.choose(&choices).register(&format!("shifted{stage}"));
        }
        if let Some(correction) = self.correction {
            let step = 1 << self.shifts().high;
            let dropped =
                sum.low_bits(self.shifts().high.max(1) as u32) & lookup("masks", step - 1, |it| (1 << it.shift) - 1);
            let mut nets = [value, dropped.less(lookup("edges", step, |rescale| rescale.edge)).register("on_edge")];
            align(&mut nets);
            value = correction.apply(nets[0], nets[1]).register("rounded");
        }
        self.activate(self.saturate(value).register("code"))
    }

    /// The codes that a sum may saturate to, whatever is loaded.
    fn codes(&self) -> Range {
        self.room.map_or(self.saturation, |room| room.codes)
    }

    pub(super) fn saturate<'b>(&self, value: Net<'b>) -> Net<'b> {
        let Range { low, high } = self.codes();
        let (below, above) = (value.less(low).extra_register("below"), (!value.less(high + 1)).extra_register("above"));
        value.within(self.codes()).named("in_range").forced(above, high).forced(below, low)
    }

    /// The output for a saturated code.
    pub(super) fn activate<'b>(&self, mut code: Net<'b>) -> Net<'b> {
        let (b, all, Range { low, high }) = (code.builder(), self.codes(), self.saturation);
        if self.room.is_some_and(|room| room.loads_low) {
            let low = b.parameter("lowest", low, Some(all));
            code = code.less(low).select(low, code).register("raised");
        }
        if self.room.is_some_and(|room| room.loads_high) {
            let high = b.parameter("highest", high, Some(all));
            code = high.less(code).select(high, code).register("capped");
        }
        let Some(table) = &self.table else { return code.within(self.output) };
        let entry = |address: i64| table[(all.wrap(address).clamp(low, high) - low) as usize];
        let (entries, room) = ([(0..1 << all.bits()).map(entry).collect()], self.room.map(|_| [self.output]));
        b.parameters("activation", code.low_bits(all.bits()), &entries, room.as_ref().map(|it| &it[..]))[0]
            .within(self.output)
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
    if let Some(room) = requantiser.and_then(|it| it.room) {
        return room.sums;
    }
    let all_offsets =
        requantiser.filter(|it| it.by_pixel).map(|it| Range::spanning(it.rescales.iter().map(|it| it.offset)));
    let offset = |(channel, sum): (usize, Range)| {
        let own = requantiser.map_or(0, |requantiser| requantiser.rescale(channel).offset);
        let offsets = all_offsets.unwrap_or(Range::new(own, own));
        Range::new(sum.low + offsets.low, sum.high + offsets.high)
    };
    sums.into_iter().enumerate().map(offset).fold(Range::BIT, Range::union)
}
