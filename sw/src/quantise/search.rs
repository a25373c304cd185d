//! Widens what the user has not set, layer by layer, until fixed point passes its check.
//!
//! One trial for each width tells how much of the output's error is its own. A further bit quarters that share, so
//! bits go where they take away most, until the error should be small enough. The result is then checked in full.

use super::Error;
use super::calibrate::{Calibration, FarValue};
use super::check::{Check, Checker};
use super::output::Meaning;
use super::precision::{Change, Precision, Width};
use crate::data::Dataset;
use crate::{fixed, float};
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Shares of the error are measured on this many frames.
const BRIEF_FRAMES: usize = 48;
/// In a deep network, neighbouring widths share a trial and grow together.
const MOST_TRIALS: usize = 20;
const MOST_ROUNDS: usize = 5;

pub struct Fitted {
    pub model: fixed::Model,
    /// It fails only where widths that the user set stand in the way.
    pub check: Check,
    /// The widths that were not set, and have grown.
    pub grown: Vec<Change>,
    /// If the check fails: the changes to the user's widths with which it was found to hold, if there are any.
    pub advice: Vec<Change>,
    pub far: Option<FarValue>,
}

/// The frames that there are for a model.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub calibration: &'a Dataset,
    /// Whether those are random, and so say nothing of accuracy.
    pub is_random: bool,
    pub test: Option<&'a Dataset>,
}

/// A lowering, and its check.
struct Attempt {
    model: fixed::Model,
    widths: Vec<Width>,
    changes: Vec<Change>,
    check: Check,
}

struct Search<'a> {
    calibration: &'a Calibration<'a>,
    data: &'a Dataset,
    checker: &'a Checker,
    precision: &'a Precision,
    /// Is told of each trial.
    progress: &'a (dyn Fn() + Sync),
}

/// Calibrates, and checks the result against `model` on all the real frames. `progress` gets the number of trials so
/// far, once widths have to be searched for.
pub fn fit(
    model: &float::Model,
    Evidence { calibration: data, is_random, test }: Evidence,
    precision: &Precision,
    meanings: &[Meaning],
    progress: &(dyn Fn(usize) + Sync),
) -> Result<Fitted, Error> {
    let calibration = Calibration::new(model, data, meanings)?;
    let (checker, trials) =
        (Checker::new(&calibration, (!is_random).then_some(data), test, usize::MAX), AtomicUsize::new(0));
    let progress = || Some(trials.fetch_add(1, Ordering::Relaxed)).filter(|&it| it > 0).into_iter().for_each(progress);
    let search = Search { calibration: &calibration, data, checker: &checker, precision, progress: &progress };
    let (start, far) = (search.attempt(Vec::new())?, calibration.far_value(data));
    let fitted = |attempt: Attempt, advice| Fitted {
        model: attempt.model,
        check: attempt.check,
        grown: attempt.changes,
        advice,
        far: far.clone(),
    };
    if start.check.severity() <= 1.0 {
        return Ok(fitted(start, Vec::new()));
    }
    let all: Vec<Width> = start.widths.iter().filter(|width| width.bits < width.setting.widest()).cloned().collect();
    let free: Vec<Width> = all.iter().filter(|width| !width.set).cloned().collect();
    let mut best = search.grow(&start, &free)?;
    if start.check.holds() && best.check.severity() > 1.0 {
        return Ok(fitted(start, Vec::new()));
    } else if best.check.holds() {
        return Ok(fitted(best, Vec::new()));
    }
    best = if free.len() < all.len() { search.grow(&start, &all)? } else { best };
    let leaves_choice = start.widths.is_empty() || start.widths.iter().any(|width| !width.set);
    if let Some(finding) = best.check.worst().filter(|finding| !finding.holds() && leaves_choice) {
        return Err(Error::NoWidths { finding: finding.clone().into(), far });
    }
    let is_free = |change: &Change| free.iter().any(|width| width.setting == change.setting);
    let (grown, advice): (Vec<_>, Vec<_>) = best.changes.into_iter().filter(|_| best.check.holds()).partition(is_free);
    let obedient = if grown.is_empty() { start } else { search.attempt(grown)? };
    Ok(fitted(search.without_far_frames(obedient)?, advice))
}

impl Search<'_> {
    fn attempt(&self, changes: Vec<Change>) -> Result<Attempt, Error> {
        (self.progress)();
        let lowered = self.calibration.lower(self.precision, &changes)?;
        Ok(Attempt { check: self.checker.check(&lowered.model), model: lowered.model, widths: lowered.widths, changes })
    }

    /// Where set widths cannot serve both the far frames and the others, the far ones are left to saturate.
    fn without_far_frames(&self, attempt: Attempt) -> Result<Attempt, Error> {
        let far = self.calibration.frames.as_ref().map_or(&[][..], |frames| &frames.far);
        if far.is_empty() || attempt.check.holds_on_usual_frames() {
            return Ok(attempt);
        }
        let mut is_usual = vec![true; self.data.frames()];
        far.iter().for_each(|&frame| is_usual[frame] = false);
        let usual = self.data.select(&Vec::from_iter((0..is_usual.len()).filter(|&frame| is_usual[frame])));
        let calibration = &Calibration::new(self.calibration.model, &usual, &self.calibration.meanings)?;
        let other = Search { calibration, ..*self }.attempt(attempt.changes.clone())?;
        let better = other.check.holds_on_usual_frames() || other.check.severity() < attempt.check.severity();
        Ok(if better { other } else { attempt })
    }

    /// How much of the error each group of widths causes, with all the others at their widest.
    fn shares(&self, groups: &[&[Width]]) -> Result<Vec<f64>, Error> {
        let brief = self.calibration.brief(BRIEF_FRAMES);
        let checker = Checker::new(&brief, Some(self.data), None, BRIEF_FRAMES);
        let distance = |narrow: usize| {
            (self.progress)();
            let extra: Vec<u32> = (0..groups.len()).map(|at| if at == narrow { 0 } else { u32::MAX }).collect();
            Ok(checker.distance(&brief.lower(self.precision, &changes(groups, &extra))?.model))
        };
        let mut distances = (0..=groups.len()).into_par_iter().map(distance).collect::<Result<Vec<f64>, Error>>()?;
        let floor = distances.pop().unwrap_or_default();
        Ok(distances.into_iter().map(|distance| (distance - floor).max(0.0)).collect())
    }

    /// The narrowest attempt found that does as well as is wanted, or else the widest.
    fn grow(&self, start: &Attempt, widths: &[Width]) -> Result<Attempt, Error> {
        let groups: Vec<&[Width]> = widths.chunks(widths.len().div_ceil(MOST_TRIALS).max(1)).collect();
        let mut best = self.attempt(changes(&groups, &vec![u32::MAX; groups.len()]))?;
        if !best.check.holds() || groups.is_empty() {
            return Ok(best);
        }
        let (goal, shares) = ((1.1 * best.check.severity()).max(1.0), self.shares(&groups)?);
        let mut aim = shares.iter().sum::<f64>() * (0.9 * goal / start.check.severity()).powi(2).min(0.8);
        // The aims that are known to fall short and to suffice.
        let (mut short, mut enough) = (f64::MAX, 0.0);
        for _ in 0..MOST_ROUNDS {
            let attempt = self.attempt(changes(&groups, &extra_bits(&groups, &shares, aim)))?;
            let severity = attempt.check.severity().max(0.1 * goal);
            if attempt.check.holds() && severity <= goal {
                (best, enough) = (attempt, aim);
            } else {
                short = aim;
            }
            let factor = (0.9 * goal / severity).powi(2);
            if enough > 0.0 && (short < 4.0 * enough || aim == enough && factor < 3.0) {
                break;
            }
            aim = if enough > 0.0 && short < f64::MAX { (short * enough).sqrt() } else { aim * factor };
            aim /= if enough == 0.0 { 1.5 } else { 1.0 };
        }
        Ok(best)
    }
}

/// The extra bits for each group that should bring the sum of their `shares` down to `aim`.
fn extra_bits(groups: &[&[Width]], shares: &[f64], aim: f64) -> Vec<u32> {
    let (mut extra, mut shares) = (vec![0; groups.len()], shares.to_vec());
    while shares.iter().sum::<f64>() > aim {
        let can_grow = |&at: &usize| groups[at].iter().any(|width| width.bits + extra[at] < width.setting.widest());
        let growing = (0..groups.len()).filter(can_grow).filter(|&at| shares[at] > 0.0);
        let Some(largest) = growing.max_by(|&a, &b| shares[a].total_cmp(&shares[b])) else { break };
        (extra[largest], shares[largest]) = (extra[largest] + 1, shares[largest] / 4.0);
    }
    extra
}

fn changes(groups: &[&[Width]], extra: &[u32]) -> Vec<Change> {
    let grown = groups.iter().zip(extra).filter(|(_, extra)| **extra > 0);
    let change = |Width { setting, bits, .. }: &Width, extra: u32| Change {
        setting: setting.clone(),
        bits: bits.saturating_add(extra).min(setting.widest()),
    };
    grown.flat_map(|(group, &extra)| group.iter().map(move |width| change(width, extra))).collect()
}
