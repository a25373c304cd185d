//! A build gives the source model's answers, or says that it does not.

use crate::support::{Project, dense, noise};
use std::fs::File;
use sw::float::{Model, Op};
use sw::graph::{Shape, Tensor};
use sw::onnx::{Ports, export_float};
use sw::ops::{Activation, Affine};

/// Dense layers from four features to `outputs`, and then `last`.
fn network(outputs: usize, last: Option<Op>) -> Model {
    let mut model = Model::new(Shape::flat(4));
    model.push("hidden", &[Tensor::INPUT], Shape::flat(12), dense(4, 12));
    model.push("relu", &[Tensor::new(1)], Shape::flat(12), Op::Activation(Activation::Relu));
    model.push("out", &[Tensor::new(2)], Shape::flat(outputs), dense(12, outputs));
    last.map(|op| model.push("last", &[Tensor::new(3)], Shape::flat(outputs), op));
    model
}

/// Holds `m.onnx`, and 400 frames from 0 to 1 in `x.npz`.
fn project(model: &Model) -> Project {
    let project = Project::empty();
    project.write("m.onnx", export_float(model, &Ports::channels_last(model)));
    write(&project, "x.npz", &values(), None);
    project
}

fn values() -> Vec<f32> {
    (0..1600).map(|at| noise(at) / 2.0 + 0.5).collect()
}

fn write(project: &Project, name: &str, values: &[f32], labels: Option<&[u32]>) {
    let mut file = sw::data::NpzWriter::new(File::create(project.path(name)).unwrap());
    file.array("x", &[values.len() / 4, 4], values).unwrap();
    labels.into_iter().for_each(|labels| file.array("y", &[labels.len()], labels).unwrap());
    file.finish().unwrap();
}

#[test]
fn outputs_in_mixed_units_get_a_scale_each() {
    let model = network(2, Some(Op::Affine(Affine { scale: vec![40.0, 0.001], offset: vec![101_325.0, 0.0] })));
    let project = project(&model);
    let printed = project.run("build m.onnx --data x.npz -o out").succeeds().stdout;
    assert!(printed.starts_with("check       Against float, at worst: output"), "{printed}");
    let report = project.report("out");
    assert_eq!((&report["fidelity"]["holds"], &report["data"]["calibration"]), (&true.into(), &"training_set".into()));
    assert!(report["output"]["scale"][0].as_f64() > report["output"]["scale"][1].as_f64().map(|it| 1000.0 * it));
    assert!(project.read("out/integration/datasheet.md").contains("| Channel of `m_axis` | Value |"));
    project.run("predict out --data x.npz -o y.npy").succeeds();
    let expected = values().chunks(4).flat_map(|frame| model.reference(frame).pop().unwrap()).collect::<Vec<_>>();
    let close = |(at, (found, expected)): (usize, (&f32, f32))| (found - expected).abs() < [2.0, 5e-5][at % 2];
    assert!(project.array("y.npy").iter().zip(expected).enumerate().all(close));
}

#[test]
fn set_widths_are_obeyed_and_any_loss_comes_first_with_widths_that_pass() {
    let project = project(&network(2, None));
    let printed = project.run("build m.onnx --data x.npz -o out --set precision.activations=3").succeeds().stdout;
    assert!(printed.starts_with("warning     Fixed point loses to float at the widths that are set"), "{printed}");
    let page = project.read("out/report.html");
    assert!(page.find("loses to float").unwrap() < page.find("Bit-exact").unwrap());
    let advice = project.report("out")["fidelity"]["advice"].as_str().unwrap().to_owned();
    assert!(printed.contains(&advice));
    project.write("mended.yaml", format!("model: m.onnx\ndata: {{train: x.npz}}\n{advice}"));
    assert!(project.run("build mended.yaml -o out").succeeds().stdout.starts_with("check "));
    project.run("build m.onnx --data x.npz --set precision.layers.out.activations=6").fails(2, "has no effect");
}

#[test]
fn a_value_that_no_width_can_hold_is_named_and_the_last_build_stays() {
    let project = project(&network(2, None));
    project.run("build m.onnx --data x.npz -o out").succeeds();
    let (before, mut spoilt) = (project.files("out"), values());
    spoilt[4 * 321 + 2] = -999_999.0;
    write(&project, "spoilt.npz", &spoilt, None);
    project.run("build m.onnx --data spoilt.npz -o out").fails(1, "the value -999999 in input channel 2");
    assert_eq!(project.files("out"), before);
}

#[test]
fn the_summary_says_what_was_not_held_out_or_not_checked() {
    let project = project(&network(2, None));
    let printed = project.run("build m.onnx --input-range 0,1 -o out").succeeds().stdout;
    assert!(printed.contains("Accuracy is unchecked, because there are no real frames"), "{printed}");
    assert_eq!(project.report("out")["input"]["bits"], 8);
    write(&project, "few.npz", &values()[..160], Some(&[0, 1].repeat(20)));
    let printed = project.run("build m.onnx --data few.npz -o out").succeeds().stdout;
    assert!(printed.contains("on the 40 frames that calibrated it, which are not held out"), "{printed}");
}

#[test]
fn a_single_sigmoid_is_scored_on_its_labels() {
    let mut model = network(1, None);
    let logits: Vec<f32> = values().chunks(4).map(|frame| model.reference(frame)[3][0]).collect();
    let mean = logits.iter().sum::<f32>() / 400.0;
    model.push(
        "centre",
        &[Tensor::new(3)],
        Shape::flat(1),
        Op::Affine(Affine { scale: vec![1.0], offset: vec![-mean] }),
    );
    model.push("alarm", &[Tensor::new(4)], Shape::flat(1), Op::Activation(Activation::Sigmoid));
    let project = project(&model);
    write(&project, "x.npz", &values(), Some(&Vec::from_iter(logits.iter().map(|&logit| u32::from(logit > mean)))));
    project.run("build m.onnx --data x.npz -o out").succeeds();
    let accuracy = &project.report("out")["accuracy"];
    assert!(accuracy["float"] == 1.0 && accuracy["hardware"].as_f64() > Some(0.97), "{accuracy}");
    assert!(project.run("predict out --data x.npz -o y.npy --float").succeeds().stdout.contains("accuracy 100.00%"));
    project.run("build m.onnx --data x.npz --set hardware.output=class").fails(2, "needs two scores or more");
}

#[test]
fn a_final_softmax_is_said_to_be_left_out() {
    let project = Project::tiny();
    let printed = project.run("train tiny.yaml --set layers[1].dense.activation=softmax").succeeds().stdout;
    assert!(printed.contains("The final softmax is left out"), "{printed}");
}

#[test]
fn other_units_fail_and_lesser_saturation_is_counted() {
    let project = project(&network(2, None));
    project.run("build m.onnx --data x.npz -o out").succeeds();
    write(&project, "bytes.npz", &Vec::from_iter(values().iter().map(|x| (x * 255.0).round())), None);
    let mut bright = values();
    bright[..7].fill(1.5);
    write(&project, "bright.npz", &bright, None);
    for command in ["predict out -o y.npy", "sim out"] {
        project.run(&format!("{command} --data bytes.npz")).fails(2, "divide it by 255");
        let printed = project.run(&format!("{command} --data bright.npz")).succeeds().stdout;
        assert!(printed.contains("7 input values lie outside the port's range"), "{printed}");
    }
    project.run("build m.onnx --data x.npz --test bytes.npz").fails(2, "the test set: the data seems to be in other");
}

#[test]
fn a_regression_set_may_hold_its_targets() {
    let project = project(&network(2, None));
    let mut file = sw::data::NpzWriter::new(File::create(project.path("pairs.npz")).unwrap());
    file.array("x", &[400, 4], &values()).and_then(|()| file.array("y", &[400, 2], &values()[..800])).unwrap();
    file.finish().unwrap();
    project.run("build m.onnx --data pairs.npz -o out").succeeds();
    assert!(project.report("out")["accuracy"]["float"].is_null());
}
