use crate::draw::{axis, config, divisor, numbers, range, requantiser};
use crate::harness::{requantise, trial, windows};
use hw::blocks::{Array, Axis, Block, Conv, ConvShape, Products, Stream, Transform};
use proptest::prelude::*;
use proptest::sample::{Index, select};

fn shape() -> impl Strategy<Value = ConvShape> {
    let dense = (1..=200_usize, 1..=20_usize).prop_map(|(channels, filters)| ConvShape {
        rows: Axis::POINT,
        columns: Axis::POINT,
        channels,
        filters,
        groups: 1,
        stacked: false,
    });
    let groups = prop_oneof![3 => Just(1), 1 => 2..=3_usize];
    let conv = (axis(12), axis(20), 1..=5_usize, 1..=6_usize, groups).prop_map(
        |(rows, columns, channels, filters, groups)| ConvShape {
            rows,
            columns,
            channels: channels * groups,
            filters: filters * groups,
            groups,
            stacked: false,
        },
    );
    prop_oneof![1 => dense, 4 => conv]
}

/// Any array that the rules allow, however wasteful.
fn array(shape: ConvShape) -> impl Strategy<Value = Array> {
    let (channels, filters) = (shape.channels / shape.groups, shape.filters / shape.groups);
    select(&Products::ALL[..]).prop_flat_map(move |products| {
        let sizes = match shape.groups == 1 || shape.stacked {
            true => (1..=channels.min(9), 1..=filters + usize::from(products != Products::Single)).boxed(),
            false => (divisor(channels), divisor(filters)).boxed(),
        };
        let operands = products.operands();
        (sizes, 1..=5_usize, 1..=5_usize, 0..=12_usize).prop_map(move |((lanes, columns), height, feed, dsp_rows)| {
            // The fewest words that fill whole multipliers.
            let unit = (1..=operands).find(|words| (words * lanes).is_multiple_of(operands)).unwrap();
            let (rows, words) = (height * unit * lanes / operands, feed.min(height) * unit);
            let dsp_rows = if products == Products::Packed { rows } else { dsp_rows.min(rows) };
            Array { rows, columns, lanes, words, products, dsp_rows }
        })
    })
}

fn conv() -> impl Strategy<Value = (Stream, Conv)> {
    shape().prop_flat_map(|shape| (Just(shape), array(shape))).prop_flat_map(|(shape, array)| {
        let bits = if array.products == Products::Packed { 4 } else { 9 };
        let requantiser = proptest::option::of(requantiser(shape.filters, false, 1));
        let may_filter = shape.groups == 1 && shape.columns.taps > 1 && shape.columns.outputs > 1;
        let transform = select(if may_filter { &Transform::ALL[..] } else { &[Transform::Direct] });
        (range(bits), range(bits), numbers(), requantiser, transform).prop_map(
            move |(codes, weights, numbers, requantiser, transform)| {
                let ConvShape { rows, columns, channels, filters, groups, .. } = shape;
                let weights = numbers.weights(weights, filters * rows.taps * columns.taps * channels / groups);
                let fill = numbers.within(codes).next().unwrap();
                let input = Stream { pixels: rows.input * columns.input, channels, lanes: array.lanes, range: codes };
                (input, Conv { shape, weights, fill, transform, array, requantiser, buffer: 0, room: None, queue: 0 })
            },
        )
    })
}

/// A conv with one group, and one of its tilings as a row of blocks.
fn tiled() -> impl Strategy<Value = (Stream, Conv, Vec<Block>)> {
    let shape = (axis(16), axis(12), 1..=4_usize, 1..=4_usize);
    let parts = (shape, range(9), range(9), numbers(), any::<Index>()).prop_flat_map(|parts @ ((.., filters), ..)| {
        (Just(parts), proptest::option::of(requantiser(filters, false, 1)))
    });
    let tiled =
        parts.prop_filter_map("no tiling saves products", |((shape, codes, weights, numbers, which), requantiser)| {
            let (rows, columns, channels, filters) = shape;
            let shape = ConvShape { rows, columns, channels, filters, groups: 1, stacked: false };
            let (weights, fill) = (
                numbers.weights(weights, filters * rows.taps * columns.taps * channels),
                numbers.within(codes).next()?,
            );
            let (transform, array) = (Transform::Direct, Array::SMALLEST);
            let conv = Conv { shape, weights, fill, transform, array, requantiser, buffer: 0, room: None, queue: 0 };
            let tilings = conv.tilings(codes);
            (!tilings.is_empty()).then(|| (codes, conv, which.get(&tilings).clone()))
        });
    let sized = tiled.prop_flat_map(|parts| {
        let array = array(parts.2.conv.shape).prop_filter("too wide to pack", |it| it.products != Products::Packed);
        (Just(parts), array, any::<[usize; 2]>())
    });
    sized.prop_map(|((codes, conv, tiled), array, ports)| {
        let ConvShape { rows, columns, channels, .. } = conv.shape;
        let input = Stream { pixels: rows.input * columns.input, channels, lanes: array.lanes, range: codes };
        let mut row = [tiled.before, vec![Conv { array, ..tiled.conv }.into()], tiled.after].concat();
        for (place, block) in row.iter_mut().enumerate() {
            if let Block::Combine(combine) = block {
                combine.ports = 1 + ports[place.min(1)] % combine.sums.iter().map(Vec::len).max().unwrap();
            }
        }
        (input, conv, row)
    })
}

fn convolve(conv: &Conv, frame: &[i64]) -> Vec<i64> {
    let ConvShape { rows, columns, channels, filters, groups, .. } = conv.shape;
    let (depth, mut outputs) = (channels / groups, Vec::new());
    for (pixel, window) in windows(rows, columns).iter().enumerate() {
        for (filter, weights) in conv.weights.chunks(window.len() * depth).enumerate() {
            let first = filter / (filters / groups) * depth;
            let code = |at: usize| window[at / depth].map_or(conv.fill, |it| frame[it * channels + first + at % depth]);
            let sum = weights.iter().enumerate().map(|(at, &weight)| i64::from(weight) * code(at)).sum();
            outputs.push(requantise(conv.requantiser.as_ref(), sum, pixel, filter));
        }
    }
    outputs
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn any_array_convolves((input, conv) in conv(), trial in trial()) {
        trial.run(input, Block::Conv(conv.clone()), |frame| convolve(&conv, frame))?;
    }

    #[test]
    fn any_tiling_convolves((input, conv, row) in tiled(), trial in trial()) {
        trial.run_row(input, row, |frame| convolve(&conv, frame))?;
    }

    #[test]
    fn taps_that_meet_only_zeros_are_left_out((input, conv) in conv(), numbers in numbers()) {
        let (conv, frame) = (Conv { fill: 0, ..conv }, Vec::from_iter(numbers.within(input.range).take(input.elements())));
        let trimmed = conv.clone().trimmed();
        prop_assert_eq!(convolve(&trimmed, &frame), convolve(&conv, &frame));
        let ConvShape { rows, columns, .. } = trimmed.shape;
        let is_read = |row: usize| windows(rows, Axis::POINT).iter().any(|window| window[row].is_some());
        prop_assert!(rows.taps == 1 || is_read(rows.taps - 1), "{rows:?} {columns:?}");
    }
}
