//! All that a run needs to go on from the end of an epoch, and the file that holds it.

use super::draft::Draft;
use super::history::{Epoch, Plateau};
use crate::data::{Dataset, Values};
use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fmt, fs, io};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub draft: Draft,
    pub plateau: Plateau,
    pub history: Vec<Epoch>,
    /// The frames trained on, and the time that took.
    pub frames: usize,
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct Stored<P> {
    format: u32,
    job: u64,
    progress: P,
}

pub struct Checkpoint<'a> {
    pub path: &'a Path,
    job: u64,
}

impl<'a> Checkpoint<'a> {
    /// A file is only resumed by a run with the same settings and data.
    pub fn new(path: &'a Path, settings: impl fmt::Debug, data: [&Dataset; 2]) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), format!("{settings:?}")).hash(&mut hasher);
        for data in data.into_iter().chain(data.into_iter().filter_map(|data| data.targets.as_deref())) {
            data.labels.hash(&mut hasher);
            match &data.values {
                Values::Bytes(bytes) => (0, bytes).hash(&mut hasher),
                Values::SignedBytes(bytes) => (1, bytes).hash(&mut hasher),
                Values::Reals(reals) => (2, bytemuck::cast_slice::<f32, u8>(reals)).hash(&mut hasher),
            }
        }
        Self { path, job: hasher.finish() }
    }

    /// `None` if there is no file, or it is of another job, of another format or damaged.
    pub fn load(&self) -> Option<Progress> {
        let stored: Stored<Progress> = serde_json::from_slice(&fs::read(self.path).ok()?).ok()?;
        (stored.format == FORMAT && stored.job == self.job).then_some(stored.progress)
    }

    pub fn save(&self, progress: &Progress) -> io::Result<()> {
        let partial = self.path.with_added_extension("partial");
        fs::write(&partial, serde_json::to_vec(&Stored { format: FORMAT, job: self.job, progress })?)?;
        fs::rename(partial, self.path)
    }
}
