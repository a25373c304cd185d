//! `weights.safetensors`: the float and the fixed-point model, whole.
//!
//! Weights are tensors named `float.N.weights` and `fixed.N.weights`, with one row for each filter of node N.
//! The rest of both graphs is JSON under the metadata key `systole`.

use crate::graph::Tensor;
use crate::ops::{Conv, Dense, FixedConv, FixedDense, FixedRecurrent, Recurrent};
use crate::validate::Invalid;
use crate::{fixed, float};
use safetensors::tensor::{Dtype, SafeTensorError, SafeTensors, TensorView};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use std::hash::Hasher;

const KEY: &str = "systole";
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

/// Both graphs, without their weights.
#[derive(Serialize, Deserialize)]
struct Contents {
    format: u32,
    /// CRC-32 of the rest, weights included.
    checksum: u64,
    float: Box<RawValue>,
    fixed: Box<RawValue>,
}

/// A node's tensor name, its number of filters and its weights.
type Slot<'a, T> = (String, usize, &'a mut Vec<T>);

fn float_slots(model: &mut float::Model) -> impl Iterator<Item = Slot<'_, f32>> {
    model.nodes.iter_mut().enumerate().filter_map(|(index, node)| match &mut node.op {
        float::Op::Conv(Conv { filters, .. })
        | float::Op::Dense(Dense { filters })
        | float::Op::Recurrent(Recurrent { filters, .. }) => {
            Some((format!("float.{index}.weights"), filters.bias.len(), &mut filters.weights))
        }
        _ => None,
    })
}

fn fixed_slots(model: &mut fixed::Model) -> impl Iterator<Item = Slot<'_, i16>> {
    model.graph.nodes.iter_mut().enumerate().filter_map(|(index, node)| match &mut node.op {
        fixed::Op::Conv(FixedConv { weights, .. }) | fixed::Op::Dense(FixedDense { weights, .. }) => {
            Some((format!("fixed.{index}.weights"), node.shape.channels, weights))
        }
        fixed::Op::Recurrent(FixedRecurrent { weights, biases, .. }) => {
            Some((format!("fixed.{index}.weights"), biases.len(), weights))
        }
        _ => None,
    })
}

/// `tensors` are the weights, in the order of the nodes.
fn checksum<'a>(contents: &Contents, tensors: impl Iterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.write(format!("[{},{}]", contents.float, contents.fixed).as_bytes());
    tensors.for_each(|tensor| hasher.write(tensor));
    hasher.finish()
}

fn take<T: bytemuck::Pod>((name, filters, weights): Slot<T>, dtype: Dtype) -> (String, Dtype, Vec<usize>, Vec<u8>) {
    let weights = std::mem::take(weights);
    (name, dtype, vec![filters, weights.len() / filters], bytemuck::cast_slice(&weights).to_vec())
}

pub fn to_bytes(float: &float::Model, fixed: &fixed::Model) -> Vec<u8> {
    let (mut float, mut fixed) = (float.clone(), fixed.clone());
    let tensors: Vec<_> = (float_slots(&mut float).map(|slot| take(slot, Dtype::F32)))
        .chain(fixed_slots(&mut fixed).map(|slot| take(slot, Dtype::I16)))
        .collect();
    let [float, fixed] = [to_raw_value(&float), to_raw_value(&fixed)].map(|text| text.expect("graphs are plain data"));
    let mut contents = Contents { format: FORMAT, checksum: 0, float, fixed };
    contents.checksum = checksum(&contents, tensors.iter().map(|(.., bytes)| bytes.as_slice()));
    let views = tensors.iter().map(|(name, dtype, shape, bytes)| {
        (name, TensorView::new(*dtype, shape.clone(), bytes).expect("filters are of one length"))
    });
    let graphs = serde_json::to_string(&contents).expect("graphs are plain data");
    safetensors::serialize(views, Some([(KEY.to_owned(), graphs)].into())).expect("the views are sound")
}

/// Format 1 has one input and one output, with no names and no units, and its quantisers all round ties to even.
fn from_format_1(contents: &Contents) -> Result<(float::Model, fixed::Model), Error> {
    fn name_ports(graph: &mut Value) -> Option<()> {
        let graph = graph.as_object_mut()?;
        let (shape, last) = (graph.remove("input")?, graph.get("nodes")?.as_array()?.len());
        graph.insert("inputs".into(), json!([{ "name": "input", "shape": shape }]));
        graph.insert("outputs".into(), json!([{ "name": "output", "tensor": last }]));
        for node in graph.get_mut("nodes")?.as_array_mut()? {
            if let Some(format) = node.pointer_mut("/op/Quantise") {
                *format = json!({ "format": format, "rounding": "HalfEven" });
            }
        }
        Some(())
    }
    let (mut float, mut fixed): (Value, Value) =
        (serde_json::from_str(contents.float.get())?, serde_json::from_str(contents.fixed.get())?);
    let named = name_ports(&mut float).and(fixed.get_mut("graph").and_then(name_ports));
    named.ok_or(Error::Damaged("a graph has no input"))?;
    Ok((serde_json::from_str(&float.to_string())?, serde_json::from_str(&fixed.to_string())?))
}

/// Both models are [valid](fixed::Model::validate), and belong together.
pub fn from_bytes(bytes: &[u8]) -> Result<(float::Model, fixed::Model), Error> {
    let (_, header) = SafeTensors::read_metadata(bytes)?;
    let graphs = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY)).ok_or(Error::Foreign)?;
    let Version { format } = serde_json::from_str(graphs)?;
    if !(1..=FORMAT).contains(&format) {
        return Err(Error::Format(format));
    }
    let contents: Contents = serde_json::from_str(graphs)?;
    let (mut float, mut fixed) = match format {
        1 => from_format_1(&contents)?,
        _ => (serde_json::from_str(contents.float.get())?, serde_json::from_str(contents.fixed.get())?),
    };
    let file = SafeTensors::deserialize(bytes)?;
    let tensors = (float_slots(&mut float).map(|slot| slot.0))
        .chain(fixed_slots(&mut fixed).map(|slot| slot.0))
        .map(|name| Ok(file.tensor(&name)?.data()))
        .collect::<Result<Vec<_>, Error>>()?;
    if checksum(&contents, tensors.iter().copied()) != contents.checksum {
        return Err(Error::Damaged("the checksum differs"));
    }
    let mut tensors = tensors.into_iter();
    float_slots(&mut float).zip(&mut tensors).for_each(|(slot, bytes)| *slot.2 = bytemuck::pod_collect_to_vec(bytes));
    fixed_slots(&mut fixed).zip(tensors).for_each(|(slot, bytes)| *slot.2 = bytemuck::pod_collect_to_vec(bytes));
    float.validate()?;
    fixed.validate()?;
    let alike = |ours: Tensor, theirs: Tensor| theirs <= float.last() && fixed.graph.shape(ours) == float.shape(theirs);
    let mut counterparts = fixed.graph.tensors().zip(&fixed.float_tensors);
    let paired = counterparts.all(|(ours, theirs)| theirs.as_ref().is_none_or(|theirs| alike(ours, theirs.tensor)));
    if !(paired && fixed.graph.inputs == float.inputs && fixed.graph.output_spans() == float.output_spans()) {
        return Err(Error::Damaged("the two models differ in shape"));
    }
    Ok((float, fixed))
}
