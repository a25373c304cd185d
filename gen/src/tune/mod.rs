//! Finds the widths and sparsity by layer that give the fastest design within a loss of accuracy, or with a frame rate
//! or a latency to meet the smallest.
//!
//! Planning is quick and training is not. So the planner picks, along a [`descent`], the mildest precision that would
//! give a better design, and only that is trained and scored.

mod descent;
mod outcome;

pub use descent::Setting;
pub use outcome::{Trial, Tuned, check_output};

use crate::error::{Error, Result};
use crate::hardware::{self, Hardware};
use crate::model::{self, Marks, Validation};
use crate::progress::Progress;
use crate::spec::{Document, Spec};
use descent::{Descent, GUESSES};
use std::collections::HashMap;

/// How much better a design must promise to be for a trial. Each ratio is kept up while it succeeds.
const GAINS: [f64; 3] = [1.45, 1.15, 1.04];

const MOST_TRIALS: usize = 24;

/// What a DSP block and a block RAM count for in a design's size, in logic cells.
const BLOCK_CELLS: [usize; 2] = [250, 100];

struct Search<'a> {
    document: &'a Document,
    validation: Validation,
    max_loss: f64,
    trials: Vec<Trial>,
    /// By guess and step: the merit of the design for random weights.
    promises: HashMap<(usize, usize), f64>,
    progress: &'a dyn Progress,
}

/// `max_loss` is in points, against the spec's own network in float, on validation frames.
pub fn tune(document: &Document, max_loss: f64, progress: &dyn Progress) -> Result<Tuned> {
    if !(0.0..=100.0).contains(&max_loss) {
        return Err(Error::input(format!("the loss of accuracy must be from 0 to 100 points, not {max_loss}")));
    }
    let spec = document.spec()?;
    if spec.hardware.target().is_none() && !has_goal(&spec) {
        return Err(
            Error::input("there is no chip to tune for").help("give --target, or a frame rate or a latency to meet")
        );
    }
    progress.start("The network as it is", 0);
    let (descent, validation) = (Descent::new(document)?, Validation::new(&spec)?);
    let mut search = Search { document, validation, max_loss, trials: Vec::new(), promises: HashMap::new(), progress };
    progress.start("Tuning", 0);
    search.try_out(Vec::new())?;

    let paths = GUESSES.map(|guess| descent.path(guess));
    // By guess: the first step that is still worth a trial, and the first that lost too much.
    let mut open = paths.each_ref().map(|path| 1..path.len());
    for gain in GAINS {
        for (guess, (path, open)) in paths.iter().zip(&mut open).enumerate() {
            while search.trials.len() < MOST_TRIALS {
                let wanted = gain * search.best().map_or(f64::MIN_POSITIVE, |best| best.merit);
                let Some(step) = search.first_with(wanted, guess, path, open.clone())? else { break };
                if search.try_out(path[step].clone())? { open.start = step + 1 } else { open.end = step }
            }
        }
    }
    search.finish(&spec)
}

fn has_goal(spec: &Spec) -> bool {
    spec.hardware.frames_per_second.or(spec.hardware.latency_ns).is_some()
}

/// The design for a model, or why it has none.
fn design(spec: &Spec, model: &sw::fixed::Model) -> Result<Hardware> {
    hardware::plan(&spec.name, model, &spec.hardware).map(|(_, hardware)| hardware)
}

/// Larger is better, and no design at all is zero.
fn merit(spec: &Spec, design: Option<&Hardware>) -> f64 {
    design.map_or(0.0, |Hardware { resources: used, frames_per_second, .. }| match has_goal(spec) {
        true => 1.0 / (used.logic_cells + used.dsp_blocks * BLOCK_CELLS[0] + used.block_rams * BLOCK_CELLS[1]) as f64,
        false => *frames_per_second,
    })
}

impl Search<'_> {
    /// Of those within the loss, the most accurate of the best designs.
    fn best(&self) -> Option<&Trial> {
        let passed = || self.trials.iter().filter(|trial| trial.is_within_loss && trial.merit > 0.0);
        let most = passed().map(|trial| trial.merit).fold(0.0, f64::max);
        passed().filter(|trial| trial.merit * GAINS[2] > most).max_by(|a, b| a.score.total_cmp(&b.score))
    }

    /// The first of a path's `open` steps that promises this merit.
    fn first_with(
        &mut self,
        wanted: f64,
        guess: usize,
        path: &[Vec<Setting>],
        open: std::ops::Range<usize>,
    ) -> Result<Option<usize>> {
        let (mut low, mut high) = (open.start, open.end);
        while low < high {
            let step = (low + high) / 2;
            if !self.promises.contains_key(&(guess, step)) {
                let spec = descent::with(self.document, &path[step])?.spec()?;
                self.promises
                    .insert((guess, step), merit(&spec, design(&spec, &model::stand_in(&spec)?).ok().as_ref()));
            }
            if self.promises[&(guess, step)] >= wanted { high = step } else { low = step + 1 }
        }
        Ok((low < open.end).then_some(low))
    }

    /// Whether the loss is small enough. It must be so by a standard error, since the best of many trials is a lucky one.
    fn try_out(&mut self, settings: Vec<Setting>) -> Result<bool> {
        if let Some(known) = self.trials.iter().find(|trial| trial.settings == settings) {
            return Ok(known.is_within_loss);
        }
        let spec = descent::with(self.document, &settings)?.spec()?;
        let (fixed, marks): (_, Marks) = self.validation.score(&spec, !settings.is_empty())?;
        let (loss, uncertainty) =
            (self.validation.float.mean() - marks.mean(), marks.uncertainty(&self.validation.float));
        let design = design(&spec, &fixed).map_err(|error| error.to_string());
        let is_within_loss = loss + uncertainty <= self.max_loss;
        let trial = Trial {
            settings,
            score: marks.mean(),
            uncertainty,
            is_within_loss,
            merit: merit(&spec, design.as_ref().ok()),
            design,
        };
        self.progress.advance(self.trials.len() + 1, &format!("trial {}: {}", self.trials.len() + 1, trial.in_words()));
        self.trials.push(trial);
        Ok(is_within_loss)
    }

    fn finish(self, spec: &Spec) -> Result<Tuned> {
        let (float, measure) = (self.validation.float.mean(), self.validation.measure());
        let Some(best) = self.best().cloned() else {
            let own = &self.trials[0];
            let cause = own
                .design
                .as_ref()
                .map_or_else(Clone::clone, |_| format!("it gives {:.2}% ± {:.2}", own.score, own.uncertainty));
            let loss = self.max_loss;
            return Err(Error::check_failed(format!(
                "no design keeps the {measure} within {loss} points of {float:.2}%; as the network is, {cause}"
            ))
            .help("allow a larger loss, or give more frames to validate on"));
        };
        let mut document = descent::with(self.document, &best.settings)?;
        document.put("name", spec.name.clone())?;
        let (frames, has_goal) = (self.validation.frames(), has_goal(spec));
        Ok(Tuned { document, best, trials: self.trials, float, measure, frames, has_goal })
    }
}
