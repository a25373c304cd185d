//! Python's arguments as the library's, and its errors as Python's.

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use serde_json::{Map, Value};
use std::path::PathBuf;
use systole::spec::Document;
use systole::{Arrays, Error, Frames};

pyo3::import_exception!(systole.errors, InputError);
pyo3::import_exception!(systole.errors, DoesNotFitError);
pyo3::import_exception!(systole.errors, CheckFailedError);
pyo3::import_exception!(systole.errors, SystoleError);

pub fn exception(error: Error) -> PyErr {
    let rendered = error.render(false);
    let text = rendered.strip_prefix("error: ").unwrap_or(&rendered).to_owned();
    match error {
        Error::Input(_) => InputError::new_err(text),
        Error::DoesNotFit(_) => DoesNotFitError::new_err(text),
        Error::CheckFailed(_) => CheckFailedError::new_err(text),
        Error::Io(kind, _) => std::io::Error::new(kind, text).into(),
        _ => SystoleError::new_err(text),
    }
}

pub fn bytes<'py>(py: Python<'py>, values: &[f32]) -> Bound<'py, PyByteArray> {
    PyByteArray::new(py, bytemuck::cast_slice(values))
}

/// A file, or arrays: the name, the `.npy` header and the bytes of each.
#[derive(FromPyObject)]
pub enum Data {
    File(PathBuf),
    Arrays(#[pyo3(from_py_with = arrays)] Arrays),
}

fn arrays(list: &Bound<'_, PyAny>) -> PyResult<Arrays> {
    let mut arrays = Arrays::new("the data");
    for (name, header, values) in list.extract::<Vec<(String, Vec<u8>, PyBuffer<u8>)>>()? {
        let mut file = vec![0; header.len() + values.len_bytes()];
        let (start, rest) = file.split_at_mut(header.len());
        start.copy_from_slice(&header);
        values.copy_to_slice(list.py(), rest)?;
        arrays = arrays.with_npy(&name, file);
    }
    Ok(arrays)
}

impl Data {
    pub fn frames(&self) -> Frames<'_> {
        match self {
            Self::File(path) => Frames::File(path),
            Self::Arrays(arrays) => Frames::Memory(arrays),
        }
    }
}

/// `systole.arguments.Request`.
#[derive(FromPyObject)]
pub struct Request {
    /// A spec's or a model's file. With `spec` or `model`, only its name.
    path: PathBuf,
    spec: Option<String>,
    model: Option<Vec<u8>>,
    data: Option<Data>,
    test: Option<Data>,
    /// JSON objects: of whole keys, and of those under `hardware`.
    settings: String,
    hardware: String,
}

impl Request {
    pub fn document(self) -> systole::Result<Document> {
        let mut document = match (self.spec, self.model) {
            (Some(text), _) => Document::parse(&self.path, &text)?,
            (None, Some(bytes)) => Document::onnx(&self.path, bytes),
            (None, None) => Document::open(&self.path)?,
        };
        self.data.iter().try_for_each(|data| document.train_on(data.frames()))?;
        self.test.iter().try_for_each(|data| document.test_on(data.frames()))?;
        let object = |text: &str| serde_json::from_str::<Map<String, Value>>(text).map_err(Error::input);
        object(&self.settings)?.into_iter().try_for_each(|(key, value)| document.put(&key, value))?;
        document.put_hardware(object(&self.hardware)?).map(|()| document)
    }
}
