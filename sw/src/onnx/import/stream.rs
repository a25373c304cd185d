//! Tensors that depend on the input, and the float model that computes them.

use super::constant::{Constant, broadcast, broadcast_dims, elements, transposed};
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
    /// If a softmax of `tensor` is meant: how many scores it compares at a time.
    pub softmax: Option<usize>,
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

fn repeats(values: &[f32], period: usize) -> bool {
    values.iter().zip(&values[period..]).all(|(a, b)| a == b)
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

/// What becomes of one of a node's outputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Unread,
    /// It is only moved or quantised on its way to the model's outputs, where a softmax may be left out.
    Given,
    Computed,
}

pub struct Builder {
    pub model: float::Model,
    /// The batch size that the file declares, or 1. If it is more, it must stay the first axis of every stream.
    pub batch: usize,
    /// What the next nodes are named after.
    pub name: String,
    /// By output of the node that they come from.
    pub uses: Vec<Use>,
    names: HashSet<String>,
    work: u64,
}

impl Builder {
    pub fn new(inputs: Vec<Input>, batch: usize) -> Self {
        Self {
            model: float::Model::with_inputs(inputs),
            batch,
            name: String::new(),
            uses: Vec::new(),
            names: HashSet::new(),
            work: 0,
        }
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

    /// What puts the elements of `x` where `plane` has them.
    fn layout(&self, x: &Stream, plane: &Plane) -> Layout {
        let sources = Vec::from_iter(inverse(&plane.places).into_iter().map(|at| x.places[at]));
        Layout::taking(&sources, [self.shape(x), plane.shape])
    }

    /// The elements that must be held back to do that.
    pub fn held(&self, x: &Stream, plane: &Plane) -> usize {
        self.layout(x, plane).held(self.shape(x))
    }

    /// `x` with its elements where `plane` has them. Only a change of order costs hardware.
    pub fn arrange(&mut self, x: &Stream, plane: Plane) -> Stream {
        if *x.places == plane.places && self.shape(x) == plane.shape {
            return x.clone();
        }
        let layout = self.layout(x, &plane);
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

    /// The values of `constant`, broadcast, in the order of the tensor of `x`.
    pub fn by_place(&self, x: &Stream, constant: &Constant) -> Outcome<Vec<f32>> {
        let values: Vec<f32> = constant.spread(&x.dims)?.into_iter().map(|value| value as f32).collect();
        if values.iter().any(|value| !value.is_finite()) {
            refuse!("its constants are not all finite numbers");
        } else if !repeats(&values, x.places.len()) {
            refuse!("its constant differs between the samples of a batch");
        }
        Ok(inverse(&x.places).into_iter().map(|at| values[at]).collect())
    }

    /// `x`, and lists that go by place cut down to its channels. One that differs from pixel to pixel makes every
    /// element a channel.
    pub fn by_channel<const N: usize>(&mut self, x: &Stream, lists: [Vec<f32>; N]) -> (Stream, [Vec<f32>; N]) {
        let x =
            if lists.iter().all(|list| repeats(list, self.shape(x).channels)) { x.clone() } else { self.flatten(x) };
        let lists = lists.map(|list| list[..self.shape(&x).channels].to_vec());
        (x, lists)
    }

    /// `x * scale + offset`, broadcast.
    pub fn affine(&mut self, x: &Stream, scale: &Constant, offset: &Constant) -> Outcome<Stream> {
        let dims = broadcast_dims(&broadcast_dims(&x.dims, &scale.dims)?, &offset.dims)?;
        let x = if dims == x.dims { x.clone() } else { self.select(x, dims.clone(), &broadcast(&x.dims, &dims))? };
        let (scale, offset) = (self.by_place(&x, scale)?, self.by_place(&x, offset)?);
        if scale.iter().all(|&scale| scale == 1.0) && offset.iter().all(|&offset| offset == 0.0) {
            return Ok(x);
        }
        let (x, [scale, offset]) = self.by_channel(&x, [scale, offset]);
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
