//! Padding: of rows and columns, of channels, and with the frame's own edges.

use super::call::{Call, Value, axes};
use super::constant::{Constant, at_positions, elements, every_position, sizes};
use super::proto::Type;
use super::spatial::{STILL, Slide};
use super::stream::{Builder, Plane, Stream};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::ops::Pad;
use crate::window::Axis;

/// `symmetric` is TensorFlow Lite's, whose mirror image repeats the edge.
pub const MODES: [&str; 5] = ["constant", "edge", "reflect", "symmetric", "wrap"];

/// For each position of a padded axis of `length`, the one within it that `mode` copies, or else the nearest.
fn sources(length: usize, [before, after]: [usize; 2], mode: &str) -> Vec<usize> {
    let (last, turn) = (length - 1, |at: usize, period: usize| (at + period - before % period) % period);
    let source = |at: usize| match mode {
        "reflect" => last - last.abs_diff(at.abs_diff(before) % (2 * last).max(1)),
        "symmetric" => turn(at, 2 * length).min(2 * length - 1 - turn(at, 2 * length)),
        "wrap" => turn(at, length),
        _ => at.saturating_sub(before).min(last),
    };
    (0..before + length + after).map(source).collect()
}

/// The further channels are copies, times zero, plus `value`. The next layer takes that map into its own arithmetic.
fn pad_channels(builder: &mut Builder, x: &Stream, axis: usize, padding: [usize; 2], value: f32) -> Outcome<Stream> {
    let (length, mut positions, mut dims) = (x.dims[axis], every_position(&x.dims), x.dims.clone());
    dims[axis] += padding[0] + padding[1];
    elements(&dims)?;
    positions[axis] = sources(length, padding, "edge");
    let plane = Plane::new(&builder.own_dims(&dims), &builder.pixel_axes(x));
    let y = builder.select_into(x, dims, &at_positions(&x.dims, positions), plane)?;
    let is_own = (0..y.dims[axis]).map(|at| f64::from((padding[0]..padding[0] + length).contains(&at)));
    let scale = Constant::new(Vec::new(), is_own, Type::Double).along(axis, y.dims.len());
    builder.affine(&y, &scale, &scale.map(Type::Double, |scale| (1.0 - scale) * f64::from(value)))
}

pub fn pad(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, pads, mode) = (call.stream(0)?, call.needed_list("pads", 1)?, call.text("mode", "constant")?);
    let axes = axes(&call.list("axes", 3)?.unwrap_or((0..x.dims.len() as i64).collect()), x.dims.len())?;
    if pads.len() != 2 * axes.len() {
        refuse!("`pads` must have two numbers for each axis");
    }
    let (mut taken, mut padded) = (Vec::new(), Vec::new());
    for (at, &axis) in axes.iter().enumerate().filter(|&(at, _)| [pads[at], pads[axes.len() + at]] != [0, 0]) {
        let [before, after] = [pads[at], pads[axes.len() + at]];
        let amounts = sizes(&[before, after, before.saturating_neg(), after.saturating_neg()].map(|it| it.max(0)))?;
        let (padding, length) = ([amounts[0], amounts[1]], x.dims[axis].saturating_sub(amounts[2] + amounts[3]));
        if axis == 0 {
            refuse!("it pads the batch axis");
        } else if length == 0 {
            refuse!("it crops the whole of axis {axis}");
        }
        let own = if mode == "constant" { [0, 0] } else { padding };
        taken.push((axis, sources(length, own, &mode).into_iter().map(|at| at + amounts[2]).collect()));
        padded.extend((own != padding).then_some((axis, padding)));
    }
    let mut x = builder.take(x, taken)?;
    let value = call.number("value", 2, 0.0)?;
    let value =
        x.codes.map_or((value as f32).max(f32::MIN), |format| format.real(value.clamp(-65_536.0, 65_536.0) as i32));

    let spatial = builder.pixel_axes(&x);
    let others = Vec::from_iter((1..x.dims.len()).filter(|axis| !spatial.contains(axis)));
    let holds_channels = |axis: usize| {
        let is_alone = others.iter().all(|&other| other == axis || x.dims[other] == 1);
        others.contains(&axis) && is_alone && (x.dims[axis] > 1 || axis == 1 || spatial.len() == 2)
    };
    if let Some(at) = padded.iter().position(|&(axis, _)| holds_channels(axis)) {
        let (axis, padding) = padded.remove(at);
        x = pad_channels(builder, &x, axis, padding, value)?;
    }
    if padded.is_empty() {
        return Ok(x.into());
    }
    let moves = Vec::from_iter(padded.into_iter().map(|(axis, padding)| (axis - 1, Axis { padding, ..STILL })));
    let slide = Slide::over(builder, &x, &moves)?;
    Ok(slide.apply(builder, &x, x.dims[1..].to_vec(), 1, Op::Pad(Pad { window: slide.window, value }))?.into())
}
