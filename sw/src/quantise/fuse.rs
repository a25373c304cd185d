//! Groups float nodes into stages, each of which one fixed-point node can compute.

use super::calibrate::{EMPTY, Range, union};
use crate::fixed::{Format, Quantiser};
use crate::float::{self, Activation, AveragePool, Filters, Op};
use crate::graph::{Graph, Layout, Node, Shape, Tensor};
use crate::window::{Axis, Window};

/// A table indexed by codes wider than this costs more than a stage of its own.
const MAX_TABLE_BITS: u32 = 10;
/// Padding below this stands for minus infinity.
const NEVER_WINS: f32 = -1e30;

/// `head`, then `x * scale + offset` by channel, then `tail`.
#[derive(Clone)]
pub struct Stage<'a> {
    pub head: Head<'a>,
    pub scale: Vec<f64>,
    pub offset: Vec<f64>,
    pub tail: Vec<Step>,
    /// The float nodes that it is made of.
    pub names: Vec<&'a str>,
    /// The float tensor that `tail` reads.
    pub linear: Tensor,
    /// The float tensor that it equals; none if a later node was moved into it across a pool or a reshape.
    pub counterpart: Option<Tensor>,
    /// Whether several nodes read it.
    shared: bool,
}

#[derive(Clone, Copy)]
pub enum Head<'a> {
    /// A dense layer has a window that covers its input.
    Filters {
        window: Window,
        groups: usize,
        filters: &'a Filters,
        dense: bool,
    },
    Average(AveragePool),
    Add,
    Copy,
    /// With no `fill`, padding never wins.
    Max {
        window: Window,
        fill: Option<f32>,
    },
    Layout(&'a Layout),
}

/// A function of one value, the same in every channel.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Activation(Activation),
    Quantise(Quantiser),
    Bipolar(f32),
}

impl Step {
    pub fn apply(self, x: f32) -> f32 {
        match self {
            Self::Activation(activation) => activation.apply(x),
            Self::Quantise(quantiser) => quantiser.apply(x),
            Self::Bipolar(scale) => {
                if x < 0.0 {
                    -scale
                } else {
                    scale
                }
            }
        }
    }

    /// The format whose codes are its outputs, if it quantises.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Activation(_) => None,
            Self::Quantise(quantiser) => Some(quantiser.format),
            Self::Bipolar(scale) => Some(Format { low: -1, high: 1, scale, zero_point: 0 }),
        }
    }

    /// Whether saturation alone computes it.
    pub fn clamps(self) -> bool {
        matches!(self, Self::Activation(Activation::Relu | Activation::Clip { .. }))
    }

    fn rises(self) -> bool {
        !matches!(self, Self::Activation(Activation::LeakyRelu { slope }) if slope < 0.0)
    }

    fn keeps_sign(self) -> bool {
        matches!(self, Self::Activation(activation) if activation.apply(-1.0) < 0.0 && activation.apply(0.0) == 0.0)
            && self.rises()
    }
}

pub fn apply(tail: &[Step], x: f32) -> f32 {
    tail.iter().fold(x, |x, step| step.apply(x))
}

/// The values that `tail` can give.
pub fn image(tail: &[Step]) -> Range {
    [f32::MIN, 0.0, f32::MAX].map(|x| [apply(tail, x); 2]).into_iter().fold(EMPTY, union)
}

/// The format that the model itself gives the output of `tail`.
pub fn own_format(tail: &[Step]) -> Option<Format> {
    tail.iter().rfind(|&&step| step != Step::Activation(Activation::Relu))?.format()
}

pub fn uniform<T: PartialEq>(values: &[T]) -> bool {
    values.iter().all(|value| *value == values[0])
}

impl Head<'_> {
    /// Whether its output's codes are its inputs' codes.
    pub fn keeps_format(self) -> bool {
        matches!(self, Self::Max { .. } | Self::Layout(_))
    }

    /// Whether its rescales may go by pixel, and so cannot go by channel.
    pub fn rescales_by_pixel(self) -> bool {
        matches!(self, Self::Average(pool) if is_padded(pool.window))
    }
}

impl Stage<'_> {
    /// Whether it is only an affine map, which its readers may take into their own arithmetic.
    pub fn is_affine(&self) -> bool {
        matches!(self.head, Head::Copy) && self.tail.is_empty()
    }

    /// The format that the model itself gives its output.
    pub fn own_format(&self) -> Option<Format> {
        own_format(&self.tail)
    }

    /// Whether its affine map changes nothing.
    pub fn is_unscaled(&self) -> bool {
        self.scale.iter().all(|&scale| scale == 1.0) && self.offset.iter().all(|&offset| offset == 0.0)
    }

    fn takes(&self, op: &Op) -> bool {
        match op {
            _ if self.head.keeps_format() => false,
            Op::Affine { scale, offset } => {
                self.tail.is_empty() && (!self.head.rescales_by_pixel() || uniform(scale) && uniform(offset))
            }
            _ => self.tail.iter().filter_map(|step| step.format()).all(|format| format.bits() <= MAX_TABLE_BITS),
        }
    }

    fn append(&mut self, op: &Op, output: Tensor) {
        if let Op::Affine { scale, offset } = op {
            // Across a reshape the map is uniform, and its length may differ.
            let theirs = scale.iter().zip(offset).cycle();
            for ((ours, shift), (&scale, &offset)) in self.scale.iter_mut().zip(&mut self.offset).zip(theirs) {
                *ours *= f64::from(scale);
                *shift = *shift * f64::from(scale) + f64::from(offset);
            }
            self.linear = output;
        } else if let Some(step) = step(op) {
            while matches!(step, Step::Bipolar(_)) && self.tail.pop_if(|last| last.keeps_sign()).is_some() {}
            self.tail.push(step);
        }
    }
}

pub fn is_padded(window: Window) -> bool {
    window.padding() != [[0; 2]; 2]
}

fn step(op: &Op) -> Option<Step> {
    match *op {
        Op::Activation(activation) => Some(Step::Activation(activation)),
        Op::Quantise(format) => Some(Step::Quantise(format.into())),
        Op::Round(quantiser) => Some(Step::Quantise(quantiser)),
        Op::Bipolar { scale } => Some(Step::Bipolar(scale)),
        _ => None,
    }
}

fn head(op: &Op, input: Shape) -> Head<'_> {
    match op {
        Op::Conv { window, groups, filters } => {
            Head::Filters { window: *window, groups: *groups, filters, dense: false }
        }
        Op::Dense { filters } => {
            let window = Window { rows: Axis::valid(input.height, 1), columns: Axis::valid(input.width, 1) };
            Head::Filters { window, groups: 1, filters, dense: true }
        }
        Op::MaxPool { window } => Head::Max { window: *window, fill: None },
        Op::Pad { window, value } => Head::Max { window: *window, fill: Some(*value) },
        Op::AveragePool(pool) => Head::Average(*pool),
        Op::Add => Head::Add,
        Op::Layout(layout) => Head::Layout(layout),
        Op::Affine { .. } | Op::Activation(_) | Op::Quantise(_) | Op::Round(_) | Op::Bipolar { .. } => Head::Copy,
    }
}

/// Whether the pointwise `op` gives the same result before `head` as after it.
fn commutes(op: &Op, head: Head) -> bool {
    match (head, op) {
        (Head::Max { fill: None, .. }, Op::Affine { scale, .. }) => scale.iter().all(|&scale| scale >= 0.0),
        (Head::Max { fill: None, .. }, _) => step(op).is_some_and(Step::rises),
        (Head::Layout(Layout::Concat), _) => false,
        (Head::Layout(_), Op::Affine { scale, offset }) => uniform(scale) && uniform(offset),
        (Head::Layout(_), _) => true,
        _ => false,
    }
}

/// Moves the pointwise `node`, which reads the stage `from`, into the nearest stage that requantises.
fn absorb<'a>(stages: &mut Graph<Stage<'a>>, node: &'a Node<Op>, output: Tensor, from: Tensor) -> Option<()> {
    let mut path = vec![from.checked_sub(1)?];
    let host = loop {
        let at = path[path.len() - 1];
        let stage = Some(&stages.nodes[at]).filter(|stage| !stage.op.shared)?;
        if !commutes(&node.op, stage.op.head) {
            break &mut stages.nodes[at].op;
        }
        path.push(stage.inputs[0].checked_sub(1)?);
    };
    if matches!(node.op, Op::Quantise(format) if host.own_format() == Some(format)) {
        host.names.push(&node.name);
        return Some(());
    }
    host.takes(&node.op).then(|| host.append(&node.op, output))?;
    host.names.push(&node.name);
    path.iter().for_each(|&at| stages.nodes[at].op.counterpart = None);
    Some(())
}

/// `head` with the padding of the stage before it, where that is exact.
fn with_padding<'a>(head: Head<'a>, before: &Stage) -> Option<Head<'a>> {
    let Head::Max { window: pad, fill: Some(value) } = before.head else { return None };
    let widen = |[a, b]: [usize; 2], by: Axis| [a + by.padding[0], b + by.padding[1]];
    let padded = |window: Window| Window {
        rows: Axis { padding: widen(window.rows.padding, pad.rows), ..window.rows },
        columns: Axis { padding: widen(window.columns.padding, pad.columns), ..window.columns },
    };
    match head {
        _ if before.shared || pad.taps() * pad.rows.stride * pad.columns.stride > 1 => None,
        Head::Filters { window, groups, filters, dense: false } if value == 0.0 => {
            Some(Head::Filters { window: padded(window), groups, filters, dense: false })
        }
        Head::Average(AveragePool { window, counted_padding: [rows, columns] }) if value == 0.0 => {
            let counted_padding = [widen(rows, pad.rows), widen(columns, pad.columns)];
            Some(Head::Average(AveragePool { window: padded(window), counted_padding }))
        }
        Head::Max { window, fill: None } if value < NEVER_WINS => {
            Some(Head::Max { window: padded(window), fill: None })
        }
        Head::Max { window, fill } if fill == Some(value) || !is_padded(window) => {
            Some(Head::Max { window: padded(window), fill: Some(value) })
        }
        _ => None,
    }
}

pub fn fuse(model: &float::Model) -> Graph<Stage<'_>> {
    let mut readers = vec![0; model.output() + 1];
    model.nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| readers[input] += 1);
    let mut stages: Graph<Stage> = Graph::new(model.input);
    let mut places = vec![0];
    for (node, output) in model.nodes.iter().zip(1..) {
        let inputs: Vec<Tensor> = node.inputs.iter().map(|&input| places[input]).collect();
        let mut stage = Stage {
            head: head(&node.op, model.shape(node.inputs[0])),
            scale: vec![1.0; node.shape.channels],
            offset: vec![0.0; node.shape.channels],
            tail: Vec::new(),
            names: vec![&node.name],
            linear: if step(&node.op).is_some() { node.inputs[0] } else { output },
            counterpart: None,
            shared: false,
        };
        let before = inputs[0].checked_sub(1);
        let place = if matches!(stage.head, Head::Copy) && absorb(&mut stages, node, output, inputs[0]).is_some() {
            inputs[0]
        } else if let Some(head) = before.and_then(|before| with_padding(stage.head, &stages.nodes[before].op)) {
            let pad = &mut stages.nodes[inputs[0] - 1];
            (pad.name, pad.shape, pad.op) = (node.name.clone(), node.shape, Stage { head, ..stage });
            inputs[0]
        } else {
            stage.append(&node.op, output);
            stages.push(&node.name, &inputs, node.shape, stage)
        };
        let stage = &mut stages.nodes[place - 1].op;
        (stage.counterpart, stage.shared) = (Some(output), readers[output] > 1);
        places.push(place);
    }
    stages
}
