//! Products of two values that both depend on the input: of two tensors, and PReLU, whose factor goes by the sign.

use super::{Fixed, FixedOperator, Operator, Shapes};
use crate::fixed::{Format, MAX_BITS, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer};
use crate::quantise::lower::{Lowering, View};
use crate::validate::{self, Check, require};
use serde::{Deserialize, Serialize};

pub struct Mul;

/// The product of two tensors' codes, each less its entry of `zeros`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub zeros: [i32; 2],
    pub requantise: Requantise,
}

/// Multiplies each negative value by its channel's slope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prelu {
    pub slopes: Vec<f32>,
}

/// Each code less `zero`, times its channel's slope if that is negative, and otherwise times `one`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedPrelu {
    pub zero: i32,
    pub slopes: Vec<i16>,
    pub one: i16,
    pub requantise: Requantise,
}

/// The codes of `format`, less `zero`.
fn centred(format: Format, zero: i32) -> [f64; 2] {
    [format.low, format.high].map(|code| f64::from(code) - f64::from(zero))
}

fn product_range(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    let products = [a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]];
    [f64::min, f64::max].map(|end| products.into_iter().fold(0.0, end))
}

fn reach([low, high]: [f64; 2]) -> u64 {
    high.max(-low) as u64
}

impl Operator for Mul {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 2, output)
    }

    fn evaluate(&self, inputs: &[&[f32]], _: Shapes) -> Vec<f32> {
        inputs[0].iter().zip(inputs[1]).map(|(a, b)| a * b).collect()
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let inputs = &lowering.stages().graph[tensor].inputs;
        let zeros = [0, 1].map(|side| lowering.zero_code(inputs[side]));
        let [a, b] = [0, 1].map(|side| &lowering.views[inputs[side]]);
        let scale: Vec<f64> = a.scale.iter().zip(&b.scale).map(|(a, b)| a * b).collect();
        let sums = View { tensor: a.tensor, offset: vec![0.0; scale.len()], scale, exact: a.exact && b.exact };
        let codes = [a.tensor, b.tensor];
        let [a, b] = [0, 1].map(|side| centred(lowering.format(inputs[side]), zeros[side]));
        lowering.emit_sums(tensor, &codes, &sums, product_range(a, b), |requantise| {
            Fixed::Product(Product { zeros, requantise })
        })
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], output: Shape) -> Frames {
        writer.join("Mul", inputs, output, Vec::new())
    }
}

impl FixedOperator for Product {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 2, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], _: Shapes) -> Vec<i64> {
        let [a, b] = self.zeros.map(i64::from);
        inputs[0].iter().zip(inputs[1]).map(|(&x, &y)| (i64::from(x) - a) * (i64::from(y) - b)).collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let factors = [0, 1].map(|side| layer.whole_input(side, self.zeros[side]));
        let products = Mul.export(layer.writer, &factors, layer.shape);
        layer.rescale_whole(&products, &self.requantise)
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, inputs: &[Format], _: Shape) -> u64 {
        reach(product_range(centred(inputs[0], self.zeros[0]), centred(inputs[1], self.zeros[1])))
    }
}

impl Operator for Prelu {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 1, output).and(validate::by_channel(&self.slopes, output))
    }

    fn evaluate(&self, inputs: &[&[f32]], _: Shapes) -> Vec<f32> {
        inputs[0]
            .iter()
            .zip(self.slopes.iter().cycle())
            .map(|(&x, slope)| if x < 0.0 { slope * x } else { x })
            .collect()
    }

    /// The slopes are its weights.
    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let input = lowering.stages().graph[tensor].inputs[0];
        let (zero, bits) = (lowering.zero_code(input), lowering.take(lowering.widths.weights(tensor)));
        let steepest = self.slopes.iter().fold(1.0, |steepest, slope| slope.abs().max(steepest));
        let one = 1_i16 << (bits.min(MAX_BITS - 1) - 1).saturating_sub(steepest.log2().ceil() as u32);
        let slopes: Vec<i16> = self.slopes.iter().map(|slope| (slope * f32::from(one)).round() as i16).collect();
        let view = &lowering.views[input];
        let scale: Vec<f64> = view.scale.iter().map(|scale| scale / f64::from(one)).collect();
        let sums = View { tensor: view.tensor, offset: vec![0.0; scale.len()], scale, exact: false };
        let range = product_range(centred(lowering.format(input), zero), factors(&slopes, one));
        lowering.emit_sums(tensor, &[sums.tensor], &sums, range, |requantise| {
            Fixed::Prelu(FixedPrelu { zero, slopes, one, requantise })
        })
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let x = &inputs[0];
        let slopes = writer.reals(&[shape.channels, 1, 1][..if x.flat { 1 } else { 3 }], &self.slopes);
        x.named(writer.node("PRelu", &[&x.name, &slopes], Vec::new()))
    }

    fn passes_scales(&self, _: Shapes) -> bool {
        true
    }
}

/// The least and the greatest of a PReLU's factors.
fn factors(slopes: &[i16], one: i16) -> [f64; 2] {
    [i16::min, i16::max].map(|end| slopes.iter().copied().fold(one, end).into())
}

impl FixedOperator for FixedPrelu {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 1, output)?;
        require(self.slopes.len() == output.channels && self.one > 0, "there must be a slope for each channel")
    }

    fn evaluate(&self, inputs: &[&[i32]], _: Shapes) -> Vec<i64> {
        let values = inputs[0].iter().map(|&code| i64::from(code) - i64::from(self.zero));
        values
            .zip(self.slopes.iter().cycle())
            .map(|(x, &slope)| x * i64::from(if x < 0 { slope } else { self.one }))
            .collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let slopes = self.slopes.iter().map(|&slope| f32::from(slope) / f32::from(self.one)).collect();
        let x = layer.whole_input(0, self.zero);
        let y = Prelu { slopes }.export(layer.writer, &[x], layer.shape);
        let sums = layer.writer.affine(&y, &[self.one.into()], &[0.0], false);
        layer.rescale_whole(&sums, &self.requantise)
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, inputs: &[Format], _: Shape) -> u64 {
        reach(product_range(centred(inputs[0], self.zero), factors(&self.slopes, self.one)))
    }
}

#[test]
fn products_keep_their_signs() {
    use super::{Float, both_references};

    let shapes = [Shape::new(2, 1, 2); 2];
    let products = both_references(Float::Mul, 2, shapes, &[-2.0, 0.5, 3.0, -1.0, 1.5, 4.0, 0.0, -0.25]);
    assert_eq!(products, [-3.0, 2.0, 0.0, 0.25]);
    let prelu = Float::Prelu(Prelu { slopes: vec![0.25, -1.5] });
    assert_eq!(both_references(prelu, 1, shapes, &[-2.0, -2.0, 3.0, 1.0]), [-0.5, 3.0, 3.0, 1.0]);
}
