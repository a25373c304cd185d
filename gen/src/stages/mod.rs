//! The commands' work on a build folder. Each stage loads what earlier ones stored, calls the library, and stores the
//! result. It runs only if its inputs or its files have changed.

mod hardware;
mod model;
mod predict;
mod rtl;
mod simulation;
mod synthesis;

pub use hardware::{load_design, use_hardware_from};
pub use model::StoredModels;
pub use predict::{Predictor, predict};
pub use simulation::{SimOptions, Waveform, simulate};
pub use synthesis::{SynthOptions, synthesise};

use crate::error::{At, Error, Result};
use crate::folder::{self, Folder, Inputs, Stage};
use crate::progress::Progress;
use crate::report::Report;
use crate::spec::Spec;
use std::path::Path;

/// How far a build goes.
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
    MAIN_FILES.iter().try_for_each(|file| folder.check_free(Path::new(file)))?;
    let (inputs, checkpoint) = (crate::model::inputs(spec), folder.scratch("checkpoint"));
    let fresh = folder.is_fresh(Stage::Model, &inputs);
    // Weights that are already trained do not change what fits.
    if goal != Goal::Weights && !(fresh && hardware::is_fresh(&folder, &spec.hardware)) {
        crate::hardware::check_before_training(spec, progress)?;
    }
    if fresh {
        progress.note("The weights are up to date");
    } else {
        folder.run(Stage::Model, &inputs, |_, out| {
            let scored = crate::model::make(spec, Some(&checkpoint), progress)?;
            model::store(&scored, out).map(|()| scored.summary)
        })?;
    }
    let outcome = match goal {
        Goal::Weights => Ok(()),
        Goal::Hardware { frames } => hardware::refresh(&mut folder, &spec.hardware, progress)
            .and_then(|()| simulation::refresh(&mut folder, frames, progress)),
    };
    // A failure leaves an earlier build as it was. If there is none, the stages that did run are kept.
    let outcome = if folder.has_committed(Stage::Model) { Ok(outcome?) } else { outcome };
    let report = report_and_commit(&mut folder, progress);
    if report.is_ok() && !fresh {
        std::fs::remove_file(checkpoint).ok();
    }
    outcome.and(report)
}

fn report_and_commit(folder: &mut Folder, progress: &dyn Progress) -> Result<Report> {
    let report = Report::new(
        folder.required(Stage::Model)?,
        folder.result(Stage::Hardware)?,
        folder.result(Stage::Simulation)?,
        folder.result(Stage::Synthesis)?,
    );
    folder.run(Stage::Report, "", |folder, out| {
        folder::write(&out.join("report.json"), report.json())?;
        folder::write(&out.join("report.html"), report.html(&figures(folder)?))
    })?;
    folder::mention_edited(&folder.commit()?, progress);
    Ok(report)
}

/// The path and the text of each figure that is still there.
fn figures(folder: &Folder) -> Result<Vec<(String, String)>> {
    let mut figures = Vec::new();
    for stage in [Stage::Model, Stage::Hardware] {
        for file in folder.files(stage).filter(|file| file.extension().is_some_and(|kind| kind == "svg")) {
            let path = folder.path(stage, file);
            if path.exists() {
                figures.push((file.display().to_string(), std::fs::read_to_string(&path).at(&path)?));
            }
        }
    }
    Ok(figures)
}

/// Fails if these files and folders are no longer what their stages wrote.
fn check_unaltered(folder: &Folder, files: &[(Stage, &str)]) -> Result<()> {
    files.iter().find_map(|&(stage, within)| folder.altered(stage, within)).map_or(Ok(()), |file| {
        Err(Error::check_failed(format!("{} differs from what the build wrote", folder.root().join(file).display()))
            .help("the results would not apply to that file; `systole build` restores it"))
    })
}
