//! A spec's `model`, and the frames that calibrate and test it.

use super::files::arrange;
use super::{Calibration, Origin};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::spec::{Model, Output, Spec};
use sw::data::{Dataset, Provenance, Samples, Source};
use sw::float::Op;
use sw::onnx::{Imported, Preprocessing};
use sw::ops::Activation;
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
    let own_range = own_input_range(&imported.model).map(|ranges| ranges[0]);
    let random = |range| random_frames(imported.model.frame(), range, RANDOM_FRAMES);
    let (train, test, provenance) = match (&spec.data, model.range.or(own_range)) {
        (Some(source), range) => {
            let (train, test, provenance) = frames(source, &imported, range.is_none())?;
            (model.range.map(random).or(train), test, provenance)
        }
        (None, Some(range)) => (None, random(range), Provenance::default()),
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
    let (output, softmax) = (float.output_frame(), softmax[0]);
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
        provenance,
        has_data: spec.data.is_some(),
        meaning: classes.filter(|&classes| classes > 1).map_or(Meaning::Values, |classes| Meaning::Scores { classes }),
        softmax: softmax.is_some(),
        training: None,
        files: Vec::new(),
    })
}

/// Whether the model's output is one probability, which tells two classes apart.
fn is_alarm(model: &sw::float::Model) -> bool {
    let rounds = |op: &Op| matches!(op, Op::Quantise(_) | Op::Layout(_));
    let last = model.nodes.iter().rfind(|node| !rounds(&node.op)).map(|node| &node.op);
    let probabilities = [Activation::Sigmoid, Activation::Clip { low: 0.0, high: 1.0 }].map(Op::Activation);
    model.output_frame().elements() == 1 && last.is_some_and(|op| probabilities.contains(op))
}

/// The calibration frames if they are apart from the test frames, and the test frames. One set that `calibrates`
/// is divided, if it is large enough.
fn frames(
    source: &Source,
    Imported { model, ports, softmax }: &Imported,
    calibrates: bool,
) -> Result<(Option<Dataset>, Dataset, Provenance)> {
    let output = model.output_frame();
    let (mut first, mut second) = source.samples(model.frame())?;
    for samples in [&mut first].into_iter().chain(&mut second) {
        samples.labels.take_if(|labels| labels.are_quantities() && softmax[0].is_none());
    }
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
        arrange(samples, &ports.inputs[0], model.frame(), &classes)
    };
    let (schema, recordings) = (source.schema(&first), first.recordings.clone());
    let (first, second) = (dataset(first)?, second.map(dataset).transpose()?);
    if second.is_none() && (source.test_fraction.is_none() || first.frames() == 1) {
        let parts =
            if calibrates { hold_out(model, &first, recordings.as_deref()).map_err(Error::input)? } else { None };
        let (train, test) = parts.map_or((None, first), |[train, test]| (Some(train), test));
        return Ok((train, test, Provenance { schema, ..Provenance::default() }));
    }
    let parts = source.divide((first, recordings), second, source.seed.unwrap_or_default())?;
    parts.check_repeats()?;
    Ok((Some(parts.train), parts.test, Provenance { schema, ..parts.provenance }))
}
