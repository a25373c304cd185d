//! The ways to build a layer with its weights as wiring, which follow from those with multipliers.

use super::lower::Way;
use hw::blocks::{AdderGraph, Block, Channelwise, Conv, ConvShape, Outlet, Reduction, WideMaxPool};
use hw::circuit::Range;
use hw::design::Design;

/// Those for a layer that `way` builds, from an input of so many channels. `sums` holds the layer's.
pub fn ways(way: &Way, channels: usize, sums: Range) -> Vec<Way> {
    let wired = |block: Block, after: &[Block]| Way {
        before: way.before.clone(),
        after: after.into(),
        wired: true,
        ..block.into()
    };
    let (shape, weights, fill, requantiser) = match way.block.clone() {
        Block::Conv(Conv { shape, weights, fill, requantiser, .. }) if !shape.stacked => {
            (shape, weights, fill, requantiser)
        }
        Block::Channelwise(Channelwise { rows, columns, fill, reduction, requantiser, .. }) => {
            let weights = match reduction {
                Reduction::Max => {
                    return vec![wired(WideMaxPool { rows, columns, fill, buffer: 0, queue: 0 }.into(), &way.after)];
                }
                Reduction::Sum => vec![1; channels * rows.taps * columns.taps],
                Reduction::Weighted { weights, .. } => weights,
            };
            (
                ConvShape { rows, columns, channels, filters: channels, groups: channels, stacked: false },
                weights,
                fill,
                requantiser,
            )
        }
        _ => return Vec::new(),
    };
    let plain = AdderGraph {
        shape,
        weights,
        fill,
        steps: 1,
        requantiser: None,
        sums,
        outlet: Outlet::Fifo,
        buffer: 0,
        queue: 0,
    };
    let (requantiser, rest) = match (requantiser, &way.after[..]) {
        (None, [Block::Elementwise(rescaler), rest @ ..]) => (Some(rescaler.requantiser.clone()), rest),
        (requantiser, rest) => (requantiser, rest),
    };
    let Some(requantiser) = requantiser else { return vec![wired(plain.into(), rest)] };
    // Inside the graph, each output has a requantiser to itself. After it, they can share one.
    let mut ways = Vec::new();
    if requantiser.by_pixel || requantiser.table.is_some() || requantiser.left_shift().is_none() {
        let rescaler = hw::blocks::Elementwise { requantiser: requantiser.clone(), serial: false, queue: 0 };
        ways.push(wired(plain.clone().into(), &[&[rescaler.into()], rest].concat()));
    }
    if !requantiser.by_pixel {
        ways.push(wired(AdderGraph { requantiser: Some(requantiser), ..plain }.into(), rest));
    }
    ways
}

/// Takes the FIFO from each graph that has a whole frame in a beat, if its readers take that beat in one cycle.
pub fn drop_fifos(design: &mut Design) {
    let (streams, is_every_clock) = (design.streams(), design.cycles_per_frame() == 1);
    for index in 0..design.layers.len() {
        let tensor = design.inputs.len() + index;
        let inputs = design.layers.iter().flat_map(|layer| layer.inputs.iter().map(move |input| (layer, input)));
        let layers: Vec<_> = inputs.filter(|(_, input)| input.tensor == tensor).collect();
        let ports: Vec<_> = design.outputs.iter().filter(|output| output.tensor == tensor).collect();
        let is_wires = |blocks: &[Block]| blocks.iter().all(|block| matches!(block, Block::Reshape(_)));
        let outlet = match (&layers[..], &ports[..]) {
            ([], [port]) if port.blocks.is_empty() => Outlet::Wire,
            ([(layer, input)], []) if is_wires(&input.blocks) && matches!(layer.blocks[0], Block::AdderGraph(_)) => {
                Outlet::Register
            }
            _ if is_every_clock => Outlet::Register,
            _ => continue,
        };
        if let [Block::AdderGraph(graph)] = &mut design.layers[index].blocks[..]
            && streams[tensor].beats() == 1
            && !graph.has_line_buffer()
        {
            graph.outlet = outlet;
        }
    }
}
