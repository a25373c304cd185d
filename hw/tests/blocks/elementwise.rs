use crate::draw::{config, requantiser, wide_stream};
use crate::harness::{requantise, trial};
use hw::blocks::{Block, Elementwise, Stream};
use proptest::prelude::*;

fn elementwise() -> impl Strategy<Value = (Stream, Elementwise)> {
    let multiplier = prop_oneof![Just(1), Just(2), Just(40), Just(1 << 24)];
    (wide_stream(80, 9), any::<bool>(), multiplier).prop_flat_map(|(input, by_pixel, multiplier)| {
        let requantiser = requantiser(if by_pixel { input.pixels } else { input.channels }, by_pixel, multiplier);
        (requantiser, any::<bool>()).prop_map(move |(mut requantiser, serial)| {
            // Without this, large multipliers would saturate every code.
            requantiser.rescales.iter_mut().for_each(|rescale| rescale.shift += multiplier.ilog2());
            (input, Elementwise { requantiser, serial, queue: 0 })
        })
    })
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn one_input_is_requantised((input, block) in elementwise(), trial in trial()) {
        trial.run(input, Block::Elementwise(block.clone()), |frame| {
            let code = |at| requantise(Some(&block.requantiser), frame[at], at / input.channels, at % input.channels);
            (0..frame.len()).map(code).collect()
        })?;
    }

    #[test]
    fn several_inputs_are_added((term, block) in elementwise(), count in 2..=4_usize, trial in trial()) {
        trial.run_several(&vec![term; count], Block::Elementwise(block.clone()), |frames| {
            let sum = |at: usize| frames.iter().map(|frame| frame[at]).sum();
            let code = |at| requantise(Some(&block.requantiser), sum(at), at / term.channels, at % term.channels);
            (0..frames[0].len()).map(code).collect()
        })?;
    }
}
