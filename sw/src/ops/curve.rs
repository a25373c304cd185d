//! Functions of one value that only a table can compute: single curves, and whole chains of pointwise operators.

use super::pointwise::Pointwise;
use super::{Affine, Float};
use crate::float::Model;
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{Frames, Writer, float};
use crate::quantise::fuse::Step;
use crate::validate::{self, Check, require};
use serde::{Deserialize, Serialize};

/// Each is the ONNX operator of its name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Curve {
    Abs,
    Ceil,
    Cos,
    Elu { alpha: f32 },
    Erf,
    Exp,
    Floor,
    Log,
    Pow { exponent: f32 },
    Reciprocal,
    Round,
    Sign,
    Sin,
    Softplus,
    Softsign,
    Sqrt,
    ThresholdedRelu { alpha: f32 },
}

/// A graph of pointwise operators, sums and products, from one value to one value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub terms: Model,
}

const VALUE: Shape = Shape::flat(1);

impl Curve {
    /// Those with no parameter, by their names in ONNX.
    pub const PLAIN: [(&str, Self); 14] = [
        ("Abs", Self::Abs),
        ("Ceil", Self::Ceil),
        ("Cos", Self::Cos),
        ("Erf", Self::Erf),
        ("Exp", Self::Exp),
        ("Floor", Self::Floor),
        ("Log", Self::Log),
        ("Reciprocal", Self::Reciprocal),
        ("Round", Self::Round),
        ("Sign", Self::Sign),
        ("Sin", Self::Sin),
        ("Softplus", Self::Softplus),
        ("Softsign", Self::Softsign),
        ("Sqrt", Self::Sqrt),
    ];

    pub fn at(self, x: f64) -> f64 {
        match self {
            Self::Abs => x.abs(),
            Self::Ceil => x.ceil(),
            Self::Cos => x.cos(),
            Self::Elu { alpha } if x < 0.0 => f64::from(alpha) * x.exp_m1(),
            Self::ThresholdedRelu { alpha } if x <= f64::from(alpha) => 0.0,
            Self::Elu { .. } | Self::ThresholdedRelu { .. } => x,
            Self::Erf => libm::erf(x),
            Self::Exp => x.exp(),
            Self::Floor => x.floor(),
            Self::Log => x.ln(),
            Self::Pow { exponent } => x.powf(exponent.into()),
            Self::Reciprocal => x.recip(),
            Self::Round => x.round_ties_even(),
            Self::Sign => f64::from(x > 0.0) - f64::from(x < 0.0),
            Self::Sin => x.sin(),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Softsign => x / (1.0 + x.abs()),
            Self::Sqrt => x.sqrt(),
        }
    }
}

impl Pointwise for Curve {
    fn check(&self, _: Shape) -> Check {
        match *self {
            Self::Elu { alpha } | Self::ThresholdedRelu { alpha } | Self::Pow { exponent: alpha } => {
                validate::finite(&[alpha])
            }
            _ => Ok(()),
        }
    }

    fn apply(&self, values: &[f32]) -> Vec<f32> {
        values.iter().map(|&x| self.at(x.into()) as f32).collect()
    }

    fn export(&self, writer: &mut Writer, x: &Frames) -> Frames {
        let (operator, attributes) = match *self {
            Self::Pow { exponent } => return x.named(writer.with_number("Pow", &x.name, exponent)),
            Self::Elu { alpha } => ("Elu", vec![float("alpha", alpha)]),
            Self::ThresholdedRelu { alpha } => ("ThresholdedRelu", vec![float("alpha", alpha)]),
            _ => (Self::PLAIN.iter().find(|(_, it)| it == self).expect("the others are plain").0, Vec::new()),
        };
        x.named(writer.node(operator, &[&x.name], attributes))
    }

    fn step(&self) -> Option<Step<'_>> {
        Some(Step::Curve(*self))
    }
}

impl Default for Function {
    /// The one that gives its input.
    fn default() -> Self {
        Self { terms: Model::new(VALUE) }
    }
}

impl Function {
    /// Applies `ops` in turn. A sum or a product among them has the function's input as its other operand.
    pub fn of(ops: &[Float]) -> Self {
        let mut function = Self::default();
        for op in ops {
            let inputs = [function.terms.last(), Tensor::INPUT];
            function.push(op, &inputs[..if op.operator().is_pointwise() { 1 } else { 2 }]);
        }
        function
    }

    /// Appends a term, whose value becomes the function's. An affine map must be the same in every channel.
    pub fn push(&mut self, op: &Float, inputs: &[Tensor]) -> Tensor {
        match op {
            Float::Function(inner) => {
                let term = |node: &crate::graph::Node<Float>, inputs: &[&[Tensor]]| {
                    vec![self.push(&node.op, &inputs.concat())]
                };
                inner.terms.output_of(&inner.terms.trace(&inputs[..1], term))[0]
            }
            Float::Affine(Affine { scale, offset }) => {
                let line = Affine { scale: vec![scale[0]], offset: vec![offset[0]] };
                self.terms.push("", inputs, VALUE, Float::Affine(line))
            }
            op => self.terms.push("", inputs, VALUE, op.clone()),
        }
    }

    pub fn at(&self, x: f32) -> f32 {
        self.apply(&[x])[0]
    }
}

impl Pointwise for Function {
    fn check(&self, _: Shape) -> Check {
        let terms = &self.terms;
        let is_term = |op: &Float| match op {
            Float::Function(_) => false,
            op => op.operator().is_pointwise() || matches!(op, Float::Add | Float::Mul),
        };
        let rule = "a function must be pointwise terms from one value to one";
        require(terms.nodes.iter().all(|node| is_term(&node.op)), rule)?;
        terms.validate().map_err(|invalid| invalid.rule)?;
        require([terms.frame(), terms.output_frame()] == [VALUE; 2], rule)
    }

    fn apply(&self, values: &[f32]) -> Vec<f32> {
        let mut terms = self.terms.trace_from(vec![values.to_vec()], |node, inputs| self.terms.evaluate(node, inputs));
        terms.swap_remove(self.terms.outputs[0].tensor.index())
    }

    fn export(&self, writer: &mut Writer, x: &Frames) -> Frames {
        let mut terms = self.terms.trace_from(vec![vec![x.clone()]], |node, inputs| {
            vec![node.op.operator().export(writer, &inputs.concat(), x.shape)]
        });
        terms.swap_remove(self.terms.outputs[0].tensor.index()).swap_remove(0)
    }

    fn step(&self) -> Option<Step<'_>> {
        Some(Step::Function(self))
    }
}

#[test]
fn a_function_may_read_its_input_again() {
    let square_less_one = [Float::Mul, Float::Affine(Affine { scale: vec![1.0; 3], offset: vec![-1.0; 3] })];
    let inner = Float::Function(Function::of(&square_less_one));
    let function = Float::Function(Function::of(&[inner, Float::Curve(Curve::Abs), Float::Add]));
    let values = super::both_references(function, 1, [Shape::flat(4); 2], &[-2.0, -0.5, 0.0, 1.5]);
    assert_eq!(values, [1.0, 0.25, 1.0, 2.75]);
}
