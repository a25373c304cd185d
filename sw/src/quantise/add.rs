//! Lowers the sum of two tensors, whose codes must first step alike.

use super::exact::{MAX_EXACT_MULTIPLIER, common_step};
use super::fuse::{Head, uniform};
use super::lower::{Lowering, View};
use super::rescale::Line;
use super::target::Target;
use crate::fixed::{Format, MAX_BITS, MAX_EXACT_BITS, Op};
use crate::graph::Tensor;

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
    pub fn lower_add(&mut self, tensor: Tensor) -> View {
        let node = self.stages().node(tensor);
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
        self.emit(&node.name, &inputs, tensor, Op::Sum { requantise }, &target)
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
        while !fit(self, unit, most) {
            unit *= 2.0;
        }
        (unit, false)
    }

    /// Takes `amount` off the bias of `operand`, if it is a linear layer that only the sum reads. A sum that drops
    /// a bit or two meets ties often and rounds them all up, which this cancels.
    fn take_off_bias(&mut self, operand: Tensor, amount: f64) -> Option<()> {
        self.stages().only_reader(operand).filter(|_| operand > 0)?;
        let stage = &self.stages().node(operand).op;
        let View { tensor, scale, .. } = &self.views[operand];
        let (Head::Filters { .. }, []) = (stage.head, stage.tail.as_slice()) else { return None };
        if let Op::Conv { requantise, .. } | Op::Dense { requantise, .. } = &mut self.model.graph.nodes[tensor - 1].op {
            for rescale in &mut requantise.rescales {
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
