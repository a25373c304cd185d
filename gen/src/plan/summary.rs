//! A layer in words.

use hw::blocks::{Block, Reduction};
use sw::fixed::Op;
use sw::graph::{Node, Shape};
use sw::ops::{FixedMaxPool, Layout};
use sw::window::Window;

pub fn window(node: &Node<Op>) -> Option<Window> {
    node.op.window().map(|(window, _)| window)
}

/// What the layer computes, and how.
pub fn describe(node: &Node<Op>, input: Shape, blocks: &[Block]) -> String {
    let kind = match (&node.op, &blocks[0]) {
        (Op::Conv(_), Block::Channelwise(_)) => "depthwise conv",
        (Op::Conv(_), _) => "conv",
        (Op::Dense(_), _) => "dense",
        (Op::MaxPool(FixedMaxPool { window, .. }), _) if window.taps() == 1 => "pad",
        (Op::MaxPool(_), _) => "max-pool",
        (Op::SumPool(_), _) => "average pool",
        (Op::Sum(_), _) if node.inputs.len() == 1 => "rescale",
        (Op::Sum(_), _) => "add",
        (Op::Layout(Layout::Concat), _) => "concat",
        (Op::Layout(Layout::Reshape), _) => "reshape",
        (Op::Layout(Layout::Reorder { .. }), _) => "reorder",
        (Op::Resize(_), _) => "resize",
    };
    let size = window(node).map_or(String::new(), |it| format!("{}x{} ", it.rows.size, it.columns.size));
    let how = blocks.iter().filter_map(method).map(|method| format!("; {method}"));
    format!("{size}{kind}, {input} to {}{}", node.shape, how.collect::<String>())
}

fn method(block: &Block) -> Option<String> {
    match block {
        Block::Conv(conv) => {
            let array = conv.array;
            let ways =
                [(array.paired, ", paired"), (array.packing > 1, ", packed"), (array.minimal_filtering, ", F(2,3)")];
            let ways: String = ways.into_iter().filter_map(|(used, way)| used.then_some(way)).collect();
            Some(format!("{}x{} array{ways}", array.rows, array.columns))
        }
        Block::Channelwise(block) if block.ports > 1 || matches!(block.reduction, Reduction::Weighted { .. }) => {
            Some(format!("{} of its taps at once", block.ports))
        }
        Block::Elementwise(block) if block.serial => Some("serial rescaler".into()),
        _ => None,
    }
}
