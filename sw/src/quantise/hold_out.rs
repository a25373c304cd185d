//! Divides one set of frames between calibration and the check.

use super::Error;
use super::calibrate::{check_frames, picks};
use crate::data::{Dataset, Split};
use crate::float::{self, Op};
use crate::infer;

/// With fewer frames than this, all of them calibrate.
const ENOUGH_FRAMES: usize = 64;
/// A frame is a rare event if it passes a channel's calibrated range by this share of that range.
const RARE: f32 = 0.25;

/// Holds out half of the frames, if there are enough. Rare events among them go to calibration, so that its ranges
/// are those of all the data. Both parts keep the frames' order.
pub fn hold_out(model: &float::Model, all: &Dataset) -> Result<Option<Split>, Error> {
    check_frames(model, all)?;
    if all.frames() < ENOUGH_FRAMES {
        return Ok(None);
    }
    let mut held = vec![false; all.frames()];
    picks(all.frames(), all.frames() / 2).into_iter().for_each(|frame| held[frame] = true);
    let part = |held: &[bool], side: bool| all.select(&Vec::from_iter((0..held.len()).filter(|&at| held[at] == side)));

    let network = infer::Float::new(model);
    let [everywhere, calibrated] = [all, &part(&held, false)].map(|data| network.survey(data, 0).extremes);
    let has_sums =
        |tensor: usize| tensor > 0 && matches!(model.nodes[tensor - 1].op, Op::Conv { .. } | Op::Dense { .. });
    let mut events: Vec<(f32, usize)> = Vec::new();
    for tensor in (0..=model.output()).filter(|&tensor| tensor == 0 || has_sums(tensor)) {
        for ([least, greatest], [low, high]) in everywhere[tensor].iter().zip(&calibrated[tensor]) {
            // An input that is nearly constant may pass its range by any factor, and so ranks by its effect alone.
            let most = if tensor == 0 { RARE } else { f32::MAX };
            let excess = |by: f32| (by / (high.value - low.value + 1e-30)).min(most);
            events.push((excess(low.value - least.value), least.frame));
            events.push((excess(greatest.value - high.value), greatest.frame));
        }
    }
    events.retain(|&(excess, _)| excess >= RARE);
    events.sort_by(|a, b| b.0.total_cmp(&a.0));
    let moved = events.into_iter().filter(|&(_, frame)| std::mem::take(&mut held[frame]));
    moved.take(all.frames() / 8).for_each(drop);
    Ok(Some(Split { train: part(&held, false), test: part(&held, true) }))
}
