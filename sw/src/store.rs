//! `weights.safetensors`: the float and the fixed-point model, whole.
//!
//! Weights are tensors named `float.N.weights` and `fixed.N.weights`, with one row for each filter of node N.
//! The rest of both graphs is JSON under the metadata key `systole`.

use crate::validate::Invalid;
use crate::{fixed, float};
use safetensors::tensor::{Dtype, SafeTensorError, SafeTensors, TensorView};
use serde::{Deserialize, Serialize};
use std::hash::Hasher;

const KEY: &str = "systole";
/// Format 2 adds to format 1 only fields that may be absent, and the float operation `Round`.
const FORMAT: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a whole safetensors file: {0}")]
    Container(#[from] SafeTensorError),
    #[error("these weights were not written by Systole")]
    Foreign,
    #[error("these weights are in format {0}, and this Systole reads formats 1 to {FORMAT}; upgrade it")]
    Format(u32),
    #[error("the weights are damaged: {0}")]
    Graphs(#[from] serde_json::Error),
    #[error("the weights are damaged: {0}")]
    Invalid(#[from] Invalid),
    #[error("the weights are damaged: {0}")]
    Damaged(&'static str),
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    format: u32,
    /// CRC-32 of the rest, weights included.
    checksum: u64,
    float: float::Model,
    fixed: fixed::Model,
}

/// A node's tensor name, its number of filters and its weights.
type Slot<'a, T> = (String, usize, &'a mut Vec<T>);

fn float_slots(model: &mut float::Model) -> impl Iterator<Item = Slot<'_, f32>> {
    model.nodes.iter_mut().enumerate().filter_map(|(index, node)| match &mut node.op {
        float::Op::Conv { filters, .. } | float::Op::Dense { filters } => {
            Some((format!("float.{index}.weights"), node.shape.channels, &mut filters.weights))
        }
        _ => None,
    })
}

fn fixed_slots(model: &mut fixed::Model) -> impl Iterator<Item = Slot<'_, i16>> {
    model.graph.nodes.iter_mut().enumerate().filter_map(|(index, node)| match &mut node.op {
        fixed::Op::Conv { weights, .. } | fixed::Op::Dense { weights, .. } => {
            Some((format!("fixed.{index}.weights"), node.shape.channels, weights))
        }
        _ => None,
    })
}

/// `contents` is without its weights, which are `tensors` in the order of the nodes.
fn checksum<'a>(contents: &Contents, tensors: impl Iterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.write(&serde_json::to_vec(&(&contents.float, &contents.fixed)).expect("graphs are plain data"));
    tensors.for_each(|tensor| hasher.write(tensor));
    hasher.finish()
}

fn take<T: bytemuck::Pod>((name, filters, weights): Slot<T>, dtype: Dtype) -> (String, Dtype, Vec<usize>, Vec<u8>) {
    let weights = std::mem::take(weights);
    (name, dtype, vec![filters, weights.len() / filters], bytemuck::cast_slice(&weights).to_vec())
}

pub fn to_bytes(float: &float::Model, fixed: &fixed::Model) -> Vec<u8> {
    let mut contents = Contents { format: FORMAT, checksum: 0, float: float.clone(), fixed: fixed.clone() };
    let tensors: Vec<_> = (float_slots(&mut contents.float).map(|slot| take(slot, Dtype::F32)))
        .chain(fixed_slots(&mut contents.fixed).map(|slot| take(slot, Dtype::I16)))
        .collect();
    contents.checksum = checksum(&contents, tensors.iter().map(|(.., bytes)| bytes.as_slice()));
    let views = tensors.iter().map(|(name, dtype, shape, bytes)| {
        (name, TensorView::new(*dtype, shape.clone(), bytes).expect("filters are of one length"))
    });
    let graphs = serde_json::to_string(&contents).expect("graphs are plain data");
    safetensors::serialize(views, Some([(KEY.to_owned(), graphs)].into())).expect("the views are sound")
}

/// Both models are [valid](fixed::Model::validate), and belong together.
pub fn from_bytes(bytes: &[u8]) -> Result<(float::Model, fixed::Model), Error> {
    let (_, header) = SafeTensors::read_metadata(bytes)?;
    let graphs = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY)).ok_or(Error::Foreign)?;
    let Version { format } = serde_json::from_str(graphs)?;
    if !(1..=FORMAT).contains(&format) {
        return Err(Error::Format(format));
    }
    let mut contents: Contents = serde_json::from_str(graphs)?;
    let file = SafeTensors::deserialize(bytes)?;
    let tensors = (float_slots(&mut contents.float).map(|slot| slot.0))
        .chain(fixed_slots(&mut contents.fixed).map(|slot| slot.0))
        .map(|name| Ok(file.tensor(&name)?.data()))
        .collect::<Result<Vec<_>, Error>>()?;
    if checksum(&contents, tensors.iter().copied()) != contents.checksum {
        return Err(Error::Damaged("the checksum differs"));
    }
    let Contents { mut float, mut fixed, .. } = contents;
    let mut tensors = tensors.into_iter();
    float_slots(&mut float).zip(&mut tensors).for_each(|(slot, bytes)| *slot.2 = bytemuck::pod_collect_to_vec(bytes));
    fixed_slots(&mut fixed).zip(tensors).for_each(|(slot, bytes)| *slot.2 = bytemuck::pod_collect_to_vec(bytes));
    float.validate()?;
    fixed.validate()?;
    let alike = |ours, theirs| theirs <= float.output() && fixed.graph.shape(ours) == float.shape(theirs);
    let mut counterparts = fixed.float_tensors.iter().enumerate();
    let paired = counterparts.all(|(ours, theirs)| theirs.as_ref().is_none_or(|theirs| alike(ours, theirs.tensor)));
    if !(paired && alike(0, 0) && alike(fixed.graph.output(), float.output())) {
        return Err(Error::Damaged("the two models differ in shape"));
    }
    Ok((float, fixed))
}
