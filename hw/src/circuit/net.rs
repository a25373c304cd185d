//! Combinational logic. Each result is as wide as its operands' ranges need, so nothing overflows unasked, and
//! constants fold away. Operands of different [cycles](Net::cycle) are first brought into step.

use super::{Builder, NetId, Op, Range, align};
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Shl, Shr, Sub};

/// A value in the circuit that a [`Builder`] is describing.
#[derive(Clone, Copy)]
pub struct Net<'b> {
    pub(super) builder: &'b Builder,
    pub(super) level: usize,
    pub(super) id: NetId,
    pub(super) range: Range,
    pub(super) cycle: Option<usize>,
}

impl<'b> Net<'b> {
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    pub fn range(self) -> Range {
        self.range
    }

    pub(super) fn id(self) -> NetId {
        self.id_at(self.builder.level())
    }

    pub(super) fn id_at(self, level: usize) -> NetId {
        if let Some(value) = self.range.constant() {
            return self.builder.push(level, "", self.range, Op::Constant(value));
        }
        assert_eq!(self.level, level, "a net crosses modules only through a port");
        self.id
    }

    fn is(self, value: i64) -> bool {
        self.range.constant() == Some(value)
    }

    fn derive(self, range: Range, op: impl FnOnce() -> Op) -> Self {
        Self { cycle: self.cycle, ..self.builder.define("", range, op) }
    }

    /// A number that stands in for this net, in its cycle.
    fn folded(self, value: i64) -> Self {
        Self { cycle: self.cycle, ..self.builder.constant(value) }
    }

    /// Names the net, unless it has a name.
    pub fn named(self, name: &str) -> Self {
        if self.range.constant().is_none() && !self.builder.is_outline() {
            let name = self.builder.full_name(self.level, name);
            self.builder.edit_at(self.level, |module| {
                let given = &mut module.nets[self.id].name;
                if given.is_empty() {
                    *given = name;
                }
            });
        }
        self
    }

    /// Gives a [wire](Builder::wire) its value.
    pub fn drive(self, value: Self) {
        if self.range.constant().is_none() {
            let op = Op::Copy(value.id_at(self.level));
            self.redefine(op);
        }
    }

    /// Gives a wire or a register its operation, in the present stage.
    pub(super) fn redefine(self, op: Op) {
        if self.builder.is_outline() {
            return;
        }
        let stage = self.builder.stage_at(self.level);
        self.builder.edit_at(self.level, |module| (module.nets[self.id].op, module.nets[self.id].stage) = (op, stage));
    }

    /// The same value, which the block knows to lie in `range` whenever it matters.
    pub fn within(self, range: Range) -> Self {
        if (range.bits(), range.signed()) == (self.range.bits(), self.range.signed()) && self.range.constant().is_none()
        {
            return Self { range, ..self };
        }
        match self.range.constant() {
            Some(value) => self.folded(range.wrap(value)),
            None => self.derive(range, || Op::Copy(self.id())),
        }
    }

    /// The value modulo `2^bits`.
    pub fn low_bits(self, bits: u32) -> Self {
        let all = if bits == 0 { Range::new(0, 0) } else { Range::of_width(bits, false) };
        match self.range.constant() {
            Some(value) => self.folded(value & all.high),
            None if all.holds(self.range) => self,
            None => self.within(all),
        }
    }

    pub fn bit(self, index: u32) -> Self {
        (self >> index).low_bits(1)
    }

    /// This value above the `bits` of `low`.
    pub fn join(self, low: Self, bits: u32) -> Self {
        Self::in_step([self, low], |[high, low]| {
            if bits == 0 || high.is(0) {
                return if bits == 0 { high } else { low };
            }
            let range =
                Range::new((high.range.low << bits) + low.range.low, (high.range.high << bits) + low.range.high);
            high.derive(range, || Op::Join { high: high.id(), low: low.id(), bits })
        })
    }

    pub fn add_carry(self, other: Self, carry: Self) -> Self {
        Self::in_step([self, other, carry], |[a, b, carry]| {
            if carry.range.constant().is_some() {
                return a + (b + carry);
            }
            let range = Range::new(a.range.low + b.range.low, a.range.high + b.range.high + 1);
            a.derive(range, || Op::AddCarry(a.id(), b.id(), carry.id()))
        })
    }

    /// `one` where this bit is high, and `zero` where it is low.
    pub fn select(self, one: impl Operand<'b>, zero: impl Operand<'b>) -> Self {
        Self::in_step([self, one.net(self.builder), zero.net(self.builder)], |[select, one, zero]| {
            match select.range.constant() {
                Some(0) => zero,
                Some(_) => one,
                None => select.derive(one.range.union(zero.range), || Op::Mux {
                    select: select.id(),
                    one: one.id(),
                    zero: zero.id(),
                }),
            }
        })
    }

    /// `value` where `when` is high, and else this. It is made of gates, where synthesis would make a [choice](Self::select)
    /// the reset of a register. The flip-flops of a chip's tile share their reset, so many resets make placement fail.
    pub fn forced(self, when: Self, value: i64) -> Self {
        if when.range.constant().is_some() || self.range.constant().is_some() {
            return when.select(value, self);
        }
        let range = self.range.union(Range::new(value, value));
        let kept = (!when).within(Range::new(-1, 0)).within(range.widened());
        (((self ^ value) & kept) ^ value).within(range)
    }

    /// The choice at this index.
    pub fn choose(self, choices: &[Self]) -> Self {
        let mut choices = [choices, &[self]].concat();
        let (cycle, index) = (align(&mut choices), choices.pop().unwrap_or(self));
        for bit in 0..choices.len().next_power_of_two().ilog2() {
            let select = index.bit(bit);
            choices =
                choices.chunks(2).map(|pair| pair.get(1).map_or(pair[0], |&one| select.select(one, pair[0]))).collect();
        }
        Self { cycle, ..choices[0] }
    }

    pub fn equals(self, other: impl Operand<'b>) -> Self {
        Self::in_step([self, other.net(self.builder)], |[left, right]| {
            let (a, b) = (left.range, right.range);
            let range = Range::new((a == b && a.low == a.high).into(), (a.low <= b.high && b.low <= a.high).into());
            left.derive(range, || Op::Equal(left.id(), right.id()))
        })
    }

    pub fn less(self, other: impl Operand<'b>) -> Self {
        Self::in_step([self, other.net(self.builder)], |[a, b]| {
            let range = Range::new((a.range.high < b.range.low).into(), (a.range.low < b.range.high).into());
            // A test against a round number, or at the edge of the range, needs no carry chain.
            match b.range.constant().filter(|_| range.constant().is_none()) {
                Some(0) => a.negative(),
                Some(bound) if bound % 2 == 0 => (a >> bound.trailing_zeros()).less(bound >> bound.trailing_zeros()),
                Some(bound) if bound == a.range.high => !a.equals(bound),
                Some(bound) if bound == a.range.low + 1 => a.equals(a.range.low),
                Some(1) => a.negative() | a.equals(0),
                Some(-1) => a.negative() & !a.equals(-1),
                _ => a.derive(range, || Op::Less(a.id(), b.id())),
            }
        })
    }

    /// High from `span.start` up to, but not at, `span.end`.
    pub fn among(self, span: std::ops::Range<usize>) -> Self {
        if span.len() == 1 {
            return self.equals(span.start as i64);
        }
        !self.less(span.start as i64) & self.less(span.end as i64)
    }

    /// A value that is congruent modulo `2^bits`, and no wider.
    pub fn modulo(self, bits: u32) -> Self {
        if self.range.bits() > bits { self.low_bits(bits) } else { self }
    }

    /// High below zero.
    pub fn negative(self) -> Self {
        if self.range.signed() { self.bit(self.range.bits() - 1) } else { self.folded(0) }
    }

    fn bitwise(self, other: Self, fold: fn(i64, i64) -> i64, op: fn(NetId, NetId) -> Op) -> Self {
        Self::in_step([self, other], |[left, right]| match (left.range.constant(), right.range.constant()) {
            (Some(a), Some(b)) => left.folded(fold(a, b)),
            (Some(_), None) => right.bitwise(left, fold, op),
            (None, Some(0)) if fold(-1, 0) == -1 => left,
            (None, Some(b)) if left.range == Range::BIT && fold(0, b) == fold(1, b) => left.folded(fold(0, b)),
            (None, Some(b)) if left.range == Range::BIT && (fold(0, b), fold(1, b)) == (0, 1) => left,
            _ => left.derive(left.range.union(right.range).widened(), || op(left.id(), right.id())),
        })
    }
}

/// A net or a number.
pub trait Operand<'b> {
    fn net(self, builder: &'b Builder) -> Net<'b>;
}

impl<'b> Operand<'b> for Net<'b> {
    fn net(self, _: &'b Builder) -> Net<'b> {
        self
    }
}

impl<'b> Operand<'b> for i64 {
    fn net(self, builder: &'b Builder) -> Net<'b> {
        builder.constant(self)
    }
}

impl<'b, T: Operand<'b>> Add<T> for Net<'b> {
    type Output = Self;
    fn add(self, other: T) -> Self {
        Self::in_step([self, other.net(self.builder)], |[a, b]| {
            if a.is(0) || b.is(0) {
                return if a.is(0) { b } else { a };
            }
            a.derive(Range::new(a.range.low + b.range.low, a.range.high + b.range.high), || Op::Add(a.id(), b.id()))
        })
    }
}

impl<'b, T: Operand<'b>> Sub<T> for Net<'b> {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        Self::in_step([self, other.net(self.builder)], |[a, b]| {
            let range = Range::new(a.range.low - b.range.high, a.range.high - b.range.low);
            if b.is(0) { a } else { a.derive(range, || Op::Subtract(a.id(), b.id())) }
        })
    }
}

impl Mul for Net<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let (a, b) = (self.range, other.range);
        let range = Range::spanning([a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high]);
        Self::in_step([self, other], |[a, b]| a.derive(range, || Op::Multiply(a.id(), b.id())))
    }
}

impl BitAnd for Net<'_> {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.bitwise(other, i64::bitand, Op::And)
    }
}

impl BitOr for Net<'_> {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.bitwise(other, i64::bitor, Op::Or)
    }
}

impl<'b, T: Operand<'b>> BitXor<T> for Net<'b> {
    type Output = Self;
    fn bitxor(self, other: T) -> Self {
        self.bitwise(other.net(self.builder), i64::bitxor, Op::Xor)
    }
}

/// The inverse of one bit.
impl Not for Net<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self ^ 1
    }
}

impl Shl<u32> for Net<'_> {
    type Output = Self;
    fn shl(self, bits: u32) -> Self {
        self.join(self.builder.constant(0), bits)
    }
}

impl Shr<u32> for Net<'_> {
    type Output = Self;
    fn shr(self, bits: u32) -> Self {
        if bits == 0 {
            return self;
        }
        self.derive(Range::new(self.range.low >> bits, self.range.high >> bits), || Op::ShiftRight(self.id(), bits))
    }
}
