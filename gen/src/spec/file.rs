//! A spec as it is written. The JSON Schema comes from these types, and their comments are its descriptions.

use super::layer::LayerEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use sw::data::Source;
use sw::onnx::Size;
use sw::sensor::Sensor;
use sw::train::Recipe;

/// A network, its data, and the hardware to build for it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Systole spec")]
pub struct File {
    /// Names the top module, NAME_top. By default, the file's own name.
    pub name: Option<String>,
    pub input: Option<Input>,
    /// The optoelectronic front end, before the layers.
    pub sensor: Option<Sensor>,
    pub data: Option<Source>,
    /// The network to train.
    pub layers: Option<Vec<LayerEntry>>,
    /// A trained ONNX, QONNX or TensorFlow Lite model, in place of `layers`.
    pub model: Option<PathBuf>,
    /// Computes a final softmax in the hardware. By default it is left out, and the outputs are its inputs.
    pub keep_softmax: Option<bool>,
    pub training: Option<Recipe>,
    pub precision: Option<Precision>,
    pub hardware: Option<HardwareSettings>,
}

/// With `layers`, the shape of a frame. With `model`, how data values become the model's inputs.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub height: Option<usize>,
    pub width: Option<usize>,
    /// 1 by default.
    pub channels: Option<usize>,
    /// The model takes `value * scale + offset`. One number, or one for each channel.
    pub scale: Option<ByChannel>,
    pub offset: Option<ByChannel>,
    /// Calibrates a model on random values from `[low, high]`, when there is no data.
    pub range: Option<[f32; 2]>,
    /// Sets a model's free height and width, or its length, or replaces fixed ones.
    pub size: Option<Size>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or a list with one for each channel")]
pub enum ByChannel {
    All(f32),
    Each(Vec<f32>),
}

impl From<ByChannel> for Vec<f32> {
    fn from(values: ByChannel) -> Self {
        match values {
            ByChannel::All(value) => vec![value],
            ByChannel::Each(values) => values,
        }
    }
}

/// Bit widths. One that is not set starts at 8, and grows if fixed point needs it to.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Precision {
    pub input: Option<u32>,
    pub weights: Option<u32>,
    /// Of the values between layers.
    pub activations: Option<u32>,
    /// The share of each layer's weights that training prunes, from 0 to 0.99.
    pub sparsity: Option<f32>,
    /// Overrides, by layer name.
    #[serde(default)]
    pub layers: BTreeMap<String, LayerPrecision>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LayerPrecision {
    pub weights: Option<u32>,
    /// Of the layer's output.
    pub activations: Option<u32>,
    /// The share of the layer's weights that training prunes.
    pub sparsity: Option<f32>,
}

/// How large the design may be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Hardware")]
pub struct HardwareSettings {
    /// The most multipliers that the design may have. 64 if nothing else sets its size.
    pub multipliers: Option<usize>,
    /// A chip, such as ecp5-25k: the fastest design that fits it.
    pub target: Option<String>,
    /// Another chip, in place of `target`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chip: Option<super::hardware::Chip>,
    /// A board, such as icebreaker: sets the target, takes the clock from its PLL, and leaves room for the UART bridge.
    pub board: Option<String>,
    /// A frame rate: the smallest design that reaches it at `clock_mhz`.
    #[serde(alias = "fps")]
    pub frames_per_second: Option<f64>,
    /// From a frame's first input to its last output: the smallest design that is that quick.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ns: Option<f64>,
    /// Sets the depth of the pipelines, and `synth` fails if it is missed.
    pub clock_mhz: Option<f64>,
    /// The share of the chip that the design may take, from 0 to 1.
    pub max_utilisation: Option<f64>,
    /// The share of the chip's logic that convolutions may take as adder graphs: 0.2, unless a speed is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_adder_graphs: Option<f64>,
    pub output: Option<OutputKind>,
    /// With `output: pixels`, the values of black and white. By default [0, 1], [-1, 1] or [0, 255], as the outputs suggest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pixel_range: Option<[f32; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<StreamKind>,
    /// A video source that the design must never hold back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video_timing: Option<super::video::VideoTiming>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<WeightKind>,
    /// The earlier design that these weights are for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub host: Option<Box<crate::loadable::Host>>,
    /// The bits of `tdata`, by port: s_axis, m_axis, w_axis and so on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ports: BTreeMap<String, usize>,
    /// Overrides, by layer name.
    #[serde(default)]
    pub layers: BTreeMap<String, LayerHardware>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Output")]
pub enum OutputKind {
    /// The last layer's values.
    Scores,
    /// The index of the highest score.
    Class,
    /// Images as plain bytes, from 0 for black to 255 for white.
    Pixels,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Weights")]
pub enum WeightKind {
    /// Part of the Verilog.
    Fixed,
    /// Sent to `w_axis` at run time. The Verilog then suits any training of the network.
    Loadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Stream")]
pub enum StreamKind {
    /// `tlast` ends each frame.
    Frame,
    /// AXI4-Stream video: on a port that carries images, `tuser` starts each frame and `tlast` ends each line.
    Video,
    /// Frames are consecutive pieces of one signal, and causal layers keep their history until reset.
    Continuous,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LayerHardware {
    pub multipliers: usize,
}
