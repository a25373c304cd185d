//! The simulation stage: the circuit against both references.

use super::hardware::{Hardware, load_design};
use super::vectors::{self, Outputs};
use super::{commit, rtl};
use crate::error::{At, Error, Result};
use crate::folder::{Folder, Inputs, Output, Stage};
use crate::model::{self, Summary};
use crate::progress::Progress;
use crate::report::Report;
use hw::design::Design;
use hw::sim::{Activity, Bench, FifoPeak};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use sw::data::Dataset;
use sw::{float, infer};

/// Unless told otherwise, a build simulates as many test frames as make this much work, and at least a few.
const USUAL_MACS: usize = 5_000_000_000;
const FEWEST_FRAMES: usize = 128;
/// After a run at full rate, so many frames go through again under stalls.
const STALLED_FRAMES: usize = 3;
/// The float model's outputs are worked out for about so many elements at a time.
const FLOAT_ELEMENTS: usize = 1 << 22;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Simulation {
    pub frames: usize,
    /// How many of them went through under stalls.
    #[serde(default)]
    pub stalled_frames: usize,
    /// Over all runs of frames. This and `seconds` leave out the few frames that go through a second time.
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
    /// Whether all frames went through under stalls, and none at full rate.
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
        Some(path) => model::load_frames(path, &summary, float.frame())?,
        None => model::stored_frames(folder, &summary, float.frame())?,
    };
    let wanted = trial.frames.unwrap_or((USUAL_MACS / hardware.macs_per_frame.max(1)).max(FEWEST_FRAMES));
    if trial.frames.is_some_and(|frames| frames > data.frames()) {
        progress.note(&format!("There are only {} frames to simulate", data.frames()));
    }
    let data = if wanted < data.frames() { { data }.select(&Vec::from_iter(0..wanted)) } else { data };
    let (frames, input) = (data.frames(), |frame: usize| fixed.encode(&data.frame(frame)));
    let source = trial.data.as_deref().unwrap_or(Path::new("the test set"));
    let saturated_inputs = model::saturated_inputs(&summary, &fixed, &data, source)?;

    progress.start("Simulation", frames);
    let (start, begun) = (Instant::now(), AtomicUsize::new(0));
    let (top, engine) = (design.elaborate(), infer::Fixed::new(&fixed));
    let reference = |frame: usize| hardware.expected(&engine, &input(frame));
    let counted = |frame: usize| {
        progress.advance(frames.min(begun.fetch_add(1, Ordering::Relaxed)), "");
        reference(frame)
    };
    let outputs = Outputs::new(hardware.output.elements(), out);
    let sink = |_, frame, element, codes: &[i32]| outputs.put(frame, element, codes);
    let bench = Bench { stalls: trial.stalls.then_some(0), ..Bench::new(design, &top) };
    let outcome = Bench { sink: Some(&sink), ..bench }.run(frames, &counted).map_err(Error::failed)?;
    let seconds = start.elapsed().as_secs_f64();
    progress.advance(frames, &format!("{frames} frames, {} cycles", outcome.cycles));

    let (mut mismatches, mut first_mismatch) = (outcome.mismatches, outcome.fault.as_ref().map(ToString::to_string));
    let (mut stalled_frames, mut last_bench) = (if trial.stalls { frames } else { 0 }, bench);
    if !trial.stalls && outcome.fault.is_none() {
        stalled_frames = frames.min(STALLED_FRAMES);
        let stalled = bench.with_stalls(0).run(stalled_frames, &reference).map_err(Error::failed)?;
        if let Some(fault) = stalled.fault {
            (mismatches, first_mismatch) = (stalled.mismatches, Some(format!("{fault}, under stalls")));
            last_bench = bench.with_stalls(0);
        }
    }
    if let Some((dump, Waveform { cycles, .. })) = dump.zip(trial.waveform.as_ref()) {
        progress.start("Waveform", 0);
        dump.write(|file| last_bench.waveform(frames, &reference, cycles.clone(), file).map_err(Error::failed))?;
    }
    drop(engine);

    let (mut predictions, mut float_error) =
        (Vec::new(), (!hardware.gives_class()).then(|| FloatError::new(&float, &data)));
    let inspect = |codes: &[i32]| match &mut float_error {
        Some(float_error) => {
            let reals = fixed.decode(codes);
            predictions.extend(infer::predictions(&reals, reals.len()));
            float_error.add(&reals);
        }
        None => predictions.push(codes[0] as u32),
    };
    let (path, labels) = (out.join("vectors.npz"), data.labels.as_deref());
    vectors::write(&path, &hardware, (0..frames).map(input), outputs, labels, inspect).at(&path)?;
    Ok(Simulation {
        frames,
        stalled_frames,
        cycles: outcome.cycles,
        seconds,
        mismatches,
        first_mismatch,
        accuracy: labels.map(|labels| infer::accuracy(&predictions, labels)),
        float_error: float_error.and_then(FloatError::relative),
        saturated_inputs,
        stalls: trial.stalls,
        cycles_per_frame: (!trial.stalls && frames > 1).then_some(outcome.cycles_per_frame),
        latency_cycles: (!trial.stalls).then_some(outcome.latency_cycles as usize),
        layers: outcome.layers,
        fifos: outcome.fifos,
    })
}

/// How far the hardware's outputs are from the float model's, summed frame after frame.
struct FloatError<'a> {
    /// The float model's outputs, which are worked out as they are needed.
    expected: Box<dyn Iterator<Item = f32> + 'a>,
    noise: f64,
    signal: f64,
}

impl<'a> FloatError<'a> {
    fn new(model: &'a float::Model, data: &'a Dataset) -> Self {
        let frames = data.frames();
        let size = model.frame().elements().max(model.output_frame().elements());
        let (engine, step) = (infer::Float::new(model), FLOAT_ELEMENTS.div_ceil(size));
        let outputs =
            move |first: usize| engine.outputs(&data.select(&Vec::from_iter(first..frames.min(first + step))));
        Self { expected: Box::new((0..frames).step_by(step).flat_map(outputs)), noise: 0.0, signal: 0.0 }
    }

    fn add(&mut self, found: &[f32]) {
        for (found, expected) in found.iter().zip(&mut self.expected) {
            self.noise += f64::from(found - expected).powi(2);
            self.signal += f64::from(expected).powi(2);
        }
    }

    fn relative(self) -> Option<f64> {
        (self.signal > 0.0).then(|| (self.noise / self.signal).sqrt())
    }
}
