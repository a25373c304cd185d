//! Decides what each memory is made from, and whose primitives the Verilog has.

use super::Family;
use crate::circuit::{Memory, MemoryStyle, Module, Primitives, SMALL_MEMORY_WORDS};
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
        !(depth <= SMALL_MEMORY_WORDS && (rom || family.fabric().has_lut_ram))
            && family.memory_cells(depth, width, rom) >= self.cells_per_block * family.block_rams(depth, width, rom)
    }

    fn style(self, memory: &Memory) -> MemoryStyle {
        let (depth, width, rom) = (memory.depth, memory.width(), memory.is_rom());
        match self.family {
            _ if memory.style == MemoryStyle::SinglePort => memory.style,
            _ if self.in_block(depth, width, rom) => {
                MemoryStyle::Block(self.costed_family().block_shape(depth, width, rom))
            }
            _ if rom => MemoryStyle::Logic,
            None => MemoryStyle::Auto,
            Some(family) if family.fabric().has_lut_ram => MemoryStyle::Distributed,
            Some(_) => MemoryStyle::Logic,
        }
    }

    pub fn primitives(self) -> Option<Primitives> {
        Some(Primitives { library: self.costed_family().tools()?.primitives?, on_request: self.family.is_none() })
    }

    pub fn apply(self, mut module: Module) -> Module {
        module.visit_mut(&mut |module| {
            module.memories.iter_mut().for_each(|memory| memory.style = self.style(memory));
            let suits = |it: &Primitives| match module.dsp_ports() {
                Some(ports) => self.costed_family().fits_dsp(ports.factors),
                None => it.library.instantiates(),
            };
            module.primitives = self.primitives().filter(suits);
        });
        module
    }
}
