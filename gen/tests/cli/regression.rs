//! Networks that learn numbers or images.

use crate::support::{Project, noise};
use serde_json::json;
use std::fs::File;
use sw::data::NpzWriter;

const TABLE: &str = "\
input: {height: 1, width: 1, channels: 2}
data: {train: runs.csv, targets: [Yield (kg), drift]}
layers:
  - dense: {units: 12, activation: relu}
  - dense: {units: 2}
training: {epochs: 25, batch_size: 16, learning_rate: 0.01, optimiser: adam}
";

const U_NET: &str = "\
input: {height: 4, width: 4}
data: {train: images.npz}
layers:
  - concat:
      layers: [max_pool, conv: {filters: 3, kernel: 1, activation: relu}, upsample]
  - conv: {filters: 4, kernel: 1}
  - depth_to_space
training: {loss: mse, epochs: 20, batch_size: 16, learning_rate: 0.02, optimiser: adam}
";

/// A table whose targets lie among its features, and whose last column is a note.
fn table(rows: std::ops::Range<usize>, row: fn([f32; 4]) -> String) -> String {
    let values = |[a, b]: [f32; 2]| [101_325.0 + 900.0 * a, 2e-9 * b, 40.0 + 10.0 * (a - b.abs()), 1e-3 * (a + b)];
    rows.map(|at| row(values([noise(2 * at), noise(2 * at + 1)])) + "\n").collect()
}

fn with_table() -> Project {
    let project = Project::empty();
    project.write("table.yaml", TABLE);
    let rows = table(0..800, |[pressure, current, mass, drift]| format!("{drift},{pressure},{mass},{current},fine"));
    project.write("runs.csv", format!("drift,pressure,yield (kg),current,note\n{rows}"));
    project
}

#[test]
fn named_columns_are_learnt_and_scored_in_their_own_units() {
    let project = with_table();
    let summary = project.run("build table.yaml -o out").succeeds().stdout;
    assert!(
        summary.contains("RMSE in fixed point: Yield (kg) 0.") && summary.contains("variance explained"),
        "{summary}"
    );
    let report = project.report("out");
    let (regression, simulated) = (&report["regression"], &report["simulation"]["errors"]);
    assert_eq!(
        (&regression["fixed"], &regression["peak"], &report["accuracy"]["fixed"]),
        (simulated, &json!(null), &json!(null))
    );
    let [mass, drift] = [0, 1].map(|at| simulated["rmse_by_target"][at].as_f64().unwrap());
    assert!(mass < 0.3 && drift < 4e-5, "{simulated}");
    assert!(project.read("out/report.html").contains("Target: Yield (kg)"));
    project.run("sim out").succeeds();
    assert_eq!(&project.report("out")["simulation"]["errors"], simulated);

    // New rows may have their targets, or blanks, or no such columns.
    let files = [
        ("Current,Pressure,drift,Yield (kg)", table(900..950, |[a, b, c, d]| format!("{b},{a},{d},{c}")), true),
        ("pressure,current,drift,Yield (kg)", table(900..950, |[a, b, ..]| format!("{a},{b},,")), false),
        ("pressure,current", table(900..950, |[a, b, ..]| format!("{a},{b}")), false),
    ];
    let outputs = files.map(|(header, rows, scored)| {
        project.write("new.csv", format!("{header}\n{rows}"));
        assert_eq!(project.run("predict out --data new.csv -o y.npy").succeeds().stdout.contains("; RMSE"), scored);
        project.array("y.npy")
    });
    assert!(outputs[0] == outputs[1] && outputs[0] == outputs[2] && outputs[0].len() == 100);
    let table = project.run("sweep table.yaml --set training.epochs=1,2 --seeds 1 -o swept").succeeds().stdout;
    assert!(table.contains("fixed rmse"), "{table}");
}

#[test]
fn images_are_learnt_and_scored_in_decibels() {
    let project = Project::empty();
    project.write("u.yaml", U_NET);
    let small = Vec::from_iter((0..400 * 16).map(|at| (128.0 + 127.0 * noise(at)) as u8));
    // Each pixel fills its block, whose lower row is its negative.
    let pixel = |at: usize| small[at / 16 * 4 + at % 8 / 2] ^ [0, 255][at / 8 % 2];
    let mut file = NpzWriter::new(File::create(project.path("images.npz")).unwrap());
    file.array("x", &[400, 4, 4], &small).unwrap();
    file.array("y", &[400, 8, 8], &Vec::from_iter((0..400 * 64).map(pixel))).unwrap();
    file.finish().unwrap();
    project.run("build u.yaml -o out").succeeds();
    let report = project.report("out");
    let [psnr, rmse] = ["psnr_db", "rmse"].map(|key| report["simulation"]["errors"][key].as_f64().unwrap());
    assert!(psnr > 40.0 && (psnr - 20.0 * (255.0 / rmse).log10()).abs() < 1e-9, "{}", report["regression"]);
    assert_eq!((&report["output"]["shape"], &report["simulation"]["mismatches"]), (&json!([8, 8, 1]), &json!(0)));
    assert!(project.read("out/report.html").contains("Outputs above their targets"));
    project.run("data u.yaml -o exported").succeeds();
    project.run("train u.yaml --data exported/train.npz --test exported/test.npz -o again").succeeds();
    project
        .run("train u.yaml --set layers[1].conv.filters=8")
        .fails(2, "has the shape (8, 8), and the network gives 8x8x2");
    project.run("plan u.yaml --set layers[1].conv.filters=6").fails(2, "6 channels do not fill blocks of 2x2");
    project.run("plan u.yaml --set input.width=5").fails(2, "its layers give 4x4x3, which cannot be joined to 4x5x1");
}

#[test]
fn what_suits_only_classes_or_lacks_a_target_is_refused() {
    let project = with_table();
    project.write("gap.csv", project.read("runs.csv") + ",101000,40,1e-9,fine\n");
    project.write("bare.csv", "pressure,current\n1,2\n3,4\n");
    let cases = [
        ("data.targets=mass", "there is no column `mass`, which `data.targets` names"),
        ("layers[1].dense.units=3", "a sample's target has the shape (2,), and the network gives 1x1x3"),
        ("data.train=gap.csv", "line 802, column 1 (`drift`): the cell is empty"),
        ("data.targets= --set training.loss=mse --data bare.csv", "there are no targets; name their columns"),
        ("training.loss=cross_entropy", "data.targets: this is for a regression"),
        ("training.shift=1", "targets would not move with the frames"),
        ("hardware.output=class", "hardware.output: this is for a classifier"),
        ("layers[1].dense.activation=softmax", "softmax is for a classifier"),
    ];
    for (setting, message) in cases {
        project.run(&format!("train table.yaml --set {setting}")).fails(2, message);
    }
}
