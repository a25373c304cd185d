//! A whole design for one frame period and one set of prices.

use super::chain::Chain;
use super::layer::{Built, Task, range};
use super::price::Prices;
use super::{Error, Request, summary};
use hw::blocks::{Block, Stream};
use hw::design::{Design, Input, Layer, Placement};
use hw::hdl::{Names, identifier};
use sw::fixed::Model;
use sw::graph::Tensor;

/// A price at which one multiplier fewer is worth any logic.
pub const SCARCE: f64 = 1e7;

/// No net is wider, and a rescaler's product needs two bits beyond its factors'.
const MAX_PRODUCT_BITS: u32 = 59;

pub struct Drafter<'a> {
    model: &'a Model,
    pub request: &'a Request,
    tasks: Vec<Task<'a>>,
    /// For a layer whose multipliers the user gave: the fewest cycles that they reach.
    pinned: Vec<Option<usize>>,
}

pub struct Draft {
    input: Stream,
    pub layers: Vec<Built>,
    tail: Chain,
    placement: Placement,
}

/// The least value from `low` to `high` that passes, where `high` and all above a passing value do.
pub fn least(mut low: usize, mut high: usize, mut passes: impl FnMut(usize) -> bool) -> usize {
    while low < high {
        let middle = (low + high) / 2;
        if passes(middle) { high = middle } else { low = middle + 1 }
    }
    high
}

impl<'a> Drafter<'a> {
    pub fn new(model: &'a Model, request: &'a Request, prices: Prices) -> Result<Self, Error> {
        let resizes = model.graph.nodes.iter().any(|node| matches!(node.op, sw::fixed::Op::Resize(_)));
        if resizes || model.graph.inputs.len() > 1 || model.graph.outputs.len() > 1 {
            return Err(Error::Unsupported);
        }
        let tasks: Vec<_> = (0..model.graph.nodes.len()).map(|node| Task::new(model, node)).collect();
        for task in &tasks {
            let bits = task.sums.bits() + task.requantiser.as_ref().map_or(0, |it| it.multipliers().bits());
            if bits > MAX_PRODUCT_BITS {
                return Err(Error::TooWide { layer: task.node.name.clone(), bits, limit: MAX_PRODUCT_BITS });
            }
        }
        let mut drafter = Self { model, request, pinned: vec![None; tasks.len()], tasks };
        for (name, &multipliers) in &request.layer_multipliers {
            let node = model.graph.nodes.iter().position(|node| node.name == *name);
            let node = node.ok_or_else(|| Error::NoSuchLayer(name.clone()))?;
            let inputs: Vec<_> = drafter.tasks[node].node.inputs.iter().map(|&tensor| drafter.widest(tensor)).collect();
            let passes = |cycles| {
                let built = drafter.tasks[node].build(&inputs, cycles, scarce(prices));
                built.is_some_and(|built| built.multiplier_count() <= multipliers)
            };
            if !passes(drafter.slowest()) {
                return Err(Error::LayerNeedsMultiplier(name.clone()));
            }
            drafter.pinned[node] = Some(least(drafter.pixel_rate(), drafter.slowest(), passes));
        }
        Ok(drafter)
    }

    /// A tensor at one pixel in each beat.
    fn widest(&self, tensor: Tensor) -> Stream {
        let (shape, range) = (self.model.graph.shape(tensor), range(self.model.formats[tensor]));
        Stream { pixels: shape.pixels(), channels: shape.channels, lanes: shape.channels, range }
    }

    /// The period at which the largest tensor passes a pixel in each cycle.
    fn pixel_rate(&self) -> usize {
        self.model.graph.tensors().map(|tensor| self.widest(tensor).pixels).fold(1, usize::max)
    }

    /// No design has a shorter period.
    fn fastest(&self) -> usize {
        self.pinned.iter().flatten().copied().fold(self.pixel_rate(), usize::max)
    }

    /// A period at which every layer makes do with one lane and one multiplier.
    pub fn slowest(&self) -> usize {
        let cycles = |task: &Task<'_>| {
            let work = (task.node.op.weights().len() / task.node.shape.channels)
                .max(summary::window(task.node).map_or(0, |it| it.taps()));
            (task.node.shape.elements() * work.max(16)).max(task.input.elements())
        };
        2 * self.tasks.iter().map(cycles).fold(self.model.graph.frame().elements(), usize::max)
    }

    /// The fewest multipliers that keep this period, if any do.
    fn fewest_multipliers(&self, cycles: usize, prices: Prices) -> Option<usize> {
        self.draft(cycles, scarce(prices)).map(|draft| draft.multipliers())
    }

    /// The multipliers and the period of the fastest design within a budget.
    pub fn fastest_within(&self, budget: usize, prices: Prices) -> Result<(usize, usize), Error> {
        let multipliers = |cycles| self.fewest_multipliers(cycles, prices);
        let needed = multipliers(self.slowest()).expect("every layer keeps the slowest period");
        if needed > budget {
            return Err(Error::TooFewMultipliers { budget, needed });
        }
        let cycles = least(self.fastest(), self.slowest(), |cycles| multipliers(cycles).is_some_and(|it| it <= budget));
        Ok((multipliers(cycles).expect("the search ends on a period that is kept"), cycles))
    }

    /// The cheapest layers that keep this period, if all can.
    pub fn draft(&self, cycles: usize, mut prices: Prices) -> Option<Draft> {
        let input = self.widest(Tensor::INPUT);
        let input = Stream { lanes: Chain::new(input, cycles).fewest_lanes(input.channels)?, ..input };
        let (mut streams, mut layers) = (vec![input], Vec::new());
        for (task, pinned) in self.tasks.iter().zip(&self.pinned) {
            let inputs: Vec<_> = task.node.inputs.iter().map(|&tensor| streams[tensor]).collect();
            let built = match *pinned {
                Some(own) => task.build(&inputs, own, scarce(prices)).filter(|_| own <= cycles)?,
                None => task.build(&inputs, cycles, prices)?,
            };
            prices.dsp_blocks -= prices.in_dsp(built.multipliers);
            streams.push(built.output);
            layers.push(built);
        }
        let mut tail = Chain::new(streams[layers.len()], cycles);
        tail.set_lanes(tail.fewest_lanes(if self.request.output_class { 1 } else { tail.stream.channels })?);
        if self.request.output_class {
            tail.push(Block::Winner);
        }
        Some(Draft { input, layers, tail, placement: prices.placement })
    }

    /// Joins the layers, and sizes their buffers.
    pub fn design(&self, draft: &Draft) -> Design {
        let mut names = Names::default();
        Design::OWN_INSTANCES.iter().for_each(|name| drop(names.claim(name)));
        let streams: Vec<_> = std::iter::once(draft.input).chain(draft.layers.iter().map(|it| it.output)).collect();
        let layer = |(task, built): (&Task<'_>, &Built)| {
            let input = |(&tensor, blocks): (&Tensor, &Vec<Block>)| Input {
                tensor: tensor.index(),
                stream: streams[tensor],
                blocks: blocks.clone(),
            };
            Layer {
                name: names.claim(&task.node.name),
                doc: summary::describe(task.node, task.input, &built.blocks),
                inputs: task.node.inputs.iter().zip(&built.inputs).map(input).collect(),
                blocks: built.blocks.clone(),
            }
        };
        let mut design = Design {
            name: identifier(&format!("{}_top", self.request.name)).strip_suffix("_top").unwrap_or("network").into(),
            input: draft.input,
            output: draft.tail.stream,
            layers: self.tasks.iter().zip(&draft.layers).map(layer).collect(),
            tail: draft.tail.blocks.clone(),
            placement: draft.placement,
        };
        design.size_buffers();
        design
    }
}

/// Prices under which a layer takes the fewest multipliers.
pub fn scarce(prices: Prices) -> Prices {
    Prices { multiplier: SCARCE, counts_logic: true, ..prices }
}

impl Draft {
    pub fn multipliers(&self) -> usize {
        self.layers.iter().map(Built::multiplier_count).sum()
    }

    /// Gives the DSP blocks to the multipliers that are largest in logic. Those that need one come first.
    /// Returns the price of the logic that is left.
    pub fn share_dsp_blocks(&mut self, mut spare: usize) -> f64 {
        let mut layers: Vec<_> = self.layers.iter_mut().collect();
        let saving = |layer: &Built| layer.multipliers.logic_cells.unwrap_or(f64::MAX);
        layers.sort_by(|a, b| saving(b).total_cmp(&saving(a)));
        let share = |layer: &mut Built| {
            let given = if layer.multipliers.may_use_dsp { layer.multipliers.lots_within(spare) } else { 0 };
            layer.set_dsp_blocks(given);
            spare -= given;
            layer.multipliers.cells(given)
        };
        layers.into_iter().map(share).sum()
    }
}
