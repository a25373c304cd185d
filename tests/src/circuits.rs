//! Planned circuits equal the integer reference, and keep their predicted rate.

use crate::networks::{random_model, random_model_with_ports};
use hw::blocks::{Block, Products, Reduction, Transform};
use hw::circuit::Pipeline;
use hw::sim::Bench;
use hw::target::Target;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::BTreeSet;
use sw::fixed::Model;
use systole::plan::{Plan, Request, plan};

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

fn check(seed: u64, network: impl Fn(u64, usize) -> (Model, Vec<Vec<i32>>)) -> Result<(), TestCaseError> {
    let ((model, frames), request) = (network(seed, 6), request(seed));
    let mut plan = plan(&model, &request)?;
    // Some take the shallowest pipelines, and some deep ones, for which the schedule must size the buffers again.
    if let Some(&(multiplier_cycles, lookup_cycles, adders_per_cycle)) = [(2, 1, 3), (6, 4, 1)].get(seed as usize % 10)
    {
        plan.design.pipeline = Pipeline { multiplier_cycles, lookup_cycles, adders_per_cycle };
        plan.design.size_buffers();
    }
    prop_assert!(plan.multipliers <= request.multipliers.unwrap());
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
    let steady = bench.run(16 + 8 * plan.latency_cycles / plan.cycles_per_frame, &reference)?;
    prop_assert_eq!(steady.fault.map(|fault| fault.to_string()), None);
    let error = steady.cycles_per_frame / plan.cycles_per_frame as f64 - 1.0;
    prop_assert!(error.abs() <= 0.01, "{} cycles, planned {}", steady.cycles_per_frame, plan.cycles_per_frame);
    Ok(())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::with_cases(48) })]

    #[test]
    fn random_circuits_equal_the_reference_at_the_planned_rate(seed: u64) {
        check(seed, random_model)?;
    }

    #[test]
    fn so_do_those_with_several_ports_and_upsampling(seed: u64) {
        check(seed, random_model_with_ports)?;
    }
}

#[test]
fn a_serial_rescaler_keeps_its_rate_behind_a_short_last_beat() {
    check(5272, random_model).unwrap();
}

#[test]
#[ignore = "takes a minute; SYSTOLE_CASES sets the count"]
fn many_more_random_circuits() {
    use rayon::prelude::*;
    let count = std::env::var("SYSTOLE_CASES").map_or(200, |count| count.parse().unwrap());
    let failed = |seed| {
        check(seed, random_model)
            .and_then(|()| check(seed, random_model_with_ports))
            .err()
            .map(|error| format!("seed {seed}: {error}"))
    };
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
        Block::GlobalPool(_) => features.push("global pool"),
        Block::Concat(_) => features.push("concat"),
        Block::Reorder(_) => features.push("reorder"),
        Block::Winner(_) => features.push("winner"),
        _ => {}
    });
    features
}

#[test]
fn the_random_networks_reach_every_kind_of_hardware() {
    let plans = (0..60).map(|seed| plan(&random_model(seed, 3).0, &request(seed)).unwrap());
    let reached: BTreeSet<_> = plans.flat_map(|plan| features(&plan)).collect();
    assert_eq!(reached.len(), 14, "{reached:?}");
}
