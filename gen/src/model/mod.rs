//! From a spec to a scored network, in float and in fixed point.

mod continuous;
mod cost;
mod fixed_point;
mod frames;
mod hosted;
mod import;
mod pixels;
mod port;
mod regression;
mod score;
mod sensing;
mod train;
mod validation;

pub use cost::{Costs, macs};
pub use fixed_point::Fidelity;
pub use port::{ByChannel, Port, Streams};
pub(crate) use regression::Squares;
pub use regression::{Errors, Regression};
pub use score::Accuracy;
pub(crate) use sensing::Sensing;
pub(crate) use validation::{Marks, Validation};

use crate::error::{Error, Result};
use crate::fingerprint;
use crate::progress::Progress;
use crate::spec::{HardwareSettings, Network, OutputKind, Spec};
use serde::{Deserialize, Serialize};
use std::path::Path;
use sw::data::{Dataset, Provenance, Schema};
use sw::onnx::Ports;
use sw::quantise::{self, LayerError, Meaning, Precision};
use sw::sensor::Programmed;
use sw::train::{Epoch, Fit, Loss};
use sw::{fixed, float, infer};

/// A network in float and in fixed point, its test set, and how well it does there.
pub struct Scored {
    pub float: float::Model,
    pub fixed: fixed::Model,
    pub test: Dataset,
    /// The sensor as it was programmed, whether it watched files or simulated motion.
    pub sensor: Option<Programmed>,
    pub summary: Summary,
    /// Figures and tables, by their paths in a build folder.
    pub files: Vec<(String, String)>,
}

impl Scored {
    pub fn models(&self) -> Models<'_> {
        Models { float: &self.float, fixed: &self.fixed, summary: &self.summary }
    }
}

/// What prediction and simulation need of a network, whether it has just been made or was stored.
#[derive(Clone, Copy)]
pub struct Models<'a> {
    pub float: &'a float::Model,
    pub fixed: &'a fixed::Model,
    pub summary: &'a Summary,
}

/// What is known of a network besides its weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub name: String,
    pub classes: Vec<String>,
    /// The layouts of the source model's own inputs and outputs.
    #[serde(rename = "ports")]
    pub layouts: Ports,
    #[serde(flatten)]
    pub streams: Streams,
    /// Where the data files hold light: the sensor that turns further files into the network's input.
    pub sensor: Option<Programmed>,
    /// What further data files must agree with.
    #[serde(default)]
    pub schema: Schema,
    pub data: Data,
    /// On the whole test set, if it has labels.
    pub accuracy: Option<Accuracy>,
    /// On the whole test set, if it has targets.
    #[serde(default)]
    pub regression: Option<Regression>,
    pub training: Option<Training>,
    /// Of one inference, if there is a sensor.
    pub cost: Option<Costs>,
    pub quantisation: Vec<LayerError>,
    /// `None` if there were too few real frames to check on.
    #[serde(default)]
    pub fidelity: Option<Fidelity>,
    /// Whether a final softmax is left out, so that an output holds its inputs.
    #[serde(default)]
    pub softmax_left_out: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Data {
    pub calibration: Calibration,
    /// The frames that were there to train or calibrate on.
    pub train_frames: usize,
    pub test_frames: usize,
    /// The least and the greatest value of each input that calibration saw. Empty unless its frames were real.
    #[serde(default)]
    pub input_ranges: Vec<[f32; 2]>,
    /// The test frames that are in the training set too. Builds of release 0.1.0 did not count them.
    pub repeated_frames: Option<usize>,
}

/// Where the fixed-point scales come from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Calibration {
    /// Frames apart from the test set.
    TrainingSet,
    /// The test frames themselves, which are too few to divide.
    TestSet,
    RandomInputs,
    /// The model was quantised already.
    ModelsOwn,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Training {
    #[serde(default)]
    pub loss: Loss,
    pub images_per_second: f64,
    pub quantisation_aware: bool,
    pub fit: Fit,
    pub history: Vec<Epoch>,
}

/// A float model and its data, whether it was trained or imported.
struct FloatNetwork {
    float: float::Model,
    layouts: Ports,
    sensor: Option<Programmed>,
    calibration: Calibration,
    /// `None` where the test set calibrates too.
    train: Option<Dataset>,
    /// The frames of `train` that training held out.
    validation: Vec<usize>,
    test: Dataset,
    /// Whether the test frames are real.
    has_data: bool,
    /// By output.
    meanings: Vec<Meaning>,
    softmax: bool,
    provenance: Provenance,
    training: Option<Training>,
    files: Vec<(String, String)>,
}

impl Summary {
    /// What PSNR is against, if the outputs are images.
    pub(crate) fn peak(&self) -> Option<f64> {
        self.regression.as_ref()?.peak
    }
}

impl FloatNetwork {
    /// The range of each input in the real frames that calibrate the model, if there are any.
    fn input_ranges(&self) -> Option<Vec<[f32; 2]>> {
        let frames = match self.calibration {
            Calibration::TestSet => Some(&self.test),
            Calibration::RandomInputs => None,
            Calibration::TrainingSet | Calibration::ModelsOwn => self.train.as_ref(),
        };
        frames.map(|frames| frames::input_ranges(&self.float, frames))
    }
}

/// Trains or imports the spec's network, makes it fixed point, and scores both. Training resumes from `checkpoint`.
///
/// ```
/// use systole::{model, progress::Silent, spec::Document};
///
/// let mut document = Document::example();
/// document.set("data.motion", "{train: 64, test: 16}")?;
/// document.set("training.epochs", "1")?;
/// let scored = model::make(&document.spec()?, None, &Silent)?;
/// assert_eq!(scored.summary.data.test_frames, 16);
/// # Ok::<(), systole::Error>(())
/// ```
pub fn make(spec: &Spec, checkpoint: Option<&Path>, progress: &dyn Progress) -> Result<Scored> {
    let mut network = match &spec.network {
        // The stand-in shows any width that has no effect, before time is spent on training.
        Network::Layers(layers) => stand_in(spec).and_then(|_| train::train(spec, layers, checkpoint, progress))?,
        Network::Model(model) => import::import(spec, model, progress)?,
    };
    network.softmax &= !add_softmax(spec, &mut network.float);
    let network = continuous::turn(spec, network)?;
    let quantise = if network.float.continuous { continuous::quantise } else { fixed_point::quantise };
    let (mut fixed, fidelity) = quantise(&network, &hosted::precision(spec, &network.float), progress)?;
    let of_test_set = || network.has_data.then(|| frames::input_ranges(&network.float, &network.test));
    let input_ranges = network.input_ranges().or_else(of_test_set).unwrap_or_default();
    let FloatNetwork {
        float, layouts, sensor, calibration, train, test, provenance, softmax, training, mut files, ..
    } = network;
    let quantisation = quantise::measure(&float, &fixed, &test);
    fixed = for_hardware(fixed, &spec.hardware, Some(train.as_ref().unwrap_or(&test)))?;

    assert_eq!(fixed.graph.continuous, float.continuous, "both models follow the signal, or neither");

    let outputs = || score::outputs(&float, &fixed, &test);
    let regression = test.targets.as_ref().map(|targets| {
        let outputs = outputs();
        let regression = Regression::new(provenance.schema.targets.as_deref().unwrap_or_default(), targets, &outputs);
        files.extend(regression.figures(&test, targets, &outputs[1]));
        regression
    });
    let accuracy = test.labels.as_ref().map(|labels| {
        let [by_float, by_fixed] =
            outputs().map(|outputs| infer::predictions(&outputs, float.output_frame().elements()));
        files.extend(score::figures(&test, labels, &by_fixed));
        Accuracy { float: infer::accuracy(&by_float, labels), fixed: infer::accuracy(&by_fixed, labels) }
    });
    let (train_frames, test_frames) = (train.as_ref().unwrap_or(&test).frames(), test.frames());
    let summary = Summary {
        name: spec.name.clone(),
        classes: test.classes.clone(),
        layouts,
        streams: Streams::of(&fixed),
        sensor: sensor.clone().filter(|_| spec.data.as_ref().is_some_and(|data| data.motion.is_none())),
        cost: if let Network::Layers(layers) = &spec.network { Costs::of(layers) } else { None },
        data: Data {
            calibration,
            train_frames,
            test_frames,
            input_ranges,
            repeated_frames: Some(provenance.repeated_frames),
        },
        schema: provenance.schema,
        accuracy,
        regression,
        training,
        quantisation,
        warnings: fidelity.iter().filter_map(Fidelity::loss).collect(),
        fidelity,
        softmax_left_out: softmax,
    };
    Ok(Scored { float, fixed, test, sensor, summary, files })
}

/// A fixed-point model with the spec's shapes and widths, made with no data and no training.
pub fn stand_in(spec: &Spec) -> Result<fixed::Model> {
    let (mut float, range) = match &spec.network {
        Network::Layers(layers) => (sw::train::untrained(&layers.architecture, layers.recipe.seed), None),
        Network::Model(model) => (import::read(model)?.model, model.range),
    };
    add_softmax(spec, &mut float);
    for_hardware(stand_in_for(&continuous::turned(spec, float)?, range, &spec.precision)?, &spec.hardware, None)
}

/// The changes to a fixed-point model that the `hardware` section calls for. A stand-in has no `frames`.
fn for_hardware(model: fixed::Model, settings: &HardwareSettings, frames: Option<&Dataset>) -> Result<fixed::Model> {
    let mut model = if settings.is_loadable() { model.with_rescaled_operands() } else { model };
    match settings.host.as_ref().zip(frames) {
        Some((host, frames)) => {
            hosted::take_ports(&mut model, host, frames, settings.output == Some(OutputKind::Pixels))?
        }
        None => pixels::apply(&mut model, settings, frames)?,
    }
    Ok(model)
}

/// Gives a trained network the softmax that its loss held, if the spec keeps that. Returns whether it does.
fn add_softmax(spec: &Spec, float: &mut float::Model) -> bool {
    let is_kept = spec.keep_softmax && matches!(spec.network, Network::Layers(_));
    is_kept.then(|| float.then("softmax", float.output_frame(), float::Op::Softmax)).is_some()
}

fn stand_in_for(float: &float::Model, range: Option<[f32; 2]>, precision: &Precision) -> Result<fixed::Model> {
    let for_all = |range| vec![range; float.inputs.len()];
    let ranges = range.map(for_all).or_else(|| quantise::own_input_range(float)).unwrap_or(for_all([0.0, 255.0]));
    quantise::stand_in(float, &ranges, precision).map_err(Error::from)
}

/// A fingerprint that changes when anything that [`make`] reads does.
pub fn inputs(spec: &Spec) -> String {
    let mut files: Vec<_> =
        spec.data.iter().flat_map(|data| data.paths()).map(|path| fingerprint::of_tree(&path)).collect();
    for arrays in spec.data.iter().flat_map(|data| [&data.train_arrays, &data.test_arrays]).flatten() {
        let digests = arrays.iter().map(|(name, bytes)| (name, fingerprint::of_bytes(bytes)));
        files.push(fingerprint::of(&Vec::from_iter(digests)));
    }
    files.extend(spec.hardware.is_continuous().then(|| "continuous".into()));
    files.extend(spec.keep_softmax.then(|| "softmax".into()));
    files.extend(spec.data.iter().filter_map(|data| data.targets.as_ref()).map(fingerprint::of));
    let data = spec
        .data
        .as_ref()
        .map(|data| (&data.motion, data.test_fraction, &data.classes, data.seed, data.test.is_some()));
    // Trained weights stay good across rebuilds of the program, and an import is quick to redo.
    let program = match &spec.network {
        Network::Layers(_) => env!("CARGO_PKG_VERSION").into(),
        Network::Model(model) => {
            files.extend(model.bytes.as_deref().map(fingerprint::of_bytes));
            let files = std::iter::once(model.path.clone()).chain(sw::onnx::weight_files(&model.path));
            let start = format!("{}{}", fingerprint::of_program(), spec.hardware.output == Some(OutputKind::Class));
            files.map(|path| fingerprint::of_tree(&path)).fold(start, |all, file| all + &file)
        }
    };
    files
        .extend((spec.hardware.output == Some(OutputKind::Pixels)).then(|| format!("{:?}", spec.hardware.pixel_range)));
    files.extend(spec.hardware.host.iter().map(fingerprint::of));
    let may_add = match &spec.network {
        Network::Layers(layers) => layers.architecture.nodes.iter().any(|node| node.inputs.len() > 1),
        Network::Model(_) => true,
    };
    files.extend((may_add && spec.hardware.is_loadable()).then(|| "loadable".into()));
    fingerprint::of(&(&spec.name, &spec.network, &spec.precision, data, files, program))
}
