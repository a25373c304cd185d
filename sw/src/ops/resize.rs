//! Nearest-neighbour upsampling by whole factors.

use super::{Draw, Fixed, FixedOperator, Float, Operator, Shapes};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer};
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

#[test]
fn each_pixel_fills_its_block() {
    let (resize, shapes) = (Float::Resize(Resize { rows: 2, columns: 3 }), [Shape::new(1, 2, 2), Shape::new(2, 6, 2)]);
    let row = [[1.0, 2.0].repeat(3), [3.0, 4.0].repeat(3)].concat();
    assert_eq!(super::both_references(resize, 1, shapes, &[1.0, 2.0, 3.0, 4.0]), row.repeat(2));
}
