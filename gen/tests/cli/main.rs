//! Tests that run the `systole` binary.

#[cfg(unix)]
mod board;
mod build;
mod continuous;
mod controls;
mod data;
mod formats;
mod judge;
mod library;
mod loadable;
mod numbers;
mod ports;
mod refusals;
mod regression;
#[cfg(unix)]
mod safety;
mod sensor;
mod support;
mod sweep;
mod synth;
mod tune;
mod tutorial;
mod upgrade;
mod video;
