//! Ports of a fixed width, and those for video.

use crate::emitted::{bench_command, emit, folder};
use crate::networks::{random_model, stack};
use crate::tools::{attempt, shell};
use hw::design::port_name;
use hw::hdl::Circuit;
use hw::sim::{Bench, Problem, Timing};
use hw::target::Target;
use std::path::Path;
use sw::fixed::{Encoding, Format, Model};
use sw::graph::Shape;
use systole::plan::{Loadable, Plan, Ports, Request, is_image, plan, rooms};
use systole::spec::{Blanking, HardwareSettings, VideoTiming};

/// Widths of 1 to 7 codes, video on every third seed, and Xilinx's own widths on every fifth.
fn request(model: &Model, seed: u64) -> Request {
    let (graph, mut ports) = (&model.graph, Ports { video: seed.is_multiple_of(3), ..Ports::default() });
    for (side, tensors) in [('s', Vec::from_iter(graph.input_tensors())), ('m', graph.output_tensors().collect())] {
        for (port, &tensor) in tensors.iter().enumerate().filter(|_| !seed.is_multiple_of(5)) {
            let (shape, wanted) = (graph.shape(tensor), 1 + (seed as usize * side as usize / 3 + port) % 7);
            let fits =
                |&lanes: &usize| !(ports.video && is_image(shape)) || (shape.width * shape.channels) % lanes == 0;
            let lanes = (1..=wanted).rfind(fits).unwrap();
            let bits = lanes * model.formats[tensor].bits().next_multiple_of(8) as usize;
            ports.widths.insert(port_name(side, port, tensors.len()), bits);
        }
    }
    let target = seed.is_multiple_of(5).then(|| Target::named("xc7z020").unwrap());
    Request {
        name: "net".into(),
        multipliers: Some([12, 40, 200][seed as usize / 3 % 3]),
        target,
        ports,
        ..Request::default()
    }
}

#[test]
fn any_width_and_framing_gives_the_reference_at_the_planned_rate() {
    for seed in 0..36 {
        let (model, frames) = random_model(seed, 4);
        let (request, reference) = (request(&model, seed), |frame: usize| model.reference(&frames[frame % 4]));
        let Plan { design, cycles_per_frame, latency_cycles, .. } = plan(&model, &request).unwrap();
        let top = design.elaborate();
        for port in top.inputs.iter().chain(&top.outputs) {
            let (Some(name), bits) = (port.name.strip_suffix("_tdata"), port.fields.len() * port.pitch as usize) else {
                continue;
            };
            let is_right =
                request.ports.widths.get(name).map_or(request.ports.video || bits.is_power_of_two(), |&it| it == bits);
            assert!(is_right, "seed {seed}: {name} has {bits} bits");
        }
        let bench = Bench::new(&design, &top).as_single_stream();
        assert_eq!(bench.with_stalls(seed).run(4, &reference).unwrap().fault, None, "seed {seed}");
        let steady = bench.run(64 + 32 * latency_cycles / cycles_per_frame, &reference).unwrap();
        assert_eq!(steady.fault, None, "seed {seed}");
        let ratio = steady.cycles_per_frame / cycles_per_frame as f64;
        assert!((ratio - 1.0).abs() <= 0.02, "seed {seed}: {ratio} times the planned cycles");
    }
}

fn for_source(model: &Model, blanking: Blanking, multipliers: Option<usize>) -> systole::Result<Plan> {
    let settings =
        HardwareSettings { video_timing: Some(VideoTiming::Own(blanking)), multipliers, ..Default::default() };
    Ok(systole::hardware::plan("net", model, &settings)?.0)
}

fn timed_fault(plan: &Plan, timing: Timing, (model, frames): (&Model, &[Vec<i32>])) -> Option<Problem> {
    let top = plan.design.elaborate();
    let bench = Bench { timing: Some(timing), ..Bench::new(&plan.design, &top) };
    bench.run(12, &|frame| model.reference(&frames[frame % frames.len()])).unwrap().fault.map(|fault| fault.problem)
}

#[test]
fn a_timed_source_is_never_held_back() {
    let models = (0..).map(|seed| (seed as usize, random_model(seed, 3)));
    let mut planned = 0;
    let suits = |model: &Model| matches!(&model.graph.inputs[..], [only] if is_image(only.shape));
    for (seed, (model, frames)) in models.filter(|(_, (model, _))| suits(model)).take(30) {
        let blanking = Blanking {
            pixel_clock_mhz: [0.9, 3.1, 7.3, 12.0][seed % 4],
            horizontal_blanking: [0, 3, 40][seed % 3],
            vertical_blanking: seed % 5,
        };
        // A layer that enlarges its image may be unable to keep up.
        let Ok(plan) = for_source(&model, blanking, None) else { continue };
        assert_eq!(timed_fault(&plan, plan.timing.unwrap(), (&model, &frames)), None, "seed {seed}");
        planned += 1;
    }
    assert!(planned >= 24, "{planned}");
}

#[test]
fn a_design_too_slow_for_a_line_catches_up_between_frames_and_a_faster_source_is_noticed() {
    let model = stack(Shape::new(24, 40, 1), &[(3, 4)], 2, 8);
    let frames = [Vec::from_iter((0..960).map(|at| at * 97 % 256))];
    let blanking = Blanking { pixel_clock_mhz: 25.0, horizontal_blanking: 10, vertical_blanking: 100 };
    let plan = for_source(&model, blanking, Some(3)).unwrap();
    let timing = plan.timing.unwrap();
    assert!(plan.cycles_per_frame as f64 > 24.0 * timing.line_cycles);
    assert_eq!(timed_fault(&plan, timing, (&model, &frames)), None);
    let faster = Timing { frame_cycles: 24.0 * timing.line_cycles, ..timing };
    assert_eq!(timed_fault(&plan, faster, (&model, &frames)), Some(Problem::HoldsBack));
    let refusal = for_source(&model, Blanking { vertical_blanking: 0, ..blanking }, Some(2)).unwrap_err();
    assert!(refusal.to_string().contains("out of reach"), "{refusal}");
}

/// One conv on frames of 4x6, between video ports.
fn filter() -> (Model, Request) {
    let mut model = stack(Shape::new(4, 6, 1), &[(3, 2)], 2, 8);
    model.graph.nodes.pop();
    model.graph.outputs[0].tensor = model.graph.last();
    let ports = Ports { video: true, ..Ports::default() };
    (model, Request { name: "net".into(), multipliers: Some(4), ports, ..Request::default() })
}

/// A pixel, `tuser` and `tlast`.
type Beat = (i32, bool, bool);

fn beats(lines: &[&[i32]]) -> Vec<Beat> {
    let line = |(row, line): (usize, &&[i32])| {
        Vec::from_iter(line.iter().enumerate().map(|(at, &code)| (code, row + at == 0, at + 1 == line.len())))
    };
    lines.iter().enumerate().flat_map(line).collect()
}

/// The outputs for these cycles' beats, and whether `frame_error` rose. Unless the source `waits`, it loses those
/// that are not taken.
fn play(circuit: &mut Circuit, beats: &[Option<Beat>], waits: bool) -> (Vec<i32>, bool) {
    let (mut outputs, mut error, mut at) = (Vec::new(), false, 0);
    circuit.set("m_axis_tready", &[1]);
    while at < beats.len() + 1000 {
        let beat = beats.get(at).copied().flatten();
        let (code, user, last) = beat.unwrap_or((255, true, true));
        let levels =
            [("tvalid", beat.is_some().into()), ("tdata", code.into()), ("tuser", user.into()), ("tlast", last.into())];
        levels.into_iter().for_each(|(port, level)| circuit.set(&format!("s_axis_{port}"), &[level]));
        if circuit.get("m_axis_tvalid") == [1] {
            outputs.extend(circuit.get("m_axis_tdata").iter().map(|&code| code as i32));
        }
        error |= circuit.get("frame_error") == [1];
        at += usize::from(!waits || beat.is_none() || circuit.get("s_axis_tready") == [1]);
        circuit.clock();
    }
    (outputs, error)
}

#[test]
fn video_recovers_at_the_next_start_of_frame() {
    let (model, request) = filter();
    let plan = plan(&model, &request).unwrap();
    let mut circuit = Circuit::new(&plan.design.elaborate());
    circuit.reset(16);
    let frame = Vec::from_iter((1..=24).map(|at| at * 97 % 256));
    let [a, b, c, d] = [0, 6, 12, 18].map(|at| &frame[at..][..6]);
    let (whole, zeros, long) = (beats(&[a, b, c, d]), [0; 24], &frame[6..15]);
    let result = |parts: &[&[i32]]| model.reference(&[&parts.concat()[..], &zeros].concat()[..24]).pop().unwrap();
    let mishaps = [
        ("joined in mid-frame", whole[8..].to_vec(), Vec::new()),
        ("a short line", beats(&[a, &b[..2], c, d]), result(&[a, &b[..2], &zeros[..4], c, d])),
        ("a long line", beats(&[a, long, c, d]), result(&[&frame])),
        ("a long last line", beats(&[a, b, c, long]), result(&[a, b, c, b])),
        ("a missing line", beats(&[a, b, c]), result(&[a, b, c])),
        ("a line too many", beats(&[a, b, c, d, a]), result(&[&frame])),
        ("cut off within a line", whole[..9].to_vec(), result(&[&frame[..9]])),
        ("cut off in a long line", beats(&[a, long])[..14].to_vec(), result(&[a, b])),
    ];
    let offered = |beats: &[Beat]| Vec::from_iter(beats.iter().copied().map(Some));
    assert_eq!(play(&mut circuit, &offered(&whole.repeat(2)), true), (result(&[&frame]).repeat(2), false));
    for (mishap, beats, first) in mishaps {
        let found = play(&mut circuit, &offered(&[beats, whole.clone()].concat()), true);
        assert_eq!(found, ([first, result(&[&frame])].concat(), true), "{mishap}");
    }

    // A camera does not wait while its short frame is filled up. It loses the next frame, and no more.
    let pause = plan.cycles_per_frame / 24;
    let paced =
        |beats: &[Beat]| Vec::from_iter(beats.iter().flat_map(|&it| [vec![Some(it)], vec![None; pause]].concat()));
    let (outputs, error) = play(&mut circuit, &paced(&[beats(&[a]), whole.repeat(3)].concat()), false);
    assert_eq!((outputs, error), ([result(&[a]), result(&[&frame]).repeat(2)].concat(), true));
}

#[test]
fn weights_still_load_after_a_camera_has_lost_frames() {
    let (model, mut request) = filter();
    request.loadable = Some(Loadable { rooms: rooms(&model).unwrap(), lanes: 1 });
    let plan = plan(&model, &request).unwrap();
    let (mut circuit, image) = (Circuit::new(&plan.design.elaborate()), plan.design.weight_image().unwrap());
    let frame = Vec::from_iter((1..=24).map(|at| at * 97 % 256));
    let (whole, result) = (beats(&Vec::from_iter(frame.chunks(6))), model.reference(&frame).pop().unwrap());
    let pause = vec![None; plan.cycles_per_frame / 24];
    let paced = |beats: &[Beat]| Vec::from_iter(beats.iter().flat_map(|&it| [&[Some(it)], &pause[..]].concat()));
    circuit.reset(16);
    for _ in 0..2 {
        for (at, &byte) in image.iter().enumerate() {
            let levels = [("tvalid", 1), ("tdata", byte.into()), ("tlast", (at + 1 == image.len()).into())];
            levels.into_iter().for_each(|(port, level)| circuit.set(&format!("w_axis_{port}"), &[level]));
            assert!((0..20).any(|_| (circuit.get("w_axis_tready") == [1], circuit.clock()).0), "byte {at} waits");
        }
        circuit.set("w_axis_tvalid", &[0]);
        let stream = [vec![None; 20], paced(&[&whole[..6], &whole, &whole].concat())].concat();
        let (outputs, error) = play(&mut circuit, &stream, false);
        assert!(error && outputs.len() == 2 * result.len() && outputs.ends_with(&result), "{outputs:?}");
    }
}

#[test]
fn an_output_in_other_codes_keeps_its_values() {
    let models = (0..60).map(|seed| (seed, random_model(seed, 3)));
    // Some random networks have an output that a layer reads too, which calibration never gives.
    for (seed, (model, frames)) in models.filter(|(_, (model, _))| model.validate().is_ok()) {
        let old = model.output(0).format;
        let span = (old.real(old.high) - old.real(old.low)).max(old.scale);
        let scale = span / 173.0;
        let format = Format::new(8, false, scale, 20 - (old.real(old.low) / scale).round() as i32);
        let mut recoded = model.clone();
        recoded.recode_output(0, Encoding { format, units: &[] }, "pixels");
        assert_eq!(recoded.validate(), Ok(()), "seed {seed}");
        for frame in &frames {
            let [before, after] = [&model, &recoded].map(|it| it.decode(&it.graph.output_of(&it.reference(frame))));
            let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= old.scale + scale;
            assert!(before.iter().zip(&after).all(is_near), "seed {seed}: {before:?} became {after:?}");
        }
    }
}

#[test]
#[ignore = "needs Icarus and Verilator"]
fn such_ports_lint_clean_and_pass_their_benches_in_icarus() {
    for seed in 1..8 {
        let network = random_model(seed, 4);
        let folder = folder(emit(&network, &request(&network.0, seed)).1);
        let lint = attempt(folder.path(), "cd rtl && verilator --lint-only -Wall --quiet -f ../integration/net.f");
        assert_eq!(lint, (true, String::new()), "seed {seed}: {}", lint.1);
        assert!(shell(folder.path(), &bench_command(folder.path(), "net", "iverilog")).starts_with("PASS: 4 frames"));
    }
}

#[test]
#[ignore = "needs Icarus, cocotb and cocotbext-axi"]
fn cocotb_drives_the_video_ports() {
    let (model, request) = filter();
    let frames = Vec::from_iter((0..4).map(|frame| Vec::from_iter((0..24).map(|at| (at + 5 * frame) * 97 % 256))));
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("cocotb/stream.py");
    let printed =
        shell(folder(emit(&(model, frames), &request).1).path(), &format!("python3 -B '{}' . net", script.display()));
    assert!(printed.contains("joins in mid-frame"), "{printed}");
}
