//! The network in integers. Its [reference](Model::reference) defines the arithmetic, which fast kernels and
//! circuits equal bit for bit.

mod operands;
mod port;
mod recode;
mod rounding;
mod validate;

pub use crate::ops::Fixed as Op;
pub use port::{Encoding, PortCodes, Unit};
pub use recode::RECODING_BITS;
pub use rounding::{Quantiser, Rounding};

use crate::graph::{Graph, Node, Shape, Tensor};
use serde::{Deserialize, Serialize};

/// The widest code of a weight, or of a tensor that calibration rounds.
pub const MAX_BITS: u32 = 16;
/// The widest code of a tensor that keeps a quantised model's sums whole. `f32` holds no more exactly.
pub const MAX_EXACT_BITS: u32 = 25;
/// A rescale's multiplier has at most this many bits, without its sign.
pub const MAX_MULTIPLIER_BITS: u32 = 24;

/// What a tensor's codes mean: real value = (code - `zero_point`) * `scale`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Format {
    /// The smallest code.
    pub low: i32,
    /// The largest code.
    pub high: i32,
    pub scale: f32,
    pub zero_point: i32,
}

impl Format {
    /// All codes of a width.
    pub fn new(bits: u32, signed: bool, scale: f32, zero_point: i32) -> Self {
        let low = if signed { -(1 << (bits - 1)) } else { 0 };
        Self { low, high: low + (1 << bits) - 1, scale, zero_point }
    }

    pub fn signed(&self) -> bool {
        self.low < 0
    }

    /// The fewest bits that hold every code.
    pub fn bits(&self) -> u32 {
        (32 - self.high.max(!self.low).max(0).leading_zeros() + u32::from(self.signed())).max(1)
    }

    /// The nearest code, with ties to even.
    pub fn code(&self, real: f32) -> i32 {
        ((real / self.scale).round_ties_even() as i32).saturating_add(self.zero_point).clamp(self.low, self.high)
    }

    pub fn real(&self, code: i32) -> f32 {
        (code - self.zero_point) as f32 * self.scale
    }
}

/// Each output is a tensor of its own, which a node gives and none reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub graph: Graph<Op>,
    /// By tensor. An input's holds all codes of its width.
    pub formats: Vec<Format>,
    /// By tensor: the float model's tensor that it stands for, if there is one.
    pub float_tensors: Vec<Option<Counterpart>>,
    /// By input and channel: what the codes mean, in place of the format's scale and zero point. Either list may be
    /// empty.
    #[serde(default)]
    pub input_units: Vec<Vec<Unit>>,
    /// The same for the outputs.
    #[serde(default)]
    pub output_units: Vec<Vec<Unit>>,
}

/// The float tensor that a tensor of codes stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counterpart {
    pub tensor: Tensor,
    /// What each channel's real value is multiplied by to give the float one. Empty unless the channels were equalised.
    pub gains: Vec<f32>,
}

/// `(sum * multiplier + offset) >> shift`, rounded down.
///
/// A multiplier that is a power of two costs no arithmetic in hardware; any other costs a cycle for each of its
/// bits, or a multiplier. Its magnitude is below 2^24, and `sum * multiplier + offset` stays within 62 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescale {
    pub multiplier: i32,
    pub offset: i64,
    pub shift: u32,
    /// If the bits that the shift drops amount to less than this, the sum lies on the edge between two codes.
    /// Zero where no sum does, and one where the multiplier is exact.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub edge: i64,
}

fn is_zero(value: &i64) -> bool {
    *value == 0
}

impl Rescale {
    /// One with no sums on an edge.
    pub const fn new(multiplier: i32, offset: i64, shift: u32) -> Self {
        Self { multiplier, offset, shift, edge: 0 }
    }
}

/// Makes a rescale round as a model's own quantiser does. The rescale's offset holds the rounding's bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    pub rounding: Rounding,
    /// The code that counts as zero.
    pub zero_point: i32,
}

/// Turns sums into codes: rescale, correct the rounding, saturate, then look up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requantise {
    /// One for all elements, or one for each channel, or with `by_pixel` one for each pixel.
    pub rescales: Vec<Rescale>,
    pub by_pixel: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correction: Option<Correction>,
    pub low: i32,
    pub high: i32,
    /// The output for each saturated value from `low` to `high`.
    pub table: Option<Vec<i32>>,
}

impl Requantise {
    pub fn apply(&self, sum: i64, pixel: usize, channel: usize) -> i32 {
        let rescale = self.rescales[if self.by_pixel { pixel } else { channel } % self.rescales.len()];
        let code = self.code(sum * i64::from(rescale.multiplier) + rescale.offset, rescale);
        self.table.as_ref().map_or(code, |table| table[(code - self.low) as usize])
    }

    /// Shifts, corrects and saturates a sum that is multiplied and offset.
    #[inline(always)]
    pub(crate) fn code(&self, scaled: i64, Rescale { shift, edge, .. }: Rescale) -> i32 {
        let floor = scaled >> shift;
        let correction = self.correction.map_or(0, |Correction { rounding, zero_point }| {
            rounding.correction(floor - i64::from(zero_point), scaled - (floor << shift) < edge)
        });
        (floor + correction).max(self.low.into()).min(self.high.into()) as i32
    }
}

impl Model {
    /// A model with one input, and no layers yet.
    pub fn new(input: Shape, format: Format) -> Self {
        Self::of(Graph::new(input), vec![format])
    }

    /// A model that stands for no float model. `formats` go by tensor.
    pub fn of(graph: Graph<Op>, formats: Vec<Format>) -> Self {
        let float_tensors = vec![None; formats.len()];
        Self { graph, formats, float_tensors, input_units: Vec::new(), output_units: Vec::new() }
    }

    /// Appends a node that stands for no float tensor, and returns its output.
    pub fn push(&mut self, name: impl Into<String>, inputs: &[Tensor], shape: Shape, op: Op, format: Format) -> Tensor {
        self.formats.push(format);
        self.float_tensors.push(None);
        self.graph.push(name, inputs, shape, op)
    }

    /// The integer reference: every tensor of one frame, the inputs first.
    pub fn reference(&self, frame: &[i32]) -> Vec<Vec<i32>> {
        self.graph.trace(frame, |node, inputs| self.evaluate(node, inputs))
    }

    /// One node's output for one frame.
    pub fn evaluate(&self, node: &Node<Op>, inputs: &[&[i32]]) -> Vec<i32> {
        let sums = node.op.operator().evaluate(inputs, [self.graph.shape(node.inputs[0]), node.shape]);
        let (requantise, channels) = (node.op.requantise(), node.shape.channels);
        let code = |(at, sum)| requantise.map_or(sum as i32, |rule| rule.apply(sum, at / channels, at % channels));
        sums.into_iter().enumerate().map(code).collect()
    }

    /// What the code of a tensor's `element` means in the float model.
    pub fn real(&self, tensor: Tensor, element: usize, code: i32) -> f32 {
        if self.graph.node(tensor).is_none() {
            return self.input(tensor.index()).real(element, code);
        } else if let Some(port) = self.graph.output_tensors().position(|output| output == tensor) {
            return self.output(port).real(element, code);
        }
        let gains = self.float_tensors[tensor].as_ref().map_or(&[][..], |counterpart| &counterpart.gains);
        self.formats[tensor].real(code) * element.checked_rem(gains.len()).map_or(1.0, |channel| gains[channel])
    }

    /// Multiply-accumulates in one frame, padded taps included.
    pub fn macs_per_frame(&self) -> u64 {
        self.graph.nodes.iter().map(|node| (node.op.weights().len() * node.shape.pixels()) as u64).sum()
    }
}
