//! What the planner makes of weights as wiring: a result in every clock, a latency, and several pixels in a clock.

use crate::networks::stack;
use hw::blocks::Block;
use hw::sim::{Bench, Outcome};
use hw::target::Target;
use sw::fixed::{Model, Op};
use sw::graph::Shape;
use systole::plan::{Error, Plan, Request, plan};

/// Two layers on 12 inputs, each of which takes its whole frame at once.
pub fn perceptron(bits: u32) -> Model {
    stack(Shape::new(1, 1, 12), &[(1, 10)], 5, bits)
}

fn on_chip() -> Request {
    Request { name: "net".into(), target: Target::named("ecp5-25k"), ..Request::default() }
}

fn every_clock() -> Request {
    Request { name: "net".into(), frames_per_second: Some(1e8), ..Request::default() }
}

fn simulate(model: &Model, plan: &Plan, frames: usize) -> Outcome {
    let frame = |seed: usize| {
        Vec::from_iter((0..model.graph.frame().elements()).map(|at| ((at + seed) * (at + 7 * seed) % 256) as i32))
    };
    let top = plan.design.elaborate();
    let outcome =
        Bench::new(&plan.design, &top).as_single_stream().run(frames, &|at| model.reference(&frame(at))).unwrap();
    assert!(outcome.fault.is_none());
    outcome
}

#[test]
fn a_whole_frame_in_a_beat_takes_no_memory_and_keeps_every_layer_busy() {
    let model = perceptron(6);
    let plan = plan(&model, &every_clock()).unwrap();
    let mut memories = 0;
    plan.design.elaborate().visit(&mut |module| memories += module.memories.len());
    assert_eq!((plan.cycles_per_frame, plan.multipliers, memories), (1, 0, 0));
    let outcome = simulate(&model, &plan, 8);
    assert_eq!((outcome.cycles_per_frame, outcome.latency_cycles as usize), (1.0, plan.latency_cycles));
    assert!(outcome.layers.iter().all(|layer| (layer.busy, layer.starved) == (1.0, 0.0)), "{:?}", outcome.layers);
}

#[test]
fn a_zero_weight_costs_nothing() {
    let cells = |kept: usize| {
        let mut model = stack(Shape::flat(64), &[], 32, 8);
        let Op::Dense(dense) = &mut model.graph.nodes[0].op else { panic!("the layer is dense") };
        dense.weights.iter_mut().enumerate().filter(|(at, _)| at * 7 % 20 >= kept).for_each(|(_, weight)| *weight = 0);
        plan(&model, &every_clock()).unwrap().layers[0].resources.logic_cells
    };
    assert!(cells(1) * 10 < cells(20), "{} of {}", cells(1), cells(20));
}

#[test]
fn a_latency_is_met_in_simulation_or_refused_with_what_can_be() {
    let model = perceptron(6);
    let within = |nanoseconds| plan(&model, &Request { latency_ns: Some(nanoseconds), ..on_chip() });
    let [quick, slow] = [80.0, 2000.0].map(|nanoseconds| {
        let plan = within(nanoseconds).unwrap();
        assert!(
            simulate(&model, &plan, 4).latency_cycles as f64 * 1e3 / plan.clock_mhz <= nanoseconds,
            "{nanoseconds}"
        );
        plan.resources.logic_cells
    });
    assert!(2 * slow < quick, "{slow} and {quick}");
    let Err(Error::TooLate { reached, .. }) = within(5.0) else { panic!("5 ns is out of reach") };
    assert!(within(reached).is_ok());
}

#[test]
fn a_small_network_takes_several_pixels_in_a_clock() {
    let model = stack(Shape::new(12, 16, 1), &[(3, 2), (3, 2)], 3, 4);
    let plan = plan(&model, &on_chip()).unwrap();
    assert!(plan.cycles_per_frame <= 12 * 16 / 4, "{}", plan.cycles_per_frame);
    assert_eq!(simulate(&model, &plan, 24).cycles_per_frame, plan.cycles_per_frame as f64);
}

#[test]
fn a_budget_of_multipliers_alone_gives_no_adder_graph() {
    let has_graph = |request: Request| {
        let layers = plan(&perceptron(6), &request).unwrap().design.layers;
        layers.iter().any(|layer| matches!(layer.blocks[0], Block::AdderGraph(_)))
    };
    assert!(!has_graph(Request::default()) && !has_graph(Request { multipliers: Some(4000), ..Request::default() }));
    assert!(has_graph(Request { multipliers: Some(2), ..on_chip() }));
}
