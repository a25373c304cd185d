//! A photocurrent kernel that is trained with the network.

use super::draft::{Draft, Grid, Op, Parameters, Weighted};
use super::draws::{Purpose, draws};
use super::preprocess::{Preprocessor, sample, statistics, unit_scale};
use crate::architecture::Bits;
use crate::data::Dataset;
use crate::fixed::Format;
use crate::float;
use crate::graph::Shape;
use crate::ops::Affine;
use crate::window::Window;
use rand::Rng;

/// A convolution with no bias, summed as currents and then digitised:
///
/// `code = adc.code(sum((level + N(0, programming_error)) * current) + N(0, noise))`
#[derive(Clone, Debug, PartialEq)]
pub struct FrontEnd {
    pub window: Window,
    pub maps: usize,
    /// The responsivities that a cell can be programmed to, ascending.
    pub levels: Vec<f32>,
    pub programming_error: f32,
    pub noise: f32,
    pub adc: Format,
}

impl FrontEnd {
    /// The ADC's codes for one array, if the window fits it.
    pub fn output(&self, array: Shape) -> Option<Shape> {
        self.window.output(array, self.maps)
    }

    /// The start of a draft, up to the scaled codes, and the preprocessor that takes the ADC's codes to the same.
    pub(super) fn draft(&self, currents: &Dataset, output: Shape, seed: u64, rounded: bool) -> (Draft, Preprocessor) {
        let mut random = draws(seed, Purpose::Weights, [0, 0]);
        let range = self.levels[0]..=self.levels[self.levels.len() - 1];
        let cells = self.maps * self.window.taps() * currents.shape.channels;
        let kernel = Weighted {
            sparsity: 0.0,
            window: Some(self.window),
            groups: 1,
            bits: Bits { weights: 0, activations: 0 },
            weights: Parameters::new((0..cells).map(|_| random.random_range(range.clone())).collect()),
            bias: Parameters::new(vec![0.0; self.maps]),
            grid: Grid::Levels { levels: self.levels.clone(), error: self.programming_error },
        };
        let (levels, adc) = (kernel.rounded(), self.adc);
        let dot = |currents: &[f32], levels: &[f32]| currents.iter().zip(levels).map(|(a, b)| a * b).sum::<f32>();
        let (mean, deviation) = statistics(sample(currents).step_by(8).map(|frame| {
            let sums = self.window.convolve((&frame, currents.shape), output, (&levels, 1), 0.0, dot);
            sums.into_iter().map(|sum| adc.code(sum) as f32).collect()
        }));
        let scale = unit_scale(mean, deviation.hypot((self.noise / adc.scale).into()));
        let (gain, offset) = (vec![scale / adc.scale; self.maps], vec![scale * adc.zero_point as f32; self.maps]);
        let mut draft = Draft::new(currents.shape);
        for (name, op) in [
            ("the photocurrent kernel", Op::Weighted(kernel)),
            ("the read noise", Op::Noise { deviation: self.noise }),
            ("the ADC", Op::Frozen(float::Op::Quantise(adc.into()))),
            ("the input scaling", Op::Frozen(float::Op::Affine(Affine { scale: gain, offset }))),
        ] {
            draft.then(name, output, op);
        }
        let format = rounded.then(|| Format::new(adc.bits(), adc.signed(), 1.0, 0));
        (draft, Preprocessor { centre: 0.0, scale, format })
    }
}
