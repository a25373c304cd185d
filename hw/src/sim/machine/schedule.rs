//! Orders the work of one slice so that values are used soon after they are made, while still in the cache.

use super::graph::Graph;
use crate::sim::Error;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Loops that are ready together share one native function, so that they overlap, up to about this many nodes.
const NATIVE_NODES: usize = 128;

/// Nodes that run together, in an order where each follows those whose present value it reads.
pub(super) struct Unit {
    pub nodes: Vec<usize>,
    pub native: bool,
}

/// The units, those that data does not reach first.
pub(super) fn schedule(graph: &Graph) -> Result<Vec<Unit>, Error> {
    let groups = graph.groups();
    let mut group_of = vec![0; graph.nodes.len()];
    for (index, group) in groups.iter().enumerate() {
        group.iter().for_each(|&node| group_of[node] = index);
    }
    let (mut sources, mut readers) = (Vec::new(), vec![Vec::new(); groups.len()]);
    let mut depths = vec![0; groups.len()];
    for (index, group) in groups.iter().enumerate() {
        let operands = group.iter().flat_map(|&node| &graph.nodes[node].operands);
        let mut own: Vec<_> = operands.map(|tap| group_of[tap.node]).filter(|&source| source != index).collect();
        own.sort_by_key(|&source| (Reverse(depths[source]), source));
        own.dedup();
        depths[index] = own.first().map_or(0, |&deepest| depths[deepest] + 1);
        own.iter().for_each(|&source| readers[source].push(index));
        sources.push(own);
    }
    let roots = graph.probes.iter().map(|tap| group_of[tap.node]);
    let mut ranks = vec![0; groups.len()];
    for (rank, group) in post_order(groups.len(), roots, |group| sources[group].clone()).into_iter().enumerate() {
        ranks[group] = rank;
    }

    // Native loops wait until nothing else can run, so that few functions hold them all.
    let key = |group: usize| {
        Reverse((graph.nodes[groups[group][0]].data, graph.is_native(&groups[group]), ranks[group], group))
    };
    let mut waiting: Vec<_> = sources.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> = (0..groups.len()).filter(|&group| waiting[group] == 0).map(key).collect();
    let (mut units, mut deferred) = (Vec::new(), Vec::new());
    while let Some(Reverse((data, native, _, first))) = ready.pop() {
        let (mut nodes, mut next) = (Vec::new(), Some(first));
        while let Some(group) = next {
            nodes.extend(within_a_cycle(graph, &groups[group], &group_of)?);
            for &reader in &readers[group] {
                waiting[reader] -= 1;
                if waiting[reader] == 0 {
                    let key = key(reader);
                    if (key.0.0, key.0.1) == (data, true) { ready.push(key) } else { deferred.push(key) }
                }
            }
            let joins = |key: &Reverse<(bool, bool, _, _)>| native && nodes.len() < NATIVE_NODES && key.0.0 == data;
            next = if ready.peek().is_some_and(joins) { ready.pop().map(|key| key.0.3) } else { None };
        }
        ready.extend(deferred.drain(..));
        units.push(Unit { nodes, native });
    }
    Ok(units)
}

/// Orders a group by the operands that have no delay.
fn within_a_cycle(graph: &Graph, group: &[usize], group_of: &[usize]) -> Result<Vec<usize>, Error> {
    let mut group = group.to_vec();
    group.sort_unstable();
    let sources = |at: usize| -> Vec<usize> {
        let inside = graph.nodes[group[at]].operands.iter().filter(|tap| group_of[tap.node] == group_of[group[at]]);
        inside.filter(|tap| tap.delay == 0).filter_map(|tap| group.binary_search(&tap.node).ok()).collect()
    };
    // Starting from the values that only later cycles read, each is computed just before its first use.
    let mut roots: Vec<_> = (0..group.len()).map(|at| (false, at)).collect();
    (0..group.len()).flat_map(sources).for_each(|read| roots[read].0 = true);
    roots.sort_unstable();
    let order = post_order(group.len(), roots.into_iter().map(|(_, at)| at), sources);
    let mut done = vec![false; group.len()];
    for &at in &order {
        if sources(at).iter().any(|&source| !done[source]) {
            return Err(Error::CombinationalLoop);
        }
        done[at] = true;
    }
    Ok(order.into_iter().map(|at| group[at]).collect())
}

/// Depth first from each root: a vertex follows its sources, which are visited in the order given.
fn post_order(count: usize, roots: impl Iterator<Item = usize>, sources: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), vec![false; count]);
    let mut pending: Vec<_> = roots.map(|root| (root, false)).collect();
    pending.reverse();
    while let Some((vertex, finished)) = pending.pop() {
        if finished {
            order.push(vertex);
        } else if !std::mem::replace(&mut seen[vertex], true) {
            pending.push((vertex, true));
            pending.extend(sources(vertex).into_iter().rev().map(|source| (source, false)));
        }
    }
    order
}
