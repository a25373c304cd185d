//! Operators that move channels into space or back: DepthToSpace, SpaceToDepth and ConvTranspose.

use super::call::{Call, Value};
use super::constant::{at_positions, elements, offsets, sizes, steps_of, strides, transposed};
use super::dense::filters;
use super::spatial::{Slide, channels_first, given_axes};
use super::stream::{Builder, Plane};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::ops::Conv;
use crate::window::Axis;

/// DepthToSpace, and its inverse.
pub fn move_blocks(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, side) = (call.stream(0)?, sizes(&[call.int("blocksize", 0)?])?[0]);
    let (&[batch, channels, height, width], 1..) = (&x.dims[..], side) else {
        refuse!("it needs a `blocksize`, and an input with four axes");
    };
    let (depth, rows, columns) = (channels / side / side, height / side, width / side);
    let (parts, order, dims) = match (call.operator(), call.text("mode", "DCR")?.as_str()) {
        ("SpaceToDepth", _) => (
            [batch, channels, rows, side, columns, side],
            [0, 3, 5, 1, 2, 4],
            [channels.saturating_mul(side * side), rows, columns],
        ),
        (_, "DCR") => {
            ([batch, side, side, depth, height, width], [0, 3, 4, 1, 5, 2], [depth, height * side, width * side])
        }
        (_, "CRD") => {
            ([batch, depth, side, side, height, width], [0, 1, 4, 2, 5, 3], [depth, height * side, width * side])
        }
        (_, mode) => refuse!("`mode` cannot be {mode:?}"),
    };
    if elements(&parts).ok() != elements(&x.dims).ok() || batch != builder.batch {
        refuse!("blocks of {side} do not suit an input of shape {:?}", x.dims);
    }
    let (sources, plane) = (transposed(&parts, &order), Plane::new(&dims, &[1, 2]));
    Ok(builder.select_into(x, [&[batch], &dims[..]].concat(), &sources, plane)?.into())
}

/// One axis of a transposed convolution, as a plain one with a set of filters for each phase of the stride.
struct Phases {
    given: Axis,
    window: Axis,
    /// Where the outputs lie among those of all the phases, side by side.
    kept: std::ops::Range<usize>,
}

impl Phases {
    /// The whole output, without the padding of `given` and with `extra` more at its end.
    fn new(given: Axis, length: usize, extra: usize) -> Outcome<Self> {
        let ([before, after], taps) = (given.padding, given.span().div_ceil(given.stride));
        let end = ((length - 1) * given.stride + given.span() + extra).saturating_sub(after);
        if end <= before {
            refuse!("its padding leaves no output");
        }
        let skipped = (before / given.stride).min(taps - 1);
        let padding = [taps - 1 - skipped, end.div_ceil(given.stride).saturating_sub(length)];
        let kept = before - skipped * given.stride..end - skipped * given.stride;
        Ok(Self { given, window: Axis { padding, ..Axis::valid(taps, 1) }, kept })
    }

    /// The tap of the given kernel that a phase has at a tap of the window, if any.
    fn tap(&self, phase: usize, tap: usize) -> Option<usize> {
        let Axis { size, stride, dilation, .. } = self.given;
        let offset = phase + (self.window.size - 1 - tap) * stride;
        Some(offset / dilation).filter(|&tap| tap < size && offset.is_multiple_of(dilation))
    }
}

fn phases(call: &Call, lengths: &[usize], kernel: &[usize]) -> Outcome<Vec<Phases>> {
    let (axes, rank) = (given_axes(call, lengths.len(), kernel)?, lengths.len());
    let extras = sizes(&call.ints("output_padding")?.unwrap_or(vec![0; rank]))?;
    let (wanted, auto_pad) =
        (call.ints("output_shape")?.map(|it| sizes(&it)).transpose()?, call.text("auto_pad", "NOTSET")?);
    if extras.len() != rank || wanted.as_ref().is_some_and(|wanted| wanted.len() != rank) {
        refuse!("`output_padding` and `output_shape` must have a number for each spatial axis");
    }
    let axis = |at: usize| {
        let (axis, length) = (axes[at], lengths[at]);
        let whole = (length - 1) * axis.stride + axis.span() + extras[at];
        let wanted = match (&wanted, auto_pad.as_str()) {
            (Some(wanted), "NOTSET" | "" | "VALID" | "SAME_UPPER" | "SAME_LOWER") => wanted[at],
            (None, "SAME_UPPER" | "SAME_LOWER") if whole >= length * axis.stride => length * axis.stride,
            (None, "SAME_UPPER" | "SAME_LOWER") => {
                refuse!("runtimes disagree on `auto_pad` with a stride over the kernel")
            }
            (None, "VALID") => whole,
            (None, "NOTSET" | "") => return Phases::new(axis, length, extras[at]),
            (_, other) => refuse!("`auto_pad` cannot be {other:?}"),
        };
        let total = whole.saturating_sub(wanted);
        let before = if auto_pad == "SAME_UPPER" { total / 2 } else { total - total / 2 };
        Phases::new(
            Axis { padding: [before, total - before], ..axis },
            length,
            extras[at] + wanted.saturating_sub(whole),
        )
    };
    (0..rank).map(axis).collect()
}

/// A convolution gives all the phases as channels, so that none of its products is with a zero that the stride put in.
pub fn conv_transpose(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, weights) = (call.stream(0)?, call.constant(1)?);
    let ((channels, lengths), groups) = (channels_first(builder, x)?, sizes(&[call.int("group", 1)?])?[0]);
    let &[inputs, each @ 1..=usize::MAX, ref kernel @ ..] = weights.dims.as_slice() else {
        refuse!("it has no filters")
    };
    if inputs != channels || !channels.is_multiple_of(groups) {
        refuse!("weights of shape {:?} in {groups} groups do not suit {channels} channels", weights.dims);
    }
    let (axes, depth, steps) = (phases(call, lengths, kernel)?, channels / groups, strides(&weights.dims));
    let phases = Vec::from_iter(axes.iter().map(|axis| axis.given.stride));
    let taps = Vec::from_iter(axes.iter().map(|axis| axis.window.size));
    let count = elements(&[&[groups, each], &phases[..]].concat())?;
    elements(&[&[count, depth], &taps[..]].concat())?;

    // The filters go by group, phase and output. For each phase and tap: its offset in a given kernel, if it has one.
    let (each_phase, each_tap) = (count / groups / each, taps.iter().product::<usize>());
    let (phase_steps, tap_steps) = (strides(&phases), strides(&taps));
    let offset = |phase: usize, tap: usize| -> Option<usize> {
        let along = |at: usize| axes[at].tap(phase / phase_steps[at] % phases[at], tap / tap_steps[at] % taps[at]);
        (0..axes.len()).map(|at| Some(along(at)? * steps[2 + at])).sum()
    };
    let (mut sources, mut present) = (Vec::new(), Vec::new());
    for (filter, tap) in (0..count).flat_map(|filter| (0..each_tap).map(move |tap| (filter, tap))) {
        let (group, offset) = (filter / each / each_phase, offset(filter / each % each_phase, tap));
        let start = group * depth * steps[0] + filter % each * steps[1] + offset.unwrap_or(0);
        sources.extend((0..depth).map(|channel| start + channel * steps[0]));
        present.resize(sources.len(), offset.is_some());
    }
    let mut weights = weights.select(Vec::new(), &sources);
    weights.values.iter_mut().zip(present).filter(|(_, present)| !present).for_each(|(weight, _)| *weight = 0.0);
    let bias = call.optional(2)?.map_or(Ok(vec![0.0; groups * each]), |bias| bias.spread(&[groups * each]))?;
    let bias = (0..count).map(|filter| bias[filter / each / each_phase * each + filter % each]).collect();
    let slide = Slide::new((1..=axes.len()).collect(), &Vec::from_iter(axes.iter().map(|axis| axis.window)));
    let op = Op::Conv(Conv { window: slide.window, groups, filters: filters(&weights, 1.0, bias)? });
    let y = slide.apply(builder, x, [&[count], lengths].concat(), depth, op)?;

    let dims =
        Vec::from_iter([builder.batch, groups * each].into_iter().chain(axes.iter().map(|axis| axis.kept.len())));
    elements(&dims)?;
    let steps = strides(&y.dims);
    let filters = at_positions(&[groups, each_phase * each], vec![steps_of(groups, 1), steps_of(each, 1)]);
    let mut by_axis =
        vec![steps_of(builder.batch, steps[0]), filters.into_iter().map(|filter| filter * steps[1]).collect()];
    for (at, axis) in axes.iter().enumerate() {
        let source =
            |place: usize| place % phases[at] * phase_steps[at] * each * steps[1] + place / phases[at] * steps[2 + at];
        by_axis.push(axis.kept.clone().map(source).collect());
    }
    let plane = Plane::new(&dims[1..], &slide.spatial);
    Ok(builder.select_into(&y, dims, &offsets(by_axis), plane)?.into())
}
