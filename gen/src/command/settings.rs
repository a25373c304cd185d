//! The options that override a spec, which `build`, `train` and `plan` share.

use clap::builder::PossibleValuesParser;
use serde_json::Value;
use std::path::PathBuf;
use systole::spec::Document;
use systole::{Error, Frames, Result};

#[derive(clap::Args)]
pub struct Network {
    /// A YAML spec, or an ONNX or TensorFlow Lite model
    #[arg(value_name = "SPEC.yaml|MODEL.onnx|MODEL.tflite")]
    source: PathBuf,
    /// Frames that calibrate a model or train a spec, in place of the spec's own
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Frames to test on
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// Calibrate a model on random inputs from this range
    #[arg(long, value_name = "LO,HI", value_delimiter = ',', allow_hyphen_values = true)]
    input_range: Vec<f32>,
    /// The model takes value * SCALE + OFFSET; one number, or one for each channel
    #[arg(long, value_name = "SCALE", value_delimiter = ',', allow_hyphen_values = true)]
    input_scale: Vec<f32>,
    /// See --input-scale
    #[arg(long, value_name = "OFFSET", value_delimiter = ',', allow_hyphen_values = true)]
    input_offset: Vec<f32>,
    /// A model's height and width, or its length; with NAME=, that input's alone
    #[arg(long, value_name = "[NAME=]H,W", value_parser = size)]
    input_size: Vec<(String, Vec<u32>)>,
    /// Set any key of the spec, as in training.epochs=5
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Network {
    pub fn open(&self) -> Result<Document> {
        let mut document = Document::open(&self.source)?;
        self.data.iter().try_for_each(|path| document.train_on(Frames::File(path)))?;
        self.test.iter().try_for_each(|path| document.test_on(Frames::File(path)))?;
        for (key, values) in
            [("range", &self.input_range), ("scale", &self.input_scale), ("offset", &self.input_offset)]
        {
            if !values.is_empty() {
                document.put(&format!("input.{key}"), values.clone())?;
            }
        }
        self.input_size.iter().try_for_each(|(key, lengths)| document.put(key, lengths.clone()))?;
        for setting in &self.set {
            let (key, value) =
                setting.split_once('=').ok_or_else(|| Error::input(format!("--set {setting}: expected KEY=VALUE")))?;
            document.set(key, value)?;
        }
        Ok(document)
    }
}

/// The spec's key and its lengths.
fn size(text: &str) -> std::result::Result<(String, Vec<u32>), &'static str> {
    let named = text.rsplit_once('=').map(|(name, lengths)| (format!("input.size.{name}"), lengths));
    let (key, lengths) = named.unwrap_or(("input.size".into(), text));
    let lengths: Option<_> = lengths.split([',', 'x', 'X']).map(|length| length.trim().parse().ok()).collect();
    Ok((key, lengths.ok_or("expected a length, or a height and a width, as in 120,160")?))
}

pub fn targets() -> PossibleValuesParser {
    PossibleValuesParser::new(hw::target::TARGETS.iter().map(|target| target.name))
}

pub fn boards() -> PossibleValuesParser {
    PossibleValuesParser::new(hw::board::BOARDS.iter().map(|board| board.name))
}

#[derive(clap::Args)]
pub struct HardwareOptions {
    /// The most multipliers that the design may have [default: 64]
    #[arg(long, value_name = "N")]
    multipliers: Option<usize>,
    /// Plan the fastest design that fits this chip, in place of the spec's multipliers
    #[arg(long, value_name = "NAME", value_parser = targets())]
    target: Option<String>,
    /// Plan for this board's chip and clock, with room for the UART bridge
    #[arg(long, value_name = "NAME", value_parser = boards())]
    board: Option<String>,
    /// Plan the smallest design that reaches this many frames a second
    #[arg(long, value_name = "N")]
    fps: Option<f64>,
    /// Plan the smallest design that gives a frame's result within this time
    #[arg(long, value_name = "NS")]
    latency_ns: Option<f64>,
    /// The clock to plan for
    #[arg(long, value_name = "MHZ")]
    clock_mhz: Option<f64>,
}

impl HardwareOptions {
    pub fn apply(&self, document: &mut Document) -> Result<()> {
        let settings: [(_, Option<Value>); 6] = [
            ("multipliers", self.multipliers.map(Value::from)),
            ("target", self.target.clone().map(Value::from)),
            ("board", self.board.clone().map(Value::from)),
            ("frames_per_second", self.fps.map(|fps| fps.to_string().into())),
            ("latency_ns", self.latency_ns.map(|nanoseconds| nanoseconds.to_string().into())),
            ("clock_mhz", self.clock_mhz.map(|mhz| mhz.to_string().into())),
        ];
        document.put_hardware(settings.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
    }
}
