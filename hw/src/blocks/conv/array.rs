//! The systolic array. Operands, weight addresses and partial sums pass only between neighbours, through registers.
//!
//! A fold's operands enter at the top left, one element's worth in each cycle, and move down one row in each cycle,
//! so they reach their rows two cycles apart. Partial sums move down at that same pace.

use super::Folding;
use super::weights::Weights;
use crate::blocks::multiplier::{Multiplier, Multipliers, Partial, adder_tree};
use crate::circuit::{Net, Range};

const ROW_CYCLES: usize = 2;

/// From a fold's first operands to the first column's first sum.
pub fn cycles(folding: &Folding, multipliers: Multipliers) -> usize {
    let array = folding.array;
    let element = 1 + usize::from(array.paired) + multipliers.cycles(array.element_size()) + 1;
    element + ROW_CYCLES * (array.elements() - 1)
}

/// Each column's sums modulo `2^bits`, a cycle later for each column. `start` comes two cycles before the operands.
pub fn describe<'b>(weights: &Weights<'_>, start: Net<'b>, operands: &[Net<'b>], bits: u32) -> Vec<Net<'b>> {
    let (b, folding) = (start.builder(), weights.folding);
    let array = folding.array;
    let doc = format!("A systolic array of {} x {} processing elements.", array.elements(), array.columns);
    b.module("array", "systolic_array", &doc, || {
        let (start, mut feed) = (b.input("start", start), b.input_bus("operands", operands, None));
        b.stage("Steps the weights' address through the slots of each fold.");
        let slots = b.burst("fetching", folding.slots(), start);
        let mut address =
            b.counter("address", folding.shape.groups * folding.folds() * folding.slots(), slots.active).value;
        let mut load = start.delay("load", 2);
        let mut sums = vec![b.constant(0); array.columns];
        for (row, first) in (0..array.rows).step_by(array.element_size()).enumerate() {
            let multipliers = first..(first + array.element_size()).min(array.rows);
            let places = first * array.operands_per_multiplier()..multipliers.end * array.operands_per_multiplier();
            let (mut held, mut held_address) = (feed[..places.len()].to_vec(), address);
            for (column, sum) in sums.iter_mut().enumerate() {
                let kinds: Vec<_> = multipliers.clone().map(|row| weights.multiplier(row)).collect();
                let columns: Vec<_> = places.clone().map(|place| weights.stored(place, column)).collect();
                b.stage("Each element's own weights. Their address passes right, in step with the operands.");
                let stored = b.lookup(&format!("weights_{row}_{column}"), held_address, &columns);
                let element = Element { weights, kinds, bits, passes: column + 1 < array.columns };
                let load = (column == 0).then_some(load);
                (held, *sum) = element.describe(&format!("pe_{row}_{column}"), load, &held, &stored, *sum);
                held_address = held_address.register(&format!("address_{row}_{}", column + 1));
            }
            b.stage("Passes the operands, the weights' address and the signal to load down to the next row.");
            let below = |name: &str| format!("row{}_{name}", row + 1);
            feed = feed.iter().enumerate().map(|(place, it)| it.register(&below(&format!("operand{place}")))).collect();
            (address, load) = (address.delay(&below("address"), ROW_CYCLES), load.delay(&below("load"), ROW_CYCLES));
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
        let each = array.operands_per_multiplier();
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
            let parts = held.chunks(each).zip(stored.chunks(each)).zip(&self.kinds);
            let terms =
                b.each("multiplier", parts, |((held, stored), &kind)| self.product(kind, held, stored)).concat();
            let own = adder_tree(terms, self.weights.multipliers.cycles(array.element_size()));
            b.stage("Adds the element's products to the sum from above.");
            let sum = own.add_to(above.delay("above", ROW_CYCLES - 1)).modulo(self.bits).register("sum");
            (if self.passes { b.output_bus("operands_out", &held, None) } else { Vec::new() }, b.output("sum_out", sum))
        })
    }

    fn product<'b>(&self, kind: Multiplier, held: &[Net<'b>], stored: &[Net<'b>]) -> Vec<Partial<'b>> {
        let array = self.weights.folding.array;
        if !array.paired {
            return kind.product(held[0], stored[0]);
        }
        let [factor, _] = array.factors(self.weights.range, self.weights.input);
        let pitch = array.packing_pitch(factor);
        held[0].builder().stage("Winograd's inner product: each operand is added to the other's weight of its pair.");
        let cross = |place: usize| (held[place] + stored[place ^ 1]).within(factor).register(&format!("factor{place}"));
        let pack = |high: Net<'b>, low| high.join(low, pitch);
        // With the pairs in opposite orders, the products of like pairs all land in the middle field.
        let left = (0..held.len()).step_by(2).map(cross).reduce(pack);
        let right = (1..held.len()).step_by(2).rev().map(cross).reduce(pack);
        let (left, right) = left.zip(right).expect("a multiplier has a pair");
        let middle = |product: Partial<'b>| match array.packing as u32 - 1 {
            0 => product,
            below => product.field(pitch * below, pitch),
        };
        kind.product(left, right).into_iter().map(middle).collect()
    }
}
