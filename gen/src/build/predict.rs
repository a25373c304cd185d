//! A build's outputs for a user's frames.

use super::{Hardware, check_unaltered};
use crate::error::{At, Error, Result};
use crate::folder::{Folder, Inputs, Stage};
use crate::link::Connection;
use crate::model::{self, Summary};
use crate::progress::Progress;
use std::path::{Path, PathBuf};
use sw::data::Dataset;
use sw::fixed::Model;
use sw::infer;

pub enum Engine {
    Float,
    Fixed,
    /// The hardware, on this serial port.
    Board(PathBuf),
}

pub struct Predicted {
    /// Of the array that was written.
    pub dims: Vec<usize>,
    /// If the frames have labels.
    pub accuracy: Option<f64>,
    /// How many input values saturate.
    pub saturated: usize,
}

/// Writes real values to `output` as a NumPy array.
pub fn predict(root: &Path, data: &Path, engine: &Engine, output: &Path, progress: &dyn Progress) -> Result<Predicted> {
    let folder = Folder::open(root)?;
    let destination = Inputs::frames(data).output(output, root)?;
    check_unaltered(&folder, &[(Stage::Model, model::WEIGHTS)])?;
    let (summary, (float, fixed)) = (folder.required::<Summary>(Stage::Model)?, model::load_weights(&folder)?);
    let (path, data) = (data, model::load_frames(data, &summary, float.frame())?);
    let saturated = match engine {
        Engine::Float => 0,
        Engine::Fixed | Engine::Board(_) => model::saturated_inputs(&summary, &fixed, &data, path)?,
    };
    let (values, are_classes) = match engine {
        Engine::Float => (infer::Float::new(&float).outputs(&data), false),
        Engine::Fixed => (infer::Fixed::new(&fixed).reals(&data), false),
        Engine::Board(port) => {
            let hardware: Hardware = folder.required(Stage::Hardware)?;
            if hardware.settings.board.is_none() {
                return Err(Error::input("this build is not for a board")
                    .help("`systole synth DIR --board NAME` makes a bitstream"));
            }
            (on_board(port, &hardware, &fixed, &data, progress)?, hardware.gives_class())
        }
    };
    let port = &summary.ports.outputs[0];
    let (predictions, values, dims) = match are_classes {
        true => (values.iter().map(|&class| class as u32).collect(), values, &[1][..]),
        false => (infer::predictions(&values, port.elements()), port.from_stream(&values), &port.dims[..]),
    };
    let dims = [&[data.frames()], dims].concat();
    destination.write(|file| sw::data::write_npy(file, &dims, &values).at(output))?;
    Ok(Predicted { dims, accuracy: data.labels.map(|labels| infer::accuracy(&predictions, &labels)), saturated })
}

fn on_board(
    port: &Path,
    hardware: &Hardware,
    model: &Model,
    data: &Dataset,
    progress: &dyn Progress,
) -> Result<Vec<f32>> {
    let (board, mut values) = (Connection::open(port, hardware)?, Vec::new());
    progress.start("Board", data.frames());
    for frame in 0..data.frames() {
        let codes = board.exchange(&model.encode(&data.frame(frame)))?;
        values.extend(if hardware.gives_class() { vec![codes[0] as f32] } else { model.decode(&codes) });
        progress.advance(frame + 1, "");
    }
    Ok(values)
}
