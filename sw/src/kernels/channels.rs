//! Sums and linear maps by channel: biases, batch normalisation and residual adds.

use super::unit::{Floats, Unit};
use super::{QUAD, Reals};
use fearless_simd::prelude::*;

/// One channel's `a * first + b * second + constant`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub first: f32,
    pub second: f32,
    pub constant: f32,
}

impl Line {
    /// A line for each stored channel.
    pub fn affine(scale: &[f32], offset: &[f32]) -> Vec<Self> {
        let line = |(&first, &constant)| Self { first, second: 0.0, constant };
        let mut lines: Vec<_> = scale.iter().zip(offset).map(line).collect();
        lines.resize(scale.len().next_multiple_of(QUAD), Self::default());
        lines
    }

    /// Adds two tensors with any number of channels.
    pub const SUM: [Self; 2] = [Self { first: 1.0, second: 1.0, constant: 0.0 }; 2];
}

/// Above zero in the first `frames` lanes.
#[inline(always)]
pub(super) fn occupied<U: Unit>(unit: U, frames: usize) -> Floats<U> {
    let lanes: [f32; 16] = std::array::from_fn(|lane| frames as f32 - lane as f32);
    Floats::<U>::from_slice(unit.simd(), &lanes[..U::LANES])
}

#[inline(always)]
fn combine<U: Unit>(unit: U, lines: &[Line], [a, b]: [&[u32]; 2], frames: usize, gate: bool, output: &mut [u32]) {
    let occupied = occupied(unit, frames);
    for (pair, lines) in (0..unit.pairs(output)).zip(lines.as_chunks::<2>().0.iter().cycle()) {
        let (mut sums, b) = (unit.load_pair(a, pair), unit.load_pair(b, pair));
        for ((sum, b), line) in sums.iter_mut().zip(b).zip(lines) {
            *sum = unit.gate(sum.mul_add(line.first, b.mul_add(line.second, line.constant)), occupied);
            if gate {
                *sum = unit.gate(*sum, b);
            }
        }
        unit.store_pair(output, pair, sums);
    }
}

#[inline(always)]
fn moments<U: Unit>(unit: U, a: &[u32], b: Option<&[u32]>, frames: usize, totals: &mut [[f32; 2]]) {
    /// Few enough pixels to stay in the cache while each quad is summed.
    const BAND: usize = 64;
    let (occupied, quads) = (occupied(unit, frames), totals.len() / QUAD);
    let pixels = unit.pairs(a) / (2 * quads);
    totals.fill([0.0; 2]);
    for start in (0..pixels).step_by(BAND) {
        for (quad, totals) in totals.as_chunks_mut::<QUAD>().0.iter_mut().enumerate() {
            let (mut sums, mut products) = ([unit.real(0.0); QUAD], [unit.real(0.0); QUAD]);
            for pixel in start..pixels.min(start + BAND) {
                for half in 0..2 {
                    let pair = 2 * (pixel * quads + quad) + half;
                    let a = unit.load_pair(a, pair);
                    sums[2 * half] += a[0];
                    sums[2 * half + 1] += a[1];
                    if let Some(b) = b {
                        let b = unit.load_pair(b, pair);
                        products[2 * half] = a[0].mul_add(b[0], products[2 * half]);
                        products[2 * half + 1] = a[1].mul_add(b[1], products[2 * half + 1]);
                    }
                }
            }
            for channel in 0..QUAD {
                totals[channel][0] += unit.gate(sums[channel], occupied).reduce_sum();
                totals[channel][1] += unit.gate(products[channel], occupied).reduce_sum();
            }
        }
    }
}

impl Reals {
    /// Applies `lines`, by stored channel, to two tensors. The output is zero past the first `frames` lanes, and
    /// with `gate` wherever the second tensor is not above zero.
    pub fn combine(self, lines: &[Line], tensors: [&[u32]; 2], frames: usize, gate: bool, output: &mut [u32]) {
        with_reals!(self, unit => combine(unit, lines, tensors, frames, gate, output));
    }

    /// By stored channel, over the first `frames` lanes: the sums of `a` and of `a * b`.
    pub fn moments(self, a: &[u32], b: Option<&[u32]>, frames: usize, totals: &mut [[f32; 2]]) {
        with_reals!(self, unit => moments(unit, a, b, frames, totals));
    }
}
