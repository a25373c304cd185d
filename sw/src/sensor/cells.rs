//! The kernel's cells: the devices that hold a level, the error in programming them, and their drift.

use super::Sensor;
use super::draws::normal;
use rand::Rng;

/// What one cell does to its pixel's current.
pub(super) struct Cell {
    pub responsivity: f32,
    /// The sum of the sizes of its devices' responsivities, which carries shot noise.
    pub size: f32,
}

/// How a sensor's cells are made. Sizes are shares of the largest level.
#[derive(Clone, Copy, Default)]
pub(super) struct Cells {
    /// In a pair, the responsivity of the device that is left in its lowest state.
    rest: Option<f32>,
    /// The standard deviation of one device's programmed responsivity.
    error: f32,
    /// Minus the logarithm of the share that drift leaves of a typical device, and its standard deviation.
    drift: (f32, f32),
}

impl Sensor {
    /// The cells just after they are programmed, or once they have `drifted`.
    pub(super) fn cells(&self, drifted: bool) -> Cells {
        if self.kernel.is_none() {
            return Cells::default();
        }
        let rest = self.device_pairs.then(|| {
            let [lowest, highest] = self.levels.curve_range();
            lowest / (highest - lowest)
        });
        let drift = if drifted { self.drift_exponent * self.drift_time_s.ln() } else { 0.0 };
        let error = self.programming_error * (1.0 + rest.unwrap_or(0.0));
        Cells { rest, error, drift: (drift, drift * self.drift_variation) }
    }

    /// The standard deviation of a cell's responsivity as programmed, as a share of the largest level.
    pub fn cell_error(&self) -> f32 {
        let Cells { rest, error, .. } = self.cells(false);
        if rest.is_some() { error * 2_f32.sqrt() } else { error }
    }
}

impl Cells {
    pub fn draw(&self, level: f32, random: &mut impl Rng) -> Cell {
        let mut device = |wanted: f32| {
            let (programmed, (drift, spread)) = (wanted + normal(random, self.error), self.drift);
            if drift > 0.0 { programmed * (-(drift + normal(random, spread)).max(0.0)).exp() } else { programmed }
        };
        let (positive, negative) = match self.rest {
            Some(rest) => (device(rest + level.max(0.0)), device(rest - level.min(0.0))),
            None => (device(level), 0.0),
        };
        Cell { responsivity: positive - negative, size: positive.abs() + negative.abs() }
    }

    /// The [`Cell::size`] at half the largest level.
    pub fn typical_size(&self) -> f32 {
        0.5 + 2.0 * self.rest.unwrap_or(0.0)
    }
}
