//! The simulation stage.

use super::{StoredModels, load_design, report_and_commit, rtl};
use crate::error::{At, Result};
use crate::folder::{Folder, Inputs, OutputFile, Stage};
use crate::progress::Progress;
use crate::report::Report;
use crate::simulation::{self, Simulation, Stimulus};
use hw::design::Design;
use std::borrow::Cow;
use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::path::{Path, PathBuf};
use sw::data::Frames;

/// The options of `systole sim`.
#[derive(Clone, Debug, Default)]
pub struct SimOptions {
    pub frames: Option<usize>,
    /// In place of the build's test set.
    pub data: Option<PathBuf>,
    pub stalls: bool,
    pub waveform: Option<Waveform>,
}

#[derive(Clone, Debug)]
pub struct Waveform {
    pub path: PathBuf,
    pub cycles: Range<u64>,
}

/// Simulates a build again. Its report is updated even if there are mismatches.
pub fn simulate(root: &Path, options: &SimOptions, progress: &dyn Progress) -> Result<Report> {
    let mut folder = Folder::update(root)?;
    let inputs = options.data.as_deref().map(Inputs::frames).unwrap_or_default();
    inputs.check_folder(root, &Stage::BUILD[1..])?;
    let vcd = options.waveform.as_ref().map(|waveform| inputs.output(&waveform.path, root)).transpose()?;
    rtl::check(&folder)?;
    let design = rtl::design(&mut folder, progress)?;
    let simulation =
        folder.run(Stage::Simulation, "by hand", |folder, out| run(folder, &design, options, vcd, out, progress))?;
    let report = report_and_commit(&mut folder, progress)?;
    simulation.check().map(|()| report)
}

pub fn refresh(folder: &mut Folder, frames: Option<usize>, progress: &dyn Progress) -> Result<()> {
    let inputs = format!("{frames:?}");
    if frames == Some(0) {
        return Ok(());
    }
    if folder.is_fresh(Stage::Simulation, &inputs) {
        progress.note("The simulation is up to date");
        return folder.required::<Simulation>(Stage::Simulation)?.check();
    }
    let (design, options) = (load_design(folder)?, SimOptions { frames, ..SimOptions::default() });
    folder.run(Stage::Simulation, &inputs, |folder, out| run(folder, &design, &options, None, out, progress))?.check()
}

fn run(
    folder: &Folder,
    design: &Design,
    SimOptions { frames, data, stalls, waveform }: &SimOptions,
    vcd: Option<OutputFile>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<Simulation> {
    let (stored, hardware) = (StoredModels::load(folder)?, folder.required(Stage::Hardware)?);
    let stimulus = match data {
        Some(path) => Stimulus::read(stored.models(), Frames::File(path))?,
        None => Stimulus::test_set(Cow::Owned(stored.test_set(folder)?)),
    };
    let options = simulation::Options { frames: *frames, stalls: *stalls, scratch: Some(out) };
    let mut simulated = simulation::run(stored.models(), &hardware, design, stimulus, options, progress)?;
    if let Some((vcd, Waveform { cycles, .. })) = vcd.zip(waveform.as_ref()) {
        progress.start("Waveform", 0);
        vcd.write(|file| simulated.write_waveform(cycles.clone(), file))?;
    }
    let path = out.join("vectors.npz");
    File::create(&path).and_then(|file| simulated.write_vectors(BufWriter::new(file))).at(&path)?;
    Ok(simulated.result)
}
