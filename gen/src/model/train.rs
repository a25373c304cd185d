//! A spec's `layers`, trained on its data.

use super::{Calibration, FloatNetwork, Sensing, Training};
use crate::error::{Error, Result};
use crate::figures::{Axis, by_epoch};
use crate::progress::Progress;
use crate::spec::{Layers, Spec};
use std::path::Path;
use sw::data::Split;
use sw::quantise::{DEFAULT_BITS, Meaning};
use sw::train::{Epoch, Options, Score};

pub fn train(spec: &Spec, layers: &Layers, checkpoint: Option<&Path>, progress: &dyn Progress) -> Result<FloatNetwork> {
    let Layers { architecture, recipe, .. } = layers;
    progress.start("Data", 0);
    let (sensing, mut data) = Sensing::start(spec, layers)?;
    data.check_repeats()?;
    let Split { train, test, provenance } = &data;
    progress.advance(0, &format!("{} training and {} test frames of {}", train.frames(), test.frames(), train.shape));

    progress.start("Training", recipe.epochs);
    let (front_end, checkpoint) = (sensing.front_end.clone(), checkpoint.map(Path::to_owned));
    let input_bits = spec.precision.input.unwrap_or(DEFAULT_BITS);
    let options = Options { input_bits, front_end, checkpoint, groups: provenance.groups.clone() };
    let trained = sw::train::train(architecture, recipe, train, test, &options, |epoch: &Epoch| {
        let Score { loss, accuracy } = epoch.test;
        let test = accuracy.map_or(format!("loss {loss:.4}"), |accuracy| format!("accuracy {:.2}%", 100.0 * accuracy));
        progress.advance(epoch.epoch, &format!("loss {:.4}, test {test}", epoch.train.loss));
    })
    .map_err(|error| match error {
        sw::train::Error::Checkpoint { .. } => Error::io(std::io::ErrorKind::Other, error),
        _ => Error::input(error),
    })?;
    if trained.resumed_epochs > 0 {
        progress.note(&format!("Resumed an interrupted run after epoch {}", trained.resumed_epochs));
    }

    let sw::train::Trained {
        model,
        history,
        images_per_second,
        quantisation_aware,
        fit,
        kernel,
        validation_frames,
        ..
    } = trained;
    let (sensor, kernel_files) = sensing.settle(kernel, &mut data, ["figures/kernel", "kernel_levels.csv"])?.unzip();
    sensor.iter().filter_map(|sensor| sensor.clip_timing()).for_each(|timing| progress.note(&timing));
    let files = [curves(&history, data.test.commonest_share()), kernel_files.unwrap_or_default()].concat();
    let Split { train, test, provenance } = data;
    Ok(FloatNetwork {
        layouts: sw::onnx::Ports::channels_last(&model),
        sensor,
        float: model,
        calibration: Calibration::TrainingSet,
        train: Some(train),
        validation: validation_frames,
        test,
        has_data: true,
        meanings: vec![if recipe.is_regression() {
            Meaning::Values
        } else {
            Meaning::Scores { classes: layers.classes() }
        }],
        softmax: layers.softmax,
        provenance,
        training: Some(Training {
            loss: recipe.loss.unwrap_or_default(),
            images_per_second,
            quantisation_aware,
            fit,
            history,
        }),
        files,
    })
}

fn curves(history: &[Epoch], chance: f64) -> Vec<(String, String)> {
    let sets = |value: fn(&Score) -> f32| {
        let curve = |set: fn(&Epoch) -> Option<&Score>| {
            history.iter().filter_map(set).map(|score| value(score).into()).collect::<Vec<f64>>()
        };
        let curves = [
            ("Training", curve(|epoch| Some(&epoch.train))),
            ("Validation", curve(|epoch| epoch.validation.as_ref())),
            ("Test", curve(|epoch| Some(&epoch.test))),
        ];
        curves.into_iter().filter(|(_, values)| !values.is_empty()).collect::<Vec<_>>()
    };
    let rates = history.iter().map(|epoch| epoch.learning_rate.into()).collect();
    let mut files = by_epoch(Axis::log("Learning rate"), &[("", rates)]).files("figures/learning_rate").to_vec();
    let mut loss = Axis::log("Mean squared error / variance");
    if history[0].train.accuracy.is_some() {
        let accuracy = Axis::linear("Accuracy (%)").with_chance(100.0 * chance);
        files.extend(by_epoch(accuracy, &sets(|score| 100.0 * score.merit())).files("figures/accuracy"));
        loss = Axis::linear("Cross-entropy loss (nats)");
    }
    files.extend(by_epoch(loss, &sets(|score| score.loss)).files("figures/loss"));
    files
}
