//! How each tensor's codes are stored.

use crate::fixed::{Model, Op};
use crate::kernels::Packing;

/// Four to a word as u8, two as i16 or one as i32, each less `base`.
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    pub packing: Packing,
    pub base: i32,
    /// The largest magnitude stored.
    pub largest: i64,
}

/// By tensor: the least and the greatest code, with those that its readers pad it with.
pub fn ranges(model: &Model) -> Vec<[i32; 2]> {
    let join = |a: [i32; 2], b: [i32; 2]| [a[0].min(b[0]), a[1].max(b[1])];
    let mut ranges =
        Vec::from_iter(model.graph.input_tensors().map(|it| [model.formats[it].low, model.formats[it].high]));
    for node in &model.graph.nodes {
        if let Some(fill) = fill(&node.op) {
            ranges[node.inputs[0]] = join(ranges[node.inputs[0]], [fill; 2]);
        }
        let range = match node.op.requantise().map(|requantise| (requantise, &requantise.table)) {
            Some((_, Some(table))) => table.iter().map(|&code| [code; 2]).reduce(join),
            Some((requantise, None)) => Some([requantise.low, requantise.high]),
            None => node.inputs.iter().map(|&tensor| ranges[tensor]).reduce(join),
        };
        ranges.push(range.unwrap_or_default());
    }
    ranges
}

/// The code in an op's padding, if it has any.
pub fn fill(op: &Op) -> Option<i32> {
    op.window().filter(|(window, _)| window.is_padded()).map(|(_, fill)| fill)
}

impl Codes {
    /// Packed as tightly as `tightest`, if the range allows.
    pub fn new([low, high]: [i32; 2], tightest: Packing) -> Self {
        let span = i64::from(high) - i64::from(low);
        let (pack, base) = match tightest.pack {
            4 if low >= 0 && high < 256 => (4, 0),
            4 if span < 256 => (4, low),
            _ if i16::try_from(low).is_ok() && i16::try_from(high).is_ok() => (2, 0),
            _ if span < 1 << 16 => (2, low + (1 << 15)),
            _ => (1, 0),
        };
        let largest = (i64::from(high) - i64::from(base)).max(i64::from(base) - i64::from(low));
        Self { packing: Packing { pack, ..tightest }, base, largest }
    }

    /// A word with `code` in every channel.
    pub fn word(self, code: i32) -> u32 {
        let stored = (code - self.base) as u32;
        match self.packing.pack {
            4 => stored * 0x0101_0101,
            2 => (stored & 0xffff) * 0x0001_0001,
            _ => stored,
        }
    }

    pub fn write(self, words: &mut [u32], lane: usize, frame: &[i32]) {
        match self.packing.pack {
            4 => self.packing.write(words, lane, frame, |code| (code - self.base) as u8),
            2 => self.packing.write(words, lane, frame, |code| (code - self.base) as i16),
            _ => self.packing.write(words, lane, frame, |code| code),
        }
    }

    pub fn read(self, words: &[u32], lane: usize, frame: &mut [i32]) {
        match self.packing.pack {
            4 => self.packing.read(words, lane, frame, |stored: u8| i32::from(stored) + self.base),
            2 => self.packing.read(words, lane, frame, |stored: i16| i32::from(stored) + self.base),
            _ => self.packing.read(words, lane, frame, |code| code),
        }
    }
}
