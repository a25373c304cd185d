//! A build folder's outputs for the frames in a file.

use super::StoredModels;
use super::hardware::IMAGE;
use crate::error::{At, Error, Result};
use crate::folder::{Folder, Inputs, Stage};
use crate::hardware::Hardware;
use crate::predict::{self, Engine, Prediction};
use crate::progress::Progress;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use sw::data::Frames;

/// Which of a folder's networks gives the outputs.
pub enum Predictor {
    Float,
    Fixed,
    /// Its hardware, on this serial port.
    Board(PathBuf),
}

/// Writes real values to `output`: as an `.npz` file if that is its name, and otherwise as one NumPy array.
pub fn predict(
    root: &Path,
    data: &Path,
    predictor: &Predictor,
    output: &Path,
    progress: &dyn Progress,
) -> Result<Prediction> {
    let folder = Folder::open(root)?;
    let destination = Inputs::frames(data).output(output, root)?;
    let stored = StoredModels::open(root)?;
    let (outputs, is_npz) =
        (stored.float.outputs.len(), output.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("npz")));
    if outputs > 1 && !is_npz {
        return Err(Error::input(format!(
            "{} can hold one array, and the model has {outputs} outputs",
            output.display()
        ))
        .help("give a name that ends in .npz, for an array for each"));
    }
    let mut hardware: Hardware;
    let engine = match predictor {
        Predictor::Float => Engine::Float,
        Predictor::Fixed => Engine::Fixed,
        Predictor::Board(port) => {
            hardware = folder.required(Stage::Hardware)?;
            if hardware.weights.is_some() {
                let path = folder.path(Stage::Hardware, IMAGE);
                hardware.weight_image = std::fs::read(&path).at(&path)?;
            }
            Engine::Board(&hardware, port)
        }
    };
    let prediction = predict::run(stored.models(), Frames::File(data), engine, progress)?;
    destination.write(|file| {
        // The archive is made in memory first, since a pipe cannot seek.
        let (first, mut archive) = (&prediction.outputs[0], Cursor::new(Vec::new()));
        match is_npz {
            true => prediction.write_npz(&mut archive).and_then(|()| file.write_all(archive.get_ref())),
            false => sw::data::write_npy(file, &first.dims, &first.values),
        }
        .at(output)
    })?;
    Ok(prediction)
}
