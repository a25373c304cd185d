//! Operators that combine tensors element by element.

use super::call::{Call, Value};
use super::constant::{Constant, broadcast, broadcast_dims, elements};
use super::pointwise::{joined, limited};
use super::proto::Type;
use super::stream::{Builder, Plane, Stream};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::ops::Curve;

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
        ("Div", ..) => {
            let reciprocal = builder.pointwise(x, Op::Curve(Curve::Reciprocal));
            builder.affine(&reciprocal, c, &number(0.0))
        }
        ("Pow", false, Some(exponent)) => {
            let x = builder.reshape(x, broadcast_dims(&x.dims, &c.dims)?)?;
            Ok(builder.pointwise(&x, Op::Curve(Curve::Pow { exponent: exponent as f32 })))
        }
        ("Pow", ..) => refuse!("its exponent must be one number"),
        _ => refuse!("this operator is supported only on constants"),
    }
}

/// The sum or the product of two streams. The smaller is repeated to match the larger, in that one's layout.
pub fn combine(builder: &mut Builder, a: &Stream, b: &Stream, op: Op) -> Outcome<Stream> {
    let dims = broadcast_dims(&a.dims, &b.dims)?;
    let (large, small) = if b.places.len() > a.places.len() { (b, a) } else { (a, b) };
    let large = builder.select(large, dims.clone(), &broadcast(&large.dims, &dims))?;
    let plane = Plane { shape: builder.shape(&large), places: large.places.to_vec() };
    let small = builder.select_into(small, dims.clone(), &broadcast(&small.dims, &dims), plane)?;
    Ok(match joined(&builder.model, &op, [large.tensor, small.tensor]) {
        Some((tensor, function)) => builder.pointwise(&Stream { tensor, ..large }, Op::Function(function)),
        None => Stream { tensor: builder.push(&[large.tensor, small.tensor], builder.shape(&large), op), ..large },
    })
}

pub fn subtract(builder: &mut Builder, a: &Stream, b: &Stream) -> Outcome<Stream> {
    let negated = builder.affine(b, &Constant::scalar(-1.0), &Constant::scalar(0.0))?;
    combine(builder, a, &negated, Op::Add)
}

fn with_stream(builder: &mut Builder, operator: &str, a: &Stream, b: &Stream) -> Outcome<Stream> {
    match operator {
        "Add" | "Sum" => combine(builder, a, b, Op::Add),
        "Sub" => subtract(builder, a, b),
        "Mul" => combine(builder, a, b, Op::Mul),
        "Div" => {
            let reciprocal = builder.pointwise(b, Op::Curve(Curve::Reciprocal));
            combine(builder, a, &reciprocal, Op::Mul)
        }
        "Max" | "Min" => {
            let (low, high) = if operator == "Max" { (0.0, f64::MAX) } else { (f64::MIN, 0.0) };
            let difference = subtract(builder, b, a)?;
            let excess = limited(builder, &difference, low, high);
            combine(builder, a, &excess, Op::Add)
        }
        _ => refuse!("both operands depend on the model's input, and one must be a constant"),
    }
}

/// Operators of two operands, or folded over more.
pub fn binary(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let operator = call.operator();
    (1..call.inputs.len()).try_fold(call.input(0)?.clone(), |so_far, at| {
        Ok(match (&so_far, call.input(at)?) {
            (Value::Constant(a), Value::Constant(b)) => fold(operator, a, b)?.into(),
            (Value::Stream(x), Value::Constant(c)) => with_constant(builder, operator, x, c, false)?.into(),
            (Value::Constant(c), Value::Stream(x)) => with_constant(builder, operator, x, c, true)?.into(),
            (Value::Stream(a), Value::Stream(b)) => with_stream(builder, operator, a, b)?.into(),
        })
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
