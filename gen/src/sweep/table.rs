//! A sweep's results as tables and plots.

use super::grid::{Grid, NETWORK};
use super::run::Run;
use super::statistics::Sample;
use super::store::{Outcome, Record};
use super::words;
use crate::figures::{Axis, Figure, Plot, Point, Series, Style, csv};
use std::collections::BTreeMap;

/// Positive values that span this ratio get a logarithmic axis.
const LOG_RATIO: f64 = 10.0;

struct Measure {
    /// In CSV headers.
    name: &'static str,
    /// The axis's label and the stem of the plots' files, if it is plotted.
    plot: Option<(&'static str, &'static str)>,
    decimals: usize,
    /// Whether its plots show what guessing scores.
    has_chance: bool,
    of: fn(&Record) -> Option<f64>,
}

const MEASURES: [Measure; 9] = [
    Measure {
        name: "fixed_accuracy_percent",
        plot: Some(("Test accuracy, fixed point (%)", "accuracy")),
        decimals: 2,
        has_chance: true,
        of: |record| Some(100.0 * record.accuracy?.fixed),
    },
    Measure {
        name: "float_accuracy_percent",
        plot: None,
        decimals: 2,
        has_chance: true,
        of: |record| Some(100.0 * record.accuracy?.float),
    },
    Measure {
        name: "fixed_rmse",
        plot: Some(("Test RMSE, fixed point", "rmse")),
        decimals: 4,
        has_chance: false,
        of: |record| Some(record.regression.as_ref()?.fixed.rmse),
    },
    Measure {
        name: "float_rmse",
        plot: None,
        decimals: 4,
        has_chance: false,
        of: |record| Some(record.regression.as_ref()?.float.rmse),
    },
    Measure {
        name: "fixed_psnr_db",
        plot: Some(("Test PSNR, fixed point (dB)", "psnr")),
        decimals: 2,
        has_chance: false,
        of: |record| record.regression.as_ref()?.fixed.psnr_db,
    },
    Measure {
        name: "cycles_per_frame",
        plot: Some(("Frame period (clock cycles)", "cycles")),
        decimals: 0,
        has_chance: false,
        of: |record| Some(record.planned?.cycles_per_frame as f64),
    },
    Measure {
        name: "multipliers",
        plot: None,
        decimals: 0,
        has_chance: false,
        of: |record| Some(record.planned?.multipliers as f64),
    },
    Measure {
        name: "logic_cells",
        plot: Some(("Logic cells, estimated", "logic_cells")),
        decimals: 0,
        has_chance: false,
        of: |record| Some(record.planned?.resources?.logic_cells as f64),
    },
    Measure {
        name: "block_rams",
        plot: None,
        decimals: 0,
        has_chance: false,
        of: |record| Some(record.planned?.resources?.block_rams as f64),
    },
];

pub(super) struct Results<'a> {
    grid: &'a Grid,
    runs: &'a [Run],
    outcomes: &'a [Outcome],
    /// The records of each combination.
    records: Vec<Vec<&'a Record>>,
    /// Those that some run has.
    measures: Vec<&'static Measure>,
}

impl<'a> Results<'a> {
    pub fn new(grid: &'a Grid, runs: &'a [Run], outcomes: &'a [Outcome]) -> Self {
        let mut records = vec![Vec::new(); grid.points.len()];
        runs.iter().zip(outcomes).for_each(|(run, outcome)| records[run.point].extend(outcome));
        let is_known = |measure: &&Measure| outcomes.iter().flatten().any(|record| (measure.of)(record).is_some());
        Self { grid, runs, outcomes, records, measures: MEASURES.iter().filter(is_known).collect() }
    }

    /// The mean over the seeds, and the sample standard deviation if there are several.
    fn statistics(&self, point: usize, measure: &Measure) -> Option<(f64, Option<f64>)> {
        let sample = Sample::of(self.records[point].iter().filter_map(|record| (measure.of)(record)))?;
        Some((sample.mean, sample.deviation))
    }

    fn keys(&self) -> Vec<String> {
        self.grid.varied.iter().map(|varied| varied.key.clone()).collect()
    }

    /// A row for each combination, with the cells that `cells` makes of each measure's name and statistics.
    fn by_point(
        &self,
        headings: impl Fn(&Measure) -> Vec<String>,
        cells: impl Fn(&Measure, Option<f64>, Option<f64>) -> Vec<String>,
    ) -> Vec<Vec<String>> {
        let header =
            [self.keys(), vec!["runs".into()], self.measures.iter().flat_map(|measure| headings(measure)).collect()];
        let row = |point: usize| {
            let measured = self.measures.iter().flat_map(|measure| {
                let (mean, deviation) = self.statistics(point, measure).unzip();
                cells(measure, mean, deviation.flatten())
            });
            [self.grid.values(point), vec![self.records[point].len().to_string()], measured.collect()].concat()
        };
        [header.concat()].into_iter().chain((0..self.records.len()).map(row)).collect()
    }

    pub fn summary(&self) -> Vec<Vec<String>> {
        let cell = |&Measure { name, mut decimals, .. }: &Measure, mean: Option<f64>, deviation: Option<f64>| {
            if let Some(rmse) = mean.filter(|&mean| name.ends_with("rmse") && mean > 0.0) {
                decimals = (decimals as f64 - 1.0 - rmse.log10().floor()).max(0.0) as usize;
            }
            let spread = deviation.map(|deviation| format!(" ± {deviation:.decimals$}")).unwrap_or_default();
            vec![mean.map_or("-".into(), |mean| format!("{mean:.decimals$}{spread}"))]
        };
        self.by_point(|measure| vec![measure.name.replace("_percent", " (%)").replace('_', " ")], cell)
    }

    pub fn files(&self) -> Vec<(String, String)> {
        let headings = |measure: &Measure| ["mean", "sd"].map(|suffix| format!("{}_{suffix}", measure.name)).to_vec();
        let results = self.by_point(headings, |_, mean, deviation| vec![cell(mean), cell(deviation)]);
        let mut files = vec![("results.csv".into(), csv(results)), ("runs.csv".into(), csv(self.by_run()))];
        for (measure, (label, stem)) in self.measures.iter().filter_map(|measure| Some((measure, measure.plot?))) {
            let keys = self.grid.varied.iter().enumerate();
            for (key, varied) in keys.filter(|(_, varied)| varied.values.len() > 1 && varied.key != NETWORK) {
                let words =
                    varied.key.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
                let name = words.collect::<Vec<_>>().join("_");
                files.extend(self.plot(key, measure, label).files(&format!("{stem}_by_{name}")));
            }
        }
        files
    }

    fn by_run(&self) -> Vec<Vec<String>> {
        let names = self.measures.iter().map(|measure| measure.name.into()).collect();
        let rows = self.runs.iter().zip(self.outcomes).map(|(run, outcome)| {
            let values = self.measures.iter().map(|measure| cell(outcome.as_ref().ok().and_then(measure.of)));
            let seed = run.seed.map(|seed| seed.to_string()).unwrap_or_default();
            let failure = outcome.as_ref().err().cloned().unwrap_or_default();
            [self.grid.values(run.point), vec![seed], values.collect(), vec![failure]].concat()
        });
        [[self.keys(), vec!["seed".into()], names, vec!["failure".into()]].concat()].into_iter().chain(rows).collect()
    }

    /// A measure against one key, with a series for each combination of the others.
    fn plot(&self, key: usize, measure: &Measure, label: &str) -> Figure {
        let varied = &self.grid.varied;
        let (axis, places) = axis(&varied[key].key, &varied[key].values);
        let mut lines: BTreeMap<Vec<(usize, usize)>, Vec<Point>> = BTreeMap::new();
        for (point, values) in self.grid.points.iter().enumerate() {
            let others =
                values.iter().copied().enumerate().filter(|&(other, _)| other != key && varied[other].values.len() > 1);
            let found = self.statistics(point, measure).map(|(y, spread)| Point { x: places[values[key]], y, spread });
            lines.entry(others.collect()).or_default().extend(found);
        }
        let style = if axis.names.is_empty() { Style::LineAndMarkers } else { Style::Markers };
        let series = lines.into_iter().map(|(others, mut points)| {
            let setting =
                |&(other, value): &(usize, usize)| words::setting(&varied[other].key, &varied[other].values[value]);
            points.sort_by(|a, b| a.x.total_cmp(&b.x));
            Series { name: others.iter().map(setting).collect::<Vec<_>>().join(", "), style, points }
        });
        let chance = self.outcomes.iter().flatten().filter_map(|record| record.chance).reduce(f64::max);
        let chance = chance.filter(|_| measure.has_chance).map(|share| 100.0 * share);
        Plot { x: axis, y: Axis { chance, ..Axis::linear(label).with_bars(self.bars()) }, series: series.collect() }
            .figure()
    }

    /// What the plots' error bars are. Runs that failed leave some combinations with fewer seeds.
    fn bars(&self) -> String {
        let seeds = || self.records.iter().map(Vec::len).filter(|&seeds| seeds > 1);
        let (least, most) = (seeds().min().unwrap_or(1), seeds().max().unwrap_or(1));
        let count = if least == most { most.to_string() } else { format!("{least} to {most}") };
        format!("± one standard deviation about the mean of {count} seeds")
    }
}

/// A number for a CSV file.
pub(super) fn cell(value: Option<f64>) -> String {
    // A regression's error may be in any unit, however small.
    let steps = |value: f64| 10_f64.powi(4.max(3 - value.abs().max(1e-30).log10().floor() as i32));
    value.map(|value| ((value * steps(value)).round() / steps(value)).to_string()).unwrap_or_default()
}

/// The axis of a key, and the place of each value on it.
fn axis(key: &str, values: &[String]) -> (Axis, Vec<f64>) {
    let label = words::axis_label(key);
    let numbers: Option<Vec<f64>> =
        values.iter().map(|value| value.parse().ok().filter(|x: &f64| x.is_finite())).collect();
    let Some(numbers) = numbers else {
        let names = values.iter().map(|value| words::value(value)).collect();
        return (Axis::named(label, names), (0..values.len()).map(|place| place as f64).collect());
    };
    let (low, high) = numbers.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
    (Axis { log: low > 0.0 && high >= LOG_RATIO * low, ..Axis::linear(label) }, numbers)
}
