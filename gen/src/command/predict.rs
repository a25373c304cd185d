//! `systole predict`.

use super::console::{self, Console};
use std::path::PathBuf;
use systole::Result;
use systole::predict::Prediction;
use systole::report::{saturation, score};
use systole::stages::{self, Predictor};

#[derive(clap::Args)]
pub struct Args {
    /// A build folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The frames; for several inputs, an .npz with an array for each, by name
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The outputs, as float32 with the batch first; OUT.npz has an array for each output, by name
    #[arg(short, long, value_name = "OUT.npy|OUT.npz")]
    output: PathBuf,
    /// Use the float model
    #[arg(long, conflicts_with = "port")]
    float: bool,
    /// Send the frames to a board on this serial port, such as /dev/ttyUSB1
    #[arg(long, value_name = "PORT")]
    port: Option<PathBuf>,
}

pub fn run(Args { folder, data, output, float, port }: Args) -> Result<()> {
    let predictor = port.map_or(if float { Predictor::Float } else { Predictor::Fixed }, Predictor::Board);
    let Prediction { outputs, accuracy, errors, saturated_inputs } =
        stages::predict(&folder, &data, &predictor, &output, &Console::default())?;
    let dims = Vec::from_iter(outputs.iter().map(|output| format!("{:?}", output.dims))).join(" and ");
    let score = score(accuracy, errors.as_ref());
    let saturated = if saturated_inputs > 0 { format!("\n{}", saturation(saturated_inputs)) } else { String::new() };
    console::print(&format!("Wrote {dims} outputs to {}{score}{saturated}", output.display()))
}
