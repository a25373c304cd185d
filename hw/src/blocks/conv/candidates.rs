//! The arrays that compute a convolution within a number of cycles.

use super::{Array, Conv, ConvShape, Folding, Products, Transform, accumulator, array, weights};
use crate::blocks::sizes::{gcd, part_sizes};
use crate::blocks::{Candidate, Goal, MultiplierUse, wants_dsp};
use crate::circuit::Range;

/// The widest word of a dense layer, unless a part of its input is wider.
const DENSE_LANES: usize = 16;

/// For each transform, kind of product, number of columns and number of lanes: the array with the fewest rows.
pub fn all(conv: &Conv, input: Range, goal: Goal) -> Vec<Candidate<'_>> {
    let (shape, is_loaded) = (conv.shape, conv.room.is_some());
    let (filters, lanes, mut candidates) = (shape.filters / shape.groups, lanes(shape, goal), Vec::new());
    // The blocks around a stacked conv depend on its transform.
    let is_open =
        |&transform: &Transform| if shape.stacked { transform == conv.transform } else { transform.suits(shape) };
    let is_free = !shape.groups_share_pixels();
    for transform in Transform::ALL.into_iter().filter(is_open) {
        let mut folding = Folding::new(shape, transform, Array::SMALLEST);
        let ranges @ [operand, weights] = [transform.operand_range(input), transform.weight_range(goal.weights)];
        for products in Products::ALL {
            let Some(one) = products.multiplier(operand, weights, wants_dsp(goal.weights), goal.prices) else {
                continue;
            };
            let slots = filters + if is_free { products.zero_filters() } else { 0 };
            for columns in part_sizes(slots).filter(|&columns| is_free || filters.is_multiple_of(columns)) {
                for &lanes in &lanes {
                    folding.array = Array { columns, lanes, products, ..Array::SMALLEST };
                    let Some(array) = fit_rows(&mut folding, goal.cycles) else { continue };
                    let build = move || Conv { transform, array, ..conv.clone() };
                    let candidate = Candidate::new(lanes, price(&folding, input, ranges, is_loaded, goal), build);
                    candidates.push(Candidate { multipliers: multipliers(&folding, one, is_loaded), ..candidate });
                }
            }
        }
    }
    candidates
}

/// The widths of word that are worth trying, and bring a frame in on time.
fn lanes(shape: ConvShape, goal: Goal) -> Vec<usize> {
    let channels = shape.channels / shape.groups;
    let mut lanes: Vec<_> =
        part_sizes(channels).filter(|&lanes| !shape.groups_share_pixels() || channels.is_multiple_of(lanes)).collect();
    if shape.is_dense() {
        lanes.extend((1..channels.min(DENSE_LANES)).filter(|lanes| !part_sizes(channels).any(|it| it == *lanes)));
    }
    lanes.retain(|&lanes| {
        shape.rows.input * shape.columns.input * shape.groups.max(shape.stack()) * channels.div_ceil(lanes)
            <= goal.cycles
    });
    lanes
}

/// Gives the array the fewest rows that keep the rate, and then the narrowest feed.
fn fit_rows(folding: &mut Folding, cycles: usize) -> Option<Array> {
    let (lanes, operands) = (folding.array.lanes, folding.array.products.operands());
    let per_sum = cycles / folding.sums();
    let most_folds = per_sum / folding.slots();
    if most_folds < folding.fewest_folds() {
        return None;
    }
    // A whole number of words fills a whole number of multipliers.
    let (row_step, word_step) = (lanes / gcd(lanes, operands), operands / gcd(lanes, operands));
    folding.array.rows = folding.phase_words().sum::<usize>().div_ceil(most_folds * word_step) * row_step;
    while folding.folds() > most_folds {
        folding.array.rows += row_step;
    }
    folding.array.words = (folding.array.rows / row_step).div_ceil(per_sum / folding.folds()) * word_step;
    Some(folding.array)
}

/// The sum of what each part asks. `ranges` are those of the transformed operands and weights.
fn price(folding: &Folding, input: Range, ranges: [Range; 2], is_loaded: bool, Goal { prices, sums, .. }: Goal) -> f64 {
    folding.window_price(prices, input.bits() as usize)
        + folding.array.words as f64 * folding.transform.price(folding.array.lanes)
        + weights::price(folding, ranges[1], is_loaded, prices)
        + array::price(folding, ranges, sums.bits() as usize, prices)
        + accumulator::price(folding, sums.bits() as usize, prices)
}

/// The array's multipliers, each of which is like `one`.
fn multipliers(folding: &Folding, one: MultiplierUse, is_loaded: bool) -> MultiplierUse {
    let array = folding.array;
    // Constant weights leave only a few adders, which synthesis would not keep in a DSP block.
    let constant = !is_loaded
        && array.products == Products::Single
        && folding.folds() * folding.shape.groups * folding.slots() == 1;
    MultiplierUse {
        count: array.multipliers(),
        batch: array.columns,
        may_use_dsp: one.may_use_dsp && !constant,
        logic_cells: one.logic_cells.map(|cells| if constant { cells / 3.0 } else { cells }),
    }
}
