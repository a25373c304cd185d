//! Max-pools, and padding, which is a max-pool of one pixel.

use super::{Draw, Fixed, FixedOperator, Float, Operator, Shapes};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer, is_pool_padding, sliding};
use crate::quantise::fuse::Step;
use crate::quantise::lower::{Lowering, View};
use crate::validate::{self, Check, require};
use crate::window::Window;
use serde::{Deserialize, Serialize};

/// Padding below this stands for minus infinity.
const NEVER_WINS: f32 = -1e30;
/// A made-up pixel of a pool draws at most this many taps.
pub const SAMPLED_TAPS: usize = 64;

/// Padding never wins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaxPool {
    pub window: Window,
}

/// Surrounds the frame with `value`. The window holds the padding, and is 1x1 until a max-pool is fused with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pad {
    pub window: Window,
    pub value: f32,
}

/// Padding holds the code `fill`: the lowest code for a pool. A 1x1 window only pads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedMaxPool {
    pub window: Window,
    pub fill: i32,
}

/// With no `fill`, padding never wins.
fn lower(lowering: &mut Lowering, tensor: Tensor, window: Window, fill: Option<f32>) -> View {
    let input = lowering.stages().graph[tensor].inputs[0];
    if lowering.views[input].scale.iter().any(|&scale| scale < 0.0) {
        lowering.make_plain(input);
    }
    let fill = lowering.fill(input, fill);
    let view = lowering.views[input].clone();
    lowering.pass(tensor, &[view.tensor], view, Fixed::MaxPool(FixedMaxPool { window, fill }))
}

impl Operator for MaxPool {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::pool(self.window, inputs, output)
    }

    fn evaluate(&self, inputs: &[&[f32]], [input, output]: Shapes) -> Vec<f32> {
        self.window.reduce((inputs[0], input), output, f32::MIN, f32::MIN, f32::max)
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        lower(lowering, tensor, self.window, None)
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let (window, padding, none) = (self.window, self.window.padding(), [[0; 2]; 2]);
        let (outside, inside) = if is_pool_padding(window, padding) { (none, padding) } else { (padding, none) };
        let x = writer.pad(&inputs[0], outside, f32::MIN);
        Frames { name: writer.node("MaxPool", &[&x.name], sliding(window, inside)), shape, flat: false }
    }

    fn keeps_format(&self) -> bool {
        true
    }

    fn commutes(&self, op: &Float) -> bool {
        match op {
            Float::Affine(affine) => affine.scale.iter().all(|&scale| scale >= 0.0),
            _ => op.operator().step().is_some_and(Step::rises),
        }
    }

    fn passes_scales(&self, _: Shapes) -> bool {
        true
    }

    fn with_padding(&self, pad: &Pad) -> Option<Float> {
        let window = self.window.padded(pad.window);
        match pad.value < NEVER_WINS {
            true => Some(Float::MaxPool(Self { window })),
            false => (!self.window.is_padded()).then_some(Float::Pad(Pad { window, ..*pad })),
        }
    }

    fn pads(&self) -> bool {
        false
    }

    fn window(&self) -> Option<Window> {
        Some(self.window)
    }

    fn sample(&self, draw: Draw, _: Shapes) -> Option<Vec<f32>> {
        let taps = (0..self.window.taps().min(SAMPLED_TAPS)).map(|_| draw().to_vec());
        taps.reduce(|so_far, tap| so_far.into_iter().zip(tap).map(|(a, b)| a.max(b)).collect())
    }
}

impl Operator for Pad {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::pool(self.window, inputs, output)?;
        require(self.window.taps() == 1, "padding must have a 1x1 window").and(validate::finite(&[self.value]))
    }

    fn evaluate(&self, inputs: &[&[f32]], [input, output]: Shapes) -> Vec<f32> {
        self.window.reduce((inputs[0], input), output, self.value, f32::MIN, f32::max)
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        lower(lowering, tensor, self.window, Some(self.value))
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], _: Shape) -> Frames {
        writer.pad(&inputs[0], self.window.padding(), self.value)
    }

    fn keeps_format(&self) -> bool {
        true
    }

    fn passes_scales(&self, _: Shapes) -> bool {
        self.value == 0.0
    }

    fn with_padding(&self, pad: &Pad) -> Option<Float> {
        (self.value == pad.value).then(|| Float::Pad(Self { window: self.window.padded(pad.window), ..*self }))
    }

    fn pads(&self) -> bool {
        true
    }

    fn window(&self) -> Option<Window> {
        Some(self.window)
    }

    fn sample(&self, draw: Draw, _: Shapes) -> Option<Vec<f32>> {
        Some(draw().to_vec())
    }
}

impl FixedOperator for FixedMaxPool {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::pool(self.window, inputs, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], [input, output]: Shapes) -> Vec<i64> {
        self.window.reduce((inputs[0], input), output, self.fill, i64::MIN, |most, code| most.max(code.into()))
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let never_wins = self.fill == layer.formats[0].low && self.window.taps() > 1;
        let window = if never_wins { self.window } else { layer.pad(self.window, self.fill) };
        let largest = layer.apply(&MaxPool { window });
        layer.writer.quantise(&largest, layer.output)
    }

    fn window(&self) -> Option<(Window, i32)> {
        Some((self.window, self.fill))
    }
}

#[test]
fn padding_never_wins_a_pool_and_is_kept_by_a_pad() {
    use crate::window::Axis;

    let (row, frame) = (Shape::new(1, 3, 1), [-3.0, -1.0, -2.0]);
    let along = |size| Window { rows: Axis::valid(1, 1), columns: Axis { padding: [0, 1], ..Axis::valid(size, 1) } };
    let pool = Float::MaxPool(MaxPool { window: along(2) });
    assert_eq!(super::both_references(pool, 1, [row, row], &frame), [-1.0, -1.0, -2.0]);
    let pad = Float::Pad(Pad { window: along(1), value: 5.0 });
    assert_eq!(super::both_references(pad, 1, [row, Shape::new(1, 4, 1)], &frame), [-3.0, -1.0, -2.0, 5.0]);
}
