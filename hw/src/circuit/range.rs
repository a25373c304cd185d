//! The values that a net takes, from which its width and sign follow.

use serde::{Deserialize, Serialize};

/// An inclusive range of integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Range {
    pub low: i64,
    pub high: i64,
}

impl Range {
    pub const BIT: Self = Self::new(0, 1);

    pub const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    /// From zero to `count - 1`.
    pub const fn below(count: usize) -> Self {
        Self::new(0, count as i64 - 1)
    }

    /// All values of a width.
    pub const fn of_width(bits: u32, signed: bool) -> Self {
        let low = if signed { -1 << (bits - 1) } else { 0 };
        Self::new(low, low + (i64::MAX >> (63 - bits)))
    }

    /// The smallest range that holds all of `values`, of which there is at least one.
    pub fn spanning(values: impl IntoIterator<Item = i64>) -> Self {
        values.into_iter().map(|value| Self::new(value, value)).reduce(Self::union).expect("a range spans a value")
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// With `offset` added to each value.
    pub fn moved(self, offset: i64) -> Self {
        Self::new(self.low + offset, self.high + offset)
    }

    pub fn holds(self, other: Self) -> bool {
        self.union(other) == self
    }

    pub const fn signed(self) -> bool {
        self.low < 0
    }

    /// The fewest bits that hold the range: at least one.
    pub fn bits(self) -> u32 {
        (64 - self.high.max(!self.low).max(0).leading_zeros() + u32::from(self.signed())).max(1)
    }

    /// All values of this range's width and sign.
    pub fn widened(self) -> Self {
        Self::of_width(self.bits(), self.signed())
    }

    /// What a net of this range's width and sign keeps of `value`.
    pub fn wrap(self, value: i64) -> i64 {
        let spare = 64 - self.bits();
        if self.signed() { value << spare >> spare } else { ((value as u64) << spare >> spare) as i64 }
    }

    /// The only value, if there is just one.
    pub fn constant(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }
}
