//! The `training:` section of a spec.

use crate::data::{Invalid, require};
use crate::kernels::{Level, OptimiserStep};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_EPOCHS: usize = 100_000;
const MAX_STEPS_PER_EPOCH: usize = 100_000_000;
const MAX_BATCH_SIZE: usize = 8192;
const MAX_SHIFT: usize = 1024;

/// How a network is trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// Cross-entropy unless given, or unless the data names its `targets`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
    pub epochs: usize,
    /// Batches in an epoch. Unless given, an epoch is one pass over the training frames.
    pub steps_per_epoch: Option<usize>,
    pub batch_size: usize,
    /// The rate at the start.
    pub learning_rate: f32,
    #[serde(alias = "optimizer")]
    pub optimiser: Optimiser,
    /// The learning rate halves after this many epochs without a rise in validation accuracy, or a fall in a regression's loss.
    pub patience: usize,
    /// The share of the training frames held out for validation. With none, training accuracy is watched.
    pub validation: f32,
    /// Moves each training frame by up to this many pixels along each axis.
    pub shift: usize,
    /// Trains with rounded weights and activations. Unless given, it is on if any has fewer than 8 bits.
    #[serde(alias = "quantization_aware")]
    pub quantisation_aware: Option<bool>,
    /// Learns a width for each weight: this is the loss that the network's whole estimated cost in adders is worth.
    #[serde(skip_serializing_if = "crate::architecture::is_zero")]
    pub cost_penalty: f32,
    /// Seeds the first weights, the validation split, the order of the frames and all noise.
    pub seed: u64,
    /// The vector instructions to train with: the processor's best unless given.
    pub simd: Option<Level>,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            loss: None,
            epochs: 30,
            steps_per_epoch: None,
            batch_size: 86,
            learning_rate: 0.001,
            optimiser: Optimiser::RmsProp,
            patience: 3,
            validation: 0.1,
            shift: 0,
            quantisation_aware: None,
            cost_penalty: 0.0,
            seed: 0,
            simd: None,
        }
    }
}

impl Recipe {
    pub fn check(&self) -> Result<(), Invalid> {
        for (key, value, least, most) in [
            ("epochs", self.epochs, 1, MAX_EPOCHS),
            ("steps_per_epoch", self.steps_per_epoch.unwrap_or(1), 1, MAX_STEPS_PER_EPOCH),
            ("batch_size", self.batch_size, 1, MAX_BATCH_SIZE),
            ("patience", self.patience, 1, MAX_EPOCHS),
            ("shift", self.shift, 0, MAX_SHIFT),
        ] {
            require((least..=most).contains(&value), key, format_args!("must be from {least} to {most}, not {value}"))?;
        }
        let (rate, share, level) = (self.learning_rate, self.validation, self.level());
        require(rate > 0.0 && rate.is_finite(), "learning_rate", format_args!("must be above 0, not {rate}"))?;
        require((0.0..=0.5).contains(&share), "validation", format_args!("must be from 0 to 0.5, not {share}"))?;
        require(
            self.shift == 0 || !self.is_regression(),
            "shift",
            "a regression's targets would not move with the frames",
        )?;
        let (penalty, is_float) = (self.cost_penalty, self.quantisation_aware == Some(false));
        require(
            (0.0..=1000.0).contains(&penalty),
            "cost_penalty",
            format_args!("must be from 0 to 1000, not {penalty}"),
        )?;
        require(penalty == 0.0 || !is_float, "cost_penalty", "this needs quantisation-aware training")?;
        let best = Level::best();
        require(level.is_available(), "simd", format_args!("this processor lacks {level}; its best is {best}"))
    }

    pub fn is_regression(&self) -> bool {
        self.loss == Some(Loss::MeanSquaredError)
    }

    pub(super) fn level(&self) -> Level {
        self.simd.unwrap_or_else(Level::best)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// For a classifier, whose frames have labels.
    #[default]
    #[serde(alias = "categorical_crossentropy")]
    CrossEntropy,
    /// For a regression, whose frames have targets: numbers or images.
    #[serde(alias = "mse")]
    MeanSquaredError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Optimiser {
    /// With a decay of 0.9.
    #[serde(alias = "RMSprop", alias = "RMSProp")]
    RmsProp,
    /// With decays of 0.9 and 0.999.
    #[serde(alias = "Adam")]
    Adam,
}

impl Optimiser {
    /// The update that follows `done` others.
    pub(super) fn step(self, rate: f32, done: usize) -> OptimiserStep {
        match self {
            Self::RmsProp => OptimiserStep { rate, momentum: 0.0, square_decay: 0.9 },
            Self::Adam => {
                let (momentum, square_decay) = (0.9, 0.999);
                let weight = |decay: f32| 1.0 - decay.powi((done + 1).min(1 << 20) as i32);
                OptimiserStep { rate: rate * weight(square_decay).sqrt() / weight(momentum), momentum, square_decay }
            }
        }
    }
}
