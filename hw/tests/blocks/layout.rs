//! The blocks that only move elements, and those that pick a winner.

use crate::draw::{config, numbers, stream, wide_stream};
use crate::harness::trial;
use hw::blocks::{Append, ArgMax, Block, Concat, Fifo, Gearbox, Reorder, Reshape, Stream, Winner};
use hw::circuit::Range;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn a_gearbox_keeps_the_elements(input in wide_stream(70, 24), choice: Index, trial in trial()) {
        let gearboxes = (1..=6 * input.channels).map(|lanes| Block::Gearbox(Gearbox { lanes }));
        let allowed: Vec<_> = gearboxes.filter(|block| block.check(&[input]).is_ok()).collect();
        trial.run(input, choice.get(&allowed).clone(), <[i64]>::to_vec)?;
    }

    #[test]
    fn a_reshape_keeps_the_elements(input in wide_stream(48, 12), choice: Index, trial in trial()) {
        let reshapes = (1..=input.elements()).map(|channels| Block::Reshape(Reshape { channels }));
        let allowed: Vec<_> = reshapes.filter(|block| block.check(&[input]).is_ok()).collect();
        trial.run(input, choice.get(&allowed).clone(), <[i64]>::to_vec)?;
    }

    #[test]
    fn a_fifo_of_any_depth_keeps_the_elements(input in wide_stream(200, 4), power in 0..7_u32, beside in 0..3_usize, trial in trial()) {
        // Depths lie at a power of two, and on either side of it.
        trial.run(input, Block::Fifo(Fifo { depth: (1 << power) + beside - 1 }), <[i64]>::to_vec)?;
    }

    #[test]
    fn a_reorder_picks_any_elements(input in stream(90, 5), output in stream(90, 5), picks in numbers(), trial in trial()) {
        let input = Stream { lanes: 1, ..input };
        let sources = picks.within(Range::below(input.beats())).take(output.pixels * output.channels);
        let block = Reorder { sources: sources.map(|it| it as u32).collect(), channels: output.channels, buffer: 0, queue: 0 };
        trial.run(input, Block::Reorder(block.clone()), |frame| block.sources.iter().map(|&at| frame[at as usize]).collect())?;
    }

    #[test]
    fn a_concat_joins_channels(last in stream(70, 9), beats in vec(1..=4_usize, 1..=3), trial in trial()) {
        let others = beats.iter().map(|beats| Stream { channels: beats * last.lanes, ..last });
        trial.run_several(&Vec::from_iter(others.chain([last])), Block::Concat(Concat), |frames| {
            let shares = |pixel| frames.iter().flat_map(move |all| all.chunks(all.len() / last.pixels).nth(pixel).unwrap());
            (0..last.pixels).flat_map(shares).copied().collect()
        })?;
    }

    #[test]
    fn an_append_takes_a_share_of_each_input_in_turn(pixel in stream(1, 9), shares in vec(1..=20_usize, 2..=4), turns in 1..=5_usize, trial in trial()) {
        let inputs = Vec::from_iter(shares.iter().map(|share| Stream { pixels: share * turns, ..pixel }));
        trial.run_several(&inputs, Block::Append(Append { turns }), |frames| {
            let shares = |turn| frames.iter().flat_map(move |all| all.chunks(all.len() / turns).nth(turn).unwrap());
            (0..turns).flat_map(shares).copied().collect()
        })?;
    }

    #[test]
    fn each_pixel_has_its_own_winner(input in stream(40, 12), last: bool, trial in trial()) {
        trial.run(Stream { lanes: 1, ..input }, Block::ArgMax(ArgMax { last, queue: 0 }), |frame| {
            let winner = |pixel: &[i64]| {
                let mut largest = (0..pixel.len()).filter(|&at| Some(&pixel[at]) == pixel.iter().max());
                if last { largest.next_back() } else { largest.next() }.unwrap() as i64
            };
            frame.chunks(input.channels).map(winner).collect()
        })?;
    }

    #[test]
    fn the_first_of_the_largest_wins(input in stream(8, 40), trial in trial()) {
        trial.run(Stream { lanes: 1, ..input }, Block::Winner(Winner), |frame| {
            vec![frame.iter().position(|code| Some(code) == frame.iter().max()).unwrap() as i64]
        })?;
    }
}
