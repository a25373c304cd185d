//! A photosensor array with memory, and the photocurrent kernel and ADC behind it.
//!
//! ```text
//! light -> pixels with memory -> kernel of signed responsivities -> noise -> ADC -> codes
//! ```
//!
//! ```
//! use sw::{data::Source, graph::Shape, sensor};
//!
//! let motion = sensor::Motion { train: 80, test: 16, ..Default::default() };
//! let source = Source { motion: Some(motion), ..Default::default() };
//! let data = sensor::acquire(&source, None, Shape::new(28, 28, 1), 8, 0)?;
//! assert_eq!(data.test.frames(), 16);
//! # Ok::<(), sw::data::Error>(())
//! ```

mod cells;
mod device;
mod draws;
mod experiment;
mod kernel;
mod levels;
mod motion;
mod pixels;
mod pulse;
mod readout;

pub use device::Sensor;
pub use experiment::{Experiment, Programmed, acquire};
pub use kernel::{Kernel, KernelName, Matrix};
pub use levels::Levels;
pub use motion::{DIRECTIONS, Motion};
pub use pulse::{Estimate, Pulse, Trace, TraceFormat};

use crate::data::{Invalid, require};
use std::fmt::Display;
use std::ops::RangeInclusive;

fn within<T: PartialOrd + Display>(key: &'static str, value: T, range: RangeInclusive<T>) -> Result<(), Invalid> {
    require(range.contains(&value), key, format_args!("must be from {} to {}, not {value}", range.start(), range.end()))
}

#[cfg(test)]
mod tests;
