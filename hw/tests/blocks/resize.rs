use crate::draw::{config, numbers, stream};
use crate::harness::trial;
use hw::blocks::{Block, Interpolate, Resize, Stream};
use hw::circuit::Range;
use proptest::prelude::*;

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn each_pixel_is_repeated(row in stream(24, 9), height in 1..=9_usize, rows in 1..=4_usize, columns in 1..=5_usize, trial in trial()) {
        let (width, channels) = (row.pixels, row.channels);
        let block = Resize { rows, columns, width, buffer: 0, queue: 0 };
        trial.run(Stream { pixels: height * width, ..row }, Block::Resize(block), |frame| {
            let source = |pixel: usize| pixel / (width * columns) / rows * width + pixel % (width * columns) / columns;
            let pixels = (0..height * rows * width * columns).map(source);
            pixels.flat_map(|pixel| &frame[pixel * channels..][..channels]).copied().collect()
        })?;
    }

    #[test]
    fn each_output_lies_between_two_inputs(
        row in stream(12, 9), height in 2..=9_usize, down: bool, length in 1..=20_usize, sorted: bool,
        bits in 0..=10_u32, (places, shares) in (numbers(), numbers()), in_dsp in 0..=9_usize, trial in trial(),
    ) {
        let (width, channels) = (row.pixels + 1, row.channels);
        let mut firsts = Vec::from_iter(places.within(Range::below(if down { height } else { width } - 1)).take(length).map(|it| it as u32));
        if sorted {
            firsts.sort_unstable();
        }
        let weights = shares.within(Range::new(0, 1 << bits)).take(length).map(|it| it as u32).collect();
        let block = Interpolate { down, width, firsts, weights, bits, in_dsp: in_dsp.min(row.lanes), buffer: 0, queue: 0 };
        trial.run(Stream { pixels: height * width, ..row }, Block::Interpolate(block.clone()), |frame| {
            let (rows, columns, next) = if down { (length, width, width) } else { (height, length, 1) };
            let element = |at: usize| {
                let (row, column) = (at / channels / columns, at / channels % columns);
                let position = if down { row } else { column };
                let (first, weight) = (block.firsts[position] as usize, i64::from(block.weights[position]));
                let pixel = if down { first * width + column } else { row * width + first };
                let [a, b] = [pixel, pixel + next].map(|pixel| frame[pixel * channels + at % channels]);
                a * ((1 << bits) - weight) + b * weight
            };
            (0..rows * columns * channels).map(element).collect()
        })?;
    }
}
