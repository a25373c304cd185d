//! Lowers convolutions and dense layers.

use crate::fixed::{Format, Op, Requantise, Rescale};
use crate::graph::Tensor;
use crate::quantise::calibrate::moments;
use crate::quantise::format::multiplier_bits;
use crate::quantise::fuse::uniform;
use crate::quantise::lower::{Lowering, View};
use crate::quantise::rescale::Line;
use crate::quantise::rounding::{Inputs, limit, nearest};
use crate::quantise::target::Target;
use crate::window::Window;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// Weights need not be finer than makes their rounding noise this share of the output's.
const QUIET: f64 = 0.25;

/// A filter as a function of the input's codes: `weights . codes + constant`, in real units.
struct Filter {
    weights: Vec<f64>,
    constant: f64,
}

/// The same as `(codes . input's codes) * unit + constant`.
struct Rounded {
    codes: Vec<i16>,
    unit: f64,
    constant: f64,
}

/// The step `m / 2^shift` with the least rounding error, among those whose multiplier `m` is cheap.
/// `weights` are in output codes for each input code.
fn best_step(weights: &[f64], variances: &[f64], bits: u32) -> Option<f64> {
    let largest = weights.iter().fold(0.0, |largest, weight| weight.abs().max(largest));
    let octave = Some(largest / (limit(bits) + 0.5)).filter(|step| step.is_normal())?.log2().ceil() as i32;
    let multipliers = 1 << (multiplier_bits(bits) - 1);
    if multipliers == 1 {
        return Some(f64::from(octave).exp2());
    }
    let floor = 0.01 * variances.iter().sum::<f64>() / variances.len() as f64 + 1e-9;
    let error = |step: f64| -> f64 {
        let errors = weights.iter().map(|weight| weight - step * nearest(weight / step, bits));
        errors.zip(variances).map(|(error, variance)| error * error * (variance + floor)).sum()
    };
    let steps = (octave - 3..=octave).flat_map(|octave| {
        (multipliers..2 * multipliers).map(move |m| f64::from(m) / f64::from(multipliers) * f64::from(octave).exp2())
    });
    steps.map(|step| (error(step), step)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, step)| step)
}

/// Rounds the weights, and moves the mean of their error into each constant.
fn round(filters: &[Filter], groups: &[Inputs], target: &Target, bits: u32) -> Vec<Rounded> {
    let inputs = |filter: usize| &groups[filter / (filters.len() / groups.len())];
    let scaled = |at: usize| filters[at].weights.iter().map(|weight| weight / target.step(at)).collect::<Vec<_>>();
    let best = |at| best_step(&scaled(at), &inputs(at).variances, bits);
    let steps: Vec<Option<f64>> = (0..filters.len()).into_par_iter().map(best).collect();
    let coarsest = steps.iter().flatten().copied().fold(0.0, f64::max);
    let round = |(at, step): (usize, Option<f64>)| {
        let (filter, inputs) = (&filters[at], inputs(at));
        let Some(step) = step else {
            return Rounded { codes: vec![0; filter.weights.len()], unit: 0.0, constant: filter.constant };
        };
        // Filters too small to be heard at the output share the layer's shifts, which keeps its shifter narrow.
        let loudness = inputs.variances.iter().map(|variance| variance + 1.0).sum::<f64>().sqrt();
        let narrow = target.bits < 6 || bits == 1;
        let step = if narrow { step } else { step.max((QUIET / loudness).min(coarsest).log2().floor().exp2()) };
        let (codes, unit) = (inputs.round(&scaled(at), step, bits), step * target.step(at));
        let errors = filter.weights.iter().zip(&codes).map(|(weight, &code)| weight - unit * f64::from(code));
        let bias: f64 = errors.zip(&inputs.means).map(|(error, mean)| error * mean).sum();
        Rounded { codes, unit, constant: filter.constant + bias }
    };
    steps.into_par_iter().enumerate().map(round).collect()
}

impl<'a> Lowering<'a> {
    /// The steps of the stage's weights, if they are already quantised and stay so. A model that quantises only its
    /// weights is a float model in a smaller file, so a lower precision applies to it.
    pub fn kept_steps(&self, tensor: Tensor) -> Option<&'a [f32]> {
        let filters = self.stages().graph[tensor].op.head.filters()?;
        let steps = filters.steps.as_deref()?;
        let reach = limit(self.widths.weights(tensor).bits) as f32 + 1.5;
        let mut rows = filters.weights.chunks(filters.weights.len() / steps.len()).zip(steps);
        (self.stages().quantised || rows.all(|(row, step)| row.iter().all(|weight| (weight / step).abs() < reach)))
            .then_some(steps)
    }

    /// A dense layer's `window` covers its input. `op` takes the weights, the padding's code and the requantiser.
    pub(super) fn lower_filters(
        &mut self,
        tensor: Tensor,
        window: Window,
        op: impl Fn(Vec<i16>, i32, Requantise) -> Op,
    ) -> View {
        let node = &self.stages().graph[tensor];
        let (filters, groups) = node.op.head().filters().expect("the stage has filters");
        let (input, steps) = (node.inputs[0], self.kept_steps(tensor));
        if steps.is_none() || !self.stages().quantised {
            self.take(self.widths.weights(tensor));
        }
        if steps.is_some() && !uniform(&self.views[input].scale) {
            self.make_plain(input);
        }
        let fill = self.fill(input, window.is_padded().then_some(0.0));
        let view = self.drift.corrected(&self.views[input], self.calibration.values(input));
        let (depth, length) = (view.scale.len() / groups, filters.weights.len() / node.shape.channels);
        let real = filters.weights.chunks(length).enumerate().map(|(at, weights)| {
            let first = at / (node.shape.channels / groups) * depth;
            let weighted = |by: &[f64]| -> Vec<f64> {
                let by = by[first..][..depth].iter().cycle();
                weights.iter().zip(by).map(|(&weight, by)| f64::from(weight) * by * node.op.scale[at]).collect()
            };
            let bias = f64::from(filters.bias[at]) * node.op.scale[at] + node.op.offset[at];
            Filter { weights: weighted(&view.scale), constant: bias + weighted(&view.offset).iter().sum::<f64>() }
        });
        let codes = self.model.formats[view.tensor];
        let (target, rounded) = if let Some(steps) = steps {
            let keep = |(at, filter): (usize, Filter)| Rounded {
                codes: filters.weights[at * length..][..length]
                    .iter()
                    .map(|w| (w / steps[at]).round() as i16)
                    .collect(),
                unit: f64::from(steps[at]) * view.scale[0] * node.op.scale[at],
                constant: filter.constant,
            };
            let rounded: Vec<_> = real.enumerate().map(keep).collect();
            (self.target(tensor, &lines(&rounded, codes), view.exact), rounded)
        } else {
            let target = self.target(tensor, &[], false);
            let bits = self.widths.weights(tensor).bits;
            let rounded = round(&real.collect::<Vec<_>>(), &self.inputs(tensor, window, groups, fill), &target, bits);
            (target, rounded)
        };
        let rescales = self.rescales(&target, &lines(&rounded, codes));
        let (weights, rescales) = assemble(rounded, rescales);
        let requantise = self.requantise(&target, rescales, false);
        self.emit(&node.name, &[view.tensor], tensor, op(weights, fill, requantise), &target)
    }

    /// What each group of the stage's filters reads, in codes.
    fn inputs(&self, tensor: Tensor, window: Window, groups: usize, fill: i32) -> Vec<Inputs> {
        let node = &self.stages().graph[tensor];
        let (input, output) = (self.stages().graph.shape(node.inputs[0]), node.shape);
        let (view, values) = (&self.views[node.inputs[0]], self.calibration.values(node.inputs[0]));
        let (format, depth) = (self.model.formats[view.tensor], input.channels / groups);
        if self.calibration.frames.is_none() {
            let in_codes = |(at, (mean, deviation)): (usize, (f64, f64))| {
                let mean = view.code(at, mean as f32).clamp(format.low.into(), format.high.into());
                (mean, (view.code(at, deviation as f32) - view.code(at, 0.0)).powi(2))
            };
            let channels: Vec<_> = moments(values, input.channels).into_iter().enumerate().map(in_codes).collect();
            return channels.chunks(depth).map(|group| Inputs::independent(&group.repeat(window.taps()))).collect();
        }
        let positions = values.len() / input.elements() * output.pixels();
        let (patches, mut random) = (positions.min(self.calibration.patches), ChaCha8Rng::seed_from_u64(0));
        let mut pixels = vec![Vec::with_capacity(patches); window.taps()];
        for patch in 0..patches {
            let position = random.random_range(patch * positions / patches..(patch + 1) * positions / patches);
            let (frame, pixel) = (position / output.pixels(), position % output.pixels());
            let sources = window.sources(input, pixel / output.width, pixel % output.width);
            for (tap, source) in pixels.iter_mut().zip(sources) {
                tap.push(source.map(|at| frame * input.pixels() + at));
            }
        }
        let code = |pixel: usize, channel: usize| {
            let code = view.code(channel, values[pixel * input.channels + channel]);
            code.clamp(format.low.into(), format.high.into()) as f32
        };
        let samples = |group: usize, weight: usize| {
            let channel = group * depth + weight % depth;
            pixels[weight / depth].iter().map(|at| at.map_or(fill as f32, |pixel| code(pixel, channel))).collect()
        };
        let group = |group| Inputs::new((0..window.taps() * depth).map(|weight| samples(group, weight)).collect());
        (0..groups).into_par_iter().map(group).collect()
    }
}

/// The real value of each filter's sum, over inputs that are `codes`.
fn lines(filters: &[Rounded], codes: Format) -> Vec<Line> {
    let line = |filter: &Rounded| {
        let sum = |sign: i16| filter.codes.iter().filter(|code| code.signum() == sign).map(|&it| f64::from(it)).sum();
        let ([up, down], [low, high]): ([f64; 2], _) = ([1, -1].map(sum), [codes.low, codes.high].map(f64::from));
        Line { gain: filter.unit, offset: filter.constant, sums: [up * low + down * high, up * high + down * low] }
    };
    filters.iter().map(line).collect()
}

/// The layer's weights and rescales. A filter whose output is constant gets zero weights and a live filter's
/// multiplier and shift, so that it widens nothing.
fn assemble(mut filters: Vec<Rounded>, mut rescales: Vec<Rescale>) -> (Vec<i16>, Vec<Rescale>) {
    let live = rescales.iter().copied().filter(|rescale| rescale.multiplier != 0).min_by_key(|rescale| rescale.shift);
    let live = live.unwrap_or(Rescale::new(1, 0, 0));
    for (filter, rescale) in filters.iter_mut().zip(&mut rescales).filter(|(_, rescale)| rescale.multiplier == 0) {
        filter.codes.fill(0);
        *rescale = Rescale { offset: rescale.offset << live.shift, edge: rescale.edge, ..live };
    }
    (filters.into_iter().flat_map(|filter| filter.codes).collect(), rescales)
}
