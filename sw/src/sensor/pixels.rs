//! Pixels with memory: how their photocurrent follows the light.

use super::Sensor;

/// Light from 0 (dark) to 1 (full) on each pixel, over time.
pub(super) trait Scene {
    fn duration_ms(&self) -> f32;
    /// The longest time for which the light may be taken as constant.
    fn step_ms(&self) -> f32;
    fn light(&self, at_ms: f32, light: &mut [f32]);
    /// The light that the pixels have settled to before the scene.
    fn light_before(&self, light: &mut [f32]);
    /// How long the first light has been on at time 0.
    fn lead_ms(&self) -> f32;
}

pub(super) struct Pixels<'a, S> {
    sensor: &'a Sensor,
    scene: &'a S,
    now_ms: f32,
    light: Vec<f32>,
    /// The photocurrent that the light would settle to, and the light that it was worked out for.
    drive: Vec<f32>,
    driven_by: Vec<f32>,
    parts: Vec<Part>,
    /// With facilitation: each pixel's last drive, and the gain that earlier light has added.
    primed: Vec<(f32, f32)>,
}

/// A share of the photocurrent with its own time constants.
#[derive(Clone, Copy)]
struct Kinetics {
    share: f32,
    rise_ms: f32,
    decay_ms: f32,
    stretch: f32,
}

struct Part {
    kinetics: Kinetics,
    state: Vec<f32>,
    /// For a stretched decay: how far each pixel is above its drive, and the mean age of that excess in ms.
    excess: Vec<(f32, f32)>,
}

impl Sensor {
    /// The parts of the photocurrent that decay, with shares that sum to 1.
    fn decaying(&self) -> Vec<Kinetics> {
        let fast = Kinetics { share: 1.0, rise_ms: self.rise_ms, decay_ms: self.decay_ms, stretch: self.decay_stretch };
        let Some(decay_ms) = self.slow_decay_ms else { return vec![fast] };
        let (share, rise_ms) = (self.slow_share, self.slow_rise_ms.unwrap_or(self.rise_ms));
        vec![Kinetics { share: 1.0 - share, ..fast }, Kinetics { share, rise_ms, decay_ms, stretch: 1.0 }]
    }

    /// The time in which a settled photocurrent, less any persistent share, falls to 1/e in the dark.
    pub fn memory_ms(&self) -> f32 {
        let Some(slow_ms) = self.slow_decay_ms else { return self.decay_ms };
        let parts = self.decaying();
        let left = |ms: f32, part: &Kinetics| part.share * (-(ms / part.decay_ms).powf(part.stretch)).exp();
        let (mut early, mut late) = (self.decay_ms.min(slow_ms), self.decay_ms.max(slow_ms));
        for _ in 0..64 {
            let middle = (early + late) / 2.0;
            let is_early = parts.iter().map(|part| left(middle, part)).sum::<f32>() > (-1_f32).exp();
            (early, late) = if is_early { (middle, late) } else { (early, middle) };
        }
        early
    }
}

impl Part {
    fn step(&mut self, drive: &[f32], step_ms: f32) {
        let Kinetics { rise_ms, decay_ms, stretch, .. } = self.kinetics;
        let [rising, falling] = [rise_ms, decay_ms].map(|constant_ms| (-step_ms / constant_ms).exp());
        if stretch == 1.0 || decay_ms == 0.0 {
            for (state, &drive) in self.state.iter_mut().zip(drive) {
                *state = drive + (*state - drive) * if drive > *state { rising } else { falling };
            }
            return;
        }
        self.excess.resize(drive.len(), (0.0, 0.0));
        let exponent = |age_ms: f32| (age_ms / decay_ms).powf(stretch);
        for ((state, &drive), (excess, age_ms)) in self.state.iter_mut().zip(drive).zip(&mut self.excess) {
            let above = *state - drive;
            if above > 0.0 {
                // What a further fall of the light adds to the excess has the age 0.
                let before_ms = *age_ms * (*excess / above).min(1.0);
                *age_ms = before_ms + step_ms;
                *excess = above * (exponent(before_ms) - exponent(*age_ms)).exp();
                *state = drive + *excess;
            } else {
                (*state, *excess) = (drive + above * rising, 0.0);
            }
        }
    }
}

impl<'a, S: Scene> Pixels<'a, S> {
    /// The pixels at the scene's time 0.
    pub fn new(sensor: &'a Sensor, scene: &'a S, elements: usize) -> Self {
        let dark = vec![0.0; elements];
        let (light, drive, driven_by) = (dark.clone(), dark.clone(), dark);
        let mut pixels =
            Self { sensor, scene, now_ms: 0.0, light, drive, driven_by, parts: Vec::new(), primed: Vec::new() };
        pixels
            .illuminate(|light| if sensor.start_settled { scene.light(0.0, light) } else { scene.light_before(light) });
        let (mut parts, share) = (sensor.decaying(), sensor.persistent_share);
        if share > 0.0 {
            parts.iter_mut().for_each(|part| part.share *= 1.0 - share);
            parts.push(Kinetics { share, rise_ms: sensor.rise_ms, decay_ms: f32::INFINITY, stretch: 1.0 });
        }
        let part = |kinetics| Part { kinetics, state: pixels.drive.clone(), excess: Vec::new() };
        pixels.parts = parts.into_iter().map(part).collect();
        if sensor.facilitation > 0.0 {
            pixels.primed = pixels.drive.iter().map(|&drive| (drive, 0.0)).collect();
        }
        if scene.lead_ms() > 0.0 {
            pixels.step(0.0, scene.lead_ms());
        }
        pixels
    }

    /// Runs on to `until_ms`, and returns each pixel's photocurrent as a share of that under full light.
    pub fn run(&mut self, until_ms: f32) -> Vec<f32> {
        let scene = self.scene;
        if !self.sensor.memory {
            self.illuminate(|light| scene.light(until_ms, light));
            return self.drive.clone();
        }
        let span_ms = until_ms - self.now_ms;
        let steps = (span_ms / scene.step_ms() - 1e-2).ceil().max(f32::from(span_ms > 0.0));
        for step in 1..=steps as usize {
            self.step(self.now_ms + span_ms * (step as f32 / steps), span_ms / steps);
        }
        self.now_ms = until_ms;
        let mut photocurrents = vec![0.0; self.drive.len()];
        for Part { kinetics, state, .. } in &self.parts {
            photocurrents.iter_mut().zip(state).for_each(|(sum, state)| *sum += kinetics.share * state);
        }
        photocurrents
    }

    /// Holds the light of `at_ms` for `step_ms`.
    fn step(&mut self, at_ms: f32, step_ms: f32) {
        let scene = self.scene;
        self.illuminate(|light| scene.light(at_ms, light));
        let Sensor { facilitation, facilitation_ms, decay_ms, .. } = *self.sensor;
        let fading = step_ms / facilitation_ms.unwrap_or(decay_ms).max(f32::MIN_POSITIVE);
        let facilitate = |((before, gain), &drive): (&mut (f32, f32), &f32)| {
            *gain += facilitation * (*before - drive).max(0.0);
            if *gain > 0.0 && drive < 1.0 {
                *gain *= (-fading * (1.0 - drive)).exp();
            }
            *before = drive;
            drive * (1.0 + *gain)
        };
        let facilitated: Vec<f32> = self.primed.iter_mut().zip(&self.drive).map(facilitate).collect();
        let drive = if facilitated.is_empty() { &self.drive } else { &facilitated };
        self.parts.iter_mut().for_each(|part| part.step(drive, step_ms));
    }

    fn illuminate(&mut self, shine: impl FnOnce(&mut [f32])) {
        if self.sensor.light_exponent == 1.0 {
            return shine(&mut self.drive);
        }
        shine(&mut self.light);
        for ((drive, light), before) in self.drive.iter_mut().zip(&self.light).zip(&self.driven_by) {
            if light != before {
                *drive = light.powf(self.sensor.light_exponent);
            }
        }
        std::mem::swap(&mut self.light, &mut self.driven_by);
    }
}
