//! Adds up shifted numbers as a heap of bits.
//!
//! A cell of a carry chain takes two bits of one weight and gives one, whichever numbers they came from. So the bits are
//! piled up by weight, and each adder takes a run of columns that all have two to give, with a third as its carry.
//! No cell goes to extending a sign or to a number's ragged ends. A number that counts negatively goes in inverted,
//! which adds a constant, and the heap's own constant takes that away again.

use super::bits::{Adder, Bit, Bits, Number, inverted_if};
use super::levels::Word;
use crate::circuit::Range;
use std::collections::VecDeque;

/// A shorter adder waits for a later level, if there is time.
const SHORTEST_EAGER_ADDER: usize = 3;

/// The bits of each weight.
type Columns = Vec<VecDeque<Bit>>;

/// `constant` plus each number times its factor, which is plus or minus a power of two. The result lies in `range`, and
/// is worked out modulo its width.
pub fn sum<'b>(bits: &mut Bits<'b>, terms: &[(&Number, i64)], mut constant: i64, range: Range) -> Word<'b> {
    let mut columns = vec![VecDeque::new(); range.bits() as usize];
    for &(number, factor) in terms {
        pile(&mut columns, factor.trailing_zeros() as usize, inverted_if(factor < 0, number));
        constant = constant.wrapping_add(factor.min(0).wrapping_mul((1 << number.len()) - 1));
    }
    pile(&mut columns, 0, (0..range.bits()).map(|at| (constant >> at & 1 == 1).then_some(Bit::One)).collect());
    let mut level = 0;
    while columns.iter().any(|column| column.len() > 1) {
        level += 1;
        let (firsts, adders): (Vec<_>, Vec<_>) = take_adders(bits, &mut columns, level).into_iter().unzip();
        for (first, result) in firsts.into_iter().zip(bits.add("level", level, &adders, true)) {
            pile(&mut columns, first, result);
        }
    }
    let total = bits.word(&Vec::from_iter(columns.iter().map(|column| column.front().copied())));
    Word { net: total.net.within(range).named("sum"), ..total }
}

fn pile(columns: &mut Columns, first: usize, number: Number) {
    columns.iter_mut().skip(first).zip(number).for_each(|(column, bit)| column.extend(bit));
}

/// Each column's height before a level. A bit that is still on its way counts as those that take as long to add.
fn heights(bits: &Bits<'_>, columns: &Columns, level: usize) -> Vec<usize> {
    let weight = |&bit: &Bit| 1_usize << (bits.level(bit) + 1).saturating_sub(level).min(32);
    columns.iter().map(|column| column.iter().map(weight).sum()).collect()
}

/// Takes out the operands of one level's adders, which halve the heap's height. Each comes with its first column.
fn take_adders(bits: &Bits<'_>, columns: &mut Columns, level: usize) -> Vec<(usize, Adder)> {
    // The first column that needs an adder can give it a bit as its carry.
    let mut tall = heights(bits, columns, level).into_iter().filter(|&height| height > 1);
    let first = tall.next().map_or(1, |height| (height - 1).max(2));
    let most = tall.fold(first, usize::max).next_power_of_two() / 2;

    let is_ready = |&&bit: &&Bit| bit == Bit::One || bits.level(bit) < level;
    let mut ready: Columns;
    (ready, *columns) = columns.iter().map(|column| column.iter().partition(is_ready)).unzip();
    let (mut left, mut adders) = (heights(bits, columns, level + 1), Vec::new());
    for first in 0..ready.len() {
        loop {
            let length = ready[first..].iter().take_while(|column| column.len() >= 2).count();
            let is_good = ready[first].len() >= 3 && length >= SHORTEST_EAGER_ADDER;
            if length == 0 || !(is_good || left[first] + ready[first].len() > most) {
                break;
            }
            adders.push((first, take_adder(bits, &mut ready[first..], &mut left[first..], most)));
        }
    }
    for (column, mut unused) in columns.iter_mut().zip(ready) {
        unused.append(column);
        *column = unused;
    }
    adders.sort_by_key(|(_, adder)| bits.origin_of(adder));
    adders
}

/// An adder from the first of these columns on. `left` counts each one's bits after this level, which should not pass `most`.
fn take_adder(bits: &Bits<'_>, ready: &mut [VecDeque<Bit>], left: &mut [usize], most: usize) -> Adder {
    let origin = ready[0].iter().find_map(|&bit| bits.origin(bit)).unwrap_or(0);
    let distance = |bit: Bit| bits.origin(bit).map_or(0, |own| own.abs_diff(origin));
    let first = &mut ready[0];
    let carries = (0..first.len()).filter(|&at| first.len() >= 3 && first[at] != Bit::One);
    let carry =
        carries.min_by_key(|&at| (first[at].is_inverted(), distance(first[at]))).and_then(|at| first.remove(at));
    let mut adder = Adder { carry, cells: Vec::new(), overflows: true };
    for (column, left) in ready.iter_mut().zip(left) {
        *left += 1;
        if column.len() < 2 && *left + column.len() <= most.max(*left) {
            adder.cells.push([None; 2]);
            return Adder { overflows: false, ..adder };
        }
        // Bits that follow each other in a word stay together where they can.
        let below = adder.cells.last().copied().unwrap_or_default();
        let next = below
            .map(|below| column.remove(column.iter().position(|&bit| below.is_some_and(|it| it.is_followed_by(bit)))?));
        let mut nearest = || column.remove((0..column.len()).min_by_key(|&at| distance(column[at]))?);
        adder.cells.push(next.map(|bit| bit.or_else(&mut nearest)));
    }
    adder
}
