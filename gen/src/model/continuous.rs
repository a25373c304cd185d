//! What `hardware.stream: continuous` changes in making a model.

use super::FloatNetwork;
use super::fixed_point::{self, Fidelity};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::spec::Spec;
use sw::data::Dataset;
use sw::quantise::Precision;
use sw::signal::{self, Network};
use sw::{fixed, float};

/// Calibration takes pieces of the signal that are this many times as long as the network's history.
const HISTORIES: f64 = 4.0;
const MOST_VALUES: usize = 1 << 22;

/// The model as it follows a signal, if the spec asks for that.
pub(super) fn turned(spec: &Spec, model: float::Model) -> Result<float::Model> {
    if !spec.hardware.is_continuous() {
        return Ok(model);
    }
    let help = "with `stream: continuous`, an output may depend only on the samples up to its own";
    signal::causal(&model).map_err(|error| Error::input(error).help(help))
}

pub(super) fn turn(spec: &Spec, mut network: FloatNetwork) -> Result<FloatNetwork> {
    network.float = turned(spec, network.float)?;
    for set in network.train.iter_mut().chain([&mut network.test]).filter(|_| network.float.continuous) {
        set.shape = network.float.frame();
        set.targets.iter_mut().for_each(|targets| targets.shape = network.float.output_frame());
    }
    Ok(network)
}

/// Calibrates and checks on frames so long that most of their outputs have their whole history.
pub(super) fn quantise(
    network: &FloatNetwork,
    precision: &Precision,
    progress: &dyn Progress,
) -> Result<(fixed::Model, Option<Fidelity>)> {
    let FloatNetwork { float, train, test, .. } = network;
    let largest = float.tensors().map(|tensor| float.shape(tensor).elements()).fold(1, usize::max);
    let most = train.as_ref().unwrap_or(test).frames().min(MOST_VALUES / largest).max(1);
    let times = ((HISTORIES * signal::history_frames(float)).ceil() as usize).clamp(1, most);
    let joined = |frames: &Dataset| signal::joined(float, frames, times);
    let long = FloatNetwork {
        float: float::Model { continuous: false, ..float.resized(times, 1) },
        train: train.as_ref().map(joined),
        test: joined(test),
        layouts: network.layouts.clone(),
        meanings: network.meanings.clone(),
        provenance: Default::default(),
        sensor: None,
        training: None,
        files: Vec::new(),
        validation: Vec::new(),
        ..*network
    };
    let (mut fixed, fidelity) = fixed_point::quantise(&long, precision, progress)?;
    fixed.graph.continuous = true;
    Ok((fixed.resized(1, times), fidelity))
}
