//! ONNX and QONNX models in, and ONNX out.

pub(crate) mod export;
pub(crate) mod import;
mod port;
pub mod proto;

pub use export::{export_fixed, export_float};
pub use import::{
    Error, Imported, Lengths, Preprocessing, Size, Unsupported, import, import_bytes, is_model, weight_files,
};
pub use port::{Port, Ports};
