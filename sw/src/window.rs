//! Sliding windows, and the plain loops over them that both references use.

use crate::graph::Shape;
use serde::{Deserialize, Serialize};

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Axis {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Padding before the first element and after the last.
    pub padding: [usize; 2],
}

impl Axis {
    /// No padding and no dilation.
    pub const fn valid(size: usize, stride: usize) -> Self {
        Self { size, stride, dilation: 1, padding: [0, 0] }
    }

    /// Pads so that there are `ceil(input / stride)` outputs; an odd element goes after, as in Keras.
    pub fn same(self, input: usize) -> Self {
        let total = ((input.div_ceil(self.stride) - 1) * self.stride + self.span()).saturating_sub(input);
        Self { padding: [total / 2, total - total / 2], ..self }
    }

    /// The distance from the first tap to the last, inclusive.
    pub const fn span(self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// The number of positions, or `None` if the window does not fit.
    pub fn outputs(self, input: usize) -> Option<usize> {
        Some((input + self.padding[0] + self.padding[1]).checked_sub(self.span())? / self.stride + 1)
    }

    /// The input index under `tap` at position `output`, or `None` in the padding.
    pub fn source(self, input: usize, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.padding[0]).filter(|&index| index < input)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    pub rows: Axis,
    pub columns: Axis,
}

impl Window {
    pub const fn square(axis: Axis) -> Self {
        Self { rows: axis, columns: axis }
    }

    pub const fn taps(self) -> usize {
        self.rows.size * self.columns.size
    }

    /// Before and after the rows, then the columns.
    pub const fn padding(self) -> [[usize; 2]; 2] {
        [self.rows.padding, self.columns.padding]
    }

    pub fn is_padded(self) -> bool {
        self.padding() != [[0; 2]; 2]
    }

    /// With the padding of `other` too.
    pub fn padded(self, other: Self) -> Self {
        let widen =
            |axis: Axis, by: Axis| Axis { padding: [0, 1].map(|side| axis.padding[side] + by.padding[side]), ..axis };
        Self { rows: widen(self.rows, other.rows), columns: widen(self.columns, other.columns) }
    }

    /// The output's shape, or `None` if the window does not fit.
    pub fn output(self, input: Shape, channels: usize) -> Option<Shape> {
        Some(Shape::new(self.rows.outputs(input.height)?, self.columns.outputs(input.width)?, channels))
    }

    /// The input pixel under each tap at `(row, column)` of the output, or `None` in the padding.
    pub fn sources(self, input: Shape, row: usize, column: usize) -> impl Iterator<Item = Option<usize>> {
        (0..self.taps()).map(move |tap| {
            let y = self.rows.source(input.height, row, tap / self.columns.size)?;
            let x = self.columns.source(input.width, column, tap % self.columns.size)?;
            Some(y * input.width + x)
        })
    }

    /// Calls `element(sources, pixel, channel)` for each output element in order.
    pub fn map<T>(
        self,
        input: Shape,
        output: Shape,
        mut element: impl FnMut(&[Option<usize>], usize, usize) -> T,
    ) -> Vec<T> {
        let mut elements = Vec::with_capacity(output.elements());
        for pixel in 0..output.pixels() {
            let sources: Vec<_> = self.sources(input, pixel / output.width, pixel % output.width).collect();
            elements.extend((0..output.channels).map(|channel| element(&sources, pixel, channel)));
        }
        elements
    }

    /// Folds each channel's taps into `start`, with `fill` in the padding.
    pub fn reduce<T: Copy, A: Copy>(
        self,
        (frame, input): (&[T], Shape),
        output: Shape,
        fill: T,
        start: A,
        fold: impl Fn(A, T) -> A,
    ) -> Vec<A> {
        self.map(input, output, |sources, _, channel| {
            let taps = sources.iter().map(|source| source.map_or(fill, |at| frame[at * input.channels + channel]));
            taps.fold(start, &fold)
        })
    }

    /// A grouped convolution with `fill` in the padding. `weights` go by filter, row, column and the group's channel.
    pub fn convolve<T: Copy, W, A: std::iter::Sum>(
        self,
        (frame, input): (&[T], Shape),
        output: Shape,
        (weights, groups): (&[W], usize),
        fill: T,
        dot: impl Fn(&[T], &[W]) -> A,
    ) -> Vec<A> {
        let depth = input.channels / groups;
        let padding = vec![fill; depth];
        self.map(input, output, |sources, _, filter| {
            let first = filter / (output.channels / groups) * depth;
            let taps = weights[filter * self.taps() * depth..].chunks(depth);
            let under = |at: usize| &frame[at * input.channels + first..][..depth];
            sources.iter().zip(taps).map(|(source, tap)| dot(source.map_or(&padding, under), tap)).sum()
        })
    }
}
