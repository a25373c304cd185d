//! A ring of input beats, which is read in an order that three short tables give.
//!
//! ```text
//! stream ─────────────────────────────────────▶ ring ──▶ words
//!                                                ▲
//! rows[r] + columns[c] + words[w] ─▶ FIFO ─▶ has it arrived?
//! ```
//!
//! The addresses are worked out ahead of the data, so that no table lies on the path from `valid` to a read.

use super::fifo::{Claims, claimed_fifo, skid_buffer};
use super::ring::RingWriter;
use super::sizes::divisors;
use super::{Flow, Job, Jobs, Prices};
use crate::circuit::{Builder, Net, Range, Watch};

/// From an address's entry into its FIFO until its room can be claimed again, with some to spare.
const RETURN_CYCLES: usize = 10;
/// Beats that nothing reads are left out of the ring only if there are more than this in a row.
const FEW_BEATS: i64 = 32;

/// For each row, each column and each word in turn: the beat at the sum of their offsets.
#[derive(Clone)]
pub struct Reads {
    rows: Vec<i64>,
    /// The least of these is zero, and so is the least of the words.
    columns: Vec<i64>,
    words: Vec<i64>,
    /// The tables repeat after so many input beats, and so many times in a frame.
    beats: i64,
    turns: usize,
}

/// By position: the least of the offsets from there on.
fn least_to_come(offsets: &[i64]) -> Vec<i64> {
    let mut least = offsets.to_vec();
    (1..least.len()).rev().for_each(|at| least[at - 1] = least[at - 1].min(least[at]));
    least
}

fn largest(offsets: &[i64]) -> i64 {
    offsets.iter().copied().fold(0, i64::max)
}

/// Cuts `offsets` down to their period, if they move evenly through `beats`. Returns how often that repeats.
fn shorten(offsets: &mut Vec<i64>, beats: i64) -> usize {
    let repeats = |&period: &usize| {
        let turns = (offsets.len() / period) as i64;
        beats % turns == 0 && offsets.iter().zip(&offsets[period..]).all(|(a, b)| b - a == beats / turns)
    };
    let period = divisors(offsets.len()).find(repeats).unwrap_or(offsets.len());
    let turns = offsets.len() / period;
    offsets.truncate(period);
    turns
}

impl Reads {
    /// On frames of `beats`.
    pub fn new(mut rows: Vec<i64>, mut columns: Vec<i64>, mut words: Vec<i64>, beats: usize) -> Self {
        for offsets in [&mut columns, &mut words] {
            let least = least_to_come(offsets)[0];
            offsets.iter_mut().for_each(|offset| *offset -= least);
            rows.iter_mut().for_each(|offset| *offset += least);
        }
        let mut turns = shorten(&mut rows, beats as i64);
        if rows.len() == 1 {
            turns *= shorten(&mut columns, (beats / turns) as i64);
        }
        Self { rows, columns, words, beats: (beats / turns) as i64, turns }
    }

    /// The beats of a turn that go into the ring.
    fn stored(&self) -> std::ops::Range<i64> {
        let (first, last) = (least_to_come(&self.rows)[0], largest(&self.rows) + largest(&self.columns));
        let read = first..last + largest(&self.words) + 1;
        if self.beats - (read.end - read.start) > FEW_BEATS.max(self.beats / 4) { read } else { 0..self.beats }
    }

    /// By row: the first beat that is still needed as it starts, and whether that moves on with the columns.
    fn row_keeps(&self) -> Vec<(i64, bool)> {
        let (least, stored) = (least_to_come(&self.rows), self.stored());
        let keep = |(at, &row): (usize, &i64)| {
            let later = least.get(at + 1).copied().unwrap_or(least[0] + stored.end - stored.start);
            (least[at], later >= row + self.columns[self.columns.len() - 1])
        };
        self.rows.iter().enumerate().map(keep).collect()
    }

    /// The most beats from the first that is still needed to the one that is read.
    fn span(&self) -> usize {
        let behind = self.columns.iter().zip(least_to_come(&self.columns)).map(|(column, least)| column - least);
        let columns = [largest(&self.columns), behind.fold(0, i64::max)];
        let rows = self.rows.iter().zip(self.row_keeps());
        let spans = rows.map(|(row, (keep, moves))| row - keep + columns[usize::from(moves)]);
        (spans.fold(0, i64::max) + largest(&self.words) + 1) as usize
    }

    /// Jobs of so many reads, each of which gives a beat.
    pub fn jobs(self, reads: usize) -> Jobs {
        let (row_keeps, column_keeps) = (self.row_keeps(), least_to_come(&self.columns));
        let Self { rows, columns, words, beats, turns } = self;
        let per_pixel = words.len() / reads;
        let period = rows.len() * columns.len() * per_pixel;
        Jobs::new(turns * period, period, move |job| {
            let (start, pixel) = ((job / period) as i64 * beats, job % period / per_pixel);
            let (row, column) = (pixel / columns.len(), pixel % columns.len());
            let last = start + rows[row] + columns[column] + largest(&words[job % per_pixel * reads..][..reads]);
            let (keep, moves) = row_keeps[row];
            let keeps = start + keep + if moves { column_keeps[column] } else { 0 };
            Job { needs: last as usize + 1, keeps, emitted: job + 1 }
        })
    }

    /// In logic cells, for words of so many bits.
    pub fn price(&self, prices: Prices, bits: usize) -> f64 {
        let depth = (2 * self.span()).next_power_of_two();
        300.0 + prices.memory(depth, bits, false) + prices.memory(16, bits, false)
    }

    /// Reads while there is `room`, from a ring that holds what it needs of `buffer` input beats. Returns whether it
    /// reads, which is cycle 0, and the lanes of the word.
    pub fn describe<'b>(&self, buffer: usize, input: &Flow<'b>, room: Net<'b>) -> (Net<'b>, Vec<Net<'b>>) {
        let (b, stored, beats) = (room.builder(), self.stored(), self.beats as usize);
        let length = (stored.end - stored.start) as usize;
        let held = buffer / beats * length + (buffer % beats).min(length);
        // The register `ahead` makes `has_space` a cycle later still.
        let spare = RingWriter::late_words(b) + 1;
        let depth = (held.max(self.span()) + spare).next_power_of_two();
        // Pointers count the stored words, and wrap where no distance between two of them can be mistaken.
        let reach = (depth + self.span() + 2 * length) as i64;
        let distance = Range::new(-reach, reach).widened();
        let pointer = Range::of_width(distance.bits(), false);
        let next = skid_buffer("next_read", &self.addresses(b, pointer));

        let ring = RingWriter::keeping(input, pointer, |taken| {
            if length == beats {
                return taken;
            }
            let place = b.counter("beat", beats, taken);
            let wanted = b.register("wanted", Range::BIT, Some((stored.start == 0).into()));
            let comes = |beat: i64| place.value.equals((beat - 1).rem_euclid(self.beats));
            wanted.set_if(taken, comes(stored.start) | (*wanted & !comes(stored.end)));
            taken & *wanted
        });

        b.stage("Holds a read until its word has arrived and its result has room.");
        let [valid, arrived] = ["waiting", "arrived"].map(|name| b.register(name, Range::BIT, Some(0)));
        let [address, keep] = ["address", "keep"].map(|name| b.register(name, pointer, Some(0)));
        let read = (*arrived & room).named("read");
        let free = !*valid | read;
        let load = next.accept(free);
        valid.set_if(free, next.valid);
        address.set_if(load, next.data[0]);
        keep.set_if(load, next.data[1]);
        let is_written = |address: Net<'b>| (address - ring.written).within(distance).negative();
        arrived.set(free.select(next.valid & is_written(next.data[0]), is_written(*address)));
        b.watch(Watch::Busy, read);
        b.watch(Watch::Blocked, !room);

        b.stage("The input may run ahead until it would overwrite a word that is still needed.");
        let ahead = b.register("ahead", distance, Some(0));
        ahead.set(ring.written - *keep);
        ring.has_space.set(ahead.less((depth + 1 - spare) as i64));
        (read.at_cycle(0), ring.read(depth, address.low_bits(depth.ilog2()).at_cycle(0)))
    }

    /// A stream with the pointer of each read, and that of the first word which it or a later one needs.
    fn addresses<'b>(&self, b: &'b Builder, pointer: Range) -> Flow<'b> {
        b.stage("Steps through the rows, the columns and the words, ahead of the input.");
        let (room, stored) = (b.wire(Range::BIT), self.stored());
        let step = room.at_cycle(0);
        let word = b.counter("next_word", self.words.len(), step);
        let column = b.counter("next_column", self.columns.len(), step & word.last);
        let row = b.counter("next_row", self.rows.len(), step & word.last & column.last);
        let turn_ends = (step & word.last & column.last & row.last).register_flag("turn_ends");
        let start = b.register("turn_start", pointer, Some(0));
        start.set_if(turn_ends, *start + (stored.end - stored.start));

        b.stage("Adds up their offsets.");
        let keeps = self.row_keeps();
        let by_row = [
            self.rows.iter().map(|row| row - stored.start).collect(),
            keeps.iter().map(|(keep, _)| keep - stored.start).collect(),
            keeps.iter().map(|&(_, moves)| moves.into()).collect(),
        ];
        let rows = b.lookup("rows", row.value, &by_row);
        let columns = b.lookup("columns", column.value, &[self.columns.clone(), least_to_come(&self.columns)]);
        let words = b.lookup("words", word.value, std::slice::from_ref(&self.words));
        let sum = |name: &str, a: Net<'b>, b: Net<'b>| (a + b).low_bits(pointer.bits()).register(name);
        let (start, moved) = (start.at_cycle(1), rows[2].select(columns[1], 0).register("columns_done"));
        let address = sum("next_address", sum("row_start", start, rows[0]), sum("in_row", columns[0], words[0]));
        let keep = sum("next_keep", sum("row_keep", start, rows[1]), moved);
        let claims = Claims { outstanding: address.cycle() + RETURN_CYCLES, beats: 1, spacing: 1 };
        let (has_room, output) = claimed_fifo(claims, step, step, &[address, keep]);
        room.drive(has_room);
        Flow { valid: output.valid.untimed(), ..output }
    }
}
