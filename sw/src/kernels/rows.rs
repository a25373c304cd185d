//! Loops over a filter's weights, with neighbouring weights in the lanes.

use super::Reals;
use super::unit::{Floats, Unit};
use fearless_simd::prelude::*;
use half::bf16;

/// Adds a run of elements, times `weight`, to another.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub from: usize,
    pub to: usize,
    pub weight: f32,
}

/// One update by Adam's rule. RMSProp is the case with no momentum and no correction for bias.
#[derive(Clone, Copy, Debug)]
pub struct OptimiserStep {
    pub rate: f32,
    pub momentum: f32,
    pub square_decay: f32,
}

/// Moments stay clear of subnormal numbers, on which many processors are a hundred times slower.
const TINY: f32 = 1e-30;
const EPSILON: f32 = 1e-7;

#[inline(always)]
fn optimise(step: OptimiserStep, gradient: &[f32], [values, means, squares]: [&mut [f32]; 3]) {
    let change = |mean: f32, gradient: f32, square: &mut f32| {
        *square = step.square_decay * *square + (1.0 - step.square_decay) * gradient * gradient + TINY;
        step.rate * mean / (square.sqrt() + EPSILON)
    };
    let elements = values.iter_mut().zip(gradient).zip(squares);
    if step.momentum == 0.0 {
        for ((value, &gradient), square) in elements {
            *value -= change(gradient, gradient, square);
        }
    } else {
        for (((value, &gradient), square), mean) in elements.zip(means) {
            *mean = step.momentum * *mean + (1.0 - step.momentum) * gradient + TINY;
            *value -= change(*mean, gradient, square);
        }
    }
}

#[inline(always)]
fn blend<U: Unit>(unit: U, terms: &[Term], run: usize, from: &[f32], to: &mut [f32]) {
    for term in terms {
        let (from, to) = (&from[term.from..][..run], &mut to[term.to..][..run]);
        let (mut from, mut to) = (from.chunks_exact(U::LANES), to.chunks_exact_mut(U::LANES));
        for (to, from) in to.by_ref().zip(&mut from) {
            let sum = Floats::<U>::from_slice(unit.simd(), to);
            Floats::<U>::from_slice(unit.simd(), from).mul_add(term.weight, sum).store_slice(to);
        }
        for (to, from) in to.into_remainder().iter_mut().zip(from.remainder()) {
            *to += term.weight * from;
        }
    }
}

#[inline(always)]
fn encode<U: Unit>(_: U, rows: &[f32], by_filter: bool, words: &mut [u32]) {
    let bits = |weight: &f32| u32::from(bf16::from_f32(*weight).to_bits());
    if U::PACK == 1 {
        words.copy_from_slice(bytemuck::cast_slice(rows));
    } else if by_filter {
        for ((word, first), second) in words.iter_mut().zip(rows).zip(&rows[rows.len() / 2..]) {
            *word = bits(first) | bits(second) << 16;
        }
    } else {
        for (half, &weight) in bytemuck::cast_slice_mut::<u32, bf16>(words).iter_mut().zip(rows) {
            *half = bf16::from_f32(weight);
        }
    }
}

#[inline(always)]
fn round(step: f32, limit: f32, weights: &mut [f32], rounded: &mut [f32]) {
    for (weight, rounded) in weights.iter_mut().zip(rounded) {
        *weight = weight.max(-(limit + 0.5) * step).min((limit + 0.5) * step);
        *rounded = (*weight / step).round_ties_even().max(-limit).min(limit) * step;
    }
}

impl Reals {
    /// `state` is the values, their gradient's running mean and its running mean square.
    pub fn optimise(self, step: OptimiserStep, gradient: &[f32], state: [&mut [f32]; 3]) {
        with_reals!(self, _unit => optimise(step, gradient, state));
    }

    pub fn blend(self, terms: &[Term], run: usize, from: &[f32], to: &mut [f32]) {
        with_reals!(self, unit => blend(unit, terms, run, from, to));
    }

    /// Packs the rows of one word of filters. A word holds neighbouring channels, or else neighbouring filters.
    pub fn encode(self, rows: &[f32], by_filter: bool, words: &mut [u32]) {
        with_reals!(self, unit => encode(unit, rows, by_filter, words));
    }

    /// Rounds to at most `limit` steps from zero, and keeps the weights themselves within half a step of that.
    pub fn round(self, step: f32, limit: f32, weights: &mut [f32], rounded: &mut [f32]) {
        with_reals!(self, _unit => round(step, limit, weights, rounded));
    }
}
