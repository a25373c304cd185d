//! `systole tune`, and the settings that it writes.

use crate::support::Project;
use serde_json::Value;

const TUNE: &str = "tune tiny.yaml --target ice40-up5k --set layers[0].conv.filters=12 --max-loss 3";

fn plan(project: &Project, line: &str) -> Value {
    serde_json::from_str(&project.run(&format!("plan {line} --json")).succeeds().stdout).unwrap()
}

#[test]
fn a_tuned_spec_builds_from_another_folder_and_is_faster() {
    let project = Project::tiny();
    let printed = project.run(&format!("{TUNE} -o specs/fast.yaml")).succeeds().stdout;
    assert!(printed.contains("pruned (%)") && project.read("specs/fast.trials.svg").contains("Validation accuracy"));
    project.run("build specs/fast.yaml -o out").succeeds();
    let (report, before) =
        (project.report("out"), plan(&project, "tiny.yaml --target ice40-up5k --set layers[0].conv.filters=12"));
    assert!(report["accuracy"]["hardware"].as_f64() >= Some(0.95) && report["hardware"]["target"] == "ice40-up5k");
    assert!(
        report["hardware"]["frames_per_second"].as_f64().unwrap() > 1.5 * before["frames_per_second"].as_f64().unwrap()
    );
    assert_eq!(report["top"], "tiny_top");
}

#[test]
fn the_test_set_has_no_say() {
    let project = Project::tiny();
    project.write_frames("few.npz", 20);
    let [first, second] = ["other", "few"].map(|test| {
        project.run(&format!("tune tiny.yaml --test {test}.npz --fps 6e6 --max-loss 3 -o tuned.yaml")).succeeds();
        project.read("tuned.yaml").replace(&format!("{test}.npz"), "")
    });
    assert!(first == second && first.contains("sparsity"), "{first}{second}");
}

#[test]
fn an_imported_model_is_only_calibrated() {
    let project = Project::tiny();
    project.run("train tiny.yaml -o trained").succeeds();
    project.run("tune trained/model.onnx --data frames.npz --fps 6e6 --max-loss 3").succeeds();
    let spec = project.read("tuned.yaml");
    assert!(spec.contains("weights:") && !spec.contains("sparsity"), "{spec}");
    project.run("build tuned.yaml -o out").succeeds();
    project.run("plan tuned.yaml --set precision.sparsity=0.5").fails(2, "a `model` keeps the zeros that it has");
}

#[test]
fn what_cannot_be_tuned_is_refused_and_no_file_is_lost() {
    let project = Project::tiny();
    project.run("tune tiny.yaml").fails(2, "there is no chip to tune for");
    project.run(&format!("{TUNE} -o tiny.yaml")).fails(2, "tiny.yaml exists already");
    project.run(&format!("{TUNE} --set training.validation=0")).fails(2, "no frames to validate on");
    project.run("plan tiny.yaml --set precision.sparsity=1").fails(2, "precision.sparsity");
    assert!(project.read("tiny.yaml") == crate::support::TINY && !project.path("tuned.yaml").exists());
}
