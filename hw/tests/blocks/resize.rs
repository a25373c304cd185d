use crate::draw::{config, stream};
use crate::harness::trial;
use hw::blocks::{Block, Resize, Stream};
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
}
