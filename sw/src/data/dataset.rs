//! A set of frames of one shape.

use super::Values;
use super::split::Set;
use super::values::each_form;
use crate::graph::Shape;
use rayon::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    pub shape: Shape,
    pub values: Values,
    /// An index into `classes` for each frame, where known.
    pub labels: Option<Vec<u32>>,
    pub classes: Vec<String>,
    /// For a regression: what the network should give for each frame.
    pub targets: Option<Box<Dataset>>,
}

impl Dataset {
    pub fn unlabelled(shape: Shape, values: Vec<f32>) -> Self {
        Self { shape, values: Values::Reals(values), labels: None, classes: Vec::new(), targets: None }
    }

    pub fn frames(&self) -> usize {
        self.values.len() / self.shape.elements()
    }

    /// Copies one frame into `frame`.
    pub fn read(&self, index: usize, frame: &mut [f32]) {
        self.values.read(index * self.shape.elements(), frame);
    }

    pub fn frame(&self, index: usize) -> Vec<f32> {
        let mut frame = vec![0.0; self.shape.elements()];
        self.read(index, &mut frame);
        frame
    }

    /// The least and the greatest value of each of so many features, which take turns in a frame.
    pub fn ranges(&self, features: usize) -> Vec<[f32; 2]> {
        let (mut ranges, mut frame) = (vec![[f32::MAX, f32::MIN]; features], vec![0.0; self.shape.elements()]);
        for index in 0..self.frames() {
            self.read(index, &mut frame);
            for pixel in frame.chunks(features) {
                ranges.iter_mut().zip(pixel).for_each(|(range, &x)| *range = [range[0].min(x), range[1].max(x)]);
            }
        }
        ranges
    }

    /// The accuracy of naming the commonest class every time; 0 with no labels.
    pub fn commonest_share(&self) -> f64 {
        commonest_share(self.labels.clone().unwrap_or_default())
    }

    /// A copy of these frames, in this order.
    pub fn select(&self, frames: &[usize]) -> Self {
        let size = self.shape.elements();
        let values = each_form!(&self.values, vector => {
            frames.iter().map(|&frame| &vector[frame * size..][..size]).collect::<Vec<_>>().concat().into()
        });
        let labels = self.labels.as_ref().map(|labels| frames.iter().map(|&frame| labels[frame]).collect());
        let targets = self.targets.as_ref().map(|targets| targets.select(frames).into());
        Self { shape: self.shape, values, labels, classes: self.classes.clone(), targets }
    }

    fn swap(&mut self, earlier: usize, later: usize) {
        if earlier == later {
            return;
        }
        let size = self.shape.elements();
        each_form!(&mut self.values, vector => {
            let (head, tail) = vector.split_at_mut(later * size);
            head[earlier * size..][..size].swap_with_slice(&mut tail[..size]);
        });
        if let Some(labels) = &mut self.labels {
            labels.swap(earlier, later);
        }
        self.targets.iter_mut().for_each(|targets| targets.swap(earlier, later));
    }

    fn truncate(&mut self, frames: usize) {
        each_form!(&mut self.values, vector => {
            vector.truncate(frames * self.shape.elements());
            vector.shrink_to_fit();
        });
        if let Some(labels) = &mut self.labels {
            labels.truncate(frames);
        }
        self.targets.iter_mut().for_each(|targets| targets.truncate(frames));
    }
}

pub(crate) fn commonest_share(mut labels: Vec<u32>) -> f64 {
    labels.sort_unstable();
    labels.chunk_by(u32::eq).map(<[u32]>::len).max().unwrap_or(0) as f64 / labels.len().max(1) as f64
}

impl Set for Dataset {
    fn labels(&self) -> Option<(&[u32], &[String])> {
        Some((self.labels.as_ref()?, &self.classes))
    }

    fn digests(&self) -> Vec<u64> {
        let size = self.shape.elements();
        (0..self.frames()).into_par_iter().map(|frame| self.values.digest(frame * size..(frame + 1) * size)).collect()
    }

    /// The first set is made in place.
    fn part(mut self, first: &[usize], second: &[usize]) -> [Self; 2] {
        let second = self.select(second);
        let (mut places, mut occupants) = (Vec::from_iter(0..self.frames()), Vec::from_iter(0..self.frames()));
        for (to, &frame) in first.iter().enumerate() {
            let from = places[frame];
            self.swap(to, from);
            places[occupants[to]] = from;
            occupants.swap(to, from);
        }
        self.truncate(first.len());
        [self, second]
    }
}
