//! Tables whose contents are loaded at run time, and the bus that writes them.
//!
//! A block describes such a table much as it does a ROM. Once all layers are there, [`Builder::connect_tables`] makes
//! each a RAM, and brings the bus to it through the ports of the modules above.

use super::SMALL_MEMORY_WORDS;
use super::{Builder, Contents, Definition, Instance, Memory, MemoryStyle, Module, Net, NetId, Op, Port, Range};

/// A wider table is split, so that the bus stays narrow.
const MOST_TABLE_BITS: u32 = 144;
const BYTE: Range = Range::of_width(8, false);
const PORTS: [&str; 4] = ["load_word", "load_address", "load_table", "load_write"];

/// A table, with what it is to hold.
pub struct Table {
    pub depth: usize,
    /// The first is in the low bits of a word.
    pub fields: Vec<Range>,
    /// Word by word.
    pub values: Vec<i64>,
}

impl Table {
    pub fn width(&self) -> usize {
        self.fields.iter().map(|field| field.bits() as usize).sum()
    }
}

#[derive(Clone)]
pub struct LoadBus<'b> {
    /// Bytes, from the lowest. They and `address` hold in the cycle after `write`.
    pub word: Vec<Net<'b>>,
    pub address: Net<'b>,
    pub table: Net<'b>,
    pub write: Net<'b>,
}

impl<'b> LoadBus<'b> {
    fn ports(&self) -> [Vec<Net<'b>>; 4] {
        [self.word.clone(), vec![self.address], vec![self.table], vec![self.write]]
    }

    fn of_ports([word, address, table, write]: [Vec<Net<'b>>; 4]) -> Self {
        Self { word, address: address[0], table: table[0], write: write[0] }
    }

    /// Sends the bus out of the current module.
    pub fn leave(&self) -> Self {
        let (b, ports) = (self.write.builder(), self.ports());
        Self::of_ports(std::array::from_fn(|port| b.output_bus(PORTS[port], &ports[port], None)))
    }

    /// High while the word for a table is on the bus.
    pub fn writes(&self, table: usize) -> Net<'b> {
        (self.write & self.table.equals(table as i64)).register_flag("writing")
    }

    /// The bits of the word from `first` on, as a value of `range`.
    pub fn field(&self, first: u32, range: Range) -> Net<'b> {
        let end = first + range.bits();
        let piece = |high: Net<'b>, byte: u32| {
            let (from, to) = (first.max(8 * byte), end.min(8 * byte + 8));
            high.join((self.word[byte as usize] >> (from % 8)).low_bits(to - from), to - from)
        };
        (first / 8..end.div_ceil(8)).rev().fold(self.write.builder().constant(0), piece).within(range)
    }
}

impl Builder {
    /// A [lookup](Self::lookup). With `room`, the columns are loaded, and each may then hold any values of its range.
    pub fn parameters<'b>(
        &'b self,
        name: &str,
        address: Net<'b>,
        columns: &[Vec<i64>],
        room: Option<&[Range]>,
    ) -> Vec<Net<'b>> {
        let Some(room) = room else { return self.lookup(name, address, columns) };
        let (due, depth) = (address.cycle() + self.pipeline().lookup_cycles, columns[0].len());
        let address = if depth <= SMALL_MEMORY_WORDS { address.until(due - 1) } else { address };
        let size = (MOST_TABLE_BITS / room.iter().map(|range| range.bits()).fold(1, u32::max)) as usize;
        let parts = columns.chunks(size).zip(room.chunks(size));
        let words = self.each("part", parts, |(columns, room)| self.table(name, address, columns, room)).concat();
        words.into_iter().map(|word| if depth == 1 { word.at_cycle(due) } else { word.until(due) }).collect()
    }

    /// One column of [parameters](Self::parameters), whose entry arrives with `user`.
    pub fn parameters_for<'b>(
        &'b self,
        user: Net<'b>,
        (name, address): (&str, Net<'b>),
        column: Vec<i64>,
        room: Option<Range>,
    ) -> Net<'b> {
        let address = address.until(user.cycle() - self.pipeline().lookup_cycles);
        self.parameters(name, address, &[column], room.as_ref().map(std::slice::from_ref))[0]
    }

    /// A number. With `room` it is loaded, and may be any of that range.
    pub fn parameter(&self, name: &str, value: i64, room: Option<Range>) -> Net<'_> {
        room.map_or(self.constant(value), |room| self.table(name, self.constant(0), &[vec![value]], &[room])[0])
    }

    fn table<'b>(&'b self, name: &str, address: Net<'b>, columns: &[Vec<i64>], room: &[Range]) -> Vec<Net<'b>> {
        let fits = |(column, room): (&Vec<i64>, &Range)| room.holds(Range::spanning(column.iter().copied()));
        assert!(self.is_outline() || columns.iter().zip(room).all(fits), "{name} must lie within its room");
        let stored = Vec::from_iter(columns.iter().zip(room).filter(|(_, room)| room.constant().is_none()));
        let depth = columns[0].len();
        let values = (0..depth).flat_map(|word| stored.iter().map(move |(column, _)| column[word])).collect();
        let words = self.memory(name, depth, room, (address, self.constant(1)), Contents::Rom(values));
        self.edit(|module| module.memories.last_mut().into_iter().for_each(|it| it.style = MemoryStyle::Loaded));
        words
    }

    /// The tables of the current module's instances, in the order in which they are numbered.
    pub fn tables(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        let mut list = |module: &Module| {
            for Memory { depth, fields, contents, .. } in loaded(module).map(|index| &module.memories[index]) {
                let Contents::Rom(values) = contents else { unreachable!("a table starts as a ROM") };
                tables.push(Table { depth: *depth, fields: fields.clone(), values: values.clone() });
            }
        };
        self.edit(|module| module.visit(&mut list));
        tables
    }

    /// Lets `bus` write those tables, which it numbers from `first`. `styles` has an entry for each.
    pub fn connect_tables(&self, bus: &LoadBus<'_>, first: usize, styles: &[MemoryStyle]) {
        let bus = bus.ports().map(|port| Vec::from_iter(port.iter().map(|net| (net.id(), net.range()))));
        let mut tables = Tables { first, done: 0, styles, is_registered: self.pipeline().extra_registers };
        self.edit(|top| tables.connect_instances(top, &bus, true));
    }
}

fn loaded(module: &Module) -> impl Iterator<Item = usize> {
    (0..module.memories.len()).filter(|&index| module.memories[index].style == MemoryStyle::Loaded)
}

/// The nets of each of the bus's ports in a finished module.
type Wires = [Vec<(NetId, Range)>; 4];

fn push(module: &mut Module, range: Range, op: Op) -> (NetId, Range) {
    module.nets.push(Definition { name: String::new(), range, op, stage: None });
    (module.nets.len() - 1, range)
}

fn ids(nets: &[(NetId, Range)]) -> Vec<NetId> {
    nets.iter().map(|net| net.0).collect()
}

/// Adds an instance that reads the bus, and returns the nets of its outputs.
fn attach(
    parent: &mut Module,
    bus: &Wires,
    [kind, doc]: [&str; 2],
    describe: impl for<'b> FnOnce(LoadBus<'b>),
) -> Vec<Vec<(NetId, Range)>> {
    let module = Builder::elaborate(|b| {
        let outside = bus.each_ref().map(|port| Vec::from_iter(port.iter().map(|net| b.wire(net.1))));
        b.module(kind, kind, doc, || {
            b.stage(doc);
            describe(LoadBus::of_ports(std::array::from_fn(|port| b.input_bus(PORTS[port], &outside[port], None))));
        });
    });
    let instance = parent.instances.len();
    let output = |(port, Port { fields, .. }): (usize, &Port)| {
        let net =
            |(field, &net): (usize, &NetId)| push(parent, module.nets[net].range, Op::Output { instance, port, field });
        fields.iter().enumerate().map(net).collect()
    };
    let outputs = module.outputs.iter().enumerate().map(output).collect();
    parent.instances.push(Instance { name: kind.into(), module, inputs: bus.iter().map(|port| ids(port)).collect() });
    outputs
}

struct Tables<'a> {
    first: usize,
    done: usize,
    styles: &'a [MemoryStyle],
    /// Whether each layer has registers for the bus.
    is_registered: bool,
}

impl Tables<'_> {
    fn connect_instances(&mut self, parent: &mut Module, bus: &Wires, are_layers: bool) {
        for Instance { module, inputs, .. } in &mut parent.instances {
            let (mut depth, mut width) = (2, 0);
            module.visit(&mut |module| {
                for memory in loaded(module).map(|index| &module.memories[index]) {
                    (depth, width) = (depth.max(memory.depth), width.max(memory.width()));
                }
            });
            if width == 0 {
                continue;
            }
            let mut inner =
                bus.each_ref().map(|port| Vec::from_iter(port.iter().map(|net| push(module, net.1, Op::Input))));
            for ((name, outer), inner) in PORTS.iter().zip(bus).zip(&inner) {
                module.inputs.push(Port { name: (*name).into(), fields: ids(inner), pitch: inner[0].1.bits() });
                inputs.push(ids(outer));
            }
            if are_layers && self.is_registered {
                let title = ["load_registers", "The layer's own copy of the bus that loads its tables."];
                let copy = attach(module, &inner, title, |LoadBus { word, address, table, write }| {
                    let word =
                        write.builder().each("byte", &word[..width.div_ceil(8)], |it| it.within(BYTE).register("word"));
                    let address = address.within(Range::below(depth)).register("address");
                    LoadBus { word, address, table: table.register("number"), write: write.register_flag("write") }
                        .leave();
                });
                inner = copy.try_into().expect("the bus has four ports");
            }
            self.connect_memories(module, &inner);
            self.connect_instances(module, &inner, false);
            *module = std::mem::take(module).finished();
        }
    }

    /// Makes the module's own tables RAMs, and those of one word registers.
    fn connect_memories(&mut self, module: &mut Module, bus: &Wires) {
        let own = Vec::from_iter(loaded(module));
        if own.is_empty() {
            return;
        }
        let fields = Vec::from_iter(own.iter().map(|&index| module.memories[index].fields.clone()));
        let ports = attach(module, bus, ["load_ports", "Takes each table's words off the bus."], |bus| {
            let b = bus.write.builder();
            b.each("table", fields.iter().enumerate(), |(table, fields)| {
                b.output(&format!("write_{table}"), bus.writes(self.first + self.done + table));
                let mut end = 0;
                let field = |&range: &Range| {
                    end += range.bits();
                    bus.field(end - range.bits(), range)
                };
                b.output_bus(&format!("data_{table}"), &Vec::from_iter(fields.iter().map(field)), None);
            });
        });
        for (&index, ports) in own.iter().zip(ports.chunks(2)) {
            let (enable, data, memory) = (ports[0][0].0, ids(&ports[1]), &mut module.memories[index]);
            for net in module.nets.iter_mut().filter(|_| memory.depth == 1) {
                if let Op::Read { memory, field } = net.op
                    && memory == index
                {
                    net.op = Op::Register { next: data[field], enable: Some(enable), reset: None };
                }
            }
            (memory.style, memory.contents) =
                (self.styles[self.done], Contents::Ram { address: bus[1][0].0, enable, data });
            self.done += 1;
        }
    }
}
