//! The cycle-accurate simulator. It runs the circuit itself, flattened, and checks every layer's stream.
//!
//! Control never depends on pixel values. So one copy of the control serves 32 runs of frames in vector lanes, and
//! threads take further batches of runs. For any other module, [`Circuit`](crate::hdl::Circuit) steps cycle by cycle.

mod batch;
mod expected;
mod harness;
mod machine;
mod monitor;
mod netlist;
mod outcome;
mod pace;
mod waveform;

#[cfg(test)]
mod random;
#[cfg(test)]
mod tests;

pub use fearless_simd::Level;
pub use outcome::{Activity, Fault, FifoPeak, Outcome, Place, Problem};
pub use pace::Timing;

use crate::circuit::Module;
use crate::design::Design;
use batch::{Batch, BatchFrames};
use expected::Expected;
use harness::Harness;
use machine::LANES;
use rayon::prelude::*;
use std::io::Write;
use std::ops::{Range, RangeInclusive};

/// Fewer frames than this are quicker as one stream than in lanes.
const FEWEST_FRAMES_IN_LANES: usize = 16;
/// The frames that follow each other in a lane: enough for a steady rate, and few enough to share among threads.
const RUN_FRAMES: RangeInclusive<usize> = 4..=8;
/// Enough to fill every buffer behind a blocked output.
const STALLED_RUN_FRAMES: RangeInclusive<usize> = 16..=16;
/// What all threads together may hold of the reference's tensors. Large frames take fewer threads, then fewer lanes.
const REFERENCE_BYTES: usize = 384 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the circuit has a combinational loop")]
    CombinationalLoop,
    #[error("the circuit's control depends on its data")]
    ControlReadsData,
    #[error("the circuit has no {0}")]
    Missing(String),
    #[error("the circuit's state takes more than 2 GB to simulate")]
    TooLarge,
    #[error("cannot compile the circuit for this processor: {0}")]
    Native(String),
    #[error("cannot write the waveform: {0}")]
    Waveform(#[from] std::io::Error),
}

/// Gives the codes of one frame: each input, then what each layer must make of them. After those comes the winning
/// index for each output that [gives a class](crate::design::Output::gives_class).
pub type Reference<'a> = &'a (dyn Fn(usize) -> Vec<Vec<i32>> + Sync);

/// Takes what leaves the output ports: a port's index, a frame's, an element's, and the codes from that element on.
/// Frames come in any order, and a long one in pieces.
pub type Sink<'a> = &'a (dyn Fn(usize, usize, usize, &[i32]) + Sync);

/// A test bench. Registers and RAMs power up at random, and 16 cycles of reset come before cycle 0.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub design: &'a Design,
    pub top: &'a Module,
    /// With a seed, each port pauses at random, and each output in turn is blocked until the whole design has backed up.
    pub stalls: Option<u64>,
    /// Video inputs offer each beat when it is due, and holding one back is a fault.
    pub timing: Option<Timing>,
    /// Whether all frames follow each other in one run, on one thread.
    pub single_stream: bool,
    /// The vector instructions to use.
    pub level: Level,
    pub sink: Option<Sink<'a>>,
    /// About the most memory that the reference's tensors take, unless one run needs more.
    pub reference_bytes: usize,
}

impl<'a> Bench<'a> {
    /// Runs `top`, which is `design` elaborated, at full rate.
    pub fn new(design: &'a Design, top: &'a Module) -> Self {
        Self {
            design,
            top,
            stalls: None,
            timing: None,
            single_stream: false,
            level: Level::new(),
            sink: None,
            reference_bytes: REFERENCE_BYTES,
        }
    }

    pub fn with_stalls(self, seed: u64) -> Self {
        Self { stalls: Some(seed), ..self }
    }

    pub fn as_single_stream(self) -> Self {
        Self { single_stream: true, ..self }
    }

    /// Streams at least one frame through the circuit, on rayon's current pool. The threads do not change the outcome.
    pub fn run(&self, frames: usize, reference: Reference<'_>) -> Result<Outcome, Error> {
        let runs_at_once = (self.reference_bytes / Expected::lane_bytes(self.design)).max(1);
        let lanes = runs_at_once.min(LANES);
        let in_lanes = !self.single_stream && frames.min(lanes * RUN_FRAMES.start()) >= FEWEST_FRAMES_IN_LANES;
        let run = if self.stalls.is_some() { STALLED_RUN_FRAMES } else { RUN_FRAMES };
        let even_share = frames.div_ceil(frames.div_ceil(lanes * run.end()).max(1) * lanes);
        let rounds = if in_lanes { even_share.max(*run.start()) } else { frames.max(1) };
        let harness = Harness::new(self.design, self.top, rounds, in_lanes, false)?;
        let size = rounds * lanes.min(harness.program.lanes);
        let run = |&batch: &usize| {
            let share = BatchFrames { frames: batch * size..frames.min((batch + 1) * size), rounds };
            let mut batch = Batch::new(self, &harness, share, reference);
            while batch.advance() {}
            batch.outcome()
        };
        let batches = Vec::from_iter(0..frames.div_ceil(size));
        let outcomes =
            batches.chunks(runs_at_once / lanes).flat_map(|some| some.par_iter().map(run).collect::<Vec<_>>());
        Ok(outcomes.reduce(Outcome::followed_by).unwrap_or_default())
    }

    /// Writes the ports and named nets as a value change dump, for those of `cycles` that one run of the frames takes.
    pub fn waveform(
        &self,
        frames: usize,
        reference: Reference<'_>,
        cycles: Range<u64>,
        mut file: impl Write,
    ) -> Result<(), Error> {
        let harness = Harness::new(self.design, self.top, frames.max(1), false, true)?;
        let batch = Batch::new(self, &harness, BatchFrames { frames: 0..frames, rounds: frames.max(1) }, reference);
        Ok(waveform::write(&harness, batch, cycles, &mut file)?)
    }
}
