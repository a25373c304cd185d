//! How far each fixed-point layer is from the float network.

use super::calibrate::{batch_frames, sample};
use crate::data::Dataset;
use crate::graph::Tensor;
use crate::{fixed, float, infer};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerError {
    pub name: String,
    /// The RMS difference from the float network over the float values' RMS, earlier layers' error included.
    /// None where the float network has no such tensor.
    pub relative_error: Option<f64>,
    /// The share of the float values that lie more than a step outside the layer's format.
    pub saturated: f64,
}

/// One entry for each fixed-point node, measured on up to 64 frames of `data`.
pub fn measure(float: &float::Model, fixed: &fixed::Model, data: &Dataset) -> Vec<LayerError> {
    let data = sample(data, batch_frames(float));
    let reals = infer::Float::new(float).tensors(&data, 0..data.frames());
    let codes = infer::Fixed::new(fixed).tensors(&data, 0..data.frames());
    let layer = |tensor: Tensor| {
        let (format, [mut noise, mut signal, mut outside]) = (fixed.formats[tensor], [0.0; 3]);
        let reals = fixed.float_tensors[tensor].as_ref().map_or(&[][..], |theirs| &reals[theirs.tensor]);
        let reader = fixed.graph.nodes.iter().find(|node| node.inputs.contains(&tensor));
        let pooled = reader.is_some_and(|node| matches!(node.op, fixed::Op::MaxPool(_)));
        for (at, (&code, &real)) in codes[tensor].iter().zip(reals).enumerate() {
            let [low, high] = [format.low - 1, format.high + 1].map(|end| fixed.real(tensor, at, end));
            // What a max-pool will discard is free to saturate.
            let real = if pooled { real.max(fixed.real(tensor, at, format.low)) } else { real };
            noise += f64::from(fixed.real(tensor, at, code) - real).powi(2);
            signal += f64::from(real).powi(2);
            outside += f64::from(real < low || real > high);
        }
        LayerError {
            name: fixed.graph[tensor].name.clone(),
            relative_error: (signal > 0.0).then(|| (noise / signal).sqrt()),
            saturated: outside / reals.len().max(1) as f64,
        }
    };
    Vec::from_iter(fixed.graph.layers().map(|(tensor, _)| tensor)).into_par_iter().map(layer).collect()
}
