//! Builds a hierarchy of modules.

use super::timing::Delays;
use super::{Definition, Instance, Module, Net, NetId, Op, Pipeline, Port, Range, Watch};
use std::cell::RefCell;

/// Holds the modules that are being described, the innermost last.
///
/// A net belongs to the module in which it was made, and crosses into another only through a port. Constants belong
/// to none. Breaking that rule is a fault in the block, and panics.
///
/// ```
/// use hw::circuit::{Builder, Range};
///
/// let module = Builder::elaborate(|b| {
///     let outside = b.wire(Range::new(0, 255));
///     b.module("double", "doubler", "Doubles a byte.", || {
///         let byte = b.input("byte", outside);
///         b.output("twice", (byte + byte).register("sum"));
///     });
/// });
/// assert_eq!(module.nets[module.outputs[0].fields[0]].range.bits(), 9);
/// ```
pub struct Builder {
    open: RefCell<Vec<Open>>,
    pipeline: Pipeline,
    outline: bool,
}

/// A module that is being described.
struct Open {
    instance: Instance,
    /// The stage that new logic joins, and what its names start with.
    stage: Option<usize>,
    prefix: String,
    delays: Delays,
    /// What enables the registers and ROMs that are described from here on.
    running: Option<NetId>,
}

impl Builder {
    /// The one module that `describe` makes. Its inputs are fed from undriven [wires](Self::wire).
    pub fn elaborate(describe: impl FnOnce(&Builder)) -> Module {
        Self::elaborate_with(Pipeline::USUAL, describe)
    }

    pub fn elaborate_with(pipeline: Pipeline, describe: impl FnOnce(&Builder)) -> Module {
        let builder = Self::new(pipeline, false);
        describe(&builder);
        builder.edit(|outside| outside.instances.pop()).expect("a module was described").module
    }

    /// Runs a description for the ranges and cycles of its nets alone, which is much quicker: no net is recorded.
    pub fn outline<T>(pipeline: Pipeline, describe: impl FnOnce(&Builder) -> T) -> T {
        describe(&Self::new(pipeline, true))
    }

    fn new(pipeline: Pipeline, outline: bool) -> Self {
        let builder = Self { open: RefCell::default(), pipeline, outline };
        builder.open("", "", "");
        builder
    }

    pub fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    /// In an [outline](Self::outline), a block need not work out what its large ROMs hold.
    pub fn is_outline(&self) -> bool {
        self.outline
    }

    pub(super) fn delays<T>(&self, edit: impl FnOnce(&mut Delays) -> T) -> T {
        edit(&mut self.open.borrow_mut().last_mut().expect("a module is open").delays)
    }

    /// From here on, the current module's registers and ROMs hold while `running` is low, which stalls its pipeline.
    pub fn run_while(&self, running: Net<'_>) {
        let running = running.id();
        self.open.borrow_mut().last_mut().expect("a module is open").running = Some(running);
    }

    pub(super) fn running(&self) -> Net<'_> {
        let (level, running) = (self.level(), self.open.borrow()[self.level()].running);
        running.map_or(self.constant(1), |id| Net { builder: self, level, id, range: Range::BIT, cycle: None })
    }

    /// Describes a module of its own inside the current one.
    pub fn module<T>(&self, name: &str, kind: &str, doc: &str, describe: impl FnOnce() -> T) -> T {
        self.open(name, kind, doc);
        let outputs = describe();
        let instance = self.open.borrow_mut().pop().expect("the module is open").instance;
        if !self.outline {
            self.edit(|parent| parent.instances.push(Instance { module: instance.module.finished(), ..instance }));
        }
        outputs
    }

    fn open(&self, name: &str, kind: &str, doc: &str) {
        let module = Module { kind: kind.into(), doc: doc.into(), ..Module::default() };
        let instance = Instance { name: name.into(), module, inputs: Vec::new() };
        self.open.borrow_mut().push(Open {
            instance,
            stage: None,
            prefix: String::new(),
            delays: Delays::default(),
            running: None,
        });
    }

    /// Says what the logic from here on computes. The Verilog has it in one place, under this comment, together with
    /// any earlier logic that has the same. A register goes with the stage that sets it.
    pub fn stage(&self, comment: &str) {
        let mut open = self.open.borrow_mut();
        let Open { instance, stage, .. } = open.last_mut().expect("a module is open");
        let stages = &mut instance.module.stages;
        *stage = Some(stages.iter().position(|known| known == comment).unwrap_or_else(|| {
            stages.push(comment.into());
            stages.len() - 1
        }));
    }

    /// Describes like logic for each item. Where there are several, the names of each start with `word` and its
    /// number, as in `lane2_total`.
    pub fn each<T, U>(
        &self,
        word: &str,
        items: impl IntoIterator<Item = T>,
        mut describe: impl FnMut(T) -> U,
    ) -> Vec<U> {
        let (items, level) = (Vec::from_iter(items), self.level());
        let (several, outer) = (items.len() > 1, self.open.borrow()[level].prefix.len());
        let describe = |(number, item)| {
            if several && !self.outline {
                self.open.borrow_mut()[level].prefix += &format!("{word}{number}_");
            }
            let described = describe(item);
            self.open.borrow_mut()[level].prefix.truncate(outer);
            described
        };
        items.into_iter().enumerate().map(describe).collect()
    }

    pub(super) fn full_name(&self, level: usize, name: &str) -> String {
        [&self.open.borrow()[level].prefix, name].concat()
    }

    pub(super) fn stage_at(&self, level: usize) -> Option<usize> {
        self.open.borrow()[level].stage
    }

    pub(super) fn level(&self) -> usize {
        self.open.borrow().len() - 1
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut Module) -> T) -> T {
        self.edit_at(self.level(), edit)
    }

    pub(super) fn edit_at<T>(&self, level: usize, edit: impl FnOnce(&mut Module) -> T) -> T {
        edit(&mut self.open.borrow_mut()[level].instance.module)
    }

    pub(super) fn push(&self, level: usize, name: &str, range: Range, op: Op) -> NetId {
        if self.outline {
            return 0;
        }
        let stage = self.stage_at(level);
        self.edit_at(level, |module| {
            module.nets.push(Definition { name: name.into(), range, op, stage });
            module.nets.len() - 1
        })
    }

    /// A net of the current module; a constant if its range has one value.
    pub(super) fn define(&self, name: &str, range: Range, op: impl FnOnce() -> Op) -> Net<'_> {
        let level = self.level();
        let id = if range.constant().is_some() { 0 } else { self.push(level, name, range, op()) };
        Net { builder: self, level, id, range, cycle: None }
    }

    pub fn constant(&self, value: i64) -> Net<'_> {
        self.define("", Range::new(value, value), || Op::Constant(value))
    }

    /// A net that is read first and [driven](Net::drive) later.
    pub fn wire(&self, range: Range) -> Net<'_> {
        self.define("", range, || Op::Input)
    }

    /// A [wire](Self::wire) of the enclosing module, for an input that is driven after this module is complete.
    pub fn outer_wire(&self, range: Range) -> Net<'_> {
        let level = self.level() - 1;
        Net { builder: self, level, id: self.push(level, "", range, Op::Input), range, cycle: None }
    }

    /// Brings a net of the enclosing module in through a port.
    pub fn input<'b>(&'b self, name: &str, outer: Net<'b>) -> Net<'b> {
        self.input_bus(name, &[outer], None)[0]
    }

    /// Brings nets in as the fields of one port, `pitch` bits apart or else as close as the widest allows.
    pub fn input_bus<'b>(&'b self, name: &str, outer: &[Net<'b>], pitch: Option<u32>) -> Vec<Net<'b>> {
        let level = self.level();
        let drivers = outer.iter().map(|net| net.id_at(level - 1)).collect();
        self.open.borrow_mut()[level].instance.inputs.push(drivers);
        let fields: Vec<_> = outer.iter().map(|net| self.push(level, "", net.range, Op::Input)).collect();
        let inner = fields.iter().zip(outer).map(|(&id, net)| Net { level, id, ..*net }).collect();
        self.edit(|module| module.inputs.push(port(name, fields, outer, pitch)));
        inner
    }

    /// Sends a net out through a port, and returns it as the enclosing module sees it.
    pub fn output<'b>(&'b self, name: &str, inner: Net<'b>) -> Net<'b> {
        self.output_bus(name, &[inner], None)[0]
    }

    pub fn output_bus<'b>(&'b self, name: &str, inner: &[Net<'b>], pitch: Option<u32>) -> Vec<Net<'b>> {
        let level = self.level() - 1;
        let fields = inner.iter().map(|net| net.id()).collect();
        let instance = self.edit_at(level, |parent| parent.instances.len());
        let port = self.edit(|module| {
            module.outputs.push(port(name, fields, inner, pitch));
            module.outputs.len() - 1
        });
        let outer = |(field, net): (usize, &Net<'b>)| Net {
            level,
            id: self.push(level, "", net.range, Op::Output { instance, port, field }),
            ..*net
        };
        inner.iter().enumerate().map(outer).collect()
    }

    pub fn watch(&self, watch: Watch, net: Net<'_>) {
        let net = net.id();
        self.edit(|module| module.watches.push((watch, net)));
    }
}

fn port(name: &str, fields: Vec<NetId>, nets: &[Net<'_>], pitch: Option<u32>) -> Port {
    let widest = nets.iter().map(|net| net.range.bits()).max().expect("a port has a field");
    Port { name: name.into(), fields, pitch: pitch.unwrap_or(widest) }
}
