//! `systole build`, `systole train`, and `systole` alone.

use super::console::{self, Console};
use super::settings::{HardwareOptions, Network};
use std::path::{Path, PathBuf};
use systole::Result;
use systole::report::{self, Report};
use systole::spec::{Document, Spec};
use systole::stages::{self, Goal};

#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    network: Network,
    /// The build folder [default: out/NAME]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    train: Train,
    #[command(flatten)]
    hardware: HardwareOptions,
    /// Make the image of these weights for the loadable design in this build folder, whose hardware settings hold
    #[arg(long, value_name = "DIR", conflicts_with = "HardwareOptions")]
    hardware_from: Option<PathBuf>,
    /// How many test frames to simulate; 0 skips simulation [default: all, or fewer of a large network]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
}

pub fn run(Args { train, hardware, hardware_from, frames }: Args) -> Result<()> {
    let mut document = train.network.open()?;
    hardware.apply(&mut document)?;
    let mut spec = document.spec()?;
    hardware_from.iter().try_for_each(|old| stages::use_hardware_from(&mut spec, old))?;
    build(&spec, train.output, Goal::Hardware { frames })
}

pub fn train(Train { network, output }: Train) -> Result<()> {
    build(&network.open()?.spec()?, output, Goal::Weights)
}

pub fn example() -> Result<()> {
    build(&Document::example().spec()?, None, Goal::Hardware { frames: None })
}

fn build(spec: &Spec, output: Option<PathBuf>, goal: Goal) -> Result<()> {
    let folder = output.unwrap_or_else(|| Path::new("out").join(hw::hdl::identifier(&spec.name)));
    let report = stages::build(spec, &folder, goal, &Console::default())?;
    summarise(&report, &folder)
}

pub fn summarise(report: &Report, folder: &Path) -> Result<()> {
    console::print(&format!("{}report      {}", report::summary(report), folder.join("report.html").display()))
}
