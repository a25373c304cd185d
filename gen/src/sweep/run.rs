//! One network, trained and scored with one seed, and the ways to share out a list of such runs.

use crate::error::Result;
use crate::spec::{Document, Network, Spec};
use crate::{fingerprint, model};
use std::collections::HashSet;
use std::str::FromStr;

pub(super) const MAX_RUNS: usize = 10_000;
pub(super) const SEED: &str = "training.seed";

pub(super) struct Run {
    /// The row of the table that it counts for.
    pub point: usize,
    pub seed: Option<u64>,
    /// Its settings and seed, in words.
    pub label: String,
    pub spec: Spec,
    /// The spec whose test set scores it, if that is another one.
    pub tested: Option<Spec>,
    /// Whether its hardware is planned too.
    pub plans: bool,
    /// Runs with the same `model` differ only in their hardware or their test, and are trained once.
    pub model: String,
    pub id: String,
}

impl Run {
    pub fn new(point: usize, mut settings: Vec<String>, spec: Spec, tested: Option<Spec>, plans: bool) -> Self {
        let (seed, model) = (seed(&spec), model::inputs(&spec));
        settings.extend(seed.map(|seed| format!("seed {seed}")));
        let test = tested.as_ref().map(model::inputs).filter(|test| *test != model);
        let id = fingerprint::of(&(&model, plans.then_some(&spec.hardware), &test));
        Self { point, seed, label: settings.join(", "), spec, tested: test.and(tested), plans, model, id }
    }
}

fn seed(spec: &Spec) -> Option<u64> {
    match &spec.network {
        Network::Layers(layers) => Some(layers.recipe.seed),
        Network::Model(_) => None,
    }
}

/// The spec at this many seeds, counting up from its own. An imported model has no seed, and comes once.
pub(super) fn seeded(document: &Document, seeds: usize) -> Result<Vec<Spec>> {
    let (mut document, spec) = (document.clone(), document.spec()?);
    let Some(first) = seed(&spec) else { return Ok(vec![spec]) };
    let with = |offset| document.put(SEED, first.wrapping_add(offset)).and_then(|()| document.spec());
    (0..seeds as u64).map(with).collect()
}

/// The indices of the runs, grouped by their model, in order of first appearance.
pub(super) fn jobs(runs: &[Run]) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..runs.len()).collect();
    order.sort_by_key(|&run| &runs[run].model);
    let mut jobs: Vec<Vec<usize>> =
        order.chunk_by(|&a, &b| runs[a].model == runs[b].model).map(<[usize]>::to_vec).collect();
    jobs.sort();
    jobs
}

/// One of `count` even shares of the runs, from `I/N`. Shares may be numbered from 0 or from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.parse::<usize>().ok().zip(count.parse().ok()));
        match numbers {
            Some((index, count)) if index <= count && count > 0 => Ok(Self { index: index % count, count }),
            _ => Err("expected I/N, with I from 1 to N or from 0 to N-1"),
        }
    }
}

impl Shard {
    /// Drops the runs of the other shards.
    pub(super) fn keep(self, runs: &mut Vec<Run>) {
        let jobs = jobs(runs).into_iter().skip(self.index).step_by(self.count);
        let models: HashSet<String> = jobs.map(|job| runs[job[0]].model.clone()).collect();
        runs.retain(|run| models.contains(&run.model));
    }
}
