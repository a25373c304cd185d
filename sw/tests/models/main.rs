//! Models in and out: quantisation, storage and ONNX.

mod exact;
mod fidelity;
mod onnx;
mod ports;
mod quantise;
mod random;
mod runtime;
mod shared;
mod store;
