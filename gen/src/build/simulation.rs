//! The simulation stage: the circuit against both references.

use super::hardware::{Hardware, load_design};
use super::{commit, rtl};
use crate::error::{At, Error, Result};
use crate::folder::{Folder, Inputs, Output, Stage};
use crate::model::{self, Summary};
use crate::progress::Progress;
use crate::report::Report;
use hw::design::Design;
use hw::sim::{Activity, Bench, FifoPeak};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use sw::data::{Dataset, NpzWriter};
use sw::infer;

/// Unless told otherwise, a build simulates as many test frames as make this much work, and at least a few.
const USUAL_MACS: usize = 5_000_000_000;
const FEWEST_FRAMES: usize = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Simulation {
    pub frames: usize,
    /// Over all runs of frames.
    pub cycles: u64,
    /// Wall time, with elaboration, compilation and the integer reference.
    pub seconds: f64,
    /// Frames in which any layer differs from the integer reference.
    pub mismatches: usize,
    pub first_mismatch: Option<String>,
    pub accuracy: Option<f64>,
    /// The outputs' RMS difference from the float model's, as a share of their RMS.
    pub float_error: Option<f64>,
    /// How many input values saturate.
    #[serde(default)]
    pub saturated_inputs: usize,
    pub stalls: bool,
    /// Measured at full rate only.
    pub cycles_per_frame: Option<f64>,
    pub latency_cycles: Option<usize>,
    pub layers: Vec<Activity>,
    pub fifos: Vec<FifoPeak>,
}

#[derive(Clone, Debug, Default)]
pub struct Trial {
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

/// Simulates a build again, and updates its report whatever the verdict.
pub fn simulate(root: &Path, trial: &Trial, progress: &dyn Progress) -> Result<Report> {
    let mut folder = Folder::update(root)?;
    let inputs = trial.data.as_deref().map(Inputs::frames).unwrap_or_default();
    inputs.check_folder(root, &Stage::BUILD[1..])?;
    let dump = trial.waveform.as_ref().map(|waveform| inputs.output(&waveform.path, root)).transpose()?;
    rtl::check(&folder)?;
    let design = rtl::design(&mut folder, progress)?;
    let simulation =
        folder.run(Stage::Simulation, "by hand", |folder, out| run(folder, &design, trial, dump, out, progress))?;
    let report = commit(&mut folder, progress)?;
    verdict(&simulation).map(|()| report)
}

pub fn refresh(folder: &mut Folder, frames: Option<usize>, progress: &dyn Progress) -> Result<()> {
    let inputs = format!("{frames:?}");
    if frames == Some(0) {
        return Ok(());
    }
    if folder.is_fresh(Stage::Simulation, &inputs) {
        progress.note("The simulation is up to date");
        return verdict(&folder.required(Stage::Simulation)?);
    }
    let (design, trial) = (load_design(folder)?, Trial { frames, ..Trial::default() });
    verdict(&folder.run(Stage::Simulation, &inputs, |folder, out| run(folder, &design, &trial, None, out, progress))?)
}

fn verdict(simulation: &Simulation) -> Result<()> {
    let Simulation { first_mismatch: Some(first), mismatches, frames, .. } = simulation else { return Ok(()) };
    Err(Error::failed(format!(
        "the hardware and the reference disagree on {mismatches} of {frames} frames; first in {first}"
    ))
    .help("this is a fault in Systole; build into a new folder, and `systole sim DIR --vcd FILE` shows the waveform"))
}

fn run(
    folder: &Folder,
    design: &Design,
    trial: &Trial,
    dump: Option<Output>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<Simulation> {
    let (summary, hardware): (Summary, Hardware) = (folder.required(Stage::Model)?, folder.required(Stage::Hardware)?);
    let (float, fixed) = model::load_weights(folder)?;
    let data = match &trial.data {
        Some(path) => model::load_frames(path, &summary, float.input)?,
        None => model::stored_frames(folder, &summary, float.input)?,
    };
    let wanted = trial.frames.unwrap_or((USUAL_MACS / hardware.macs_per_frame.max(1)).max(FEWEST_FRAMES));
    if trial.frames.is_some_and(|frames| frames > data.frames()) {
        progress.note(&format!("There are only {} frames to simulate", data.frames()));
    }
    let data = data.select(&Vec::from_iter(0..wanted.min(data.frames())));
    let (frames, size) = (data.frames(), data.shape.elements());
    let inputs: Vec<i32> = (0..frames).flat_map(|frame| fixed.input().codes(&data.frame(frame))).collect();
    let source = trial.data.as_deref().unwrap_or(Path::new("the test set"));
    let saturated_inputs = model::saturated_inputs(&summary, &fixed, &data, source)?;

    progress.start("Simulation", frames);
    let (start, begun) = (Instant::now(), AtomicUsize::new(0));
    let (top, engine) = (design.elaborate(), infer::Fixed::new(&fixed));
    let reference = |frame: usize| {
        progress.advance(frames.min(begun.fetch_add(1, Ordering::Relaxed)), "");
        hardware.expected(&engine, &inputs[frame * size..][..size])
    };
    let bench = Bench { stalls: trial.stalls.then_some(0), ..Bench::new(design, &top) };
    let outcome = bench.run(frames, &reference).map_err(Error::failed)?;
    let seconds = start.elapsed().as_secs_f64();
    progress.advance(frames, &format!("{frames} frames, {} cycles", outcome.cycles));
    if let Some((dump, Waveform { cycles, .. })) = dump.zip(trial.waveform.as_ref()) {
        progress.start("Waveform", 0);
        dump.write(|file| bench.waveform(frames, &reference, cycles.clone(), file).map_err(Error::failed))?;
    }

    let complete = outcome.outputs.len() == frames * hardware.output.elements();
    if complete {
        write_vectors(&out.join("vectors.npz"), &hardware, &data, &inputs, &outcome.outputs)?;
    }
    let predictions = || match hardware.gives_class() {
        true => outcome.outputs.iter().map(|&class| class as u32).collect(),
        false => infer::predictions(&fixed.output().reals(&outcome.outputs), hardware.output.elements()),
    };
    let float_error = || {
        let reals = fixed.output().reals(&outcome.outputs).into_iter();
        relative_error(reals, &infer::Float::new(&float).outputs(&data))
    };
    let timed = complete && !trial.stalls;
    Ok(Simulation {
        frames,
        cycles: outcome.cycles,
        seconds,
        mismatches: outcome.mismatches,
        first_mismatch: outcome.fault.as_ref().map(ToString::to_string),
        accuracy: data.labels.as_ref().filter(|_| complete).map(|labels| infer::accuracy(&predictions(), labels)),
        float_error: (complete && !hardware.gives_class()).then(float_error).flatten(),
        saturated_inputs,
        stalls: trial.stalls,
        cycles_per_frame: (timed && frames > 1).then_some(outcome.cycles_per_frame),
        latency_cycles: timed.then_some(outcome.latency_cycles as usize),
        layers: outcome.layers,
        fifos: outcome.fifos,
    })
}

fn relative_error(found: impl Iterator<Item = f32>, expected: &[f32]) -> Option<f64> {
    let noise: f64 = found.zip(expected).map(|(found, expected)| f64::from(found - expected).powi(2)).sum();
    let signal: f64 = expected.iter().map(|&expected| f64::from(expected).powi(2)).sum();
    (signal > 0.0).then(|| (noise / signal).sqrt())
}

fn write_vectors(path: &Path, hardware: &Hardware, data: &Dataset, inputs: &[i32], outputs: &[i32]) -> Result<()> {
    let frames = data.frames();
    let mut file = NpzWriter::new(BufWriter::new(File::create(path).at(path)?));
    for (name, port, codes) in [("inputs", &hardware.input, inputs), ("outputs", &hardware.output, outputs)] {
        file.array(name, &[&[frames], &port.shape[..]].concat(), codes).at(path)?;
    }
    data.labels
        .as_ref()
        .map_or(Ok(()), |labels| file.array("labels", &[frames], labels))
        .and_then(|()| file.finish())
        .at(path)
}
