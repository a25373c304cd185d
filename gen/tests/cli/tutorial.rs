use crate::support::Project;
use crate::sweep::column;
use std::fs;
use std::path::Path;

fn setting(yaml: &str, key: &str) -> f64 {
    serde_yaml::from_str::<serde_yaml::Value>(yaml).unwrap()["sensor"][key].as_f64().unwrap()
}

#[test]
fn the_tutorial_goes_from_a_pulse_train_and_clips_to_controls_and_verified_rtl() {
    let (project, folder) = (Project::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/tutorial"));
    for file in walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        project.write(file.path().strip_prefix(&folder).unwrap().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    let tutorial = fs::read_to_string(folder.with_extension("md")).unwrap();
    for command in tutorial.lines().filter_map(|line| line.strip_prefix("systole ")) {
        project.run(command).succeeds();
    }
    // The spec holds the constants that the trace was made with.
    let fitted = project.read("out/fit/sensor.yaml");
    assert!(fitted.contains("# 5 pulses of light"), "{fitted}");
    for key in ["rise_ms", "decay_ms", "photocurrent_na"] {
        let ratio = setting(&fitted, key) / setting(&project.read("device.yaml"), key);
        assert!((ratio - 1.0).abs() < 0.05, "{key} is off by {ratio}");
    }

    let controls = |folder: &str| column(&project.read(&format!("out/{folder}/controls.csv")), "accuracy_percent_mean");
    let [none, blur, fixed, trained, no_memory, difference, stacked] = controls("controls")[..] else {
        panic!("seven rows")
    };
    assert!([none, blur, fixed, trained, difference, stacked].iter().all(|&mean| mean > 95.0) && no_memory < 45.0);
    let [none, blur, _, trained, _, difference, _] = controls("noisy")[..] else { panic!("seven rows") };
    assert!(blur > none + 10.0 && (trained - blur).abs() < 5.0 && difference < blur - 10.0);

    let accuracies =
        |folder: &str| column(&project.read(&format!("out/{folder}/results.csv")), "fixed_accuracy_percent_mean");
    let by_decay = accuracies("decay");
    assert!(by_decay[0] < 45.0 && by_decay[by_decay.len() - 1] > 95.0, "{by_decay:?}");
    let by_noise = accuracies("noise");
    assert!(by_noise[0] == by_noise[1] && by_noise[by_noise.len() - 2] < 80.0, "{by_noise:?}");

    let report = project.report("out/device");
    assert!(report["accuracy"]["hardware"].as_f64().unwrap() > 0.95 && report["simulation"]["mismatches"] == 0);
    assert_eq!(report["simulation"]["frames"], 48);
    assert!(project.path("out/device/rtl/device_top.v").exists());
    assert_eq!(project.read("out/device/kernel_levels.csv").lines().count(), 1 + 2 * 9);
}
