//! Streaming blocks on rust_hdl, and their cycle-accurate simulator.

pub mod board;

pub mod blocks;

pub mod circuit;

pub mod clock;
pub mod cost;

pub mod design;
pub mod hdl;

pub mod schedule;

pub mod sim;
pub mod target;

mod sources;
pub use sources::sources;
