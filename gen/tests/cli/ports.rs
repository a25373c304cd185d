//! Models with several inputs and outputs.

use crate::support::{Project, dense, noise};
use serde_json::{Value, json};
use std::fs::File;
use sw::data::{Frames, NpzWriter, Schema};
use sw::float::{Model, Op};
use sw::graph::{Input, Output, Shape, Tensor};
use sw::onnx::{Ports, export_float};

const FRAMES: usize = 300;
/// The second input has the name that labels usually have, and far larger values than the first.
const INPUTS: [&str; 2] = ["image", "y"];
const OUTPUTS: [&str; 2] = ["position", "head/1"];

/// Its first input has two channels, which come first in the ONNX file.
fn model() -> (Model, Ports) {
    let shapes = [Shape::new(2, 3, 2), Shape::flat(3)];
    let inputs = INPUTS.into_iter().zip(shapes).map(|(name, shape)| Input { name: name.into(), shape });
    let mut model = Model::with_inputs(inputs.collect());
    let mut small = dense(3, 5);
    if let Op::Dense(dense) = &mut small {
        dense.filters.weights.iter_mut().for_each(|weight| *weight /= 500.0);
    }
    let left = model.push("left", &[Tensor::new(0)], Shape::flat(5), dense(12, 5));
    let right = model.push("right", &[Tensor::new(1)], Shape::flat(5), small);
    let sum = model.push("sum", &[left, right], Shape::flat(5), Op::Add);
    let heads = [4, 1].map(|units| model.push(format!("to{units}"), &[sum], Shape::flat(units), dense(5, units)));
    model.outputs = OUTPUTS.into_iter().zip(heads).map(|(name, tensor)| Output { name: name.into(), tensor }).collect();
    let mut ports = Ports::channels_last(&model);
    ports.inputs[0] = sw::onnx::Port { dims: vec![2, 2, 3], channels_first: true };
    (model, ports)
}

/// Each input's values, in the file's layout.
fn inputs() -> [Vec<f32>; 2] {
    [(0..12 * FRAMES).map(noise).collect(), (0..3 * FRAMES).map(|at| 500.0 * noise(at + 77)).collect()]
}

fn write(project: &Project, name: &str, arrays: &[(&str, &[usize], &[f32])]) {
    let mut file = NpzWriter::new(File::create(project.path(name)).unwrap());
    arrays.iter().for_each(|(name, dims, values)| file.array(name, dims, values).unwrap());
    file.finish().unwrap();
}

fn read(project: &Project, file: &str, arrays: &[&str]) -> Vec<Vec<f32>> {
    let samples = Schema::default().load_by_input(Frames::File(&project.path(file)), arrays, Shape::flat(1)).unwrap();
    let reals = |samples: &sw::data::Samples| {
        let mut reals = vec![0.0; samples.values.len()];
        samples.values.read(0, &mut reals);
        reals
    };
    samples.iter().map(reals).collect()
}

/// Holds `m.onnx`, and `data.npz` with the inputs in the other order.
fn project() -> Project {
    let (project, (model, ports), [image, y]) = (Project::empty(), model(), inputs());
    project.write("m.onnx", export_float(&model, &ports));
    write(&project, "data.npz", &[("y", &[FRAMES, 3], &y), ("image", &[FRAMES, 2, 2, 3], &image)]);
    project
}

#[test]
fn predict_gives_an_array_for_each_output() {
    let (project, (model, ports), [image, y]) = (project(), model(), inputs());
    project.run("train m.onnx --data data.npz -o out").succeeds();
    let image = ports.inputs[0].to_stream(&image);
    let traces = Vec::from_iter(image.chunks(12).zip(y.chunks(3)).map(|(a, b)| model.reference(&[a, b].concat())));
    for (option, tolerance) in [("--float", 1e-4), ("", 0.05)] {
        project.run(&format!("predict out --data data.npz -o y.npz {option}")).succeeds();
        for (found, tensor) in read(&project, "y.npz", &OUTPUTS).into_iter().zip(model.output_tensors()) {
            let expected = Vec::from_iter(traces.iter().flat_map(|trace| trace[tensor].clone()));
            let error: f32 = found.iter().zip(&expected).map(|(found, expected)| (found - expected).powi(2)).sum();
            let signal: f32 = expected.iter().map(|expected| expected * expected).sum();
            assert!(found.len() == expected.len() && (error / signal).sqrt() < tolerance, "{error} of {signal}");
        }
    }
}

#[test]
fn the_report_and_the_vectors_go_by_port() {
    let project = project();
    project.run("build m.onnx --data data.npz -o out").succeeds();
    project.run("sim out --data data.npz --stalls").succeeds();
    let report = project.report("out");
    let outline = |side: &str| {
        Value::from_iter(report[side].as_array().unwrap().iter().map(|it| json!([it["name"], it["port"], it["shape"]])))
    };
    assert_eq!(outline("inputs"), json!([["image", "s0_axis", [2, 3, 2]], ["y", "s1_axis", [3]]]));
    assert_eq!(outline("outputs"), json!([["position", "m0_axis", [4]], ["head/1", "m1_axis", [1]]]));
    assert!(report.get("input").is_none() && report.get("output").is_none());
    assert_eq!([&report["simulation"]["frames"], &report["simulation"]["mismatches"]], [FRAMES, 0]);
    assert!(report["simulation"]["float_error"].as_f64().unwrap() < 0.05);
    assert!(project.read("out/report.html").contains("<td>m1_axis (head/1)</td>"));

    let vectors = read(&project, "out/vectors.npz", &["s0_axis", "s1_axis", "m0_axis", "m1_axis"]);
    let ports = ["inputs", "outputs"].into_iter().flat_map(|side| report[side].as_array().unwrap());
    project.run("predict out --data data.npz -o y.npz").succeeds();
    let [image, y] = inputs();
    let reals = [vec![model().1.inputs[0].to_stream(&image), y], read(&project, "y.npz", &OUTPUTS)].concat();
    for ((codes, port), reals) in vectors.iter().zip(ports).zip(reals) {
        let unit = |key: &str, at: usize| match &port[key] {
            Value::Array(by_channel) => by_channel[at % by_channel.len()].as_f64().unwrap() as f32,
            number => number.as_f64().unwrap() as f32,
        };
        // Every port here is signed.
        let limit = (unit("bits", 0) - 1.0).exp2();
        let code = |at: usize| (reals[at] / unit("scale", at) + unit("zero_point", at)).clamp(-limit, limit - 1.0);
        assert_eq!(codes.len(), reals.len());
        (0..codes.len()).for_each(|at| assert!((codes[at] - code(at)).abs() < 0.6, "{at}: {} of {port}", codes[at]));
    }
}

#[test]
fn what_needs_one_port_or_lacks_an_array_is_refused() {
    let (project, [image, y]) = (project(), inputs());
    let image = ("image", &[FRAMES, 2, 2, 3][..], &image[..]);
    write(&project, "one.npz", &[image]);
    write(&project, "short.npz", &[image, ("y", &[2, 3], &y[..6])]);
    write(&project, "wide.npz", &[image, ("y", &[FRAMES, 12], image.2)]);
    write(&project, "units.npz", &[image, ("y", &[FRAMES, 3], &Vec::from_iter(y.iter().map(|y| y * 1000.0)))]);
    project.write("x.csv", "1,2,3\n");
    project.run("train m.onnx --data data.npz -o out").succeeds();
    let cases = [
        ("plan m.onnx --board icebreaker", "UART bridge carries one input and one output, and the model has 2 inputs"),
        ("plan m.onnx --set hardware.output=class", "`class` needs one input and one output"),
        ("train m.onnx --data data.npz --set data.classes=[a,b]", "no effect, because the model has several outputs"),
        (
            "train m.onnx --data x.csv",
            "x.csv: the model has several inputs, so it needs an .npz with the arrays `image`, `y`",
        ),
        ("predict out --data data.npz -o y.npy", "y.npy can hold one array, and the model has 2 outputs"),
        ("predict out --data one.npz -o y.npz", "one.npz: there is no array `y`, only `image`"),
        ("predict out --data short.npz -o y.npz", "`image` has 300 samples, and `y` has 2"),
        ("predict out --data wide.npz -o y.npz", "wide.npz, array `y`: a sample has the shape"),
        ("predict out --data units.npz -o y.npz", "units.npz, input `y`: "),
    ];
    for (line, message) in cases {
        project.run(line).fails(2, message);
    }
}

#[test]
fn one_output_goes_into_an_npz_by_its_name_too() {
    let project = Project::tiny();
    project.run("train tiny.yaml -o out").succeeds();
    for file in ["y.npy", "y.npz"] {
        project.run(&format!("predict out --data frames.npz -o {file}")).succeeds();
    }
    let archive = std::fs::read(project.path("y.npz")).unwrap();
    assert!(archive.starts_with(b"PK") && archive.windows(10).any(|name| name == b"output.npy"));
    assert_eq!(project.array("y.npz"), project.array("y.npy"));
}
