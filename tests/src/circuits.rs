//! Planned circuits equal the integer reference, and keep their predicted rate.

use crate::networks::random_model;
use hw::blocks::{Block, Products, Reduction, Transform};
use hw::circuit::Pipeline;
use hw::sim::Bench;
use hw::target::Target;
use proptest::prelude::*;
use std::collections::BTreeSet;
use sw::fixed::Model;
use sw::random::{cases, sketches, sketches_with_ports};
use systole::plan::{Error, Plan, Request, plan};

const FRAMES: usize = 6;

fn request(seed: u64) -> Request {
    let budget = [9, 12, 16, 24, 40, 100, 400][seed as usize % 7];
    // With five DSP blocks left, arrays mix them with logic.
    let target = seed.is_multiple_of(3).then(|| Target::named("ecp5-45k").unwrap());
    let reserved = hw::cost::Resources { dsp_blocks: 67, ..Default::default() };
    Request {
        name: "net".into(),
        multipliers: Some(budget),
        target,
        reserved,
        output_class: seed % 11 == 5,
        ..Request::default()
    }
}

/// The plan for a seed's request, whose budget grows if the model needs more.
pub fn planned(model: &Model, seed: u64) -> Result<(Request, Plan), Error> {
    let mut request = request(seed);
    let planned = plan(model, &request).or_else(|error| {
        let Error::TooFewMultipliers { needed, .. } = error else { return Err(error) };
        request.multipliers = Some(needed);
        plan(model, &request)
    });
    Ok((request, planned?))
}

/// `seed` picks the request, the pipelines and the stalls.
fn check(seed: u64, (model, frames): (Model, Vec<Vec<i32>>)) -> Result<(), TestCaseError> {
    let (request, plan) = planned(&model, seed)?;
    check_plan(seed, (model, frames), &request, plan)
}

/// The smallest design with a period of so many times the shortest.
fn wired(model: &Model, slowness: usize) -> (Request, Plan) {
    let at = |cycles: usize| {
        let request =
            Request { name: "net".into(), frames_per_second: Some(1e8 / cycles as f64 - 1e-3), ..Request::default() };
        plan(model, &request).ok().map(|plan| (request, plan))
    };
    let shortest = (0..24).map(|power| 1 << power).find(|&cycles| at(cycles).is_some()).unwrap();
    at(shortest * slowness).unwrap()
}

fn check_plan(
    seed: u64,
    (model, frames): (Model, Vec<Vec<i32>>),
    request: &Request,
    mut plan: Plan,
) -> Result<(), TestCaseError> {
    // Some take another of the planner's depths, or a deeper one, for which the schedule must size the buffers again.
    let deeper = Pipeline { multiplier_cycles: 6, lookup_cycles: 4, adders_per_cycle: 1, extra_registers: true };
    if let Some(pipeline) = Pipeline::DEPTHS.into_iter().chain([deeper]).nth(seed as usize % 16) {
        plan.design.pipeline = pipeline;
        plan.design.size_buffers();
    }
    prop_assert!(plan.multipliers <= request.multipliers.unwrap_or(usize::MAX));
    let trace = |frame: &Vec<i32>| {
        let mut tensors = model.reference(frame);
        for output in model.graph.output_tensors().filter(|_| request.output_class) {
            let scores = &tensors[output];
            tensors.push(vec![scores.iter().position(|score| Some(score) == scores.iter().max()).unwrap() as i32]);
        }
        tensors
    };
    let tensors: Vec<_> = frames.iter().map(trace).collect();
    let reference = |frame: usize| tensors[frame % tensors.len()].clone();
    let top = plan.design.elaborate();
    let bench = Bench::new(&plan.design, &top).as_single_stream();

    let stalled = bench.with_stalls(seed).run(tensors.len(), &reference)?;
    prop_assert_eq!(stalled.fault.map(|fault| fault.to_string()), None);
    // Buffers that are still filling or draining shift the ends of frames, and a longer run averages that out.
    let mut cycles = 0.0;
    for frames in [1, 20].map(|times| times * (16 + 8 * plan.latency_cycles / plan.cycles_per_frame)) {
        let steady = bench.run(frames, &reference)?;
        prop_assert_eq!(steady.fault.map(|fault| fault.to_string()), None);
        cycles = steady.cycles_per_frame;
        if (cycles / plan.cycles_per_frame as f64 - 1.0).abs() <= 0.01 {
            return Ok(());
        }
    }
    Err(TestCaseError::fail(format!("{cycles} cycles, planned {}", plan.cycles_per_frame)))
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn random_circuits_equal_the_reference_at_the_planned_rate(sketch in sketches(4)) {
        check(sketch.seed, sketch.fixed(FRAMES))?;
    }

    #[test]
    fn so_do_the_fastest_ones(sketch in sketches(3), slowness in prop_oneof![Just(1), 1..12_usize]) {
        let network = sketch.fixed(FRAMES);
        let (request, plan) = wired(&network.0, slowness);
        check_plan(sketch.seed, network, &request, plan)?;
    }

    #[test]
    fn so_do_those_with_several_ports(sketch in sketches_with_ports(4)) {
        check(sketch.seed, sketch.fixed(FRAMES))?;
    }
}

#[test]
fn a_serial_rescaler_keeps_its_rate_behind_a_short_last_beat() {
    let has_one = |&seed: &u64| {
        let mut found = false;
        planned(&random_model(seed, FRAMES).0, seed).unwrap().1.design.fold(drop, &mut |block, inputs, _| {
            let is_short = !inputs[0].channels.is_multiple_of(inputs[0].lanes);
            found |= is_short && matches!(block, Block::Elementwise(block) if block.serial);
        });
        found
    };
    let seeds = Vec::from_iter((0..2000).filter(has_one).take(3));
    assert_eq!(seeds.len(), 3);
    seeds.into_iter().for_each(|seed| check(seed, random_model(seed, FRAMES)).unwrap());
}

#[test]
#[ignore = "takes a minute; SYSTOLE_CASES sets the count"]
fn many_more_random_circuits() {
    use rayon::prelude::*;
    let count = std::env::var("SYSTOLE_CASES").map_or(400, |count| count.parse().unwrap());
    let failed = |seed| check(seed, random_model(seed, FRAMES)).err().map(|error| format!("seed {seed}: {error}"));
    assert_eq!((0..count).into_par_iter().filter_map(failed).collect::<Vec<_>>(), Vec::<String>::new());
}

fn features(plan: &Plan) -> Vec<&'static str> {
    let mut features = Vec::new();
    plan.design.fold(drop, &mut |block, _, _| match block {
        Block::Conv(conv) => {
            let array = conv.array;
            let used = [
                (array.products == Products::Single, "plain"),
                (array.products == Products::Paired && array.columns > 1 && array.elements() > 1, "paired grid"),
                (array.products == Products::Packed, "packed"),
                (conv.transform == Transform::MinimalRows, "minimal filtering"),
                ((1..array.rows).contains(&array.dsp_rows), "mixed multipliers"),
                (conv.shape.groups > 1, "groups"),
            ];
            features.extend(used.into_iter().filter_map(|(used, name)| used.then_some(name)));
        }
        Block::Channelwise(block) if matches!(block.reduction, Reduction::Weighted { .. }) => {
            features.push("depthwise")
        }
        Block::Channelwise(block) if block.reduction == Reduction::Max && block.ports > 1 => {
            features.push("comparator chain")
        }
        Block::Elementwise(block) => features.push(if block.serial { "serial rescaler" } else { "parallel rescaler" }),
        Block::AdderGraph(graph) => features.push(if graph.steps > 1 { "digit-serial adders" } else { "adder graph" }),
        Block::WideMaxPool(_) => features.push("several pixels in a beat"),
        Block::GlobalPool(_) => features.push("global pool"),
        Block::Untile(_) => features.push("tiles"),
        Block::Concat(_) => features.push("concat"),
        Block::Reorder(_) => features.push("reorder"),
        Block::Append(_)
        | Block::ArgMax(_)
        | Block::Gather(_)
        | Block::Interpolate(_)
        | Block::Multiply(_)
        | Block::Recurrent(_)
        | Block::Softmax(_) => features.push(block.title().0),
        Block::Winner(_) => features.push("winner"),
        _ => {}
    });
    features
}

#[test]
fn the_random_networks_reach_every_kind_of_hardware() {
    let plans = (0..160).map(|seed| planned(&random_model(seed, 3).0, seed).unwrap().1);
    let reached: BTreeSet<_> = plans.flat_map(|plan| features(&plan)).collect();
    assert_eq!(reached.len(), 27, "{reached:?}");
}
