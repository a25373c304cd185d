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

impl Transform {
    pub const ALL: [Self; 2] = [Self::Direct, Self::MinimalRows];

    pub(super) fn suits(self, shape: ConvShape) -> bool {
        self == Self::Direct || shape.groups == 1 && shape.columns.taps > 1 && shape.columns.outputs > 1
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
        // Taps one stride apart slide onto each other's inputs from one output to the next.
        let gap = if axis.stride.is_multiple_of(axis.dilation) { axis.stride / axis.dilation } else { axis.taps };
        let mut phases = vec![Vec::new(); 4];
        for first in (0..axis.taps).filter(|tap| (tap / gap).is_multiple_of(3)) {
            let count = (axis.taps - first).div_ceil(gap).min(3);
            let middle = if count == 1 { first } else { first + gap };
            let (has_first, has_last) = (i64::from(count > 1), i64::from(count > 2));
            let last = if count > 2 { middle + gap } else { middle };
            let column = |index: usize| middle * axis.dilation + index * axis.stride - axis.stride;
            let mut add = |phase: usize, [a, b]: [usize; 2], factors: [i64; 3]| {
                let taps = [(first, factors[0] * has_first), (middle, factors[1]), (last, factors[2] * has_last)];
                if taps.iter().any(|&(_, factor)| factor != 0) {
                    phases[phase].push(Term { columns: [column(a), column(b)], taps });
                }
            };
            add(0, [0, 2], [2, 0, 0]);
            add(1, [1, 2], [1, 1, 1]);
            add(2, [2, 1], [1, -1, 1]);
            add(3, [3, 1], [0, 0, 2]);
        }
        phases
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
