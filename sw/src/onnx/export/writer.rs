//! Collects ONNX nodes and constants, and converts between the layouts that they need.

use crate::graph::{Graph, Shape};
use crate::onnx::proto::{self, Attribute, Kind, Type};
use crate::onnx::{Port, Ports};
use prost::Message;
use std::collections::{HashMap, HashSet};

/// The oldest opset with per-channel `DequantizeLinear`.
const BASE_OPSET: i64 = 13;

/// An ONNX tensor that holds frames of `shape`: as (batch, channels) if `flat`, and otherwise with rows and columns after.
#[derive(Clone)]
pub struct Frames {
    pub name: String,
    pub shape: Shape,
    pub flat: bool,
}

#[derive(Default)]
pub struct Writer {
    /// What the next nodes are named after.
    pub layer: String,
    graph: proto::Graph,
    opset: i64,
    /// Of the nodes.
    names: HashSet<String>,
    /// The name of each constant of doubles, by its dimensions and its bytes. A layer's steps share their tables.
    doubles: HashMap<(Vec<usize>, Vec<u8>), String>,
    /// The names of the inputs, and of the outputs.
    ports: [Vec<String>; 2],
}

pub fn int(name: &str, value: usize) -> Attribute {
    Attribute { name: name.into(), kind: Kind::Int.into(), int: Some(value as i64), ..Attribute::default() }
}

pub fn ints(name: &str, values: &[usize]) -> Attribute {
    let ints = values.iter().map(|&value| value as i64).collect();
    Attribute { name: name.into(), kind: Kind::Ints.into(), ints, ..Attribute::default() }
}

pub fn float(name: &str, value: f32) -> Attribute {
    Attribute { name: name.into(), kind: Kind::Float.into(), float: Some(value), ..Attribute::default() }
}

fn describe(name: &str, port: &Port) -> proto::ValueInfo {
    let batch = proto::Dim { value: None, symbol: Some("batch".into()) };
    let dims = port.dims.iter().map(|&dim| proto::Dim { value: Some(dim as i64), symbol: None });
    let shape = Some(proto::Dims { dims: [batch].into_iter().chain(dims).collect() });
    let tensor = Some(proto::TensorType { element: Type::Float.into(), shape });
    proto::ValueInfo { name: name.into(), value_type: Some(proto::ValueType { tensor }) }
}

impl Frames {
    /// One sample's dimensions.
    fn dims(&self) -> Vec<usize> {
        [self.shape.channels, self.shape.height, self.shape.width][..if self.flat { 1 } else { 3 }].to_vec()
    }

    /// Other values in the same layout.
    pub fn named(&self, name: String) -> Self {
        Self { name, ..*self }
    }
}

/// Whether channels first and channels last are different orders.
fn is_interleaved(shape: Shape) -> bool {
    shape.pixels() > 1 && shape.channels > 1
}

impl Writer {
    /// A writer for `graph`, and its inputs. A side with one port calls it `input` or `output`.
    pub fn new<Op>(graph: &Graph<Op>, ports: &Ports) -> (Self, Vec<Frames>) {
        let mut writer = Self::default();
        let inputs = Vec::from_iter(graph.inputs.iter().map(|input| input.name.clone()));
        let outputs = Vec::from_iter(graph.outputs.iter().map(|output| output.name.clone()));
        writer.ports[0] = if inputs.len() > 1 { inputs } else { vec!["input".into()] };
        for mut name in if outputs.len() > 1 { outputs } else { vec!["output".into()] } {
            while writer.ports.iter().any(|names| names.contains(&name)) {
                name.push('_');
            }
            writer.ports[1].push(name);
        }
        let enter = |port: usize| {
            let name = writer.ports[0][port].clone();
            writer.layer.clone_from(&name);
            writer.enter(&name, &ports.inputs[port], graph.inputs[port].shape)
        };
        let inputs = (0..graph.inputs.len()).map(enter).collect();
        (writer, inputs)
    }

    /// A name that no port has.
    fn tensor_name(&self, kind: char, number: usize) -> String {
        let mut name = format!("{kind}{number}");
        while self.ports.iter().any(|names| names.contains(&name)) {
            name.push('_');
        }
        name
    }

    pub fn needs_opset(&mut self, opset: i64) {
        self.opset = self.opset.max(opset);
    }

    /// Appends a node and returns the name of its output. Weighted nodes get the layer's own name.
    pub fn node(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let weighted = ["Conv", "Gemm"].contains(&operator);
        let mut name = if weighted { self.layer.clone() } else { format!("{}_{operator}", self.layer) };
        while !self.names.insert(name.clone()) {
            name = format!("{name}_{}", self.graph.nodes.len());
        }
        let (inputs, output) =
            (inputs.iter().map(|&input| input.into()).collect(), self.tensor_name('t', self.graph.nodes.len()));
        let (operator, outputs) = (operator.into(), vec![output.clone()]);
        self.graph.nodes.push(proto::Node { inputs, outputs, name, operator, attributes, ..Default::default() });
        output
    }

    fn constant(&mut self, of: Type, dims: &[usize], raw: Vec<u8>) -> String {
        let (name, dims) =
            (self.tensor_name('c', self.graph.initializers.len()), dims.iter().map(|&dim| dim as i64).collect());
        let tensor =
            proto::Tensor { name: name.clone(), dims, data_type: of.into(), raw: raw.into(), ..Default::default() };
        self.graph.initializers.push(tensor);
        name
    }

    pub fn reals(&mut self, dims: &[usize], values: &[f32]) -> String {
        self.constant(Type::Float, dims, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn doubles(&mut self, dims: &[usize], values: impl IntoIterator<Item = f64>) -> String {
        let key = (dims.to_vec(), Vec::from_iter(values.into_iter().flat_map(f64::to_le_bytes)));
        let name = self.doubles.get(&key).cloned().unwrap_or_else(|| self.constant(Type::Double, dims, key.1.clone()));
        self.doubles.entry(key).or_insert(name).clone()
    }

    pub fn integers(&mut self, of: Type, dims: &[usize], values: impl IntoIterator<Item = i64>) -> String {
        let bytes = values.into_iter().flat_map(|value| value.to_le_bytes().into_iter().take(of.bits() as usize / 8));
        self.constant(of, dims, bytes.collect())
    }

    pub fn list(&mut self, values: &[usize]) -> String {
        self.integers(Type::Int64, &[values.len()], values.iter().map(|&value| value as i64))
    }

    /// The tensor `name`, whose samples have the dimensions `from`, with samples of `to`.
    fn reshape(&mut self, name: &str, from: &[usize], to: &[usize]) -> String {
        if from == to {
            return name.into();
        }
        let dims = self.list(&[&[0], to].concat());
        self.node("Reshape", &[name, &dims], Vec::new())
    }

    /// `x` as (batch, elements) with the channels slowest, or with rows and columns.
    pub fn shaped(&mut self, x: &Frames, flat: bool) -> Frames {
        let y = Frames { flat, shape: if flat { Shape::flat(x.shape.elements()) } else { x.shape }, ..x.clone() };
        y.named(self.reshape(&x.name, &x.dims(), &y.dims()))
    }

    /// The tensor `name`, laid out as `port`, as frames of `shape`.
    pub fn enter(&mut self, name: &str, port: &Port, shape: Shape) -> Frames {
        let x = Frames { name: String::new(), shape, flat: shape.pixels() == 1 };
        if port.channels_first || !is_interleaved(shape) {
            return x.named(self.reshape(name, &port.dims, &x.dims()));
        }
        let last = self.reshape(name, &port.dims, &[shape.height, shape.width, shape.channels]);
        x.named(self.node("Transpose", &[&last], vec![ints("perm", &[0, 3, 1, 2])]))
    }

    /// `x` laid out as `port`.
    pub fn leave(&mut self, x: &Frames, port: &Port) -> String {
        if port.channels_first || !is_interleaved(x.shape) {
            return self.reshape(&x.name, &x.dims(), &port.dims);
        }
        let last = self.node("Transpose", &[&x.name], vec![ints("perm", &[0, 2, 3, 1])]);
        self.reshape(&last, &[x.shape.height, x.shape.width, x.shape.channels], &port.dims)
    }

    pub fn finish(mut self, ports: &Ports, outputs: &[Frames]) -> Vec<u8> {
        for ((name, y), port) in self.ports[1].clone().into_iter().zip(outputs).zip(&ports.outputs) {
            self.layer.clone_from(&name);
            let last = self.leave(y, port);
            if outputs.len() > 1 || self.graph.nodes.last().is_none_or(|node| node.outputs[0] != last) {
                self.node("Identity", &[&last], Vec::new());
            }
            self.graph.nodes.last_mut().expect("there is a node").outputs = vec![name];
        }
        let side = |names: &[String], ports: &[Port]| {
            names.iter().zip(ports).map(|(name, port)| describe(name, port)).collect()
        };
        let (inputs, outputs) = (side(&self.ports[0], &ports.inputs), side(&self.ports[1], &ports.outputs));
        let graph = Some(proto::Graph { name: "network".into(), inputs, outputs, ..self.graph });
        let opsets = vec![proto::Opset { domain: String::new(), version: self.opset.max(BASE_OPSET) }];
        let ir_version = if self.opset > BASE_OPSET { 10 } else { 7 };
        proto::Model { ir_version, producer_name: "systole".into(), graph, opsets, functions: Vec::new() }
            .encode_to_vec()
    }
}
