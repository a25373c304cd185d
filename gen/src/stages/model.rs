//! The model stage's files.

use crate::error::{At, Error, Result};
use crate::folder::{self, Folder, Stage};
use crate::model::{Models, Scored, Summary};
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use sw::data::{Dataset, NpzWriter};
use sw::{fixed, float};

pub const WEIGHTS: &str = "weights.safetensors";
/// The test set as the network takes it, so that `sim` needs neither the spec nor its data.
const TEST_SET: &str = ".systole/frames.npz";

pub fn store(Scored { float, fixed, test, summary, files, .. }: &Scored, out: &Path) -> Result<()> {
    folder::write(&out.join(WEIGHTS), sw::store::to_bytes(float, fixed))?;
    folder::write(&out.join("model.onnx"), sw::onnx::export_float(float, &summary.layouts))?;
    folder::write(&out.join("model_fixed.onnx"), sw::onnx::export_fixed(fixed, &summary.layouts))?;
    files.iter().try_for_each(|(name, text)| folder::write(&out.join(name), text))?;
    let path = out.join(TEST_SET);
    let mut frames = NpzWriter::new(BufWriter::new(File::create(&path).at(&path)?));
    frames.dataset(test, false).and_then(|()| frames.finish()).at(&path)
}

/// A build folder's network.
pub struct StoredModels {
    pub float: float::Model,
    pub fixed: fixed::Model,
    pub summary: Summary,
}

impl StoredModels {
    /// Fails if the folder's weights have been edited.
    pub fn open(root: &Path) -> Result<Self> {
        let folder = Folder::open(root)?;
        super::check_unaltered(&folder, &[(Stage::Model, WEIGHTS)]).and_then(|()| Self::load(&folder))
    }

    pub fn load(folder: &Folder) -> Result<Self> {
        let (summary, path) = (folder.required(Stage::Model)?, folder.path(Stage::Model, WEIGHTS));
        let (float, fixed) = sw::store::from_bytes(&fs::read(&path).at(&path)?)
            .map_err(|error| Error::input(format!("{}: {error}", path.display())))?;
        Ok(Self { float, fixed, summary })
    }

    pub fn models(&self) -> Models<'_> {
        Models { float: &self.float, fixed: &self.fixed, summary: &self.summary }
    }

    pub fn test_set(&self, folder: &Folder) -> Result<Dataset> {
        let (classes, frame) = (self.summary.classes.clone(), self.float.frame());
        let indices: Vec<_> = (0..classes.len()).map(|index| index.to_string()).collect();
        let mut samples = self.summary.schema.load(&folder.path(Stage::Model, TEST_SET), frame)?;
        let targets = samples.take_targets(self.float.output_frame()).ok();
        Ok(Dataset { classes, targets, ..samples.into_dataset(frame, &indices)? })
    }
}
