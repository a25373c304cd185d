//! Runs blocks in the simulator, and the plain loops that several of them are compared with.

use crate::draw::{Numbers, numbers};
use hw::blocks::{Axis, Block, Codes, Job, Pace, Requantiser, Stream};
use hw::design::{Design, Input, Layer, Placement};
use hw::sim::Bench;
use proptest::prelude::*;

const FRAMES: usize = 3;

/// What a test draws besides its block.
#[derive(Clone, Debug)]
pub struct Trial {
    pub codes: Numbers,
    stalls: u64,
    /// Otherwise buffers are as small as they can be, which may cost time and nothing else.
    sized: bool,
}

pub fn trial() -> impl Strategy<Value = Trial> {
    (numbers(), any::<u64>(), any::<bool>()).prop_map(|(codes, stalls, sized)| Trial { codes, stalls, sized })
}

/// A design of one layer, in which each path leads from the input to `block`.
pub fn design(input: Stream, paths: Vec<Vec<Block>>, block: Block) -> Design {
    let inputs = paths.into_iter().map(|blocks| Input { tensor: 0, stream: input, blocks }).collect();
    let layers = vec![Layer { name: "layer".into(), doc: String::new(), inputs, blocks: vec![block] }];
    let placement = Placement { family: None, cells_per_block: 100 };
    Design { name: "test".into(), input, output: input, layers, tail: Vec::new(), placement }
}

impl Trial {
    pub fn run(&self, input: Stream, block: Block, plain: impl Fn(&[i64]) -> Vec<i64>) -> Result<(), TestCaseError> {
        self.run_design(design(input, vec![Vec::new()], block), plain)
    }

    /// Compares the design with `plain`, at full rate and under stalls.
    pub fn run_design(&self, mut design: Design, plain: impl Fn(&[i64]) -> Vec<i64>) -> Result<(), TestCaseError> {
        design.output = design.layers[0].output();
        design.check()?;
        design.fold((), &mut |block, inputs, _| assert_extremes_suffice(&block.pace(inputs)));
        if self.sized || design.layers[0].inputs.len() > 1 {
            design.size_buffers();
        }
        let size = design.input.pixels * design.input.channels;
        let codes: Vec<i64> = self.codes.within(design.input.range).take(FRAMES * size).collect();
        let narrow = |codes: &[i64]| codes.iter().map(|&code| i32::try_from(code).unwrap()).collect::<Vec<_>>();
        let tensors: Vec<_> = codes.chunks(size).map(|frame| vec![narrow(frame), narrow(&plain(frame))]).collect();
        let top = design.elaborate();
        for stalls in [None, Some(self.stalls)] {
            let outcome = Bench { stalls, ..Bench::new(&design, &top) }.run(FRAMES, &|frame| tensors[frame].clone())?;
            prop_assert_eq!(outcome.fault.map(|fault| fault.to_string()), None);
        }
        Ok(())
    }
}

/// The schedule looks only at a block's extreme jobs. No other may beat them in any of the sums that it maximises.
fn assert_extremes_suffice(Pace { jobs, .. }: &Pace) {
    let fields = |at: usize| {
        let Job { needs, keeps, emitted } = jobs.get(at);
        let (before, emits) = (jobs.emitted_before(at), emitted > jobs.emitted_before(at));
        [Some(needs as i64), Some(-keeps), emits.then_some(emitted as i64), emits.then_some(-(before as i64))]
    };
    for field in 0..4 {
        for slope in [-64, -9, -4, -1, 0, 1, 4, 9, 64] {
            let value = |at: usize| fields(at)[field].map(|value| 4 * value + slope * at as i64);
            assert_eq!(jobs.extremes().map(value).max(), (0..jobs.count).map(value).max());
        }
    }
}

/// For each output pixel, the input pixel under each tap, or none in the padding.
pub fn windows(rows: Axis, columns: Axis) -> Vec<Vec<Option<usize>>> {
    let source = |axis: Axis, output: usize, tap: usize| {
        (output * axis.stride + tap * axis.dilation).checked_sub(axis.padding).filter(|&at| at < axis.input)
    };
    let window = |pixel: usize| {
        let under = |tap: usize| {
            let row = source(rows, pixel / columns.outputs, tap / columns.taps)?;
            Some(row * columns.input + source(columns, pixel % columns.outputs, tap % columns.taps)?)
        };
        (0..rows.taps * columns.taps).map(under).collect()
    };
    (0..rows.outputs * columns.outputs).map(window).collect()
}

pub fn requantise(requantiser: Option<&Requantiser>, sum: i64, pixel: usize, channel: usize) -> i64 {
    let Some(it) = requantiser else { return sum };
    let rescale = it.rescales[if it.by_pixel { pixel } else { channel } % it.rescales.len()];
    let scaled = sum * rescale.multiplier + rescale.offset;
    let (mut code, on_edge) = (scaled >> rescale.shift, scaled.rem_euclid(1 << rescale.shift) < rescale.edge);
    if let Some(correction) = it.correction.filter(|correction| correction.on_edge == on_edge) {
        let applies = match correction.codes {
            Codes::All => true,
            Codes::Odd => code % 2 != 0,
            Codes::Even => code % 2 == 0,
            Codes::Below(bound) => code < bound,
            Codes::From(bound) => code >= bound,
        };
        code += i64::from(applies) * if on_edge { -1 } else { 1 };
    }
    let code = code.clamp(it.saturation.low, it.saturation.high);
    it.table.as_ref().map_or(code, |table| table[(code - it.saturation.low) as usize])
}
