//! The picture that an animation's frames are painted on. Each frame holds only the rectangle that changes.

use crate::data::{Fault, refuse};

/// What becomes of a frame's rectangle before the next frame is painted.
#[derive(Clone, Copy, PartialEq)]
pub enum Disposal {
    Keep,
    Clear,
    Restore,
}

pub struct Patch<'a> {
    pub top: usize,
    pub left: usize,
    pub width: usize,
    pub samples: &'a [f32],
    /// If the patch is laid over the picture by its alpha, the value of that in an opaque pixel.
    pub blend: Option<f32>,
    pub disposal: Disposal,
}

pub struct Canvas {
    width: usize,
    channels: usize,
    samples: Vec<f32>,
}

impl Canvas {
    /// Transparent black.
    pub fn new(height: usize, width: usize, channels: usize) -> Self {
        Self { width, channels, samples: vec![0.0; height * width * channels] }
    }

    /// The whole picture with the patch on it.
    pub fn paint(&mut self, patch: &Patch) -> Result<Vec<f32>, Fault> {
        let (channels, pitch) = (self.channels, self.width * self.channels);
        let lines = patch.samples.chunks((patch.width * channels).max(1));
        if patch.left + patch.width > self.width || (patch.top + lines.len()) * pitch > self.samples.len() {
            refuse!("a frame of the animation lies outside the image");
        }
        let mut shown = self.samples.clone();
        for (row, line) in lines.enumerate() {
            let start = (patch.top + row) * pitch + patch.left * channels;
            let place = start..start + line.len();
            for (below, above) in shown[place.clone()].chunks_mut(channels).zip(line.chunks(channels)) {
                match patch.blend {
                    Some(opaque) if above[channels - 1] != opaque => blend(below, above, opaque),
                    _ => below.copy_from_slice(above),
                }
            }
            match patch.disposal {
                Disposal::Keep => self.samples[place.clone()].copy_from_slice(&shown[place]),
                Disposal::Clear => self.samples[place].fill(0.0),
                Disposal::Restore => {}
            }
        }
        Ok(shown)
    }
}

fn blend(below: &mut [f32], above: &[f32], opaque: f32) {
    let last = above.len() - 1;
    let (over, under) = (above[last], below[last] * (1.0 - above[last] / opaque));
    if over > 0.0 {
        for (below, above) in below[..last].iter_mut().zip(above) {
            *below = ((over * above + under * *below) / (over + under)).round();
        }
        below[last] = (over + under).round();
    }
}
