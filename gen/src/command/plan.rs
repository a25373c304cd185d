//! `systole plan`.

use super::console;
use super::settings::{HardwareOptions, Network};
use systole::{Result, report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    hardware: HardwareOptions,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
}

pub fn run(Args { network, hardware, json }: Args) -> Result<()> {
    let mut document = network.open()?;
    hardware.apply(&mut document)?;
    let hardware = systole::hardware::estimate(&document.spec()?)?;
    console::print(&if json { format!("{:#}", serde_json::json!(hardware)) } else { report::plan_table(&hardware) })
}
