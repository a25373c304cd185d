//! The Verilog files of a design: each distinct module of each layer once.

use super::block::Signal;
use super::body::{Body, body, ports};
use super::{Names, comment, identifier};
use crate::circuit::{Instance, Module};
use rust_hdl_core::prelude::{AtomKind, Block, Logic, ModuleDefines, Probe, Verilog, Wrapper};
use std::collections::{BTreeSet, HashMap};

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

pub(super) struct Entry {
    pub name: String,
    text: String,
    images: Vec<(String, String)>,
    /// The entry of each instance.
    pub children: Vec<usize>,
}

pub(super) struct Library {
    /// The top is the last.
    pub entries: Vec<Entry>,
    /// The names and entries within the top's present instance. An entry goes by what it would be without a name.
    names: Names,
    nameless: HashMap<(String, Body), usize>,
}

impl Library {
    pub fn new(top: &Module) -> Self {
        let name = top_name(top);
        let prefix = name.strip_suffix("_top").unwrap_or(&name).to_owned();
        let mut library = Self { entries: Vec::new(), names: Names::default(), nameless: HashMap::new() };
        let mut layers = Names::default();
        let layer = |instance: &Instance| {
            (library.names, library.nameless) = Default::default();
            let name = format!("{prefix}__{}", layers.claim(&instance.name));
            let children = library.define_instances(&instance.module, &name);
            library.push(&instance.module, name, children)
        };
        let children = top.instances.iter().map(layer).collect();
        library.push(top, name, children);
        library
    }

    /// The entry of each of a module's instances, within the layer whose module is `layer`.
    fn define_instances(&mut self, module: &Module, layer: &str) -> Vec<usize> {
        let define = |Instance { module, .. }: &Instance| {
            let children = self.define_instances(module, layer);
            let key = (format!("{:?}", (&module.doc, ports(module))), body(module, "", &self.names_of(&children)));
            let entry = *self.nameless.entry(key).or_insert(self.entries.len());
            if entry == self.entries.len() {
                let name = format!("{layer}__{}", self.names.claim(&module.kind));
                self.push(module, name, children);
            }
            entry
        };
        module.instances.iter().map(define).collect()
    }

    fn names_of(&self, entries: &[usize]) -> Vec<&str> {
        entries.iter().map(|&entry| self.entries[entry].name.as_str()).collect()
    }

    fn push(&mut self, module: &Module, name: String, children: Vec<usize>) -> usize {
        let Body { code, images } = body(module, &name, &self.names_of(&children));
        let text = [TIMESCALE, &comment(&module.doc), &Definition { module, code }.text(&name)].concat();
        self.entries.push(Entry { name, text, images, children });
        self.entries.len() - 1
    }

    /// The text of an entry and of all below it, guarded so that a file may hold it several times.
    pub fn guarded_text(&self, entry: usize) -> String {
        let (mut pending, mut needed) = (vec![entry], BTreeSet::new());
        while let Some(entry) = pending.pop() {
            if needed.insert(entry) {
                pending.extend(&self.entries[entry].children);
            }
        }
        let guarded = |Entry { name, text, .. }: &Entry| {
            format!("\n`ifndef {name}__defined\n`define {name}__defined\n{text}`endif\n")
        };
        needed.into_iter().map(|entry| guarded(&self.entries[entry])).collect()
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
            probe.visit_atom(&name, &Signal { id, kind, fields: &[0], pitch: width });
        }
        probe.visit_end_scope(name, self);
    }
}
