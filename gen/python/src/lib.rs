//! `systole._native`: the library's functions, on the plain values that `systole/__init__.py` prepares.
#![cfg(feature = "module")]

mod job;
mod values;

use job::{Watcher, run};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use systole::stages::{self, Goal, SimOptions, StoredModels, Waveform};
use systole::{Engine, report};
use values::{Data, Request};

/// The plan as JSON, and as a table.
#[pyfunction]
fn plan(py: Python<'_>, request: Request) -> PyResult<(String, String)> {
    let hardware = run(py, Watcher::Nobody, move |_| systole::hardware::estimate(&request.document()?.spec()?))?;
    Ok((serde_json::json!(hardware).to_string(), report::plan_table(&hardware)))
}

#[pyfunction]
fn build(
    py: Python<'_>,
    request: Request,
    folder: PathBuf,
    hardware_from: Option<PathBuf>,
    frames: Option<usize>,
    watcher: Watcher,
) -> PyResult<()> {
    run(py, watcher, move |progress| {
        let mut spec = request.document()?.spec()?;
        hardware_from.iter().try_for_each(|old| stages::use_hardware_from(&mut spec, old))?;
        stages::build(&spec, &folder, Goal::Hardware { frames }, progress).map(drop)
    })
}

#[pyfunction]
fn simulate(
    py: Python<'_>,
    folder: PathBuf,
    data: Option<PathBuf>,
    frames: Option<usize>,
    stalls: bool,
    waveform: Option<(PathBuf, u64, u64)>,
    watcher: Watcher,
) -> PyResult<()> {
    let waveform = waveform.map(|(path, from, to)| Waveform { path, cycles: from..to });
    let options = SimOptions { frames, data, stalls, waveform };
    run(py, watcher, move |progress| stages::simulate(&folder, &options, progress).map(drop))
}

#[pyfunction]
fn tune(py: Python<'_>, request: Request, max_loss: f64, output: PathBuf, watcher: Watcher) -> PyResult<()> {
    run(py, watcher, move |progress| {
        systole::tune::check_output(&output)?;
        let tuned = systole::tune::tune(&request.document()?, max_loss, progress)?;
        progress.note(&tuned.summary());
        tuned.write(&output).map(drop)
    })
}

/// An output's name, its dimensions and its `f32` values.
type Output<'py> = (String, Vec<usize>, Bound<'py, PyByteArray>);

/// A build folder's float and fixed-point models, in memory.
#[pyclass(frozen)]
struct Network(Arc<StoredModels>);

#[pymethods]
impl Network {
    #[new]
    fn new(py: Python<'_>, folder: PathBuf) -> PyResult<Self> {
        run(py, Watcher::Nobody, move |_| StoredModels::open(&folder)).map(|models| Self(models.into()))
    }

    /// The outputs, and a warning if any input saturates.
    fn predict<'py>(&self, py: Python<'py>, data: Data, float: bool) -> PyResult<(Vec<Output<'py>>, Option<String>)> {
        let (stored, engine) = (self.0.clone(), if float { Engine::Float } else { Engine::Fixed });
        let prediction = run(py, Watcher::Nobody, move |progress| {
            systole::predict::run(stored.models(), data.frames(), engine, progress)
        })?;
        let warning = (prediction.saturated_inputs > 0).then(|| report::saturation(prediction.saturated_inputs));
        let outputs = prediction.outputs.into_iter().map(|it| (it.name, it.dims, values::bytes(py, &it.values)));
        Ok((outputs.collect(), warning))
    }
}

/// Runs the `systole` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| systole::command::main(arguments))
}

/// Build folders tell programs apart by their file, which here is this module and not the interpreter.
#[pyfunction]
fn set_program(path: PathBuf) {
    systole::set_program(path);
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Network, build, command, plan, set_program, simulate, tune};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
