//! How one multiplier of the array forms its products.

use crate::blocks::multiplier::{Multiplier, Partial, digits_for};
use crate::blocks::{MultiplierUse, Prices};
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

/// No choice here changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Products {
    /// An operand times its weight.
    Single,
    /// Two products from each multiplication, by Winograd's inner product, for one more slot.
    Paired,
    /// Two such pairs side by side in one DSP block.
    Packed,
}

impl Products {
    pub const ALL: [Self; 3] = [Self::Single, Self::Paired, Self::Packed];

    /// The pairs that share one multiplier.
    pub(super) fn pairs(self) -> usize {
        match self {
            Self::Single => 0,
            Self::Paired => 1,
            Self::Packed => 2,
        }
    }

    /// The operands that one multiplier takes in a cycle.
    pub fn operands(self) -> usize {
        (2 * self.pairs()).max(1)
    }

    pub(super) fn is_paired(self) -> bool {
        self.pairs() > 0
    }

    /// Pairs need a filter of zeros beside the others, whose sum cancels the terms that are not wanted.
    pub(super) fn zero_filters(self) -> usize {
        self.is_paired().into()
    }

    /// The ranges of the two factors of one multiplication, before packing.
    fn factors(self, operand: Range, weights: Range) -> [Range; 2] {
        if self.is_paired() {
            [Range::new(0, operand.high + weights.high - weights.low); 2]
        } else {
            [operand, weights]
        }
    }

    /// The base-4 digits of a multiplier in logic.
    pub(super) fn digits(self, operand: Range, weights: Range) -> u32 {
        let [_, right] = self.factors(operand, weights);
        // A paired factor needs no bias of its own: the zero filter cancels it.
        if self.is_paired() { right.bits().div_ceil(2) } else { digits_for(right) }
    }

    /// The bits from one packed factor to the next: the sum of the wanted products fits between them.
    fn pitch(self, factor: Range) -> u32 {
        Range::new(0, factor.high * factor.high * self.pairs() as i64).bits()
    }

    /// One such multiplier, if it can be built as one.
    pub(super) fn multiplier(
        self,
        operand: Range,
        weights: Range,
        dsp_wanted: bool,
        prices: Prices,
    ) -> Option<MultiplierUse> {
        let (factors, digits) = (self.factors(operand, weights), self.digits(operand, weights));
        if self != Self::Packed {
            return Some(prices.multiplier_use(1, factors, digits, dsp_wanted)).filter(|one| one.count == 1);
        }
        let packed = factors.map(|factor| Range::of_width((factor.bits() + self.pitch(factor)).min(62), false));
        let one = prices.multiplier_use(1, packed, digits, dsp_wanted);
        one.may_use_dsp.then_some(MultiplierUse { logic_cells: None, ..one })
    }

    /// The price of the adders and registers around one multiplier.
    pub(super) fn price(self, operand: Range, weights: Range, prices: Prices) -> f64 {
        let factor = self.factors(operand, weights)[0].bits() as usize;
        (2 * self.pairs() * (factor + 1) + factor + 12) as f64 + prices.flip_flops((4 * self.operands() + 4) * factor)
    }

    /// The terms of one multiplier's products, for operands and weights of these ranges.
    pub(super) fn describe<'b>(
        self,
        [operand, weight]: [Range; 2],
        kind: Multiplier,
        held: &[Net<'b>],
        stored: &[Net<'b>],
    ) -> Vec<Partial<'b>> {
        if self == Self::Single {
            return kind.product(held[0], stored[0]);
        }
        let [factor, _] = self.factors(operand, weight);
        let pitch = self.pitch(factor);
        held[0].builder().stage("Winograd's inner product: each operand is added to the other's weight of its pair.");
        let cross = |place: usize| (held[place] + stored[place ^ 1]).within(factor).register(&format!("factor{place}"));
        let pack = |high: Net<'b>, low| high.join(low, pitch);
        // With the pairs in opposite orders, the products of like pairs all land in the middle field.
        let left = (0..held.len()).step_by(2).map(cross).reduce(pack);
        let right = (1..held.len()).step_by(2).rev().map(cross).reduce(pack);
        let (left, right) = left.zip(right).expect("a multiplier has a pair");
        let middle = |product: Partial<'b>| match self.pairs() as u32 - 1 {
            0 => product,
            below => product.field(pitch * below, pitch),
        };
        kind.product(left, right).into_iter().map(middle).collect()
    }
}
