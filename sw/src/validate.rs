//! The rules of shape that several operators share. A graph that passes them can be evaluated.

use crate::graph::{Graph, Node, Shape, Tensor};
use crate::window::Window;

/// The most elements in one tensor, and the most weights in one layer.
pub const MAX_ELEMENTS: usize = 1 << 26;
/// The most nodes in a graph.
pub const MAX_NODES: usize = 1 << 14;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{layer}: {rule}")]
pub struct Invalid {
    pub layer: String,
    pub rule: &'static str,
}

/// The rule that was broken, if any.
pub(crate) type Check = Result<(), &'static str>;

pub(crate) fn require(holds: bool, rule: &'static str) -> Check {
    if holds { Ok(()) } else { Err(rule) }
}

/// The product of `factors`, if it is from 1 to [`MAX_ELEMENTS`].
pub(crate) fn count(factors: &[usize]) -> Option<usize> {
    let product = factors.iter().try_fold(1usize, |product, &factor| product.checked_mul(factor))?;
    (1..=MAX_ELEMENTS).contains(&product).then_some(product)
}

fn shape(shape: Shape) -> Check {
    require(count(&[shape.height, shape.width, shape.channels]).is_some(), "a tensor must have 1 to 2^26 elements")
}

/// Checks the wiring, then each node with `check(output, node, input shapes)`.
pub(crate) fn graph<Op>(
    graph: &Graph<Op>,
    check: impl Fn(Tensor, &Node<Op>, &[Shape]) -> Check,
) -> Result<(), Invalid> {
    let whole = |rule| Invalid { layer: "the network".into(), rule };
    let has_ports = !graph.inputs.is_empty() && !graph.outputs.is_empty();
    require(has_ports && graph.output_tensors().all(|it| it <= graph.last()), "it must have an input and an output")
        .and(graph.inputs.iter().try_for_each(|input| shape(input.shape)))
        .and(require(graph.nodes.len() <= MAX_NODES, "it may have 16,384 layers"))
        .map_err(whole)?;
    let mut used = vec![false; graph.tensors().len()];
    graph.output_tensors().for_each(|output| used[output] = true);
    for (tensor, node) in graph.layers() {
        let mut check_node = || {
            let wired = !node.inputs.is_empty() && node.inputs.iter().all(|&input| input < tensor);
            require(wired, "a layer must read earlier tensors")?;
            shape(node.shape)?;
            node.inputs.iter().for_each(|&input| used[input] = true);
            check(tensor, node, &node.inputs.iter().map(|&input| graph.shape(input)).collect::<Vec<_>>())
        };
        check_node().map_err(|rule| Invalid { layer: node.name.clone(), rule })?;
    }
    require(!used.contains(&false), "every tensor must be read, or be an output").map_err(whole)
}

pub(crate) fn finite(values: &[f32]) -> Check {
    require(values.iter().all(|value| value.is_finite()), "its parameters must be finite numbers")
}

pub(crate) fn by_channel(values: &[f32], output: Shape) -> Check {
    require(values.len() == output.channels, "there must be one parameter for each channel").and(finite(values))
}

/// `arity` inputs, each of the output's shape.
pub(crate) fn elementwise(inputs: &[Shape], arity: usize, output: Shape) -> Check {
    require(inputs == vec![output; arity], "the inputs must have the output's shape")
}

pub(crate) fn window(window: Window, inputs: &[Shape], output: Shape) -> Check {
    let bounded = [window.rows, window.columns].iter().all(|axis| {
        count(&[axis.size, axis.dilation]).and(count(&[axis.stride])).is_some()
            && axis.padding.iter().all(|&padding| padding <= MAX_ELEMENTS)
    });
    require(bounded && window.taps() <= MAX_ELEMENTS, "a window's size, stride and dilation must be 1 to 2^26")?;
    let fits = inputs.len() == 1 && window.output(inputs[0], output.channels) == Some(output);
    require(fits, "the window must turn one input into the output's shape")
}

pub(crate) fn pool(pool: Window, inputs: &[Shape], output: Shape) -> Check {
    window(pool, inputs, output)?;
    require(inputs[0].channels == output.channels, "a pool must keep its channels")
}
