//! Loadable weights, and `--hardware-from`.

use crate::judge::judge;
use crate::support::{Project, TINY};

const LOADABLE: &str = "--set hardware.weights=loadable";

/// The contents of each file in a build's `rtl/`.
fn rtl(project: &Project, folder: &str) -> Vec<Vec<u8>> {
    project.files(&format!("{folder}/rtl")).into_values().collect()
}

/// Builds `spec`, and then two other trainings for its hardware.
fn retrain(project: &Project, spec: &str) {
    project.run(&format!("build {spec} -o old {LOADABLE}")).succeeds();
    project.run(&format!("build {spec} -o new --hardware-from old --set training.seed=1")).succeeds();
    let other = "--set name=other --set training.learning_rate=0.05 --set training.seed=2 --data other.npz";
    project.run(&format!("build {spec} -o newer --hardware-from new {other}")).succeeds();
    let image = |folder: &str| std::fs::read(project.path(folder).join("weights.bin")).unwrap();
    for folder in ["new", "newer"] {
        let [old, new] = ["old", folder].map(|folder| project.report(folder));
        assert!(rtl(project, "old") == rtl(project, folder) && image("old") != image(folder));
        assert!(["top", "input", "output", "weights"].iter().all(|key| old[key] == new[key]), "{old} {new}");
        assert_eq!(new["weights"]["bytes"], image(folder).len());
        assert!(new["simulation"]["mismatches"] == 0 && new["accuracy"]["fixed"] == new["accuracy"]["float"]);
    }
}

#[test]
fn other_trainings_load_into_one_design() {
    let project = Project::tiny();
    retrain(&project, "tiny.yaml");
    project.run("predict newer --data other.npz -o fixed.npy").succeeds();
    project.run("predict newer --data other.npz -o float.npy --float").succeeds();
    let [fixed, float] = ["fixed.npy", "float.npy"].map(|file| project.array(file));
    let most = float.iter().fold(0.0, |most, value| value.abs().max(most));
    assert!(fixed.iter().zip(&float).all(|(a, b)| (a - b).abs() < 0.03 * most));

    project.run(&format!("build tiny.yaml -o alone {LOADABLE} --set training.seed=3")).succeeds();
    assert!(rtl(&project, "alone") == rtl(&project, "old"));
    project.run("build new/model.onnx --data frames.npz -o imported --hardware-from old").succeeds();
    project.run("sim imported --stalls").succeeds();
    assert!(rtl(&project, "imported") == rtl(&project, "old"));
}

#[test]
fn so_do_those_with_sums_pools_tables_and_narrow_layers() {
    let layers = "\
  - conv: {filters: 4, kernel: 3, padding: same, activation: relu6}
  - residual: {layers: [conv: {filters: 4, kernel: 3, padding: same}]}
  - conv: {filters: 4, kernel: 3, padding: same, activation: tanh}
  - average_pool: {size: 2}";
    let project = Project::tiny();
    let spec =
        TINY.replace("  - conv: {filters: 2, kernel: 3, activation: relu}", &format!("  {}", layers.trim_start()));
    project.write("deep.yaml", spec.replace("multipliers: 2", "multipliers: 8"));
    retrain(&project, "deep.yaml");
    project.write("narrow.yaml", format!("{TINY}precision: {{weights: 4, activations: 4}}"));
    retrain(&project, "narrow.yaml");
}

#[test]
fn weights_that_do_not_fit_are_refused_with_the_cause() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o fixed").succeeds();
    project.run(&format!("build tiny.yaml -o old {LOADABLE}")).succeeds();
    project.write("wide.yaml", TINY.replace("filters: 2", "filters: 3"));
    for (line, message) in [
        ("tiny.yaml --hardware-from fixed", "fixed in its Verilog"),
        ("tiny.yaml --hardware-from nowhere", "not a build folder"),
        ("tiny.yaml --hardware-from old --multipliers 4", "cannot be used with"),
        ("wide.yaml --hardware-from old", "to 2x2x3, and the design has a conv"),
        (
            "tiny.yaml --hardware-from old --set precision.weights=12",
            "weights take 12 signed bits, and the design has 8",
        ),
        ("tiny.yaml --hardware-from old --set precision.activations=10", "outputs take 10 unsigned bits"),
        ("tiny.yaml --set hardware.ports.w_axis=32", "no such port"),
    ] {
        project.run(&format!("build {line} -o new")).fails(2, message);
    }
    project.write("old/weights.bin", "edited");
    project.run("sim old").fails(1, "weights.bin differs");
}

#[test]
#[ignore = "needs Verilator, NumPy and ../shared"]
fn the_judge_loads_the_weights() {
    let project = Project::tiny();
    project.run(&format!("build tiny.yaml -o out {LOADABLE} --set hardware.ports.w_axis=32")).succeeds();
    judge(&project);
}
