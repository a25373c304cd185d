//! A whole design for one frame period and one set of prices.

use super::chain::Chain;
use super::layer::{Chosen, Kinds};
use super::lower::{Lowered, range};
use super::ports::Wishes;
use super::{Error, Request};
use hw::blocks::{Block, Prices, Stream, Winner};
use hw::circuit::{Module, Pipeline};
use hw::cost::{Resources, estimate};
use hw::design::{Design, Input, Layer, Output, Placement};
use hw::hdl::{Names, identifier};
use std::sync::Arc;
use sw::fixed::Model;
use sw::graph::Tensor;

/// A price at which one multiplier fewer is worth any logic.
const PROHIBITIVE_PRICE: f64 = 1e7;

/// No net is wider, and a rescaler's product needs two bits beyond its factors'.
const MAX_PRODUCT_BITS: u32 = 59;

#[derive(Clone)]
pub struct Drafter<'a> {
    model: &'a Model,
    pub request: &'a Request,
    layers: Arc<[Lowered<'a>]>,
    ports: Wishes,
    kinds: Kinds,
    /// Whether it describes each block's [stand-in](hw::blocks::Contract::stand_in), where there is one.
    is_rough: bool,
    /// For a layer whose multipliers the user gave: the fewest cycles that they reach.
    pinned: Vec<Option<usize>>,
}

#[derive(Clone)]
pub struct Draft {
    /// By tensor.
    streams: Vec<Stream>,
    pub layers: Vec<Chosen>,
    outputs: Vec<Output>,
    placement: Placement,
}

/// A draft, elaborated.
pub struct Built {
    pub draft: Draft,
    pub design: Design,
    pub module: Module,
    pub resources: Resources,
    /// Whether it has stand-ins, and so computes something else.
    pub is_rough: bool,
}

impl Built {
    pub fn clock(&self) -> hw::clock::Estimate {
        hw::clock::estimate(&self.module, self.design.placement.costed_family(), self.resources)
    }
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
        let room =
            |tensor: Tensor| request.loadable.as_ref().map(|it| &it.rooms[tensor.index() - model.graph.inputs.len()]);
        let layers: Arc<[_]> =
            model.graph.layers().map(|(tensor, _)| Lowered::new(model, tensor, room(tensor))).collect();
        if let Some(wide) = layers.iter().find(|layer| layer.product_bits > MAX_PRODUCT_BITS) {
            return Err(Error::TooWide {
                layer: wide.node.name.clone(),
                bits: wide.product_bits,
                limit: MAX_PRODUCT_BITS,
            });
        }
        let (ports, kinds) = (Wishes::new(model, request)?, Kinds { tiled: true, wired: request.allows_wiring() });
        let mut drafter =
            Self { model, request, ports, pinned: vec![None; layers.len()], layers, kinds, is_rough: false };
        for (name, &multipliers) in &request.layer_multipliers {
            let node = model.graph.nodes.iter().position(|node| node.name == *name);
            let node = node.ok_or_else(|| Error::NoSuchLayer(name.clone()))?;
            let inputs: Vec<_> =
                drafter.layers[node].node.inputs.iter().map(|&tensor| drafter.widest(tensor)).collect();
            let passes = |cycles| {
                let chosen =
                    Chosen::new(&drafter.layers[node], &inputs, cycles, multipliers_first(prices), Kinds::default());
                chosen.is_some_and(|chosen| chosen.multiplier_count() <= multipliers)
            };
            if !passes(drafter.slowest()) {
                return Err(Error::LayerNeedsMultiplier(name.clone()));
            }
            drafter.pinned[node] = Some(least(drafter.pixel_rate(), drafter.slowest(), passes));
        }
        Ok(drafter)
    }

    /// The same, but it tiles no layer.
    pub fn untiled(&self) -> Self {
        Self { kinds: Kinds { tiled: false, ..self.kinds }, ..self.clone() }
    }

    /// The same, but every layer with weights has multipliers.
    pub fn unwired(&self) -> Self {
        Self { kinds: Kinds { wired: false, ..self.kinds }, ..self.clone() }
    }

    /// The same, but it builds stand-ins for the blocks that are slow to describe.
    pub fn rough(&self) -> Self {
        Self { is_rough: true, ..self.clone() }
    }

    /// The pixels of a tensor's row, some of which a port may hold in a beat. A single column counts as a row.
    fn row(&self, tensor: Tensor) -> usize {
        let shape = self.model.graph.shape(tensor);
        if shape.width == 1 { shape.height } else { shape.width }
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
        let floor = self.ports.least_period().max(if self.kinds.wired { 1 } else { self.pixel_rate() });
        self.pinned.iter().flatten().copied().fold(floor, usize::max)
    }

    /// A period at which every layer makes do with one lane and one multiplier.
    pub fn slowest(&self) -> usize {
        let cycles = |Lowered { node, input, waiting_cycles, .. }: &Lowered<'_>| {
            let work =
                (node.op.weights().len() / node.shape.channels).max(node.op.window().map_or(0, |(it, _)| it.taps()));
            (node.shape.elements() * work.max(16)).max(input.elements()).max(*waiting_cycles)
        };
        2 * self.layers.iter().map(cycles).fold(self.model.graph.frame().elements(), usize::max)
    }

    pub fn fewest_multipliers(&self) -> usize {
        let draft = self.draft(self.slowest(), multipliers_first(super::USUAL_PRICES));
        draft.expect("every layer keeps the slowest period").multipliers()
    }

    /// The shortest period within a budget, whatever the logic.
    pub fn least_period(&self, budget: usize, prices: Prices) -> Result<usize, Error> {
        let multipliers = |cycles| self.draft(cycles, multipliers_first(prices)).map(|draft| draft.multipliers());
        let needed = self.fewest_multipliers();
        if needed > budget {
            return Err(Error::TooFewMultipliers { budget, needed });
        }
        Ok(least(self.fastest(), self.slowest(), |cycles| multipliers(cycles).is_some_and(|it| it <= budget)))
    }

    /// A draft for this period within a budget. Multipliers that the budget has to spare go to saving logic.
    pub fn within(&self, budget: usize, cycles: usize, prices: Prices) -> Option<Draft> {
        let drafts = [0.25, 1.0, 2.0, 4.0, 8.0, 16.0]
            .map(|times| times * prices.multiplier)
            .into_iter()
            .chain([PROHIBITIVE_PRICE]);
        // With no budget, nothing is to spare.
        let drafts = drafts.skip((budget == usize::MAX).into());
        let mut drafts = drafts.filter_map(|multiplier| self.draft(cycles, Prices { multiplier, ..prices }));
        drafts.find(|draft| draft.multipliers() <= budget)
    }

    /// The multipliers and the period of the fastest design within a budget. Tiling buys speed with logic, and may add
    /// as much of that as the budget's multipliers are worth.
    pub fn fastest_within(&self, budget: usize, prices: Prices) -> Result<(usize, usize), Error> {
        let untiled = self.untiled();
        let mut cycles = untiled.least_period(budget, prices)?;
        let draft = |drafter: &Self, cycles| drafter.within(budget, cycles, prices);
        if self.layers.iter().flat_map(|layer| &layer.ways).any(|way| way.tiled.is_some()) {
            let most_cells = draft(&untiled, cycles).map_or(0.0, |it| it.cells()) + prices.multiplier * budget as f64;
            let is_affordable = |cycles| draft(self, cycles).is_some_and(|it| it.cells() <= most_cells);
            cycles = least(self.least_period(budget, prices)?.min(cycles), cycles, is_affordable);
        }
        Ok((draft(self, cycles).expect("the search ends on a period that is kept").multipliers(), cycles))
    }

    /// The cheapest layers that keep this period, if all can.
    pub fn draft(&self, cycles: usize, mut prices: Prices) -> Option<Draft> {
        let input = |tensor| {
            let widest = self.widest(tensor);
            Some(Stream { lanes: Chain::new(widest, cycles).port_lanes(self.row(tensor))?, ..widest })
        };
        let mut streams = self.model.graph.input_tensors().map(input).collect::<Option<Vec<_>>>()?;
        let (mut layers, mut room) = (Vec::new(), self.request.room_for_wiring());
        for (layer, pinned) in self.layers.iter().zip(&self.pinned) {
            let inputs: Vec<_> = layer.node.inputs.iter().map(|&tensor| streams[tensor]).collect();
            let chosen = match *pinned {
                Some(own) => Chosen::new(layer, &inputs, own, multipliers_first(prices), Kinds::default())
                    .filter(|_| own <= cycles)?,
                None => match Chosen::new(layer, &inputs, cycles, prices, self.kinds)? {
                    chosen if chosen.wired_cells() <= room => chosen,
                    _ => Chosen::new(layer, &inputs, cycles, prices, Kinds { wired: false, ..self.kinds })?,
                },
            };
            prices.dsp_blocks -= prices.in_dsp(chosen.multipliers);
            room -= chosen.wired_cells();
            streams.push(chosen.output);
            layers.push(chosen);
        }
        let output = |tensor: Tensor| {
            let mut chain = Chain::new(streams[tensor], cycles);
            chain.set_lanes(if self.request.output_class {
                chain.fewest_lanes(1)
            } else {
                chain.port_lanes(self.row(tensor))
            }?);
            if self.request.output_class {
                chain.push(Winner.into());
            }
            Some(Output { tensor: tensor.index(), blocks: chain.blocks, stream: chain.stream })
        };
        let outputs = self.model.graph.output_tensors().map(output).collect::<Option<_>>()?;
        Some(Draft { streams, layers, outputs, placement: prices.placement })
    }

    /// `place` may change the draft's placement, once the circuit is known.
    pub fn build(&self, draft: Draft, pipeline: Pipeline, place: impl Fn(Placement, &Module) -> Placement) -> Built {
        let mut design = self.design(&draft, pipeline);
        self.ports.attach(&mut design);
        super::wiring::drop_fifos(&mut design);
        let omitted = if self.is_rough { use_stand_ins(&mut design) } else { Vec::new() };
        self.ports.size_buffers(&mut design);
        let module = design.elaborate_unplaced();
        design.placement = place(design.placement, &module);
        let module = design.place(module);
        let resources =
            omitted.iter().fold(estimate(&module, design.placement.costed_family()), |sum, &more| sum + more);
        Built { resources, is_rough: !omitted.is_empty(), draft, design, module }
    }

    /// Joins the layers.
    fn design(&self, draft: &Draft, pipeline: Pipeline) -> Design {
        let mut names = Names::default();
        let layer = |(layer, chosen): (&Lowered<'_>, &Chosen)| {
            let input = |(&tensor, blocks): (&Tensor, &Vec<Block>)| Input {
                tensor: tensor.index(),
                stream: draft.streams[tensor],
                blocks: blocks.clone(),
            };
            Layer {
                name: names.claim(&layer.node.name),
                doc: layer.describe(&chosen.blocks),
                inputs: layer.node.inputs.iter().zip(&chosen.inputs).map(input).collect(),
                blocks: chosen.blocks.clone(),
            }
        };
        Design {
            name: identifier(&format!("{}_top", self.request.name)).strip_suffix("_top").unwrap_or("network").into(),
            inputs: draft.streams[..self.model.graph.inputs.len()].to_vec(),
            layers: self.layers.iter().zip(&draft.layers).map(layer).collect(),
            outputs: draft.outputs.clone(),
            pipeline,
            placement: draft.placement,
            interface: Default::default(),
        }
    }
}

/// Returns what each leaves out.
fn use_stand_ins(design: &mut Design) -> Vec<Resources> {
    let pipeline = design.pipeline;
    let replace = |layer: &mut Layer| {
        let arrive = |input: &Input| input.blocks.iter().fold(input.stream, |stream, block| block.output(&[stream]));
        let omitted;
        (layer.blocks[0], omitted) =
            layer.blocks[0].stand_in(&Vec::from_iter(layer.inputs.iter().map(arrive)), pipeline)?;
        Some(Resources { logic_cells: omitted.logic_cells, flip_flops: omitted.flip_flops, ..Resources::default() })
    };
    design.layers.iter_mut().filter_map(replace).collect()
}

/// Prices under which a layer takes the fewest multipliers.
pub fn multipliers_first(prices: Prices) -> Prices {
    Prices { multiplier: PROHIBITIVE_PRICE, counts_logic: true, ..prices }
}

impl Draft {
    /// Other prices often lead to the same blocks, which need not be elaborated again.
    pub fn has_blocks_of(&self, other: &Self) -> bool {
        self.layers.iter().zip(&other.layers).all(|(a, b)| a.blocks == b.blocks && a.inputs == b.inputs)
    }

    pub fn is_tiled(&self) -> bool {
        self.layers.iter().flat_map(|layer| &layer.blocks).any(|block| matches!(block, Block::Untile(_)))
    }

    pub fn multipliers(&self) -> usize {
        self.layers.iter().map(Chosen::multiplier_count).sum()
    }

    /// The price of all but the multipliers.
    fn cells(&self) -> f64 {
        self.layers.iter().map(|layer| layer.cells).sum()
    }

    /// Gives the DSP blocks to the multipliers that are largest in logic. Those that need one come first.
    /// Returns the price of the logic that is left.
    pub fn share_dsp_blocks(&mut self, mut spare: usize) -> f64 {
        let mut layers: Vec<_> = self.layers.iter_mut().collect();
        let saving = |layer: &Chosen| layer.multipliers.logic_cells.unwrap_or(f64::MAX);
        layers.sort_by(|a, b| saving(b).total_cmp(&saving(a)));
        let share = |layer: &mut Chosen| {
            let given = if layer.multipliers.may_use_dsp { layer.multipliers.within(spare) } else { 0 };
            layer.blocks[0].set_dsp_blocks(given);
            spare -= given;
            layer.cells + layer.multipliers.cells(given)
        };
        layers.into_iter().map(share).sum()
    }
}
