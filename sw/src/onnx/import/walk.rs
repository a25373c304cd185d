//! Orders a graph's nodes, and runs them under each layout that its inputs might have.

use super::call::{Call, Value};
use super::constant::{Constant, elements};
use super::inputs::{self, Input};
use super::operators::{keeps_shape, passes_softmax, screen};
use super::quantisers::as_numbers;
use super::stream::{Builder, Plane, Stream, Use, inverse};
use super::translation::Translation;
use super::{Imported, Outcome, Preprocessing, Unsupported, proto, refuse};
use crate::float::{self, Op};
use crate::graph::{self, Output, Shape};
use crate::onnx::{Port, Ports};
use crate::ops::Layout;
use crate::validate::{MAX_ELEMENTS, MAX_NODES};
use std::collections::{BTreeSet, HashMap};

/// The most elements in all of a model's tensors together.
const MAX_TOTAL_ELEMENTS: usize = MAX_ELEMENTS;

/// The most inputs, and the most outputs.
const MAX_PORTS: usize = 64;

/// A model, or the nodes that stand in its way.
type Verdict = Result<Imported, Vec<Unsupported>>;

pub struct Source<'a> {
    translation: &'a Translation,
    preprocessing: &'a Preprocessing,
    /// The nodes that the outputs need, each after those that it reads.
    order: Vec<usize>,
    constants: HashMap<&'a str, Value>,
    /// What becomes of each tensor that the outputs need.
    uses: HashMap<&'a str, Use>,
    batch: usize,
    inputs: Vec<Input<'a>>,
}

/// One way to stream an input.
struct Reading {
    /// With the batch.
    dims: Vec<usize>,
    port: Port,
    plane: Plane,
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
        Some(at) => refuse!("its graph has a cycle, which the node {:?} waits on", graph.nodes[at].name),
        None => Ok((order, needed)),
    }
}

/// The nodes that can be refused with no knowledge of their inputs.
pub fn screened(translation: &Translation) -> Vec<Unsupported> {
    let refusal = |node| {
        let reason = screen(&Call { node, inputs: Vec::new(), opset: translation.opset }).err()?;
        Some(translation.unsupported(node, reason))
    };
    once_each(translation.graph.nodes.iter().take(MAX_NODES).filter_map(refusal).collect())
}

/// A layer that became several nodes is refused for the first of their faults.
fn once_each(mut refused: Vec<Unsupported>) -> Vec<Unsupported> {
    let mut layers = BTreeSet::new();
    refused.retain(|it| layers.insert(it.node.clone()));
    refused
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

/// What the nodes that only move data cost: the elements that they hold back, then the reshapes.
fn moves(model: &float::Model) -> [usize; 2] {
    let layouts =
        || model.nodes.iter().filter_map(|node| if let Op::Layout(it) = &node.op { Some((it, node)) } else { None });
    let held = layouts().map(|(layout, node)| layout.held(model.shape(node.inputs[0]))).sum();
    [held, layouts().filter(|(layout, _)| **layout == Layout::Reshape).count()]
}

/// What becomes of each tensor that the nodes at `order` or the outputs read.
fn uses<'a>(graph: &'a proto::Graph, order: &[usize], keep_softmax: bool) -> HashMap<&'a str, Use> {
    let of_outputs = if keep_softmax { Use::Computed } else { Use::Given };
    let mut uses = HashMap::from_iter(names(&graph.outputs).into_iter().map(|name| (name, of_outputs)));
    for node in order.iter().rev().map(|&at| &graph.nodes[at]) {
        let onward = node.outputs.iter().filter_map(|name| uses.get(name.as_str())).copied().fold(Use::Given, Use::max);
        let own = match passes_softmax(node) {
            true if node.operator == "Shape" => Use::Given,
            true => onward,
            false => Use::Computed,
        };
        for name in node.inputs.iter().filter(|name| !name.is_empty()) {
            uses.entry(name).and_modify(|other: &mut Use| *other = own.max(*other)).or_insert(own);
        }
    }
    uses
}

/// The size of the batch. An input that goes straight into a recurrent layer has its steps first, and then the batch.
fn batch(graph: &proto::Graph, inputs: &[Input]) -> Outcome<usize> {
    let has_steps_first = |input: &Input| {
        let reads = |node: &&proto::Node| node.inputs.first().is_some_and(|name| name == input.name);
        let is_recurrent = |node: &proto::Node| ["GRU", "LSTM"].contains(&node.operator.as_str());
        let has_layout = |node: &proto::Node| node.attributes.iter().any(|it| it.name == "layout" && it.int() != 0);
        input.shapes[0].0.get(1) == Some(&1)
            && graph.nodes.iter().filter(reads).any(|it| is_recurrent(it) && !has_layout(it))
    };
    if inputs.iter().any(has_steps_first) {
        return Ok(1);
    } else if inputs.iter().any(|input| input.batch() != inputs[0].batch()) {
        refuse!("its inputs differ in the size of their batch");
    }
    Ok(inputs[0].batch())
}

/// The ways to stream each shape that `input` may have.
fn readings(input: &Input, batch: usize) -> Vec<Reading> {
    let of_shape = |(dims, channels_first): &(Vec<usize>, Option<bool>)| {
        let channels = channels_first.map(|first| dims[if first { 1 } else { dims.len() - 1 }]);
        let mut layouts = layouts(without_batch(dims, batch));
        layouts.retain(|(port, plane)| {
            channels.is_none_or(|count| count == plane.shape.channels && *channels_first == Some(port.channels_first))
        });
        Vec::from_iter(layouts.into_iter().map(|(port, plane)| Reading { dims: dims.clone(), port, plane }))
    };
    input.shapes.iter().flat_map(of_shape).collect()
}

impl<'a> Source<'a> {
    pub fn new(translation: &'a Translation, preprocessing: &'a Preprocessing) -> Outcome<Self> {
        let graph = &translation.graph;
        if !(1..=MAX_PORTS).contains(&graph.outputs.len()) {
            refuse!("it has {} outputs, and must have 1 to {MAX_PORTS}", graph.outputs.len());
        } else if graph.nodes.len() > MAX_NODES {
            refuse!("it has {} nodes, and the limit is {MAX_NODES}", graph.nodes.len());
        } else if !graph.sparse_initializers.is_empty() {
            refuse!("sparse weights are not supported");
        }
        let (order, needed) = sort(graph)?;
        let (mut constants, mut total, mut causes) = (HashMap::new(), 0, Vec::new());
        for tensor in graph.initializers.iter().filter(|tensor| needed.contains(tensor.name.as_str())) {
            let constant = Constant::decode(tensor).unwrap_or_else(|reason| {
                causes.push(format!("the tensor {:?}: {reason}", tensor.name));
                Constant::scalar(0.0)
            });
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
        let missing = needed.iter().filter(|&&name| is_open(name) && !given.contains(name) && !written.contains(name));
        causes.extend(missing.map(|name| format!("nothing gives the tensor {name:?}")));
        let read = inputs::read(&inputs, preprocessing.size.as_ref()).into_iter();
        let inputs: Vec<Input> = read.filter_map(|input| input.map_err(|cause| causes.push(cause)).ok()).collect();
        if !causes.is_empty() {
            return Err(causes.join("\n  "));
        }
        inputs.iter().try_for_each(|input| charge(&mut total, &input.shapes[0].0))?;
        let (uses, batch) = (uses(graph, &order, preprocessing.keep_softmax), batch(graph, &inputs)?);
        Ok(Self { translation, preprocessing, order, constants, uses, batch, inputs })
    }

    /// ONNX does not say which axis of an input holds the channels: the layout that moves the least data is taken.
    pub fn import(&self) -> Outcome<Verdict> {
        let nodes = &self.translation.graph.nodes;
        // Of two layouts that fail, the one that gets farther has the real cause.
        let unreached = |fault: &Unsupported| nodes.iter().skip_while(|node| node.name != fault.node).count();
        let cost = |outcome: &Outcome<Verdict>| match outcome {
            Ok(Ok(imported)) => (0, moves(&imported.model)),
            Ok(Err(faults)) => (1 + unreached(&faults[0]), [faults.len(), 0]),
            Err(_) => (usize::MAX, [0; 2]),
        };
        if self.inputs.len() > 1 && self.preprocessing.scales() {
            refuse!("it has several inputs, so one scale and offset cannot be meant for it; scale each in the model");
        }
        let options: Vec<_> = self.inputs.iter().map(|input| readings(input, self.batch)).collect();
        let mut chosen: Vec<&Reading> = options.iter().map(|layouts| &layouts[0]).collect();
        let mut best = self.run(&chosen);
        for (input, layout) in options.iter().enumerate().flat_map(|(at, all)| all[1..].iter().map(move |it| (at, it)))
        {
            if cost(&best) == (0, [0; 2]) {
                break;
            }
            let before = std::mem::replace(&mut chosen[input], layout);
            match self.run(&chosen) {
                other if cost(&other) < cost(&best) => best = other,
                _ => chosen[input] = before,
            }
        }
        best
    }

    /// `readings` go by input.
    fn run(&self, readings: &[&Reading]) -> Outcome<Verdict> {
        let (Translation { graph, opset, .. }, inputs) = (self.translation, || self.inputs.iter().zip(readings));
        let named = inputs().map(|(input, it)| graph::Input { name: input.name.into(), shape: it.plane.shape });
        let (mut builder, mut values) = (Builder::new(named.collect(), self.batch), self.constants.clone());
        builder.name = "input".into();
        for (tensor, (&Input { name, codes, .. }, reading)) in builder.model.input_tensors().zip(inputs()) {
            let Reading { dims, plane, .. } = reading;
            let raw = Stream { dims: dims.clone(), tensor, places: plane.places.clone().into(), codes, softmax: None };
            let x = self.preprocessing.apply(&mut builder, raw)?;
            values.insert(
                name,
                codes.map_or(x.clone(), |codes| builder.pointwise(&x, Op::Quantise(codes.into()))).into(),
            );
        }

        let (mut refused, mut total) = (Vec::new(), 0);
        for &at in &self.order {
            let node = &graph.nodes[at];
            let inputs = node.inputs.iter().map(|name| values.get(name.as_str()).cloned()).collect();
            let call = Call { node, inputs, opset: *opset };
            builder.name.clone_from(&node.name);
            let use_of = |name: &String| self.uses.get(name.as_str()).copied().unwrap_or(Use::Unread);
            builder.uses = node.outputs.iter().map(use_of).collect();
            let outputs = step(&mut builder, &call).unwrap_or_else(|reason| {
                refused.push(self.translation.unsupported(node, reason));
                let streams = call.inputs.iter().flatten().filter(|input| matches!(input, Value::Stream(_)));
                Vec::from_iter(
                    streams.max_by_key(|x| elements(x.dims())).filter(|_| keeps_shape(&node.operator)).cloned(),
                )
            });
            for (value, name) in outputs.into_iter().zip(&node.outputs).filter(|(_, name)| !name.is_empty()) {
                charge(&mut total, value.dims())?;
                values.insert(name, value);
            }
        }
        if !refused.is_empty() {
            return Ok(Err(once_each(refused)));
        }
        let output = |name| match values.get(name) {
            Some(Value::Stream(y)) => Ok((name, y)),
            _ => refuse!("its output {name:?} does not depend on the values of its input"),
        };
        let outputs = names(&graph.outputs).into_iter().map(output).collect::<Outcome<Vec<_>>>()?;
        finish(builder, readings.iter().map(|reading| reading.port.clone()).collect(), &outputs).map(Ok)
    }
}

/// The node's outputs, or none if an unsupported node before it hides its inputs.
fn step(builder: &mut Builder, call: &Call) -> Outcome<Vec<Value>> {
    let operator = screen(call)?;
    let known = call.node.inputs.iter().zip(&call.inputs).all(|(name, value)| name.is_empty() || value.is_some());
    if known { operator.run(builder, call) } else { Ok(Vec::new()) }
}

/// Streams each named output by row, column and channel, or in the model's own order if it is flat.
fn finish(mut builder: Builder, inputs: Vec<Port>, streams: &[(&str, &Stream)]) -> Outcome<Imported> {
    builder.name = "output".into();
    let (mut outputs, mut ports) = (Vec::new(), Ports { inputs, outputs: Vec::new() });
    for &(name, y) in streams {
        let y = &as_numbers(&mut builder, y)?;
        let cost = |(_, plane): &(Port, Plane)| (builder.held(y, plane), plane.shape != builder.shape(y));
        let layouts = layouts(without_batch(&y.dims, builder.batch));
        let (port, plane) = layouts.into_iter().min_by_key(cost).expect("every shape has a layout");
        outputs.push(Output { name: name.into(), tensor: builder.arrange(y, plane).tensor });
        ports.outputs.push(port);
    }
    let model = builder.finish(outputs);
    model.validate().map_err(|invalid| invalid.to_string())?;
    let softmax = streams.iter().map(|(_, y)| y.softmax).collect();
    Ok(Imported { model, ports, softmax })
}
