//! Decides what each memory is made from.

use super::Family;
use crate::circuit::{Memory, MemoryStyle, Module, SMALL_ROM_WORDS};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// With none, the Verilog suits any family.
    pub family: Option<Family>,
    /// A memory goes into block RAM if that saves this many logic cells for each block.
    pub cells_per_block: usize,
}

impl Placement {
    /// The families whose DSP blocks the design must fit.
    pub fn families(&self) -> &[Family] {
        self.family.as_ref().map_or(&Family::UNTARGETED, std::slice::from_ref)
    }

    pub fn costed_family(self) -> Family {
        self.families()[0]
    }

    pub fn in_block(self, depth: usize, width: usize, rom: bool) -> bool {
        let family = self.costed_family();
        !(rom && depth <= SMALL_ROM_WORDS)
            && family.memory_cells(depth, width, rom) >= self.cells_per_block * family.block_rams(depth, width, rom)
    }

    fn style(self, memory: &Memory) -> MemoryStyle {
        let rom = memory.is_rom();
        match self.family {
            _ if self.in_block(memory.depth, memory.width(), rom) => MemoryStyle::Block,
            _ if rom => MemoryStyle::Logic,
            None => MemoryStyle::Auto,
            Some(family) if family.data().has_lut_ram => MemoryStyle::Distributed,
            Some(_) => MemoryStyle::Logic,
        }
    }

    pub fn apply(self, mut module: Module) -> Module {
        module.visit_mut(&mut |module| module.memories.iter_mut().for_each(|memory| memory.style = self.style(memory)));
        module
    }
}
