//! The device's constants, fitted to its measured response to pulses of light.

mod columns;
mod guess;
mod headings;
mod layout;
mod least_squares;
mod readings;
mod response;
mod search;
mod trace;
mod units;
mod workbook;

pub use trace::{Trace, TraceFormat};

use super::Sensor;
use crate::data::{Fault, refuse};
use least_squares::dot;
use response::*;
use search::{Model, Search};

/// Above this share of the pulse's height, a residual that is not noise means that the model is wrong.
const MOST_MISFIT: f64 = 0.1;
/// The trace must go on after the light for this share of the decay constant.
const LEAST_SEEN: f64 = 0.1;
/// In that time, the current must fall by this share of the pulse's height.
const LEAST_FALL: f64 = 0.02;

/// A fitted number and its standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
}

/// The sensor model's response to pulses of full light. The constants are the [`Sensor`]'s keys of the same names,
/// and the optional ones are there if the trace shows them.
#[derive(Clone, Debug, PartialEq)]
pub struct Pulse {
    /// When each pulse starts and ends.
    pub light_ms: Vec<[f64; 2]>,
    pub rise_ms: Estimate,
    pub decay_ms: Estimate,
    pub decay_stretch: Option<Estimate>,
    /// The second decay constant and its share.
    pub slow: Option<(Estimate, Estimate)>,
    pub slow_rise_ms: Option<Estimate>,
    pub persistent_share: Option<Estimate>,
    pub facilitation: Option<Estimate>,
    pub facilitation_ms: Option<Estimate>,
    /// What the photocurrent would settle to; negative if the light lowers the size of the current.
    pub photocurrent_na: Estimate,
    /// At the start of the trace. An offset in the instrument can make it negative.
    pub dark_current_na: Estimate,
    /// How far the baseline moves over the trace.
    pub drift_na: Option<Estimate>,
    /// The share of the photocurrent that earlier light had left at the start of the trace.
    pub left_over: Option<Estimate>,
    /// Whether the readings are negative in dark and light alike, so that the constants describe their sizes.
    pub is_reversed: bool,
    /// Whether the rise lies in a gap in the readings. The light is then taken to fill the gap, and to settle in it.
    pub is_rise_assumed: bool,
    /// The photocurrent at the end of each pulse over that of the first. The second is the paired-pulse index.
    pub peaks: Vec<f64>,
    /// The fitted current at each of the trace's times.
    pub fitted_na: Vec<f64>,
    /// The RMS of the residual.
    pub residual_na: f64,
    /// The RMS of the part of the residual that changes from one sample to the next.
    pub noise_na: f64,
}

impl Pulse {
    /// The default sensor with these constants.
    pub fn sensor(&self) -> Sensor {
        let (usual, value) = (Sensor::default(), |estimate: Estimate| estimate.value as f32);
        Sensor {
            rise_ms: value(self.rise_ms),
            decay_ms: value(self.decay_ms),
            decay_stretch: self.decay_stretch.map_or(usual.decay_stretch, value),
            slow_decay_ms: self.slow.map(|(constant, _)| value(constant)),
            slow_share: self.slow.map_or(usual.slow_share, |(_, share)| value(share)),
            slow_rise_ms: self.slow_rise_ms.map(value),
            persistent_share: self.persistent_share.map_or(usual.persistent_share, value),
            facilitation: self.facilitation.map_or(usual.facilitation, value),
            facilitation_ms: self.facilitation_ms.map(value),
            photocurrent_na: value(self.photocurrent_na),
            dark_current_na: value(self.dark_current_na).max(0.0),
            ..usual
        }
    }
}

impl Trace {
    /// Finds the pulses of light, and fits their edges too. `decays` asks for 1 or 2 decay constants.
    pub fn fit(&self, decays: Option<u8>) -> Result<Pulse, crate::data::Error> {
        self.fit_pulses(decays).map_err(|fault| fault.at(&self.path))
    }

    fn fit_pulses(&self, decays: Option<u8>) -> Result<Pulse, Fault> {
        const NO_PULSE: &str = "no pulse of light stands out of the noise; check the column, and keep some darkness, \
                                a rise and the decay after it";
        let [times, currents] = [&self.times_ms, &self.currents_na].map(|values| Scale::of(values));
        if !(times.size > 0.0 && currents.size > 0.0) {
            refuse!("{NO_PULSE}");
        }
        let search = Search::new(times.shares(&self.times_ms), currents.shares(&self.currents_na));
        let Some(model) = search.run(decays) else { refuse!("{NO_PULSE}") };
        let pulse = self.describe(&search, &model, times, currents);
        let (shares, size) =
            (model.light.photocurrents(&model.values(), &search.times), pulse.photocurrent_na.value.abs());
        let height = range(&shares)[1] * size;
        let misfit = (pulse.residual_na.powi(2) - pulse.noise_na.powi(2)).max(0.0).sqrt();
        let is_known = |estimate: Estimate| 2.0 * estimate.error < estimate.value.abs();
        let (step_ms, off_ms) = (search.step * times.size, pulse.light_ms[0][1]);
        let after = &shares[self.times_ms.partition_point(|&ms| ms < off_ms).saturating_sub(1)..];
        let fall: f64 = after.windows(2).map(|pair| (pair[0] - pair[1]).max(0.0) * size).sum();
        let is_seen_to_fall = after.len() >= 4
            && fall > pulse.noise_na.max(LEAST_FALL * height)
            && pulse.decay_ms.value < LEAST_SEEN.recip() * (times.real(1.0) - off_ms);
        if height.is_nan() || height <= pulse.noise_na {
            refuse!("{NO_PULSE}");
        } else if misfit > MOST_MISFIT * height {
            refuse!(
                "the device model misses the trace by {:.0}% of its height; choose a part that starts in darkness and \
                 has pulses of one brightness, with --from and --to",
                100.0 * misfit / height
            );
        } else if decays == Some(2) && !(model.is_determined() && is_known(pulse.decay_ms) && is_seen_to_fall) {
            refuse!("the trace shows no second decay constant; fit one");
        } else if is_seen_to_fall && pulse.decay_ms.value < step_ms / 3.0 {
            refuse!("the current falls within one sample, so its decay cannot be measured; sample faster");
        } else if !is_known(pulse.decay_ms) || !is_seen_to_fall {
            refuse!(
                "the trace shows too little decay to measure; it needs darkness before the light, and more time after it"
            );
        } else if !is_known(pulse.photocurrent_na) {
            refuse!("the trace does not show where the photocurrent would settle; use a longer pulse");
        }
        pulse
            .sensor()
            .check()
            .map_err(|invalid| Fault(format!("no spec can hold the fit ({invalid}); check the units")))?;
        Ok(pulse)
    }

    fn describe(&self, search: &Search, model: &Model, times: Scale, currents: Scale) -> Pulse {
        let (values, pulses) = (model.values(), model.pulses());
        let fitted_na =
            Vec::from_iter(model.light.currents(&values, &search.times).into_iter().map(|y| currents.real(y)));
        let residuals: Vec<f64> =
            self.currents_na.iter().zip(&fitted_na).map(|(measured, fit)| measured - fit).collect();
        let changes: f64 = residuals.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
        let residual_na = (dot(&residuals, &residuals) / residuals.len() as f64).sqrt();
        let noise_na = (changes / 2.0 / (residuals.len() - 1) as f64).sqrt();
        // A residual with a shape of its own has fewer independent samples.
        let errors: Vec<f64> =
            model.solution.errors.iter().map(|error| error * (residual_na / noise_na).max(1.0)).collect();
        let scaled = |index: usize, by: f64| Estimate { value: values[index] * by, error: errors[index] * by.abs() };
        let constant = |logarithm: f64, error: f64| {
            let value = logarithm.exp() * times.size;
            Estimate { value, error: value * error }
        };
        let time = |index: usize| constant(values[index], errors[index]);
        let dark = Estimate { value: currents.real(values[DARK]), ..scaled(DARK, currents.size) };
        let is_reversed = dark.value < -3.0 * dark.error && dark.value + values[HEIGHT] * currents.size < 0.0;
        let sign = if is_reversed { -1.0 } else { 1.0 };
        let peaks = model.light.photocurrents(&values, &Vec::from_iter(pulses.iter().map(|&[_, off]| off)));
        let product = |a: usize, b: usize| constant(values[a] + values[b], errors[a].hypot(errors[b]));
        Pulse {
            light_ms: pulses.iter().map(|edges| edges.map(|edge| times.real(edge))).collect(),
            rise_ms: time(RISE),
            decay_ms: time(DECAY),
            decay_stretch: model.has(STRETCH).then(|| scaled(STRETCH, 1.0)),
            slow: model.has(SLOW_DECAY).then(|| (time(SLOW_DECAY), scaled(SLOW_SHARE, 1.0))),
            slow_rise_ms: model.has(SLOW_RISE).then(|| product(RISE, SLOW_RISE)),
            persistent_share: model.has(PERSISTENT).then(|| scaled(PERSISTENT, 1.0)),
            facilitation: model.has(FACILITATION).then(|| scaled(FACILITATION, 1.0)),
            facilitation_ms: model.has(FADING).then(|| product(DECAY, FADING)),
            photocurrent_na: scaled(HEIGHT, sign * currents.size),
            dark_current_na: Estimate { value: sign * dark.value, ..dark },
            drift_na: model.has(DRIFT).then(|| scaled(DRIFT, sign * currents.size)),
            left_over: model.has(LEFT_OVER).then(|| scaled(LEFT_OVER, 1.0)),
            is_reversed,
            is_rise_assumed: !model.has(RISE),
            peaks: peaks.iter().map(|peak| peak / peaks[0]).collect(),
            fitted_na,
            residual_na,
            noise_na,
        }
    }
}

/// The map from some values' range onto 0 to 1.
#[derive(Clone, Copy)]
struct Scale {
    start: f64,
    size: f64,
}

impl Scale {
    fn of(values: &[f64]) -> Self {
        let [low, high] = range(values);
        Self { start: low, size: high - low }
    }

    fn shares(self, values: &[f64]) -> Vec<f64> {
        values.iter().map(|value| (value - self.start) / self.size).collect()
    }

    fn real(self, share: f64) -> f64 {
        self.start + share * self.size
    }
}

fn range(values: &[f64]) -> [f64; 2] {
    values.iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], &value| [low.min(value), high.max(value)])
}

fn median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// The standard deviation of the white noise on a smooth curve, from the median size of its second differences.
fn noise(values: &[f64]) -> f64 {
    let bends: Vec<f64> = values.windows(3).map(|three| (three[0] - 2.0 * three[1] + three[2]).abs()).collect();
    median(&bends) / (0.6745 * 6_f64.sqrt())
}

#[cfg(test)]
mod tests;
