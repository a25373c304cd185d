//! The builder brings nets into step, and a block's latency is what its circuit takes.

use crate::harness::design;
use hw::blocks::{Array, Axis, Block, Conv, ConvShape, Stream, Transform};
use hw::circuit::{Builder, Op, Pipeline, Range};
use hw::design::Design;
use hw::hdl::Circuit;
use hw::sim::Bench;

#[test]
fn an_early_operand_waits_in_one_shared_row_of_registers() {
    let module = Builder::elaborate(|b| {
        let outside = b.wire(Range::new(0, 255));
        b.module("triple", "triple", "", || {
            let byte = b.input("byte", outside).at_cycle(0);
            let double = (byte + byte.register("once")).register("double");
            assert_eq!(b.output("triple", double + byte).cycle(), 2);
        });
    });
    let registers = module.nets.iter().filter(|net| matches!(net.op, Op::Register { .. }));
    assert_eq!(Vec::from_iter(registers.map(|net| &net.name[..])), ["once", "byte_d1", "double", "byte_d2"]);
    let mut circuit = Circuit::new(&module);
    let step = |byte| {
        circuit.set("byte", &[byte]);
        circuit.clock();
        circuit.get("triple")[0]
    };
    assert_eq!([1, 10, 100, 0].map(step), [0, 3, 30, 300]);
}

#[test]
fn a_deeper_pipeline_adds_the_cycles_that_the_block_reports() {
    let input = Stream { pixels: 1, channels: 8, lanes: 8, range: Range::new(0, 255) };
    let shape =
        ConvShape { rows: Axis::POINT, columns: Axis::POINT, channels: 8, filters: 2, groups: 1, stacked: false };
    let array = Array { rows: 8, lanes: 8, dsp_rows: 3, ..Array::SMALLEST };
    let (weights, transform) = ((-8..8).collect(), Transform::Direct);
    let block = Block::from(Conv {
        shape,
        weights,
        fill: 0,
        transform,
        array,
        requantiser: None,
        buffer: 8,
        room: None,
        queue: 8,
    });
    let cycles = |(multiplier_cycles, lookup_cycles, adders_per_cycle)| {
        let pipeline = Pipeline { multiplier_cycles, lookup_cycles, adders_per_cycle, extra_registers: false };
        let design = Design { pipeline, ..design(&[input], block.clone()) };
        let outcome = Bench::new(&design, &design.elaborate()).run(1, &|_| vec![vec![1; 8], vec![-36, 28]]).unwrap();
        assert_eq!(outcome.fault, None);
        (block.latency(&[input], pipeline), outcome.latency_cycles as usize)
    };
    let found = [(2, 1, 4), (3, 2, 1), (5, 4, 1)].map(cycles);
    assert!(found.is_sorted_by(|a, b| a.0 < b.0 && b.0 - a.0 == b.1 - a.1), "{found:?}");
}
