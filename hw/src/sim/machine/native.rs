//! Compiles nodes that feed back on themselves into a loop over the cycles of a slice, with Cranelift.

#![allow(unsafe_code)]

use super::Word;
use super::graph::{Graph, Node};
use super::program::Place;
use crate::circuit::Range;
use crate::sim::Error;
use crate::sim::netlist::{Kind, Netlist, NodeValue};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, BlockArg, InstBuilder, MemFlagsData, Value};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleError, default_libcall_names};
use std::collections::HashMap;
use std::sync::Mutex;

/// Takes the arena.
type Function = unsafe extern "C" fn(*mut u8);

impl From<ModuleError> for Error {
    fn from(error: ModuleError) -> Self {
        Self::Native(error.to_string())
    }
}

pub(super) struct Compiler {
    module: JITModule,
    functions: Vec<FuncId>,
}

pub(super) struct Functions {
    functions: Vec<Function>,
    /// Locked by no one: it lets threads share the functions.
    module: Mutex<Option<JITModule>>,
}

impl Functions {
    pub fn get(&self, index: usize) -> Function {
        self.functions[index]
    }
}

impl Drop for Functions {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().ok().and_then(Option::take) {
            // SAFETY: the functions are called only while their program is borrowed.
            unsafe { module.free_memory() }
        }
    }
}

impl Compiler {
    pub fn new() -> Result<Self, Error> {
        let flags = [("opt_level", "none"), ("enable_verifier", "false")];
        Ok(Self {
            module: JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?),
            functions: Vec::new(),
        })
    }

    /// Returns the function's index.
    pub fn compile(&mut self, graph: &Graph, places: &[Place], nodes: &[usize], cycles: usize) -> Result<usize, Error> {
        let mut context = self.module.make_context();
        context.func.signature.params.push(AbiParam::new(I64));
        let id = self.module.declare_anonymous_function(&context.func.signature)?;
        write_loop(FuncCursor::new(&mut context.func), graph, places, nodes, cycles);
        self.module.define_function(id, &mut context)?;
        self.functions.push(id);
        Ok(self.functions.len() - 1)
    }

    pub fn finish(mut self) -> Result<Functions, Error> {
        self.module.finalize_definitions()?;
        // SAFETY: each was compiled with this signature and the host's calling convention.
        let function =
            |&id| unsafe { std::mem::transmute::<*const u8, Function>(self.module.get_finalized_function(id)) };
        Ok(Functions {
            functions: self.functions.iter().map(function).collect(),
            module: Mutex::new(Some(self.module)),
        })
    }
}

/// Runs the nodes once for each cycle of the slice, whose count is even.
fn write_loop(mut at: FuncCursor<'_>, graph: &Graph, places: &[Place], nodes: &[usize], cycles: usize) {
    let [entry, body, exit] = [(); 3].map(|()| at.func.dfg.make_block());
    at.insert_block(entry);
    let arena = at.func.dfg.append_block_param(entry, I64);
    let first = at.ins().iconst(I64, 0);
    at.ins().jump(body, &[first, arena].map(BlockArg::Value));

    at.insert_block(body);
    let [cycle, before] = [(); 2].map(|()| at.func.dfg.append_block_param(body, I64));
    let after = at.ins().bxor_imm_u(before, size_of::<i64>() as i64);
    let (cursors, values) = (HashMap::new(), HashMap::new());
    let mut writer = Writer { at, graph, places, arena, cycle, before, after, cursors, values };
    nodes.iter().for_each(|&node| writer.compute(node));
    let mut at = writer.at;
    let next = at.ins().iadd_imm_s(cycle, 1);
    let more = at.ins().icmp_imm_s(IntCC::NotEqual, next, cycles as i64);
    at.ins().brif(more, body, &[next, after].map(BlockArg::Value), exit, &[]);

    at.insert_block(exit);
    at.ins().return_(&[]);
}

struct Writer<'a> {
    at: FuncCursor<'a>,
    graph: &'a Graph,
    places: &'a [Place],
    arena: Value,
    cycle: Value,
    /// The arena, advanced to the halves of the slots that hold the last cycle's values and that take this one's.
    before: Value,
    after: Value,
    /// For each word, the arena advanced by one for each cycle so far.
    cursors: HashMap<Word, Value>,
    values: HashMap<usize, Value>,
}

impl Writer<'_> {
    fn load(&mut self, word: Word, base: Value, offset: usize) -> Value {
        let (flags, offset) = (MemFlagsData::trusted(), offset as i32);
        match word {
            Word::I16 => self.at.ins().sload16(I64, flags, base, offset),
            Word::I32 => self.at.ins().sload32(flags, base, offset),
            Word::I64 => self.at.ins().load(I64, flags, base, offset),
        }
    }

    fn store(&mut self, word: Word, value: Value, base: Value, offset: usize) {
        let (flags, offset) = (MemFlagsData::trusted(), offset as i32);
        match word {
            Word::I16 => self.at.ins().istore16(flags, value, base, offset),
            Word::I32 => self.at.ins().istore32(flags, value, base, offset),
            Word::I64 => self.at.ins().store(flags, value, base, offset),
        };
    }

    /// The arena advanced by `index` words.
    fn indexed(&mut self, word: Word, index: Value) -> Value {
        let bytes = self.at.ins().ishl_imm_u(index, i64::from(word.bytes().ilog2()));
        self.at.ins().iadd(self.arena, bytes)
    }

    fn cursor(&mut self, word: Word) -> Value {
        let cursor = self.cursors.get(&word).copied().unwrap_or_else(|| self.indexed(word, self.cycle));
        *self.cursors.entry(word).or_insert(cursor)
    }

    fn read(&mut self, tap: NodeValue) -> Value {
        let source = &self.graph.nodes[tap.node];
        if let Kind::Constant(value) = source.kind {
            return self.at.ins().iconst(I64, value);
        }
        match (self.values.get(&tap.node).filter(|_| tap.delay == 0), self.places[tap.node].trace) {
            (Some(&value), _) => value,
            (None, None) => self.load(Word::I64, self.before, self.places[tap.node].saved),
            (None, Some(trace)) => {
                let cursor = self.cursor(source.word);
                self.load(source.word, cursor, trace - tap.delay * source.word.bytes())
            }
        }
    }

    fn compute(&mut self, id: usize) {
        let (node, place) = (&self.graph.nodes[id], self.places[id]);
        let x: Vec<_> = node.operands.iter().map(|&tap| self.read(tap)).collect();
        let mut value = match node.kind {
            Kind::Input { .. } | Kind::Constant(_) => unreachable!("they are in no loop"),
            Kind::Copy => x[0],
            Kind::Add => self.at.ins().iadd(x[0], x[1]),
            Kind::Subtract => self.at.ins().isub(x[0], x[1]),
            Kind::Multiply => self.at.ins().imul(x[0], x[1]),
            Kind::And => self.at.ins().band(x[0], x[1]),
            Kind::Or => self.at.ins().bor(x[0], x[1]),
            Kind::Xor => self.at.ins().bxor(x[0], x[1]),
            Kind::Equal | Kind::Less => {
                let condition = if node.kind == Kind::Equal { IntCC::Equal } else { IntCC::SignedLessThan };
                let flag = self.at.ins().icmp(condition, x[0], x[1]);
                self.at.ins().uextend(I64, flag)
            }
            Kind::Mux => self.at.ins().select(x[2], x[0], x[1]),
            Kind::Join(bits) => {
                let high = self.at.ins().ishl_imm_u(x[0], i64::from(bits));
                self.at.ins().bor(high, x[1])
            }
            Kind::ShiftRight(bits) => self.at.ins().sshr_imm_u(x[0], i64::from(bits)),
            Kind::Rom(ref table) => self.look_up(id, x[0], table.len()),
            Kind::Table { words } => self.look_up(id, x[0], words),
            Kind::Ram { words } => {
                let read = self.look_up(id, x[1], words);
                let (address, spare) =
                    (self.at.ins().band_imm_u(x[2], words as i64 - 1), self.at.ins().iconst(I64, words as i64));
                let address = self.at.ins().select(x[3], address, spare);
                let target = self.indexed(node.word, address);
                self.store(node.word, x[0], target, place.memory);
                read
            }
        };
        if !self.always_fits(node) {
            value = self.wrap(value, node.range);
        }
        self.values.insert(id, value);
        if let Some(trace) = place.trace {
            let cursor = self.cursor(node.word);
            self.store(node.word, value, cursor, trace);
        } else if place.history > 0 {
            self.store(Word::I64, value, self.after, place.saved);
        }
    }

    fn look_up(&mut self, memory: usize, address: Value, words: usize) -> Value {
        let word = self.graph.nodes[memory].word;
        let address = self.at.ins().band_imm_u(address, words as i64 - 1);
        let base = self.indexed(word, address);
        self.load(word, base, self.places[memory].memory)
    }

    fn always_fits(&self, node: &Node) -> bool {
        let range = |operand: usize| self.graph.nodes[node.operands[operand].node].range;
        let fits = |operand: usize| node.range.holds(range(operand));
        let masks = |a: usize, b: usize| fits(a) && (!range(a).signed() || range(b) == Netlist::MASK);
        match node.kind {
            Kind::Equal | Kind::Less => node.range.holds(Range::BIT),
            Kind::Rom(_) => true,
            Kind::Copy | Kind::Ram { .. } => fits(0),
            Kind::And if masks(0, 1) || masks(1, 0) => true,
            Kind::And | Kind::Or | Kind::Xor | Kind::Mux => fits(0) && fits(1),
            Kind::ShiftRight(bits) => node.range.holds(Range::new(range(0).low >> bits, range(0).high >> bits)),
            _ => false,
        }
    }

    fn wrap(&mut self, value: Value, range: Range) -> Value {
        if !range.signed() {
            return self.at.ins().band_imm_u(value, range.widened().high);
        }
        let spare = i64::from(64 - range.bits());
        let raised = self.at.ins().ishl_imm_u(value, spare);
        self.at.ins().sshr_imm_u(raised, spare)
    }
}
