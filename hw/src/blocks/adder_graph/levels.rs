//! Puts registers between the levels of an adder graph, as many levels apart as the pipeline says.

use crate::circuit::Net;

/// A net, and the levels of logic on its longest path from the graph's inputs.
#[derive(Clone, Copy)]
pub struct Word<'b> {
    pub net: Net<'b>,
    pub level: usize,
}

#[derive(Clone, Copy)]
pub struct Levels {
    /// The cycle of the inputs.
    pub first: usize,
    pub per_cycle: usize,
}

impl Levels {
    /// The cycle in which a level, from 1, works.
    pub fn cycle(self, level: usize) -> usize {
        self.first + (level - 1) / self.per_cycle
    }

    /// The result of a level. Logic that has registers of its own ends at a later one.
    pub fn word(self, net: Net<'_>, level: usize) -> Word<'_> {
        let cycle = net.known_cycle().unwrap_or(self.cycle(level.max(1)));
        Word {
            net: net.at_cycle(cycle),
            level: level.max((cycle - self.first) * self.per_cycle + usize::from(level > 0)),
        }
    }

    /// What a register or a memory gives.
    pub fn registered(self, net: Net<'_>) -> Word<'_> {
        Word { net, level: (net.cycle() - self.first) * self.per_cycle }
    }

    /// One more level, of logic on `operands`.
    pub fn apply<'b, const N: usize>(
        self,
        operands: [Word<'b>; N],
        logic: impl FnOnce([Net<'b>; N]) -> Net<'b>,
    ) -> Word<'b> {
        let level = 1 + operands.iter().map(|word| word.level).fold(0, usize::max);
        self.word(logic(operands.map(|word| word.net.until(self.cycle(level)))), level)
    }

    /// The word from the first register after it.
    pub fn settled(self, word: Word<'_>) -> Net<'_> {
        word.net.until(self.first + word.level.div_ceil(self.per_cycle).max(1))
    }
}
