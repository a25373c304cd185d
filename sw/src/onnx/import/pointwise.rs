//! Functions of one element. Where two of one tensor meet again, they become one [`Function`], and so one table.

use super::call::{Call, Value};
use super::constant::Constant;
use super::stream::{Builder, Stream};
use super::{Outcome, refuse};
use crate::fixed::Format;
use crate::float::{Model, Op};
use crate::graph::Tensor;
use crate::ops::{Activation, Affine, Curve, Function, Prelu};
use crate::quantise::fuse::Step;

/// Chains are followed back for this many nodes, and joined while they have no more terms than this.
const MOST_TERMS: usize = 256;

/// `tensor`, and each earlier one of which it is a function, the same in every channel.
fn chain(model: &Model, tensor: Tensor) -> Vec<Tensor> {
    let is_link = |op: &Op| op.operator().step().is_some() || matches!(op, Op::Affine(it) if it.uniform().is_some());
    let before = |&at: &Tensor| model.node(at).filter(|node| is_link(&node.op)).map(|node| node.inputs[0]);
    std::iter::successors(Some(tensor), before).take(MOST_TERMS).collect()
}

/// The one tensor of which `op` of `operands` is a function, and that function, if a table is the better way to it.
pub fn joined(model: &Model, op: &Op, operands: [Tensor; 2]) -> Option<(Tensor, Function)> {
    let chains = operands.map(|operand| chain(model, operand));
    let root = *chains[0].iter().find(|tensor| chains[1].contains(tensor))?;
    let mut function = Function::default();
    let ends = chains.map(|chain| {
        let links = chain.into_iter().rev().filter(|&link| link > root);
        links.fold(Tensor::INPUT, |x, link| function.push(&model[link].op, &[x]))
    });
    let steps =
        |model: &Model, is: fn(Step) -> bool| model.nodes.iter().any(|it| it.op.operator().step().is_some_and(is));
    let bends = steps(&function.terms, |_| true);
    let is_smooth =
        |step: Step| step.is_free_form() || matches!(step, Step::Activation(Activation::Sigmoid | Activation::Tanh));
    // An adder keeps a quantised model's straight lines exact at any width.
    let needs_table =
        *op == Op::Mul || steps(&function.terms, is_smooth) || bends && !steps(model, |it| it.format().is_some());
    function.push(op, &ends);
    (needs_table && function.terms.nodes.len() <= MOST_TERMS).then_some((root, function))
}

fn line(scale: f32, offset: f32) -> Op {
    Op::Affine(Affine { scale: vec![scale], offset: vec![offset] })
}

fn scaled(builder: &mut Builder, x: &Stream, scale: f32, offset: f32) -> Outcome<Stream> {
    builder.affine(x, &Constant::scalar(scale.into()), &Constant::scalar(offset.into()))
}

pub fn limited(builder: &mut Builder, x: &Stream, low: f64, high: f64) -> Stream {
    let [low, high] = [low, high].map(|bound| (bound as f32).clamp(f32::MIN, f32::MAX));
    builder.pointwise(x, Op::Activation(Activation::Clip { low, high }))
}

pub fn is_curve(operator: &str) -> bool {
    Curve::PLAIN.iter().any(|(name, _)| *name == operator)
}

pub fn curve(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (plain, alpha) =
        (Curve::PLAIN.into_iter().find(|(name, _)| *name == call.operator()), call.float("alpha", 1.0)?);
    let other = if call.operator() == "Elu" { Curve::Elu { alpha } } else { Curve::ThresholdedRelu { alpha } };
    let curve = plain.map_or(other, |(_, curve)| curve);
    Ok(match call.input(0)? {
        Value::Constant(x) => x.map(x.of, |x| curve.at(x)).into(),
        Value::Stream(x) => builder.pointwise(x, Op::Curve(curve)).into(),
    })
}

pub fn negate(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    Ok(match call.input(0)? {
        Value::Constant(x) => x.map(x.of, |x| -x).into(),
        Value::Stream(x) => scaled(builder, x, -1.0, 0.0)?.into(),
    })
}

/// The operators that are short chains of others.
pub fn composite(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (sigmoid, tanh) = (Op::Activation(Activation::Sigmoid), Op::Activation(Activation::Tanh));
    let (alpha, half) = (call.float("alpha", 1.0)?, line(0.5, 0.5));
    let ops = match (call.operator(), call.text("approximate", "none")?.as_str()) {
        ("Selu", _) => {
            vec![
                Op::Curve(Curve::Elu { alpha: call.float("alpha", 1.673_263_2)? }),
                line(call.float("gamma", 1.050_701)?, 0.0),
            ]
        }
        ("Celu", _) if alpha > 0.0 => {
            vec![line(alpha.recip(), 0.0), Op::Curve(Curve::Elu { alpha: 1.0 }), line(alpha, 0.0)]
        }
        ("Celu", _) => refuse!("`alpha` must be positive"),
        ("HardSwish", _) => {
            vec![line(1.0 / 6.0, 0.5), Op::Activation(Activation::Clip { low: 0.0, high: 1.0 }), Op::Mul]
        }
        ("Swish", _) => vec![line(alpha, 0.0), sigmoid, Op::Mul],
        ("Mish", _) => vec![Op::Curve(Curve::Softplus), tanh, Op::Mul],
        (_, "none") => vec![line(std::f32::consts::FRAC_1_SQRT_2, 0.0), Op::Curve(Curve::Erf), half, Op::Mul],
        (_, "tanh") => {
            let gain = std::f32::consts::FRAC_2_PI.sqrt();
            vec![Op::Mul, line(0.044_715 * gain, gain), Op::Mul, tanh, half, Op::Mul]
        }
        (_, other) => refuse!("`approximate` cannot be {other:?}"),
    };
    Ok(builder.pointwise(call.stream(0)?, Op::Function(Function::of(&ops))).into())
}

fn activated(builder: &mut Builder, x: &Value, activation: Activation) -> Value {
    match x {
        Value::Constant(x) => x.map(x.of, |x| activation.apply(x as f32).into()).into(),
        Value::Stream(x) => builder.pointwise(x, Op::Activation(activation)).into(),
    }
}

pub fn activation(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let activation = match call.operator() {
        "Relu" => Activation::Relu,
        "Sigmoid" => Activation::Sigmoid,
        "Tanh" => Activation::Tanh,
        _ => Activation::LeakyRelu { slope: call.float("alpha", 0.01)? },
    };
    Ok(activated(builder, call.input(0)?, activation))
}

pub fn prelu(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let slopes = call.constant(1)?;
    if let Some(slope) = slopes.uniform() {
        return Ok(activated(builder, call.input(0)?, Activation::LeakyRelu { slope: slope as f32 }));
    }
    let x = call.stream(0)?;
    // Before opset 7, a list of slopes goes by channel.
    let is_list = call.opset < 7 && slopes.dims.len() == 1 && x.dims.len() > 1;
    let slopes = builder.by_place(x, &if is_list { slopes.along(1, x.dims.len()) } else { slopes.clone() })?;
    let (x, [slopes]) = builder.by_channel(x, [slopes]);
    Ok(builder.pointwise(&x, Op::Prelu(Prelu { slopes })).into())
}

pub fn hard_sigmoid(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = scaled(builder, call.stream(0)?, call.float("alpha", 0.2)?, call.float("beta", 0.5)?)?;
    Ok(limited(builder, &x, 0.0, 1.0).into())
}

pub fn clip(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (low, high) = (call.number("min", 1, f32::MIN)?, call.number("max", 2, f32::MAX)?);
    let clip = |x: f64| x.max(low).min(high);
    Ok(match call.input(0)? {
        Value::Constant(x) => x.map(x.of, clip).into(),
        Value::Stream(x @ Stream { codes: Some(format), .. }) => {
            let [low, high] = [format.low, format.high].map(|code| clip(code.into()) as i32);
            let format = Format { low, high, ..*format };
            Stream { codes: Some(format), ..builder.pointwise(x, Op::Quantise(format.into())) }.into()
        }
        Value::Stream(x) => limited(builder, x, low, high).into(),
    })
}
