//! What happens to a window before its products are formed, and to their sums after: nothing, or minimal filtering.

use super::{ConvShape, Folding};
use crate::blocks::Axis;
use crate::blocks::window::Windows;
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

/// No choice here changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transform {
    /// A product for each tap.
    Direct,
    /// Minimal filtering along a row, F(2,3): two neighbouring outputs from four products in place of six.
    MinimalRows,
}

/// One operand of a kernel's row: a column of the window, or with minimal filtering the sum or difference of two.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub columns: [usize; 2],
    /// Its weight is the sum of these taps' weights, each times a factor.
    pub taps: [(usize, i64); 3],
}

/// Up to three taps that lie one stride apart, and so slide onto each other's inputs from one output to the next.
#[derive(Clone, Copy, Debug)]
pub struct TapGroup {
    /// Only a group of three has a first tap.
    first: Option<usize>,
    middle: usize,
    last: Option<usize>,
}

impl TapGroup {
    pub fn all(axis: Axis) -> impl Iterator<Item = Self> {
        let gap = if axis.stride.is_multiple_of(axis.dilation) { axis.stride / axis.dilation } else { axis.taps };
        let group = move |tap: usize| match (axis.taps - tap).div_ceil(gap) {
            1 => Self { first: None, middle: tap, last: None },
            2 => Self { first: None, middle: tap, last: Some(tap + gap) },
            _ => Self { first: Some(tap), middle: tap + gap, last: Some(tap + 2 * gap) },
        };
        (0..axis.taps).filter(move |tap| (tap / gap).is_multiple_of(3)).map(group)
    }

    /// The place in the window of an input, where input 1 is the one under the middle tap.
    pub fn place(self, axis: Axis, input: usize) -> usize {
        self.middle * axis.dilation + input * axis.stride - axis.stride
    }

    /// Each tap with its factor, which is zero for a tap that the group lacks.
    pub fn taps(self, factors: [i64; 3]) -> [(usize, i64); 3] {
        let taps = [self.first, Some(self.middle), self.last];
        std::array::from_fn(|at| taps[at].map_or((self.middle, 0), |tap| (tap, factors[at])))
    }

    /// Whether a weight with these factors depends on any of its taps.
    pub fn meets(self, factors: [i64; 3]) -> bool {
        self.taps(factors).iter().any(|&(_, factor)| factor != 0)
    }
}

impl Transform {
    pub const ALL: [Self; 2] = [Self::Direct, Self::MinimalRows];

    pub(super) fn suits(self, shape: ConvShape) -> bool {
        let Axis { taps, outputs, .. } = shape.columns;
        let groups_suit = if shape.stacked { outputs.is_multiple_of(2) } else { shape.groups == 1 };
        self == Self::Direct || groups_suit && taps > 1 && outputs > 1
    }

    /// The outputs that are made together.
    pub(super) fn outputs(self) -> usize {
        match self {
            Self::Direct => 1,
            Self::MinimalRows => 2,
        }
    }

    /// The words of the window that make one word of operands.
    pub(super) fn reads(self) -> usize {
        match self {
            Self::Direct => 1,
            Self::MinimalRows => 2,
        }
    }

    /// The operands for inputs in `input`, which are made unsigned.
    pub(super) fn operand_range(self, input: Range) -> Range {
        Range::new(0, Range::of_width(input.bits(), false).high * self.reads() as i64)
    }

    /// The operand of one phase when every input is zero.
    pub(super) fn zero_operand(self, input: Range, phase: usize) -> i64 {
        let Range { low, high } = input.widened();
        match (self, phase) {
            (Self::Direct, _) => -low,
            (Self::MinimalRows, 1) => -2 * low,
            (Self::MinimalRows, _) => high - low,
        }
    }

    /// What becomes of weights in `range`, at worst.
    pub(super) fn weight_range(self, range @ Range { low, high }: Range) -> Range {
        match self {
            Self::Direct => range,
            Self::MinimalRows => Range::new(2 * low + low.min(-high), 2 * high + high.max(-low)),
        }
    }

    /// What becomes of sums in `range`. Minimal filtering doubles them, to keep its weights whole.
    pub(super) fn sum_range(self, range: Range) -> Range {
        match self {
            Self::Direct => range,
            Self::MinimalRows => Range::new(2 * range.low, 2 * range.high),
        }
    }

    /// The terms of each phase. Direct convolution has one phase; F(2,3) has one for each of its four products.
    pub(super) fn phases(self, axis: Axis) -> Vec<Vec<Term>> {
        if self == Self::Direct {
            let term = |tap| Term { columns: [tap * axis.dilation; 2], taps: [(tap, 1), (tap, 0), (tap, 0)] };
            return vec![(0..axis.taps).map(term).collect()];
        }
        let phase = |(inputs, factors): ([usize; 2], [i64; 3])| {
            let term =
                |group: TapGroup| Term { columns: inputs.map(|it| group.place(axis, it)), taps: group.taps(factors) };
            TapGroup::all(axis).filter(|group| group.meets(factors)).map(term).collect()
        };
        [([0, 2], [2, 0, 0]), ([1, 2], [1, 1, 1]), ([2, 1], [1, -1, 1]), ([3, 1], [0, 0, 2])].map(phase).into()
    }

    /// The price of the adders for one word of operands.
    pub(super) fn price(self, lanes: usize) -> f64 {
        ((self.reads() - 1) * lanes * 18) as f64
    }
}

/// Makes the codes unsigned. For minimal filtering, adds or subtracts the words of each pair of ports as well.
pub fn operands<'b>(folding: &Folding, input: Range, windows: &Windows<'b>) -> Vec<Net<'b>> {
    let (b, bits) = (windows.start.builder(), input.bits());
    let unsigned = |code: &Net<'b>| code.low_bits(bits) ^ -input.widened().low;
    let codes: Vec<Vec<_>> = windows.ports.iter().map(|word| word.iter().map(unsigned).collect()).collect();
    let all = Range::of_width(bits, false);
    if folding.transform == Transform::Direct {
        return codes.concat().iter().map(|code| code.within(all)).collect();
    }
    b.stage("The input side of F(2,3): the sum or the difference of two columns, by the fold's phase.");
    let start = windows.start.flag_until(windows.ports[0][0].cycle() - 1);
    let fold = b.counter("fold", folding.folds(), start).value;
    let invert = fold.among(folding.phase(1)).register_if("adds", start).select(0, all.high);
    let combine = |(&first, &second): (&Net<'b>, &Net<'b>)| {
        (first + (second ^ invert)).within(folding.transform.operand_range(input)).register("operand")
    };
    b.each("word", codes.chunks(2), |pair| b.each("lane", pair[0].iter().zip(&pair[1]), combine)).concat()
}
