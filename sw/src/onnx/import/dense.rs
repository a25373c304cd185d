//! Products with a constant matrix.

use super::call::{Call, Value};
use super::constant::{Constant, transposed};
use super::indexing::permute;
use super::proto::Type;
use super::stream::{Builder, Plane, Stream, inverse};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::graph::Shape;
use crate::ops::{Conv, Dense, Filters};
use crate::window::{Axis, Window};

/// `weights` has one filter after another, in the float model's order. They count as quantised if each filter has
/// one step and its codes fit 16 bits.
pub fn filters(weights: &Constant, gain: f32, bias: Vec<f64>) -> Outcome<Filters> {
    if weights.values.iter().chain(&bias).any(|&x| !(x as f32).is_finite()) {
        refuse!("its weights are not all finite numbers");
    }
    let length = weights.values.len() / bias.len();
    let step = |(steps, values): (&[f32], &[f64])| {
        let fits = |(&step, &value): (&f32, &f64)| step == steps[0] && (value as f32 / step).abs() < 32_767.5;
        Some((steps[0] * gain).abs()).filter(|step| step.is_normal() && steps.iter().zip(values).all(fits))
    };
    let steps = weights
        .steps
        .as_ref()
        .and_then(|steps| steps.chunks(length).zip(weights.values.chunks(length)).map(step).collect());
    let weights = weights.values.iter().map(|&weight| weight as f32 * gain).collect();
    Ok(Filters { weights, bias: bias.into_iter().map(|bias| bias as f32).collect(), steps })
}

/// `gain * x . weights + bias`, over the last axis of `x`. `weights` has a row for each unit, and `bias` broadcasts.
pub fn product(builder: &mut Builder, x: &Stream, weights: &Constant, gain: f32, bias: &Constant) -> Outcome<Stream> {
    let (&[units @ 1..=usize::MAX, length], Some((&last, lead))) = (weights.dims.as_slice(), x.dims.split_last())
    else {
        refuse!("its weights must be a matrix");
    };
    if last != length {
        refuse!("its input has {last} elements a row, and its weights expect {length}");
    } else if length > x.places.len() {
        refuse!("it mixes the samples of a batch");
    }
    let (dims, rows) = ([lead, &[units]].concat(), x.places.len() / length);
    builder.spend(Shape::new(rows, 1, units), length)?;
    let by_unit = bias.dims.iter().rev().skip(1).all(|&dim| dim == 1);
    let own_bias = if by_unit { bias.along(0, 1).spread(&[units])? } else { vec![0.0; units] };
    let (input, shape, op) = if rows == 1 {
        let order = inverse(&x.places);
        let sources: Vec<usize> = (0..units * length).map(|at| at - at % length + order[at % length]).collect();
        let filters = filters(&weights.select(weights.dims.clone(), &sources), gain, own_bias)?;
        (x.tensor, Shape::flat(units), Op::Dense(Dense { filters }))
    } else {
        let frame = Some(builder.shape(x)).filter(|own| own.channels == length).unwrap_or(Shape::new(rows, 1, length));
        let (window, filters) = (Window::square(Axis::valid(1, 1)), filters(weights, gain, own_bias)?);
        let input = builder.arrange(x, Plane::in_order(frame)).tensor;
        (input, Shape { channels: units, ..frame }, Op::Conv(Conv { window, groups: 1, filters }))
    };
    let tensor = builder.push(&[input], shape, op);
    let y = Stream { dims, tensor, places: Plane::in_order(shape).places.into(), ..x.clone() };
    if by_unit { Ok(y) } else { builder.affine(&y, &Constant::scalar(1.0), bias) }
}

fn columns_as_rows(matrix: &Constant) -> Outcome<Constant> {
    let &[rows, columns] = matrix.dims.as_slice() else { refuse!("its weights must be a matrix") };
    Ok(matrix.select(vec![columns, rows], &transposed(&matrix.dims, &[1, 0])))
}

pub fn mat_mul(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let weights = columns_as_rows(call.constant(1)?)?;
    Ok(product(builder, call.stream(0)?, &weights, 1.0, &Constant::scalar(0.0))?.into())
}

pub fn gemm(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let order = if call.flag("transA", false)? { [1, 0] } else { [0, 1] };
    let Value::Stream(x) = permute(builder, call.input(0)?, &order)? else {
        refuse!("its first operand must come from the model's input");
    };
    let weights =
        if call.flag("transB", false)? { call.constant(1)?.clone() } else { columns_as_rows(call.constant(1)?)? };
    let beta = f64::from(call.float("beta", 1.0)?);
    let bias = call.optional(2)?.map_or(Constant::scalar(0.0), |bias| bias.map(Type::Double, |bias| beta * bias));
    Ok(product(builder, &x, &weights, call.float("alpha", 1.0)?, &bias)?.into())
}
