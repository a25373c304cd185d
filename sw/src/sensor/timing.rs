//! How fast scenes are played, where the spec does not say.

use super::Sensor;
use crate::data::Motion;

const DECAYS_IN_A_SCENE: f32 = 4.0;
const FRAMES_IN_A_SCENE: f32 = 10.0;
/// For a clip with no timing of its own, unless that is outside this range of decay times. Outside it, the pixels
/// would keep nothing of the frame before, or could not tell it from the last.
const CLIP_FRAME_MS: f32 = 20.0;
const CLIP_FRAME_DECAYS: [f32; 2] = [0.1, 2.0];
/// This gives a scene of an hour. A sensor that is slower still counts as frozen.
const LONGEST_DECAY_MS: f32 = 9e5;
/// For a sensor that decays at once.
const PLAIN_DECAY_MS: f32 = 50.0;

impl Sensor {
    /// The decay time that scenes are timed for.
    pub fn nominal_ms(&self) -> f32 {
        self.nominal_decay_ms.unwrap_or_else(|| self.memory_ms())
    }

    /// That time, within the range that scenes can follow.
    fn timed_decay_ms(&self) -> f32 {
        let ms = self.nominal_ms().min(LONGEST_DECAY_MS);
        if ms > 1e-6 { ms } else { PLAIN_DECAY_MS }
    }

    /// How long a simulated object moves.
    pub(super) fn duration_ms(&self, motion: &Motion) -> f32 {
        motion.duration_ms.unwrap_or_else(|| DECAYS_IN_A_SCENE * self.timed_decay_ms())
    }

    /// The time between frames of simulated motion.
    pub(super) fn motion_frame_ms(&self, duration_ms: f32) -> f32 {
        self.frame_ms.unwrap_or(duration_ms / FRAMES_IN_A_SCENE)
    }

    /// The time between the frames of a clip. `own_ms` is what its file says.
    pub(super) fn clip_frame_ms(&self, own_ms: Option<f32>) -> f32 {
        self.frame_ms.or(own_ms).unwrap_or_else(|| {
            let [least, most] = CLIP_FRAME_DECAYS.map(|decays| decays * self.timed_decay_ms());
            CLIP_FRAME_MS.clamp(least, most)
        })
    }

    /// The time between stacked frames, in whole frames. They span a decay time, as the pixels' memory does, or the
    /// scene if that is shorter.
    pub(super) fn stack_gap_ms(&self, duration_ms: f32, frame_ms: f32) -> f32 {
        let gap_ms = self.nominal_ms().min(duration_ms) / (self.stacked_frames - 1) as f32;
        frame_ms * (gap_ms / frame_ms + 1e-3).floor().max(1.0)
    }
}
