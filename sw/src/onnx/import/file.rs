//! Reads a model file and the weight files beside it.

use super::constant::{data_type, elements, sizes};
use super::translation::Translation;
use super::{Outcome, dialects, functions, proto, refuse};
use crate::tflite;
use crate::validate::MAX_NODES;
use prost::Message;
use prost::bytes::Bytes;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

/// The limit for a model file, and again for all its weight files.
pub const MAX_BYTES: u64 = 128 << 20;
const MAX_RECORDS: usize = 1 << 20;
const NEWEST_OPSET: i64 = 29;
const TFLITE: [&str; 2] = ["tflite", "lite"];
const SAVED_MODEL: &str = "saved_model.pb";

fn open(path: &Path) -> Outcome<(File, u64)> {
    let metadata = path.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        refuse!("it is not a file");
    }
    Ok((File::open(path).map_err(|error| error.to_string())?, metadata.len()))
}

fn read_span((mut file, size): (File, u64), offset: u64, length: u64) -> Outcome<Vec<u8>> {
    if offset.saturating_add(length) > size {
        refuse!("it is cut short: it has {size} bytes, and {length} are wanted from byte {offset}");
    }
    let mut bytes = vec![0; length as usize];
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// The Python that gives a TensorFlow Lite converter for `sys.argv[1]`, if `path` is a Keras file or a SavedModel.
fn converter(path: &Path) -> Option<&'static str> {
    if has_extension(path, &["h5", "hdf5", "keras"]) {
        Some("from_keras_model(tf.keras.models.load_model(sys.argv[1], compile=False))")
    } else if path.join(SAVED_MODEL).is_file() {
        Some("from_saved_model(sys.argv[1])")
    } else {
        path.ends_with(SAVED_MODEL).then_some("from_saved_model(sys.argv[1] + \"/..\")")
    }
}

/// Whether the name is that of a trained model, even of one that has to be exported first.
pub fn is_model(path: &Path) -> bool {
    has_extension(path, &["onnx", "qonnx"]) || has_extension(path, &TFLITE) || converter(path).is_some()
}

pub fn read(path: &Path) -> Outcome<Vec<u8>> {
    if let Some(converter) = converter(path) {
        let script = format!(
            "import sys, tensorflow as tf; model = tf.lite.TFLiteConverter.{converter}.convert(); \
             open(sys.argv[2], \"wb\").write(model)"
        );
        let names = [path, &path.with_extension("tflite")].map(|path| path.to_string_lossy().into_owned());
        let names = shlex::try_join(names.iter().map(String::as_str)).map_err(|error| error.to_string())?;
        refuse!(
            "Keras and TensorFlow models must be exported first, to .tflite or .onnx:\n  python -c '{script}' {names}"
        );
    }
    match open(path)? {
        (_, size) if size > MAX_BYTES => {
            refuse!("the file has {} MiB, and the limit is {}", size >> 20, MAX_BYTES >> 20)
        }
        (file, size) => read_span((file, size), 0, size),
    }
}

/// The contents of the file at `path`, in the operators that the importer runs.
pub fn translate(bytes: Vec<u8>, path: &Path) -> Outcome<Translation> {
    if tflite::is_marked(&bytes) || has_extension(path, &TFLITE) {
        return tflite::translate(&bytes.into());
    }
    let (mut graph, opset) = decode(bytes)?;
    if graph.nodes.len() > MAX_NODES {
        refuse!("it has {} nodes, and the limit is {MAX_NODES}", graph.nodes.len());
    }
    load_weights(&mut graph, path)?;
    Ok(dialects::standardise(graph, opset))
}

/// The graph, with its functions written out, and the version of its standard operators.
fn decode(bytes: Vec<u8>) -> Outcome<(proto::Graph, i64)> {
    if proto::records(&bytes) > MAX_RECORDS {
        refuse!("it has over {MAX_RECORDS} nodes, names and attributes");
    }
    let model = proto::Model::decode(Bytes::from(bytes))
        .map_err(|error| format!("it is cut short, damaged or not an ONNX model ({error})"))?;
    let mut opsets = model.opsets.iter().chain(model.functions.iter().flat_map(|function| &function.opsets));
    let opset = opsets.find(|opset| proto::is_standard(&opset.domain));
    match (model.graph, opset.map(|opset| opset.version)) {
        (Some(mut graph), Some(opset @ 1..=NEWEST_OPSET)) => {
            functions::inline(&mut graph, &model.functions).map(|()| (graph, opset))
        }
        (Some(_), Some(opset)) => refuse!("it uses opset {opset}; export it with opset 7 to {NEWEST_OPSET}"),
        _ => refuse!("it is cut short or not an ONNX model: it has no graph or no opset"),
    }
}

fn external(graph: &mut proto::Graph) -> impl Iterator<Item = &mut proto::Tensor> {
    let attributes = graph.nodes.iter_mut().flat_map(|node| &mut node.attributes);
    let tensors = attributes.filter_map(|attribute| attribute.tensor.as_deref_mut());
    graph.initializers.iter_mut().chain(tensors).filter(|tensor| tensor.external)
}

fn entry<'a>(tensor: &'a proto::Tensor, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

/// The file that holds a tensor, which must lie in the model's folder even once links are followed.
fn locate(tensor: &proto::Tensor, model: &Path) -> Outcome<PathBuf> {
    let location = Path::new(entry(tensor, "location").unwrap_or_default());
    let real = |path: &Path| path.canonicalize().map_err(|error| error.to_string());
    let folder = real(model.parent().filter(|parent| parent != &Path::new("")).unwrap_or(Path::new(".")))?;
    let descends = location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    let file = descends.then(|| real(&folder.join(location))).transpose()?;
    file.filter(|file| file.starts_with(&folder)).ok_or("it lies outside the model's folder".into())
}

/// Moves the weights that are in other files into the graph.
fn load_weights(graph: &mut proto::Graph, model: &Path) -> Outcome<()> {
    let mut room = MAX_BYTES;
    for tensor in external(graph) {
        let number = |key| entry(tensor, key).map(str::parse::<u64>).transpose().map_err(|_| format!("bad {key}"));
        let mut read = || {
            let (file, offset) = (open(&locate(tensor, model)?)?, number("offset")?.unwrap_or(0));
            let bits = elements(&sizes(&tensor.dims)?)? as u64 * u64::from(data_type(tensor.data_type.into())?.bits());
            let length = number("length")?.filter(|&length| length > 0).unwrap_or(bits.div_ceil(8));
            room = room.checked_sub(length).ok_or(format!("the weights have over {} MiB", MAX_BYTES >> 20))?;
            read_span(file, offset, length)
        };
        let location = entry(tensor, "location").unwrap_or_default();
        tensor.raw = read().map_err(|reason| format!("the weight file {location:?}: {reason}"))?.into();
    }
    Ok(())
}

/// The weight files that the model at `path` names and may use; none if it cannot be read.
pub fn weight_files(path: &Path) -> Vec<PathBuf> {
    let mut graph = read(path).and_then(decode).unwrap_or_default().0;
    let files: std::collections::BTreeSet<_> = external(&mut graph).flat_map(|tensor| locate(tensor, path)).collect();
    files.into_iter().collect()
}
