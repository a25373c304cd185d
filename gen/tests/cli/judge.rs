//! A build folder, as the outside checker beside the workspace sees it.

use crate::support::{Project, Run, SYSTOLE};
use serde_json::Value;

const SHARED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared");

#[test]
#[ignore = "needs Verilator, NumPy and ../shared"]
fn judge_passes_and_counts_the_reported_cycles() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o out").succeeds();
    assert_eq!(judge(&project)["accuracy"], project.report("out")["accuracy"]["hardware"]);
}

/// What judge.py says of the folder `out`. It must find no mismatch, and count the cycles that the report gives.
pub fn judge(project: &Project) -> Value {
    let judge = format!("{SHARED}/judge/judge.py");
    let printed = Run::of(project.command("python3").args([&judge, "out"])).succeeds().stdout;
    let (judged, report) = (serde_json::from_str::<Value>(&printed).unwrap(), project.report("out"));
    assert_eq!(judged["mismatches"], 0);
    for figure in ["cycles_per_frame", "latency_cycles"] {
        assert_eq!(judged[figure].as_f64(), report["hardware"][figure].as_f64(), "{figure}");
    }
    judged
}

/// The largest error of a channel when the default build of a case runs in Verilator, as a share of its deviation.
/// The build stays in the project's `out`.
fn error_in_verilator(project: &Project, case: &str) -> f64 {
    let case = format!("{SHARED}/cases/{case}");
    let build = ["build", &format!("{case}.onnx"), "--data", &format!("{case}.npz"), "-o", "out"];
    Run::of(project.command(SYSTOLE).args(build)).succeeds();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/stream_case.py");
    let run = Run::of(project.command("python3").args(["-B", script, &format!("{SHARED}/judge"), "out", &case]));
    run.succeeds().stdout.trim().parse().unwrap()
}

#[test]
#[ignore = "needs Verilator, NumPy and ../shared"]
fn hard_numbers_come_out_right_in_verilator() {
    for case in ["binary_input", "floor", "power_of_two_4_bits", "residual"] {
        assert_eq!(error_in_verilator(&Project::empty(), &format!("numbers/exact_{case}")), 0.0, "{case}");
    }
    for case in ["alarm_calibrated_on_quiet", "outputs_in_mixed_units", "rare_events", "table_with_scaler"] {
        let error = error_in_verilator(&Project::empty(), &format!("numbers/{case}"));
        println!("{case}: {:.2}%", 100.0 * error);
        assert!(error < 0.05, "{case}");
    }
}

#[test]
#[ignore = "needs Verilator, NumPy and ../shared"]
fn each_operator_comes_out_right_in_verilator() {
    let cases = "causal_cropped depth_to_space elu gru local_functions nearest_upsampling prelu_by_channel \
        squeeze_excite transposed_conv two_inputs two_outputs";
    for case in cases.split(' ') {
        let project = Project::empty();
        let error = error_in_verilator(&project, &format!("operators/{case}"));
        println!("{case}: {:.2}%", 100.0 * error);
        assert!(error < 0.05, "{case}");
        if ["gru", "two_inputs", "two_outputs"].contains(&case) {
            judge(&project);
        }
    }
}
