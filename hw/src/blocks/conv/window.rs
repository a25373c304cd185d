//! How a convolution reads its line buffer: the program of reads for its folds, and the jobs that those make.

use super::folding::Word;
use super::{Folding, Transform};
use crate::blocks::window::{Emission, Repeat, Scan, Tap, port_price};
use crate::blocks::{Axis, Pace, Prices};

impl Folding {
    /// The fewest cycles from one claim of room for output to the next.
    pub fn claim_spacing(&self) -> usize {
        self.period()
            * match self.transform {
                Transform::Direct => self.folds(),
                Transform::MinimalRows => self.phase(3).len(),
            }
    }

    /// The price of the line buffer's ports, for codes of so many bits.
    pub fn window_price(&self, prices: Prices, bits: usize) -> f64 {
        let (shape, array) = (self.shape, self.array);
        let (words, folds) = if shape.is_dense() {
            (3 * self.words_per_fold(), 1)
        } else if shape.stacked {
            let places = shape.columns.span() + 2 * self.columns().stride;
            (places * shape.stack() * self.words_per_group(), self.folds())
        } else {
            let pixels = (shape.rows.span() - 1) * shape.columns.input + shape.columns.taps + 4;
            (pixels * shape.channels / array.lanes, self.folds())
        };
        (array.words * self.transform.reads()) as f64
            * port_price(prices, words + 8, array.lanes * bits, array.elements() * folds)
    }

    pub fn scan(&self, fill: i64, buffer: usize) -> Scan {
        let (reads, words_per_fold) = (self.array.elements(), self.words_per_fold());
        // A place beyond a fold's words meets weights of zero, and may read any word that has arrived.
        let program = |taps: Vec<Vec<Tap>>, spare: Vec<Tap>| -> Vec<Vec<Tap>> {
            let word = |word: usize| taps.get(word).or(taps.last()).unwrap_or(&spare).iter().copied();
            (0..reads).map(|read| (read * self.array.words..).take(self.array.words).flat_map(word).collect()).collect()
        };
        let stacked_rows = self.shape.stack() / self.shape.output_stack();
        let group_words = stacked_rows * self.words_per_group();
        let mut scan = Scan {
            rows: Axis { taps: self.shape.rows.taps / stacked_rows, ..self.shape.rows },
            columns: self.columns(),
            words_per_pixel: group_words * self.shape.groups,
            program: Vec::new(),
            repeat: Repeat { parts: 1, step: group_words },
            folds: self.folds() * self.shape.groups,
            reads,
            period: self.period(),
            emission: Emission::every(self.folds()),
            fill,
            buffer,
            watched: true,
        };
        // A dense layer needs only the words of the next fold, and so holds no frame.
        if self.shape.is_dense() {
            let columns =
                Axis { input: scan.words_per_pixel, outputs: self.folds(), stride: words_per_fold, ..Axis::POINT };
            let taps = (0..words_per_fold).map(|column| vec![Tap { column, ..Tap::default() }]).collect();
            return Scan { columns, words_per_pixel: 1, program: program(taps, Vec::new()), folds: 1, ..scan };
        }
        let sides = self.transform.reads();
        for (_, words) in self.fold_words() {
            let taps = |word: &Word| {
                let row = word.row / stacked_rows * self.shape.rows.dilation;
                let beat = word.row % stacked_rows * self.words_per_group() + word.word;
                word.term.columns[..sides].iter().map(|&column| Tap { row, column, word: beat }).collect()
            };
            scan.program.extend(program(words.iter().map(taps).collect(), vec![Tap::default(); sides]));
        }
        if self.transform == Transform::MinimalRows {
            scan.emission.early = Some(self.phase(2).end - 1);
            scan.emission.short_row = !self.shape.columns.outputs.is_multiple_of(2);
        }
        scan
    }

    pub fn pace(&self) -> Pace {
        let (scan, period, folds, beats) = (self.scan(0, 0), self.period(), self.folds(), self.beats());
        if self.shape.is_dense() {
            let jobs = scan.jobs(1, move |fold| (fold + 1) / folds * beats);
            return Pace {
                cycles_per_job: period,
                claim_lead: period,
                last_step: beats - 1,
                ..Pace::single_cycle(jobs)
            };
        }
        let (positions, outputs) = (scan.columns.outputs, self.shape.columns.outputs);
        let (jobs, lead_folds) = if self.transform == Transform::MinimalRows {
            let pixels = move |job: usize| job / positions * outputs + (2 * (job % positions + 1)).min(outputs);
            let is_even = outputs.is_multiple_of(2);
            let emitted = move |job: usize| beats * if is_even { 2 * (job + 1) } else { pixels(job) };
            (scan.jobs(self.shape.groups, emitted), self.phase(3).len() + 1)
        } else {
            (scan.jobs(self.shape.groups, move |job| (job + 1) * beats), 1)
        };
        let last_step = (folds - 1) * period + beats - 1;
        Pace { cycles_per_job: folds * period, claim_lead: lead_folds * period, last_step, ..Pace::single_cycle(jobs) }
    }
}
