//! Operators that work element by element.

use super::call::{Call, Value, index};
use super::constant::{Constant, broadcast_dims, elements};
use super::proto::Type;
use super::stream::{Builder, Plane, Stream};
use super::{Outcome, refuse};
use crate::fixed::Format;
use crate::float::Op;
use crate::ops::Activation;

fn fold(operator: &str, a: &Constant, b: &Constant) -> Outcome<Constant> {
    let f: fn(f64, f64) -> f64 = match operator {
        "Sub" => |a, b| a - b,
        "Mul" => |a, b| a * b,
        "Div" => |a, b| a / b,
        "Pow" => f64::powf,
        "Max" => f64::max,
        "Min" => f64::min,
        "Equal" => return a.zip(b, Type::Bool, |a, b| f64::from(a == b)),
        _ => |a, b| a + b,
    };
    a.zip(b, a.of, f)
}

fn limited(builder: &mut Builder, x: &Stream, low: f64, high: f64) -> Stream {
    let [low, high] = [low, high].map(|bound| (bound as f32).clamp(f32::MIN, f32::MAX));
    builder.pointwise(x, Op::Activation(Activation::Clip { low, high }))
}

/// `x` and a constant, which is the first operand if `swapped`.
fn with_constant(builder: &mut Builder, operator: &str, x: &Stream, c: &Constant, swapped: bool) -> Outcome<Stream> {
    let number = Constant::scalar;
    match (operator, swapped, c.uniform()) {
        ("Add" | "Sum", ..) => builder.affine(x, &number(1.0), c),
        ("Sub", false, _) => builder.affine(x, &number(1.0), &c.map(Type::Double, |c| -c)),
        ("Sub", true, _) => builder.affine(x, &number(-1.0), c),
        ("Mul", ..) => builder.affine(x, c, &number(0.0)),
        ("Div", false, _) => builder.affine(x, &c.map(Type::Double, f64::recip), &number(0.0)),
        ("Max" | "Min", _, Some(bound)) => {
            let x = builder.reshape(x, broadcast_dims(&x.dims, &c.dims)?)?;
            let (low, high) = if operator == "Max" { (bound, f64::MAX) } else { (f64::MIN, bound) };
            Ok(limited(builder, &x, low, high))
        }
        ("Max" | "Min", ..) => refuse!("its bound must be one number"),
        ("Div", ..) => refuse!("only division by a constant is supported"),
        _ => refuse!("this operator is supported only on constants"),
    }
}

fn add(builder: &mut Builder, a: &Stream, b: &Stream) -> Outcome<Stream> {
    let dims = broadcast_dims(&a.dims, &b.dims)?;
    if [&a.dims, &b.dims].iter().any(|own| elements(own) != elements(&dims)) {
        refuse!("it adds tensors of the shapes {:?} and {:?}; only constants broadcast", a.dims, b.dims);
    }
    let (a, b) = (builder.reshape(a, dims.clone())?, builder.reshape(b, dims)?);
    let b = builder.arrange(&b, Plane { shape: builder.shape(&a), places: a.places.to_vec() });
    Ok(Stream { tensor: builder.push(&[a.tensor, b.tensor], builder.shape(&a), Op::Add), ..a })
}

/// Operators of two operands, or folded over more.
pub fn binary(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let operator = call.operator();
    (1..call.inputs.len()).try_fold(call.input(0)?.clone(), |so_far, at| {
        Ok(match (&so_far, call.input(at)?, operator) {
            (Value::Constant(a), Value::Constant(b), _) => fold(operator, a, b)?.into(),
            (Value::Stream(x), Value::Constant(c), _) => with_constant(builder, operator, x, c, false)?.into(),
            (Value::Constant(c), Value::Stream(x), _) => with_constant(builder, operator, x, c, true)?.into(),
            (Value::Stream(a), Value::Stream(b), "Add" | "Sum") => add(builder, a, b)?.into(),
            (Value::Stream(a), Value::Stream(b), "Sub") => {
                let b = with_constant(builder, "Mul", b, &Constant::scalar(-1.0), false)?;
                add(builder, a, &b)?.into()
            }
            _ => refuse!("both operands depend on the model's input; only Add and Sub may join two such tensors"),
        })
    })
}

pub fn unary(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let f: fn(f64) -> f64 = match call.operator() {
        "Sqrt" => f64::sqrt,
        "Reciprocal" => f64::recip,
        "Floor" => f64::floor,
        "Ceil" => f64::ceil,
        _ => |x| -x,
    };
    match (call.input(0)?, call.operator()) {
        (Value::Constant(x), _) => Ok(x.map(x.of, f).into()),
        (Value::Stream(x), "Neg") => Ok(with_constant(builder, "Mul", x, &Constant::scalar(-1.0), false)?.into()),
        _ => refuse!("this operator is supported only on constants"),
    }
}

pub fn activation(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let activation = match call.operator() {
        "Relu" => Activation::Relu,
        "Sigmoid" => Activation::Sigmoid,
        "Tanh" => Activation::Tanh,
        "LeakyRelu" => Activation::LeakyRelu { slope: call.float("alpha", 0.01)? },
        _ => Activation::LeakyRelu { slope: call.constant(1)?.uniform().ok_or("its slope must be one number")? as f32 },
    };
    Ok(match call.input(0)? {
        Value::Constant(x) => x.map(x.of, |x| activation.apply(x as f32).into()).into(),
        Value::Stream(x) => builder.pointwise(x, Op::Activation(activation)).into(),
    })
}

pub fn hard_sigmoid(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let [scale, offset] = [call.float("alpha", 0.2)?, call.float("beta", 0.5)?].map(|x| Constant::scalar(x.into()));
    let x = builder.affine(call.stream(0)?, &scale, &offset)?;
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

pub fn batch_norm(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, spatial, epsilon) = (call.stream(0)?, call.flag("spatial", true)?, call.float("epsilon", 1e-5)?);
    let parameter = |at| call.constant(at).map(|list| if spatial { list.along(1, x.dims.len()) } else { list.clone() });
    if x.dims.len() < 2 {
        refuse!("its input needs a batch axis and a channel axis");
    }
    let deviation = parameter(4)?.map(Type::Double, |variance| (variance + f64::from(epsilon)).sqrt());
    let scale = parameter(1)?.zip(&deviation, Type::Double, |gain, deviation| gain / deviation)?;
    let mean = parameter(3)?.zip(&scale, Type::Double, |mean, scale| mean * scale)?;
    let offset = parameter(2)?.zip(&mean, Type::Double, |bias, mean| bias - mean)?;
    Ok(builder.affine(x, &scale, &offset)?.into())
}

/// Marks the stream; the hardware gives the softmax's inputs, whatever its axis.
pub fn softmax(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, by_axis) = (call.stream(0)?, call.opset >= 13);
    let axis = index(call.int("axis", if by_axis { -1 } else { 1 })?, x.dims.len()).unwrap_or(x.dims.len().max(1) - 1);
    let scores = x.dims.iter().skip(axis).take(if by_axis { 1 } else { usize::MAX }).product();
    let name = format!("{} ({})", builder.name.escape_debug(), call.operator());
    Ok(Stream { softmax: Some((name.into(), scores)), ..x.clone() }.into())
}

pub fn choose(_: &mut Builder, call: &Call) -> Outcome<Value> {
    let (condition, yes, no) = (call.constant(0)?, call.constant(1)?, call.constant(2)?);
    let dims = broadcast_dims(&condition.dims, &broadcast_dims(&yes.dims, &no.dims)?)?;
    let choices = condition.spread(&dims)?.into_iter().zip(yes.spread(&dims)?).zip(no.spread(&dims)?);
    let values = choices.map(|((condition, yes), no)| if condition == 0.0 { no } else { yes });
    Ok(Constant::new(dims, values, yes.of).into())
}

pub fn range(_: &mut Builder, call: &Call) -> Outcome<Value> {
    let of = call.constant(0)?.of;
    let (start, limit, delta) =
        (call.number("start", 0, 0.0)?, call.number("limit", 1, 0.0)?, call.number("delta", 2, 1.0)?);
    let count = elements(&[((limit - start) / delta).ceil() as usize])?;
    Ok(Constant::new(vec![count], (0..count).map(|at| start + at as f64 * delta), of).into())
}

/// The product of a list of sizes.
pub fn product(_: &mut Builder, call: &Call) -> Outcome<Value> {
    let list = call.constant(0)?;
    if list.dims.len() != 1 || call.flag("noop_with_empty_axes", false)? {
        refuse!("only the product of a whole constant list is supported");
    }
    Ok(Constant::new(vec![1; call.flag("keepdims", true)?.into()], [list.values.iter().product()], list.of).into())
}
