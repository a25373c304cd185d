//! From the pixels' photocurrents to ADC codes. Currents here are shares of the size of `photocurrent_na`.

use super::cells::{Cell, Cells};
use super::draws::{Draws, normal};
use super::pixels::{Pixels, Scene};
use super::{Matrix, Sensor};
use crate::fixed::Format;
use crate::graph::Shape;
use rand::Rng;

/// The elementary charge, in nanocoulombs.
const CHARGE_NC: f32 = 1.602_176_6e-10;

/// The pixels' currents at the end of a scene, for one draw of the array.
pub(super) struct Reading {
    /// The current less any dark level that is subtracted, or its change in frame-difference mode.
    pub signal: Vec<f32>,
    /// The current that carries shot noise: both readings of a difference.
    pub flow: Vec<f32>,
}

impl Sensor {
    /// The ADC behind `matrix`, with its scale as a share of [`Self::unit_na`]. Zero current is code 0.
    /// A trained kernel's range is set before training, and does not depend on `matrix`.
    pub fn adc(&self, array: Shape, matrix: Option<&Matrix>) -> Format {
        let (full_scale_na, signed) = self.adc_range(array, matrix);
        let codes = Format::new(self.adc_bits, signed, 1.0, 0);
        Format { scale: full_scale_na / self.unit_na() / codes.high as f32, ..codes }
    }

    /// The current of the largest code in nA, and whether codes can be negative.
    pub(super) fn adc_range(&self, array: Shape, matrix: Option<&Matrix>) -> (f32, bool) {
        let (largest_sum, negative) = match matrix.filter(|_| !self.kernel.is_trained()) {
            Some(Matrix { window, responsivities, .. }) => {
                let sum = |map: &[f32], sign: f32| map.iter().map(|cell| (cell * sign).max(0.0)).sum::<f32>();
                let sums = responsivities.chunks(window.taps()).flat_map(|map| [sum(map, 1.0), sum(map, -1.0)]);
                (sums.fold(1e-3, f32::max), responsivities.iter().any(|&cell| cell < 0.0))
            }
            None => (((self.window(array).taps() * array.channels) as f32).sqrt(), self.responsivities()[0] < 0.0),
        };
        let dark_na = if self.subtract_dark { 0.0 } else { self.dark_current_na };
        let facilitation = if self.memory { self.facilitation } else { 0.0 };
        let lit_na = self.photocurrent_na * (1.0 + facilitation) + dark_na;
        let full_scale_na = self.adc_full_scale_na.unwrap_or(largest_sum * lit_na.abs().max(dark_na));
        (full_scale_na, negative || lit_na < 0.0 || self.frame_difference)
    }

    /// The variance of one output, when `flow` is the sum of the sizes of its cells' currents.
    pub(super) fn noise_variance(&self, flow: f32) -> f32 {
        let readings = if self.frame_difference { 2.0 } else { 1.0 };
        let shot = 2.0 * CHARGE_NC * self.bandwidth_hz / self.unit_na();
        shot * flow + readings * (self.read_noise_na / self.unit_na()).powi(2)
    }

    pub(super) fn watch(&self, scene: &impl Scene, frame_ms: f32, array: Shape, draws: &mut Draws) -> Reading {
        let (mut pixels, end_ms) = (Pixels::new(self, scene, array.elements()), scene.duration_ms());
        let mut before_end = |ms: f32| pixels.run((end_ms - ms).max(0.0));
        let earlier = self.frame_difference.then(|| before_end(frame_ms));
        let gap_ms = if self.stacked_frames > 1 { self.stack_gap_ms(end_ms, frame_ms) } else { 0.0 };
        let frames = Vec::from_iter((0..self.stacked_frames).rev().map(|gaps| before_end(gaps as f32 * gap_ms)));
        let (dark, sign) = (self.dark_current_na / self.unit_na(), self.photocurrent_na.signum());
        let (kept_dark, random) = (if self.subtract_dark { 0.0 } else { dark }, draws.array());
        let gain = |_| {
            let dead = self.dead_pixels > 0.0 && random.random::<f32>() < self.dead_pixels;
            if dead { 0.0 } else { (1.0 + normal(random, self.variation)).max(0.0) }
        };
        let gains: Vec<f32> = (0..array.elements()).map(gain).collect();
        let [mut signal, mut flow] = [(); 2].map(|()| Vec::with_capacity(frames.len() * gains.len()));
        for pixel in (0..gains.len()).step_by(array.channels) {
            for frame in &frames {
                for at in pixel..pixel + array.channels {
                    let (now, before) = (sign * frame[at], earlier.as_ref().map(|earlier| sign * earlier[at]));
                    signal.push(gains[at] * (now + kept_dark - before.map_or(0.0, |before| before + kept_dark)));
                    flow.push(gains[at] * ((now + dark).abs() + before.map_or(0.0, |before| (before + dark).abs())));
                }
            }
        }
        Reading { signal, flow }
    }

    /// Sums the currents through one draw of the programmed cells, adds the noise, and converts.
    pub(super) fn convert(
        &self,
        reading: &Reading,
        (array, matrix, cells, adc): (Shape, &Matrix, Cells, Format),
        draws: &mut Draws,
        codes: &mut [f32],
    ) {
        let (rows, columns) = (matrix.window.rows, matrix.window.columns);
        let (height, width) = (array.height.div_ceil(rows.stride), array.width.div_ceil(columns.stride));
        let (maps, depth) = (codes.len() / (height * width), array.channels / matrix.groups);
        // On padded planes, each cell adds one unbroken run of pixels, at every position whatever the stride.
        let pitch = array.width + columns.padding[0] + columns.padding[1];
        let plane = pitch * (array.height + rows.padding[0] + rows.padding[1]);
        let pad = |frame: &[f32]| {
            let mut planes = vec![0.0; plane * array.channels];
            for (row, pixels) in frame.chunks(array.width * array.channels).enumerate() {
                for channel in 0..array.channels {
                    let line = &mut planes[channel * plane + (row + rows.padding[0]) * pitch + columns.padding[0]..];
                    line.iter_mut().zip(pixels[channel..].iter().step_by(array.channels)).for_each(|(a, b)| *a = *b);
                }
            }
            planes
        };
        let (signals, flows) = (pad(&reading.signal), pad(&reading.flow));
        let run = (height - 1) * rows.stride * pitch + (width - 1) * columns.stride + 1;
        for (map, levels) in matrix.responsivities.chunks(matrix.window.taps() * depth).enumerate() {
            let (mut signal, mut flow) = (vec![0.0; run], vec![0.0; run]);
            for (cell, &level) in levels.iter().enumerate() {
                let (tap, channel) = (cell / depth, map / (maps / matrix.groups) * depth + cell % depth);
                let start = channel * plane + tap / columns.size * pitch + tap % columns.size;
                let Cell { responsivity, size } = cells.draw(level, draws.array());
                signal.iter_mut().zip(&signals[start..]).for_each(|(sum, pixel)| *sum += responsivity * pixel);
                flow.iter_mut().zip(&flows[start..]).for_each(|(sum, pixel)| *sum += size * pixel);
            }
            for (row, codes) in codes.chunks_mut(width * maps).enumerate() {
                for (column, code) in codes[map..].iter_mut().step_by(maps).enumerate() {
                    let at = row * rows.stride * pitch + column * columns.stride;
                    let current = signal[at] + normal(&mut draws.noise, self.noise_variance(flow[at]).sqrt());
                    *code = adc.code(current) as f32;
                }
            }
        }
    }
}
