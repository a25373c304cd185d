//! Random modules, with every operation at odd widths and signs, and with feedback, memories and instances.

use crate::circuit::{Contents, Definition, Instance, Memory, MemoryStyle, Module, NetId, Op, Port, Range};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Often an extreme one.
pub fn value(random: &mut ChaCha8Rng, range: Range) -> i64 {
    let (any, all) = (range.wrap(random.random()), range.widened());
    *[all.low, all.high, any, any, any].choose(random).unwrap()
}

/// Has the input ports `control` and `data`. Data reaches no RAM's address or enable.
pub fn module(seed: u64, size: usize) -> Module {
    let mut maker = Maker { random: ChaCha8Rng::seed_from_u64(seed), module: Module::default(), control: 0 };
    maker.fill(size, true);
    maker.module
}

struct Maker {
    random: ChaCha8Rng,
    module: Module,
    /// Data reaches none of the first so many nets.
    control: usize,
}

impl Maker {
    fn range(&mut self) -> Range {
        let bits = *[1, 1, 2, 3, 5, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 62].choose(&mut self.random).unwrap();
        Range::of_width(bits, self.random.random())
    }

    fn push(&mut self, range: Range, op: Op) -> NetId {
        let name = *["", "", "", "sum", "begin", "9 lives", "aclk"].choose(&mut self.random).unwrap();
        self.module.nets.push(Definition { name: name.into(), range, op, stage: None });
        self.module.nets.len() - 1
    }

    /// Mostly a recent one.
    fn any(&mut self) -> NetId {
        let count = self.module.nets.len();
        let reach = if self.random.random() { 4 } else { count };
        self.random.random_range(count.saturating_sub(reach)..count)
    }

    fn shared(&mut self) -> NetId {
        if self.control == 0 { self.any() } else { self.random.random_range(0..self.control) }
    }

    fn narrowed(&mut self, net: NetId, bits: u32) -> NetId {
        self.push(Range::of_width(bits, false), Op::Copy(net))
    }

    fn bit(&mut self) -> NetId {
        let net = if self.random.random() { self.any() } else { self.shared() };
        self.narrowed(net, 1)
    }

    fn fill(&mut self, size: usize, with_instance: bool) {
        self.module.kind = "random".into();
        for name in ["control", "data"] {
            let first = self.module.nets.len();
            let fields: Vec<_> = [self.range(), self.range()].map(|range| self.push(range, Op::Input)).into();
            self.module.inputs.push(Port { name: name.into(), fields, pitch: 63 });
            (0..size).for_each(|_| self.grow());
            let count = self.module.nets.len();
            for net in first..count {
                if let Op::Register { next, .. } = &mut self.module.nets[net].op
                    && self.random.random()
                {
                    *next = self.random.random_range(net..count.min(net + 12));
                }
            }
            self.control = if name == "control" { count } else { self.control };
        }
        if with_instance {
            self.instantiate(size / 4);
        }
        let fields = (0..self.module.nets.len()).filter(|_| self.random.random_ratio(1, 3)).chain([2]).collect();
        self.module.outputs.push(Port { name: "output".into(), fields, pitch: 64 });
    }

    fn grow(&mut self) {
        let (range, a, b) = (self.range(), self.any(), self.any());
        let op = match self.random.random_range(0..20) {
            0 => Op::Constant(value(&mut self.random, range)),
            1 => Op::Copy(a),
            2 => Op::Add(a, b),
            3 => Op::AddCarry(a, b, self.bit()),
            4 => Op::Subtract(a, b),
            5 => Op::Multiply(a, b),
            6 => Op::And(a, b),
            7 => Op::Or(a, b),
            8 => Op::Xor(a, b),
            9 | 10 => {
                let op = if self.random.random() { Op::Equal(a, b) } else { Op::Less(a, b) };
                self.push(Range::BIT, op);
                return;
            }
            11 | 12 => Op::Mux { select: self.bit(), one: a, zero: b },
            13 => {
                let bits = self.random.random_range(1..20);
                Op::Join { high: a, low: self.narrowed(b, bits), bits }
            }
            14 => Op::ShiftRight(a, self.random.random_range(1..40)),
            15 => return self.memory(),
            16 => {
                let reset = self.random.random::<bool>().then_some(0);
                let delay = Op::Register { next: a, enable: None, reset };
                let first = self.push(self.module.nets[a].range, delay);
                for next in first..first + self.random.random_range(0..40) {
                    self.push(self.module.nets[a].range, Op::Register { next, enable: None, reset });
                }
                return;
            }
            _ => {
                let reset = *[None, Some(0), Some(value(&mut self.random, range))].choose(&mut self.random).unwrap();
                Op::Register { next: a, enable: self.random.random::<bool>().then(|| self.bit()), reset }
            }
        };
        self.push(range, op);
    }

    fn memory(&mut self) {
        let (depth, fields) = (2 << self.random.random_range(0..6), vec![self.range(), self.range()]);
        let (address, contents) = if self.random.random() {
            let values = (0..2 * depth).map(|at| value(&mut self.random, fields[at % 2])).collect();
            (self.any(), Contents::Rom(values))
        } else {
            let mut field = |&range| {
                let source = self.any();
                self.push(range, Op::Copy(source))
            };
            let (data, enable) = (fields.iter().map(&mut field).collect(), self.shared());
            (self.shared(), Contents::Ram { address: self.shared(), enable: self.narrowed(enable, 1), data })
        };
        let (enable, style) = (self.random.random::<bool>().then(|| self.bit()), MemoryStyle::Auto);
        let memory = self.module.memories.len();
        for (field, &range) in fields.iter().enumerate() {
            self.push(range, Op::Read { memory, field });
        }
        self.module.memories.push(Memory {
            name: "table".into(),
            depth,
            fields,
            address,
            enable,
            output_register: self.random.random(),
            contents,
            style,
            stage: None,
        });
    }

    fn instantiate(&mut self, size: usize) {
        let mut inner = Self { random: ChaCha8Rng::from_rng(&mut self.random), module: Module::default(), control: 0 };
        inner.fill(size, false);
        let module = Module { late_reset: self.random.random(), ..inner.module };
        let mut drive = |port: &Port, net: NetId| {
            let source = if port.name == "data" { self.any() } else { self.shared() };
            self.push(module.nets[net].range, Op::Copy(source))
        };
        let inputs =
            module.inputs.iter().map(|port| port.fields.iter().map(|&net| drive(port, net)).collect()).collect();
        for (field, &net) in module.outputs[0].fields.iter().enumerate() {
            self.push(module.nets[net].range, Op::Output { instance: 0, port: 0, field });
        }
        self.module.instances.push(Instance { name: "inner".into(), module, inputs });
        (0..size).for_each(|_| self.grow());
    }
}
