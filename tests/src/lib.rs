//! Agreement across the crates.

#![cfg(test)]

mod circuits;
mod continuous;
mod emitted;
mod framing;
mod loadable;
mod netlists;
mod networks;
mod planner;
mod ports;
mod proofs;
mod simulator;
mod tools;
mod wiring;
