//! Rewrites ONNX Runtime's QOperator form as QDQ, and QONNX's channels-last operators as standard ones.

use super::proto::{self, Attribute, Node};
use super::translation::{Translation, qualified};
use std::collections::HashSet;

const QONNX: &str = "qonnx.custom_op.general";
const CHANNELS_LAST: &str = "qonnx.custom_op.channels_last";
const RUNTIME: &str = "com.microsoft";

pub fn standardise(mut graph: proto::Graph, opset: i64) -> Translation {
    let dynamic = dynamic_codes(&graph);
    let nodes = std::mem::take(&mut graph.nodes);
    let mut to = Translation::new(graph, opset);
    let ports = to.graph.inputs.iter().chain(&to.graph.outputs).map(|port| &port.name);
    let stored = to.graph.initializers.iter().map(|tensor| &tensor.name);
    for name in nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs)).chain(ports).chain(stored) {
        to.tensors.reserve(name);
    }
    // A converted TensorFlow Lite node lists every layer that was fused into it.
    let given = nodes.iter().map(|node| (if node.name.contains(';') { "" } else { &*node.name }, &*node.operator));
    let names = to.layers.of_layers(&Vec::from_iter(given));
    for (node, name) in nodes.into_iter().zip(names) {
        to.start(&name, &qualified(&node));
        rewrite(&mut to, node, &dynamic);
    }
    to
}

/// The codes of each DynamicQuantizeLinear whose only use is as the data of integer products. Their range changes with
/// each frame, so they are left in float, to be calibrated.
fn dynamic_codes(graph: &proto::Graph) -> HashSet<String> {
    let quantisers = graph.nodes.iter().filter(|node| node.operator == "DynamicQuantizeLinear");
    let mut codes: HashSet<&String> = quantisers.filter_map(|node| node.outputs.first()).collect();
    let is_product = |node: &Node| ["MatMulInteger", "ConvInteger"].contains(&node.operator.as_str());
    let read = graph.nodes.iter().flat_map(|node| node.inputs.iter().skip(is_product(node).into()));
    read.chain(graph.outputs.iter().map(|output| &output.name)).for_each(|name| _ = codes.remove(name));
    codes.into_iter().cloned().collect()
}

fn input(node: &Node, at: usize) -> &str {
    node.inputs.get(at).map_or("", String::as_str)
}

fn attribute<'a>(node: &'a Node, name: &str) -> Option<&'a Attribute> {
    node.attributes.iter().find(|attribute| attribute.name == name)
}

fn attributes_but(node: &Node, left_out: &[&str]) -> Vec<Attribute> {
    node.attributes.iter().filter(|attribute| !left_out.contains(&attribute.name.as_str())).cloned().collect()
}

fn rewrite(to: &mut Translation, node: Node, dynamic: &HashSet<String>) {
    let is_dynamic = |name: Option<&String>| name.is_some_and(|name| dynamic.contains(name));
    match (if node.is_standard() { "" } else { node.domain.as_str() }, node.operator.as_str()) {
        ("", "Quant" | "IntQuant" | "BipolarQuant" | "Trunc") => {
            return to.push(Node { domain: QONNX.into(), ..node }, true);
        }
        ("", "DynamicQuantizeLinear") if is_dynamic(node.outputs.first()) => {
            for (output, value) in node.outputs[1..].iter().zip([1.0, 0.0]) {
                let value = to.reals(&[value]);
                to.step("Identity", &[&value], Vec::new());
                to.gives(vec![output.clone()]);
            }
            to.main("Identity", &[input(&node, 0)], Vec::new());
            return to.gives(node.outputs[..1].into());
        }
        ("", "MatMulInteger" | "ConvInteger") => integer_product(to, &node, is_dynamic(node.inputs.first())),
        ("", "QLinearConv" | "QLinearMatMul") | (RUNTIME, "QGemm") => product(to, &node),
        (RUNTIME, "QLinearAdd" | "QLinearMul") => linear(to, &node, &[0, 3], 6),
        (RUNTIME, "QLinearConcat") => linear(to, &node, &Vec::from_iter((2..node.inputs.len()).step_by(3)), 0),
        (
            RUNTIME,
            "QLinearSigmoid"
            | "QLinearLeakyRelu"
            | "QLinearSoftmax"
            | "QLinearAveragePool"
            | "QLinearGlobalAveragePool"
            | "QLinearReduceMean",
        ) => linear(to, &node, &[0], 3),
        (CHANNELS_LAST, "Conv" | "MaxPool") | (QONNX, "MaxPoolNHWC") if node.outputs.len() == 1 => {
            let inputs = Vec::from_iter(node.inputs.iter().map(String::as_str));
            channels_last(to, &node, node.operator.trim_end_matches("NHWC"), &inputs, node.attributes.clone());
        }
        (CHANNELS_LAST, "BatchNormalization") if node.outputs.len() == 1 => batch_norm(to, &node),
        _ => return to.push(node, true),
    }
    to.gives(node.outputs);
}

/// The real values of the codes at input `at`, whose scale and zero point follow them.
fn real(to: &mut Translation, node: &Node, at: usize, axis: i64) -> String {
    to.dequantise([0, 1, 2].map(|next| input(node, at + next)), axis)
}

/// Quantises by the scale at input `at`, and the zero point after it.
fn quantise(to: &mut Translation, node: &Node, y: &str, at: usize) {
    if input(node, at + 1).is_empty() {
        to.refuse("its output has no zero point, so its type is unknown".into(), &[y], 1);
    } else {
        to.step("QuantizeLinear", &[y, input(node, at), input(node, at + 1)], Vec::new());
    }
}

/// A standard operator between quantised `operands` and the output, whose scale is input `output`.
fn linear(to: &mut Translation, node: &Node, operands: &[usize], output: usize) {
    let reals: Vec<String> = operands.iter().map(|&at| real(to, node, at, 1)).collect();
    let (reals, operator) = (Vec::from_iter(reals.iter().map(String::as_str)), &node.operator["QLinear".len()..]);
    let attributes = attributes_but(node, &["channels_last", "opset"]);
    let y = match attribute(node, "channels_last").is_some_and(|last| last.int() != 0) {
        true => channels_last(to, node, operator, &reals, attributes),
        false => to.main(operator, &reals, attributes),
    };
    quantise(to, node, &y, output);
}

fn product(to: &mut Translation, node: &Node) {
    let transposed = attribute(node, "transB").is_some_and(|flag| flag.int() != 0);
    // The axis of the weights' filters, and the inputs that hold the bias and the output's scale.
    let (operator, axis, bias, output) = match node.operator.as_str() {
        "QLinearConv" => ("Conv", 0, 8, 6),
        "QLinearMatMul" => ("MatMul", -1, 8, 6),
        _ => ("Gemm", i64::from(!transposed), 6, 7),
    };
    let (x, weights, scales) = (real(to, node, 0, -2), real(to, node, 3, axis), [input(node, 1), input(node, 4)]);
    let bias = Some(input(node, bias)).filter(|bias| !bias.is_empty()).map(|bias| to.dequantise_bias(bias, scales));
    // QGemm's `alpha` scales the bias too.
    let beta = attribute(node, "alpha").map(|alpha| Attribute { name: "beta".into(), ..alpha.clone() });
    let attributes = node.attributes.iter().cloned().chain(beta).collect();
    let y = to.main(operator, &[&x, &weights, &bias.unwrap_or_default()], attributes);
    if operator != "Gemm" || !input(node, output).is_empty() {
        quantise(to, node, &y, output);
    }
}

/// The sums of the products of codes, less their zero points.
fn integer_product(to: &mut Translation, node: &Node, dynamic: bool) {
    let (operator, one) = (node.operator.trim_end_matches("Integer"), to.reals(&[1.0]));
    let x = if dynamic { input(node, 0).into() } else { to.dequantise([input(node, 0), &one, input(node, 2)], -2) };
    let weights = to.dequantise([input(node, 1), &one, input(node, 3)], if operator == "Conv" { 0 } else { -1 });
    to.main(operator, &[&x, &weights], node.attributes.clone());
}

/// A window over an input that has its channels last, as any weights have.
fn channels_last(to: &mut Translation, node: &Node, operator: &str, inputs: &[&str], with: Vec<Attribute>) -> String {
    let lengths = ["kernel_shape", "strides", "dilations"].into_iter().find_map(|name| attribute(node, name));
    let (first, last): (&[i64], &[i64]) = match lengths.map(|list| list.ints.len()) {
        Some(1) => (&[0, 2, 1], &[0, 2, 1]),
        _ => (&[0, 3, 1, 2], &[0, 2, 3, 1]),
    };
    let moved: Vec<String> = inputs.iter().take(2).map(|x| to.transpose(x, first)).collect();
    let inputs = Vec::from_iter(moved.iter().map(String::as_str).chain(inputs.iter().skip(2).copied()));
    let y = to.main(operator, &inputs, with);
    to.transpose(&y, last)
}

/// The node does not give its input's rank, so the axes between the batch and the channels are joined.
fn batch_norm(to: &mut Translation, node: &Node) {
    let [shape, channels] = [0, 1].map(|at| to.step("Shape", &[input(node, at)], Vec::new()));
    let leading = to.list(&[0, -1]);
    let joined = to.step("Concat", &[&leading, &channels], vec![Attribute::new("axis", 0)]);
    let x = to.step("Reshape", &[input(node, 0), &joined], Vec::new());
    let x = to.transpose(&x, &[0, 2, 1]);
    let inputs = Vec::from_iter([&x].into_iter().chain(node.inputs.iter().skip(1)).map(String::as_str));
    let y = to.main("BatchNormalization", &inputs, node.attributes.clone());
    let y = to.transpose(&y, &[0, 2, 1]);
    to.step("Reshape", &[&y, &shape], Vec::new());
}
