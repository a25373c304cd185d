//! The sum of two tensors, whose codes must first step alike.

use super::{Fixed, FixedConv, FixedDense, FixedOperator, Operator, Shapes};
use crate::fixed::{Format, MAX_BITS, MAX_EXACT_BITS, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer};
use crate::quantise::exact::{MAX_EXACT_MULTIPLIER, common_step};
use crate::quantise::fuse::uniform;
use crate::quantise::lower::{Lowering, View};
use crate::quantise::rescale::{Line, MAX_GAIN};
use crate::quantise::target::Target;
use crate::validate::{self, Check};
use serde::{Deserialize, Serialize};

pub struct Add;

/// The sum of the codes of one or two inputs. With one, it only requantises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    pub requantise: Requantise,
}

impl Operator for Add {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 2, output)
    }

    fn evaluate(&self, inputs: &[&[f32]], _: Shapes) -> Vec<f32> {
        inputs[0].iter().zip(inputs[1]).map(|(a, b)| a + b).collect()
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        lowering.lower_add(tensor)
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], output: Shape) -> Frames {
        writer.join("Add", inputs, output, Vec::new())
    }

    fn keeps_range(&self) -> bool {
        true
    }
}

impl FixedOperator for Sum {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, inputs.len().min(2), output)
    }

    fn evaluate(&self, inputs: &[&[i32]], _: Shapes) -> Vec<i64> {
        (0..inputs[0].len()).map(|at| inputs.iter().map(|codes| i64::from(codes[at])).sum()).collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let zero = layer.formats.iter().map(|format| f64::from(format.zero_point)).sum();
        let mut sums = layer.inputs[0].clone();
        if let [first, second] = layer.formats[..] {
            layer.inputs[1] = layer.writer.affine(&layer.inputs[1], &[first.scale / second.scale], &[0.0], false);
            sums = layer.apply(&Add);
        }
        layer.rescale(&sums, &self.requantise, 1.0, zero)
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }
}

/// The fraction bits that the operands get, when one scale is no multiple of the other.
const GUARD_BITS: u32 = 4;

fn is_whole(ratio: f64) -> bool {
    (ratio - ratio.round()).abs() < 1e-5 * ratio.abs()
}

/// The code nearest to the zero point.
fn centre(format: Format) -> i32 {
    format.zero_point.clamp(format.low, format.high)
}

impl Lowering<'_> {
    fn lower_add(&mut self, tensor: Tensor) -> View {
        let node = &self.stages().graph[tensor];
        for &input in &node.inputs {
            if !uniform(&self.views[input].scale) || self.views[input].scale[0] == 0.0 {
                self.make_plain(input);
            }
        }
        let (unit, exact) = self.common_unit(&node.inputs);
        let sides = [0, 1].map(|side| self.aligned(node.inputs[side], unit).unwrap_or(self.format(node.inputs[side])));
        let range = [f64::from(sides[0].low + sides[1].low), f64::from(sides[0].high + sides[1].high)];
        let [a, b] = [0, 1].map(|side| self.aligned_view(node.inputs[side], unit));
        let offset = a.offset.iter().zip(&b.offset).map(|(a, b)| a + b).collect();
        let lines: Vec<Line> = self.mapped(tensor, &View { offset, ..a }).lines(range);
        let target = self.target(tensor, &lines, exact);
        let has_ties = |(at, scale): (usize, &f64)| *scale > 0.0 && is_whole(target.step(at) / (2.0 * unit * scale));
        if !self.stages().quantised && node.op.scale.iter().enumerate().all(has_ties) {
            node.inputs.iter().find_map(|&input| self.take_off_bias(input, unit / 2.0));
        }
        let inputs = [0, 1].map(|side| self.align(node.inputs[side], unit, exact));
        let requantise = self.requantise_lines(&target, &lines, false);
        self.emit(&node.name, &inputs, tensor, Fixed::Sum(Sum { requantise }), &target)
    }

    /// The step in which the operands are added, and whether they lose nothing to it.
    fn common_unit(&mut self, operands: &[Tensor]) -> (f64, bool) {
        let [a, b] = [0, 1].map(|side| self.views[operands[side]].scale[0].abs());
        let fit = |lowering: &Self, unit: f64, bits: u32| {
            operands.iter().filter_map(|&input| lowering.aligned(input, unit)).all(|codes| codes.bits() <= bits)
        };
        let (unit, quantised) = (common_step(a, b), self.stages().quantised);
        let exact = quantised && operands.iter().all(|&input| self.views[input].exact);
        if exact && a.max(b) < MAX_EXACT_MULTIPLIER * unit && fit(self, unit, MAX_EXACT_BITS) {
            return (unit, true);
        }
        let guard = if is_whole(a.max(b) / a.min(b)) { 0 } else { GUARD_BITS + self.extra_rescaling_bits() };
        // Operands that are nearly as wide as a tensor may be still need room to differ in scale.
        let widest = operands.iter().map(|&input| self.format(input).bits()).max().unwrap_or(0);
        let most = (widest + guard.max(GUARD_BITS)).clamp(MAX_BITS, MAX_EXACT_BITS - 1);
        let mut unit = a.min(b) / f64::from(1 << guard);
        while !fit(self, unit, most) || a.max(b) > MAX_GAIN * unit {
            unit *= 2.0;
        }
        (unit, false)
    }

    /// Takes `amount` off the bias of `operand`, if it is a linear layer that only the sum reads. A sum that drops
    /// a bit or two meets ties often and rounds them all up, which this cancels.
    fn take_off_bias(&mut self, operand: Tensor, amount: f64) -> Option<()> {
        self.stages().only_reader(operand)?;
        self.stages().stage(operand).filter(|stage| stage.head.filters().is_some() && stage.tail.is_empty())?;
        let View { tensor, scale, .. } = &self.views[operand];
        let op = &mut self.model.graph[*tensor].op;
        if let Fixed::Conv(FixedConv { weights, requantise, .. }) | Fixed::Dense(FixedDense { weights, requantise }) =
            op
        {
            // A filter of zeros gives a constant, which lies at the very start of its code.
            let filters = weights.chunks(weights.len() / requantise.rescales.len());
            for (rescale, _) in
                requantise.rescales.iter_mut().zip(filters).filter(|(_, it)| it.iter().any(|&it| it != 0))
            {
                rescale.offset -= (amount / scale[0] * f64::from(rescale.shift).exp2()) as i64;
            }
        }
        self.drift.run(&self.model, *tensor);
        Some(())
    }

    /// A format with steps of `unit` that holds every code of `tensor`, unless it has such steps already.
    fn aligned(&self, tensor: Tensor, unit: f64) -> Option<Format> {
        let (format, ratio) = (self.format(tensor), self.views[tensor].scale[0] / unit);
        let [a, b] = [format.low, format.high].map(|code| (f64::from(code - centre(format)) * ratio).round() as i32);
        let aligned = Format { low: a.min(b), high: a.max(b), scale: unit as f32, zero_point: 0 };
        Some(aligned).filter(|_| !is_whole(ratio) || ratio.round() != 1.0)
    }

    /// What the codes of `tensor` mean once they step by `unit`. Its offsets stay in the view.
    fn aligned_view(&self, tensor: Tensor, unit: f64) -> View {
        let view = self.views[tensor].clone();
        let Some(format) = self.aligned(tensor, unit) else { return view };
        let zero = f64::from(centre(self.format(tensor))) * view.scale[0];
        let offset = view.offset.iter().map(|offset| offset + zero).collect();
        View { scale: vec![format.scale.into(); view.scale.len()], offset, ..view }
    }

    /// The fixed-point tensor of [`Self::aligned_view`].
    fn align(&mut self, tensor: Tensor, unit: f64, exact: bool) -> Tensor {
        let view = self.views[tensor].clone();
        let Some(format) = self.aligned(tensor, unit) else { return view.tensor };
        let zero = f64::from(centre(self.format(tensor))) * view.scale[0];
        let bits = self.widths.activations(tensor).bits;
        let target = if exact { Target::own(format.into()) } else { Target::plain(format, bits) };
        let aligned = self.convert(tensor, &View { offset: vec![-zero; view.offset.len()], ..view.clone() }, &target);
        if view.offset.iter().any(|&offset| offset != -zero) {
            self.model.float_tensors[aligned.tensor] = None;
        }
        aligned.tensor
    }
}

#[test]
fn tensors_of_different_sizes_add_up() {
    let sums = super::both_references(super::Float::Add, 2, [Shape::flat(2); 2], &[0.3, -0.5, 30.1, 7.7]);
    assert_eq!(sums, [0.3 + 30.1, -0.5 + 7.7]);
}

#[test]
fn a_quantised_sum_stays_right_as_its_rescaling_widens() {
    use crate::quantise::{Change, Meaning, Precision, Setting, calibrate::Calibration, random_frames};

    let (shape, mut model) = (Shape::flat(16), crate::float::Model::new(Shape::flat(16)));
    let codes = |scale| super::Float::Quantise(Format::new(8, true, scale, 3).into());
    let operands = [0.018_288_8, 0.077_169_2].map(|it| model.push(it.to_string(), &[Tensor::INPUT], shape, codes(it)));
    model.push("sum", &operands, shape, super::Float::Add);
    model.then("codes", shape, codes(0.05));
    let data = random_frames(shape, [-2.0, 2.0], 8);
    let expected = crate::infer::Float::new(&model).outputs(&data);
    let calibration = Calibration::new(&model, &data, &[Meaning::Values]).unwrap();
    for bits in 10..=Setting::Rescaling.widest() {
        let fixed = calibration.lower(&Precision::uniform(12), &[Change { setting: Setting::Rescaling, bits }]);
        let found = crate::infer::Fixed::new(&fixed.unwrap().model).reals(&data);
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.11), "{bits} bits");
    }
}
