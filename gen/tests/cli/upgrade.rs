//! Folders that another version of Systole wrote.

use crate::support::{Project, Run};
use serde_json::Value;
use std::fs;
use systole::folder::{self, Folder, Stage};

const MADE_AGAIN: &str = "the hardware is made again from the stored weights";

/// Makes `out` look like the work of another program, whose stored design this one cannot read, and which wrote
/// `suffix` after its top module.
fn pretend_older(project: &Project, suffix: &str) {
    let mut folder = Folder::update(&project.path("out")).unwrap();
    let hardware: Value = folder.required(Stage::Hardware).unwrap();
    let rewrite = |folder: &Folder, out: &std::path::Path| {
        for file in folder.files(Stage::Hardware) {
            folder::write(&out.join(file), fs::read(folder.root().join(file)).unwrap())?;
        }
        folder::write(&out.join("rtl/tiny_top.v"), project.read("out/rtl/tiny_top.v") + suffix)?;
        folder::write(&out.join(".systole/design.json"), "{}").map(|()| hardware)
    };
    folder.run(Stage::Hardware, "", rewrite).unwrap();
    folder.commit().unwrap();
}

#[test]
fn sim_makes_the_hardware_again_only_if_the_verilog_is_not_this_programs() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o out").succeeds();
    let verilog = project.files("out/rtl");
    fs::remove_file(project.path("frames.npz")).unwrap();
    for (suffix, made_again) in [("", false), ("// older\n", true)] {
        pretend_older(&project, suffix);
        assert_eq!(project.run("sim out").succeeds().stderr.contains(MADE_AGAIN), made_again);
        assert!(project.files("out/rtl") == verilog);
        assert_eq!(project.report("out")["simulation"]["frames"], 40);
    }
}

#[test]
#[ignore = "needs Yosys"]
fn synth_makes_older_hardware_again() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o out").succeeds();
    pretend_older(&project, "// older\n");
    assert!(project.run("synth out --no-route").succeeds().stderr.contains(MADE_AGAIN));
    assert_eq!(project.read("out/synth/tiny_top.v"), project.read("out/rtl/tiny_top.v"));
}

#[test]
#[ignore = "needs ../shared"]
fn released_folders_predict_the_same_simulate_and_rebuild() {
    let project = Project::empty();
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/released/0.1.0.tar.gz");
    Run::of(project.command("tar").args(["xzf", archive])).succeeds();
    for (name, source) in [("sensor", "sensor.yaml"), ("imported", "imported.onnx --data imported_data.npz")] {
        let predicts_the_same = || {
            project.run(&format!("predict {name} --data {name}_data.npz -o found.npy")).succeeds();
            assert_eq!(project.array("found.npy"), project.array(&format!("{name}_expected.npy")), "{name}");
        };
        let simulates = || {
            let simulation = &project.report(name)["simulation"];
            assert!(simulation["frames"].as_u64() > Some(0) && simulation["mismatches"] == 0, "{name}");
        };
        predicts_the_same();
        let verilog = project.files(&format!("{name}/rtl"));
        let said = project.run(&format!("sim {name}")).succeeds().stderr;
        assert_eq!(said.contains(MADE_AGAIN), project.files(&format!("{name}/rtl")) != verilog, "{said}");
        simulates();
        predicts_the_same();
        project.run(&format!("build {source} -o {name}")).succeeds();
        simulates();
    }
}
