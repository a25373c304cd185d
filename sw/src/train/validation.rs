//! The frames that are held out of training to steer the learning rate.

use super::Recipe;
use super::draws::{Purpose, draws};
use rand::seq::SliceRandom;
use std::collections::HashMap;

/// The training frames and the validation frames, shuffled. Frames that share a number in `groups` stay together, and
/// every class keeps frames to train on. So there may be fewer validation frames than the recipe asks for, or none.
pub fn divide(recipe: &Recipe, labels: &[u32], groups: &[u32]) -> (Vec<usize>, Vec<usize>) {
    let mut order = Vec::from_iter(0..labels.len());
    order.shuffle(&mut draws(recipe.seed, Purpose::Validation, [0, 0]));
    let mut members: HashMap<u32, Vec<usize>> = HashMap::new();
    let mut left = vec![0_usize; labels.iter().max().map_or(0, |&last| last as usize + 1)];
    for frame in 0..labels.len() {
        members.entry(groups[frame]).or_default().push(frame);
        left[labels[frame] as usize] += 1;
    }
    let mut wanted = (labels.len() as f64 * f64::from(recipe.validation) + 1e-3) as usize;
    let mut held = vec![false; labels.len()];
    // A group's turn is its first frame's, so that long recordings are no likelier than short ones.
    for group in order.iter().rev().filter_map(|&frame| Some(&members[&groups[frame]]).filter(|all| all[0] == frame)) {
        if group.len() >= 2 * wanted {
            continue;
        }
        group.iter().for_each(|&frame| left[labels[frame] as usize] -= 1);
        if group.iter().all(|&frame| left[labels[frame] as usize] > 0) {
            group.iter().for_each(|&frame| held[frame] = true);
            wanted = wanted.saturating_sub(group.len());
        } else {
            group.iter().for_each(|&frame| left[labels[frame] as usize] += 1);
        }
    }
    order.into_iter().partition(|&frame| !held[frame])
}
