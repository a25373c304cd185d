//! A graph that is being rewritten in the operators that the importer runs. It remembers the layer that each node
//! stands for, so that plans and errors use the file's own names.

use super::Unsupported;
use super::proto::{self, Attribute, Node, Type};
use std::collections::{HashMap, HashSet};

/// A node of the user's file.
#[derive(Clone, Default)]
struct Origin {
    layer: String,
    operator: String,
    /// Why it could not be translated.
    refusal: Option<String>,
}

#[derive(Default)]
pub struct Translation {
    pub graph: proto::Graph,
    /// The version of the standard operators.
    pub opset: i64,
    /// By the name of a node.
    origins: HashMap<String, Origin>,
    current: Origin,
    pub layers: Names,
    pub tensors: Names,
}

/// Names of one kind, no two of them equal.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    /// Whether the name was free.
    pub fn reserve(&mut self, name: &str) -> bool {
        self.0.insert(name.into())
    }

    /// `wish`, with a number after it if it is taken.
    pub fn claim(&mut self, wish: &str) -> String {
        let mut name = wish.to_owned();
        while !self.reserve(&name) {
            name = format!("{name}_{}", self.0.len());
        }
        name
    }

    /// A name for each layer, given the file's name for it and its operator. One that has no name, or repeats another's,
    /// is called after its operator and position.
    pub fn of_layers(&mut self, layers: &[(&str, &str)]) -> Vec<String> {
        let own: Vec<bool> = layers.iter().map(|(name, _)| !name.is_empty() && self.reserve(name)).collect();
        let name = |(at, &(name, operator)): (usize, &(&str, &str))| {
            if own[at] { name.into() } else { self.claim(&format!("{operator}_{at}")) }
        };
        layers.iter().enumerate().map(name).collect()
    }
}

/// A node's operator, after its domain unless that is the standard one.
pub fn qualified(node: &Node) -> String {
    if node.is_standard() { node.operator.clone() } else { format!("{}.{}", node.domain, node.operator) }
}

impl Translation {
    /// With the constants and the ports of `graph`, and no nodes yet.
    pub fn new(graph: proto::Graph, opset: i64) -> Self {
        Self { graph, opset, ..Self::default() }
    }

    /// The next nodes stand for this layer, whose name is among [`Self::layers`].
    pub fn start(&mut self, layer: &str, operator: &str) {
        self.current = Origin { layer: layer.into(), operator: operator.into(), refusal: None };
    }

    /// Appends a node. The first `main` one of a layer gets the layer's name.
    pub fn push(&mut self, node: Node, main: bool) {
        let name = match main && !self.origins.contains_key(&self.current.layer) {
            true => self.current.layer.clone(),
            false => self.layers.claim(&format!("{}_{}", self.current.layer, node.operator)),
        };
        self.origins.insert(name.clone(), self.current.clone());
        self.graph.nodes.push(Node { name, ..node });
    }

    fn tensor_name(&mut self) -> String {
        self.tensors.claim(&format!("#{}", self.tensors.0.len()))
    }

    /// A node with new names for its outputs. An input with no name is left out.
    fn draft(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>, outputs: usize) -> Node {
        let inputs = inputs.iter().map(|&input| input.into()).collect();
        let outputs = (0..outputs).map(|_| self.tensor_name()).collect();
        Node { inputs, outputs, operator: operator.into(), attributes, ..Node::default() }
    }

    /// Appends the node that does the layer's own work, and returns the names of its outputs.
    pub fn several(
        &mut self,
        operator: &str,
        inputs: &[&str],
        attributes: Vec<Attribute>,
        count: usize,
    ) -> Vec<String> {
        let node = self.draft(operator, inputs, attributes, count);
        let outputs = node.outputs.clone();
        self.push(node, true);
        outputs
    }

    /// The same, for one output.
    pub fn main(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        self.several(operator, inputs, attributes, 1).remove(0)
    }

    /// Appends a node that comes before or after the main one.
    pub fn step(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let node = self.draft(operator, inputs, attributes, 1);
        let output = node.outputs[0].clone();
        self.push(node, false);
        output
    }

    /// Appends a node that the importer will refuse for `reason`, along with whatever else it cannot build.
    pub fn refuse(&mut self, reason: String, inputs: &[&str], outputs: usize) -> Vec<String> {
        self.current.refusal = Some(reason);
        let outputs = self.several("Refused", inputs, Vec::new(), outputs);
        self.current.refusal = None;
        outputs
    }

    /// Renames the last node's outputs.
    pub fn gives(&mut self, outputs: Vec<String>) {
        self.graph.nodes.last_mut().expect("a layer has a node").outputs = outputs;
    }

    pub fn constant(&mut self, tensor: proto::Tensor) -> String {
        let name = self.tensor_name();
        self.graph.initializers.push(proto::Tensor { name: name.clone(), ..tensor });
        name
    }

    /// A tensor of an integer type of 8 bits or more.
    pub fn integers(&mut self, of: Type, dims: &[i64], values: &[i64]) -> String {
        self.constant(proto::Tensor {
            dims: dims.into(),
            data_type: of.into(),
            int64s: values.into(),
            ..<_>::default()
        })
    }

    pub fn list(&mut self, values: &[i64]) -> String {
        self.integers(Type::Int64, &[values.len() as i64], values)
    }

    pub fn reals(&mut self, values: &[f32]) -> String {
        let dims = if values.len() == 1 { Vec::new() } else { vec![values.len() as i64] };
        self.constant(proto::Tensor { dims, data_type: Type::Float.into(), floats: values.into(), ..<_>::default() })
    }

    pub fn transpose(&mut self, x: &str, order: &[i64]) -> String {
        self.step("Transpose", &[x], vec![Attribute::new("perm", order.to_vec())])
    }

    /// The real values of codes, whose scale may go along `axis`.
    pub fn dequantise(&mut self, [codes, scale, zero_point]: [&str; 3], axis: i64) -> String {
        self.step("DequantizeLinear", &[codes, scale, zero_point], vec![Attribute::new("axis", axis)])
    }

    /// The real values of a bias that is in the steps of its layer's products.
    pub fn dequantise_bias(&mut self, bias: &str, scales: [&str; 2]) -> String {
        let exact = self.step("Cast", &scales[..1], vec![Attribute::new("to", Type::Double as i64)]);
        let scale = self.step("Mul", &[&exact, scales[1]], Vec::new());
        self.dequantise([bias, &scale, ""], -1)
    }

    /// The fault of a node, laid to the layer that it stands for.
    pub fn unsupported(&self, node: &Node, reason: String) -> Unsupported {
        let Origin { layer, operator, refusal } = self.origins[&node.name].clone();
        Unsupported { node: layer, operator, reason: refusal.unwrap_or(reason) }
    }
}
