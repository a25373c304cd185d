//! `systole synth`.

use super::console::{self, Console};
use super::settings::{boards, targets};
use std::path::PathBuf;
use systole::stages::{self, SynthOptions};
use systole::{Result, report};

#[derive(clap::Args)]
pub struct Args {
    /// A build folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The chip [default: the build's, or else the smallest ECP5 that holds it]
    #[arg(long, value_name = "NAME", value_parser = targets())]
    target: Option<String>,
    /// Add a UART bridge and pin constraints, plan again with room for them, and pack a bitstream
    #[arg(long, value_name = "NAME", value_parser = boards())]
    board: Option<String>,
    /// Stop after Yosys
    #[arg(long, conflicts_with = "board")]
    no_route: bool,
    /// The most runs of place and route, each with another placer or seed [default: 4 to meet a clock or a rate, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    effort: Option<u32>,
    /// The placer's first seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u32,
}

pub fn run(Args { folder, target, board, no_route, effort, seed }: Args) -> Result<()> {
    let options = SynthOptions { target, board, route: !no_route, effort, seed };
    let report = stages::synthesise(&folder, &options, &Console::default())?;
    console::print(&report::synthesis_table(&report, &folder))
}
