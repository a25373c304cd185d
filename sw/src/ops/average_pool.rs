//! Average pools, which in integers are sums with a rescale.

use super::max_pool::SAMPLED_TAPS;
use super::{Draw, Fixed, FixedOperator, Float, Operator, Pad, Shapes};
use crate::fixed::{Format, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer, is_pool_padding, sliding};
use crate::quantise::fuse::uniform;
use crate::quantise::lower::{Lowering, View};
use crate::validate::{self, Check, require};
use crate::window::{Axis, Window};
use serde::{Deserialize, Serialize};

const DILATED_OPSET: i64 = 19;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AveragePool {
    pub window: Window,
    /// How much of the padding counts towards the divisor: before and after the rows, then the columns.
    pub counted_padding: [[usize; 2]; 2],
}

/// The sum of each channel's taps. Padding holds the code `fill`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SumPool {
    pub window: Window,
    pub fill: i32,
    pub requantise: Requantise,
}

impl AveragePool {
    /// One that leaves the padding out of its mean.
    pub const fn new(window: Window) -> Self {
        Self { window, counted_padding: [[0; 2]; 2] }
    }

    /// What the sum at `(row, column)` of the output is divided by.
    pub fn divisor(&self, input: Shape, row: usize, column: usize) -> usize {
        let count = |axis: Axis, [before, after]: [usize; 2], input: usize, at: usize| {
            let counted = axis.padding[0] - before..axis.padding[0] + input + after;
            (0..axis.size).filter(|tap| counted.contains(&(at * axis.stride + tap * axis.dilation))).count()
        };
        count(self.window.rows, self.counted_padding[0], input.height, row)
            * count(self.window.columns, self.counted_padding[1], input.width, column)
    }

    /// For each side, `combine` of its counted padding and its padding in `window`.
    fn by_side(&self, window: Window, combine: fn(usize, usize) -> usize) -> [[usize; 2]; 2] {
        [0, 1].map(|axis| [0, 1].map(|side| combine(self.counted_padding[axis][side], window.padding()[axis][side])))
    }
}

impl Operator for AveragePool {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::pool(self.window, inputs, output)?;
        require(
            self.by_side(self.window, usize::min) == self.counted_padding,
            "a pool cannot count more padding than it has",
        )
    }

    fn evaluate(&self, inputs: &[&[f32]], [input, output]: Shapes) -> Vec<f32> {
        let mut sums = self.window.reduce((inputs[0], input), output, 0.0, 0.0, |sum, x| sum + x);
        for (pixel, sums) in sums.chunks_mut(output.channels).enumerate() {
            let divisor = self.divisor(input, pixel / output.width, pixel % output.width) as f32;
            sums.iter_mut().for_each(|sum| *sum /= divisor);
        }
        sums
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let (stages, window) = (&lowering.stages().graph, self.window);
        let (input, shape) = (stages[tensor].inputs[0], stages[tensor].shape);
        let divisor = |at| self.divisor(stages.shape(input), at / shape.width, at % shape.width) as f64;
        let divisors: Vec<f64> = (0..if window.is_padded() { shape.pixels() } else { 1 }).map(divisor).collect();
        let by_pixel = !uniform(&divisors);
        if by_pixel && !lowering.views[input].is_uniform() {
            lowering.make_plain(input);
        }
        let fill = lowering.fill(input, window.is_padded().then_some(0.0));
        let (view, taps) = (lowering.views[input].clone(), window.taps() as f64);
        let sums = lowering.sum_range(&[view.tensor]).map(|end| end * taps);
        let means = |divisor: &f64| {
            let scale = view.scale.iter().map(|scale| scale / divisor).collect();
            let offset = view.offset.iter().map(|offset| offset * taps / divisor).collect();
            lowering.mapped(tensor, &View { scale, offset, ..view }).lines(sums)
        };
        let lines = if by_pixel { divisors.iter().map(|it| means(it)[0]).collect() } else { means(&divisors[0]) };
        let target = lowering.target(tensor, &lines, view.exact);
        let op =
            Fixed::SumPool(SumPool { window, fill, requantise: lowering.requantise_lines(&target, &lines, by_pixel) });
        lowering.emit(stages.name(tensor), &[view.tensor], tensor, op, &target)
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        let (window, uncounted) = (self.window, self.by_side(self.window, |counted, all| all - counted));
        writer.needs_opset(if window.rows.dilation * window.columns.dilation > 1 { DILATED_OPSET } else { 0 });
        if !is_pool_padding(window, uncounted) {
            let means = Self { window, counted_padding: window.padding() }.export(writer, inputs, shape);
            let divisor = |at| self.divisor(inputs[0].shape, at / shape.width, at % shape.width) as f32;
            let scale = Vec::from_iter((0..shape.pixels()).map(|at| window.taps() as f32 / divisor(at)));
            return writer.affine(&means, &scale, &vec![0.0; scale.len()], true);
        }
        let x = writer.pad(&inputs[0], self.counted_padding, 0.0);
        Frames { name: writer.node("AveragePool", &[&x.name], sliding(window, uncounted)), shape, flat: false }
    }

    fn keeps_range(&self) -> bool {
        true
    }

    fn passes_scales(&self, _: Shapes) -> bool {
        !self.window.is_padded()
    }

    fn with_padding(&self, pad: &Pad) -> Option<Float> {
        let counted_padding = self.by_side(pad.window, |counted, more| counted + more);
        (pad.value == 0.0)
            .then_some(Float::AveragePool(Self { window: self.window.padded(pad.window), counted_padding }))
    }

    fn rescales_by_pixel(&self) -> bool {
        self.window.is_padded()
    }

    fn window(&self) -> Option<Window> {
        Some(self.window)
    }

    fn sample(&self, draw: Draw, [input, _]: Shapes) -> Option<Vec<f32>> {
        let (taps, mut means) = (self.window.taps().min(SAMPLED_TAPS), vec![0.0; input.channels]);
        (0..taps).for_each(|_| means.iter_mut().zip(draw()).for_each(|(mean, x)| *mean += x / taps as f32));
        Some(means)
    }
}

impl FixedOperator for SumPool {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        validate::pool(self.window, inputs, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], [input, output]: Shapes) -> Vec<i64> {
        self.window.reduce((inputs[0], input), output, self.fill, 0, |sum, code| sum + i64::from(code))
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let (window, taps) = (layer.pad(self.window, self.fill), self.window.taps() as f64);
        let means = layer.apply(&AveragePool::new(window));
        layer.rescale(&means, &self.requantise, taps, taps * f64::from(layer.formats[0].zero_point))
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, inputs: &[Format], _: Shape) -> u64 {
        self.window.taps() as u64 * inputs[0].reach()
    }

    fn window(&self) -> Option<(Window, i32)> {
        Some((self.window, self.fill))
    }
}

#[test]
fn padding_is_in_the_mean_only_where_it_counts() {
    let (row, frame) = (Shape::new(1, 3, 1), [3.0, 6.0, 12.0]);
    let window = Window { rows: Axis::valid(1, 1), columns: Axis::valid(3, 1).same(3) };
    let pool = Float::AveragePool(AveragePool { window, counted_padding: [[0, 0], [1, 0]] });
    assert_eq!(super::both_references(pool, 1, [row, row], &frame), [3.0, 7.0, 9.0]);
}
