//! A bright object that moves over a still background in one of eight directions.

use super::device::MAX_TIME_MS;
use super::pixels::Scene;
use super::{Sensor, within};
use crate::data::{Invalid, require};
use crate::graph::Shape;
use rand::Rng;
use rand_distr::StandardNormal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::f32::consts::TAU;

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

const STEPS: f32 = 32.0;
/// Unless it is set, a scene lasts this many of the sensor's decay times.
const DECAYS_IN_A_SCENE: f32 = 4.0;
/// An hour. A sensor that is slower still counts as frozen.
const LONGEST_SCENE_MS: f32 = 3.6e6;
/// For a sensor that decays at once.
const PLAIN_SCENE_MS: f32 = 200.0;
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
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        within("motion.train", self.train, DIRECTIONS.len()..=MAX_FRAMES)?;
        within("motion.test", self.test, 1..=MAX_FRAMES)?;
        within("motion.duration_ms", self.duration_ms.unwrap_or(1.0), 1e-6..=MAX_TIME_MS)?;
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

    /// How long the object moves in front of this sensor.
    pub fn duration_before(&self, sensor: &Sensor) -> f32 {
        let fitting_ms = (DECAYS_IN_A_SCENE * sensor.memory_ms()).min(LONGEST_SCENE_MS);
        self.duration_ms.unwrap_or(if fitting_ms > 1e-6 { fitting_ms } else { PLAIN_SCENE_MS })
    }

    /// Draws a scene. Only the heading depends on `class`.
    pub(super) fn scene(&self, array: Shape, duration_ms: f32, class: usize, random: &mut impl Rng) -> Crossing {
        let outline = OUTLINES[random.random_range(0..OUTLINES.len())];
        let mut draw = |[low, high]: [f32; 2]| low + (high - low) * random.random::<f32>();
        let side = array.height.min(array.width) as f32;
        let end = [array.width, array.height].map(|extent| draw([self.margin, 1.0 - self.margin]) * extent as f32);
        let heading = (DIRECTIONS[class].1 + draw([-self.jitter_degrees, self.jitter_degrees])).to_radians();
        let (travel, radius) = (draw(self.travel) * side, (draw(self.size) * side / 2.0).max(0.5));
        let (turn, brightness, level) = (draw([0.0, TAU]), draw(self.brightness), draw(self.background));
        let tint = if array.channels == 1 { 1.0 } else { 0.6 };
        let colour = (0..array.channels).map(|_| brightness * draw([tint, 1.0])).collect();
        // A wave along each axis gives anything from an even field through a gradient to patches.
        let [across, down] = [array.width, array.height].map(|extent| {
            let (depth, cycles, phase) = (draw([0.0, 0.5]), draw([0.0, 2.5]), draw([0.0, TAU]));
            let wave = |at: usize| 1.0 - depth * (1.0 + (phase + TAU * cycles * at as f32 / extent as f32).sin()) / 2.0;
            (0..extent).map(wave).collect::<Vec<f32>>()
        });
        let grain = draw(self.noise);
        let mut background = Vec::with_capacity(array.elements());
        for light in down.iter().flat_map(|down| across.iter().map(move |across| level * down * across)) {
            let speck = |_| (light + grain * random.sample::<f32, _>(StandardNormal)).clamp(0.0, 1.0);
            background.extend((0..array.channels).map(speck));
        }
        let path = [travel * heading.cos(), travel * heading.sin()];
        let steps = (travel / radius).clamp(STEPS, 8.0 * STEPS).ceil();
        Crossing { array, duration_ms, steps, background, colour, outline, radius, turn: turn.sin_cos(), end, path }
    }
}

/// About how far a point lies outside a shape that fits the unit circle; negative inside.
type Outline = fn(f32, f32) -> f32;

const OUTLINES: [Outline; 7] = [disc, ellipse, square, bar, triangle, ring, cross];

fn disc(x: f32, y: f32) -> f32 {
    (x * x + y * y).sqrt() - 1.0
}

fn ellipse(x: f32, y: f32) -> f32 {
    0.8 * disc(x, y / 0.65)
}

fn square(x: f32, y: f32) -> f32 {
    x.abs().max(y.abs()) - 0.7
}

fn bar(x: f32, y: f32) -> f32 {
    (x.abs() - 0.9).max(y.abs() - 0.4)
}

fn triangle(x: f32, y: f32) -> f32 {
    y.max(0.866 * x.abs() - 0.5 * y) - 0.5
}

fn ring(x: f32, y: f32) -> f32 {
    (disc(x, y) + 0.28).abs() - 0.28
}

fn cross(x: f32, y: f32) -> f32 {
    bar(x, y).min(bar(y, x))
}

/// One object's journey. Positions are (x, y) in pixels from the top left corner.
pub(super) struct Crossing {
    array: Shape,
    duration_ms: f32,
    steps: f32,
    background: Vec<f32>,
    colour: Vec<f32>,
    outline: Outline,
    radius: f32,
    /// The sine and cosine of the outline's rotation.
    turn: (f32, f32),
    end: [f32; 2],
    path: [f32; 2],
}

impl Scene for Crossing {
    fn duration_ms(&self) -> f32 {
        self.duration_ms
    }

    fn step_ms(&self) -> f32 {
        self.duration_ms / self.steps
    }

    fn light_before(&self, light: &mut [f32]) {
        light.copy_from_slice(&self.background);
    }

    fn lead_ms(&self) -> f32 {
        0.0
    }

    fn light(&self, at_ms: f32, light: &mut [f32]) {
        self.light_before(light);
        let [x, y] = [0, 1].map(|axis| self.end[axis] - self.path[axis] * (1.0 - at_ms / self.duration_ms));
        let reach = self.radius + 0.5;
        let near =
            |centre: f32, extent: usize| (centre - reach) as usize..((centre + reach + 1.0) as usize).min(extent);
        let (sine, cosine) = (self.turn.0 / self.radius, self.turn.1 / self.radius);
        for row in near(y, self.array.height) {
            for column in near(x, self.array.width) {
                let (right, down) = (column as f32 + 0.5 - x, row as f32 + 0.5 - y);
                let outside = (self.outline)(right * cosine + down * sine, down * cosine - right * sine);
                let cover = (0.5 - outside * self.radius).clamp(0.0, 1.0);
                let pixel = &mut light[(row * self.array.width + column) * self.array.channels..];
                pixel.iter_mut().zip(&self.colour).for_each(|(light, colour)| *light += cover * (colour - *light));
            }
        }
    }
}
