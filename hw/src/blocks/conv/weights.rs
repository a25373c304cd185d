//! The weight source: a ROM or a loaded table for each processing element, with the weights as its multipliers meet them, and the constant
//! error that the array's arithmetic leaves in each sum.

use super::Folding;
use crate::blocks::multiplier::{Multiplier, Multipliers};
use crate::blocks::{Prices, WindowRoom};
use crate::circuit::{Net, Range};

pub struct Weights<'a> {
    pub folding: &'a Folding,
    multipliers: Multipliers,
    /// Holds zero and every weight.
    pub range: Range,
    pub operand: Range,
    is_loaded: bool,
    input: Range,
    /// By filter, fold and the operand's place in its column.
    values: Vec<i32>,
    operands: usize,
    folds: usize,
}

/// The price of the memories, for transformed weights in `range`.
pub fn price(folding: &Folding, range: Range, is_loaded: bool, prices: Prices) -> f64 {
    let (array, depth) = (folding.array, folding.folds() * folding.shape.groups * folding.slots());
    let width = array.element_size() * array.products.operands() * range.bits() as usize;
    (array.columns * array.elements()) as f64
        * if is_loaded { prices.table(depth, width) } else { prices.memory(depth, width, true) }
}

impl<'a> Weights<'a> {
    pub fn new(folding: &'a Folding, weights: &[i16], room: Option<WindowRoom>, input: Range) -> Self {
        let (shape, lanes) = (folding.shape, folding.array.lanes);
        let (channels, operands) = (shape.channels / shape.groups, folding.words_per_fold() * lanes);
        let folds = folding.fold_words();
        let mut values = vec![0; shape.filters * folds.len() * operands];
        for (filter, values) in
            weights.chunks(weights.len() / shape.filters).zip(values.chunks_mut(folds.len() * operands))
        {
            for ((_, words), values) in folds.iter().zip(values.chunks_mut(operands)) {
                for (word, values) in words.iter().zip(values.chunks_mut(lanes)) {
                    for (channel, value) in (word.word * lanes..channels).zip(values) {
                        let weight = |tap: usize| filter[(word.row * shape.columns.taps + tap) * channels + channel];
                        *value =
                            word.term.taps.iter().map(|&(tap, factor)| i32::from(weight(tap)) * factor as i32).sum();
                    }
                }
            }
        }
        let own = || Range::spanning(values.iter().map(|&value| value.into()).chain([0]));
        let range = room.map_or_else(own, |room| folding.transform.weight_range(room.weights));
        let operand = folding.transform.operand_range(input);
        Self {
            folding,
            operand,
            multipliers: Multipliers {
                in_dsp: folding.array.dsp_rows,
                digits: folding.array.products.digits(operand, range),
            },
            range,
            is_loaded: room.is_some(),
            input,
            values,
            operands,
            folds: folds.len(),
        }
    }

    /// The output lane that a column serves. In a paired array the first column starts with the zero filter, and so
    /// takes the last lane, which has the fewest filters.
    pub fn lane(&self, column: usize) -> usize {
        let array = self.folding.array;
        (column + array.columns - array.products.zero_filters()) % array.columns
    }

    /// The filter of a column's output beat.
    pub fn filter(&self, column: usize, group: usize, beat: usize) -> Option<usize> {
        let filters = self.folding.shape.filters / self.folding.shape.groups;
        Some(beat * self.folding.array.columns + self.lane(column))
            .filter(|&it| it < filters)
            .map(|it| group * filters + it)
    }

    /// A row is of one kind throughout, or the zero filter would not cancel its error.
    pub fn multiplier(&self, row: usize) -> Multiplier {
        self.multipliers.get(row)
    }

    /// What a multiplier's weights are stored with. Paired weights are made unsigned.
    pub fn bias(&self, multiplier: Multiplier) -> i64 {
        if self.folding.array.products.is_paired() { -self.range.low } else { multiplier.bias() }
    }

    fn fold(&self, filter: usize, fold: usize) -> &[i32] {
        &self.values[(filter * self.folds + fold) * self.operands..][..self.operands]
    }

    /// The weights for some operands of one column, in `cycle`. `address` counts through groups, folds and slots.
    pub fn fetch<'b>(
        &self,
        name: &str,
        address: Net<'b>,
        operands: std::ops::Range<usize>,
        column: usize,
        cycle: usize,
    ) -> Vec<Net<'b>> {
        let b = address.builder();
        let stored = |operand| if b.is_outline() { vec![0] } else { self.stored(operand, column) };
        let room =
            |operand| self.range.moved(self.bias(self.multiplier(operand / self.folding.array.products.operands())));
        let room = self.is_loaded.then(|| Vec::from_iter(operands.clone().map(room)));
        let address = address.until(cycle - b.pipeline().lookup_cycles);
        b.parameters(name, address, &Vec::from_iter(operands.map(stored)), room.as_deref())
    }

    /// The stored weights for one operand of one column, by group, fold and slot.
    fn stored(&self, operand: usize, column: usize) -> Vec<i64> {
        let (shape, array, slots) = (self.folding.shape, self.folding.array, self.folding.slots());
        let bias = self.bias(self.multiplier(operand / array.products.operands()));
        let zero_slots = usize::from(array.products.is_paired() && column == 0);
        let mut stored = Vec::with_capacity(shape.groups * self.folds * slots);
        for group in 0..shape.groups {
            let filters: Vec<_> =
                (0..slots).map(|slot| self.filter(column, group, slot.checked_sub(zero_slots)?)).collect();
            for fold in 0..self.folds {
                stored.extend(filters.iter().map(|it| bias + it.map_or(0, |it| self.fold(it, fold)[operand].into())));
            }
        }
        stored
    }

    /// Whether the [error](Self::error) depends on weights that are loaded.
    pub fn loads_error(&self) -> bool {
        let (array, transform) = (self.folding.array, self.folding.transform);
        self.is_loaded && (array.products.is_paired() || transform.zero_operand(self.input, 0) != 0)
    }

    /// What a column gives over one phase of a filter, less the zero filter's result, when every input is zero.
    pub fn error(&self, filter: usize, phase: usize) -> i64 {
        let (array, operand) = (self.folding.array, self.folding.transform.zero_operand(self.input, phase));
        let bias = -self.range.low;
        let mut error = 0;
        for weights in self.folding.phase(phase).map(|fold| self.fold(filter, fold)) {
            error += operand * weights.iter().map(|&weight| i64::from(weight)).sum::<i64>();
            if array.products.is_paired() {
                for (index, pair) in weights.chunks(2).enumerate() {
                    let right = bias - self.multiplier(index / array.products.pairs()).bias();
                    error += (bias + i64::from(pair[1])) * (right + i64::from(pair[0])) - bias * right;
                }
            }
        }
        error
    }
}
