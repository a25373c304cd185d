//! One file's frames as they are decoded: upright, with the input's channels, and evenly spaced in time.

use super::check_depth;
use crate::data::limits::admit;
use crate::data::{Fault, Values, refuse};
use crate::graph::Shape;
use std::sync::atomic::{AtomicU64, Ordering};

/// Counts the values that all the files of a folder decode to.
pub struct Budget {
    stored: u64,
    decoded: AtomicU64,
}

impl Budget {
    pub fn new(stored: u64) -> Self {
        Self { stored, decoded: AtomicU64::new(0) }
    }

    fn spend(&self, values: u64) -> Result<(), Fault> {
        admit(self.decoded.fetch_add(values, Ordering::Relaxed) + values, self.stored)
    }
}

/// How a file stores a frame.
pub struct Raster {
    pub height: usize,
    pub width: usize,
    /// Such as `16-bit`.
    pub depth: String,
    /// If the last channel is alpha, its value in an opaque pixel.
    pub opaque: Option<f32>,
    /// TIFF's and EXIF's code for where the first row and column belong: 1 is the top and the left.
    pub orientation: u32,
}

impl Raster {
    pub fn new(height: usize, width: usize, bits: u8) -> Self {
        Self { height, width, depth: format!("{bits}-bit"), opaque: None, orientation: 1 }
    }

    /// With the orientation that an EXIF block gives, if it gives one.
    pub fn with_exif(self, block: Option<&[u8]>) -> Self {
        let exif = block.and_then(|block| exif::Reader::new().read_raw(block.to_vec()).ok());
        let code = exif.and_then(|exif| exif.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0));
        Self { orientation: code.unwrap_or(1), ..self }
    }

    fn is_transposed(&self) -> bool {
        (5..=8).contains(&self.orientation)
    }

    /// The stored pixel that is shown at this row and column.
    fn source(&self, row: usize, column: usize) -> usize {
        let (row, column) = if self.is_transposed() { (column, row) } else { (row, column) };
        let row = if matches!(self.orientation, 3 | 4 | 6 | 7) { self.height - 1 - row } else { row };
        let column = if matches!(self.orientation, 2 | 3 | 7 | 8) { self.width - 1 - column } else { column };
        row * self.width + column
    }
}

/// A whole file.
pub struct Decoded {
    pub values: Values,
    pub depth: String,
    /// The mean time between frames, if the file is an animation that gives it.
    pub frame_ms: Option<f32>,
}

/// Collects a file's frames.
pub struct FrameList<'a> {
    shape: Shape,
    budget: &'a Budget,
    values: Values,
    depth: Option<String>,
    /// How long each frame is shown, in seconds; 0 if the file does not say.
    delays: Vec<f64>,
}

impl<'a> FrameList<'a> {
    pub fn new(shape: Shape, budget: &'a Budget) -> Self {
        Self { shape, budget, values: Values::default(), depth: None, delays: Vec::new() }
    }

    /// Refuses a frame of another size or depth, before it is decoded.
    pub fn expect(&mut self, raster: &Raster) -> Result<(), Fault> {
        let (height, width) =
            if raster.is_transposed() { (raster.width, raster.height) } else { (raster.height, raster.width) };
        let wanted = (self.shape.height, self.shape.width);
        if (height, width) != wanted {
            refuse!("the image has height {height} and width {width}, and the input has {} and {}", wanted.0, wanted.1);
        }
        check_depth(&raster.depth, self.depth.get_or_insert_with(|| raster.depth.clone()), "the first page is")
    }

    /// Adds a frame that was expected. Its samples go by row, column and channel.
    pub fn push(&mut self, raster: &Raster, samples: &[f32], delay: f64) -> Result<(), Fault> {
        let Shape { height, width, channels: wanted } = self.shape;
        if samples.is_empty() || !samples.len().is_multiple_of(self.shape.pixels()) {
            refuse!("the image does not decode to its stated size");
        }
        self.budget.spend(self.shape.elements() as u64)?;
        let stored = samples.len() / self.shape.pixels();
        let opaque = raster.opaque.filter(|_| stored != wanted);
        let mut frame = Vec::with_capacity(self.shape.elements());
        for (row, column) in (0..height).flat_map(|row| (0..width).map(move |column| (row, column))) {
            let mut pixel = &samples[raster.source(row, column) * stored..][..stored];
            if let Some(value) = pixel.iter().find(|value| !value.is_finite()) {
                refuse!("the pixel in row {row}, column {column} is {value}; every value must be a finite number");
            }
            if let Some(opaque) = opaque {
                if pixel[stored - 1] != opaque {
                    refuse!("the image has transparent pixels; save it on a background");
                }
                pixel = &pixel[..stored - 1];
            }
            match (pixel.len(), wanted) {
                (found, wanted) if found == wanted => frame.extend_from_slice(pixel),
                (1, 3) => frame.extend([pixel[0]; 3]),
                (3, 1) if pixel == [pixel[0]; 3] => frame.push(pixel[0]),
                (found, wanted) => refuse!("the image has {found} channels, and the input has {wanted}"),
            }
        }
        self.delays.push(delay);
        self.values.extend(&frame, 0)
    }

    /// Programs save a run of equal frames as one with a longer delay, so a frame is
    /// repeated for as many of the shortest delay as it lasts.
    pub fn finish(self) -> Result<Decoded, Fault> {
        let Some(depth) = self.depth.filter(|_| !self.delays.is_empty()) else { refuse!("the file has no frames") };
        let step = self.delays.iter().copied().filter(|&delay| delay > 0.0).fold(f64::INFINITY, f64::min);
        // GIF counts in hundredths of a second, so even steps may come as 0.02 and 0.03: a half rounds down.
        let repeats: Vec<u64> = self.delays.iter().map(|delay| ((delay / step + 0.49) as u64).max(1)).collect();
        let extra = repeats.iter().sum::<u64>() - repeats.len() as u64;
        let timed = self.delays.iter().zip(&repeats).filter(|(delay, _)| **delay > 0.0);
        let (seconds, frames) =
            timed.fold((0.0, 0), |(seconds, frames), (delay, count)| (seconds + delay, frames + count));
        let frame_ms = (frames > 1).then(|| (1e3 * seconds / frames as f64) as f32);
        if extra == 0 {
            return Ok(Decoded { values: self.values, depth, frame_ms });
        }
        let mut frame = vec![0.0; self.shape.elements()];
        self.budget.spend(extra.saturating_mul(frame.len() as u64).min(u64::from(u32::MAX) * 2))?;
        let mut values = Values::default();
        for (index, &count) in repeats.iter().enumerate() {
            self.values.read(index * frame.len(), &mut frame);
            (0..count).try_for_each(|_| values.extend(&frame, 0))?;
        }
        Ok(Decoded { values, depth, frame_ms })
    }
}
