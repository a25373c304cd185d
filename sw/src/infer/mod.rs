//! Runs any float or fixed-point model on many frames, on all cores.
//!
//! Fixed point equals the integer reference bit for bit. Float differs from its reference only in the order of sums.

mod codes;
mod fixed;
mod float;
mod groups;
mod slots;
mod survey;
#[cfg(test)]
mod tests;
mod tiles;
mod traces;

pub use fixed::Fixed;
pub use float::Float;
pub use survey::{Extreme, Survey};
pub use traces::Traces;

/// The first of the highest scores.
pub(crate) fn winner<T: PartialOrd>(scores: &[T]) -> usize {
    (1..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
}

/// The winning class of each frame, whose `outputs` are its scores. A single output is the probability of class 1.
pub fn predictions<T: PartialOrd + Copy + Into<f64>>(values: &[T], outputs: usize) -> Vec<u32> {
    let class = |scores: &[T]| if let [only] = *scores { (only.into() > 0.5).into() } else { winner(scores) as u32 };
    values.chunks(outputs).map(class).collect()
}

/// The share of predictions that are right.
pub fn accuracy(predictions: &[u32], labels: &[u32]) -> f64 {
    let right = predictions.iter().zip(labels).filter(|(prediction, label)| prediction == label).count();
    right as f64 / predictions.len().max(1) as f64
}
