//! The index of each pixel's largest channel.

use super::{Fixed, FixedOperator, Operator, Shapes};
use crate::fixed::{Format, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer, int};
use crate::quantise::lower::{Lowering, View};
use crate::validate::{Check, require};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArgMax {
    /// Whether the last wins a tie, and not the first.
    pub last: bool,
}

/// Its sums are the indices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedArgMax {
    pub last: bool,
    pub requantise: Requantise,
}

impl ArgMax {
    fn indices<T: PartialOrd>(self, frame: &[T], channels: usize) -> impl Iterator<Item = usize> {
        let beats = move |score: &T, best: &T| score > best || self.last && score == best;
        let index = move |scores: &[T]| {
            (1..channels).fold(0, |best, at| if beats(&scores[at], &scores[best]) { at } else { best })
        };
        frame.chunks(channels).map(index)
    }
}

impl Operator for ArgMax {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        require(
            inputs.len() == 1 && output == Shape { channels: 1, ..inputs[0] },
            "it must give one index for each pixel",
        )
    }

    fn evaluate(&self, inputs: &[&[f32]], [input, _]: Shapes) -> Vec<f32> {
        self.indices(inputs[0], input.channels).map(|index| index as f32).collect()
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let stages = &lowering.stages().graph;
        let input = stages[tensor].inputs[0];
        lowering.one_scale(input);
        let indices =
            Format { low: 0, high: (stages.shape(input).channels as i32 - 1).max(1), scale: 1.0, zero_point: 0 };
        let codes = lowering.views[input].tensor;
        lowering.emit_codes(tensor, &[codes], indices, |requantise| {
            Fixed::ArgMax(FixedArgMax { last: self.last, requantise })
        })
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let attributes = vec![int("axis", 1), int("select_last_index", self.last.into())];
        let indices = writer.node("ArgMax", &[&inputs[0].name], attributes);
        Frames { name: writer.narrow(&indices), shape, flat: inputs[0].flat }
    }
}

impl FixedOperator for FixedArgMax {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        ArgMax { last: self.last }.check(inputs, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], [input, _]: Shapes) -> Vec<i64> {
        ArgMax { last: self.last }.indices(inputs[0], input.channels).map(|index| index as i64).collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let indices = layer.apply(&ArgMax { last: self.last });
        layer.rescale_whole(&indices, &self.requantise)
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, _: &[Format], _: Shape) -> u64 {
        crate::validate::MAX_ELEMENTS as u64
    }
}

#[test]
fn a_tie_goes_to_the_first_or_the_last() {
    let (shapes, scores) = ([Shape::new(2, 1, 3), Shape::new(2, 1, 1)], [2.0, -1.0, 2.0, 0.0, 3.0, 1.0]);
    let indices = |last| super::both_references(super::Float::ArgMax(ArgMax { last }), 1, shapes, &scores);
    assert_eq!([indices(false), indices(true)], [[0.0, 1.0], [2.0, 1.0]]);
}
