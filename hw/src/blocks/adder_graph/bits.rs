//! Adders whose operands are single bits, gathered from anywhere.

use super::levels::{Levels, Word};
use crate::circuit::{Builder, Net, Range};

/// Adders share a carry chain of up to so many cells. With the four that an ECP5 spends at its ends, that fills three tiles.
const LONGEST_CHAIN: usize = 20;

/// The same where chains follow each other within a cycle, and their lengths add up.
const LONGEST_CHAIN_IN_A_ROW: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Bit {
    One,
    Of { word: usize, index: u32, inverted: bool },
}

impl Bit {
    pub fn is_followed_by(self, next: Self) -> bool {
        matches!((self, next), (Self::Of { word, index, .. }, Self::Of { word: same, index: above, .. }) if (word, index + 1) == (same, above))
    }

    pub fn is_inverted(self) -> bool {
        matches!(self, Self::Of { inverted: true, .. })
    }
}

/// An unsigned number, from its lowest bit. A place with none is zero.
pub type Number = Vec<Option<Bit>>;

/// The number that has a one wherever `number` has a zero, if `invert` is set.
pub fn inverted_if(invert: bool, number: &[Option<Bit>]) -> Number {
    let inverse = |bit: Option<Bit>| match bit {
        Some(Bit::Of { word, index, inverted }) => Some(Bit::Of { word, index, inverted: !inverted }),
        Some(Bit::One) => None,
        None => Some(Bit::One),
    };
    number.iter().map(|&bit| if invert { inverse(bit) } else { bit }).collect()
}

#[derive(Default)]
pub struct Adder {
    pub carry: Option<Bit>,
    /// The two operands of each cell. Its result has a bit for each.
    pub cells: Vec<[Option<Bit>; 2]>,
    /// Whether a carry out of the last cell can be lost, so that no adder can follow it on a chain.
    pub overflows: bool,
}

impl Adder {
    /// A carry needs a cell below it with no operands of its own. With that carry as both, the cell still gives the
    /// carry from below as its result, and passes the new one on.
    fn can_precede(&self, next: &Self) -> bool {
        !self.overflows && (next.carry.is_none() || self.cells.last() == Some(&[None; 2]))
    }
}

/// The words that bits are taken from.
pub struct Bits<'b> {
    b: &'b Builder,
    levels: Levels,
    words: Vec<Word<'b>>,
    /// By word: an input that it comes from. Bits from inputs that are near each other go to the same adders.
    origins: Vec<usize>,
    /// The words before this one are read by several outputs.
    shared: usize,
    delays: usize,
}

impl<'b> Bits<'b> {
    pub fn new(b: &'b Builder, levels: Levels) -> Self {
        Self { b, levels, words: Vec::new(), origins: Vec::new(), shared: usize::MAX, delays: 0 }
    }

    /// A word in `range`, less the lowest value of that width and sign.
    pub fn unsigned(&mut self, word: Word<'b>, range: Range, origin: usize) -> Number {
        let own = self.words.len();
        self.words.push(word);
        self.origins.push(origin);
        (0..range.bits())
            .map(|index| Some(Bit::Of { word: own, index, inverted: range.signed() && index + 1 == range.bits() }))
            .collect()
    }

    /// Each bit of a later word has one reader.
    pub fn end_sharing(&mut self) {
        self.shared = self.words.len();
    }

    pub fn level(&self, bit: Bit) -> usize {
        if let Bit::Of { word, .. } = bit { self.words[word].level } else { 0 }
    }

    pub fn origin(&self, bit: Bit) -> Option<usize> {
        if let Bit::Of { word, .. } = bit { Some(self.origins[word]) } else { None }
    }

    pub fn origin_of(&self, adder: &Adder) -> usize {
        adder.cells.iter().flatten().flatten().find_map(|&bit| self.origin(bit)).unwrap_or(0)
    }

    /// The results of adders that work at one level. With `join`, they share carry chains.
    pub fn add(&mut self, name: &str, level: usize, adders: &[Adder], join: bool) -> Vec<Number> {
        let longest = if self.levels.per_cycle == 1 { LONGEST_CHAIN } else { LONGEST_CHAIN_IN_A_ROW };
        let mut results = vec![Number::new(); adders.len()];
        for (number, members) in chains(adders, if join { longest } else { 0 }).into_iter().enumerate() {
            let mut cells: Vec<[Option<Bit>; 2]> = Vec::new();
            for adder in members.iter().map(|&at| &adders[at]) {
                if let Some(last) = cells.last_mut().filter(|_| adder.carry.is_some()) {
                    *last = [adder.carry; 2];
                }
                cells.extend(&adder.cells);
            }
            let [left, right] = [0, 1].map(|side| Vec::from_iter(cells.iter().map(|cell| cell[side])));
            let [left, right, carry] =
                [&left[..], &right, &[adders[members[0]].carry]].map(|it| self.net(it, self.levels.cycle(level)));
            let net = left
                .add_carry(right, carry)
                .low_bits(cells.len() as u32)
                .named(&format!("{name}{level}_chain{number}"));
            let mut first = 0;
            for at in members {
                // Each result is a word of its own, so that it is delayed only as long as it is needed.
                let (bits, name) = (adders[at].cells.len(), format!("{name}{level}_sum{at}"));
                let result = (net >> first).low_bits(bits as u32).named(&name);
                results[at] =
                    self.unsigned(self.levels.word(result, level), result.range(), self.origin_of(&adders[at]));
                results[at].resize(bits, None);
                first += bits as u32;
            }
        }
        results
    }

    /// A number, once its last bit is there.
    pub fn word(&mut self, number: &[Option<Bit>]) -> Word<'b> {
        let word =
            |bit: &Option<Bit>| if let Some(Bit::Of { word, .. }) = *bit { Some(self.words[word]) } else { None };
        let latest = number.iter().filter_map(word).max_by_key(|word| (word.net.cycle(), word.level));
        let (cycle, level) = latest.map_or((self.levels.first, 0), |word| (word.net.cycle(), word.level));
        Word { net: self.net(number, cycle).at_cycle(cycle), level }
    }

    fn net(&mut self, number: &[Option<Bit>], cycle: usize) -> Net<'b> {
        let (mut net, mut width) = (self.b.constant(0), 0);
        for run in number.chunk_by(|low, high| low.zip(*high).is_some_and(|(low, high)| low.is_followed_by(high))) {
            let part = match run[0] {
                Some(Bit::Of { word, index, .. }) => self.slice(word, index, run.len() as u32, cycle),
                constant => self.b.constant(constant.is_some().into()),
            };
            (net, width) = (part.join(net, width), width + run.len() as u32);
        }
        net ^ number.iter().rfold(0, |mask, bit| 2 * mask + i64::from(bit.is_some_and(Bit::is_inverted)))
    }

    /// A shared word is delayed whole, since others may read it late too. Of any other, only the bits that wait are.
    fn slice(&mut self, word: usize, index: u32, bits: u32, cycle: usize) -> Net<'b> {
        let net = self.words[word].net;
        let whole =
            if word < self.shared { cycle } else { cycle.min(net.cycle() + usize::from(self.levels.per_cycle == 1)) };
        (whole..cycle).fold((net.until(whole) >> index).low_bits(bits), |slice, _| {
            self.delays += 1;
            slice.register(&format!("waiting{}", self.delays))
        })
    }
}

/// The adders on each chain, in order. Cells come in pairs, so an adder goes where it makes a chain's length even.
fn chains(adders: &[Adder], longest: usize) -> Vec<Vec<usize>> {
    /// An adder joins one of so many chains, the latest, which keeps it near adders that read the same bits.
    const OPEN_CHAINS: usize = 3;
    let mut order = Vec::from_iter(0..adders.len());
    order.sort_by_key(|&at| adders[at].overflows);
    let mut chains: Vec<(usize, Vec<usize>)> = Vec::new();
    for at in order {
        let adder = &adders[at];
        let open = chains.iter_mut().rev().take(OPEN_CHAINS);
        let open = open.filter(|(cells, members)| {
            cells + adder.cells.len() <= longest && adders[members[members.len() - 1]].can_precede(adder)
        });
        match open.min_by_key(|(cells, _)| (cells + adder.cells.len()) % 2) {
            Some((cells, members)) => {
                *cells += adder.cells.len();
                members.push(at);
            }
            None => chains.push((adder.cells.len(), vec![at])),
        }
    }
    chains.into_iter().map(|(_, members)| members).collect()
}
