//! `systole sim`.

use super::build::summarise;
use super::console::Console;
use std::ops::Range;
use std::path::PathBuf;
use systole::Result;
use systole::stages::{self, SimOptions, Waveform};

#[derive(clap::Args)]
pub struct Args {
    /// A build folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// How many frames to simulate [default: all, or fewer of a large network]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    frames: Option<u32>,
    /// Frames to simulate, in place of the build's test set
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Pause every stream at random, and block the outputs until the design backs up
    #[arg(long)]
    stalls: bool,
    /// Write a waveform
    #[arg(long, value_name = "FILE")]
    vcd: Option<PathBuf>,
    /// The waveform's span [default: 0..10000]
    #[arg(long, value_name = "FROM..TO", requires = "vcd", value_parser = span)]
    cycles: Option<Range<u64>>,
}

fn span(text: &str) -> std::result::Result<Range<u64>, &'static str> {
    let ends = text.split_once("..").or_else(|| text.split_once([',', ':', '-'])).unwrap_or(("0", text));
    let span = ends.0.trim().parse().ok().zip(ends.1.trim().parse().ok()).map(|(from, to)| from..to);
    span.filter(|span| !span.is_empty()).ok_or("expected a span of cycles, such as 1000..2000")
}

pub fn run(Args { folder, frames, data, stalls, vcd, cycles }: Args) -> Result<()> {
    let waveform = vcd.map(|path| Waveform { path, cycles: cycles.unwrap_or(0..10_000) });
    let options = SimOptions { frames: frames.map(|frames| frames as usize), data, stalls, waveform };
    let report = stages::simulate(&folder, &options, &Console::default())?;
    summarise(&report, &folder)
}
