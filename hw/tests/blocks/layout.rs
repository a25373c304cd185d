//! The blocks that only move elements, and the one that picks a winner.

use crate::draw::{Numbers, config, divisor, numbers, range, stream};
use crate::harness::{design, trial};
use hw::blocks::{Block, Reorder, Stream};
use hw::circuit::Range;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

/// Blocks that make a stream like `output` from elements of `input`, which has one lane, and the elements that they take.
pub fn picked(input: Stream, output: Stream, picks: &Numbers) -> (Vec<usize>, Vec<Block>) {
    let sources = picks.within(Range::below(input.beats())).take(output.pixels * output.channels);
    let sources: Vec<_> = sources.map(|source| source as u32).collect();
    let elements = sources.iter().map(|&source| source as usize).collect();
    let reorder = Block::Reorder(Reorder { sources, channels: output.channels, buffer: 0, queue: 0 });
    (elements, vec![reorder, Block::Gearbox { lanes: output.lanes }, Block::Fifo { depth: 0 }])
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn a_gearbox_keeps_the_elements(input in stream(70, 24), choice: Index, trial in trial()) {
        let gearboxes = (1..=input.channels).map(|lanes| Block::Gearbox { lanes });
        let allowed: Vec<_> = gearboxes.filter(|block| block.check(&[input]).is_ok()).collect();
        trial.run(input, choice.get(&allowed).clone(), <[i64]>::to_vec)?;
    }

    #[test]
    fn a_reshape_keeps_the_elements(
        (lanes, beats, part) in (1..=5_usize, 1..=72_usize).prop_flat_map(|(lanes, beats)| (Just(lanes), Just(beats), [divisor(beats), divisor(beats)])),
        range in range(12),
        trial in trial(),
    ) {
        let input = Stream { pixels: beats / part[0], channels: part[0] * lanes, lanes, range };
        trial.run(input, Block::Reshape { channels: part[1] * lanes }, <[i64]>::to_vec)?;
    }

    #[test]
    fn a_fifo_of_any_depth_keeps_the_elements(input in stream(200, 4), power in 0..7_u32, beside in 0..3_usize, trial in trial()) {
        // Depths lie at a power of two, and on either side of it.
        trial.run(input, Block::Fifo { depth: (1 << power) + beside - 1 }, <[i64]>::to_vec)?;
    }

    #[test]
    fn a_reorder_picks_any_elements(input in stream(90, 5), output in stream(90, 5), picks in numbers(), trial in trial()) {
        let input = Stream { lanes: 1, ..input };
        let (sources, mut blocks) = picked(input, output, &picks);
        trial.run(input, blocks.swap_remove(0), |frame| sources.iter().map(|&at| frame[at]).collect())?;
    }

    #[test]
    fn a_concat_joins_channels(last in stream(70, 9), others in vec((1..=4_usize, numbers()), 1..=3), picks in numbers(), trial in trial()) {
        let input = Stream { lanes: 1, ..last };
        let others = others.iter().map(|(beats, picks)| (Stream { channels: beats * last.lanes, ..last }, picks));
        let (sources, paths): (Vec<_>, Vec<_>) = others.chain([(last, &picks)]).map(|(it, picks)| picked(input, it, picks)).unzip();
        trial.run_design(design(input, paths, Block::Concat), |frame| {
            let shares = |pixel| sources.iter().flat_map(move |all| all.chunks(all.len() / last.pixels).nth(pixel).unwrap());
            (0..last.pixels).flat_map(shares).map(|&at| frame[at]).collect()
        })?;
    }

    #[test]
    fn the_first_of_the_largest_wins(input in stream(8, 40), trial in trial()) {
        trial.run(Stream { lanes: 1, ..input }, Block::Winner, |frame| {
            vec![frame.iter().position(|code| Some(code) == frame.iter().max()).unwrap() as i64]
        })?;
    }
}
