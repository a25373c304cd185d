//! Pipelined multipliers, on a DSP block or from shifts and adds.
//!
//! In logic, each pair of bits of the right operand stands for one less than its value: -1, 0, 1 or 2. One bit of
//! such a partial product is one four-input LUT. The operand is therefore stored with [`digit_bias`] added.

use crate::circuit::{Net, Range};

/// With extra registers, the partial products of a wider factor have a cycle of their own.
const WIDEST_QUICK_FACTOR: u32 = 16;

/// `(value + carry) * 2^shift`. The carry goes into the next adder's carry input.
#[derive(Clone, Copy)]
pub struct Partial<'b> {
    pub value: Net<'b>,
    pub carry: Net<'b>,
    shift: u32,
}

impl<'b> Partial<'b> {
    pub fn whole(value: Net<'b>) -> Self {
        Self::with_carry(value, value.builder().constant(0))
    }

    pub fn with_carry(value: Net<'b>, carry: Net<'b>) -> Self {
        Self { value, carry, shift: 0 }
    }

    pub fn register(self, name: &str) -> Self {
        Self { value: self.value.register(name), carry: self.carry.register(&format!("{name}_carry")), ..self }
    }

    pub fn until(self, cycle: usize) -> Self {
        Self { value: self.value.until(cycle), carry: self.carry.at_cycle(self.value.cycle()).until(cycle), ..self }
    }

    /// A field of a value that has no carry.
    pub fn field(self, shift: u32, bits: u32) -> Self {
        Self { value: (self.value >> shift).low_bits(bits), ..self }
    }

    /// The sum with `other`, carry included.
    pub fn add_to(self, other: Net<'b>) -> Net<'b> {
        other.add_carry(self.value, self.carry)
    }

    fn plus(self, upper: Self) -> Self {
        let gap = upper.shift - self.shift;
        Self { value: upper.add_to(self.value >> gap).join(self.value.low_bits(gap), gap), ..self }
    }
}

/// Adds `terms`, each of which joins the tree in its own cycle. Terms of like shift meet first, since their sums are
/// the narrowest.
pub fn adder_tree<'b>(mut waiting: Vec<Partial<'b>>) -> Partial<'b> {
    let b = waiting[0].value.builder();
    b.stage("A tree of adders, with registers between its levels.");
    let first = waiting.iter().map(|term| term.value.cycle()).fold(usize::MAX, usize::min);
    let (mut terms, mut level) = (Vec::new(), 0);
    loop {
        terms.extend(waiting.extract_if(.., |term| term.value.cycle() == first + level));
        terms.sort_by_key(|term| term.shift);
        if let ([sum], []) = (&terms[..], &waiting[..]) {
            return *sum;
        }
        for _ in 0..b.pipeline().adders_per_cycle {
            terms = terms.chunks(2).map(|pair| pair.get(1).map_or(pair[0], |&upper| pair[0].plus(upper))).collect();
        }
        level += 1;
        terms =
            terms.iter().enumerate().map(|(index, sum)| sum.register(&format!("level{level}_sum{index}"))).collect();
    }
}

/// The same for the terms of [products](Multiplier::product), whose sum always comes from a register.
pub fn sum_of_products(terms: Vec<Partial<'_>>, factors_cycle: usize) -> Partial<'_> {
    let sum = adder_tree(terms);
    if sum.value.cycle() == factors_cycle { sum.register("product") } else { sum }
}

/// What is added to a right operand of so many digits.
pub fn digit_bias(digits: u32) -> i64 {
    ((1 << (2 * digits)) - 1) / 3
}

/// The fewest digits that stand for every value in `range`.
pub fn digits_for(range: Range) -> u32 {
    (1..31).find(|&digits| Range::new(-digit_bias(digits), 2 * digit_bias(digits)).holds(range)).unwrap_or(31)
}

/// `left` times the digit that two bits stand for.
pub fn digit_product<'b>(left: Net<'b>, digit: Net<'b>) -> Partial<'b> {
    let (low, high) = (digit.bit(0), digit.bit(1));
    let inverse = (left ^ -1).within(Range::new(!left.range().high, !left.range().low));
    Partial { value: high.select(low.select(left << 1, left), low.select(0, inverse)), carry: !(low | high), shift: 0 }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Multiplier {
    Dsp,
    Logic { digits: u32 },
}

impl Multiplier {
    /// What the right operand holds beyond the value that it stands for.
    pub fn bias(self) -> i64 {
        match self {
            Self::Dsp => 0,
            Self::Logic { digits } => digit_bias(digits),
        }
    }

    /// The terms of `left * (right - bias)`, for an [`adder_tree`].
    pub fn product<'b>(self, left: Net<'b>, right: Net<'b>) -> Vec<Partial<'b>> {
        match self {
            Self::Dsp => {
                let b = left.builder();
                b.stage("The registers on the long wires to and from a DSP block.");
                let (cycles, cycle) = (b.pipeline().multiplier_cycles, left.cycle().max(right.cycle()));
                let [left, right] = [left, right].map(|factor| factor.until(cycle + usize::from(cycles > 3)));
                vec![Partial::whole(b.dsp_product(left, right).named("product").until(cycle + cycles))]
            }
            Self::Logic { digits } => {
                let term = |shift| Partial { shift, ..digit_product(left, (right >> shift).low_bits(2)) };
                let is_slow = left.builder().pipeline().extra_registers && left.range().bits() > WIDEST_QUICK_FACTOR;
                let stage = |term: Partial<'b>| {
                    if is_slow { term.register(&format!("partial{}", term.shift / 2)) } else { term }
                };
                (0..2 * digits).step_by(2).map(term).map(stage).collect()
            }
        }
    }
}

/// A row of multipliers, of which the first few are DSP blocks and the rest logic.
#[derive(Clone, Copy, Debug)]
pub struct Multipliers {
    pub in_dsp: usize,
    pub digits: u32,
}

impl Multipliers {
    pub fn get(self, index: usize) -> Multiplier {
        if index < self.in_dsp { Multiplier::Dsp } else { Multiplier::Logic { digits: self.digits } }
    }
}
