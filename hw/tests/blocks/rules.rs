//! A bad parameter is refused in one sentence, with the rule and the value.

use crate::harness::design;
use hw::blocks::{
    Array, Axis, Block, Channelwise, Conv, ConvShape, Gearbox, Products, Reduction, Reorder, Reshape, Stream,
    Transform, Winner,
};
use hw::circuit::{Builder, Range};
use hw::hdl::Circuit;

const AXIS: Axis = Axis { input: 4, outputs: 2, taps: 3, ..Axis::POINT };

fn input() -> Stream {
    Stream { pixels: 16, channels: 6, lanes: 2, range: Range::new(0, 255) }
}

fn conv(edit: impl Fn(&mut Conv)) -> Block {
    let shape = ConvShape { rows: AXIS, columns: AXIS, channels: 6, filters: 4, groups: 1, stacked: false };
    let array = Array { rows: 2, columns: 2, lanes: 2, ..Array::SMALLEST };
    let mut conv = Conv {
        shape,
        weights: vec![1; 216],
        fill: 0,
        transform: Transform::Direct,
        array,
        requantiser: None,
        buffer: 0,
        room: None,
        queue: 0,
    };
    edit(&mut conv);
    Block::Conv(conv)
}

#[test]
fn each_block_names_the_rule_that_is_broken() {
    let pool = Channelwise {
        rows: AXIS,
        columns: AXIS,
        fill: 0,
        reduction: Reduction::Sum,
        ports: 2,
        requantiser: None,
        buffer: 0,
        room: None,
        queue: 0,
    };
    let cases = [
        (conv(|it| it.array.columns = 5), "conv: array: columns must be at most 4, not 5"),
        (conv(|it| it.array.rows = 3), "conv: array: lanes must divide a column's operands, and 2 does not divide 3"),
        (conv(|it| it.array.products = Products::Packed), "conv: array: a packed array must be all DSP blocks"),
        (conv(|it| it.shape.rows.stride = 0), "conv: rows: stride must be at least 1, not 0"),
        (conv(|it| it.shape.filters = 5), "conv: the number of weights must be 270, not 216"),
        (conv(|it| it.fill = -1), "conv: fill must be from 0 to 255, not -1"),
        (Block::Channelwise(pool), "sum_pool: ports must divide the taps, and 2 does not divide 9"),
        (
            Block::Gearbox(Gearbox { lanes: 3 }),
            "gearbox: the narrow side's lanes must divide the wide side's, and 2 does not divide 3",
        ),
        (Block::Reshape(Reshape { channels: 3 }), "reshape: 2 lanes must fill every beat, and do not with 3 channels"),
        (
            Block::Reorder(Reorder { sources: vec![0], channels: 1, buffer: 0, queue: 0 }),
            "reorder: the input's lanes must be 1, not 2",
        ),
        (Block::Winner(Winner), "winner: the input's lanes must be 1, not 2"),
    ];
    assert_eq!(conv(|_| ()).check(&[input()]), Ok(()));
    let wide = conv(|_| ()).check(&[Stream { lanes: 12, ..input() }]).unwrap_err();
    assert_eq!(wide.to_string(), "conv: the pixels in a beat must be 1, not 2");
    for (block, message) in cases {
        assert_eq!(block.check(&[input()]).unwrap_err().to_string(), message);
    }
}

#[test]
#[should_panic(expected = "m_axis: the stream must be Stream { pixels: 4, channels: 4, lanes: 4")]
fn an_edit_that_leaves_a_stream_stale_is_not_elaborated() {
    let mut design = design(&[input()], conv(|_| ()));
    design.layers[0].blocks[0] = conv(|it| it.array.columns = 4);
    design.elaborate();
}

#[test]
#[should_panic(expected = "layer: the parameters give m_axis_tdata 32 bits, so its Bits<16> must become Bits<32>")]
fn a_signal_of_a_stale_width_is_refused() {
    let top = design(&[input()], conv(|_| ())).elaborate();
    Circuit::instance(&top, "layer").get_bits::<16>("m_axis_tdata");
}

#[test]
#[should_panic(expected = "open: nothing drives the net \"forgotten\"")]
fn a_net_that_nothing_drives_is_refused() {
    Circuit::new(&Builder::elaborate(|b| {
        b.module("open", "open", "", || b.output("output", b.wire(Range::BIT).named("forgotten")));
    }));
}
