//! Finds the design for a request: its size, and the depth of its pipelines.

use super::chip::Chip;
use super::draft::{Built, Draft, Drafter};
use super::{DEFAULT_MULTIPLIERS, Error, Plan, Request, USUAL_PRICES};
use hw::blocks::Prices;
use hw::circuit::Pipeline;
use hw::design::Placement;
use sw::fixed::Model;

/// How far the estimate of a design's clock may be out, as a ratio.
const CLOCK_MARGIN: f64 = 1.15;

pub struct Search<'a> {
    model: &'a Model,
    request: &'a Request,
    drafter: Drafter<'a>,
    chip: Option<Chip>,
    prices: Prices,
    budget: usize,
    /// No design within the budget has a shorter period.
    floor: usize,
}

impl<'a> Search<'a> {
    pub fn new(model: &'a Model, request: &'a Request) -> Result<Self, Error> {
        let (family, chip) = request.target.map(|target| (target.family, Chip::new(target, request))).unzip();
        let dsp_blocks = chip.as_ref().map_or(usize::MAX, |chip| chip.room.dsp_blocks);
        let prices = Prices { placement: Placement { family, ..USUAL_PRICES.placement }, dsp_blocks, ..USUAL_PRICES };
        let drafter = Drafter::new(model, request, prices)?;
        let unbounded = request.target.is_some() || request.frames_per_second.is_some();
        let within = |budget| match chip {
            Some(_) => drafter.least_period(budget, prices).map(|floor| (budget, floor)),
            None => drafter.fastest_within(budget, prices).map(|(_, floor)| (budget, floor)),
        };
        let budget = request.multipliers.unwrap_or(if unbounded { usize::MAX } else { DEFAULT_MULTIPLIERS });
        let (budget, floor) = match within(budget) {
            Err(Error::TooFewMultipliers { needed, .. }) if request.multipliers.is_none() => within(2 * needed)?,
            found => found?,
        };
        Ok(Self { model, request, drafter, chip, prices, budget, floor })
    }

    /// Whether the smallest design fits.
    pub fn fits(&self) -> bool {
        self.chip.as_ref().is_none_or(|chip| chip.smallest(&self.drafter.untiled(), Pipeline::DEPTHS[0]).is_ok())
    }

    /// The smallest design that reaches the frame rate, or else the fastest. A plan that is too slow is no error here.
    pub fn plan(&self) -> Result<Plan, Error> {
        let Request { target, frames_per_second, clock_mhz, .. } = *self.request;
        let usual = self.prices.placement.costed_family().data().usual_clock_mhz;
        let is_routed = target.is_some_and(|target| target.family.router().is_some());
        let clock = clock_mhz.or(frames_per_second.map(|_| usual));
        let cycles =
            frames_per_second.zip(clock).map(|(rate, mhz)| ((mhz * 1e6 / rate) as usize).min(self.drafter.slowest()));
        let built = match (target, clock_mhz) {
            (None, None) => self.sized(Pipeline::USUAL, cycles)?,
            _ => self.shallowest(self.deepest(cycles)?, clock, cycles),
        };
        let estimate = built.clock();
        if let Some((wanted, target)) = clock_mhz.zip(target).filter(|_| is_routed)
            && wanted > estimate.within(CLOCK_MARGIN)
        {
            return Err(Error::ClockTooFast {
                wanted,
                target: target.name,
                reached: estimate.mhz().floor(),
                limit: estimate.limit(),
            });
        }
        let fmax = (is_routed || target.is_none()).then(|| estimate.mhz().floor());
        Ok(Plan::new(self.model, built, clock.or(fmax.filter(|_| is_routed)).unwrap_or(usual), fmax))
    }

    /// The design with the deepest pipelines that there is room for.
    fn deepest(&self, cycles: Option<usize>) -> Result<Built, Error> {
        let [shallowest, between @ .., deepest] = Pipeline::DEPTHS;
        self.sized(deepest, cycles).or_else(|_| {
            let last_resort = self.sized(shallowest, cycles)?;
            Ok(between.into_iter().rev().find_map(|depth| self.sized(depth, cycles).ok()).unwrap_or(last_resort))
        })
    }

    /// Takes out the registers that `clock` does not need, or with none those that do not make `deep` faster.
    fn shallowest(&self, deep: Built, clock: Option<f64>, cycles: Option<usize>) -> Built {
        let estimate = deep.clock();
        let is_enough = |built: &Built| built.clock().path_mhz >= clock.unwrap_or(estimate.mhz()) * CLOCK_MARGIN;
        let depths = Pipeline::DEPTHS.into_iter().take_while(|&depth| depth != deep.design.pipeline);
        let worth_trying = is_enough(&deep);
        let mut same = depths.filter(|_| worth_trying).filter_map(|depth| self.build(deep.draft.clone(), depth));
        let Some(same) = same.find(is_enough) else { return deep };
        // On a chip, the room that is saved may hold a faster design.
        let again = self.chip.as_ref().and_then(|_| self.sized(same.design.pipeline, cycles).ok());
        let period = |built: &Built| built.design.cycles_per_frame().max(cycles.unwrap_or(0));
        again.filter(|again| is_enough(again) && period(again) <= period(&same)).unwrap_or(same)
    }

    fn build(&self, draft: Draft, pipeline: Pipeline) -> Option<Built> {
        match &self.chip {
            Some(chip) => Some(chip.place(&self.drafter, draft, pipeline)).filter(|built| chip.holds(built)),
            None => Some(self.drafter.build(draft, pipeline, |placement, _| placement)),
        }
    }

    /// The smallest design that takes at most `cycles`, or else the fastest. Tiling adds latency, so the fastest has
    /// it only for a shorter period.
    fn sized(&self, pipeline: Pipeline, cycles: Option<usize>) -> Result<Built, Error> {
        let (cycles, untiled) = (cycles.filter(|&cycles| cycles >= self.floor), self.drafter.untiled());
        let Some(chip) = &self.chip else {
            let within = |drafter: &Drafter<'_>| drafter.within(self.budget, cycles.unwrap_or(self.floor), self.prices);
            let draft = cycles.is_none().then(|| within(&untiled)).flatten().or_else(|| within(&self.drafter));
            let mut draft = draft.expect("the period is within the budget");
            draft.share_dsp_blocks(usize::MAX);
            return Ok(self.drafter.build(draft, pipeline, |placement, _| placement));
        };
        if let Some(smallest) = cycles.and_then(|cycles| chip.at(&self.drafter, cycles, pipeline)) {
            return Ok(smallest);
        }
        let fastest = chip.faster(&self.drafter, chip.smallest(&untiled, pipeline)?, self.floor);
        let as_fast = fastest.draft.is_tiled().then(|| chip.at(&untiled, fastest.design.cycles_per_frame(), pipeline));
        Ok(as_fast.flatten().map_or(fastest, |built| chip.faster(&untiled, built, self.floor)))
    }
}
