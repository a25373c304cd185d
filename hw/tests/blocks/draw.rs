//! Strategies for what several blocks take. Each shrinks towards the smallest and plainest.

use hw::blocks::{Axis, Codes, Correction, Requantiser, Rescale, Stream};
use hw::circuit::Range;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// `SYSTOLE_CASES` sets another count.
pub fn config(cases: u32) -> Config {
    let cases = std::env::var("SYSTOLE_CASES").map_or(cases, |count| count.parse().unwrap());
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..Config::with_cases(cases)
    }
}

/// As many numbers as are wanted, in any range. They are often at its ends, where sums overflow.
#[derive(Clone, Debug)]
pub struct Numbers(Vec<u16>);

impl Numbers {
    pub fn within(&self, Range { low, high }: Range) -> impl Iterator<Item = i64> {
        self.0.iter().cycle().map(move |&share| low + ((i64::from(share) * (high - low + 1)) >> 16))
    }

    pub fn weights(&self, range: Range, count: usize) -> Vec<i16> {
        self.within(range).take(count).map(|weight| weight as i16).collect()
    }
}

pub fn numbers() -> impl Strategy<Value = Numbers> + Clone {
    vec(prop_oneof![1 => Just(0), 1 => Just(u16::MAX), 4 => any::<u16>()], 1..100).prop_map(Numbers)
}

/// Of up to `bits`, signed or not, and not always filling them.
pub fn range(bits: u32) -> impl Strategy<Value = Range> + Clone {
    (1..=bits, any::<bool>(), any::<bool>()).prop_map(|(bits, signed, narrow)| {
        let all = Range::of_width(bits, signed);
        if narrow && bits > 1 { Range::new(all.low + 1, all.high) } else { all }
    })
}

pub fn divisor(of: usize) -> impl Strategy<Value = usize> + Clone {
    select(Vec::from_iter((1..=of).filter(|&part| of.is_multiple_of(part))))
}

pub fn stream(pixels: usize, channels: usize) -> impl Strategy<Value = Stream> + Clone {
    (1..=pixels, 1..=channels, range(12)).prop_flat_map(|(pixels, channels, range)| {
        (1..=channels).prop_map(move |lanes| Stream { pixels, channels, lanes, range })
    })
}

/// As [`stream`], or with up to four pixels in a beat.
pub fn wide_stream(pixels: usize, channels: usize) -> impl Strategy<Value = Stream> + Clone {
    let widen = |(it, count): (Stream, usize)| Stream { pixels: it.pixels * count, lanes: it.channels * count, ..it };
    prop_oneof![2 => stream(pixels, channels), 1 => (stream(pixels / 4, channels), 2..=4_usize).prop_map(widen)]
}

/// The padding may be wider than the window, and the window than the input.
pub fn axis(most: usize) -> impl Strategy<Value = Axis> + Clone {
    (1..=most, 1..=7_usize, 1..=4_usize, 1..=3_usize, [0..=4_usize, 0..=4]).prop_map(
        |(input, taps, stride, dilation, [padding, after])| {
            let outputs = (padding + input + after).saturating_sub((taps - 1) * dilation + 1) / stride + 1;
            Axis { input, outputs, taps, stride, dilation, padding, continuous: false }
        },
    )
}

/// For `count` channels or pixels, with multipliers up to `multiplier`.
pub fn requantiser(count: usize, by_pixel: bool, multiplier: i64) -> impl Strategy<Value = Requantiser> + Clone {
    let rescale = (1..=multiplier, -5000..5000_i64, 0..14_u32, 1..4_i64)
        .prop_map(|(multiplier, offset, shift, edge)| Rescale { multiplier, offset, shift, edge });
    let bound = || -20..20_i64;
    let codes = prop_oneof![
        Just(Codes::All),
        Just(Codes::Odd),
        Just(Codes::Even),
        bound().prop_map(Codes::Below),
        bound().prop_map(Codes::From)
    ];
    let correction =
        proptest::option::of((any::<bool>(), codes).prop_map(|(on_edge, codes)| Correction { on_edge, codes }));
    let rescales = prop_oneof![vec(rescale.clone(), 1), vec(rescale, count)];
    (rescales, correction, range(9), proptest::option::weighted(0.25, (range(8), numbers()))).prop_map(
        move |(rescales, correction, saturation, table)| {
            let length = (saturation.high - saturation.low + 1) as usize;
            let output = table.as_ref().map_or(saturation, |(output, _)| *output);
            let table = table.map(|(_, entries)| entries.within(output).take(length).collect());
            Requantiser { rescales, room: None, by_pixel, correction, saturation, table, output }
        },
    )
}
