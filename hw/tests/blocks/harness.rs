//! Runs blocks in the simulator, and the plain loops that several of them are compared with.

use crate::draw::{Numbers, numbers};
use hw::blocks::{Axis, Block, Codes, Fifo, Goal, Job, Pace, Prices, Requantiser, Stream};
use hw::circuit::{Pipeline, Range};
use hw::design::{Design, Input, Layer, Output, Placement};
use hw::sim::Bench;
use proptest::prelude::*;

const FRAMES: usize = 3;

/// What a test draws besides its block.
#[derive(Clone, Debug)]
pub struct Trial {
    pub codes: Numbers,
    stalls: u64,
    pipeline: Pipeline,
    /// Otherwise buffers are as small as they can be, which may cost time and nothing else.
    sized: bool,
}

pub fn trial() -> impl Strategy<Value = Trial> {
    let pipeline = (2..=5_usize, 1..=4_usize, 1..=3_usize, any::<bool>()).prop_map(
        |(multiplier_cycles, lookup_cycles, adders_per_cycle, extra_registers)| Pipeline {
            multiplier_cycles,
            lookup_cycles,
            adders_per_cycle,
            extra_registers,
        },
    );
    (numbers(), any::<u64>(), pipeline, any::<bool>()).prop_map(|(codes, stalls, pipeline, sized)| Trial {
        codes,
        stalls,
        pipeline,
        sized,
    })
}

/// A design of one layer, with an input port for each of the block's inputs. Several each pass through a FIFO.
pub fn design(streams: &[Stream], block: Block) -> Design {
    design_of_row(streams, vec![block])
}

fn design_of_row(streams: &[Stream], row: Vec<Block>) -> Design {
    let blocks = if streams.len() > 1 { vec![Block::Fifo(Fifo { depth: 0 })] } else { Vec::new() };
    let input = |(tensor, &stream)| Input { tensor, stream, blocks: blocks.clone() };
    let inputs = streams.iter().enumerate().map(input).collect();
    let layer = Layer { name: "layer".into(), doc: String::new(), inputs, blocks: row };
    let outputs = vec![Output { tensor: streams.len(), blocks: Vec::new(), stream: layer.output() }];
    let placement = Placement { family: None, cells_per_block: 100 };
    Design {
        name: "test".into(),
        inputs: streams.to_vec(),
        layers: vec![layer],
        outputs,
        pipeline: Pipeline::USUAL,
        placement,
        interface: Default::default(),
    }
}

impl Trial {
    pub fn run(&self, input: Stream, block: Block, plain: impl Fn(&[i64]) -> Vec<i64>) -> Result<(), TestCaseError> {
        self.run_row(input, vec![block], plain)
    }

    pub fn run_row(
        &self,
        input: Stream,
        row: Vec<Block>,
        plain: impl Fn(&[i64]) -> Vec<i64>,
    ) -> Result<(), TestCaseError> {
        self.run_design(design_of_row(&[input], row), |frames| plain(&frames[0]))
    }

    /// Compares the block with `plain`, which takes a frame of each input, at full rate and under stalls.
    pub fn run_several(
        &self,
        inputs: &[Stream],
        block: Block,
        plain: impl Fn(&[Vec<i64>]) -> Vec<i64>,
    ) -> Result<(), TestCaseError> {
        self.run_design(design(inputs, block), plain)
    }

    fn run_design(&self, design: Design, plain: impl Fn(&[Vec<i64>]) -> Vec<i64>) -> Result<(), TestCaseError> {
        let (inputs, mut design) = (design.inputs.clone(), Design { pipeline: self.pipeline, ..design });
        design.check()?;
        design.fold(drop, &mut |block, inputs, _| assert_extremes_suffice(&block.pace(inputs)));
        assert_candidates_keep_the_rate(&design);
        if self.sized {
            design.size_buffers();
        }
        let trace = |frame: usize| {
            let codes = |(port, input): (usize, &Stream)| {
                let size = input.pixels * input.channels;
                self.codes.within(input.range).skip(frame * size + port).take(size).collect()
            };
            let mut tensors: Vec<Vec<i64>> = inputs.iter().enumerate().map(codes).collect();
            tensors.push(plain(&tensors));
            let narrow = |codes: &Vec<i64>| codes.iter().map(|&code| i32::try_from(code).unwrap()).collect();
            tensors.iter().map(narrow).collect()
        };
        let tensors: Vec<Vec<Vec<i32>>> = (0..FRAMES).map(trace).collect();
        let top = design.elaborate();
        for stalls in [None, Some(self.stalls)] {
            let outcome = Bench { stalls, ..Bench::new(&design, &top) }.run(FRAMES, &|frame| tensors[frame].clone())?;
            prop_assert_eq!(outcome.fault.map(|fault| fault.to_string()), None);
        }
        Ok(())
    }
}

/// Asked for its own rate, a block offers only what can be built and is as fast.
fn assert_candidates_keep_the_rate(design: &Design) {
    let prices = Prices { placement: design.placement, multiplier: 250.0, counts_logic: true, dsp_blocks: usize::MAX };
    let (weights, sums) = (Range::of_width(4, true), Range::of_width(20, true));
    let goal = Goal { cycles: design.cycles_per_frame(), prices, weights, sums, digits: 100 };
    for candidate in design.layers[0].blocks[0].candidates(&design.inputs, goal) {
        let inputs: Vec<_> = design.inputs.iter().map(|&input| Stream { lanes: candidate.lanes, ..input }).collect();
        let mut block = (candidate.build)();
        block.set_dsp_blocks(prices.in_dsp(candidate.multipliers));
        assert_eq!(block.check(&inputs), Ok(()));
        assert!(self::design(&inputs, block).cycles_per_frame() <= goal.cycles);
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
