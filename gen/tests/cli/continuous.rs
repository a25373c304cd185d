//! `hardware.stream: continuous`, from an ONNX file to the emitted Verilog.

use crate::support::{Project, Run, noise};
use std::fs::File;
use sw::float::{Model, Op};
use sw::graph::Shape;
use sw::onnx::{Ports, export_float};
use sw::ops::{Activation, Conv, Filters};
use sw::window::{Axis, Window};

const STEPS: usize = 8;
const PIECES: usize = 200;
const BUILD: &str = "build m.onnx --data x.npy -o out --set hardware.stream=continuous";

/// Dilated convolutions, which together reach back over several pieces. `ahead` of their padding comes after.
fn network(steps: usize, ahead: usize) -> Model {
    let mut model = Model::new(Shape::new(steps, 1, 1));
    for (dilation, [inputs, outputs]) in [(1, [1, 6]), (4, [6, 6]), (16, [6, 2])] {
        let rows = Axis { dilation, padding: [2 * dilation - ahead, ahead], ..Axis::valid(3, 1) };
        let weights = (0..3 * inputs * outputs).map(|at| noise(at + 100 * dilation)).collect();
        let filters = Filters { weights, bias: vec![0.1; outputs], steps: None };
        let (window, shape) = (Window { rows, columns: Axis::valid(1, 1) }, Shape::new(steps, 1, outputs));
        model.then(format!("conv{dilation}"), shape, Op::Conv(Conv { window, groups: 1, filters }));
        if outputs > 2 {
            model.then(format!("relu{dilation}"), shape, Op::Activation(Activation::Relu));
        }
    }
    model
}

fn project(ahead: usize) -> (Project, Vec<f32>) {
    let (project, model) = (Project::empty(), network(STEPS, ahead));
    let signal = Vec::from_iter((0..STEPS * PIECES).map(|at| (at as f32 / 9.0).sin() + 0.3 * noise(at)));
    project.write("m.onnx", export_float(&model, &Ports::channels_last(&model)));
    sw::data::write_npy(File::create(project.path("x.npy")).unwrap(), &[PIECES, STEPS, 1, 1], &signal).unwrap();
    (project, signal)
}

#[test]
fn pieces_equal_the_whole_signal() {
    let (project, signal) = project(0);
    let whole = network(signal.len(), 0);
    let expected = whole.output_of(&whole.reference(&signal));
    let error = |option: &str| {
        project.run(&format!("predict out --data x.npy -o found.npy{option}")).succeeds();
        let noise: f32 = project.array("found.npy").iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
        (noise / expected.iter().map(|it| it * it).sum::<f32>()).sqrt()
    };
    project.run("build m.onnx --data x.npy -o out").succeeds();
    assert!(error("") > 0.3);
    project.run(BUILD).succeeds();
    assert!(error(" --float") < 1e-5 && error("") < 0.03, "{}", error(""));
    let simulation = &project.report("out")["simulation"];
    assert!(simulation["frames"] == PIECES && simulation["float_error"].as_f64() < Some(0.03), "{simulation}");
    project.run("sim out --stalls --frames 40 --vcd wave.vcd").succeeds();
    project.run(&format!("{BUILD} --set hardware.weights=loadable --frames 20")).succeeds();
    assert!(error("") < 0.03, "{}", error(""));
}

#[test]
fn a_layer_that_looks_ahead_is_named() {
    project(1).0.run(BUILD).fails(2, "conv1 cannot follow a continuous signal: it reads 1 past the newest sample");
}

#[test]
#[ignore = "needs Icarus Verilog"]
fn a_sample_gives_its_output_before_the_next_comes() {
    let (project, _) = project(0);
    project.run(&format!("{BUILD} --multipliers 3")).succeeds();
    project.write(
        "one_by_one.v",
        "module one_by_one;
            reg aclk = 0, aresetn = 0, valid = 0;
            integer sample, beats = 0;
            wire ready, gives;
            m_top top (.aclk(aclk), .aresetn(aresetn), .s_axis_tdata(8'd1), .s_axis_tvalid(valid), .s_axis_tready(ready),
                .s_axis_tlast(sample % 8 == 7), .m_axis_tvalid(gives), .m_axis_tready(1'b1));
            always #5 aclk = !aclk;
            always @(posedge aclk) if (aresetn && gives) beats <= beats + 1;
            initial begin
                #200 aresetn = 1;
                for (sample = 0; sample < 20; sample = sample + 1) begin
                    #200 valid = ready;
                    #10 valid = 0;
                    #8000 if (beats != 2 * sample + 2) $fatal(1, \"%0d beats after sample %0d\", beats, sample);
                end
                $finish;
            end
        endmodule",
    );
    for bench in ["../../one_by_one.v", "../integration/m_bench.v"] {
        let script =
            format!("cd out/rtl && iverilog -o ../../bench -f ../integration/m.f {bench} && vvp -n ../../bench");
        Run::of(project.command("sh").args(["-c", &script])).succeeds();
    }
}
