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
fn real_devices_need_no_tuning() {
    for device in ["photocurrent_na=82 --set sensor.dark_current_na=3120", "decay_ms=9000"] {
        let accuracy = example(&format!("{SHORT} --set sensor.{device}"));
        assert!(accuracy > 0.95, "{accuracy} with {device}");
    }
}

#[test]
fn a_frozen_sensor_scores_chance() {
    for scene in ["", "--set data.motion.duration_ms=200"] {
        assert!(example(&format!("{SHORT} --set sensor.rise_ms=1e9 --set sensor.decay_ms=1e9 {scene}")) < 0.15);
    }
}

/// The constants in what `fit` wrote, once a spec has taken it as its sensor section.
fn fitted(project: &Project) -> serde_yaml::Value {
    let section = project.read("fit/sensor.yaml");
    project.write("fitted.yaml", format!("{TINY}{section}"));
    project.run("data fitted.yaml -o data").succeeds();
    serde_yaml::from_str::<serde_yaml::Value>(&section).unwrap()["sensor"].clone()
}

#[test]
fn what_fit_writes_is_a_specs_sensor_section() {
    let row = |ms: i32| {
        let (lit, dark) = (f64::from(ms.clamp(50, 150) - 50), f64::from(ms.max(150) - 150));
        let share = (1.0 - (-lit / 10.0).exp()) * (0.25 + 0.75 * (-(dark / 30.0).powf(0.6)).exp());
        format!("{ms},{:.3}\n", 20.0 - 8.0 * share)
    };
    let project = Project::tiny();
    project.write("pulse.csv", format!("t (ms),a: \u{2028}b \u{7}\n{}", (0..600).map(row).collect::<String>()));
    project.run("fit pulse.csv -o fit").fails(2, "add, with the values that apply: --current-unit A");
    let printed = project.run("fit pulse.csv --current-unit nA -o fit").succeeds().stdout;
    assert!(printed.starts_with("# Time: column 1 (`t (ms)`) in ms.\n# Current: column 2 "), "{printed}");
    let truth = "{rise_ms: 10, decay_ms: 30, decay_stretch: 0.6, persistent_share: 0.25, photocurrent_na: -8, dark_current_na: 20}";
    assert_eq!(fitted(&project), serde_yaml::from_str::<serde_yaml::Value>(truth).unwrap());
}

#[test]
#[ignore = "needs ../shared"]
fn the_shared_traces_are_fitted_within_10_percent() {
    let (project, shared) = (Project::tiny(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/traces"));
    let fit = |name: &str, options: &str| {
        project.write(name, std::fs::read(shared.join(name)).unwrap());
        project.run(&format!("fit {name} {options} -o fit")).succeeds();
        fitted(&project)
    };
    let truths: serde_json::Value = serde_json::from_reader(File::open(shared.join("truth.json")).unwrap()).unwrap();
    for (name, truth) in truths.as_object().unwrap() {
        let sensor = fit(name, "");
        let keys = ["rise_ms", "decay_ms", "photocurrent_na", "dark_current_na"].map(|key| (key, key));
        for (key, known) in keys.into_iter().chain([("decay_stretch", "stretch")]) {
            let ratio = sensor[key].as_f64().unwrap_or(1.0) / truth[known].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 0.1, "{key} of {name} is off by {ratio}");
        }
    }
    for column in 1..=6 {
        let sensor = fit("real_cdse.csv", &format!("--column {column} --current-unit A"));
        assert!((1e4..1e6).contains(&sensor["decay_ms"].as_f64().unwrap()));
        let residual = |line: &str| line.rsplit(',').next().unwrap().parse::<f64>().unwrap().abs();
        let worst = project.read("fit/fit.csv").lines().skip(1).map(residual).fold(0.0, f64::max);
        assert!(worst < 0.05 * sensor["photocurrent_na"].as_f64().unwrap());
    }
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
