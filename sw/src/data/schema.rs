//! What a network's own data settled, and what any further file must therefore agree with.

use super::samples::Part;
use super::{Error, Frames, Samples};
use crate::graph::Shape;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// The name of the column for each value of a frame, if the data was a table with names.
    pub columns: Option<Vec<String>>,
    /// Such as `16-bit`, if the data was images.
    pub image_depth: Option<String>,
    /// Whether a sensor watched clips and no stills.
    pub clips: bool,
    /// Whether `data.classes` gave the order of the outputs.
    pub classes_listed: bool,
    /// For a regression: the columns that hold its targets, or none where those go by the usual names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Vec<String>>,
}

impl Schema {
    /// Like [`load`](super::load), but columns are matched by name and images must have the same depth.
    /// After training on clips, any folder of stills is a clip.
    pub fn load(&self, path: &Path, input: Shape) -> Result<Samples, Error> {
        Ok(self.load_by_input(Frames::File(path), &[], input)?.remove(0))
    }

    /// The same for each of a network's `inputs`. `frame` is the shape of its frames.
    pub fn load_by_input(&self, frames: Frames<'_>, inputs: &[&str], frame: Shape) -> Result<Vec<Samples>, Error> {
        let mut samples = frames.read(None, Part::Test, (inputs, frame), self)?;
        if self.clips {
            samples.iter_mut().for_each(Samples::take_folders_as_clips);
        }
        Ok(samples)
    }
}
