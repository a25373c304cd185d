//! Checks that no output of a network depends on a later sample or on where a frame ends, and turns time into rows.

use super::Network;
use crate::float::{Model, Op};
use crate::graph::{Input, Node, Output, Shape, Tensor};
use crate::ops::{Conv, Dense, Gather, Layout, Resize};
use crate::window::{Axis, Window};

const WHOLE_FRAME: &str = "it reads a whole frame at once, and a signal has no end";

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{layer} cannot follow a continuous signal: {cause}")]
pub struct NotCausal {
    pub layer: String,
    pub cause: String,
}

/// Where a tensor of the model lies in the new graph, and in time.
#[derive(Clone, Copy)]
struct Place {
    tensor: Tensor,
    /// Its first rows, which repeat the last of earlier frames, as after a padding that no window has used up yet.
    lead: usize,
    /// Whether it follows only each frame's last step.
    is_last: bool,
}

/// The same network with time along the rows of every tensor. Its inputs and outputs keep the order of their elements.
pub fn causal(model: &Model) -> Result<Model, NotCausal> {
    let input = |(tensor, input): (Tensor, &Input)| Input { shape: input_shape(model, tensor), ..input.clone() };
    let mut turned = Model::with_inputs(model.input_tensors().zip(&model.inputs).map(input).collect());
    let mut places = Vec::from_iter(model.input_tensors().map(|tensor| Place { tensor, lead: 0, is_last: false }));
    let kept = kept_elements(model);
    for (tensor, node) in model.layers() {
        let refusal = |cause: String| NotCausal { layer: node.name.clone(), cause };
        let inputs = Vec::from_iter(node.inputs.iter().map(|&input| places[input]));
        let timing = |place: &Place| (turned.shape(place.tensor).height, place.lead, place.is_last);
        let (given, input) = (model.shape(node.inputs[0]), turned.shape(inputs[0].tensor));
        let mut layer = Layer { op: node.op.clone(), shape: node.shape, given, input, place: inputs[0] };
        layer.turn(node, kept[tensor]).map_err(refusal)?;
        if inputs.iter().any(|other| timing(other) != timing(&inputs[0])) {
            return Err(refusal("it joins tensors that do not keep step".into()));
        }
        let Layer { op, shape, mut place, .. } = layer;
        let is_output = model.output_tensors().any(|output| output == tensor);
        if is_output && place.lead > 0 {
            return Err(refusal("its output is longer than the new samples that a frame brings".into()));
        } else if is_output || op != Op::Layout(Layout::Reshape) || shape != input {
            place.tensor = turned.push(&node.name, &Vec::from_iter(inputs.iter().map(|it| it.tensor)), shape, op);
        }
        places.push(place);
    }
    let output = |output: &Output| Output { tensor: places[output.tensor].tensor, ..output.clone() };
    turned.outputs = model.outputs.iter().map(output).collect();
    turned.continuous = true;
    turned.validate().map_err(|invalid| NotCausal { layer: "the model".into(), cause: invalid.to_string() })?;
    Ok(turned)
}

/// A single row of pixels as a column.
fn upright(shape: Shape) -> Shape {
    if shape.height == 1 { Shape::new(shape.width, 1, shape.channels) } else { shape }
}

fn is_still(axis: Axis) -> bool {
    (axis.size, axis.padding) == (1, [0, 0])
}

/// Time is the rows, unless there is one and no window moves down. A vector has the shape that the model gives it.
fn input_shape(model: &Model, input: Tensor) -> Shape {
    let moves_down = |node: &Node<Op>| node.shape.width > 1 && node.op.window().is_some_and(|it| !is_still(it.rows));
    let reshapes = |node: &&Node<Op>| node.inputs == [input] && node.op == Op::Layout(Layout::Reshape);
    let reshaped = model.nodes.iter().find(reshapes).filter(|_| model.shape(input).pixels() == 1);
    let shape = reshaped.map_or(model.shape(input), |node| node.shape);
    if model.nodes.iter().any(moves_down) { shape } else { upright(shape) }
}

/// By tensor: for a window whose output is only cropped at its end, as PyTorch's causal convolutions have it, how many
/// elements are kept.
fn kept_elements(model: &Model) -> Vec<Option<usize>> {
    let (readers, mut kept) = (model.readers(), vec![None; model.tensors().len()]);
    for node in &model.nodes {
        if matches!(&node.op, Op::Layout(Layout::Gather(gather)) if gather.is_prefix()) {
            let is_private = |&at: &Tensor| readers[at].len() == 1 && model.output_tensors().all(|it| it != at);
            let passes = |node: &&Node<Op>| node.op.operator().is_pointwise() || node.op == Op::Layout(Layout::Reshape);
            let before = |&at: &Tensor| model.node(at).filter(passes).map(|node| node.inputs[0]).filter(is_private);
            if let Some(source) = std::iter::successors(Some(node.inputs[0]).filter(is_private), before).last() {
                kept[source] = Some(node.shape.elements());
            }
        }
    }
    kept
}

/// A node on its way into the new graph.
struct Layer {
    op: Op,
    shape: Shape,
    /// Its first input's shape, in the model and in the new graph.
    given: Shape,
    input: Shape,
    /// At first that of its input.
    place: Place,
}

impl Layer {
    fn turn(&mut self, node: &Node<Op>, kept: Option<usize>) -> Result<(), String> {
        let (Self { given, input, .. }, operator) = (&*self, node.op.operator());
        let (input, is_turned) = (*input, given.height == 1 && input.height > 1);
        // The model has all steps in one vector.
        let is_flat = is_turned && given.width == 1;
        let by_pixel = Shape { channels: self.shape.channels, ..input };
        let is_uniform = operator.step().is_some() || matches!(&node.op, Op::Affine(it) if it.uniform().is_some());
        let has_lead = self.place.lead > 0;
        self.shape = match &mut self.op {
            Op::Layout(Layout::Gather(_)) => return self.gather(),
            Op::Layout(Layout::Reshape) => return self.reshape(),
            _ if is_uniform => input,
            Op::Add | Op::Mul => input,
            _ if is_flat => return Err(WHOLE_FRAME.into()),
            Op::Conv(_) | Op::MaxPool(_) | Op::AveragePool(_) | Op::Pad(_) => return self.slide(is_turned, kept),
            Op::Dense(Dense { filters }) if input.height == 1 => {
                let window = Window { rows: Axis::valid(1, 1), columns: Axis::valid(input.width, 1) };
                self.op = Op::Conv(Conv { window, groups: 1, filters: filters.clone() });
                self.shape
            }
            Op::Recurrent(_) if node.inputs.len() > 1 => {
                return Err("its first state comes from another tensor, and here it keeps its own".into());
            }
            Op::Recurrent(_) if input.width > 1 || has_lead => return Err("its steps are not the signal's".into()),
            Op::Resize(Resize { rows, columns }) if !has_lead && (!is_turned || *rows == 1) => {
                (*rows, *columns) = if is_turned { (*columns, 1) } else { (*rows, *columns) };
                Shape::new(input.height * *rows, input.width * *columns, input.channels)
            }
            Op::Interpolate(it) if !it.down && !is_turned => Shape { height: input.height, ..self.shape },
            Op::Interpolate(_) => return Err("it interpolates towards later samples".into()),
            Op::Affine(it) if it.scale.len() > input.channels => return Err("each step has a scale of its own".into()),
            Op::Affine(_) | Op::Prelu(_) | Op::Softmax | Op::ArgMax(_) | Op::Recurrent(_) => by_pixel,
            Op::Layout(Layout::Concat) => by_pixel,
            _ => return Err(WHOLE_FRAME.into()),
        };
        Ok(())
    }

    fn reshape(&mut self) -> Result<(), String> {
        let (input, shape) = (self.input, self.shape);
        let shape = match shape.pixels() {
            1 if input.height > 1 => input,
            _ if input.height > 1 => upright(shape),
            _ => shape,
        };
        // The input may have been cropped since.
        let row = shape.width * shape.channels;
        self.shape = Shape { height: input.elements() / row, ..shape };
        let keeps_steps = self.place.lead == 0 || self.shape.height == input.height;
        if keeps_steps && input.elements().is_multiple_of(row) { Ok(()) } else { Err(WHOLE_FRAME.into()) }
    }

    fn slide(&mut self, is_turned: bool, kept: Option<usize>) -> Result<(), String> {
        if matches!(&self.op, Op::AveragePool(pool) if pool.counted_padding != pool.window.padding()) {
            return Err("its divisor changes at the edges; count the padding".into());
        }
        let (input, lead, shape) = (self.input, self.place.lead, &mut self.shape);
        let (window, _) = Model::window(&mut self.op).expect("the operator has a window");
        if is_turned || self.given.pixels() == 1 && is_still(window.rows) {
            if !is_still(window.rows) {
                return Err("it moves across both axes of a single row".into());
            }
            (*window, *shape) = (Window { rows: window.columns, columns: window.rows }, upright(*shape));
        }
        let (axis, row) = (&mut window.rows, shape.width * shape.channels);
        let outputs = kept.filter(|kept| axis.padding[1] > 0 && kept % row == 0).map_or(shape.height, |it| it / row);
        let (steps, needed) = (input.height - lead, axis.span().saturating_sub(axis.stride));
        let ahead = ((outputs - 1) * axis.stride + axis.span()).saturating_sub(axis.padding[0] + input.height);
        let advice = format!("pad it by {needed} before the signal and by none after");
        axis.padding[1] = 0;
        if ahead > 0 {
            return Err(format!("it reads {ahead} past the newest sample; {advice}"));
        } else if outputs == 1 && steps > axis.stride && axis.span() == input.height {
            return Err(WHOLE_FRAME.into());
        } else if !steps.is_multiple_of(axis.stride) {
            return Err(format!("its stride of {} does not divide the {steps} samples of a frame", axis.stride));
        } else if outputs < steps / axis.stride {
            return Err(format!("it gives {outputs} outputs for {steps} samples; {advice}"));
        } else if lead > 0 && axis.padding[0] > 0 {
            return Err("it pads a tensor that is padded already; pad it once".into());
        }
        shape.height = axis.outputs(input.height).expect("the window fits");
        self.place.lead = shape.height - steps / axis.stride;
        if let Op::AveragePool(pool) = &mut self.op {
            pool.counted_padding = pool.window.padding();
        }
        Ok(())
    }

    /// Each step, or each run of steps, must give its own rows in the same way.
    fn gather(&mut self) -> Result<(), String> {
        let (input, lead) = (self.input, self.place.lead);
        let (row, steps) = (input.width * input.channels, input.height - lead);
        let Op::Layout(Layout::Gather(gather)) = &mut self.op else { unreachable!("the operator is a gather") };
        if gather.is_prefix() && self.shape.elements() == input.elements() {
            self.op = Op::Layout(Layout::Reshape);
            return self.reshape();
        }
        let Gather { rows, columns, channels } = gather;
        if rows.len() == 1 && columns.iter().any(|&column| column as usize >= row) {
            (self.shape, *rows, *columns) =
                (upright(self.shape), columns.iter().map(|it| it + rows[0]).collect(), vec![0]);
        }
        let ends = |pick: fn(u32, u32) -> u32| [&*columns, &*channels].map(|it| it.iter().copied().reduce(pick));
        let [least, most] = [u32::min, u32::max].map(|pick| ends(pick).into_iter().flatten().sum::<u32>() as usize);
        let offset = |at: usize| rows[at] as usize;
        let (copies, run) = (rows.len().div_ceil(steps), steps.div_ceil(rows.len()) * row);
        let follows = |at: usize| {
            offset(at) == offset(at % copies) + at / copies * run && offset(at % copies) + most < run + lead * row
        };
        let is_last = rows.len() == 1 && steps > 1;
        let divides = rows.len().is_multiple_of(steps) || steps.is_multiple_of(rows.len());
        if !divides || !(0..rows.len()).all(follows) || is_last && offset(0) + least < (input.height - 1) * row {
            return Err("it picks samples by their place in the frame; only the last can be picked so".into());
        }
        self.place = Place { lead: 0, is_last: is_last || self.place.is_last, ..self.place };
        Ok(())
    }
}
