//! Tensors that are known at import, and the index arithmetic that they share with streams.

use super::proto::{self, Type};
use super::{Outcome, refuse};
use crate::validate::MAX_ELEMENTS;
use half::{bf16, f16};

const MAX_RANK: usize = 8;

#[derive(Clone)]
pub struct Constant {
    pub dims: Vec<usize>,
    pub values: Vec<f64>,
    pub of: Type,
    /// For dequantised values: the step of which each is a whole multiple.
    pub steps: Option<Vec<f32>>,
}

pub fn elements(dims: &[usize]) -> Outcome<usize> {
    let extent = dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim.max(1)));
    match extent {
        _ if dims.len() > MAX_RANK => refuse!("a tensor has {} axes, and the limit is {MAX_RANK}", dims.len()),
        Some(..=MAX_ELEMENTS) => Ok(dims.iter().product()),
        _ => refuse!("a tensor of shape {dims:?} is over the limit of {MAX_ELEMENTS} elements"),
    }
}

pub fn sizes(numbers: &[i64]) -> Outcome<Vec<usize>> {
    let size = |&number| usize::try_from(number).ok().filter(|&size| size <= MAX_ELEMENTS);
    numbers.iter().map(size).collect::<Option<_>>().ok_or(format!("sizes must be from 0 to {MAX_ELEMENTS}"))
}

pub fn data_type(code: i64) -> Outcome<Type> {
    let known = i32::try_from(code).ok().and_then(|code| Type::try_from(code).ok());
    known.filter(|&of| of != Type::Undefined).ok_or(format!("ONNX data type {code} is not supported"))
}

/// The distance between neighbours along each axis.
pub fn strides(dims: &[usize]) -> Vec<usize> {
    (0..dims.len()).map(|axis| dims[axis + 1..].iter().product()).collect()
}

/// Every sum of one offset from each axis, the last axis fastest.
pub fn offsets(axes: impl IntoIterator<Item = Vec<usize>>) -> Vec<usize> {
    let extend =
        |sums: Vec<usize>, axis: Vec<usize>| sums.iter().flat_map(|sum| axis.iter().map(move |at| sum + at)).collect();
    axes.into_iter().fold(vec![0], extend)
}

pub fn steps_of(count: usize, stride: usize) -> Vec<usize> {
    (0..count).map(|at| at * stride).collect()
}

/// For each element of the tensor whose axis `i` is axis `axes[i]` of `dims`, its index in `dims`.
pub fn transposed(dims: &[usize], axes: &[usize]) -> Vec<usize> {
    let strides = strides(dims);
    offsets(axes.iter().map(|&axis| steps_of(dims[axis], strides[axis])))
}

/// The indices of the elements of `dims` at the given positions along each axis.
pub fn at_positions(dims: &[usize], positions: Vec<Vec<usize>>) -> Vec<usize> {
    offsets(positions.into_iter().zip(strides(dims)).map(|(axis, stride)| axis.iter().map(|at| at * stride).collect()))
}

pub fn every_position(dims: &[usize]) -> Vec<Vec<usize>> {
    dims.iter().map(|&dim| steps_of(dim, 1)).collect()
}

fn with_rank(dims: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank - dims.len()], dims].concat()
}

pub fn broadcast_dims(a: &[usize], b: &[usize]) -> Outcome<Vec<usize>> {
    let rank = a.len().max(b.len());
    let pairs = with_rank(a, rank).into_iter().zip(with_rank(b, rank));
    let dims = pairs.map(|(a, b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) });
    let dims: Vec<usize> = dims.collect::<Option<_>>().ok_or(format!("the shapes {a:?} and {b:?} do not broadcast"))?;
    elements(&dims).map(|_| dims)
}

/// For each element of `to`, its index in `from`, which broadcasts to it.
pub fn broadcast(from: &[usize], to: &[usize]) -> Vec<usize> {
    let from = with_rank(from, to.len());
    let strides = strides(&from);
    offsets((0..to.len()).map(|axis| steps_of(to[axis], if from[axis] == 1 { 0 } else { strides[axis] })))
}

/// The value of the low bits of `word`.
fn number(of: Type, word: u64) -> f64 {
    let spare = 64 - of.bits();
    match of {
        Type::Float => f32::from_bits(word as u32).into(),
        Type::Double => f64::from_bits(word),
        Type::Float16 => f16::from_bits(word as u16).into(),
        Type::Bfloat16 => bf16::from_bits(word as u16).into(),
        _ if of.is_signed_integer() => ((word << spare) as i64 >> spare) as f64,
        _ => (word << spare >> spare) as f64,
    }
}

/// The value that `x` has in a type.
pub fn cast(x: f64, of: Type) -> f64 {
    match of {
        Type::Float => f64::from(x as f32),
        Type::Double => x,
        Type::Float16 => f16::from_f64(x).into(),
        Type::Bfloat16 => bf16::from_f64(x).into(),
        Type::Bool => f64::from(x != 0.0),
        _ => number(of, x as i64 as u64),
    }
}

impl Constant {
    /// Casts each value to the type.
    pub fn new(dims: Vec<usize>, values: impl IntoIterator<Item = f64>, of: Type) -> Self {
        Self { dims, values: values.into_iter().map(|x| cast(x, of)).collect(), of, steps: None }
    }

    pub fn scalar(value: f64) -> Self {
        Self::new(Vec::new(), [value], Type::Double)
    }

    pub fn decode(tensor: &proto::Tensor) -> Outcome<Self> {
        let (dims, of) = (sizes(&tensor.dims)?, data_type(tensor.data_type.into())?);
        let count = elements(&dims)?;
        let little_endian = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let (width, packed) = (of.bits().div_ceil(8) as usize, 8usize.div_ceil(of.bits() as usize));
        let stored = tensor.raw.len() / width
            + (tensor.floats.len() + tensor.doubles.len())
            + (tensor.int32s.len() + tensor.int64s.len() + tensor.uint64s.len());
        if stored != count.div_ceil(packed) || !tensor.raw.len().is_multiple_of(width) {
            refuse!("it has the shape {dims:?}, and holds {} values", stored * packed);
        }
        let words = (tensor.raw.chunks_exact(width).map(little_endian))
            .chain(tensor.int32s.iter().map(|&x| x as u64))
            .chain(tensor.int64s.iter().map(|&x| x as u64))
            .chain(tensor.uint64s.iter().copied());
        let values = words.flat_map(|word| (0..packed as u32).map(move |at| number(of, word >> (at * of.bits()))));
        let reals = tensor.floats.iter().map(|&x| f64::from(x)).chain(tensor.doubles.iter().copied());
        Ok(Self { dims, values: values.chain(reals).take(count).collect(), of, steps: None })
    }

    /// The tensor of `dims` whose element `i` is element `sources[i]` of this one.
    pub fn select(&self, dims: Vec<usize>, sources: &[usize]) -> Self {
        Self {
            dims,
            values: sources.iter().map(|&at| self.values[at]).collect(),
            of: self.of,
            steps: self.steps.as_ref().map(|steps| sources.iter().map(|&at| steps[at]).collect()),
        }
    }

    /// Its values over `dims`, to which it must broadcast.
    pub fn spread(&self, dims: &[usize]) -> Outcome<Vec<f64>> {
        if broadcast_dims(&self.dims, dims)? != dims {
            refuse!("a constant of shape {:?} does not broadcast to {dims:?}", self.dims);
        }
        Ok(broadcast(&self.dims, dims).into_iter().map(|at| self.values[at]).collect())
    }

    pub fn map(&self, of: Type, f: impl Fn(f64) -> f64) -> Self {
        Self::new(self.dims.clone(), self.values.iter().map(|&x| f(x)), of)
    }

    /// `f` of each pair of elements, broadcast.
    pub fn zip(&self, other: &Self, of: Type, f: impl Fn(f64, f64) -> f64) -> Outcome<Self> {
        let dims = broadcast_dims(&self.dims, &other.dims)?;
        let pairs = self.spread(&dims)?.into_iter().zip(other.spread(&dims)?);
        Ok(Self::new(dims, pairs.map(|(a, b)| f(a, b)), of))
    }

    /// The value of every element, if they are all the same.
    pub fn uniform(&self) -> Option<f64> {
        self.values.first().copied().filter(|&first| self.values.iter().all(|&x| x == first))
    }

    /// This list laid along `axis` of a tensor of `rank`.
    pub fn along(&self, axis: usize, rank: usize) -> Self {
        Self { dims: (axis..rank).map(|at| if at == axis { self.values.len() } else { 1 }).collect(), ..self.clone() }
    }
}
