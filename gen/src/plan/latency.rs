//! Finds the smallest design that gives its result within a time.

use super::draft::Built;
use super::search::{CLOCK_MARGIN, Search};
use super::{Error, Request};
use hw::circuit::Pipeline;
use rayon::prelude::*;

/// Each period that is tried is this share of the one before.
const PERIOD_STEP: f64 = 0.75;

/// A design at one depth, and the clock that it would run at.
struct Timed {
    built: Built,
    mhz: f64,
    nanoseconds: f64,
    /// What the clock is, as a share of the estimate of the highest.
    strain: f64,
}

/// The design and its clock. With no clock in the request, the depth is the one with the least latency.
pub fn search(search: &Search<'_>, wanted: f64) -> Result<(Built, f64), Error> {
    let Request { clock_mhz, frames_per_second, .. } = *search.request;
    let fixed_clock = clock_mhz.or((!search.has_fmax()).then(|| search.usual_clock()));
    let highest_mhz = fixed_clock.unwrap_or(2.0 * search.usual_clock());
    // A frame is through no sooner than its slowest layer has had it.
    let mut period = (highest_mhz * (wanted / 1e3).min(1e6 / frames_per_second.unwrap_or(0.0))).max(1.0) as usize;
    let mut quickest: Option<Timed> = None;
    loop {
        let draft =
            search.sized(Pipeline::USUAL, Some(period)).or_else(|_| search.sized(Pipeline::DEPTHS[0], Some(period)))?;
        let (cycles, draft) = (draft.design.cycles_per_frame(), draft.draft);
        let timed = |built: Built| {
            let estimate = built.clock().mhz();
            let mhz = fixed_clock.unwrap_or(estimate.floor());
            Timed { nanoseconds: built.design.latency_cycles() as f64 * 1e3 / mhz, strain: mhz / estimate, mhz, built }
        };
        let depths = Pipeline::DEPTHS.into_par_iter().filter_map(|depth| search.build(draft.clone(), depth)).map(timed);
        let keeps_rate = |it: &Timed| {
            frames_per_second.is_none_or(|rate| it.mhz * 1e6 / it.built.design.cycles_per_frame() as f64 >= rate)
        };
        // A clock that is given should be met with room to spare, if the latency allows.
        let rank = |it: &Timed| {
            let is_tight = fixed_clock.is_some() && it.strain * CLOCK_MARGIN > 1.0;
            (it.strain.max(1.0), !keeps_rate(it), it.nanoseconds > wanted, is_tight, it.nanoseconds)
        };
        let better = |a: &Timed, b: &Timed| rank(a).partial_cmp(&rank(b)).expect("times are numbers");
        let best = depths
            .collect::<Vec<_>>()
            .into_iter()
            .chain(quickest)
            .min_by(better)
            .expect("the design fits at its own depth");
        let is_last = cycles > period || cycles == 1;
        if best.nanoseconds <= wanted && (is_last || keeps_rate(&best)) || best.strain > CLOCK_MARGIN && is_last {
            return Ok((best.built, best.mhz));
        }
        if is_last {
            let (reached, cycles) = (best.nanoseconds.ceil(), best.built.design.latency_cycles());
            return Err(Error::TooLate { wanted, reached, cycles, clock_mhz: best.mhz });
        }
        (period, quickest) = (((cycles as f64 * PERIOD_STEP) as usize).max(1), Some(best));
    }
}
