//! The readings in a trace that do not measure the current.

use super::{noise, range};

/// Instruments that follow SCPI write 9.9e37 for an overflow, and 9.91e37 for no reading.
const OVERFLOW: f64 = 9e37;
/// What others write there, in lower case. A spreadsheet's errors start with `#`.
const MARKS: [&str; 14] =
    ["", "-", "--", "---", "n/a", "na", "null", "none", "overflow", "ovf", "ovl", "over", "ol", "overload"];
/// A spike stands this many times the noise away from both its neighbours.
const SPIKE: f64 = 10.0;

/// A time and a current, as the file gives them.
pub(super) type Sample = (f64, f64);

pub(super) fn is_missing(cell: &str) -> bool {
    let is_out_of_range = |number: f64| number.is_nan() || number.abs() >= OVERFLOW;
    let is_mark = cell.starts_with('#') || MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(cell));
    is_mark || cell.replace(',', ".").parse().is_ok_and(is_out_of_range)
}

/// Drops missing readings, which are NaN here, and then other false ones. Says how many of each kind it dropped.
pub(super) fn sift(samples: &mut Vec<Sample>) -> Vec<String> {
    type Test = fn(&[f64]) -> Vec<bool>;
    let tests: [(&str, Test); 4] = [
        ("overflowed or missing", |currents| currents.iter().map(|current| current.is_nan()).collect()),
        ("zeros in place of readings", blanks),
        ("clipped", clipped),
        ("lone spikes", spikes),
    ];
    let mut dropped = Vec::new();
    for (kind, test) in tests {
        let (currents, before) = (Vec::from_iter(samples.iter().map(|sample| sample.1)), samples.len());
        let mut is_false = test(&currents).into_iter();
        samples.retain(|_| is_false.next() != Some(true));
        dropped.extend((samples.len() < before).then(|| format!("{kind} ({})", before - samples.len())));
    }
    dropped
}

/// Exact zeros, in a trace that otherwise stays farther from zero than it ever moves.
fn blanks(currents: &[f64]) -> Vec<bool> {
    let [low, high] = range(&Vec::from_iter(currents.iter().copied().filter(|&current| current != 0.0)));
    let is_far = low.max(-high) > high - low && currents.first() != Some(&0.0);
    currents.iter().map(|&current| is_far && current == 0.0).collect()
}

/// A run at the very top or bottom, in a trace whose other readings seldom repeat.
fn clipped(currents: &[f64]) -> Vec<bool> {
    let ends = range(currents);
    let repeats = |pair: &&[f64]| pair[0] == pair[1];
    let elsewhere = currents.windows(2).filter(repeats).filter(|pair| !ends.contains(&pair[0])).count();
    let is_limit = ends.map(|end| {
        let at_end = currents.windows(2).filter(repeats).filter(|pair| pair[0] == end).count();
        at_end > 4 + 5 * elsewhere && currents[0] != end
    });
    currents.iter().map(|current| ends.iter().zip(is_limit).any(|(end, is_limit)| is_limit && end == current)).collect()
}

/// Single readings far from neighbours that agree with each other.
fn spikes(currents: &[f64]) -> Vec<bool> {
    if currents.len() < 5 {
        return Vec::new();
    }
    // Coarse readings flicker by their last digit, even where most show no noise.
    let steps = currents.windows(2).map(|pair| (pair[1] - pair[0]).abs()).filter(|&step| step > 0.0);
    let noise = noise(currents).max(steps.fold(f64::INFINITY, f64::min) / 5.0);
    let is_spike = |at: usize| {
        let first = at.saturating_sub(2).min(currents.len() - 5);
        let around: Vec<f64> = (first..first + 5).filter(|&other| other != at).map(|other| currents[other]).collect();
        let [low, high] = range(&around);
        (currents[at] - high).max(low - currents[at]) > SPIKE * noise + 3.0 * (high - low)
    };
    (0..currents.len()).map(is_spike).collect()
}
