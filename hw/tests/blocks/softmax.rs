use crate::draw::{config, stream};
use crate::harness::trial;
use hw::blocks::{Block, Softmax, Stream};
use proptest::collection::vec;
use proptest::prelude::*;

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn each_power_is_divided_by_its_pixels_total(
        input in stream(20, 40), first in 1..100_000_i64, others in vec(0..100_000_i64, 0..70), shift in 0..6_u32, bits in 0..=20_u32, trial in trial(),
    ) {
        let powers = [vec![first], others].concat();
        let block = Softmax { powers: powers.clone(), shift, bits, queue: 0 };
        trial.run(Stream { lanes: 1, ..input }, Block::Softmax(block), |frame| {
            let pixel = |codes: &[i64]| {
                let largest = codes.iter().max().unwrap();
                let power = |code: &i64| powers[(((largest - code) >> shift) as usize).min(powers.len() - 1)];
                let total: i64 = codes.iter().map(power).sum();
                Vec::from_iter(codes.iter().map(|code| (power(code) << bits) / total))
            };
            frame.chunks(input.channels).flat_map(pixel).collect()
        })?;
    }
}
