//! The fixed-point model as float operations between quantisers.

use super::writer::{Frames, Writer, int};
use crate::fixed::{Correction, Encoding, Format, Model, Op, Requantise, Rounding, Unit};
use crate::float::{self, Activation, AveragePool, Filters};
use crate::graph::Node;
use crate::onnx::Ports;
use crate::onnx::proto::Type;
use crate::window::Window;

/// The model in the QDQ form, with real inputs and outputs laid out as `ports` say. A runtime computes it in `f32`,
/// so a sum that lies very near the edge between two codes may round the other way.
pub fn export_fixed(model: &Model, ports: &Ports) -> Vec<u8> {
    let mut writer = Writer::default();
    let input = writer.input(&ports.input, model.graph.input);
    let input = enter(&mut writer, &input, model.input());
    let mut tensors = vec![writer.quantise(&input, model.formats[0])];
    for (node, &output) in model.graph.nodes.iter().zip(&model.formats[1..]) {
        let inputs: Vec<_> = node.inputs.iter().map(|&input| tensors[input].clone()).collect();
        let formats: Vec<_> = node.inputs.iter().map(|&input| model.formats[input]).collect();
        writer.layer.clone_from(&node.name);
        tensors.push(Layer { writer: &mut writer, node, inputs, formats, output }.write());
    }
    let Encoding { format, units } = model.output();
    let gain = |unit: &Unit| (unit.scale / f64::from(format.scale)) as f32;
    let offset = |unit: &Unit| ((f64::from(format.zero_point) - unit.zero_point) * unit.scale) as f32;
    let [gains, offsets] = [units.iter().map(gain).collect::<Vec<_>>(), units.iter().map(offset).collect()];
    let output = writer.affine(&tensors[model.graph.output()], &gains, &offsets, false);
    writer.finish(ports, &output)
}

/// The user's values as those that the input's format gives to their codes.
fn enter(writer: &mut Writer, x: &Frames, Encoding { format, units }: Encoding) -> Frames {
    // `f32` cannot hold the hair by which an edge lies off a threshold, so the way of rounding stands in for it.
    let (rounding, nudge) = match units.first().map(|unit| unit.zero_point - unit.zero_point.floor()) {
        None => return x.clone(),
        Some(0.0) => (Rounding::HalfEven, 0.0),
        Some(fraction) if fraction % 0.5 < 0.25 => (Rounding::Floor, 0.5),
        Some(_) => (Rounding::Ceiling, -0.5),
    };
    let list = |field: &dyn Fn(&Unit) -> f64| units.iter().map(|unit| field(unit) as f32).collect::<Vec<_>>();
    let fractions = list(&|unit| unit.zero_point - unit.zero_point.floor() + nudge);
    let steps = writer.affine(x, &list(&|unit| unit.scale.recip()), &fractions, false);
    let steps = x.named(writer.whole(&steps.name, rounding));
    let offsets = list(&|unit| (unit.zero_point.floor() - f64::from(format.zero_point)) * f64::from(format.scale));
    writer.affine(&steps, &vec![format.scale; units.len()], &offsets, false)
}

struct Layer<'a> {
    writer: &'a mut Writer,
    node: &'a Node<Op>,
    inputs: Vec<Frames>,
    formats: Vec<Format>,
    output: Format,
}

impl Layer<'_> {
    fn write(mut self) -> Frames {
        let input = self.formats[0];
        let (sums, requantise) = match &self.node.op {
            Op::Conv { window, groups, weights, fill, requantise } => {
                let window = if *fill == input.zero_point { *window } else { self.pad(*window, *fill) };
                let filters = self.filters(weights, requantise);
                (self.apply(float::Op::Conv { window, groups: *groups, filters }), requantise)
            }
            Op::Dense { weights, requantise } => {
                (self.apply(float::Op::Dense { filters: self.filters(weights, requantise) }), requantise)
            }
            Op::SumPool { window, fill, requantise } => {
                let (window, taps) = (self.pad(*window, *fill), window.taps() as f64);
                let means = self.apply(float::Op::AveragePool(AveragePool { window, counted_padding: [[0; 2]; 2] }));
                (self.rescale(&means, requantise, taps, taps * f64::from(input.zero_point)), requantise)
            }
            Op::Sum { requantise } => {
                let zero = self.formats.iter().map(|format| f64::from(format.zero_point)).sum();
                let mut sums = self.inputs[0].clone();
                if let [_, other] = self.formats[..] {
                    self.inputs[1] = self.writer.affine(&self.inputs[1], &[input.scale / other.scale], &[0.0], false);
                    sums = self.apply(float::Op::Add);
                }
                (self.rescale(&sums, requantise, 1.0, zero), requantise)
            }
            Op::MaxPool { window, fill } => {
                let window = if *fill == input.low && window.taps() > 1 { *window } else { self.pad(*window, *fill) };
                let largest = self.apply(float::Op::MaxPool { window });
                return self.writer.quantise(&largest, self.output);
            }
            Op::Layout(layout) => return self.apply(float::Op::Layout(layout.clone())),
        };
        self.codes(&sums, requantise)
    }

    fn apply(&mut self, op: float::Op) -> Frames {
        self.writer.op(&op, &self.inputs, self.node.shape)
    }

    /// Pads the input by a node of its own, and returns the window without its padding.
    fn pad(&mut self, mut window: Window, fill: i32) -> Window {
        self.inputs[0] = self.writer.pad(&self.inputs[0], window.padding(), self.formats[0].real(fill));
        (window.rows.padding, window.columns.padding) = ([0, 0], [0, 0]);
        window
    }

    /// The code that counts as zero, if the output's own quantiser cannot do all the rounding.
    fn origin(&self, requantise: &Requantise) -> Option<i32> {
        let usual = Correction { rounding: Rounding::HalfEven, zero_point: self.output.zero_point };
        match (requantise.correction, &requantise.table) {
            (Some(correction), None) if correction == usual => None,
            (Some(correction), _) => Some(correction.zero_point),
            (None, table) => table.as_ref().map(|_| requantise.low),
        }
    }

    /// The gain and offset that turn `x` into the value to be rounded, for the sum `x * count / input scale + zero`.
    /// That value is real, or else counts codes from [`Self::origin`].
    fn line(&self, requantise: &Requantise, at: usize, count: f64, zero: f64) -> (f32, f32) {
        let rescale = requantise.rescales[at % requantise.rescales.len()];
        let (step, origin) =
            self.origin(requantise).map_or((self.output.scale, self.output.zero_point), |it| (1.0, it));
        let (multiplier, divisor) = (f64::from(rescale.multiplier), f64::from(rescale.shift).exp2());
        // Half a step of the rescaled sum keeps every value off the edges between codes, except those that lie on one.
        let (bias, edge) = requantise.correction.map_or((0.5, 0), |it| (it.rounding.bias(), rescale.edge));
        let nudge = (1 - edge) as f64 / 2.0;
        let offset = (zero * multiplier + rescale.offset as f64 + nudge) / divisor - bias - f64::from(origin);
        let gain = count * multiplier / divisor / f64::from(self.formats[0].scale);
        ((gain * f64::from(step)) as f32, (offset * f64::from(step)) as f32)
    }

    fn filters(&self, codes: &[i16], requantise: &Requantise) -> Filters {
        let (mut weights, mut bias, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (at, codes) in codes.chunks(codes.len() / self.node.shape.channels).enumerate() {
            let total: f64 = codes.iter().map(|&code| f64::from(code)).sum();
            let (gain, offset) = self.line(requantise, at, 1.0, total * f64::from(self.formats[0].zero_point));
            weights.extend(codes.iter().map(|&code| f32::from(code) * gain));
            bias.push(offset);
            steps.push(if gain == 0.0 { 1.0 } else { gain.abs() });
        }
        Filters { weights, bias, steps: Some(steps) }
    }

    fn rescale(&mut self, x: &Frames, requantise: &Requantise, count: f64, zero: f64) -> Frames {
        let lines = (0..requantise.rescales.len()).map(|at| self.line(requantise, at, count, zero));
        let (scale, offset): (Vec<f32>, Vec<f32>) = lines.unzip();
        self.writer.affine(x, &scale, &offset, requantise.by_pixel && scale.len() > 1)
    }

    fn codes(&mut self, x: &Frames, requantise: &Requantise) -> Frames {
        let (origin, writer) = (self.origin(requantise), &mut *self.writer);
        let saturation = Format { low: requantise.low, high: requantise.high, ..self.output };
        let Some(origin) = origin else { return writer.quantise(x, saturation) };
        let steps = x.named(writer.whole(&x.name, requantise.correction.map_or(Rounding::HalfEven, |it| it.rounding)));
        let Some(table) = &requantise.table else {
            let reals = writer.affine(&steps, &[self.output.scale], &[self.output.real(origin)], false);
            return writer.quantise(&reals, saturation);
        };
        let index = writer.affine(&steps, &[1.0], &[(origin - requantise.low) as f32], false);
        let index = writer.activation(&index.name, Activation::Clip { low: 0.0, high: (table.len() - 1) as f32 });
        let index = writer.node("Cast", &[&index], vec![int("to", Type::Int64 as usize)]);
        let reals = writer.reals(&[table.len()], &table.iter().map(|&code| self.output.real(code)).collect::<Vec<_>>());
        let values = x.named(writer.node("Gather", &[&reals, &index], Vec::new()));
        writer.quantise(&values, self.output)
    }
}
