//! What each epoch measured, and what that says about the run.

use super::Loss;
use crate::data::quote;
use serde::{Deserialize, Serialize};

/// Sums over some frames.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub frames: usize,
    /// A regression has no such count.
    pub correct: Option<usize>,
    pub loss: f64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.frames += other.frames;
        self.correct = other.correct.map(|correct| correct + self.correct.unwrap_or(0));
        self.loss += other.loss;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut total = Self::default();
        tallies.for_each(|tally| total += tally);
        total
    }
}

impl Tally {
    pub fn score(self) -> Score {
        Score {
            loss: (self.loss / self.frames as f64) as f32,
            accuracy: self.correct.map(|correct| correct as f32 / self.frames as f32),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The mean cross-entropy in nats, or the mean squared error as a share of the training targets' variance.
    pub loss: f32,
    /// From 0 to 1, for a classifier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f32>,
}

impl Score {
    /// The accuracy, or the share of the targets' variance that a regression explains.
    pub fn merit(self) -> f32 {
        self.accuracy.unwrap_or(1.0 - self.loss)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// From 1.
    pub epoch: usize,
    /// The rate at the epoch's start.
    pub learning_rate: f32,
    /// Over the epoch's batches, as they were trained on.
    pub train: Score,
    pub validation: Option<Score>,
    pub test: Score,
}

/// Halves the learning rate when the [merit](Score::merit) stops rising.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Plateau {
    pub learning_rate: f32,
    best: Option<f32>,
    epochs_without_rise: usize,
}

impl Plateau {
    pub fn new(learning_rate: f32) -> Self {
        Self { learning_rate, best: None, epochs_without_rise: 0 }
    }

    pub fn observe(&mut self, accuracy: f32, patience: usize) {
        self.epochs_without_rise += 1;
        if Some(accuracy) > self.best {
            (self.best, self.epochs_without_rise) = (Some(accuracy), 0);
        } else if self.epochs_without_rise == patience {
            (self.learning_rate, self.epochs_without_rise) = (self.learning_rate / 2.0, 0);
        }
    }
}

/// How many of some frames of one class the network names.
pub struct Recall {
    pub class: String,
    pub frames: usize,
    pub correct: usize,
}

impl Recall {
    fn share(&self) -> f32 {
        self.correct as f32 / self.frames as f32
    }
}

/// How well a run fits its data. `train` and `test` are the last epoch's [merits](Score::merit).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Fit {
    Good {
        train: f32,
        test: f32,
    },
    /// `best_epoch` had the least test loss.
    Overfit {
        train: f32,
        test: f32,
        best_epoch: usize,
    },
    Underfit {
        train: f32,
        test: f32,
        still_improving: bool,
    },
    /// Accurate on the whole, but it misses most frames of one class.
    MissesClass {
        train: f32,
        test: f32,
        class: String,
        recall: f32,
    },
    /// No better than naming one class every time, or than guessing.
    Chance {
        train: f32,
        test: f32,
    },
}

impl Fit {
    /// `chance` is the share of the commonest class in the training frames.
    pub(super) fn judge(history: &[Epoch], chance: f32, recalls: &[Recall]) -> Self {
        let last = history[history.len() - 1];
        let (train, test) = (last.train.merit(), last.test.merit());
        let best = history.iter().min_by(|a, b| a.test.loss.total_cmp(&b.test.loss)).unwrap_or(&last);
        // Training accuracy lags the weights and suffers from dropout and shifts, so the test set may show more.
        let reached = train.max(test);
        let is_near = |score: f32, chance: f32| score - chance <= 0.03 * (1.0 - chance);
        // Any rule that ignores the frames has a mean recall of one in the number of classes, however common each is.
        let guess = 1.0 / recalls.len() as f32;
        let is_guessing = !recalls.is_empty() && is_near(guess * recalls.iter().map(Recall::share).sum::<f32>(), guess);
        let worst = recalls.iter().min_by(|a, b| a.share().total_cmp(&b.share()));
        if is_near(reached, chance) || (is_guessing && is_near(train, chance)) {
            Self::Chance { train, test }
        } else if train - test > 0.05 || (train - test > 0.02 && last.test.loss > 1.25 * best.test.loss) {
            Self::Overfit { train, test, best_epoch: best.epoch }
        } else if reached < 0.85 {
            let before = history.iter().rev().nth(1).map_or(f32::INFINITY, |epoch| epoch.train.loss);
            Self::Underfit { train, test, still_improving: last.train.loss < 0.98 * before }
        } else if let Some(worst) = worst.filter(|worst| worst.share() < 0.5) {
            Self::MissesClass { train, test, class: worst.class.clone(), recall: worst.share() }
        } else {
            Self::Good { train, test }
        }
    }
}

impl Fit {
    /// The verdict in plain words, with what to try.
    pub fn describe(&self, loss: Loss) -> String {
        let (Self::Good { train, test }
        | Self::Overfit { train, test, .. }
        | Self::Underfit { train, test, .. }
        | Self::MissesClass { train, test, .. }
        | Self::Chance { train, test }) = *self;
        let [measure, remedies, aim, guess, answers] = match loss {
            Loss::CrossEntropy => ["", ", `training.shift`", "tell the classes apart", "naming one class", "labels"],
            Loss::MeanSquaredError => {
                [" of the variance explained", "", "give the targets", "giving the mean", "targets"]
            }
        };
        let (train, test) = (100.0 * train, 100.0 * test);
        let scores = format!("{train:.1}%{measure} on its training frames and {test:.1}% on the test frames");
        match self {
            Self::Good { .. } => format!("The network fits well: {scores}."),
            Self::Overfit { best_epoch, .. } => format!(
                "The network over-fits: {scores}, whose loss was least in epoch {best_epoch}. \
                 Try more data, dropout{remedies}, or fewer filters."
            ),
            Self::Underfit { still_improving: true, .. } => {
                format!("The network under-fits: {scores}. Its loss was still falling, so try more epochs.")
            }
            Self::Underfit { .. } => format!(
                "The network under-fits: {scores}, and its loss has stopped falling. \
                 Try more filters, layers or bits; or the frames may not hold enough to {aim}."
            ),
            Self::MissesClass { class, recall, .. } => format!(
                "The network misses a class: {scores}, but only {:.1}% on those of {}. \
                 Try more frames of that class, or more epochs.",
                100.0 * recall,
                quote(class)
            ),
            Self::Chance { .. } => format!(
                "The network learned nothing: {scores}, which is no better than {guess} every time. \
                 Check that the frames show their {answers}, or try a lower learning rate."
            ),
        }
    }
}
