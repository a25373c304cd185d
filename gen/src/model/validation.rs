//! Scores a network at several precisions, on frames that neither set its weights nor test it.

use super::{Calibration, FloatNetwork, add_softmax, import, train};
use crate::error::{Error, Result};
use crate::progress::Silent;
use crate::spec::{Network, Spec};
use sw::data::Dataset;
use sw::quantise::{self, Meaning};
use sw::{fixed, infer};

/// Each frame's score, in points: 100 or 0 for a classifier, and else the share of the variance that is explained.
pub struct Marks(Vec<f64>);

impl Marks {
    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    /// The standard error of the difference from the mean of `other`, which has the same frames.
    pub fn uncertainty(&self, other: &Self) -> f64 {
        let (frames, mean) = (self.0.len() as f64, self.mean() - other.mean());
        self.0.iter().zip(&other.0).map(|(own, other)| (own - other - mean).powi(2)).sum::<f64>().sqrt() / frames
    }
}

/// A float network, the frames that calibrate it and those that score it, and what its outputs should be on those.
struct Held {
    network: FloatNetwork,
    calibration: Dataset,
    scoring: Dataset,
    /// The float model's.
    outputs: Vec<f32>,
}

pub struct Validation {
    own: Held,
    /// Those of the spec's own network, in float.
    pub float: Marks,
}

impl Validation {
    pub fn new(spec: &Spec) -> Result<Self> {
        let own = Held::new(spec)?;
        Ok(Self { float: own.marks(&own.outputs), own })
    }

    pub fn frames(&self) -> usize {
        self.float.0.len()
    }

    /// What the marks measure.
    pub fn measure(&self) -> &'static str {
        match (self.own.classes(), &self.own.scoring) {
            (Some(_), Dataset { labels: Some(_), .. }) => "accuracy",
            (Some(_), _) => "agreement with float",
            (None, _) => "variance explained",
        }
    }

    /// The spec differs from the first in its precision alone. With `retrain`, a network of `layers` is trained for it.
    pub fn score(&self, spec: &Spec, retrain: bool) -> Result<(fixed::Model, Marks)> {
        let trained = (retrain && matches!(spec.network, Network::Layers(_))).then(|| Held::new(spec)).transpose()?;
        let held @ Held { network, calibration, scoring, .. } = trained.as_ref().unwrap_or(&self.own);
        let fixed = quantise::quantise(&network.float, calibration, &spec.precision, &network.meanings)?;
        let marks = held.marks(&infer::Fixed::new(&fixed).reals(scoring));
        Ok((fixed, marks))
    }
}

impl Held {
    fn new(spec: &Spec) -> Result<Self> {
        let mut network = match &spec.network {
            Network::Layers(layers) => train::train(spec, layers, None, &Silent)?,
            Network::Model(model) => import::import(spec, model, &Silent)?,
        };
        add_softmax(spec, &mut network.float);
        let too_few = |help: &str| {
            Error::input("there are no frames to validate on, and the test set must not choose").help(help)
        };
        let [calibration, scoring] = match (network.train.take(), network.calibration) {
            (_, Calibration::ModelsOwn) => {
                return Err(Error::input("the model is quantised already, and keeps its own widths"));
            }
            (Some(train), _) if !network.validation.is_empty() => {
                let scoring = train.select(&network.validation);
                [train, scoring]
            }
            _ if network.training.is_some() => {
                return Err(too_few("set training.validation above 0, or give more recordings"));
            }
            (train, calibration) => {
                let real = train.filter(|_| calibration == Calibration::TrainingSet);
                let halves = real.map(|frames| quantise::hold_out(&network.float, &frames, None)).transpose()?;
                halves.flatten().ok_or_else(|| too_few("give --data with at least 128 different frames"))?
            }
        };
        Ok(Self { outputs: infer::Float::new(&network.float).outputs(&scoring), network, calibration, scoring })
    }

    fn classes(&self) -> Option<usize> {
        let whole = self.network.float.output_frame().elements();
        (self.network.meanings == [Meaning::Scores { classes: whole }]).then_some(whole)
    }

    /// Against the frames' labels or targets, or with none against the float model.
    fn marks(&self, outputs: &[f32]) -> Marks {
        let Self { scoring, .. } = self;
        if let Some(classes) = self.classes() {
            let right = scoring.labels.clone().unwrap_or_else(|| infer::predictions(&self.outputs, classes));
            let mark = |(found, right): (u32, u32)| if found == right { 100.0 } else { 0.0 };
            return Marks(infer::predictions(outputs, classes).into_iter().zip(right).map(mark).collect());
        }
        let targets = scoring.targets.as_ref().map(|it| (0..it.frames()).flat_map(|frame| it.frame(frame)).collect());
        let wanted: Vec<f32> = targets.unwrap_or_else(|| self.outputs.clone());
        let (size, channels) = (wanted.len() / scoring.frames(), self.network.float.output_frame().channels);
        let variance = |channel: usize| {
            let values = || wanted[channel..].iter().step_by(channels).map(|&value| f64::from(value));
            let mean = values().sum::<f64>() / values().count() as f64;
            values().map(|value| (value - mean).powi(2)).sum::<f64>() / values().count() as f64
        };
        let variances: Vec<_> = (0..channels).map(variance).collect();
        let mark = |(found, wanted): (&[f32], &[f32])| {
            let errors =
                found.iter().zip(wanted).zip(variances.iter().cycle()).filter(|(_, variance)| **variance > 0.0);
            100.0
                * (1.0
                    - errors
                        .map(|((found, wanted), variance)| f64::from(found - wanted).powi(2) / variance)
                        .sum::<f64>()
                        / size as f64)
        };
        Marks(outputs.chunks(size).zip(wanted.chunks(size)).map(mark).collect())
    }
}
