//! Video, pixels, ports of a fixed width, and the C header.

use crate::judge::judge;
use crate::support::{Project, Run, noise};
use sw::float::{Model, Op};
use sw::graph::Shape;
use sw::ops::{Conv, Filters};
use sw::window::{Axis, Window};

const SOURCE: &str = "{pixel_clock_mhz: 12, horizontal_blanking: 5, vertical_blanking: 2}";

/// `Project::tiny`, with `blur.yaml`: a filter whose outputs lie from about 0 to 1, for a video source.
fn with_blur() -> Project {
    let (project, shape, axis) = (Project::tiny(), Shape::new(4, 4, 1), Axis::valid(3, 1).same(4));
    let weights = (0..9).map(|at| (1.0 + noise(at) / 2.0) / 1500.0).collect();
    let (mut model, filters) = (Model::new(shape), Filters { weights, bias: vec![-0.1], steps: None });
    model.then("blur", shape, Op::Conv(Conv { window: Window::square(axis), groups: 1, filters }));
    project.write("blur.onnx", sw::onnx::export_float(&model, &sw::onnx::Ports::channels_last(&model)));
    project.write(
        "blur.yaml",
        format!("model: blur.onnx\ndata: {{train: frames.npz}}\nhardware: {{output: pixels, video_timing: {SOURCE}}}"),
    );
    project
}

#[test]
fn an_image_comes_out_as_pixels_in_its_sources_timing() {
    let project = with_blur();
    for (options, [black, white]) in [("", [0.0, 1.0]), ("--set hardware.pixel_range=[0.25,0.75]", [0.25, 0.75])] {
        let printed = project.run(&format!("build blur.yaml -o out {options}")).succeeds().stdout;
        assert!(printed.contains("no beat was held back"), "{printed}");
        let report = project.report("out");
        let output = &report["output"];
        assert!(report["input"]["framing"] == "video" && output["framing"] == "video");
        assert!(output["bits"] == 8 && output["signed"] == false);
        project.run("predict out --data other.npz -o fixed.npy").succeeds();
        project.run("predict out --data other.npz -o float.npy --float").succeeds();
        let pixel = |value: f32| (value - black) / (white - black) * 255.0;
        for (fixed, float) in project.array("fixed.npy").into_iter().zip(project.array("float.npy")) {
            assert!((pixel(fixed) - pixel(fixed).round()).abs() < 0.01, "{fixed}");
            assert!((pixel(fixed) - pixel(float).clamp(0.0, 255.0)).abs() < 2.5, "{fixed} for {float}");
        }
    }
}

#[test]
fn ports_that_cannot_be_built_are_refused() {
    let project = with_blur();
    for (line, message) in [
        ("blur.yaml --set hardware.video_timing=640x480@60", "takes images 4 wide and 4 high"),
        ("blur.yaml --set hardware.video_timing=640x480@61", "none of the modes"),
        ("blur.yaml --set hardware.stream=frame", "this is for `stream: video`"),
        ("blur.yaml --clock-mhz 10", "10 MHz is too slow"),
        ("blur.yaml --set hardware.ports.s_axis=24", "a line of 4 codes fills no whole number"),
        ("blur.yaml --board ulx3s", "has the ports to itself"),
        ("tiny.yaml --set hardware.ports.m_axis=24", "24 bits hold no whole number of 16-bit codes"),
        ("tiny.yaml --set hardware.ports.m1_axis=32", "only s_axis, m_axis"),
        ("tiny.yaml --set hardware.output=pixels", "needs an output that is an image"),
    ] {
        project.run(&format!("plan {line}")).fails(2, message);
    }
}

const PROGRAM: &str = r#"
#include "out/integration/tiny.h"
#include <stdio.h>
int main(void) {
    const char *names[] = TINY_CLASS_NAMES;
    printf("%d %d %d %d %d %.9g %s", TINY_S_AXIS_PADDED_BYTES, TINY_M_AXIS_FRAME_BYTES, TINY_M_AXIS_BEAT_BYTES,
           tiny_s_axis_encode(6.5, 0), tiny_s_axis_encode(300, 1), tiny_m_axis_decode(-1000, 1), names[1]);
    return 0;
}
"#;

#[test]
#[ignore = "needs Verilator, a C compiler, NumPy and ../shared"]
fn the_judge_and_a_c_program_agree_on_such_ports() {
    let project = with_blur();
    project.run("build blur.yaml -o out").succeeds();
    judge(&project);
    let timed = "cd out/rtl && iverilog -o ../bench -f ../integration/blur.f ../integration/blur_bench.v && vvp -n ../bench +steady";
    assert!(Run::of(project.command("sh").args(["-c", timed])).succeeds().stdout.starts_with("PASS"));

    let ports = "--set hardware.ports.s_axis=40 --set hardware.ports.m_axis=128";
    project.run(&format!(r#"build tiny.yaml -o out {ports} --set data.classes=[up,'"??/é*/\n']"#)).succeeds();
    judge(&project);
    project.write("main.c", PROGRAM);
    let compile = "cc -std=c99 -Wall -Wextra -Werror -pedantic main.c -lm && c++ -x c++ -Wall -Werror -fsyntax-only main.c && ./a.out";
    let printed = Run::of(project.command("sh").args(["-c", compile])).succeeds().stdout;
    let words = Vec::from_iter(printed.split(' '));
    assert_eq!([&words[..5], &words[6..]].concat(), ["20", "4", "16", "6", "255", r#""??/é*/\n"#]);
    let scale = project.report("out")["output"]["scale"].as_f64().unwrap();
    assert!((words[5].parse::<f64>().unwrap() / scale + 1000.0).abs() < 1e-3, "{printed}");
}
