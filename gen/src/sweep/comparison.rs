//! The controls' results as tables and a figure.

use super::Tables;
use super::run::Run;
use super::statistics::Sample;
use super::store::Outcome;
use super::table::cell;
use crate::figures::{Intervals, csv};
use crate::report::cost;
use sw::sensor::Cost;

/// A row of the table.
pub(super) struct Control {
    pub name: String,
    pub is_spec: bool,
    /// `None` if the spec's device or layers cannot have it.
    pub cost: Option<Cost>,
}

pub(super) struct Comparison<'a> {
    pub controls: Vec<Control>,
    pub runs: &'a [Run],
    pub outcomes: &'a [Outcome],
}

impl Comparison<'_> {
    /// A control's fixed-point accuracy in percent at each seed, where the run succeeded.
    fn accuracies(&self, point: usize) -> impl Iterator<Item = Option<f64>> {
        let own = self.runs.iter().zip(self.outcomes).filter(move |(run, _)| run.point == point);
        own.map(|(_, outcome)| Some(100.0 * outcome.as_ref().ok()?.accuracy?.fixed))
    }

    /// A control's accuracy, and its gain over the spec's. A seed gives both the same scenes, so gains are paired.
    fn samples(&self, point: usize) -> [Option<Sample>; 2] {
        let spec = self.controls.iter().position(|control| control.is_spec).filter(|&spec| spec != point);
        let gains =
            |spec| self.accuracies(point).zip(self.accuracies(spec)).filter_map(|(own, spec)| Some(own? - spec?));
        [Sample::of(self.accuracies(point).flatten()), spec.and_then(|spec| Sample::of(gains(spec)))]
    }

    fn name(&self, point: usize) -> String {
        let Control { name, is_spec, .. } = &self.controls[point];
        if *is_spec { format!("{name} (the spec)") } else { name.clone() }
    }

    pub fn tables(&self) -> Tables {
        let files =
            [("controls.csv", self.csv()), ("controls_runs.csv", self.by_run()), ("controls.svg", self.figure())];
        (self.summary(), files.map(|(name, text)| (name.into(), text)).into())
    }

    fn summary(&self) -> Vec<Vec<String>> {
        let header = ["Control", "Seeds", "Accuracy (%)", "Against the spec"].into_iter().chain(cost::HEADINGS);
        let row = |(point, control): (usize, &Control)| {
            let [accuracy, gain] = self.samples(point);
            let margin = |sample: Sample| sample.margin().map(|margin| format!(" ± {margin:.2}")).unwrap_or_default();
            let measured = [
                self.name(point),
                accuracy.map_or(0, |sample| sample.count).to_string(),
                accuracy.map_or("-".into(), |sample| format!("{:.2}{}", sample.mean, margin(sample))),
                gain.map_or("-".into(), |sample| format!("{:+.2}{}", sample.mean, margin(sample))),
            ];
            measured.into_iter().chain(control.cost.as_ref().map_or(["-"; 4].map(String::from), cost::cells)).collect()
        };
        [header.map(String::from).collect()].into_iter().chain(self.controls.iter().enumerate().map(row)).collect()
    }

    fn csv(&self) -> String {
        let header = "control is_spec seeds accuracy_percent_mean accuracy_percent_sd accuracy_percent_ci95 \
                      gain_points_mean gain_points_sd gain_points_ci95 adc_conversions bits_read_out analogue_macs \
                      digital_macs estimated_adc_nj estimated_readout_nj estimated_network_nj estimated_energy_nj";
        let row = |(point, Control { name, is_spec, cost }): (usize, &Control)| {
            let samples = self.samples(point);
            let seeds = samples[0].map_or(0, |sample| sample.count);
            let statistics = |it: Sample| [Some(it.mean), it.deviation, it.margin()];
            let measured = samples.into_iter().flat_map(|sample| sample.map(statistics).unwrap_or_default());
            let counts = cost.map(|it| [it.adc_conversions, it.bits_read_out, it.analogue_macs, it.digital_macs]);
            let energies = cost.map(|it| {
                [it.estimated_adc_nj, it.estimated_readout_nj, it.estimated_network_nj, it.estimated_energy_nj]
            });
            let costs = [counts.map(|counts| counts.map(|count| count as f64)), energies];
            let costs = costs.into_iter().flat_map(|four| four.map_or([None; 4], |four| four.map(Some)));
            [name.clone(), is_spec.to_string(), seeds.to_string()]
                .into_iter()
                .chain(measured.chain(costs).map(cell))
                .collect()
        };
        csv([header.split(' ').map(String::from).collect()]
            .into_iter()
            .chain(self.controls.iter().enumerate().map(row)))
    }

    fn by_run(&self) -> String {
        let header = ["control", "seed", "fixed_accuracy_percent", "float_accuracy_percent", "failure"];
        let row = |(run, outcome): (&Run, &Outcome)| {
            let accuracy = outcome.as_ref().ok().and_then(|record| record.accuracy);
            vec![
                self.controls[run.point].name.clone(),
                run.seed.unwrap_or_default().to_string(),
                cell(accuracy.map(|accuracy| 100.0 * accuracy.fixed)),
                cell(accuracy.map(|accuracy| 100.0 * accuracy.float)),
                outcome.as_ref().err().cloned().unwrap_or_default(),
            ]
        };
        csv([header.map(String::from).into()].into_iter().chain(self.runs.iter().zip(self.outcomes).map(row)))
    }

    fn figure(&self) -> String {
        let row = |point| {
            let sample = self.samples(point)[0]?;
            let percent = [0.0, -1.0, 1.0].map(|side| sample.mean + side * sample.margin().unwrap_or(0.0));
            Some((format!("{} (n = {})", self.name(point), sample.count), percent))
        };
        let chance = self.outcomes.iter().flatten().filter_map(|record| record.chance).fold(0.0, f64::max);
        let chart = Intervals {
            title: "Accuracy of each control",
            labels: ["Test accuracy, fixed point (%)", "Sensor"],
            bars: "95% confidence interval of the mean of n seeds",
            chance: 100.0 * chance,
            rows: (0..self.controls.len()).filter_map(row).collect(),
        };
        chart.svg()
    }
}
