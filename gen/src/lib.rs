//! Builds a small neural network into FPGA hardware, predicts with it, and simulates it.
//!
//! [`Build`] does all that in memory:
//!
//! ```
//! use std::path::Path;
//! use systole::{Arrays, Build, Engine, Frames, progress::Silent, spec::Document};
//!
//! // 64 noisy frames of 2x2 pixels, in which the top or the bottom row is the brighter.
//! let pixels = Vec::from_iter((0..256).map(|at| (at * 37 % 101 + 150 * ((at / 2 + at / 4 + 1) % 2)) as u8));
//! let labels = Vec::from_iter((0..64_u32).map(|frame| frame % 2));
//! let frames = Arrays::new("my frames").with("x", &[64, 2, 2], &pixels)?.with("y", &[64], &labels)?;
//!
//! let text = "{input: {height: 2, width: 2}, layers: [dense: {units: 2}], training: {batch_size: 8, learning_rate: 0.1}}";
//! let mut document = Document::parse(Path::new("rows"), text)?;
//! document.train_on(Frames::Memory(&frames))?;
//! let build = Build::new(&document.spec()?, &Silent)?;
//!
//! let prediction = build.predict(Frames::Memory(&frames), Engine::Fixed)?;
//! assert_eq!((&prediction.outputs[0].dims[..], prediction.accuracy), (&[64, 2][..], Some(1.0)));
//!
//! let simulated = build.simulate(None, Default::default(), &Silent)?;
//! assert_eq!(build.report(Some(&simulated.result)).accuracy.hardware, Some(1.0));
//! assert!(build.files()?.iter().any(|(path, _)| path == "rtl/rows_top.v"));
//! # Ok::<(), systole::Error>(())
//! ```
//!
//! Data flows one way: [`spec`], [`model`], [`hardware`], [`predict`] and [`simulation`], [`report`]. The commands call
//! the same functions through [`stages`], which keeps each result in a build [`folder`].

// The commands use the library by its name, as any other caller does.
extern crate self as systole;

mod build;
pub mod command;
pub mod emit;
pub mod error;
pub mod export;
pub mod figures;
mod fingerprint;
pub mod folder;
pub mod hardware;
mod link;
pub mod loadable;
pub mod model;
pub mod plan;
pub mod predict;
pub mod progress;
pub mod pulse;
pub mod report;
pub mod simulation;
pub mod spec;
pub mod stages;
pub mod sweep;
pub mod synth;
pub mod tune;
mod video;

pub use build::Build;
pub use error::{Error, Result};
pub use fingerprint::set_program;
pub use predict::Engine;
pub use sw::data::{Arrays, Frames};
