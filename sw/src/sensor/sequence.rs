//! Recorded frames as a scene for the pixels.

use super::Sensor;
use super::pixels::Scene;
use crate::data::{Clips, Fault};

/// One clip. Each frame is held for the `frame_ms` that end at its own time.
pub(super) struct Sequence<'a> {
    clips: &'a Clips,
    clip: usize,
    steps: usize,
    white: f32,
    pub frame_ms: f32,
}

impl<'a> Sequence<'a> {
    /// `usual_frame_ms` is for a clip whose file has no timing of its own.
    pub fn new(clips: &'a Clips, clip: usize, sensor: &Sensor, usual_frame_ms: Option<f32>) -> Self {
        let frame_ms = sensor.clip_frame_ms(clips.frame_ms(clip).or(usual_frame_ms));
        Self { clips, clip, steps: clips.steps(clip), white: sensor.white.unwrap_or(1.0), frame_ms }
    }
}

impl Scene for Sequence<'_> {
    fn duration_ms(&self) -> f32 {
        (self.steps - 1) as f32 * self.frame_ms
    }

    fn step_ms(&self) -> f32 {
        self.frame_ms
    }

    /// A still scene has always been there, and a sequence starts from darkness.
    fn light_before(&self, light: &mut [f32]) {
        if self.steps == 1 { self.light(0.0, light) } else { light.fill(0.0) }
    }

    fn lead_ms(&self) -> f32 {
        if self.steps == 1 { 0.0 } else { self.frame_ms }
    }

    fn light(&self, at_ms: f32, light: &mut [f32]) {
        let step = ((at_ms / self.frame_ms).round() as usize).min(self.steps - 1);
        self.clips.read(self.clip, step, light);
        light.iter_mut().for_each(|light| *light /= self.white);
    }
}

impl Sensor {
    pub(super) fn check_light(&self, recorded: &Clips) -> Result<(), Fault> {
        let lowest = recorded.lowest();
        if lowest < 0.0 {
            return Err(Fault(format!("behind a `sensor:` the values are light, which cannot be {lowest}")));
        }
        if (self.frame_difference || self.stacked_frames > 1) && recorded.has_stills() {
            let key = if self.frame_difference { "frame_difference" } else { "stacked_frames" };
            return Err(Fault(format!("`{key}` needs sequences: clips, or arrays of (samples, steps, height, width)")));
        }
        Ok(())
    }
}
