//! TensorFlow Lite files. Those in `tflite` come from `peer/tflite_graphs.py`.

use crate::compare::{assert_close, fixed_outputs, quantise, relative_error};
use crate::formats::outputs;
use crate::runtime::{python, read};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::fs;
use std::path::{Path, PathBuf};
use sw::data::Dataset;
use sw::onnx::{Error, Imported, Preprocessing, import, import_bytes};
use sw::quantise::{Evidence, Meaning, Precision, fit, random_frames};

fn models(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut models = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|kind| kind == "tflite")));
    models.sort();
    models
}

fn stored() -> Vec<PathBuf> {
    models(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/tflite"))
}

fn open(bytes: Vec<u8>) -> Result<Imported, Error> {
    import_bytes(bytes, Path::new("m.tflite"), &Preprocessing::default())
}

/// Compares the float and the fixed-point model with LiteRT's answers.
fn check(path: &Path) {
    let (name, expected) = (path.file_name().unwrap().to_string_lossy(), read(path, "y"));
    let whole = Preprocessing { keep_softmax: true, ..Preprocessing::default() };
    let imported = import(path, &whole).unwrap_or_else(|error| panic!("{error}"));
    let (found, Imported { model, ports, .. }) = (outputs(&imported, path), &imported);
    if name.starts_with("float") {
        assert_close(&found, &expected, false, &name);
    }
    let data = Dataset::unlabelled(model.frame(), ports.inputs[0].to_stream(&read(path, "x")));
    let evidence = Evidence { calibration: &data, is_random: false, test: None };
    let precision = if name.contains("int8") { Precision::default() } else { Precision::uniform(12) };
    // On so few frames, one tie that `f32` rounds the other way can fail the accuracy check of a quiet output.
    let fixed = fit(model, evidence, &precision, &[Meaning::Values], &|_| {}).map(|fitted| fitted.model);
    let fixed = fixed.or_else(|_| quantise(model, &data, &precision)).unwrap_or_else(|error| panic!("{name}: {error}"));
    // LiteRT's integer kernels round ties in other ways, and with dynamic-range weights it rounds their data too.
    assert_eq!(found.len(), expected.len(), "{name}");
    let (code, error) = (fixed.formats[fixed.graph.outputs[0].tensor].scale, relative_error(&found, &expected));
    assert!(error < 0.03 || found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1.01 * code), "{name}: {error}");
    let error = relative_error(&ports.outputs[0].from_stream(&fixed_outputs(&fixed, &data)), &expected);
    assert!(error < 0.05, "{name}: fixed point is off by {error}");
}

/// Overwrites up to three bytes or words of a file, many times over. Returns how many of the results were accepted.
fn fuzz(path: &Path, rounds: usize) -> usize {
    let (whole, mut random) = (fs::read(path).unwrap(), ChaCha8Rng::seed_from_u64(rounds as u64));
    let words = [0, 1, 2, 3, 4, 9, 100, -1, -2, 1 << 16, 1 << 27, i32::MAX, i32::MIN, f32::NAN.to_bits() as i32];
    let accepted = (0..rounds).filter_map(|_| {
        let mut bytes = whole.clone();
        for _ in 0..random.random_range(1..=3) {
            let at = random.random_range(0..bytes.len() - 3);
            match random.random_range(0..3) {
                0 => bytes[at] = random.random(),
                1 => bytes[at & !1] = bytes[at & !1].wrapping_add(*[1, 4, 252, 255].choose(&mut random)?),
                _ => bytes[at & !3..][..4].copy_from_slice(&words.choose(&mut random)?.to_le_bytes()),
            }
        }
        let model = open(bytes).ok()?.model;
        if random.random_ratio(1, 16) && model.tensors().all(|tensor| model.shape(tensor).elements() < 500) {
            _ = quantise(&model, &random_frames(model.frame(), [-1.0, 1.0], 2), &Precision::default());
        }
        Some(())
    });
    accepted.count()
}

#[test]
fn each_form_gives_litert_s_answers() {
    assert_eq!(stored().len(), 5);
    stored().iter().for_each(|path| check(path));
}

#[test]
#[ignore = "needs Python with ai-edge-litert"]
fn random_graphs_agree_with_litert() {
    let folder = tempfile::tempdir().unwrap();
    python("tflite_graphs.py", &["1000".as_ref(), folder.path().as_ref()]);
    let paths = models(folder.path());
    assert_eq!(paths.len(), 1000);
    let fails = |path: &&PathBuf| std::panic::catch_unwind(|| check(path)).is_err();
    assert_eq!(Vec::from_iter(paths.iter().filter(fails)), Vec::<&PathBuf>::new());
}

#[test]
fn damaged_files_are_refused_or_give_a_sound_model() {
    let accepted: usize = stored().iter().map(|path| fuzz(path, 2000)).sum();
    assert!((500..9000).contains(&accepted), "{accepted}");
}

#[test]
fn a_truncation_is_refused_unless_it_cuts_only_padding() {
    for bytes in stored().iter().map(|path| fs::read(path).unwrap()) {
        let whole = open(bytes.clone()).unwrap();
        for end in 0..bytes.len() {
            match open(bytes[..end].to_vec()) {
                Ok(imported) => assert!(end + 4 > bytes.len() && imported == whole, "{end}"),
                Err(error) => assert!(error.to_string().contains("cut short"), "{end}: {error}"),
            }
        }
    }
}

#[test]
fn oversized_files_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.tflite");
    fs::File::create(&path).unwrap().set_len(1 << 32).unwrap();
    assert!(import(&path, &Preprocessing::default()).unwrap_err().to_string().ends_with("and the limit is 128"));

    // A small file in which each of many tensors has one long shape.
    let message = |tensors: usize| {
        let (mut file, slot) = (flatbuffers::FlatBufferBuilder::new(), flatbuffers::field_index_to_field_offset);
        let mut list = file.create_vector(&[1_i32; 1 << 16]).as_union_value();
        for copies in [tensors, 1] {
            let start = file.start_table();
            file.push_slot_always(slot(0), list);
            let table = file.end_table(start);
            list = file.create_vector(&vec![table; copies]).as_union_value();
        }
        let start = file.start_table();
        file.push_slot_always(slot(0), 3_u32);
        file.push_slot_always(slot(2), list);
        let root = file.end_table(start);
        file.finish(root, Some("TFL3"));
        open(file.finished_data().into()).unwrap_err().to_string()
    };
    assert_eq!(message(50_000), "m.tflite: its tensors' and operators' descriptions have over 32 MiB");
    assert_eq!(message(100_000), "m.tflite: it has 100000 tensors, and the limit is 65536");
}
