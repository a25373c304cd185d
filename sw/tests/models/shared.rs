//! Models from other exporters, in `../shared` beside the workspace.

use crate::compare::{fixed_outputs, quantise};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use sw::infer::{Float, accuracy, predictions};
use sw::onnx::{Preprocessing, import};
use sw::quantise::{Precision, own_input_range, random_frames};

#[derive(Deserialize)]
struct Entry {
    name: String,
    data: Option<PathBuf>,
    scale: Option<f32>,
    offset: Option<f32>,
    /// Under the model's own runtime, on all of `data`.
    accuracy: Option<f64>,
}

#[test]
#[ignore = "needs ../shared"]
fn third_party_models_keep_their_accuracy() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    let manifest = std::fs::read(shared.join("models/manifest.json")).unwrap();
    for entry in serde_json::from_slice::<Vec<Entry>>(&manifest).unwrap() {
        let preprocessing = Preprocessing {
            scale: Vec::from_iter(entry.scale),
            offset: Vec::from_iter(entry.offset),
            ..Default::default()
        };
        let float = import(&shared.join(format!("models/{}.onnx", entry.name)), &preprocessing).unwrap().model;
        let Some(data) = entry.data else { continue };
        let (samples, classes) =
            (sw::data::load(&shared.join(data), float.frame()).unwrap(), float.output_frame().channels);
        let names = samples.classes(classes).unwrap();
        let all = samples.into_dataset(float.frame(), &names).unwrap();
        let score = |scores: Vec<f32>, labels: &Option<Vec<u32>>| {
            accuracy(&predictions(&scores, classes), labels.as_ref().unwrap())
        };
        let (calibration, test, tolerance) = match own_input_range(&float) {
            Some(range) => (random_frames(float.frame(), range[0], 128), all.clone(), 0.005),
            None => {
                let (every_fifth, rest): (Vec<_>, Vec<_>) = (0..all.frames()).partition(|at| at % 5 == 0);
                (all.select(&every_fifth), all.select(&rest), 0.01)
            }
        };
        let fixed = quantise(&float, &calibration, &Precision::default()).unwrap();
        let [whole, by_float] = [&all, &test].map(|data| score(Float::new(&float).outputs(data), &data.labels));
        let by_fixed = score(fixed_outputs(&fixed, &test), &test.labels);
        println!(
            "{}: source {:?}, float {whole}; on the test frames {by_float}, fixed {by_fixed}",
            entry.name, entry.accuracy
        );
        assert!(
            (whole - entry.accuracy.unwrap()).abs() <= tolerance && by_float - by_fixed <= tolerance,
            "{}",
            entry.name
        );
        assert_eq!((fixed.formats[0].scale, fixed.formats[0].zero_point), (1.0, 0), "{}", entry.name);
    }
}
