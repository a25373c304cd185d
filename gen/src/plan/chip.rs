//! Fits a design into a chip.

use super::draft::{Built, Draft, Drafter, least, multipliers_first};
use super::{Error, Request};
use hw::blocks::Prices;
use hw::circuit::{MemoryStyle, Module, Pipeline};
use hw::cost::Resources;
use hw::design::Placement;
use hw::target::Target;
use rayon::prelude::*;

/// The prices to try for a DSP block and for a block RAM. Which is scarce depends on the network and the chip.
const DSP_PRICES: [f64; 8] = [900.0, 600.0, 400.0, 280.0, 200.0, 130.0, 70.0, 30.0];
const BLOCK_RAM_PRICES: [usize; 2] = [80, 350];

/// A block RAM that saves fewer logic cells than this is not worth its long wires.
const LEAST_CELLS_PER_BLOCK: usize = 64;

/// A draft whose price is this many times the chip's logic and flip-flops is not worth elaborating.
const HOPELESS: f64 = 2.0;

/// The search ends once a design that fits is within this ratio of a period that does not.
const PERIOD_TOLERANCE: f64 = 1.02;

#[derive(Clone)]
pub struct Chip {
    target: Target,
    pub room: Resources,
}

impl Chip {
    pub fn new(target: Target, request: &Request) -> Self {
        let share = request.max_utilisation.unwrap_or(1.0);
        let [logic, registers] = target.family.data().routable.map(|routable| routable.min(share));
        let part = |count: usize, share: f64| (count as f64 * share) as usize;
        let Resources { logic_cells, flip_flops, dsp_blocks, block_rams } = target.capacity;
        let room = Resources {
            logic_cells: part(logic_cells, logic),
            flip_flops: part(flip_flops, registers),
            dsp_blocks: part(dsp_blocks, share),
            block_rams: part(block_rams, share),
        };
        Self { target, room: room.zip(request.reserved, usize::saturating_sub) }
    }

    /// This room, cut down to shut out a design whose `rough` estimate it held and whose `exact` one `whole` does not.
    pub fn corrected(&self, rough: Resources, exact: Resources, whole: &Self) -> Self {
        let scaled = whole.room.zip(rough, |room, rough| room * rough.max(1));
        let limit = scaled.zip(exact, |scaled, exact| scaled.checked_div(exact).unwrap_or(usize::MAX));
        Self { room: self.room.zip(limit, usize::min), ..*self }
    }

    /// The drafts that are worth elaborating: the two with least logic, and the one that is most sparing with DSP blocks.
    fn shortlist(&self, drafter: &Drafter<'_>, cycles: usize, cells_per_block: usize) -> Vec<Draft> {
        let within = |draft: &Draft| drafter.request.multipliers.is_none_or(|budget| draft.multipliers() <= budget);
        let placement = Placement { family: Some(self.target.family), cells_per_block };
        let prices =
            |multiplier| Prices { placement, multiplier, counts_logic: false, dsp_blocks: self.room.dsp_blocks };
        let drafts = DSP_PRICES.into_par_iter().filter_map(|price| drafter.draft(cycles, prices(price)).filter(within));
        let mut drafts: Vec<_> = drafts.collect();
        if drafts.is_empty() {
            drafts.extend(drafter.draft(cycles, multipliers_first(prices(0.0))).filter(within));
        }
        let mut priced: Vec<_> =
            drafts.into_iter().map(|mut it| (it.share_dsp_blocks(self.room.dsp_blocks), it)).collect();
        priced.dedup_by_key(|(cells, _)| *cells);
        if let Some(others) = priced.get_mut(1..) {
            others.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let most = HOPELESS * (self.room.logic_cells + self.room.flip_flops) as f64;
        priced.retain(|(cells, _)| *cells <= most || cycles == drafter.slowest());
        priced.into_iter().take(3).map(|(_, draft)| draft).collect()
    }

    /// How much of each kind of room a design takes.
    fn shares(&self, built: &Built) -> [f64; 4] {
        let (used, room) = (built.resources.by_name(), self.room.by_name());
        std::array::from_fn(|kind| used[kind].1 as f64 / (room[kind].1 as f64).max(0.5))
    }

    /// One for a design that fits, and else what it needs of its scarcest resource, as a multiple of the room.
    fn load(&self, built: &Built) -> f64 {
        self.shares(built).into_iter().fold(1.0, f64::max)
    }

    pub fn holds(&self, built: &Built) -> bool {
        self.load(built) <= 1.0
    }

    /// The design for this period that leaves most room, whether or not it fits.
    fn lightest(&self, drafter: &Drafter<'_>, cycles: usize, pipeline: Pipeline) -> Option<Built> {
        let listed: Vec<_> =
            BLOCK_RAM_PRICES.into_par_iter().flat_map(|price| self.shortlist(drafter, cycles, price)).collect();
        let mut drafts: Vec<Draft> = Vec::new();
        for draft in listed {
            if !drafts.iter().any(|known| known.has_blocks_of(&draft)) {
                drafts.push(draft);
            }
        }
        let total = |built: &Built| self.shares(built).iter().sum::<f64>();
        let lighter = |a: &Built, b: &Built| self.load(a).total_cmp(&self.load(b)).then(total(a).total_cmp(&total(b)));
        drafts.into_par_iter().map(|draft| self.place(drafter, draft, pipeline)).min_by(lighter)
    }

    /// Hands out the block RAMs, each where it saves most logic.
    pub fn place(&self, drafter: &Drafter<'_>, draft: Draft, pipeline: Pipeline) -> Built {
        drafter.build(draft, pipeline, |_, module: &Module| {
            let (family, mut memories) = (self.target.family, Vec::new());
            module.visit(&mut |module| {
                let open = module.memories.iter().filter(|it| it.style != MemoryStyle::SinglePort);
                memories.extend(open.map(|it| (it.depth, it.width(), it.is_rom())));
            });
            let placement = |cells_per_block| Placement { family: Some(family), cells_per_block };
            let blocks = |cells| {
                let placed =
                    memories.iter().filter(|&&(depth, width, rom)| placement(cells).in_block(depth, width, rom));
                placed.map(|&(depth, width, rom)| family.block_rams(depth, width, rom)).sum::<usize>()
            };
            // Past this price, the memories that would move into logic are well filled: the chip lacks block RAM.
            let dearest = family.memory_cells(family.data().most_spilled_bytes, 8, true);
            placement(least(LEAST_CELLS_PER_BLOCK, dearest, |cells| blocks(cells) <= self.room.block_rams))
        })
    }

    pub fn at(&self, drafter: &Drafter<'_>, cycles: usize, pipeline: Pipeline) -> Option<Built> {
        self.lightest(drafter, cycles, pipeline).filter(|built| self.holds(built))
    }

    pub fn smallest(&self, drafter: &Drafter<'_>, pipeline: Pipeline) -> Result<Built, Error> {
        let built = self.lightest(drafter, drafter.slowest(), pipeline);
        let budget = drafter.request.multipliers.unwrap_or(0);
        let built = built.ok_or_else(|| Error::TooFewMultipliers { budget, needed: drafter.fewest_multipliers() })?;
        if self.holds(&built) { Ok(built) } else { Err(self.refusal(&built)) }
    }

    /// The fastest design that fits, given one that does, and that none has a period below `floor`.
    pub fn faster(&self, drafter: &Drafter<'_>, mut best: Built, floor: usize) -> Built {
        let pipeline = best.design.pipeline;
        let (mut low, mut high) = (floor as f64 / PERIOD_TOLERANCE, best.design.cycles_per_frame());
        while high as f64 > (low * PERIOD_TOLERANCE).max(low + 1.0).max(floor as f64) {
            let cycles = ((low * high as f64).sqrt() as usize).clamp(floor, high - 1);
            match self.at(drafter, cycles, pipeline) {
                Some(built) => (high, best) = (built.design.cycles_per_frame().min(cycles), built),
                None => low = (cycles as f64).max(low + 1.0),
            }
        }
        best
    }

    fn refusal(&self, built: &Built) -> Error {
        let (used, shares) = (built.resources.by_name(), self.shares(built));
        // Logic overflows too when memories spill into it, so a lack of block RAM is the cause to name.
        let kind = (0..shares.len()).rev().find(|&kind| shares[kind] > 1.0).unwrap_or(0);
        let layers = super::layer_resources(&built.design, &built.module).into_iter().map(|it| it.by_name()[kind].1);
        let (share, layer) = layers.zip(&built.design.layers).max_by_key(|(share, _)| *share).unzip();
        Error::DoesNotFit {
            target: self.target.name,
            resource: used[kind].0,
            needed: used[kind].1,
            available: self.room.by_name()[kind].1,
            layer: layer.map_or(String::new(), |layer| layer.name.clone()),
            share: share.unwrap_or(0),
            remedy: String::new(),
        }
    }
}
