//! Orders a graph's nodes, and runs them under each layout that its inputs might have.

use super::call::{Call, Value};
use super::constant::{Constant, data_type, elements, sizes};
use super::operators::{keeps_shape, screen};
use super::quantisers::{as_numbers, integers};
use super::stream::{Builder, Plane, Stream, inverse};
use super::{Imported, Outcome, Preprocessing, Unsupported, proto, refuse};
use crate::fixed::Format;
use crate::float::{self, Op};
use crate::graph::{self, Output, Shape};
use crate::onnx::{Port, Ports};
use crate::ops::{Affine, Layout};
use crate::validate::{MAX_ELEMENTS, MAX_NODES};
use std::collections::{BTreeSet, HashMap};

/// The most elements in all of a model's tensors together.
const MAX_TOTAL_ELEMENTS: usize = MAX_ELEMENTS;

/// The most inputs, and the most outputs.
const MAX_PORTS: usize = 64;

/// A model, or the nodes that stand in its way.
type Verdict = Result<Imported, Vec<Unsupported>>;

pub struct Source<'a> {
    graph: &'a proto::Graph,
    opset: i64,
    /// The nodes that the outputs need, each after those that it reads.
    order: Vec<usize>,
    constants: HashMap<&'a str, Value>,
    /// The names that the outputs need.
    needed: BTreeSet<&'a str>,
    inputs: Vec<Input<'a>>,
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

/// The nodes and names that the outputs need; the nodes in the file's order as far as their inputs allow.
fn sort(graph: &proto::Graph) -> Outcome<(Vec<usize>, BTreeSet<&str>)> {
    let mut writers = HashMap::new();
    for (at, node) in graph.nodes.iter().enumerate() {
        if let Some(name) =
            node.outputs.iter().find(|name| !name.is_empty() && writers.insert(name.as_str(), at).is_some())
        {
            refuse!("two nodes write the tensor {name:?}");
        }
    }
    let (mut needed, mut unseen) = (BTreeSet::from_iter(names(&graph.outputs)), names(&graph.outputs));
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
    let channels = builder.shape(&x).channels;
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
    Ok(if unchanged { x } else { builder.pointwise(&x, Op::Affine(Affine { scale, offset })) })
}

impl<'a> Source<'a> {
    pub fn new(graph: &'a proto::Graph, opset: i64) -> Outcome<Self> {
        if !(1..=MAX_PORTS).contains(&graph.outputs.len()) {
            refuse!("it has {} outputs, and must have 1 to {MAX_PORTS}", graph.outputs.len());
        } else if graph.nodes.len() > MAX_NODES {
            refuse!("it has {} nodes, and the limit is {MAX_NODES}", graph.nodes.len());
        } else if !graph.sparse_initializers.is_empty() {
            refuse!("sparse weights are not supported");
        }
        let (order, needed) = sort(graph)?;
        let (mut constants, mut total) = (HashMap::new(), 0);
        for tensor in graph.initializers.iter().filter(|tensor| needed.contains(tensor.name.as_str())) {
            let constant =
                Constant::decode(tensor).map_err(|reason| format!("the tensor {:?}: {reason}", tensor.name))?;
            charge(&mut total, &constant.dims)?;
            constants.insert(tensor.name.as_str(), constant.into());
        }
        let is_open = |name: &str| needed.contains(name) && !constants.contains_key(name);
        let inputs: Vec<_> = graph.inputs.iter().filter(|input| is_open(&input.name)).collect();
        let given = BTreeSet::from_iter(names(inputs.iter().copied()));
        if !(1..=MAX_PORTS).contains(&inputs.len()) || given.len() < inputs.len() {
            refuse!(
                "it has {} inputs that its outputs depend on, and must have 1 to {MAX_PORTS} different ones",
                inputs.len()
            );
        }
        let written: BTreeSet<&str> = graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str).collect();
        if let Some(name) =
            needed.iter().find(|&&name| is_open(name) && !given.contains(name) && !written.contains(name))
        {
            refuse!("nothing gives the tensor {name:?}");
        }
        let read = |input| Input::new(input).map_err(|reason| format!("the input {:?}: {reason}", input.name));
        let inputs = inputs.into_iter().map(read).collect::<Outcome<Vec<_>>>()?;
        inputs.iter().try_for_each(|input| charge(&mut total, &input.dims))?;
        if inputs.iter().any(|input| input.batch() != inputs[0].batch()) {
            refuse!("its inputs differ in the size of their batch");
        }
        Ok(Self { graph, opset, order, constants, needed, inputs })
    }

    /// ONNX does not say which axis of an input holds the channels: the layout that moves the least data is taken.
    pub fn import(&self, preprocessing: &Preprocessing) -> Outcome<Verdict> {
        let cost = |outcome: &Outcome<Verdict>| match outcome {
            Ok(Ok(imported)) => (0, moves(&imported.model)),
            Ok(Err(nodes)) => (nodes.len(), [0; 2]),
            Err(_) => (usize::MAX, [0; 2]),
        };
        if self.inputs.len() > 1 && *preprocessing != Preprocessing::default() {
            refuse!("it has several inputs, so one scale and offset cannot be meant for it; scale each in the model");
        }
        let options: Vec<_> =
            self.inputs.iter().map(|input| layouts(without_batch(&input.dims, input.batch()))).collect();
        let mut chosen: Vec<&(Port, Plane)> = options.iter().map(|layouts| &layouts[0]).collect();
        let mut best = self.run(&chosen, preprocessing);
        for (input, layout) in options.iter().enumerate().flat_map(|(at, all)| all[1..].iter().map(move |it| (at, it)))
        {
            if cost(&best) == (0, [0; 2]) {
                break;
            }
            let before = std::mem::replace(&mut chosen[input], layout);
            match self.run(&chosen, preprocessing) {
                other if cost(&other) < cost(&best) => best = other,
                _ => chosen[input] = before,
            }
        }
        best
    }

    /// `layouts` go by input.
    fn run(&self, layouts: &[&(Port, Plane)], preprocessing: &Preprocessing) -> Outcome<Verdict> {
        let inputs = || self.inputs.iter().zip(layouts.iter().map(|(_, plane)| plane));
        let named = inputs().map(|(input, plane)| graph::Input { name: input.name.into(), shape: plane.shape });
        let (mut builder, mut values) = (Builder::new(named.collect(), self.inputs[0].batch()), self.constants.clone());
        builder.name = "input".into();
        for (tensor, (&Input { name, ref dims, codes }, plane)) in builder.model.input_tensors().zip(inputs()) {
            let raw = Stream { dims: dims.clone(), tensor, places: plane.places.clone().into(), codes, softmax: None };
            let x = preprocess(&mut builder, raw, preprocessing)?;
            values.insert(
                name,
                codes.map_or(x.clone(), |codes| builder.pointwise(&x, Op::Quantise(codes.into()))).into(),
            );
        }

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
        if !refused.is_empty() {
            return Ok(Err(refused));
        }
        let output = |name| match values.get(name) {
            Some(Value::Stream(y)) => Ok((name, y)),
            _ => refuse!("its output {name:?} does not depend on the values of its input"),
        };
        let outputs = names(&self.graph.outputs).into_iter().map(output).collect::<Outcome<Vec<_>>>()?;
        finish(builder, layouts.iter().map(|(port, _)| port.clone()).collect(), &outputs).map(Ok)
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

/// Streams each named output by row, column and channel, or in the model's own order if it is flat.
fn finish(mut builder: Builder, inputs: Vec<Port>, streams: &[(&str, &Stream)]) -> Outcome<Imported> {
    builder.name = "output".into();
    let (mut outputs, mut ports) = (Vec::new(), Ports { inputs, outputs: Vec::new() });
    for &(name, y) in streams {
        let y = &as_numbers(&mut builder, y)?;
        let cost = |(_, plane): &(Port, Plane)| (plane.places != *y.places, plane.shape != builder.shape(y));
        let layouts = layouts(without_batch(&y.dims, builder.batch));
        let (port, plane) = layouts.into_iter().min_by_key(cost).expect("every shape has a layout");
        outputs.push(Output { name: name.into(), tensor: builder.arrange(y, plane).tensor });
        ports.outputs.push(port);
    }
    let model = builder.finish(outputs);
    model.validate().map_err(|invalid| invalid.to_string())?;
    let softmax = streams.iter().map(|(_, y)| y.softmax.as_ref().map(|(_, scores)| *scores)).collect();
    Ok(Imported { model, ports, softmax })
}
