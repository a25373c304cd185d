//! The product engine: a systolic array. Operands, weight addresses and partial sums pass only between neighbours, through registers.
//!
//! A fold's operands enter at the top left, one element's worth in each cycle, and move down one row in each cycle,
//! so they reach their rows two cycles apart. Partial sums move down at that same pace.

use super::weights::Weights;
use super::{ConvShape, Folding, Products};
use crate::blocks::multiplier::{Multiplier, sum_of_products};
use crate::blocks::rule::{Invalid, at_most, divides, equals, positive, require};
use crate::blocks::{Prices, Stream};
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

const PASSING: &str = "Passes the operands, and the signal to load them, down from row to row.";
pub const FOLD_STARTS: &str = "Delays the start of each fold to match its data.";

/// The size of an array and its arithmetic. No choice here changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array {
    /// The multipliers in each column.
    pub rows: usize,
    /// With groups, this divides a group's filters.
    pub columns: usize,
    /// The channels in a word of the line buffer. It divides a column's operands and, with groups, a group's channels.
    pub lanes: usize,
    /// The words that enter the array in a cycle. Each processing element takes one cycle's worth.
    pub words: usize,
    pub products: Products,
    /// How many of the rows are DSP blocks; the rest are logic.
    pub dsp_rows: usize,
}

impl Array {
    /// One multiplier in logic, which suits any shape on one lane.
    pub const SMALLEST: Self =
        Self { rows: 1, columns: 1, lanes: 1, words: 1, products: Products::Single, dsp_rows: 0 };

    pub(super) fn check(self, shape: ConvShape, input: Stream) -> Result<(), Invalid> {
        let Self { rows, columns, lanes, words, products, dsp_rows } = self;
        positive([("rows", rows), ("columns", columns), ("words", words)])?;
        equals("lanes", lanes, input.lanes)?;
        at_most("dsp_rows", dsp_rows, rows)?;
        require(products != Products::Packed || dsp_rows == rows, "a packed array must be all DSP blocks")?;
        divides(("lanes", lanes), ("a column's operands", rows * products.operands()))?;
        divides(("a multiplier's operands", products.operands()), ("words times lanes", words * lanes))?;
        at_most("words", words, rows * products.operands() / lanes)?;
        at_most("columns", columns, shape.filters / shape.groups + products.zero_filters())?;
        if shape.groups_share_pixels() {
            divides(("columns", columns), ("a group's filters", shape.filters / shape.groups))?;
            divides(("lanes", lanes), ("a group's channels", shape.channels / shape.groups))?;
        }
        Ok(())
    }

    pub fn multipliers(self) -> usize {
        self.rows * self.columns
    }

    /// The multipliers in a processing element; the last of a column may have fewer.
    pub fn element_size(self) -> usize {
        (self.words * self.lanes / self.products.operands()).min(self.rows)
    }

    /// The processing elements in a column.
    pub fn elements(self) -> usize {
        self.rows.div_ceil(self.element_size())
    }
}

/// The price of all but the multipliers themselves.
pub fn price(Folding { array, .. }: &Folding, [operand, weights]: [Range; 2], sum_bits: usize, prices: Prices) -> f64 {
    array.multipliers() as f64 * array.products.price(operand, weights, prices)
        + (array.columns * array.elements()) as f64 * prices.flip_flops(2 * sum_bits + 16)
}

/// Each column's sums modulo `2^bits`, a cycle later for each column. `start` announces each fold.
pub fn describe<'b>(weights: &Weights<'_>, start: Net<'b>, operands: &[Net<'b>], bits: u32) -> Vec<Net<'b>> {
    let (b, folding) = (start.builder(), weights.folding);
    let array = folding.array;
    let doc = format!("A systolic array of {} x {} processing elements.", array.elements(), array.columns);
    b.stage(FOLD_STARTS);
    let start = start.flag_until(operands[0].cycle() - b.pipeline().lookup_cycles);
    b.module("array", "systolic_array", &doc, || {
        let (start, mut feed) = (b.input("start", start), b.input_bus("operands", operands, None));
        b.stage("Steps the weights' address through the slots of each fold.");
        let slots = b.burst("fetching", folding.slots(), start);
        let address =
            b.counter("address", folding.shape.groups * folding.folds() * folding.slots(), slots.active).value;
        let mut sums = vec![b.constant(0); array.columns];
        for (row, first) in (0..array.rows).step_by(array.element_size()).enumerate() {
            let multipliers = first..(first + array.element_size()).min(array.rows);
            let places = first * array.products.operands()..multipliers.end * array.products.operands();
            let mut held = feed[..places.len()].to_vec();
            b.stage(PASSING);
            let load = start.until(held[0].cycle());
            for (column, sum) in sums.iter_mut().enumerate() {
                let kinds: Vec<_> = multipliers.clone().map(|row| weights.multiplier(row)).collect();
                b.stage("Each element's own weights. Their address passes down and right, in step with the operands.");
                let name = format!("weights_{row}_{column}");
                let stored = weights.fetch(&name, address, places.clone(), column, held[0].cycle() + 1);
                let element = Element { weights, kinds, bits, passes: column + 1 < array.columns };
                let load = (column == 0).then_some(load);
                (held, *sum) = element.describe(&format!("pe_{row}_{column}"), load, &held, &stored, *sum);
            }
            b.stage(PASSING);
            // The next row's operands are the next that the feed carries.
            let pass = |(place, operand): (usize, &Net<'b>)| {
                operand.register(&format!("row{}_operand{place}", row + 1)).later(1)
            };
            feed = feed.iter().enumerate().map(pass).collect();
        }
        sums.iter().enumerate().map(|(column, &sum)| b.output(&format!("sum_{column}"), sum)).collect()
    })
}

struct Element<'a> {
    weights: &'a Weights<'a>,
    kinds: Vec<Multiplier>,
    bits: u32,
    /// Whether there is a neighbour to the right.
    passes: bool,
}

impl Element<'_> {
    /// Returns the operands for the right-hand neighbour, and the sum for the one below.
    fn describe<'b>(
        &self,
        name: &str,
        load: Option<Net<'b>>,
        operands: &[Net<'b>],
        stored: &[Net<'b>],
        above: Net<'b>,
    ) -> (Vec<Net<'b>>, Net<'b>) {
        let (b, array) = (above.builder(), self.weights.folding.array);
        let each = array.products.operands();
        // One width for all weights lets the elements share their module.
        let widen = |(place, weight): (usize, &Net<'b>)| {
            let (bias, range) = (self.weights.bias(self.kinds[place / each]), self.weights.range);
            weight.within(Range::new(range.low + bias, range.high + bias))
        };
        let stored: Vec<_> = stored.iter().enumerate().map(widen).collect();
        let doc = format!("A processing element: adds {} products to the sum from above.", operands.len());
        b.module(name, "processing_element", &doc, || {
            let load = load.map_or(b.constant(1), |load| b.input("load", load));
            b.stage("Holds the operands for a fold, while the weights stream past.");
            let held = b.each("operand", b.input_bus("operands", operands, None), |it| it.register_if("held", load));
            let stored = b.input_bus("weights", &stored, None);
            let above = if above.range().constant().is_some() { above } else { b.input("sum_in", above) };
            let ranges = [self.weights.operand, self.weights.range];
            let parts = held.chunks(each).zip(stored.chunks(each)).zip(&self.kinds);
            let terms = b
                .each("multiplier", parts, |((held, stored), &kind)| {
                    array.products.describe(ranges, kind, held, stored)
                })
                .concat();
            let own = sum_of_products(terms, held[0].cycle() + usize::from(array.products.is_paired()));
            b.stage("Adds the element's products to the sum from above.");
            let sum = own.add_to(above).modulo(self.bits).register("sum");
            (if self.passes { b.output_bus("operands_out", &held, None) } else { Vec::new() }, b.output("sum_out", sum))
        })
    }
}
