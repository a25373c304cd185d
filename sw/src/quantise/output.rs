//! The output ports' codes: wide enough not to saturate, and in each channel's own unit where one scale loses it.

use super::calibrate::{Range, magnitude, moments, overall, union};
use super::format::{Grid, common_grid, spanning};
use super::fuse::{Step, apply, image, own_format};
use super::lower::Lowering;
use super::target::{HEADROOM, Target, active};
use crate::fixed::{Counterpart, Format, MAX_BITS, Op, Rescale, Unit};
use crate::graph::Tensor;
use crate::ops::{Activation, Sum};

/// The output has bits to spare, and must not saturate.
const OUTPUT_HEADROOM: f32 = 8.0;
/// A quantised model may be calibrated on random frames, whose scores are far smaller than real ones.
const BLIND_HEADROOM: f32 = 32.0;
/// A channel gets a unit of its own unless its deviation spans this many steps.
const STEPS_PER_DEVIATION: f64 = 64.0;
/// A final function's table moves the output by at most this share of its deviation from one entry to the next.
const TABLE_STEP: f64 = 0.05;
const LEAST_PROBABILITY_DEVIATION: f64 = 0.02;
const HIGHEST_CODE: f64 = ((1 << (MAX_BITS - 1)) - 1) as f64;
/// Far enough that a sigmoid and a tanh have reached their ends.
const FLAT: Range = [-32.0, 32.0];

/// What one of a model's outputs holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// Each run of so many holds a score for each class. The highest wins, so all have one scale.
    Scores { classes: usize },
    /// Each channel is a quantity of its own.
    Values,
}

/// Whether `tail` squashes its input into a fixed range, as a sigmoid, a tanh and a hard sigmoid do.
fn squashes(tail: &[Step]) -> bool {
    let smooth = |step: &Step| matches!(step, Step::Activation(Activation::Sigmoid | Activation::Tanh));
    let clamps = own_format(tail).is_none() && [[0.0, 1.0], [-1.0, 1.0]].contains(&image(tail));
    (clamps || tail.iter().any(smooth)) && !tail.iter().any(|step| step.is_free_form())
}

/// The least that the deviation of an output of `tail` counts as, if its values lie within `range`. That is more than
/// zero for a probability, and for a tanh that rests at one of its ends.
pub fn least_deviation(tail: &[Step], [low, high]: Range) -> f64 {
    let [least, most] = image(tail);
    let is_decision = least >= 0.0 || low.midpoint(high).abs() >= 0.5;
    if squashes(tail) && is_decision && least <= low && high <= most { LEAST_PROBABILITY_DEVIATION } else { 0.0 }
}

/// The inputs between which a squashing function goes from one end to the other, as far as `bits` can tell.
fn whole_range(tail: &[Step], bits: u32) -> Range {
    let [low, high] = image(tail);
    active(tail, FLAT, (high - low) / (1 << bits) as f32).map(|end| end * 1.03)
}

/// The largest magnitude that the output of `tail` must be able to take, if calibration saw up to `seen`.
fn reach(tail: &[Step], seen: f32, headroom: f32) -> f32 {
    let most = magnitude(image(tail)).max(seen) * 1.001;
    if squashes(tail) { most } else { (seen * headroom).min(most) }
}

impl Lowering<'_> {
    /// Whether `tensor` reaches an output whose channels need not share a scale.
    pub fn may_have_own_units(&self, tensor: Tensor) -> bool {
        self.stages().port(tensor).is_some_and(|port| self.calibration.meanings[port] == Meaning::Values)
    }

    /// The range and the deviation of each channel of `tensor`, if calibration tells them.
    fn channels(&self, tensor: Tensor) -> Option<Vec<(Range, f64)>> {
        let stages = self.stages();
        let path = stages.onward(tensor, |stage| stage.head().keeps_format());
        let mut path = path.take_while(|&at| at == tensor || stages.passes_scales(at));
        let known = path.find(|&at| stages.counterpart(at).is_some())?;
        let (count, ranges) = (stages.graph.shape(tensor).channels, self.calibration.channel_ranges(known));
        // A class that calibration never met may yet be certain.
        let channel = |(at, (_, deviation)): (usize, (f64, f64))| {
            let least = if stages.gives_probabilities(tensor) { [0.0, 1.0] } else { ranges[at] };
            (ranges[at..].iter().step_by(count).fold(least, |all, &range| union(all, range)), deviation)
        };
        let deviations = ranges.len().is_multiple_of(count).then(|| moments(self.calibration.values(known), count))?;
        Some(deviations.into_iter().enumerate().map(channel).collect())
    }

    /// The format that all the stages which meet in the output have.
    fn shared_output_format(&mut self, tensor: Tensor, tail: &[Step], grid: Option<Grid>) -> Format {
        let destination = self.stages().destination(tensor);
        let headroom = if self.stages().quantised { BLIND_HEADROOM } else { OUTPUT_HEADROOM };
        let seen = magnitude(overall(self.calibration.channel_ranges(destination)));
        let others = self.stages().source_tails(tensor);
        let reach = others.chain([tail]).map(|tail| reach(tail, seen, headroom)).fold(0.0, f32::max);
        let grid = grid.map(|grid| Grid { multiplier_bits: 1, ..grid });
        let format = Format::new(MAX_BITS, true, spanning([0.0, reach], MAX_BITS - 1, grid).scale, 0);
        *self.chosen.entry(destination).or_insert(format)
    }

    /// The target of a stage that gives the output, and whose channels must share a scale, as a table's do.
    pub fn uniform_output_target(&mut self, tensor: Tensor, tail: &[Step], grid: Option<Grid>) -> Target {
        let (format, bits) = (self.shared_output_format(tensor, tail, grid), self.widths.activations(tensor).bits);
        let channels = self.channels(tensor).filter(|_| self.may_have_own_units(tensor));
        let gains = channels.and_then(|channels| {
            let seen = channels.iter().map(|(range, _)| magnitude(*range)).fold(0.0, f32::max);
            let gain = reach(tail, seen, OUTPUT_HEADROOM) / HIGHEST_CODE as f32 / format.scale;
            let lost = channels.iter().any(|&(_, deviation)| is_lost(deviation, format));
            (lost && (1e-12..0.5).contains(&gain)).then(|| vec![gain; channels.len()])
        });
        Target { gains: gains.unwrap_or_default(), ..Target::plain(format, bits) }
    }

    /// The target of a stage that gives the output through the clamps `tail`, from sums in steps of `units`.
    pub fn output_target(&mut self, tensor: Tensor, tail: &[Step], units: &[f64]) -> Target {
        let bits = self.widths.activations(tensor).bits;
        let format = self.shared_output_format(tensor, tail, common_grid(units, bits));
        self.own_units(tensor, format, tail, units)
    }

    /// Codes of `format` for the values of `tensor`, with a unit for each channel if the format's own loses one.
    pub fn own_units(&self, tensor: Tensor, format: Format, tail: &[Step], units: &[f64]) -> Target {
        let (shared, bounds) = (Target::plain(format, self.widths.activations(tensor).bits), image(tail));
        // Every channel saturates at the same codes.
        let scales_freely = bounds.iter().all(|&end| end == 0.0 || end.abs() == f32::MAX);
        let by_pixel = self.stages().stage(tensor).is_some_and(|stage| stage.head().rescales_by_pixel());
        let may_differ = scales_freely && !by_pixel && self.may_have_own_units(tensor);
        let channels = may_differ.then(|| self.channels(tensor)).flatten();
        let Some(channels) = channels.filter(|all| all.iter().any(|&(_, deviation)| is_lost(deviation, format))) else {
            return shared;
        };
        let unit = |(at, ([low, high], deviation)): (usize, (Range, f64))| {
            let (low, high) = (f64::from(low), f64::from(high));
            let centre = if bounds.contains(&0.0) { 0.0 } else { low.midpoint(high) };
            let [least, most] = [HEADROOM, OUTPUT_HEADROOM]
                .map(|headroom| (high - centre).max(centre - low) * f64::from(headroom) / HIGHEST_CODE);
            let step = (deviation / STEPS_PER_DEVIATION).clamp(least, most).max(centre.abs() * 1e-7);
            let grid = units.get(at).and_then(|&unit| common_grid(&[unit], MAX_BITS));
            let step = if step > 0.0 { grid.map_or(step, |grid| grid.above(step)) } else { format.scale.into() };
            let gain = ((step / f64::from(format.scale)) as f32).max(1e-20);
            let step = f64::from(gain) * f64::from(format.scale);
            (gain, (centre / step).round() * step)
        };
        let (gains, origins) = channels.into_iter().enumerate().map(unit).unzip();
        Target { gains, origins, ..shared }
    }

    /// The range and the width of the index of a table that gives the output, if it must cover its function's whole
    /// range. It is as fine as the quietest channel needs.
    pub fn final_index(&self, tensor: Tensor, tail: &[Step], bits: u32) -> Option<(Range, u32)> {
        if !(self.stages().is_final(tensor) && squashes(tail)) {
            return None;
        }
        let channels =
            self.channels(tensor).filter(|_| self.calibration.frames.is_some() && own_format(tail).is_none());
        let deviations = channels.into_iter().flatten().map(|(range, it)| it.max(least_deviation(tail, range)));
        let wanted = TABLE_STEP * deviations.filter(|&deviation| deviation > 0.0).fold(f64::MAX, f64::min);
        let fine_enough = |&bits: &u32| {
            let ([low, high], half) = (whole_range(tail, bits), 0.5 / (1 << bits) as f32);
            f64::from(apply(tail, (high - low) * half) - apply(tail, (low - high) * half)).abs() <= wanted
        };
        let bits = (bits..MAX_BITS).find(fine_enough).unwrap_or(MAX_BITS);
        Some((whole_range(tail, bits), bits))
    }

    /// The values that `tensor` must be able to hold, if they go on to a squashing function that gives the output.
    pub fn final_function_range(&self, tensor: Tensor) -> Option<Range> {
        let stages = self.stages();
        let linear = stages.onward(tensor, |it| it.tail.is_empty() && it.head().keeps_range());
        let mut path: Vec<Tensor> = linear.collect();
        path.push(stages.only_reader(path[path.len() - 1])?);
        let last = &stages.graph[path[path.len() - 1]].op;
        if !last.head().keeps_range() || !squashes(&last.tail) || !stages.is_final(path[path.len() - 1]) {
            return None;
        }
        let before = |range: Range, &at: &Tensor| {
            let stage = &stages.graph[at].op;
            let lines = stage.scale.iter().zip(&stage.offset).filter(|(scale, _)| **scale != 0.0);
            let ends = lines.flat_map(|(scale, offset)| range.map(|end| ((f64::from(end) - offset) / scale) as f32));
            ends.fold([0.0; 2], |range, end| union(range, [end; 2]))
        };
        Some(path[1..].iter().rev().fold(whole_range(&last.tail, 8), before))
    }

    /// Names the outputs, and gives each port the scales and offsets that its view still holds.
    pub fn finish_outputs(&mut self) {
        let mut outputs = self.stages().graph.outputs.clone();
        for (output, theirs) in outputs.iter_mut().zip(&self.calibration.model.outputs) {
            let stage = output.tensor;
            self.settle_output(stage);
            let view = &self.views[stage];
            let unit = |(&scale, offset): (&f64, &f64)| {
                let zero_point = -offset / scale;
                let nearest = zero_point.round() + 0.0;
                Unit { scale, zero_point: if (zero_point - nearest).abs() < 1e-6 { nearest } else { zero_point } }
            };
            let units = view.scale.iter().zip(&view.offset).map(unit).filter(|_| !self.is_plain(stage)).collect();
            self.model.output_units.push(units);
            self.model.float_tensors[view.tensor] = Some(Counterpart { tensor: theirs.tensor, gains: Vec::new() });
            output.tensor = view.tensor;
        }
        self.model.graph.outputs = outputs;
    }

    /// Computes what a port cannot say of the view of `output`, and gives it a tensor of its own.
    fn settle_output(&mut self, output: Tensor) {
        let view = self.views[output].clone();
        let is_read = self.model.graph.nodes.iter().any(|node| node.inputs.contains(&view.tensor));
        let ports =
            self.stages().graph.output_tensors().filter(|&other| self.views[other].tensor == view.tensor).count();
        if !((view.is_uniform() || self.may_have_own_units(output)) && view.scale.iter().all(|&scale| scale > 1e-300)) {
            let target = self.target_for(output, &[output]);
            let target = if target.exact { target } else { self.own_units(output, target.format, &[], &view.scale) };
            self.views[output] = self.convert(output, &view, &target);
        } else if is_read || ports > 1 || self.model.graph.node(view.tensor).is_none() {
            let requantise =
                self.requantise(&Target::plain(self.format(output), 0), vec![Rescale::new(1, 0, 0)], false);
            self.views[output] = self.pass(output, &[view.tensor], view, Op::Sum(Sum { requantise }));
        }
    }
}

/// Whether the steps of `format` are too coarse for a channel that varies by `deviation`.
fn is_lost(deviation: f64, format: Format) -> bool {
    deviation > 0.0 && deviation < STEPS_PER_DEVIATION * f64::from(format.scale)
}
