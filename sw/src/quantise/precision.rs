//! Bit widths: those that the user set, and those that lowering took.

use super::Error;
use super::stages::Stages;
use crate::fixed::{Format, MAX_BITS, MAX_MULTIPLIER_BITS, PortCodes};
use crate::float;
use crate::graph::Tensor;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// Where a width that is not set starts.
pub const DEFAULT_BITS: u32 = 8;
/// Where [`Setting::Rescaling`] starts.
pub const RESCALING_BITS: u32 = 10;

/// The widths that are set. Whatever the model has already quantised keeps its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activations: Option<u32>,
    /// Exceptions, by the name of a float node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub layers: BTreeMap<String, LayerPrecision>,
    /// By input: the codes that its port must have, as for hardware that exists. Empty leaves them to calibration.
    #[serde(skip)]
    pub inputs: Vec<PortCodes>,
    /// By output: the format to take, where calibration is free to choose one.
    #[serde(skip)]
    pub outputs: Vec<Option<Format>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerPrecision {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activations: Option<u32>,
}

/// One width of a network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Input,
    /// Of the layer with this name.
    Weights(String),
    Activations(String),
    /// The bits to which a quantised model's own scales are followed. The user does not set it.
    Rescaling,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub setting: Setting,
    pub bits: u32,
}

/// A width as lowering finds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Width {
    pub setting: Setting,
    pub bits: u32,
    /// Whether the user set it.
    pub set: bool,
}

impl Setting {
    pub fn widest(&self) -> u32 {
        if *self == Self::Rescaling { MAX_MULTIPLIER_BITS - 2 } else { MAX_BITS }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.setting {
            Setting::Input => write!(f, "the input {}", self.bits),
            Setting::Weights(layer) => write!(f, "{layer}'s weights {}", self.bits),
            Setting::Activations(layer) => write!(f, "{layer}'s activations {}", self.bits),
            Setting::Rescaling => write!(f, "rescaling {}", self.bits),
        }
    }
}

impl Precision {
    /// Sets one width for the input, the weights and the activations.
    pub fn uniform(bits: u32) -> Self {
        Self { input: Some(bits), weights: Some(bits), activations: Some(bits), ..Self::default() }
    }

    /// These widths, with `changes` set too.
    pub fn with(&self, changes: &[Change]) -> Self {
        let mut precision = self.clone();
        for Change { setting, bits } in changes.iter().cloned() {
            match setting {
                Setting::Input => precision.input = Some(bits),
                Setting::Weights(layer) => precision.layers.entry(layer).or_default().weights = Some(bits),
                Setting::Activations(layer) => precision.layers.entry(layer).or_default().activations = Some(bits),
                Setting::Rescaling => {}
            }
        }
        precision
    }

    pub(super) fn check(&self, model: &float::Model) -> Result<(), Error> {
        if let Some(name) = self.layers.keys().find(|name| model.nodes.iter().all(|node| node.name != **name)) {
            let layers = model.nodes.iter().map(|node| node.name.clone()).collect();
            return Err(Error::UnknownLayer { name: name.clone(), layers });
        }
        let exceptions = self.layers.values().flat_map(|layer| [layer.weights, layer.activations]);
        let mut widths = [self.input, self.weights, self.activations].into_iter().chain(exceptions).flatten();
        widths.find(|bits| !(1..=MAX_BITS).contains(bits)).map_or(Ok(()), |bits| Err(Error::Bits(bits)))
    }

    /// Fails on the first setting that none of the `used` widths came from.
    pub(super) fn refuse_unused(&self, stages: &Stages, used: &[Width]) -> Result<(), Error> {
        let refuse = |key: String, reason| Err(Error::NoEffect { key: format!("precision.{key}"), reason });
        let is_used = |setting: Setting| used.iter().any(|width| width.setting == setting);
        for (name, layer) in &self.layers {
            let holds = |&tensor: &Tensor| stages.names(tensor).contains(&name.as_str());
            let tensor = stages.graph.tensors().find(holds).unwrap_or(Tensor::INPUT);
            let has_weights = stages.stage(tensor).is_some_and(|stage| stage.head.filters().is_some());
            if layer.weights.is_some() && !(stages.stage(tensor).is_some() && is_used(weights(stages, tensor))) {
                let reason =
                    if has_weights { "the model quantises those weights" } else { "that layer has no weights" };
                return refuse(format!("layers.{name}.weights"), reason);
            }
            if layer.activations.is_some() && !is_used(activations(stages, tensor)) {
                let reason = match (stages.is_final(tensor), stages.quantised) {
                    (true, _) => "that layer gives the output, whose width is fixed",
                    (_, true) => "the model quantises that layer's output",
                    _ => "that layer rounds nothing",
                };
                return refuse(format!("layers.{name}.activations"), reason);
            }
        }
        let any = |kind: fn(&Setting) -> bool| used.iter().any(|width| kind(&width.setting));
        let kinds = [
            ("input", self.input, is_used(Setting::Input)),
            ("weights", self.weights, any(|setting| matches!(setting, Setting::Weights(_)))),
            ("activations", self.activations, any(|setting| matches!(setting, Setting::Activations(_)))),
        ];
        match kinds.into_iter().find(|(_, set, used)| stages.quantised && set.is_some() && !used) {
            Some((key, ..)) => refuse(key.into(), "the model is quantised already, and keeps its own widths"),
            None => Ok(()),
        }
    }
}

fn weights(stages: &Stages, tensor: Tensor) -> Setting {
    Setting::Weights(stages.graph[tensor].name.clone())
}

/// Stages whose codes meet unchanged, as at a concatenation, share a width. The first that computes names it.
fn activations(stages: &Stages, tensor: Tensor) -> Setting {
    let mut sharers = stages.sharers(tensor).iter().filter_map(|&sharer| stages.graph.node(sharer));
    let computing = sharers.find(|node| !node.op.head().keeps_format());
    computing.map_or(Setting::Input, |node| Setting::Activations(node.name.clone()))
}

/// The widths for one lowering: the user's, with `changes` over them.
#[derive(Clone, Copy)]
pub struct Widths<'a> {
    pub stages: &'a Stages<'a>,
    pub precision: &'a Precision,
    pub changes: &'a [Change],
}

impl Widths<'_> {
    fn find(&self, setting: Setting, set: Option<u32>, default: u32) -> Width {
        let changed = self.changes.iter().find(|change| change.setting == setting).map(|change| change.bits);
        Width { setting, bits: changed.or(set).unwrap_or(default), set: set.is_some() }
    }

    fn by_layer(&self, tensors: &[Tensor], width: fn(&LayerPrecision) -> Option<u32>) -> Option<u32> {
        let names = tensors.iter().flat_map(|&tensor| self.stages.names(tensor));
        names.filter_map(|&name| width(self.precision.layers.get(name)?)).max()
    }

    pub fn input(&self) -> Width {
        self.find(Setting::Input, self.precision.input, DEFAULT_BITS)
    }

    pub fn rescaling(&self) -> Width {
        self.find(Setting::Rescaling, None, RESCALING_BITS)
    }

    pub fn weights(&self, tensor: Tensor) -> Width {
        let set = self.by_layer(&[tensor], |layer| layer.weights).or(self.precision.weights);
        self.find(weights(self.stages, tensor), set, DEFAULT_BITS)
    }

    pub fn activations(&self, tensor: Tensor) -> Width {
        let set = self.by_layer(self.stages.sharers(tensor), |layer| layer.activations).or(self.precision.activations);
        match activations(self.stages, tensor) {
            Setting::Input => self.input(),
            setting => self.find(setting, set, DEFAULT_BITS),
        }
    }
}
