//! Tensors that depend on the input, and the float model that computes them.

use super::constant::{Constant, broadcast_dims, elements, transposed};
use super::{Outcome, refuse};
use crate::fixed::Format;
use crate::float::{self, Op};
use crate::graph::{Input, Output, Shape, Tensor};
use crate::ops::{Affine, Layout};
use std::collections::HashSet;
use std::rc::Rc;

/// The most multiply-accumulates and comparisons in one frame.
const MAX_WORK: u64 = 1 << 32;

#[derive(Clone)]
pub struct Stream {
    /// As ONNX sees it, the batch included.
    pub dims: Vec<usize>,
    pub tensor: Tensor,
    /// For each of one sample's elements in ONNX's order, its place in `tensor`.
    pub places: Rc<Vec<usize>>,
    /// If ONNX holds integers, they are codes of this format, and `tensor` holds their real values.
    pub codes: Option<Format>,
    /// If a softmax of `tensor` is meant: its node's name and operator, and how many scores it compares at a time.
    pub softmax: Option<(Rc<str>, usize)>,
}

/// A tensor seen as a frame: up to two of its axes are the rows and the columns, and the others are the channels.
pub struct Plane {
    pub shape: Shape,
    pub places: Vec<usize>,
}

pub fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().enumerate().for_each(|(at, &to)| inverse[to] = at);
    inverse
}

impl Plane {
    /// `dims` are one sample's.
    pub fn new(dims: &[usize], spatial: &[usize]) -> Self {
        let axes: Vec<usize> =
            spatial.iter().copied().chain((0..dims.len()).filter(|at| !spatial.contains(at))).collect();
        let [height, width] = [0, 1].map(|at| spatial.get(at).map_or(1, |&axis| dims[axis]));
        let places = inverse(&transposed(dims, &axes));
        Self { shape: Shape::new(height, width, places.len() / (height * width)), places }
    }

    pub fn in_order(shape: Shape) -> Self {
        Self { shape, places: (0..shape.elements()).collect() }
    }
}

pub struct Builder {
    pub model: float::Model,
    /// The batch size that the file declares, or 1. If it is more, it must stay the first axis of every stream.
    pub batch: usize,
    /// What the next nodes are named after.
    pub name: String,
    names: HashSet<String>,
    work: u64,
}

impl Builder {
    pub fn new(inputs: Vec<Input>, batch: usize) -> Self {
        Self { model: float::Model::with_inputs(inputs), batch, name: String::new(), names: HashSet::new(), work: 0 }
    }

    pub fn shape(&self, stream: &Stream) -> Shape {
        self.model.shape(stream.tensor)
    }

    fn push_named(&mut self, stem: String, inputs: &[Tensor], shape: Shape, op: Op) -> Tensor {
        let mut name = stem;
        while !self.names.insert(name.clone()) {
            name = format!("{name}_{}", self.model.nodes.len());
        }
        self.model.push(name, inputs, shape, op)
    }

    pub fn push(&mut self, inputs: &[Tensor], shape: Shape, op: Op) -> Tensor {
        self.push_named(self.name.clone(), inputs, shape, op)
    }

    /// Counts `each` operations for every element of `shape` against the limit.
    pub fn spend(&mut self, shape: Shape, each: usize) -> Outcome<()> {
        let count = elements(&[shape.height, shape.width, shape.channels])?;
        self.work = self.work.saturating_add((count as u64).saturating_mul(each as u64));
        if self.work > MAX_WORK {
            refuse!("up to here a frame takes {} operations, and the limit is {MAX_WORK}", self.work);
        }
        Ok(())
    }

    /// `x` with `op` applied to each element.
    pub fn pointwise(&mut self, x: &Stream, op: Op) -> Stream {
        Stream { tensor: self.push(&[x.tensor], self.shape(x), op), ..x.clone() }
    }

    /// `x` with its elements where `plane` has them. Only a change of order costs hardware.
    pub fn arrange(&mut self, x: &Stream, plane: Plane) -> Stream {
        let layout = if *x.places != plane.places {
            Layout::Reorder { sources: inverse(&plane.places).into_iter().map(|at| x.places[at] as u32).collect() }
        } else if self.shape(x) != plane.shape {
            Layout::Reshape
        } else {
            return x.clone();
        };
        let tensor = self.push_named(format!("{}_layout", self.name), &[x.tensor], plane.shape, Op::Layout(layout));
        Stream { tensor, places: plane.places.into(), ..x.clone() }
    }

    /// `x` as a vector, in the order that its elements have.
    pub fn flatten(&mut self, x: &Stream) -> Stream {
        self.arrange(x, Plane { shape: Shape::flat(x.places.len()), places: x.places.to_vec() })
    }

    /// One sample's dimensions, after a batch axis that must come first.
    pub fn sample_dims<'a>(&self, x: &'a Stream) -> Outcome<&'a [usize]> {
        match x.dims.split_first() {
            Some((&batch, dims)) if batch == self.batch => Ok(dims),
            _ => refuse!("the first axis of its input, of shape {:?}, is not the batch", x.dims),
        }
    }

    /// The same elements in the same order, under `dims`.
    pub fn reshape(&self, x: &Stream, dims: Vec<usize>) -> Outcome<Stream> {
        if elements(&dims)? != elements(&x.dims)? {
            refuse!("it turns a tensor of shape {:?} into {dims:?}; only constants may change size here", x.dims);
        } else if self.batch > 1 && dims.first() != Some(&self.batch) {
            refuse!("it mixes the samples of a batch");
        }
        Ok(Stream { dims, ..x.clone() })
    }

    /// The tensor of `dims` whose element `i` is element `sources[i]` of `x`; each must appear once.
    pub fn select(&self, x: &Stream, dims: Vec<usize>, sources: &[usize]) -> Outcome<Stream> {
        let (reshaped, count) = (self.reshape(x, dims)?, x.places.len());
        if sources.iter().enumerate().any(|(at, &source)| source != at / count * count + sources[at % count] % count) {
            refuse!("it mixes the samples of a batch");
        } else if inverse(&sources[..count]).iter().enumerate().any(|(at, &from)| sources[from] != at) {
            refuse!("it repeats elements of its input");
        }
        Ok(Stream { places: Rc::new(sources[..count].iter().map(|&at| x.places[at]).collect()), ..reshaped })
    }

    /// `x * scale + offset`, broadcast. A map that differs from pixel to pixel makes every element a channel.
    pub fn affine(&mut self, x: &Stream, scale: &Constant, offset: &Constant) -> Outcome<Stream> {
        let x = self.reshape(x, broadcast_dims(&broadcast_dims(&x.dims, &scale.dims)?, &offset.dims)?)?;
        let (count, channels) = (x.places.len(), self.shape(&x).channels);
        let repeats = |values: &[f32], period: usize| values.iter().zip(&values[period..]).all(|(a, b)| a == b);
        let by_place = |constant: &Constant| {
            let values: Vec<f32> = constant.spread(&x.dims)?.into_iter().map(|value| value as f32).collect();
            if values.iter().any(|value| !value.is_finite()) {
                refuse!("its constants are not all finite numbers");
            } else if !repeats(&values, count) {
                refuse!("its constant differs between the samples of a batch");
            }
            Ok(inverse(&x.places).into_iter().map(|at| values[at]).collect::<Vec<_>>())
        };
        let (scale, offset) = (by_place(scale)?, by_place(offset)?);
        if scale.iter().all(|&scale| scale == 1.0) && offset.iter().all(|&offset| offset == 0.0) {
            return Ok(x);
        }
        let x = if repeats(&scale, channels) && repeats(&offset, channels) { x } else { self.flatten(&x) };
        let [scale, offset] = [scale, offset].map(|values| values[..self.shape(&x).channels].to_vec());
        Ok(self.pointwise(&x, Op::Affine(Affine { scale, offset })))
    }

    /// The model that computes `outputs` and nothing else.
    pub fn finish(self, mut outputs: Vec<Output>) -> float::Model {
        let mut needed = vec![false; self.model.tensors().len()];
        outputs.iter().for_each(|output| needed[output.tensor] = true);
        for (tensor, node) in self.model.layers().rev() {
            let wanted = needed[tensor];
            node.inputs.iter().for_each(|&input| needed[input] |= wanted);
        }
        let (mut places, computed) =
            (Vec::from_iter(self.model.tensors()), self.model.tensors().skip(self.model.inputs.len()));
        let mut model = float::Model::with_inputs(self.model.inputs);
        for (tensor, node) in computed.zip(self.model.nodes).filter(|&(tensor, _)| needed[tensor]) {
            let inputs: Vec<Tensor> = node.inputs.iter().map(|&input| places[input]).collect();
            places[tensor] = model.push(node.name, &inputs, node.shape, node.op);
        }
        outputs.iter_mut().for_each(|output| output.tensor = places[output.tensor]);
        float::Model { outputs, ..model }
    }
}
