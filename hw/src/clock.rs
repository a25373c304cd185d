//! Estimates the highest clock of a circuit after routing, from the longest path in its netlist.

use crate::circuit::{Contents, Memory, MemoryStyle, Module, NetId, Op};
use crate::cost::Resources;
use crate::design::Family;
use crate::design::family::Delays;
use crate::hdl::address_bits;

/// Yosys makes adders of narrower operands from LUTs.
const NARROWEST_CARRY_CHAIN: u32 = 4;

/// A net with so many loads stalls a whole pipeline. Its long wires delay those registers, and not the gates that read it.
const WIDE_ENABLE: u32 = 512;

/// The share of a long wire that each doubling of a net's readers in an adder graph adds.
const SCATTER: f64 = 0.35;

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// What the longest path allows, and where that ends.
    pub path_mhz: f64,
    end: String,
    /// The highest clock of the chip's blocks, and their kind.
    ceiling: Option<(f64, &'static str)>,
}

impl Estimate {
    pub fn mhz(&self) -> f64 {
        self.within(1.0)
    }

    /// The highest clock if the longest path is faster than it seems by this ratio.
    pub fn within(&self, margin: f64) -> f64 {
        self.ceiling.map_or(f64::MAX, |(mhz, _)| mhz).min(self.path_mhz * margin)
    }

    /// What holds the clock back, in words.
    pub fn limit(&self) -> String {
        match self.ceiling {
            Some((mhz, kind)) if mhz < self.path_mhz => format!("its {kind}"),
            _ => format!("the path to {}", self.end),
        }
    }
}

/// `resources` are those of `top`.
pub fn estimate(top: &Module, family: Family, resources: Resources) -> Estimate {
    let delays = family.data().delays;
    let (longest, end) = Paths::new(top, delays, family.fabric().lut_inputs).longest();
    let crowding = 1.0 + delays.crowding * (resources.logic_cells as f64 / 1e4).sqrt();
    let ceiling = family.router().and_then(|router| router.ceiling(resources.dsp_blocks, resources.block_rams));
    Estimate { path_mhz: 1e3 / ((delays.register + longest) * crowding), end, ceiling }
}

/// When a net settles, in nanoseconds after a flip-flop's output would.
#[derive(Clone, Default)]
struct Arrival {
    time: f64,
    /// The longest carry chain on the way. Those of adders in a row run side by side.
    carry: f64,
    /// The nets that feed the gates which have yet to be made into LUTs: the net itself if there are none.
    inputs: Vec<usize>,
    /// How many bits of those nets one bit depends on.
    signals: u32,
}

impl Arrival {
    fn settled(net: usize, time: f64) -> Self {
        Self { time, carry: 0.0, inputs: vec![net], signals: 1 }
    }
}

/// One instance of a module.
struct Part<'m> {
    module: &'m Module,
    /// The index of its first net among all.
    first: usize,
    /// The top level's instance that it is in.
    layer: &'m str,
}

/// All nets of a hierarchy.
struct Paths<'m> {
    parts: Vec<Part<'m>>,
    /// By net: its part, and for a port the net that drives it.
    nets: Vec<(usize, Option<usize>)>,
    /// By net: the inputs of LUTs and flip-flops that each of its bits drives.
    loads: Vec<u32>,
    /// By net: how many of its bits adders pick up, among bits of other nets.
    gathered: Vec<u32>,
    arrivals: Vec<Option<Arrival>>,
    delays: Delays,
    lut_inputs: u32,
}

impl<'m> Paths<'m> {
    fn new(top: &'m Module, delays: Delays, lut_inputs: usize) -> Self {
        let (parts, nets, loads, gathered, arrivals) = Default::default();
        let mut paths = Self { parts, nets, loads, gathered, arrivals, delays, lut_inputs: lut_inputs as u32 };
        paths.add(top, "");
        (paths.loads, paths.arrivals) = (vec![0; paths.nets.len()], vec![None; paths.nets.len()]);
        paths.gathered = paths.loads.clone();
        for net in 0..paths.nets.len() {
            let (module, first) = paths.part(net);
            let (own, op) = (module.nets[net - first].range.bits(), &module.nets[net - first].op);
            for operand in op.operands().filter(|_| !is_wiring(module, op)) {
                let is_control =
                    matches!(*op, Op::Mux { select: it, .. } | Op::Register { enable: Some(it), .. } if it == operand);
                let driver = paths.driver(first + operand);
                paths.loads[driver] += if is_control { own } else { 1 };
                if matches!(op, Op::Add(..) | Op::AddCarry(..)) && is_gathered(module, operand) {
                    paths.count_gathered(first + operand, module.nets[operand].range.bits());
                }
            }
        }
        paths
    }

    /// Returns the index of the module's first net.
    fn add(&mut self, module: &'m Module, layer: &'m str) -> usize {
        let first = self.nets.len();
        self.nets.resize(first + module.nets.len(), (self.parts.len(), None));
        self.parts.push(Part { module, first, layer });
        let mut firsts = Vec::new();
        for instance in &module.instances {
            let inner = self.add(&instance.module, if layer.is_empty() { &instance.name } else { layer });
            let fields = instance.module.inputs.iter().flat_map(|port| &port.fields);
            for (field, driver) in fields.zip(instance.inputs.iter().flatten()) {
                self.nets[inner + field].1 = Some(first + driver);
            }
            firsts.push(inner);
        }
        for (net, definition) in module.nets.iter().enumerate() {
            if let Op::Output { instance, port, field } = definition.op {
                let inner = module.instances[instance].module.outputs[port].fields[field];
                self.nets[first + net].1 = Some(firsts[instance] + inner);
            }
        }
        first
    }

    fn part(&self, net: usize) -> (&'m Module, usize) {
        let part = &self.parts[self.nets[net].0];
        (part.module, part.first)
    }

    /// The logic or the register behind any ports and copies.
    fn driver(&self, net: usize) -> usize {
        let (module, first) = self.part(net);
        match module.nets[net - first].op {
            Op::Copy(source) if module.nets[source].range.bits() == module.nets[net - first].range.bits() => {
                self.driver(first + source)
            }
            _ => self.nets[net].1.map_or(net, |driver| self.driver(driver)),
        }
    }

    /// Notes that an adder takes so many of a net's bits.
    fn count_gathered(&mut self, net: usize, bits: u32) {
        let net = self.driver(net);
        let (module, first) = self.part(net);
        match module.nets[net - first].op {
            Op::Join { high, low, bits: split } => {
                self.count_gathered(first + low, split.min(module.nets[low].range.bits()));
                self.count_gathered(first + high, module.nets[high].range.bits());
            }
            Op::Copy(source) | Op::ShiftRight(source, _) | Op::Xor(source, _)
                if is_wiring(module, &module.nets[net - first].op) =>
            {
                self.count_gathered(first + source, bits);
            }
            _ => self.gathered[net] += bits,
        }
    }

    /// The levels of LUTs that take in so many signals.
    fn levels(&self, signals: u32) -> f64 {
        if signals > 1 { f64::from((signals - 1).ilog(self.lut_inputs) + 1) } else { 0.0 }
    }

    fn settled(&self, arrival: &Arrival) -> f64 {
        arrival.time + arrival.carry + self.levels(arrival.signals) * self.delays.lut
    }

    fn fanout(&self, loads: u32) -> f64 {
        f64::from(loads.max(1)).log2() * self.delays.fanout
    }

    fn arrival(&mut self, net: usize) -> Arrival {
        let net = self.driver(net);
        if let Some(known) = &self.arrivals[net] {
            return known.clone();
        }
        let mut arrival = self.work_out(net);
        // Logic that many inputs read keeps a LUT of its own.
        if (self.lut_inputs + 1..WIDE_ENABLE).contains(&self.loads[net]) && arrival.signals > 0 {
            arrival = Arrival::settled(net, self.settled(&arrival) + self.fanout(self.loads[net]));
        }
        // The adders of a graph that read one net lie all over that graph.
        let (module, first) = self.part(net);
        let readers = self.gathered[net] / module.nets[net - first].range.bits();
        if readers > 1 && arrival.signals > 0 {
            arrival.time += self.delays.long_wire * f64::from(readers).log2() * SCATTER;
        }
        self.arrivals[net].insert(arrival).clone()
    }

    fn work_out(&mut self, net: usize) -> Arrival {
        let ((module, first), delays) = (self.part(net), self.delays);
        let (definition, source) = (&module.nets[net - first], |time| Arrival::settled(net, time));
        let operands: Vec<_> = match definition.op {
            Op::Constant(_) => return Arrival::default(),
            Op::Register { next, .. } if matches!(module.nets[next].op, Op::Multiply(..)) => {
                return source(delays.long_wire);
            }
            Op::Register { .. } | Op::Input | Op::Output { .. } | Op::Multiply(..) => return source(0.0),
            Op::Read { memory, .. } => return source(self.read_time(&module.memories[memory])),
            ref op => op.operands().map(|it| (self.arrival(first + it), module.nets[it].range.bits())).collect(),
        };
        let latest = |time: &dyn Fn(&Arrival) -> f64| operands.iter().map(|it| time(&it.0)).fold(0.0, f64::max);
        let mut inputs: Vec<_> = operands.iter().flat_map(|it| &it.0.inputs).copied().collect();
        let listed = inputs.len();
        inputs.sort_unstable();
        inputs.dedup();
        let repeats = listed - inputs.len();
        let gates = |signals| Arrival { time: latest(&|it| it.time + it.carry), carry: 0.0, inputs, signals };
        let all_bits = operands.iter().map(|(it, bits)| it.signals * bits).sum();
        let widest = operands.iter().filter(|it| it.0.signals > 0).map(|it| it.1).max().unwrap_or(0);
        let is_adder = matches!(definition.op, Op::Add(..) | Op::AddCarry(..) | Op::Subtract(..) | Op::Less(..));
        match definition.op {
            ref op if is_wiring(module, op) => {
                let signals = operands.iter().map(|it| it.0.signals).max().unwrap_or(0);
                Arrival { carry: latest(&|it| it.carry), signals, ..source(latest(&|it| it.time)) }
            }
            _ if is_adder && widest >= NARROWEST_CARRY_CHAIN => Arrival {
                carry: latest(&|it| it.carry).max(f64::from(widest) * delays.adder_bit),
                ..source(latest(&|it| self.settled(it) - it.carry) + delays.adder)
            },
            _ if is_adder || matches!(definition.op, Op::Equal(..)) => gates(all_bits),
            _ => gates(operands.iter().map(|it| it.0.signals).sum::<u32>() - repeats as u32),
        }
    }

    fn read_time(&self, memory: &Memory) -> f64 {
        let MemoryStyle::Block(shape) = memory.style else { return 0.0 };
        let own = if memory.output_register { 0.0 } else { self.delays.unregistered_ram };
        own + self.delays.long_wire + self.levels(memory.depth.div_ceil(shape.words) as u32) * self.delays.lut / 2.0
    }

    /// What a memory adds to the paths that end at its address.
    fn address_time(&self, memory: &Memory) -> f64 {
        match memory.style {
            MemoryStyle::Block(_) => return self.delays.long_wire,
            MemoryStyle::SinglePort => return self.delays.long_wire + self.delays.lut,
            _ => {}
        }
        // Each address bit beyond a LUT's takes a multiplexer, of which several share a level.
        let luts = memory.depth.div_ceil(1 << self.lut_inputs) * memory.width();
        let multiplexers = f64::from(address_bits(memory.depth).saturating_sub(self.lut_inputs));
        self.fanout(luts as u32) + self.delays.lut * (1.0 + multiplexers / 3.0)
    }

    /// The time of the longest path, and where it ends.
    fn longest(mut self) -> (f64, String) {
        let mut longest = (0.0, "", "");
        for index in 0..self.parts.len() {
            let Part { module, first, layer } = self.parts[index];
            let inward = if module.dsp_ports().is_some() { self.delays.long_wire } else { 0.0 };
            let mut ends: Vec<(NetId, f64, &str)> = Vec::new();
            for net in module.nets.iter().filter(|net| matches!(net.op, Op::Register { .. })) {
                ends.extend(net.op.operands().map(|input| (input, inward, &net.name[..])));
            }
            for memory in &module.memories {
                let (time, mut inputs) = (self.address_time(memory), vec![memory.address]);
                if let Contents::Ram { address, enable, .. } = memory.contents {
                    inputs.extend([address, enable]);
                }
                ends.extend(inputs.into_iter().map(|input| (input, time, &memory.name[..])));
                ends.extend(memory.enable.map(|input| (input, self.fanout(memory.width() as u32), &memory.name[..])));
            }
            for (input, after, name) in ends {
                let arrival = self.arrival(first + input);
                let loads = self.loads[self.driver(first + input)];
                let spread = if loads >= WIDE_ENABLE { self.fanout(loads) + self.delays.long_wire } else { 0.0 };
                let time = self.settled(&arrival) + after + spread;
                if time > longest.0 {
                    longest = (time, name, layer);
                }
            }
        }
        (longest.0, format!("`{}` in {}", longest.1, longest.2))
    }
}

/// The inversion of some bits of a word counts too: the logic that reads them takes it in.
fn is_wiring(module: &Module, op: &Op) -> bool {
    match *op {
        Op::Xor(word, mask) => matches!(module.nets[mask].op, Op::Constant(0..)) && module.nets[word].range.bits() > 1,
        _ => matches!(op, Op::Copy(_) | Op::ShiftRight(..) | Op::Join { .. }),
    }
}

/// Whether a net is put together from the bits of others.
fn is_gathered(module: &Module, net: NetId) -> bool {
    let op = &module.nets[net].op;
    is_wiring(module, op) && !matches!(op, Op::Copy(_) | Op::ShiftRight(..))
}
