//! From sensor data to a fixed-point network. Nothing here knows of hardware.

pub mod architecture;
pub mod data;
pub mod fixed;
pub mod float;
pub mod graph;
pub mod infer;
pub mod kernels;
pub mod onnx;
pub mod ops;
pub mod quantise;
#[cfg(any(test, feature = "random"))]
pub mod random;
pub mod sensor;
pub mod signal;
pub mod store;
mod tflite;
pub mod train;
pub mod validate;
pub mod window;
