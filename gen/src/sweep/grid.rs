//! The runs that a sweep asks for.

use super::run::{MAX_RUNS, Run, SEED, seeded};
use crate::error::{Error, Result};
use crate::model::Sensing;
use crate::spec::{Document, Network, Spec};
use rayon::prelude::*;
use std::collections::HashSet;
use std::str::FromStr;

const NOMINAL_DECAY: &str = "sensor.nominal_decay_ms";
/// Stands among the keys where a sweep has both ways to meet its test conditions.
pub(super) const NETWORK: &str = "network";
const WAYS: [&str; 2] = ["trained once", "retrained"];
/// The sensor's keys that are settled when it is designed and programmed.
const DESIGN: [&str; 11] = [
    "kernel",
    "kernel_size",
    "maps",
    "stride",
    "levels",
    "mirror_levels",
    "device_pairs",
    "adc_bits",
    "frame_difference",
    "stacked_frames",
    "energy",
];

/// A key of the spec and its values as YAML, from `KEY=A,B,C`.
#[derive(Clone, Debug, PartialEq)]
pub struct Varied {
    pub key: String,
    pub values: Vec<String>,
}

impl FromStr for Varied {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (key, list) = text.split_once('=').ok_or("expected KEY=A,B,C")?;
        // A comma within brackets or quotes belongs to its value.
        let (mut depth, mut quote) = (0, None);
        let separates = |letter: char| {
            match (quote, letter) {
                (Some(opening), _) if letter == opening => quote = None,
                (None, '"' | '\'') => quote = Some(letter),
                (None, '[' | '{') => depth += 1,
                (None, ']' | '}') => depth -= 1,
                _ => {}
            }
            letter == ',' && depth == 0 && quote.is_none()
        };
        let values: Vec<String> = list.split(separates).map(|value| value.trim().into()).collect();
        if values.iter().any(String::is_empty) {
            return Err("a value is empty; `null` stands for a key's default".into());
        }
        if values.iter().collect::<HashSet<_>>().len() < values.len() {
            return Err("a value is given twice".into());
        }
        Ok(Self { key: key.trim().into(), values })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sweep {
    /// A network is trained for each combination of these.
    pub varied: Vec<Varied>,
    /// Each network is then tested at each combination of these.
    pub tested: Vec<Varied>,
    /// Whether networks are also trained at each combination of `tested`.
    pub retrain: bool,
}

pub(super) struct Grid {
    /// The varied keys, the tested ones, and [`NETWORK`] if there is retraining.
    pub varied: Vec<Varied>,
    /// For each combination, the index of each key's value. The last key varies fastest.
    pub points: Vec<Vec<usize>>,
    /// The decay time that all scenes are timed for, if the keys would otherwise change their speed.
    pub nominal_decay_ms: Option<f32>,
}

impl Sweep {
    /// Checks every combination before any is run.
    pub(super) fn grid(&self, document: &Document, seeds: usize) -> Result<(Grid, Vec<Run>)> {
        let ways = self.retrain.then(|| Varied { key: NETWORK.into(), values: WAYS.map(String::from).into() });
        let varied: Vec<Varied> = self.varied.iter().chain(&self.tested).cloned().chain(ways).collect();
        if varied.iter().map(|varied| &varied.key).collect::<HashSet<_>>().len() < varied.len() {
            return Err(Error::input("a key is set twice").help("list all its values at once: --set KEY=A,B,C"));
        }
        self.tested.iter().try_for_each(|tested| check_condition(&tested.key))?;
        let has = |key: &str| varied.iter().any(|varied| varied.key == key);
        let seeds = if has(SEED) { 1 } else { seeds };
        if varied.iter().fold(seeds, |runs, varied| runs.saturating_mul(varied.values.len())) > MAX_RUNS {
            return Err(Error::input(format!("a sweep may have at most {MAX_RUNS} runs")));
        }
        let points = varied.iter().fold(vec![Vec::new()], |points: Vec<Vec<usize>>, varied| {
            let extend = |point: Vec<usize>| (0..varied.values.len()).map(move |value| [&point[..], &[value]].concat());
            points.into_iter().flat_map(extend).collect()
        });
        let is_software = |key: &str| matches!(key.split('.').next(), Some("sensor" | "data" | "training"));
        let plans = !self.varied.iter().all(|varied| is_software(&varied.key));
        let nominal_ms = self.nominal_ms(document).filter(|_| !has(NOMINAL_DECAY));
        let (mut grid, mut runs) = (Grid { varied, points, nominal_decay_ms: None }, Vec::new());
        for point in 0..grid.points.len() {
            let values = grid.values(point);
            let mut with = |keys: &[Varied], values: &[String], from: &Document| -> Result<Document> {
                let mut document = from.clone();
                keys.iter().zip(values).try_for_each(|(varied, value)| document.set(&varied.key, value))?;
                let sensor = Sensing::sensor(&document.spec()?).filter(|sensor| sensor.nominal_decay_ms.is_none());
                if let Some((ms, _)) = nominal_ms.zip(sensor).filter(|(ms, sensor)| *ms != sensor.nominal_ms()) {
                    document.put(NOMINAL_DECAY, ms)?;
                    grid.nominal_decay_ms = Some(ms);
                }
                Ok(document)
            };
            let nominal = with(&self.varied, &values, document)?;
            let changed = with(&self.tested, &values[self.varied.len()..], &nominal)?;
            let is_retrained = self.retrain && values.last().is_some_and(|way| way == WAYS[1]);
            let (trained, tested) = if is_retrained { (&changed, None) } else { (&nominal, Some(&changed)) };
            let tested = tested.filter(|_| !self.tested.is_empty()).map(|tested| seeded(tested, seeds)).transpose()?;
            let mut tested = tested.into_iter().flatten();
            let settings = grid.varied.iter().zip(&values).map(|(varied, value)| format!("{}={value}", varied.key));
            let settings: Vec<String> = settings.collect();
            for spec in seeded(trained, seeds)? {
                let tested = tested.next();
                tested.iter().try_for_each(|tested| check_testable(&spec, tested))?;
                runs.push((point, settings.clone(), spec, tested));
            }
        }
        let run = |(point, settings, spec, tested)| Run::new(point, settings, spec, tested, plans);
        Ok((grid, runs.into_par_iter().map(run).collect()))
    }

    /// The decay time that the spec's own scenes are timed for. A key with one value counts as part of the spec.
    fn nominal_ms(&self, document: &Document) -> Option<f32> {
        let mut document = document.clone();
        for Varied { key, values } in self.varied.iter().filter(|varied| varied.values.len() == 1) {
            document.set(key, &values[0]).ok()?;
        }
        Some(Sensing::sensor(&document.spec().ok()?)?.nominal_ms())
    }
}

/// Refuses a key that cannot change once the network is trained.
fn check_condition(key: &str) -> Result<()> {
    let can_change = match key.split(['.', '[']).collect::<Vec<_>>()[..] {
        ["sensor", key, ..] => !DESIGN.contains(&key),
        ["data", "motion", key, ..] => key != "train",
        ["data", key] => ["test", "test_labels"].contains(&key),
        _ => false,
    };
    if can_change {
        return Ok(());
    }
    Err(Error::input(format!("--test-at {key}: this cannot change once the network is trained")).help(
        "--set trains a network for each value; --test-at takes the device's and the scene's keys, and data.test",
    ))
}

fn check_testable(trained: &Spec, tested: &Spec) -> Result<()> {
    let test_file = |spec: &Spec| spec.data.as_ref().is_some_and(|data| data.test.is_some());
    let cause = if !matches!(trained.network, Network::Layers(_)) {
        "it needs a spec with `layers`; for a trained model, use --set"
    } else if Sensing::sensor(trained).is_none() && Sensing::sensor(tested).is_some() {
        "the spec has no `sensor:` section to change"
    } else if test_file(trained) && !test_file(tested) {
        "the test set must stay a file of its own, apart from the training frames"
    } else {
        return Ok(());
    };
    Err(Error::input(format!("--test-at: {cause}")))
}

impl Grid {
    pub fn values(&self, point: usize) -> Vec<String> {
        self.varied.iter().zip(&self.points[point]).map(|(varied, &value)| varied.values[value].clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::run::{Shard, jobs};

    #[test]
    fn scenes_keep_the_speed_of_the_spec_with_its_single_values() {
        let timed_for = |keys: &[&str]| {
            let sweep = Sweep { varied: keys.iter().map(|key| key.parse().unwrap()).collect(), ..Sweep::default() };
            let (_, runs) = sweep.grid(&Document::example(), 1).unwrap();
            Vec::from_iter(runs.iter().map(|run| Sensing::sensor(&run.spec).unwrap().nominal_ms()))
        };
        assert_eq!(timed_for(&["sensor.decay_ms=5,9000"]), [50.0, 50.0]);
        assert_eq!(timed_for(&["sensor.decay_ms=9000", "sensor.variation=0,0.1"]), [9000.0, 9000.0]);
        assert_eq!(timed_for(&["sensor.decay_ms=5,9000", "sensor.nominal_decay_ms=null"]), [5.0, 9000.0]);
    }

    #[test]
    fn values_split_at_commas_outside_brackets_and_quotes() {
        let varied: Varied = "sensor.kernel=none, [[1,-1],[1,-1]],'a,]b',{x: 1, y: 2}".parse().unwrap();
        assert_eq!(varied.values, ["none", "[[1,-1],[1,-1]]", "'a,]b'", "{x: 1, y: 2}"]);
        assert!(["key", "key=", "key=1,,2", "key=1,1"].iter().all(|text| text.parse::<Varied>().is_err()));
    }

    #[test]
    fn shards_from_0_or_from_1_cover_every_run_once() {
        let varied = vec!["sensor.decay_ms=1,2,3,4,5".parse().unwrap(), "hardware.multipliers=20,30".parse().unwrap()];
        let sweep = Sweep { varied, ..Sweep::default() };
        let ids = |shard: &str| {
            let (_, mut runs) = sweep.grid(&Document::example(), 2).unwrap();
            shard.parse::<Shard>().unwrap().keep(&mut runs);
            assert!(jobs(&runs).iter().all(|job| job.len() == 2));
            runs.into_iter().map(|run| run.id)
        };
        for shards in [["0/3", "1/3", "2/3"], ["1/3", "2/3", "3/3"]] {
            let found: Vec<String> = shards.into_iter().flat_map(ids).collect();
            assert_eq!((found.len(), found.iter().collect::<HashSet<_>>().len()), (20, 20));
        }
    }
}
