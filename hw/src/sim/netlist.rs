//! A circuit with no hierarchy and no registers: an operand is another node's value some cycles ago.

use crate::circuit::{Contents, Memory, Module, Op, Range};
use crate::hdl::address_bits;
use std::collections::HashMap;
use std::sync::Arc;

/// The value of a node `delay` cycles ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NodeValue {
    pub node: usize,
    pub delay: usize,
}

impl NodeValue {
    pub fn now(node: usize) -> Self {
        Self { node, delay: 0 }
    }

    pub fn earlier(self, cycles: usize) -> Self {
        Self { delay: self.delay + cycles, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// Set from outside. All lanes share it, unless it is data.
    Input {
        data: bool,
    },
    Constant(i64),
    Copy,
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    Equal,
    Less,
    /// Operands: one, zero, select.
    Mux,
    /// Operands: high, low.
    Join(u32),
    ShiftRight(u32),
    /// One field of a ROM, padded to a power of two.
    Rom(Arc<[i64]>),
    /// One field of a RAM, which is read before it is written. Operands: data, read address, write address, enable.
    Ram {
        words: usize,
    },
    /// A RAM that only control writes, read at an address that is data. Operands: that address, and the RAM. It sees
    /// a slice's writes from the slice's start.
    Table {
        words: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub kind: Kind,
    pub operands: Vec<NodeValue>,
    /// All values of the node's width and sign, or a constant's one value.
    pub range: Range,
}

/// Where a module and its instances went in a netlist.
pub(super) struct Placed<'m> {
    pub module: &'m Module,
    first: usize,
    pub instances: Vec<Placed<'m>>,
}

impl Placed<'_> {
    pub fn net(&self, net: usize) -> NodeValue {
        NodeValue::now(self.first + net)
    }

    /// The fields of a port, if there is one of that name.
    pub fn port(&self, name: &str) -> Option<Vec<NodeValue>> {
        let port = self.module.inputs.iter().chain(&self.module.outputs).find(|port| port.name == name)?;
        Some(port.fields.iter().map(|&net| self.net(net)).collect())
    }
}

#[derive(Clone)]
pub(super) struct Netlist {
    pub nodes: Vec<Node>,
}

impl Netlist {
    pub const ARESETN: NodeValue = NodeValue { node: 0, delay: 0 };
    /// All ones or none.
    pub const MASK: Range = Range::new(-1, 0);
    /// All ones, except in reset.
    const RUNNING: NodeValue = NodeValue { node: 1, delay: 0 };

    pub fn new() -> Self {
        let mut netlist = Self { nodes: Vec::new() };
        netlist.push(Kind::Input { data: false }, &[], Range::BIT);
        netlist.push(Kind::Copy, &[Self::ARESETN], Self::MASK);
        netlist
    }

    pub fn push(&mut self, kind: Kind, operands: &[NodeValue], range: Range) -> NodeValue {
        self.nodes.push(Node { kind, operands: operands.to_vec(), range });
        NodeValue::now(self.nodes.len() - 1)
    }

    pub fn constant(&mut self, value: i64) -> NodeValue {
        self.push(Kind::Constant(value), &[], Range::new(value, value))
    }

    /// Logic on single bits.
    pub fn gate(&mut self, kind: Kind, a: NodeValue, b: NodeValue) -> NodeValue {
        self.push(kind, &[a, b], Range::BIT)
    }

    /// Drives an input from within.
    pub fn connect(&mut self, input: NodeValue, source: NodeValue) {
        let node = &mut self.nodes[input.node];
        (node.kind, node.operands) = (Kind::Copy, vec![source]);
    }

    /// Adds a module, whose inputs are left as inputs.
    pub fn place<'m>(&mut self, module: &'m Module) -> Placed<'m> {
        let first = self.nodes.len();
        for net in &module.nets {
            self.push(Kind::Input { data: false }, &[], net.range.widened());
        }
        let instances = module.instances.iter().map(|instance| self.place(&instance.module)).collect();
        let placed = Placed { module, first, instances };
        for (instance, inner) in module.instances.iter().zip(&placed.instances) {
            for (port, drivers) in instance.module.inputs.iter().zip(&instance.inputs) {
                port.fields
                    .iter()
                    .zip(drivers)
                    .for_each(|(&net, &from)| self.connect(inner.net(net), placed.net(from)));
            }
        }
        for net in 0..module.nets.len() {
            self.nodes[first + net] = self.translate(&placed, net);
        }
        placed
    }

    fn translate(&mut self, placed: &Placed<'_>, net: usize) -> Node {
        let (own, range) = (placed.net(net), placed.module.nets[net].range.widened());
        let node =
            |kind, nets: &[usize]| Node { kind, operands: nets.iter().map(|&net| placed.net(net)).collect(), range };
        let copy = |tap| Node { kind: Kind::Copy, operands: vec![tap], range };
        let hold = |netlist: &mut Self, next, enable: Option<usize>| match enable {
            Some(enable) => netlist.push(Kind::Mux, &[next, own, placed.net(enable)], range),
            None => next,
        };
        match placed.module.nets[net].op {
            Op::Input => node(Kind::Input { data: false }, &[]),
            Op::Constant(value) => copy(self.constant(value)),
            Op::Copy(a) => node(Kind::Copy, &[a]),
            Op::Add(a, b) => node(Kind::Add, &[a, b]),
            Op::AddCarry(a, b, carry) => {
                let partial = self.push(Kind::Add, &[placed.net(b), placed.net(carry)], range);
                Node { kind: Kind::Add, operands: vec![placed.net(a), partial], range }
            }
            Op::Subtract(a, b) => node(Kind::Subtract, &[a, b]),
            Op::Multiply(a, b) => node(Kind::Multiply, &[a, b]),
            Op::And(a, b) => node(Kind::And, &[a, b]),
            Op::Or(a, b) => node(Kind::Or, &[a, b]),
            Op::Xor(a, b) => node(Kind::Xor, &[a, b]),
            Op::Equal(a, b) => node(Kind::Equal, &[a, b]),
            Op::Less(a, b) => node(Kind::Less, &[a, b]),
            Op::Mux { select, one, zero } => node(Kind::Mux, &[one, zero, select]),
            Op::Join { low, bits, .. } if bits >= range.bits() => node(Kind::Copy, &[low]),
            Op::Join { high, low, bits } => node(Kind::Join(bits), &[high, low]),
            Op::ShiftRight(a, bits) => node(Kind::ShiftRight(bits.min(placed.module.nets[a].range.bits())), &[a]),
            Op::Register { next, enable, reset } => {
                let (next, late) = (hold(self, placed.net(next), enable), placed.module.late_reset.into());
                let next = match reset {
                    None => next,
                    Some(0) => self.push(Kind::And, &[next, Self::RUNNING.earlier(late)], range),
                    Some(value) => {
                        let value = self.constant(value);
                        self.push(Kind::Mux, &[next, value, Self::ARESETN.earlier(late)], range)
                    }
                };
                copy(self.push(Kind::Copy, &[next], range).earlier(1))
            }
            Op::Read { memory, field } => {
                let memory = &placed.module.memories[memory];
                let mut word = self.read(placed, memory, field);
                if memory.output_register {
                    let first = NodeValue::now(self.nodes.len()).earlier(1);
                    word = match memory.enable {
                        Some(enable) => self.push(Kind::Mux, &[word, first, placed.net(enable)], range),
                        None => word,
                    }
                    .earlier(1);
                }
                copy(hold(self, word, memory.enable).earlier(1))
            }
            Op::Output { instance, port, field } => {
                let inner = &placed.instances[instance];
                copy(inner.net(inner.module.outputs[port].fields[field]))
            }
        }
    }

    fn read(&mut self, placed: &Placed<'_>, memory: &Memory, field: usize) -> NodeValue {
        let (words, range) = (1 << address_bits(memory.depth), memory.fields[field].widened());
        match &memory.contents {
            Contents::Rom(values) => {
                let column = values.iter().skip(field).step_by(memory.fields.len()).map(|&value| range.wrap(value));
                let table = column.chain(std::iter::repeat(0)).take(words).collect();
                self.push(Kind::Rom(table), &[placed.net(memory.address)], range)
            }
            Contents::Ram { address, enable, data } => {
                let operands = [data[field], memory.address, *address, *enable].map(|net| placed.net(net));
                self.push(Kind::Ram { words }, &operands, range)
            }
        }
    }

    /// Leaves fewer nodes for the probes to depend on.
    pub fn simplify(&mut self, probes: &mut [NodeValue]) {
        self.skip_copies(probes);
        self.hoist_resets();
        self.skip_copies(probes);
    }

    /// Makes a line of registers with resets a plain delay, masked once at its end by whether any of them was reset.
    fn hoist_resets(&mut self) {
        for id in 0..self.nodes.len() {
            let masked = |id: usize| match (&self.nodes[id].kind, &self.nodes[id].operands[..]) {
                (Kind::And, &[value, mask]) if self.nodes[mask.node].range == Self::MASK => Some((value, mask)),
                _ => None,
            };
            if let Some((stage, mask)) = masked(id)
                && let Some((value, earlier_mask)) = masked(stage.node)
                && self.nodes[stage.node].range.holds(self.nodes[value.node].range)
            {
                let mask = self.push(Kind::And, &[earlier_mask.earlier(stage.delay), mask], Self::MASK);
                self.nodes[id].operands = vec![value.earlier(stage.delay), mask];
            }
        }
    }

    /// Makes every operand and probe skip the nodes that only copy or delay a value, or that repeat another node.
    fn skip_copies(&mut self, probes: &mut [NodeValue]) {
        let mut aliases = Aliases((0..self.nodes.len()).map(NodeValue::now).collect());
        let mut changed = true;
        // One pass merges a chain of repeats only if its nodes are in order.
        while std::mem::take(&mut changed) {
            let mut known = HashMap::new();
            for id in 0..self.nodes.len() {
                if aliases.0[id].node != id {
                    continue;
                }
                self.nodes[id].operands.iter_mut().for_each(|tap| *tap = aliases.follow(*tap));
                let node = &self.nodes[id];
                aliases.0[id] = match (&node.kind, node.operands.first()) {
                    (Kind::Input { .. } | Kind::Ram { .. } | Kind::Rom(_), _) => continue,
                    (Kind::Copy, Some(&source))
                        if source.node != id && node.range.holds(self.nodes[source.node].range) =>
                    {
                        source
                    }
                    _ => NodeValue::now(*known.entry(node.clone()).or_insert(id)),
                };
                changed |= aliases.0[id].node != id;
            }
        }
        probes.iter_mut().for_each(|probe| *probe = aliases.follow(*probe));
    }
}

/// By node: the tap that stands in for it.
struct Aliases(Vec<NodeValue>);

impl Aliases {
    fn follow(&self, mut tap: NodeValue) -> NodeValue {
        while self.0[tap.node].node != tap.node {
            tap = self.0[tap.node].earlier(tap.delay);
        }
        tap
    }
}
