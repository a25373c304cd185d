//! A network before training: its layers and shapes, with no weights.

use crate::float;
use crate::graph::Graph;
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
    /// A pool, an activation, an affine map or a quantiser: an operator with nothing to learn.
    Frozen(float::Op),
}

impl Layer {
    pub fn conv(window: Window, groups: usize, bits: Bits) -> Self {
        Self::Weighted(Weighted { window: Some(window), groups, bits })
    }

    pub fn dense(bits: Bits) -> Self {
        Self::Weighted(Weighted { window: None, groups: 1, bits })
    }
}
