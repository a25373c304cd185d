//! The source of the emitted crate's rust_hdl blocks: a typed one for each instance, and `Top`, which wires them.

use super::fill;
use hw::circuit::{Instance, Module, NetId, Op, Port};

/// How `Top` holds one of the top level's instances.
pub(super) struct Part {
    pub field: String,
    /// Of its type, within the crate.
    pub path: String,
}

pub(super) fn type_name(identifier: &str) -> String {
    identifier.split('_').map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
}

/// The width of a `tdata` port. Such a port is whole bytes, so one of a single bit is a flag.
fn bus_bits(port: &Port) -> Option<usize> {
    Some(port.fields.len() * port.pitch as usize).filter(|&bits| bits > 1)
}

/// The module's ports as fields of a struct.
fn signals(module: &Module) -> String {
    let declare = |direction: &str, port: &Port| {
        let kind = bus_bits(port).map_or("Bit".into(), |bits| format!("Bits<{bits}>"));
        format!("    pub {}: Signal<{direction}, {kind}>,\n", port.name)
    };
    let inputs = module.inputs.iter().map(|port| declare("In", port));
    let ports: String = inputs.chain(module.outputs.iter().map(|port| declare("Out", port))).collect();
    format!("    pub aclk: Signal<In, Clock>,\n    pub aresetn: Signal<In, Bit>,\n{ports}")
}

/// A struct with the instance's ports as rust_hdl signals, around its circuit.
pub(super) fn typed_block(name: &str, instance @ Instance { module, .. }: &Instance) -> String {
    let set = |port @ Port { name, .. }: &Port| match bus_bits(port) {
        Some(_) => format!("        self.circuit.set_bits({name:?}, self.{name}.val());\n"),
        None => format!("        self.circuit.set({name:?}, &[self.{name}.val().into()]);\n"),
    };
    let get = |port @ Port { name, .. }: &Port| match bus_bits(port) {
        Some(_) => format!("        self.{name}.next = self.circuit.get_bits({name:?});\n"),
        None => format!("        self.{name}.next = self.circuit.get({name:?}) == [1];\n"),
    };
    let (inputs, outputs) = (|| module.inputs.iter(), || module.outputs.iter());
    let defaults = inputs().chain(outputs()).map(|port| format!("            {}: Signal::default(),\n", port.name));
    let driven = ["aclk", "aresetn"].into_iter().chain(inputs().map(|port| &port.name[..]));
    let driven = driven.map(|name| format!("        self.circuit.connect_input({name:?});\n"));
    let connect = driven.chain(outputs().map(|port| format!("        self.{}.connect();\n", port.name)));
    fill(
        include_str!("templates/block.rs.in"),
        &[
            ("name", &name),
            ("instance", &instance.name),
            ("signals", &signals(module)),
            ("defaults", &defaults.collect::<String>()),
            ("update", &inputs().map(set).chain(outputs().map(get)).collect::<String>()),
            ("connect", &connect.collect::<String>()),
        ],
    )
}

/// `Top`, with a part for each of `top`'s instances and the same wires between them.
pub(super) fn top_block(top: &Module, parts: &[Part]) -> String {
    let assign =
        |signal: String, nets: &[NetId]| format!("        self.{signal}.next = {};\n", driver(top, parts, nets[0]));
    let mut wiring = String::new();
    for (instance, Part { field, .. }) in top.instances.iter().zip(parts) {
        wiring
            .extend(["aclk", "aresetn"].map(|port| format!("        self.{field}.{port}.next = self.{port}.val();\n")));
        let inputs = instance.module.inputs.iter().zip(&instance.inputs);
        wiring.extend(inputs.map(|(port, nets)| assign(format!("{field}.{}", port.name), nets)));
        wiring.push('\n');
    }
    wiring.extend(top.outputs.iter().map(|port| assign(port.name.clone(), &port.fields)));
    let fields: String = parts.iter().map(|Part { field, path }| format!("    pub {field}: {path},\n")).collect();
    fill(
        include_str!("templates/top_block.rs.in"),
        &[("signals", &signals(top)), ("parts", &fields), ("wiring", &wiring)],
    )
}

/// The signal that drives a net of the top level, which has no logic of its own and passes each bus on whole.
fn driver(top: &Module, parts: &[Part], net: NetId) -> String {
    match top.nets[net].op {
        Op::Copy(source) => driver(top, parts, source),
        Op::Constant(level) => (level != 0).to_string(),
        Op::Output { instance, port, .. } => {
            format!("self.{}.{}.val()", parts[instance].field, top.instances[instance].module.outputs[port].name)
        }
        _ => {
            let port = top.inputs.iter().find(|port| port.fields.contains(&net));
            format!("self.{}.val()", port.expect("the top level holds only wires").name)
        }
    }
}
