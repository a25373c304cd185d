//! The sensor within whole builds.

use crate::support::{Project, TINY};
use std::fs::File;
use std::path::Path;
use systole::spec::EXAMPLE;

const SHORT: &str = "--set data.motion.train=4000 --set training.epochs=6 --set training.batch_size=32";

/// The fixed-point test accuracy of the embedded example, with some settings changed.
fn example(settings: &str) -> f64 {
    let project = Project::empty();
    project.write("motion.yaml", EXAMPLE);
    project.run(&format!("train motion.yaml {settings} -o out")).succeeds();
    project.report("out")["accuracy"]["fixed"].as_f64().unwrap()
}

#[test]
fn the_direction_is_in_the_sensors_memory_alone() {
    assert!(example(SHORT) > 0.95);
    assert!(example(&format!("{SHORT} --set sensor.memory=false")) < 0.15);
}

#[test]
fn a_linear_classifier_cannot_tell_the_direction() {
    for kernel in ["sobel_x", "none"] {
        let accuracy = example(&format!("--set layers=[{{\"dense\":{{\"units\":8}}}}] --set sensor.kernel={kernel}"));
        assert!((0.2..0.65).contains(&accuracy), "{accuracy} behind {kernel}");
    }
}

#[test]
fn a_trained_kernel_lands_on_the_devices_levels() {
    let project = Project::tiny();
    project.write("tiny.yaml", format!("{TINY}sensor: {{kernel: trained, maps: 2, levels: [-8, 0, 3, 10]}}"));
    project.run("build tiny.yaml --test other.npz -o out").succeeds();
    let levels = project.read("out/kernel_levels.csv");
    assert_eq!(levels.lines().count(), 1 + 2 * 9);
    let is_level = |line: &str| [",0,-8,-0.8", ",1,0,0", ",2,3,0.3", ",3,10,1"].iter().any(|end| line.ends_with(end));
    assert!(levels.lines().skip(1).all(is_level), "{levels}");
    let report = project.report("out");
    assert!(report["accuracy"]["hardware"].as_f64().unwrap() > 0.95);
    assert_eq!((&report["input"]["shape"], &report["input"]["scale"]), (&[4, 4, 2].into(), &1.0.into()));
}

#[test]
fn exported_codes_are_what_the_build_makes_of_the_light() {
    let project = Project::tiny();
    project.write("tiny.yaml", format!("{TINY}sensor: {{kernel: sobel_y}}"));
    for command in ["train tiny.yaml --test other.npz -o out", "data tiny.yaml --test other.npz -o out"] {
        project.run(command).succeeds();
    }
    project.run("predict out --data other.npz -o light.npy").succeeds();
    project.run("predict out --data out/test.npz -o codes.npy").succeeds();
    assert_eq!(project.array("light.npy"), project.array("codes.npy"));
    assert!(project.array("out/test.npz").iter().any(|&code| code < 0.0));
    project.run("train tiny.yaml --data out/train.npz -o again").fails(2, "these are ADC codes already");
}

fn hardware_accuracy(project: &Project, spec: &str, data: &str) -> f64 {
    project.write("spec.yaml", spec);
    project.run(&format!("build spec.yaml {data} --frames 3000 -o out")).succeeds();
    project.report("out")["accuracy"]["hardware"].as_f64().unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn real_sensors_reach_98_percent_in_hardware() {
    let (project, shared) = (Project::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data"));
    for class in ["nothing", "thumbs_down", "thumbs_up"] {
        let archive = File::open(shared.join(format!("thermal_hand/{class}.zip"))).unwrap();
        zip::ZipArchive::new(archive).unwrap().extract(project.path("thermal")).unwrap();
    }
    for set in ["train", "test"] {
        std::fs::copy(shared.join(format!("nmnist_direction_{set}.npz")), project.path(format!("{set}.npz"))).unwrap();
    }
    let spec = include_str!("three_classes.yaml");
    assert!(hardware_accuracy(&project, spec, "--data thermal") >= 0.98);
    let events = "--data train.npz --test test.npz --set input.height=34 --set input.width=34 --set input.channels=4";
    assert!(hardware_accuracy(&project, spec, events) >= 0.98);
}
