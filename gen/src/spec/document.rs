//! A spec's text and tree, before any meaning is read into them.

use super::key::{Key, Mistake};
use super::{Network, Spec, lenient, yaml};
use crate::error::{At, Error, Result};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use sw::data::{Arrays, Frames};

/// A spec in which any key can still be [set](Self::set).
///
/// ```
/// let mut document = systole::spec::Document::example();
/// document.set("layers[0].conv.filters", "12")?;
/// assert_eq!(document.spec()?.name, "motion");
/// # Ok::<(), systole::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Document {
    /// The spec's own file, beside which its paths start.
    path: PathBuf,
    text: String,
    tree: Value,
    /// The keys whose values are not those of the text.
    overridden: Vec<Key>,
    /// The contents of the file at `path`, if that is a model in memory.
    model: Option<Arc<[u8]>>,
    /// Frames in memory, by the name that the tree has for them in place of a file's.
    arrays: BTreeMap<&'static str, Arrays>,
}

/// The embedded motion example, which is also the starter spec.
pub const EXAMPLE: &str = include_str!("motion.yaml");

impl Document {
    /// Reads a YAML spec. A trained model stands for a spec that names it.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).at(path)?;
        if sw::onnx::is_model(path) {
            return Ok(Self::of_model(path));
        }
        let mut bytes = Vec::new();
        file.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).at(path)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if bytes.len() > yaml::MAX_BYTES || text.contains('\0') {
            return Err(Error::input(format!(
                "{}: a spec is text, of at most {} KiB",
                path.display(),
                yaml::MAX_BYTES >> 10
            ))
            .help("Systole builds from a YAML spec, or from a model whose name ends in .onnx or .tflite"));
        }
        Self::parse(path, &text)
    }

    /// Reads `text` as if it were the file at `path`. A no-break space, as pasted from a web page, is a space.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = &text.replace('\u{a0}', " ");
        let mut document = Self::new(path, text, Value::Null);
        document.tree = yaml::parse(text).map_err(|malformed| document.error(malformed.message, malformed.offset))?;
        Ok(document)
    }

    /// The spec for an ONNX or TensorFlow Lite model whose `bytes` are in memory, as if they were the file at `path`.
    pub fn onnx(path: &Path, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self { model: Some(bytes.into()), ..Self::of_model(path) }
    }

    fn of_model(path: &Path) -> Self {
        Self::new(path, "", json!({"model": path.file_name().map(|name| name.to_string_lossy())}))
    }

    fn new(path: &Path, text: &str, tree: Value) -> Self {
        Self {
            path: path.into(),
            text: text.into(),
            tree,
            overridden: Vec::new(),
            model: None,
            arrays: BTreeMap::new(),
        }
    }

    pub fn example() -> Self {
        Self::parse(Path::new("motion.yaml"), EXAMPLE).expect("the example is well formed")
    }

    /// Sets a key such as `training.seed` or `layers[0].conv.filters` to a YAML value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let value = yaml::parse(value).map_err(|malformed| Error::input(format!("{key}: {}", malformed.message)))?;
        self.put(key, value)
    }

    /// Sets a key to a value; null removes it.
    pub fn put(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        let key = Key::of_setting(key, &value);
        let absent = || {
            Error::input(format!("the spec has no place for `{key}`"))
                .help("lists count from 0, as in layers[0].conv.filters")
        };
        *key.make(&mut self.tree).filter(|_| !key.0.is_empty()).ok_or_else(absent)? = value;
        self.overridden.push(key);
        Ok(())
    }

    /// Sets keys of the `hardware` section. A chip or a rate takes the place of the spec's own way to size the design.
    pub fn put_hardware(&mut self, settings: Map<String, Value>) -> Result<()> {
        let replaces = |key: &str| match key {
            "board" => &["multipliers", "target", "chip"][..],
            "target" => &["multipliers", "chip"],
            "chip" => &["multipliers", "target"],
            "fps" | "frames_per_second" | "latency_ns" => &["multipliers"],
            _ => &[],
        };
        let mut replaced = settings.iter().filter(|(_, value)| !value.is_null()).flat_map(|(key, _)| replaces(key));
        replaced.try_for_each(|key| self.put(&format!("hardware.{key}"), Value::Null))?;
        settings.into_iter().try_for_each(|(key, value)| self.put(&format!("hardware.{key}"), value))
    }

    /// Trains or calibrates on these frames, in place of the spec's own. A path starts from the current folder.
    pub fn train_on(&mut self, frames: Frames<'_>) -> Result<()> {
        self.put_frames(("data.train", "(training frames)"), ["data.motion", "data.train_labels"], frames)
    }

    /// Tests on these frames, likewise.
    pub fn test_on(&mut self, frames: Frames<'_>) -> Result<()> {
        self.put_frames(("data.test", "(test frames)"), ["data.test_fraction", "data.test_labels"], frames)
    }

    fn put_frames(&mut self, (key, name): (&str, &'static str), replaced: [&str; 2], frames: Frames<'_>) -> Result<()> {
        replaced.into_iter().try_for_each(|key| self.put(key, Value::Null))?;
        match frames {
            Frames::File(path) => {
                let text = std::path::absolute(path).at(path)?.into_os_string().into_string();
                let invalid = |_| Error::input(format!("{}: a path must be valid Unicode", path.display()));
                self.put(key, text.map_err(invalid)?)
            }
            Frames::Memory(arrays) => {
                self.arrays.insert(name, arrays.clone());
                self.put(key, name)
            }
        }
    }

    /// Checks the spec, and resolves its paths.
    pub fn spec(&self) -> Result<Spec> {
        let checked = lenient::read(&self.tree).and_then(|file| Spec::new(file, &self.path));
        let mut spec = checked.map_err(|mistake| self.explain(mistake))?;
        if let Network::Model(file) = &mut spec.network {
            file.bytes = self.model.clone().filter(|_| file.path == self.path);
        }
        if let Some(data) = &mut spec.data {
            let arrays = |path: &Option<PathBuf>| self.arrays.get(path.as_ref()?.file_name()?.to_str()?).cloned();
            (data.train_arrays, data.test_arrays) = (arrays(&data.train), arrays(&data.test));
        }
        Ok(spec)
    }

    /// The whole spec, for a file at `path`. Its paths are made absolute, unless that is in the spec's own folder.
    pub fn to_yaml(&self, path: &Path) -> Result<String> {
        let folder = |file: &Path| std::path::absolute(file).at(file).map(|file| file.with_file_name(""));
        let (own, mut tree) = (folder(&self.path)?, self.tree.clone());
        let keys = ["/model", "/data/train", "/data/test", "/data/train_labels", "/data/test_labels", "/sensor/levels"];
        for key in keys.into_iter().filter(|_| folder(path).ok().as_ref() != Some(&own)) {
            if let Some(Value::String(file)) =
                tree.pointer_mut(key).filter(|it| it.as_str().is_some_and(|it| own.join(it).exists()))
            {
                *file = own.join(&*file).to_string_lossy().into();
            }
        }
        drop_nulls(&mut tree);
        Ok(serde_yaml::to_string(&tree).expect("a spec is plain data"))
    }

    fn explain(&self, Mistake { key, message, help }: Mistake) -> Error {
        let in_text = !self.overridden.iter().any(|set| key.is_within(set) || set.is_within(&key) && !key.0.is_empty());
        let scalar =
            key.find(&self.tree).is_some_and(|value| !(value.is_object() || value.is_array() || value.is_null()));
        let name_is_wrong = !scalar || message.starts_with("unknown key");
        let mut outwards = (1..=key.0.len()).rev().map(|length| Key(key.0[..length].to_vec()));
        let offset = outwards.find_map(|outer| {
            let name = (name_is_wrong || outer != key).then(|| yaml::locate(&self.text, &outer, true));
            name.flatten().or_else(|| yaml::locate(&self.text, &outer, false))
        });
        let message = if key.0.is_empty() { message } else { format!("{key}: {message}") };
        help.into_iter().fold(self.error(message, offset.filter(|_| in_text)), Error::help)
    }

    /// Underlines the word at `offset`.
    fn error(&self, message: String, offset: Option<usize>) -> Error {
        let name = self.path.display().to_string();
        match offset.and_then(|offset| Some((offset, self.text.get(offset..)?))) {
            Some((offset, rest)) => {
                let ends = if rest.starts_with('[') { "\r\n}" } else { "\r\n}],:#" };
                let word = rest.split(|letter| ends.contains(letter)).next().unwrap_or_default().trim_end();
                let length = word.find(']').map_or(word.len(), |end| end + 1);
                Error::input(message).underline(&name, &self.text, offset..offset + length)
            }
            None => Error::input(format!("{name}: {message}")),
        }
    }
}

/// Removes the keys that were unset. Within a list, a key with no value may be a layer's name.
fn drop_nulls(tree: &mut Value) {
    if let Value::Object(fields) = tree {
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
