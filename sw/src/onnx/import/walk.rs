//! Orders a graph's nodes, and runs them under each layout that its input might have.

use super::call::{Call, Value};
use super::constant::{Constant, data_type, elements, sizes};
use super::operators::{keeps_shape, screen};
use super::quantisers::{as_numbers, integers};
use super::stream::{Builder, Plane, Stream, inverse};
use super::{Imported, Outcome, Preprocessing, Unsupported, proto, refuse};
use crate::fixed::Format;
use crate::float::{self, Op};
use crate::graph::{Layout, Shape};
use crate::onnx::{Port, Ports};
use crate::validate::{MAX_ELEMENTS, MAX_NODES};
use std::collections::{BTreeSet, HashMap};

/// The most elements in all of a model's tensors together.
const MAX_TOTAL_ELEMENTS: usize = MAX_ELEMENTS;

/// A model, or the nodes that stand in its way.
type Verdict = Result<Imported, Vec<Unsupported>>;

pub struct Source<'a> {
    graph: &'a proto::Graph,
    opset: i64,
    /// The nodes that the output needs, each after those that it reads.
    order: Vec<usize>,
    constants: HashMap<&'a str, Value>,
    /// The names that the output needs.
    needed: BTreeSet<&'a str>,
    input: Input<'a>,
}

struct Input<'a> {
    name: &'a str,
    /// With the batch, which is 1 if it is symbolic. A lone vector has none.
    dims: Vec<usize>,
    codes: Option<Format>,
}

fn charge(total: &mut usize, dims: &[usize]) -> Outcome<()> {
    *total += elements(dims)?;
    if *total > MAX_TOTAL_ELEMENTS {
        refuse!("its tensors have over {MAX_TOTAL_ELEMENTS} elements in all");
    }
    Ok(())
}

fn names<'a>(values: impl IntoIterator<Item = &'a proto::ValueInfo>) -> Vec<&'a str> {
    values.into_iter().map(|value| value.name.as_str()).collect()
}

/// The nodes and names that `output` needs; the nodes in the file's order as far as their inputs allow.
fn sort<'a>(graph: &'a proto::Graph, output: &'a str) -> Outcome<(Vec<usize>, BTreeSet<&'a str>)> {
    let mut writers = HashMap::new();
    for (at, node) in graph.nodes.iter().enumerate() {
        if let Some(name) =
            node.outputs.iter().find(|name| !name.is_empty() && writers.insert(name.as_str(), at).is_some())
        {
            refuse!("two nodes write the tensor {name:?}");
        }
    }
    let (mut needed, mut unseen) = (BTreeSet::from([output]), vec![output]);
    let (mut waits, mut readers) = (HashMap::new(), vec![Vec::new(); graph.nodes.len()]);
    while let Some(name) = unseen.pop() {
        let Some(&at) = writers.get(name).filter(|at| !waits.contains_key(*at)) else { continue };
        let inputs = graph.nodes[at].inputs.iter().map(String::as_str).filter(|name| !name.is_empty());
        let before = inputs.clone().filter_map(|name| writers.get(name));
        waits.insert(at, before.map(|&writer| readers[writer].push(at)).count());
        unseen.extend(inputs.filter(|name| needed.insert(name)));
    }
    let mut ready: BTreeSet<usize> = waits.iter().filter(|(_, count)| **count == 0).map(|(&at, _)| at).collect();
    let mut order = Vec::new();
    while let Some(at) = ready.pop_first() {
        order.push(at);
        for reader in &readers[at] {
            waits.entry(*reader).and_modify(|count| *count -= 1);
            ready.extend((waits[reader] == 0).then_some(reader));
        }
    }
    match waits.iter().filter(|(_, count)| **count > 0).map(|(&at, _)| at).min() {
        Some(at) => refuse!("its graph has a cycle, which the node {:?} waits on", label(graph, at)),
        None => Ok((order, needed)),
    }
}

/// The node's name, or else its operator and position.
fn label(graph: &proto::Graph, at: usize) -> String {
    let node = &graph.nodes[at];
    if node.name.is_empty() { format!("{}_{at}", node.operator) } else { node.name.clone() }
}

/// The nodes that can be refused with no knowledge of their inputs.
pub fn screened(graph: &proto::Graph, opset: i64) -> Vec<Unsupported> {
    let refusal = |(at, node)| Some(unsupported(graph, at, screen(&Call { node, inputs: Vec::new(), opset }).err()?));
    graph.nodes.iter().enumerate().take(MAX_NODES).filter_map(refusal).collect()
}

fn unsupported(graph: &proto::Graph, at: usize, reason: String) -> Unsupported {
    Unsupported { node: label(graph, at), operator: graph.nodes[at].operator.clone(), reason }
}

impl<'a> Input<'a> {
    fn new(info: &'a proto::ValueInfo) -> Outcome<Self> {
        let tensor = info.value_type.as_ref().and_then(|of| of.tensor.as_ref()).ok_or("it is not a tensor")?;
        let (of, dims) = (data_type(tensor.element.into())?, &tensor.shape.as_ref().ok_or("it has no shape")?.dims);
        let size = |(axis, dim): (usize, &proto::Dim)| {
            let fixed = dim.value.filter(|&size| size > 0).or((axis == 0).then_some(1));
            fixed.ok_or(format!("axis {axis} has no fixed size; only the batch may vary"))
        };
        let dims = sizes(&dims.iter().enumerate().map(size).collect::<Outcome<Vec<_>>>()?)?;
        elements(&dims)?;
        Ok(Self { name: &info.name, dims, codes: (!of.is_real()).then(|| integers(of)).transpose()? })
    }

    fn batch(&self) -> usize {
        if self.dims.len() > 1 { self.dims[0] } else { 1 }
    }
}

/// One sample's dimensions.
fn without_batch(dims: &[usize], batch: usize) -> &[usize] {
    if dims.len() > 1 && dims[0] == batch || batch > 1 { &dims[1..] } else { dims }
}

/// The ways to stream a sample of `dims`, those with the fewest channels first.
fn layouts(dims: &[usize]) -> Vec<(Port, Plane)> {
    let frame = |lengths: &[usize], channels| match lengths {
        [rows @ .., width] if !rows.is_empty() => Shape::new(rows.iter().product(), *width, channels),
        _ => Shape::new(lengths.iter().product(), 1, channels),
    };
    let mut shapes = match dims {
        [first, .., last] => vec![(frame(&dims[..dims.len() - 1], *last), false), (frame(&dims[1..], *first), true)],
        _ => vec![(Shape::flat(dims.iter().product()), false)],
    };
    shapes.extend((dims.len() == 2).then(|| (frame(dims, 1), false)));
    shapes.sort_by_key(|(shape, _)| shape.channels);
    let layout = |(shape, channels_first)| {
        let port = Port { dims: dims.to_vec(), channels_first };
        let places = inverse(&port.sources().into_iter().map(|at| at as usize).collect::<Vec<_>>());
        (port, Plane { shape, places })
    };
    shapes.into_iter().map(layout).collect()
}

/// The nodes that only move data: those that need a frame buffer, then the others.
fn moves(model: &float::Model) -> [usize; 2] {
    let count = |is: fn(&Op) -> bool| model.nodes.iter().filter(|node| is(&node.op)).count();
    [count(|op| matches!(op, Op::Layout(Layout::Reorder { .. }))), count(|op| *op == Op::Layout(Layout::Reshape))]
}

fn preprocess(builder: &mut Builder, x: Stream, preprocessing: &Preprocessing) -> Outcome<Stream> {
    let channels = builder.model.input.channels;
    let by_channel = |values: &[f32], default: f32| match values {
        [] => Ok(vec![default; channels]),
        _ if values.iter().any(|value| !value.is_finite()) => refuse!("the input's scale and offset must be finite"),
        [value] => Ok(vec![*value; channels]),
        _ if values.len() == channels => Ok(values.to_vec()),
        _ => refuse!("the input has {channels} channels, and {} scales or offsets are given", values.len()),
    };
    let (scale, offset) = (by_channel(&preprocessing.scale, 1.0)?, by_channel(&preprocessing.offset, 0.0)?);
    if scale.contains(&0.0) {
        refuse!("the input's scale cannot be 0");
    }
    let unchanged = scale == vec![1.0; channels] && offset == vec![0.0; channels];
    Ok(if unchanged { x } else { builder.pointwise(&x, Op::Affine { scale, offset }) })
}

impl<'a> Source<'a> {
    pub fn new(graph: &'a proto::Graph, opset: i64) -> Outcome<Self> {
        let &[output] = names(&graph.outputs).as_slice() else {
            refuse!("it has the outputs {:?}, and must have exactly one", names(&graph.outputs));
        };
        if graph.nodes.len() > MAX_NODES {
            refuse!("it has {} nodes, and the limit is {MAX_NODES}", graph.nodes.len());
        } else if !graph.sparse_initializers.is_empty() {
            refuse!("sparse weights are not supported");
        }
        let (order, needed) = sort(graph, output)?;
        let (mut constants, mut total) = (HashMap::new(), 0);
        for tensor in graph.initializers.iter().filter(|tensor| needed.contains(tensor.name.as_str())) {
            let constant =
                Constant::decode(tensor).map_err(|reason| format!("the tensor {:?}: {reason}", tensor.name))?;
            charge(&mut total, &constant.dims)?;
            constants.insert(tensor.name.as_str(), constant.into());
        }
        let is_open = |name: &str| needed.contains(name) && !constants.contains_key(name);
        let inputs: Vec<_> = graph.inputs.iter().filter(|input| is_open(&input.name)).collect();
        let &[input] = inputs.as_slice() else {
            refuse!("it has the inputs {:?}, and must have exactly one", names(inputs))
        };
        let written: BTreeSet<&str> = graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str).collect();
        if let Some(name) = needed.iter().find(|&&name| is_open(name) && name != input.name && !written.contains(name))
        {
            refuse!("nothing gives the tensor {name:?}");
        }
        let input = Input::new(input).map_err(|reason| format!("the input {:?}: {reason}", input.name))?;
        Ok(Self { graph, opset, order, constants, needed, input })
    }

    /// ONNX does not say which axis of the input holds the channels: the layout that moves the least data is taken.
    pub fn import(&self, preprocessing: &Preprocessing) -> Outcome<Verdict> {
        let cost = |outcome: &Outcome<Verdict>| match outcome {
            Ok(Ok(imported)) => (0, moves(&imported.model)),
            Ok(Err(nodes)) => (nodes.len(), [0; 2]),
            Err(_) => (usize::MAX, [0; 2]),
        };
        let layouts = layouts(without_batch(&self.input.dims, self.input.batch()));
        let mut outcomes = layouts.into_iter().map(|(port, plane)| self.run(port, plane, preprocessing));
        let first = outcomes.next().expect("every shape has a layout");
        if cost(&first) == (0, [0; 2]) {
            return first;
        }
        outcomes.fold(first, |best, other| if cost(&other) < cost(&best) { other } else { best })
    }

    fn run(&self, input: Port, plane: Plane, preprocessing: &Preprocessing) -> Outcome<Verdict> {
        let mut builder = Builder::new(plane.shape, self.input.batch());
        builder.name = "input".into();
        let (dims, codes) = (self.input.dims.clone(), self.input.codes);
        let raw = Stream { dims, tensor: 0, places: plane.places.into(), codes, softmax: None };
        let x = preprocess(&mut builder, raw, preprocessing)?;
        let mut values = self.constants.clone();
        values.insert(
            self.input.name,
            codes.map_or(x.clone(), |codes| builder.pointwise(&x, Op::Quantise(codes))).into(),
        );

        let (mut refused, mut total) = (Vec::new(), 0);
        for &at in &self.order {
            let node = &self.graph.nodes[at];
            let inputs = node.inputs.iter().map(|name| values.get(name.as_str()).cloned()).collect();
            let call = Call { node, inputs, opset: self.opset };
            // A converted TensorFlow Lite node lists every layer that was fused into it.
            builder.name =
                if node.name.contains(';') { format!("{}_{at}", node.operator) } else { label(self.graph, at) };
            let value = self.step(&mut builder, &call).unwrap_or_else(|reason| {
                refused.push(unsupported(self.graph, at, reason));
                let streams = call.inputs.iter().flatten().filter(|input| matches!(input, Value::Stream(_)));
                streams.max_by_key(|x| elements(x.dims())).filter(|_| keeps_shape(&node.operator)).cloned()
            });
            if let (Some(value), Some(name)) = (value, node.outputs.first()) {
                charge(&mut total, value.dims())?;
                values.insert(name, value);
            }
        }
        match values.get(self.graph.outputs[0].name.as_str()) {
            _ if !refused.is_empty() => Ok(Err(refused)),
            Some(Value::Stream(y)) => finish(builder, input, y).map(Ok),
            _ => refuse!("its output does not depend on the values of its input"),
        }
    }

    /// The node's output, or `None` if an unsupported node before it hides its inputs.
    fn step(&self, builder: &mut Builder, call: &Call) -> Outcome<Option<Value>> {
        let operator = screen(call)?;
        if call.node.outputs.iter().skip(1).any(|name| self.needed.contains(name.as_str())) {
            refuse!("only its first output is supported");
        }
        let known = call.node.inputs.iter().zip(&call.inputs).all(|(name, value)| name.is_empty() || value.is_some());
        known.then(|| operator.run(builder, call)).transpose()
    }
}

/// Streams the output `y` by row, column and channel, or in the model's own order if it is flat.
fn finish(mut builder: Builder, input: Port, y: &Stream) -> Outcome<Imported> {
    builder.name = "output".into();
    let y = &as_numbers(&mut builder, y)?;
    let cost = |(_, plane): &(Port, Plane)| (plane.places != *y.places, plane.shape != builder.shape(y));
    let layouts = layouts(without_batch(&y.dims, builder.batch));
    let (output, plane) = layouts.into_iter().min_by_key(cost).expect("every shape has a layout");
    let tensor = builder.arrange(y, plane).tensor;
    let model = builder.finish(tensor);
    model.validate().map_err(|invalid| invalid.to_string())?;
    Ok(Imported { model, ports: Ports { input, output }, softmax: y.softmax.as_ref().map(|softmax| softmax.1) })
}
