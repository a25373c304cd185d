//! Fixed-point networks for the tests: random ones by seed, and plain stacks of convolutions.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sw::fixed::{Format, Model, Op, Requantise, Rescale};
use sw::graph::{Graph, Shape};
use sw::ops::{FixedConv, FixedDense, FixedMaxPool};
use sw::random::{drawn, sketches, sketches_with_ports};
use sw::window::{Axis, Window};

/// A network of a few small layers, and frames for it. Every fourth has several ports.
pub fn random_model(seed: u64, frames: usize) -> (Model, Vec<Vec<i32>>) {
    if seed % 4 == 1 { drawn(sketches_with_ports(4), seed) } else { drawn(sketches(4), seed) }.fixed(frames)
}

/// Same-padded convolutions, given as (kernel, filters), with a 2x2 max-pool after every second, then a dense layer.
pub fn stack(input: Shape, convs: &[(usize, usize)], units: usize, bits: u32) -> Model {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let most = (1 << (bits - 1)) - 1;
    let mut weights = |count: usize| (0..count).map(|_| rng.random_range(-most..=most)).collect::<Vec<i16>>();
    let requantise = |format: Format, shift| {
        let rescales = vec![Rescale::new(1, 0, shift)];
        Requantise { rescales, by_pixel: false, correction: None, low: format.low, high: format.high, table: None }
    };
    let (codes, scores) = (Format::new(bits, false, 1.0, 0), Format::new(16, true, 1.0, 0));
    let mut graph = Graph::new(input);
    for (index, &(kernel, filters)) in convs.iter().enumerate() {
        let (shape, axis) = (graph.output_frame(), Axis::valid(kernel, 1));
        let window = Window { rows: axis.same(shape.height), columns: axis.same(shape.width) };
        let weights = weights(filters * window.taps() * shape.channels);
        let op = Op::Conv(FixedConv { window, groups: 1, weights, fill: 0, requantise: requantise(codes, bits) });
        let conv = graph.then(format!("conv{index}"), Shape { channels: filters, ..shape }, op);
        if index % 2 == 1 {
            let window = Window::square(Axis::valid(2, 2));
            graph.push(
                format!("pool{index}"),
                &[conv],
                window.output(shape, filters).unwrap(),
                Op::MaxPool(FixedMaxPool { window, fill: 0 }),
            );
        }
    }
    let weights = weights(units * graph.output_frame().elements());
    graph.push(
        "dense",
        &[graph.last()],
        Shape::flat(units),
        Op::Dense(FixedDense { weights, requantise: requantise(scores, 4) }),
    );
    let formats = [vec![Format::new(8, false, 1.0, 0)], vec![codes; graph.nodes.len() - 1], vec![scores]].concat();
    Model::of(graph, formats)
}

/// Two multipliers for each layer with weights, which keeps it an array.
pub fn small_arrays(model: &Model) -> std::collections::BTreeMap<String, usize> {
    let weighted = model.graph.nodes.iter().filter(|node| !node.op.weights().is_empty());
    weighted.map(|node| (node.name.clone(), 2)).collect()
}
