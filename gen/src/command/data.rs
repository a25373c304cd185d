//! `systole data`.

use super::console::{self, Console};
use super::settings::Network;
use std::path::PathBuf;
use systole::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    network: Network,
    /// The folder for the sets and the contact sheet
    #[arg(short, long, value_name = "DIR", default_value = "out/data")]
    output: PathBuf,
}

pub fn run(Args { network, output }: Args) -> Result<()> {
    let description = systole::export::publish(&network.open()?.spec()?, &output, &Console::default())?;
    console::print(&format!("Wrote {description} to {}", output.display()))
}
