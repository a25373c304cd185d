//! Functions of one element, and their gradients.

use super::Reals;
use super::unit::{Floats, Ints, Unit, Words};
use crate::fixed::Format;
use crate::ops::Activation;
use fearless_simd::prelude::*;

/// A `key` picks the random draws: the same key gives the same draw for each element.
#[derive(Clone, Copy, Debug)]
pub enum Pointwise {
    Identity,
    Activation(Activation),
    /// The gradient passes straight through, but for saturated elements.
    Quantise(Format),
    Dropout {
        rate: f32,
        key: u32,
    },
    /// Adds nearly normal noise.
    Noise {
        deviation: f32,
        key: u32,
    },
}

/// Random bits for each lane of vector `index`: MurmurHash3's finaliser over a keyed counter.
#[inline(always)]
fn draw<U: Unit>(unit: U, key: u32, index: usize) -> Words<U> {
    let lanes = unit.load(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15], 0);
    let mut bits = ((lanes + (index * U::LANES) as u32) * 0x9e37_79b1) ^ key;
    bits = (bits ^ (bits >> 16)) * 0x85eb_ca6b;
    bits = (bits ^ (bits >> 13)) * 0xc2b2_ae35;
    bits ^ (bits >> 16)
}

#[inline(always)]
fn drop_out<U: Unit>(unit: U, value: Floats<U>, rate: f32, key: u32, index: usize) -> Floats<U> {
    let uniform: Floats<U> = (draw(unit, key, index) >> 8).bitcast::<Ints<U>>().to_float();
    uniform.simd_ge(rate * (1 << 24) as f32).select(value * (1.0 / (1.0 - rate)), unit.real(0.0))
}

/// The codes at the ends of a format, counted from its zero point.
fn ends(format: Format) -> (f32, f32) {
    ((format.low - format.zero_point) as f32, (format.high - format.zero_point) as f32)
}

#[inline(always)]
pub(super) fn apply<U: Unit>(unit: U, function: Pointwise, mut x: Floats<U>, index: usize) -> Floats<U> {
    match function {
        Pointwise::Identity => x,
        Pointwise::Activation(Activation::Relu) => unit.real(0.0).max(x),
        Pointwise::Activation(Activation::LeakyRelu { slope }) => x.simd_gt(0.0).select(x, x * slope),
        Pointwise::Activation(Activation::Clip { low, high }) => x.max(low).min(high),
        Pointwise::Activation(smooth) => {
            x.as_mut_slice().iter_mut().for_each(|x| *x = smooth.apply(*x));
            x
        }
        Pointwise::Quantise(format) => {
            let (low, high) = ends(format);
            // bf16 has lost whatever broke a tie, and the hardware breaks them upwards.
            let codes = x / format.scale + if U::PACK == 2 { 1e-3 } else { 0.0 };
            codes.round_ties_even().max(low).min(high) * format.scale
        }
        Pointwise::Dropout { rate, key } => drop_out(unit, x, rate, key, index),
        Pointwise::Noise { deviation, key } => {
            // The sum of four random bytes has a mean of 510 and a deviation of 147.8.
            let bits = draw(unit, key, index);
            let halves = (bits & 0x00ff_00ff) + ((bits >> 8) & 0x00ff_00ff);
            let sum: Floats<U> = ((halves & 0xffff) + (halves >> 16)).bitcast::<Ints<U>>().to_float();
            (sum - 510.0).mul_add(deviation / 147.8, x)
        }
    }
}

/// The gradient at the input `x`, from that at the output `y`.
#[inline(always)]
fn slope<U: Unit>(unit: U, function: Pointwise, [x, y, gradient]: [Floats<U>; 3], index: usize) -> Floats<U> {
    let zero = unit.real(0.0);
    match function {
        Pointwise::Identity | Pointwise::Noise { .. } => gradient,
        Pointwise::Activation(Activation::Relu) => unit.gate(gradient, x),
        Pointwise::Activation(Activation::LeakyRelu { slope }) => x.simd_gt(0.0).select(gradient, gradient * slope),
        Pointwise::Activation(Activation::Clip { low, high }) => {
            (x.simd_gt(low) & x.simd_lt(high)).select(gradient, zero)
        }
        Pointwise::Activation(Activation::Sigmoid) => gradient * (y - y * y),
        Pointwise::Activation(Activation::Tanh) => gradient - gradient * y * y,
        Pointwise::Quantise(format) => {
            let (low, high) = ends(format);
            (x.simd_gt((low - 0.5) * format.scale) & x.simd_lt((high + 0.5) * format.scale)).select(gradient, zero)
        }
        Pointwise::Dropout { rate, key } => drop_out(unit, gradient, rate, key, index),
    }
}

#[inline(always)]
fn forward<U: Unit>(unit: U, function: Pointwise, input: &[u32], output: &mut [u32]) {
    for pair in 0..unit.pairs(output) {
        let [a, b] = unit.load_pair(input, pair);
        unit.store_pair(output, pair, [apply(unit, function, a, 2 * pair), apply(unit, function, b, 2 * pair + 1)]);
    }
}

#[inline(always)]
fn backward<U: Unit>(
    unit: U,
    function: Pointwise,
    [input, output, gradient]: [&[u32]; 3],
    gate: bool,
    back: &mut [u32],
) {
    for pair in 0..unit.pairs(back) {
        let (x, y, g) = (unit.load_pair(input, pair), unit.load_pair(output, pair), unit.load_pair(gradient, pair));
        let a = slope(unit, function, [x[0], y[0], g[0]], 2 * pair);
        let b = slope(unit, function, [x[1], y[1], g[1]], 2 * pair + 1);
        unit.store_pair(back, pair, if gate { [unit.gate(a, x[0]), unit.gate(b, x[1])] } else { [a, b] });
    }
}

impl Reals {
    pub fn map(self, function: Pointwise, input: &[u32], output: &mut [u32]) {
        with_reals!(self, unit => forward(unit, function, input, output));
    }

    /// `tensors` are the input, the output and the output's gradient. With `gate`, only positive inputs get one.
    pub fn map_gradient(self, function: Pointwise, tensors: [&[u32]; 3], gate: bool, back: &mut [u32]) {
        with_reals!(self, unit => backward(unit, function, tensors, gate, back));
    }
}
