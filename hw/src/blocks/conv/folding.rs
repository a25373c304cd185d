//! How a convolution's work is laid out over an array and over time.

use crate::blocks::multiplier::{Multipliers, digits_for};
use crate::blocks::rule::{Invalid, at_most, divides, equals, positive, require};
use crate::blocks::window::{Emission, Scan, Tap};
use crate::blocks::{Axis, Pace, Stream};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConvShape {
    pub rows: Axis,
    pub columns: Axis,
    pub channels: usize,
    pub filters: usize,
    pub groups: usize,
}

impl ConvShape {
    pub fn is_dense(self) -> bool {
        [self.rows, self.columns] == [Axis::POINT; 2] && self.groups == 1
    }

    pub(super) fn check(self, input: Stream) -> Result<(), Invalid> {
        Axis::check_both(self.rows, self.columns, input)?;
        positive([("filters", self.filters), ("groups", self.groups)])?;
        equals("channels", self.channels, input.channels)?;
        divides(("groups", self.groups), ("channels", self.channels))?;
        divides(("groups", self.groups), ("filters", self.filters))
    }
}

/// The size of an array and its arithmetic. No choice here changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array {
    /// The multipliers in each column.
    pub rows: usize,
    /// With groups, this divides a group's filters.
    pub columns: usize,
    /// The channels in a word of the line buffer. It divides a column's operands and, with groups, a group's channels.
    pub lanes: usize,
    /// The words that enter the array in a cycle. Each processing element takes one cycle's worth.
    pub words: usize,
    /// Two products from each multiplication, by Winograd's inner product, for one more slot.
    pub paired: bool,
    /// The pairs that share one multiplier. Above one, all multipliers are DSP blocks.
    pub packing: usize,
    /// Two neighbouring outputs from four products in place of six, by F(2,3). Not with groups.
    pub minimal_filtering: bool,
    /// How many of the rows are DSP blocks; the rest are logic.
    pub dsp_rows: usize,
}

impl Array {
    pub(super) fn check(self, shape: ConvShape, input: Stream) -> Result<(), Invalid> {
        let Self { rows, columns, lanes, words, packing, .. } = self;
        positive([("rows", rows), ("columns", columns), ("words", words), ("packing", packing)])?;
        equals("lanes", lanes, input.lanes)?;
        at_most("dsp_rows", self.dsp_rows, rows)?;
        at_most("packing", packing, 2)?;
        require(
            packing == 1 || self.paired && self.dsp_rows == rows,
            "a packed array must be paired, and all DSP blocks",
        )?;
        let operands = self.operands_per_multiplier();
        divides(("lanes", lanes), ("a column's operands", rows * operands))?;
        divides(("a multiplier's operands", operands), ("words times lanes", words * lanes))?;
        at_most("words", words, rows * operands / lanes)?;
        at_most("columns", columns, shape.filters / shape.groups + usize::from(self.paired))?;
        if shape.groups > 1 {
            divides(("columns", columns), ("a group's filters", shape.filters / shape.groups))?;
            divides(("lanes", lanes), ("a group's channels", shape.channels / shape.groups))?;
        }
        require(
            !self.minimal_filtering || shape.groups == 1 && shape.columns.taps > 1 && shape.columns.outputs > 1,
            "minimal_filtering needs one group, and two or more taps and outputs in a row",
        )
    }

    pub fn multipliers(self) -> usize {
        self.rows * self.columns
    }

    pub fn operands_per_multiplier(self) -> usize {
        self.packing << usize::from(self.paired)
    }

    /// The multipliers in a processing element; the last of a column may have fewer.
    pub fn element_size(self) -> usize {
        (self.words * self.lanes / self.operands_per_multiplier()).min(self.rows)
    }

    /// The processing elements in a column.
    pub fn elements(self) -> usize {
        self.rows.div_ceil(self.element_size())
    }

    /// The values that the array holds for inputs in `input`.
    pub fn operand_range(self, input: Range) -> Range {
        Range::new(0, Range::of_width(input.bits(), false).high << usize::from(self.minimal_filtering))
    }

    /// A range that holds zero and every weight as the array sees it.
    pub fn weight_bound(self, weights: &[i16]) -> Range {
        let (low, high) = weights.iter().fold((0, 0), |(low, high), &weight| (weight.min(low), weight.max(high)));
        self.transformed(Range::new(low.into(), high.into()))
    }

    /// What becomes of weights in `range`, at worst.
    pub fn transformed(self, range: Range) -> Range {
        let Range { low, high } = range;
        if self.minimal_filtering { Range::new(2 * low + low.min(-high), 2 * high + high.max(-low)) } else { range }
    }

    /// The ranges of the two factors of one multiplication, before packing.
    pub fn factors(self, weights: Range, input: Range) -> [Range; 2] {
        let operand = self.operand_range(input);
        if self.paired { [Range::new(0, operand.high + weights.high - weights.low); 2] } else { [operand, weights] }
    }

    /// The bits from one packed factor to the next: the sum of the wanted products fits between them.
    pub fn packing_pitch(self, factor: Range) -> u32 {
        Range::new(0, factor.high * factor.high * self.packing as i64).bits()
    }

    /// The ranges that reach one multiplier.
    pub fn packed_factors(self, weights: Range, input: Range) -> [Range; 2] {
        let pack = |factor: Range| {
            let spread = (self.packing_pitch(factor) * (self.packing as u32 - 1)).min(62 - factor.bits());
            if spread == 0 { factor } else { Range::of_width(factor.bits() + spread, false) }
        };
        self.factors(weights, input).map(pack)
    }
}

/// One operand of a kernel's row: a column of the window, or with minimal filtering the sum or difference of two.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub columns: [usize; 2],
    /// Its weight is the sum of these taps' weights, each times a factor.
    pub taps: [(usize, i64); 3],
}

/// The terms of each phase. Direct convolution has one phase; F(2,3) has one for each of its four products.
fn phases(axis: Axis, minimal_filtering: bool) -> Vec<Vec<Term>> {
    if !minimal_filtering {
        let term = |tap| Term { columns: [tap * axis.dilation; 2], taps: [(tap, 1), (tap, 0), (tap, 0)] };
        return vec![(0..axis.taps).map(term).collect()];
    }
    // Taps one stride apart slide onto each other's inputs from one output to the next.
    let gap = if axis.stride.is_multiple_of(axis.dilation) { axis.stride / axis.dilation } else { axis.taps };
    let mut phases = vec![Vec::new(); 4];
    for first in (0..axis.taps).filter(|tap| (tap / gap).is_multiple_of(3)) {
        let count = (axis.taps - first).div_ceil(gap).min(3);
        let middle = if count == 1 { first } else { first + gap };
        let (has_first, has_last) = (i64::from(count > 1), i64::from(count > 2));
        let last = if count > 2 { middle + gap } else { middle };
        let column = |index: usize| middle * axis.dilation + index * axis.stride - axis.stride;
        let mut add = |phase: usize, [a, b]: [usize; 2], factors: [i64; 3]| {
            let taps = [(first, factors[0] * has_first), (middle, factors[1]), (last, factors[2] * has_last)];
            if taps.iter().any(|&(_, factor)| factor != 0) {
                phases[phase].push(Term { columns: [column(a), column(b)], taps });
            }
        };
        add(0, [0, 2], [2, 0, 0]);
        add(1, [1, 2], [1, 1, 1]);
        add(2, [2, 1], [1, -1, 1]);
        add(3, [3, 1], [0, 0, 2]);
    }
    phases
}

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
    /// May change in all but `minimal_filtering`.
    pub array: Array,
    phases: Vec<Vec<Term>>,
}

impl Folding {
    pub fn new(shape: ConvShape, array: Array) -> Self {
        Self { shape, array, phases: phases(shape.columns, array.minimal_filtering) }
    }

    /// The output beats of one group of one pixel.
    pub fn beats(&self) -> usize {
        (self.shape.filters / self.shape.groups).div_ceil(self.array.columns)
    }

    pub fn slots(&self) -> usize {
        (self.shape.filters / self.shape.groups + usize::from(self.array.paired)).div_ceil(self.array.columns)
    }

    pub fn multipliers(&self, weights: Range, input: Range) -> Multipliers {
        let [_, right] = self.array.factors(weights, input);
        // A paired factor needs no bias of its own: the zero filter cancels it.
        let digits = if self.array.paired { right.bits().div_ceil(2) } else { digits_for(right) };
        Multipliers { count: self.array.rows, in_dsp: self.array.dsp_rows, digits }
    }

    fn words_per_group(&self) -> usize {
        (self.shape.channels / self.shape.groups).div_ceil(self.array.lanes)
    }

    pub fn words_per_fold(&self) -> usize {
        self.array.rows * self.array.operands_per_multiplier() / self.array.lanes
    }

    /// The words of each phase.
    pub fn phase_words(&self) -> impl Iterator<Item = usize> {
        self.phases.iter().map(|terms| terms.len() * self.shape.rows.taps * self.words_per_group())
    }

    fn phase_folds(&self) -> impl Iterator<Item = usize> {
        self.phase_words().map(|words| words.div_ceil(self.words_per_fold()).max(1))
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
    fn columns(&self) -> Axis {
        let (axis, outputs) = (self.shape.columns, 1 + usize::from(self.array.minimal_filtering));
        Axis { outputs: axis.outputs.div_ceil(outputs), stride: axis.stride * outputs, ..axis }
    }

    /// The sums of a frame, counting two that are made together as one.
    pub fn sums(&self) -> usize {
        self.shape.rows.outputs * self.columns().outputs * self.shape.groups
    }

    pub fn cycles_per_frame(&self) -> usize {
        self.sums() * self.folds() * self.period()
    }

    pub fn claim_spacing(&self) -> usize {
        self.period() * if self.array.minimal_filtering { self.phase(3).len() } else { self.folds() }
    }

    /// A dense layer needs only the words of the next fold, and so holds no frame.
    pub fn is_dense(&self) -> bool {
        self.shape.is_dense()
    }

    pub fn scan(&self, fill: i64, buffer: usize) -> Scan {
        let (reads, words_per_fold) = (self.array.elements(), self.words_per_fold());
        // A place beyond a fold's words meets weights of zero, and may read any word that has arrived.
        let program = |taps: Vec<Vec<Tap>>, spare: Vec<Tap>| -> Vec<Vec<Tap>> {
            let word = |word: usize| taps.get(word).or(taps.last()).unwrap_or(&spare).iter().copied();
            (0..reads).map(|read| (read * self.array.words..).take(self.array.words).flat_map(word).collect()).collect()
        };
        let mut scan = Scan {
            rows: self.shape.rows,
            columns: self.columns(),
            words_per_pixel: self.words_per_group() * self.shape.groups,
            program: Vec::new(),
            folds: self.folds() * self.shape.groups,
            reads,
            period: self.period(),
            emission: Emission::every(self.folds()),
            fill,
            buffer,
        };
        if self.is_dense() {
            let columns =
                Axis { input: scan.words_per_pixel, outputs: self.folds(), stride: words_per_fold, ..Axis::POINT };
            let taps = (0..words_per_fold).map(|column| vec![Tap { column, ..Tap::default() }]).collect();
            return Scan { columns, words_per_pixel: 1, program: program(taps, Vec::new()), folds: 1, ..scan };
        }
        let sides = 1 + usize::from(self.array.minimal_filtering);
        let folds = self.fold_words();
        for (group, (_, words)) in (0..self.shape.groups).flat_map(|group| folds.iter().map(move |fold| (group, fold)))
        {
            let taps = |word: &Word| {
                let (row, beat) = (word.row * self.shape.rows.dilation, group * self.words_per_group() + word.word);
                word.term.columns[..sides].iter().map(|&column| Tap { row, column, word: beat }).collect()
            };
            scan.program.extend(program(words.iter().map(taps).collect(), vec![Tap::default(); sides]));
        }
        if self.array.minimal_filtering {
            scan.emission.early = Some(self.phase(2).end - 1);
            scan.emission.short_row = !self.shape.columns.outputs.is_multiple_of(2);
        }
        scan
    }

    /// `cycles` run from a fold's start to its first output beat.
    pub fn pace(&self, cycles: usize) -> Pace {
        let (scan, period, folds, beats) = (self.scan(0, 0), self.period(), self.folds(), self.beats());
        let latency = (cycles + beats).saturating_sub(period);
        if self.is_dense() {
            let jobs = scan.jobs(1, move |fold| (fold + 1) / folds * beats);
            return Pace { jobs, cycles_per_job: period, claim_lead: period, latency };
        }
        let (positions, outputs) = (scan.columns.outputs, self.shape.columns.outputs);
        let (jobs, lead_folds) = if self.array.minimal_filtering {
            let pixels = move |job: usize| job / positions * outputs + (2 * (job % positions + 1)).min(outputs);
            (scan.jobs(1, move |job| pixels(job) * beats), self.phase(3).len() + 1)
        } else {
            (scan.jobs(self.shape.groups, move |job| (job + 1) * beats), 1)
        };
        Pace { jobs, cycles_per_job: folds * period, claim_lead: lead_folds * period, latency }
    }
}
