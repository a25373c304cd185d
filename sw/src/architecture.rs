//! A network before training: its layers and shapes, with no weights.

use crate::float;
use crate::graph::{Graph, Shape};
use crate::ops::Layout;
use crate::window::Window;
use serde::{Deserialize, Serialize};

pub type Architecture = Graph<Layer>;

/// The bit widths of one layer's weights and of its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bits {
    pub weights: u32,
    pub activations: u32,
}

/// A convolution, or with no window a dense layer. It has a filter for each channel of the node's shape.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Weighted {
    pub window: Option<Window>,
    /// Depthwise when this equals the input's channels.
    pub groups: usize,
    pub bits: Bits,
    /// The share of the weights that quantisation-aware training prunes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub sparsity: f32,
}

pub(crate) fn is_zero(value: &f32) -> bool {
    *value == 0.0
}

/// A layer that can be trained. The trainer puts its own parameters in place of `W` and `N`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layer<W = Weighted, N = ()> {
    Weighted(W),
    BatchNorm(N),
    Dropout {
        rate: f32,
    },
    /// Adds normal noise, as a sensor does.
    Noise {
        deviation: f32,
    },
    /// The sum of two tensors, kept at `bits`.
    Add {
        bits: u32,
    },
    /// An operator with nothing to learn: a pool, an activation, an affine map, a quantiser, upsampling, or a layout that
    /// takes no element twice.
    Frozen(float::Op),
}

impl Layer {
    pub fn conv(window: Window, groups: usize, bits: Bits) -> Self {
        Self::Weighted(Weighted { window: Some(window), groups, bits, sparsity: 0.0 })
    }

    /// The layer that spreads each pixel of `from` over a block of so many rows and columns, and the shape that it gives.
    pub fn depth_to_space(from: Shape, [rows, columns]: [usize; 2]) -> (Self, Shape) {
        let to = Shape::new(from.height * rows, from.width * columns, from.channels / (rows * columns));
        let source = |at: usize| {
            let (row, column) = (at / to.channels / to.width, at / to.channels % to.width);
            let (pixel, part) = (row / rows * from.width + column / columns, row % rows * columns + column % columns);
            pixel * from.channels + part * to.channels + at % to.channels
        };
        let layout = Layout::Reorder { sources: (0..to.elements()).map(|at| source(at) as u32).collect() };
        (Self::Frozen(float::Op::Layout(layout)), to)
    }

    pub fn dense(bits: Bits) -> Self {
        Self::Weighted(Weighted { window: None, groups: 1, bits, sparsity: 0.0 })
    }

    /// The same layer, with this share of any weights pruned.
    pub fn pruned(self, sparsity: f32) -> Self {
        if let Self::Weighted(layer) = self { Self::Weighted(Weighted { sparsity, ..layer }) } else { self }
    }
}
