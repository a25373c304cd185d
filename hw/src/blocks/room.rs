//! What a block has room for, when its numbers are loaded at run time. Its circuit then follows from these alone.

use super::dot_range;
use super::rule::{Invalid, require};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowRoom {
    /// Holds zero.
    pub weights: Range,
    /// Whether the padding's value is loaded too.
    pub loads_fill: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RescaleRoom {
    /// With one value, the multipliers are not loaded.
    pub multipliers: Range,
    pub shifts: Range,
    /// Holds each offset. In a block that starts its sums at the offsets, it holds those sums.
    pub sums: Range,
    /// All that a saturated value may be.
    pub codes: Range,
    /// Whether the lower and the upper bound are loaded. Otherwise it is that of `codes`.
    pub loads_low: bool,
    pub loads_high: bool,
}

pub(super) fn within(name: &str, values: impl IntoIterator<Item = i64>, room: Range) -> Result<(), Invalid> {
    values.into_iter().try_for_each(|value| {
        let Range { low, high } = room;
        require((low..=high).contains(&value), format_args!("{name} must be from {low} to {high}, not {value}"))
    })
}

impl WindowRoom {
    /// What a sum of so many products may be, whatever the weights.
    pub fn sums(self, terms: usize, input: Range) -> Range {
        let [low, high] = [self.weights.low, self.weights.high].map(|weight| dot_range([weight * terms as i64], input));
        low.union(high)
    }

    pub(super) fn check(room: Option<Self>, weights: &[i16]) -> Result<(), Invalid> {
        room.map_or(Ok(()), |room| within("a weight", weights.iter().map(|&it| it.into()).chain([0]), room.weights))
    }
}
