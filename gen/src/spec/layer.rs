//! The entries of a spec's `layers`. Options take Keras's defaults.

use super::file::{LayerHardware, LayerPrecision};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Layer", transform = allow_bare_names)]
pub enum LayerEntry {
    /// A two-dimensional convolution.
    Conv(Conv),
    /// A convolution that filters each channel by itself.
    DepthwiseConv(DepthwiseConv),
    /// A fully connected layer, which flattens its input.
    Dense(Dense),
    MaxPool(Pool),
    /// Padding is left out of the mean.
    #[serde(alias = "avg_pool")]
    AveragePool(Pool),
    /// Each channel's largest value.
    GlobalMaxPool(Named),
    /// Each channel's mean.
    #[serde(alias = "global_avg_pool")]
    GlobalAveragePool(Named),
    /// Batch normalisation, folded away for the hardware.
    BatchNorm(Named),
    /// Acts only in training.
    Dropout(Dropout),
    Activation(Activation),
    /// Optional: a dense layer flattens by itself.
    Flatten(NoOptions),
    /// Adds the output of some layers to their input.
    Residual(Residual),
    /// Joins the channels of some layers' output and of their input, as in a U-Net.
    #[serde(alias = "concatenate")]
    Concat(Residual),
    /// Repeats each pixel.
    #[serde(alias = "up_sampling")]
    Upsample(Enlarge),
    /// Spreads each pixel's channels over a block of pixels, in TensorFlow's order.
    DepthToSpace(Enlarge),
}

fn allow_bare_names(schema: &mut schemars::Schema) {
    let names = [
        "max_pool",
        "average_pool",
        "global_max_pool",
        "global_average_pool",
        "batch_norm",
        "flatten",
        "upsample",
        "depth_to_space",
    ];
    if let Some(serde_json::Value::Array(forms)) = schema.get_mut("oneOf") {
        forms.push(serde_json::json!({"description": "A layer with its default options.", "enum": names}));
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub name: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoOptions {}

/// Declares a layer with weights: its own options, then those that all such layers share.
macro_rules! weighted {
    ($layer:ident { $($own:tt)* }) => {
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $layer {
            $($own)*
            /// The layer's name in reports and in the Verilog.
            name: Option<String>,
            /// Batch normalisation before the activation.
            #[serde(default)]
            batch_norm: bool,
            activation: Option<Activation>,
            /// Bit widths for this layer alone.
            precision: Option<LayerPrecision>,
            /// Fixes this layer's share of the multipliers.
            hardware: Option<LayerHardware>,
        }

        impl $layer {
            pub fn shared(&self) -> Shared<'_> {
                let Self { name, batch_norm, activation, precision, hardware, .. } = self;
                Shared { name, batch_norm: *batch_norm, activation: *activation, precision: *precision, hardware: *hardware }
            }
        }
    };
}

pub struct Shared<'a> {
    pub name: &'a Option<String>,
    pub batch_norm: bool,
    pub activation: Option<Activation>,
    pub precision: Option<LayerPrecision>,
    pub hardware: Option<LayerHardware>,
}

weighted!(Conv {
    pub filters: usize,
    #[serde(alias = "kernel_size")]
    pub kernel: Pair,
    #[serde(alias = "strides")]
    pub stride: Option<Pair>,
    pub dilation: Option<Pair>,
    #[serde(default)]
    pub padding: Padding,
});

weighted!(DepthwiseConv {
    #[serde(alias = "kernel_size")]
    pub kernel: Pair,
    /// Filters for each input channel; 1 by default.
    pub depth_multiplier: Option<usize>,
    #[serde(alias = "strides")]
    pub stride: Option<Pair>,
    pub dilation: Option<Pair>,
    #[serde(default)]
    pub padding: Padding,
});

weighted!(Dense {
    pub units: usize,
});

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// 2 by default.
    #[serde(alias = "pool_size")]
    pub size: Option<Pair>,
    /// The size by default.
    #[serde(alias = "strides")]
    pub stride: Option<Pair>,
    #[serde(default)]
    pub padding: Padding,
    pub name: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Enlarge {
    /// The factor by which the height and the width grow; 2 by default.
    #[serde(alias = "block_size")]
    pub size: Option<Pair>,
    pub name: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dropout {
    /// The share of values that are dropped, from 0 to below 1.
    pub rate: f32,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Residual {
    pub layers: Vec<LayerEntry>,
    /// Layers on the skip path, which bring it to the shape of the main one.
    #[serde(default)]
    pub shortcut: Vec<LayerEntry>,
    /// Applied to the result.
    pub activation: Option<Activation>,
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    #[serde(alias = "none")]
    Linear,
    Relu,
    Relu6,
    /// With a slope of 0.2 below zero.
    LeakyRelu,
    Sigmoid,
    Tanh,
    /// Only at the end, where the loss applies it. The hardware gives its inputs.
    Softmax,
}

/// One number for both axes, or `[rows, columns]`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a whole number, or [rows, columns]")]
pub enum Pair {
    Both(usize),
    Each([usize; 2]),
}

impl Pair {
    pub fn each(self) -> [usize; 2] {
        match self {
            Self::Both(both) => [both; 2],
            Self::Each(each) => each,
        }
    }
}

/// `valid`, `same`, zeros on every side, `[rows, columns]`, or `[[top, bottom], [left, right]]`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected valid, same, a whole number, [rows, columns] or [[top, bottom], [left, right]]"
)]
pub enum Padding {
    Rule(PaddingRule),
    Even(Pair),
    Sides([[usize; 2]; 2]),
}

impl Default for Padding {
    fn default() -> Self {
        Self::Rule(PaddingRule::Valid)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PaddingRule {
    Valid,
    Same,
}
