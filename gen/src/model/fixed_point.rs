//! Makes a float model fixed point, and says how well that follows it.

use super::{Calibration, Origin, Summary};
use crate::error::{Error, Result};
use crate::progress::Progress;
use serde::{Deserialize, Serialize};
use std::path::Path;
use sw::data::Dataset;
use sw::fixed;
use sw::quantise::{self, Change, Check, Evidence, FarValue, Fitted, Precision};

const SEARCH: &str = "Searching for widths";

/// Fixed point against float.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fidelity {
    /// False only where widths that the user set stand in the way.
    pub holds: bool,
    #[serde(flatten)]
    pub check: Check,
    /// The widths that were not set, and have grown.
    pub grown: Vec<Change>,
    /// If it does not hold: a `precision` section with which it does, where there is one.
    pub advice: Option<String>,
    /// A value in the calibration data that is far from all others.
    pub far_value: Option<FarValue>,
}

impl Fidelity {
    /// What is lost, if anything is.
    pub fn loss(&self) -> Option<String> {
        let finding = self.check.worst().filter(|_| !self.holds)?;
        let far = self.far_value.as_ref().map_or(String::new(), |far| format!(" Note that {far}."));
        let cure = match &self.advice {
            Some(yaml) => format!("It passes with:\n{}", yaml.trim_end()),
            None => "No widths mend that.".into(),
        };
        Some(format!("Fixed point loses to float at the widths that are set: {finding}.{far} {cure}"))
    }
}

pub fn refusal(error: quantise::Error) -> Error {
    let quantise::Error::NoWidths { far, .. } = &error else { return Error::input(error) };
    let (cause, cure) = match far {
        Some(far) => (format!("; {far}"), "if that value stands for a missing one, fill it in or remove those frames"),
        None => (String::new(), "calibrate on frames that span the test frames' values"),
    };
    let anyway = "to build it as it is, set `precision.input`, `.weights` and `.activations`";
    Error::failed(format!("{error}{cause}")).help(format!("{cure}; {anyway}"))
}

/// The fixed-point model, and its check unless there are too few real frames for one.
pub(super) fn quantise(
    origin: &Origin,
    precision: &Precision,
    progress: &dyn Progress,
) -> Result<(fixed::Model, Option<Fidelity>)> {
    let Origin { float, calibration, train, test, meaning, .. } = origin;
    let frames = train.as_ref().unwrap_or(test);
    let unchecked = || quantise::quantise(float, frames, precision, &[*meaning]).map_err(refusal);
    progress.start("Fixed point", 0);
    if !origin.has_data {
        return Ok((unchecked()?, None));
    }
    let is_random = *calibration == Calibration::RandomInputs;
    let evidence = Evidence { calibration: frames, is_random, test: train.as_ref().map(|_| test) };
    let fitted = quantise::fit(float, evidence, precision, &[*meaning], &|trials| {
        if trials == 1 {
            progress.start(SEARCH, 0);
        }
        progress.advance(trials, &format!("trial {trials}"));
    });
    // Test frames in other units are the better explanation of a failed check.
    let suits = |model: &fixed::Model| count(model, origin.input_range(), test, "the test set");
    let Fitted { model, check, grown, advice, far } = match fitted {
        Err(error @ quantise::Error::NoWidths { far: None, .. }) => {
            return suits(&unchecked()?).and(Err(refusal(error)));
        }
        fitted => fitted.map_err(refusal)?,
    };
    if far.is_none() {
        suits(&model)?;
    }
    let section = std::collections::BTreeMap::from([("precision", precision.with(&advice))]);
    let advice = (!advice.is_empty()).then(|| serde_yaml::to_string(&section).expect("widths are plain data"));
    let fidelity = Fidelity { holds: check.holds(), check, grown, advice, far_value: far };
    Ok((model, Some(fidelity).filter(|fidelity| !fidelity.check.findings.is_empty())))
}

fn count(model: &fixed::Model, calibrated: Option<[f32; 2]>, data: &Dataset, name: &str) -> Result<usize> {
    quantise::saturated(model.input(0), calibrated, data)
        .map_err(|units| Error::input(format!("{name}: {units}")).help(units.cure()))
}

/// How many values of the frames from `path` saturate at the input. Fails if they are plainly in other units.
pub fn saturated_inputs(summary: &Summary, model: &fixed::Model, data: &Dataset, path: &Path) -> Result<usize> {
    count(model, summary.data.input_range, data, &path.display().to_string())
}
