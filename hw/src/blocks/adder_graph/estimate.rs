//! What an adder graph takes, without working it out.

use super::sharing::WIDEST_SPLIT_INPUT;
use crate::blocks::Logic;
use crate::circuit::Pipeline;

/// A matrix, in the terms that its cost follows.
#[derive(Clone, Copy)]
pub struct Size {
    pub outputs: usize,
    /// The outputs that read each input.
    pub readers: usize,
    /// The nonzero signed digits of all weights.
    pub digits: usize,
    pub weights: usize,
    /// The bits of an input in each step.
    pub bits: u32,
}

impl Size {
    /// The adders for the terms. The more outputs read an input, the more they share.
    pub fn logic(self, pipeline: Pipeline) -> Logic {
        let (bits, digits) = (f64::from(self.bits), self.digits as f64);
        let uses = (digits / self.weights.max(1) as f64 * self.readers as f64).max(1.0);
        let each = if self.bits <= WIDEST_SPLIT_INPUT {
            1.25 * bits * uses.powf(-0.06)
        } else {
            1.15 * (bits + 1.0) * uses.powf(-0.15)
        };
        let cells = (digits - self.outputs as f64).max(0.0) * each;
        let flip_flops = 1.2 * cells / pipeline.adders_per_cycle as f64;
        Logic { logic_cells: cells as usize, flip_flops: flip_flops as usize }
    }
}
