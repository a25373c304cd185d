//! The binary arrays inside `.npy` and IDX files.

use super::limits::{MAX_FRAME_ELEMENTS, MAX_SAMPLES, admit};
use super::values::{append, each_form};
use super::{Fault, Labels, Values, refuse};
use half::f16;
use std::io::{ErrorKind, Read};

const CHUNK_ELEMENTS: usize = 1 << 14;
const REGRESSION: &str = "; a regression needs `training.loss: mean_squared_error`";
const MAX_NAME_BYTES: usize = 1 << 12;

/// Appends the numbers in some little-endian bytes.
type Decoder = fn(&[u8], &mut Vec<f32>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Unsigned,
    Signed,
    Float,
    /// UTF-32, padded with zeros.
    Text,
    /// UTF-8, padded with zeros.
    ByteText,
}

#[derive(Debug)]
pub(super) struct Header {
    pub dims: Vec<usize>,
    pub kind: Kind,
    pub element_bytes: usize,
    pub big_endian: bool,
    /// The first index varies fastest.
    pub fortran_order: bool,
}

/// An array whose header has been read and checked against the limits.
pub(super) struct Array<R> {
    header: Header,
    body: R,
}

impl<R: Read> Array<R> {
    /// `stored` is the size on disk of what `body` decodes.
    pub fn new(header: Header, body: R, stored: u64) -> Result<Self, Fault> {
        let dims = &header.dims;
        if dims.is_empty() || dims.contains(&0) {
            refuse!("the array of shape {} holds no samples", tuple(dims));
        }
        if !(1..=MAX_NAME_BYTES).contains(&header.element_bytes) {
            refuse!("an element of {} bytes is neither a number nor a name", header.element_bytes);
        }
        let bytes = dims.iter().fold(header.element_bytes as u64, |bytes, &dim| bytes.saturating_mul(dim as u64));
        admit(bytes, stored).map_err(|fault| fault.within(format_args!("shape {}", tuple(dims))))?;
        if dims[0] > MAX_SAMPLES {
            refuse!("shape {}: an array may have at most {MAX_SAMPLES} samples", tuple(dims));
        }
        if dims[1..].iter().product::<usize>() > MAX_FRAME_ELEMENTS {
            refuse!("shape {}: a sample may have at most {MAX_FRAME_ELEMENTS} values", tuple(dims));
        }
        Ok(Self { header, body })
    }

    /// The dimensions, batch first, and the values in row-major order.
    pub fn values(mut self) -> Result<(Vec<usize>, Values), Fault> {
        let decode = self.decoder()?;
        let total = self.header.dims.iter().product();
        let (mut values, mut reals) = (Values::default(), Vec::new());
        let is_bytes = (self.header.kind, self.header.element_bytes) == (Kind::Unsigned, 1);
        self.chunks(|header, chunk| {
            if let (true, Values::Bytes(bytes)) = (is_bytes, &mut values) {
                return append(bytes, total - bytes.len(), chunk.iter().copied());
            }
            reals.clear();
            decode(chunk, &mut reals);
            if let Some(at) = reals.iter().position(|real| !real.is_finite()) {
                let index = header.index(values.len() + at);
                refuse!("element {index:?} is {}; every value must be a finite number", reals[at]);
            }
            values.extend(&reals, total)
        })?;
        if self.header.fortran_order {
            values = each_form!(&values, vector => to_row_major(vector, &self.header.dims).into());
        }
        Ok((self.header.dims, values))
    }

    /// Reads a number or a name for each sample, or one-hot rows. `name` is the array's, for messages.
    pub fn labels(mut self, name: &str) -> Result<Labels, Fault> {
        let mut labels = Labels::default();
        let mut push = |text: &str| {
            let index = labels.len();
            labels.push(text, || format!("{name}[{index}]"))
        };
        let columns: usize = self.header.dims[1..].iter().product();
        if matches!(self.header.kind, Kind::Text | Kind::ByteText) && columns == 1 {
            self.chunks(|header, chunk| {
                chunk.chunks(header.element_bytes).try_for_each(|raw| push(&header.text(raw)))
            })?;
            return Ok(labels);
        }
        let (dims, values) = self.values()?;
        let mut row = vec![0.0; columns];
        for sample in 0..dims[0] {
            values.read(sample * columns, &mut row);
            let mut set = row.iter().enumerate().filter(|(_, value)| **value != 0.0);
            match (columns, set.next(), set.next()) {
                (1, ..) if row[0].is_finite() && row[0].fract() != 0.0 => {
                    let reason = format!("{name}[{sample}]: the label {} is no whole number{REGRESSION}", row[0]);
                    return Ok(Labels::quantities(dims[0], reason));
                }
                (1, ..) => push(&row[0].to_string())?,
                (_, Some((class, 1.0)), None) => push(&class.to_string())?,
                _ => {
                    let reason = format!(
                        "labels of shape {} must be one-hot rows, and row {sample} is not{REGRESSION}",
                        tuple(&dims)
                    );
                    return Ok(Labels::quantities(dims[0], reason));
                }
            }
        }
        Ok(labels)
    }

    /// Passes on the body in runs of whole elements; numbers and UTF-32 units are little-endian.
    fn chunks(&mut self, mut take: impl FnMut(&Header, &[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        let header = &self.header;
        let mut left = header.dims.iter().product::<usize>() * header.element_bytes;
        let mut buffer = vec![0; left.min(CHUNK_ELEMENTS * header.element_bytes)];
        while left > 0 {
            let size = left.min(buffer.len());
            let chunk = &mut buffer[..size];
            match self.body.read_exact(chunk) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    refuse!("the data ends before its shape {} is full; the file is cut short", tuple(&header.dims))
                }
                result => result?,
            }
            if header.big_endian {
                let unit = if header.kind == Kind::Text { 4 } else { header.element_bytes };
                chunk.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
            }
            take(header, chunk)?;
            left -= size;
        }
        // Reading to the end also makes zip and gzip verify their checksums.
        if self.body.read(&mut [0])? != 0 {
            refuse!("more data follows the {} that the header gives", tuple(&header.dims));
        }
        Ok(())
    }

    fn decoder(&self) -> Result<Decoder, Fault> {
        macro_rules! decode {
            ($type:ty) => {
                |bytes, reals| reals.extend(bytes.as_chunks().0.iter().map(|&raw| <$type>::from_le_bytes(raw) as f32))
            };
        }
        Ok(match (self.header.kind, self.header.element_bytes) {
            (Kind::Unsigned, 1) => decode!(u8),
            (Kind::Unsigned, 2) => decode!(u16),
            (Kind::Unsigned, 4) => decode!(u32),
            (Kind::Unsigned, 8) => decode!(u64),
            (Kind::Signed, 1) => decode!(i8),
            (Kind::Signed, 2) => decode!(i16),
            (Kind::Signed, 4) => decode!(i32),
            (Kind::Signed, 8) => decode!(i64),
            (Kind::Float, 2) => {
                |bytes, reals| reals.extend(bytes.as_chunks().0.iter().map(|&raw| f16::from_le_bytes(raw).to_f32()))
            }
            (Kind::Float, 4) => decode!(f32),
            (Kind::Float, 8) => decode!(f64),
            (Kind::Text | Kind::ByteText, _) => refuse!("the array holds text where numbers are needed"),
            (_, bytes) => refuse!("numbers of {bytes} bytes are not read; save the array as float32"),
        })
    }
}

impl Header {
    /// The index of the element stored at `offset`.
    fn index(&self, mut offset: usize) -> Vec<usize> {
        let mut index = vec![0; self.dims.len()];
        for step in 0..self.dims.len() {
            let axis = if self.fortran_order { step } else { self.dims.len() - 1 - step };
            (index[axis], offset) = (offset % self.dims[axis], offset / self.dims[axis]);
        }
        index
    }

    fn text(&self, raw: &[u8]) -> String {
        let letter = |&unit| char::from_u32(u32::from_le_bytes(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
        match self.kind {
            Kind::Text => raw.as_chunks().0.iter().map(letter).collect(),
            _ => String::from_utf8_lossy(raw).into_owned(),
        }
    }
}

fn to_row_major<T: Copy>(values: &[T], dims: &[usize]) -> Vec<T> {
    let (mut offsets, mut stride) = (vec![0], dims[0]);
    for &dim in &dims[1..] {
        offsets = offsets.iter().flat_map(|offset| (0..dim).map(move |index| offset + index * stride)).collect();
        stride *= dim;
    }
    let mut ordered = Vec::with_capacity(values.len());
    (0..dims[0]).for_each(|sample| ordered.extend(offsets.iter().map(|offset| values[offset + sample])));
    ordered
}

/// Dimensions as NumPy prints them.
pub(super) fn tuple(dims: &[usize]) -> String {
    let listed: Vec<String> = dims.iter().map(usize::to_string).collect();
    format!("({}{})", listed.join(", "), if dims.len() == 1 { "," } else { "" })
}
