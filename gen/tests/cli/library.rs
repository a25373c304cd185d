//! The library in memory, beside the commands that sit on it.

use crate::support::{Project, TINY, dense};
use std::io::Cursor;
use std::path::Path;
use sw::float::Model;
use sw::graph::Shape;
use sw::onnx::{Ports, export_float};
use systole::progress::Silent;
use systole::spec::Document;
use systole::stages::{self, Goal};
use systole::{Arrays, Build, Engine, Error, Frames};

/// The contents of the project's `frames.npz`.
fn arrays(project: &Project) -> Arrays {
    let labels = Vec::from_iter((0..200_u32).map(|frame| frame % 2));
    let frames = Arrays::new("the arrays").with("x", &[200, 4, 4], &project.array("frames.npz")).unwrap();
    frames.with("y", &[200], &labels).unwrap()
}

fn tiny(frames: &Arrays) -> Document {
    let mut document = Document::parse(Path::new("tiny.yaml"), TINY).unwrap();
    document.train_on(Frames::Memory(frames)).unwrap();
    document
}

#[test]
fn a_build_in_memory_gives_what_the_commands_write() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o out").succeeds();
    project.run("predict out --data frames.npz -o y.npy").succeeds();

    let frames = arrays(&project);
    let build = Build::new(&tiny(&frames).spec().unwrap(), &Silent).unwrap();
    let prediction = build.predict(Frames::Memory(&frames), Engine::Fixed).unwrap();
    assert_eq!(prediction.outputs[0].values, project.array("y.npy"));

    let files = build.files().unwrap();
    assert!(files.iter().any(|(path, _)| path == "rtl/tiny_top.v"));
    for (path, text) in &files {
        assert!(*text == project.read(&format!("out/{path}")), "{path}");
    }

    let (mut simulated, mut vectors) =
        (build.simulate(None, Default::default(), &Silent).unwrap(), Cursor::new(vec![]));
    simulated.write_vectors(&mut vectors).unwrap();
    assert!(vectors.into_inner() == std::fs::read(project.path("out/vectors.npz")).unwrap());

    let report = build.report(Some(&simulated.result));
    let mut reports = [serde_json::from_str(&report.json()).unwrap(), project.report("out")];
    for report in &mut reports {
        report["simulation"]["seconds"].take();
        report["training"]["images_per_second"].take();
        report["training"]["history"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|epoch| drop(epoch["seconds"].take()));
    }
    assert_eq!(reports[0], reports[1]);
    assert_eq!(report.html(&files).matches("<svg").count(), project.read("out/report.html").matches("<svg").count());
}

#[test]
fn a_model_in_memory_is_built_and_its_simulated_codes_are_the_predictions() {
    let mut model = Model::new(Shape::flat(16));
    model.then("out", Shape::flat(2), dense(16, 2));
    let mut document = Document::onnx(Path::new("absent.onnx"), export_float(&model, &Ports::channels_last(&model)));
    let frames = arrays(&Project::tiny());
    document.train_on(Frames::Memory(&frames)).unwrap();
    let build = Build::new(&document.spec().unwrap(), &Silent).unwrap();
    let mut simulated = build.simulate(Some(Frames::Memory(&frames)), Default::default(), &Silent).unwrap();
    let codes = Vec::from_iter((0..200).flat_map(|frame| simulated.output(0, frame).unwrap()));
    let prediction = build.predict(Frames::Memory(&frames), Engine::Fixed).unwrap();
    assert_eq!(build.model.fixed.decode(&codes), prediction.outputs[0].values);
}

#[test]
fn a_folder_notices_other_frames_in_memory() {
    let project = Project::tiny();
    let weights = |frames: &Arrays| {
        stages::build(&tiny(frames).spec().unwrap(), &project.path("out"), Goal::Weights, &Silent).unwrap();
        std::fs::read(project.path("out/weights.safetensors")).unwrap()
    };
    let (frames, swapped) = (arrays(&project), Vec::from_iter((1..=200_u32).map(|frame| frame % 2)));
    assert!(weights(&frames) != weights(&frames.clone().with("y", &[200], &swapped).unwrap()));
}

#[test]
fn errors_have_a_kind_and_its_status() {
    let project = Project::tiny();
    let frames = arrays(&project);
    let failure = |frames: &Arrays, settings: &[(&str, &str)]| {
        let mut document = tiny(frames);
        settings.iter().for_each(|(key, value)| document.set(key, value).unwrap());
        document.spec().and_then(|spec| Build::new(&spec, &Silent)).err().unwrap()
    };
    let not_finite = failure(&frames.clone().with("x", &[200, 16], &[f32::NAN; 3200]).unwrap(), &[]);
    assert!(matches!(&not_finite, Error::Input(it) if it.text.starts_with("the arrays: x: element [0, 0] is NaN")));
    assert!(Arrays::new("short").with("x", &[2, 2], &[0_u8; 3]).is_err());

    let too_small = failure(&frames, &[("hardware.multipliers", "1")]);
    assert!(matches!(too_small, Error::DoesNotFit(_)));

    let absent = Document::open(&project.path("absent.yaml")).unwrap_err();
    assert!(matches!(absent, Error::Io(std::io::ErrorKind::NotFound, _)));

    project.run("build tiny.yaml -o out --frames 0").succeeds();
    project.write("out/rtl/tiny_top.v", "");
    let edited = stages::simulate(&project.path("out"), &Default::default(), &Silent).unwrap_err();
    assert!(matches!(edited, Error::CheckFailed(_)));
    assert_eq!([not_finite, too_small, absent, edited].map(|error| error.status()), [2, 2, 2, 1]);
}
