//! Concatenation, of constants and of streams.

use super::call::{Call, Value, index};
use super::constant::{Constant, elements};
use super::stream::{Builder, Plane, Stream};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::graph::Shape;
use crate::ops::{Layout, interleave};

pub fn concat(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let mut dims = call.input(0)?.dims().to_vec();
    let axis = index(call.int("axis", 1)?, dims.len())?;
    for at in 1..call.inputs.len() {
        let other = call.input(at)?.dims();
        if other.len() != dims.len() || (0..dims.len()).any(|at| at != axis && other[at] != dims[at]) {
            refuse!("its inputs differ in shape along more than axis {axis}");
        }
        dims[axis] += other[axis];
    }
    elements(&dims)?;
    let inputs = 0..call.inputs.len();
    if let Ok(parts) = inputs.clone().map(|at| call.constant(at)).collect::<Outcome<Vec<_>>>() {
        let values: Vec<&[f64]> = parts.iter().map(|part| part.values.as_slice()).collect();
        let values = interleave(&values, dims[..axis].iter().product());
        return Ok(Constant { dims, values, of: parts[0].of, steps: None }.into());
    }
    let parts = inputs.map(|at| call.stream(at)).collect::<Outcome<Vec<_>>>()?;
    if axis == 0 && (builder.batch > 1 || dims.len() == 2) {
        refuse!("it joins tensors along the batch axis");
    } else if parts.iter().any(|part| part.codes != parts[0].codes) {
        refuse!("it joins integer tensors that have different scales");
    }
    Ok(join(builder, &parts, dims, axis).into())
}

/// Joins rows or columns, if `axis` is one of those.
fn append(builder: &mut Builder, parts: &[&Stream], dims: &[usize], axis: usize) -> Option<Stream> {
    let spatial = builder.pixel_axes(parts.iter().max_by_key(|part| part.dims[axis])?);
    (spatial.len() <= 2 && spatial.contains(&axis)).then_some(())?;
    let arranged = |part: &&Stream| builder.arrange(part, Plane::new(&builder.own_dims(&part.dims), &spatial)).tensor;
    let inputs = Vec::from_iter(parts.iter().map(arranged));
    let Plane { shape, places } = Plane::new(&builder.own_dims(dims), &spatial);
    let op = Op::Layout(Layout::Append { turns: if spatial[0] == axis { 1 } else { shape.height } });
    Some(Stream {
        dims: dims.into(),
        tensor: builder.push(&inputs, shape, op),
        places: places.into(),
        ..parts[0].clone()
    })
}

/// Makes `axis` the channels and joins those, unless it goes from pixel to pixel. Vectors are joined in whatever order
/// their elements have.
pub fn join(builder: &mut Builder, parts: &[&Stream], dims: Vec<usize>, axis: usize) -> Stream {
    let outer = dims[..axis].iter().product::<usize>() / builder.batch;
    let (inner, first) = (dims[axis + 1..].iter().product::<usize>(), builder.shape(parts[0]));
    let frame = if first.pixels() == outer * inner { first } else { Shape::new(outer * inner, 1, 1) };
    let plane =
        |channels| Plane { shape: Shape { channels, ..frame }, ..Plane::new(&[outer, channels, inner], &[0, 2]) };
    let lies = frame.pixels() == 1 || parts.iter().all(|part| *part.places == plane(part.dims[axis]).places);
    if let Some(appended) = (!lies).then(|| append(builder, parts, &dims, axis)).flatten() {
        return appended;
    }
    let (mut joined, mut inputs) = (plane(dims[axis]), Vec::new());
    let mut start = 0;
    for part in parts {
        if frame.pixels() == 1 {
            part.places.iter().enumerate().for_each(|(at, place)| joined.places[start + at] = start + place);
            start += part.places.len();
            inputs.push(builder.flatten(part).tensor);
        } else {
            inputs.push(builder.arrange(part, plane(part.dims[axis])).tensor);
        }
    }
    let tensor = builder.push(&inputs, joined.shape, Op::Layout(Layout::Concat));
    Stream { dims, tensor, places: joined.places.into(), ..parts[0].clone() }
}
