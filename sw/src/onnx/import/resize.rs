//! Resize, and the Upsample that came before it.

use super::call::{Call, Value, axes};
use super::constant::{elements, sizes};
use super::spatial::{STILL, Slide};
use super::stream::{Builder, Plane, Stream};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::graph::Shape;
use crate::ops::{Interpolate, Resize};

/// Those of the other modes mean nothing to `nearest` and `linear`.
pub const ATTRIBUTES: &[&str] = &[
    "antialias",
    "axes",
    "coordinate_transformation_mode",
    "cubic_coeff_a",
    "exclude_outside",
    "extrapolation_value",
    "keep_aspect_ratio_policy",
    "mode",
    "nearest_mode",
    "scales",
];

/// An axis that changes. Runtimes work its coordinates out in `f32`, which decides some ties.
struct Scaled {
    axis: usize,
    from: usize,
    to: usize,
    scale: f32,
}

fn is_old(call: &Call) -> bool {
    call.opset < 11 || call.operator() == "Upsample"
}

impl Scaled {
    /// Where each output lies along the input.
    fn positions(&self, call: &Call) -> Outcome<Vec<f32>> {
        let (from, to, scale) = (self.from as f32, self.to as f32, self.scale);
        let mode =
            call.text("coordinate_transformation_mode", if is_old(call) { "asymmetric" } else { "half_pixel" })?;
        let position = |at: usize| {
            let (x, middle) = (at as f32, (at as f32 + 0.5) / scale);
            Ok(match mode.as_str() {
                "align_corners" if (from * scale - to).abs() > 1e-4 * to => {
                    refuse!("runtimes disagree on `align_corners` where a scale gives no whole size; give `sizes`")
                }
                "pytorch_half_pixel" | "align_corners" if self.to == 1 => 0.0,
                "asymmetric" => x / scale,
                "half_pixel" | "pytorch_half_pixel" => middle - 0.5,
                "half_pixel_symmetric" => from / 2.0 * (1.0 - to / (scale * from)) + middle - 0.5,
                "tf_half_pixel_for_nn" => middle,
                "align_corners" => x * (from - 1.0) / (to - 1.0),
                other => refuse!("the coordinate mode {other:?} is not supported"),
            })
        };
        (0..self.to).map(position).collect()
    }

    /// The input that each output takes.
    fn nearest(&self, call: &Call) -> Outcome<Vec<usize>> {
        let round: fn(f32) -> f32 =
            match call.text("nearest_mode", if is_old(call) { "floor" } else { "round_prefer_floor" })?.as_str() {
                _ if is_old(call) && self.scale < 1.0 => refuse!("runtimes disagree on shrinking before opset 11"),
                "floor" => f32::floor,
                "ceil" => f32::ceil,
                "round_prefer_floor" => |x| (x - 0.5).ceil(),
                "round_prefer_ceil" => |x| (x + 0.5).floor(),
                other => refuse!("`nearest_mode` cannot be {other:?}"),
            };
        Ok(self.positions(call)?.into_iter().map(|x| (round(x) as usize).min(self.from - 1)).collect())
    }
}

fn scaled_axes(call: &Call, x: &Stream) -> Outcome<Vec<Scaled>> {
    let axes = axes(&call.ints("axes")?.unwrap_or((0..x.dims.len() as i64).collect()), x.dims.len())?;
    let given = |at: usize| call.optional(at).map(|list| list.filter(|list| !list.values.is_empty()));
    let (numbers, are_sizes) = match (given(if call.inputs.len() == 2 { 1 } else { 2 })?, given(3)?) {
        (Some(scales), None) => (scales.values.clone(), false),
        (None, Some(sizes)) => (sizes.values.clone(), true),
        _ => (call.floats("scales")?.ok_or("it needs either `scales` or `sizes`")?, false),
    };
    if are_sizes && call.text("keep_aspect_ratio_policy", "stretch")? != "stretch" {
        refuse!("`keep_aspect_ratio_policy` must be \"stretch\"");
    } else if numbers.len() != axes.len() {
        refuse!("it needs a scale or a size for each of {} axes", axes.len());
    }
    let (mut scaled, mut dims) = (Vec::new(), x.dims.clone());
    for (axis, number) in axes.into_iter().zip(numbers) {
        let (from, number) = (x.dims[axis], number as f32);
        let (to, scale) = if are_sizes { (number, number / from as f32) } else { (from as f32 * number, number) };
        dims[axis] = sizes(&[to as i64])?[0];
        if dims[axis] == 0 || axis == 0 && scale != 1.0 {
            refuse!("it scales the batch axis, or leaves no elements");
        }
        scaled.extend((scale != 1.0).then_some(Scaled { axis, from, to: dims[axis], scale }));
    }
    elements(&dims).map(|_| scaled)
}

/// `x` with new lengths for up to two axes. `op` takes the shapes, and whether the first of those axes is the rows.
fn stretch(
    builder: &mut Builder,
    x: &Stream,
    scaled: &[Scaled],
    op: impl FnOnce([Shape; 2], bool) -> Op,
) -> Outcome<Stream> {
    let moves = Vec::from_iter(scaled.iter().map(|it| (it.axis - 1, STILL)));
    let (spatial, mut dims) = (Slide::over(builder, x, &moves)?.spatial, x.dims.clone());
    scaled.iter().for_each(|it| dims[it.axis] = it.to);
    elements(&dims)?;
    let (input, output) = (Plane::new(&x.dims[1..], &spatial), Plane::new(&dims[1..], &spatial));
    let op = op([input.shape, output.shape], spatial[0] == moves[0].0);
    let input = builder.arrange(x, input).tensor;
    Ok(Stream { dims, tensor: builder.push(&[input], output.shape, op), places: output.places.into(), ..x.clone() })
}

/// `x` with the input at each of `sources`, which go by axis.
fn repeat(builder: &mut Builder, x: &Stream, scaled: &[Scaled], sources: Vec<Vec<usize>>) -> Outcome<Stream> {
    let is_even = |(it, sources): (&Scaled, &Vec<usize>)| {
        it.to.is_multiple_of(it.from) && sources.iter().copied().eq((0..it.to).map(|at| at / (it.to / it.from)))
    };
    if !(1..=2).contains(&scaled.len()) || !scaled.iter().zip(&sources).all(is_even) {
        return builder.take(x, scaled.iter().map(|it| it.axis).zip(sources).collect());
    }
    stretch(builder, x, scaled, |[input, output], _| {
        Op::Resize(Resize { rows: output.height / input.height, columns: output.width / input.width })
    })
}

fn interpolate(builder: &mut Builder, call: &Call, x: &Stream, scaled: Scaled) -> Outcome<Stream> {
    if x.codes.is_some() {
        refuse!("integer tensors are not interpolated; dequantise them first");
    } else if scaled.scale < 1.0 && call.flag("antialias", false)? {
        refuse!("`antialias` is not supported");
    }
    let (positions, last, to) = (scaled.positions(call)?, scaled.from - 1, scaled.to);
    if last == 0 {
        return repeat(builder, x, &[scaled], vec![vec![0; to]]);
    }
    let between = |position: f32| {
        let first = (position as usize).min(last - 1);
        (first as u32, (position - first as f32).clamp(0.0, 1.0))
    };
    let (firsts, shares) = positions.into_iter().map(between).unzip();
    stretch(builder, x, &[scaled], |_, down| Op::Interpolate(Interpolate { down, firsts, shares }))
}

pub fn resize(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.stream(0)?;
    let scaled = scaled_axes(call, x)?;
    let y = match call.text("mode", "nearest")?.as_str() {
        "nearest" => repeat(builder, x, &scaled, scaled.iter().map(|it| it.nearest(call)).collect::<Outcome<_>>()?),
        "linear" | "bilinear" => scaled.into_iter().try_fold(x.clone(), |x, it| interpolate(builder, call, &x, it)),
        mode => refuse!("the mode {mode:?} is not supported; use \"nearest\" or \"linear\""),
    };
    Ok(y?.into())
}
