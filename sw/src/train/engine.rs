//! Runs batches on all cores. A group of frames is one task, and groups are always summed in order, so that the
//! number of threads changes nothing.

use super::draft::{Draft, Op};
use super::draws::{Purpose, draws};
use super::history::Tally;
use super::linear::{Scratch, Share, Update};
use super::network::{Kind, Network, Pass, Workspace};
use super::preprocess::{Preprocessor, shift};
use super::targets::Scaling;
use crate::data::Dataset;
use crate::graph::Tensor;
use crate::kernels::{Buffer, OptimiserStep, Reals, Wanted};
use rand::Rng;
use rayon::prelude::*;
use std::sync::{Mutex, MutexGuard};

/// A class less likely than this gets no gradient, which keeps subnormal numbers out of the backward pass.
const NEGLIGIBLE: f32 = 1e-12;

/// The weight of one whole batch in a batch normalisation's running statistics.
const RECENT: f32 = 0.1;

/// Roughly how many values of each tensor a sample keeps.
const SAMPLE_VALUES: usize = 1 << 16;

/// The item at `index`, or this thread's. No task waits for another while it holds one.
pub fn own<T>(items: &[Mutex<T>], index: Option<usize>) -> MutexGuard<'_, T> {
    let index = index.or_else(rayon::current_thread_index).unwrap_or(0);
    items[index % items.len()].lock().expect("no task panicked")
}

/// Some frames of a data set.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    pub data: &'a Dataset,
    pub indices: &'a [usize],
}

#[derive(Clone, Copy)]
enum Action {
    Load,
    Forward(usize),
    Score,
    Backward(usize),
    /// Every group must get here before any goes on.
    Measure {
        node: usize,
        backward: bool,
    },
}

struct Group {
    shares: Vec<Share>,
    tally: Tally,
}

/// How frames are fed to the network.
#[derive(Clone)]
pub struct Feed {
    pub preprocessor: Preprocessor,
    pub shift: usize,
    pub seed: u64,
    /// With these the loss is the squared error, and otherwise cross-entropy.
    pub targets: Option<Scaling>,
}

pub struct Engine {
    network: Network,
    feed: Feed,
    batch_size: usize,
    program: Vec<Action>,
    groups: Vec<Group>,
    stash: Buffer,
    /// One for each thread. With batch normalisation, which parts a group's pass, one for each group.
    workspaces: Vec<Mutex<Workspace>>,
    scratch: Vec<Mutex<Scratch>>,
}

impl Engine {
    pub fn new(draft: &Draft, reals: Reals, feed: Feed, batch_size: usize) -> Self {
        let groups = batch_size.div_ceil(reals.packing(draft.frame()).lanes);
        let network = Network::new(draft, reals, groups);
        let measure = |node: usize, backward| {
            matches!(network.stages[node].kind, Kind::Norm(_)).then_some(Action::Measure { node, backward })
        };
        let mut program = vec![Action::Load];
        for node in 0..draft.nodes.len() {
            program.extend(measure(node, false).into_iter().chain([Action::Forward(node)]));
        }
        program.push(Action::Score);
        for node in (0..draft.nodes.len()).rev() {
            program.extend(measure(node, true).into_iter().chain([Action::Backward(node)]));
        }
        let threads = rayon::current_num_threads();
        let parted = program.iter().any(|action| matches!(action, Action::Measure { .. }));
        let workspaces = if parted { threads.max(groups) } else { threads };
        Self {
            groups: (0..groups).map(|_| Group { shares: network.shares(), tally: Tally::default() }).collect(),
            stash: Buffer::new(groups * network.stash_words.max(1)),
            workspaces: (0..workspaces).map(|_| Mutex::new(network.workspace())).collect(),
            scratch: (0..threads).map(|_| Mutex::new(network.scratch())).collect(),
            network,
            feed,
            batch_size,
            program,
        }
    }

    /// Takes up the draft's weights: for the training step after `done` others, or with `None` for evaluation.
    pub fn prepare(&mut self, draft: &mut Draft, done: Option<usize>) {
        self.update(draft, None, 0, done);
    }

    /// Learns from one batch, after `done` others, and prepares for the next. Every frame counts alike, so the short
    /// batch that ends a pass cannot throw the weights.
    pub fn step(&mut self, draft: &mut Draft, batch: Frames, step: OptimiserStep, done: usize) -> Tally {
        let (lanes, stash_words) = (self.network.packings[0].lanes, self.network.stash_words.max(1));
        let active = batch.indices.len().div_ceil(lanes);
        let Self { network, feed, batch_size, program, groups, stash, workspaces, scratch } = self;
        let recent = RECENT.max(1.0 / (done + 1) as f32) * batch.indices.len() as f32 / *batch_size as f32;
        stash[active * stash_words..].fill(0);
        for part in program.split_inclusive(|action| matches!(action, Action::Measure { .. })) {
            let tasks = (groups.par_iter_mut(), stash.par_chunks_mut(stash_words), batch.indices.par_chunks(lanes));
            tasks.into_par_iter().enumerate().with_max_len(1).for_each(|(index, (group, stash, indices))| {
                let space = &mut *own(workspaces, (part.len() < program.len()).then_some(index));
                let (scratch, frames) = (&mut *own(scratch, None), Frames { indices, ..batch });
                let key = draws(feed.seed, Purpose::Noise, [done + 1, index]).random();
                let pass = Pass { frames: indices.len(), training: true, key };
                for &action in part {
                    match action {
                        Action::Load => load(network, feed, frames, Some([done, index]), space),
                        Action::Forward(node) => network.forward(node, pass, space, scratch),
                        Action::Score => group.tally = score(network, feed, frames, Some(*batch_size), space),
                        Action::Backward(node) => {
                            network.backward(node, pass, space, (&mut group.shares[node], stash), scratch)
                        }
                        Action::Measure { node, backward } => {
                            network.measure(node, backward, pass, space, &mut group.shares[node])
                        }
                    }
                }
            });
            if let Some(&Action::Measure { node, backward }) = part.last()
                && let (Kind::Norm(norm), Op::BatchNorm(layer)) =
                    (&mut network.stages[node].kind, &mut draft.nodes[node].op)
            {
                let shares = groups[..active].iter().map(|group| &group.shares[node]);
                let count = batch.indices.len() * network.packings[node + 1].shape.pixels();
                if backward { norm.measure_gradient(shares, count) } else { norm.measure(layer, shares, count, recent) }
            }
        }
        self.update(draft, Some(step), active, Some(done + 1));
        self.groups[..active].iter().map(|group| group.tally).sum()
    }

    fn update(&mut self, draft: &mut Draft, step: Option<OptimiserStep>, active: usize, next: Option<usize>) {
        let programming = next.map(|next| (self.feed.seed, next));
        let update = Update { step, programming, stash: &self.stash, scratch: &self.scratch };
        let (reals, groups) = (self.network.reals, &self.groups[..active]);
        let layers = self.network.stages.par_iter_mut().zip(&mut draft.nodes).enumerate();
        layers.for_each(|(index, (stage, node))| match (&mut stage.kind, &mut node.op) {
            (Kind::Linear(linear), Op::Weighted(layer)) => {
                linear.update(layer, groups.iter().map(|group| &group.shares[index]), &update);
            }
            (Kind::Norm(norm), Op::BatchNorm(layer)) => norm.update(reals, layer, step),
            _ => {}
        });
    }

    /// Runs each group of frames forward, and gives its workspace to `visit`.
    fn infer<T: Send>(&self, frames: Frames, visit: impl Fn(Frames, &mut Workspace) -> T + Sync) -> Vec<T> {
        let groups = frames.indices.par_chunks(self.network.packings[0].lanes).enumerate();
        let run = |(index, indices): (usize, &[usize])| {
            let (space, scratch) = (&mut *own(&self.workspaces, None), &mut *own(&self.scratch, None));
            let (key, group) =
                (draws(self.feed.seed, Purpose::Noise, [0, index]).random(), Frames { indices, ..frames });
            load(&self.network, &self.feed, group, None, space);
            for node in 0..self.network.stages.len() {
                self.network.forward(node, Pass { frames: indices.len(), training: false, key }, space, scratch);
            }
            visit(group, space)
        };
        groups.with_max_len(4).map(run).collect()
    }

    pub fn evaluate(&self, frames: Frames) -> Tally {
        self.infer(frames, |group, space| score(&self.network, &self.feed, group, None, space)).into_iter().sum()
    }

    /// By tensor: some of the values that it takes on these frames.
    pub fn sample(&self, frames: Frames) -> Vec<Vec<f32>> {
        let sample = |group: Frames, space: &mut Workspace| {
            let mut random = draws(self.feed.seed, Purpose::Noise, [0, group.indices[0]]);
            let mut values = vec![Vec::new(); self.network.packings.len()];
            for (tensor, packing) in self.network.packings.iter().enumerate() {
                let frame = &mut space.frame[..packing.shape.elements()];
                let share = SAMPLE_VALUES as f64 / (frames.indices.len() * frame.len()) as f64;
                for lane in 0..group.indices.len() {
                    packing.read_reals(&space.tensors[self.network.homes[tensor]], lane, frame);
                    values[tensor].extend(frame.iter().filter(|_| random.random_bool(share.min(1.0))));
                }
            }
            values
        };
        let groups = self.infer(frames, sample);
        let joined = |tensor: usize| groups.iter().flat_map(|values| &values[tensor]).copied().collect();
        (0..self.network.packings.len()).map(joined).collect()
    }
}

/// Fills the input. In training, `place` is the step and the group, which pick the shifts.
fn load(network: &Network, feed: &Feed, frames: Frames, place: Option<[usize; 2]>, space: &mut Workspace) {
    let shape = frames.data.shape;
    let (unmoved, loaded) =
        (&mut space.frame[..shape.elements()], &mut space.frames[..frames.indices.len() * shape.elements()]);
    let mut random = place.filter(|_| feed.shift > 0).map(|place| draws(feed.seed, Purpose::Shift, place));
    for (frame, &index) in loaded.chunks_mut(shape.elements()).zip(frames.indices) {
        if let Some(random) = &mut random {
            let reach = [shape.height, shape.width].map(|size| feed.shift.min(size - 1) as i32);
            frames.data.read(index, unmoved);
            shift(unmoved, shape, reach.map(|reach| random.random_range(-reach..=reach) as isize), frame);
        } else {
            frames.data.read(index, frame);
        }
    }
    network.reals.load(
        &network.loading,
        feed.preprocessor.scaling(),
        loaded,
        &mut space.by_lane,
        &mut space.tensors[0],
    );
}

/// The loss of a group's outputs. With the size of its `batch`, this also starts the backward pass.
fn score(network: &Network, feed: &Feed, frames: Frames, batch: Option<usize>, space: &mut Workspace) -> Tally {
    let (Some(scaling), Some(targets)) = (&feed.targets, &frames.data.targets) else {
        return cross_entropy(network, frames, batch, space);
    };
    let (output, size, mut gradient) =
        (Tensor::new(network.stages.len()), targets.shape.elements(), space.take_spare());
    let loaded = &mut space.frames[..frames.indices.len() * size];
    loaded.chunks_mut(size).zip(frames.indices).for_each(|(frame, &index)| targets.read(index, frame));
    let wanted = Wanted { targets: loaded, centres: &scaling.centres, scales: &scaling.scales };
    let divisor = size as f32 * scaling.variance;
    let weight = 2.0 / (divisor * batch.unwrap_or(1) as f32);
    let squares =
        network.reals.squared_error(network.packings[output], &wanted, &space.tensors[output], weight, &mut gradient);
    match batch {
        Some(_) => network.deliver(output, gradient, frames.indices.len(), space),
        None => space.put_spare(gradient),
    }
    Tally { frames: frames.indices.len(), correct: None, loss: squares / f64::from(divisor) }
}

fn cross_entropy(network: &Network, frames: Frames, batch: Option<usize>, space: &mut Workspace) -> Tally {
    let (output, labels) = (Tensor::new(network.stages.len()), frames.data.labels.as_deref().unwrap_or_default());
    let (packing, mut tally) = (network.packings[output], Tally::default());
    let mut gradient = batch.map(|batch| (space.take_spare(), batch as f32));
    gradient.iter_mut().for_each(|(gradient, _)| gradient[..packing.words()].fill(0));
    let scores = &mut space.frame[..packing.shape.elements()];
    for (lane, &index) in frames.indices.iter().enumerate() {
        packing.read_reals(&space.tensors[output], lane, scores);
        let (label, best) = (labels[index] as usize, crate::infer::winner(scores));
        let (most, margin) = (scores[best], scores[best] - scores[label]);
        scores.iter_mut().for_each(|score| *score = (*score - most).exp());
        let total: f32 = scores.iter().sum();
        tally += Tally { frames: 1, correct: Some(usize::from(best == label)), loss: f64::from(margin + total.ln()) };
        if let Some((gradient, batch)) = &mut gradient {
            for (class, score) in scores.iter_mut().enumerate() {
                let error = *score / total - f32::from(class == label);
                *score = if error.abs() < NEGLIGIBLE { 0.0 } else { error / *batch };
            }
            packing.write_reals(gradient, lane, scores);
        }
    }
    if let Some((gradient, _)) = gradient {
        network.deliver(output, gradient, frames.indices.len(), space);
    }
    tally
}
