//! Functions of one element. Each joins the layer before it where it can, and otherwise becomes a [`Sum`] of one input.

use super::{Fixed, Operator, Shapes, Sum};
use crate::fixed::{Quantiser, Rescale, Rounding};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{Frames, Writer};
use crate::quantise::fuse::{Step, uniform};
use crate::quantise::lower::{Lowering, View};
use crate::quantise::target::Target;
use crate::validate::{self, Check, require};
use serde::{Deserialize, Serialize};

/// `x * scale + offset`, by channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affine {
    pub scale: Vec<f32>,
    pub offset: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activation {
    Relu,
    LeakyRelu {
        slope: f32,
    },
    /// An open side is `f32::MIN` or `f32::MAX`.
    Clip {
        low: f32,
        high: f32,
    },
    Sigmoid,
    Tanh,
}

/// -`scale` below zero, and `scale` otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bipolar {
    pub scale: f32,
}

impl Affine {
    /// Its scale and its offset, if they are the same in every channel.
    pub fn uniform(&self) -> Option<[f32; 2]> {
        Some([*self.scale.first()?, *self.offset.first()?]).filter(|_| uniform(&self.scale) && uniform(&self.offset))
    }
}

impl Activation {
    pub fn apply(self, x: f32) -> f32 {
        match self {
            Self::Relu => x.max(0.0),
            Self::LeakyRelu { slope } => x.max(0.0) + slope * x.min(0.0),
            Self::Clip { low, high } => x.max(low).min(high),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Tanh => x.tanh(),
        }
    }
}

/// What a function of one element must supply. The rest of [`Operator`] is the same for all of them.
pub(super) trait Pointwise {
    fn check(&self, shape: Shape) -> Check;
    /// `values` are whole pixels.
    fn apply(&self, values: &[f32]) -> Vec<f32>;
    fn export(&self, writer: &mut Writer, x: &Frames) -> Frames;
    fn step(&self) -> Option<Step<'_>>;
}

impl<T: Pointwise> Operator for T {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::elementwise(inputs, 1, output).and(Pointwise::check(self, output))
    }

    fn evaluate(&self, inputs: &[&[f32]], _: Shapes) -> Vec<f32> {
        self.apply(inputs[0])
    }

    /// The stage holds the function itself. An affine map stays in the view, for its readers to take up.
    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let node = &lowering.stages().graph[tensor];
        let sums = lowering.mapped(tensor, &lowering.views[node.inputs[0]]);
        if node.op.is_affine() {
            return sums;
        }
        let (lines, codes) = (sums.lines(lowering.sum_range(&[sums.tensor])), lowering.model.formats[sums.tensor]);
        let target = lowering.target(tensor, &lines, sums.exact);
        let requantise = lowering.requantise_lines(&target, &lines, false);
        let unchanged = lowering.requantise(&Target::plain(codes, 0), vec![Rescale::new(1, 0, 0)], false);
        if requantise == unchanged && target.format == codes {
            return View::new(sums.tensor, node.shape.channels, &target);
        }
        lowering.emit(&node.name, &[sums.tensor], tensor, Fixed::Sum(Sum { requantise }), &target)
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], _: Shape) -> Frames {
        Pointwise::export(self, writer, &inputs[0])
    }

    fn is_pointwise(&self) -> bool {
        true
    }

    fn step(&self) -> Option<Step<'_>> {
        Pointwise::step(self)
    }

    fn passes_scales(&self, _: Shapes) -> bool {
        true
    }
}

impl Pointwise for Affine {
    fn check(&self, shape: Shape) -> Check {
        validate::by_channel(&self.scale, shape).and(validate::by_channel(&self.offset, shape))
    }

    fn apply(&self, values: &[f32]) -> Vec<f32> {
        let lines = self.scale.iter().zip(&self.offset).cycle();
        values.iter().zip(lines).map(|(x, (scale, offset))| x * scale + offset).collect()
    }

    fn export(&self, writer: &mut Writer, x: &Frames) -> Frames {
        writer.affine(x, &self.scale, &self.offset, false)
    }

    fn step(&self) -> Option<Step<'_>> {
        None
    }
}

impl Pointwise for Activation {
    fn check(&self, _: Shape) -> Check {
        match *self {
            Self::LeakyRelu { slope } => validate::finite(&[slope]),
            Self::Clip { low, high } => validate::finite(&[low, high]),
            _ => Ok(()),
        }
    }

    fn apply(&self, values: &[f32]) -> Vec<f32> {
        values.iter().map(|&x| Self::apply(*self, x)).collect()
    }

    fn export(&self, writer: &mut Writer, x: &Frames) -> Frames {
        x.named(writer.activation(&x.name, *self))
    }

    fn step(&self) -> Option<Step<'_>> {
        Some(Step::Activation(*self))
    }
}

impl Pointwise for Quantiser {
    fn check(&self, _: Shape) -> Check {
        self.format.check()
    }

    fn apply(&self, values: &[f32]) -> Vec<f32> {
        values.iter().map(|&x| Self::apply(self, x)).collect()
    }

    fn export(&self, writer: &mut Writer, x: &Frames) -> Frames {
        if self.rounding == Rounding::HalfEven { writer.quantise(x, self.format) } else { writer.round(x, *self) }
    }

    fn step(&self) -> Option<Step<'_>> {
        Some(Step::Quantise(*self))
    }
}

impl Pointwise for Bipolar {
    fn check(&self, _: Shape) -> Check {
        require(self.scale.is_normal() && self.scale > 0.0, "a scale must be positive")
    }

    fn apply(&self, values: &[f32]) -> Vec<f32> {
        values.iter().map(|&x| Step::Bipolar(self.scale).apply(x)).collect()
    }

    fn export(&self, writer: &mut Writer, x: &Frames) -> Frames {
        let [zero, low, high] = [0.0, -self.scale, self.scale].map(|value| writer.reals(&[], &[value]));
        let negative = writer.node("Less", &[&x.name, &zero], Vec::new());
        x.named(writer.node("Where", &[&negative, &low, &high], Vec::new()))
    }

    fn step(&self) -> Option<Step<'_>> {
        Some(Step::Bipolar(self.scale))
    }
}

#[test]
fn each_function_gives_its_values() {
    use super::Float;

    let format = crate::fixed::Format::new(3, true, 0.5, 1);
    let cases = [
        (Float::Affine(Affine { scale: vec![2.0, -1.0], offset: vec![0.0, 1.0] }), [-4.0, 1.75, 0.0, -2.0]),
        (Float::Activation(Activation::Relu), [0.0, 0.0, 0.0, 3.0]),
        (Float::Activation(Activation::LeakyRelu { slope: 0.5 }), [-1.0, -0.375, 0.0, 3.0]),
        (Float::Activation(Activation::Clip { low: -1.0, high: 2.0 }), [-1.0, -0.75, 0.0, 2.0]),
        (Float::Quantise(format.into()), [-2.0, -1.0, 0.0, 1.0]),
        (Float::Quantise(Quantiser { format, rounding: Rounding::Ceiling }), [-2.0, -0.5, 0.0, 1.0]),
        (Float::Bipolar(Bipolar { scale: 2.0 }), [-2.0, -2.0, 2.0, 2.0]),
    ];
    for (op, expected) in cases {
        assert_eq!(super::both_references(op, 1, [Shape::new(2, 1, 2); 2], &[-2.0, -0.75, 0.0, 3.0]), expected);
    }
}
