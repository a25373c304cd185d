//! Draws the scenes of simulated motion: a bright object over a still background.

use super::pixels::Scene;
use crate::data::{DIRECTIONS, Motion};
use crate::graph::Shape;
use rand::Rng;
use rand_distr::StandardNormal;
use std::f32::consts::TAU;

/// The fewest steps of time in a scene.
const STEPS: f32 = 32.0;

impl Crossing {
    /// Draws a scene. Only the heading depends on `class`.
    pub fn draw(motion: &Motion, array: Shape, duration_ms: f32, class: usize, random: &mut impl Rng) -> Self {
        let outline = OUTLINES[random.random_range(0..OUTLINES.len())];
        let mut draw = |[low, high]: [f32; 2]| low + (high - low) * random.random::<f32>();
        let side = array.height.min(array.width) as f32;
        let end = [array.width, array.height].map(|extent| draw([motion.margin, 1.0 - motion.margin]) * extent as f32);
        let heading = (DIRECTIONS[class].1 + draw([-motion.jitter_degrees, motion.jitter_degrees])).to_radians();
        let (travel, radius) = (draw(motion.travel) * side, (draw(motion.size) * side / 2.0).max(0.5));
        let (turn, brightness, level) = (draw([0.0, TAU]), draw(motion.brightness), draw(motion.background));
        let tint = if array.channels == 1 { 1.0 } else { 0.6 };
        let colour = (0..array.channels).map(|_| brightness * draw([tint, 1.0])).collect();
        // A wave along each axis gives anything from an even field through a gradient to patches.
        let [across, down] = [array.width, array.height].map(|extent| {
            let (depth, cycles, phase) = (draw([0.0, 0.5]), draw([0.0, 2.5]), draw([0.0, TAU]));
            let wave = |at: usize| 1.0 - depth * (1.0 + (phase + TAU * cycles * at as f32 / extent as f32).sin()) / 2.0;
            (0..extent).map(wave).collect::<Vec<f32>>()
        });
        let grain = draw(motion.noise);
        let mut background = Vec::with_capacity(array.elements());
        for light in down.iter().flat_map(|down| across.iter().map(move |across| level * down * across)) {
            let speck = |_| (light + grain * random.sample::<f32, _>(StandardNormal)).clamp(0.0, 1.0);
            background.extend((0..array.channels).map(speck));
        }
        let path = [travel * heading.cos(), travel * heading.sin()];
        let steps = (travel / radius).clamp(STEPS, 8.0 * STEPS).ceil();
        Self { array, duration_ms, steps, background, colour, outline, radius, turn: turn.sin_cos(), end, path }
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

/// One object's path across the array. Positions are (x, y) in pixels from the top left corner.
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
