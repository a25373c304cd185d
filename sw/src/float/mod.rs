//! The trained network in real numbers.

mod reference;
mod validate;

use crate::fixed::{Format, Quantiser};
use crate::graph::{Graph, Layout, Shape};
use crate::window::{Axis, Window};
use serde::{Deserialize, Serialize};

/// Takes the data's own values: any scaling that training used is folded in.
pub type Model = Graph<Op>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// Weights go by filter, row, column and the group's channel. Padding is zero.
    Conv {
        window: Window,
        groups: usize,
        filters: Filters,
    },
    /// Weights go by unit, then in the order of the input's elements.
    Dense {
        filters: Filters,
    },
    /// Padding never wins.
    MaxPool {
        window: Window,
    },
    AveragePool(AveragePool),
    /// `x * scale + offset`, by channel.
    Affine {
        scale: Vec<f32>,
        offset: Vec<f32>,
    },
    Activation(Activation),
    /// Rounds, with ties to even, and saturates to the codes of a format. Fixed point keeps this format.
    Quantise(Format),
    /// The same with any other rounding.
    Round(Quantiser),
    /// -`scale` below zero, and `scale` otherwise.
    Bipolar {
        scale: f32,
    },
    /// The sum of two tensors of one shape.
    Add,
    /// Surrounds the frame with `value`; the window is 1x1 and holds the padding.
    Pad {
        window: Window,
        value: f32,
    },
    Layout(Layout),
}

impl From<Quantiser> for Op {
    fn from(quantiser: Quantiser) -> Self {
        if quantiser == quantiser.format.into() { Self::Quantise(quantiser.format) } else { Self::Round(quantiser) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filters {
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
    /// For weights that are already quantised: each filter's step, of which its weights are whole multiples.
    pub steps: Option<Vec<f32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AveragePool {
    pub window: Window,
    /// How much of the padding counts towards the divisor: before and after the rows, then the columns.
    pub counted_padding: [[usize; 2]; 2],
}

impl AveragePool {
    /// What the sum at `(row, column)` of the output is divided by.
    pub fn divisor(&self, input: Shape, row: usize, column: usize) -> usize {
        let count = |axis: Axis, [before, after]: [usize; 2], input: usize, at: usize| {
            let counted = axis.padding[0] - before..axis.padding[0] + input + after;
            (0..axis.size).filter(|tap| counted.contains(&(at * axis.stride + tap * axis.dilation))).count()
        };
        count(self.window.rows, self.counted_padding[0], input.height, row)
            * count(self.window.columns, self.counted_padding[1], input.width, column)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activation {
    Relu,
    LeakyRelu {
        slope: f32,
    },
    /// An open side is `f32::MIN` or `f32::MAX`.
    Clip {
        low: f32,
        high: f32,
    },
    Sigmoid,
    Tanh,
}

impl Activation {
    pub fn apply(self, x: f32) -> f32 {
        match self {
            Self::Relu => x.max(0.0),
            Self::LeakyRelu { slope } => x.max(0.0) + slope * x.min(0.0),
            Self::Clip { low, high } => x.max(low).min(high),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Tanh => x.tanh(),
        }
    }
}
