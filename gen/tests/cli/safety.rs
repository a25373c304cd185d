//! Kills, full disks, and a user's own files.

use crate::support::{Project, Run, SYSTOLE, TINY};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::Stdio;

fn built() -> Project {
    let project = Project::tiny();
    project.write("out/notes.txt", "mine");
    project.write("out/rtl/wrapper.v", "// mine");
    project.run("build tiny.yaml -o out").succeeds();
    project
}

#[test]
fn a_build_that_is_killed_leaves_the_last_one_whole() {
    let project = built();
    let before = project.files("out");
    // A line of progress comes as each task ends. A long simulation keeps the last kill clear of the commit.
    project.write_frames("many.npz", 400_000);
    for task in ["Data", "Training", "Fixed point", "Hardware"] {
        let line = "build tiny.yaml -o out --set training.seed=1 --test many.npz --frames 400000";
        let mut child = project.command(SYSTOLE).args(line.split(' ')).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(task)));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().code(), None);
        assert!(project.files("out") == before, "killed after {task}");
    }
    assert!(project.run("build tiny.yaml -o out").succeeds().stderr.contains("The simulation is up to date"));
    let resumed = project.run("train tiny.yaml -o out --set training.seed=1 --test many.npz").succeeds().stderr;
    assert!(
        resumed.contains("Resumed an interrupted run after epoch 8")
            && !project.path("out/.systole/checkpoint").exists()
    );
}

#[test]
fn a_build_whose_writes_fail_leaves_the_last_one_whole() {
    let project = built();
    let before = project.files("out");
    // A limit on the size of files fails writes as a full disk does, at a later file as it grows.
    let limited = |blocks: usize| {
        let script =
            format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" build tiny.yaml -o out --set training.seed=1");
        Run::of(project.command("sh").args(["-c", &script, SYSTOLE]))
    };
    for blocks in [0, 4, 16, 32] {
        limited(blocks).fails(1, "File too large");
        assert!(project.files("out") == before && !project.path("out/.systole/pending").exists(), "{blocks} blocks");
    }
}

#[test]
fn a_users_files_are_never_touched() {
    let project = built();
    project.run("train tiny.yaml -o out --set training.seed=1").succeeds();
    assert_eq!([project.read("out/notes.txt"), project.read("out/rtl/wrapper.v")], ["mine", "// mine"]);
    project.write("out/rtl/tiny_top.v", "// mine too");
    project.run("build tiny.yaml -o out").fails(2, "tiny_top.v is in the way");
    project.write("other/report.html", "mine");
    project.run("build tiny.yaml -o other").fails(2, "report.html is in the way");
    assert_eq!([project.read("out/rtl/tiny_top.v"), project.read("other/report.html")], ["// mine too", "mine"]);
}

#[test]
fn edited_files_are_noticed_and_kept() {
    let project = built();
    for command in ["sim", "synth"] {
        project.run(&format!("{command} out")).fails(1, "wrapper.v is not part of the build");
    }
    fs::rename(project.path("out/rtl/wrapper.v"), project.path("out/rtl/.DS_Store")).unwrap();
    project.run("sim out").succeeds();
    project.write("out/rtl/tiny_top.v", "// edited");
    project.run("sim out").fails(1, "tiny_top.v differs from what the build wrote");
    let said = project.run("build tiny.yaml -o out").succeeds().stderr;
    assert_eq!(project.read(said.split("that version is now ").nth(1).unwrap().trim()), "// edited");
    project.run("train tiny.yaml -o other --set training.seed=1").succeeds();
    fs::copy(project.path("other/weights.safetensors"), project.path("out/weights.safetensors")).unwrap();
    project.run("predict out --data frames.npz -o out.npy").fails(1, "weights.safetensors differs");
}

/// Each command is refused with `message`, and changes no file.
#[track_caller]
fn refused(project: &Project, message: &str, lines: &[&str]) {
    let before = project.files("");
    for line in lines {
        project.run(line).fails(2, message);
        assert!(project.files("") == before, "{line}");
    }
}

fn write_array(project: &Project, name: &str, dims: &[usize]) {
    let values = Vec::from_iter((0..dims.iter().product()).map(|at: usize| (at % 2) as u8));
    sw::data::write_npy(fs::File::create(project.path(name)).unwrap(), dims, &values).unwrap();
}

#[test]
fn no_command_replaces_what_it_reads() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o out").succeeds();
    project.run("data tiny.yaml -o sets").succeeds();
    write_array(&project, "x.npy", &[6, 4, 4]);
    write_array(&project, "y.npy", &[6]);
    symlink("out/model.onnx", project.path("soft.onnx")).unwrap();
    symlink("out", project.path("alias")).unwrap();
    symlink("frames.npz", project.path("soft.npz")).unwrap();
    fs::hard_link(project.path("out/model.onnx"), project.path("hard.onnx")).unwrap();
    fs::hard_link(project.path("frames.npz"), project.path("hard.npz")).unwrap();
    // The user has since made generated files into a spec and a table of levels.
    project.write("out/report.html", TINY.replace("frames.npz", "../frames.npz"));
    project.write("out/figures/loss.csv", "level\n-1\n0\n1\n");
    let lines = [
        "build out/model.onnx -o out --data frames.npz",
        "train soft.onnx -o out --data frames.npz",
        "build hard.onnx -o alias --data frames.npz",
        "build alias/model.onnx -o new/../out --data frames.npz",
        "build out/report.html -o out",
        "build tiny.yaml -o out --set sensor.levels=out/figures/loss.csv",
        "train tiny.yaml -o out --test out/vectors.npz",
        "data tiny.yaml -o sets --data sets/train.npz",
        "sim out --data out/vectors.npz",
        "sim out --data frames.npz --vcd ./frames.npz",
        "sim out --data x.npy --vcd y.npy",
        "predict out --data x.npy -o y.npy",
        "predict out --data frames.npz -o soft.npz",
        "predict out --data soft.npz -o hard.npz",
        "predict out --data frames.npz -o new/../frames.npz",
    ];
    refused(&project, "which it reads", &lines);
    // A build leaves the sets alone, so it may share their folder.
    project.run("build tiny.yaml -o sets --data sets/train.npz").succeeds();
}

#[test]
fn no_output_option_replaces_a_builds_files() {
    let project = Project::tiny();
    for folder in ["out", "other"] {
        project.run(&format!("build tiny.yaml -o {folder}")).succeeds();
    }
    symlink("other/weights.safetensors", project.path("soft.npy")).unwrap();
    symlink("out/rtl/absent.v", project.path("dangling.npy")).unwrap();
    fs::hard_link(project.path("out/weights.safetensors"), project.path("hard.npy")).unwrap();
    let lines = [
        "predict out --data frames.npz -o out/weights.safetensors",
        "predict out --data frames.npz -o other/report.json",
        "predict out --data frames.npz -o new/../other/.systole/manifest.json",
        "predict out --data frames.npz -o soft.npy",
        "predict out --data frames.npz -o hard.npy",
        "predict out --data frames.npz -o dangling.npy",
        "sim out --vcd out/vectors.npz",
        "sim out --vcd other/rtl/tiny_top.v",
        "data tiny.yaml -o out/rtl",
        "build tiny.yaml -o other/.systole/pending",
        "sweep tiny.yaml -o out/rtl",
        "fit frames.npz -o out/rtl",
    ];
    refused(&project, "is part of what Systole wrote", &lines);
    for _ in 0..2 {
        project.run("predict out --data frames.npz -o out/scores.npy").succeeds();
        project.run("sim out --vcd /dev/null").succeeds();
    }
}
