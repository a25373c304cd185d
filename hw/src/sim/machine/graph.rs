//! Decides how each node is stored and run, and adds the conversions that this needs.

use super::{Probe, Word};
use crate::circuit::Range;
use crate::sim::Error;
use crate::sim::netlist::{self, Kind, Netlist, NodeValue};
use petgraph::graph::DiGraph;
use std::collections::HashMap;

#[derive(Clone)]
pub(super) struct Node {
    pub kind: Kind,
    pub operands: Vec<NodeValue>,
    pub range: Range,
    pub word: Word,
    /// Whether data reaches it.
    pub data: bool,
    /// Whether it has a value for each lane.
    pub wide: bool,
}

pub(super) struct Graph {
    pub nodes: Vec<Node>,
    pub probes: Vec<NodeValue>,
    /// Each node as a word, in lanes or not.
    conversions: HashMap<(usize, Word, bool), usize>,
}

impl Graph {
    pub fn new(mut netlist: Netlist, probes: &[Probe], in_lanes: bool) -> Result<Self, Error> {
        let mut taps: Vec<_> = probes.iter().map(|probe| probe.tap).collect();
        netlist.simplify(&mut taps);
        let nodes = netlist.nodes.iter().map(|netlist::Node { kind, operands, range }| {
            let reads_high_bits = matches!(kind, Kind::Equal | Kind::Less | Kind::ShiftRight(_));
            let operand_ranges = operands.iter().filter(|_| reads_high_bits).map(|tap| netlist.nodes[tap.node].range);
            let word = Word::holding(operand_ranges.fold(*range, Range::union));
            Node { kind: kind.clone(), operands: operands.clone(), range: *range, word, data: false, wide: false }
        });
        let mut graph = Self { nodes: nodes.collect(), probes: taps, conversions: HashMap::new() };

        let groups = graph.groups();
        for group in &groups {
            let is_data = |node: &Node| {
                node.kind == Kind::Input { data: true } || node.operands.iter().any(|tap| graph.nodes[tap.node].data)
            };
            let data = group.iter().any(|&node| is_data(&graph.nodes[node]));
            group.iter().for_each(|&node| (graph.nodes[node].data, graph.nodes[node].wide) = (data, data && in_lanes));
        }
        (0..graph.nodes.len()).for_each(|node| graph.split_table(node));
        for group in &groups {
            let native = graph.is_native(group);
            group.iter().try_for_each(|&node| graph.adapt_operands(node, native))?;
        }
        for (index, probe) in probes.iter().enumerate() {
            let mut tap = graph.probes[index];
            if matches!(graph.nodes[tap.node].kind, Kind::Constant(_)) {
                tap.node = graph.copy(tap.node, graph.nodes[tap.node].word, false);
            }
            if probe.control && graph.nodes[tap.node].data {
                return Err(Error::ControlReadsData);
            }
            graph.probes[index] = if probe.control { graph.converted(tap, Word::I32, false) } else { tap };
        }
        Ok(graph)
    }

    /// The nodes that the probes need, in groups that feed back on themselves or else alone, operands first.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let (mut live, mut edges) = (vec![false; self.nodes.len()], Vec::new());
        let mut pending: Vec<_> = self.probes.iter().map(|tap| tap.node).collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut live[node], true) {
                pending.extend(self.nodes[node].operands.iter().map(|tap| tap.node));
                edges.push((node as u32, node as u32));
                edges.extend(self.nodes[node].operands.iter().map(|tap| (node as u32, tap.node as u32)));
            }
        }
        let groups = petgraph::algo::kosaraju_scc(&DiGraph::<(), ()>::from_edges(edges)).into_iter();
        groups
            .map(|group| group.iter().map(|node| node.index()).collect::<Vec<_>>())
            .filter(|group| live[group[0]])
            .collect()
    }

    /// Whether a group runs as native code: it has one lane, and each cycle depends on the one before.
    pub fn is_native(&self, group: &[usize]) -> bool {
        let node = &self.nodes[group[0]];
        let feeds_back = group.len() > 1 || node.operands.iter().any(|tap| tap.node == group[0]);
        !node.wide && (feeds_back || matches!(node.kind, Kind::Ram { .. }))
    }

    fn push(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Makes a RAM of which only the read address is data a [`Kind::Table`].
    fn split_table(&mut self, id: usize) {
        let node = self.nodes[id].clone();
        if let (Kind::Ram { words }, &[data, read, write, enable]) = (&node.kind, &node.operands[..])
            && [data, read, write, enable].map(|tap| self.nodes[tap.node].data) == [false, true, false, false]
        {
            let ram = self.push(Node {
                operands: vec![data, write, write, enable],
                data: false,
                wide: false,
                ..node.clone()
            });
            self.nodes[id] =
                Node { kind: Kind::Table { words: *words }, operands: vec![read, NodeValue::now(ram)], ..node };
        }
    }

    fn copy(&mut self, source: usize, word: Word, wide: bool) -> usize {
        let Node { range, data, .. } = self.nodes[source];
        let range = if word.range().holds(range) { range } else { word.range() };
        self.push(Node {
            kind: Kind::Copy,
            operands: vec![NodeValue::now(source)],
            range,
            word,
            data: data || wide,
            wide,
        })
    }

    /// `tap` as `word`, and with `wide` in lanes.
    fn converted(&mut self, tap: NodeValue, word: Word, wide: bool) -> NodeValue {
        let source = &self.nodes[tap.node];
        let is_constant = matches!(source.kind, Kind::Constant(_));
        let wide = !is_constant && (wide || source.wide);
        let key = (tap.node, word, wide);
        if key == (tap.node, source.word, source.wide) {
            return tap;
        }
        let node = match self.conversions.get(&key) {
            Some(&node) => node,
            None if is_constant => self.push(Node { word, ..source.clone() }),
            None => self.copy(tap.node, word, wide),
        };
        self.conversions.insert(key, node);
        NodeValue { node, ..tap }
    }

    /// Gives a node the operands that its kernel takes. Native code takes any.
    fn adapt_operands(&mut self, id: usize, native: bool) -> Result<(), Error> {
        let Node { kind, mut operands, word, wide, .. } = self.nodes[id].clone();
        for tap in &mut operands {
            // A register that is fed a constant has its first value all the same.
            if tap.delay > 0 && matches!(self.nodes[tap.node].kind, Kind::Constant(_)) {
                tap.node = self.copy(tap.node, self.nodes[tap.node].word, false);
            }
        }
        if matches!(kind, Kind::Ram { .. }) && operands[1..].iter().any(|tap| self.nodes[tap.node].data) {
            return Err(Error::ControlReadsData);
        }
        let commutes = matches!(kind, Kind::Add | Kind::Multiply | Kind::And | Kind::Or | Kind::Xor | Kind::Equal);
        if commutes && !self.nodes[operands[0].node].wide {
            operands.swap(0, 1);
        }
        let is_short = |tap: &NodeValue| Word::I16.range().holds(self.nodes[tap.node].range);
        let word = if kind == Kind::Multiply && operands.iter().all(is_short) { Word::I16 } else { word };
        for (index, tap) in operands.iter_mut().enumerate().filter(|_| !native) {
            *tap = match (&kind, index) {
                (Kind::Copy, _) | (Kind::Table { .. }, 1) => *tap,
                (Kind::Rom(_) | Kind::Table { .. }, _) | (Kind::Ram { .. }, 1..) => {
                    self.converted(*tap, Word::I32, false)
                }
                (_, 0) | (Kind::Mux, 1) => self.converted(*tap, word, wide),
                _ => self.converted(*tap, word, false),
            };
        }
        self.nodes[id].operands = operands;
        Ok(())
    }
}
