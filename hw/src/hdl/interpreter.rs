//! The plain meaning of a module: each operation on whole numbers, one net after another.

use super::address_bits;
use crate::circuit::{Contents, Module, NetId, Op};

/// The state of one module and of those below it. Registers and RAMs start at zero.
pub(super) struct Interpreter {
    /// `children` has taken its instances' modules.
    pub module: Module,
    pub children: Vec<Interpreter>,
    /// By net.
    pub values: Vec<i64>,
    /// By net: the bits of its width, and its sign bit or zero.
    masks: Vec<(i64, i64)>,
    logic: Vec<NetId>,
    /// Each register, with room for its next value.
    registers: Vec<(NetId, i64)>,
    /// By memory: the fields of all words, and those in its output register and then in any read register before that.
    memories: Vec<(Vec<i64>, Vec<i64>)>,
    /// `aresetn` at the last clock edge.
    was_running: bool,
    /// Whether an input or the state has changed since the logic settled.
    pub stale: bool,
}

impl Interpreter {
    pub fn new(mut module: Module) -> Self {
        let children = module.instances.iter_mut().map(|instance| Self::new(std::mem::take(&mut instance.module)));
        let children = children.collect();
        let memories = module.memories.iter().map(|memory| {
            let mut words = if let Contents::Rom(values) = &memory.contents { values.clone() } else { Vec::new() };
            words.resize(memory.fields.len() << address_bits(memory.depth), 0);
            (words, vec![0; memory.fields.len() * (1 + usize::from(memory.output_register))])
        });
        let masks = module.nets.iter().map(|net| net.range.widened()).map(|all| (all.high - all.low, -all.low));
        let nets =
            |wanted: fn(&Op) -> bool| (0..module.nets.len()).filter(|&net| wanted(&module.nets[net].op)).collect();
        let registers: Vec<_> = nets(|op| matches!(op, Op::Register { .. }));
        Self {
            children,
            values: vec![0; module.nets.len()],
            masks: masks.collect(),
            logic: nets(|op| !matches!(op, Op::Input | Op::Register { .. })),
            registers: registers.into_iter().map(|net| (net, 0)).collect(),
            memories: memories.collect(),
            was_running: false,
            stale: true,
            module,
        }
    }

    fn wrap(&self, net: NetId, value: i64) -> i64 {
        let (mask, sign) = self.masks[net];
        ((value & mask) ^ sign) - sign
    }

    pub fn set_input(&mut self, port: usize, field: usize, value: i64) {
        let net = self.module.inputs[port].fields[field];
        let value = self.wrap(net, value);
        self.stale |= std::mem::replace(&mut self.values[net], value) != value;
    }

    /// Evaluates the logic until no instance's inputs change.
    pub fn settle(&mut self) {
        if !std::mem::take(&mut self.stale) {
            return;
        }
        for _ in 0..self.values.len() + 2 {
            self.children.iter_mut().for_each(Self::settle);
            for &net in &self.logic {
                self.values[net] = self.wrap(net, self.evaluate(&self.module.nets[net].op));
            }
            for (child, instance) in self.children.iter_mut().zip(&self.module.instances) {
                for (port, nets) in instance.inputs.iter().enumerate() {
                    nets.iter().enumerate().for_each(|(field, &net)| child.set_input(port, field, self.values[net]));
                }
            }
            if !self.children.iter().any(|child| child.stale) {
                return;
            }
        }
        panic!("{} has a combinational loop", self.module.kind);
    }

    fn evaluate(&self, op: &Op) -> i64 {
        let values = &self.values;
        match *op {
            Op::Input | Op::Register { .. } => unreachable!("inputs and registers are not logic"),
            Op::Constant(value) => value,
            Op::Copy(a) => values[a],
            Op::Add(a, b) => values[a].wrapping_add(values[b]),
            Op::AddCarry(a, b, carry) => values[a].wrapping_add(values[b]).wrapping_add(values[carry]),
            Op::Subtract(a, b) => values[a].wrapping_sub(values[b]),
            Op::Multiply(a, b) => values[a].wrapping_mul(values[b]),
            Op::And(a, b) => values[a] & values[b],
            Op::Or(a, b) => values[a] | values[b],
            Op::Xor(a, b) => values[a] ^ values[b],
            Op::Equal(a, b) => (values[a] == values[b]).into(),
            Op::Less(a, b) => (values[a] < values[b]).into(),
            Op::Mux { select, one, zero } => values[if values[select] != 0 { one } else { zero }],
            Op::Join { high, low, bits } => values[high] << bits | values[low],
            Op::ShiftRight(a, bits) => values[a] >> bits.min(63),
            Op::Read { memory, field } => self.memories[memory].1[field],
            Op::Output { instance, port, field } => {
                let child = &self.children[instance];
                child.values[child.module.outputs[port].fields[field]]
            }
        }
    }

    /// A rising clock edge, on settled logic.
    pub fn clock(&mut self, resetting: bool) {
        self.children.iter_mut().for_each(|child| child.clock(resetting));
        let was_running = std::mem::replace(&mut self.was_running, !resetting);
        let resetting = if self.module.late_reset { !was_running } else { resetting };
        let values = &self.values;
        let enabled = |enable: Option<NetId>| enable.is_none_or(|enable| values[enable] != 0);
        for (memory, (words, read)) in self.module.memories.iter().zip(&mut self.memories) {
            let start =
                |address: NetId| (values[address] as usize % (1 << address_bits(memory.depth))) * memory.fields.len();
            if enabled(memory.enable) {
                read.drain(..memory.fields.len());
                read.extend(&words[start(memory.address)..][..memory.fields.len()]);
            }
            if let Contents::Ram { address, enable, data } = &memory.contents
                && enabled(Some(*enable))
            {
                words[start(*address)..].iter_mut().zip(data).for_each(|(field, &net)| *field = values[net]);
            }
        }
        for (net, value) in &mut self.registers {
            if let Op::Register { next, enable, reset } = self.module.nets[*net].op {
                *value = reset.filter(|_| resetting).unwrap_or(values[if enabled(enable) { next } else { *net }]);
            }
        }
        for &(net, value) in &self.registers {
            self.values[net] = self.wrap(net, value);
        }
        self.stale = true;
    }
}
