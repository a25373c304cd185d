//! The quantities that a regression should give for each sample.

use super::array::tuple;
use super::samples::squeeze;
use super::{Dataset, Fault, Values, refuse};
use crate::graph::Shape;

/// As a file holds them.
#[derive(Clone, Debug)]
pub(super) struct Targets {
    /// Batch first.
    pub dims: Vec<usize>,
    pub values: Values,
}

/// What a reader found. The reason why there are none matters only to training, since prediction needs none.
pub(super) type Found = Result<Targets, String>;

pub(super) fn found(read: Result<(Vec<usize>, Values), Fault>) -> Found {
    read.map(|(dims, values)| Targets { dims, values }).map_err(|fault| fault.0)
}

impl Targets {
    /// One frame of `shape` for each of `samples` samples.
    pub fn into_frames(self, samples: usize, shape: Shape) -> Result<Dataset, Fault> {
        let (Shape { height, width, channels }, each) = (shape, squeeze(&self.dims[1..]));
        if self.dims[0] != samples {
            refuse!("there are {} targets for {samples} samples", self.dims[0]);
        } else if each != squeeze(&[height, width, channels]) && each != squeeze(&[shape.elements()]) {
            let is_first = each == squeeze(&[channels, height, width]);
            let help = if is_first { "; put the channels last, with y.transpose(0, 2, 3, 1)" } else { "" };
            let found =
                if each.is_empty() { "is one number".into() } else { format!("has the shape {}", tuple(&each)) };
            refuse!("a sample's target {found}, and the network gives {shape} ({} values){help}", shape.elements());
        }
        Ok(Dataset { values: self.values, ..Dataset::unlabelled(shape, Vec::new()) })
    }
}
