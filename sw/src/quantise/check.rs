//! Whether a fixed-point model gives the float model's answers.

use super::calibrate::{Calibration, EMPTY, Frames, first_sums, moments, picks, union};
use super::fuse::{Stage, Step};
use super::output::{Meaning, least_deviation};
use crate::data::Dataset;
use crate::graph::{Graph, part};
use crate::{fixed, float, infer};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

const ACCURACY_LOSS: f64 = 0.01;
const CHANGED_PREDICTIONS: f64 = 0.03;
/// The share of one class's frames that may be lost.
const CLASS_LOSS: f64 = 0.05;
/// There are many classes, so each is allowed this many standard errors. Accuracy is allowed one.
const CLASS_NOISE: f64 = 1.5;
/// An output's RMS error, as a share of its channel's deviation.
const OUTPUT_ERROR: f64 = 0.05;
/// With targets, it is also held to this share of the float model's own RMS error, which lets that grow by 3%; but
/// the limit is never under [`LEAST_OUTPUT_ERROR`].
const ADDED_ERROR: f64 = 0.25;
const LEAST_OUTPUT_ERROR: f64 = 0.01;
/// Widths grow until outputs are within this share of their limit, which leaves room for frames that were not seen.
const OUTPUT_MARGIN: f64 = 0.8;
/// A value is rare if it lies this many deviations from its channel's mean.
const RARE: f64 = 6.0;
/// A deviation means nothing with fewer values than this.
const FEWEST_VALUES: usize = 8;
/// Of the calibration frames, the check takes its sample, and up to this many of each class, of the far ones and of
/// the extreme ones.
const EXTRA_FRAMES: usize = 64;
/// Frames are taken for as long as their inputs and outputs have this many values.
const MOST_VALUES: usize = 1 << 25;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The share of the frames that is lost.
    Accuracy,
    /// The share of the predictions that change.
    Predictions,
    /// The share of this class's frames that is lost.
    Class(String),
    /// This channel's RMS error, as a share of its deviation.
    Output(usize),
    /// The error of this channel's rare values, as a share of their distance from its mean.
    RareValues(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// The output's name, if there are several.
    #[serde(default)]
    pub output: Option<String>,
    pub measure: Measure,
    pub found: f64,
    /// With any allowance for sampling noise.
    pub limit: f64,
    /// Whether it was measured on the test frames alone, and not with calibration frames.
    pub held_out: bool,
}

/// For each kind of measure, the finding that is nearest to its limit or farthest past it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub findings: Vec<Finding>,
}

impl Finding {
    fn new(measure: Measure, found: f64, limit: f64, held_out: bool) -> Self {
        Self { output: None, measure, found, limit, held_out }
    }

    pub fn holds(&self) -> bool {
        self.found <= self.limit + 1e-9
    }

    /// Above 1 if widths should grow.
    pub fn severity(&self) -> f64 {
        let is_output = matches!(self.measure, Measure::Output(_) | Measure::RareValues(_));
        self.found / (self.limit + 1e-9) / if is_output { OUTPUT_MARGIN } else { 1.0 }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [found, limit] = [self.found.max(0.0), self.limit].map(|share| 100.0 * share);
        self.output.iter().try_for_each(|name| write!(f, "in `{name}`, "))?;
        match &self.measure {
            Measure::Accuracy => write!(f, "accuracy falls by {found:.1} points (limit {limit:.1})"),
            Measure::Predictions => write!(f, "{found:.1}% of the predictions change (limit {limit:.0}%)"),
            Measure::Class(name) => write!(f, "class `{name}` loses {found:.0}% of its frames (limit {limit:.0}%)"),
            Measure::Output(at) => write!(
                f,
                "output {at} is off by {found:.1}% of its deviation (limit {}%)",
                (10.0 * limit).round() / 10.0
            ),
            Measure::RareValues(at) => {
                write!(f, "output {at}'s rare values are off by {found:.1}% (limit {limit:.0}%)")
            }
        }
    }
}

impl Check {
    pub fn holds(&self) -> bool {
        self.findings.iter().all(Finding::holds)
    }

    /// The finding that is farthest past its limit, or else nearest to it.
    pub fn worst(&self) -> Option<&Finding> {
        let rank = |finding: &Finding| (!finding.holds(), finding.severity());
        self.findings.iter().reduce(|worst, other| if rank(other) > rank(worst) { other } else { worst })
    }

    pub(super) fn severity(&self) -> f64 {
        self.findings.iter().map(Finding::severity).fold(0.0, f64::max)
    }

    /// Whether it holds on the usual frames, whatever becomes of the rare ones.
    pub(super) fn holds_on_usual_frames(&self) -> bool {
        self.findings.iter().all(|it| it.holds() || matches!(it.measure, Measure::Class(_) | Measure::RareValues(_)))
    }

    fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings.into_iter().reduce(|a, b| if b.severity() > a.severity() { b } else { a }));
    }
}

/// Frames, and what the float model gives for them.
pub struct Trial {
    data: Dataset,
    /// By output.
    expected: Vec<Vec<f32>>,
    /// By frame: whether it is far out.
    far: Vec<bool>,
    held_out: bool,
    /// How many of the first frames were drawn at random. The others were picked for being rare.
    drawn: usize,
}

/// What float and fixed point give at one output in a trial.
struct Outcome<'a> {
    trial: &'a Trial,
    expected: &'a [f32],
    found: Vec<f32>,
}

/// One prediction: its class, and whether float and fixed point name it.
struct Vote {
    class: usize,
    labelled: bool,
    float: bool,
    fixed: bool,
    held_out: bool,
    drawn: bool,
}

pub struct Checker {
    trials: Vec<Trial>,
    outputs: Vec<OutputChecker>,
}

struct OutputChecker {
    meaning: Meaning,
    channels: usize,
    /// By channel: the mean of the usual frames' outputs, and the deviation that errors are held against.
    moments: Vec<(f64, f64)>,
    /// The least that a channel's deviation counts as.
    floors: Vec<f64>,
    /// By channel: the limit of its error.
    limits: Vec<f64>,
    probabilities: bool,
    /// Whether each value is itself a prediction: the index of a class.
    indices: bool,
}

/// Output frames, as the values of each output.
fn by_output<Op>(graph: &Graph<Op>, frames: &[f32]) -> Vec<Vec<f32>> {
    graph.output_spans().iter().map(|span| part(frames, graph.output_frame().elements(), span)).collect()
}

impl Trial {
    fn new(calibration: &Calibration, data: Dataset, held_out: bool, drawn: usize) -> Self {
        let (model, network) = (calibration.model, infer::Float::new(calibration.model));
        // Only the first few layers tell whether a frame is far out.
        let (watched, mut head) = (first_sums(model), crate::float::Model::with_inputs(model.inputs.clone()));
        let is_needed = |(tensor, _): &(_, _)| watched.iter().any(|last| tensor <= last);
        head.nodes = model.layers().take_while(is_needed).map(|(_, node)| node.clone()).collect();
        let peaks = infer::Float::new(&head).survey(&data, &watched).peaks;
        let is_far = |frame| calibration.frames.as_ref().is_some_and(|frames| frames.excess(&peaks, frame) > 1.0);
        let far = (0..data.frames()).map(is_far).collect();
        Self { expected: by_output(model, &network.outputs(&data)), data, far, held_out, drawn }
    }

    /// The float model's RMS error in each channel of an output, if the frames have targets.
    fn own_errors(&self, port: usize) -> Option<Vec<f64>> {
        let (targets, mut errors) = (self.data.targets.as_ref()?, vec![0.0; self.expected[port].len()]);
        targets.values.read(0, &mut errors);
        errors.iter_mut().zip(&self.expected[port]).for_each(|(target, output)| *target -= output);
        Some(
            moments(&errors, targets.shape.channels)
                .into_iter()
                .map(|(bias, deviation)| bias.hypot(deviation))
                .collect(),
        )
    }

    /// The places in one output's `values` of the frames that were drawn at random, and are not far out.
    fn usual(&self, values: &[f32]) -> impl Iterator<Item = usize> {
        let size = values.len() / self.far.len();
        (0..self.drawn).filter(|&frame| !self.far[frame]).flat_map(move |frame| frame * size..(frame + 1) * size)
    }
}

/// The calibration frames to check on: first the sample, then the rare ones.
fn calibration_trial(calibration: &Calibration, data: &Dataset, most: usize) -> Trial {
    let Frames { sample, far, extreme, .. } = calibration.frames.clone().unwrap_or_default();
    let mut rare: Vec<usize> =
        [far, extreme].into_iter().flat_map(|frames| frames.into_iter().take(EXTRA_FRAMES)).collect();
    let outputs = calibration.model.output_frame().elements();
    let predicted = || infer::predictions(&infer::Float::new(calibration.model).outputs(data), outputs);
    let by_frame = calibration.meanings == [Meaning::Scores { classes: outputs }];
    let classes = data.labels.clone().or_else(|| by_frame.then(predicted)).unwrap_or_default();
    let mut counts = vec![0; classes.iter().max().map_or(0, |&last| last as usize + 1)];
    let sample = &sample[..sample.len().min(most)];
    let mut taken = BTreeSet::from_iter(sample.iter().copied());
    sample.iter().filter_map(|&frame| classes.get(frame)).for_each(|&class| counts[class as usize] += 1);
    for (frame, &class) in classes.iter().enumerate().filter(|(frame, _)| !taken.contains(frame)) {
        counts[class as usize] += 1;
        rare.extend((counts[class as usize] <= EXTRA_FRAMES).then_some(frame));
    }
    let rare = rare.into_iter().filter(|&frame| taken.insert(frame)).take(most);
    let frames: Vec<usize> = sample.iter().copied().chain(rare).collect();
    Trial::new(calibration, data.select(&frames), false, sample.len())
}

impl Checker {
    /// `data` holds the frames of `calibration`, and `test` others. At most `most` of each kind are taken.
    pub fn new(calibration: &Calibration, data: Option<&Dataset>, test: Option<&Dataset>, most: usize) -> Self {
        let model = calibration.model;
        let most = most.min(MOST_VALUES / (model.frame().elements() + model.output_frame().elements())).max(2);
        let test = test.map(|test| test.select(&picks(test.frames(), most))).filter(|test| test.frames() > 0);
        let held_out = test.map(|test| {
            let frames = test.frames();
            Trial::new(calibration, test, true, frames)
        });
        let trials: Vec<Trial> =
            held_out.into_iter().chain(data.map(|data| calibration_trial(calibration, data, most))).collect();
        let outputs = (0..model.outputs.len()).map(|port| OutputChecker::new(calibration, port, &trials)).collect();
        Self { trials, outputs }
    }

    /// What `judge` finds at each output.
    fn findings(&self, model: &fixed::Model, judge: fn(&OutputChecker, &mut Check, &[Outcome])) -> Vec<Finding> {
        let network = infer::Fixed::new(model);
        let mut found: Vec<_> =
            self.trials.iter().map(|it| by_output(&model.graph, &network.reals(&it.data))).collect();
        let of_output = |(port, checker): (usize, &OutputChecker)| {
            let outcomes = self.trials.iter().zip(&mut found).map(|(trial, found)| Outcome {
                trial,
                expected: &trial.expected[port],
                found: std::mem::take(&mut found[port]),
            });
            let mut check = Check::default();
            judge(checker, &mut check, &Vec::from_iter(outcomes));
            let output = (self.outputs.len() > 1).then(|| model.graph.outputs[port].name.clone());
            check.findings.into_iter().map(move |finding| Finding { output: output.clone(), ..finding })
        };
        self.outputs.iter().enumerate().flat_map(of_output).collect()
    }

    /// No findings if there are too few frames to tell.
    pub fn check(&self, model: &fixed::Model) -> Check {
        Check { findings: self.findings(model, OutputChecker::check) }
    }

    /// A smooth measure of the error, in proportion to its variance.
    pub fn distance(&self, model: &fixed::Model) -> f64 {
        self.findings(model, OutputChecker::check_values).iter().map(|finding| finding.found.powi(2)).sum()
    }
}

impl OutputChecker {
    fn new(calibration: &Calibration, port: usize, trials: &[Trial]) -> Self {
        let (stages, tensor) = (&calibration.stages, calibration.stages.graph.outputs[port].tensor);
        let values = trials.iter().map(|trial| (trial, &trial.expected[port]));
        let usual: Vec<f32> = values.flat_map(|(trial, values)| trial.usual(values).map(|at| values[at])).collect();
        let output = stages.graph.shape(tensor);
        let mut moments = moments(&usual, output.channels);
        // An output that other layers read too is a copy of the stage that computes it.
        let source = stages.graph.node(tensor).filter(|node| node.op.is_affine() && node.op.is_unscaled());
        let source = source.map_or(tensor, |copy| copy.inputs[0]);
        let tails: Vec<&[Step]> = stages.source_tails(source).collect();
        let is_index = |it: &Stage| matches!(*it.head, float::Op::ArgMax(_)) && it.is_unscaled() && it.tail.is_empty();
        let indices = !tails.is_empty() && stages.sources(source).all(is_index);
        let probabilities = !tails.is_empty() && tails.iter().all(|tail| least_deviation(tail, [0.0; 2]) > 0.0);
        let mut deviations: Vec<f64> = moments.iter().map(|it| it.1).filter(|&deviation| deviation > 0.0).collect();
        deviations.sort_by(f64::total_cmp);
        let floor = |(channel, &(mean, deviation)): (usize, &(f64, f64))| {
            let values = || usual.iter().skip(channel).step_by(output.channels);
            let range = values().fold(EMPTY, |range, &x| union(range, [x; 2]));
            let least = tails.iter().map(|tail| least_deviation(tail, range)).fold(0.0, f64::max);
            // A channel that hardly ever moves has no deviation of its own to be held against.
            let is_still = deviation == 0.0 || 10 * values().filter(|&&x| x != 0.0).count() < values().len();
            let typical = deviations.get(deviations.len() / 2).copied().unwrap_or(1.0);
            match (least > 0.0, is_still) {
                (true, _) => least,
                (_, true) => 0.01 * typical.max(mean.abs()),
                _ => 1e-5 * mean.abs(),
            }
        };
        let floors: Vec<f64> = moments.iter().enumerate().map(floor).collect();
        moments.iter_mut().zip(&floors).for_each(|(moments, &floor)| moments.1 = moments.1.max(floor));
        let limits = match trials.first().and_then(|trial| trial.own_errors(port)) {
            Some(errors) => Vec::from_iter(errors.iter().zip(&moments).map(|(error, (_, deviation))| {
                (ADDED_ERROR * error / deviation.max(f64::MIN_POSITIVE)).clamp(LEAST_OUTPUT_ERROR, OUTPUT_ERROR)
            })),
            None => vec![OUTPUT_ERROR; output.channels],
        };
        Self {
            meaning: calibration.meanings[port],
            channels: output.channels,
            moments,
            floors,
            limits,
            probabilities,
            indices,
        }
    }

    fn check(&self, check: &mut Check, outcomes: &[Outcome]) {
        let is_labelled = outcomes.iter().any(|outcome| outcome.trial.data.labels.is_some());
        let alarm = (is_labelled && self.probabilities).then_some(1);
        let classes = if let Meaning::Scores { classes } = self.meaning { Some(classes) } else { alarm };
        if classes.is_some() || self.indices {
            let classes = classes.filter(|_| !self.indices);
            let votes: Vec<Vote> = outcomes.iter().flat_map(|outcome| outcome.votes(classes)).collect();
            let names = outcomes.iter().map(|outcome| &outcome.trial.data.classes).find(|names| !names.is_empty());
            check_classes(check, &votes, names.map_or(&[], |names| names));
        }
        if self.meaning == Meaning::Values && !self.indices {
            self.check_values(check, outcomes);
        }
    }

    fn check_values(&self, check: &mut Check, outcomes: &[Outcome]) {
        let by_channel = |measure: fn(usize) -> Measure, held_out, sums: Vec<[f64; 2]>| {
            let shares = sums.into_iter().enumerate().filter(|(_, [_, signal])| *signal > 0.0);
            shares.map(move |(channel, [noise, signal])| {
                let limit =
                    if matches!(measure(channel), Measure::Output(_)) { self.limits[channel] } else { OUTPUT_ERROR };
                Finding::new(measure(channel), (noise / signal).sqrt(), limit, held_out)
            })
        };
        let (mut usual, mut rare) = (Vec::new(), vec![[0.0; 2]; self.channels]);
        for Outcome { trial, expected, found } in outcomes {
            let squared_error = |at: usize| (f64::from(found[at]) - f64::from(expected[at])).powi(2);
            let values: Vec<f32> = trial.usual(expected).map(|at| expected[at]).collect();
            let count = values.len() / self.channels;
            let own = moments(&values, self.channels);
            // A few frames may by chance miss most of a channel's deviation.
            let signal = |at: usize| own[at].1.max(self.floors[at]).max(self.moments[at].1 / 2.0);
            let mut sums: Vec<_> = (0..self.channels).map(|at| [0.0, signal(at).powi(2) * count as f64]).collect();
            trial.usual(expected).for_each(|at| sums[at % self.channels][0] += squared_error(at));
            usual.extend(by_channel(Measure::Output, trial.held_out, sums).filter(|_| count >= FEWEST_VALUES));
            for (at, &expected) in expected.iter().enumerate() {
                let ((mean, deviation), [noise, signal]) =
                    (self.moments[at % self.channels], &mut rare[at % self.channels]);
                let distance = (f64::from(expected) - mean).abs();
                if distance > RARE * deviation {
                    (*noise, *signal) = (*noise + squared_error(at), *signal + distance.powi(2));
                }
            }
        }
        if !usual.is_empty() {
            add_by_side(check, usual);
            check.add(by_channel(Measure::RareValues, false, rare));
        }
    }
}

/// Adds the worst of the findings on held-out frames, and the worst of the others.
fn add_by_side(check: &mut Check, findings: Vec<Finding>) {
    let (held_out, others): (Vec<_>, Vec<_>) = findings.into_iter().partition(|finding| finding.held_out);
    [held_out, others].into_iter().for_each(|findings| check.add(findings));
}

impl Outcome<'_> {
    /// With no count of `classes`, the values are the predictions.
    fn votes(&self, classes: Option<usize>) -> impl Iterator<Item = Vote> {
        let Self { trial, expected, found } = self;
        let [float, fixed] = [*expected, found].map(|values| match classes {
            Some(classes) => infer::predictions(values, classes),
            None => values.iter().map(|index| index.round() as u32).collect(),
        });
        let classes = classes.unwrap_or(1);
        let each = float.len() / trial.far.len();
        let labels = trial.data.labels.as_ref().filter(|_| each == 1);
        (0..float.len()).map(move |at| {
            let scores = &expected[at * classes..][..classes];
            // Between scores that are equal but for the rounding of `f32`, either may win.
            let tied = |a: u32, b: u32| {
                a == b
                    || classes > 1 && (scores[a as usize] - scores[b as usize]).abs() <= 1e-6 * scores[a as usize].abs()
            };
            let (float, fixed) = (float[at], if tied(float[at], fixed[at]) { float[at] } else { fixed[at] });
            let class = labels.map_or(float, |labels| labels[at]);
            let (labelled, held_out, drawn) = (labels.is_some(), trial.held_out, at / each < trial.drawn);
            Vote { class: class as usize, labelled, float: float == class, fixed: fixed == class, held_out, drawn }
        })
    }
}

/// The share of `votes` that fixed point loses, and its standard error.
fn loss<'a>(votes: impl Iterator<Item = &'a Vote>) -> Option<(f64, f64)> {
    let (mut count, mut lost, mut won) = (0.0, 0.0, 0.0_f64);
    for Vote { float, fixed, .. } in votes {
        (count, lost, won) = (count + 1.0, lost + f64::from(float & !fixed), won + f64::from(fixed & !float));
    }
    (count > 0.0).then(|| ((lost - won) / count, (lost + won).sqrt() / count))
}

fn check_classes(check: &mut Check, votes: &[Vote], names: &[String]) {
    let labelled = votes.iter().any(|vote| vote.labelled);
    let votes = || votes.iter().filter(|vote| vote.labelled == labelled);
    // The calibration frames join in as more evidence, since a small test set can hide a large loss.
    let overall = [true, false].into_iter().filter_map(|held_out| {
        let (found, noise) = loss(votes().filter(|vote| vote.drawn && (vote.held_out || !held_out)))?;
        Some(match labelled {
            true => Finding::new(Measure::Accuracy, found, ACCURACY_LOSS + noise, held_out),
            false => Finding::new(Measure::Predictions, found, CHANGED_PREDICTIONS, held_out),
        })
    });
    add_by_side(check, overall.collect());
    let mut by_class: Vec<&Vote> = votes().collect();
    by_class.sort_by_key(|vote| vote.class);
    check.add(by_class.chunk_by(|a, b| a.class == b.class).filter_map(|votes| {
        let ((found, noise), class) = (loss(votes.iter().copied())?, votes[0].class);
        let measure = Measure::Class(names.get(class).cloned().unwrap_or_else(|| class.to_string()));
        Some(Finding::new(measure, found, CLASS_LOSS + CLASS_NOISE * noise, false))
    }));
}
