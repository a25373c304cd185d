//! A convolution or dense layer, ready to run: its passes over a group, and the update of its weights.

use super::draft::{Grid, Weighted};
use super::draws::{Purpose, draws};
use super::form::Form;
use crate::kernels::{Buffer, Channels, Correlation, Finish, OptimiserStep, Packing, Product, QUAD, Reals, Term};
use crate::window::Window;
use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use std::sync::Mutex;

/// With fewer output pixels than this, summing across the lanes would cost more than the products. Such a layer
/// *stashes* its input and its gradient, and correlates the whole batch at once.
const FEW_PIXELS: usize = 16;

/// The most points for minimal filtering, forward and backward. In bf16, these leave errors of about 2% and 4.5%.
/// The gradient can bear more, as a batch's own sampling noise is far larger.
const POINTS: [usize; 2] = [9, 11];

/// The least work worth handing to another thread, in weights.
const TASK_WEIGHTS: usize = 4096;

/// A device's levels lie far apart, beside the weights of a layer.
const LEVELS_RATE: f32 = 10.0;

/// The words of a group's stash that a layer takes.
pub fn stash_words([input, output]: [Packing; 2]) -> usize {
    if output.shape.pixels() < FEW_PIXELS { input.words() + output.words() } else { 0 }
}

/// A layer's place in the stash of a batch.
#[derive(Clone, Copy)]
pub struct Stash {
    pub start: usize,
    pub groups: usize,
    pub group_words: usize,
}

/// One thread's room for a layer's work.
#[derive(Default)]
pub struct Scratch {
    strips: [Buffer; 2],
    weights: Vec<f32>,
}

/// One group's part of a layer's gradient.
#[derive(Clone, Default)]
pub struct Share {
    pub rows: Vec<f32>,
    /// By stored channel: the sums of a tensor, and of its product with another.
    pub moments: Vec<[f32; 2]>,
}

/// What an update takes from the batch.
pub struct Update<'a> {
    /// With none, the weights are only packed.
    pub step: Option<OptimiserStep>,
    /// The seed and the step to draw programming error for.
    pub programming: Option<(u64, usize)>,
    pub stash: &'a [u32],
    pub scratch: &'a [Mutex<Scratch>],
}

pub struct Linear {
    reals: Reals,
    fan_in: usize,
    /// Of the forward pass, and of the backward one.
    forms: [Form; 2],
    forward: Product,
    backward: Option<Product>,
    correlation: Correlation,
    /// Where the input and the gradient start.
    stash: Option<[usize; 2]>,
    rectify: bool,
    packed: Packed,
}

#[derive(Default)]
struct Packed {
    forward: Vec<u32>,
    backward: Vec<u32>,
    bias: Vec<f32>,
    bias_gradient: Vec<f32>,
}

impl Linear {
    /// `window` is the layer's own, or what is left of it for an unfolded input. `propagates` says that the input needs
    /// a gradient.
    pub fn new(
        reals: Reals,
        (window, groups): (Option<Window>, usize),
        tensors: [Packing; 2],
        rectify: bool,
        propagates: bool,
        stash: Stash,
    ) -> Self {
        let [input, output] = tensors;
        let (inputs, outputs) = (input.shape.channels, output.shape.channels);
        let channels = Channels { inputs, outputs, groups, pack: input.pack };
        let stashes = stash_words(tensors) > 0;
        let [(ahead, links), (behind, back_links)] =
            POINTS.map(|points| Form::new(window, tensors, channels, if stashes { 0 } else { points }));
        let words = |form: &Form| vec![0; channels.stored_outputs() * form.row / channels.pack];
        let packed = Packed {
            forward: words(&ahead),
            backward: words(&behind),
            bias: vec![0.0; channels.stored_outputs()],
            bias_gradient: vec![0.0; outputs],
        };
        let (band, summed) =
            (behind.winograd.as_ref().map(|plan| plan.output.plane), if stashes { stash.groups } else { 1 });
        Self {
            reals,
            fan_in: window.map_or(input.shape.pixels(), Window::taps) * channels.depth(),
            forward: Product::forward(&links, channels),
            backward: propagates.then(|| Product::backward(&back_links, channels)),
            correlation: Correlation::new(
                &back_links,
                band,
                channels,
                input.lanes,
                summed,
                stash.group_words / input.lanes,
            ),
            forms: [ahead, behind],
            stash: stashes.then_some([stash.start, stash.start + input.words()]),
            rectify,
            packed,
        }
    }

    pub fn share(&self) -> Share {
        let filters = self.packed.bias.len();
        Share {
            rows: vec![0.0; if self.stash.is_some() { 0 } else { filters * self.forms[1].row }],
            moments: vec![[0.0; 2]; filters],
        }
    }

    /// Makes `scratch` large enough for this layer.
    pub fn reserve(&self, scratch: &mut Scratch) {
        for form in &self.forms {
            if scratch.strips[0].len() < form.strip_words {
                scratch.strips = [Buffer::new(form.strip_words), Buffer::new(form.strip_words)];
            }
            scratch.weights.resize(scratch.weights.len().max(QUAD * (form.row + self.fan_in)), 0.0);
        }
    }

    pub fn forward(&self, input: &[u32], output: &mut [u32], scratch: &mut Scratch) {
        let (reals, weights) = (self.reals, &self.packed.forward);
        let finish = Finish { bias: Some(&self.packed.bias), rectify: self.rectify, gate: None };
        let Some(winograd) = &self.forms[0].winograd else {
            return reals.product(&self.forward, weights, input, finish, output);
        };
        let [points, sums] = &mut scratch.strips;
        for tiles in winograd.strips() {
            reals.spread(&winograd.input, &tiles, input, points);
            reals.product(&self.forward, weights, points, Finish::default(), sums);
            reals.gather(&winograd.output, &tiles, sums, finish, output);
        }
    }

    /// Leaves the group's part of the weights' gradient in `share` or `stash`, and the input's gradient in `back`.
    pub fn backward(
        &self,
        [input, gradient]: [&[u32]; 2],
        (gate, back): (bool, &mut [u32]),
        (share, stash): (&mut Share, &mut [u32]),
        scratch: &mut Scratch,
    ) {
        let (reals, weights) = (self.reals, &self.packed.backward);
        let finish = Finish { gate: gate.then_some(input), ..Finish::default() };
        reals.moments(gradient, None, usize::from(u16::MAX), &mut share.moments);
        share.rows.fill(0.0);
        let Some(winograd) = &self.forms[1].winograd else {
            if let Some([input_start, gradient_start]) = self.stash {
                stash[input_start..][..input.len()].copy_from_slice(input);
                stash[gradient_start..][..gradient.len()].copy_from_slice(gradient);
            } else {
                reals.correlate(&self.correlation, input, gradient, 0, &mut share.rows);
            }
            return self.backward.iter().for_each(|backward| reals.product(backward, weights, gradient, finish, back));
        };
        let [points, slopes] = &mut scratch.strips;
        for tiles in winograd.strips() {
            reals.spread(&winograd.input, &tiles, input, points);
            reals.spread(&winograd.output, &tiles, gradient, slopes);
            reals.correlate(&self.correlation, points, slopes, 0, &mut share.rows);
            if let Some(backward) = &self.backward {
                reals.product(backward, weights, slopes, Finish::default(), points);
                reals.gather(&winograd.input, &tiles, points, finish, back);
            }
        }
    }

    /// Sums the groups' shares in order, steps the optimiser and packs the weights for the next batch.
    pub fn update<'a>(
        &mut self,
        layer: &mut Weighted,
        shares: impl Iterator<Item = &'a Share> + Clone + Sync,
        update: &Update,
    ) {
        let mut packed = std::mem::take(&mut self.packed);
        let step = match (&layer.grid, update.step) {
            (Grid::Levels { .. }, step) => step.map(|step| OptimiserStep { rate: step.rate * LEVELS_RATE, ..step }),
            (_, None) => None,
            (_, Some(step)) => {
                for (filter, gradient) in packed.bias_gradient.iter_mut().enumerate() {
                    *gradient = shares.clone().map(|share| share.moments[filter][0]).sum();
                }
                layer.bias.optimise(self.reals, step, &packed.bias_gradient);
                Some(step)
            }
        };
        packed.bias[..layer.bias.values.len()].copy_from_slice(&layer.bias.values);
        let (weights, [ahead, behind]) = (&mut layer.weights, &self.forms);
        let [values, means, squares] = [&mut weights.values, &mut weights.means, &mut weights.squares]
            .map(|state| state.par_chunks_mut(QUAD * self.fan_in));
        let [forward, backward] = [(&mut packed.forward, ahead), (&mut packed.backward, behind)]
            .map(|(words, form)| words.par_chunks_mut(QUAD * form.row / form.channels.pack));
        let quads = (values, means, squares, forward, backward).into_par_iter().enumerate();
        quads.with_min_len(TASK_WEIGHTS.div_ceil(QUAD * ahead.row)).for_each(
            |(quad, (values, means, squares, forward, backward))| {
                let mut scratch = super::engine::own(update.scratch, None);
                let (filters, rows) = scratch.weights.split_at_mut(values.len());
                if let Some(step) = step {
                    let rows = &mut rows[..QUAD * behind.row];
                    self.sum_gradient(quad, shares.clone(), update.stash, rows);
                    for (at, gradient) in filters.chunks_mut(self.fan_in).enumerate() {
                        behind.contract(self.reals, quad * QUAD + at, &rows[at * behind.row..], gradient);
                    }
                    self.reals.optimise(step, filters, [values, means, squares]);
                }
                self.round(&layer.grid, update.programming, quad, values, filters);
                self.pack(false, quad, filters, rows, forward);
                if self.backward.is_some() {
                    self.pack(true, quad, filters, rows, backward);
                }
            },
        );
        self.packed = packed;
    }

    fn sum_gradient<'a>(&self, quad: usize, shares: impl Iterator<Item = &'a Share>, stash: &[u32], rows: &mut [f32]) {
        rows.fill(0.0);
        if let Some([input, gradient]) = self.stash {
            return self.reals.correlate(&self.correlation, &stash[input..], &stash[gradient..], quad * QUAD, rows);
        }
        for share in shares {
            self.reals.blend(&[Term { from: quad * rows.len(), to: 0, weight: 1.0 }], rows.len(), &share.rows, rows);
        }
    }

    fn round(
        &self,
        grid: &Grid,
        programming: Option<(u64, usize)>,
        quad: usize,
        values: &mut [f32],
        rounded: &mut [f32],
    ) {
        let filters = values.chunks_mut(self.fan_in).zip(rounded.chunks_mut(self.fan_in));
        for (filter, (values, rounded)) in (quad * QUAD..).zip(filters) {
            grid.round(self.reals, filter, values, rounded);
            if let (Grid::Levels { error, .. }, Some((seed, step))) = (grid, programming) {
                let mut random = draws(seed, Purpose::Programming, [step, filter]);
                rounded.iter_mut().for_each(|level| *level += error * random.sample::<f32, _>(StandardNormal));
            }
        }
    }

    fn pack(&self, backward: bool, quad: usize, filters: &[f32], rows: &mut [f32], words: &mut [u32]) {
        let form = &self.forms[usize::from(backward)];
        let rows = &mut rows[..QUAD * form.row];
        rows.fill(0.0);
        for (at, weights) in filters.chunks(self.fan_in).enumerate() {
            form.expand(self.reals, quad * QUAD + at, weights, &mut rows[at * form.row..]);
        }
        for (rows, words) in rows.chunks(form.channels.pack * form.row).zip(words.chunks_mut(form.row)) {
            self.reals.encode(rows, backward, words);
        }
    }
}
