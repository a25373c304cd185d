//! Data as a file holds it, before it is matched to a network.

use super::array::{Array, tuple};
use super::images::{ImageFile, check_depth, entries, has_extension, is_image};
use super::npy::Archive;
use super::targets::{Found, found};
use super::{
    Clips, Dataset, Error, Fault, Labels, Schema, Values, frames_csv, idx, images, name_outputs, npy, reading,
    recordings, refuse, table,
};
use crate::graph::Shape;
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const TABLE_EXTENSIONS: [&str; 4] = ["csv", "tsv", "tab", "txt"];
/// How many folders down a clip's folder lies, if each class has a folder.
const CLIP_DEPTH: usize = 2;

#[derive(Clone, Debug)]
pub struct Samples {
    /// The dimensions of one sample, as in the file.
    pub dims: Vec<usize>,
    pub values: Values,
    pub labels: Option<Labels>,
    /// Whether these are images, and so in the order row, column, channel whatever a model's layout.
    pub images: bool,
    /// Whether these are ADC codes that `NpzWriter::dataset` marked as such.
    pub codes: bool,
    pub path: PathBuf,
    /// A number for each sample, which those of one recording share, if the file tells them apart.
    pub recordings: Option<Vec<u32>>,
    pub(super) schema: Schema,
    targets: Option<Found>,
    labels_path: PathBuf,
    /// The files behind images, unless a file of labels makes each frame a sample of its own.
    files: Vec<ImageFile>,
    clip_depth: usize,
}

/// What a reader finds in a file or folder.
#[derive(Default)]
pub(super) struct Contents {
    /// Batch first.
    pub dims: Vec<usize>,
    pub values: Values,
    pub labels: Option<Labels>,
    pub targets: Option<Found>,
    pub recordings: Option<Labels>,
    pub columns: Option<Vec<String>>,
    pub image_depth: Option<String>,
    pub files: Vec<ImageFile>,
    pub codes: bool,
}

impl Contents {
    pub fn new(dims: Vec<usize>, values: Values) -> Self {
        Self { dims, values, ..Self::default() }
    }
}

/// Which set to take from a file or folder that holds both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Train,
    Test,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Test => "test",
        }
    }

    /// The entry of `folder` that holds this part: a folder named after it, or its IDX file.
    fn within(self, folder: &Path) -> Option<PathBuf> {
        let entries = entries(folder).ok()?;
        let names: &[&str] = match self {
            Self::Train => &["train", "training"],
            Self::Test => &["test", "testing", "val", "valid", "validation"],
        };
        names.iter().find_map(|part| {
            let is_part = |entry: &&PathBuf| {
                let name = entry.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
                let name = name.replace("t10k", "test");
                let is_idx = name.contains(part) && name.contains("images") && name.contains("idx");
                if entry.is_dir() { name == *part } else { is_idx }
            };
            entries.iter().find(is_part).cloned()
        })
    }
}

/// Reads a `.npz`, `.npy`, IDX, CSV, TSV or image file, or a folder of images or IDX files, with any labels in or
/// beside it. Where there is a training set and a test set, this is the test set. `input` is the network's.
pub fn load(path: &Path, input: Shape) -> Result<Samples, Error> {
    load_part(path, None, Part::Test, input, &Schema::default())
}

/// Whether `path` holds both a training set and a test set.
pub(super) fn has_parts(path: &Path) -> bool {
    if path.is_dir() {
        return Part::Train.within(path).is_some() && Part::Test.within(path).is_some();
    }
    matches!(open(path), Ok(Opened::Archive(archive)) if archive.has_parts())
}

pub(super) fn load_part(
    path: &Path,
    labels: Option<&Path>,
    part: Part,
    input: Shape,
    expected: &Schema,
) -> Result<Samples, Error> {
    let path = &part.within(path).filter(|inner| inner.is_file() || has_parts(path)).unwrap_or(path.to_owned());
    assemble(contents(path, part, input, expected)?, path, labels, expected)
}

/// Checks what was read from `path`, and adds the labels of another file.
pub(super) fn assemble(
    contents: Contents,
    path: &Path,
    labels: Option<&Path>,
    expected: &Schema,
) -> Result<Samples, Error> {
    let Contents { dims, values, labels: own_labels, mut targets, recordings, columns, image_depth, mut files, codes } =
        contents;
    let own_labels = own_labels.filter(|_| expected.targets.is_none());
    let images = image_depth.is_some();
    if let (Some(found), Some(expected)) = (&image_depth, &expected.image_depth) {
        reading(path, || check_depth(found, expected, "the network's own images are"))?;
    }
    let mut recordings = recordings.map(Labels::into_numbers);
    if let Some(count) = recordings.as_ref().map(Vec::len).filter(|&count| count != dims[0]) {
        return Err(Fault(format!("{count} recordings are named for {} samples", dims[0])).at(path));
    }
    if images {
        recordings = Some(recordings::of_frames(&files, CLIP_DEPTH));
    }
    let apart = labels.map(Path::to_owned).or_else(|| labels_beside(path).filter(|_| own_labels.is_none()));
    let (labels, labels_path) = match apart {
        Some(_) if !recordings::have_one_order(&files) => {
            let message = "the images are in one order as text and in another by number, so a file of labels may \
                           mean either; pad the numbers with zeros, or use a folder for each class";
            return Err(Fault(message.into()).at(path));
        }
        Some(file) => {
            // One stack with a label for each page is an array like any other.
            recordings.take_if(|_| files.len() == 1);
            files.clear();
            let array = array_apart(&file);
            if expected.targets.is_some() {
                targets = Some(found(array.and_then(Array::values)));
                (None, file)
            } else {
                (Some(reading(&file, || array?.labels("labels"))?), file)
            }
        }
        None => (own_labels, path.into()),
    };
    if let Some(count) = labels.as_ref().map(Labels::len).filter(|&count| count != dims[0]) {
        return Err(Fault(format!("there are {count} labels for {} samples", dims[0])).at(&labels_path));
    }
    let (dims, path, schema) = (
        dims[1..].to_vec(),
        path.into(),
        Schema { columns, image_depth, targets: expected.targets.clone(), ..Schema::default() },
    );
    let clip_depth = CLIP_DEPTH;
    Ok(Samples {
        dims,
        values,
        labels,
        images,
        codes,
        path,
        recordings,
        schema,
        targets,
        labels_path,
        files,
        clip_depth,
    })
}

fn contents(path: &Path, part: Part, input: Shape, expected: &Schema) -> Result<Contents, Error> {
    if path.is_dir() || is_image(path) {
        let images::Images { values, labels, files, depth } = images::read(path, input)?;
        let dims = vec![values.len() / input.elements(), input.height, input.width, input.channels];
        return Ok(Contents { labels, files, image_depth: Some(depth), ..Contents::new(dims, values) });
    }
    if has_extension(path, &TABLE_EXTENSIONS) {
        return table::with_text(path, |text| frames_csv::read(text, input.elements(), expected));
    }
    reading(path, || match open(path)? {
        Opened::Array(array) => array.values().map(|(dims, values)| Contents::new(dims, values)),
        Opened::Archive(mut archive) => archive.contents(part, expected),
    })
}

/// The file of labels that goes with an array file, by the usual names.
pub(super) fn labels_beside(path: &Path) -> Option<PathBuf> {
    let holds_its_own = has_extension(path, &TABLE_EXTENSIONS) || has_extension(path, &["npz"]);
    let name = path.file_name()?.to_str().filter(|_| path.is_file() && !holds_its_own)?;
    let words = name.split_inclusive(['_', '-', '.']).map(|word| {
        let stem = word.trim_end_matches(['_', '-', '.']);
        let swapped = match stem {
            "images" | "frames" => "labels",
            "idx2" | "idx3" | "idx4" => "idx1",
            "x" => "y",
            "X" if path.with_file_name(name.replace('X', "Y")).exists() => "Y",
            "X" => "y",
            _ => stem,
        };
        word.replacen(stem, swapped, 1)
    });
    let labels = path.with_file_name(words.collect::<String>());
    (labels != path && labels.is_file() && !is_image(path)).then_some(labels)
}

fn array_apart(path: &Path) -> Result<Array<Box<dyn Read>>, Fault> {
    match open(path)? {
        Opened::Array(array) => Ok(array),
        Opened::Archive(_) => refuse!("labels in a file of their own must be .npy or IDX"),
    }
}

pub(super) enum Opened {
    Array(Array<Box<dyn Read>>),
    Archive(Archive<'static>),
}

pub(super) fn open(path: &Path) -> Result<Opened, Fault> {
    let stored = path.metadata()?.len();
    if stored == 0 {
        refuse!("the file is empty");
    }
    let mut file = BufReader::new(File::open(path)?);
    let mut body: Box<dyn Read> = match file.fill_buf()? {
        [b'P', b'K', ..] => return Ok(Opened::Archive(Archive::new(file, stored)?)),
        [0x1F, 0x8B, ..] => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(file),
    };
    let mut magic = [0; 4];
    body.read_exact(&mut magic).map_err(|error| Fault::from(error).within("the file has no header"))?;
    let header = match npy::MAGIC.starts_with(&magic) {
        true => npy::header(&mut magic.chain(&mut body))?,
        false => idx::header(magic, &mut body)?,
    };
    Ok(Opened::Array(Array::new(header, body, stored)?))
}

pub(super) fn squeeze(dims: &[usize]) -> Vec<usize> {
    dims.iter().copied().filter(|&dim| dim != 1).collect()
}

impl Samples {
    pub fn frames(&self) -> usize {
        self.values.len() / self.dims.iter().product::<usize>()
    }

    /// A name for each of a network's outputs: the labels in sorted order if they are names, or else numbers.
    pub fn classes(&self, outputs: usize) -> Result<Vec<String>, Error> {
        let Some(labels) = &self.labels else { return Ok(name_outputs(Vec::new(), outputs)) };
        reading(&self.labels_path, || labels.classes(outputs))
    }

    /// Refuses labels that may not mean these `classes` of a model that was trained elsewhere.
    pub fn check_order(&self, classes: &[String]) -> Result<(), Error> {
        let Some(labels) = &self.labels else { return Ok(()) };
        let mut folders: Vec<String> = self.files.iter().filter_map(ImageFile::class).collect();
        folders.dedup();
        reading(&self.labels_path, || labels.check_order(classes, &folders))
    }

    /// Makes a clip of every folder of stills. If such a folder is at the top, its name is then not a label.
    pub(super) fn take_folders_as_clips(&mut self) {
        if self.files.iter().any(|file| file.frames == 1 && file.path.iter().count() <= CLIP_DEPTH) {
            (self.clip_depth, self.labels) = (0, None);
        }
    }

    /// Makes element `i` of each sample its former element `sources[i]`, and the samples flat.
    pub fn reorder(&mut self, sources: &[u32]) {
        assert_eq!(sources.len(), self.dims.iter().product::<usize>(), "each element needs a source");
        self.values.reorder(sources);
        self.dims = vec![sources.len()];
    }

    /// A regression's targets, as frames of its `output`.
    pub fn take_targets(&mut self, output: Shape) -> Result<Box<Dataset>, Error> {
        let absent =
            "there are no targets; name their columns in `data.targets`, or add an array `y` or a file of them";
        let targets = self.targets.take().unwrap_or(Err(absent.into()));
        reading(&self.labels_path, || targets.map_err(Fault)?.into_frames(self.frames(), output).map(Box::new))
    }

    /// Takes each sample as a frame of `shape`, and each label as one of `classes`.
    pub fn into_dataset(self, shape: Shape, classes: &[String]) -> Result<Dataset, Error> {
        let Shape { height, width, channels } = shape;
        let found = squeeze(&self.dims);
        if found != squeeze(&[height, width, channels]) && found != squeeze(&[shape.elements()]) {
            let help = if found == squeeze(&[channels, height, width]) {
                "; put the channels last, with x.transpose(0, 2, 3, 1)"
            } else if squeeze(&[&[self.frames()], &self.dims[..]].concat()) == squeeze(&[height, width, channels]) {
                "; the first axis counts the samples, so save one frame as x[None]"
            } else if self.steps(shape) > 1 {
                "; a `sensor:` section plays sequences of frames"
            } else if self.labels.is_none() && found == [shape.elements() + 1] {
                "; the column of labels needs the heading `label`"
            } else {
                ""
            };
            let (found, elements) = (tuple(&self.dims), shape.elements());
            let message = format!("a sample has the shape {found}, and the input is {shape} ({elements} values){help}");
            return Err(Fault(message).at(&self.path));
        }
        let labels = self.labels.map(|labels| reading(&self.labels_path, || labels.resolve(classes))).transpose()?;
        Ok(Dataset { shape, values: self.values, labels, classes: classes.to_vec(), targets: None })
    }

    /// Like `into_dataset`, for a sensor. A clip is a sequence in an array, a stack, an animation, or a folder of
    /// stills within a class's folder.
    pub fn into_clips(self, frame: Shape, classes: &[String]) -> Result<Clips, Error> {
        self.into_recorded_clips(frame, classes).map(|(clips, _)| clips)
    }

    /// The clips, and the recording of each.
    pub(super) fn into_recorded_clips(
        mut self,
        frame: Shape,
        classes: &[String],
    ) -> Result<(Clips, Option<Vec<u32>>), Error> {
        let steps = self.steps(frame);
        let clips = recordings::clips(&self.files, self.clip_depth);
        let frames: Vec<Vec<usize>> = if self.files.is_empty() {
            (0..self.frames()).map(|sample| (sample * steps..(sample + 1) * steps).collect()).collect()
        } else {
            reading(&self.path, || clips.iter().map(recordings::Clip::frames).collect())?
        };
        let frame_ms = (0..frames.len()).map(|clip| clips.get(clip)?.frame_ms).collect();
        if steps > 1 {
            self.dims = vec![steps * frame.elements()];
        }
        let of_clips = |of_samples: Vec<u32>| frames.iter().map(|frames| of_samples[frames[0] / steps]).collect();
        let recordings = self.recordings.take().map(of_clips);
        let Dataset { values, labels, classes, .. } =
            self.into_dataset(Shape { height: steps * frame.height, ..frame }, classes)?;
        let labels = labels.map(of_clips);
        Ok((Clips { shape: frame, labels, classes, values: Arc::new(values), frames, frame_ms }, recordings))
    }

    fn steps(&self, frame: Shape) -> usize {
        let pixels = squeeze(&[frame.height, frame.width, frame.channels]);
        self.dims.split_first().filter(|(_, rest)| squeeze(rest) == pixels).map_or(1, |(&steps, _)| steps)
    }
}
