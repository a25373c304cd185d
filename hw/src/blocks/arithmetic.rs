//! Pipelined steps that several blocks' datapaths share.

use super::multiplier::{Multiplier, sum_of_products};
use crate::circuit::{Net, Range, align};

/// `left * right + addend`, where `right` holds the multiplier's [bias](Multiplier::bias).
pub fn multiply_add<'b>(multiplier: Multiplier, left: Net<'b>, right: Net<'b>, addend: Net<'b>) -> Net<'b> {
    let mut factors = [left, right];
    let cycle = align(&mut factors).expect("factors come from a pipeline");
    let product = sum_of_products(multiplier.product(factors[0], factors[1]), cycle);
    product.until(product.value.cycle()).add_to(addend).register("result")
}

/// The range of the products of values in two ranges.
pub fn product_range([a, b]: [Range; 2]) -> Range {
    Range::spanning([a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high])
}

/// The nearest value in `range`.
pub fn saturated<'b>(name: &str, value: Net<'b>, range: Range) -> Net<'b> {
    let below = value.less(range.low).register(&format!("{name}_below"));
    let inside = value.less(range.high + 1).register(&format!("{name}_inside"));
    below.select(range.low, inside.select(value.until(below.cycle()), range.high)).within(range).register(name)
}

/// The entry of `table` for `index`, or its nearest end. The first entry is that of the index `first`.
pub fn look_up<'b>(name: &str, index: Net<'b>, first: i64, table: &[i64]) -> Net<'b> {
    let range = Range::new(first, first + table.len() as i64 - 1);
    let address = saturated(&format!("{name}_index"), index, range).low_bits(range.bits());
    let entry = |address: i64| table[(range.wrap(address).clamp(range.low, range.high) - first) as usize];
    index.builder().lookup(name, address, &[(0..1 << range.bits()).map(entry).collect()])[0]
}
