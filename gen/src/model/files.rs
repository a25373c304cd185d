//! The model stage's files, and frames for a model that has been built.

use super::{Scored, Summary};
use crate::error::{At, Error, Result};
use crate::folder::{self, Folder, Stage};
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use sw::data::{Dataset, NpzWriter, Samples};
use sw::graph::Shape;
use sw::onnx::Port;
use sw::{fixed, float};

pub const WEIGHTS: &str = "weights.safetensors";
/// The test set as the network takes it, so that `sim` needs neither the spec nor its data.
const FRAMES: &str = ".systole/frames.npz";

impl Scored {
    pub fn write(&self, out: &Path) -> Result<()> {
        folder::write(&out.join(WEIGHTS), sw::store::to_bytes(&self.float, &self.fixed))?;
        folder::write(&out.join("model.onnx"), sw::onnx::export_float(&self.float, &self.summary.ports))?;
        folder::write(&out.join("model_fixed.onnx"), sw::onnx::export_fixed(&self.fixed, &self.summary.ports))?;
        self.files.iter().try_for_each(|(name, text)| folder::write(&out.join(name), text))?;
        let path = out.join(FRAMES);
        let mut frames = NpzWriter::new(BufWriter::new(File::create(&path).at(&path)?));
        frames.dataset(&self.test, false).and_then(|()| frames.finish()).at(&path)
    }
}

pub fn load_weights(folder: &Folder) -> Result<(float::Model, fixed::Model)> {
    let path = folder.path(Stage::Model, WEIGHTS);
    sw::store::from_bytes(&fs::read(&path).at(&path)?)
        .map_err(|error| Error::input(format!("{}: {error}", path.display())))
}

/// The build's own test set.
pub fn stored_frames(folder: &Folder, summary: &Summary, input: Shape) -> Result<Dataset> {
    let indices: Vec<_> = (0..summary.classes.len()).map(|index| index.to_string()).collect();
    let dataset = sw::data::load(&folder.path(Stage::Model, FRAMES), input)?.into_dataset(input, &indices)?;
    Ok(Dataset { classes: summary.classes.clone(), ..dataset })
}

/// A user's frames as the network takes them. Labels that are not the network's classes are left out.
pub fn load_frames(path: &Path, summary: &Summary, input: Shape) -> Result<Dataset> {
    let mut samples = summary.schema.load(path, summary.sensor.as_ref().map_or(input, |sensor| sensor.array))?;
    samples.labels.take_if(|labels| !labels.are_among(&summary.classes));
    let is_numbered = summary.classes.iter().enumerate().all(|(output, class)| *class == output.to_string());
    if summary.training.is_none() && samples.images && is_numbered && !summary.schema.classes_listed {
        samples.check_order(&summary.classes)?;
    }
    match &summary.sensor {
        Some(sensor) if !samples.codes => Ok(sensor.play(samples, &summary.classes)?),
        _ => arrange(samples, &summary.ports.inputs[0], input, &summary.classes),
    }
}

/// From a model's own input layout to the stream's.
pub fn arrange(mut samples: Samples, port: &Port, input: Shape, classes: &[String]) -> Result<Dataset> {
    let axes = |dims: &[usize]| Vec::from_iter(dims.iter().copied().filter(|&dim| dim != 1));
    let (found, wanted) = (axes(&samples.dims), axes(&port.dims));
    let flat = found.iter().product::<usize>() == port.elements() && (found.len() == 1 || wanted.len() == 1);
    if !samples.images && (found == wanted || flat) {
        if port.channels_first && found != wanted && input.channels > 1 && input.pixels() > 1 {
            let (path, dims) = (samples.path.display(), &port.dims);
            return Err(Error::input(format!(
                "{path}: a flat row is ambiguous for this model: rows have the channel fastest, and the model takes \
                 {dims:?}, with the channel slowest"
            ))
            .help("save the frames as a .npz array in the model's own shape, with the batch first"));
        }
        if port.channels_first {
            samples.reorder(&port.sources());
        }
        samples.dims = vec![port.elements()];
    } else if !samples.images && *port != Port::channels_last(input) {
        let (path, found, wanted) = (samples.path.display(), &samples.dims, &port.dims);
        return Err(Error::input(format!("{path}: a sample has the shape {found:?}, and the model takes {wanted:?}"))
            .help("give the frames in the model's own layout, with the batch first"));
    }
    Ok(samples.into_dataset(input, classes)?)
}
