//! Rounds weights so that their errors cancel on the inputs that the layer really sees.

use rayon::prelude::*;

/// Errors are traded within blocks of this many weights, which keeps the work linear in a filter's length.
const BLOCK: usize = 256;
/// The share of the mean variance added to each input's, however many samples there are.
const DAMPING: f64 = 0.01;

/// What one group of filters reads.
pub struct Inputs {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    /// By block: the Cholesky factor of the covariance, row by row. Empty if the inputs are independent.
    factors: Vec<Vec<Vec<f64>>>,
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    let mut lanes = [0.0f32; 16];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(lanes).map(f64::from).sum()
}

fn factor(inputs: &[Vec<f32>], variances: &[f64]) -> Vec<Vec<f64>> {
    let samples = inputs[0].len() as f64;
    // With few samples for each input, the covariance is mostly chance.
    let distrust = DAMPING + 0.25 * inputs.len() as f64 / samples;
    let damping = distrust * variances.iter().sum::<f64>() / inputs.len() as f64 + 1e-9;
    let mut rows: Vec<Vec<f64>> = Vec::new();
    for (input, variance) in inputs.iter().zip(variances) {
        let mut row: Vec<f64> = Vec::new();
        for (other, above) in inputs.iter().zip(&rows) {
            let explained: f64 = row.iter().zip(above).map(|(a, b)| a * b).sum();
            row.push((dot(input, other) / samples - explained) / above[row.len()]);
        }
        let explained: f64 = row.iter().map(|x| x * x).sum();
        row.push((variance + damping - explained).max(damping).sqrt());
        rows.push(row);
    }
    rows
}

impl Inputs {
    /// `samples` holds the values that each weight of a filter meets.
    pub fn new(mut samples: Vec<Vec<f32>>) -> Self {
        let count = samples[0].len() as f64;
        let means: Vec<f64> = samples.iter().map(|x| x.iter().map(|&x| f64::from(x)).sum::<f64>() / count).collect();
        samples.iter_mut().zip(&means).for_each(|(x, &mean)| x.iter_mut().for_each(|x| *x -= mean as f32));
        let variances: Vec<f64> = samples.iter().map(|x| dot(x, x) / count).collect();
        let blocks = samples.par_chunks(BLOCK).zip(variances.par_chunks(BLOCK));
        let factors = blocks.map(|(samples, variances)| factor(samples, variances)).collect();
        Self { means, variances, factors }
    }

    /// Inputs with these means and variances, and nothing in common.
    pub fn independent(moments: &[(f64, f64)]) -> Self {
        let (means, variances) = moments.iter().copied().unzip();
        Self { means, variances, factors: Vec::new() }
    }

    /// Rounds each of `weights / step` up or down, within `bits`. Each choice makes up for the errors before it.
    pub fn round(&self, weights: &[f64], step: f64, bits: u32) -> Vec<i16> {
        let mut codes: Vec<i16> = weights.iter().map(|weight| nearest(weight / step, bits) as i16).collect();
        for ((weights, codes), rows) in weights.chunks(BLOCK).zip(codes.chunks_mut(BLOCK)).zip(&self.factors) {
            let mut owed = vec![0.0; weights.len()];
            for (at, row) in rows.iter().enumerate().rev() {
                let exact = weights[at] / step;
                let code = nearest((exact + owed[at] / row[at]).clamp(exact.floor(), exact.ceil()), bits);
                owed.iter_mut().zip(row).for_each(|(owed, share)| *owed += share * (exact - code));
                codes[at] = code as i16;
            }
        }
        codes
    }
}

/// The largest magnitude of a weight.
pub fn limit(bits: u32) -> f64 {
    f64::from((1u32 << (bits - 1)) - 1).max(1.0)
}

/// The nearest weight of `bits`. One bit holds -1 or 1.
pub fn nearest(exact: f64, bits: u32) -> f64 {
    if bits == 1 { if exact > 0.0 { 1.0 } else { -1.0 } } else { exact.round().clamp(-limit(bits), limit(bits)) }
}
