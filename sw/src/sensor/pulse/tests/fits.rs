use crate::sensor::pixels::{Pixels, Scene};
use crate::sensor::pulse::readings::sift;
use crate::sensor::{Estimate, Pulse, Sensor, Trace};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

/// A device under pulses of light, and the instrument that watches it.
#[derive(Clone, Debug)]
struct Bench {
    device: Sensor,
    light_ms: Vec<[f32; 2]>,
    span_ms: f32,
    samples: usize,
    /// These two are shares of the largest photocurrent.
    noise: f64,
    drift: f64,
}

impl Scene for Bench {
    fn duration_ms(&self) -> f32 {
        self.span_ms
    }

    fn step_ms(&self) -> f32 {
        self.span_ms / self.samples as f32 / 4.0
    }

    fn light(&self, at_ms: f32, light: &mut [f32]) {
        let middle = at_ms - self.step_ms() / 2.0;
        light[0] = self.light_ms.iter().any(|&[on, off]| (on..off).contains(&middle)).into();
    }

    fn light_before(&self, light: &mut [f32]) {
        light[0] = 0.0;
    }

    fn lead_ms(&self) -> f32 {
        0.0
    }
}

impl Bench {
    fn plain() -> Self {
        let device = Sensor { rise_ms: 15.0, decay_ms: 60.0, dark_current_na: 0.5, ..Sensor::default() };
        Self { device, light_ms: vec![[100.0, 250.0]], span_ms: 1000.0, samples: 1000, noise: 0.01, drift: 0.0 }
    }

    /// From the simulated pixels, which share nothing with the fit's closed form.
    fn trace(&self, seed: u64) -> Trace {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut pixel = Pixels::new(&self.device, self, 1);
        let times = (0..self.samples).map(|sample| self.span_ms * sample as f32 / self.samples as f32);
        let (times_ms, shares): (Vec<f64>, Vec<f64>) =
            times.map(|ms| (f64::from(ms), f64::from(pixel.run(ms)[0]))).unzip();
        let peak = shares.iter().copied().fold(0.1, f64::max);
        let current = |(share, ms): (&f64, &f64)| {
            let error =
                self.noise * random.sample::<f64, _>(StandardNormal) + self.drift * ms / f64::from(self.span_ms);
            f64::from(self.device.dark_current_na) + f64::from(self.device.photocurrent_na) * (share + peak * error)
        };
        let currents_na = shares.iter().zip(&times_ms).map(current).collect();
        Trace { path: "pulse.csv".into(), times_ms, currents_na, notes: Vec::new() }
    }

    /// What is wrong with a fit, if any constant is off by more than the share `tolerance`.
    fn fault(&self, pulse: &Pulse, tolerance: f32) -> Option<String> {
        let constants = |device: &Sensor| {
            let slow =
                device.slow_decay_ms.map_or([0.0; 3], |ms| [ms, device.slow_share, device.slow_rise_ms.unwrap_or(0.0)]);
            let Sensor { rise_ms, decay_ms, decay_stretch, persistent_share, photocurrent_na, .. } = *device;
            [
                rise_ms,
                decay_ms,
                decay_stretch,
                persistent_share,
                photocurrent_na,
                slow[0],
                slow[1],
                slow[2],
                device.facilitation,
                device.facilitation_ms.unwrap_or(0.0),
            ]
        };
        let (found, truth) = (constants(&pulse.sensor()), constants(&self.device));
        let is_near = found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() <= tolerance * truth.abs());
        let counts = [pulse.light_ms.len(), self.light_ms.len()];
        (!is_near || counts[0] != counts[1]).then(|| format!("{found:?} for {truth:?}, pulses {counts:?}"))
    }

    #[track_caller]
    fn recovers(&self, tolerance: f32) -> Pulse {
        let pulse = self.trace(0).fit(None).unwrap();
        assert_eq!(self.fault(&pulse, tolerance), None);
        pulse
    }
}

const KINDS: [&str; 9] =
    ["plain", "negative", "pair", "train", "drift", "stretched", "persistent", "double", "overflow"];

/// Times from microseconds to minutes, and currents from picoamperes to microamperes.
fn random_bench(kind: &str, random: &mut ChaCha8Rng) -> Bench {
    let mut draw = |low: f32, high: f32| low * (high / low).powf(random.random());
    let (span_ms, photocurrent_na) = (draw(0.1, 1e6), draw(0.01, 1e4));
    let [on, width, rise_ms, decay_ms] =
        [(0.05, 0.2), (0.12, 0.25), (0.006, 0.05), (0.02, 0.15)].map(|(low, high)| draw(low, high) * span_ms);
    let dark_current_na = photocurrent_na * draw(0.01, 50.0);
    let mut device = Sensor { rise_ms, decay_ms, photocurrent_na, dark_current_na, ..Sensor::default() };
    let (mut light_ms, mut drift, mut noise) = (vec![[on, on + width]], 0.0, draw(0.001, 0.015));
    match kind {
        "negative" => {
            (device.photocurrent_na, device.dark_current_na) = (-photocurrent_na, dark_current_na + photocurrent_na)
        }
        "pair" | "train" => {
            let count = if kind == "pair" { 2 } else { draw(3.0, 21.0) as usize };
            let period = span_ms * draw(0.25, 0.5) / count as f32;
            let width = period * draw(0.3, 0.6);
            light_ms = (0..count).map(|pulse| [on, on + width].map(|edge| edge + period * pulse as f32)).collect();
            (device.rise_ms, noise) = (width * draw(0.4, 1.5), noise / 2.0);
            device.decay_ms = (period * draw(0.3, 3.0)).min(0.15 * span_ms);
        }
        "drift" => drift = draw(0.02, 0.6) * if draw(0.5, 2.0) > 1.0 { 1.0 } else { -1.0 },
        "stretched" => device.decay_stretch = draw(0.35, 0.85),
        "persistent" => device.persistent_share = draw(0.1, 0.7),
        "double" => {
            device.decay_ms = draw(0.015, 0.03) * span_ms;
            (device.slow_decay_ms, device.slow_share) = (Some(draw(0.15, 0.25) * span_ms), draw(0.3, 0.6));
            noise /= 2.0;
        }
        _ => {}
    }
    Bench { device, light_ms, span_ms, samples: draw(800.0, 3000.0) as usize, noise: noise.into(), drift: drift.into() }
}

#[test]
fn random_traces_of_each_kind_are_fitted_within_10_percent() {
    let cases: usize = std::env::var("PROPTEST_CASES").map_or(45, |cases| cases.parse().unwrap());
    let fault = |seed: usize| {
        let (kind, mut random) = (KINDS[seed % KINDS.len()], ChaCha8Rng::seed_from_u64(seed as u64));
        let bench = random_bench(kind, &mut random);
        let Trace { times_ms, currents_na, .. } = bench.trace(seed as u64);
        let mut samples: Vec<(f64, f64)> = times_ms.into_iter().zip(currents_na).collect();
        if kind == "overflow" {
            (0..20).for_each(|_| samples[random.random_range(0..bench.samples)].1 = f64::NAN);
        }
        sift(&mut samples);
        let (times_ms, currents_na) = samples.into_iter().unzip();
        let fitted = Trace { times_ms, currents_na, ..Trace::default() }.fit(None);
        let fault = fitted.map_or_else(|error| Some(error.to_string()), |pulse| bench.fault(&pulse, 0.1));
        fault.map(|fault| format!("{kind} {seed}, noise {:.4}: {fault}\n", bench.noise))
    };
    let faults: String = (0..cases).filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn error_bars_cover_the_truth() {
    let bench = Bench { noise: 0.02, ..Bench::plain() };
    for seed in 0..8 {
        let pulse = bench.trace(seed).fit(None).unwrap();
        for (Estimate { value, error }, truth) in
            [(pulse.rise_ms, 15.0), (pulse.decay_ms, 60.0), (pulse.photocurrent_na, 10.0)]
        {
            assert!((value - truth).abs() < 4.0 * error && error < 0.05 * truth, "{value} ± {error} for {truth}");
        }
    }
}

#[test]
fn paired_pulses_give_the_facilitation_index() {
    let device = Sensor { rise_ms: 60.0, ..Bench::plain().device };
    let pulse =
        Bench { device, light_ms: vec![[100.0, 140.0], [180.0, 220.0]], noise: 0.003, ..Bench::plain() }.recovers(0.05);
    // The second pulse adds as much as the first, to what 40 ms of darkness and 40 ms of light leave of that.
    assert!((pulse.peaks[1] - (1.0 + (-80_f64 / 60.0).exp())).abs() < 0.005, "{:?}", pulse.peaks);
}

#[test]
fn pulses_that_settle_ever_higher_are_fitted_with_facilitation() {
    let device = Sensor { rise_ms: 6.0, decay_ms: 40.0, facilitation: 1.2, ..Bench::plain().device };
    let pair = Bench {
        device: device.clone(),
        light_ms: vec![[100.0, 160.0], [200.0, 260.0]],
        noise: 0.005,
        ..Bench::plain()
    };
    assert!((pair.recovers(0.05).peaks[1] - (1.0 + 1.2 / 1_f64.exp())).abs() < 0.01);
    let light_ms = (1..=8).map(|pulse| [0.0, 30.0].map(|edge| edge + 80.0 * pulse as f32)).collect();
    let device = Sensor { decay_ms: 15.0, facilitation: 0.3, facilitation_ms: Some(200.0), ..device };
    Bench { device, light_ms, ..pair }.recovers(0.05);
}

#[test]
fn close_pulses_are_not_taken_for_one() {
    let device = Sensor { rise_ms: 75.0, decay_ms: 225.0, ..Bench::plain().device };
    Bench { device, light_ms: vec![[100.0, 150.0], [158.0, 208.0]], noise: 0.007, ..Bench::plain() }.recovers(0.1);
}

#[test]
fn a_slow_share_builds_up_over_a_train() {
    let slow =
        Sensor { slow_decay_ms: Some(200.0), slow_share: 0.6, slow_rise_ms: Some(80.0), ..Bench::plain().device };
    let device = Sensor { rise_ms: 4.0, decay_ms: 8.0, ..slow };
    let light_ms = (1..=10).map(|pulse| [0.0, 20.0].map(|edge| edge + 50.0 * pulse as f32)).collect();
    let pulse = Bench { device, light_ms, samples: 2000, noise: 0.005, ..Bench::plain() }.recovers(0.05);
    assert!(pulse.peaks.is_sorted() && pulse.peaks[9] > 1.4, "{:?}", pulse.peaks);
}

#[test]
fn long_and_irregular_trains_are_fitted() {
    let device = Sensor { rise_ms: 4.0, decay_ms: 6.0, ..Bench::plain().device };
    let train = |count: usize, jitter: f32| {
        let start = |pulse: usize| 50.0 + 900.0 * (pulse as f32 + jitter * (pulse * 7 % 5) as f32) / count as f32;
        let light_ms = (0..count).map(|pulse| [start(pulse), start(pulse) + 300.0 / count as f32]).collect();
        Bench { device: device.clone(), light_ms, samples: 4000, ..Bench::plain() }
    };
    for (count, jitter) in [(100, 0.0), (12, 0.02), (12, 0.1), (4, 0.1)] {
        train(count, jitter).recovers(0.05);
    }
}

#[test]
fn noiseless_very_noisy_long_and_mixed_traces_are_fitted() {
    let plain = Bench::plain;
    Bench { noise: 0.0, ..plain() }.recovers(0.005);
    Bench { noise: 0.1, samples: 5000, ..plain() }.recovers(0.1);
    Bench {
        samples: 50_000,
        light_ms: vec![[300.0, 303.0]],
        device: Sensor { rise_ms: 0.5, decay_ms: 2.0, ..plain().device },
        ..plain()
    }
    .recovers(0.05);
    Bench { light_ms: vec![[0.0, 200.0]], ..plain() }.recovers(0.05);
    Bench { drift: 1.5, ..plain() }.recovers(0.05);
    let device = Sensor { decay_stretch: 0.6, photocurrent_na: -4.0, dark_current_na: 9.0, ..plain().device };
    Bench { device, drift: -0.2, noise: 0.004, light_ms: vec![[100.0, 250.0], [400.0, 550.0]], ..plain() }
        .recovers(0.05);
}

#[test]
fn reverse_bias_gives_the_sizes_of_the_currents() {
    let mut trace = Bench::plain().trace(0);
    trace.currents_na.iter_mut().for_each(|current| *current = -*current);
    let pulse = trace.fit(None).unwrap();
    assert_eq!(Bench::plain().fault(&pulse, 0.05), None);
    assert!(pulse.is_reversed && (pulse.dark_current_na.value - 0.5).abs() < 0.02);
}

#[test]
fn a_rise_that_lies_in_a_gap_is_marked_as_assumed() {
    let Trace { times_ms, currents_na, .. } = Bench::plain().trace(0);
    let (times_ms, currents_na) =
        times_ms.into_iter().zip(currents_na).filter(|(ms, _)| !(100.5..249.5).contains(ms)).unzip();
    let pulse = Trace { times_ms, currents_na, ..Trace::default() }.fit(None).unwrap();
    assert!(pulse.is_rise_assumed && (pulse.rise_ms.value - 30.0).abs() < 0.1);
    assert!((pulse.decay_ms.value / 60.0 - 1.0).abs() < 0.03 && (pulse.photocurrent_na.value - 10.0).abs() < 0.3);
}

#[test]
fn what_cannot_be_fitted_is_refused_with_its_cause() {
    let lit = |light_ms: &[[f32; 2]]| Bench { light_ms: light_ms.to_vec(), ..Bench::plain() };
    let decaying = |decay_ms| Bench { device: Sensor { decay_ms, ..Bench::plain().device }, ..Bench::plain() };
    for (bench, cause) in [
        (lit(&[]), "no pulse of light"),
        (Bench { drift: 2.0, ..lit(&[]) }, "pulse.csv: "),
        (lit(&[[100.0, 2000.0]]), "too little decay"),
        (decaying(1e9), "too little decay"),
        (decaying(0.0), "within one sample"),
    ] {
        for (seed, noise) in [0.0, 0.01, 0.02, 0.03].into_iter().enumerate() {
            let fitted = Bench { noise, ..bench.clone() }.trace(seed as u64).fit(None);
            let outcome = fitted.map(|pulse| pulse.sensor()).map_err(|error| error.to_string());
            assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{cause}, {noise}: {outcome:?}");
        }
    }
    assert!(Bench::plain().trace(0).fit(Some(2)).unwrap_err().to_string().contains("no second decay"));
}
