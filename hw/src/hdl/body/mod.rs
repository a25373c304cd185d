//! The statements of one Verilog module.
//!
//! Every signal is declared unsigned and every operand is cut or extended to its operation's width, so no result
//! rests on Verilog's rules for width and sign. Only products keep their operands' own widths, for the DSP blocks.

mod expression;

use super::primitives::{MemoryText, WriteText};
use super::wires::{Bit, Wires, constant, span};
use super::{address_bits, comment, memory};
use crate::circuit::{Contents, Instance, Memory, Module, NetId, Op, Port, Range};
use expression::feeds_adder;
use std::collections::HashMap;

pub(super) fn port_width(port: &Port) -> usize {
    port.fields.len() * port.pitch as usize
}

/// The Verilog name and the width of each port: clock, reset, inputs, outputs.
pub(super) fn ports(module: &Module) -> Vec<(String, usize)> {
    let mut names = super::Names::default();
    let listed = module.inputs.iter().chain(&module.outputs).map(|port| (port.name.as_str(), port_width(port)));
    [("aclk", 1), ("aresetn", 1)].into_iter().chain(listed).map(|(name, width)| (names.claim(name), width)).collect()
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Body {
    pub code: String,
    /// The name and the text of each memory image.
    pub images: Vec<(String, String)>,
    /// The module of its [inverting](Inverting) adders, if it has any.
    pub adder: Option<String>,
}

/// The body of the module `name`, whose instances are of the modules `children`. A layer delays reset for all its parts,
/// since the flip-flops of a chip's tile share a reset, and a copy in each part would leave too many tiles half empty.
pub(super) fn body(module: &Module, name: &str, children: &[&str], is_layer: bool) -> Body {
    let mut writer = Writer::new(module, name);
    let memories: Vec<_> = module.memories.iter().map(|memory| writer.declare_memory(memory)).collect();
    let instances: Vec<_> = module.instances.iter().map(|instance| writer.declare_instance(instance)).collect();
    let registers = writer.declare_sources(&memories, &instances);
    if module.late_reset && is_layer {
        writer.register_reset();
    }

    for stage in std::iter::once(None).chain((0..module.stages.len()).map(Some)) {
        writer.stage(stage, &registers, &memories);
    }
    let mut rest = Vec::new();
    for ((instance, declared), child) in module.instances.iter().zip(&instances).zip(children) {
        rest.push(writer.instantiate(instance, declared, child));
    }
    let outputs = module.outputs.iter().zip(ports(module).split_off(2 + module.inputs.len()));
    rest.push(
        outputs.map(|(port, (name, _))| format!("assign {name} = {};\n", writer.bus(port, &port.fields))).collect(),
    );
    let unread = writer.wires.unread();
    if !unread.is_empty() {
        let (name, bits) = (writer.wires.names.claim("unused"), writer.wires.read(&unread));
        rest.push(format!("wire {name} = &{{1'd0, {bits}}};\n"));
    }
    let mut code = format!("{}\n\n{}", writer.body.code.trim(), rest.join("\n"));
    if let Some((primitives, ports)) = module.primitives.zip(module.dsp_ports()) {
        code = primitives.or_else(&primitives.dsp(ports), &code);
    }
    Body { code, ..writer.body }
}

/// A memory or an instance: its name, and the signals that it drives.
struct Declared {
    name: String,
    outputs: Vec<(String, Vec<Bit>)>,
}

struct Writer<'m> {
    module: &'m Module,
    name: &'m str,
    wires: Wires,
    clock: Bit,
    reset: Bit,
    /// The module's own register for reset, which is active high.
    late_reset: Option<Bit>,
    /// By net: its name, which a plain copy passes on to the nameless logic that drives it.
    labels: Vec<&'m str>,
    /// By net, once it has a place in the text.
    bits: Vec<Option<Vec<Bit>>>,
    /// By net: how many operations and ports read it.
    readers: Vec<usize>,
    feeds_adder: Vec<bool>,
    /// What is being written, after which its intermediate values are named.
    subject: String,
    /// The net that enables it.
    enable: Option<NetId>,
    /// The stage that is being written, and the wires that are declared for it and assigned in later ones.
    stage: Option<usize>,
    unassigned: HashMap<NetId, String>,
    body: Body,
}

impl<'m> Writer<'m> {
    fn new(module: &'m Module, name: &'m str) -> Self {
        let mut wires = Wires::default();
        let (clock, reset) = (wires.add("aclk", 1).1[0], wires.add("aresetn", 1).1[0]);
        let mut bits = vec![None; module.nets.len()];
        for port in &module.inputs {
            let bus = wires.add(&port.name, port_width(port)).1;
            for (&net, field) in port.fields.iter().zip(bus.chunks(port.pitch as usize)) {
                bits[net] = Some(field[..module.nets[net].range.bits() as usize].to_vec());
            }
        }
        for port in &module.outputs {
            wires.names.claim(&port.name);
        }
        let mut readers = vec![0; module.nets.len()];
        module.nets.iter().flat_map(|net| net.op.operands()).for_each(|net| readers[net] += 1);
        let driving = module.instances.iter().flat_map(|instance| instance.inputs.iter().flatten());
        module.outputs.iter().flat_map(|port| &port.fields).chain(driving).for_each(|&net| readers[net] += 1);
        let mut labels: Vec<_> = module.nets.iter().map(|net| net.name.as_str()).collect();
        for (net, copy) in module.nets.iter().enumerate() {
            if let Op::Copy(source) = copy.op
                && labels[source].is_empty()
                && module.nets[source].range.widened() == copy.range.widened()
                && module.nets[source].op.operands().next().is_some()
            {
                labels.swap(net, source);
            }
        }
        Self {
            module,
            name,
            wires,
            clock,
            reset,
            late_reset: None,
            labels,
            bits,
            readers,
            feeds_adder: feeds_adder(module),
            subject: String::new(),
            enable: None,
            stage: None,
            unassigned: HashMap::new(),
            body: Body::default(),
        }
    }

    fn range(&self, net: NetId) -> Range {
        self.module.nets[net].range
    }

    fn declare(&mut self, kind: &str, wish: &str, width: usize) -> (String, Vec<Bit>) {
        let (name, bits) = self.wires.add(wish, width);
        self.body.code += &format!("{kind} {}{name};\n", span(width));
        (name, bits)
    }

    fn declare_instance(&mut self, instance: &Instance) -> Declared {
        let name = self.wires.names.claim(&instance.name);
        let wire = |port: &Port| self.declare("wire", &format!("{name}_{}", port.name), port_width(port));
        Declared { outputs: instance.module.outputs.iter().map(wire).collect(), name }
    }

    fn declare_memory(&mut self, memory: &Memory) -> Declared {
        let name = self.wires.names.claim(&memory.name);
        Declared { outputs: vec![self.declare("wire", &format!("{name}_word"), memory.width())], name }
    }

    fn register_reset(&mut self) {
        let (name, bits) = self.declare("(* keep *) reg", "resetting", 1);
        let [clock, reset] = [self.clock, self.reset].map(|bit| self.wires.read(&[bit]));
        let note =
            comment("The layer's own copy of reset, a cycle late. `keep` stops synthesis from merging the copies.");
        self.body.code += &format!("\n{note}(* keep *) always @(posedge {clock}) {name} <= !{reset};\n");
        self.late_reset = Some(bits[0]);
    }

    /// Places the nets that no logic of this module drives, and returns the registers with their names.
    fn declare_sources(&mut self, memories: &[Declared], instances: &[Declared]) -> Vec<(NetId, String)> {
        let (module, mut registers) = (self.module, Vec::new());
        for (net, definition) in module.nets.iter().enumerate() {
            let width = definition.range.bits() as usize;
            self.bits[net] = Some(match definition.op {
                Op::Constant(value) => constant(value, width as u32),
                Op::Register { next, .. } => {
                    // Yosys 0.69 may put the registers after a product into two iCE40 DSP blocks at once, and then
                    // loses a multiplier or crashes. Keeping the first one's name stops it there.
                    let kind = if matches!(module.nets[next].op, Op::Multiply(..)) { "(* keep *) reg" } else { "reg" };
                    let (name, bits) = self.declare(kind, self.labels[net], width);
                    registers.push((net, name));
                    bits
                }
                Op::Read { memory, field } => {
                    let start: u32 = module.memories[memory].fields[..field].iter().map(|range| range.bits()).sum();
                    memories[memory].outputs[0].1[start as usize..][..width].to_vec()
                }
                Op::Output { instance, port, field } => {
                    let pitch = module.instances[instance].module.outputs[port].pitch as usize;
                    instances[instance].outputs[port].1[field * pitch..][..width].to_vec()
                }
                _ => continue,
            });
        }
        registers
    }

    /// One stage under its comment: its wires, then its registers and memories.
    fn stage(&mut self, stage: Option<usize>, registers: &[(NetId, String)], memories: &[Declared]) {
        let (module, before) = (self.module, std::mem::take(&mut self.body.code));
        self.stage = stage;
        for net in (0..module.nets.len()).filter(|&net| module.nets[net].stage == stage) {
            if !self.labels[net].is_empty() {
                self.labels[net].clone_into(&mut self.subject);
                self.bits(net);
            }
            if let Some(name) = self.unassigned.remove(&net) {
                let wiring = self.wiring(net);
                let expression = self.driver(net, wiring);
                self.body.code += &format!("assign {name} = {expression};\n");
            }
        }
        let registers = registers.iter().filter(|(net, _)| module.nets[*net].stage == stage);
        let clocked: Vec<_> = registers.map(|(net, name)| self.register(*net, name)).collect();
        if !clocked.is_empty() {
            let clock = self.wires.read(&[self.clock]);
            self.body.code += &format!("always @(posedge {clock}) begin\n    {}\nend\n", clocked.join("\n    "));
        }
        for (memory, declared) in module.memories.iter().zip(memories).filter(|(memory, _)| memory.stage == stage) {
            self.memory(memory, declared);
        }
        let code = std::mem::replace(&mut self.body.code, before);
        if !code.is_empty() {
            self.body.code += &format!("\n{}{code}", stage.map_or(String::new(), |at| comment(&module.stages[at])));
        }
    }

    fn wire(&mut self, net: NetId, width: u32, expression: &str) -> Vec<Bit> {
        let role = match self.module.nets[net].op {
            _ if self.enable == Some(net) => "enable",
            Op::Add(..) | Op::AddCarry(..) => "sum",
            Op::Subtract(..) => "difference",
            Op::Multiply(..) => "product",
            Op::Mux { .. } => "choice",
            Op::Equal(..) | Op::Less(..) => "test",
            _ => "term",
        };
        let wish = if self.labels[net].is_empty() { &format!("{}_{role}", self.subject) } else { self.labels[net] };
        let (name, bits) = self.wires.add(wish, width as usize);
        self.body.code += &format!("wire {}{name} = {expression};\n", span(width as usize));
        bits
    }

    /// A net's bits, for which it gets a wire unless it is nameless wiring.
    fn bits(&mut self, net: NetId) -> Vec<Bit> {
        if let Some(bits) = &self.bits[net] {
            return bits.clone();
        }
        let width = self.range(net).bits();
        if !self.labels[net].is_empty() && self.module.nets[net].stage > self.stage {
            let (name, bits) = self.declare("wire", self.labels[net], width as usize);
            self.unassigned.insert(net, name);
            return self.bits[net].insert(bits).clone();
        }
        let bits = match self.wiring(net) {
            Some(bits) if self.labels[net].is_empty() => bits,
            wiring => {
                let expression = self.driver(net, wiring);
                self.wire(net, width, &expression)
            }
        };
        self.bits[net].insert(bits).clone()
    }

    /// What a net's wire is assigned: its wiring if it has any, and else its logic.
    fn driver(&mut self, net: NetId, wiring: Option<Vec<Bit>>) -> String {
        match wiring {
            Some(bits) => self.wires.read(&bits),
            None => self.expression(net, self.range(net).bits()),
        }
    }

    fn wiring(&mut self, net: NetId) -> Option<Vec<Bit>> {
        let width = self.range(net).bits();
        match self.module.nets[net].op {
            Op::Copy(a) => Some(self.resized(a, width)),
            Op::ShiftRight(a, by) => Some(self.resized(a, width + by).split_off(by as usize)),
            Op::Join { high, low, bits } => {
                Some([self.resized(low, bits.min(width)), self.resized(high, width.saturating_sub(bits))].concat())
            }
            _ => None,
        }
    }

    fn resized(&mut self, net: NetId, width: u32) -> Vec<Bit> {
        let mut bits = self.bits(net);
        let fill = if self.range(net).signed() { bits[bits.len() - 1] } else { Bit::Constant(false) };
        bits.resize(width as usize, fill);
        bits
    }

    fn condition(&mut self, enable: Option<NetId>) -> String {
        self.enable = enable;
        enable.map(|enable| format!("if ({}) ", self.value(enable, 1))).unwrap_or_default()
    }

    /// `nets` as the fields of `port`.
    fn bus(&mut self, port: &Port, nets: &[NetId]) -> String {
        self.subject.clone_from(&port.name);
        if let [net] = *nets {
            return self.value(net, port.pitch);
        }
        let bits: Vec<_> = nets.iter().flat_map(|&net| self.resized(net, port.pitch)).collect();
        self.wires.read(&bits)
    }

    fn register(&mut self, net: NetId, name: &str) -> String {
        let Op::Register { next, enable, reset } = self.module.nets[net].op else { unreachable!("a register") };
        name.clone_into(&mut self.subject);
        let width = self.range(net).bits();
        let update = format!("{}{name} <= {};", self.condition(enable), self.value(next, width));
        let Some(value) = reset else { return update };
        let (not, reset) = self.late_reset.map_or(("!", self.reset), |late| ("", late));
        let (reset, value) = (self.wires.read(&[reset]), self.wires.read(&constant(value, width)));
        format!("if ({not}{reset}) {name} <= {value};\n    else {update}")
    }

    fn memory(&mut self, memory: &Memory, Declared { name, outputs }: &Declared) {
        self.subject.clone_from(name);
        self.wires.read(&[self.clock]);
        // A wire for any arithmetic, since tools differ on how wide an index is evaluated.
        let address = |writer: &mut Self, address| {
            let bits = writer.resized(address, address_bits(memory.depth));
            writer.wires.read(&bits)
        };
        let enable = |writer: &mut Self, enable| {
            writer.enable = Some(enable);
            writer.value(enable, 1)
        };
        let write = match &memory.contents {
            Contents::Rom(_) => None,
            Contents::Ram { address: at, enable: on, data } => {
                let fields = data.iter().zip(&memory.fields);
                let bits: Vec<_> = fields.flat_map(|(&net, range)| self.resized(net, range.bits())).collect();
                Some(WriteText { address: address(self, *at), enable: enable(self, *on), data: self.wires.read(&bits) })
            }
        };
        let rom = memory::rom_words(memory);
        let text = MemoryText {
            name,
            depth: memory.depth,
            width: memory.width(),
            output_register: memory.output_register,
            rom: rom.as_deref(),
            address: address(self, memory.address),
            enable: memory.enable.map(|net| enable(self, net)),
            write,
            word: &outputs[0].0,
        };
        let (code, image) = memory::statements(&text, memory.style, self.module.primitives, self.name);
        self.body.code += &code;
        self.body.images.extend(image);
    }

    fn instantiate(&mut self, instance: &Instance, declared: &Declared, module_name: &str) -> String {
        let (not, reset) = self.late_reset.map_or(("", self.reset), |late| ("!", late));
        let mut signals = vec![self.wires.read(&[self.clock]), [not, &self.wires.read(&[reset])].concat()];
        signals.extend(instance.module.inputs.iter().zip(&instance.inputs).map(|(port, nets)| self.bus(port, nets)));
        signals.extend(declared.outputs.iter().map(|(name, _)| name.clone()));
        instantiation(module_name, &declared.name, ports(&instance.module).into_iter().map(|port| port.0).zip(signals))
    }
}

/// An instance, given each port with its signal.
pub(super) fn instantiation(module: &str, name: &str, joins: impl Iterator<Item = (String, String)>) -> String {
    let joins: Vec<_> = joins.map(|(port, signal)| format!("    .{port}({signal})")).collect();
    format!("{module} {name} (\n{}\n);\n", joins.join(",\n"))
}
