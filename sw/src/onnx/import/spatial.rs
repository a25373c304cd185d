//! Operators that slide a window over one or two axes.

use super::call::{Call, Value};
use super::constant::{elements, sizes, transposed};
use super::dense::filters;
use super::stream::{Builder, Plane, Stream};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::ops::{AveragePool, Conv, MaxPool};
use crate::window::{Axis, Window};

pub const STILL: Axis = Axis::valid(1, 1);

/// A window over some of the axes of one sample.
pub struct Slide {
    pub spatial: Vec<usize>,
    pub window: Window,
}

impl Slide {
    pub fn new(spatial: Vec<usize>, axes: &[Axis]) -> Self {
        Self { spatial, window: Window { rows: axes[0], columns: axes.get(1).copied().unwrap_or(STILL) } }
    }

    /// Applies `op`, whose output has the sample dimensions `dims` apart from the window's axes.
    /// Each of its elements takes `depth` operations for each tap.
    pub fn apply(
        &self,
        builder: &mut Builder,
        x: &Stream,
        mut dims: Vec<usize>,
        depth: usize,
        op: Op,
    ) -> Outcome<Stream> {
        for (&at, axis) in self.spatial.iter().zip([self.window.rows, self.window.columns]) {
            let misfit = format!("a window of {} does not fit an axis of {}", axis.span(), dims[at]);
            dims[at] = axis.outputs(dims[at]).ok_or(misfit)?;
        }
        let whole = [&[builder.batch], &dims[..]].concat();
        elements(&whole)?;
        let output = Plane::new(&dims, &self.spatial);
        builder.spend(output.shape, self.window.taps().saturating_mul(depth))?;
        let input = builder.arrange(x, Plane::new(builder.sample_dims(x)?, &self.spatial)).tensor;
        let tensor = builder.push(&[input], output.shape, op);
        Ok(Stream { dims: whole, tensor, places: output.places.into(), ..x.clone() })
    }

    /// The elements that must be held back to bring `x` into its plane.
    pub fn held(&self, builder: &Builder, x: &Stream) -> Outcome<usize> {
        Ok(builder.held(x, &Plane::new(builder.sample_dims(x)?, &self.spatial)))
    }

    /// The window that moves as `moves` say along some sample axes, in a plane that `x` already lies in if any.
    pub fn over(builder: &Builder, x: &Stream, moves: &[(usize, Axis)]) -> Outcome<Self> {
        let dims = builder.sample_dims(x)?;
        let pairs = (0..dims.len()).flat_map(|row| (row + 1..dims.len()).map(move |column| vec![row, column]));
        let planes = (0..dims.len()).map(|row| vec![row]).chain(pairs);
        let cost = |spatial: &Vec<usize>| {
            let plane = Plane::new(dims, spatial);
            (builder.held(x, &plane), plane.shape != builder.shape(x))
        };
        let spatial = planes.filter(|spatial| moves.iter().all(|(at, _)| spatial.contains(at))).min_by_key(cost);
        let spatial = spatial.ok_or("it works along more than two axes")?;
        let along = |&at: &usize| moves.iter().find(|moved| moved.0 == at).map_or(STILL, |moved| moved.1);
        Ok(Self::new(spatial.clone(), &spatial.iter().map(along).collect::<Vec<_>>()))
    }
}

/// The axes of a window with `kernel`, with the padding that `pads` gives.
pub fn given_axes(call: &Call, rank: usize, kernel: &[usize]) -> Outcome<Vec<Axis>> {
    if !(1..=2).contains(&rank) {
        refuse!("windows have one or two dimensions");
    }
    let list = |name: &str, count: usize, least: usize| {
        let values = call.ints(name)?.map_or(Ok(vec![least; count]), |values| sizes(&values))?;
        if values.len() != count || values.iter().any(|&value| value < least) {
            refuse!("`{name}` must be {count} numbers of at least {least}");
        }
        Ok(values)
    };
    let (strides, dilations, pads) =
        (list("strides", rank, 1)?, list("dilations", rank, 1)?, list("pads", 2 * rank, 0)?);
    if kernel.len() != rank || kernel.contains(&0) {
        refuse!("its kernel {kernel:?} does not suit an input with {rank} spatial axes");
    } else if call.ints("kernel_shape")?.is_some_and(|given| sizes(&given).as_deref() != Ok(kernel)) {
        refuse!("`kernel_shape` is not the shape of its weights");
    }
    let axis = |at: usize| Axis {
        size: kernel[at],
        stride: strides[at],
        dilation: dilations[at],
        padding: [pads[at], pads[rank + at]],
    };
    Ok((0..rank).map(axis).collect())
}

/// The axes of a convolution's or pool's window over `lengths`, as its attributes give them.
fn window_axes(call: &Call, lengths: &[usize], kernel: &[usize]) -> Outcome<Vec<Axis>> {
    let auto_pad = call.text("auto_pad", "NOTSET")?;
    let axis = |(axis @ Axis { padding, .. }, &length): (Axis, &usize)| {
        let [less, more] = axis.same(length).padding;
        let automatic = match auto_pad.as_str() {
            "NOTSET" | "" => padding,
            "VALID" => [0, 0],
            "SAME_UPPER" => [less, more],
            "SAME_LOWER" => [more, less],
            other => refuse!("`auto_pad` cannot be {other:?}"),
        };
        if padding != [0, 0] && padding != automatic {
            refuse!("`pads` and `auto_pad` disagree");
        }
        Ok(Axis { padding: automatic, ..axis })
    };
    given_axes(call, lengths.len(), kernel)?.into_iter().zip(lengths).map(axis).collect()
}

pub fn channels_first<'a>(builder: &Builder, x: &'a Stream) -> Outcome<(usize, &'a [usize])> {
    let (&channels, lengths) = builder.sample_dims(x)?.split_first().ok_or("its input has no channel axis")?;
    Ok((channels, lengths))
}

pub fn conv(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, weights) = (call.stream(0)?, call.constant(1)?);
    let ((channels, lengths), groups) = (channels_first(builder, x)?, sizes(&[call.int("group", 1)?])?[0]);
    let &[count @ 1..=usize::MAX, depth, ref kernel @ ..] = weights.dims.as_slice() else {
        refuse!("it has no filters")
    };
    let slide = Slide::new((1..=lengths.len()).collect(), &window_axes(call, lengths, kernel)?);
    if depth * groups != channels || !count.is_multiple_of(groups) {
        refuse!("weights of shape {:?} in {groups} groups do not suit {channels} channels", weights.dims);
    }
    let order: Vec<usize> = [0].into_iter().chain(2..weights.dims.len()).chain([1]).collect();
    let weights = weights.select(Vec::new(), &transposed(&weights.dims, &order));
    let bias = call.optional(2)?.map_or(Ok(vec![0.0; count]), |bias| bias.spread(&[count]))?;
    let op = Op::Conv(Conv { window: slide.window, groups, filters: filters(&weights, 1.0, bias)? });
    Ok(slide.apply(builder, x, [&[count], lengths].concat(), depth, op)?.into())
}

/// `axis` with the padding that gives a last, partial window, unless that would start beyond the input.
fn rounded_up(axis: Axis, length: usize) -> Axis {
    let [before, after] = axis.padding;
    let last = (before + length + after).saturating_sub(axis.span()).next_multiple_of(axis.stride);
    let last = if last < before + length { last } else { last - axis.stride };
    Axis { padding: [before, (last + axis.span()).saturating_sub(before + length)], ..axis }
}

pub fn pool(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let x = call.stream(0)?;
    let (channels, lengths) = channels_first(builder, x)?;
    let given = window_axes(call, lengths, &sizes(&call.ints("kernel_shape")?.unwrap_or_default())?)?;
    let mut axes = given.clone();
    if call.flag("ceil_mode", false)? {
        axes = given.iter().zip(lengths).map(|(&axis, &length)| rounded_up(axis, length)).collect();
        let adds_outputs = (0..axes.len()).any(|at| axes[at].outputs(lengths[at]) != given[at].outputs(lengths[at]));
        if adds_outputs && call.text("auto_pad", "")? == "VALID" {
            refuse!("runtimes disagree on `ceil_mode` with `auto_pad: VALID`; use explicit `pads`");
        }
    }
    let (slide, mut counted_padding) = (Slide::new((1..=lengths.len()).collect(), &axes), [[0; 2]; 2]);
    if call.flag("count_include_pad", false)? {
        for ((counted, given), axis) in counted_padding.iter_mut().zip(&given).zip(&axes) {
            *counted = [0, 1].map(|side| given.padding[side].min(axis.padding[side]));
        }
    }
    let pool = AveragePool { window: slide.window, counted_padding };
    let op = if call.operator() == "MaxPool" {
        Op::MaxPool(MaxPool { window: slide.window })
    } else {
        Op::AveragePool(pool)
    };
    let y = slide.apply(builder, x, [&[channels], lengths].concat(), 1, op)?;
    let (input, output) = (Plane::new(&x.dims[1..], &slide.spatial).shape, builder.shape(&y));
    if (0..output.pixels()).any(|at| pool.divisor(input, at / output.width, at % output.width) == 0) {
        refuse!("one of its windows lies wholly in the padding");
    }
    Ok(y.into())
}
