//! `predict --port` against the simulated board top, over a pseudo-terminal, and the boards' bitstreams.

use crate::support::{Project, Run, SYSTOLE, noise};
use hw::board::{Board, Simulated, protocol};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use std::fs::File;
use std::io::{Read, Write};
use sw::float::{Model, Op};
use sw::graph::Shape;
use sw::ops::{Conv, Filters};
use sw::window::{Axis, Window};
use systole::folder::{Folder, Stage};
use systole::hardware::Hardware;
use systole::stages::{StoredModels, load_design};

/// Runs `predict` on the folder `host`, while the other end of its port is the board top of the folder `loaded`.
fn predict_on_board(project: &Project, host: &str, loaded: &str, mut damage: impl FnMut(&mut [u8])) -> Run {
    let board = Board::named("icebreaker").unwrap();
    let folder = Folder::open(&project.path(loaded)).unwrap();
    let hardware: Hardware = folder.required(Stage::Hardware).unwrap();
    let top = hardware.board_top(&load_design(&folder).unwrap(), board);
    let mut simulated = Simulated::new(&top, board.clock(hardware.clock_mhz).period());

    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&terminal)
        .and_then(|()| unlockpt(&terminal))
        .and_then(|()| fcntl_setfl(&terminal, OFlags::NONBLOCK))
        .unwrap();
    let port = ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
    let mut line = File::from(terminal);
    let mut command = project.command(SYSTOLE);
    command.args(["predict", host, "--data", "few.npz", "-o", "board.npy", "--port", &port]);
    let host = std::thread::spawn(move || Run::of(&mut command));
    let mut buffer = [0; 64];
    while !host.is_finished() {
        let length = line.read(&mut buffer).unwrap_or(0);
        damage(&mut buffer[..length]);
        simulated.send(&buffer[..length]);
        line.write_all(&simulated.listen(100)).unwrap();
    }
    host.join().unwrap()
}

#[test]
fn a_board_gives_the_fixed_point_outputs_and_faults_are_noticed() {
    let project = Project::tiny();
    project.write_frames("few.npz", 6);
    project.run("build tiny.yaml -o out --board icebreaker --multipliers 2 --frames 0").succeeds();
    project.run("predict out --data few.npz -o fixed.npy").succeeds();
    let mut sent = 0..;
    let one_bit_flipped =
        |bytes: &mut [u8]| bytes.iter_mut().for_each(|byte| *byte ^= u8::from(sent.next() == Some(25)) << 7);
    let printed = predict_on_board(&project, "out", "out", one_bit_flipped).succeeds().stderr;
    let cycles = &project.report("out")["hardware"]["cycles_per_frame"];
    assert!(printed.contains(&format!("counts {cycles} cycles a frame")), "{printed}");
    assert_eq!(project.array("board.npy"), project.array("fixed.npy"));

    project
        .run("build tiny.yaml -o other --board icebreaker --multipliers 2 --frames 0 --set training.seed=1")
        .succeeds();
    predict_on_board(&project, "out", "other", |_| ()).fails(1, "replied with a wrong checksum, 3 times");
}

#[test]
fn a_board_takes_other_weights_over_its_line() {
    let project = Project::tiny();
    project.write_frames("few.npz", 6);
    project.run("build tiny.yaml -o out --board icebreaker --multipliers 2 --set hardware.weights=loadable").succeeds();
    project.run("build tiny.yaml -o new --hardware-from out --set training.seed=1").succeeds();
    project.run("predict new --data few.npz -o fixed.npy").succeeds();
    let mut sent = 0..;
    let one_bit_flipped =
        |bytes: &mut [u8]| bytes.iter_mut().for_each(|byte| *byte ^= u8::from(sent.next() == Some(25)) << 7);
    predict_on_board(&project, "new", "out", one_bit_flipped).succeeds();
    assert_eq!(project.array("board.npy"), project.array("fixed.npy"));
}

#[test]
fn a_continuous_signal_is_never_sent_twice() {
    let project = Project::tiny();
    project.write_frames("few.npz", 6);
    let (shape, window) = (
        Shape::new(4, 1, 4),
        Window { rows: Axis { padding: [1, 0], ..Axis::valid(2, 1) }, columns: Axis::valid(1, 1) },
    );
    let filters = Filters { weights: (0..32).map(noise).collect(), bias: vec![0.0; 4], steps: None };
    let mut model = Model::new(shape);
    model.then("filter", shape, Op::Conv(Conv { window, groups: 1, filters }));
    project.write("filter.onnx", sw::onnx::export_float(&model, &sw::onnx::Ports::channels_last(&model)));
    let settings = "--set hardware.stream=continuous --set hardware.weights=loadable";
    project
        .run(&format!("build filter.onnx --data frames.npz -o out --board icebreaker --multipliers 1 {settings}"))
        .succeeds();
    project.run("predict out --data few.npz -o fixed.npy").succeeds();
    predict_on_board(&project, "out", "out", |_| ()).succeeds();
    assert_eq!(project.array("board.npy"), project.array("fixed.npy"));
    let mut before = 0;
    let first_pixels_flipped = |bytes: &mut [u8]| {
        bytes
            .iter_mut()
            .for_each(|byte| *byte ^= u8::from(std::mem::replace(&mut before, *byte) == protocol::START) << 7)
    };
    predict_on_board(&project, "out", "out", first_pixels_flipped).fails(1, "history twice");
}

#[test]
fn frames_go_to_a_board_without_waiting_for_each_reply() {
    let project = Project::tiny();
    project.write_frames("few.npz", 6);
    project.run("build tiny.yaml -o out --board icebreaker --multipliers 2 --frames 0").succeeds();
    let (mut starts, mut bursts, mut was_idle) = (0, 0, true);
    let count = |bytes: &mut [u8]| {
        let found = bytes.iter().filter(|&&byte| byte == protocol::START).count();
        (starts, bursts) = (starts + found, bursts + usize::from(found > 0 && was_idle));
        was_idle = bytes.is_empty();
    };
    predict_on_board(&project, "out", "out", count).succeeds();
    assert_eq!((starts, bursts), (6, 1));
}

/// Powers the board's Verilog up, sends it the bytes of request.hex at 1 Mbaud, and prints the reply.
const BENCH: &str = "
module bench;
    reg clock = 0, rx = 1;
    wire tx;
    reg [7:0] request [0:16], reply;
    integer sent, i, j;
    tiny_uart_icebreaker board(.clock(clock), .button_n(1'b1), .rx(rx), .tx(tx));
    always #1 clock = !clock;
    initial begin
        $readmemh(\"request.hex\", request);
        #10000 for (sent = 0; sent < 17; sent = sent + 1)
            for (i = 0; i < 10; i = i + 1) #48 rx = {1'b1, request[sent], 1'b0} >> i;
        #10000 $finish;
    end
    always @(negedge tx) begin
        #24 for (j = 0; j < 8; j = j + 1) #48 reply[j] = tx;
        $write(\"%0d \", reply);
    end
endmodule";

#[test]
#[ignore = "needs Yosys, nextpnr and Icarus"]
fn each_board_gets_a_bitstream_that_meets_timing() {
    let project = Project::tiny();
    project.run("build tiny.yaml -o out").succeeds();
    for (options, mhz, smallest) in
        [("ulx3s-12f", 100.0, 500_000), ("tangnano20k", 27.0 * 26.0 / 7.0, 500_000), ("icebreaker", 24.0, 100_000)]
    {
        project.run(&format!("synth out --board {options}")).succeeds();
        let report = project.report("out");
        assert!(report["hardware"]["clock_mhz"] == mhz && report["synthesis"]["fmax_mhz"].as_f64() > Some(mhz));
        assert_eq!([&report["simulation"]["frames"], &report["simulation"]["mismatches"]], [40, 0]);
        let bitstream = project.path("out").join(report["synthesis"]["bitstream"].as_str().unwrap());
        let bytes = std::fs::read(bitstream).unwrap();
        assert!(bytes.len() > smallest);
        let cells = report["synthesis"]["cells"].as_object().unwrap();
        assert!(cells.keys().any(|cell| cell.contains("PLL")), "{cells:?}");
        assert!(options != "ulx3s-12f" || bytes[..200].windows(4).any(|word| word == [0x21, 0x11, 0x10, 0x43]));
    }

    let frame: Vec<u8> = (0..16).map(|pixel| pixel * 13).collect();
    project.write(
        "out/synth/request.hex",
        String::from_iter(protocol::request(&frame).iter().map(|byte| format!("{byte:x}\n"))),
    );
    project.write("out/synth/bench.v", BENCH);
    let printed = Run::of(project.command("sh").args(["-c", "cd out/synth && iverilog -s bench *.v && vvp -n a.out"]))
        .succeeds()
        .stdout;
    let fixed = StoredModels::load(&Folder::open(&project.path("out")).unwrap()).unwrap().fixed;
    let codes = fixed.reference(&Vec::from_iter(frame.iter().map(|&pixel| pixel.into()))).pop().unwrap();
    let expected = codes.into_iter().flat_map(|code| (code as i16).to_le_bytes()).map(|byte| format!("{byte} "));
    assert!(printed.starts_with(&String::from_iter(expected)), "{printed}");
}
