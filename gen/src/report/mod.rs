//! What a build found: `report.json` for scripts, `report.html` for people, and tables for the terminal.

pub(crate) mod cost;
mod html;
pub(crate) mod numbers;
mod text;

pub use numbers::percent;
pub use text::{plan_table, saturation, score, summary, synthesis_table, table};

use crate::hardware::Hardware;
use crate::model::{Costs, Data, Fidelity, Regression, Streams, Summary, Training};
use crate::simulation::Simulation;
use crate::synth::Synthesis;
use serde::Serialize;
use std::path::Path;
use sw::quantise::LayerError;

const FORMAT: u32 = 1;

/// The contents of `report.json`.
#[derive(Debug, Serialize)]
pub struct Report {
    pub format: u32,
    pub name: String,
    pub top: Option<String>,
    #[serde(flatten)]
    pub streams: Streams,
    /// If they are loadable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<crate::loadable::Weights>,
    pub classes: Vec<String>,
    pub accuracy: Accuracy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regression: Option<Regression>,
    pub fidelity: Option<Fidelity>,
    pub softmax_left_out: bool,
    pub warnings: Vec<String>,
    pub data: Data,
    pub cost: Option<Costs>,
    pub hardware: Option<Hardware>,
    pub simulation: Option<Simulation>,
    pub synthesis: Option<Synthesis>,
    pub quantisation: Vec<LayerError>,
    pub training: Option<Training>,
}

/// `float` and `fixed` are on the whole test set, and `hardware` on the simulated frames. Each needs labels.
#[derive(Debug, Serialize)]
pub struct Accuracy {
    pub float: Option<f64>,
    pub fixed: Option<f64>,
    pub hardware: Option<f64>,
}

impl Report {
    /// Gathers the results of the stages that have run.
    pub fn new(
        summary: Summary,
        mut hardware: Option<Hardware>,
        simulation: Option<Simulation>,
        synthesis: Option<Synthesis>,
    ) -> Self {
        let Summary {
            name,
            streams,
            classes,
            data,
            accuracy,
            regression,
            training,
            quantisation,
            fidelity,
            softmax_left_out,
            warnings,
            cost,
            ..
        } = summary;
        if let (Some(hardware), Some(latency)) = (&mut hardware, simulation.as_ref().and_then(|it| it.latency_cycles)) {
            hardware.latency_cycles = latency;
        }
        Self {
            format: FORMAT,
            name,
            top: hardware.as_ref().map(|hardware| hardware.top.clone()),
            streams: hardware.as_ref().map_or(streams, |hardware| hardware.streams.clone()),
            weights: hardware.as_ref().and_then(|hardware| hardware.weights),
            classes,
            accuracy: Accuracy {
                float: accuracy.map(|accuracy| accuracy.float),
                fixed: accuracy.map(|accuracy| accuracy.fixed),
                hardware: simulation.as_ref().and_then(|simulation| simulation.accuracy),
            },
            regression,
            fidelity,
            softmax_left_out,
            warnings,
            data,
            cost,
            simulation: hardware.as_ref().map(|_| simulation.unwrap_or_default()),
            hardware,
            synthesis,
            quantisation,
            training,
        }
    }

    /// The text of `report.json`.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only text for keys") + "\n"
    }

    /// The text of `report.html`, with the figures that are among a build's `files` inside it.
    pub fn html(&self, files: &[(String, String)]) -> String {
        let figures = files.iter().filter_map(|(path, text)| {
            Some((Path::new(path).file_name()?.to_str()?.strip_suffix(".svg")?, text.as_str()))
        });
        html::page(self, &figures.collect())
    }
}
