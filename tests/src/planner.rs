//! What the planner promises for each kind of request.

use crate::networks::stack;
use hw::blocks::Block;
use hw::target::{TARGETS, Target};
use sw::fixed::Model;
use sw::graph::Shape;
use systole::plan::{Request, plan};

fn small(bits: u32) -> Model {
    stack(Shape::new(28, 28, 1), &[(3, 8), (3, 8), (3, 16), (3, 16)], 8, bits)
}

fn full() -> Model {
    stack(Shape::new(28, 28, 1), &[(5, 32), (5, 32), (3, 64), (3, 64)], 8, 8)
}

fn budget(multipliers: usize) -> Request {
    Request { multipliers: Some(multipliers), ..Request::default() }
}

fn target(name: &str) -> Request {
    Request { target: Target::named(name), ..Request::default() }
}

#[test]
fn the_reference_networks_take_under_a_third_of_the_best_folding() {
    for (model, multipliers, cycles) in [(small(8), 28, 14_112), (full(), 156, 56_448)] {
        let plan = plan(&model, &budget(multipliers)).unwrap();
        assert!(plan.cycles_per_frame <= cycles && plan.multipliers <= multipliers, "{:?}", plan.layers);
        assert!(plan.resources.logic_cells <= 2000 + 250 * multipliers, "{:?}", plan.resources);
    }
}

#[test]
fn more_multipliers_are_never_slower_and_reach_a_pixel_a_clock() {
    let cycles = [5, 6, 13, 28, 64, 156, 2000].map(|it| plan(&small(8), &budget(it)).unwrap().cycles_per_frame);
    assert!(cycles.is_sorted_by(|a, b| a >= b), "{cycles:?}");
    assert_eq!(cycles[6], 28 * 28);
}

#[test]
fn a_frame_rate_gets_a_smaller_design_that_reaches_it() {
    let wanted = |rate| plan(&small(8), &Request { frames_per_second: Some(rate), ..target("ecp5-25k") }).unwrap();
    let (slow, fast) = (wanted(1000.0), wanted(8000.0));
    assert!(slow.frames_per_second() >= 1000.0 && fast.frames_per_second() >= 8000.0);
    assert!(slow.multipliers < fast.multipliers && slow.resources.logic_cells < fast.resources.logic_cells);
}

#[test]
fn a_design_stays_within_its_share_of_each_target() {
    for &target in &TARGETS[..3] {
        let request = Request { target: Some(target), max_utilisation: Some(0.4), ..Request::default() };
        let used = plan(&small(8), &request).unwrap().resources;
        for ((name, used), (_, capacity)) in used.by_name().into_iter().zip(target.capacity.by_name()) {
            assert!(used * 10 <= capacity * 4, "{used} {name} on {}", target.name);
        }
    }
}

#[test]
fn a_layer_keeps_to_its_own_multipliers() {
    let request = Request { layer_multipliers: [("conv1".into(), 2)].into(), ..budget(64) };
    let plan = plan(&small(8), &request).unwrap();
    assert_eq!((plan.layers[1].multipliers, plan.layers[1].cycles), (2, plan.cycles_per_frame));
}

#[test]
fn narrow_operands_share_a_multiplier_or_need_no_dsp_block() {
    let four_bits = plan(&stack(Shape::new(28, 28, 1), &[(1, 32), (1, 32)], 8, 4), &budget(28)).unwrap();
    let Block::Conv(conv) = &four_bits.design.layers[1].blocks[0] else { panic!() };
    assert_eq!(conv.array.products.operands(), 4);
    assert_eq!(plan(&small(2), &budget(28)).unwrap().resources.dsp_blocks, 0);
}

#[test]
fn a_slower_clock_takes_fewer_registers_and_less_latency() {
    let layer_multipliers = [("conv1".into(), 4)].into();
    let request = Request { layer_multipliers, ..target("ecp5-25k") };
    let at = |mhz| plan(&small(8), &Request { clock_mhz: mhz, ..request.clone() }).unwrap();
    let plans = [Some(25.0), Some(110.0), None].map(at);
    for plan in &plans {
        assert!(plan.fmax_mhz >= Some(plan.clock_mhz) && plan.cycles_per_frame == plans[0].cycles_per_frame);
    }
    assert!(plans.is_sorted_by(|a, b| a.resources.flip_flops < b.resources.flip_flops && a.fmax_mhz <= b.fmax_mhz));
    assert!(plans[0].fmax_mhz < plans[2].fmax_mhz);
    assert!(plans.is_sorted_by(|a, b| a.latency_cycles < b.latency_cycles));
    assert_eq!(Some(plans[2].clock_mhz), plans[2].fmax_mhz);
}

#[test]
fn a_rate_gets_a_higher_clock_than_usual_only_if_it_needs_one() {
    let wanted = |rate| plan(&small(8), &Request { frames_per_second: Some(rate), ..target("ecp5-25k") }).unwrap();
    let (easy, hard) = (wanted(5000.0), wanted(29_000.0));
    assert!(easy.clock_mhz == 100.0 && hard.clock_mhz > 100.0 && hard.frames_per_second() >= 29_000.0);
}

/// The word after `start` in the refusal of a request.
fn advised(model: &Model, request: &Request, start: &str) -> String {
    let message = plan(model, request).unwrap_err().to_string();
    let (_, rest) = message.split_once(start).unwrap_or_else(|| panic!("{message}"));
    rest.split([' ', ';']).next().unwrap().into()
}

#[test]
fn the_advice_in_a_refusal_is_enough() {
    plan(&full(), &target(&advised(&full(), &target("ice40-up5k"), "It fits "))).unwrap();
    let request = Request { frames_per_second: Some(2e4), ..budget(28) };
    plan(&small(8), &Request { multipliers: advised(&small(8), &request, "With no cap, ").parse().ok(), ..request })
        .unwrap();
    let request = Request { frames_per_second: Some(2e4), clock_mhz: Some(50.0), ..target("ecp5-25k") };
    plan(&small(8), &Request { clock_mhz: advised(&small(8), &request, "A clock of ").parse().ok(), ..request })
        .unwrap();
    let request = Request { frames_per_second: Some(8e4), ..target("ecp5-25k") };
    plan(&small(8), &Request { target: Target::named(&advised(&small(8), &request, "At that clock, ")), ..request })
        .unwrap();
    let request = Request { clock_mhz: Some(400.0), ..target("ecp5-25k") };
    plan(&small(8), &Request { clock_mhz: advised(&small(8), &request, "runs at about ").parse().ok(), ..request })
        .unwrap();
}

#[test]
fn refusals_name_the_cause_and_what_would_help() {
    let refusal = |model: &Model, request: Request| plan(model, &request).unwrap_err().to_string();
    assert_eq!(
        refusal(&small(8), budget(4)),
        "4 multipliers are too few: each of the 5 layers with weights needs its own; give at least 5"
    );
    let message = refusal(&full(), target("ice40-up5k"));
    assert!(message.contains("block RAMs, and ice40-up5k has room for 30; conv3 takes most"), "{message}");
    let message = refusal(&small(8), Request { frames_per_second: Some(2e4), ..budget(28) });
    assert!(message.starts_with("20000 frames/s is out of reach at 100 MHz: the fastest design on 28"), "{message}");
    let message = refusal(
        &stack(Shape::new(8, 8, 1), &[(3, 4)], 4, 8),
        Request { clock_mhz: Some(90.0), ..target("ice40-up5k") },
    );
    assert!(
        message.starts_with("90 MHz is out of reach on ice40-up5k") && message.contains("MHz, held back by "),
        "{message}"
    );
    let unknown = Request { layer_multipliers: [("nowhere".into(), 2)].into(), ..budget(64) };
    assert_eq!(refusal(&small(8), unknown), "there is no layer `nowhere` to give multipliers to");
}
