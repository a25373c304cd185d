//! What a build found: `report.json` for scripts, `report.html` for people, and tables for the terminal.

pub(crate) mod cost;
mod html;
mod numbers;
mod text;

pub use numbers::percent;
pub use text::{plan_table, saturation, summary, synthesis_table, table};

use crate::build::{Hardware, Simulation};
use crate::error::{At, Error, Result};
use crate::folder::{self, Folder, Stage};
use crate::model::{Costs, Data, Fidelity, Port, Summary, Training};
use crate::synth::Synthesis;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;
use sw::quantise::LayerError;

const FORMAT: u32 = 1;

/// The contents of `report.json`.
#[derive(Debug, Serialize)]
pub struct Report {
    pub format: u32,
    pub name: String,
    pub top: Option<String>,
    pub input: Port,
    pub output: Port,
    pub classes: Vec<String>,
    pub accuracy: Accuracy,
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
    /// Gathers the results of the folder's stages.
    pub fn of(folder: &Folder) -> Result<Self> {
        let Summary {
            name,
            input,
            output,
            classes,
            data,
            accuracy,
            training,
            quantisation,
            fidelity,
            softmax_left_out,
            warnings,
            cost,
            ..
        } = folder.required(Stage::Model)?;
        let mut hardware: Option<Hardware> = folder.result(Stage::Hardware)?;
        let simulation = folder.result::<Simulation>(Stage::Simulation)?;
        if let (Some(hardware), Some(latency)) = (&mut hardware, simulation.as_ref().and_then(|it| it.latency_cycles)) {
            hardware.latency_cycles = latency;
        }
        let (input, output) = hardware.as_ref().map_or((input, output), |it| (it.input.clone(), it.output.clone()));
        Ok(Self {
            format: FORMAT,
            name,
            top: hardware.as_ref().map(|hardware| hardware.top.clone()),
            input,
            output,
            classes,
            accuracy: Accuracy {
                float: accuracy.map(|accuracy| accuracy.float),
                fixed: accuracy.map(|accuracy| accuracy.fixed),
                hardware: simulation.as_ref().and_then(|simulation| simulation.accuracy),
            },
            fidelity,
            softmax_left_out,
            warnings,
            data,
            cost,
            simulation: hardware.as_ref().map(|_| simulation.unwrap_or_default()),
            hardware,
            synthesis: folder.result(Stage::Synthesis)?,
            quantisation,
            training,
        })
    }

    /// Writes both reports under `out`, with the folder's figures inside the page.
    pub fn write(&self, folder: &Folder, out: &Path) -> Result<()> {
        let mut figures = BTreeMap::new();
        for stage in [Stage::Model, Stage::Hardware] {
            for file in folder.files(stage).filter(|file| file.extension().is_some_and(|kind| kind == "svg")) {
                let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let path = folder.path(stage, file);
                if path.exists() {
                    figures.insert(stem, std::fs::read_to_string(&path).at(&path)?);
                }
            }
        }
        folder::write(&out.join("report.json"), serde_json::to_string_pretty(self).map_err(Error::failed)? + "\n")?;
        folder::write(&out.join("report.html"), html::page(self, &figures))
    }
}
