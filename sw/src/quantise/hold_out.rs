//! Divides one set of frames between calibration and the check.

use super::Error;
use super::calibrate::{check_frames, picks};
use crate::data::{Dataset, Set, groups};
use crate::{float, infer};
use std::collections::BTreeSet;

/// With fewer frames than this, all of them calibrate.
const ENOUGH_FRAMES: usize = 64;
/// A frame is a rare event if it passes a channel's calibrated range by this share of that range.
const RARE: f32 = 0.25;

/// Holds out half of the frames, if there are enough. Rare events among them go to calibration, so that its ranges
/// are those of all the data. Other frames of one recording, and copies, stay together. Gives the calibration frames
/// and then the held-out ones, each in their order.
pub fn hold_out(
    model: &float::Model,
    all: &Dataset,
    recordings: Option<&[u32]>,
) -> Result<Option<[Dataset; 2]>, Error> {
    check_frames(model, all)?;
    let groups = groups(&all.digests(), recordings);
    let different = Vec::from_iter(BTreeSet::from_iter(groups.iter().copied()));
    if all.frames() < ENOUGH_FRAMES || different.len() < 2 {
        return Ok(None);
    }
    let drawn = BTreeSet::from_iter(picks(different.len(), different.len() / 2).into_iter().map(|at| different[at]));
    let mut held: Vec<bool> = groups.iter().map(|group| drawn.contains(group)).collect();
    let part = |held: &[bool], side: bool| all.select(&Vec::from_iter((0..held.len()).filter(|&at| held[at] == side)));

    let network = infer::Float::new(model);
    let [everywhere, calibrated] = [all, &part(&held, false)].map(|data| network.survey(data, &[]).extremes);
    let has_sums = |tensor| model.node(tensor).is_none_or(|node| node.op.filters().is_some());
    let mut events: Vec<(f32, usize)> = Vec::new();
    for tensor in model.tensors().filter(|&tensor| has_sums(tensor)) {
        for ([least, greatest], [low, high]) in everywhere[tensor].iter().zip(&calibrated[tensor]) {
            // An input that is nearly constant may pass its range by any factor, and so ranks by its effect alone.
            let most = if model.node(tensor).is_none() { RARE } else { f32::MAX };
            let excess = |by: f32| (by / (high.value - low.value + 1e-30)).min(most);
            events.push((excess(low.value - least.value), least.frame));
            events.push((excess(greatest.value - high.value), greatest.frame));
        }
    }
    events.retain(|&(excess, _)| excess >= RARE);
    events.sort_by(|a, b| b.0.total_cmp(&a.0));
    let moved = events.into_iter().filter(|&(_, frame)| std::mem::take(&mut held[frame]));
    moved.take(all.frames() / 8).for_each(drop);
    Ok(held.contains(&true).then(|| [false, true].map(|side| part(&held, side))))
}
