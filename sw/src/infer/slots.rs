//! Lets tensors share buffers, so that memory follows a model's widest point and not its depth.

use crate::graph::{Graph, Shape};

pub struct Slots {
    /// By tensor: its buffer. Each input has one of its own.
    pub of: Vec<usize>,
    /// By buffer: the size of its largest tensor.
    pub sizes: Vec<usize>,
}

impl Slots {
    /// A buffer is free again once its tensor's last reader has run.
    pub fn new<Op>(graph: &Graph<Op>, size: impl Fn(Shape) -> usize) -> Self {
        let mut sizes = Vec::from_iter(graph.inputs.iter().map(|input| size(input.shape)));
        let (mut of, mut free, readers) = (Vec::from_iter(0..sizes.len()), Vec::<usize>::new(), graph.readers());
        for (tensor, node) in graph.layers() {
            let needed = size(node.shape);
            let best = (0..free.len()).min_by_key(|&at| (sizes[free[at]] < needed, sizes[free[at]].abs_diff(needed)));
            let slot = best.map_or(sizes.len(), |at| free.swap_remove(at));
            sizes.resize(sizes.len().max(slot + 1), 0);
            sizes[slot] = sizes[slot].max(needed);
            of.push(slot);
            for &input in node.inputs.iter().filter(|&&input| graph.node(input).is_some()) {
                if readers[input].last() == Some(&tensor) && !free.contains(&of[input]) {
                    free.push(of[input]);
                }
            }
        }
        Self { of, sizes }
    }
}
