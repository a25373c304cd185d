//! Frames as named arrays: in memory, or with an array for each input of a model that has several.

use super::array::tuple;
use super::npy::Archive;
use super::samples::{Contents, Opened, Part, assemble, has_parts, load_part, open};
use super::{Dataset, Element, Error, Fault, Samples, Schema, Values, quote, reading, refuse, write_npy};
use crate::graph::Shape;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Arrays in memory. They are named and read as those of an `.npz` file are: `x` holds the frames, batch first, and
/// `y` any labels.
#[derive(Clone, PartialEq)]
pub struct Arrays {
    /// What messages call them, in place of a file's name.
    name: PathBuf,
    /// Each as a `.npy` file, so that one reader checks them all.
    arrays: BTreeMap<String, Arc<Vec<u8>>>,
}

impl std::fmt::Debug for Arrays {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.name.display(), self.arrays.keys())
    }
}

impl Arrays {
    /// No arrays yet. Messages call them `name`.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), arrays: BTreeMap::new() }
    }

    /// Adds an array, whose last axis varies fastest.
    pub fn with<T: Element>(self, name: &str, dims: &[usize], values: &[T]) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        reading(&self.name, || {
            if dims.iter().try_fold(1_usize, |all, &dim| all.checked_mul(dim)) != Some(values.len()) {
                refuse!("{} has {} values, which do not fill the shape {}", quote(name), values.len(), tuple(dims));
            }
            Ok(write_npy(&mut bytes, dims, values)?)
        })?;
        Ok(self.with_npy(name, bytes))
    }

    /// Adds the contents of a `.npy` file, which are checked when they are read.
    pub fn with_npy(mut self, name: &str, file: Vec<u8>) -> Self {
        self.arrays.insert(name.into(), Arc::new(file));
        self
    }

    /// Each array's name, and its bytes as a `.npy` file.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.arrays.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice()))
    }
}

/// Where frames are.
#[derive(Clone, Copy, Debug)]
pub enum Frames<'a> {
    /// A file or a folder.
    File(&'a Path),
    Memory(&'a Arrays),
}

impl<'a> Frames<'a> {
    /// What messages call them.
    pub fn name(self) -> &'a Path {
        match self {
            Self::File(path) => path,
            Self::Memory(arrays) => &arrays.name,
        }
    }

    /// Whether they hold both a training set and a test set.
    pub(super) fn have_parts(self) -> bool {
        match self {
            Self::File(path) => has_parts(path),
            Self::Memory(arrays) => Archive::in_memory(arrays).has_parts(),
        }
    }

    /// The samples of each of a network's `inputs`, whose names matter only if there are several. The first has any
    /// labels. `frame` is the shape of the network's frames.
    pub(super) fn read(
        self,
        labels: Option<&Path>,
        part: Part,
        (inputs, frame): (&[&str], Shape),
        expected: &Schema,
    ) -> Result<Vec<Samples>, Error> {
        if let (Self::File(path), [] | [_]) = (self, inputs) {
            return Ok(vec![load_part(path, labels, part, frame, expected)?]);
        }
        let contents = reading(self.name(), || {
            let mut archive = match self {
                Self::Memory(arrays) => Archive::in_memory(arrays),
                Self::File(path) => match (path.metadata()?.is_file(), open(path)) {
                    (true, Ok(Opened::Archive(archive))) => archive,
                    (true, Err(fault)) if path.extension().is_some_and(|kind| kind == "npz") => return Err(fault),
                    _ => refuse!("the model has several inputs, so it needs an .npz with {}", arrays_for(inputs)),
                },
            };
            if inputs.len() > 1 {
                by_input(&mut archive, inputs, part)
            } else {
                Ok(vec![archive.contents(part, expected)?])
            }
        })?;
        let samples = |(input, contents)| {
            let mut samples = assemble(contents, self.name(), labels, expected)?;
            if inputs.len() > 1 {
                samples.path = format!("{}, array {}", self.name().display(), quote(inputs[input])).into();
            }
            samples.labels.take_if(|_| input > 0);
            Ok(samples)
        };
        contents.into_iter().enumerate().map(samples).collect()
    }
}

fn arrays_for(inputs: &[&str]) -> String {
    format!("the arrays {}", Vec::from_iter(inputs.iter().map(|name| quote(name))).join(", "))
}

fn by_input(archive: &mut Archive<'_>, inputs: &[&str], part: Part) -> Result<Vec<Contents>, Fault> {
    if let Some(missing) = inputs.iter().find(|name| !archive.has(name)) {
        let (missing, found) = (quote(missing), archive.listed());
        refuse!("there is no array {missing}, only {found}; the model's inputs need {}", arrays_for(inputs));
    }
    // Taking the inputs first keeps one that is named `y` from being read as labels too.
    let taken = inputs.iter().map(|name| archive.take(name).map(|(dims, values)| Contents::new(dims, values)));
    let mut contents = taken.collect::<Result<Vec<_>, _>>()?;
    if let Some((other, name)) = contents.iter().zip(inputs).find(|(other, _)| other.dims[0] != contents[0].dims[0]) {
        let (first, name) = (quote(inputs[0]), quote(name));
        refuse!("{first} has {} samples, and {name} has {}", contents[0].dims[0], other.dims[0]);
    }
    (contents[0].labels, contents[0].recordings) = (archive.labels(part)?, archive.recordings(part)?);
    Ok(contents)
}

impl Dataset {
    /// Whole frames from a set for each input, all of one length. The labels are the first set's.
    pub fn joined(mut inputs: Vec<Self>) -> Self {
        if inputs.len() == 1 {
            return inputs.remove(0);
        }
        let shape = Shape::flat(inputs.iter().map(|input| input.shape.elements()).sum());
        let frame = |frame: usize| inputs.iter().flat_map(move |input| input.frame(frame));
        let values = Values::Reals((0..inputs[0].frames()).flat_map(frame).collect());
        Self { shape, values, ..inputs.remove(0) }
    }

    /// One input's part of each frame, which starts at element `start`.
    pub fn input(&self, start: usize, shape: Shape) -> std::borrow::Cow<'_, Self> {
        if shape == self.shape {
            return std::borrow::Cow::Borrowed(self);
        }
        let mut reals = vec![0.0; self.frames() * shape.elements()];
        for (frame, part) in reals.chunks_mut(shape.elements()).enumerate() {
            self.values.read(frame * self.shape.elements() + start, part);
        }
        std::borrow::Cow::Owned(Self::unlabelled(shape, reals))
    }
}
