//! Writes a matrix of constants as shifts and adds, and finds the sums that several outputs can share.
//!
//! Each weight becomes its signed digits, so an output is a list of terms `±(input << shift)`. The search then keeps
//! replacing the group of terms that saves most logic cells by one new value. It counts bits, not adders: a group is
//! worth sharing only if its sum is narrower than its members are together.

use crate::circuit::Range;
use std::collections::BinaryHeap;

/// Inputs of up to so many bits are taken bit by bit, where three at a time make a narrower sum and two do not.
pub const WIDEST_SPLIT_INPUT: u32 = 2;

/// Only inputs within a run of this many are shared. That keeps the time in proportion to the weights, and the wires
/// short: on a chip, the adders of each run lie together.
const MOST_INPUTS_TOGETHER: usize = 48;

/// Terms that lie farther apart than this have few bits in common.
const FARTHEST_SHIFT: i32 = 7;

/// The cells that a bit takes to add into an output, and those that a whole word takes besides.
const CELLS_PER_BIT: f32 = 1.15;
const CELLS_PER_WORD: f32 = 1.2;

/// A bit's commonest partners are each tried with a third.
const PAIRS_COMPLETED: usize = 3;

/// A group is taken without another look at its rivals if it saves this share of the most that they might.
const GOOD_ENOUGH: f32 = 0.9;

/// The nonzero digits of `value` in the signed binary form with the fewest: each one's shift, and whether it is negative.
pub fn signed_digits(value: i64) -> impl Iterator<Item = (u32, bool)> {
    let (plus, minus) = (((3 * value) & !value) >> 1, (!(3 * value) & value) >> 1);
    let rests = std::iter::successors(Some(plus | minus), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(i64::trailing_zeros).map(move |shift| (shift, minus >> shift & 1 == 1))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub value: usize,
    pub shift: u32,
    pub negative: bool,
}

/// Every value is unsigned. Where one would be subtracted, its bits are inverted and added.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Less the lowest value of its width and sign.
    Input(usize),
    Bit {
        of: usize,
        index: u32,
    },
    /// `low` plus the term.
    Pair {
        low: usize,
        high: Term,
    },
    /// The sum of three bits.
    Triple([Term; 3]),
}

/// Each refers only to earlier ones.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub source: Source,
    pub range: Range,
    /// The adders on its longest path.
    pub depth: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Sum {
    pub terms: Vec<Term>,
    pub constant: i64,
}

#[derive(Debug)]
pub struct Graph {
    pub inputs: Range,
    pub values: Vec<Value>,
    pub outputs: Vec<Sum>,
}

/// By output: each input with a weight that is not zero.
pub type Matrix = Vec<Vec<(usize, i16)>>;

impl Graph {
    /// For so many inputs, each in `range`.
    pub fn solve(matrix: &Matrix, inputs: usize, range: Range) -> Self {
        let mut search = Search::new(matrix, inputs, range);
        let mut queue: BinaryHeap<_> = (0..search.values.len()).map(|value| (f32::MAX.to_bits(), value)).collect();
        while let Some((_, value)) = queue.pop() {
            let Some((gain, partners)) = search.best_group(value) else { continue };
            queue.push((gain.to_bits(), value));
            if queue.peek().is_none_or(|&(rival, _)| gain >= GOOD_ENOUGH * f32::from_bits(rival)) {
                let known = search.values.len();
                search.share(value, &partners);
                queue.extend((known..search.values.len()).map(|value| (gain.to_bits(), value)));
            }
        }
        let (lists, mut outputs) = (search.lists.len() / matrix.len(), search.outputs);
        for (output, lists) in outputs.iter_mut().zip(search.lists.chunks(lists)) {
            output.terms = lists.concat();
        }
        Self { inputs: range, values: search.values, outputs }
    }
}

/// A term's place beside another's.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Partner {
    value: usize,
    shift: i32,
    opposite: bool,
}

impl Partner {
    /// For each value, in a table of counts.
    const KINDS: usize = 2 * (2 * FARTHEST_SHIFT as usize + 1);

    fn key(self) -> usize {
        self.value * Self::KINDS + 2 * (self.shift + FARTHEST_SHIFT) as usize + usize::from(self.opposite)
    }

    fn of(self, term: Term) -> Option<Term> {
        let shift = term.shift.checked_add_signed(self.shift)?;
        Some(Term { value: self.value, shift, negative: term.negative != self.opposite })
    }
}

struct Search {
    input_bits: u32,
    values: Vec<Value>,
    /// By value: each of its terms, with the list that it is in.
    uses: Vec<Vec<(usize, Term)>>,
    /// The terms that may be grouped: those of one output and one run of inputs, and for single bits of one shift.
    lists: Vec<Vec<Term>>,
    /// How many lists an output has, and how many of those lie side by side for their shifts.
    lists_per_output: usize,
    shifts: usize,
    outputs: Vec<Sum>,
    /// By [`Partner::key`]; all zero between calls.
    counts: Vec<u16>,
}

impl Search {
    fn new(matrix: &Matrix, inputs: usize, range: Range) -> Self {
        let (is_split, runs) = (range.bits() <= WIDEST_SPLIT_INPUT, inputs.div_ceil(MOST_INPUTS_TOGETHER));
        // A sum of triples reaches no higher than a sum of all of a run's inputs.
        let shifts =
            if is_split { (i16::BITS + WIDEST_SPLIT_INPUT + MOST_INPUTS_TOGETHER.ilog2() + 2) as usize } else { 1 };
        let (values, uses, counts) = Default::default();
        let (lists, outputs) = (vec![Vec::new(); matrix.len() * runs * shifts], vec![Sum::default(); matrix.len()]);
        let mut search = Self {
            input_bits: range.bits(),
            values,
            uses,
            lists,
            lists_per_output: runs * shifts,
            shifts,
            outputs,
            counts,
        };
        let base = range.widened().low;
        let parts = |input: usize| {
            let whole = search.define(Source::Input(input), Range::new(range.low - base, range.high - base), 0);
            if !is_split {
                return vec![Term { value: whole, shift: 0, negative: false }];
            }
            let bit = |index: u32| Term {
                value: search.define(Source::Bit { of: whole, index }, Range::BIT, 0),
                shift: index,
                negative: false,
            };
            (0..range.bits()).map(bit).collect()
        };
        let parts: Vec<Vec<Term>> = (0..inputs).map(parts).collect();
        for (output, weights) in matrix.iter().enumerate() {
            for &(input, weight) in weights {
                search.outputs[output].constant += base * i64::from(weight);
                for ((shift, negative), part) in
                    signed_digits(weight.into()).flat_map(|it| parts[input].iter().map(move |part| (it, part)))
                {
                    let term = Term { value: part.value, shift: shift + part.shift, negative };
                    let list = (output * runs + input * runs / inputs) * shifts;
                    search.insert(if is_split { list + term.shift as usize } else { list }, term);
                }
            }
        }
        search
    }

    fn define(&mut self, source: Source, range: Range, depth: usize) -> usize {
        self.values.push(Value { source, range, depth });
        self.uses.push(Vec::new());
        self.counts.resize(self.values.len() * Partner::KINDS, 0);
        self.values.len() - 1
    }

    fn insert(&mut self, list: usize, term: Term) {
        self.lists[list].push(term);
        self.uses[term.value].push((list, term));
    }

    fn remove(&mut self, list: usize, term: Term) {
        let place = self.lists[list].iter().position(|&it| it == term).expect("the term is in its list");
        self.lists[list].remove(place);
        let place = self.uses[term.value].iter().position(|&it| it == (list, term)).expect("the term is a use");
        self.uses[term.value].swap_remove(place);
    }

    /// Each partner that stands beside two or more of `uses`, and how often. Values of unlike depth are kept apart,
    /// since their sum would be late.
    fn partners(&mut self, uses: &[(usize, Term)]) -> Vec<(Partner, usize)> {
        let (mut seen, mut repeated) = (Vec::new(), Vec::new());
        for &(list, own) in uses {
            for other in &self.lists[list] {
                let shift = other.shift as i32 - own.shift as i32;
                if shift.abs() > FARTHEST_SHIFT || (other.value == own.value && shift <= 0) {
                    continue;
                }
                let partner = Partner { value: other.value, shift, opposite: own.negative != other.negative };
                let count = &mut self.counts[partner.key()];
                *count = count.saturating_add(1);
                match *count {
                    1 => seen.push(partner.key()),
                    2 if self.values[own.value].depth.abs_diff(self.values[other.value].depth) <= 1 => {
                        repeated.push(partner)
                    }
                    _ => {}
                }
            }
        }
        let counted = repeated.into_iter().map(|partner| (partner, self.counts[partner.key()].into())).collect();
        seen.into_iter().for_each(|key| self.counts[key] = 0);
        counted
    }

    /// The terms of `value` that have all of `partners` beside them. No term serves twice.
    fn matches(&self, value: usize, partners: &[Partner]) -> Vec<(usize, Term)> {
        let mut found: Vec<(usize, Term)> = Vec::new();
        for &(list, term) in &self.uses[value] {
            let is_free = |partner: &Partner| {
                let Some(other) = partner.of(term) else { return false };
                let overlaps = |&(at, it): &(usize, Term)| at == list && (it == other || partner.of(it) == Some(term));
                self.lists[list].contains(&other) && !(partner.value == value && found.iter().any(overlaps))
            };
            if partners.iter().all(is_free) {
                found.push((list, term));
            }
        }
        found
    }

    /// The cells that the best group around `value` saves, and its other members.
    fn best_group(&mut self, value: usize) -> Option<(f32, Vec<Partner>)> {
        let mut partners = self.partners(&self.uses[value].clone());
        let groups: Vec<_> = if self.shifts > 1 {
            partners.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            let complete = |&(second, _): &(Partner, usize)| {
                let thirds = self.partners(&self.matches(value, &[second]));
                let (third, count) = thirds.into_iter().filter(|it| it.0 != second).max_by_key(|it| it.1)?;
                Some((count as f32 * CELLS_PER_BIT - 2.0, vec![second, third]))
            };
            partners.iter().take(PAIRS_COMPLETED).filter_map(complete).collect()
        } else {
            let gain = |(partner, count): (Partner, usize)| {
                let count = if partner.value == value { self.matches(value, &[partner]).len() } else { count };
                (self.pair_gain(value, partner, count), partner)
            };
            let best = partners.into_iter().map(gain).max_by(|a, b| a.0.total_cmp(&b.0));
            Vec::from_iter(best.map(|(gain, partner)| (gain, vec![partner])))
        };
        groups.into_iter().filter(|(gain, _)| *gain > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The less shifted of the two comes first, so that its low bits pass the adder by.
    fn pair(&self, value: usize, partner: Partner) -> (usize, Term, Range) {
        let [low, high] = if partner.shift < 0 { [partner.value, value] } else { [value, partner.value] };
        let high = Term { value: high, shift: partner.shift.unsigned_abs(), negative: partner.opposite };
        let (own, other, factor) = (self.values[low].range, self.values[high.value].range, high.factor());
        let range = if low == high.value {
            Range::spanning([own.low, own.high].map(|end| end * (1 + factor)))
        } else {
            let added = Range::spanning([other.low * factor, other.high * factor]);
            Range::new(own.low + added.low, own.high + added.high)
        };
        (low, high, Range::new(range.low + self.surplus(high), range.high + self.surplus(high)))
    }

    /// The bits of a value in the circuit.
    fn bits(&self, value: usize) -> u32 {
        let Value { source, range, .. } = self.values[value];
        if let Source::Input(_) = source { self.input_bits } else { range.bits() }
    }

    /// How much more a term adds than it should, for being inverted in place of negated.
    fn surplus(&self, term: Term) -> i64 {
        if term.negative { ((1 << self.bits(term.value)) - 1) << term.shift } else { 0 }
    }

    fn pair_gain(&self, value: usize, partner: Partner, uses: usize) -> f32 {
        let (low, high, range) = self.pair(value, partner);
        let [low_bits, high_bits, bits] = [self.bits(low), self.bits(high.value), range.bits()];
        if high.shift >= low_bits.min(bits) {
            return 0.0;
        }
        let saved = (low_bits as f32 + high_bits as f32 - bits as f32) * CELLS_PER_BIT + CELLS_PER_WORD;
        uses as f32 * saved - (bits - high.shift) as f32 - CELLS_PER_WORD / 4.0
    }

    fn share(&mut self, value: usize, partners: &[Partner]) {
        let depth =
            1 + partners.iter().map(|it| self.values[it.value].depth).fold(self.values[value].depth, usize::max);
        let own = Term { value, shift: 0, negative: false };
        let (results, surplus) = if let [partner] = *partners {
            let (low, high, range) = self.pair(value, partner);
            (vec![self.define(Source::Pair { low, high }, range, depth)], self.surplus(high))
        } else {
            let [second, third] = [0, 1].map(|at| partners[at].of(own).expect("a triple has one shift"));
            let of = self.define(Source::Triple([own, second, third]), Range::below(4), depth);
            let bits = (0..2).map(|index| self.define(Source::Bit { of, index }, Range::BIT, depth)).collect();
            (bits, self.surplus(second) + self.surplus(third))
        };
        for (list, term) in self.matches(value, partners) {
            let members = Vec::from_iter(partners.iter().filter_map(|partner| partner.of(term)).chain([term]));
            members.iter().for_each(|&member| self.remove(list, member));
            let low = if partners[0].shift < 0 { members[0] } else { term };
            self.outputs[list / self.lists_per_output].constant -= surplus * low.factor();
            for (index, &value) in results.iter().enumerate() {
                self.insert(list + index, Term { value, shift: low.shift + index as u32, ..low });
            }
        }
    }
}

impl Term {
    pub fn factor(self) -> i64 {
        (if self.negative { -1 } else { 1 }) << self.shift
    }
}
