//! The `data:` section of a spec.

use super::samples::{Part, labels_beside};
use super::split::shuffled;
use super::{
    Arrays, Clips, Dataset, Error, Fault, Frames, Invalid, Motion, Samples, Schema, Set, Split, name_outputs, quote,
    require,
};
use crate::graph::Shape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

const DEFAULT_TEST_FRACTION: f64 = 0.2;

/// Where the frames come from: simulated motion, or files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// Simulates objects that move in eight directions.
    pub motion: Option<Motion>,
    /// A .npz, .npy, IDX, CSV or TSV file, or a folder with a folder of images or clips for each class.
    pub train: Option<PathBuf>,
    /// The test set. Without it, part of `train` is held out.
    pub test: Option<PathBuf>,
    /// A .npy or IDX file of labels, if they are not in or beside `train`.
    pub train_labels: Option<PathBuf>,
    /// The same for `test`.
    pub test_labels: Option<PathBuf>,
    /// The share of each class's recordings that is held out when there is no test set: 0.2 unless given.
    pub test_fraction: Option<f64>,
    /// The label of each output, in order. Unless given, numbers name their own output and names are sorted.
    pub classes: Option<Vec<Class>>,
    /// For a regression: the columns of a table that hold the targets, one for each output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Columns>,
    /// Seeds the simulation, the split and the sensor's noise: `training.seed` unless given.
    pub seed: Option<u64>,
    /// Arrays in memory, which are read in place of the file `train`.
    #[serde(skip)]
    pub train_arrays: Option<Arrays>,
    /// The same for `test`.
    #[serde(skip)]
    pub test_arrays: Option<Arrays>,
}

/// A label in a spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a name or a whole number")]
pub enum Class {
    Number(i64),
    Name(String),
}

/// A column's name, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a column's name, or a list of them")]
pub enum Columns {
    One(Class),
    Each(Vec<Class>),
}

impl Class {
    fn name(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Name(name) => name.clone(),
        }
    }
}

impl Source {
    /// Takes the paths as relative to `folder`.
    pub fn resolve(&mut self, folder: &Path) {
        let paths = [&mut self.train, &mut self.test, &mut self.train_labels, &mut self.test_labels];
        paths.into_iter().flatten().for_each(|path| *path = folder.join(&path));
    }

    /// The files and folders that the data depends on.
    pub fn paths(&self) -> Vec<PathBuf> {
        let named = [&self.train, &self.test, &self.train_labels, &self.test_labels].into_iter().flatten();
        named.flat_map(|path| [Some(path.clone()), labels_beside(path)]).flatten().collect()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if let Some(motion) = &self.motion {
            let alone = Self { motion: self.motion.clone(), seed: self.seed, ..Self::default() };
            require(*self == alone, "motion", "simulated motion takes no files, classes, targets or test fraction")?;
            return motion.check();
        }
        require(self.train.is_some(), "train", "give a file or folder here, or `motion: {}` to simulate the data")?;
        require(self.test.is_some() || self.test_labels.is_none(), "test_labels", "this needs `test`")?;
        if let Some(fraction) = self.test_fraction {
            require(self.test.is_none(), "test_fraction", "nothing is held out when there is a `test` set")?;
            let message = format_args!("must be above 0 and below 1, not {fraction}");
            require(fraction > 0.0 && fraction < 1.0, "test_fraction", message)?;
        }
        let targets = self.target_names();
        require(targets.iter().collect::<HashSet<_>>().len() == targets.len(), "targets", "a column is listed twice")?;
        let names = self.class_names().unwrap_or_default();
        require(names.iter().collect::<HashSet<_>>().len() == names.len(), "classes", "a class is listed twice")
    }

    fn class_names(&self) -> Option<Vec<String>> {
        Some(self.classes.as_ref()?.iter().map(Class::name).collect())
    }

    pub fn target_names(&self) -> Vec<String> {
        match &self.targets {
            None => Vec::new(),
            Some(Columns::One(column)) => vec![column.name()],
            Some(Columns::Each(columns)) => columns.iter().map(Class::name).collect(),
        }
    }

    /// The samples of a checked source's `train` file, and those of its test set if it has one.
    /// The test set's columns are matched to the training set's by name.
    pub fn samples(&self, input: Shape) -> Result<(Samples, Option<Samples>), Error> {
        let (mut train, test) = self.samples_by_input(&[], input)?;
        Ok((train.remove(0), test.map(|mut test| test.remove(0))))
    }

    /// The same for each of a network's `inputs`. `frame` is the shape of its frames.
    pub fn samples_by_input(
        &self,
        inputs: &[&str],
        frame: Shape,
    ) -> Result<(Vec<Samples>, Option<Vec<Samples>>), Error> {
        self.samples_like(&Schema::default(), inputs, frame)
    }

    fn samples_like(
        &self,
        expected: &Schema,
        inputs: &[&str],
        frame: Shape,
    ) -> Result<(Vec<Samples>, Option<Vec<Samples>>), Error> {
        let [train, test] = [(&self.train_arrays, &self.train), (&self.test_arrays, &self.test)]
            .map(|(arrays, path)| arrays.as_ref().map(Frames::Memory).or(path.as_deref().map(Frames::File)));
        let train = train.expect("a checked source has motion or files");
        let test = test.or_else(|| (inputs.len() < 2 && train.have_parts()).then_some(train));
        let train = train.read(self.train_labels.as_deref(), Part::Train, (inputs, frame), expected)?;
        let test =
            test.map(|test| test.read(self.test_labels.as_deref(), Part::Test, (inputs, frame), &train[0].schema));
        Ok((train, test.transpose()?))
    }

    /// What further files must agree with, after these training samples.
    pub fn schema(&self, train: &Samples) -> Schema {
        Schema { classes_listed: self.classes.is_some(), ..train.schema.clone() }
    }

    /// A name for each output of an imported model: those that are listed, or else the samples' own if their order
    /// is beyond doubt.
    pub fn classes(&self, samples: &Samples, outputs: usize) -> Result<Vec<String>, Error> {
        let classes = self.name_outputs(samples, outputs)?;
        if self.classes.is_none() {
            samples.check_order(&classes)?;
        }
        Ok(classes)
    }

    fn name_outputs(&self, samples: &Samples, outputs: usize) -> Result<Vec<String>, Error> {
        let Some(names) = self.class_names() else { return samples.classes(outputs) };
        let message = format_args!("there are {} classes for {outputs} outputs", names.len());
        require(names.len() <= outputs, "classes", message).map_err(|invalid| invalid.within("data"))?;
        Ok(name_outputs(names, outputs))
    }

    /// Pairs `train` with its test set and counts the repeats, or else holds out `test_fraction` of its recordings.
    /// `recordings` are those of the training samples.
    pub fn divide<T: Set>(
        &self,
        (train, recordings): (T, Option<Vec<u32>>),
        test: Option<T>,
        seed: u64,
    ) -> Result<Split<T>, Error> {
        if let Some(test) = test {
            return Ok(Split::given(train, test, recordings.as_deref()));
        }
        let recorded = classes_with_recordings(&train, recordings.as_deref());
        let fraction = self.test_fraction.unwrap_or(DEFAULT_TEST_FRACTION);
        let parts = Split::drawn(train, recordings.as_deref(), fraction, seed);
        let tested: HashSet<&u32> = parts.test.labels().iter().flat_map(|(labels, _)| *labels).collect();
        let message = match recorded.iter().find(|(label, _)| !tested.contains(label)) {
            Some((_, class)) => format!(
                "the class {} has only one recording, or copies of one, so none can be held out for the test; add \
                 another, or give `data.test`. Unrelated images go straight into their class's folder",
                quote(class)
            ),
            None if parts.test.digests().is_empty() => {
                "no class has two different frames or recordings, so none can be held out for the test".into()
            }
            None => return Ok(parts),
        };
        Err(Fault(message).at(self.train.as_deref().expect("a checked source has motion or files")))
    }

    /// Reads the files of a checked source as frames for the layers.
    pub(crate) fn frames(&self, input: Shape, outputs: usize, seed: u64) -> Result<Split, Error> {
        self.read(input, outputs, seed, |mut samples, classes| {
            let recordings = samples.recordings.take();
            Ok((samples.into_dataset(input, classes)?, recordings))
        })
    }

    /// Reads the files of a checked source as frames, each with a target of the shape `output`.
    pub fn frames_with_targets(&self, input: Shape, output: Shape, seed: u64) -> Result<Split, Error> {
        let expected = Schema { targets: Some(self.target_names()), ..Schema::default() };
        let (train, test) = self.samples_like(&expected, &[], input)?;
        let (schema, recordings) = (self.schema(&train[0]), train[0].recordings.clone());
        let set = |mut inputs: Vec<Samples>| {
            let targets = Some(inputs[0].take_targets(output)?);
            Ok::<_, Error>(Dataset { targets, ..inputs.remove(0).into_dataset(input, &[])? })
        };
        let mut parts =
            self.divide((set(train)?, recordings), test.map(set).transpose()?, self.seed.unwrap_or(seed))?;
        parts.provenance.schema = schema;
        Ok(parts)
    }

    /// Reads the files of a checked source as light for a sensor.
    pub(crate) fn clips(&self, array: Shape, outputs: usize, seed: u64) -> Result<Split<Clips>, Error> {
        let mut parts = self.read(array, outputs, seed, |samples, classes| {
            if samples.codes {
                return Err(Fault("these are ADC codes already; remove the `sensor:` section".into()).at(&samples.path));
            }
            samples.into_recorded_clips(array, classes)
        })?;
        parts.provenance.schema.clips = !parts.train.has_stills() && !parts.test.has_stills();
        Ok(parts)
    }

    /// `convert` makes a set of some samples, and gives the recording of each of its members.
    fn read<T: Set>(
        &self,
        input: Shape,
        outputs: usize,
        seed: u64,
        convert: impl Fn(Samples, &[String]) -> Result<(T, Option<Vec<u32>>), Error>,
    ) -> Result<Split<T>, Error> {
        let (train, test) = self.samples(input)?;
        let (classes, schema) = (self.name_outputs(&train, outputs)?, self.schema(&train));
        let labelled = |samples: Samples| {
            let (path, by_class) = (samples.path.clone(), samples.images);
            let (set, recordings) = convert(samples, &classes)?;
            let Some((labels, _)) = set.labels() else {
                let help = "add a `label` column, an array `y`, a folder for each class, or a file of labels";
                return Err(Fault(format!("there are no labels; {help}")).at(&path));
            };
            if !by_class {
                return Ok((set, recordings));
            }
            let order = shuffled(labels.len(), seed);
            let [set, _] = set.part(&order, &[]);
            Ok((set, recordings.map(|recordings| order.iter().map(|&sample| recordings[sample]).collect())))
        };
        let (train, test) = (labelled(train)?, test.map(labelled).transpose()?);
        let mut parts = self.divide(train, test.map(|(test, _)| test), seed)?;
        parts.provenance.schema = schema;
        Ok(parts)
    }
}

/// The classes in which some recording has several samples, with their names.
fn classes_with_recordings(set: &impl Set, recordings: Option<&[u32]>) -> BTreeMap<u32, String> {
    let (Some((labels, classes)), Some(recordings)) = (set.labels(), recordings) else { return BTreeMap::new() };
    let mut seen = HashSet::new();
    let again: BTreeSet<u32> = labels.iter().zip(recordings).filter(|&pair| !seen.insert(pair)).map(|p| *p.0).collect();
    again.into_iter().map(|label| (label, classes[label as usize].clone())).collect()
}
