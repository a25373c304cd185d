//! Makes weights cheap to wire up: prunes the smallest, and learns how many low bits each of the others can do without.

use super::draft::{Draft, Grid, Op, Parameters, Weighted};
use crate::kernels::{OptimiserStep, Reals};
use serde::{Deserialize, Serialize};

/// The weights to prune are picked again after so many steps, so that one which has grown can come back.
const PRUNING_STEPS: usize = 16;

/// A weight's width can move by this many times its bits over the steps in which widths are learnt.
const WIDTH_TRAVEL: f32 = 12.0;

/// What a layer's weights leave out. Either list is empty if it is not in use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Thinning {
    pruned: Vec<bool>,
    /// The low bits of each code that are zero, before rounding.
    dropped_bits: Option<Parameters>,
    /// What a bit of one weight costs in hardware: its input's bits, for each pixel that the layer gives.
    bit_cost: f32,
}

impl Thinning {
    pub fn new(bit_cost: f32) -> Self {
        Self { bit_cost, ..Self::default() }
    }

    /// Changes the `rounded` weights from number `first` on, which have one step and at most `limit` of it.
    pub fn apply(&self, first: usize, (step, limit): (f32, f32), weights: &[f32], rounded: &mut [f32]) {
        if let Some(dropped) = &self.dropped_bits {
            for ((rounded, weight), bits) in rounded.iter_mut().zip(weights).zip(&dropped.values[first..]) {
                let unit = (1_u32 << (bits + 0.5) as u32) as f32;
                let most = (limit / unit).floor();
                *rounded = (weight / (step * unit)).round_ties_even().clamp(-most, most) * unit * step;
            }
        }
        let pruned = self.pruned.get(first..).unwrap_or_default();
        rounded.iter_mut().zip(pruned).filter(|(_, pruned)| **pruned).for_each(|(rounded, _)| *rounded = 0.0);
    }
}

/// Marks the smallest of `weights`: that share of them, rounded up.
pub fn smallest(weights: &[f32], share: f32) -> Vec<bool> {
    let count = ((weights.len() as f32 * share).ceil() as usize).min(weights.len() - 1);
    let (mut order, mut marks) = (Vec::from_iter(0..weights.len()), vec![false; weights.len()]);
    order.select_nth_unstable_by(count, |&a, &b| weights[a].abs().total_cmp(&weights[b].abs()).then(a.cmp(&b)));
    order[..count].iter().for_each(|&at| marks[at] = true);
    marks
}

impl Draft {
    /// Thins the rounded layers before step `done` of the `steps` that thinning takes. `penalty` is the loss that all
    /// their bits are worth together.
    pub(super) fn thin(&mut self, reals: Reals, penalty: f32, done: usize, steps: usize) {
        let cost = |op: &Op| match op {
            Op::Weighted(Weighted { grid: Grid::Steps { thinning, .. }, weights, bits, .. }) => {
                thinning.bit_cost * weights.values.len() as f32 * bits.weights as f32
            }
            _ => 0.0,
        };
        let price = penalty / self.nodes.iter().map(|node| cost(&node.op)).sum::<f32>();
        for node in &mut self.nodes {
            let Op::Weighted(layer) = &mut node.op else { continue };
            let rounded = if penalty > 0.0 { layer.rounded() } else { Vec::new() };
            let Weighted { grid: Grid::Steps { thinning, .. }, weights, sparsity, bits, .. } = layer else { continue };
            if *sparsity > 0.0 && (done.is_multiple_of(PRUNING_STEPS) || done + 1 == steps) {
                // Most go early, while the network has time to make up for them.
                let left = 1.0 - (done + 1) as f32 / steps as f32;
                thinning.pruned = smallest(&weights.values, *sparsity * (1.0 - left.powi(3)));
            }
            if penalty > 0.0 {
                // A bit fewer doubles a weight's rounding error. The optimiser's means hold the loss's latest gradient.
                let gradient = |at: usize| {
                    let saving = if rounded[at] == 0.0 { 0.0 } else { price * thinning.bit_cost };
                    weights.means[at] * (rounded[at] - weights.values[at]) * std::f32::consts::LN_2 - saving
                };
                // The optimiser's floor on a gradient's size is meant for weights, whose gradients are far larger.
                let gradient = Vec::from_iter((0..rounded.len()).map(|at| gradient(at) / (price * thinning.bit_cost)));
                let rate = (WIDTH_TRAVEL * bits.weights as f32 / steps as f32).min(0.25);
                let dropped = thinning.dropped_bits.get_or_insert_with(|| Parameters::new(vec![0.0; rounded.len()]));
                dropped.optimise(reals, OptimiserStep { rate, momentum: 0.9, square_decay: 0.99 }, &gradient);
                dropped.values.iter_mut().for_each(|dropped| *dropped = dropped.clamp(0.0, bits.weights as f32 - 1.0));
            }
        }
    }
}
