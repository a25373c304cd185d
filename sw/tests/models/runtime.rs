//! Agreement with ONNX's conformance cases and with ONNX Runtime. The scripts in `peer` exchange `NAME.onnx` files
//! with their inputs, `NAME.x`, and outputs, `NAME.y`, as raw `f32`.

use crate::compare::{assert_close, fixed_outputs, quantise, relative_error, rounds};
use crate::fidelity::{fitted, worst_share};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use sw::data::Dataset;
use sw::graph::Shape;
use sw::infer;
use sw::onnx::{Error, Imported, Ports, Preprocessing, export_fixed, export_float, import};
use sw::ops::ArgMax;
use sw::quantise::{Meaning, Precision, random_frames};
use sw::random::{drawn, sketches};

const CONFORMANCE_DATA: &str = "/usr/share/libonnx-testdata/data";

pub fn python(script: &str, arguments: &[&OsStr]) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/peer").join(script);
    assert!(Command::new("python3").arg("-B").arg(script).args(arguments).status().unwrap().success());
}

pub fn models(folder: &Path) -> BTreeSet<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "onnx")).collect()
}

pub fn read(model: &Path, extension: &str) -> Vec<f32> {
    bytemuck::pod_collect_to_vec(&fs::read(model.with_extension(extension)).unwrap())
}

/// Imports the model, and checks that the float reference gives the expected outputs.
fn check(path: &Path) -> Result<(Imported, Dataset, Vec<f32>), Error> {
    let imported = import(path, &Preprocessing { keep_softmax: true, ..Preprocessing::default() })?;
    let Imported { model, ports, .. } = &imported;
    let data = Dataset::unlabelled(model.frame(), ports.inputs[0].to_stream(&read(path, "x")));
    let outputs: Vec<f32> = (0..data.frames())
        .flat_map(|at| model.reference(&data.frame(at)).swap_remove(model.outputs[0].tensor.index()))
        .collect();
    assert_close(&ports.outputs[0].from_stream(&outputs), &read(path, "y"), rounds(model), &path.display().to_string());
    Ok((imported, data, outputs))
}

#[test]
#[ignore = "needs Python with onnx, and Debian's libonnx-testdata"]
fn conformance_cases_pass_or_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    python("conformance.py", &[CONFORMANCE_DATA.as_ref(), folder.path().as_ref()]);
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for path in models(folder.path()) {
        let verdict = match check(&path) {
            Ok(_) => "pass",
            Err(error) if error.to_string().contains("operator is not supported") => "refused for an operator",
            Err(Error::Unsupported { .. }) => "refused for the use of an operator",
            Err(Error::Model { .. }) => "refused for its inputs, outputs or types",
        };
        *counts.entry((path.file_name().unwrap().to_string_lossy()[..6].to_owned(), verdict)).or_default() += 1;
    }
    counts.iter().for_each(|((kind, verdict), count)| println!("{kind} {count:4} {verdict}"));
    let passes = |kind: &str| counts[&(kind.into(), "pass")];
    assert!(passes("stream") >= 381 && passes("folded") >= 265, "fewer pass than the docs say");
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn random_graphs_agree_with_onnx_runtime() {
    let folder = tempfile::tempdir().unwrap();
    python("graphs.py", &["1000".as_ref(), folder.path().as_ref()]);
    assert_eq!(models(folder.path()).len(), 1000);
    let mut off = Vec::new();
    for path in models(folder.path()) {
        let (Imported { model, .. }, data, expected) = check(&path).unwrap();
        let error = relative_error(
            &fixed_outputs(&quantise(&model, &data, &Precision::uniform(12)).unwrap(), &data),
            &expected,
        );
        off.extend((error >= 0.05).then(|| format!("{} is off by {error}", path.display())));
    }
    assert_eq!(off, Vec::<String>::new());
}

#[test]
#[ignore = "needs Python with onnx and onnxruntime"]
fn onnx_runtime_runs_both_exports() {
    let folder = tempfile::tempdir().unwrap();
    let mut expectations = Vec::new();
    for seed in 0..300 {
        let (mut float, data) = drawn(sketches(7), seed).float(seed % 2 == 0);
        if float.nodes.len() == 1 && float.nodes[0].op.filters().is_some() {
            let indices = Shape { channels: 1, ..float.output_frame() };
            float.then("class", indices, sw::float::Op::ArgMax(ArgMax { last: seed % 3 == 0 }));
        }
        let precision = Precision { activations: [None, Some(4), Some(10)][seed as usize % 3], ..Precision::default() };
        let (fixed, ports) = (
            sw::quantise::quantise(&float, &data, &precision, &[Meaning::Values]).unwrap(),
            Ports::channels_last(&float),
        );
        // Enough frames that one which tips over an edge is under a hundredth of the outputs.
        let data = random_frames(data.shape, data.values.range(), 128);
        let inputs: Vec<f32> = (0..data.frames()).flat_map(|at| data.frame(at)).collect();
        let exports = [
            ("float", export_float(&float, &ports), infer::Float::new(&float).outputs(&data)),
            ("fixed", export_fixed(&fixed, &ports), fixed_outputs(&fixed, &data)),
        ];
        for (kind, bytes, expected) in exports {
            let path = folder.path().join(format!("{kind}{seed}.onnx"));
            fs::write(&path, bytes).unwrap();
            fs::write(path.with_extension("x"), bytemuck::cast_slice(&inputs)).unwrap();
            expectations.push((path, expected, kind == "fixed" || rounds(&float)));
        }
    }
    python("onnx_runtime.py", &[folder.path().as_ref()]);
    for (path, expected, rounds) in expectations {
        assert_close(&read(&path, "y"), &expected, rounds, &path.display().to_string());
    }
}

#[test]
#[ignore = "needs Python with onnx, onnxruntime and qonnx"]
fn hard_numbers_agree_with_their_own_runtimes() {
    let folder = tempfile::tempdir().unwrap();
    python("hard_numbers.py", &["200".as_ref(), folder.path().as_ref()]);
    assert_eq!(models(folder.path()).len(), 400);
    for path in models(folder.path()) {
        let Imported { model, ports, .. } = import(&path, &Preprocessing::default()).unwrap();
        let [all, test] =
            ["c", "x"].map(|set| Dataset::unlabelled(model.frame(), ports.inputs[0].to_stream(&read(&path, set))));
        let fixed = fitted(&model, &all, &Precision::default(), Meaning::Values).unwrap().model;
        let (found, expected) = (fixed_outputs(&fixed, &test), ports.outputs[0].to_stream(&read(&path, "y")));
        if path.file_name().unwrap().to_string_lossy().starts_with("exact") {
            assert!(found == expected, "{}", path.display());
        } else {
            let error = worst_share(&found, &expected, ports.outputs[0].elements());
            assert!(error < 0.05, "{}: {error}", path.display());
        }
    }
}
