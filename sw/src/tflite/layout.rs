//! Operators that move, repeat or resample elements, or work on shapes.

use super::layer::{Layer, Value, borrowed};
use crate::onnx::import::{Outcome, refuse};
use crate::onnx::proto::{Attribute, Type};
use crate::validate::MAX_NODES;

/// `None` if the operator is not one of these.
pub fn translate(layer: &mut Layer) -> Option<Outcome<()>> {
    let translate: fn(&mut Layer) -> Outcome<()> = match layer.operator.name.as_str() {
        "RESHAPE" => reshape,
        "SQUEEZE" => |layer| listed(layer, "Squeeze", &[layer.operator.ints(0)?]),
        "EXPAND_DIMS" => |layer| listed(layer, "Unsqueeze", &[layer.list(1)?]),
        "TRANSPOSE" => |layer| moved(layer, "Transpose", &[], vec![Attribute::new("perm", layer.list(1)?)]),
        "BROADCAST_TO" => |layer| layer.input(1).and_then(|shape| moved(layer, "Expand", &[&shape], Vec::new())),
        "TILE" => |layer| layer.input(1).and_then(|repeats| moved(layer, "Tile", &[&repeats], Vec::new())),
        "GATHER" => gather,
        "SLICE" => slice,
        "STRIDED_SLICE" => strided_slice,
        "REVERSE_V2" => |layer| {
            let axes = layer.list(1)?;
            let [last, past_first] = [-1, i32::MIN.into()].map(|at| vec![at; axes.len()]);
            listed(layer, "Slice", &[last.clone(), past_first, axes, last])
        },
        "SPLIT" | "SPLIT_V" => split,
        "UNPACK" => unpack,
        "CONCATENATION" | "PACK" => join,
        "PAD" | "PADV2" | "MIRROR_PAD" => pad,
        "DEPTH_TO_SPACE" => |layer| blocks(layer, "DepthToSpace"),
        "SPACE_TO_DEPTH" => |layer| blocks(layer, "SpaceToDepth"),
        "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR" => resize,
        "SHAPE" => |layer| moved(layer, "Shape", &[], Vec::new()),
        "FILL" => |layer| {
            let (shape, value) = (layer.input(0)?, layer.input(1)?);
            let y = layer.main("Expand", &[&value, &shape], Vec::new());
            layer.give(Value::last(y))
        },
        _ => return None,
    };
    Some(translate(layer))
}

/// Gives `operator` of the first input and of `others`.
fn moved(layer: &mut Layer, operator: &str, others: &[&str], attributes: Vec<Attribute>) -> Outcome<()> {
    let x = layer.input(0)?;
    let y = layer.main(operator, &[&[x.as_str()], others].concat(), attributes);
    layer.give_each(vec![Value::last(y)], &[0])
}

/// The same where the others are lists.
fn listed(layer: &mut Layer, operator: &str, lists: &[Vec<i64>]) -> Outcome<()> {
    let lists = Vec::from_iter(lists.iter().map(|list| layer.to().list(list)));
    moved(layer, operator, &borrowed(&lists), Vec::new())
}

fn reshape(layer: &mut Layer) -> Outcome<()> {
    // Older files have the shape among the options, and may have a second input that is no list.
    let shape = match layer.tensor(1).is_ok_and(|shape| shape.shape.len() == 1 && shape.of == Ok(Type::Int32)) {
        true => layer.input(1)?,
        false => layer.tensors.to.list(&layer.operator.ints(0)?),
    };
    moved(layer, "Reshape", &[&shape], vec![Attribute::new("allowzero", 1)])
}

fn gather(layer: &mut Layer) -> Outcome<()> {
    if layer.operator.int(1, 0)? != 0 {
        refuse!("`batch_dims` must be 0");
    }
    let indices = layer.input(1)?;
    moved(layer, "Gather", &[&indices], vec![Attribute::new("axis", layer.operator.int(0, 0)?)])
}

fn slice(layer: &mut Layer) -> Outcome<()> {
    let starts = layer.list(1)?;
    let end = |(start, size): (&i64, i64)| if size == -1 { i32::MAX.into() } else { start + size };
    let ends = starts.iter().zip(layer.list(2)?).map(end).collect();
    listed(layer, "Slice", &[starts, ends])
}

fn strided_slice(layer: &mut Layer) -> Outcome<()> {
    let (starts, ends, steps) = (layer.list(1)?, layer.list(2)?, layer.list(3)?);
    let [open_starts, open_ends, ellipsis, new_axes, shrunk] = [0, 1, 2, 3, 4].map(|slot| layer.operator.int(slot, 0));
    let masks = [open_starts?, open_ends?, ellipsis?, new_axes?, shrunk?];
    if starts.len() > 8 || [ends.len(), steps.len()] != [starts.len(); 2] || layer.operator.options.flag(5)? {
        refuse!("it needs a start, an end and a step for each axis, and no `offset`");
    }
    let has = |mask: usize, at: usize| masks[mask] >> at & 1 == 1;
    // The entries after an ellipsis count from the last axis. Each step of the way has its own axes.
    let place = |at: usize, counts: &dyn Fn(usize) -> bool| match (0..at).any(|before| has(2, before)) {
        true => -((at..starts.len()).filter(|&other| counts(other)).count() as i64),
        false => (0..at).filter(|&other| counts(other)).count() as i64,
    };
    let (mut slices, mut dropped, mut added) = (<[Vec<i64>; 4]>::default(), Vec::new(), Vec::new());
    for at in (0..starts.len()).filter(|&at| !has(2, at)) {
        if has(3, at) {
            added.push(place(at, &|other| has(3, other) || !has(4, other)));
            continue;
        }
        let (axis, step) = (place(at, &|other| !has(3, other)), if has(4, at) { 1 } else { steps[at] });
        let [first, past_last] = if step > 0 { [0, i32::MAX] } else { [-1, i32::MIN] }.map(i64::from);
        let start = if has(0, at) { first } else { starts[at] };
        let end = match has(4, at) {
            true if start != -1 => start + 1,
            false if !has(1, at) => ends[at],
            _ => past_last,
        };
        slices.iter_mut().zip([start, end, axis, step]).for_each(|(list, value)| list.push(value));
        dropped.extend(has(4, at).then_some(axis));
    }
    let (x, lists) = (layer.input(0)?, slices.map(|list| layer.to().list(&list)));
    let mut y = layer.main("Slice", &[&[x.as_str()], &borrowed(&lists)[..]].concat(), Vec::new());
    for (operator, axes) in [("Squeeze", dropped), ("Unsqueeze", added)].into_iter().filter(|it| !it.1.is_empty()) {
        let axes = layer.to().list(&axes);
        y = layer.main(operator, &[&y, &axes], Vec::new());
    }
    layer.give_each(vec![Value::last(y)], &[0])
}

fn split(layer: &mut Layer) -> Outcome<()> {
    let count = layer.operator.outputs.len();
    let (source, axis, sizes, mut attributes) = if layer.operator.name == "SPLIT" {
        (1, layer.number(0)?, String::new(), vec![Attribute::new("num_outputs", count as i64)])
    } else {
        let (mut sizes, axis, shape) = (layer.list(1)?, layer.number(2)?, &layer.tensor(0)?.shape);
        if let Some(open) = sizes.iter().position(|&size| size == -1) {
            let length =
                shape.get(axis.rem_euclid(shape.len().max(1) as i64) as usize).ok_or("its input has no shape")?;
            sizes[open] = length - 1 - sizes.iter().sum::<i64>();
        }
        (0, axis, layer.to().list(&sizes), Vec::new())
    };
    attributes.push(Attribute::new("axis", axis));
    let x = layer.input(source)?;
    let parts = layer.to().several("Split", &[&x, &sizes], attributes, count);
    layer.give_each(parts.into_iter().map(Value::last).collect(), &[source])
}

fn unpack(layer: &mut Layer) -> Outcome<()> {
    let (x, axis, count) = (layer.input(0)?, layer.operator.int(1, 0)?, layer.operator.outputs.len());
    if count > MAX_NODES {
        refuse!("it has over {MAX_NODES} outputs");
    }
    // Parts of one slice each, so that an axis of another length is refused.
    let (sizes, axes) = (layer.to().list(&vec![1; count]), layer.to().list(&[axis]));
    let parts = layer.to().several("Split", &[&x, &sizes], vec![Attribute::new("axis", axis)], count);
    let parts = parts.iter().map(|part| Value::last(layer.main("Squeeze", &[part, &axes], Vec::new()))).collect();
    layer.give_each(parts, &[0])
}

fn join(layer: &mut Layer) -> Outcome<()> {
    let (packs, mut parts) = (layer.operator.name == "PACK", layer.inputs()?);
    let axis = layer.operator.int(packs.into(), 0)?;
    if packs {
        let axes = layer.to().list(&[axis]);
        parts.iter_mut().for_each(|part| *part = layer.to().step("Unsqueeze", &[part, &axes], Vec::new()));
    }
    let y = Value::last(layer.main("Concat", &borrowed(&parts), vec![Attribute::new("axis", axis)]));
    match !packs && layer.operator.options.flag(1)? {
        true => layer.activate(y, 1),
        false => layer.give_each(vec![y], &Vec::from_iter(0..parts.len())),
    }
}

fn pad(layer: &mut Layer) -> Outcome<()> {
    let pairs = layer.list(1)?;
    let pads = Vec::from_iter((0..2).flat_map(|side| pairs.iter().skip(side).step_by(2)).copied());
    let (pads, value) = (layer.to().list(&pads), if layer.has(2) { layer.input(2)? } else { String::new() });
    let mode = match layer.operator.name == "MIRROR_PAD" {
        true if layer.operator.options.flag(0)? => "symmetric",
        true => "reflect",
        false => "constant",
    };
    moved(layer, "Pad", &[&pads, &value], vec![Attribute::new("mode", mode)])
}

/// ONNX's default order of a block's elements is TensorFlow's.
fn blocks(layer: &mut Layer, operator: &str) -> Outcome<()> {
    let (x, size) = (layer.image(0)?, layer.operator.int(0, 0)?);
    let y = layer.main(operator, &[&x], vec![Attribute::new("blocksize", size)]);
    layer.give_each(vec![Value::first(y)], &[0])
}

fn resize(layer: &mut Layer) -> Outcome<()> {
    let (linear, options) = (layer.operator.name == "RESIZE_BILINEAR", layer.operator.options);
    let first = if linear { 2 } else { 0 };
    let (coordinates, nearest) = match (options.flag(first)?, options.flag(first + 1)?) {
        (true, true) => refuse!("it has both `align_corners` and `half_pixel_centers`"),
        (true, false) => ("align_corners", "round_prefer_ceil"),
        (false, true) => ("half_pixel", "round_prefer_ceil"),
        (false, false) => ("asymmetric", "floor"),
    };
    let (x, size) = (layer.image(0)?, layer.input(1)?);
    let kept = layer.to().step("Shape", &[&x], vec![Attribute::new("end", 2)]);
    let sizes = layer.to().step("Concat", &[&kept, &size], vec![Attribute::new("axis", 0)]);
    let mode = if linear { "linear" } else { "nearest" };
    let attributes = [("mode", mode), ("coordinate_transformation_mode", coordinates), ("nearest_mode", nearest)];
    let y =
        layer.main("Resize", &[&x, "", "", &sizes], attributes.map(|(name, text)| Attribute::new(name, text)).into());
    layer.give_each(vec![Value::first(y)], if linear { &[] } else { &[0] })
}
