//! What each epoch measured, and what that says about the run.

use crate::data::quote;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Sums over some frames.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub frames: usize,
    pub correct: usize,
    pub loss: f64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.frames += other.frames;
        self.correct += other.correct;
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
        Score { loss: (self.loss / self.frames as f64) as f32, accuracy: self.correct as f32 / self.frames as f32 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The mean cross-entropy, in nats.
    pub loss: f32,
    /// From 0 to 1.
    pub accuracy: f32,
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

/// Halves the learning rate when accuracy stops rising.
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

/// How well a run fits its data. Its text is a verdict in plain words, with what to try.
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
        let (train, test) = (last.train.accuracy, last.test.accuracy);
        let best = history.iter().min_by(|a, b| a.test.loss.total_cmp(&b.test.loss)).unwrap_or(&last);
        // Training accuracy lags the weights and suffers from dropout and shifts, so the test set may show more.
        let reached = train.max(test);
        let is_near = |score: f32, chance: f32| score - chance <= 0.03 * (1.0 - chance);
        // Any rule that ignores the frames has a mean recall of one in the number of classes, however common each is.
        let guess = 1.0 / recalls.len() as f32;
        let is_guessing = is_near(guess * recalls.iter().map(Recall::share).sum::<f32>(), guess);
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

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Good { train, test }
        | Self::Overfit { train, test, .. }
        | Self::Underfit { train, test, .. }
        | Self::MissesClass { train, test, .. }
        | Self::Chance { train, test }) = *self;
        let scores =
            format!("{:.1}% on its training frames and {:.1}% on the test frames", 100.0 * train, 100.0 * test);
        match self {
            Self::Good { .. } => write!(f, "The network fits well: {scores}."),
            Self::Overfit { best_epoch, .. } => write!(
                f,
                "The network over-fits: {scores}, whose loss was least in epoch {best_epoch}. \
                 Try more data, dropout, `training.shift`, or fewer filters."
            ),
            Self::Underfit { still_improving: true, .. } => {
                write!(f, "The network under-fits: {scores}. Its loss was still falling, so try more epochs.")
            }
            Self::Underfit { .. } => write!(
                f,
                "The network under-fits: {scores}, and its loss has stopped falling. \
                 Try more filters, layers or bits; or the frames may not hold enough to tell the classes apart."
            ),
            Self::MissesClass { class, recall, .. } => write!(
                f,
                "The network misses a class: {scores}, but only {:.1}% on those of {}. \
                 Try more frames of that class, or more epochs.",
                100.0 * recall,
                quote(class)
            ),
            Self::Chance { .. } => write!(
                f,
                "The network learned nothing: {scores}, which is no better than naming one class every time. \
                 Check that the frames show their labels, or try a lower learning rate."
            ),
        }
    }
}
