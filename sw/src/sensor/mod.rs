//! A photosensor array with memory, and the photocurrent kernel and ADC behind it.
//!
//! ```text
//! light -> pixels with memory -> kernel of signed responsivities -> noise -> ADC -> codes
//! ```
//!
//! ```
//! use sw::{data::{Motion, Source}, graph::Shape, sensor};
//!
//! let motion = Motion { train: 80, test: 16, ..Default::default() };
//! let source = Source { motion: Some(motion), ..Default::default() };
//! let data = sensor::acquire(&source, None, Shape::new(28, 28, 1), 8, 0)?;
//! assert_eq!(data.test.frames(), 16);
//! # Ok::<(), sw::data::Error>(())
//! ```

mod cells;
mod cost;
mod device;
mod draws;
mod experiment;
mod kernel;
mod levels;
mod motion;
mod pixels;
mod programmed;
mod pulse;
mod readout;
mod sequence;
mod timing;

pub use cost::{Cost, Energy};
pub use device::Sensor;
pub use experiment::{Experiment, acquire};
pub use kernel::{Kernel, KernelName, Matrix};
pub use levels::Levels;
pub use programmed::Programmed;
pub use pulse::{Estimate, Pulse, Trace, TraceFormat};

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
