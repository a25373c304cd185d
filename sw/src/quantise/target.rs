//! What a stage's sums become: the output's format, and the saturation and table that lead to it.

use super::calibrate::{EMPTY, Range, overall, union};
use super::equalise::gains;
use super::exact::Multiples;
use super::format::{Grid, Histogram, common_grid, spanning};
use super::fuse::{Step, apply, image, own_format, uniform};
use super::lower::Lowering;
use super::precision::RESCALING_BITS;
use super::rescale::{Line, Rescaling};
use crate::fixed::{Format, MAX_BITS, Quantiser, Requantise, Rescale, Rounding};
use crate::graph::Tensor;
use crate::ops::Activation;

/// How far beyond its calibrated range a channel is expected to go, once.
pub const HEADROOM: f32 = 1.25;
const MAX_INDEX_BITS: u32 = 12;
/// A leaky ReLU's table may be this wide if that makes it exact.
const MAX_EXACT_INDEX_BITS: u32 = 14;

pub struct Target {
    pub format: Format,
    /// By channel, or empty: real value = the format's * gain + origin.
    pub gains: Vec<f32>,
    pub origins: Vec<f64>,
    /// The format of the rescaled sums, with the bounds that they saturate at.
    pub index: Format,
    pub table: Option<Vec<i32>>,
    /// The model's own, if the index is the result of its quantiser, or keeps its sums whole.
    pub rounding: Option<Rounding>,
    /// Whether the codes are the model's own values.
    pub exact: bool,
    /// The width that the layer is meant to be accurate to.
    pub bits: u32,
}

impl Target {
    /// Rounds to `format` and does nothing else.
    pub fn plain(format: Format, bits: u32) -> Self {
        let (gains, origins) = (Vec::new(), Vec::new());
        Self { format, gains, origins, index: format, table: None, rounding: None, exact: false, bits }
    }

    /// Rounds as `quantiser` does.
    pub fn own(Quantiser { format, rounding }: Quantiser) -> Self {
        Self { rounding: Some(rounding), exact: true, ..Self::plain(format, format.bits().min(MAX_BITS)) }
    }

    pub fn gain(&self, channel: usize) -> f64 {
        self.gains.get(channel).map_or(1.0, |&gain| gain.into())
    }

    pub fn origin(&self, channel: usize) -> f64 {
        self.origins.get(channel).copied().unwrap_or(0.0)
    }

    /// The real value of one step of a channel's rescaled sum.
    pub fn step(&self, channel: usize) -> f64 {
        f64::from(self.index.scale) * if self.table.is_some() { 1.0 } else { self.gain(channel) }
    }

    /// Saturates where the clamps `tail` do.
    fn clamped(self, tail: &[Step]) -> Self {
        let quantiser = Quantiser { format: self.index, rounding: self.rounding.unwrap_or(Rounding::HalfEven) };
        let [low, high] = image(tail).map(|x| quantiser.code(x));
        Self { index: Format { low, high, ..self.index }, ..self }
    }
}

/// `range` without the ends over which `tail` moves by less than `tolerance`.
pub fn active(tail: &[Step], [low, high]: Range, tolerance: f32) -> Range {
    let towards_zero = |end: f32| {
        let points = (0..512).map(|at| end * (-at as f32 / 32.0).exp2());
        points.take_while(|&x| (apply(tail, x) - apply(tail, end)).abs() < tolerance).last().unwrap_or(end)
    };
    [towards_zero(low.min(0.0)), towards_zero(high.max(0.0))]
}

/// An index from which a table can give exactly what `tail` does for `sums`. `function` is its first step that is no
/// clamp, and those after it.
fn exact_index(sums: Multiples, tail: &[Step], function: &[Step]) -> Option<Target> {
    let (step, most_bits) = match *function {
        [Step::Activation(Activation::LeakyRelu { slope }), Step::Quantise(next), ..]
            if slope.abs() <= 1.0 && slope.abs().log2().fract() == 0.0 =>
        {
            (sums.step.max(f64::from(next.format.scale) / 4.0), MAX_EXACT_INDEX_BITS)
        }
        [Step::Activation(Activation::LeakyRelu { .. }), ..] => (sums.step, MAX_INDEX_BITS),
        _ => own_format(tail).map(|_| (sums.step, MAX_INDEX_BITS))?,
    };
    sums.format()?;
    let [low, high] = active(tail, [sums.low as f32, sums.high as f32], f32::MIN_POSITIVE).map(f64::from);
    let index =
        Multiples { step, low: (low / step).floor() * step, high: (high / step).ceil() * step, ..sums }.format()?;
    let rounding = if step == sums.step { Rounding::Floor } else { Rounding::ToOdd };
    (index.high - index.low < 1 << most_bits).then(|| Target::own(Quantiser { format: index, rounding }))
}

impl Lowering<'_> {
    /// The target of the stage at `tensor`. `lines` give the real values of its sums, and are empty if their steps are
    /// still free to choose. `exact` says that they are the model's own.
    pub fn target(&mut self, tensor: Tensor, lines: &[Line], exact: bool) -> Target {
        let stage = &self.stages().graph[tensor].op;
        let next = self.stages().next_quantiser(tensor).filter(|_| stage.own_format().is_none());
        let tail: Vec<Step> = stage.tail.iter().copied().chain(next.map(Step::Quantise)).collect();
        let sums = (exact && self.stages().quantised).then(|| Multiples::of_lines(lines));
        let units: Vec<f64> = lines.iter().map(|line| line.gain).collect();
        let Some(first) = tail.iter().position(|step| !step.clamps()) else {
            let exact = sums.and_then(|sums| self.exact_target(tensor, sums.clamped(image(&tail))));
            return exact.unwrap_or_else(|| self.free_target(tensor, &tail, &units)).clamped(&tail);
        };
        let (index, rest) = match tail[first] {
            Step::Quantise(quantiser) => {
                (Target::own(reachable(quantiser, lines)).clamped(&tail[..first]), &tail[first + 1..])
            }
            Step::Bipolar(_) if first == 0 => {
                let scale = spanning(overall(&self.calibration.ranges[stage.linear]), 10, None).scale;
                let format = Format { low: -1, high: 0, scale, zero_point: 0 };
                (Target::own(Quantiser { format, rounding: Rounding::Floor }), &tail[..])
            }
            _ => {
                let exact = sums.and_then(|sums| exact_index(sums, &tail, &tail[first..]));
                (exact.unwrap_or_else(|| self.smooth_index(tensor, &tail, &units)), &tail[..])
            }
        };
        if rest.is_empty() {
            return index;
        }
        let values: Vec<f32> =
            (index.index.low..=index.index.high).map(|at| apply(rest, index.index.real(at))).collect();
        let exact = || index.exact.then(|| self.exact_target(tensor, Multiples::of_values(&values)))?;
        let output = own_format(&tail).map(|format| Target::own(format.into())).or_else(exact);
        let output = output.unwrap_or_else(|| self.uniform_target(tensor, &tail, None));
        let (format, gain) = (output.format, output.gain(0) as f32);
        let table: Vec<i32> = values.into_iter().map(|value| format.code(value / gain)).collect();

        let Target { index, rounding, .. } = index;
        let (low, high) = (table[0], table[table.len() - 1]);
        let only_saturates = (index.low <= low && low <= high && high <= index.high)
            && table.iter().zip(index.low..).all(|(&entry, code)| entry == code.clamp(low, high))
            && output.gains.is_empty();
        let (index, table) = if only_saturates { (Format { low, high, ..index }, None) } else { (index, Some(table)) };
        let bits = if output.exact { output.bits } else { self.widths.activations(tensor).bits };
        Target { index, table, rounding, bits, ..output }
    }

    /// The rescales of sums whose real values are `lines`.
    pub fn rescales(&mut self, target: &Target, lines: &[Line]) -> Vec<Rescale> {
        let in_codes = |(at, line): (usize, &Line)| {
            let offset = (line.offset - target.origin(at)) / target.step(at) + f64::from(target.index.zero_point);
            Line { gain: line.gain / target.step(at), offset, ..*line }
        };
        self.rescaling(target).rescales(&lines.iter().enumerate().map(in_codes).collect::<Vec<_>>())
    }

    pub fn requantise(&mut self, target: &Target, mut rescales: Vec<Rescale>, by_pixel: bool) -> Requantise {
        let correction = self.rescaling(target).correction(&mut rescales);
        rescales.truncate(if uniform(&rescales) { 1 } else { rescales.len() });
        let (by_pixel, Format { low, high, .. }) = (by_pixel && rescales.len() > 1, target.index);
        Requantise { rescales, by_pixel, correction, low, high, table: target.table.clone() }
    }

    fn rescaling(&mut self, target: &Target) -> Rescaling {
        let least = RESCALING_BITS + self.extra_rescaling_bits();
        let gain_bits = (target.bits + 2).max(least);
        Rescaling { codes: target.index, rounding: target.rounding, gain_bits, multiplier_bits: least + 2 }
    }

    /// The index of the table for a function that cannot be exact.
    fn smooth_index(&mut self, tensor: Tensor, tail: &[Step], units: &[f64]) -> Target {
        let bits = match own_format(tail) {
            Some(own) => own.bits() + self.extra_rescaling_bits(),
            None => self.take(self.widths.activations(tensor)),
        };
        let bits = (bits.max(4) + 1).min(MAX_INDEX_BITS);
        let linear = overall(&self.calibration.ranges[self.stages().graph[tensor].op.linear]);
        let (range, bits) = self.final_index(tensor, tail, bits).unwrap_or_else(|| {
            let swing = (apply(tail, linear[1]) - apply(tail, linear[0])).abs();
            (active(tail, linear.map(|x| x * HEADROOM), swing / (1 << bits) as f32), bits)
        });
        Target::plain(spanning(range, bits, common_grid(units, bits)), bits)
    }

    /// A target that loses none of `values`, unless they are too many or the user set a width for them.
    pub fn exact_target(&self, tensor: Tensor, values: Multiples) -> Option<Target> {
        let format = values.format()?;
        if self.stages().is_final(tensor) {
            let bits = Format { low: format.low.min(-1), ..format }.bits().max(MAX_BITS);
            return Some(Target::own(Format::new(bits, true, format.scale, 0).into()));
        }
        (!self.widths.activations(tensor).set).then(|| Target::own(format.into()))
    }

    /// A target for the values of `tensor`, with its channels equalised if its readers allow that.
    fn free_target(&mut self, tensor: Tensor, tail: &[Step], units: &[f64]) -> Target {
        if self.stages().is_final(tensor) {
            return self.output_target(tensor, tail, units);
        }
        let bits = self.widths.activations(tensor).bits;
        let scales_freely = image(tail).iter().all(|&end| end == 0.0 || end.abs() == f32::MAX);
        let Some(mut gains) = scales_freely.then(|| gains(self, tensor)).flatten() else {
            return self.uniform_target(tensor, tail, common_grid(units, bits));
        };
        let format = self.calibrated_format(tensor, &gains, image(tail), None);
        let scale = f64::from(format.scale);
        for (gain, unit) in gains.iter_mut().zip(units.iter().cycle()) {
            if let Some(grid) = common_grid(&[*unit], bits) {
                *gain = (grid.above(scale * f64::from(*gain)) / scale) as f32;
            }
        }
        Target { gains, ..Target::plain(format, bits) }
    }

    /// One scale for all channels of `tensor`, whose values come from `tail`, and for all that is joined to it.
    pub fn uniform_target(&mut self, tensor: Tensor, tail: &[Step], grid: Option<Grid>) -> Target {
        let (destination, bits) = (self.stages().destination(tensor), self.widths.activations(tensor).bits);
        if let Some(quantiser) = self.stages().next_quantiser(tensor) {
            return Target::own(quantiser);
        } else if self.stages().is_final(tensor) {
            return self.uniform_output_target(tensor, tail, grid);
        }
        let format = self.chosen.get(&destination).copied().unwrap_or_else(|| {
            let bounds = union(image(tail), overall(self.calibration.channel_ranges(destination)));
            let gains = vec![1.0; self.stages().graph.shape(destination).channels];
            self.calibrated_format(tensor, &gains, bounds, grid.or(self.partner_grid(destination, bits)))
        });
        self.chosen.insert(destination, format);
        Target::plain(format, bits)
    }

    /// Holds all that the stage at `tensor` can give, before its tail. That is known if it only maps its input's codes.
    fn possible(&self, tensor: Tensor) -> Range {
        let node = self.stages().graph.node(tensor).filter(|node| node.op.head().is_pointwise());
        let Some(node) =
            node.filter(|node| node.op.tail.iter().all(|it| it.clamps()) && self.stages().sharers(tensor).len() == 1)
        else {
            return [f32::MIN, f32::MAX];
        };
        let input = &self.views[node.inputs[0]];
        let lines = self.mapped(tensor, input).lines(self.sum_range(&[input.tensor]));
        lines.into_iter().flat_map(Line::ends).fold(EMPTY, |range, end| union(range, [end as f32; 2]))
    }

    fn calibrated_format(&mut self, tensor: Tensor, gains: &[f32], bounds: Range, grid: Option<Grid>) -> Format {
        let possible = self.possible(tensor);
        let (bits, tensor) = (self.take(self.widths.activations(tensor)), self.stages().destination(tensor));
        let ranges = self.calibration.channel_ranges(tensor).iter().zip(gains.iter().cycle());
        let ranges: Vec<Range> = ranges.map(|(range, gain)| range.map(|x| x / gain)).collect();
        let within = |range: Range| range.map(|x| x.max(bounds[0]).min(bounds[1]));
        if let Some(needed) = self.final_function_range(tensor) {
            let seen = ranges.iter().fold(EMPTY, |all, range| union(all, range.map(|x| x * HEADROOM)));
            let needed = needed.map(|x| x.max(possible[0]).min(possible[1]));
            return spanning(within(union(needed, seen)), bits, grid);
        }
        let mut histogram = Histogram::new(self.calibration.values(tensor), gains, overall(&ranges));
        ranges.into_iter().for_each(|range| histogram.expect(within(range.map(|x| x * HEADROOM))));
        histogram.best_format(bits, grid, 1.0)
    }

    /// The grid of a tensor, already lowered, that `tensor` will be added or joined to.
    fn partner_grid(&self, tensor: Tensor, bits: u32) -> Option<Grid> {
        let readers = self.stages().readers[tensor].iter().map(|&reader| &self.stages().graph[reader]);
        let joins = readers.filter(|node| node.inputs.len() > 1);
        let mut partners = joins.flat_map(|node| &node.inputs).filter(|&&input| input != tensor);
        partners.find_map(|&partner| common_grid(&self.views.get(partner.index())?.scale, bits))
    }
}

/// `quantiser` with only the codes that `lines` can reach, if it has more than a tensor usually may. Such a
/// quantiser rounds, and is not meant to saturate.
fn reachable(quantiser @ Quantiser { format, .. }: Quantiser, lines: &[Line]) -> Quantiser {
    if format.bits() <= MAX_BITS || lines.is_empty() {
        return quantiser;
    }
    let ends = lines.iter().flat_map(|line| line.ends()).fold([0.0; 2], |range, end| union(range, [end as f32; 2]));
    let [low, high] = ends.map(|end| quantiser.code(end));
    let format = Format { low: format.low.max(low - 1), high: format.high.min(high + 1), ..format };
    Quantiser { format, ..quantiser }
}
