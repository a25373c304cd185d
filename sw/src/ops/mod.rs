//! The operators. Each has a module of its own with its shapes, its float and integer references, its lowering to
//! fixed point, its form in ONNX, and its tests. This file lists them, and says what each must supply.

pub(crate) mod add;
mod arg_max;
mod average_pool;
pub(crate) mod conv;
mod curve;
mod interpolate;
mod layout;
mod max_pool;
mod mul;
mod pointwise;
mod recurrent;
mod resize;
mod softmax;

pub use add::Sum;
pub use arg_max::{ArgMax, FixedArgMax};
pub use average_pool::{AveragePool, SumPool};
pub use conv::{Conv, Dense, Filters, FixedConv, FixedDense};
pub use curve::{Curve, Function};
pub use interpolate::{FixedInterpolate, Interpolate};
pub(crate) use layout::interleave;
pub use layout::{Gather, Layout};
pub use max_pool::{FixedMaxPool, MaxPool, Pad};
pub use mul::{FixedPrelu, Prelu, Product};
pub use pointwise::{Activation, Affine, Bipolar};
pub use recurrent::{Cell, FixedRecurrent, Recurrent, Tanh};
pub use resize::Resize;
pub use softmax::FixedSoftmax;

use crate::fixed::{Format, Quantiser, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer};
use crate::quantise::fuse::Step;
use crate::quantise::lower::{Lowering, View};
use crate::validate::Check;
use crate::window::Window;
use serde::{Deserialize, Serialize};

/// An operator in real numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Float {
    Conv(Conv),
    Dense(Dense),
    MaxPool(MaxPool),
    Pad(Pad),
    AveragePool(AveragePool),
    Affine(Affine),
    Activation(Activation),
    /// Rounds and saturates. Fixed point keeps this format.
    Quantise(Quantiser),
    Bipolar(Bipolar),
    /// The sum of two tensors of one shape.
    Add,
    Layout(Layout),
    Resize(Resize),
    Curve(Curve),
    Function(Function),
    /// The product of two tensors of one shape.
    Mul,
    Prelu(Prelu),
    Interpolate(Interpolate),
    /// Over each pixel's channels.
    Softmax,
    ArgMax(ArgMax),
    Recurrent(Recurrent),
}

/// An operator in integers. Sums are exact and are taken over raw codes: zero points and biases are part of
/// [`Rescale::offset`](crate::fixed::Rescale).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fixed {
    Conv(FixedConv),
    Dense(FixedDense),
    MaxPool(FixedMaxPool),
    SumPool(SumPool),
    Sum(Sum),
    Layout(Layout),
    Resize(Resize),
    Product(Product),
    Prelu(FixedPrelu),
    Interpolate(FixedInterpolate),
    Softmax(FixedSoftmax),
    ArgMax(FixedArgMax),
    Recurrent(FixedRecurrent),
}

impl Float {
    pub(crate) fn operator(&self) -> &dyn Operator {
        match self {
            Self::Conv(op) => op,
            Self::Dense(op) => op,
            Self::MaxPool(op) => op,
            Self::Pad(op) => op,
            Self::AveragePool(op) => op,
            Self::Affine(op) => op,
            Self::Activation(op) => op,
            Self::Quantise(op) => op,
            Self::Bipolar(op) => op,
            Self::Add => &add::Add,
            Self::Layout(op) => op,
            Self::Resize(op) => op,
            Self::Curve(op) => op,
            Self::Function(op) => op,
            Self::Mul => &mul::Mul,
            Self::Prelu(op) => op,
            Self::Interpolate(op) => op,
            Self::Softmax => &softmax::Softmax,
            Self::ArgMax(op) => op,
            Self::Recurrent(op) => op,
        }
    }

    pub fn filters(&self) -> Option<&Filters> {
        self.operator().filters().map(|(filters, _)| filters)
    }

    pub fn window(&self) -> Option<Window> {
        self.operator().window()
    }
}

impl Fixed {
    pub(crate) fn operator(&self) -> &dyn FixedOperator {
        match self {
            Self::Conv(op) => op,
            Self::Dense(op) => op,
            Self::MaxPool(op) => op,
            Self::SumPool(op) => op,
            Self::Sum(op) => op,
            Self::Layout(op) => op,
            Self::Resize(op) => op,
            Self::Product(op) => op,
            Self::Prelu(op) => op,
            Self::Interpolate(op) => op,
            Self::Softmax(op) => op,
            Self::ArgMax(op) => op,
            Self::Recurrent(op) => op,
        }
    }

    /// `None` if it only moves codes. Its inputs then have its output's format.
    pub fn requantise(&self) -> Option<&Requantise> {
        self.operator().requantise()
    }

    pub fn weights(&self) -> &[i16] {
        self.operator().weights()
    }

    /// Its window, and the code that any padding holds.
    pub fn window(&self) -> Option<(Window, i32)> {
        self.operator().window()
    }
}

/// The shape of an operator's first input, and that of its output.
pub(crate) type Shapes = [Shape; 2];

/// Gives one pixel of an operator's input, drawn at random.
pub(crate) type Draw<'a, 'b> = &'b mut dyn FnMut() -> &'a [f32];

/// What a float operator must supply. The first four methods are enough for a correct build; the others let the
/// layers around it be cheaper.
pub(crate) trait Operator {
    /// Whether it can be evaluated and lowered on these shapes.
    fn check(&self, inputs: &[Shape], output: Shape) -> Check;

    /// The reference: plain loops over one frame.
    fn evaluate(&self, inputs: &[&[f32]], shapes: Shapes) -> Vec<f32>;

    /// Appends the fixed-point nodes for the stage that it heads, whose output is `tensor`.
    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View;

    /// Writes it as ONNX nodes.
    fn export(&self, writer: &mut Writer, inputs: &[Frames], output: Shape) -> Frames;

    /// Whether its output's codes are its inputs' codes.
    fn keeps_format(&self) -> bool {
        false
    }

    /// Whether each element's result depends on that element alone, so that it can join the layer before it.
    fn is_pointwise(&self) -> bool {
        false
    }

    /// Its function of one value, if it has the same one in every channel.
    fn step(&self) -> Option<Step<'_>> {
        None
    }

    /// Whether the pointwise `op` gives the same result before it as after it.
    fn commutes(&self, _op: &Float) -> bool {
        false
    }

    /// Whether each channel may have a scale of its own on the way through it.
    fn passes_scales(&self, _shapes: Shapes) -> bool {
        false
    }

    /// Itself with the padding of a layer before it, where that is exact.
    fn with_padding(&self, _pad: &Pad) -> Option<Float> {
        None
    }

    /// Whether its outputs are in its inputs' units, as those of a pool or a sum are.
    fn keeps_range(&self) -> bool {
        self.keeps_format() || self.is_pointwise()
    }

    /// Whether it pads its input with a value, which then needs a code.
    fn pads(&self) -> bool {
        self.window().is_some_and(Window::is_padded)
    }

    /// Whether its rescales may go by pixel, and so cannot go by channel.
    fn rescales_by_pixel(&self) -> bool {
        false
    }

    fn window(&self) -> Option<Window> {
        None
    }

    /// Its weights, and the number of groups that they read the channels in.
    fn filters(&self) -> Option<(&Filters, usize)> {
        None
    }

    /// A plausible pixel of its output, for planning with no data. `None` if its reference takes any list of pixels.
    fn sample(&self, _draw: Draw, _shapes: Shapes) -> Option<Vec<f32>> {
        None
    }
}

/// What a fixed-point operator must supply.
pub(crate) trait FixedOperator {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check;

    /// The reference: plain loops over one frame. It gives the sums, or with no [`Self::requantise`] the codes.
    fn evaluate(&self, inputs: &[&[i32]], shapes: Shapes) -> Vec<i64>;

    /// Writes the real values of those sums or codes as ONNX nodes.
    fn export(&self, layer: &mut FixedLayer) -> Frames;

    fn requantise(&self) -> Option<&Requantise> {
        None
    }

    /// The largest magnitude of a sum, for inputs of these formats.
    fn reach(&self, inputs: &[Format], _output: Shape) -> u64 {
        inputs.iter().map(Format::reach).sum()
    }

    fn weights(&self) -> &[i16] {
        &[]
    }

    fn window(&self) -> Option<(Window, i32)> {
        None
    }
}

/// The float reference of `op` on one frame, and what its lowering gives there, for the tests of each operator.
#[cfg(test)]
fn both_references(op: Float, inputs: usize, [input, output]: Shapes, frame: &[f32]) -> Vec<f32> {
    use crate::quantise::{Meaning, Precision, quantise};

    let named = |port: usize| crate::graph::Input { name: format!("x{port}"), shape: input };
    let mut float = crate::float::Model::with_inputs((0..inputs).map(named).collect());
    float.push("layer", &Vec::from_iter(float.input_tensors()), output, op);
    let data = crate::data::Dataset::unlabelled(float.frame(), frame.to_vec());
    let fixed = quantise(&float, &data, &Precision::uniform(14), &[Meaning::Values]).unwrap();
    let expected = float.output_of(&float.reference(frame));
    let found = fixed.decode(&fixed.graph.output_of(&fixed.reference(&fixed.encode(frame))));
    assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 0.02), "{found:?} for {expected:?}");
    expected
}
