//! Batch normalisation, ready to run. Each pass first sums over every group, and then applies a line to each channel.

use super::draft::{BatchNorm, VARIANCE_FLOOR};
use super::linear::Share;
use crate::kernels::{Line, OptimiserStep, QUAD, Reals};

pub struct Norm {
    pub forward: Vec<Line>,
    pub backward: Vec<Line>,
    /// By channel: the batch's mean, and one over its deviation.
    statistics: Vec<[f32; 2]>,
    gain_gradient: Vec<f32>,
    offset_gradient: Vec<f32>,
}

fn totals<'a>(shares: impl Iterator<Item = &'a Share>, channel: usize) -> [f64; 2] {
    let add = |[a, b]: [f64; 2], [c, d]: [f32; 2]| [a + f64::from(c), b + f64::from(d)];
    shares.map(|share| share.moments[channel]).fold([0.0; 2], add)
}

impl Norm {
    pub fn new(channels: usize) -> Self {
        let (lines, zeros) = (vec![Line::default(); channels.next_multiple_of(QUAD)], vec![0.0; channels]);
        let statistics = vec![[0.0; 2]; channels];
        Self {
            forward: lines.clone(),
            backward: lines,
            statistics,
            gain_gradient: zeros.clone(),
            offset_gradient: zeros,
        }
    }

    pub fn share(&self) -> Share {
        Share { rows: Vec::new(), moments: vec![[0.0; 2]; self.forward.len()] }
    }

    /// Takes the sums of the input and of its square, over `count` elements a channel. They have the weight
    /// `recent` in the running statistics.
    pub fn measure<'a>(
        &mut self,
        layer: &mut BatchNorm,
        shares: impl Iterator<Item = &'a Share> + Clone,
        count: usize,
        recent: f32,
    ) {
        for (channel, statistics) in self.statistics.iter_mut().enumerate() {
            let [mean, square] = totals(shares.clone(), channel).map(|total| total / count as f64);
            let (mean, variance) = (mean as f32, (square - mean * mean).max(0.0) as f32);
            layer.mean[channel] += recent * (mean - layer.mean[channel]);
            layer.variance[channel] += recent * (variance - layer.variance[channel]);
            *statistics = [mean, 1.0 / (variance + VARIANCE_FLOOR).sqrt()];
            let first = layer.gain.values[channel] * statistics[1];
            self.forward[channel] = Line { first, second: 0.0, constant: layer.offset.values[channel] - mean * first };
        }
    }

    /// Takes the sums of the output's gradient and of its product with the input.
    pub fn measure_gradient<'a>(&mut self, shares: impl Iterator<Item = &'a Share> + Clone, count: usize) {
        for (channel, &[mean, inverse]) in self.statistics.iter().enumerate() {
            let [sum, product] = totals(shares.clone(), channel);
            let (gain, offset) = (inverse * (product - f64::from(mean) * sum) as f32, sum as f32);
            (self.gain_gradient[channel], self.offset_gradient[channel]) = (gain, offset);
            let first = self.forward[channel].first;
            let second = -first * inverse * gain / count as f32;
            self.backward[channel] = Line { first, second, constant: -first * offset / count as f32 - second * mean };
        }
    }

    /// Steps the optimiser, and goes back to the running statistics.
    pub fn update(&mut self, reals: Reals, layer: &mut BatchNorm, step: Option<OptimiserStep>) {
        if let Some(step) = step {
            layer.gain.optimise(reals, step, &self.gain_gradient);
            layer.offset.optimise(reals, step, &self.offset_gradient);
        }
        for (channel, line) in self.forward[..self.statistics.len()].iter_mut().enumerate() {
            (line.first, line.constant) = layer.affine(channel);
        }
    }
}
