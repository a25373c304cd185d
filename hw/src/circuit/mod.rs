//! A circuit as plain data: one operation for each net, with explicit widths.
//!
//! Blocks are written once against the [`Builder`]. The resulting [`Module`] drives rust_hdl's simulator, the
//! Verilog, the fast simulator and the cost model alike.
//!
//! Every module also has the ports `aclk` and `aresetn` (synchronous, active low), which its lists leave out.

mod builder;
mod dsp;
mod instance;
mod net;
mod parameters;
mod prune;
mod range;
mod state;
mod timing;

pub use builder::Builder;
pub use dsp::DspPorts;
pub use net::Net;
pub use parameters::{LoadBus, Table};
pub use range::Range;
pub use state::{Burst, Counter, Register, SMALL_MEMORY_WORDS};
pub use timing::{Pipeline, align};

use serde::{Deserialize, Serialize};

/// An index into [`Module::nets`].
pub type NetId = usize;

/// Each operation gives its exact integer result, wrapped to the width and sign of the net that it drives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A field of one of the module's input ports.
    Input,
    Constant(i64),
    Copy(NetId),
    Add(NetId, NetId),
    /// Two values and a one-bit carry, on one adder.
    AddCarry(NetId, NetId, NetId),
    Subtract(NetId, NetId),
    /// The one operation that is meant for a DSP block.
    Multiply(NetId, NetId),
    And(NetId, NetId),
    Or(NetId, NetId),
    Xor(NetId, NetId),
    Equal(NetId, NetId),
    Less(NetId, NetId),
    /// `select` is one bit.
    Mux {
        select: NetId,
        one: NetId,
        zero: NetId,
    },
    /// `high * 2^bits + low`, where `low` is unsigned and at most `bits` wide: wiring only.
    Join {
        high: NetId,
        low: NetId,
        bits: u32,
    },
    /// Rounds down.
    ShiftRight(NetId, u32),
    /// At a clock edge, takes `reset` (if it has one) while `aresetn` is low, or else `next` while `enable` is high.
    Register {
        next: NetId,
        enable: Option<NetId>,
        reset: Option<i64>,
    },
    /// A field of the word that a memory read at the last enabled clock edge, or with an output register the one before.
    Read {
        memory: usize,
        field: usize,
    },
    /// A field of an instance's output port.
    Output {
        instance: usize,
        port: usize,
        field: usize,
    },
}

impl Op {
    /// Visits the nets that the operation reads.
    pub fn operands_mut(&mut self, mut visit: impl FnMut(&mut NetId)) {
        match self {
            Self::Input | Self::Constant(_) | Self::Read { .. } | Self::Output { .. } => {}
            Self::Copy(a) | Self::ShiftRight(a, _) => visit(a),
            Self::Add(a, b)
            | Self::Subtract(a, b)
            | Self::Multiply(a, b)
            | Self::And(a, b)
            | Self::Or(a, b)
            | Self::Xor(a, b)
            | Self::Equal(a, b)
            | Self::Less(a, b)
            | Self::Join { high: a, low: b, .. } => [a, b].into_iter().for_each(visit),
            Self::AddCarry(a, b, c) | Self::Mux { select: a, one: b, zero: c } => [a, b, c].into_iter().for_each(visit),
            Self::Register { next, enable, .. } => std::iter::once(next).chain(enable).for_each(visit),
        }
    }

    pub fn operands(&self) -> impl Iterator<Item = NetId> + use<> {
        let (mut operands, mut count) = ([0; 3], 0);
        self.clone().operands_mut(|&mut net| (operands[count], count) = (net, count + 1));
        operands.into_iter().take(count)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    /// Empty for an intermediate value. Names may repeat within a module.
    pub name: String,
    /// Gives the width (at most 63) and the sign. In cycles that do not matter, a net may take any value of its width.
    pub range: Range,
    pub op: Op,
    /// An index into [`Module::stages`].
    pub stage: Option<usize>,
}

/// A bus of fields. Field `i` starts at bit `i * pitch`, and is extended by its sign to fill the pitch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    pub name: String,
    pub fields: Vec<NetId>,
    pub pitch: u32,
}

/// What synthesis is asked to make a memory from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryStyle {
    /// Left to the tool.
    Auto,
    Block(BlockShape),
    /// LUT RAM.
    Distributed,
    /// Gates for a ROM, flip-flops for a RAM.
    Logic,
    /// An iCE40 UltraPlus's SPRAM. It is not read in a cycle in which it is written.
    SinglePort,
    /// A [table](Builder::parameters) that has yet to be connected to the bus that loads it.
    Loaded,
}

/// The SPRAM blocks for a memory. Each has 16,384 words of four nibbles, which are written separately.
pub fn single_port_rams(depth: usize, width: usize) -> usize {
    (depth.div_ceil(1 << 14) * width.div_ceil(4)).div_ceil(4)
}

/// One way to lay out a block RAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlockShape {
    pub words: usize,
    pub bits: usize,
}

impl BlockShape {
    /// The blocks for a memory. It has a bank for each `words` of its depth, and a ROM's banks lie side by side.
    pub fn blocks(self, depth: usize, width: usize, rom: bool) -> usize {
        let banks = depth.div_ceil(self.words);
        if rom { (banks * width).div_ceil(self.bits) } else { banks * width.div_ceil(self.bits) }
    }
}

/// Whose primitives the Verilog has for a module's DSP block and block RAMs, beside its portable description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Primitives {
    pub library: Library,
    /// Whether they wait for a macro of their own. Otherwise any synthesis takes them.
    pub on_request: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Library {
    Ecp5,
    Gowin,
    /// No primitive, but a DSP block in the form from which Yosys infers one with all its registers.
    Ice40,
}

impl Library {
    /// Whether its Verilog names a family's own cells. Otherwise any tool takes it, and infers the block RAMs.
    pub fn instantiates(self) -> bool {
        self != Self::Ice40
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    /// The values of all fields, word by word.
    Rom(Vec<i64>),
    /// Written at a clock edge while `enable` is high.
    Ram { address: NetId, enable: NetId, data: Vec<NetId> },
}

/// A memory with one registered read port. No block depends on a word that is unwritten, or written as it is read.
/// Addresses stay below `depth` once the circuit has been reset and clocked for as long as its longest delay line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub name: String,
    pub depth: usize,
    /// The fields of a word, the first in the low bits.
    pub fields: Vec<Range>,
    pub address: NetId,
    pub enable: Option<NetId>,
    /// Whether a second register, with the same enable, follows the read.
    pub output_register: bool,
    pub contents: Contents,
    pub style: MemoryStyle,
    /// An index into [`Module::stages`].
    pub stage: Option<usize>,
}

impl Memory {
    pub fn is_rom(&self) -> bool {
        matches!(self.contents, Contents::Rom(_))
    }

    pub fn width(&self) -> usize {
        self.fields.iter().map(|field| field.bits() as usize).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instance {
    pub name: String,
    pub module: Module,
    /// The nets that drive each field of each input port; each has its field's width and sign.
    pub inputs: Vec<Vec<NetId>>,
}

/// What a watched net tells a simulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Watch {
    /// High while the layer works.
    Busy,
    /// Where the layer is not busy: high if it lacks room for its output, and low if it lacks input.
    Blocked,
    /// How many beats a FIFO holds.
    Level { depth: usize },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    /// What kind of module this is, as an identifier. Different modules may share a kind.
    pub kind: String,
    /// What the module computes.
    pub doc: String,
    /// What each group of its logic computes, for people who read the Verilog.
    pub stages: Vec<String>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Operands come before their uses, except those of registers.
    pub nets: Vec<Definition>,
    pub memories: Vec<Memory>,
    pub instances: Vec<Instance>,
    pub watches: Vec<(Watch, NetId)>,
    /// Whether its own registers take `aresetn` a cycle late, from a register in the layer that it is part of.
    pub late_reset: bool,
    pub primitives: Option<Primitives>,
}

impl Module {
    /// Visits this module and all below it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Module)) {
        visit(self);
        self.instances.iter().for_each(|instance| instance.module.visit(visit));
    }

    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Module)) {
        visit(self);
        self.instances.iter_mut().for_each(|instance| instance.module.visit_mut(visit));
    }
}
