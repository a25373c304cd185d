//! The extremes that a float model's tensors reach over a whole data set.

use super::Float;
use super::groups::Runner;
use crate::data::Dataset;
use crate::graph::Tensor;
use std::sync::Mutex;

/// An extreme value, and the first frame that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extreme {
    pub value: f32,
    pub frame: usize,
}

pub struct Survey {
    /// By tensor and channel: the least value and the greatest.
    pub extremes: Vec<Vec<[Extreme; 2]>>,
    /// By watched tensor and frame: the largest magnitude.
    pub peaks: Vec<Vec<f32>>,
}

impl Float<'_> {
    /// Runs every frame, and keeps no values but the extremes.
    pub fn survey(&self, data: &Dataset, watched: &[Tensor]) -> Survey {
        let none = [f32::INFINITY, f32::NEG_INFINITY].map(|value| Extreme { value, frame: 0 });
        let extremes = self.packings.iter().map(|packing| vec![none; packing.shape.channels]).collect();
        let survey = Mutex::new(Survey { extremes, peaks: vec![vec![0.0; data.frames()]; watched.len()] });
        let groups = vec![(); data.frames().div_ceil(self.lanes())];
        let fill = |index: usize, frame: &mut [f32]| data.read(index, frame);
        self.for_each_group(0..data.frames(), groups, fill, |(), frames, tensor, words| {
            let packing = self.packings[tensor];
            let mut pixels = bytemuck::cast_slice::<u32, f32>(words).chunks_exact(packing.pixel_words());
            let mut lows = pixels.next().expect("a tensor has a pixel").to_vec();
            let mut highs = lows.clone();
            for pixel in pixels {
                for ((low, high), &x) in lows.iter_mut().zip(&mut highs).zip(pixel) {
                    (*low, *high) = (if x < *low { x } else { *low }, if x > *high { x } else { *high });
                }
            }
            let Survey { extremes, peaks } = &mut *survey.lock().expect("no task panicked");
            let channels = lows.chunks(packing.lanes).zip(highs.chunks(packing.lanes));
            for ([least, greatest], (lows, highs)) in extremes[tensor].iter_mut().zip(channels) {
                for (frame, (&low, &high)) in frames.clone().zip(lows.iter().zip(highs)) {
                    if (low, frame) < (least.value, least.frame) {
                        *least = Extreme { value: low, frame };
                    }
                    if (high, greatest.frame) > (greatest.value, frame) {
                        *greatest = Extreme { value: high, frame };
                    }
                    for (peaks, _) in peaks.iter_mut().zip(watched).filter(|(_, watched)| **watched == tensor) {
                        peaks[frame] = peaks[frame].max(high).max(-low);
                    }
                }
            }
        });
        survey.into_inner().expect("no task panicked")
    }
}
