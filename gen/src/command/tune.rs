//! `systole tune`.

use super::console::{self, Console};
use super::settings::{HardwareOptions, Network};
use std::path::PathBuf;
use systole::{Result, tune};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    hardware: HardwareOptions,
    /// The points of accuracy that may be lost against float, on validation frames
    #[arg(long, value_name = "POINTS", default_value_t = 0.5)]
    max_loss: f64,
    /// The spec to write
    #[arg(short, long, value_name = "TUNED.yaml", default_value = "tuned.yaml")]
    output: PathBuf,
}

pub fn run(Args { network, hardware, max_loss, output }: Args) -> Result<()> {
    let mut document = network.open()?;
    hardware.apply(&mut document)?;
    tune::check_output(&output)?;
    let tuned = tune::tune(&document, max_loss, &Console::default())?;
    let (plot, spec) = (tuned.write(&output)?, output.display());
    let table =
        if tuned.best.settings.is_empty() { String::new() } else { systole::report::table(&tuned.table()) + "\n\n" };
    console::print(&format!(
        "{table}{}\nWrote {spec} and {}. Next: systole build {spec}",
        tuned.summary(),
        plot.display()
    ))
}
