//! Translates a TensorFlow Lite model into ONNX's operators, for the one importer. A quantised model takes the QDQ form:
//! each operator works on real values, and its output is rounded to the tensor's own codes.

mod flatbuffer;
mod layer;
mod layout;
mod operators;
mod schema;
mod weighted;

use crate::onnx::import::{Outcome, Translation, refuse};
use crate::onnx::proto;
use crate::validate::MAX_NODES;
use layer::{Layer, Tensors, Value};
use prost::bytes::Bytes;
use schema::{Model, Tensor};

/// The first with Gelu.
const OPSET: i64 = 20;

pub fn is_marked(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

pub fn translate(bytes: &Bytes) -> Outcome<Translation> {
    if !is_marked(bytes) {
        refuse!("it is cut short, or not a TensorFlow Lite model");
    }
    let file = flatbuffer::File::new(bytes);
    let model = Model::read(&file, bytes)?;
    if model.inputs.len() + model.outputs.len() > MAX_NODES {
        refuse!("it has over {MAX_NODES} inputs and outputs");
    }
    let mut to = Translation::new(proto::Graph::default(), OPSET);
    // Ports go by their tensors' names, and operators by those of their first outputs.
    let mut port_names = |ports: &[usize], side| {
        to.tensors.of_layers(&Vec::from_iter(ports.iter().map(|&at| (&*model.tensors[at].name, side))))
    };
    let (inputs, outputs) = (port_names(&model.inputs, "input"), port_names(&model.outputs, "output"));
    let given =
        model.operators.iter().map(|it| (it.outputs.first().map_or("", |&at| &model.tensors[at].name), &*it.name));
    let names = to.layers.of_layers(&Vec::from_iter(given));

    let mut tensors = Tensors::new(&model.tensors, to);
    for (&at, name) in model.inputs.iter().zip(inputs) {
        tensors.to.start(&name, "input");
        let port = port(&model.tensors[at], &name).map_err(|reason| format!("the input {name:?} {reason}"))?;
        tensors.to.graph.inputs.push(port);
        tensors.enter(at, name)?;
    }
    for (operator, name) in model.operators.iter().zip(names) {
        tensors.to.start(&name, &operator.name);
        if let Err(reason) = operators::translate(&mut Layer { tensors: &mut tensors, operator }) {
            let known = operator.inputs.iter().flatten().filter_map(|&at| tensors.values[at].as_ref());
            let inputs = Vec::from_iter(known.map(|value| value.name.as_str()));
            for (&at, name) in operator.outputs.iter().zip(tensors.to.refuse(reason, &inputs, operator.outputs.len())) {
                tensors.values[at] = Some(Value::last(name));
            }
        }
        if tensors.to.graph.nodes.len() > MAX_NODES {
            refuse!("its operators take over {MAX_NODES} steps");
        }
    }
    for (&at, name) in model.outputs.iter().zip(outputs) {
        tensors.to.start(&name, "output");
        tensors.leave(at, &name).map_err(|reason| format!("the output {name:?}: {reason}"))?;
        tensors.to.graph.outputs.push(proto::ValueInfo { name, value_type: None });
    }
    Ok(tensors.to)
}

fn port(tensor: &Tensor, name: &str) -> Result<proto::ValueInfo, &'static str> {
    // The converter stores 1 as the length of an axis that may vary.
    let dim = |(axis, &length): (usize, &i64)| {
        let is_free = length == 1 && tensor.signature.get(axis) == Some(&-1);
        proto::Dim { value: (!is_free).then_some(length), symbol: None }
    };
    if tensor.shape.len() > 8 {
        return Err("has over 8 axes");
    }
    let shape = Some(proto::Dims { dims: tensor.shape.iter().enumerate().map(dim).collect() });
    let tensor = Some(proto::TensorType { element: tensor.of?.into(), shape });
    Ok(proto::ValueInfo { name: name.into(), value_type: Some(proto::ValueType { tensor }) })
}
