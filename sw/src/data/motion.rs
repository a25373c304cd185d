//! The settings of simulated motion: a bright object that moves in one of eight directions.

use super::{Invalid, require, within};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each class and its heading, in degrees clockwise from the right.
pub const DIRECTIONS: [(&str, f32); 8] = [
    ("left to right", 0.0),
    ("right to left", 180.0),
    ("up to down", 90.0),
    ("down to up", 270.0),
    ("down and right", 45.0),
    ("up and left", 225.0),
    ("down and left", 135.0),
    ("up and right", 315.0),
];

const MAX_DURATION_MS: f32 = 1e9;
const MAX_FRAMES: usize = 10_000_000;

/// The simulated data set. Each pair is a range to draw from, and lengths are shares of the array's shorter side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Motion {
    /// The number of training frames.
    pub train: usize,
    /// The number of test frames.
    pub test: usize,
    /// How long the object moves before the frame is read: four of the sensor's decay times unless given.
    pub duration_ms: Option<f32>,
    /// How far it moves in that time.
    pub travel: [f32; 2],
    /// Its diameter.
    pub size: [f32; 2],
    /// Its light, from 0 to 1.
    pub brightness: [f32; 2],
    /// The light at the background's brightest.
    pub background: [f32; 2],
    /// The standard deviation of the scene's grain.
    pub noise: [f32; 2],
    /// How far the heading may stray from its class's, either way.
    pub jitter_degrees: f32,
    /// The share of the height and width, at each edge, in which the object never ends.
    pub margin: f32,
}

impl Default for Motion {
    fn default() -> Self {
        Self {
            train: 8000,
            test: 2000,
            duration_ms: None,
            travel: [0.4, 1.2],
            size: [0.11, 0.24],
            brightness: [0.5, 1.0],
            background: [0.0, 0.25],
            noise: [0.0, 0.02],
            jitter_degrees: 5.0,
            margin: 0.18,
        }
    }
}

impl Motion {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        within("motion.train", self.train, DIRECTIONS.len()..=MAX_FRAMES)?;
        within("motion.test", self.test, 1..=MAX_FRAMES)?;
        within("motion.duration_ms", self.duration_ms.unwrap_or(1.0), 1e-6..=MAX_DURATION_MS)?;
        within("motion.jitter_degrees", self.jitter_degrees, 0.0..=22.5)?;
        within("motion.margin", self.margin, 0.0..=0.5)?;
        for (key, [low, high], most) in [
            ("motion.travel", self.travel, 4.0),
            ("motion.size", self.size, 1.0),
            ("motion.brightness", self.brightness, 1.0),
            ("motion.background", self.background, 1.0),
            ("motion.noise", self.noise, 1.0),
        ] {
            within(key, low, 0.0..=most)?;
            within(key, high, 0.0..=most)?;
            require(low <= high, key, format_args!("give the lower end first: [{high}, {low}]"))?;
        }
        Ok(())
    }
}
