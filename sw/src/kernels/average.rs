//! Average pools and upsampling, and their gradients.

use super::finish::{Finish, Finishing};
use super::unit::Unit;
use super::{Links, Reals};
use crate::graph::Shape;
use crate::ops::AveragePool;
use fearless_simd::prelude::*;

/// By output pixel: input pixels and their weights, the same for every channel.
pub struct Mix(Vec<Vec<(u32, f32)>>);

impl Mix {
    pub fn average(pool: &AveragePool, input: Shape, output: Shape) -> Self {
        let terms = |(pixel, links): (usize, &Vec<(u32, u32)>)| {
            let share = 1.0 / pool.divisor(input, pixel / output.width, pixel % output.width) as f32;
            links.iter().map(|&(_, input)| (input, share)).collect()
        };
        Self(Links::window(pool.window, input, output, false).by_output.iter().enumerate().map(terms).collect())
    }

    /// Each output pixel is a copy of this input pixel.
    pub fn copies(sources: &[u32]) -> Self {
        Self(sources.iter().map(|&source| vec![(source, 1.0)]).collect())
    }

    /// From the outputs' gradient to that of all `inputs` pixels.
    pub fn transposed(&self, inputs: usize) -> Self {
        let mut transposed = vec![Vec::new(); inputs];
        for (output, terms) in (0..).zip(&self.0) {
            terms.iter().for_each(|&(input, weight)| transposed[input as usize].push((output, weight)));
        }
        Self(transposed)
    }

    #[inline(always)]
    fn run<U: Unit>(&self, unit: U, input: &[u32], mut sink: Finishing) {
        let pairs = unit.pairs(sink.output) / self.0.len();
        for (pixel, terms) in self.0.iter().enumerate() {
            for pair in 0..pairs {
                let mut sums = [unit.real(0.0); 2];
                for &(source, weight) in terms {
                    let [a, b] = unit.load_pair(input, source as usize * pairs + pair);
                    sums = [a.mul_add(weight, sums[0]), b.mul_add(weight, sums[1])];
                }
                sink.store(unit, pixel * pairs + pair, 2 * pair, sums);
            }
        }
    }
}

impl Reals {
    pub fn mix(self, mix: &Mix, input: &[u32], finish: Finish, output: &mut [u32]) {
        with_reals!(self, unit => mix.run(unit, input, Finishing { finish, output }));
    }
}
