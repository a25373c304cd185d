//! The softmax of each pixel's channels.

use super::{Fixed, FixedOperator, Operator, Shapes};
use crate::fixed::{Format, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer, int};
use crate::quantise::lower::{Lowering, View};
use crate::validate::{self, Check, require};
use serde::{Deserialize, Serialize};

/// The powers and the quotients have this many bits more than the activations, up to [`MOST_BITS`].
const EXTRA_BITS: u32 = 4;
const MOST_BITS: u32 = 20;
const MOST_INDEX_BITS: u32 = 12;

pub struct Softmax;

/// Each element's power is `powers[(largest - code) >> shift]`, or the last of them. Its sum is that power times
/// `2^bits`, over the total of its pixel's, rounded down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedSoftmax {
    pub powers: Vec<i32>,
    pub shift: u32,
    pub bits: u32,
    pub requantise: Requantise,
}

impl Operator for Softmax {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 1, output)
    }

    fn evaluate(&self, inputs: &[&[f32]], [input, _]: Shapes) -> Vec<f32> {
        let pixel = |scores: &[f32]| {
            let largest = scores.iter().copied().fold(f32::MIN, f32::max);
            let powers: Vec<f32> = scores.iter().map(|score| (score - largest).exp()).collect();
            let total: f32 = powers.iter().sum();
            powers.into_iter().map(move |power| power / total)
        };
        inputs[0].chunks(input.channels).flat_map(pixel).collect()
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let node = &lowering.stages().graph[tensor];
        let (step, channels) = (lowering.one_scale(node.inputs[0]), node.shape.channels);
        let (codes, width) = (lowering.format(node.inputs[0]), lowering.take(lowering.widths.activations(tensor)));
        // The rounding errors of many small powers add up in their total.
        let [bits, power_bits] = [0, channels.ilog2() / 2].map(|more| (width + EXTRA_BITS + more).min(MOST_BITS));
        let vanishes = (f64::from(power_bits + 1) * std::f64::consts::LN_2 / step).ceil() as u32;
        let farthest = vanishes.min(codes.high.abs_diff(codes.low));
        let shift = (u32::BITS - farthest.leading_zeros()).saturating_sub((width + 1).min(MOST_INDEX_BITS));
        let power = |index: u32| (f64::from((1 << power_bits) - 1) * (-step * f64::from(index << shift)).exp()).round();
        let powers = (0..=farthest >> shift).map(|index| power(index) as i32).collect();
        let (unit, view) = (f64::from(bits).exp2().recip(), &lowering.views[node.inputs[0]]);
        let sums = View { scale: vec![unit; channels], offset: vec![unit / 2.0; channels], exact: false, ..*view };
        lowering.emit_sums(tensor, &[sums.tensor], &sums, [0.0, unit.recip()], |requantise| {
            Fixed::Softmax(FixedSoftmax { powers, shift, bits, requantise })
        })
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], _: Shape) -> Frames {
        inputs[0].named(writer.node("Softmax", &[&inputs[0].name], vec![int("axis", 1)]))
    }
}

impl FixedOperator for FixedSoftmax {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 1, output)?;
        let sound =
            self.powers.first() > Some(&0) && self.powers.iter().all(|power| (0..1 << MOST_BITS).contains(power));
        require(sound && self.bits.max(self.shift) <= 24, "a softmax's powers must fit 20 bits, and its quotients 24")
    }

    fn evaluate(&self, inputs: &[&[i32]], [input, _]: Shapes) -> Vec<i64> {
        let pixel = |codes: &[i32]| {
            let largest = codes.iter().copied().fold(i32::MIN, i32::max);
            let index = |code: &i32| (((largest - code) >> self.shift) as usize).min(self.powers.len() - 1);
            let powers: Vec<i64> = codes.iter().map(|code| self.powers[index(code)].into()).collect();
            let total: i64 = powers.iter().sum();
            powers.into_iter().map(move |power| (power << self.bits) / total)
        };
        inputs[0].chunks(input.channels).flat_map(pixel).collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let (x, writer) = (layer.whole_input(0, 0), &mut *layer.writer);
        let codes = writer.widen(&x.name);
        let largest = writer.largest_channel(&codes);
        let distances = writer.node("Sub", &[&largest, &codes], Vec::new());
        let indices = writer.shift_right(&distances, self.shift as i32);
        let (powers, axes) = (writer.look_up(&indices, 0, &self.powers), writer.list(&[1]));
        let total = writer.node("ReduceSum", &[&powers, &axes], Vec::new());
        let shares = writer.node("Div", &[&powers, &total], Vec::new());
        let sums = writer.shift_right(&shares, -(self.bits as i32));
        let sums = x.named(writer.narrow(&sums));
        layer.rescale_whole(&sums, &self.requantise)
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, _: &[Format], _: Shape) -> u64 {
        1 << self.bits
    }
}

#[test]
fn each_pixel_gets_its_own_probabilities() {
    let scores = [0.0, 3f32.ln(), -9.0, -9.0];
    let found = super::both_references(super::Float::Softmax, 1, [Shape::new(2, 1, 2); 2], &scores);
    assert!(found.iter().zip([0.25, 0.75, 0.5, 0.5]).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
}
