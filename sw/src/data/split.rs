//! The division of samples into a training and a test set, with nothing of one recording on both sides.

use super::{Dataset, Error, Invalid, Schema};
use petgraph::unionfind::UnionFind;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// The largest share of a test set that may also be in the training set.
const MOST_REPEATED: f64 = 0.25;

#[derive(Clone, Debug, PartialEq)]
pub struct Split<T = Dataset> {
    pub train: T,
    pub test: T,
    pub provenance: Provenance,
}

/// What the files say about a split's samples. It still holds once a sensor has turned them into noisy codes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    pub schema: Schema,
    /// A number for each training sample, which those of one recording, and copies, share.
    pub groups: Option<Vec<u32>>,
    /// The test samples that are in the training set too.
    pub repeated_frames: usize,
}

/// Frames or clips.
pub trait Set: Sized {
    /// The class of each sample, and the classes' names.
    fn labels(&self) -> Option<(&[u32], &[String])>;
    /// A number for each sample, the same for equal samples.
    fn digests(&self) -> Vec<u64>;
    /// Two sets of these samples, in these orders. No sample is listed twice.
    fn part(self, first: &[usize], second: &[usize]) -> [Self; 2];
}

pub(super) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Holds out `fraction` of each class, drawn by `seed`, with equal frames on one side. Both parts are shuffled.
/// A class of two different frames or more has a frame in each part. A set with no labels is one class.
pub fn split(all: Dataset, fraction: f64, seed: u64) -> Split {
    Split::drawn(all, None, fraction, seed)
}

impl Split {
    /// Refuses a test set that largely repeats the training set.
    pub fn check_repeats(&self) -> Result<(), Error> {
        self.provenance.check_repeats(self.test.frames())
    }
}

impl Provenance {
    /// The same, for a test set of this many frames.
    pub(crate) fn check_repeats(&self, frames: usize) -> Result<(), Error> {
        let repeated = self.repeated_frames;
        if repeated as f64 <= MOST_REPEATED * frames as f64 {
            return Ok(());
        }
        let message = format!(
            "{repeated} of the {frames} test frames repeat frames of the training set, so they cannot test it; \
             remove them, or give one set and a part of it is held out"
        );
        Err(Invalid { key: "test", message }.within("data"))
    }
}

impl<T: Set> Split<T> {
    /// Two sets that the user gave separately. `recordings` numbers the recording of each training sample.
    pub(super) fn given(train: T, test: T, recordings: Option<&[u32]>) -> Self {
        let digests = train.digests();
        let known: HashSet<&u64> = digests.iter().collect();
        let repeated_frames = test.digests().iter().filter(|digest| known.contains(digest)).count();
        let groups = Some(groups(&digests, recordings));
        Self { train, test, provenance: Provenance { groups, repeated_frames, ..Provenance::default() } }
    }

    /// Holds out `fraction` of each class's recordings. With no `recordings`, each sample is one.
    pub fn drawn(all: T, recordings: Option<&[u32]>, fraction: f64, seed: u64) -> Self {
        let digests = all.digests();
        let (groups, order) = (groups(&digests, recordings), shuffled(digests.len(), seed));
        let labels = all.labels().map_or_else(|| vec![0; digests.len()], |(labels, _)| labels.to_vec());
        let held = draw(&groups, &labels, &order, fraction);
        // A frame that unrelated recordings have in common, such as a blank one, is for training alone.
        let trained: HashSet<u64> =
            order.iter().filter(|&&sample| !held[groups[sample] as usize]).map(|&sample| digests[sample]).collect();
        let (train, test): (Vec<usize>, Vec<usize>) =
            order.iter().partition(|&&sample| trained.contains(&digests[sample]));
        let groups = Some(train.iter().map(|&sample| groups[sample]).collect());
        let [train, test] = all.part(&train, &test);
        Self { train, test, provenance: Provenance { groups, ..Provenance::default() } }
    }
}

/// The numbers below `count`, in a random order.
pub(super) fn shuffled(count: usize, seed: u64) -> Vec<usize> {
    let (mut order, mut random) = (Vec::from_iter(0..count), ChaCha8Rng::seed_from_u64(seed));
    (1..count).rev().for_each(|at| order.swap(random.random_range(0..=at), at));
    order
}

/// Numbers the samples that must stay together, each group by one of its samples. A group is a recording, joined with
/// any that it mostly repeats. With no `recordings`, each sample is one.
pub(crate) fn groups(digests: &[u64], recordings: Option<&[u32]>) -> Vec<u32> {
    let count = digests.len();
    let mut firsts = HashMap::new();
    let own: Vec<u32> = (0..count as u32)
        .map(|sample| recordings.map_or(sample, |all| *firsts.entry(all[sample as usize]).or_insert(sample)))
        .collect();
    let mut holders: Vec<(u64, u32)> = digests.iter().copied().zip(own.iter().copied()).collect();
    holders.sort_unstable();
    holders.dedup();
    let copies = || holders.chunk_by(|a, b| a.0 == b.0);
    // For each recording, how many recordings hold the median of its frames: 1 unless most are in others too.
    let mut spreads: Vec<(u32, usize)> =
        copies().flat_map(|holders| holders.iter().map(|&(_, holder)| (holder, holders.len()))).collect();
    spreads.sort_unstable();
    let mut usual_spread = vec![0; count];
    for frames in spreads.chunk_by(|a, b| a.0 == b.0) {
        usual_spread[frames[0].0 as usize] = frames[(frames.len() - 1) / 2].1;
    }
    let mut joined = UnionFind::<u32>::new(count);
    for holders in copies() {
        // A frame that is more widespread than that, such as a blank one, does not show that a recording is a copy.
        let is_copy = |(_, holder): &&(u64, u32)| holders.len() <= usual_spread[*holder as usize];
        let original = holders.iter().find(|holder| !is_copy(holder)).unwrap_or(&holders[0]);
        for copy in holders.iter().filter(is_copy) {
            joined.union(original.1, copy.1);
        }
    }
    own.into_iter().map(|recording| joined.find_mut(recording)).collect()
}

/// Whether each group is held out: the first of each class in `order`, up to `fraction` of the class's groups.
fn draw(groups: &[u32], labels: &[u32], order: &[usize], fraction: f64) -> Vec<bool> {
    let classes = labels.iter().max().map_or(0, |&last| last as usize + 1);
    let (mut class_sizes, mut sizes) = (vec![0_usize; classes], vec![0_usize; groups.len()]);
    for (&group, &label) in groups.iter().zip(labels) {
        sizes[group as usize] += 1;
        class_sizes[label as usize] += 1;
    }
    // A group of several classes counts for the rarest, so that no class is held out whole.
    let mut class_of: Vec<usize> = labels.iter().map(|&label| label as usize).collect();
    for (&group, &label) in groups.iter().zip(labels) {
        let class = &mut class_of[group as usize];
        *class = std::cmp::min_by_key(*class, label as usize, |&class| (class_sizes[class], class));
    }
    let mut candidates: Vec<usize> = order.iter().copied().filter(|&group| sizes[group] > 0).collect();
    // A group that is most of its class would leave too little to train on.
    candidates.sort_by_key(|&group| 2 * sizes[group] > class_sizes[class_of[group]]);
    let mut counts = vec![0_usize; classes];
    candidates.iter().for_each(|&group| counts[class_of[group]] += 1);
    let quota = |count: usize| ((count as f64 * fraction).round() as usize).max(1).min(count.saturating_sub(1));
    let (mut quotas, mut held) = (Vec::from_iter(counts.into_iter().map(quota)), vec![false; groups.len()]);
    for group in candidates {
        let quota = &mut quotas[class_of[group]];
        held[group] = quota.checked_sub(1).map(|left| *quota = left).is_some();
    }
    held
}
