//! The search for the pulses, and then for the simplest form of the device model that explains them.

use super::guess::{Guess, guesses};
use super::least_squares::{Parameter, Solution, dot, minimise};
use super::response::*;
use super::{median, noise};
use crate::sensor::device::{MAX_FACILITATION, MIN_STRETCH};
use rayon::prelude::*;

/// Models are compared on about this many samples, and the best is refined on about that many.
const SEARCH_SAMPLES: usize = 2000;
const FINAL_SAMPLES: usize = 200_000;
/// While models are compared, the edges of more pulses than this are held, unless they form a regular train.
const FEW_PULSES: usize = 8;
/// Irregular pulses up to this count have their edges fitted one by one.
const MOST_IRREGULAR_PULSES: usize = 64;
/// The longest time constant, in lengths of the trace.
const LONGEST: f64 = 100.0;
/// The largest logarithm of the facilitation's time constant over the decay's.
const MOST_FADING: f64 = 7.0;
/// A step between samples of this many usual ones is a gap.
const GAP: f64 = 10.0;
/// A residual under this share of the trace's range is rounding.
const ROUNDING: f64 = 1e-4;

/// A trace whose times and currents both run from 0 to 1.
pub(super) struct Search {
    pub times: Vec<f64>,
    pub currents: Vec<f64>,
    /// The usual time between samples.
    pub step: f64,
}

#[derive(Clone)]
pub(super) struct Model {
    pub light: Light,
    pub solution: Solution,
}

#[derive(Clone, Copy, PartialEq)]
enum Decay {
    Plain,
    Stretched,
    /// With the logarithms of the two constants over the plain one.
    Double([f64; 2]),
}

/// The times and currents that a fit looks at.
struct Samples(Vec<f64>, Vec<f64>);

impl Samples {
    fn fit(&self, light: Light, start: &[Parameter]) -> Model {
        Model { light, solution: minimise(|at| light.currents(at, &self.0), &self.1, start) }
    }
}

impl Model {
    pub fn values(&self) -> Vec<f64> {
        self.solution.parameters.iter().map(|parameter| parameter.value).collect()
    }

    pub fn has(&self, index: usize) -> bool {
        self.solution.parameters[index].is_free()
    }

    pub fn pulses(&self) -> Vec<[f64; 2]> {
        self.light.pulses(&self.values())
    }

    fn variance(&self) -> f64 {
        let residuals = &self.solution.residuals;
        dot(residuals, residuals) / residuals.len() as f64 + ROUNDING.powi(2)
    }

    /// Whether a pulse is so much shorter than the others, or than the rise, that it only fits a bump in the baseline.
    /// The same goes for a very short darkness between two pulses.
    fn has_slivers(&self, step: f64) -> bool {
        let pulses = self.pulses();
        let [narrowest, widest] = super::range(&Vec::from_iter(pulses.iter().map(|[on, off]| off - on)));
        let is_joined = pulses.windows(2).any(|pair| pair[1][0] - pair[0][1] < step.max(0.03 * narrowest));
        is_joined || narrowest < (0.1 * widest).min(0.25 * self.values()[RISE].exp())
    }

    /// Whether the trace fixes each optional term, and tells the two decays apart.
    pub fn is_determined(&self) -> bool {
        let (values, errors) = (self.values(), &self.solution.errors);
        let is_share = |index: usize| !self.has(index) || (values[index] > 0.01 && errors[index] < values[index]);
        let apart = values[SLOW_DECAY] - values[DECAY] > 1.5_f64.ln() && values[SLOW_SHARE] < 0.99;
        let slow = !self.has(SLOW_DECAY) || (apart && errors[SLOW_DECAY] < 1.0 && errors[SLOW_RISE] < 1.0);
        slow && is_share(SLOW_SHARE)
            && is_share(PERSISTENT)
            && is_share(FACILITATION)
            && errors[DECAY] < 1.0
            && errors[HEIGHT] < values[HEIGHT].abs()
    }
}

/// The model with the least Bayesian information criterion, at twice the usual penalty for a parameter.
/// A residual with a shape of its own counts as fewer independent samples.
fn simplest(models: Vec<Model>) -> Option<Model> {
    let variance = Model::variance;
    let closest = models.iter().min_by(|a, b| variance(a).total_cmp(&variance(b)))?;
    let white = (noise(&closest.solution.residuals).powi(2) + ROUNDING.powi(2)) / variance(closest);
    let count = closest.solution.residuals.len() as f64;
    let independent = (count * white).max(100.0).min(count);
    let cost = |model: &Model| {
        let parameters = &model.solution.parameters;
        let used =
            parameters[..LIGHT].iter().filter(|parameter| parameter.is_free()).count() + parameters.len() - LIGHT;
        independent * variance(model).ln() + 2.0 * independent.ln() * used as f64
    };
    models.into_iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))
}

impl Search {
    pub fn new(times: Vec<f64>, currents: Vec<f64>) -> Self {
        let steps: Vec<f64> = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0.0).collect();
        Self { step: median(&steps), times, currents }
    }

    /// `None` if nothing rises out of the noise. `decays` asks for one decay constant or two.
    pub fn run(&self, decays: Option<u8>) -> Option<Model> {
        let mut rough = self.find_pulses()?;
        let samples = self.thinned(SEARCH_SAMPLES, &rough.pulses());
        rough = self.free_edges(&samples, rough);
        self.bridge_gap(&mut rough);
        let model = self.find_form(&samples, &rough, decays);
        let most = FINAL_SAMPLES.min(20 * FINAL_SAMPLES / model.solution.parameters.len());
        let refined = self.thinned(most, &model.pulses());
        Some(self.free_edges(&refined, refined.fit(model.light, &model.solution.parameters)))
    }

    /// About `most` evenly spread samples, and more of them just after each edge.
    fn thinned(&self, most: usize, pulses: &[[f64; 2]]) -> Samples {
        let (count, edges) = (self.times.len(), pulses.as_flattened());
        let mut kept: Vec<usize> = (0..count).step_by(count.div_ceil(most)).collect();
        let near = (most / 2 / edges.len().max(1)).clamp(4, 100);
        for edge in edges {
            let first = self.times.partition_point(|time| time < edge).saturating_sub(2);
            kept.extend((0..near).map(|at| first + at + at.pow(3) / 100).filter(|&at| at < count));
        }
        kept.sort_unstable();
        kept.dedup();
        let [times, currents] = [&self.times, &self.currents].map(|all| kept.iter().map(|&at| all[at]).collect());
        Samples(times, currents)
    }

    fn constant(&self, logarithm: f64) -> Parameter {
        Parameter::within(logarithm, (self.step / 20.0).ln(), LONGEST.ln())
    }

    /// Fits each guess with a flexible form of the model, so that extra pulses are not fitted to its errors.
    fn find_pulses(&self) -> Option<Model> {
        let guesses = guesses(&self.times, &self.currents);
        let fewest = guesses.iter().map(|guess| &guess.pulses).min_by_key(|pulses| pulses.len())?;
        let most = guesses.iter().map(|guess| guess.pulses.len()).max()?;
        let samples = self.thinned(SEARCH_SAMPLES.max(12 * most), fewest);
        let fit = |Guess { dark, height, drift, rise, decay, pulses }: &Guess| {
            let mut start = vec![Parameter::fixed(0.0); LIGHT];
            [start[DARK], start[HEIGHT], start[DRIFT]] = [*dark, *height, *drift].map(Parameter::free);
            [start[RISE], start[DECAY]] = [rise, decay].map(|time| self.constant(time.max(self.step).ln()));
            start[STRETCH] = Parameter::fixed(1.0);
            let edge = |time: f64| Parameter::within(time, 0.0, 1.0);
            let each = if pulses.len() <= FEW_PULSES { edge } else { Parameter::fixed };
            let edges = (Light::Edges, pulses.as_flattened().iter().copied().map(each).collect());
            let train = regular(pulses).map(|times| (Light::Train(pulses.len()), times.map(edge).to_vec()));
            // Where the decay is slow, the dip between paired pulses may be lost in the noise.
            let halves = |&[on, off]: &[f64; 2]| [0.0, 0.42, 0.58].map(|share| edge(on + share * (off - on)));
            let train = train.or((pulses.len() == 1).then(|| (Light::Train(2), halves(&pulses[0]).to_vec())));
            let lights = (pulses.len() <= MOST_IRREGULAR_PULSES).then_some(edges).into_iter().chain(train);
            let loosely = |(light, edges): (Light, Vec<Parameter>)| {
                let guessed = [start.clone(), edges].concat();
                let plain = samples.fit(light, &guessed).solution.parameters;
                // The plain form mistakes facilitation for a slow rise, so that term starts from the guess.
                let facilitated = (pulses.len() > 1).then(|| {
                    let mut start = guessed;
                    start[FACILITATION] = Parameter::within(0.05, 0.0, MAX_FACILITATION.into());
                    if pulses.len() > 2 {
                        start[FADING] = Parameter::within(1.0, -3.0, MOST_FADING);
                    }
                    start
                });
                let loosen = |mut start: Vec<Parameter>| {
                    start[STRETCH] = Parameter::within(0.9, MIN_STRETCH.into(), 1.0);
                    [start[PERSISTENT], start[LEFT_OVER]] = [Parameter::within(0.0, 0.0, 1.0); 2];
                    samples.fit(light, &start)
                };
                [plain].into_iter().chain(facilitated).map(loosen).collect::<Vec<_>>()
            };
            lights.flat_map(loosely).collect::<Vec<_>>()
        };
        // A guess that starts with light has taken the darkness for a pulse of the other sign.
        let starts_lit = |model: &Model| model.light.photocurrents(&model.values(), &[2.0 * self.step])[0] > 0.8;
        let (lit, dark): (Vec<Model>, Vec<Model>) =
            guesses.par_iter().flat_map(fit).filter(|model| !model.has_slivers(self.step)).partition(starts_lit);
        simplest(dark).or_else(|| simplest(lit))
    }

    /// Lets each edge of many pulses move by itself, if that improves the fit enough.
    fn free_edges(&self, samples: &Samples, model: Model) -> Model {
        let pulses = model.pulses();
        if !(FEW_PULSES + 1..=MOST_IRREGULAR_PULSES).contains(&pulses.len()) {
            return model;
        }
        let held = samples.fit(model.light, &model.solution.parameters);
        let is_noise = held.variance().sqrt() < 1.2 * noise(&held.solution.residuals).hypot(ROUNDING);
        if is_noise && held.light != Light::Edges {
            return held;
        }
        let edges = pulses.as_flattened().iter().map(|&time| Parameter::within(time, 0.0, 1.0));
        let start: Vec<Parameter> = held.solution.parameters[..LIGHT].iter().copied().chain(edges).collect();
        let mut free = samples.fit(Light::Edges, &start);
        free.solution.parameters[LIGHT..].iter_mut().for_each(|edge| *edge = Parameter::fixed(edge.value));
        simplest(vec![free, held]).expect("there are two")
    }

    /// Where a lone pulse's whole rise lies in a gap, takes the light as on throughout it, and settled by its end.
    fn bridge_gap(&self, model: &mut Model) {
        let shares = model.light.photocurrents(&model.values(), &self.times);
        let peak = super::range(&shares)[1];
        let hides_rise = |&at: &usize| {
            self.times[at] - self.times[at - 1] > GAP * self.step && shares[at] - shares[at - 1] > 0.8 * peak
        };
        let (Some(at), 1) = ((1..shares.len()).find(hides_rise), model.pulses().len()) else { return };
        let (start, end, parameters) = (self.times[at - 1], self.times[at], &mut model.solution.parameters);
        parameters[HEIGHT].value *= shares[at];
        parameters[RISE] = Parameter::fixed(((end - start) / 5.0).ln());
        parameters[LIGHT] = Parameter::fixed(start);
        let off = parameters[LIGHT + 1].value;
        parameters[LIGHT + 1] =
            if off < end + self.step { Parameter::fixed(end) } else { Parameter::within(off, end, 1.0) };
    }

    /// Tries each kind of decay, with and without each of the other terms.
    fn find_form(&self, samples: &Samples, rough: &Model, decays: Option<u8>) -> Model {
        let (values, share) = (rough.values(), |value: f64| Parameter::within(value, 0.0, 1.0));
        let fit = |&(decay, [persists, drifts, has_left_over, facilitates, fades]): &(Decay, [bool; 5])| {
            let mut start = rough.solution.parameters.clone();
            start[STRETCH] = Parameter::fixed(1.0);
            start[PERSISTENT] = if persists { share(values[PERSISTENT].max(0.02)) } else { Parameter::fixed(0.0) };
            start[DRIFT] = if drifts { Parameter::free(values[DRIFT]) } else { Parameter::fixed(0.0) };
            start[LEFT_OVER] = if has_left_over { start[LEFT_OVER] } else { Parameter::fixed(0.0) };
            start[FACILITATION] = if facilitates { start[FACILITATION] } else { Parameter::fixed(0.0) };
            start[FADING] = if fades { start[FADING] } else { Parameter::fixed(0.0) };
            match decay {
                Decay::Plain => {}
                Decay::Stretched => start[STRETCH] = rough.solution.parameters[STRETCH],
                Decay::Double(ratios) => {
                    [start[DECAY], start[SLOW_DECAY]] = ratios.map(|ratio| self.constant(values[DECAY] + ratio));
                    start[SLOW_SHARE] = share(0.4);
                }
            }
            let model = samples.fit(rough.light, &start);
            let slow_rise = (model.has(SLOW_DECAY) && model.has(RISE)).then(|| {
                let mut start = model.solution.parameters.clone();
                start[SLOW_RISE] = Parameter::within(0.5, 0.0, 12.0);
                samples.fit(rough.light, &start)
            });
            [model].into_iter().chain(slow_rise).collect::<Vec<_>>()
        };
        let (mut kinds, mut forms) = (Vec::new(), Vec::new());
        kinds.extend([Decay::Plain, Decay::Stretched].into_iter().filter(|_| decays != Some(2)));
        kinds.extend([[-0.5, 1.0], [-2.0, 0.5]].map(Decay::Double).into_iter().filter(|_| decays != Some(1)));
        let may_have = [true, true, values[LEFT_OVER] > 0.02, rough.has(FACILITATION), rough.has(FADING)];
        let choices = (0..32).map(|bits: u8| [0, 1, 2, 3, 4].map(|term| bits >> term & 1 == 1));
        let choices = choices.filter(|&[.., facilitates, fades]| facilitates || !fades);
        for terms in choices.filter(|terms| terms.iter().zip(may_have).all(|(&has, may)| may || !has)) {
            forms.extend(kinds.iter().map(|&decay| (decay, terms)));
        }
        let mut models: Vec<Model> = forms.par_iter().flat_map(fit).collect();
        // Facilitation can stand in for small faults of the other terms, so it must halve the squared residual.
        let without = models.iter().filter(|model| !model.has(FACILITATION)).map(Model::variance);
        let without = without.fold(f64::INFINITY, f64::min);
        models.retain(|model| !model.has(FACILITATION) || 2.0 * model.variance() < without);
        let (determined, loose): (Vec<_>, Vec<_>) = models.into_iter().partition(Model::is_determined);
        simplest(determined).or_else(|| simplest(loose)).expect("there are forms")
    }
}

/// The parameters of a [`Light::Train`], if the pulses are near to one.
fn regular(pulses: &[[f64; 2]]) -> Option<[f64; 3]> {
    let [[first, _], _, .., [last, _]] = *pulses else { return None };
    let period = (last - first) / (pulses.len() - 1) as f64;
    let width = median(&Vec::from_iter(pulses.iter().map(|[on, off]| off - on)));
    let is_on_time = |(at, [on, _]): (usize, &[f64; 2])| (on - first - period * at as f64).abs() < 0.35 * period;
    pulses.iter().enumerate().all(is_on_time).then_some([first, first + width, last])
}
