use crate::draw::{config, numbers, requantiser, stream};
use crate::harness::{design, requantise, trial};
use crate::layout::picked;
use hw::blocks::{Block, Elementwise, Stream};
use proptest::collection::vec;
use proptest::prelude::*;

fn elementwise() -> impl Strategy<Value = (Stream, Elementwise)> {
    let multiplier = prop_oneof![Just(1), Just(2), Just(40), Just(1 << 24)];
    (stream(80, 9), any::<bool>(), multiplier).prop_flat_map(|(input, by_pixel, multiplier)| {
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
    fn several_inputs_are_added((term, block) in elementwise(), picks in vec(numbers(), 2..=4), trial in trial()) {
        let input = Stream { lanes: 1, ..term };
        let (sources, paths): (Vec<_>, Vec<_>) = picks.iter().map(|picks| picked(input, term, picks)).unzip();
        trial.run_design(design(input, paths, Block::Elementwise(block.clone())), |frame| {
            let sum = |at: usize| sources.iter().map(|sources| frame[sources[at]]).sum();
            let code = |at| requantise(Some(&block.requantiser), sum(at), at / term.channels, at % term.channels);
            (0..frame.len()).map(code).collect()
        })?;
    }
}
