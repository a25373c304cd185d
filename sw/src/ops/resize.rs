//! Nearest-neighbour upsampling by whole factors.

use super::{Draw, Fixed, FixedOperator, Float, Operator, Shapes};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer};
use crate::onnx::import::{Builder, Call, Outcome, Value, axes, refuse, sizes, stretch};
use crate::quantise::lower::{Lowering, View};
use crate::validate::{Check, count, require};
use serde::{Deserialize, Serialize};

/// Repeats each pixel so many times down and across.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resize {
    pub rows: usize,
    pub columns: usize,
}

impl Resize {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        let Shape { height, width, channels } = inputs[0];
        let grown = count(&[height, self.rows]).zip(count(&[width, self.columns]));
        let fits =
            inputs.len() == 1 && grown.map(|(height, width)| Shape::new(height, width, channels)) == Some(output);
        require(fits, "the factors must turn one input into the output's shape")
    }

    fn apply<T: Copy>(&self, frame: &[T], [input, output]: Shapes) -> Vec<T> {
        let source = |at: usize| at / output.width / self.rows * input.width + at % output.width / self.columns;
        (0..output.pixels()).flat_map(|at| &frame[source(at) * input.channels..][..input.channels]).copied().collect()
    }
}

impl Operator for Resize {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        self.check(inputs, output)
    }

    fn evaluate(&self, inputs: &[&[f32]], shapes: Shapes) -> Vec<f32> {
        self.apply(inputs[0], shapes)
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let view = lowering.views[lowering.stages().graph[tensor].inputs[0]].clone();
        lowering.pass(tensor, &[view.tensor], view, Fixed::Resize(*self))
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let x = writer.shaped(&inputs[0], false);
        let scales = writer.reals(&[4], &[1.0, 1.0, self.rows as f32, self.columns as f32]);
        Frames { name: writer.node("Resize", &[&x.name, "", &scales], Vec::new()), shape, flat: false }
    }

    fn keeps_format(&self) -> bool {
        true
    }

    fn commutes(&self, _: &Float) -> bool {
        true
    }

    fn passes_scales(&self, _: Shapes) -> bool {
        true
    }

    fn sample(&self, draw: Draw, _: Shapes) -> Option<Vec<f32>> {
        Some(draw().to_vec())
    }
}

impl FixedOperator for Resize {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        self.check(inputs, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], shapes: Shapes) -> Vec<i64> {
        self.apply(inputs[0], shapes).into_iter().map(i64::from).collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        layer.apply(self)
    }
}

/// The attributes of ONNX's Resize. Those of the other modes mean nothing to `nearest`.
pub const ATTRIBUTES: &[&str] = &[
    "antialias",
    "axes",
    "coordinate_transformation_mode",
    "cubic_coeff_a",
    "exclude_outside",
    "extrapolation_value",
    "mode",
    "nearest_mode",
    "scales",
];

/// The input that ONNX takes for the output `at`, along an axis of `length` that grows by `factor`.
fn source(call: &Call, at: usize, length: usize, factor: usize) -> Outcome<usize> {
    let old = call.opset < 11 || call.operator() == "Upsample";
    let (x, scale, last) = (at as f64, factor as f64, (length - 1) as f64);
    let position =
        match call.text("coordinate_transformation_mode", if old { "asymmetric" } else { "half_pixel" })?.as_str() {
            "asymmetric" => x / scale,
            "half_pixel" | "half_pixel_symmetric" | "pytorch_half_pixel" => (x + 0.5) / scale - 0.5,
            "tf_half_pixel_for_nn" => (x + 0.5) / scale,
            "align_corners" => x * last / ((length * factor - 1) as f64).max(1.0),
            other => refuse!("the coordinate mode {other:?} is not supported"),
        };
    let index = match call.text("nearest_mode", if old { "floor" } else { "round_prefer_floor" })?.as_str() {
        "floor" => position.floor(),
        "ceil" => position.ceil(),
        "round_prefer_floor" => (position - 0.5).ceil(),
        "round_prefer_ceil" => (position + 0.5).floor(),
        other => refuse!("`nearest_mode` cannot be {other:?}"),
    };
    Ok(index.clamp(0.0, last) as usize)
}

/// ONNX's Resize, and the Upsample that came before it.
pub fn import(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, mode) = (call.stream(0)?, call.text("mode", "nearest")?);
    if mode != "nearest" {
        refuse!("the mode {mode:?} is not supported; use \"nearest\"");
    }
    let axes = axes(&call.ints("axes")?.unwrap_or((0..x.dims.len() as i64).collect()), x.dims.len())?;
    let given = |at: usize| call.optional(at).map(|list| list.filter(|list| !list.values.is_empty()));
    let factors: Vec<f64> = match (given(if call.inputs.len() == 2 { 1 } else { 2 })?, given(3)?) {
        (Some(scales), None) => scales.values.clone(),
        (None, Some(sizes)) => sizes.values.iter().zip(&axes).map(|(size, &at)| size / x.dims[at] as f64).collect(),
        _ => call.floats("scales")?.ok_or("it needs either `scales` or `sizes`")?,
    };
    if factors.len() != axes.len() || factors.iter().any(|factor| *factor < 1.0 || factor.fract() != 0.0) {
        refuse!("it scales by {factors:?}; only a whole factor for each axis is supported");
    }
    let factors = sizes(&Vec::from_iter(factors.iter().map(|&factor| factor as i64)))?;
    let growing: Vec<(usize, usize)> = axes.into_iter().zip(factors).filter(|&(_, factor)| factor > 1).collect();
    let y = stretch(builder, x, &growing, |[rows, columns]| Float::Resize(Resize { rows, columns }))?;
    for &(axis, factor) in &growing {
        for at in 0..y.dims[axis] {
            if source(call, at, x.dims[axis], factor)? != at / factor {
                refuse!(
                    "its coordinate and rounding modes do not repeat each pixel {factor} times; use `asymmetric` and `floor`"
                );
            }
        }
    }
    Ok(y.into())
}

#[test]
fn each_pixel_fills_its_block() {
    let (resize, shapes) = (Float::Resize(Resize { rows: 2, columns: 3 }), [Shape::new(1, 2, 2), Shape::new(2, 6, 2)]);
    let row = [[1.0, 2.0].repeat(3), [3.0, 4.0].repeat(3)].concat();
    assert_eq!(super::both_references(resize, 1, shapes, &[1.0, 2.0, 3.0, 4.0]), row.repeat(2));
}
