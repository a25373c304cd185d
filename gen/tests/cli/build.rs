//! The main job, and what is redone when its inputs change.

use crate::support::{Project, Run, SYSTOLE, TINY};
use serde_json::json;

#[test]
fn a_build_gives_the_documented_files_and_report() {
    let project = Project::tiny();
    let printed = project.run("build tiny.yaml").succeeds().stdout;
    assert!(printed.contains("40 frames, 0 mismatches with the integer reference; accuracy 100.00%"), "{printed}");
    for file in [
        "rtl/tiny_top.v",
        "rust_hdl/Cargo.toml",
        "weights.safetensors",
        "model.onnx",
        "vectors.npz",
        "figures/loss.csv",
    ] {
        assert!(project.path("out/tiny").join(file).is_file(), "{file}");
    }
    let report = project.report("out/tiny");
    assert_eq!([&report["format"], &report["top"]], [&json!(1), &json!("tiny_top")]);
    let input = json!({"shape": [4, 4, 1], "bits": 8, "signed": false, "lanes": 1, "scale": 1.0, "zero_point": 0});
    assert_eq!([&report["input"], &report["output"]["shape"]], [&input, &json!([2])]);
    assert_eq!(report["accuracy"], json!({"float": 1.0, "fixed": 1.0, "hardware": 1.0}));
    assert_eq!([&report["hardware"]["multipliers"], &report["hardware"]["macs_per_frame"]], [2, 88]);
    assert_eq!(report["hardware"]["cycles_per_frame"].as_f64(), report["simulation"]["cycles_per_frame"].as_f64());
    assert_eq!(report["hardware"]["latency_cycles"], report["simulation"]["latency_cycles"]);
    assert!(report["simulation"]["stalled_frames"] == 3 && printed.contains("stalls      3 of those frames"));
}

#[test]
fn a_second_build_redoes_only_what_changed() {
    let project = Project::tiny();
    let up_to_date = |line: &str| {
        let said = project.run(line).succeeds().stderr;
        ["weights are", "hardware is", "simulation is"].map(|stage| said.contains(&format!("The {stage} up to date")))
    };
    assert_eq!(up_to_date("train tiny.yaml -o out"), [false, false, false]);
    assert_eq!(up_to_date("build tiny.yaml -o out"), [true, false, false]);
    project.write("tiny.yaml", format!("# A comment\n{TINY}"));
    assert_eq!(up_to_date("build ./tiny.yaml -o out"), [true, true, true]);
    assert_eq!(up_to_date("build tiny.yaml -o out --frames 3"), [true, true, false]);
    assert_eq!(up_to_date("build tiny.yaml -o out --frames 3 --multipliers 4"), [true, false, false]);
    std::fs::remove_file(project.path("out/rtl/tiny_top.v")).unwrap();
    assert_eq!(up_to_date("build tiny.yaml -o out --frames 3 --multipliers 4"), [true, false, false]);
    project.write_frames("frames.npz", 202);
    assert_eq!(up_to_date("build tiny.yaml -o out --frames 0"), [false, false, false]);
    assert!(!project.path("out/vectors.npz").exists(), "the old vectors do not belong to the new weights");
    assert_eq!(up_to_date("train tiny.yaml -o out --set training.seed=1"), [false, false, false]);
    assert!(!project.path("out/rtl").exists(), "nor does the old hardware");
}

#[test]
fn predict_gives_the_references_values_from_a_trained_folder() {
    let project = Project::tiny();
    project.run("train tiny.yaml -o out --threads 1").succeeds();
    project.run("predict out --data frames.npz -o float.npy --float").succeeds();
    let printed = project.run("predict out --data frames.npz -o new/fixed.npy").succeeds().stdout;
    assert_eq!(printed, "Wrote [200, 2] outputs to new/fixed.npy; accuracy 100.00%\n");

    let (float, fixed) =
        sw::store::from_bytes(&std::fs::read(project.path("out/weights.safetensors")).unwrap()).unwrap();
    let frames = project.array("frames.npz");
    let by_fixed = frames.chunks(16).flat_map(|frame| {
        let codes = fixed.reference(&Vec::from_iter(frame.iter().map(|&x| x as i32))).pop().unwrap();
        codes.into_iter().map(|code| fixed.formats.last().unwrap().real(code))
    });
    assert_eq!(project.array("new/fixed.npy"), Vec::from_iter(by_fixed));
    let by_float = frames.chunks(16).flat_map(|frame| float.reference(frame).pop().unwrap());
    assert!(by_float.zip(project.array("float.npy")).all(|(expected, found)| (expected - found).abs() < 1e-3));
}

#[test]
fn sim_takes_other_frames_and_writes_a_waveform() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o out --frames 0 --set hardware.output=class").succeeds();
    assert_eq!(project.report("out")["simulation"]["frames"], 0);
    project.write_frames("few.npz", 7);
    project.run("sim out --data few.npz --stalls --vcd wave.vcd --cycles 5..20").succeeds();
    let report = project.report("out");
    assert_eq!([&report["simulation"]["frames"], &report["output"]["shape"][0], &report["output"]["bits"]], [7, 1, 1]);
    assert_eq!(report["accuracy"]["hardware"], 1.0);
    assert!(project.read("wave.vcd").contains("s_axis_tdata"));
}

#[test]
fn plan_needs_no_data_and_takes_overrides() {
    let project = Project::empty();
    project.run("init").succeeds();
    let plan = |options: &str| -> serde_json::Value {
        serde_json::from_str(&project.run(&format!("plan network.yaml --json {options}")).succeeds().stdout).unwrap()
    };
    let (few, chip, paced) = (plan("--multipliers 9"), plan("--target ecp5-85k"), plan("--fps 500 --clock-mhz 50"));
    assert!(few["multipliers"].as_u64() <= Some(9) && chip["cycles_per_frame"].as_u64() <= Some(2000));
    assert!((500.0..1000.0).contains(&paced["frames_per_second"].as_f64().unwrap()));
    assert!(project.run("plan network.yaml").succeeds().stdout.contains("design  1,191,680"));
    assert_eq!(project.files("").len(), 1);
}

#[test]
fn names_stay_text_in_the_page() {
    let project = Project::tiny();
    let names = ["name=<script>a</script>", "layers[0].conv.name=<img src=x>"].map(|setting| ["--set", setting]);
    Run::of(project.command(SYSTOLE).args(["build", "tiny.yaml", "-o", "out"]).args(names.concat())).succeeds();
    let page = project.read("out/report.html");
    assert!(page.contains("<h1>&lt;script&gt;a&lt;/script&gt;</h1>") && page.contains("<b>&lt;img src=x&gt;</b>"));
    assert!(!page.contains("<script") && !page.contains("<img") && !page.contains("href=\"http"));
}

#[test]
fn the_schema_and_the_completions_are_printed() {
    let project = Project::empty();
    let schema: serde_json::Value = serde_json::from_str(&project.run("schema").succeeds().stdout).unwrap();
    assert_eq!(schema["title"], "Systole spec");
    assert!(project.run("completions bash").succeeds().stdout.contains("ecp5-25k"));
}
