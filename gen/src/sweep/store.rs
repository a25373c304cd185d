//! Doing a sweep's runs, and keeping their results.

use super::run::{Run, jobs};
use crate::error::{At, Error, Result};
use crate::hardware;
use crate::model::{self, Accuracy, Regression, Scored, Sensing};
use crate::progress::{Progress, Silent};
use crate::spec::Network;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const FORMAT: u32 = 1;
const RUNS: &str = "runs";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    /// For people who open the file.
    settings: String,
    pub accuracy: Option<Accuracy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub regression: Option<Regression>,
    /// The share of the test set's commonest class. Records of release 0.1.0 have none.
    pub chance: Option<f64>,
    pub planned: Option<Planned>,
    /// How fast its clips were played, if the spec does not say.
    pub clip_timing: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Planned {
    pub cycles_per_frame: usize,
    pub multipliers: usize,
    /// An estimate. Records of releases up to 0.2.0 have none.
    pub resources: Option<hw::cost::Resources>,
}

/// A run's record, or why it has none. A run that failed is tried again next time.
pub(super) type Outcome = std::result::Result<Record, String>;

pub(super) struct Store {
    own: PathBuf,
    merged: Vec<PathBuf>,
}

impl Store {
    pub fn open(root: &Path, merged: &[PathBuf]) -> Result<Self> {
        let merged: Vec<PathBuf> = merged.iter().map(|folder| folder.join(RUNS)).collect();
        merged.iter().try_for_each(|folder| fs::read_dir(folder).at(folder).map(drop))?;
        fs::create_dir_all(root.join(RUNS)).at(root)?;
        Ok(Self { own: root.join(RUNS), merged })
    }

    /// The outcome of each run, and how many were found and not done.
    pub fn complete(&self, runs: &[Run], progress: &dyn Progress) -> Result<(Vec<Outcome>, usize)> {
        let found: Vec<Option<Outcome>> = runs.iter().map(|run| self.find(run).map(Ok)).collect();
        let reused = found.iter().flatten().count();
        let mut jobs = jobs(runs);
        jobs.retain(|job| job.iter().any(|&run| found[run].is_none()));
        progress.start("Training", jobs.len());

        // Whole runs side by side use the cores better than one run does. Each has its own pool, since in a shared
        // one a waiting thread would start yet another run, and memory would have no bound.
        let (threads, total) = (rayon::current_num_threads(), jobs.len());
        let workers = threads.min(total);
        let (queue, finished) = (Mutex::new(jobs.into_iter()), Mutex::new((0, found)));
        let next = || queue.lock().expect("the queue does not panic").next();
        let work = |worker: usize| -> Result<()> {
            let pool = rayon::ThreadPoolBuilder::new().num_threads((threads + worker) / workers).build();
            let pool = pool.map_err(Error::failed)?;
            while let Some(job) = next() {
                let outcomes = pool.install(|| self.perform(runs, &job))?;
                let (count, all) = &mut *finished.lock().expect("progress does not panic");
                job.iter().zip(outcomes).for_each(|(&run, outcome)| all[run] = Some(outcome));
                *count += 1;
                progress.advance(*count, &format!("{count} of {total} models"));
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..workers).map(|worker| scope.spawn(move || work(worker))).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("a run does not panic"))
        })?;
        let (_, outcomes) = finished.into_inner().expect("progress does not panic");
        Ok((outcomes.into_iter().flatten().collect(), reused))
    }

    fn find(&self, run: &Run) -> Option<Record> {
        [&self.own].into_iter().chain(&self.merged).find_map(|folder| {
            let record: Record =
                serde_json::from_slice(&fs::read(folder.join(&run.id).with_extension("json")).ok()?).ok()?;
            (record.format == FORMAT).then_some(record)
        })
    }

    /// Trains one model, and records each of its runs.
    fn perform(&self, runs: &[Run], job: &[usize]) -> Result<Vec<Outcome>> {
        let first = &runs[job[0]];
        let checkpoint = self.own.join(&first.model).with_extension("checkpoint");
        let scored = match model::make(&first.spec, Some(&checkpoint), &Silent) {
            Err(error) if error.status() != 2 => return Err(error),
            scored => scored.map_err(|error| error.to_string()),
        };
        let mut outcomes = Vec::new();
        for run in job.iter().map(|&run| &runs[run]) {
            let outcome = scored
                .as_ref()
                .map_err(String::clone)
                .and_then(|scored| record(run, scored).map_err(|error| error.to_string()));
            outcome.iter().try_for_each(|record| self.save(run, record))?;
            outcomes.push(outcome);
        }
        fs::remove_file(checkpoint).ok();
        Ok(outcomes)
    }

    /// A file that is cut short does not parse, so its run is done again.
    fn save(&self, run: &Run, record: &Record) -> Result<()> {
        let path = self.own.join(&run.id).with_extension("json");
        fs::write(&path, serde_json::to_vec(record).expect("a record is plain data")).at(&path)
    }
}

fn record(run: &Run, scored: &Scored) -> Result<Record> {
    let plan = run.plans.then(|| hardware::plan(&run.spec.name, &scored.fixed, &run.spec.hardware)).transpose()?;
    let planned = plan.map(|(plan, _)| Planned {
        cycles_per_frame: plan.cycles_per_frame,
        multipliers: plan.multipliers,
        resources: Some(plan.resources),
    });
    let mut regression = scored.summary.regression.clone();
    let (accuracy, chance) = match run.tested.as_ref().map(|tested| (tested, &tested.network)) {
        Some((tested, Network::Layers(layers))) => {
            let test = Sensing::test_set(tested, layers, scored.sensor.as_ref())?;
            regression = regression.and_then(|own| own.on(&scored.float, &scored.fixed, &test));
            (Accuracy::measure(&scored.float, &scored.fixed, &test), test.commonest_share())
        }
        _ => (scored.summary.accuracy, scored.test.commonest_share()),
    };
    let clip_timing = scored.sensor.as_ref().and_then(|sensor| sensor.clip_timing());
    Ok(Record {
        format: FORMAT,
        settings: run.label.clone(),
        accuracy,
        regression,
        chance: accuracy.and(Some(chance)),
        planned,
        clip_timing,
    })
}
