//! Finds the design for a request: its size, and the depth of its pipelines.

use super::chip::Chip;
use super::draft::{Built, Draft, Drafter};
use super::{DEFAULT_MULTIPLIERS, Error, Plan, Request, USUAL_PRICES};
use hw::blocks::Prices;
use hw::circuit::Pipeline;
use hw::design::Placement;
use sw::fixed::Model;

/// How far the estimate of a design's clock may be out, as a ratio.
pub const CLOCK_MARGIN: f64 = 1.15;

/// How often a search with stand-ins is repeated, when the design that it chose turns out too large.
const ROUGH_SEARCHES: usize = 4;

pub struct Search<'a> {
    model: &'a Model,
    pub request: &'a Request,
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
        let unbounded = request.target.is_some() || request.has_speed();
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
        let Request { target, frames_per_second, clock_mhz, latency_ns, .. } = *self.request;
        if let Some(nanoseconds) = latency_ns {
            let (built, clock) = super::latency::search(self, nanoseconds)?;
            return self.finish(built, Some(clock));
        }
        let clock = clock_mhz.or(frames_per_second.map(|_| self.usual_clock()));
        let cycles =
            frames_per_second.zip(clock).map(|(rate, mhz)| ((mhz * 1e6 / rate) as usize).min(self.drafter.slowest()));
        let built = match (target, clock_mhz) {
            (None, None) => match self.sized(Pipeline::USUAL, cycles)? {
                built if built.design.cycles_per_frame() == 1 => self.shallowest(built, clock, cycles),
                built => built,
            },
            _ => self.shallowest(self.deepest(cycles)?, clock, cycles),
        };
        self.finish(built, clock)
    }

    pub fn usual_clock(&self) -> f64 {
        self.prices.placement.costed_family().data().usual_clock_mhz
    }

    /// Whether the clock can be estimated: for a chip that is routed, or with none for an ECP5.
    pub fn has_fmax(&self) -> bool {
        self.request.target.is_none_or(|target| target.family.router().is_some())
    }

    fn finish(&self, built: Built, clock: Option<f64>) -> Result<Plan, Error> {
        let Request { target, clock_mhz, .. } = *self.request;
        let (estimate, is_routed) = (built.clock(), target.is_some() && self.has_fmax());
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
        let fmax = self.has_fmax().then(|| estimate.mhz().floor());
        Ok(Plan::new(self.model, built, clock.or(fmax.filter(|_| is_routed)).unwrap_or(self.usual_clock()), fmax))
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
        // A result in every clock is wanted soon, and with no chip there is no timing to close.
        let margin = if self.chip.is_none() && deep.design.cycles_per_frame() == 1 { 1.0 } else { CLOCK_MARGIN };
        let is_enough = |built: &Built| built.clock().path_mhz >= clock.unwrap_or(estimate.mhz()) * margin;
        let depths = Pipeline::DEPTHS.into_iter().rev().skip_while(|&depth| depth != deep.design.pipeline).skip(1);
        let worth_trying = is_enough(&deep);
        let same = depths.filter(|_| worth_trying).filter_map(|depth| self.build(deep.draft.clone(), depth));
        let Some(same) = same.take_while(is_enough).last() else { return deep };
        // On a chip, the room that is saved may hold a faster design.
        let again = self.chip.as_ref().and_then(|_| self.sized(same.design.pipeline, cycles).ok());
        let period = |built: &Built| built.design.cycles_per_frame().max(cycles.unwrap_or(0));
        again.filter(|again| is_enough(again) && period(again) <= period(&same)).unwrap_or(same)
    }

    pub fn build(&self, draft: Draft, pipeline: Pipeline) -> Option<Built> {
        match &self.chip {
            Some(chip) => Some(chip.place(&self.drafter, draft, pipeline)).filter(|built| chip.holds(built)),
            None => Some(self.drafter.build(draft, pipeline, |placement, _| placement)),
        }
    }

    /// The smallest design that takes at most `cycles`, or else the fastest.
    pub fn sized(&self, pipeline: Pipeline, cycles: Option<usize>) -> Result<Built, Error> {
        let cycles = cycles.filter(|&cycles| cycles >= self.floor).map(|cycles| cycles.min(self.drafter.slowest()));
        let Some(chip) = &self.chip else {
            let within = |drafter: &Drafter<'_>| drafter.within(self.budget, cycles.unwrap_or(self.floor), self.prices);
            let draft =
                cycles.is_none().then(|| within(&self.drafter.untiled())).flatten().or_else(|| within(&self.drafter));
            let mut draft = draft.expect("the period is within the budget");
            draft.share_dsp_blocks(usize::MAX);
            return Ok(self.drafter.build(draft, pipeline, |placement, _| placement));
        };
        let mut room = chip.clone();
        for _ in 0..ROUGH_SEARCHES {
            let Ok(rough) = self.fitted(&room, &self.drafter.rough(), pipeline, cycles) else { break };
            if !rough.is_rough {
                return Ok(rough);
            }
            let exact = chip.place(&self.drafter, rough.draft, pipeline);
            if chip.holds(&exact) {
                return Ok(exact);
            }
            room = room.corrected(rough.resources, exact.resources, chip);
        }
        self.fitted(chip, &self.drafter.unwired(), pipeline, cycles)
    }

    /// The same on a chip. Tiling adds latency, so the fastest has it only for a shorter period.
    fn fitted(
        &self,
        chip: &Chip,
        drafter: &Drafter<'_>,
        pipeline: Pipeline,
        cycles: Option<usize>,
    ) -> Result<Built, Error> {
        if let Some(smallest) = cycles.and_then(|cycles| chip.at(drafter, cycles, pipeline)) {
            return Ok(smallest);
        }
        let untiled = drafter.untiled();
        let fastest = chip.faster(drafter, chip.smallest(&untiled, pipeline)?, self.floor);
        let as_fast = fastest.draft.is_tiled().then(|| chip.at(&untiled, fastest.design.cycles_per_frame(), pipeline));
        Ok(as_fast.flatten().map_or(fastest, |built| chip.faster(&untiled, built, self.floor)))
    }
}
