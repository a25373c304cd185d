//! The command line: a file for each command. The program and the Python package both run it. Nothing else here prints.

mod build;
pub mod console;
mod controls;
mod data;
mod fit;
mod plan;
mod predict;
mod settings;
mod setup;
mod sim;
mod sweep;
mod synth;
mod tune;

use clap::{Parser, Subcommand};
use std::ffi::OsString;
use std::io::{IsTerminal, stderr};
use systole::{Error, Result};

/// From a small convolutional network to verified FPGA hardware.
///
/// With no command, builds the embedded motion example into out/motion.
/// Exit status: 0 on success, 1 when a check or an outside tool fails, 2 for bad input.
#[derive(Parser)]
#[command(name = "systole", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many threads to use [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented starter spec
    Init(setup::Init),
    /// Print the plan, its rate and its estimated resources, with no training
    Plan(plan::Args),
    /// Do the whole job: data, training, fixed point, hardware, simulation, report
    Build(build::Args),
    /// Stop after the fixed-point weights
    Train(build::Train),
    /// Write a build's outputs for the frames in a file
    Predict(predict::Args),
    /// Simulate a build's hardware cycle by cycle against both references
    Sim(sim::Args),
    /// Run Yosys and nextpnr on a build, or make a bitstream for a board
    Synth(synth::Args),
    /// Find the widths and sparsity that give the fastest design for a chip, within a loss of accuracy
    Tune(tune::Args),
    /// Train at each combination of some keys' values, for a table and plots
    Sweep(sweep::Args),
    /// Compare the sensor with no kernel, a blur, no memory and conventional sensors, in accuracy and cost
    Controls(controls::Args),
    /// Fit the sensor's time constants to a measured pulse response
    Fit(fit::Args),
    /// Export a spec's frames as the network gets them, with a contact sheet
    Data(data::Args),
    /// Print the spec's JSON Schema, for editors
    Schema,
    /// Print a shell's completions
    Completions(setup::Completions),
}

/// Runs the command, whose first argument is its own name, and returns its exit status. It exits at once on `--help`
/// or on wrong usage.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let Err(error) = run(Cli::parse_from(arguments)) else { return 0 };
    console::log(&error.render(stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()));
    error.status()
}

fn run(cli: Cli) -> Result<()> {
    if let Some(threads) = cli.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global().map_err(Error::failed)?;
    }
    match cli.command {
        None => build::example(),
        Some(Command::Init(args)) => setup::init(args),
        Some(Command::Plan(args)) => plan::run(args),
        Some(Command::Build(args)) => build::run(args),
        Some(Command::Train(args)) => build::train(args),
        Some(Command::Predict(args)) => predict::run(args),
        Some(Command::Sim(args)) => sim::run(args),
        Some(Command::Synth(args)) => synth::run(args),
        Some(Command::Tune(args)) => tune::run(args),
        Some(Command::Sweep(args)) => sweep::run(args),
        Some(Command::Controls(args)) => controls::run(args),
        Some(Command::Fit(args)) => fit::run(args),
        Some(Command::Data(args)) => data::run(args),
        Some(Command::Schema) => setup::schema(),
        Some(Command::Completions(args)) => setup::completions(args),
    }
}
