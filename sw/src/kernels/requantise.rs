//! Integer products, and the ways from their sums to codes.

use super::product::Sink;
use super::unit::{Ints, Unit, Words};
use super::{Integers, Packing, Product, QUAD};
use crate::fixed::Requantise;
use fearless_simd::prelude::*;

/// A [`Requantise`] without a table or a correction, whose arithmetic fits 32 bits. Its lists go by stored channel.
pub struct NarrowRescale {
    /// `None` if all are 1.
    pub multipliers: Option<Vec<i32>>,
    pub offsets: Vec<i32>,
    pub shifts: Vec<i32>,
    pub low: i32,
    pub high: i32,
}

struct Rescaling<'a> {
    rescale: &'a NarrowRescale,
    output: &'a mut [u32],
}

impl<U: Unit> Sink<U> for Rescaling<'_> {
    #[inline(always)]
    fn put(&mut self, unit: U, quad: usize, filter: usize, mut sums: [Words<U>; QUAD]) {
        let rescale = self.rescale;
        if let Some(multipliers) = &rescale.multipliers {
            for (sum, &multiplier) in sums.iter_mut().zip(&multipliers[filter..][..QUAD]) {
                *sum *= multiplier as u32;
            }
        }
        let (offsets, shifts) = (&rescale.offsets[filter..][..QUAD], &rescale.shifts[filter..][..QUAD]);
        for channel in 0..QUAD {
            let shift = Ints::<U>::splat(unit.simd(), shifts[channel]);
            let scaled = (sums[channel].bitcast::<Ints<U>>() + offsets[channel]) >> shift;
            sums[channel] = scaled.max(rescale.low).min(rescale.high).bitcast();
        }
        let [a, b, c, d] = sums;
        if U::PACK == 4 {
            unit.store(self.output, quad, a | (b << 8) | (c << 16) | (d << 24));
        } else {
            unit.store(self.output, 2 * quad, (a & 0xffff) | (b << 16));
            unit.store(self.output, 2 * quad + 1, (c & 0xffff) | (d << 16));
        }
    }
}

struct SumsOut<'a>(&'a mut [u32]);

impl<U: Unit> Sink<U> for SumsOut<'_> {
    #[inline(always)]
    fn put(&mut self, unit: U, quad: usize, _: usize, [a, b, c, d]: [Words<U>; QUAD]) {
        let sums = &mut self.0[quad * QUAD * U::LANES..][..QUAD * U::LANES];
        unit.store(sums, 0, a);
        unit.store(sums, 1, b);
        unit.store(sums, 2, c);
        unit.store(sums, 3, d);
    }
}

#[inline(always)]
fn requantise<U: Unit>(
    _: U,
    how: &Requantise,
    corrections: &[i64],
    (sums, digit_bits): (&[u32], u32),
    to: (Packing, i32),
    output: &mut [u32],
) {
    let (packing, base) = to;
    let (bits, stored) = (32 / packing.pack, packing.stored_channels());
    output[..packing.words()].fill(0);
    for pixel in 0..packing.shape.pixels() {
        for (channel, correction) in corrections.iter().enumerate() {
            let rescale = how.rescales[if how.by_pixel { pixel } else { channel } % how.rescales.len()];
            let multiplier = i64::from(rescale.multiplier);
            let (at, offset) = (pixel * stored + channel, rescale.offset + correction * multiplier);
            let (mut totals, mut codes) = ([0; 16], [0; 16]);
            for digit in sums.chunks_exact(packing.words() * packing.pack).rev() {
                for (total, &sum) in totals.iter_mut().zip(&digit[at * U::LANES..][..U::LANES]) {
                    *total = (*total << digit_bits) + i64::from(sum as i32);
                }
            }
            for (code, total) in codes[..U::LANES].iter_mut().zip(totals) {
                *code = how.code(total * multiplier + offset, rescale);
            }
            if let Some(table) = &how.table {
                codes[..U::LANES].iter_mut().for_each(|code| *code = table[(*code - how.low) as usize]);
            }
            let (word, place) = (at >> packing.pack.trailing_zeros(), (at & (packing.pack - 1)) * bits);
            for (word, code) in output[word * U::LANES..][..U::LANES].iter_mut().zip(codes) {
                *word |= ((code - base) as u32 & u32::MAX >> (32 - bits)) << place;
            }
        }
    }
}

impl Integers {
    /// Stores codes packed as the input's are.
    pub fn product(
        self,
        product: &Product,
        weights: &[u32],
        input: &[u32],
        rescale: &NarrowRescale,
        output: &mut [u32],
    ) {
        with_integers!(self, unit => product.run(unit, weights, input, Rescaling { rescale, output }));
    }

    /// Stores the sums, one to a word.
    pub fn sums(self, product: &Product, weights: &[u32], input: &[u32], sums: &mut [u32]) {
        with_integers!(self, unit => product.run(unit, weights, input, SumsOut(sums)));
    }

    /// Requantises [`Self::sums`] in 64 bits, after adding each channel's correction. `sums` are those of each digit
    /// of the weights, back to back, with the digits' width. `to` is the output's packing, and the code that it stores
    /// as zero.
    pub fn requantise(
        self,
        how: &Requantise,
        corrections: &[i64],
        sums: (&[u32], u32),
        to: (Packing, i32),
        output: &mut [u32],
    ) {
        with_integers!(self, unit => requantise(unit, how, corrections, sums, to, output));
    }
}
