//! A module as a rust_hdl block.

use super::Names;
use super::body::{instantiation, ports};
use super::interpreter::Interpreter;
use super::library::Library;
use crate::circuit::{Module, Port};
use rust_hdl_core::prelude::{
    Atom, AtomKind, Bits, BlackBox, Block, Logic, PinConstraint, Probe, TypeDescriptor, TypeKind, VCDValue, Verilog,
    VerilogLiteral, Wrapper,
};
use rust_hdl_core::signal::get_signal_id;

/// A module in Systole's own interpreter, which rust_hdl's simulator can drive as a block, or a program cycle by cycle.
///
/// Its ports go by name, and an unknown name panics. Registers and RAMs start at zero, and `aresetn` starts high.
///
/// ```
/// use hw::circuit::{Builder, Range};
/// use hw::hdl::Circuit;
///
/// let mut circuit = Circuit::new(&Builder::elaborate(|b| {
///     let outside = b.wire(Range::new(0, 255));
///     b.module("double", "doubler", "Doubles a byte.", || {
///         let byte = b.input("byte", outside);
///         b.output("twice", (byte + byte).register("sum"));
///     });
/// }));
/// circuit.set("byte", &[200]);
/// circuit.clock();
/// assert_eq!(circuit.get("twice"), [400]);
/// ```
pub struct Circuit {
    interpreter: Interpreter,
    identities: Identities,
    /// The inputs that the block around it drives.
    driven: Vec<String>,
    aclk: bool,
    aresetn: bool,
    changed: bool,
    verilog: BlackBox,
}

impl Circuit {
    pub fn new(top: &Module) -> Self {
        Self::with_library(top, &Library::new(top))
    }

    /// One of `top`'s instances, under the Verilog names that it has within `top`.
    pub fn instance(top: &Module, name: &str) -> Self {
        let instance = top.instances.iter().find(|instance| instance.name == name);
        let instance = instance.unwrap_or_else(|| panic!("the design has no layer or stage named {name}"));
        Self::with_library(&instance.module, &Library::of_instance(top, instance))
    }

    fn with_library(module: &Module, library: &Library) -> Self {
        Self {
            interpreter: Interpreter::new(module.clone()),
            identities: Identities::new(module),
            driven: Vec::new(),
            aclk: false,
            aresetn: true,
            changed: false,
            verilog: library.black_box(),
        }
    }

    /// Says that the block around the circuit drives an input. rust_hdl's checks report any other as open.
    ///
    /// ```
    /// use hw::circuit::{Builder, Range};
    /// use hw::hdl::Circuit;
    /// use rust_hdl_core::prelude::{TopWrap, check_connected};
    ///
    /// let is_whole = |inputs: &[&str]| {
    ///     let mut circuit = Circuit::new(&Builder::elaborate(|b| {
    ///         let outside = b.wire(Range::BIT);
    ///         b.module("wire", "wire", "", || {
    ///             b.output("output", b.input("input", outside));
    ///         });
    ///     }));
    ///     inputs.iter().for_each(|port| circuit.connect_input(port));
    ///     check_connected(&TopWrap::new(circuit)).is_ok()
    /// };
    /// assert!(is_whole(&["aclk", "aresetn", "input"]));
    /// assert!(!is_whole(&["aclk", "aresetn"]));
    /// ```
    pub fn connect_input(&mut self, port: &str) {
        self.driven.push(port.into());
    }

    /// Sets each field of an input port.
    pub fn set(&mut self, port: &str, fields: &[i64]) {
        let port = position(&self.interpreter.module.inputs, port);
        fields.iter().enumerate().for_each(|(field, &value)| self.interpreter.set_input(port, field, value));
    }

    /// Each field of an output port, once the logic has settled.
    pub fn get(&mut self, port: &str) -> Vec<i64> {
        self.interpreter.settle();
        let outputs = &self.interpreter.module.outputs;
        outputs[position(outputs, port)].fields.iter().map(|&net| self.interpreter.values[net]).collect()
    }

    /// Sets an input port from its bits.
    pub fn set_bits<const N: usize>(&mut self, port: &str, bits: Bits<N>) {
        let pitch = self.pitch(&self.interpreter.module.inputs, port, N);
        let field = |start| (start..start + pitch).rfold(0, |value, bit| value << 1 | i64::from(bits.get_bit(bit)));
        self.set(port, &(0..N).step_by(pitch).map(field).collect::<Vec<_>>());
    }

    /// The bits of an output port.
    pub fn get_bits<const N: usize>(&mut self, port: &str) -> Bits<N> {
        let (pitch, fields) = (self.pitch(&self.interpreter.module.outputs, port, N), self.get(port));
        let levels = levels(&fields, pitch).enumerate();
        levels.fold(Bits::default(), |bits, (index, level)| bits.replace_bit(index, level))
    }

    /// The bits from one field of a port to the next. It panics unless the port is as wide as its signal.
    fn pitch(&self, ports: &[Port], name: &str, signal_bits: usize) -> usize {
        let (port, kind) = (&ports[position(ports, name)], &self.interpreter.module.kind);
        let bits = port.fields.len() * port.pitch as usize;
        assert!(
            bits == signal_bits,
            "{kind}: the parameters give {name} {bits} bits, so its Bits<{signal_bits}> must become Bits<{bits}>"
        );
        port.pitch as usize
    }

    pub fn set_aresetn(&mut self, level: bool) {
        self.aresetn = level;
    }

    /// A rising edge takes the inputs as they are now.
    pub fn set_aclk(&mut self, level: bool) {
        if level && !self.aclk {
            self.clock();
        }
        self.aclk = level;
    }

    pub fn aclk(&self) -> bool {
        self.aclk
    }

    /// One whole clock cycle.
    pub fn clock(&mut self) {
        self.interpreter.settle();
        self.interpreter.clock(!self.aresetn);
    }

    /// Holds `aresetn` low for some cycles.
    pub fn reset(&mut self, cycles: usize) {
        self.aresetn = false;
        (0..cycles).for_each(|_| self.clock());
        self.aresetn = true;
    }

    /// The Verilog of a block that holds this circuit and has the same ports.
    pub fn wrapper(&self) -> Verilog {
        let joins = ports(&self.interpreter.module).into_iter().map(|(name, _)| (name.clone(), name));
        Verilog::Wrapper(Wrapper { code: instantiation(&self.verilog.name, "circuit", joins), cores: String::new() })
    }

    /// Shows a probe the ports, the named nets and the instances of one module. `driven` goes by input, after the clock
    /// and the reset. All other nets are driven, since a circuit is not made from a module with an open one.
    fn visit(
        &self,
        (interpreter, identities): (&Interpreter, &Identities),
        driven: &[bool],
        name: &str,
        block: &dyn Block,
        probe: &mut dyn Probe,
    ) {
        probe.visit_start_scope(name, block);
        let mut signals = identities.signals.iter();
        let mut show = |kind, fields: &[i64], pitch: u32, connected: bool| {
            let (name, id) = signals.next().expect("each signal has an identity");
            probe.visit_atom(name, &Signal { id: *id, kind, fields, pitch: pitch as usize, connected });
        };
        show(AtomKind::InputParameter, &[self.aclk.into()], 1, self.is_driven("aclk"));
        show(AtomKind::InputParameter, &[self.aresetn.into()], 1, self.is_driven("aresetn"));
        let Module { inputs, outputs, nets, .. } = &interpreter.module;
        let values = |port: &Port| port.fields.iter().map(|&net| interpreter.values[net]).collect::<Vec<_>>();
        for (port, &driven) in inputs.iter().zip(driven) {
            show(AtomKind::InputParameter, &values(port), port.pitch, driven);
        }
        for port in outputs {
            show(AtomKind::OutputParameter, &values(port), port.pitch, true);
        }
        for (id, net) in nets.iter().enumerate().filter(|(_, net)| !net.name.is_empty()) {
            show(AtomKind::LocalSignal, &[interpreter.values[id]], net.range.bits(), true);
        }
        for (child, (name, identities)) in interpreter.children.iter().zip(&identities.instances) {
            self.visit((child, identities), &vec![true; child.module.inputs.len()], name, &Inner, probe);
        }
        probe.visit_end_scope(name, block);
    }

    fn is_driven(&self, input: &str) -> bool {
        self.driven.iter().any(|port| port == input)
    }
}

fn position(ports: &[Port], name: &str) -> usize {
    ports.iter().position(|port| port.name == name).unwrap_or_else(|| panic!("there is no port {name}"))
}

/// The bits of a bus, the lowest first.
fn levels(fields: &[i64], pitch: usize) -> impl DoubleEndedIterator<Item = bool> {
    fields.iter().flat_map(move |field| (0..pitch).map(move |bit| field >> bit.min(63) & 1 == 1))
}

impl Logic for Circuit {
    fn update(&mut self) {
        self.changed = self.interpreter.stale;
        self.interpreter.settle();
    }

    fn hdl(&self) -> Verilog {
        Verilog::Blackbox(self.verilog.clone())
    }
}

impl Block for Circuit {
    fn connect_all(&mut self) {}

    fn update_all(&mut self) {
        self.update();
    }

    fn has_changed(&self) -> bool {
        self.changed
    }

    fn accept(&self, name: &str, probe: &mut dyn Probe) {
        let driven: Vec<_> = self.interpreter.module.inputs.iter().map(|port| self.is_driven(&port.name)).collect();
        self.visit((&self.interpreter, &self.identities), &driven, name, self, probe);
    }
}

/// Stands for an instance within a circuit, which the circuit simulates and defines.
struct Inner;

impl Logic for Inner {
    fn update(&mut self) {}

    fn hdl(&self) -> Verilog {
        Verilog::Blackbox(BlackBox { name: String::new(), code: String::new() })
    }
}

impl Block for Inner {
    fn connect_all(&mut self) {}

    fn update_all(&mut self) {}

    fn has_changed(&self) -> bool {
        false
    }

    fn accept(&self, _: &str, _: &mut dyn Probe) {}
}

/// The names and numbers by which rust_hdl tells a module's signals apart.
struct Identities {
    signals: Vec<(String, usize)>,
    instances: Vec<(String, Identities)>,
}

impl Identities {
    fn new(module: &Module) -> Self {
        let mut names = Names::default();
        let nets = module.nets.iter().filter(|net| !net.name.is_empty()).map(|net| net.name.clone());
        let signals = ports(module).into_iter().map(|(name, _)| name).chain(nets);
        let signals = signals.map(|name| (names.claim(&name), get_signal_id())).collect();
        let instances = module.instances.iter().map(|child| (names.claim(&child.name), Self::new(&child.module)));
        Self { signals, instances: instances.collect() }
    }
}

/// A signal whose width is known only at run time.
pub(super) struct Signal<'a> {
    pub id: usize,
    pub kind: AtomKind,
    pub fields: &'a [i64],
    pub pitch: usize,
    pub connected: bool,
}

impl Atom for Signal<'_> {
    fn bits(&self) -> usize {
        self.fields.len() * self.pitch
    }

    fn connected(&self) -> bool {
        self.connected
    }

    fn changed(&self) -> bool {
        false
    }

    fn kind(&self) -> AtomKind {
        self.kind
    }

    fn descriptor(&self) -> TypeDescriptor {
        TypeDescriptor { name: format!("Bits::<{}>", self.bits()), kind: TypeKind::Bits(self.bits()) }
    }

    fn vcd(&self) -> VCDValue {
        VCDValue::Vector(levels(self.fields, self.pitch).rev().map(Into::into).collect())
    }

    fn id(&self) -> usize {
        self.id
    }

    fn verilog(&self) -> VerilogLiteral {
        (self.fields[0] as u64).into()
    }

    fn constraints(&self) -> Vec<PinConstraint> {
        Vec::new()
    }
}
