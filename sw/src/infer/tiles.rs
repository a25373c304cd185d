//! Large frames, which run one at a time. The kernels' lanes then hold tiles of one frame, so that memory follows
//! the size of a frame, and not that times the lanes or the taps.

use crate::graph::{Graph, Shape};
use crate::window::{Axis, Window};

/// A model has large frames if a group would store more values than this in each lane, or link more taps.
const MOST_VALUES: usize = 1 << 23;
const MOST_LINKS: usize = 1 << 24;
const SIDE: usize = 16;
/// A tile is made smaller until its input has at most this many values, and its windows this many taps.
const TILE_SIZE: usize = 1 << 18;

pub fn stored_values(shape: Shape) -> usize {
    shape.pixels() * shape.channels.next_multiple_of(crate::kernels::QUAD)
}

/// `values` are those that one lane would store.
pub fn has_large_frames<Op>(graph: &Graph<Op>, values: usize, window: impl Fn(&Op) -> Option<Window>) -> bool {
    let links = graph.nodes.iter().map(|node| node.shape.pixels() * window(&node.op).map_or(0, Window::taps));
    values > MOST_VALUES || links.sum::<usize>() > MOST_LINKS
}

/// A windowed layer, cut into tiles of one shape.
#[derive(Clone, Copy)]
pub struct Tiles {
    window: Window,
    /// The layer's input and output.
    frame: [Shape; 2],
    pub input: Shape,
    pub output: Shape,
}

impl Tiles {
    /// `None` if one window is too large for a tile.
    pub fn new(window: Window, frame @ [input, output]: [Shape; 2]) -> Option<Self> {
        let of_side = |side: usize| {
            let (height, width) = (side.min(output.height), side.min(output.width));
            let extent = |axis: Axis, outputs: usize| (outputs - 1) * axis.stride + axis.span();
            let input = Shape::new(extent(window.rows, height), extent(window.columns, width), input.channels);
            Self { window, frame, input, output: Shape::new(height, width, output.channels) }
        };
        let fits = |tiles: &Self| tiles.input.elements().max(tiles.output.pixels() * window.taps()) <= TILE_SIZE;
        (1..=SIDE).rev().map(of_side).find(fits)
    }

    /// The window within a tile, which holds its own padding.
    pub fn window(&self) -> Window {
        let [rows, columns] = [self.window.rows, self.window.columns].map(|axis| Axis { padding: [0, 0], ..axis });
        Window { rows, columns }
    }

    /// The layer's output for a frame. `run` turns tiles of the input, back to back, into tiles of the output.
    pub fn run<T: Copy>(&self, frame: &[T], fill: T, run: impl Fn(Vec<T>) -> Vec<T>) -> Vec<T> {
        let ([input, output], Window { rows, columns }) = (self.frame, self.window);
        let corners: Vec<(usize, usize)> = (0..output.height)
            .step_by(self.output.height)
            .flat_map(|top| (0..output.width).step_by(self.output.width).map(move |left| (top, left)))
            .collect();
        let mut tiles = vec![fill; corners.len() * self.input.elements()];
        for (&(top, left), tile) in corners.iter().zip(tiles.chunks_mut(self.input.elements())) {
            let start = left * columns.stride;
            let (skipped, first) = (columns.padding[0].saturating_sub(start), start.saturating_sub(columns.padding[0]));
            let count = self.input.width.saturating_sub(skipped).min(input.width.saturating_sub(first));
            for (at, line) in tile.chunks_mut(self.input.width * input.channels).enumerate().filter(|_| count > 0) {
                let row = (top * rows.stride + at).checked_sub(rows.padding[0]).filter(|&row| row < input.height);
                if let Some(row) = row {
                    let values = &frame[(row * input.width + first) * input.channels..][..count * input.channels];
                    line[skipped * input.channels..][..values.len()].copy_from_slice(values);
                }
            }
        }
        let mut outputs = vec![fill; output.elements()];
        for (&(top, left), tile) in corners.iter().zip(run(tiles).chunks(self.output.elements())) {
            let length = self.output.width.min(output.width - left) * output.channels;
            for (row, line) in (top..output.height).zip(tile.chunks(self.output.width * output.channels)) {
                outputs[(row * output.width + left) * output.channels..][..length].copy_from_slice(&line[..length]);
            }
        }
        outputs
    }
}
