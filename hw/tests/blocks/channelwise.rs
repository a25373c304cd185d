use crate::draw::{axis, config, divisor, numbers, range, requantiser, stream};
use crate::harness::{requantise, trial, windows};
use hw::blocks::{Block, Channelwise, GlobalPool, Reduction, Stream};
use proptest::option;
use proptest::prelude::*;

fn channelwise() -> impl Strategy<Value = (Stream, Channelwise)> {
    (axis(14), axis(24), stream(1, 7), any::<bool>()).prop_flat_map(|(rows, columns, input, by_pixel)| {
        let (taps, input) = (rows.taps * columns.taps, Stream { pixels: rows.input * columns.input, ..input });
        let count = if by_pixel { rows.outputs * columns.outputs } else { input.channels };
        let requantiser = option::of(requantiser(count, by_pixel, 1));
        let weighted = (1..=taps.min(10), range(8), numbers(), 0..=12_usize, requantiser.clone()).prop_map(
            move |(ports, range, numbers, in_dsp, requantiser)| {
                let weights = numbers.weights(range, input.channels * taps);
                (Reduction::Weighted { weights, in_dsp: in_dsp.min(ports * input.lanes) }, ports, requantiser)
            },
        );
        let kinds = prop_oneof![
            (Just(Reduction::Max), 1..=taps, Just(None)),
            (Just(Reduction::Sum), divisor(taps), requantiser),
            weighted
        ];
        (kinds, input.range.low..=input.range.high).prop_map(move |((reduction, ports, requantiser), fill)| {
            (input, Channelwise { rows, columns, fill, reduction, ports, requantiser, buffer: 0, room: None, queue: 0 })
        })
    })
}

fn reduce(block: &Channelwise, channels: usize, frame: &[i64]) -> Vec<i64> {
    let mut outputs = Vec::new();
    for (pixel, window) in windows(block.rows, block.columns).iter().enumerate() {
        for channel in 0..channels {
            let codes = window.iter().map(|source| source.map_or(block.fill, |at| frame[at * channels + channel]));
            let result = match &block.reduction {
                Reduction::Max => codes.max().unwrap(),
                Reduction::Sum => codes.sum(),
                Reduction::Weighted { weights, .. } => {
                    codes.zip(&weights[channel * window.len()..]).map(|(code, &weight)| code * i64::from(weight)).sum()
                }
            };
            outputs.push(requantise(block.requantiser.as_ref(), result, pixel, channel));
        }
    }
    outputs
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn windows_reduce_each_channel((input, block) in channelwise(), trial in trial()) {
        trial.run(input, Block::Channelwise(block.clone()), |frame| reduce(&block, input.channels, frame))?;
    }

    #[test]
    fn a_global_pool_reduces_the_frame(input in stream(200, 24), maximum: bool, trial in trial()) {
        trial.run(input, Block::GlobalPool(GlobalPool { maximum, queue: 0 }), |frame| {
            let codes = |channel: usize| frame[channel..].iter().copied().step_by(input.channels);
            (0..input.channels).map(|at| if maximum { codes(at).max().unwrap() } else { codes(at).sum() }).collect()
        })?;
    }
}
