//! Joins the stages over a build folder. A stage runs only if its inputs or its files have changed.

mod hardware;
mod predict;
mod rtl;
mod simulation;
mod synthesis;
mod vectors;

pub(crate) use hardware::plan;
pub use hardware::{Hardware, foresee, load_design};
pub use predict::{Engine, Predicted, predict};
pub use simulation::{Simulation, Trial, Waveform, simulate};
pub use synthesis::{Chip, board_top, synthesise};

use crate::error::{Error, Result};
use crate::folder::{self, Folder, Inputs, Stage};
use crate::model;
use crate::progress::Progress;
use crate::report::Report;
use crate::spec::{Network, Spec};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Weights,
    /// With the number of frames to simulate, unless the default will do.
    Hardware {
        frames: Option<usize>,
    },
}

/// Checked before any work, so that a user's file in the way does not cost a training run.
const MAIN_FILES: [&str; 6] =
    [model::WEIGHTS, "model.onnx", "model_fixed.onnx", "vectors.npz", "report.json", "report.html"];

pub fn build(spec: &Spec, root: &Path, goal: Goal, progress: &dyn Progress) -> Result<Report> {
    Inputs::new(spec.files()).check_folder(root, &Stage::BUILD)?;
    let mut folder = Folder::create(root)?;
    MAIN_FILES.iter().try_for_each(|file| folder.claim(Path::new(file)))?;
    let (inputs, checkpoint) = (model::inputs(spec), folder.scratch("checkpoint"));
    let fresh = folder.is_fresh(Stage::Model, &inputs);
    if fresh {
        progress.note("The weights are up to date");
    } else {
        if goal != Goal::Weights && matches!(spec.network, Network::Layers(_)) {
            progress.start("Checking that the hardware can be built", 0);
            foresee(spec)?;
        }
        folder.run(Stage::Model, &inputs, |_, out| {
            let scored = model::make(spec, Some(&checkpoint), progress)?;
            scored.write(out).map(|()| scored.summary)
        })?;
    }
    let outcome = match goal {
        Goal::Weights => Ok(()),
        Goal::Hardware { frames } => hardware::refresh(&mut folder, &spec.hardware, progress)
            .and_then(|()| simulation::refresh(&mut folder, frames, progress)),
    };
    // With no earlier build to spare, the stages that ran before a failure are kept.
    let outcome = if folder.had(Stage::Model) { Ok(outcome?) } else { outcome };
    let report = commit(&mut folder, progress);
    if report.is_ok() && !fresh {
        std::fs::remove_file(checkpoint).ok();
    }
    outcome.and(report)
}

fn commit(folder: &mut Folder, progress: &dyn Progress) -> Result<Report> {
    let report = Report::of(folder)?;
    folder.run(Stage::Report, "", |folder, out| report.write(folder, out))?;
    folder::mention_edited(&folder.commit()?, progress);
    Ok(report)
}

/// Fails if these files and folders are no longer what their stages wrote.
fn check_unaltered(folder: &Folder, files: &[(Stage, &str)]) -> Result<()> {
    files.iter().find_map(|&(stage, within)| folder.altered(stage, within)).map_or(Ok(()), |file| {
        Err(Error::failed(format!("{} differs from what the build wrote", folder.root().join(file).display()))
            .help("results would not speak for that file; `systole build` restores it"))
    })
}
