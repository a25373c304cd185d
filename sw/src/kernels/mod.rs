//! Vector kernels, each written once and picked for the processor at run time.
//!
//! A vector holds the same element of several frames, a *group*, so it is full whatever the layer's shape. Each lane
//! is a 32-bit *word* of one, two or four neighbouring channels, which a dot-product instruction takes at once:
//!
//! ```text
//! tensor[pixel][word of channels][frame]
//! ```
//!
//! Windows, strides and padding are lists of [`Links`] between pixels. No kernel knows of them.

#[macro_use]
mod unit;

mod average;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod channels;
mod correlate;
mod finish;
mod level;
mod links;
mod load;
mod moves;
mod pointwise;
mod pool;
mod product;
mod requantise;
mod rows;
mod squared_error;
mod storage;
mod transform;

pub(crate) use average::Mix;
pub(crate) use channels::Line;
pub(crate) use correlate::Correlation;
pub(crate) use finish::Finish;
pub use level::Level;
pub(crate) use links::Links;
pub(crate) use load::{Loading, Scaling};
pub(crate) use moves::Moves;
pub(crate) use pointwise::Pointwise;
pub(crate) use product::{Channels, Product};
pub(crate) use requantise::NarrowRescale;
pub(crate) use rows::{OptimiserStep, Term};
pub(crate) use squared_error::Wanted;
pub(crate) use storage::{Buffer, Packing, QUAD};
pub(crate) use transform::{MAX_TWINS, Transform};
pub(crate) use unit::{Integers, Reals};
