//! `systole controls`, and the cost in a build's report.

use crate::support::{Project, TINY};
use crate::sweep::{MOTION, column};
use serde_json::json;

#[test]
fn controls_show_where_the_direction_comes_from_and_what_it_costs() {
    let project = Project::empty();
    project.write("motion.yaml", MOTION);
    let stdout = project.run("controls motion.yaml --seeds 2 -o out").succeeds().stdout;
    assert!(stdout.contains("Fixed kernel (the spec)") && stdout.contains("14 runs, 0 done before"), "{stdout}");
    let table = project.read("out/controls.csv");
    let means = column(&table, "accuracy_percent_mean");
    assert!(means.iter().enumerate().all(|(row, &mean)| if row == 4 { mean < 17.0 } else { mean > 60.0 }), "{table}");
    assert_eq!(column(&table, "adc_conversions"), [144.0, 144.0, 144.0, 144.0, 144.0, 144.0, 576.0]);

    // With two seeds, an interval is 12.706 times half the distance between them.
    let runs = column(&project.read("out/controls_runs.csv"), "fixed_accuracy_percent");
    let gains = [runs[0] - runs[4], runs[1] - runs[5]];
    let first_row = table.lines().take(2).collect::<Vec<_>>().join("\n");
    for (name, [a, b]) in [("accuracy_percent", [runs[0], runs[1]]), ("gain_points", gains)] {
        let [mean, margin] = ["mean", "ci95"].map(|suffix| column(&first_row, &format!("{name}_{suffix}"))[0]);
        assert!((mean - (a + b) / 2.0).abs() < 1e-3 && (margin - 6.353 * (a - b).abs()).abs() < 0.01, "{table}");
    }

    project.run("build motion.yaml --frames 0 -o built").succeeds();
    let report = project.report("built");
    assert!((100.0 * report["accuracy"]["fixed"].as_f64().unwrap() - runs[4]).abs() < 1e-3);
    let (cost, energies) = (&report["cost"], column(&table, "estimated_energy_nj"));
    assert_eq!(cost["sensor"]["digital_macs"], report["hardware"]["macs_per_frame"]);
    for (cost, row) in [(&cost["sensor"], 2), (&cost["conventional"][0], 5), (&cost["conventional"][1], 6)] {
        assert!((cost["estimated_energy_nj"].as_f64().unwrap() - energies[row]).abs() < 1e-3);
    }

    let again = project.run("controls motion.yaml --seeds 2 --set sensor.energy.mac_pj=0 -o out").succeeds().stdout;
    assert!(again.contains("14 runs, 14 done before"), "{again}");
    assert!(project.read("out/controls.csv").contains(",3.6864,11.52,0,15.2064\n"));
    assert!(project.read("out/controls.svg").contains(">Chance, 12.5%<"));
}

#[test]
fn a_builds_cost_follows_the_sensor_and_the_constants() {
    let project = Project::tiny();
    let sensor = "{kernel: sobel, stride: 2, adc_bits: 6, energy: {adc_step_pj: 125, bit_pj: 250, mac_pj: 500}}";
    project.write("tiny.yaml", format!("{}sensor: {sensor}", TINY.replace("kernel: 3", "kernel: 2")));
    let stdout = project.run("train tiny.yaml -o out").succeeds().stdout;
    assert!(stdout.contains("This sensor: 8 ADC conversions, 48 bits, 20 MACs; an estimated 86.0 nJ"), "{stdout}");
    // Two maps of 2x2 codes, then two filters of 2x2x2 in one place, and a dense layer of 2x2.
    let own = json!({
        "adc_conversions": 8, "bits_read_out": 48, "analogue_macs": 72, "digital_macs": 20, "estimated_adc_nj": 64.0,
        "estimated_readout_nj": 12.0, "estimated_network_nj": 10.0, "estimated_energy_nj": 86.0,
    });
    let cost = &project.report("out")["cost"];
    assert_eq!(cost["sensor"], own);
    // Four frames of 4x4, then two filters of 2x2x4 in nine places, and a dense layer of 18x2.
    let stacked = ["frames", "adc_conversions", "digital_macs"].map(|key| cost["conventional"][1][key].as_u64());
    assert_eq!(stacked, [4, 64, 324].map(Some));
    assert!(project.read("out/report.html").contains("Conventional, 4 stacked frames"));
}

#[test]
fn controls_that_the_device_or_the_data_cannot_have_are_named_and_left_out() {
    let project = Project::tiny();
    project.run("controls tiny.yaml").fails(2, "the spec has none");
    let stdout = project.run("controls tiny.yaml --set sensor.levels=[0,1,2] --seeds 1 -o out").succeeds().stdout;
    for text in ["No kernel (the spec)", "Fixed kernel was left out", "`stacked_frames` needs sequences"] {
        assert!(stdout.contains(text), "{stdout}");
    }
    let table = project.read("out/controls.csv");
    assert_eq!(column(&table, "seeds"), [1.0, 1.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
}
