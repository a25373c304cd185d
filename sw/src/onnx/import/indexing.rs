//! Operators that make constants, or move elements without changing them.

use super::call::{Call, Value, axes, index};
use super::constant::{Constant, at_positions, broadcast, broadcast_dims, elements, every_position, sizes, transposed};
use super::proto::{Kind, Type};
use super::stream::Builder;
use super::{Outcome, refuse};

pub fn constant(_: &mut Builder, call: &Call) -> Outcome<Value> {
    let [value] = call.node.attributes.as_slice() else { refuse!("it must have one value") };
    let (floats, ints) = (value.floats.iter().map(|&x| x.into()), value.ints.iter().map(|&x| x as f64));
    let constant = match (value.kind(), &value.tensor) {
        (Kind::Tensor, Some(tensor)) => Constant::decode(tensor)?,
        (Kind::Float, _) => Constant::new(Vec::new(), [value.float().into()], Type::Float),
        (Kind::Int, _) => Constant::new(Vec::new(), [value.int() as f64], Type::Int64),
        (Kind::Floats, _) => Constant::new(vec![floats.len()], floats, Type::Float),
        (Kind::Ints, _) => Constant::new(vec![ints.len()], ints, Type::Int64),
        _ => refuse!("its value has the wrong type"),
    };
    Ok(constant.into())
}

pub fn constant_of_shape(_: &mut Builder, call: &Call) -> Outcome<Value> {
    let dims = sizes(&call.needed_list("shape", 0)?)?;
    let value = call.attribute("value", Kind::Tensor)?.and_then(|value| value.tensor.as_deref()).map(Constant::decode);
    let value = value.transpose()?.unwrap_or(Constant::new(Vec::new(), [0.0], Type::Float));
    let values = std::iter::repeat_n(value.uniform().ok_or("`value` must be one number")?, elements(&dims)?);
    Ok(Constant::new(dims, values, value.of).into())
}

/// A position that may count from the end, held within `low..=high`.
fn position(at: i64, count: usize, [low, high]: [i64; 2]) -> i64 {
    if at < 0 { at + count as i64 } else { at }.min(high).max(low)
}

pub fn shape(_: &mut Builder, call: &Call) -> Outcome<Value> {
    let dims = call.input(0)?.dims();
    let [start, end] = [call.int("start", 0)?, call.int("end", i64::MAX)?]
        .map(|at| position(at, dims.len(), [0, dims.len() as i64]) as usize);
    let dims = &dims[start..end.max(start)];
    Ok(Constant::new(vec![dims.len()], dims.iter().map(|&dim| dim as f64), Type::Int64).into())
}

/// Also dropout, which does nothing in inference.
pub fn identity(_: &mut Builder, call: &Call) -> Outcome<Value> {
    if call.optional(2)?.is_some_and(|training| training.uniform() != Some(0.0)) {
        refuse!("it is in training mode; export the model for inference");
    }
    call.input(0).cloned()
}

fn reshaped(builder: &Builder, x: &Value, dims: Vec<usize>) -> Outcome<Value> {
    match x {
        _ if elements(&dims)? != elements(x.dims())? => {
            refuse!("a tensor of shape {:?} cannot become {dims:?}", x.dims())
        }
        Value::Constant(x) => Ok(Constant { dims, ..Constant::clone(x) }.into()),
        Value::Stream(x) => Ok(builder.reshape(x, dims)?.into()),
    }
}

fn selected(
    builder: &mut Builder,
    x: &Value,
    dims: Vec<usize>,
    sources: impl FnOnce() -> Vec<usize>,
) -> Outcome<Value> {
    elements(&dims)?;
    match x {
        Value::Constant(x) => Ok(x.select(dims, &sources()).into()),
        Value::Stream(x) => Ok(builder.select(x, dims, &sources())?.into()),
    }
}

pub fn reshape(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, wanted, keeps_zero) = (call.input(0)?, call.needed_list("shape", 1)?, call.flag("allowzero", false)?);
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if !keeps_zero => x.dims().get(axis).map_or(-1, |&dim| dim as i64),
        -1 => 1,
        size => size,
    };
    let mut dims = sizes(&wanted.iter().enumerate().map(size).collect::<Vec<_>>())?;
    if let Some(open) = wanted.iter().position(|&size| size == -1) {
        dims[open] = elements(x.dims())? / elements(&dims)?.max(1);
    }
    reshaped(builder, x, dims)
}

pub fn flatten(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, axis) = (call.input(0)?, call.int("axis", 1)?);
    let (outer, inner) = x.dims().split_at(index(axis, x.dims().len() + usize::from(axis >= 0))?);
    reshaped(builder, x, vec![outer.iter().product(), inner.iter().product()])
}

pub fn squeeze(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    let named =
        call.list("axes", 1)?.filter(|list| !list.is_empty()).map(|list| axes(&list, x.dims().len())).transpose()?;
    let stays = |&(axis, &dim): &(usize, &usize)| named.as_ref().map_or(dim != 1, |named| !named.contains(&axis));
    reshaped(builder, x, x.dims().iter().enumerate().filter(stays).map(|(_, &dim)| dim).collect())
}

pub fn unsqueeze(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, list) = (call.input(0)?, call.needed_list("axes", 1)?);
    let mut dims = vec![1; x.dims().len() + list.len()];
    elements(&dims)?;
    let added = axes(&list, dims.len())?;
    (0..dims.len()).filter(|axis| !added.contains(axis)).zip(x.dims()).for_each(|(axis, &dim)| dims[axis] = dim);
    reshaped(builder, x, dims)
}

pub fn permute(builder: &mut Builder, x: &Value, axes: &[usize]) -> Outcome<Value> {
    if axes.len() != x.dims().len() {
        refuse!("it must name each of its input's {} axes", x.dims().len());
    }
    selected(builder, x, axes.iter().map(|&axis| x.dims()[axis]).collect(), || transposed(x.dims(), axes))
}

pub fn transpose(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, rank) = (call.input(0)?, call.input(0)?.dims().len());
    permute(builder, x, &axes(&call.ints("perm")?.unwrap_or((0..rank as i64).rev().collect()), rank)?)
}

pub fn gather(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, indices) = (call.input(0)?, call.constant(1)?);
    let (dims, mut positions) = (x.dims(), every_position(x.dims()));
    let axis = index(call.int("axis", 0)?, dims.len())?;
    positions[axis] = indices.values.iter().map(|&at| index(at as i64, dims[axis])).collect::<Outcome<_>>()?;
    selected(builder, x, [&dims[..axis], &indices.dims, &dims[axis + 1..]].concat(), || at_positions(dims, positions))
}

pub fn slice(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, starts, ends) = (call.input(0)?, call.needed_list("starts", 1)?, call.needed_list("ends", 2)?);
    let (dims, mut positions) = (x.dims(), every_position(x.dims()));
    let sliced = axes(&call.list("axes", 3)?.unwrap_or((0..starts.len() as i64).collect()), dims.len())?;
    let steps = call.list("steps", 4)?.unwrap_or(vec![1; starts.len()]);
    if [ends.len(), sliced.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        refuse!("it needs a start, an end and a step other than 0 for each axis");
    }
    for (at, axis) in sliced.into_iter().enumerate() {
        let (dim, stride) = (dims[axis], steps[at].unsigned_abs() as usize);
        positions[axis] = if steps[at] > 0 {
            let [start, end] = [starts[at], ends[at]].map(|at| position(at, dim, [0, dim as i64]) as usize);
            (start..end).step_by(stride).collect()
        } else {
            let [start, end] =
                [(starts[at], 0), (ends[at], -1)].map(|(at, low)| position(at, dim, [low, dim as i64 - 1]));
            ((end + 1) as usize..dim.min(start as usize + 1)).rev().step_by(stride).collect()
        };
    }
    selected(builder, x, positions.iter().map(Vec::len).collect(), || at_positions(dims, positions))
}

pub fn expand(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.input(0)?;
    let dims = broadcast_dims(x.dims(), &sizes(&call.needed_list("shape", 1)?)?)?;
    selected(builder, x, dims.clone(), || broadcast(x.dims(), &dims))
}

pub fn tile(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, repeats) = (call.input(0)?, sizes(&call.needed_list("repeats", 1)?)?);
    if repeats.len() != x.dims().len() {
        refuse!("it needs a count for each of its input's {} axes", x.dims().len());
    }
    let dims = Vec::from_iter(x.dims().iter().zip(repeats).map(|(dim, count)| dim.saturating_mul(count)));
    let positions = || x.dims().iter().zip(&dims).map(|(&from, &to)| (0..from).cycle().take(to).collect()).collect();
    selected(builder, x, dims.clone(), || at_positions(x.dims(), positions()))
}

/// Parts of equal length, with a shorter last one if need be, unless their lengths are given.
pub fn split(builder: &mut Builder, call: &Call) -> Outcome<Vec<Value>> {
    let (x, parts) = (call.input(0)?, call.node.outputs.len());
    let axis = index(call.int("axis", 0)?, x.dims().len())?;
    let (length, mut start) = (x.dims()[axis], 0);
    let each = length.div_ceil(parts);
    let even = (0..parts).map(|part| each.min(length.saturating_sub(part * each))).collect();
    let lengths = call.list("split", 1)?.map_or(Ok(even), |lengths| sizes(&lengths))?;
    if lengths.len() != parts || lengths.iter().sum::<usize>() != length {
        refuse!("the lengths {lengths:?} do not divide an axis of {length} among {parts} outputs");
    }
    let part = |length: usize| {
        let (mut dims, mut positions) = (x.dims().to_vec(), every_position(x.dims()));
        (dims[axis], positions[axis]) = (length, (start..start + length).collect());
        start += length;
        selected(builder, x, dims, || at_positions(x.dims(), positions))
    };
    lengths.into_iter().map(part).collect()
}
