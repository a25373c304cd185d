//! A model's inputs: their shapes, at the file's size or at the user's, and the scaling before them.

use super::constant::{data_type, elements, sizes};
use super::quantisers::integers;
use super::stream::{Builder, Stream};
use super::{Outcome, proto, refuse};
use crate::fixed::Format;
use crate::float::Op;
use crate::ops::Affine;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How the data becomes the model's input, and where the model ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Preprocessing {
    /// The input is `raw * scale + offset`. Each list is empty, or has one number, or one for each channel.
    pub scale: Vec<f32>,
    pub offset: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// Whether a final softmax is computed. Otherwise the outputs are its inputs.
    pub keep_softmax: bool,
}

/// A length, `[height, width]`, or either for each input by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a length, [height, width], or either for each input by name")]
pub enum Size {
    All(Lengths),
    ByName(BTreeMap<String, Lengths>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Lengths {
    One(u32),
    Each(Vec<u32>),
}

impl Lengths {
    fn each(&self) -> &[u32] {
        match self {
            Self::One(length) => std::slice::from_ref(length),
            Self::Each(lengths) => lengths,
        }
    }
}

pub struct Input<'a> {
    pub name: &'a str,
    /// The shapes that it may have, with the batch, which is 1 if it is symbolic. A lone vector has none. There are two
    /// where a size is set and the channels may be on either side of it, and then each says whether they come first.
    pub shapes: Vec<(Vec<usize>, Option<bool>)>,
    pub codes: Option<Format>,
}

/// An input's axes as the file has them. A free one, other than the batch, is 0.
fn declared(info: &proto::ValueInfo) -> Outcome<(Vec<usize>, Option<Format>)> {
    let tensor = info.value_type.as_ref().and_then(|of| of.tensor.as_ref()).ok_or("it is not a tensor")?;
    let (of, dims) = (data_type(tensor.element.into())?, &tensor.shape.as_ref().ok_or("it has no shape")?.dims);
    let size = |(axis, dim): (usize, &proto::Dim)| dim.value.filter(|&size| size > 0).unwrap_or((axis == 0).into());
    let dims = sizes(&Vec::from_iter(dims.iter().enumerate().map(size)))?;
    Ok((dims, (!of.is_real()).then(|| integers(of)).transpose()?))
}

fn shapes(dims: &[usize], lengths: Option<&[u32]>) -> Outcome<Vec<(Vec<usize>, Option<bool>)>> {
    let free: Vec<usize> = (0..dims.len()).filter(|&axis| dims[axis] == 0).collect();
    let shown = Vec::from_iter(dims.iter().map(|&dim| if dim == 0 { "?".into() } else { dim.to_string() })).join(", ");
    let Some(lengths) = lengths else {
        if free.is_empty() {
            return Ok(vec![(dims.into(), None)]);
        }
        let example = vec!["64"; free.len()].join(",");
        refuse!("its shape [{shown}] has no fixed size; set one, as in --input-size {example} or `input.size`");
    };
    if lengths.is_empty() || lengths.contains(&0) {
        refuse!("its size must be at least 1");
    }
    let with = |axes: &[usize]| {
        let mut dims = dims.to_vec();
        axes.iter().zip(lengths).for_each(|(&axis, &length)| dims[axis] = length as usize);
        dims
    };
    let from = |first: usize| with(&Vec::from_iter(first..dims.len()));
    let mut shapes = match dims.len().checked_sub(lengths.len()) {
        _ if free.len() == lengths.len() => vec![(with(&free), None)],
        Some(1) => vec![(from(1), None)],
        Some(2) => vec![(from(2), Some(true)), (from(1), Some(false))],
        _ => Vec::new(),
    };
    shapes.retain(|(dims, _)| !dims.contains(&0));
    shapes.sort_by_key(|(dims, _)| dims.iter().fold(1_usize, |count, &dim| count.saturating_mul(dim)));
    if shapes.is_empty() {
        refuse!(
            "the size {lengths:?} does not suit its shape [{shown}]; give a length for each axis that is to be set"
        );
    }
    Ok(shapes)
}

/// Each input, or why it cannot be one. A size with no name goes to the inputs that have a free axis. If none has, it
/// goes to those that have just a batch and channels besides, or else just a batch.
pub fn read<'a>(infos: &[&'a proto::ValueInfo], size: Option<&Size>) -> Vec<Outcome<Input<'a>>> {
    let all: Vec<_> = infos.iter().map(|info| declared(info)).collect();
    let count = if let Some(Size::All(lengths)) = size { lengths.each().len() } else { 0 };
    let claim =
        |dims: &[usize]| (dims.contains(&0), (!dims.contains(&0)).then(|| [2, 1].map(|n| dims.len() == count + n)));
    let strongest = all.iter().flatten().map(|(dims, _)| claim(dims)).max();
    let input = |info: &'a proto::ValueInfo, (dims, codes): (Vec<usize>, Option<Format>)| {
        let lengths = size.and_then(|size| match size {
            Size::All(lengths) => Some(lengths).filter(|_| Some(claim(&dims)) == strongest),
            Size::ByName(lengths) => lengths.get(&info.name),
        });
        let mut shapes = shapes(&dims, lengths.map(Lengths::each))?;
        elements(&shapes[0].0)?;
        shapes.retain(|(dims, _)| elements(dims).is_ok());
        Ok(Input { name: &info.name, shapes, codes })
    };
    let read = infos.iter().zip(all).map(|(&info, declared)| {
        declared.and_then(|it| input(info, it)).map_err(|reason| format!("the input {:?}: {reason}", info.name))
    });
    let names = Vec::from_iter(infos.iter().map(|info| &info.name));
    let named = if let Some(Size::ByName(lengths)) = size { Some(lengths.keys()) } else { None };
    let unknown = named.into_iter().flatten().filter(|name| !names.contains(name));
    read.chain(unknown.map(|name| Err(format!("a size is set for {name:?}, and its inputs are {names:?}")))).collect()
}

impl Input<'_> {
    pub fn batch(&self) -> usize {
        if let [batch, _, ..] = self.shapes[0].0[..] { batch } else { 1 }
    }
}

impl Preprocessing {
    pub(super) fn scales(&self) -> bool {
        !(self.scale.is_empty() && self.offset.is_empty())
    }

    pub(super) fn apply(&self, builder: &mut Builder, x: Stream) -> Outcome<Stream> {
        let channels = builder.shape(&x).channels;
        let by_channel = |values: &[f32], default: f32| match values {
            [] => Ok(vec![default; channels]),
            _ if values.iter().any(|value| !value.is_finite()) => {
                refuse!("the input's scale and offset must be finite")
            }
            [value] => Ok(vec![*value; channels]),
            _ if values.len() == channels => Ok(values.to_vec()),
            _ => refuse!("the input has {channels} channels, and {} scales or offsets are given", values.len()),
        };
        let (scale, offset) = (by_channel(&self.scale, 1.0)?, by_channel(&self.offset, 0.0)?);
        if scale.contains(&0.0) {
            refuse!("the input's scale cannot be 0");
        }
        let unchanged = scale == vec![1.0; channels] && offset == vec![0.0; channels];
        Ok(if unchanged { x } else { builder.pointwise(&x, Op::Affine(Affine { scale, offset })) })
    }
}
