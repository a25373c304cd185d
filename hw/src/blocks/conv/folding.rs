//! How a convolution's work is laid out over an array and over time.

use super::transform::Term;
use super::{Array, ConvShape, Transform};
use crate::blocks::Axis;

/// A word of operands.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    pub row: usize,
    pub term: Term,
    /// Within the group's channels.
    pub word: usize,
}

#[derive(Clone, Debug)]
pub struct Folding {
    pub shape: ConvShape,
    pub transform: Transform,
    pub array: Array,
    phases: Vec<Vec<Term>>,
}

impl Folding {
    pub fn new(shape: ConvShape, transform: Transform, array: Array) -> Self {
        Self { shape, transform, array, phases: transform.phases(shape.columns) }
    }

    /// The output beats of one group of one pixel.
    pub fn beats(&self) -> usize {
        (self.shape.filters / self.shape.groups).div_ceil(self.array.columns)
    }

    pub fn slots(&self) -> usize {
        (self.shape.filters / self.shape.groups + self.array.products.zero_filters()).div_ceil(self.array.columns)
    }

    pub fn words_per_group(&self) -> usize {
        (self.shape.channels / self.shape.groups).div_ceil(self.array.lanes)
    }

    pub fn words_per_fold(&self) -> usize {
        self.array.rows * self.array.products.operands() / self.array.lanes
    }

    /// The words of each phase.
    pub fn phase_words(&self) -> impl Iterator<Item = usize> {
        self.phases.iter().map(|terms| terms.len() * self.shape.rows.taps * self.words_per_group())
    }

    fn phase_folds(&self) -> impl Iterator<Item = usize> {
        let folds = |(phase, words): (usize, usize)| words.div_ceil(self.words_per_fold()).max(phase.min(1));
        self.phase_words().enumerate().map(folds)
    }

    /// Each phase takes a fold, since it may end a sum. The first ends none, and takes none if it is empty.
    pub fn fewest_folds(&self) -> usize {
        self.phases.len() - usize::from(self.phases[0].is_empty())
    }

    /// The folds of one phase.
    pub fn phase(&self, phase: usize) -> std::ops::Range<usize> {
        self.phase_folds().take(phase).sum()..self.phase_folds().take(phase + 1).sum()
    }

    /// The folds for one group at one position.
    pub fn folds(&self) -> usize {
        self.phase_folds().sum()
    }

    /// Each fold's phase and words; the last fold of a phase may be short.
    pub fn fold_words(&self) -> Vec<(usize, Vec<Word>)> {
        let mut folds = Vec::new();
        for (phase, terms) in self.phases.iter().enumerate() {
            let words = (0..self.shape.rows.taps)
                .flat_map(|row| terms.iter().map(move |&term| (row, term)))
                .flat_map(|(row, term)| (0..self.words_per_group()).map(move |word| Word { row, term, word }));
            folds.extend(words.collect::<Vec<_>>().chunks(self.words_per_fold()).map(|fold| (phase, fold.to_vec())));
            folds.resize(self.phase(phase).end, (phase, Vec::new()));
        }
        folds
    }

    pub fn period(&self) -> usize {
        self.slots().max(self.array.elements())
    }

    /// How the window moves along a row: by two outputs with minimal filtering.
    pub fn columns(&self) -> Axis {
        let (axis, outputs) = (self.shape.columns, self.transform.outputs());
        Axis { outputs: axis.outputs.div_ceil(outputs), stride: axis.stride * outputs, ..axis }
    }

    /// The sums of a frame, counting two that are made together as one.
    pub fn sums(&self) -> usize {
        self.shape.rows.outputs * self.columns().outputs * self.shape.groups
    }
}
