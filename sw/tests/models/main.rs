//! Models in and out: quantisation, storage and ONNX.

mod compare;
mod exact;
mod fidelity;
mod formats;
mod onnx;
mod ports;
mod quantise;
mod ranges;
mod runtime;
mod shared;
mod store;
mod tflite;
