//! Linear interpolation along the rows or the columns. Bilinear resizing is one of each.

use super::{Draw, Fixed, FixedOperator, Operator, Shapes};
use crate::fixed::{Format, MAX_BITS, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer, int};
use crate::quantise::lower::{Lowering, View};
use crate::validate::{Check, require};
use serde::{Deserialize, Serialize};

/// Output row or column `i` lies `shares[i]` of the way from the input's at `firsts[i]` to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interpolate {
    /// Whether it goes from row to row.
    pub down: bool,
    pub firsts: Vec<u32>,
    pub shares: Vec<f32>,
}

/// The same with shares of `weights[i] / 2^bits`, and sums that are `2^bits` times as large.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedInterpolate {
    pub down: bool,
    pub firsts: Vec<u32>,
    pub weights: Vec<u32>,
    pub bits: u32,
    pub requantise: Requantise,
}

fn check(down: bool, firsts: &[u32], shares: usize, inputs: &[Shape], output: Shape) -> Check {
    let (mut shape, count) = (inputs[0], firsts.len());
    let length = std::mem::replace(if down { &mut shape.height } else { &mut shape.width }, count);
    let within = firsts.iter().all(|&first| first as usize + 1 < length);
    require(
        inputs.len() == 1 && shape == output && shares == count && within,
        "each output must lie between two inputs",
    )
}

/// `blend(position, first, second)` for each element of the output.
fn blend<T: Copy, U>(
    (down, firsts): (bool, &[u32]),
    frame: &[T],
    [input, _]: Shapes,
    blend: impl Fn(usize, T, T) -> U,
) -> Vec<U> {
    let row = input.width * input.channels;
    let (line, step) = if down { (frame.len(), row) } else { (row, input.channels) };
    let mut outputs = Vec::with_capacity(frame.len() / line * firsts.len() * step);
    for line in frame.chunks(line) {
        for (position, &first) in firsts.iter().enumerate() {
            let (first, second) = line[first as usize * step..][..2 * step].split_at(step);
            outputs.extend(first.iter().zip(second).map(|(&a, &b)| blend(position, a, b)));
        }
    }
    outputs
}

impl Operator for Interpolate {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        check(self.down, &self.firsts, self.shares.len(), inputs, output)?;
        require(self.shares.iter().all(|share| (0.0..=1.0).contains(share)), "a share must be from 0 to 1")
    }

    fn evaluate(&self, inputs: &[&[f32]], shapes: Shapes) -> Vec<f32> {
        blend((self.down, &self.firsts), inputs[0], shapes, |at, a, b| {
            a * (1.0 - self.shares[at]) + b * self.shares[at]
        })
    }

    /// Shares that a few bits hold exactly, as those of a doubling do, take no more. Any others are its weights.
    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let width = lowering.widths.weights(tensor);
        let scaled = |bits: u32| self.shares.iter().map(move |share| share * (1 << bits) as f32);
        let exact = (0..=width.bits).find(|&bits| scaled(bits).all(|weight| weight.fract() == 0.0));
        let bits = exact.unwrap_or_else(|| lowering.take(width));
        let (view, one) = (&lowering.views[lowering.stages().graph[tensor].inputs[0]], f64::from(1 << bits));
        let scale = view.scale.iter().map(|scale| scale / one).collect();
        let sums = View { scale, exact: view.exact && exact.is_some(), ..view.clone() };
        let (down, firsts, weights) =
            (self.down, self.firsts.clone(), scaled(bits).map(|it| it.round() as u32).collect());
        lowering.emit_sums(
            tensor,
            &[sums.tensor],
            &sums,
            lowering.sum_range(&[sums.tensor]).map(|end| end * one),
            |requantise| Fixed::Interpolate(FixedInterpolate { down, firsts, weights, bits, requantise }),
        )
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let x = writer.shaped(&inputs[0], false);
        let [first, second] = [0, 1].map(|side| {
            let places = writer.list(&Vec::from_iter(self.firsts.iter().map(|&first| first as usize + side)));
            let taken = writer.node("Gather", &[&x.name, &places], vec![int("axis", if self.down { 2 } else { 3 })]);
            let shares = Vec::from_iter(self.shares.iter().map(|&share| if side == 0 { 1.0 - share } else { share }));
            let shares = writer.reals(&[shares.len(), 1][..1 + usize::from(self.down)], &shares);
            writer.node("Mul", &[&taken, &shares], Vec::new())
        });
        Frames { name: writer.node("Add", &[&first, &second], Vec::new()), shape, flat: false }
    }

    fn keeps_range(&self) -> bool {
        true
    }

    fn passes_scales(&self, _: Shapes) -> bool {
        true
    }

    fn sample(&self, draw: Draw, _: Shapes) -> Option<Vec<f32>> {
        Some(draw().to_vec())
    }
}

impl FixedOperator for FixedInterpolate {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        check(self.down, &self.firsts, self.weights.len(), inputs, output)?;
        require(
            self.bits <= MAX_BITS && self.weights.iter().all(|&it| it <= 1 << self.bits),
            "a share must be from 0 to 1",
        )
    }

    fn evaluate(&self, inputs: &[&[i32]], shapes: Shapes) -> Vec<i64> {
        blend((self.down, &self.firsts), inputs[0], shapes, |at, a, b| {
            (i64::from(a) << self.bits) + i64::from(b - a) * i64::from(self.weights[at])
        })
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let one = f64::from(1 << self.bits);
        let shares = self.weights.iter().map(|&weight| weight as f32 / one as f32).collect();
        let values = layer.apply(&Interpolate { down: self.down, firsts: self.firsts.clone(), shares });
        layer.rescale(&values, &self.requantise, one, one * f64::from(layer.formats[0].zero_point))
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, inputs: &[Format], _: Shape) -> u64 {
        inputs[0].reach() << self.bits
    }
}

#[test]
fn each_output_lies_between_its_neighbours() {
    let along = |down, output| {
        let op = super::Float::Interpolate(Interpolate { down, firsts: vec![0; 3], shares: vec![0.0, 0.25, 1.0] });
        super::both_references(op, 1, [Shape::new(2, 2, 1), output], &[0.0, 4.0, 8.0, -4.0])
    };
    assert_eq!(along(true, Shape::new(3, 2, 1)), [0.0, 4.0, 2.0, 2.0, 8.0, -4.0]);
    assert_eq!(along(false, Shape::new(2, 3, 1)), [0.0, 1.0, 4.0, 8.0, 5.0, -4.0]);
}
