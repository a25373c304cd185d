//! Samples that are runs of frames, each of its own length.

use super::Values;
use super::split::{Set, digest};
use crate::graph::Shape;
use rayon::prelude::*;
use std::sync::Arc;

/// A pixel may be hot if its peak is this many times that of nearly all the others.
const HOT_RATIO: f32 = 1.25;

/// Scenes for a sensor to watch. A still is a clip of one frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Clips {
    /// Of one frame.
    pub shape: Shape,
    /// An index into `classes` for each clip, where known.
    pub labels: Option<Vec<u32>>,
    pub classes: Vec<String>,
    /// All the frames of the file, which selections share.
    pub(super) values: Arc<Values>,
    /// The frames of each clip, the earliest first.
    pub(super) frames: Vec<Vec<usize>>,
    /// The time between the frames of each clip, where its file gives it.
    pub(super) frame_ms: Vec<Option<f32>>,
}

impl Clips {
    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// The number of frames in a clip: at least 1.
    pub fn steps(&self, clip: usize) -> usize {
        self.frames[clip].len()
    }

    /// The time between a clip's frames, if its file gives it.
    pub fn frame_ms(&self, clip: usize) -> Option<f32> {
        self.frame_ms[clip]
    }

    /// The median of those times, if any clip has one.
    pub fn median_frame_ms(&self) -> Option<f32> {
        let mut times: Vec<f32> = self.frame_ms.iter().flatten().copied().collect();
        times.sort_by(f32::total_cmp);
        times.get(times.len() / 2).copied()
    }

    /// Whether any clip has only one frame.
    pub fn has_stills(&self) -> bool {
        self.frames.iter().any(|frames| frames.len() == 1)
    }

    /// Copies one frame of a clip into `frame`.
    pub fn read(&self, clip: usize, step: usize, frame: &mut [f32]) {
        self.values.read(self.frames[clip][step] * self.shape.elements(), frame);
    }

    /// These clips, in this order.
    pub fn select(&self, clips: &[usize]) -> Self {
        Self {
            shape: self.shape,
            labels: self.labels.as_ref().map(|labels| clips.iter().map(|&clip| labels[clip]).collect()),
            classes: self.classes.clone(),
            values: self.values.clone(),
            frames: clips.iter().map(|&clip| self.frames[clip].clone()).collect(),
            frame_ms: clips.iter().map(|&clip| self.frame_ms[clip]).collect(),
        }
    }

    /// The least value in the file that the clips are from.
    pub fn lowest(&self) -> f32 {
        self.values.range()[0]
    }

    /// The value that stands for full light: the largest of any pixel that is not hot.
    ///
    /// A hot pixel peaks well above all but a fiftieth of the pixels, and at most one of its neighbours does too.
    /// So a small, bright object counts, wherever it stays.
    pub fn white(&self) -> f32 {
        let (peaks, Shape { height, width, .. }) = (self.peaks(), self.shape);
        let most_hot = (peaks.len() / 50).max(4).min(peaks.len() / 4);
        let usual = *peaks.clone().select_nth_unstable_by(most_hot, |a, b| b.total_cmp(a)).1;
        let stands_out = |pixel: usize| usual > 0.0 && peaks[pixel] > HOT_RATIO * usual;
        let around = |at: usize, size: usize| at.saturating_sub(1)..size.min(at + 2);
        let is_hot = |pixel: usize| {
            let block = around(pixel / width, height)
                .flat_map(|row| around(pixel % width, width).map(move |column| row * width + column));
            stands_out(pixel) && block.filter(|&near| stands_out(near)).count() <= 2
        };
        (0..peaks.len()).filter(|&pixel| !is_hot(pixel)).map(|pixel| peaks[pixel]).fold(f32::MIN_POSITIVE, f32::max)
    }

    /// Each pixel's largest value, in any frame and channel.
    fn peaks(&self) -> Vec<f32> {
        let (mut frame, mut peaks) = (vec![0.0; self.shape.elements()], vec![0.0_f32; self.shape.elements()]);
        for &index in self.frames.iter().flatten() {
            self.values.read(index * frame.len(), &mut frame);
            peaks.iter_mut().zip(&frame).for_each(|(peak, &value)| *peak = peak.max(value));
        }
        peaks.chunks(self.shape.channels).map(|pixel| pixel.iter().copied().fold(0.0, f32::max)).collect()
    }
}

impl Set for Clips {
    fn labels(&self) -> Option<(&[u32], &[String])> {
        Some((self.labels.as_ref()?, &self.classes))
    }

    fn digests(&self) -> Vec<u64> {
        let size = self.shape.elements();
        let of_frame = |&frame: &usize| self.values.digest(frame * size..(frame + 1) * size);
        self.frames.par_iter().map(|frames| digest(Vec::from_iter(frames.iter().map(of_frame)))).collect()
    }

    fn part(self, first: &[usize], second: &[usize]) -> [Self; 2] {
        [self.select(first), self.select(second)]
    }
}
