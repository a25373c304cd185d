use crate::draw::{axis, config, numbers, range, requantiser};
use crate::harness::{requantise, trial, windows};
use hw::blocks::{AdderGraph, Axis, Block, ConvShape, Outlet, Stream, WideMaxPool, dot_range};
use hw::circuit::Range;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

/// A kernel, and the pixels in a beat. Several lie along a row, or along a frame of one column.
fn kernel() -> impl Strategy<Value = (Axis, Axis, usize)> {
    let pointwise = |input| Axis { input, outputs: input, ..Axis::POINT };
    let small = |most| axis(most).prop_filter("a small kernel", |it| it.taps <= 4);
    let widened =
        |(it, pixels): (Axis, usize)| (Axis { input: it.input * pixels, outputs: it.outputs * pixels, ..it }, pixels);
    let along = (prop_oneof![3 => small(6), 1 => (1..=4_usize).prop_map(pointwise)], select(vec![1, 1, 1, 2, 3, 4]))
        .prop_map(widened);
    prop_oneof![
        3 => (small(7), along.clone()).prop_map(|(rows, (columns, pixels))| (rows, columns, pixels)),
        1 => along.prop_map(|(rows, pixels)| (rows, Axis::POINT, pixels)),
        2 => (1..=3_usize, 1..=2_usize).prop_map(move |(rows, pixels)| (pointwise(rows), pointwise(pixels), pixels)),
    ]
}

fn graph() -> impl Strategy<Value = (Stream, AdderGraph)> {
    let sizes = (1..=9_usize, 1..=9_usize, select(vec![1, 1, 2, 3]));
    (kernel(), sizes, range(10), range(12), numbers()).prop_flat_map(
        |((rows, columns, pixels), sizes, codes, widths, numbers)| {
            let (own, groups) = (sizes.0, sizes.2);
            let (channels, filters, each) = (own * groups, sizes.1 * groups, own * rows.taps * columns.taps);
            let input = Stream { pixels: rows.input * columns.input, channels, lanes: pixels * channels, range: codes };
            let (shape, weights) = (
                ConvShape { rows, columns, channels, filters, groups, stacked: false },
                numbers.weights(widths, filters * each),
            );
            let sums = dot_range(vec![widths.high.max(-widths.low); each], Range::new(-1024, 1024));
            let requantiser = option::weighted(
                0.8,
                select(vec![1, 1, 2, 3000]).prop_flat_map(move |most| requantiser(filters, false, most)),
            );
            let outlet = select(vec![Outlet::Fifo, Outlet::Register, Outlet::Wire]);
            (1..=codes.bits() as usize, codes.low..=codes.high, requantiser, outlet).prop_map(
                move |(digit, fill, requantiser, outlet)| {
                    let steps = (codes.bits() as usize).div_ceil(digit);
                    let mut graph = AdderGraph {
                        shape,
                        weights: weights.clone(),
                        fill,
                        steps,
                        requantiser,
                        sums,
                        outlet,
                        buffer: 0,
                        queue: 0,
                    };
                    if graph.has_line_buffer() {
                        graph.outlet = Outlet::Fifo;
                    }
                    (input, graph)
                },
            )
        },
    )
}

fn convolve(graph: &AdderGraph, frame: &[i64]) -> Vec<i64> {
    let ConvShape { rows, columns, channels, filters, groups, .. } = graph.shape;
    let (own, mut outputs) = (channels / groups, Vec::new());
    for window in windows(rows, columns) {
        for (filter, weights) in graph.weights.chunks(window.len() * own).enumerate() {
            let first = filter / (filters / groups) * own;
            let code =
                |at: usize| window[at / own].map_or(graph.fill, |pixel| frame[pixel * channels + first + at % own]);
            let sum = weights.iter().enumerate().map(|(at, &weight)| code(at) * i64::from(weight)).sum();
            outputs.push(requantise(graph.requantiser.as_ref(), sum, 0, filter));
        }
    }
    outputs
}

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn a_graph_of_adders_convolves((input, graph) in graph(), trial in trial()) {
        trial.run(input, Block::AdderGraph(graph.clone()), |frame| convolve(&graph, frame))?;
    }

    #[test]
    fn a_graph_takes_the_widest_weights_and_inputs(
        (inputs, filters) in (1..=3_usize, 1..=6_usize),
        (signed, steps) in (any::<bool>(), select(vec![1, 2, 3, 6, 8, 16])),
        weights in proptest::collection::vec(select(vec![i16::MIN, i16::MAX, -21_845, 21_845, 1, -1, 0]), 18),
        trial in trial(),
    ) {
        let input = Stream { pixels: 1, channels: inputs, lanes: inputs, range: Range::of_width(16, signed) };
        let shape = ConvShape { rows: Axis::POINT, columns: Axis::POINT, channels: inputs, filters, groups: 1, stacked: false };
        let rescales = vec![hw::blocks::Rescale { multiplier: 1, offset: 0, shift: 4, edge: 1 }];
        let output = Range::of_width(31, true);
        let requantiser = Some(hw::blocks::Requantiser { rescales, by_pixel: false, correction: None, saturation: output, table: None, room: None, output });
        let weights = weights[..inputs * filters].to_vec();
        let graph = AdderGraph { shape, weights, fill: 0, steps, requantiser, sums: output, outlet: Outlet::Wire, buffer: 0, queue: 0 };
        trial.run(input, Block::AdderGraph(graph.clone()), |frame| convolve(&graph, frame))?;
    }

    #[test]
    fn a_max_pool_takes_several_pixels((rows, columns, pixels) in kernel(), channels in 1..=4_usize, range in range(9), trial in trial()) {
        let input = Stream { pixels: rows.input * columns.input, channels, lanes: pixels * channels, range };
        let pool = WideMaxPool { rows, columns, fill: range.low, buffer: 0, queue: 0 };
        trial.run(input, Block::WideMaxPool(pool), |frame| {
            let largest = |window: &[Option<usize>], channel: usize| {
                window.iter().map(|it| it.map_or(range.low, |pixel| frame[pixel * channels + channel])).max().unwrap()
            };
            windows(rows, columns).iter().flat_map(|window| (0..channels).map(move |at| largest(window, at))).collect()
        })?;
    }
}
