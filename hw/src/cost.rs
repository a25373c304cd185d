//! Estimates what a circuit takes of a chip after Yosys, from its netlist.

use crate::circuit::{Definition, MemoryStyle, Module, NetId, Op};
use crate::design::Family;
use crate::hdl::Inverting;
use serde::{Deserialize, Serialize};
use std::ops::Add;

/// A logic cell is a LUT site, whether it serves as a LUT, on a carry chain or as LUT RAM. On iCE40 a flip-flop that
/// no LUT of its own feeds takes one as well. Xilinx block RAMs count in halves of 18 kbit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub logic_cells: usize,
    pub flip_flops: usize,
    pub dsp_blocks: usize,
    pub block_rams: usize,
}

impl Resources {
    pub fn by_name(self) -> [(&'static str, usize); 4] {
        [
            ("logic cells", self.logic_cells),
            ("flip-flops", self.flip_flops),
            ("DSP blocks", self.dsp_blocks),
            ("block RAMs", self.block_rams),
        ]
    }

    pub fn zip(self, other: Self, combine: impl Fn(usize, usize) -> usize) -> Self {
        Self {
            logic_cells: combine(self.logic_cells, other.logic_cells),
            flip_flops: combine(self.flip_flops, other.flip_flops),
            dsp_blocks: combine(self.dsp_blocks, other.dsp_blocks),
            block_rams: combine(self.block_rams, other.block_rams),
        }
    }
}

impl Add for Resources {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, usize::add)
    }
}

/// What a circuit is made of, in the terms that its logic cells follow.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct PartCounts {
    /// LUTs for gates on buses, and on single bits.
    pub bus_luts: usize,
    pub control_luts: usize,
    pub adder_bits: usize,
    pub adders: usize,
    /// The cells of memories that are not in block RAM, and of the multiplexers between banks of those that are.
    pub rom_cells: usize,
    pub ram_cells: usize,
    pub flip_flops: usize,
    /// Those that follow another flip-flop, a memory or a port.
    pub lone_flip_flops: usize,
    pub dsp_blocks: usize,
    pub block_rams: usize,
}

impl PartCounts {
    pub fn of(module: &Module, family: Family) -> Self {
        let mut counts = Self::default();
        module.visit(&mut |module| {
            match module.dsp_ports() {
                Some(_) => counts.dsp_blocks += 1,
                None => counts.count_logic(module, family.fabric().lut_inputs),
            }
            counts.count_memories(module, family);
        });
        counts
    }

    fn count_logic(&mut self, module: &Module, lut_inputs: usize) {
        let nets = &module.nets;
        let constant = |net: NetId| matches!(nets[net].op, Op::Constant(_));
        let bits = |net: NetId| if constant(net) { 0 } else { nets[net].range.bits() as usize };
        let gate = |net: &Definition| matches!(net.op, Op::Mux { .. } | Op::And(..) | Op::Or(..) | Op::Xor(..));
        let mut readers = vec![0; nets.len()];
        nets.iter().flat_map(|net| net.op.operands()).for_each(|net| readers[net] += 1);
        // A gate with one reader merges into that reader's LUTs. `cones` holds the signals that each gate depends on.
        let mut cones: Vec<Vec<NetId>> = vec![Vec::new(); nets.len()];
        let mut merged = vec![false; nets.len()];
        for (id, net) in nets.iter().enumerate() {
            let operands = net.op.operands().filter(|&net| !constant(net));
            match net.op {
                _ if gate(net) => {
                    let mut cone = Vec::new();
                    for operand in operands {
                        merged[operand] =
                            cones[operand].len() == 1 || (readers[operand] == 1 && !cones[operand].is_empty());
                        if merged[operand] { cone.extend(&cones[operand]) } else { cone.push(operand) }
                    }
                    cone.sort_unstable();
                    cone.dedup();
                    cones[id] = cone;
                }
                Op::Copy(source) if cones[source].len() == 1 => cones[id] = cones[source].clone(),
                Op::Add(a, b) | Op::Subtract(a, b) | Op::AddCarry(a, b, _) | Op::Less(a, b) => {
                    self.adders += 1;
                    // An inverter before a carry chain takes a LUT, unless the chain's own cells take it in.
                    if let Some(Inverting { restart, .. }) = Inverting::of(module, id) {
                        merged[b] |= restart.is_some();
                    } else if lut_inputs <= 4 && bits(id) > 2 {
                        let inverted = |net: NetId| match nets[net].op {
                            Op::Xor(_, mask) if let Op::Constant(mask @ 0..) = nets[mask].op => {
                                mask.count_ones() as usize
                            }
                            _ => 0,
                        };
                        // Readers of the same bit share its inverter.
                        self.bus_luts += (inverted(a) + inverted(b)) * 2 / 3;
                    }
                    self.adder_bits += bits(a).max(bits(b)) + usize::from(matches!(net.op, Op::AddCarry(..)));
                }
                Op::Equal(a, b) => self.control_luts += (bits(a) + bits(b) - 1).div_ceil(lut_inputs - 1),
                Op::Register { next, .. } => {
                    self.flip_flops += bits(id);
                    let mut source = next;
                    while let Op::Copy(from) | Op::ShiftRight(from, _) | Op::Join { high: from, .. } = nets[source].op {
                        source = from;
                    }
                    let lone = matches!(
                        nets[source].op,
                        Op::Register { .. } | Op::Input | Op::Read { .. } | Op::Output { .. }
                    );
                    self.lone_flip_flops += if lone { bits(id) } else { 0 };
                }
                _ => {}
            }
        }
        for id in (0..nets.len()).filter(|&id| !merged[id] && !cones[id].is_empty()) {
            let luts = (cones[id].len() - 1).div_ceil(lut_inputs - 1) * bits(id);
            *if bits(id) == 1 { &mut self.control_luts } else { &mut self.bus_luts } += luts;
        }
    }

    fn count_memories(&mut self, module: &Module, family: Family) {
        for memory in &module.memories {
            let (depth, width, rom) = (memory.depth, memory.width(), memory.is_rom());
            let mut registers = usize::from(memory.output_register);
            if let MemoryStyle::Block(shape) = memory.style {
                self.block_rams += shape.blocks(depth, width, rom);
                self.bus_luts += (depth.div_ceil(shape.words) - 1) * width * 3 / 4;
                registers *= usize::from(module.primitives.is_none());
            } else if memory.style == MemoryStyle::SinglePort {
                self.bus_luts += depth.ilog2() as usize + width;
            } else {
                *if rom { &mut self.rom_cells } else { &mut self.ram_cells } += family.memory_cells(depth, width, rom);
                self.flip_flops += width + if !rom && !family.fabric().has_lut_ram { depth * width } else { 0 };
            }
            self.flip_flops += registers * width;
            self.lone_flip_flops += registers * width;
        }
    }

    pub fn resources(self, family: Family) -> Resources {
        let each = &family.data().cells_each;
        let parts = [
            (self.bus_luts, each.bus_lut),
            (self.control_luts, each.control_lut),
            (self.adder_bits, each.adder_bit),
            (self.adders, each.adder),
            (self.rom_cells, each.rom_cell),
            (self.ram_cells, each.ram_cell),
            (self.lone_flip_flops, each.lone_flip_flop),
        ];
        let logic_cells = parts.into_iter().map(|(count, cells)| count as f64 * cells).sum::<f64>() as usize;
        Resources { logic_cells, flip_flops: self.flip_flops, dsp_blocks: self.dsp_blocks, block_rams: self.block_rams }
    }
}

pub fn estimate(module: &Module, family: Family) -> Resources {
    PartCounts::of(module, family).resources(family)
}
