//! Chooses the cheapest blocks for one layer, among those that keep a given rate.

use super::chain::Chain;
use super::lower::{Lowered, Way};
use hw::blocks::{Block, Candidate, Fifo, Gearbox, Goal, MultiplierUse, Prices, Stream};

/// A layer's blocks.
pub struct Chosen {
    /// What each input passes through first.
    pub inputs: Vec<Vec<Block>>,
    pub blocks: Vec<Block>,
    pub output: Stream,
    /// Those of the first block.
    pub multipliers: MultiplierUse,
    /// The price of the rest of that block.
    pub cells: f64,
    rescaling_multipliers: usize,
    price: f64,
}

impl Chosen {
    /// The cheapest blocks that take at most `cycles` for a frame, if any are that fast.
    pub fn new(layer: &Lowered<'_>, inputs: &[Stream], cycles: usize, prices: Prices) -> Option<Self> {
        let goal = Goal { cycles, prices, weights: layer.weights, sums: layer.sums };
        layer.ways.iter().filter_map(|way| Self::by(way, inputs, goal)).min_by(|a, b| a.price.total_cmp(&b.price))
    }

    fn by(way: &Way, inputs: &[Stream], goal: Goal) -> Option<Self> {
        let mut chains: Vec<_> = inputs.iter().map(|&stream| Chain::new(stream, goal.cycles)).collect();
        if let Some(before) = &way.before {
            append(before, &mut chains[0], goal)?;
        }
        let (mut price, Candidate { cells, multipliers, build, .. }) = choose(&way.block, &mut chains, goal)?;
        let block = build();
        let streams: Vec<_> = chains.iter().map(|chain| chain.stream).collect();
        let (mut rest, mut rescaling_multipliers) = (Chain::new(block.output(&streams), goal.cycles), 0);
        if let Some(after) = &way.after {
            let (more, multipliers) = append(after, &mut rest, goal)?;
            (price, rescaling_multipliers) = (price + more, multipliers.count);
        }
        let blocks = std::iter::once(block).chain(rest.blocks).collect();
        let inputs = chains.into_iter().map(|chain| chain.blocks).collect();
        Some(Self { inputs, blocks, output: rest.stream, multipliers, cells, rescaling_multipliers, price })
    }

    pub fn multiplier_count(&self) -> usize {
        self.multipliers.count + self.rescaling_multipliers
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
    let (price, best) = block.candidates(&streams, goal).into_iter().map(priced).min_by(|a, b| a.0.total_cmp(&b.0))?;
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
