//! The Verilog files of a design: each distinct module of each layer once.

use super::block::Signal;
use super::body::{Body, body, ports};
use super::primitives::chain;
use super::{Names, comment, identifier};
use crate::circuit::{Instance, Module};
use rust_hdl_core::prelude::{AtomKind, BlackBox, Block, Logic, ModuleDefines, Probe, Verilog, Wrapper};
use std::collections::HashMap;

/// The design has no delays, but simulators want a unit from every module or from none.
const TIMESCALE: &str = "`timescale 1ns / 1ps\n\n";

/// The name of the Verilog module for `top`: its kind.
pub fn top_name(top: &Module) -> String {
    identifier(&top.kind)
}

/// The name and the text of each Verilog file and memory image, in an order where a module follows those that it uses.
///
/// Below `small_top`, modules are named `small__conv1`, `small__conv1__fifo` and so on, and layers share none. No
/// other name holds a doubled underscore, so designs with different names never clash, and nor do layers.
pub fn verilog(top: &Module) -> Vec<(String, String)> {
    let files = |entry: Entry| entry.images.into_iter().chain([(entry.name + ".v", entry.text)]);
    Library::new(top).entries.into_iter().flat_map(files).collect()
}

struct Entry {
    name: String,
    text: String,
    images: Vec<(String, String)>,
}

#[derive(Default)]
pub(super) struct Library {
    /// Each follows those that it uses.
    entries: Vec<Entry>,
    /// The names and entries within the top's present instance. An entry goes by what it would be without a name.
    names: Names,
    nameless: HashMap<(String, Body), usize>,
}

impl Library {
    pub fn new(top: &Module) -> Self {
        let (mut library, mut names) = (Self::default(), Names::default());
        let layer = |instance: &Instance| library.define_layer(top, &names.claim(&instance.name), &instance.module);
        let children = top.instances.iter().map(layer).collect();
        library.push(top, top_name(top), children, true);
        library
    }

    /// Only one of `top`'s instances, under the names that it has within `top`.
    pub fn of_instance(top: &Module, instance: &Instance) -> Self {
        let mut library = Self::default();
        library.define_layer(top, &identifier(&instance.name), &instance.module);
        library
    }

    fn define_layer(&mut self, top: &Module, layer: &str, module: &Module) -> usize {
        (self.names, self.nameless) = Default::default();
        let top = top_name(top);
        let name = format!("{}__{layer}", top.strip_suffix("_top").unwrap_or(&top));
        let children = self.define_instances(module, &name);
        self.push(module, name, children, true)
    }

    /// The entry of each of a module's instances, within the layer whose module is `layer`.
    fn define_instances(&mut self, module: &Module, layer: &str) -> Vec<usize> {
        let define = |Instance { module, .. }: &Instance| {
            let children = self.define_instances(module, layer);
            let key =
                (format!("{:?}", (&module.doc, ports(module))), body(module, "", &self.names_of(&children), false));
            self.nameless.get(&key).copied().unwrap_or_else(|| {
                let name = format!("{layer}__{}", self.names.claim(&module.kind));
                let entry = self.push(module, name, children, false);
                *self.nameless.entry(key).or_insert(entry)
            })
        };
        module.instances.iter().map(define).collect()
    }

    fn names_of(&self, entries: &[usize]) -> Vec<&str> {
        entries.iter().map(|&entry| self.entries[entry].name.as_str()).collect()
    }

    fn push(&mut self, module: &Module, name: String, children: Vec<usize>, is_layer: bool) -> usize {
        let Body { code, images, adder } = body(module, &name, &self.names_of(&children), is_layer);
        if let Some((name, primitives)) = adder.zip(module.primitives) {
            let text = [TIMESCALE, &chain::definition(&name, primitives)].concat();
            self.entries.push(Entry { name, text, images: Vec::new() });
        }
        let text = [TIMESCALE, &comment(&module.doc), &Definition { module, code }.text(&name)].concat();
        self.entries.push(Entry { name, text, images });
        self.entries.len() - 1
    }

    /// The last module's name, and the text of all, guarded so that a file may hold it several times.
    pub fn black_box(&self) -> BlackBox {
        let guarded = |Entry { name, text, .. }: &Entry| {
            format!("\n`ifndef {name}__defined\n`define {name}__defined\n{text}`endif\n")
        };
        BlackBox {
            name: self.entries[self.entries.len() - 1].name.clone(),
            code: self.entries.iter().map(guarded).collect(),
        }
    }
}

/// One module as rust_hdl's generator takes it. rust_hdl's syntax tree has no clocked statement, choice or
/// concatenation, so the statements come as text.
struct Definition<'m> {
    module: &'m Module,
    code: String,
}

impl Definition<'_> {
    fn text(&self, name: &str) -> String {
        let mut defines = ModuleDefines::default();
        self.accept(name, &mut defines);
        let text = defines.defines();
        let lines = text.lines().skip_while(|line| !line.starts_with("module "));
        lines.filter(|line| !line.starts_with("    // ")).map(|line| line.trim_end().to_owned() + "\n").collect()
    }
}

impl Logic for Definition<'_> {
    fn update(&mut self) {}

    fn hdl(&self) -> Verilog {
        Verilog::Wrapper(Wrapper { code: self.code.clone(), cores: String::new() })
    }
}

impl Block for Definition<'_> {
    fn connect_all(&mut self) {}

    fn update_all(&mut self) {}

    fn has_changed(&self) -> bool {
        false
    }

    fn accept(&self, name: &str, probe: &mut dyn Probe) {
        probe.visit_start_scope(name, self);
        for (id, (name, width)) in ports(self.module).into_iter().enumerate() {
            let kind =
                if id < 2 + self.module.inputs.len() { AtomKind::InputParameter } else { AtomKind::OutputParameter };
            probe.visit_atom(&name, &Signal { id, kind, fields: &[0], pitch: width, connected: true });
        }
        probe.visit_end_scope(name, self);
    }
}
