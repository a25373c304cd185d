//! The loss of a regression, and its gradient.

use super::channels::occupied;
use super::load::{across, rows};
use super::unit::Unit;
use super::{Packing, Reals};
use fearless_simd::prelude::*;

/// Few enough pixels that their sum in `f32` loses nothing that matters.
const BAND: usize = 256;

/// What a group's outputs should be: `(target - centre) * scale`, with a centre and a scale for each channel.
pub struct Wanted<'a> {
    /// The frames' targets, back to back.
    pub targets: &'a [f32],
    pub centres: &'a [f32],
    pub scales: &'a [f32],
}

#[inline(always)]
fn run<U: Unit>(unit: U, packing: Packing, wanted: &Wanted, output: &[u32], weight: f32, gradient: &mut [u32]) -> f64 {
    let (shape, pairs) = (packing.shape, packing.stored_channels() / 2);
    let (rows, occupied) =
        (rows(wanted.targets, shape.elements()), occupied(unit, wanted.targets.len() / shape.elements()));
    let mut total = 0.0;
    for start in (0..shape.pixels()).step_by(BAND) {
        let mut squares = unit.real(0.0);
        for pixel in start..shape.pixels().min(start + BAND) {
            for pair in 0..pairs {
                let mut errors = unit.load_pair(output, pixel * pairs + pair);
                for (channel, error) in (2 * pair..).zip(&mut errors) {
                    *error = if channel < shape.channels {
                        let target = across(unit, &rows, pixel * shape.channels + channel);
                        unit.gate(*error - (target - wanted.centres[channel]) * wanted.scales[channel], occupied)
                    } else {
                        unit.real(0.0)
                    };
                    squares = error.mul_add(*error, squares);
                }
                unit.store_pair(gradient, pixel * pairs + pair, [errors[0] * weight, errors[1] * weight]);
            }
        }
        total += f64::from(squares.reduce_sum());
    }
    total
}

impl Reals {
    /// The sum of the squared errors of `output`. `gradient` gets each error times `weight`.
    pub fn squared_error(
        self,
        packing: Packing,
        wanted: &Wanted,
        output: &[u32],
        weight: f32,
        gradient: &mut [u32],
    ) -> f64 {
        with_reals!(self, unit => run(unit, packing, wanted, output, weight, gradient))
    }
}
