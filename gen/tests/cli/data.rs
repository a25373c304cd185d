//! Users' files within whole builds: nothing leaks into the test set, and nothing is misread.

use crate::support::{Project, TINY};
use std::fs::File;
use sw::architecture::{Architecture, Bits, Layer};
use sw::data::NpzWriter;
use sw::graph::{Shape, Tensor};
use sw::onnx::{Port, Ports};
use sw::window::{Axis, Window};

/// A byte that looks random.
fn scramble(seed: usize) -> u8 {
    ((seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 56)
        as u8
}

fn write_png(project: &Project, name: &str, pixel: impl Fn(usize) -> u8) {
    let mut bytes = Vec::new();
    let pixels = Vec::from_iter((0..16).map(pixel));
    png::Encoder::new(&mut bytes, 4, 4).write_header().unwrap().write_image_data(&pixels).unwrap();
    project.write(name, bytes);
}

/// Writes `model.onnx`, a convolution and a dense layer with random weights.
fn write_model(project: &Project, input: Shape, port: Port, outputs: usize) {
    let mut network = Architecture::new(input);
    let (window, bits) = (Window::square(Axis::valid(1, 1)), Bits { weights: 8, activations: 8 });
    network.push("mix", &[Tensor::INPUT], input, Layer::conv(window, 1, bits));
    network.push("scores", &[Tensor::new(1)], Shape::flat(outputs), Layer::dense(bits));
    let model = sw::train::untrained(&network, 0);
    project.write(
        "model.onnx",
        sw::onnx::export_float(&model, &Ports { inputs: vec![port], ..Ports::channels_last(&model) }),
    );
}

fn accuracy(project: &Project) -> f64 {
    project.report("out")["accuracy"]["float"].as_f64().unwrap()
}

#[test]
fn clips_with_no_class_information_score_as_a_guess() {
    let project = Project::empty();
    for (clip, step) in (0..60).flat_map(|clip| (0..6).map(move |step| (clip, step))) {
        let pixel = |at| scramble(16 * clip + at) / 2 + u8::from(at == step);
        write_png(&project, &format!("clips/{}/{clip}/{step}.png", clip % 2), pixel);
    }
    project.write(
        "tiny.yaml",
        TINY.replace("frames.npz", "clips, test_fraction: 0.5").replace("filters: 2", "filters: 16"),
    );
    project.run("train tiny.yaml --set training.epochs=30 -o out").succeeds();
    let last = &project.report("out")["training"]["history"][29];
    assert!(last["train"]["accuracy"].as_f64().unwrap() > 0.95 && accuracy(&project) < 0.75, "{last}");
    project.write("spec.yaml", "model: out/model.onnx\ndata: {train: clips, test_fraction: 0.11}");
    project.run("train spec.yaml -o imported").succeeds();
    assert_eq!(project.report("imported")["data"]["test_frames"], 2 * 3 * 6);
}

#[test]
fn clips_of_any_length_play_through_the_sensor_in_order() {
    let project = Project::empty();
    // A bar sweeps down or up, and the last frame is dark: only the pixels' memory holds the direction.
    for clip in 0..80_usize {
        let start = 7 + clip % 3;
        for step in 0..start + 5 {
            let lit = step.checked_sub(start).filter(|&row| row < 4).map(|row| [row, 3 - row][clip % 2]);
            let pixel = |at| scramble(1000 * clip + 16 * step + at) / 16 + 200 * u8::from(Some(at / 4) == lit);
            write_png(&project, &format!("clips/{}/take{clip}/frame{step}.png", ["down", "up"][clip % 2]), pixel);
        }
    }
    project
        .write("tiny.yaml", TINY.replace("frames.npz", "clips") + "sensor: {kernel: none, frame_ms: 20, decay_ms: 50}");
    project.run("build tiny.yaml -o out").succeeds();
    let report = project.report("out");
    assert_eq!((&report["data"]["test_frames"], &report["accuracy"]["hardware"]), (&16.into(), &1.0.into()));
    project.run("predict out --data clips/up -o up.npy").succeeds();
    let scores = project.array("up.npy");
    assert!(scores.len() == 2 * 40 && scores.chunks(2).all(|scores| scores[1] > scores[0]));
}

#[test]
fn animations_play_at_their_own_speed_unless_the_spec_sets_one() {
    let project = Project::empty();
    // A flash and then two dark frames, so the code shows how long the pixels had to decay.
    for (clip, delay_ms) in [(0, 10), (1, 10), (2, 40), (3, 40)] {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, 4, 4);
        encoder.set_animated(3, 0).and_then(|()| encoder.set_frame_delay(delay_ms, 1000)).unwrap();
        let mut file = encoder.write_header().unwrap();
        [[250 - clip; 16], [0; 16], [0; 16]].iter().for_each(|frame| file.write_image_data(frame).unwrap());
        file.finish().unwrap();
        project.write(&format!("clips/{delay_ms}ms/{clip}.png"), bytes);
    }
    let ideal = "sensor: {rise_ms: 0, variation: 0, read_noise_na: 0, bandwidth_hz: 0, white: 250}";
    project.write("tiny.yaml", TINY.replace("frames.npz", "clips") + ideal);
    let check = |options: &str, expected: [f32; 2]| {
        let stderr = project.run(&format!("data tiny.yaml {options} -o out")).succeeds().stderr;
        assert_eq!(stderr.contains("as their animations say"), options.is_empty(), "{stderr}");
        let codes = project.array("out/test.npz");
        let found = [codes[0].max(codes[16]), codes[0].min(codes[16])];
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 2.0), "{found:?}");
    };
    // 255 exp(-20/50) and 255 exp(-80/50), then 255 exp(-40/50).
    check("", [171.0, 51.0]);
    check("--set sensor.frame_ms=20", [114.0, 114.0]);
}

#[test]
fn a_few_repeats_are_counted_and_many_are_an_error() {
    let project = Project::tiny();
    project.run("train tiny.yaml --test frames.npz -o out").fails(2, "200 of the 200 test frames repeat");
    let (known, mut file) =
        (project.array("frames.npz"), NpzWriter::new(File::create(project.path("test.npz")).unwrap()));
    file.array("x", &[20, 4, 4], &Vec::from_iter((0..320).map(|at| known[at] + 0.5 * f32::from(at >= 48)))).unwrap();
    file.array("y", &[20], &[0_u8, 1].repeat(10)).unwrap();
    file.finish().unwrap();
    let stdout = project.run("train tiny.yaml --test test.npz -o out").succeeds().stdout;
    assert!(stdout.contains("3 of the 20 test frames repeat"), "{stdout}");
    assert_eq!(project.report("out")["data"]["repeated_frames"], 3);
    project.run("train out/model.onnx --data frames.npz --test frames.npz -o imported").fails(2, "test frames repeat");
}

#[test]
fn a_build_matches_later_tables_by_name() {
    let project = Project::empty();
    let rows = || (0..200).map(|row| (scramble(row), scramble(row + 500)));
    let table =
        |header: &str, row: fn(u8, u8) -> String| rows().fold(header.to_owned(), |all, (a, b)| all + &row(a, b));
    project.write("a.csv", table("heat,light,label", |a, b| format!("\n{a},{b},{}", u8::from(a > b))));
    project.write("b.csv", table("label,Light,Heat", |a, b| format!("\n{},{b},{a}", u8::from(a > b))));
    project.write("c.csv", "heat,sound\n1,2");
    project.write(
        "spec.yaml",
        "input: {height: 1, width: 1, channels: 2}\ndata: {train: a.csv}\nlayers: [dense: {units: 2}]",
    );
    project.run("build spec.yaml --set training.learning_rate=0.1 -o out").succeeds();
    project.run("train out/model.onnx --data a.csv -o imported").succeeds();
    for build in ["out", "imported"] {
        for name in ["a", "b"] {
            project.run(&format!("predict {build} --data {name}.csv -o {name}.npy")).succeeds();
        }
        assert_eq!(project.array("a.npy"), project.array("b.npy"));
        project.run(&format!("predict {build} --data c.csv -o c.npy")).fails(2, "there is no column `light`");
    }
    project.run("sim out --data c.csv").fails(2, "there is no column `light`");
}

#[test]
fn a_flat_table_is_refused_where_its_order_is_in_doubt() {
    let project = Project::empty();
    project.write("rows.csv", "9,1,2,3,4,5,6,7\n7,6,5,4,3,2,1,9\n");
    write_model(&project, Shape::new(2, 2, 2), Port { dims: vec![2, 2, 2], channels_first: true }, 2);
    project.run("train model.onnx --data rows.csv -o out").fails(2, "a flat row is ambiguous for this model");
    write_model(&project, Shape::new(2, 4, 1), Port { dims: vec![1, 2, 4], channels_first: true }, 2);
    project.run("train model.onnx --data rows.csv -o out").succeeds();
}

#[test]
fn numbered_folders_need_their_order_for_an_imported_model() {
    let (project, input) = (Project::empty(), Shape::new(4, 4, 1));
    write_model(&project, input, Port::channels_last(input), 12);
    (0..12).for_each(|class| write_png(&project, &format!("set/{class}/a.png"), |at| scramble(16 * class + at)));
    project.run("train model.onnx --data set -o out").fails(2, "the order of the folders is ambiguous");
    project.run("train model.onnx --input-range 0,255 -o out").succeeds();
    project
        .write("spec.yaml", "model: model.onnx\ndata: {train: set, classes: [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9]}");
    project.run("train spec.yaml -o out").succeeds();
    assert_eq!(project.report("out")["classes"][2], "10");
    project.run("predict out --data set -o scores.npy").succeeds();

    let mut file = NpzWriter::new(File::create(project.path("frames.npz")).unwrap());
    file.array("x", &[9, 4, 4], &Vec::from_iter((0..144).map(scramble))).and_then(|()| file.finish()).unwrap();
    project.run("train model.onnx --data frames.npz -o out").succeeds();
    project.run("predict out --data set -o scores.npy").fails(2, "the order of the folders is ambiguous");
}
