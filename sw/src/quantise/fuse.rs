//! Groups float nodes into stages, each of which one fixed-point node can compute.

use super::calibrate::{EMPTY, Range, union};
use crate::fixed::{Format, Quantiser};
use crate::float::{self, Op};
use crate::graph::{Graph, Node, Tensor};
use crate::ops::Operator;
use crate::ops::{Activation, Affine, Curve, Function};
use std::borrow::Cow;

/// A table indexed by codes wider than this costs more than a stage of its own.
const MAX_TABLE_BITS: u32 = 10;

/// `head`, then `x * scale + offset` by channel, then `tail`. A pointwise head is itself in one of those.
pub struct Stage<'a> {
    pub head: Cow<'a, Op>,
    pub scale: Vec<f64>,
    pub offset: Vec<f64>,
    pub tail: Vec<Step<'a>>,
    /// The float nodes that it is made of.
    pub names: Vec<&'a str>,
    /// The float tensor that `tail` reads.
    pub linear: Tensor,
    /// The float tensor that it equals; none if a later node was moved into it across a pool or a reshape.
    pub counterpart: Option<Tensor>,
    /// Whether several nodes or ports read it.
    shared: bool,
}

/// A function of one value, the same in every channel.
#[derive(Clone, Copy, PartialEq)]
pub enum Step<'a> {
    Activation(Activation),
    Quantise(Quantiser),
    Bipolar(f32),
    Curve(Curve),
    Function(&'a Function),
    /// A scale and an offset, between two other steps.
    Line([f32; 2]),
}

/// A table also has entries for values at which its function is not defined.
pub fn finite(x: f32) -> f32 {
    if x.is_nan() { 0.0 } else { x.clamp(f32::MIN, f32::MAX) }
}

impl Step<'_> {
    pub fn apply(self, x: f32) -> f32 {
        match self {
            Self::Curve(curve) => finite(curve.at(x.into()) as f32),
            Self::Function(function) => finite(function.at(x)),
            Self::Line([scale, offset]) => finite(x * scale + offset),
            Self::Activation(activation) => activation.apply(x),
            Self::Quantise(quantiser) => quantiser.apply(x),
            Self::Bipolar(scale) if x < 0.0 => -scale,
            Self::Bipolar(scale) => scale,
        }
    }

    /// The format whose codes are its outputs, if it quantises.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Quantise(quantiser) => Some(quantiser.format),
            Self::Bipolar(scale) => Some(Format { low: -1, high: 1, scale, zero_point: 0 }),
            _ => None,
        }
    }

    /// Whether saturation alone computes it.
    pub fn clamps(self) -> bool {
        matches!(self, Self::Activation(Activation::Relu | Activation::Clip { .. }))
    }

    /// Whether it may have any form, so that its values at a few points say nothing of the others.
    pub fn is_free_form(self) -> bool {
        matches!(self, Self::Curve(_) | Self::Function(_) | Self::Line(_))
    }

    /// Whether a greater input is known never to give a lesser output.
    pub fn rises(self) -> bool {
        !self.is_free_form() && !matches!(self, Self::Activation(Activation::LeakyRelu { slope }) if slope < 0.0)
    }

    fn keeps_sign(self) -> bool {
        matches!(self, Self::Activation(activation) if activation.apply(-1.0) < 0.0 && activation.apply(0.0) == 0.0)
            && self.rises()
    }
}

pub fn apply(tail: &[Step], x: f32) -> f32 {
    tail.iter().fold(x, |x, step| step.apply(x))
}

/// Holds the values that `tail` can give.
pub fn image(tail: &[Step]) -> Range {
    let tail = tail.rsplit(|step| step.is_free_form()).next().unwrap_or(tail);
    [f32::MIN, 0.0, f32::MAX].map(|x| [apply(tail, x); 2]).into_iter().fold(EMPTY, union)
}

/// The format that the model itself gives the output of `tail`.
pub fn own_format(tail: &[Step]) -> Option<Format> {
    tail.iter().rfind(|&&step| step != Step::Activation(Activation::Relu))?.format()
}

pub fn uniform<T: PartialEq>(values: &[T]) -> bool {
    values.iter().all(|value| *value == values[0])
}

impl<'a> Stage<'a> {
    /// One that is only its head, and equals the float tensor `output`.
    fn new(head: Cow<'a, Op>, name: &'a str, channels: usize, output: Tensor) -> Self {
        let (scale, offset, tail) = (vec![1.0; channels], vec![0.0; channels], Vec::new());
        Self { head, scale, offset, tail, names: vec![name], linear: output, counterpart: Some(output), shared: false }
    }

    pub fn head(&self) -> &dyn Operator {
        self.head.operator()
    }

    /// Whether it is only an affine map, which its readers may take into their own arithmetic.
    pub fn is_affine(&self) -> bool {
        self.head().is_pointwise() && self.tail.is_empty()
    }

    /// The format that the model itself gives its output.
    pub fn own_format(&self) -> Option<Format> {
        own_format(&self.tail)
    }

    /// Whether its affine map changes nothing.
    pub fn is_unscaled(&self) -> bool {
        self.scale.iter().all(|&scale| scale == 1.0) && self.offset.iter().all(|&offset| offset == 0.0)
    }

    /// `in_chain` says that an affine map may go into its table.
    fn takes(&self, op: &Op, in_chain: bool) -> bool {
        match op {
            _ if self.head().keeps_format() => false,
            Op::Affine(_) if !self.tail.is_empty() => in_chain,
            Op::Affine(affine) => !self.head().rescales_by_pixel() || affine.uniform().is_some(),
            _ => self.tail.iter().filter_map(|step| step.format()).all(|format| format.bits() <= MAX_TABLE_BITS),
        }
    }

    fn append(&mut self, op: &'a Op, output: Tensor) {
        if let Op::Affine(affine) = op
            && !self.tail.is_empty()
        {
            self.tail.extend(affine.uniform().map(Step::Line));
        } else if let Op::Affine(Affine { scale, offset }) = op {
            // Across a reshape the map is uniform, and its length may differ.
            let theirs = scale.iter().zip(offset).cycle();
            for ((ours, shift), (&scale, &offset)) in self.scale.iter_mut().zip(&mut self.offset).zip(theirs) {
                *ours *= f64::from(scale);
                *shift = *shift * f64::from(scale) + f64::from(offset);
            }
            self.linear = output;
        } else if let Some(step) = op.operator().step() {
            while matches!(step, Step::Bipolar(_)) && self.tail.pop_if(|last| last.keeps_sign()).is_some() {}
            self.tail.push(step);
        }
    }
}

/// By tensor: whether it is an affine map that is the same in every channel, and that only another function reads.
/// A table before it then takes both. A quantised model's own steps stay apart, so that each is exact, and so does an
/// output's sigmoid, whose table must span its whole range.
fn in_chains(model: &float::Model) -> Vec<bool> {
    let (readers, mut in_chain) = (model.readers(), vec![false; model.tensors().len()]);
    if model.nodes.iter().any(|node| node.op.operator().step().and_then(Step::format).is_some()) {
        return in_chain;
    }
    let is_output = |tensor| model.output_tensors().any(|output| output == tensor);
    for (tensor, node) in model.layers().rev() {
        if let (Op::Affine(affine), &[reader]) = (&node.op, &readers[tensor][..]) {
            let op = &model[reader].op;
            let is_alarm = *op == Op::Activation(Activation::Sigmoid) && is_output(reader);
            let goes_on = in_chain[reader] || op.operator().step().is_some() && !is_alarm;
            in_chain[tensor] = goes_on && affine.uniform().is_some() && !is_output(tensor);
        }
    }
    in_chain
}

/// Moves the pointwise `node`, which reads the stage `from`, into the nearest stage that requantises.
fn absorb<'a>(
    stages: &mut Graph<Stage<'a>>,
    node: &'a Node<Op>,
    [output, from]: [Tensor; 2],
    in_chain: bool,
) -> Option<()> {
    let mut path = vec![from];
    let host = loop {
        let at = path[path.len() - 1];
        let stage = stages.node(at).filter(|stage| !stage.op.shared)?;
        if !stage.op.head().commutes(&node.op) {
            break &mut stages[at].op;
        }
        path.push(stage.inputs[0]);
    };
    let repeats = matches!(node.op, Op::Quantise(quantiser) if host.own_format() == Some(quantiser.format));
    if !repeats {
        host.takes(&node.op, in_chain).then(|| host.append(&node.op, output))?;
    }
    host.names.push(&node.name);
    path.iter().filter(|_| !repeats).for_each(|&at| stages[at].op.counterpart = None);
    Some(())
}

/// `op` with the padding of the stage before it, where that is exact.
fn with_padding(op: &Op, before: &Stage) -> Option<Op> {
    let Op::Pad(pad) = *before.head else { return None };
    let only_pads = pad.window.taps() * pad.window.rows.stride * pad.window.columns.stride == 1;
    (only_pads && !before.shared).then(|| op.operator().with_padding(&pad))?
}

/// Each output is a stage of its own, which nothing else reads.
pub fn fuse(model: &float::Model) -> Graph<Stage<'_>> {
    let mut uses: Vec<usize> = model.readers().iter().map(Vec::len).collect();
    model.output_tensors().for_each(|output| uses[output] += 1);
    let mut stages: Graph<Stage> = Graph::with_inputs(model.inputs.clone());
    let mut places: Vec<Tensor> = model.input_tensors().collect();
    let in_chain = in_chains(model);
    for (output, node) in model.layers() {
        let inputs: Vec<Tensor> = node.inputs.iter().map(|&input| places[input]).collect();
        let stage = |head| Stage::new(head, &node.name, node.shape.channels, output);
        let place = if node.op.operator().is_pointwise()
            && absorb(&mut stages, node, [output, inputs[0]], in_chain[output]).is_some()
        {
            inputs[0]
        } else if let Some(head) = stages.node(inputs[0]).and_then(|before| with_padding(&node.op, &before.op)) {
            let pad = &mut stages[inputs[0]];
            (pad.name, pad.shape, pad.op) = (node.name.clone(), node.shape, stage(Cow::Owned(head)));
            inputs[0]
        } else {
            let mut stage = stage(Cow::Borrowed(&node.op));
            stage.linear = if node.op.operator().step().is_some() { node.inputs[0] } else { output };
            stage.append(&node.op, output);
            stages.push(&node.name, &inputs, node.shape, stage)
        };
        let stage = &mut stages[place].op;
        (stage.counterpart, stage.shared) = (Some(output), uses[output] > 1);
        places.push(place);
    }
    let mut outputs = model.outputs.clone();
    for (port, theirs) in outputs.iter_mut().zip(&model.outputs) {
        let (place, shape) = (places[theirs.tensor], model.shape(theirs.tensor));
        let copy = Cow::Owned(Op::Affine(Affine { scale: Vec::new(), offset: Vec::new() }));
        let copy = Stage::new(copy, &theirs.name, shape.channels, theirs.tensor);
        port.tensor = if uses[theirs.tensor] > 1 { stages.push(&theirs.name, &[place], shape, copy) } else { place };
    }
    Graph { outputs, ..stages }
}
