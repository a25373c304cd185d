//! Chooses the cheapest blocks for one layer, among those that keep a given rate.

use super::chain::Chain;
use super::lower::{Lowered, Way};
use hw::blocks::{Block, Candidate, Fifo, Gearbox, Goal, MultiplierUse, Prices, Stream};

/// A layer's blocks.
#[derive(Clone)]
pub struct Chosen {
    /// What each input passes through first.
    pub inputs: Vec<Vec<Block>>,
    pub blocks: Vec<Block>,
    pub output: Stream,
    /// Those of the first block.
    pub multipliers: MultiplierUse,
    /// The price of all but the multipliers.
    pub cells: f64,
    rescaling_multipliers: usize,
    price: f64,
}

/// Which kinds of way a layer may take, besides the plain one.
#[derive(Clone, Copy, Default)]
pub struct Kinds {
    pub tiled: bool,
    pub wired: bool,
}

/// A way whose main block is chosen, and not yet made.
struct Started<'a> {
    way: &'a Way,
    chains: Vec<Chain>,
    main: Candidate<'a>,
    price: f64,
}

impl Chosen {
    /// The cheapest blocks that take at most `cycles` for a frame, if any are that fast.
    pub fn new(layer: &Lowered<'_>, inputs: &[Stream], cycles: usize, prices: Prices, kinds: Kinds) -> Option<Self> {
        let goal = Goal { cycles, prices, weights: layer.weights, sums: layer.sums, digits: layer.digits };
        let ways = layer.ways.iter().filter(|way| (kinds.tiled || way.tiled.is_none()) && (kinds.wired || !way.wired));
        let mut started: Vec<_> = ways.filter_map(|way| Started::new(way, inputs, goal)).collect();
        started.sort_by(|a, b| a.price.total_cmp(&b.price));
        // Making a block copies its weights, so a way that is already too dear is left unmade.
        started.into_iter().fold(None, |best: Option<Self>, started| {
            let beats = |price: f64| best.as_ref().is_none_or(|best| price < best.price);
            beats(started.price).then(|| started.finish(goal)).flatten().filter(|it| beats(it.price)).or(best)
        })
    }

    /// Its price, if it is a convolution's adder graph.
    pub fn wired_cells(&self) -> f64 {
        if matches!(&self.blocks[0], Block::AdderGraph(graph) if graph.has_line_buffer()) { self.cells } else { 0.0 }
    }

    pub fn multiplier_count(&self) -> usize {
        self.multipliers.count + self.rescaling_multipliers
    }
}

impl<'a> Started<'a> {
    fn new(way: &'a Way, inputs: &[Stream], goal: Goal) -> Option<Self> {
        let mut chains: Vec<_> = inputs.iter().map(|&stream| Chain::new(stream, goal.cycles)).collect();
        let before =
            way.before.iter().map(|block| Some(append(block, &mut chains[0], goal)?.0)).sum::<Option<f64>>()?;
        let own = way.tiled.map_or(goal, |[weights, sums]| Goal { weights, sums, ..goal });
        let (price, mut main) = choose(&way.block, &mut chains, own)?;
        main.cells += before;
        Some(Self { way, chains, main, price: before + price })
    }

    fn finish(self, goal: Goal) -> Option<Chosen> {
        let Self { way, chains, main: Candidate { mut cells, multipliers, build, .. }, mut price } = self;
        let block = build();
        let streams: Vec<_> = chains.iter().map(|chain| chain.stream).collect();
        let (mut rest, mut rescaling_multipliers) = (Chain::new(block.output(&streams), goal.cycles), 0);
        for after in &way.after {
            let (more, multipliers) = append(after, &mut rest, goal)?;
            (price, cells) = (price + more, cells + more - goal.prices.multipliers(multipliers));
            rescaling_multipliers += multipliers.count;
        }
        if rest.stream.beats() > goal.cycles {
            return None;
        }
        let blocks = std::iter::once(block).chain(rest.blocks).collect();
        let inputs = chains.into_iter().map(|chain| chain.blocks).collect();
        Some(Chosen { inputs, blocks, output: rest.stream, multipliers, cells, rescaling_multipliers, price })
    }
}

/// The cheapest of a block's candidates, with its price. Its cells include the gearboxes, which join the chains.
fn choose<'a>(block: &'a Block, chains: &mut [Chain], goal: Goal) -> Option<(f64, Candidate<'a>)> {
    let streams: Vec<_> = chains.iter().map(|chain| chain.stream).collect();
    let priced = |mut candidate: Candidate<'a>| {
        let gearbox = Gearbox { lanes: candidate.lanes };
        candidate.cells += streams.iter().map(|&stream| gearbox.price(stream, goal.prices)).sum::<f64>();
        (candidate.cells + goal.prices.multipliers(candidate.multipliers), candidate)
    };
    let most_lanes = |it: &Stream| if block.takes_several_pixels() { it.lanes } else { it.lanes.min(it.channels) };
    let offered: Vec<_> = streams.iter().map(|stream| Stream { lanes: most_lanes(stream), ..*stream }).collect();
    if offered.iter().zip(&streams).any(|(offered, own)| offered != own && offered.beats() > goal.cycles) {
        return None;
    }
    let (price, best) = block.candidates(&offered, goal).into_iter().map(priced).min_by(|a, b| a.0.total_cmp(&b.0))?;
    for chain in chains {
        chain.set_lanes(best.lanes);
        if streams.len() > 1 {
            chain.push(Fifo { depth: 0 }.into());
        } else if best.pauses_input {
            chain.before_slow_block(false);
        }
    }
    Some((price, best))
}

/// Adds the cheapest of a block's candidates to a chain, and returns its price and its multipliers.
fn append(block: &Block, chain: &mut Chain, goal: Goal) -> Option<(f64, MultiplierUse)> {
    let (price, best) = choose(block, std::slice::from_mut(chain), goal)?;
    chain.push((best.build)());
    Some((price, best.multipliers))
}
