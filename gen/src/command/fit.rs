//! `systole fit`.

use super::console::{self, Console};
use std::path::PathBuf;
use sw::sensor::{Trace, TraceFormat};
use systole::Result;
use systole::folder::{Inputs, Stage};

#[derive(clap::Args)]
pub struct Args {
    /// Current against time under pulses of light: a text table or an .xlsx workbook
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// How many decay constants to fit [default: two if the trace shows a second]
    #[arg(long, value_name = "1|2", value_parser = clap::value_parser!(u8).range(1..=2))]
    decays: Option<u8>,
    /// s, ms, us, ns, min or h, if the file does not say
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<String>,
    /// A, mA, uA, nA, pA or fA, or a multiple such as 1e-6A, if the file does not say
    #[arg(long, value_name = "UNIT", allow_hyphen_values = true)]
    current_unit: Option<String>,
    /// The column of current, by its heading or else its number from 1
    #[arg(long, value_name = "NAME|N")]
    column: Option<String>,
    /// The column of time, likewise
    #[arg(long, value_name = "NAME|N")]
    time_column: Option<String>,
    /// Which trace, from 1, where several follow each other or fill several sheets
    #[arg(long, value_name = "N")]
    trace: Option<usize>,
    /// Leave out what comes before this time: 40ms, or a number in the file's unit
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<String>,
    /// Leave out what comes after this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<String>,
    /// The folder for the plot and the spec's section
    #[arg(short, long, value_name = "DIR", default_value = "out/fit")]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let Args { file, decays, time_unit, current_unit, column, time_column, trace, from, to, output } = args;
    Inputs::new([&file]).check_folder(&output, &[Stage::Fit])?;
    let trace = Trace::read(&file, &TraceFormat { time_unit, current_unit, column, time_column, trace, from, to })?;
    let section = systole::pulse::publish(&trace, &trace.fit(decays)?, &output, &Console::default())?;
    console::print(&format!("{section}# The fit and its residual: {}", output.join("fit.svg").display()))
}
