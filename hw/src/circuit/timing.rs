//! The cycle in which each net of a pipeline holds, and the delays that bring nets into step.
//!
//! A block marks the signal that starts a job as [cycle 0](Net::at_cycle). From there each register and memory adds its
//! cycles, and an operation on nets of different cycles first delays the earlier ones. So no block counts the stages of
//! another, and a block's latency is the cycle of its output. Nets outside a pipeline, such as a handshake or a register
//! that feeds back on itself, have no cycle and are never delayed.

use super::{Builder, Net, NetId, Op, Range};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

/// How deep the pipelines are. No choice here changes a result or a rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipeline {
    /// The registers of a DSP block: its own two, then one after it, then one before it, and the rest after it.
    pub multiplier_cycles: usize,
    /// From a ROM's address to its word.
    pub lookup_cycles: usize,
    /// The levels of an adder tree between two registers.
    pub adders_per_cycle: usize,
    /// Whether there are registers on the long wires of control and reset, and between the steps of longer logic.
    #[serde(default)]
    pub extra_registers: bool,
}

impl Pipeline {
    /// For a design with no chip and no clock.
    pub const USUAL: Self =
        Self { multiplier_cycles: 3, lookup_cycles: 2, adders_per_cycle: 1, extra_registers: false };

    /// The depths that the planner chooses among, from the shallowest.
    pub const DEPTHS: [Self; 8] = [
        Self::shallow(9),
        Self::shallow(7),
        Self::shallow(5),
        Self::shallow(4),
        Self::shallow(3),
        Self { lookup_cycles: 2, ..Self::shallow(2) },
        Self::USUAL,
        Self { multiplier_cycles: 3, lookup_cycles: 3, adders_per_cycle: 1, extra_registers: true },
    ];

    const fn shallow(adders_per_cycle: usize) -> Self {
        Self { multiplier_cycles: 2, lookup_cycles: 1, adders_per_cycle, extra_registers: false }
    }
}

/// The rows of delay registers in one module. All that read a net late share one row.
#[derive(Default)]
pub(super) struct Delays {
    /// By net, and by whether reset clears the row.
    rows: HashMap<(NetId, bool), Row>,
    /// By register of a row: the net that the row delays, and by how many cycles there.
    sources: HashMap<(NetId, bool), (NetId, usize)>,
    names: HashSet<String>,
}

struct Row {
    name: String,
    registers: Vec<NetId>,
}

impl<'b> Net<'b> {
    /// How many cycles after its job's start the net holds.
    ///
    /// # Panics
    /// If the net is outside any pipeline.
    pub fn cycle(self) -> usize {
        self.cycle.expect("the net is part of a pipeline")
    }

    pub fn known_cycle(self) -> Option<usize> {
        self.cycle
    }

    /// The same wires, known to hold in this cycle of a job.
    pub fn at_cycle(self, cycle: usize) -> Self {
        Self { cycle: Some(cycle), ..self }
    }

    /// The same wires outside the pipeline, as for a handshake.
    pub fn untimed(self) -> Self {
        Self { cycle: None, ..self }
    }

    /// What the same wires carry so many cycles later.
    pub fn later(self, cycles: usize) -> Self {
        Self { cycle: self.cycle.map(|cycle| cycle + cycles), ..self }
    }

    /// This value, delayed to a later cycle of its job.
    pub fn until(self, cycle: usize) -> Self {
        if self.cycle == Some(cycle) { self } else { self.delayed(cycle, false) }
    }

    /// The same for a control bit, whose delays reset clears.
    pub fn flag_until(self, cycle: usize) -> Self {
        self.delayed(cycle, true)
    }

    fn delayed(self, cycle: usize, flag: bool) -> Self {
        let (b, cycles) = (self.builder, cycle.checked_sub(self.cycle()).expect("a net cannot be made earlier"));
        let range = if flag && cycles > 0 { Range::new(0, self.range.high) } else { self.range };
        if cycles == 0 || range.constant().is_some() || b.is_outline() {
            return Self { range, cycle: Some(cycle), ..self };
        }
        let (own, level) = (self.id(), b.level());
        let (source, so_far) = b.delays(|delays| delays.sources.get(&(own, flag)).copied()).unwrap_or((own, 0));
        let mut row = b.delays(|delays| delays.rows.remove(&(source, flag))).unwrap_or_else(|| b.new_row(source));
        while row.registers.len() < so_far + cycles {
            let next = row.registers.last().copied().unwrap_or(source);
            let name = format!("{}_d{}", row.name, row.registers.len() + 1);
            row.registers.push(b.push(
                level,
                &name,
                range,
                Op::Register { next, enable: b.running().as_enable(), reset: flag.then_some(0) },
            ));
        }
        let id = row.registers[so_far + cycles - 1];
        b.delays(|delays| {
            delays.sources.insert((id, flag), (source, so_far + cycles));
            delays.rows.insert((source, flag), row)
        });
        Self { builder: b, level, id, range, cycle: Some(cycle) }
    }

    /// Applies `operation` to the nets once they are in step. Its result holds in their cycle.
    pub(super) fn in_step<const N: usize>(mut nets: [Self; N], operation: impl FnOnce([Self; N]) -> Self) -> Self {
        let cycle = nets.iter().fold(None, |latest, net| latest.max(net.cycle));
        if nets.iter().any(|net| net.cycle.is_some() && net.cycle != cycle) {
            align(&mut nets);
        }
        Self { cycle, ..operation(nets) }
    }
}

/// Delays each net of a pipeline to the cycle of the latest, and returns that cycle.
pub fn align(nets: &mut [Net<'_>]) -> Option<usize> {
    let cycle = nets.iter().filter_map(|net| net.cycle).max()?;
    nets.iter_mut().filter(|net| net.cycle.is_some()).for_each(|net| *net = net.until(cycle));
    Some(cycle)
}

impl Builder {
    /// A row takes the name of the net or the port that it delays.
    fn new_row(&self, source: NetId) -> Row {
        let stem = self.edit(|module| {
            let port = || module.inputs.iter().find(|port| port.fields.contains(&source)).map(|port| port.name.clone());
            Some(module.nets[source].name.clone()).filter(|name| !name.is_empty()).or_else(port)
        });
        let stem = stem.unwrap_or_else(|| self.full_name(self.level(), "operand"));
        let mut names = std::iter::once(stem.clone()).chain((1..).map(|number| format!("{stem}_{number}")));
        let name = self.delays(|delays| names.find(|name| delays.names.insert(name.clone())));
        Row { name: name.expect("there is no end of names"), registers: Vec::new() }
    }
}
