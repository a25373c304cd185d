//! From a float model to a fixed-point one that gives its answers.
//!
//! The float nodes are fused into stages, run on calibration frames, and lowered in order. Wherever a scale is free
//! it is chosen so that the hardware rescales by a shift alone. [`fit`] then checks the result against the float
//! model, and widens what falls short.

pub(crate) mod calibrate;
mod check;
mod drift;
mod equalise;
pub(crate) mod exact;
pub(crate) mod format;
pub(crate) mod fuse;
mod hold_out;
mod input;
pub(crate) mod lower;
mod measure;
mod output;
mod precision;
pub(crate) mod rescale;
pub(crate) mod rounding;
mod saturation;
mod search;
mod stages;
mod synthetic;
pub(crate) mod target;

pub use calibrate::FarValue;
pub use check::{Check, Finding, Measure};
pub use hold_out::hold_out;
pub use input::{input_format, own_input_range, random_frames};
pub use measure::{LayerError, measure};
pub use output::Meaning;
pub use precision::{Change, DEFAULT_BITS, LayerPrecision, Precision, Setting};
pub use saturation::{OtherUnits, saturated};
pub use search::{Evidence, Fitted, fit};

use crate::data::Dataset;
use crate::fixed::{self, MAX_BITS};
use crate::float;
use crate::graph::Shape;
use crate::validate::Invalid;
use calibrate::Calibration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("precision: {0} bits is out of range; use 1 to {MAX_BITS}")]
    Bits(u32),
    #[error("precision: the network has no layer named `{name}`; its layers are {}", layers.join(", "))]
    UnknownLayer { name: String, layers: Vec<String> },
    #[error("{key} has no effect, because {reason}; remove it")]
    NoEffect { key: String, reason: &'static str },
    #[error("there are no frames to calibrate on")]
    NoFrames,
    #[error("the calibration frames are {data}, and the network takes {model}")]
    Shape { data: Shape, model: Shape },
    #[error("{layer}: calibration met the value {value:e}, which is too large; check the data and its scaling")]
    NotFinite { layer: String, value: f32 },
    #[error("no widths make fixed point follow the float model: at the widest, {finding}")]
    NoWidths { finding: Box<Finding>, far: Option<FarValue> },
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

/// Calibrates at the given widths, and checks nothing. `meanings` go by output. Equal arguments give equal models.
pub fn quantise(
    model: &float::Model,
    calibration: &Dataset,
    precision: &Precision,
    meanings: &[Meaning],
) -> Result<fixed::Model, Error> {
    Ok(Calibration::new(model, calibration, meanings)?.lower(precision, &[])?.model)
}

/// A model with the shapes and widths that calibration on inputs from `ranges` would give, and plausible scales. It
/// takes no data, and its cost does not grow with the size of a frame. Settings that have no effect are refused.
pub fn stand_in(model: &float::Model, ranges: &[[f32; 2]], precision: &Precision) -> Result<fixed::Model, Error> {
    let calibration = Calibration::synthetic(model, ranges)?;
    let lowered = calibration.lower(precision, &[])?;
    precision.refuse_unused(&calibration.stages, &lowered.widths).map(|()| lowered.model)
}
