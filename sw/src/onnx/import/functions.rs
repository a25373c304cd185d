//! Replaces each call of a model's own functions with the function's nodes.

use super::file::MAX_BYTES;
use super::proto::{self, Attribute, Function, Node};
use super::translation::Names;
use super::{Outcome, refuse};
use crate::validate::MAX_NODES;
use prost::Message;
use std::collections::HashMap;

const MAX_DEPTH: usize = 32;

struct Inliner<'a> {
    /// By domain, name and overload.
    functions: HashMap<[&'a str; 3], &'a Function>,
    tensors: Names,
    nodes: Vec<Node>,
    /// How many more nodes, and how many more bytes of them, the calls may give.
    room: [usize; 2],
}

/// A node inside a call is named `CALL/NODE`, where a call with no name goes by its function's.
pub fn inline(graph: &mut proto::Graph, functions: &[Function]) -> Outcome<()> {
    // A body for one of QONNX's quantisers only stands in for it in other runtimes.
    let is_quantiser = |name: &str| ["Quant", "IntQuant", "BipolarQuant", "Trunc"].contains(&name);
    let is_qonnx = |domain: &str| domain.ends_with(".custom_op.general") || domain == "onnx.brevitas";
    let own = functions.iter().filter(|it| !(is_quantiser(&it.name) && is_qonnx(&it.domain)));
    let functions = own.map(|it| ([&*it.domain, &it.name, &it.overload], it)).collect();
    let room = [2 * MAX_NODES, MAX_BYTES as usize / 8];
    let mut inliner = Inliner { functions, tensors: Names::default(), nodes: Vec::new(), room };
    if inliner.functions.is_empty() {
        return Ok(());
    }
    let given = graph.inputs.iter().map(|input| &input.name).chain(graph.initializers.iter().map(|it| &it.name));
    for name in graph.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs)).chain(given) {
        inliner.tensors.reserve(name);
    }
    std::mem::take(&mut graph.nodes).into_iter().try_for_each(|node| inliner.add(node, 0))?;
    graph.nodes = inliner.nodes;
    Ok(())
}

impl Inliner<'_> {
    fn spend(&mut self, nodes: usize, bytes: usize) -> Outcome<()> {
        let left = self.room[0].checked_sub(nodes).zip(self.room[1].checked_sub(bytes));
        let limit = || format!("its functions expand to over {MAX_NODES} nodes or {} MiB", MAX_BYTES >> 23);
        self.room = left.ok_or_else(limit)?.into();
        Ok(())
    }

    fn add(&mut self, call: Node, depth: usize) -> Outcome<()> {
        let key = [&*call.domain, &call.operator, &call.overload];
        let Some(function) = self.functions.get(&key).copied().cloned() else {
            self.nodes.push(call);
            return Ok(());
        };
        if depth == MAX_DEPTH {
            refuse!("the function {:?} calls itself, or lies over {MAX_DEPTH} calls deep", function.name);
        }
        self.spend(1, function.encoded_len())?;
        // An input that the call leaves out has no name.
        let given = call.inputs.iter().cloned().chain(std::iter::repeat(String::new()));
        let mut names: HashMap<String, String> = function.inputs.iter().cloned().zip(given).collect();
        let mut copies = Vec::new();
        for (formal, actual) in function.outputs.iter().zip(&call.outputs).filter(|(_, actual)| !actual.is_empty()) {
            if let Some(same) = names.get(formal) {
                let (inputs, outputs) = (vec![same.clone()], vec![actual.clone()]);
                self.spend(1, same.len())?;
                copies.push(Node { inputs, outputs, operator: "Identity".into(), ..Node::default() });
            } else {
                names.insert(formal.clone(), actual.clone());
            }
        }
        let values: HashMap<&str, &Attribute> =
            function.defaults.iter().chain(&call.attributes).map(|it| (it.name.as_str(), it)).collect();
        for mut node in function.nodes {
            for name in node.inputs.iter_mut().chain(&mut node.outputs).filter(|name| !name.is_empty()) {
                let outer = names.entry(name.clone()).or_insert_with(|| self.tensors.claim(name));
                self.spend(0, outer.len())?;
                name.clone_from(outer);
            }
            node.attributes.retain(|it| it.reference.is_empty() || values.contains_key(it.reference.as_str()));
            for attribute in node.attributes.iter_mut().filter(|it| !it.reference.is_empty()) {
                let value = values[attribute.reference.as_str()];
                self.spend(0, value.encoded_len())?;
                *attribute = Attribute { name: attribute.name.clone(), ..value.clone() };
            }
            if !node.name.is_empty() || !call.name.is_empty() {
                let [outer, inner] = [&call, &node].map(|it| if it.name.is_empty() { &it.operator } else { &it.name });
                node.name = format!("{outer}/{inner}");
            }
            self.spend(1, node.name.len())?;
            self.add(node, depth + 1)?;
        }
        self.nodes.extend(copies);
        Ok(())
    }
}
