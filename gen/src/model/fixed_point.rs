//! Makes a float model fixed point, and says how well that follows it.

use super::{Calibration, FloatNetwork, frames};
use crate::error::{Error, Result};
use crate::progress::Progress;
use serde::{Deserialize, Serialize};
use std::path::Path;
use sw::fixed;
use sw::quantise::{self, Change, Check, Evidence, FarValue, Fitted, Precision};

const SEARCH: &str = "Searching for widths";

/// Fixed point against float.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fidelity {
    /// False only if it fails at widths that the user set.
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
        let fix = match &self.advice {
            Some(yaml) => format!("It passes with:\n{}", yaml.trim_end()),
            None => "No widths pass.".into(),
        };
        Some(format!("Fixed point loses to float at the widths that are set: {finding}.{far} {fix}"))
    }
}

impl From<quantise::Error> for Error {
    fn from(error: quantise::Error) -> Self {
        let quantise::Error::NoWidths { far, .. } = &error else { return Self::input(error) };
        let (cause, fix) = match far {
            Some(far) => {
                (format!("; {far}"), "if that value stands for a missing one, fill it in or remove those frames")
            }
            None => (String::new(), "calibrate on frames that span the test frames' values"),
        };
        let anyway = "to build it as it is, set `precision.input`, `.weights` and `.activations`";
        Self::check_failed(format!("{error}{cause}")).help(format!("{fix}; {anyway}"))
    }
}

/// The fixed-point model, and its check unless there are too few real frames for one.
pub(super) fn quantise(
    network: &FloatNetwork,
    precision: &Precision,
    progress: &dyn Progress,
) -> Result<(fixed::Model, Option<Fidelity>)> {
    let FloatNetwork { float, calibration, train, test, meanings, .. } = network;
    let frames = train.as_ref().unwrap_or(test);
    let unchecked = || quantise::quantise(float, frames, precision, meanings);
    progress.start("Fixed point", 0);
    if !network.has_data {
        return Ok((unchecked()?, None));
    }
    let is_random = *calibration == Calibration::RandomInputs;
    let evidence = Evidence { calibration: frames, is_random, test: train.as_ref().map(|_| test) };
    let fitted = quantise::fit(float, evidence, precision, meanings, &|trials| {
        if trials == 1 {
            progress.start(SEARCH, 0);
        }
        progress.advance(trials, &format!("trial {trials}"));
    });
    // If the test frames are in other units, that is the cause to report, and not the failed check.
    let ranges = network.input_ranges().unwrap_or_default();
    let check_units = |model: &fixed::Model| frames::saturated_inputs(model, &ranges, test, Path::new("the test set"));
    let Fitted { model, check, grown, advice, far } = match fitted {
        Err(error @ quantise::Error::NoWidths { far: None, .. }) => {
            return check_units(&unchecked()?).and(Err(error.into()));
        }
        fitted => fitted?,
    };
    if far.is_none() {
        check_units(&model)?;
    }
    let section = std::collections::BTreeMap::from([("precision", precision.with(&advice))]);
    let advice = (!advice.is_empty()).then(|| serde_yaml::to_string(&section).expect("widths are plain data"));
    let fidelity = Fidelity { holds: check.holds(), check, grown, advice, far_value: far };
    Ok((model, Some(fidelity).filter(|fidelity| !fidelity.check.findings.is_empty())))
}
