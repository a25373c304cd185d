//! `systole predict`.

use super::console::{self, Console};
use std::path::PathBuf;
use systole::Result;
use systole::build::{self, Engine};
use systole::report::{percent, saturation};

#[derive(clap::Args)]
pub struct Args {
    /// A build folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The frames
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The outputs, as float32 with the batch first
    #[arg(short, long, value_name = "OUT.npy")]
    output: PathBuf,
    /// Use the float model
    #[arg(long, conflicts_with = "port")]
    float: bool,
    /// Send the frames to a board on this serial port, such as /dev/ttyUSB1
    #[arg(long, value_name = "PORT")]
    port: Option<PathBuf>,
}

pub fn run(Args { folder, data, output, float, port }: Args) -> Result<()> {
    let engine = port.map_or(if float { Engine::Float } else { Engine::Fixed }, Engine::Board);
    let predicted = build::predict(&folder, &data, &engine, &output, &Console::default())?;
    let accuracy = predicted.accuracy.map_or(String::new(), |accuracy| format!("; accuracy {}", percent(accuracy)));
    let saturated =
        if predicted.saturated > 0 { format!("\n{}", saturation(predicted.saturated)) } else { String::new() };
    console::print(&format!("Wrote {:?} outputs to {}{accuracy}{saturated}", predicted.dims, output.display()))
}
