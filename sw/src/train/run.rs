//! The course of a run: which frames each step takes, and when the learning rate and the rounding change.

use super::checkpoint::Progress;
use super::draft::{Draft, Op};
use super::draws::{Purpose, draws};
use super::engine::{Engine, Feed, Frames};
use super::history::{Epoch, Plateau, Recall, Score, Tally};
use super::{Error, Recipe};
use crate::data::Dataset;
use crate::fixed::Format;
use crate::graph::Tensor;
use crate::kernels::Reals;
use rand::seq::SliceRandom;
use std::collections::BTreeMap;
use std::time::Instant;

/// A batch's loss past which a run has diverged. A guess among a thousand classes costs 7.
const DIVERGED_LOSS: f32 = 1e4;

/// Frames that the activations' scales are chosen on.
const CALIBRATION_FRAMES: usize = 256;

/// The most frames of one class that its recall is measured on.
const RECALL_FRAMES: usize = 512;

pub struct Run<'a> {
    recipe: &'a Recipe,
    train: &'a Dataset,
    test: &'a Dataset,
    feed: Feed,
    /// For a quantisation-aware run: the network's input, and its format after scaling.
    rounding: Option<(Tensor, Format)>,
    training_frames: Vec<usize>,
    validation_frames: Vec<usize>,
    /// The training frames, shuffled for one pass.
    order: Vec<usize>,
    pass: Option<usize>,
    engine: Engine,
}

impl<'a> Run<'a> {
    pub fn new(
        recipe: &'a Recipe,
        [train, test]: [&'a Dataset; 2],
        (training_frames, validation_frames): (Vec<usize>, Vec<usize>),
        draft: &Draft,
        feed: Feed,
        rounding: Option<(Tensor, Format)>,
    ) -> Self {
        let engine =
            Engine::new(draft, Reals::new(recipe.level()), feed.clone(), recipe.batch_size.min(training_frames.len()));
        let order = training_frames.clone();
        Self { recipe, train, test, feed, rounding, training_frames, validation_frames, order, pass: None, engine }
    }

    fn steps_per_pass(&self) -> usize {
        self.order.len().div_ceil(self.recipe.batch_size)
    }

    /// Trains and evaluates the next epoch.
    pub fn epoch(&mut self, progress: &mut Progress) -> Result<Epoch, Error> {
        let steps = self.recipe.steps_per_epoch.unwrap_or(self.steps_per_pass());
        let (epoch, total) = (progress.history.len() + 1, steps * self.recipe.epochs);
        let learning_rate = self.learning_rate(progress.plateau, (epoch - 1) * steps, total);
        let (start, mut tally) = (Instant::now(), Tally::default());
        self.engine.prepare(&mut progress.draft, Some((epoch - 1) * steps));
        for done in (epoch - 1) * steps..epoch * steps {
            if let Some((input, format)) = self.rounding.filter(|_| done == total / 3) {
                self.start_rounding(progress, input, format, done);
            }
            // The last quarter of the steps settles the weights that are left.
            let thinning = total / 3..(3 * total / 4).max(total / 3 + 1);
            if self.rounding.is_some() && thinning.contains(&done) {
                let reals = Reals::new(self.recipe.level());
                progress.draft.thin(reals, self.recipe.cost_penalty, done - thinning.start, thinning.len());
            }
            let mut step = self.recipe.optimiser.step(self.learning_rate(progress.plateau, done, total), done);
            if self.recipe.cost_penalty > 0.0 {
                // Learning the widths needs the gradient, which only an optimiser with momentum keeps.
                step.momentum = step.momentum.max(f32::EPSILON);
            }
            self.shuffle(done / self.steps_per_pass());
            let rest = &self.order[done % self.steps_per_pass() * self.recipe.batch_size..];
            let batch = Frames { data: self.train, indices: &rest[..rest.len().min(self.recipe.batch_size)] };
            let batch = self.engine.step(&mut progress.draft, batch, step, done);
            self.watch(batch.score(), &progress.draft, epoch, done % steps + 1)?;
            tally += batch;
        }
        progress.frames += tally.frames;
        progress.seconds += start.elapsed().as_secs_f64();
        self.engine.prepare(&mut progress.draft, None);
        let evaluate = |data, indices: &[usize]| self.engine.evaluate(Frames { data, indices }).score();
        let validation = (!self.validation_frames.is_empty()).then(|| evaluate(self.train, &self.validation_frames));
        let (train, test) = (tally.score(), evaluate(self.test, &Vec::from_iter(0..self.test.frames())));
        for score in validation.into_iter().chain([test]).filter(|score| !score.loss.is_finite()) {
            self.watch(score, &progress.draft, epoch, steps)?;
        }
        progress.plateau.observe(validation.unwrap_or(train).merit(), self.recipe.patience);
        Ok(Epoch { epoch, learning_rate, train, validation, test })
    }

    /// How the final weights do on each class: on its test frames, or on its training frames if it has none.
    pub fn recalls(&mut self, draft: &mut Draft) -> Vec<Recall> {
        self.engine.prepare(draft, None);
        let by_class = |data: &Dataset| {
            let mut frames: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
            data.labels.iter().flatten().enumerate().for_each(|(at, &label)| frames.entry(label).or_default().push(at));
            frames
        };
        let tested = by_class(self.test);
        let recall = |(label, trained): (u32, Vec<usize>)| {
            let (data, frames) = tested.get(&label).map_or((self.train, &trained), |frames| (self.test, frames));
            let Tally { frames, correct, .. } =
                self.engine.evaluate(Frames { data, indices: &frames[..frames.len().min(RECALL_FRAMES)] });
            let class = self.train.classes.get(label as usize).cloned().unwrap_or_else(|| label.to_string());
            Recall { class, frames, correct: correct.unwrap_or(0) }
        };
        by_class(self.train).into_iter().map(recall).collect()
    }

    /// Rounded weights keep flipping between two codes at a steady rate, so over the last third of a
    /// quantisation-aware run the rate falls to zero.
    fn learning_rate(&self, plateau: Plateau, done: usize, total: usize) -> f32 {
        let left = 3.0 * (total - done) as f32 / total as f32;
        plateau.learning_rate * if self.rounding.is_some() { left.min(1.0) } else { 1.0 }
    }

    fn shuffle(&mut self, pass: usize) {
        if self.pass.replace(pass) != Some(pass) {
            self.order.copy_from_slice(&self.training_frames);
            self.order.shuffle(&mut draws(self.recipe.seed, Purpose::Order, [pass, 0]));
        }
    }

    fn rebuild(&mut self, draft: &mut Draft, next: Option<usize>) {
        let batch_size = self.recipe.batch_size.min(self.order.len());
        self.engine = Engine::new(draft, Reals::new(self.recipe.level()), self.feed.clone(), batch_size);
        self.engine.prepare(draft, next);
    }

    fn start_rounding(&mut self, progress: &mut Progress, input: Tensor, format: Format, done: usize) {
        let mut folded = progress.draft.folded();
        self.rebuild(&mut folded, None);
        let indices = &self.training_frames[..CALIBRATION_FRAMES.min(self.training_frames.len())];
        progress.draft = folded.rounded(input, format, &self.engine.sample(Frames { data: self.train, indices }));
        progress.plateau = Plateau::new(progress.plateau.learning_rate);
        self.rebuild(&mut progress.draft, Some(done));
    }

    fn watch(&self, Score { loss, .. }: Score, draft: &Draft, epoch: usize, step: usize) -> Result<(), Error> {
        if loss < DIVERGED_LOSS {
            return Ok(());
        }
        let largest = draft.nodes.iter().filter_map(|node| {
            let Op::Weighted(layer) = &node.op else { return None };
            Some((layer.weights.values.iter().map(|weight| weight.abs()).max_by(f32::total_cmp)?, &node.name))
        });
        let (weight, layer) = largest
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or((0.0, "no layer".into()), |(weight, name)| (weight, name.clone()));
        let rate = self.recipe.learning_rate;
        let advice = if rate > 10.0 * Recipe::default().learning_rate {
            format!("a learning rate of {rate} is too high, so try {}", Recipe::default().learning_rate)
        } else {
            let [low, high] = [self.train, self.test]
                .map(|data| data.values.range())
                .into_iter()
                .fold([f32::MAX, f32::MIN], |a, b| [a[0].min(b[0]), a[1].max(b[1])]);
            format!("the data runs from {low:e} to {high:e}, so look for wild values in it, or lower the learning rate")
        };
        Err(Error::Diverged { epoch, step, loss, layer, weight, advice })
    }
}
