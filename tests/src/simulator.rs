//! The simulator's figures, its waveforms, and the faults that it must catch.

use crate::networks::random_model;
use hw::circuit::{Contents, Definition, Module, Op, Range};
use hw::design::Design;
use hw::hdl::Circuit;
use hw::sim::{Bench, Fault, Outcome, Place, Problem};
use proptest::prelude::*;
use std::collections::HashMap;
use std::sync::Mutex;
use sw::architecture::{Architecture, Bits, Layer};
use sw::fixed::Model;
use sw::float;
use sw::graph::Shape;
use sw::ops::{Activation, MaxPool};
use sw::quantise::{Meaning, Precision, quantise, random_frames};
use sw::random::{cases, sketches};
use sw::window::{Axis, Window};
use systole::plan::{Plan, Request, plan};

/// The layers `conv`, `pool`, `mix` and `dense` with random weights, and frames for them.
pub fn small_network(frames: usize) -> (Model, Vec<Vec<i32>>) {
    let bits = Bits { weights: 8, activations: 8 };
    let square = |axis| Window { rows: axis, columns: axis };
    let conv = |size| Layer::conv(square(Axis::valid(3, 1).same(size)), 1, bits);
    let layers = [
        ("conv", Shape::new(6, 6, 4), conv(6)),
        ("relu", Shape::new(6, 6, 4), Layer::Frozen(float::Op::Activation(Activation::Relu))),
        ("pool", Shape::new(3, 3, 4), Layer::Frozen(float::Op::MaxPool(MaxPool { window: square(Axis::valid(2, 2)) }))),
        ("mix", Shape::new(3, 3, 8), conv(3)),
        ("dense", Shape::flat(10), Layer::dense(bits)),
    ];
    let mut architecture = Architecture::new(Shape::new(6, 6, 1));
    for (name, shape, layer) in layers {
        architecture.then(name, shape, layer);
    }
    let data = random_frames(architecture.frame(), [0.0, 255.0], frames.max(64));
    let model =
        quantise(&sw::train::untrained(&architecture, 0), &data, &Precision::uniform(8), &[Meaning::Values]).unwrap();
    let codes = |frame| model.encode(&data.frame(frame));
    let frames = (0..frames).map(codes).collect();
    (model, frames)
}

struct Case {
    model: Model,
    frames: Vec<Vec<i32>>,
    plan: Plan,
}

impl Case {
    fn new((model, frames): (Model, Vec<Vec<i32>>)) -> Self {
        let plan = plan(&model, &Request { name: "net".into(), multipliers: Some(12), ..Request::default() }).unwrap();
        Self { model, frames, plan }
    }

    fn design(&self) -> &Design {
        &self.plan.design
    }

    fn run(&self, bench: Bench<'_>) -> Outcome {
        bench.run(self.frames.len(), &|frame| self.model.reference(&self.frames[frame])).unwrap()
    }

    /// The first fault, as one stream and in lanes, once `damage` has changed a layer.
    fn faults(&self, layer: &str, damage: impl Fn(&mut Module)) -> [Fault; 2] {
        let mut top = self.design().elaborate();
        damage(&mut top.instances.iter_mut().find(|instance| instance.name == layer).unwrap().module);
        let bench = Bench::new(self.design(), &top).with_stalls(1);
        [bench.as_single_stream(), bench].map(|bench| {
            let outcome = self.run(bench);
            assert!(outcome.mismatches > 0, "{layer}");
            let fault = outcome.fault.unwrap();
            assert_eq!(fault.place, Place::Layer(layer.into()), "{fault}");
            fault
        })
    }

    /// By cycle, the top level's signals in a waveform with stalls.
    fn waveform(&self, top: &Module, cycles: std::ops::Range<u64>) -> Vec<HashMap<String, i64>> {
        let (bench, mut file) = (Bench::new(self.design(), top).with_stalls(2), Vec::new());
        bench
            .waveform(self.frames.len(), &|frame| self.model.reference(&self.frames[frame]), cycles, &mut file)
            .unwrap();
        let mut parser = vcd::Parser::new(&file[..]);
        let header = parser.parse_header().unwrap();
        let variable = |item: &vcd::ScopeItem| match item {
            vcd::ScopeItem::Var(variable) => Some((variable.code, variable.reference.clone())),
            vcd::ScopeItem::Scope(_) => None,
        };
        let names: HashMap<_, _> =
            header.find_scope(&["net_top"]).unwrap().children.iter().filter_map(variable).collect();
        let (mut now, mut cycles) = (HashMap::new(), Vec::new());
        for command in parser {
            let (code, bits) = match command.unwrap() {
                vcd::Command::ChangeScalar(code, bit) => (code, vec![bit]),
                vcd::Command::ChangeVector(code, bits) => (code, bits),
                _ => continue,
            };
            let value = bits.iter().fold(0, |value, &bit| 2 * value + i64::from(bit == vcd::Value::V1));
            match names.get(&code) {
                Some(name) if name == "aclk" && value == 0 => cycles.push(now.clone()),
                Some(name) => drop(now.insert(name.clone(), value)),
                None => {}
            }
        }
        cycles
    }
}

/// Changes the first place in or below `module` where `change` returns true.
fn once(module: &mut Module, change: impl Fn(&mut Module) -> bool) {
    let mut done = false;
    module.visit_mut(&mut |module| done = done || change(module));
    assert!(done, "there is a place for the fault");
}

/// Ties an input of the layer high or low, for all that is inside it.
fn tie(layer: &mut Module, port: &str, level: i64) {
    let net = layer.inputs.iter().find(|it| it.name == port).unwrap().fields[0];
    layer.nets.push(Definition { name: String::new(), range: Range::BIT, op: Op::Constant(level), stage: None });
    let constant = layer.nets.len() - 1;
    let replace = |operand: &mut usize| *operand = if *operand == net { constant } else { *operand };
    layer.nets.iter_mut().for_each(|net| net.op.operands_mut(replace));
    layer.instances.iter_mut().flat_map(|instance| instance.inputs.iter_mut().flatten()).for_each(replace);
}

#[test]
fn flipped_weight_bit_is_caught_in_its_layer() {
    let case = Case::new(small_network(32));
    for layer in ["conv", "mix", "dense"] {
        let flip = |module: &mut Module| {
            let memory = module.memories.iter_mut().find(|memory| memory.name.starts_with("weights"));
            let Some(Contents::Rom(values)) = memory.map(|memory| &mut memory.contents) else { return false };
            let middle = values.len() / 2;
            values[middle] ^= 4;
            true
        };
        let faults = case.faults(layer, |module| once(module, flip));
        assert!(faults.iter().all(|fault| matches!(fault.problem, Problem::Differs { .. })));
    }
}

#[test]
fn dropped_pipeline_register_is_caught_in_its_layer() {
    let case = Case::new(small_network(32));
    for (layer, register) in [("conv", "sum"), ("mix", "product_d1"), ("dense", "code")] {
        let drop = |module: &mut Module| {
            let named = |net: &&mut Definition| net.name.ends_with(register);
            let Some(net) = module.nets.iter_mut().find(named) else { return false };
            let Op::Register { next, .. } = net.op else { return false };
            net.op = Op::Copy(next);
            true
        };
        case.faults(layer, |module| once(module, drop));
    }
}

#[test]
fn ignored_ready_is_caught_in_its_layer() {
    let case = Case::new(small_network(32));
    for layer in ["conv", "pool", "mix", "dense"] {
        case.faults(layer, |module| tie(module, "m_axis_tready", 1));
    }
}

#[test]
fn layer_that_takes_no_input_is_named_in_the_hang() {
    let [fault, _] = Case::new(small_network(16)).faults("mix", |module| tie(module, "s_axis_tvalid", 0));
    assert_eq!((fault.frame, fault.problem), (0, Problem::Hangs));
}

#[test]
fn one_wrong_element_is_located_in_any_lane_and_batch() {
    let case = Case::new(small_network(300));
    let top = case.design().elaborate();
    for wrong in [0, 163, 299] {
        let reference = |frame: usize| {
            let mut tensors = case.model.reference(&case.frames[frame]);
            tensors[2][17] += i32::from(frame == wrong);
            tensors
        };
        let outcome = Bench::new(case.design(), &top).run(300, &reference).unwrap();
        let (fault, found) = (outcome.fault.unwrap(), case.model.reference(&case.frames[wrong])[2][17]);
        let place = format!("layer pool, frame {wrong}, cycle {}", fault.cycle);
        let message = format!("{place}: element 17 is {found}, and the reference gives {}", found + 1);
        assert_eq!((outcome.mismatches, fault.to_string()), (1, message));
    }
}

#[test]
fn lanes_and_one_stream_give_the_same_outputs_and_timing() {
    let case = Case::new(small_network(300));
    let top = case.design().elaborate();
    let bench = Bench::new(case.design(), &top);
    let expected: Vec<_> = case.frames.iter().flat_map(|frame| case.model.reference(frame).pop().unwrap()).collect();
    // The last has memory for seven lanes.
    let [lanes, single, few] =
        [bench, bench.as_single_stream(), Bench { reference_bytes: 4500, ..bench }].map(|bench| {
            let outputs = Mutex::new(vec![i32::MIN; expected.len()]);
            let sink = |_, frame: usize, element: usize, codes: &[i32]| {
                outputs.lock().unwrap()[10 * frame + element..][..codes.len()].copy_from_slice(codes);
            };
            let outcome = case.run(Bench { sink: Some(&sink), ..bench });
            assert!(outputs.into_inner().unwrap() == expected);
            outcome
        });
    for outcome in [&lanes, &single, &few] {
        assert_eq!((outcome.frames, outcome.mismatches, &outcome.fault), (300, 0, &None));
        assert_eq!(outcome.cycles_per_frame, case.plan.cycles_per_frame as f64);
        assert!(outcome.fifos.iter().all(|fifo| (1..=fifo.depth).contains(&fifo.peak)), "{:?}", outcome.fifos);
        let busiest = outcome.layers.iter().map(|layer| layer.busy).fold(0.0, f64::max);
        assert!((0.95..=1.0).contains(&(busiest / outcome.cycles_per_frame)), "{:?}", outcome.layers);
    }
    assert_eq!(lanes.latency_cycles, single.latency_cycles);
}

#[test]
fn each_output_port_hands_over_its_own_codes_and_is_named_in_a_fault() {
    let networks = (0..).map(|seed| random_model(seed, 20));
    let case = Case::new({ networks }.find(|(model, _)| model.graph.outputs.len() == 3).unwrap());
    let (mut top, found) = (case.design().elaborate(), Mutex::new(HashMap::new()));
    let sink = |port, frame, _, codes: &[i32]| drop(found.lock().unwrap().insert((port, frame), codes.to_vec()));
    assert_eq!(case.run(Bench { sink: Some(&sink), ..Bench::new(case.design(), &top) }).fault, None);
    let found = found.into_inner().unwrap();
    for (frame, tensors) in case.frames.iter().map(|frame| case.model.reference(frame)).enumerate() {
        for (port, tensor) in case.model.graph.output_tensors().enumerate() {
            assert_eq!(found[&(port, frame)], tensors[tensor], "port {port}, frame {frame}");
        }
    }
    tie(&mut top.instances.iter_mut().find(|it| it.name == "output1_stage").unwrap().module, "m_axis_tready", 1);
    let fault = case.run(Bench::new(case.design(), &top).with_stalls(1)).fault.unwrap();
    assert_eq!(fault.place, Place::Port("m1_axis".into()));
}

#[test]
fn waveform_holds_only_the_chosen_cycles() {
    let case = Case::new(small_network(2));
    let top = case.design().elaborate();
    assert!(case.waveform(&top, 150..300) == case.waveform(&top, 0..400)[150..300]);
}

proptest! {
    #![proptest_config(cases(8))]

    /// The waveform of a run with stalls drives the plain interpreter, which must answer as the waveform does.
    #[test]
    fn whole_designs_equal_the_interpreter_cycle_for_cycle(sketch in sketches(4)) {
        let case = Case::new(sketch.fixed(3));
        let top = case.design().elaborate();
        let mut circuit = Circuit::new(&top);
        circuit.reset(16);
        let mut beats = 0;
        for signals in case.waveform(&top, 0..u64::MAX) {
            let fields = |port: &hw::circuit::Port| -> Vec<i64> {
                let name = |field| if port.fields.len() == 1 { port.name.clone() } else { format!("{}_{field}", port.name) };
                port.fields.iter().enumerate().map(|(field, &net)| top.nets[net].range.wrap(signals[&name(field)])).collect()
            };
            top.inputs.iter().for_each(|port| circuit.set(&port.name, &fields(port)));
            let valid = signals["m_axis_tvalid"] == 1;
            for port in top.outputs.iter().filter(|port| valid || !port.name.starts_with("m_") || port.name.ends_with("valid")) {
                prop_assert_eq!(circuit.get(&port.name), fields(port), "{}", port.name);
            }
            beats += usize::from(valid && signals["m_axis_tready"] == 1);
            circuit.clock();
        }
        prop_assert_eq!(beats, 3 * case.design().outputs[0].stream.beats());
    }
}
