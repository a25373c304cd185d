//! Turns each stage into fixed-point nodes.

use super::calibrate::{Calibration, union};
use super::drift::Drift;
use super::exact::Multiples;
use super::format::{Grid, multiplier_bits, spanning};
use super::fuse::uniform;
use super::input::input_port;
use super::precision::{RESCALING_BITS, Width, Widths};
use super::rescale::Line;
use super::stages::Stages;
use super::target::Target;
use crate::fixed::{self, Counterpart, Format, Op, Requantise, Rescale};
use crate::graph::{Graph, Tensor};
use crate::ops::Sum;
use std::collections::HashMap;

/// A stage's output in terms of a fixed-point tensor: `code * scale + offset`, by channel.
/// Zero points, equalised channels and affine maps that no node has computed all live here.
#[derive(Clone)]
pub struct View {
    pub tensor: Tensor,
    pub scale: Vec<f64>,
    pub offset: Vec<f64>,
    /// Whether these are the model's own values, with no rounding but its own.
    pub exact: bool,
}

impl View {
    /// Of `tensor`, which has `channels` and holds the codes of `target`.
    pub fn new(tensor: Tensor, channels: usize, target: &Target) -> Self {
        let scale: Vec<f64> = (0..channels).map(|at| target.gain(at) * f64::from(target.format.scale)).collect();
        let offset = (0..channels).map(|at| target.origin(at) - scale[at] * f64::from(target.format.zero_point));
        Self { tensor, offset: offset.collect(), scale, exact: target.exact }
    }

    /// The code, not yet rounded, that means `real` in a channel.
    pub fn code(&self, channel: usize, real: f32) -> f64 {
        if self.scale[channel] == 0.0 { 0.0 } else { (f64::from(real) - self.offset[channel]) / self.scale[channel] }
    }

    pub fn is_uniform(&self) -> bool {
        uniform(&self.scale) && uniform(&self.offset)
    }

    /// Its channels, for codes or sums of codes within `sums`.
    pub fn lines(&self, sums: [f64; 2]) -> Vec<Line> {
        self.scale.iter().zip(&self.offset).map(|(&gain, &offset)| Line { gain, offset, sums }).collect()
    }
}

pub struct Lowered {
    pub model: fixed::Model,
    /// Those that it depends on, in the order of its layers.
    pub widths: Vec<Width>,
}

pub struct Lowering<'a> {
    pub calibration: &'a Calibration<'a>,
    pub widths: Widths<'a>,
    taken: Vec<Width>,
    pub model: fixed::Model,
    /// By stage tensor, as far as they are lowered.
    pub views: Vec<View>,
    /// By destination.
    pub chosen: HashMap<Tensor, Format>,
    pub drift: Drift,
}

impl<'a> Lowering<'a> {
    pub fn run(calibration: &'a Calibration, widths: Widths<'a>) -> Lowered {
        let stages = &calibration.stages.graph;
        let ports: Vec<_> = stages
            .input_tensors()
            .map(|input| {
                input_port(calibration, input, &widths.input()).or_as(widths.precision.inputs.get(input.index()))
            })
            .collect();
        let model = fixed::Model {
            float_tensors: stages
                .input_tensors()
                .map(|tensor| Some(Counterpart { tensor, gains: Vec::new() }))
                .collect(),
            input_units: ports.iter().map(|port| port.units.clone()).collect(),
            ..fixed::Model::of(
                Graph::with_inputs(stages.inputs.clone()),
                ports.iter().map(|port| port.format).collect(),
            )
        };
        let view = |tensor: Tensor| {
            let units = (0..stages.shape(tensor).channels).map(|channel| model.input(tensor.index()).unit(channel));
            let (scale, offset) = units.map(|unit| (unit.scale, -unit.scale * unit.zero_point)).unzip();
            View { tensor, scale, offset, exact: ports[tensor].exact }
        };
        let (views, drift) = (stages.input_tensors().map(view).collect(), Drift::new(calibration, &model));
        let taken = Vec::from_iter(ports.iter().any(|port| port.has_width).then(|| widths.input()));
        let given = stages.output_tensors().zip(&widths.precision.outputs);
        let chosen = given.filter_map(|(output, format)| Some((output, (*format)?))).collect();
        let mut lowering = Self { calibration, widths, taken, model, views, chosen, drift };
        for (tensor, stage) in stages.layers() {
            let view = stage.op.head().lower(&mut lowering, tensor);
            lowering.views.push(view);
        }
        lowering.finish_outputs();
        Lowered { model: lowering.model, widths: lowering.taken }
    }

    pub fn stages(&self) -> &'a Stages<'a> {
        &self.calibration.stages
    }

    /// The bits of a width that now decides something.
    pub fn take(&mut self, width: Width) -> u32 {
        let bits = width.bits;
        self.taken.extend(Some(width).filter(|width| !self.taken.contains(width)));
        bits
    }

    /// How many bits more closely than usual a quantised model's own scales are followed.
    pub fn extra_rescaling_bits(&mut self) -> u32 {
        if self.stages().quantised { self.take(self.widths.rescaling()) - RESCALING_BITS } else { 0 }
    }

    pub fn format(&self, tensor: Tensor) -> Format {
        self.model.formats[self.views[tensor].tensor]
    }

    /// The range of the sum of one code from each of these fixed-point tensors.
    pub fn sum_range(&self, inputs: &[Tensor]) -> [f64; 2] {
        let formats = || inputs.iter().map(|&input| self.model.formats[input]);
        [formats().map(|it| f64::from(it.low)).sum(), formats().map(|it| f64::from(it.high)).sum()]
    }

    /// Appends a node that computes the stage tensor `tensor`.
    pub fn emit(&mut self, name: &str, inputs: &[Tensor], tensor: Tensor, op: Op, target: &Target) -> View {
        let shape = self.stages().graph.shape(tensor);
        let output = self.model.push(name, inputs, shape, op, target.format);
        let counterpart = self.stages().counterpart(tensor).filter(|_| target.origins.is_empty());
        self.model.float_tensors[output] =
            counterpart.map(|tensor| Counterpart { tensor, gains: target.gains.clone() });
        self.drift.run(&self.model, output);
        View::new(output, shape.channels, target)
    }

    /// `sums` after the affine map of the stage at `tensor`.
    pub fn mapped(&self, tensor: Tensor, sums: &View) -> View {
        let stage = &self.stages().graph[tensor].op;
        let scale = sums.scale.iter().zip(&stage.scale).map(|(ours, scale)| ours * scale).collect();
        let offset = (0..sums.offset.len()).map(|at| sums.offset[at] * stage.scale[at] + stage.offset[at]).collect();
        View { scale, offset, ..*sums }
    }

    /// What turns sums whose real values are `lines` into the codes of `target`.
    pub fn requantise_lines(&mut self, target: &Target, lines: &[Line], by_pixel: bool) -> Requantise {
        let rescales = self.rescales(target, lines);
        self.requantise(target, rescales, by_pixel)
    }

    /// Appends the node of the stage at `tensor`, whose sums lie in `range` and mean what `sums` says.
    pub fn emit_sums(
        &mut self,
        tensor: Tensor,
        inputs: &[Tensor],
        sums: &View,
        range: [f64; 2],
        op: impl FnOnce(Requantise) -> Op,
    ) -> View {
        let lines = self.mapped(tensor, sums).lines(range);
        let target = self.target(tensor, &lines, sums.exact);
        let requantise = self.requantise_lines(&target, &lines, false);
        self.emit(self.stages().graph.name(tensor), inputs, tensor, op(requantise), &target)
    }

    /// The same for sums that are codes of `format`. They stay so, unless the stage computes more.
    pub fn emit_codes(
        &mut self,
        tensor: Tensor,
        inputs: &[Tensor],
        format: Format,
        op: impl FnOnce(Requantise) -> Op,
    ) -> View {
        let (node, target) = (&self.stages().graph[tensor], Target::plain(format, 0));
        if node.op.is_unscaled() && node.op.tail.is_empty() {
            let requantise = self.requantise(&target, vec![Rescale::new(1, 0, 0)], false);
            return self.emit(&node.name, inputs, tensor, op(requantise), &target);
        }
        let sums = View::new(tensor, node.shape.channels, &target);
        self.emit_sums(tensor, inputs, &sums, [format.low, format.high].map(f64::from), op)
    }

    /// `view`, which is of `tensor`, as the codes of `target`, by a node of its own.
    pub fn convert(&mut self, tensor: Tensor, view: &View, target: &Target) -> View {
        let name = format!(
            "{}_rescale",
            self.stages().names(tensor).first().copied().unwrap_or(self.stages().graph.name(tensor))
        );
        let requantise = self.requantise_lines(target, &view.lines(self.sum_range(&[view.tensor])), false);
        self.emit(&name, &[view.tensor], tensor, Op::Sum(Sum { requantise }), target)
    }

    pub fn is_plain(&self, tensor: Tensor) -> bool {
        let view = &self.views[tensor];
        let plain = View::new(view.tensor, view.scale.len(), &Target::plain(self.format(tensor), 0));
        view.scale == plain.scale && view.offset == plain.offset
    }

    /// Applies the scales and offsets in the view of `tensor`, so that its channels share one format.
    pub fn make_plain(&mut self, tensor: Tensor) {
        if !self.is_plain(tensor) {
            let target = self.target_for(tensor, &[tensor]);
            self.views[tensor] = self.convert(tensor, &self.views[tensor].clone(), &target);
        }
    }

    /// The step of the codes of `tensor`, which are first made plain unless they rise alike in every channel.
    pub fn one_scale(&mut self, tensor: Tensor) -> f64 {
        if !self.views[tensor].is_uniform() || self.views[tensor].scale[0] <= 0.0 {
            self.make_plain(tensor);
        }
        self.views[tensor].scale[0]
    }

    /// The code that means zero in every channel of `tensor`, with greater codes for greater values. If there is none,
    /// the codes are first made plain.
    pub fn zero_code(&mut self, tensor: Tensor) -> i32 {
        let view = &self.views[tensor];
        let zero = view.code(0, 0.0).round();
        let is_zero = |at: usize| view.scale[at] > 0.0 && (view.code(at, 0.0) - zero).abs() < 1e-3;
        if (0..view.scale.len()).all(is_zero) && zero.abs() <= 4.0 * self.format(tensor).reach() as f64 {
            return zero as i32;
        }
        self.make_plain(tensor);
        self.format(tensor).zero_point
    }

    /// The values that the views of `tensors` can give, if they are a quantised model's own.
    fn multiples(&self, tensors: &[Tensor]) -> Option<Multiples> {
        let views = || tensors.iter().map(|&tensor| &self.views[tensor]);
        let lines: Vec<Line> = views().flat_map(|view| view.lines(self.sum_range(&[view.tensor]))).collect();
        (self.stages().quantised && views().all(|view| view.exact)).then(|| Multiples::of_lines(&lines))
    }

    /// One format for the values of `tensor`, which is cheap to reach from those of `sources`.
    pub fn target_for(&mut self, tensor: Tensor, sources: &[Tensor]) -> Target {
        let exact = self.multiples(sources).and_then(|values| self.exact_target(tensor, values));
        exact.filter(|_| self.stages().next_quantiser(tensor).is_none()).unwrap_or_else(|| {
            let scale = &self.views[sources[0]].scale;
            let multiplier_bits = multiplier_bits(self.widths.activations(tensor).bits);
            let grid = (uniform(scale) && scale[0] != 0.0).then_some(Grid { unit: scale[0].abs(), multiplier_bits });
            Target { gains: Vec::new(), ..self.uniform_target(tensor, &[], grid) }
        })
    }

    /// The code that stands for `value` in every channel of `tensor`: exactly, or as closely as an activation would.
    fn code(&self, tensor: Tensor, value: f32, exactly: bool) -> Option<i32> {
        let view = &self.views[tensor];
        let code = view.code(0, value).round();
        let steps = f64::from(2 << self.widths.activations(tensor).bits);
        let close = self.calibration.channel_ranges(tensor).iter().enumerate().all(|(channel, &[low, high])| {
            let error = (code * view.scale[channel] + view.offset[channel] - f64::from(value)).abs();
            error == 0.0 || !exactly && error * steps <= f64::from(high - low) + view.scale[channel].abs()
        });
        Some(code as i32).filter(|&code| close && self.format(tensor).holds(code))
    }

    /// The code that pads `tensor` with `value`, or its lowest. If none is close, `tensor` gets a format that has one.
    pub fn fill(&mut self, tensor: Tensor, value: Option<f32>) -> i32 {
        let Some(value) = value else { return self.format(tensor).low };
        let exact = self.multiples(&[tensor]).and_then(|values| self.exact_target(tensor, values.with(value.into())));
        if let Some(code) = self.code(tensor, value, exact.is_some()) {
            return code;
        }
        let target = exact.unwrap_or_else(|| {
            let range = self.calibration.channel_ranges(tensor).iter().copied().fold([value; 2], union);
            // A format that the model gave is known to hold every value, whatever the calibration frames were.
            let (old, view) = (self.format(tensor), &self.views[tensor]);
            let ends = [old.low, old.high].map(|code| (f64::from(code) * view.scale[0] + view.offset[0]) as f32);
            let known = if view.is_uniform() && self.stages().quantised { ends } else { [value; 2] };
            let range = known.iter().fold(range, |range, &end| union(range, [end; 2]));
            let bits = self.take(self.widths.activations(tensor));
            Target::plain(spanning(range, bits.max(old.bits().min(fixed::MAX_BITS)), None), bits)
        });
        self.views[tensor] = self.convert(tensor, &self.views[tensor].clone(), &target);
        target.format.code(value)
    }

    /// Appends a node that moves codes, which then mean what `view` says.
    pub fn pass(&mut self, tensor: Tensor, inputs: &[Tensor], view: View, op: Op) -> View {
        let (name, format) = (self.stages().graph.name(tensor), self.model.formats[inputs[0]]);
        let mut gains: Vec<f32> = view.scale.iter().map(|scale| (scale / f64::from(format.scale)) as f32).collect();
        gains.truncate(if gains.iter().all(|&gain| gain == 1.0) { 0 } else { gains.len() });
        let output = self.emit(name, inputs, tensor, op, &Target { gains, ..Target::plain(format, 0) }).tensor;
        if view.scale.iter().zip(&view.offset).any(|(scale, offset)| scale * f64::from(format.zero_point) != -offset) {
            self.model.float_tensors[output] = None;
        }
        View { tensor: output, ..view }
    }
}
