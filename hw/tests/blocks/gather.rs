use crate::draw::{config, divisor, range};
use crate::harness::trial;
use hw::blocks::{Block, Gather, Stream};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

/// Places along an axis of `length`: all of them, a run with a step, each of them several times, or any.
fn places(length: usize) -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![
        Just(Vec::from_iter(0..length)),
        (0..length, 1..=3_usize, 1..=length)
            .prop_map(move |(first, step, most)| (first..length).step_by(step).take(most).collect()),
        (2..=3_usize).prop_map(move |times| (0..times * length).map(|at| at / times).collect()),
        vec(0..length, 1..=8),
    ]
}

/// With `parts`, the channels are cut into so many, which become further rows.
fn gather() -> impl Strategy<Value = (Stream, Gather)> {
    (1..=10_usize, 1..=12_usize, 1..=12_usize, 1..=2_usize, range(12)).prop_flat_map(
        |(height, width, depth, parts, range)| {
            (places(height * parts), places(width), places(depth), divisor(depth)).prop_map(
                move |(rows, columns, channels, lanes)| {
                    let input = Stream { pixels: height * width, channels: parts * depth, lanes, range };
                    let offsets = |places: Vec<usize>, offset: &dyn Fn(usize) -> usize| {
                        places.into_iter().map(|at| offset(at) as u32).collect()
                    };
                    let rows = offsets(rows, &|row| row / parts * width * input.channels + row % parts * depth);
                    let (columns, channels) =
                        (offsets(columns, &|at| at * input.channels), offsets(channels, &|at| at));
                    (input, Gather { rows, columns, channels, lanes: 1, buffer: 0, queue: 0 })
                },
            )
        },
    )
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn each_element_comes_from_the_sum_of_its_offsets((input, gather) in gather(), choice: Index, trial in trial()) {
        let blocks = (1..=gather.channels.len()).map(|lanes| Block::Gather(Gather { lanes, ..gather.clone() }));
        let allowed: Vec<_> = blocks.filter(|block| block.check(&[input]).is_ok()).collect();
        trial.run(input, choice.get(&allowed).clone(), |frame| {
            let pixels = gather.rows.iter().flat_map(|row| gather.columns.iter().map(move |column| row + column));
            pixels.flat_map(|pixel| gather.channels.iter().map(move |channel| frame[(pixel + channel) as usize])).collect()
        })?;
    }
}
