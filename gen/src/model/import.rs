//! A spec's `model`, and the frames that calibrate and test it.

use super::files::arrange;
use super::{Calibration, Origin};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::spec::{Model, Output, Spec};
use sw::data::{Dataset, Samples, Source};
use sw::float::{Activation, Op};
use sw::onnx::{Imported, Preprocessing};
use sw::quantise::{Meaning, hold_out, own_input_range, random_frames};

const RANDOM_FRAMES: usize = 128;

pub fn read(model: &Model) -> Result<Imported> {
    let preprocessing = Preprocessing { scale: model.scale.clone(), offset: model.offset.clone() };
    sw::onnx::import(&model.path, &preprocessing).map_err(Error::input)
}

pub fn import(spec: &Spec, model: &Model, progress: &dyn Progress) -> Result<Origin> {
    progress.start("Import", 0);
    let imported = read(model)?;
    // The stand-in finds any width that has no effect.
    super::stand_in_for(&imported.model, model.range, &spec.precision)?;
    let own_range = own_input_range(&imported.model);
    let random = |range| random_frames(imported.model.input, range, RANDOM_FRAMES);
    let (train, test) = match (&spec.data, model.range.or(own_range)) {
        (Some(source), Some(_)) => {
            let (train, test) = frames(source, &imported)?;
            (model.range.map(random).or(train), test)
        }
        (Some(source), None) => match frames(source, &imported)? {
            (None, all) => match hold_out(&imported.model, &all).map_err(Error::input)? {
                Some(parts) => (Some(parts.train), parts.test),
                None => (None, all),
            },
            parts => parts,
        },
        (None, Some(range)) => (None, random(range)),
        (None, None) => {
            return Err(Error::input(format!(
                "{} leaves values unquantised, so it needs frames to calibrate on",
                model.path.display()
            ))
            .help("give --data FILE, or --input-range LO,HI to calibrate on random inputs"));
        }
    };
    let calibration = match (own_range, model.range, &train) {
        (Some(_), None, _) => Calibration::ModelsOwn,
        (_, Some(_), _) => Calibration::RandomInputs,
        (None, None, Some(_)) => Calibration::TrainingSet,
        (None, None, None) => Calibration::TestSet,
    };
    let Imported { model: float, ports, softmax } = imported;
    let output = float.shape(float.output());
    let has_labels = train.iter().chain([&test]).any(|set| set.labels.is_some());
    let by_frame = (has_labels || spec.hardware.output == Some(Output::Class)).then_some(output.elements());
    let classes = by_frame.or(softmax.filter(|scores| [output.channels, output.elements()].contains(scores)));
    Ok(Origin {
        float,
        ports,
        sensor: None,
        calibration,
        train,
        test,
        has_data: spec.data.is_some(),
        meaning: classes.filter(|&classes| classes > 1).map_or(Meaning::Values, |classes| Meaning::Scores { classes }),
        softmax: softmax.is_some(),
        training: None,
        files: Vec::new(),
    })
}

/// Whether the model's output is one probability, which tells two classes apart.
fn is_alarm(model: &sw::float::Model) -> bool {
    let rounds = |op: &Op| matches!(op, Op::Quantise(_) | Op::Round(_) | Op::Layout(_));
    let last = model.nodes.iter().rfind(|node| !rounds(&node.op)).map(|node| &node.op);
    let probabilities = [Activation::Sigmoid, Activation::Clip { low: 0.0, high: 1.0 }].map(Op::Activation);
    model.shape(model.output()).elements() == 1 && last.is_some_and(|op| probabilities.contains(op))
}

/// The calibration frames if they are apart from the test frames, and the test frames.
fn frames(source: &Source, Imported { model, ports, .. }: &Imported) -> Result<(Option<Dataset>, Dataset)> {
    let output = model.shape(model.output());
    let (first, second) = source.samples(model.input)?;
    let labelled = second.as_ref().filter(|_| first.labels.is_none()).unwrap_or(&first);
    let classes = match (output.pixels(), output.channels) {
        (1, 2..) => source.classes(labelled, output.channels)?,
        _ if is_alarm(model) && (labelled.labels.is_some() || source.classes.is_some()) => {
            source.classes(labelled, 2)?
        }
        _ if source.classes.is_some() => {
            return Err(Error::input("data.classes has no effect, because the model's output is no list of scores"));
        }
        _ => Vec::new(),
    };
    let dataset = |mut samples: Samples| {
        samples.labels.take_if(|_| classes.is_empty());
        arrange(samples, &ports.input, model.input, &classes)
    };
    let first = dataset(first)?;
    Ok(match (second, source.test_fraction) {
        (Some(test), _) => (Some(first), dataset(test)?),
        (None, Some(fraction)) if first.frames() > 1 => {
            let parts = sw::data::split(first, fraction, source.seed.unwrap_or_default());
            (Some(parts.train), parts.test)
        }
        (None, _) => (None, first),
    })
}
