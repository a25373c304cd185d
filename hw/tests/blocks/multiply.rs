use crate::draw::{config, numbers, range, stream};
use crate::harness::trial;
use hw::blocks::{Block, Factor, Multiply, Stream};
use proptest::prelude::*;

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn two_streams_are_multiplied(left in stream(40, 9), range in range(12), zeros in [-200..200_i64, -200..200], in_dsp in 0..=9_usize, trial in trial()) {
        let block = Multiply { zero: zeros[0], factor: Factor::Input { zero: zeros[1] }, in_dsp: in_dsp.min(left.lanes), queue: 0 };
        trial.run_several(&[left, Stream { range, ..left }], Block::Multiply(block), |frames| {
            frames[0].iter().zip(&frames[1]).map(|(a, b)| (a - zeros[0]) * (b - zeros[1])).collect()
        })?;
    }

    #[test]
    fn only_negative_elements_meet_their_slope(
        input in stream(40, 9), zero in -5..5_i64, (range, slopes) in (range(10), numbers()), one in 1..300_i64, in_dsp in 0..=9_usize, trial in trial(),
    ) {
        let slopes = Vec::from_iter(slopes.within(range).take(input.channels));
        let block = Multiply { zero, factor: Factor::BySign { slopes: slopes.clone(), one }, in_dsp: in_dsp.min(input.lanes), queue: 0 };
        trial.run(input, Block::Multiply(block), |frame| {
            frame.iter().zip(slopes.iter().cycle()).map(|(&code, &slope)| (code - zero) * if code < zero { slope } else { one }).collect()
        })?;
    }
}
