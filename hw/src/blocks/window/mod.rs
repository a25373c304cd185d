//! The line buffer, and the sequencer that reads windows out of it.
//!
//! ```text
//!            ┌─────────────┐   port 0
//! stream ───▶│ ring of     │──────────▶ words, with the padding filled in
//!            │ input beats │──────────▶
//!            └──────▲──────┘   port 1
//!     position + program[step][port]
//! ```
//!
//! The window visits each position in turn, and there runs a number of *folds* of `period` cycles each. A fold reads
//! one word on every port in each of its first `reads` cycles. Nothing stalls within a fold: it starts only once its
//! input has arrived and, if it completes an output, once there is room for that.

mod sequencer;
mod whole;

pub use whole::Kernel;

use super::rule::{Invalid, equals, positive, require};
use super::{Job, Jobs, Prices, Stream};
use crate::circuit::Net;
use serde::{Deserialize, Serialize};

/// How a kernel moves along one axis of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub input: usize,
    pub outputs: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the first element.
    pub padding: usize,
    /// For the rows: whether frames are pieces of one signal. The padding then holds the rows of earlier frames, which
    /// are still in the ring, and the fill only where there have been none since reset.
    #[serde(default)]
    pub continuous: bool,
}

impl Axis {
    /// An axis of one element.
    pub const POINT: Self =
        Self { input: 1, outputs: 1, taps: 1, stride: 1, dilation: 1, padding: 0, continuous: false };

    /// Checks the two axes of a window on `input`.
    pub(super) fn check_both(rows: Self, columns: Self, input: Stream) -> Result<(), Invalid> {
        for (name, Self { outputs, taps, stride, dilation, .. }) in [("rows", rows), ("columns", columns)] {
            positive([("outputs", outputs), ("taps", taps), ("stride", stride), ("dilation", dilation)])
                .map_err(|invalid| invalid.within(name))?;
        }
        let is_causal = (rows.outputs - 1) * rows.stride + rows.span() <= rows.padding + rows.input
            && rows.input.is_multiple_of(rows.stride)
            && rows.outputs >= rows.input / rows.stride;
        let rule =
            "only the rows can be continuous, in whole strides, with an output for each and no padding after them";
        require(!columns.continuous && (!rows.continuous || is_causal), rule)?;
        equals("rows.input times columns.input", rows.input * columns.input, input.pixels)
    }

    /// The elements from a window's first to its last.
    pub fn span(self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    /// The axis without the taps at each end that are always padding, and the taps that are left.
    pub(super) fn trimmed(self) -> (Self, std::ops::Range<usize>) {
        let is_read = |&tap: &usize| !self.inside(tap * self.dilation).is_empty();
        let first = (0..self.taps).find(is_read).unwrap_or(0).min(self.padding / self.dilation);
        let end = (0..self.taps).rfind(is_read).unwrap_or(0) + 1;
        (Self { taps: end - first, padding: self.padding - first * self.dilation, ..self }, first..end)
    }

    /// The positions at which the element `offset` into the window is not padding.
    fn inside(self, offset: usize) -> std::ops::Range<usize> {
        let first = |index: usize| index.saturating_sub(offset).div_ceil(self.stride);
        if self.continuous {
            return first(self.padding)..self.settled() + 1;
        }
        first(self.padding).min(self.outputs)..first(self.padding + self.input).min(self.outputs)
    }

    /// For a continuous axis: a position since reset from which no window meets the fill again.
    fn settled(self) -> usize {
        self.padding.div_ceil(self.stride) + self.outputs - self.input / self.stride
    }
}

/// A word's place within the window.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tap {
    pub row: usize,
    pub column: usize,
    /// The beat within the pixel.
    pub word: usize,
}

/// Which folds complete an output.
#[derive(Clone, Copy, Debug)]
pub struct Emission {
    /// The last of every run of this many folds does.
    pub folds: usize,
    /// So does this fold of the run; it is neither the first nor the last.
    pub early: Option<usize>,
    /// But not the run's last at the last position of a row.
    pub short_row: bool,
}

impl Emission {
    pub fn every(folds: usize) -> Self {
        Self { folds, early: None, short_row: false }
    }
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub rows: Axis,
    pub columns: Axis,
    pub words_per_pixel: usize,
    /// For each read, the tap of each port.
    pub program: Vec<Vec<Tap>>,
    pub repeat: Repeat,
    pub folds: usize,
    pub reads: usize,
    pub period: usize,
    pub emission: Emission,
    /// The value of the padding.
    pub fill: i64,
    /// The words that the buffer holds at least.
    pub buffer: usize,
    /// Whether a simulator takes the window's activity for its layer's.
    pub watched: bool,
}

/// Where a position has more reads than its program, each part of the program runs again on later words.
#[derive(Clone, Copy, Debug)]
pub struct Repeat {
    /// The program's equal parts. Each has all its runs before the next.
    pub parts: usize,
    /// The words from one run's taps to the next's.
    pub step: usize,
}

impl Repeat {
    /// The whole program, for each word in turn.
    pub const BY_WORD: Self = Self { parts: 1, step: 1 };
}

pub struct Windows<'b> {
    /// High in the first cycle of each fold, which is cycle 1 of the pipeline.
    pub start: Net<'b>,
    /// High a cycle before `start` where the fold completes an output.
    pub claim: Net<'b>,
    /// The lanes of each port's word.
    pub ports: Vec<Vec<Net<'b>>>,
}

/// The price of one read port: its copy of a ring of `words`, its program of so many reads, and its registers.
pub fn port_price(prices: Prices, words: usize, word_bits: usize, reads: usize) -> f64 {
    let address = words.next_power_of_two().ilog2() as usize;
    let memories = prices.memory(words.next_power_of_two(), word_bits, false) + prices.memory(reads, address + 3, true);
    memories + (address + word_bits + 4) as f64 + prices.flip_flops(2 * address + word_bits)
}

impl Scan {
    fn words(&self) -> usize {
        self.rows.input * self.columns.input * self.words_per_pixel
    }

    fn repeats(&self) -> usize {
        self.folds * self.reads / self.program.len()
    }

    fn offset(&self, tap: Tap) -> i64 {
        ((tap.row * self.columns.input + tap.column) * self.words_per_pixel + tap.word) as i64
    }

    /// The word under the window's corner.
    fn base(&self, row: usize, column: usize) -> i64 {
        self.offset(Tap { row: row * self.rows.stride, column: column * self.columns.stride, word: 0 })
            - self.offset(Tap { row: self.rows.padding, column: self.columns.padding, word: 0 })
    }

    /// How far past the base the input must have arrived. Even a window of pure padding waits for its frame to begin.
    fn span(&self) -> i64 {
        let last = self.program.iter().flatten().map(|&tap| self.offset(tap)).max().unwrap_or(0);
        (last + ((self.repeats() - 1) * self.repeat.step + 1) as i64).max(1 - self.base(0, 0))
    }

    /// The base's move to the next column, row and frame.
    fn moves(&self) -> [i64; 3] {
        let (row, column) = (self.rows.outputs - 1, self.columns.outputs - 1);
        let next_frame = self.words() as i64 + self.base(0, 0);
        [self.base(0, 1) - self.base(0, 0), self.base(1, 0) - self.base(0, column), next_frame - self.base(row, column)]
    }

    /// How far the base can fall back, as it does where padding makes the output larger than the input.
    fn fall_back(&self) -> i64 {
        let [_, row, frame] = self.moves();
        (-frame).max(if self.rows.outputs > 1 { -row } else { 0 }).max(0)
    }

    /// Each position's needs, `parts` times over, with `emitted(job)` output beats complete after each job.
    pub fn jobs(self, parts: usize, emitted: impl Fn(usize) -> usize + 'static) -> Jobs {
        let (span, words, rows, columns) = (self.span(), self.words(), self.rows.outputs, self.columns.outputs);
        // Each row repeats the one before, until windows reach past the frame's end.
        let whole_rows =
            (0..rows).rfind(|&row| self.base(row, columns - 1) + span <= words as i64).map_or(0, |it| it + 1);
        let job = move |job: usize| {
            let keeps = self.base(job / parts / columns, job / parts % columns);
            Job { needs: ((keeps + span) as usize).min(words), keeps, emitted: emitted(job) }
        };
        Jobs::new(rows * columns * parts, columns * parts, job).regular_until(whole_rows * columns * parts)
    }
}
