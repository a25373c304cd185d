//! The responsivities that a cell can be programmed to.

use crate::data::table::{Table, with_text};
use crate::data::{Error, Fault, Invalid, refuse, require, within};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const MAX_LEVELS: usize = 1 << 16;
/// Words in the heading of a file's column of levels, best first.
const HEADINGS: [&str; 5] = ["responsivit", "current", "conductance", "weight", "value"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a count of levels, a list of measured levels, or the name of a CSV file")]
pub enum Levels {
    /// Spread evenly from -1 to 1; only an odd count includes zero.
    Count(usize),
    /// In any unit.
    Measured(Vec<f32>),
    /// A CSV file with a column of measured levels.
    File(PathBuf),
}

impl Levels {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        with_text(path, parse).map(Self::Measured)
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        match self {
            Self::Count(count) => within("levels", *count, 2..=MAX_LEVELS),
            Self::Measured(levels) => {
                require(levels.iter().all(|level| level.is_finite()), "levels", "each must be a finite number")?;
                let message = format_args!("give from 2 to {MAX_LEVELS} different levels");
                require((2..=MAX_LEVELS).contains(&self.values(false).len()), "levels", message)
            }
            Self::File(_) => require(false, "levels", "the file has not been read; call `Sensor::resolve` first"),
        }
    }

    /// The distinct levels in ascending order, in their own unit.
    pub(super) fn values(&self, mirrored: bool) -> Vec<f32> {
        let mut values: Vec<f32> = match self {
            &Self::Count(count) => {
                (0..count).map(|level| ((2 * level + 1) as f32 - count as f32) / (count - 1) as f32).collect()
            }
            Self::Measured(levels) if mirrored => levels.iter().flat_map(|&level| [level, 0.0 - level]).collect(),
            Self::Measured(levels) => levels.clone(),
            Self::File(_) => Vec::new(),
        };
        values.sort_by(f32::total_cmp);
        values.dedup();
        values
    }

    pub(super) fn check_curve(&self) -> Result<(), Invalid> {
        let Self::Measured(levels) = self else { return Ok(()) };
        let has_one_sign = levels.iter().all(|&level| level >= 0.0) || levels.iter().all(|&level| level <= 0.0);
        require(has_one_sign, "levels", "with `device_pairs` these are the states of one device, which have one sign")
    }

    /// The sizes of one device's states, in the order of its potentiation curve. A count rises evenly from 0 to 1.
    pub(super) fn curve(&self) -> Vec<f32> {
        match self {
            &Self::Count(count) => (0..count).map(|step| step as f32 / (count - 1) as f32).collect(),
            Self::Measured(levels) => levels.iter().map(|level| level.abs()).collect(),
            Self::File(_) => Vec::new(),
        }
    }

    pub(super) fn curve_range(&self) -> [f32; 2] {
        self.curve().into_iter().fold([f32::INFINITY, 0.0], |[low, high], state| [low.min(state), high.max(state)])
    }

    /// The levels of a pair of devices, one of which stays in its lowest state, in ascending order.
    pub(super) fn differences(&self) -> Vec<f32> {
        let [lowest, _] = self.curve_range();
        Self::Measured(self.curve().into_iter().map(|state| state - lowest).collect()).values(true)
    }
}

/// The index of the level nearest to `wanted`; `levels` ascend.
pub(super) fn nearest(levels: &[f32], wanted: f32) -> usize {
    let above = levels.partition_point(|&level| level < wanted).clamp(1, levels.len() - 1);
    above - usize::from(wanted - levels[above - 1] < levels[above] - wanted)
}

pub(super) fn parse(text: &str) -> Result<Vec<f32>, Fault> {
    let table = Table::new(text, |_| false)?;
    let headed = |word| table.header.iter().position(|name| name.to_lowercase().contains(word));
    let column = HEADINGS.into_iter().find_map(headed);
    let (mut rows, mut levels, mut width) = (table.rows(), Vec::new(), table.header.len());
    while let Some(row) = rows.next()? {
        width = if width == 0 { row.width } else { width };
        table.check_width(row, width)?;
        if column.is_none() && width > 1 && !levels.is_empty() {
            refuse!("there are {width} columns; head the one that holds the levels `responsivity`");
        }
        for column in column.map_or(0..width, |column| column..column + 1) {
            levels.push(table.number(row, column)? as f32);
        }
    }
    if levels.len() < 2 {
        refuse!("there must be two levels or more");
    }
    Ok(levels)
}
