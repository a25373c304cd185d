//! How well a classifier does on its test set.

use crate::figures::{self, Confusion, Tile};
use serde::{Deserialize, Serialize};
use sw::data::Dataset;
use sw::{fixed, float, infer};

const MISTAKES_SHOWN: usize = 12;

/// Shares of the test set, from 0 to 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Accuracy {
    pub float: f64,
    pub fixed: f64,
}

impl Accuracy {
    /// Scores both models on a set, if it has labels.
    pub fn measure(float: &float::Model, fixed: &fixed::Model, test: &Dataset) -> Option<Self> {
        let labels = test.labels.as_ref()?;
        let score = |outputs: Vec<f32>| infer::accuracy(&infer::predictions(&outputs, test.classes.len()), labels);
        let [float, fixed] = outputs(float, fixed, test).map(score);
        Some(Self { float, fixed })
    }
}

/// The real outputs of both models.
pub(super) fn outputs(float: &float::Model, fixed: &fixed::Model, test: &Dataset) -> [Vec<f32>; 2] {
    [infer::Float::new(float).outputs(test), infer::Fixed::new(fixed).reals(test)]
}

/// The confusion matrices, the recall of each class, and the first misclassified frames if there are any.
pub fn figures(test: &Dataset, labels: &[u32], predictions: &[u32]) -> Vec<(String, String)> {
    let class = |classes: &[u32], frame: usize| &test.classes[classes[frame] as usize];
    let tile = |frame: usize| {
        let caption = format!("{} as {}", class(labels, frame), class(predictions, frame));
        Tile { caption, shape: test.shape, values: test.frame(frame) }.reduced()
    };
    let wrong = (0..labels.len()).filter(|&frame| labels[frame] != predictions[frame]);
    let tiles: Vec<Tile> = wrong.take(MISTAKES_SHOWN).map(tile).collect();
    let mistakes = (!tiles.is_empty()).then(|| figures::sheet(&tiles, 3).files("figures/misclassified"));
    let confusion = Confusion::new(&test.classes, labels, predictions);
    let scores = [
        confusion.counts().files("figures/confusion"),
        confusion.normalised().files("figures/confusion_normalised"),
        figures::recall(&confusion).files("figures/recall"),
    ];
    scores.into_iter().chain(mistakes).flatten().collect()
}
