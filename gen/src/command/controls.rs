//! `systole controls`.

use super::console::Console;
use super::settings::Network;
use super::sweep::{Sharing, print};
use std::path::PathBuf;
use sw::sensor::Sensor;
use systole::Result;
use systole::sweep::Controls;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    network: Network,
    /// How many seeds to run for each control, counting up from the spec's
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    seeds: u16,
    /// How many frames the conventional sensor stacks
    #[arg(long, value_name = "N", default_value_t = Sensor::USUAL_STACK as u16)]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=64))]
    stack: u16,
    #[command(flatten)]
    sharing: Sharing,
    /// The folder for the runs, the tables and the figure
    #[arg(short, long, value_name = "DIR", default_value = "out/controls")]
    output: PathBuf,
}

pub fn run(Args { network, seeds, stack, sharing, output }: Args) -> Result<()> {
    let batch = sharing.batch(seeds, output);
    let swept = Controls { stack: stack.into() }.run(&network.open()?, &batch, &Console::default())?;
    print(&swept, &batch)
}
