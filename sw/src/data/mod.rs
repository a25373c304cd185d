//! Frames and their labels, and the files that hold them.

mod array;
mod clips;
mod dataset;
mod error;
mod frames_csv;
mod idx;
mod images;
mod labels;
mod limits;
mod motion;
mod named;
mod npy;
mod number;
mod recordings;
mod samples;
mod schema;
mod source;
mod split;
pub(crate) mod table;
mod targets;
mod values;

pub use clips::Clips;
pub use dataset::Dataset;
pub use error::{Error, Invalid};
pub use labels::Labels;
pub use limits::{MAX_BYTES, MAX_CLASSES, MAX_FRAME_ELEMENTS};
pub use motion::{DIRECTIONS, Motion};
pub use named::{Arrays, Frames};
pub use npy::{Element, NpzWriter, write_npy};
pub use samples::{Samples, load};
pub use schema::Schema;
pub use source::{Class, Columns, Source};
pub use split::{Provenance, Set, Split, split};
pub use values::Values;

pub(crate) use dataset::commonest_share;
pub(crate) use error::{Fault, quote, reading, refuse, require, within};
pub(crate) use labels::name_outputs;
pub(crate) use split::groups;

#[cfg(test)]
pub(crate) mod damage;
#[cfg(test)]
mod tests;
