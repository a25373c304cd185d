//! Runs an ONNX graph symbolically. Constants fold to numbers; whatever depends on the input becomes a stream, whose
//! reshapes and transposes only change a table of where each element is.

mod arithmetic;
mod call;
mod constant;
mod dense;
mod dialects;
mod file;
mod functions;
mod indexing;
mod inputs;
mod join;
mod operators;
mod pad;
mod pointwise;
mod quantisers;
mod recurrent;
mod reduce;
mod resize;
mod select;
mod spatial;
mod stream;
mod translation;
mod upsample;
mod walk;

pub(crate) use constant::Constant;
pub use file::{is_model, weight_files};
pub use inputs::{Lengths, Preprocessing, Size};
pub(crate) use translation::Translation;

use super::{Ports, proto};
use crate::float;
use std::fmt;
use std::path::{Path, PathBuf};

/// The result of a step of the import; the error is the reason, without its place.
pub(crate) type Outcome<T> = Result<T, String>;

macro_rules! refuse {
    ($($reason:tt)*) => { return Err(format!($($reason)*)) };
}
pub(crate) use refuse;

#[derive(Clone, Debug, PartialEq)]
pub struct Imported {
    /// Without any final softmax, unless that is to be kept.
    pub model: float::Model,
    pub ports: Ports,
    /// By output, if a final softmax was left out: how many scores it compares at a time.
    pub softmax: Vec<Option<usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    pub node: String,
    pub operator: String,
    pub reason: String,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.node.escape_debug(), self.operator.escape_debug(), self.reason)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {reason}", path.display())]
    Model { path: PathBuf, reason: String },
    #[error("{}: Systole cannot build {} of its nodes:{}", path.display(), nodes.len(), list(nodes))]
    Unsupported { path: PathBuf, nodes: Vec<Unsupported> },
}

fn list(nodes: &[Unsupported]) -> String {
    nodes.iter().map(|node| format!("\n  {node}")).collect()
}

/// Reads an ONNX or TensorFlow Lite model, and any weight files in its folder.
pub fn import(path: &Path, preprocessing: &Preprocessing) -> Result<Imported, Error> {
    let bytes = file::read(path).map_err(|reason| Error::Model { path: path.to_owned(), reason })?;
    import_bytes(bytes, path, preprocessing)
}

/// As [`import`], for the contents of the file at `path`.
pub fn import_bytes(bytes: Vec<u8>, path: &Path, preprocessing: &Preprocessing) -> Result<Imported, Error> {
    let run = || {
        let translation = file::translate(bytes, path)?;
        let source = walk::Source::new(&translation, preprocessing);
        source.map_err(|reason| reason + &list(&walk::screened(&translation)))?.import()
    };
    match run() {
        Ok(Ok(imported)) => Ok(imported),
        Ok(Err(nodes)) => Err(Error::Unsupported { path: path.to_owned(), nodes }),
        Err(reason) => Err(Error::Model { path: path.to_owned(), reason }),
    }
}
