//! A network's outputs for a caller's frames.

use crate::error::{Error, Result};
use crate::hardware::Hardware;
use crate::link::Connection;
use crate::model::{Errors, Models};
use crate::progress::Progress;
use std::io::{self, Seek, Write};
use std::path::Path;
use sw::data::{Dataset, Frames, NpzWriter};
use sw::fixed::Model;
use sw::graph::part;
use sw::infer;

/// What works out the outputs.
#[derive(Clone, Copy, Debug)]
pub enum Engine<'a> {
    Float,
    Fixed,
    /// This hardware, on the board at this serial port.
    Board(&'a Hardware, &'a Path),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// In the model's order.
    pub outputs: Vec<OutputArray>,
    /// If the frames have labels.
    pub accuracy: Option<f64>,
    /// If they have a regression's targets.
    pub errors: Option<Errors>,
    /// How many input values saturate.
    pub saturated_inputs: usize,
}

/// One output's real values, batch first, in the source model's layout.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputArray {
    /// The model's name for the output.
    pub name: String,
    pub dims: Vec<usize>,
    pub values: Vec<f32>,
}

impl Prediction {
    /// Writes an `.npz` file with an array for each output.
    pub fn write_npz(&self, file: impl Write + Seek) -> io::Result<()> {
        let mut file = NpzWriter::new(file);
        self.outputs.iter().try_for_each(|output| file.array(&output.name, &output.dims, &output.values))?;
        file.finish()
    }
}

pub fn run(models: Models<'_>, frames: Frames<'_>, engine: Engine<'_>, progress: &dyn Progress) -> Result<Prediction> {
    let (Models { float, fixed, summary }, data) = (models, models.read(frames)?);
    let saturated_inputs = match engine {
        Engine::Float => 0,
        Engine::Fixed | Engine::Board(..) => models.saturated_inputs(&data, frames.name())?,
    };
    let values = match engine {
        Engine::Float => infer::Float::new(float).outputs(&data),
        Engine::Fixed => infer::Fixed::new(fixed).reals(&data),
        Engine::Board(hardware, port) => on_board(port, hardware, fixed, &data, progress)?,
    };
    let errors = data.targets.as_ref().map(|targets| Errors::of(&values, targets, summary.peak()));
    let size = float.output_frame().elements();
    let array = |port: usize, dims: &[usize], values| OutputArray {
        name: float.outputs[port].name.clone(),
        dims: [&[data.frames()], dims].concat(),
        values,
    };
    let (classes, outputs) = if matches!(engine, Engine::Board(hardware, _) if hardware.gives_class()) {
        (values.iter().map(|&class| class as u32).collect(), vec![array(0, &[1], values)])
    } else {
        let ports = summary.layouts.outputs.iter().zip(float.output_spans()).enumerate();
        let arrays = ports
            .map(|(port, (layout, span))| array(port, &layout.dims, layout.from_stream(&part(&values, size, &span))));
        (infer::predictions(&values, size), arrays.collect())
    };
    let accuracy = data.labels.as_ref().map(|labels| infer::accuracy(&classes, labels));
    Ok(Prediction { outputs, accuracy, errors, saturated_inputs })
}

fn on_board(
    port: &Path,
    hardware: &Hardware,
    model: &Model,
    data: &Dataset,
    progress: &dyn Progress,
) -> Result<Vec<f32>> {
    if hardware.settings.board.is_none() {
        return Err(
            Error::input("this build is not for a board").help("`systole synth DIR --board NAME` makes a bitstream")
        );
    }
    let (board, mut values) = (Connection::open(port, hardware)?, Vec::new());
    progress.start("Board", data.frames());
    for batch in Vec::from_iter(0..data.frames()).chunks(board.batch_frames()) {
        for codes in board.exchange(&Vec::from_iter(batch.iter().map(|&frame| model.encode(&data.frame(frame)))))? {
            values.extend(if hardware.gives_class() { vec![codes[0] as f32] } else { model.decode(&codes) });
        }
        progress.advance(batch[0] + batch.len(), "");
    }
    // The frames that the board counts on would enter a signal's history.
    if hardware.counts_cycles && !hardware.settings.is_continuous() {
        let (cycles, mhz) = (board.cycles_per_frame()?, hardware.clock_mhz);
        let rate = mhz * 1e6 / cycles;
        progress.note(&format!(
            "The board counts {cycles} cycles a frame, which is {rate:.1} frames/s at its {mhz:.2} MHz"
        ));
    }
    Ok(values)
}
