//! NumPy's `.npy` and `.npz` files.

use super::array::{Array, Header, Kind, tuple};
use super::samples::{Contents, Part};
use super::targets::found;
use super::{Arrays, Dataset, Fault, Labels, Schema, Values, quote, refuse};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub(super) const MAGIC: &[u8; 6] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 16;
/// What people call the frames and the labels in an archive, best first.
const FRAME_NAMES: [&str; 5] = ["x", "images", "frames", "data", "arr_0"];
const LABEL_NAMES: [&str; 6] = ["y", "labels", "label", "targets", "target", "arr_1"];
const RECORDING_NAMES: [&str; 3] = ["recording", "recordings", "groups"];
/// The array that marks an exported set, whose frames have been through the sensor already.
const CODES_MARK: &str = "adc_codes";

pub(super) fn header(reader: &mut impl Read) -> Result<Header, Fault> {
    let cut_short = |_| Fault("the .npy header is cut short".into());
    let (mut start, mut length) = ([0; 8], [0; 4]);
    reader.read_exact(&mut start).map_err(cut_short)?;
    match (start.starts_with(MAGIC), start[6]) {
        (true, 1) => reader.read_exact(&mut length[..2]).map_err(cut_short)?,
        (true, 2 | 3) => reader.read_exact(&mut length).map_err(cut_short)?,
        _ => refuse!("this is not a .npy array of version 1, 2 or 3"),
    }
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_HEADER_BYTES {
        refuse!("the .npy header claims {length} bytes, and the limit is {MAX_HEADER_BYTES}");
    }
    let mut text = vec![0; length];
    reader.read_exact(&mut text).map_err(cut_short)?;
    let text: String = String::from_utf8_lossy(&text).replace('"', "'").split_whitespace().collect();
    let field = |opening: &str, closing: &[char]| text.split_once(opening)?.1.split(closing).next();
    let Some(descr) = field("'descr':'", &['\'']) else {
        refuse!("the .npy header gives no plain element type; structured arrays are not read");
    };
    let dims = field("'shape':(", &[')'])
        .and_then(|dims| dims.split_terminator(',').map(|dim| dim.trim_end_matches('L').parse().ok()).collect());
    let (Some(dims), Some(order @ ("True" | "False"))) = (dims, field("'fortran_order':", &[',', '}'])) else {
        refuse!("the .npy header has no valid `shape` and `fortran_order`");
    };
    let mut letters = descr.trim_start_matches(['<', '>', '|', '=']).chars();
    let (kind, element_bytes) = match (letters.next(), letters.as_str().parse::<u16>().map(usize::from)) {
        (Some('u' | 'b'), Ok(bytes)) => (Kind::Unsigned, bytes),
        (Some('i'), Ok(bytes)) => (Kind::Signed, bytes),
        (Some('f'), Ok(bytes)) => (Kind::Float, bytes),
        (Some('U'), Ok(letters)) => (Kind::Text, 4 * letters),
        (Some('S'), Ok(bytes)) => (Kind::ByteText, bytes),
        (Some('O'), _) => refuse!("pickled objects are not read; save the array with .astype(float) or .astype(str)"),
        _ => refuse!("elements of type {} are not read; save the array as float32", quote(descr)),
    };
    Ok(Header { dims, kind, element_bytes, big_endian: descr.starts_with('>'), fortran_order: order == "True" })
}

/// An open `.npz` file, or the like in memory.
pub(super) struct Archive<'a> {
    store: Store<'a>,
    names: Vec<String>,
}

enum Store<'a> {
    File { zip: ZipArchive<BufReader<File>>, file_bytes: u64 },
    Memory(&'a Arrays),
}

impl<'a> Archive<'a> {
    pub fn new(reader: BufReader<File>, file_bytes: u64) -> Result<Self, Fault> {
        let zip = ZipArchive::new(reader)?;
        let mut names = Vec::new();
        for name in zip.file_names() {
            names.extend(name?.strip_suffix(".npy").map(String::from));
        }
        if names.is_empty() {
            refuse!("this archive holds no NumPy arrays; if it holds images, unzip it and give the folder");
        }
        Ok(Self { store: Store::File { zip, file_bytes }, names })
    }

    pub fn in_memory(arrays: &'a Arrays) -> Self {
        Self { store: Store::Memory(arrays), names: arrays.iter().map(|(name, _)| name.into()).collect() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    /// The first few arrays' names, for a message.
    pub fn listed(&self) -> String {
        Vec::from_iter(self.names.iter().take(8).map(|name| quote(name))).join(", ")
    }

    /// Whether there are separate training and test arrays, as in Keras's data sets.
    pub fn has_parts(&self) -> bool {
        [Part::Train, Part::Test].iter().all(|part| self.find_part(&FRAME_NAMES, *part).is_some())
    }

    /// The frames of a network with one input, and what goes with them.
    pub fn contents(&mut self, part: Part, expected: &Schema) -> Result<Contents, Fault> {
        let only = (self.names.len() == 1).then(|| self.names[0].clone());
        let Some(name) = self.find_part(&FRAME_NAMES, part).or(self.find(&FRAME_NAMES)).or(only) else {
            refuse!("there is no array `x`, only {}; use numpy.savez(file, x=frames, y=labels)", self.listed());
        };
        let (dims, values) = self.values(&name)?;
        let (labels, targets) = match expected.targets {
            Some(_) => (None, self.beside_frames(&LABEL_NAMES, part).map(|name| found(self.values(&name)))),
            None => (self.labels(part)?, None),
        };
        let recordings = self.recordings(part)?;
        let codes = self.find(&[CODES_MARK]).is_some();
        Ok(Contents { labels, targets, recordings, codes, ..Contents::new(dims, values) })
    }

    /// An array's dimensions and values. Later searches for labels pass over it.
    pub fn take(&mut self, name: &str) -> Result<(Vec<usize>, Values), Fault> {
        self.names.retain(|own| own != name);
        self.values(name)
    }

    fn values(&mut self, name: &str) -> Result<(Vec<usize>, Values), Fault> {
        self.open(name).and_then(Array::values).map_err(|fault| fault.within(name))
    }

    pub fn labels(&mut self, part: Part) -> Result<Option<Labels>, Fault> {
        self.names_of_samples(&LABEL_NAMES, part)
    }

    pub fn recordings(&mut self, part: Part) -> Result<Option<Labels>, Fault> {
        self.names_of_samples(&RECORDING_NAMES, part)
    }

    /// The array of one of these names that goes with a part's frames.
    fn beside_frames(&self, stems: &[&str], part: Part) -> Option<String> {
        // Beside `x_train` and `x_test`, a plain name would be of neither.
        let plain = self.find(stems).filter(|_| !self.has_parts());
        self.find_part(stems, part).or(plain)
    }

    fn names_of_samples(&mut self, stems: &[&str], part: Part) -> Result<Option<Labels>, Fault> {
        let Some(name) = self.beside_frames(stems, part) else { return Ok(None) };
        let array = self.open(&name).map_err(|fault| fault.within(&name))?;
        array.labels(&name).map(Some)
    }

    fn find(&self, wanted: &[impl AsRef<str>]) -> Option<String> {
        wanted.iter().find_map(|one| self.names.iter().find(|name| name.eq_ignore_ascii_case(one.as_ref()))).cloned()
    }

    fn find_part(&self, stems: &[&str], part: Part) -> Option<String> {
        let part = part.name();
        let wanted = stems.iter().flat_map(|stem| [format!("{stem}_{part}"), format!("{part}_{stem}")]);
        self.find(&wanted.collect::<Vec<_>>())
    }

    fn open(&mut self, name: &str) -> Result<Array<impl Read>, Fault> {
        let (stored, mut entry): (u64, Box<dyn Read>) = match &mut self.store {
            Store::File { zip, file_bytes } => {
                let entry = zip.by_name(&format!("{name}.npy"))?;
                (entry.compressed_size().min(*file_bytes), Box::new(entry))
            }
            Store::Memory(arrays) => {
                let bytes = arrays.iter().find(|(own, _)| *own == name).unwrap_or_default().1;
                (bytes.len() as u64, Box::new(bytes))
            }
        };
        Array::new(header(&mut entry)?, entry, stored)
    }
}

/// A number that can be written to a NumPy file.
pub trait Element: bytemuck::Pod {
    /// NumPy's letter for the kind of number.
    const KIND: char;
}

macro_rules! elements {
    ($($type:ty: $kind:literal),*) => {
        $(impl Element for $type {
            const KIND: char = $kind;
        })*
    };
}
elements!(u8: 'u', u32: 'u', i8: 'i', i16: 'i', i32: 'i', i64: 'i', f32: 'f', f64: 'f');

pub fn write_npy<T: Element>(mut writer: impl Write, dims: &[usize], values: &[T]) -> io::Result<()> {
    assert_eq!(dims.iter().product::<usize>(), values.len(), "the dimensions must count the values");
    write_header::<T>(&mut writer, dims)?;
    writer.write_all(bytemuck::cast_slice(values))?;
    writer.flush()
}

fn write_header<T: Element>(mut writer: impl Write, dims: &[usize]) -> io::Result<()> {
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let (kind, bytes, shape) = (T::KIND, size_of::<T>(), tuple(dims));
    let header = format!("{{'descr': '{order}{kind}{bytes}', 'fortran_order': False, 'shape': {shape}, }}");
    // The values start on a multiple of 64 bytes, after 10 of preamble and a final newline.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    writer.write_all(&[&MAGIC[..], &[1, 0], &(width as u16 + 1).to_le_bytes()].concat())?;
    writeln!(writer, "{header:width$}")
}

/// Writes an uncompressed `.npz` file, as `numpy.savez` does.
pub struct NpzWriter<W: Write + Seek>(ZipWriter<W>);

impl<W: Write + Seek> NpzWriter<W> {
    pub fn new(writer: W) -> Self {
        Self(ZipWriter::new(writer))
    }

    pub fn array<T: Element>(&mut self, name: &str, dims: &[usize], values: &[T]) -> io::Result<()> {
        self.start(name)?;
        write_npy(&mut self.0, dims, values)
    }

    /// Adds an array whose values come in pieces, which together fill `dims`.
    pub fn streamed<T: Element>(
        &mut self,
        name: &str,
        dims: &[usize],
        mut pieces: impl Iterator<Item = io::Result<Vec<T>>>,
    ) -> io::Result<()> {
        self.start(name)?;
        write_header::<T>(&mut self.0, dims)?;
        pieces.try_for_each(|piece| self.0.write_all(bytemuck::cast_slice(&piece?)))
    }

    fn start(&mut self, name: &str) -> io::Result<()> {
        let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored).large_file(true);
        Ok(self.0.start_file(format!("{name}.npy"), options)?)
    }

    fn frames(&mut self, name: &str, set: &Dataset) -> io::Result<()> {
        let dims = [set.frames(), set.shape.height, set.shape.width, set.shape.channels];
        super::values::each_form!(&set.values, vector => self.array(name, &dims, vector))
    }

    /// Adds the frames as `x` and the labels or targets as `y`. `are_codes` marks frames that a sensor has read out.
    pub fn dataset(&mut self, dataset: &Dataset, are_codes: bool) -> io::Result<()> {
        self.frames("x", dataset)?;
        dataset.targets.iter().try_for_each(|targets| self.frames("y", targets))?;
        if let Some(labels) = &dataset.labels {
            self.array("y", &[labels.len()], labels)?;
        }
        if are_codes { self.array(CODES_MARK, &[], &[1_u8]) } else { Ok(()) }
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.finish()?.flush()
    }
}
