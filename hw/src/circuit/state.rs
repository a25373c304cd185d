//! Registers, counters and memories.

use super::net::Operand;
use super::{Builder, Contents, Memory, MemoryStyle, Net, NetId, Op, Range};
use std::ops::Deref;

/// A memory of at most this many words is quick in gates or LUT RAM, and takes no block RAM where there are those.
pub const SMALL_MEMORY_WORDS: usize = 32;

/// A register that is read before its next value is known. Read that way, it has no cycle.
#[derive(Clone, Copy)]
pub struct Register<'b> {
    net: Net<'b>,
    reset: Option<i64>,
}

impl<'b> Deref for Register<'b> {
    type Target = Net<'b>;
    fn deref(&self) -> &Net<'b> {
        &self.net
    }
}

impl<'b> Register<'b> {
    /// Takes `next`, wrapped to the register's width, on every cycle. Returns the register in the cycle after `next`'s.
    pub fn set(self, next: Net<'b>) -> Net<'b> {
        self.set_if(self.builder.constant(1), next)
    }

    pub fn set_if(self, mut enable: Net<'b>, next: impl Operand<'b>) -> Net<'b> {
        let mut next = next.net(self.builder);
        if let Some(cycle) = enable.cycle.zip(next.cycle).map(|(enable, next)| enable.max(next)) {
            (enable, next) = (enable.flag_until(cycle), next.until(cycle));
        }
        if self.range.constant().is_none() {
            let op = Op::Register {
                next: next.id(),
                enable: (enable & self.builder.running()).as_enable(),
                reset: self.reset,
            };
            assert_eq!(self.level, self.builder.level(), "a register is set in its own module");
            self.redefine(op);
        }
        Net { cycle: next.cycle.or(enable.cycle), ..self.net }.later(1)
    }
}

/// Counts from zero up to a limit, and then again.
#[derive(Clone, Copy)]
pub struct Counter<'b> {
    pub value: Net<'b>,
    /// High at the top count; comes straight from a register.
    pub last: Net<'b>,
}

/// A run of consecutive cycles.
#[derive(Clone, Copy)]
pub struct Burst<'b> {
    pub active: Net<'b>,
    /// The place within the run.
    pub step: Counter<'b>,
}

impl<'b> Burst<'b> {
    /// High where a start would follow on with no overlap.
    pub fn free(self) -> Net<'b> {
        !self.active | self.step.last
    }
}

impl<'b> Net<'b> {
    pub(super) fn as_enable(self) -> Option<NetId> {
        (self.range.constant() != Some(1)).then(|| self.id())
    }

    /// This value one cycle later.
    pub fn register(self, name: &str) -> Self {
        self.register_if(name, self.builder.constant(1))
    }

    /// This value as it was when `enable` was last high.
    pub fn register_if(self, name: &str, enable: Self) -> Self {
        self.builder.register(name, self.range, None).set_if(enable, self)
    }

    /// This value, a cycle later if the pipeline has extra registers.
    pub fn extra_register(self, name: &str) -> Self {
        if self.builder.pipeline().extra_registers { self.register(name) } else { self }
    }

    /// The same for a control bit.
    pub fn extra_flag(self, name: &str) -> Self {
        if self.builder.pipeline().extra_registers { self.register_flag(name) } else { self }
    }

    /// This control bit one cycle later; reset clears it.
    pub fn register_flag(self, name: &str) -> Self {
        self.builder.register(name, Range::new(0, self.range.high), Some(0)).set(self)
    }
}

/// The name of one of `count` values that go together.
fn field_name(name: &str, field: usize, count: usize) -> String {
    if count == 1 { name.into() } else { format!("{name}{field}") }
}

impl Builder {
    pub fn register(&self, name: &str, range: Range, reset: Option<i64>) -> Register<'_> {
        Register { net: self.wire(range).named(name), reset }
    }

    /// Counts the cycles in which `step` is high, modulo `count`. The count holds in the cycle of the step.
    pub fn counter<'b>(&'b self, name: &str, count: usize, step: Net<'b>) -> Counter<'b> {
        self.restarting_counter(name, count, step, self.constant(0))
    }

    /// A [counter](Self::counter) that also returns to zero at a step where `restart` is high.
    pub fn restarting_counter<'b>(&'b self, name: &str, count: usize, step: Net<'b>, restart: Net<'b>) -> Counter<'b> {
        let restart = restart.untimed();
        let value = self.register(name, Range::below(count), Some(0));
        let timed = |value: Net<'b>, last: Net<'b>| Counter {
            value: Net { cycle: step.cycle, ..value },
            last: Net { cycle: step.cycle, ..last },
        };
        if count <= 2 {
            value.set_if(step, !*value & !restart);
            return timed(*value, value.equals(count as i64 - 1));
        }
        let last = self.register(&format!("{name}_last"), Range::BIT, Some(0));
        last.set_if(step, value.equals(count as i64 - 2) & !restart);
        value.set_if(step, if count.is_power_of_two() { restart } else { *last | restart }.select(0, *value + 1));
        timed(*value, *last)
    }

    /// Counts what is `added` and `taken`, of which at most `most` wait. The register that it returns is high while any
    /// waits: it falls with the last to be taken, and rises two cycles after one is added.
    pub fn backlog<'b>(&'b self, name: &str, most: usize, added: Net<'b>, taken: Net<'b>) -> Net<'b> {
        let count = (most + 1).next_power_of_two();
        let [added, next] = [("added", added, 0), ("next", taken, 1)].map(|(side, step, first)| {
            let counter = self.register(&format!("{name}_{side}"), Range::below(count), Some(first));
            counter.set_if(step.untimed(), *counter + 1);
            *counter
        });
        let last = self.register(&format!("{name}_taken"), Range::below(count), Some(0));
        last.set_if(taken.untimed(), next);
        (!taken.untimed().select(next.equals(added), last.equals(added))).register_flag(&format!("{name}_waiting"))
    }

    /// Runs for `cycles`, from the cycle after `start`.
    pub fn burst<'b>(&'b self, name: &str, cycles: usize, start: Net<'b>) -> Burst<'b> {
        let register = self.register(name, Range::BIT, Some(0));
        let active = Net { cycle: start.later(1).cycle, ..*register };
        let step = self.counter(&format!("{name}_step"), cycles, active);
        register.set(start | (active & !step.last).untimed());
        Burst { active, step }
    }

    /// What `values` were `steps` enabled cycles ago. They belong to earlier jobs, and so have no cycle.
    pub fn delay_line<'b>(&'b self, name: &str, values: &[Net<'b>], steps: usize, enable: Net<'b>) -> Vec<Net<'b>> {
        let (values, enable) = (&Vec::from_iter(values.iter().map(|value| value.untimed()))[..], enable.untimed());
        let shift = |values: Vec<Net<'b>>, step: usize| {
            let name = |field| format!("{}_d{step}", field_name(name, field, values.len()));
            values.iter().enumerate().map(|(field, value)| value.register_if(&name(field), enable)).collect()
        };
        if steps <= 4 {
            return (1..=steps).fold(values.to_vec(), shift);
        }
        // The memory's read register and the one after it make two of the steps.
        let depth = (steps - 1).next_power_of_two();
        let [read, write] = [("read", 0), ("write", steps - 2)].map(|(side, first)| {
            let address = self.register(&format!("{name}_{side}"), Range::below(depth), Some(first as i64));
            address.set_if(enable, *address + 1);
            (*address, enable)
        });
        shift(self.ram(&format!("{name}_ring"), depth, values, write, read), steps)
    }

    /// A [ROM](Self::rom) that takes the pipeline's `lookup_cycles`.
    pub fn lookup<'b>(&'b self, name: &str, address: Net<'b>, columns: &[Vec<i64>]) -> Vec<Net<'b>> {
        let due = address.cycle() + self.pipeline().lookup_cycles;
        // Gates are quick, and their address is narrower than their word.
        let address = if columns[0].len() <= SMALL_MEMORY_WORDS { address.until(due - 1) } else { address };
        self.rom(name, address, columns).into_iter().map(|word| word.until(due)).collect()
    }

    /// One column's entry at `address`, which is delayed so that the entry arrives with `user`.
    pub fn lookup_for<'b>(&'b self, user: Net<'b>, name: &str, address: Net<'b>, column: Vec<i64>) -> Net<'b> {
        self.lookup(name, address.until(user.cycle() - self.pipeline().lookup_cycles), &[column])[0]
    }

    /// Looks `address` up in each of `columns`, in one cycle. A column with one value is a constant, and no memory.
    pub fn rom<'b>(&'b self, name: &str, address: Net<'b>, columns: &[Vec<i64>]) -> Vec<Net<'b>> {
        let ranges: Vec<_> = columns.iter().map(|column| Range::spanning(column.iter().copied())).collect();
        let stored: Vec<_> = columns.iter().zip(&ranges).filter(|(_, range)| range.constant().is_none()).collect();
        let depth = columns[0].len();
        let words = (0..depth).flat_map(|word| stored.iter().map(move |(column, _)| column[word])).collect();
        self.memory(name, depth, &ranges, (address, self.running()), Contents::Rom(words))
    }

    /// A memory that stores `data` at `write`'s address and returns the word at `read`'s, each while its enable is high.
    pub fn ram<'b>(
        &'b self,
        name: &str,
        depth: usize,
        data: &[Net<'b>],
        write: (Net<'b>, Net<'b>),
        read: (Net<'b>, Net<'b>),
    ) -> Vec<Net<'b>> {
        let ranges: Vec<_> = data.iter().map(|net| net.range).collect();
        let data = data.iter().filter(|net| net.range.constant().is_none()).map(|net| net.id()).collect();
        self.memory(name, depth, &ranges, read, Contents::Ram { address: write.0.id(), enable: write.1.id(), data })
    }

    /// A [RAM](Self::ram) that is read in every cycle. Unless lookups take one cycle, it has an output register.
    pub fn pipelined_ram<'b>(
        &'b self,
        name: &str,
        depth: usize,
        data: &[Net<'b>],
        write: (Net<'b>, Net<'b>),
        address: Net<'b>,
    ) -> Vec<Net<'b>> {
        let due = address.cycle() + self.pipeline().lookup_cycles.min(2);
        self.ram(name, depth, data, write, (address, self.constant(1))).into_iter().map(|it| it.until(due)).collect()
    }

    pub(super) fn memory<'b>(
        &'b self,
        name: &str,
        depth: usize,
        ranges: &[Range],
        (address, enable): (Net<'b>, Net<'b>),
        contents: Contents,
    ) -> Vec<Net<'b>> {
        let fields = ranges.iter().copied().filter(|range| range.constant().is_none()).collect();
        let cycle = address.later(1).cycle;
        let (address, enable) = (address.id(), enable.as_enable());
        let (name, stage) = (self.full_name(self.level(), name), self.stage_at(self.level()));
        let memory = self.edit(|module| {
            let (name, style, output_register) = (name.clone(), MemoryStyle::Auto, false);
            module.memories.push(Memory {
                name,
                depth,
                fields,
                address,
                enable,
                output_register,
                contents,
                style,
                stage,
            });
            module.memories.len() - 1
        });
        let mut fields = 0..;
        let mut read = || Op::Read { memory, field: fields.next().unwrap_or_default() };
        let word = |(field, &range)| Net {
            cycle,
            ..self.define(&field_name(&format!("{name}_word"), field, ranges.len()), range, &mut read)
        };
        ranges.iter().enumerate().map(word).collect()
    }
}
