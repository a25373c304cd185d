//! Designs whose weights arrive on `w_axis`.

use crate::emitted::{bench_command, files_of, folder};
use crate::networks::{random_model, stack};
use crate::tools::{attempt, shell};
use hw::circuit::MemoryStyle;
use hw::design::Design;
use hw::hdl::{Circuit, verilog};
use hw::sim::Bench;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::path::Path;
use sw::fixed::{Model, Op};
use sw::graph::Shape;
use sw::ops::{FixedConv, FixedDense, Sum, SumPool};
use systole::plan::{Plan, is_image, rooms};
use systole::spec::{HardwareSettings, StreamKind, WeightKind};

fn settings(model: &Model, seed: u64) -> HardwareSettings {
    let is_video = seed.is_multiple_of(3) && model.graph.inputs.iter().any(|input| is_image(input.shape));
    HardwareSettings {
        multipliers: Some([12, 24, 60, 200][seed as usize / 2 % 4]),
        // These take the deepest and the shallowest pipelines.
        clock_mhz: [None, Some(180.0), Some(20.0)][seed as usize % 5 % 3],
        weights: Some(WeightKind::Loadable),
        stream: is_video.then_some(StreamKind::Video),
        ports: [("w_axis".into(), [8, 32, 8, 24][seed as usize % 4])].into(),
        ..HardwareSettings::default()
    }
}

fn plan(model: &Model, seed: u64) -> Plan {
    systole::hardware::plan("net", model, &settings(model, seed)).unwrap().0
}

/// Random networks whose layers can all be loaded, with their seeds.
fn networks() -> impl Iterator<Item = (u64, (Model, Vec<Vec<i32>>))> {
    (0..).map(|seed| (seed, random_model(seed, 4))).filter(|(_, (model, _))| rooms(model).is_ok())
}

/// The same architecture with other weights, biases, shifts, bounds, tables and padding.
fn retrained(model: &Model) -> Model {
    let mut other = model.clone();
    for node in &mut other.graph.nodes {
        let reads_input = model.graph.node(node.inputs[0]).is_none();
        let (weights, requantise) = match &mut node.op {
            Op::Conv(FixedConv { weights, requantise, fill, .. }) => {
                *fill = if reads_input { model.formats[node.inputs[0]].high } else { *fill };
                (&mut weights[..], requantise)
            }
            Op::Dense(FixedDense { weights, requantise }) => (&mut weights[..], requantise),
            Op::Sum(Sum { requantise }) | Op::SumPool(SumPool { requantise, .. }) => (&mut [][..], requantise),
            _ => continue,
        };
        weights.reverse();
        let (least, most) = (weights.iter().copied().min(), weights.iter().copied().max());
        weights.iter_mut().filter(|it| ![least, most].contains(&Some(**it))).for_each(|weight| *weight /= 2);
        requantise.rescales.reverse();
        requantise.rescales.iter_mut().for_each(|rescale| rescale.offset -= rescale.offset / 5);
        match &mut requantise.table {
            Some(table) => table.reverse(),
            None => requantise.high -= (requantise.high - requantise.low) / 8,
        }
    }
    other
}

#[test]
fn loaded_circuits_equal_the_reference_and_their_verilog_suits_other_weights() {
    let mut alike = 0;
    for (seed, (model, frames)) in networks().take(40) {
        let Plan { design, cycles_per_frame, latency_cycles, .. } = plan(&model, seed);
        let (top, reference) = (design.elaborate(), |frame: usize| model.reference(&frames[frame % 4]));
        let bench = Bench::new(&design, &top);
        assert_eq!(bench.with_stalls(seed).run(20, &reference).unwrap().fault, None, "seed {seed}");
        let steady = bench.as_single_stream().run(64 + 32 * latency_cycles / cycles_per_frame, &reference).unwrap();
        assert_eq!(steady.fault, None, "seed {seed}");
        assert!((steady.cycles_per_frame / cycles_per_frame as f64 - 1.0).abs() <= 0.02, "seed {seed}");

        // Random biases and shifts are often so far from the usual that they make the room grow.
        let other = retrained(&model);
        if rooms(&other) == rooms(&model) {
            assert!(verilog(&plan(&other, seed).design.elaborate()) == verilog(&top), "seed {seed}");
            alike += 1;
        }
    }
    assert!(alike >= 20, "{alike}");
}

/// One side of a port, which pauses at random.
struct Side {
    name: String,
    /// `tdata`, `tlast` and `tuser`.
    beats: Vec<(Vec<i64>, bool, Option<bool>)>,
    passed: usize,
    is_offering: bool,
}

impl Side {
    fn new(name: String, bus: hw::design::Bus, frames: impl Iterator<Item = Vec<i32>>) -> Self {
        let beat = |(at, codes): (usize, &[i32])| {
            let codes = codes.iter().map(|&code| code.into()).collect();
            (codes, (at + 1).is_multiple_of(bus.packet_beats()), bus.lines.map(|_| at == 0))
        };
        let beats = frames.flat_map(|frame| Vec::from_iter(frame.chunks(bus.lanes).enumerate().map(beat))).collect();
        Self { name, beats, passed: 0, is_offering: false }
    }

    fn offer(&mut self, circuit: &mut Circuit, is_willing: bool) {
        self.is_offering |= is_willing && self.passed < self.beats.len();
        circuit.set(&format!("{}_tvalid", self.name), &[self.is_offering.into()]);
        if let Some((data, last, user)) = self.beats.get(self.passed) {
            circuit.set(&format!("{}_tdata", self.name), data);
            circuit.set(&format!("{}_tlast", self.name), &[(*last).into()]);
            user.iter().for_each(|&user| circuit.set(&format!("{}_tuser", self.name), &[user.into()]));
        }
    }

    /// The number of the beat that passes, if one does.
    fn sent(&mut self, circuit: &mut Circuit) -> Option<usize> {
        let passes = self.is_offering && circuit.get(&format!("{}_tready", self.name)) == [1];
        (self.passed, self.is_offering) = (self.passed + usize::from(passes), self.is_offering && !passes);
        passes.then(|| self.passed - 1)
    }
}

/// An image, whether it is refused, and the model that runs after it.
type Load<'a> = (Vec<u8>, bool, Option<&'a Model>);

/// Offers frames without end, and each image once a frame or two have started since the last. Checks that each frame
/// has the weights that were in place as it started, and returns how many frames each image served.
fn reload(design: &Design, loads: &[Load<'_>], frames: &[Vec<i32>], seed: u64) -> Vec<usize> {
    let (mut circuit, mut random, graph) =
        (Circuit::new(&design.elaborate()), ChaCha8Rng::seed_from_u64(seed), &loads[0].2.unwrap().graph);
    let input = |(port, span): (usize, std::ops::Range<usize>)| {
        let codes = frames.iter().cycle().take(600).map(|frame| frame[span.clone()].to_vec());
        Side::new(design.input_port(port), design.input_bus(port), codes)
    };
    let mut inputs = Vec::from_iter(graph.input_spans().into_iter().enumerate().map(input));
    let (mut served, mut expected) =
        (vec![0; loads.len()], vec![std::collections::VecDeque::new(); design.outputs.len()]);
    let (mut started, mut model) = (0, None::<&Model>);
    circuit.reset(16);
    for (index, (image, is_refused, next)) in loads.iter().enumerate() {
        let bus = hw::design::Bus { elements: image.len(), ..design.interface.weights.unwrap().bus() };
        let mut loader = Side::new("w_axis".into(), bus, [image.iter().map(|&byte| byte.into()).collect()].into_iter());
        let (mut since, chance) = (0, random.random_range(0.3..1.0));
        for cycle in 0.. {
            assert!(cycle < 2_000_000, "seed {seed}: image {index} hangs");
            since += usize::from(loader.passed == loader.beats.len());
            if since > 60 && (next.is_none() || served[index] > 1 + index % 2) {
                break;
            }
            loader.offer(&mut circuit, random.random_bool(chance));
            inputs.iter_mut().for_each(|input| input.offer(&mut circuit, random.random_bool(chance)));
            for (port, expected) in expected.iter_mut().enumerate() {
                let (name, is_ready) = (design.output_port(port), random.random_bool(chance));
                circuit.set(&format!("{name}_tready"), &[is_ready.into()]);
                if is_ready && circuit.get(&format!("{name}_tvalid")) == [1] {
                    let found = circuit.get(&format!("{name}_tdata"));
                    assert_eq!(found, Vec::from_iter(expected.drain(..found.len())), "seed {seed}, image {index}");
                }
            }
            for (port, input) in inputs.iter_mut().enumerate() {
                if input.sent(&mut circuit) == Some(started * design.input_bus(port).beats()) {
                    let model = model.unwrap_or_else(|| panic!("seed {seed}: a frame starts with no weights"));
                    let tensors = model.reference(&frames[started % frames.len()]);
                    let outputs = expected.iter_mut().zip(graph.output_tensors());
                    outputs.for_each(|(expected, tensor)| {
                        expected.extend(tensors[tensor].iter().map(|&it| i64::from(it)))
                    });
                    (started, served[index]) = (started + 1, served[index] + usize::from(since > 0));
                }
            }
            if let Some(beat) = loader.sent(&mut circuit) {
                assert!(expected.iter().all(|it| it.is_empty()), "seed {seed}: weights change under a frame");
                model = next.filter(|_| beat + 1 == loader.beats.len());
            }
            circuit.clock();
        }
        let flags = ["weights_error", "weights_ready"].map(|port| circuit.get(port) == [1]);
        assert_eq!(flags, [*is_refused, next.is_some()], "seed {seed}, image {index}");
    }
    served
}

#[test]
fn weights_change_between_frames_under_stalls_and_bad_images_are_not_used() {
    let (mut cases, mut with_ports) = (0, 0);
    for (seed, (model, frames)) in networks() {
        let (other, Plan { design, cycles_per_frame, latency_cycles, .. }) = (retrained(&model), plan(&model, seed));
        let (first, has_ports) = (design.weight_image().unwrap(), design.inputs.len() > 1);
        if rooms(&other) != rooms(&model)
            || cycles_per_frame + latency_cycles + first.len() > 1200
            || cases >= 8 && !has_ports
        {
            continue;
        }
        let (second, lanes) =
            (plan(&other, seed).design.weight_image().unwrap(), design.interface.weights.unwrap().lanes);
        let flipped = |at: usize| {
            Vec::from_iter(second.iter().enumerate().map(|(index, byte)| byte ^ u8::from(index == at) << 3))
        };
        let loads = [
            (first.clone(), false, Some(&model)),
            (second.clone(), false, Some(&other)),
            (flipped(2), true, Some(&other)),
            (flipped(second.len() / 2), true, None),
            (flipped(1), true, None),
            (first.clone(), false, Some(&model)),
            (second[..second.len() - lanes].to_vec(), true, None),
            ([&second[..], &vec![0; lanes]].concat(), true, None),
            (second.clone(), false, Some(&other)),
            (first, false, Some(&model)),
        ];
        let served = reload(&design, &loads, &frames, seed);
        assert!(served.iter().zip(&loads).all(|(&frames, load)| (frames > 0) == load.2.is_some()), "{served:?}");
        (cases, with_ports) = (cases + 1, with_ports + usize::from(has_ports));
        if cases >= 8 && with_ports >= 2 {
            break;
        }
    }
}

#[test]
fn a_layer_whose_numbers_cannot_be_loaded_is_refused_by_name() {
    let is_recurrent =
        |node: &&sw::graph::Node<Op>| matches!(node.op, Op::Recurrent(_) | Op::Prelu(_) | Op::Softmax(_));
    let model =
        (0..).map(|seed| random_model(seed, 1).0).find(|it| it.graph.nodes.iter().any(|it| is_recurrent(&it))).unwrap();
    let refusal = systole::hardware::plan("net", &model, &settings(&model, 1)).unwrap_err().to_string();
    let is_named = model.graph.nodes.iter().any(|node| refusal.starts_with(&format!("{}: ", node.name)));
    assert!(is_named && refusal.contains("hardware.weights: fixed"), "{refusal}");
}

/// A dense layer of 40,000 weights, which the UP5K's block RAMs cannot hold.
fn in_spram() -> ((Model, Vec<Vec<i32>>), Plan) {
    let model = stack(Shape::new(20, 20, 1), &[], 100, 8);
    let frames = Vec::from_iter((0..4).map(|frame| Vec::from_iter((0..400).map(|at| (at + frame) * 97 % 256))));
    let settings = HardwareSettings { target: Some("ice40-up5k".into()), multipliers: Some(1), ..Default::default() };
    assert!(systole::hardware::plan("net", &model, &settings).is_err());
    let settings = HardwareSettings { weights: Some(WeightKind::Loadable), ..settings };
    let (plan, hardware) = systole::hardware::plan("net", &model, &settings).unwrap();
    assert_eq!(hardware.weights.unwrap().single_port_rams, 2);
    ((model, frames), plan)
}

#[test]
fn loaded_weights_may_lie_in_spram() {
    let ((model, frames), Plan { design, .. }) = in_spram();
    let (top, mut deepest) = (design.elaborate(), None);
    top.visit(&mut |module| {
        deepest = module.memories.iter().find(|it| it.depth > 10_000).map(|it| it.style).or(deepest)
    });
    assert_eq!(deepest, Some(MemoryStyle::SinglePort));
    assert_eq!(Bench::new(&design, &top).run(2, &|frame| model.reference(&frames[frame])).unwrap().fault, None);
}

#[test]
#[ignore = "needs Yosys and Icarus"]
fn yosys_maps_such_weights_to_spram_and_their_verilog_passes_its_bench() {
    let (network, plan) = in_spram();
    let folder = folder(files_of(&network, &plan));
    let script = "synth_ice40 -dsp -run :map_ffram -top net_top; select -assert-count 2 t:SB_SPRAM256KA";
    shell(folder.path(), &format!("cd rtl && yosys -q -p '{script}' *.v"));
    let printed = shell(folder.path(), &(bench_command(folder.path(), "net", "iverilog") + " +frames=1"));
    assert!(printed.starts_with("PASS"), "{printed}");
}

#[test]
#[ignore = "needs Icarus, Verilator, cocotb and cocotbext-axi"]
fn loadable_designs_lint_clean_and_pass_their_benches() {
    for (seed, network) in networks().take(8) {
        let plan = plan(&network.0, seed);
        let folder = folder(files_of(&network, &plan));
        let lint = attempt(folder.path(), "cd rtl && verilator --lint-only -Wall --quiet -f ../integration/net.f");
        assert_eq!(lint, (true, String::new()), "seed {seed}: {}", lint.1);
        assert!(shell(folder.path(), &bench_command(folder.path(), "net", "iverilog")).starts_with("PASS: 4 frames"));
    }
    let network = crate::simulator::small_network(4);
    let plan = plan(&network.0, 1);
    let (folder, script) =
        (folder(files_of(&network, &plan)), Path::new(env!("CARGO_MANIFEST_DIR")).join("cocotb/stream.py"));
    std::fs::write(folder.path().join("weights.bin"), plan.design.weight_image().unwrap()).unwrap();
    shell(folder.path(), &format!("python3 -B '{}' . net", script.display()));
}

#[test]
#[ignore = "compiles the emitted crate, which needs the registry"]
fn the_emitted_crate_loads_its_weights_and_takes_video() {
    let network = crate::simulator::small_network(4);
    let mut settings = settings(&network.0, 6);
    settings.ports.insert("m_axis".into(), 64);
    let plan = systole::hardware::plan("net", &network.0, &settings).unwrap().0;
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/emitted");
    let command = format!("cd rust_hdl && cargo test --target-dir '{}'", target.display());
    let printed = shell(folder(files_of(&network, &plan)).path(), &command);
    assert!(printed.contains("ok. 3 passed") && !printed.contains(") generated"), "{printed}");
}
