//! The photocurrent kernel: what a spec asks for, and the levels that are programmed.

use super::Sensor;
use super::device::{MAX_KERNEL_SIDE, MAX_MAPS};
use super::levels::nearest;
use crate::data::{Invalid, require};
use crate::graph::Shape;
use crate::window::Window;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

type Rows = Vec<Vec<f32>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected none, sobel, sobel_x, sobel_y, laplacian, gaussian, trained, a matrix such as \
                 [[1, -1], [1, -1]], or a list of matrices"
)]
pub enum Kernel {
    Named(KernelName),
    /// Rows from the top. Only the ratios of the entries matter.
    Matrix(Rows),
    /// A matrix for each output map.
    Matrices(Vec<Rows>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KernelName {
    /// Each pixel goes straight to the ADC.
    None,
    /// Two maps: `sobel_x`, then `sobel_y`.
    #[serde(alias = "Sobel")]
    Sobel,
    SobelX,
    SobelY,
    #[serde(alias = "Laplacian")]
    Laplacian,
    #[serde(alias = "Gaussian")]
    Gaussian,
    /// Learnt with the network, under the device's levels and noise.
    Trained,
}

impl Default for Kernel {
    fn default() -> Self {
        Self::Named(KernelName::None)
    }
}

impl Kernel {
    pub fn is_none(&self) -> bool {
        *self == Self::Named(KernelName::None)
    }

    pub fn is_trained(&self) -> bool {
        *self == Self::Named(KernelName::Trained)
    }

    /// The wanted matrix of each map; a trained kernel has none.
    pub(super) fn matrices(&self) -> Vec<Rows> {
        let rows = |matrix: [[i8; 3]; 3]| matrix.map(|row| row.map(f32::from).to_vec()).to_vec();
        let sobel_x = rows([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]);
        let sobel_y = rows([[-1, -2, -1], [0, 0, 0], [1, 2, 1]]);
        match self {
            Self::Matrix(rows) => vec![rows.clone()],
            Self::Matrices(matrices) => matrices.clone(),
            Self::Named(KernelName::None) => vec![vec![vec![1.0]]],
            Self::Named(KernelName::Sobel) => vec![sobel_x, sobel_y],
            Self::Named(KernelName::SobelX) => vec![sobel_x],
            Self::Named(KernelName::SobelY) => vec![sobel_y],
            Self::Named(KernelName::Laplacian) => vec![rows([[0, 1, 0], [1, -4, 1], [0, 1, 0]])],
            Self::Named(KernelName::Gaussian) => vec![rows([[1, 2, 1], [2, 4, 2], [1, 2, 1]])],
            Self::Named(KernelName::Trained) => Vec::new(),
        }
    }

    pub(super) fn check(&self, levels: &[f32]) -> Result<(), Invalid> {
        if self.is_none() || self.is_trained() {
            return Ok(());
        }
        let matrices = self.matrices();
        require((1..=MAX_MAPS).contains(&matrices.len()), "kernel", format_args!("give 1 to {MAX_MAPS} matrices"))?;
        let (height, width) = (matrices[0].len(), matrices[0].first().map_or(0, Vec::len));
        let message = format_args!("a side must be from 1 to {MAX_KERNEL_SIDE}, and this is {height}x{width}");
        require([height, width].iter().all(|side| (1..=MAX_KERNEL_SIDE).contains(side)), "kernel", message)?;
        for rows in &matrices {
            let message = format_args!("each matrix needs {height} rows of {width}, as the first row has");
            require(rows.len() == height && rows.iter().all(|row| row.len() == width), "kernel", message)?;
            let entries = rows.concat();
            require(entries.iter().all(|entry| entry.is_finite()), "kernel", "each entry must be a finite number")?;
            require(entries.iter().any(|&entry| entry != 0.0), "kernel", "a matrix of zeros passes no signal")?;
            let has_sign = |entry: &f32| *entry == 0.0 || levels.iter().any(|level| level * entry > 0.0);
            let message = "the kernel needs a sign that no level has; list levels of both signs, or set \
                           `mirror_levels: true` if the device can reverse each one, or `device_pairs: true`";
            require(entries.iter().all(has_sign), "levels", message)?;
        }
        Ok(())
    }
}

/// A kernel as it is programmed into the cells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    pub window: Window,
    /// A given kernel treats each channel apart, and a trained one sums them.
    pub groups: usize,
    /// By map, row, column and the group's channel, as shares of the largest level.
    pub responsivities: Vec<f32>,
}

impl Sensor {
    /// The nearest that the levels come to the kernel; `None` for a kernel that has yet to be trained.
    pub fn program(&self, array: Shape) -> Option<Matrix> {
        let levels = if self.kernel.is_none() { vec![0.0, 1.0] } else { self.responsivities() };
        let maps: Vec<f32> = self.kernel.matrices().iter().flat_map(|rows| snap(&rows.concat(), &levels)).collect();
        let groups = self.stacked(array).channels;
        let responsivities = maps.repeat(groups);
        (!maps.is_empty()).then(|| Matrix { window: self.window(array), groups, responsivities })
    }

    /// The level to program into each cell, as CSV. Levels are numbered from 0 in ascending order.
    /// For a pair, it also gives each device's step along the potentiation curve, from 0.
    pub fn levels_csv(&self, array: Shape, matrix: &Matrix) -> String {
        let (measured, levels) = (self.level_values(), self.responsivities());
        let (curve, [lowest, _]) = (self.levels.curve(), self.levels.curve_range());
        let step = |rise: f32| curve.iter().position(|state| state - lowest == rise.max(0.0)).unwrap_or(0);
        let steps = |level: f32| self.device_pairs.then(|| format!(",{},{}", step(level), step(-level)));
        let (depth, window) = (array.channels / matrix.groups, matrix.window);
        let maps_per_group = self.output(array).channels / matrix.groups;
        let line = |(cell, &responsivity): (usize, &f32)| {
            let (map, tap) = (cell / depth / window.taps(), cell / depth % window.taps());
            let (row, column) = (tap / window.columns.size, tap % window.columns.size);
            let (channel, level) = (map / maps_per_group * depth + cell % depth, nearest(&levels, responsivity));
            let (value, steps) = (measured[level], steps(measured[level]).unwrap_or_default());
            format!("{map},{row},{column},{channel},{level},{value},{responsivity}{steps}\n")
        };
        let lines: String = matrix.responsivities.iter().enumerate().map(line).collect();
        let steps = if self.device_pairs { ",positive_step,negative_step" } else { "" };
        format!("map,row,column,channel,level,level_value,responsivity{steps}\n{lines}")
    }
}

/// Scales the largest entry to the level, in the upper half of the range, that keeps the kernel's shape best.
fn snap(wanted: &[f32], levels: &[f32]) -> Vec<f32> {
    let peak = wanted.iter().fold(0.0, |peak: f32, entry| peak.max(entry.abs()));
    let at = |scale: f32| wanted.iter().map(move |entry| levels[nearest(levels, entry / peak * scale)]);
    let error = |scale: f32| at(scale).zip(wanted).map(|(level, entry)| (level / scale - entry / peak).powi(2)).sum();
    // Errors under a thousandth count as a tie, and then the larger scale is taken.
    let cost = |scale: f32| f32::sqrt(error(scale)) - 1e-3 * scale;
    let scales = levels.iter().map(|level| level.abs()).filter(|&scale| scale >= 0.5);
    let best = scales.map(|scale| (cost(scale), scale)).min_by(|a, b| a.0.total_cmp(&b.0));
    at(best.map_or(1.0, |(_, scale)| scale)).collect()
}
