//! Writes models as standard ONNX, which any runtime can open. Quantised tensors and weights are in the QDQ form.

mod arithmetic;
mod fixed;
mod integers;
mod writer;

pub(crate) use arithmetic::{is_pool_padding, sliding};
pub(crate) use fixed::FixedLayer;
pub use fixed::export_fixed;
pub(crate) use writer::{Frames, Writer, float, int};

use super::Ports;
use crate::float::Model;

/// The model with a symbolic batch, and its inputs and outputs laid out as `ports` say.
pub fn export_float(model: &Model, ports: &Ports) -> Vec<u8> {
    let (mut writer, mut tensors) = Writer::new(model, ports);
    for node in &model.nodes {
        let inputs: Vec<_> = node.inputs.iter().map(|&input| tensors[input].clone()).collect();
        writer.layer.clone_from(&node.name);
        tensors.push(node.op.operator().export(&mut writer, &inputs, node.shape));
    }
    writer.finish(ports, &Vec::from_iter(model.output_tensors().map(|output| tensors[output].clone())))
}
