//! Rough estimates of a trace's pulses, from which the fit starts.

use super::{median, noise};

pub(super) const MAX_PULSES: usize = 1000;
/// The trace is averaged in blocks, and read at each count of blocks within this range.
const BLOCKS: std::ops::RangeInclusive<usize> = 20..=40_000;
/// A turn of the trace counts if it is this many times the noise, and each of these shares of its range in turn.
const NOISES: f64 = 7.0;
const SHARES: [f64; 4] = [0.4, 0.15, 0.05, 0.015];

#[derive(Clone, Debug)]
pub(super) struct Guess {
    pub dark: f64,
    pub height: f64,
    pub drift: f64,
    pub rise: f64,
    pub decay: f64,
    pub pulses: Vec<[f64; 2]>,
}

/// Guesses for either sign, with and without a sloping baseline, at several degrees of smoothing.
/// Of those that agree in sign, slope and count of pulses, the finest and the coarsest are kept.
pub(super) fn guesses(times: &[f64], currents: &[f64]) -> Vec<Guess> {
    let (mut found, noise) = (Vec::<Guess>::new(), noise(currents));
    let widths = (0..12).map(|power| 3_usize.pow(power)).filter(|width| BLOCKS.contains(&(times.len() / width)));
    for width in widths {
        let mean = |block: &[f64]| block.iter().sum::<f64>() / width as f64;
        let [times, currents] = [times, currents].map(|all| Vec::from_iter(all.chunks_exact(width).map(mean)));
        let (last, end) = (times.len() - 1, times.len().div_ceil(50));
        let slope = (median(&currents[last + 1 - end..]) - median(&currents[..end])) / (times[last] - times[0]);
        for (sign, drift) in [(1.0, 0.0), (-1.0, 0.0), (1.0, slope), (-1.0, slope)] {
            let levels: Vec<f64> = currents.iter().zip(&times).map(|(y, time)| sign * (y - drift * time)).collect();
            let [low, high] = super::range(&levels);
            for share in SHARES {
                let least = (share * (high - low)).max(NOISES * noise / (width as f64).sqrt());
                let Some(guess) = read(&times, &levels, least) else { continue };
                let guess = Guess { dark: sign * guess.dark, height: sign * guess.height, drift, ..guess };
                let kind = |guess: &Guess| (guess.height > 0.0, guess.drift == 0.0, guess.pulses.len());
                match (0..found.len()).filter(|&at| kind(&found[at]) == kind(&guess)).nth(1) {
                    Some(coarsest) => found[coarsest] = guess,
                    None => found.push(guess),
                }
            }
        }
    }
    found
}

/// The troughs and peaks in turn, from a trough to a trough, between which the level moves by over `least`.
fn turns(levels: &[f64], least: f64) -> Vec<usize> {
    let (mut turns, mut extreme) = (Vec::new(), 0);
    for (at, level) in levels.iter().enumerate() {
        let back = (level - levels[extreme]) * if turns.len() % 2 == 0 { 1.0 } else { -1.0 };
        if back > least {
            turns.push(extreme);
        }
        if back > least || back < 0.0 {
            extreme = at;
        }
    }
    turns.push(extreme);
    if turns.len() % 2 == 0 {
        turns.push(levels.len() - 1);
    }
    turns
}

fn read(times: &[f64], levels: &[f64], least: f64) -> Option<Guess> {
    let turns = turns(levels, least);
    if !(1..=MAX_PULSES).contains(&(turns.len() / 2)) {
        return None;
    }
    // An exponential goes from 15% to 50% of its way in 0.53 time constants, after 0.16 of them.
    let leg = |ends: &[usize]| {
        let (from, to) = (ends[0], ends[1]);
        let way = |at: usize| (levels[at] - levels[from]) / (levels[to] - levels[from]);
        let crossing = |share: f64, before: usize| {
            let at = (from..before).rfind(|&at| way(at) < share)?;
            Some((at + 1, times[at] + (times[at + 1] - times[at]) * (share - way(at)) / (way(at + 1) - way(at))))
        };
        let crossings = (from..=to).find(|&at| way(at) >= 0.5).and_then(|past| {
            let (past, half) = crossing(0.5, past)?;
            Some((crossing(0.15, past)?.1, half))
        });
        let (early, half) = crossings.unwrap_or((times[from], times[to]));
        let constant = (half - early) / 0.53;
        ((early - 0.16 * constant).max(times[from]), constant)
    };
    let (edges, constants): (Vec<f64>, Vec<f64>) = turns.windows(2).map(leg).unzip();
    let dark = median(&levels[..times.partition_point(|&time| time <= edges[0]).max(1)]);
    Some(Guess {
        dark,
        height: super::range(levels)[1] - dark,
        drift: 0.0,
        rise: constants[0],
        decay: constants[constants.len() - 1],
        pulses: edges.as_chunks().0.to_vec(),
    })
}
