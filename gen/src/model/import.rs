//! A spec's `model`, and the frames that calibrate and test it.

use super::frames::{input_names, to_dataset};
use super::{Calibration, FloatNetwork};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::spec::{ModelFile, OutputKind, Spec};
use sw::data::{Dataset, Provenance, Samples, Source};
use sw::float::Op;
use sw::onnx::Imported;
use sw::ops::Activation;
use sw::quantise::{Meaning, hold_out, own_input_range, random_frames};

const RANDOM_FRAMES: usize = 128;

pub fn read(file: &ModelFile) -> Result<Imported> {
    let imported = match &file.bytes {
        Some(bytes) => sw::onnx::import_bytes(bytes.to_vec(), &file.path, &file.preprocessing),
        None => sw::onnx::import(&file.path, &file.preprocessing),
    };
    let imported = imported.map_err(Error::input)?;
    if file.preprocessing.keep_softmax && imported.model.nodes.iter().all(|node| node.op != Op::Softmax) {
        return Err(Error::input("keep_softmax has no effect, because the model has no softmax; remove it"));
    }
    Ok(imported)
}

pub fn import(spec: &Spec, file: &ModelFile, progress: &dyn Progress) -> Result<FloatNetwork> {
    progress.start("Import", 0);
    let imported = read(file)?;
    // This finds any width that has no effect, before the data is read.
    super::stand_in_for(&imported.model, file.range, &spec.precision)?;
    let inputs = &imported.model.inputs;
    let (set_ranges, own_ranges) =
        (file.range.map(|range| vec![range; inputs.len()]), own_input_range(&imported.model));
    let random = |ranges: &Vec<[f32; 2]>| {
        let sets = inputs.iter().zip(ranges).map(|(input, &range)| random_frames(input.shape, range, RANDOM_FRAMES));
        // The generator has one seed, so each input starts at another frame, and no two move in step.
        let shift = |port: usize| Vec::from_iter((0..RANDOM_FRAMES).map(|frame| (frame + port) % RANDOM_FRAMES));
        Dataset::joined(sets.enumerate().map(|(port, set)| set.select(&shift(port))).collect())
    };
    let (train, test, provenance) = match (&spec.data, set_ranges.as_ref().or(own_ranges.as_ref())) {
        (Some(source), ranges) => {
            // Frames that are drawn out of a signal would have the wrong history.
            let may_divide = ranges.is_none() && !spec.hardware.is_continuous();
            let (train, test, provenance) = frames(source, &imported, may_divide, progress)?;
            (set_ranges.as_ref().map(random).or(train), test, provenance)
        }
        (None, Some(ranges)) => (None, random(ranges), Provenance::default()),
        (None, None) => {
            return Err(Error::input(format!(
                "{} leaves values unquantised, so it needs frames to calibrate on",
                file.path.display()
            ))
            .help("give --data FILE, or --input-range LO,HI to calibrate on random inputs"));
        }
    };
    let calibration = match (own_ranges, set_ranges, &train) {
        (Some(_), None, _) => Calibration::ModelsOwn,
        (_, Some(_), _) => Calibration::RandomInputs,
        (None, None, Some(_)) => Calibration::TrainingSet,
        (None, None, None) => Calibration::TestSet,
    };
    let Imported { model: float, ports, softmax } = imported;
    let has_labels = train.iter().chain([&test]).any(|set| set.labels.is_some());
    let one_class_a_frame = has_labels || spec.hardware.output == Some(OutputKind::Class);
    let meaning = |(tensor, softmax): (_, &Option<usize>)| {
        let output = float.shape(tensor);
        let by_softmax = softmax.filter(|scores| [output.channels, output.elements()].contains(scores));
        let classes = one_class_a_frame.then_some(output.elements()).or(by_softmax);
        classes.filter(|&classes| classes > 1).map_or(Meaning::Values, |classes| Meaning::Scores { classes })
    };
    Ok(FloatNetwork {
        meanings: float.output_tensors().zip(&softmax).map(meaning).collect(),
        float,
        layouts: ports,
        sensor: None,
        calibration,
        train,
        validation: Vec::new(),
        test,
        provenance,
        has_data: spec.data.is_some(),
        softmax: softmax.iter().any(Option::is_some),
        training: None,
        files: Vec::new(),
    })
}

/// Whether the model's output is one probability, which tells two classes apart.
fn gives_one_probability(model: &sw::float::Model) -> bool {
    let rounds = |op: &Op| matches!(op, Op::Quantise(_) | Op::Layout(_));
    let last = model.nodes.iter().rfind(|node| !rounds(&node.op)).map(|node| &node.op);
    let probabilities = [Activation::Sigmoid, Activation::Clip { low: 0.0, high: 1.0 }].map(Op::Activation);
    model.output_frame().elements() == 1 && last.is_some_and(|op| probabilities.contains(op))
}

/// The classes that the model's output stands for, if any. `labelled` has the labels, if there are any.
fn classes(source: &Source, model: &sw::float::Model, labelled: &Samples) -> Result<Vec<String>> {
    let no_classes = |cause: &str| match source.classes {
        Some(_) => Err(Error::input(format!("data.classes has no effect, because {cause}"))),
        None => Ok(Vec::new()),
    };
    let output = model.output_frame();
    if model.outputs.len() > 1 {
        no_classes("the model has several outputs")
    } else if output.pixels() == 1 && output.channels > 1 {
        Ok(source.classes(labelled, output.channels)?)
    } else if gives_one_probability(model) && (labelled.labels.is_some() || source.classes.is_some()) {
        Ok(source.classes(labelled, 2)?)
    } else {
        no_classes("the model's output is no list of scores")
    }
}

/// The calibration frames if they are apart from the test frames, and the test frames. One set that `calibrates`
/// is divided, if it is large enough.
fn frames(
    source: &Source,
    Imported { model, ports, softmax }: &Imported,
    calibrates: bool,
    progress: &dyn Progress,
) -> Result<(Option<Dataset>, Dataset, Provenance)> {
    let (mut first, mut second) = source.samples_by_input(&input_names(model), model.frame())?;
    // The first input's samples carry the labels.
    for inputs in [&mut first].into_iter().chain(&mut second) {
        inputs[0].labels.take_if(|labels| labels.are_quantities() && !matches!(softmax[..], [Some(_)]));
    }
    let labelled = &second.as_ref().filter(|_| first[0].labels.is_none()).unwrap_or(&first)[0];
    if model.outputs.len() > 1 && labelled.labels.is_some() {
        progress.note("The labels are left out, because nothing says which of the model's outputs they are for");
    }
    let classes = classes(source, model, labelled)?;
    let dataset = |mut inputs: Vec<Samples>| {
        inputs[0].labels.take_if(|_| classes.is_empty());
        to_dataset(inputs, model, ports, &classes)
    };
    let (schema, recordings) = (source.schema(&first[0]), first[0].recordings.clone());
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
