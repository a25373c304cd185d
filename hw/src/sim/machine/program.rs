//! Lays a scheduled graph out in one arena, and turns it into steps.

use super::graph::{Graph, Node};
use super::kernels::{Code, Kernel, Operand, Step};
use super::native::{Compiler, Functions};
use super::schedule::{Unit, schedule};
use super::{LANES, LINE, Probe, Span, Word};
use crate::circuit::Range;
use crate::sim::Error;
use crate::sim::netlist::{Kind, Netlist, NodeValue};
use std::collections::HashMap;
use std::sync::Arc;

/// The cycles in a slice with lanes and without: enough to hide the cost of a step, and few enough to stay in cache.
const WIDE_CYCLES: usize = 32;
const NARROW_CYCLES: usize = 256;
const SLOT: usize = 2 * size_of::<i64>();

pub(in crate::sim) struct Program {
    pub cycles: usize,
    pub lanes: usize,
    /// For control, then for data.
    pub(super) steps: [Vec<Step>; 2],
    /// The size of the arena.
    pub(super) lines: usize,
    pub(super) constants: Vec<(Span, Arc<[i64]>)>,
    pub(super) state: Vec<(Span, Range)>,
    pub(super) inputs: HashMap<usize, Span>,
    pub(super) probes: Vec<Span>,

    pub(super) native: Functions,
}

/// Where a node's values are, as offsets in the arena.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    /// Its value in the slice's first cycle. It has none if only its own native function reads it.
    pub trace: Option<usize>,
    /// The bytes before `trace` that hold earlier cycles: whole lines.
    pub history: usize,
    /// Where those bytes stay between slices. With no trace, a slot of two words that take turns to hold its last value.
    pub saved: usize,
    /// The words of a ROM or a RAM.
    pub memory: usize,
}

/// How a node is read.
#[derive(Clone, Copy, Default)]
struct Use {
    delay: usize,
    last_unit: usize,
    traced: bool,
    /// Its trace is its own, and lasts.
    pinned: bool,
}

struct Layout<'g> {
    graph: &'g Graph,
    cycles: usize,
    uses: Vec<Use>,
    places: Vec<Place>,
    bytes: usize,
    /// Free buffers by size, the most recently used last.
    free: HashMap<usize, Vec<usize>>,
    constants: Vec<(Span, Arc<[i64]>)>,
    state: Vec<(Span, Range)>,
}

impl Program {
    pub fn new(netlist: Netlist, probes: &[Probe], in_lanes: bool) -> Result<Self, Error> {
        let graph = Graph::new(netlist, probes, in_lanes)?;
        let units = schedule(&graph)?;
        let (cycles, lanes) = if in_lanes { (WIDE_CYCLES, LANES) } else { (NARROW_CYCLES, 1) };
        let mut layout = Layout::new(&graph, &units, cycles);
        let mut compiler = Compiler::new()?;
        let mut steps = [Vec::new(), Vec::new()];
        for (index, unit) in units.iter().enumerate() {
            unit.nodes.iter().for_each(|&node| layout.allocate(node));
            if i32::try_from(layout.bytes).is_err() {
                return Err(Error::TooLarge);
            }
            let steps = &mut steps[usize::from(graph.nodes[unit.nodes[0]].data)];
            let histories: Vec<_> = unit.nodes.iter().filter_map(|&node| layout.history_moves(node)).collect();
            steps.extend(histories.iter().map(|[restore, _]| restore.clone()));
            if unit.native {
                steps.push(Step::Native(compiler.compile(&graph, &layout.places, &unit.nodes, cycles)?));
            } else {
                steps.extend(layout.step(&unit.nodes));
            }
            steps.extend(histories.into_iter().map(|[_, save]| save));
            layout.release(index, unit);
        }
        let inputs =
            units.iter().map(|unit| unit.nodes[0]).filter(|&node| matches!(graph.nodes[node].kind, Kind::Input { .. }));
        Ok(Self {
            cycles,
            lanes,
            steps,
            lines: layout.bytes.div_ceil(LINE),
            inputs: inputs.map(|node| (node, layout.span(NodeValue::now(node)))).collect(),
            probes: graph.probes.iter().map(|&tap| layout.span(tap)).collect(),
            constants: layout.constants,
            state: layout.state,
            native: compiler.finish()?,
        })
    }
}

impl Node {
    /// The words of one cycle.
    fn lanes(&self) -> usize {
        if self.wide { LANES } else { 1 }
    }

    fn cycle_bytes(&self) -> usize {
        self.lanes() * self.word.bytes()
    }
}

impl<'g> Layout<'g> {
    fn new(graph: &'g Graph, units: &[Unit], cycles: usize) -> Self {
        let mut uses = vec![Use::default(); graph.nodes.len()];
        let mut unit_of = vec![0; graph.nodes.len()];
        for (index, unit) in units.iter().enumerate() {
            unit.nodes.iter().for_each(|&node| unit_of[node] = index);
            for tap in unit.nodes.iter().flat_map(|&node| &graph.nodes[node].operands) {
                let used = &mut uses[tap.node];
                (used.delay, used.last_unit) = (used.delay.max(tap.delay), index);
                used.traced |= !unit.native || unit_of[tap.node] != index || tap.delay > 1;
            }
        }
        for tap in &graph.probes {
            uses[tap.node] =
                Use { delay: uses[tap.node].delay.max(tap.delay), last_unit: 0, traced: true, pinned: true };
        }
        for (used, node) in uses.iter_mut().zip(&graph.nodes) {
            used.pinned |= matches!(node.kind, Kind::Input { .. } | Kind::Constant(_));
        }
        let places = vec![Place::default(); graph.nodes.len()];
        Self { graph, cycles, uses, places, bytes: 0, free: HashMap::new(), constants: Vec::new(), state: Vec::new() }
    }

    fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.bytes.next_multiple_of(bytes.clamp(SLOT, LINE).next_power_of_two());
        self.bytes = offset + bytes;
        offset
    }

    fn reserve_words(&mut self, node: &Node, words: usize) -> Span {
        Span { offset: self.reserve(words * node.word.bytes()), words, word: node.word }
    }

    /// The bytes before a node's trace and the size of its buffer, in a few sizes so that buffers are shared.
    fn buffer(&self, id: usize) -> (usize, usize) {
        let cycle_bytes = self.graph.nodes[id].cycle_bytes();
        let before = self.places[id].history.max(4 * cycle_bytes).max(LINE).next_power_of_two();
        (before, before + self.cycles * cycle_bytes)
    }

    fn allocate(&mut self, id: usize) {
        let (node, used) = (&self.graph.nodes[id], self.uses[id]);
        match &node.kind {
            Kind::Constant(value) => {
                let span = self.reserve_words(node, LANES);
                self.constants.push((span, [*value].into()));
                self.places[id].trace = Some(span.offset);
                return;
            }
            Kind::Rom(table) => {
                let span = self.reserve_words(node, table.len());
                self.constants.push((span, table.clone()));
                self.places[id].memory = span.offset;
            }
            Kind::Table { .. } => self.places[id].memory = self.places[node.operands[1].node].memory,
            Kind::Ram { words } => {
                // Native code sends the writes that are not enabled to one more word.
                let span = self.reserve_words(node, (words + 1) * node.lanes());
                self.state.push((span, node.range));
                self.places[id].memory = span.offset;
            }
            _ => {}
        }
        let history = (used.delay * node.cycle_bytes()).next_multiple_of(LINE);
        let saved = match used.traced {
            true => self.reserve_words(node, history / node.word.bytes()),
            false => Span { offset: self.reserve(used.delay * SLOT), words: used.delay, word: Word::I64 },
        };
        self.state.push((saved, node.range));
        (self.places[id].history, self.places[id].saved) = (history, saved.offset);
        if used.traced {
            let (before, bytes) = self.buffer(id);
            let shared = if used.pinned { None } else { self.free.entry(bytes).or_default().pop() };
            self.places[id].trace = Some(shared.unwrap_or_else(|| self.reserve(bytes)) + before);
        }
    }

    /// Frees the traces that a unit was the last to read.
    fn release(&mut self, index: usize, unit: &Unit) {
        for tap in unit.nodes.iter().flat_map(|&node| &self.graph.nodes[node].operands) {
            let used = &mut self.uses[tap.node];
            if let Some(trace) = self.places[tap.node].trace
                && used.last_unit == index
                && !std::mem::replace(&mut used.pinned, true)
            {
                let (before, bytes) = self.buffer(tap.node);
                self.free.entry(bytes).or_default().push(trace - before);
            }
        }
    }

    /// The steps that put a node's earlier cycles before its trace, and that keep its latest for the next slice.
    fn history_moves(&self, id: usize) -> Option<[Step; 2]> {
        let Place { trace, history, saved, .. } = self.places[id];
        let start = trace.filter(|_| history > 0)? - history;
        let (end, lines) = (start + self.cycles * self.graph.nodes[id].cycle_bytes(), history / LINE);
        Some([Step::Move { from: saved, to: start, lines }, Step::Move { from: end, to: saved, lines }])
    }

    fn span(&self, tap: NodeValue) -> Span {
        let node = &self.graph.nodes[tap.node];
        let trace = self.places[tap.node].trace.expect("a node that is read has a trace");
        Span { offset: trace - tap.delay * node.cycle_bytes(), words: self.cycles * node.lanes(), word: node.word }
    }

    fn step(&self, nodes: &[usize]) -> Option<Step> {
        let kernels: Vec<_> = nodes.iter().map(|&node| self.kernel(node)).collect::<Option<_>>()?;
        let rows = self.cycles * self.graph.nodes[nodes[0]].lanes() / LANES;
        Some(match kernels[..] {
            [kernel] => Step::Slice { kernel, rows },
            _ => Step::Loop { kernels, rows },
        })
    }

    fn kernel(&self, id: usize) -> Option<Kernel> {
        let node = &self.graph.nodes[id];
        let mut operands = [Operand::default(); 4];
        let mut shared = false;
        for (operand, tap) in operands.iter_mut().zip(&node.operands) {
            let source = &self.graph.nodes[tap.node];
            let is_constant = matches!(source.kind, Kind::Constant(_));
            shared = node.wide && !source.wide && !is_constant;
            let words = if is_constant {
                0
            } else if shared {
                1
            } else {
                LANES
            };
            *operand = Operand { offset: self.span(*tap).offset as u32, stride: (words * source.word.bytes()) as u32 };
        }
        let first_word = || self.graph.nodes[node.operands[0].node].word;
        let (code, amount) = match node.kind {
            Kind::Input { .. } | Kind::Constant(_) => return None,
            Kind::Copy => (Code::Copy(first_word()), 0),
            Kind::Add => (Code::Add, 0),
            Kind::Subtract => (Code::Subtract, 0),
            Kind::Multiply if first_word() < node.word => (Code::MultiplyShort, 0),
            Kind::Multiply => (Code::Multiply, 0),
            Kind::And => (Code::And, 0),
            Kind::Or => (Code::Or, 0),
            Kind::Xor => (Code::Xor, 0),
            Kind::Equal => (Code::Equal, 0),
            Kind::Less => (Code::Less, 0),
            Kind::Mux => (Code::Mux, 0),
            Kind::Join(bits) => (Code::Join, bits),
            Kind::ShiftRight(bits) => (Code::ShiftRight, bits.min(8 * node.word.bytes() as u32 - 1)),
            Kind::Rom(ref table) => (Code::Rom, table.len() as u32 - 1),
            Kind::Table { words } => (Code::Rom, words as u32 - 1),
            Kind::Ram { words } => (Code::Ram, words as u32 - 1),
        };
        let all = node.range.widened();
        Some(Kernel {
            code,
            word: node.word,
            shared: shared && !matches!(code, Code::Rom),
            operands,
            result: self.span(NodeValue::now(id)).offset as u32,
            memory: self.places[id].memory as u32,
            amount,
            mask: all.high.wrapping_sub(all.low),
            sign: all.low.wrapping_neg(),
        })
    }
}
