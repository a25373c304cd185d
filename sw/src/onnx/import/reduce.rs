//! Operators that take in whole axes: reductions, ArgMax and the softmax.

use super::arithmetic::{combine, subtract};
use super::call::{Call, Value, axes, index};
use super::constant::{Constant, at_positions, every_position};
use super::spatial::Slide;
use super::stream::{Builder, Plane, Stream, Use};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::graph::Shape;
use crate::ops::{ArgMax, AveragePool, Curve, MaxPool};
use crate::window::{Axis, Window};

/// `op` of `x`, which has the elements along `axes` in runs of `count`, and gives one for each run.
fn reduced(builder: &mut Builder, x: &Stream, axes: &[usize], op: Op) -> Stream {
    let (mut dims, own) = (x.dims.clone(), builder.own_dims(&x.dims));
    let (count, mut positions) = (axes.iter().map(|&axis| own[axis]).product::<usize>(), every_position(&own));
    axes.iter().for_each(|&axis| (dims[axis], positions[axis]) = (1, vec![0]));
    let places = Vec::from_iter(at_positions(&own, positions).into_iter().map(|at| x.places[at] / count));
    let input = builder.shape(x);
    let shape = op.window().map_or(Shape { channels: 1, ..input }, |_| Shape::new(input.height, 1, 1));
    Stream { dims, tensor: builder.push(&[x.tensor], shape, op), places: places.into(), ..x.clone() }
}

/// The mean or the `largest` value over some of the axes of `x`, which keep a length of 1.
fn pooled(builder: &mut Builder, x: &Stream, axes: &[usize], largest: bool) -> Outcome<Stream> {
    if x.dims.first() != Some(&builder.batch) {
        // A batch of one may lie elsewhere, as it does after a recurrent layer.
        let y = pooled(
            builder,
            &builder.reshape(x, [&[1], &x.dims[..]].concat())?,
            &Vec::from_iter(axes.iter().map(|axis| axis + 1)),
            largest,
        )?;
        return builder.reshape(&y, y.dims[1..].to_vec());
    } else if axes.contains(&0) {
        refuse!("it reduces over the batch axis");
    }
    let long = axes.iter().filter(|&&axis| x.dims[axis] > 1);
    let moves: Vec<_> = long.map(|&axis| (axis - 1, Axis::valid(x.dims[axis], 1))).collect();
    if moves.is_empty() {
        return Ok(x.clone());
    }
    let pool =
        |window| if largest { Op::MaxPool(MaxPool { window }) } else { Op::AveragePool(AveragePool::new(window)) };
    let Plane { shape, places } = builder.along(x, axes)?;
    // Each run of elements that are reduced is a row, with one channel.
    let runs = Plane { shape: Shape::new(shape.pixels(), shape.channels, 1), places };
    match Slide::over(builder, x, &moves) {
        Ok(slide) if slide.held(builder, x)? <= builder.held(x, &runs) => {
            slide.apply(builder, x, x.dims[1..].to_vec(), 1, pool(slide.window))
        }
        _ => {
            let (x, window) =
                (builder.arrange(x, runs), Window { rows: Axis::valid(1, 1), columns: Axis::valid(shape.channels, 1) });
            Ok(reduced(builder, &x, axes, pool(window)))
        }
    }
}

/// `y` without the `axes` that were reduced, unless the node keeps them.
fn kept(call: &Call, y: Stream, axes: &[usize]) -> Outcome<Value> {
    let keeps = call.flag("keepdims", true)?;
    let dims = (0..y.dims.len()).filter(|axis| keeps || !axes.contains(axis)).map(|axis| y.dims[axis]).collect();
    Ok(Stream { dims, ..y }.into())
}

pub fn global_pool(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.stream(0)?;
    Ok(pooled(builder, x, &(2..x.dims.len()).collect::<Vec<_>>(), call.operator() == "GlobalMaxPool")?.into())
}

pub fn reduce(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.stream(0)?;
    let mut axes = axes(&call.list("axes", 1)?.unwrap_or_default(), x.dims.len())?;
    if axes.is_empty() && !call.flag("noop_with_empty_axes", false)? {
        axes = (0..x.dims.len()).collect();
    }
    let sign = if call.operator() == "ReduceMin" { -1.0 } else { 1.0 };
    let x = times(builder, x, sign)?;
    let y = pooled(builder, &x, &axes, matches!(call.operator(), "ReduceMax" | "ReduceMin"))?;
    let count = if call.operator() == "ReduceSum" { x.places.len() / y.places.len() } else { 1 };
    kept(call, times(builder, &y, sign * count as f64)?, &axes)
}

fn times(builder: &mut Builder, x: &Stream, factor: f64) -> Outcome<Stream> {
    builder.affine(x, &Constant::scalar(factor), &Constant::scalar(0.0))
}

/// Also ArgMin. The indices are real numbers from here on.
pub fn arg_max(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, last) = (call.stream(0)?, call.flag("select_last_index", false)?);
    let axes = [index(call.int("axis", 0)?, x.dims.len())?];
    let x = times(builder, x, if call.operator() == "ArgMin" { -1.0 } else { 1.0 })?;
    let x = builder.arrange(&x, builder.along(&x, &axes)?);
    kept(call, Stream { codes: None, ..reduced(builder, &x, &axes, Op::ArgMax(ArgMax { last })) }, &axes)
}

/// One that only leads to outputs just marks the stream, and the hardware gives its inputs, whatever its axis.
pub fn softmax(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, by_axis) = (call.stream(0)?, call.opset >= 13);
    let axis = index(call.int("axis", if by_axis { -1 } else { 1 })?, x.dims.len()).unwrap_or(x.dims.len().max(1) - 1);
    let axes = Vec::from_iter((axis..x.dims.len()).take(if by_axis { 1 } else { usize::MAX }));
    if builder.uses[0] != Use::Computed {
        return Ok(Stream { softmax: Some(axes.iter().map(|&axis| x.dims[axis]).product()), ..x.clone() }.into());
    }
    let x = builder.arrange(x, builder.along(x, &axes)?);
    let probabilities = builder.pointwise(&x, Op::Softmax);
    if call.operator() == "Softmax" {
        return Ok(probabilities.into());
    } else if builder.shape(&x).channels == 1 {
        return Ok(times(builder, &x, 0.0)?.into());
    }
    // Only the largest probability keeps enough bits for a logarithm. The others lie below it as their scores do.
    let (highest, likeliest) = (pooled(builder, &x, &axes, true)?, pooled(builder, &probabilities, &axes, true)?);
    let logarithm = builder.pointwise(&likeliest, Op::Curve(Curve::Log));
    let shift = subtract(builder, &logarithm, &highest)?;
    Ok(combine(builder, &x, &shift, Op::Add)?.into())
}
