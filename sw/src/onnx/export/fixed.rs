//! The fixed-point model as float operations between quantisers.

use super::writer::{Frames, Writer, int};
use crate::fixed::{Correction, Encoding, Format, Model, Requantise, Rounding, Unit};
use crate::graph::Shape;
use crate::onnx::Ports;
use crate::onnx::proto::Type;
use crate::ops::Activation;
use crate::ops::Operator;
use crate::window::Window;

/// The model in the QDQ form, with real inputs and outputs laid out as `ports` say. A runtime computes it in `f32`,
/// so a sum that lies very near the edge between two codes may round the other way.
pub fn export_fixed(model: &Model, ports: &Ports) -> Vec<u8> {
    let (mut writer, mut tensors) = Writer::new(&model.graph, ports);
    for (port, x) in tensors.iter_mut().enumerate() {
        let values = enter(&mut writer, x, model.input(port));
        *x = writer.quantise(&values, model.input(port).format);
    }
    for (tensor, node) in model.graph.layers() {
        let inputs: Vec<_> = node.inputs.iter().map(|&input| tensors[input].clone()).collect();
        let formats: Vec<_> = node.inputs.iter().map(|&input| model.formats[input]).collect();
        writer.layer.clone_from(&node.name);
        let mut layer =
            FixedLayer { writer: &mut writer, shape: node.shape, inputs, formats, output: model.formats[tensor] };
        let sums = node.op.operator().export(&mut layer);
        tensors.push(node.op.requantise().map_or(sums.clone(), |requantise| layer.codes(&sums, requantise)));
    }
    let outputs = model.graph.output_tensors().enumerate();
    let outputs =
        Vec::from_iter(outputs.map(|(port, tensor)| leave(&mut writer, &tensors[tensor], model.output(port))));
    writer.finish(ports, &outputs)
}

/// The values that an output's format gives to its codes, as the user's.
fn leave(writer: &mut Writer, y: &Frames, Encoding { format, units }: Encoding) -> Frames {
    let gain = |unit: &Unit| (unit.scale / f64::from(format.scale)) as f32;
    let offset = |unit: &Unit| ((f64::from(format.zero_point) - unit.zero_point) * unit.scale) as f32;
    writer.affine(y, &Vec::from_iter(units.iter().map(gain)), &Vec::from_iter(units.iter().map(offset)), false)
}

/// The user's values as those that the input's format gives to their codes.
fn enter(writer: &mut Writer, x: &Frames, Encoding { format, units }: Encoding) -> Frames {
    // `f32` cannot hold the tiny distance between an edge and a threshold, so the rounding mode stands in for it.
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

/// A fixed-point node on its way out.
pub struct FixedLayer<'a> {
    pub writer: &'a mut Writer,
    pub shape: Shape,
    pub inputs: Vec<Frames>,
    /// By input.
    pub formats: Vec<Format>,
    pub output: Format,
}

impl FixedLayer<'_> {
    pub fn apply(&mut self, op: &dyn Operator) -> Frames {
        op.export(self.writer, &self.inputs, self.shape)
    }

    /// Pads the input by a node of its own, and returns the window without its padding.
    pub fn pad(&mut self, mut window: Window, fill: i32) -> Window {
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
    pub fn line(&self, requantise: &Requantise, at: usize, count: f64, zero: f64) -> (f32, f32) {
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

    pub fn rescale(&mut self, x: &Frames, requantise: &Requantise, count: f64, zero: f64) -> Frames {
        let lines = (0..requantise.rescales.len()).map(|at| self.line(requantise, at, count, zero));
        let (scale, offset): (Vec<f32>, Vec<f32>) = lines.unzip();
        self.writer.affine(x, &scale, &offset, requantise.by_pixel && scale.len() > 1)
    }

    /// The codes of an input, less `zero`, as whole numbers.
    pub fn whole_input(&mut self, at: usize, zero: i32) -> Frames {
        let (x, format) = (&self.inputs[at], self.formats[at]);
        let steps = self.writer.with_number("Div", &x.name, format.scale);
        let steps = x.named(self.writer.whole(&steps, Rounding::HalfEven));
        self.writer.affine(&steps, &[1.0], &[(format.zero_point - zero) as f32], false)
    }

    /// [`Self::rescale`], where `sums` holds the sums themselves.
    pub fn rescale_whole(&mut self, sums: &Frames, requantise: &Requantise) -> Frames {
        self.rescale(sums, requantise, self.formats[0].scale.into(), 0.0)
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
