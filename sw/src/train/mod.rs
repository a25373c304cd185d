//! Trains a network on all cores. A seed gives the same weights whatever the number of threads.
//!
//! ```
//! use sw::architecture::{Architecture, Bits, Layer};
//! use sw::data::Dataset;
//! use sw::graph::{Shape, Tensor};
//! use sw::train::{Options, Recipe, train};
//!
//! let mut network = Architecture::new(Shape::flat(2));
//! network.push("scores", &[Tensor::INPUT], Shape::flat(2), Layer::dense(Bits { weights: 8, activations: 8 }));
//! let data = Dataset {
//!     shape: Shape::flat(2),
//!     values: vec![200_u8, 10, 10, 200].into(),
//!     labels: Some(vec![0, 1]),
//!     classes: vec!["left".into(), "right".into()],
//!     targets: None,
//! };
//! let recipe = Recipe { epochs: 20, learning_rate: 0.1, patience: 20, ..Recipe::default() };
//! let trained = train(&network, &recipe, &data, &data, &Options::default(), |_| {})?;
//! let scores = sw::infer::Float::new(&trained.model).outputs(&data);
//! assert_eq!(sw::infer::predictions(&scores, 2), [0, 1]);
//! # Ok::<(), sw::train::Error>(())
//! ```

mod checkpoint;
mod draft;
mod draws;
mod engine;
mod error;
mod form;
mod front_end;
mod history;
mod linear;
mod network;
mod norm;
mod preprocess;
mod recipe;
mod rounding;
mod run;
mod targets;
mod thinning;
mod units;
mod validation;
mod winograd;

#[cfg(test)]
pub(crate) mod samples;
#[cfg(test)]
mod test_gradients;
#[cfg(test)]
mod test_regression;
#[cfg(test)]
mod test_thinning;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use front_end::FrontEnd;
pub use history::{Epoch, Fit, Score};
pub use recipe::{Loss, Optimiser, Recipe};

use crate::architecture::{Architecture, Layer};
use crate::data::{Dataset, Set, commonest_share, groups};
use crate::fixed::Format;
use crate::float;
use crate::graph::Tensor;
use checkpoint::{Checkpoint, Progress};
use draft::{Draft, Op};
use engine::Feed;
use history::Plateau;
use preprocess::Preprocessor;
use run::Run;
use std::path::PathBuf;
use units::Units;

/// What a run needs beside its recipe.
#[derive(Clone, Debug)]
pub struct Options {
    /// The width of the hardware's input, for quantisation-aware training.
    pub input_bits: u32,
    /// With one, the frames are pixel currents, and the architecture's input is the ADC's output.
    pub front_end: Option<FrontEnd>,
    /// A file that is written after each epoch. A run of the same job goes on from it.
    pub checkpoint: Option<PathBuf>,
    /// A number for each training frame. Frames that share one are not parted for validation; unless given, equal
    /// frames are not.
    pub groups: Option<Vec<u32>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { input_bits: 8, front_end: None, checkpoint: None, groups: None }
    }
}

#[derive(Clone, Debug)]
pub struct Trained {
    /// Takes the data's own values, or with a front end the ADC's codes.
    pub model: float::Model,
    /// The front end's responsivities, by map, row, column and channel.
    pub kernel: Option<Vec<f32>>,
    pub history: Vec<Epoch>,
    pub fit: Fit,
    /// Forward, backward and update over whole epochs, with shuffling and without evaluation.
    pub images_per_second: f64,
    pub quantisation_aware: bool,
    /// The epochs that were taken from a checkpoint.
    pub resumed_epochs: usize,
    /// The training set's frames that were held out.
    pub validation_frames: Vec<usize>,
}

/// The network with its first, random weights, pruned as it will be.
pub fn untrained(architecture: &Architecture, seed: u64) -> float::Model {
    let mut draft = Draft::new(architecture.frame());
    draft.append(architecture, seed);
    for node in &mut draft.nodes {
        if let Op::Weighted(layer) = &mut node.op {
            let pruned = thinning::smallest(&layer.weights.values, layer.sparsity);
            layer.weights.values.iter_mut().zip(pruned).filter(|(_, pruned)| *pruned).for_each(|(it, _)| *it = 0.0);
        }
    }
    draft.export(Tensor::INPUT, &Preprocessor::IDENTITY)
}

/// Whether training rounds as the hardware will.
pub fn is_quantisation_aware(architecture: &Architecture, recipe: &Recipe, input_bits: u32) -> bool {
    let is_narrow = input_bits < 8 || architecture.nodes.iter().any(|node| narrow(&node.op));
    recipe.quantisation_aware.unwrap_or(is_narrow || recipe.cost_penalty > 0.0)
}

fn narrow(layer: &Layer) -> bool {
    match *layer {
        Layer::Weighted(layer) => layer.bits.weights.min(layer.bits.activations) < 8 || layer.sparsity > 0.0,
        Layer::Add { bits } => bits < 8,
        _ => false,
    }
}

/// Trains on `train`, less its validation frames. `test` is scored after each epoch, and steers nothing.
pub fn train(
    architecture: &Architecture,
    recipe: &Recipe,
    train: &Dataset,
    test: &Dataset,
    options: &Options,
    mut on_epoch: impl FnMut(&Epoch),
) -> Result<Trained, Error> {
    error::check(architecture, recipe, [train, test], options)?;
    let groups = options.groups.clone().unwrap_or_else(|| groups(&train.digests(), None));
    let regression = recipe.is_regression();
    let labels = train.labels.clone().filter(|_| !regression).unwrap_or_else(|| vec![0; train.frames()]);
    let frames = validation::divide(recipe, &labels, &groups);
    let chance = if regression { 0.0 } else { commonest_share(frames.0.iter().map(|&frame| labels[frame]).collect()) };
    // An input that is added to the output must stay in the targets' units.
    let keeps_units = options.front_end.is_some() || regression && targets::carries_input(architecture);
    let units = (!keeps_units).then(|| Units::fit(train)).flatten();
    let scaled = units.as_ref().map(|units| [train, test].map(|data| units.apply(data)));
    let [train, test] = scaled.as_ref().map_or([train, test], <[Dataset; 2]>::each_ref);
    let quantisation_aware = is_quantisation_aware(architecture, recipe, options.input_bits);
    let (mut draft, preprocessor) = match &options.front_end {
        Some(front_end) => front_end.draft(train, architecture.frame(), recipe.seed, quantisation_aware),
        None => (Draft::new(train.shape), Preprocessor::fit(train, quantisation_aware.then_some(options.input_bits))),
    };
    let input = draft.last();
    draft.append(architecture, recipe.seed);

    let settings = (architecture, recipe, recipe.level(), options.input_bits, &options.front_end, &frames.1);
    let checkpoint = options.checkpoint.as_ref().map(|path| Checkpoint::new(path, settings, [train, test]));
    let mut progress = checkpoint.as_ref().and_then(Checkpoint::load).unwrap_or_else(|| Progress {
        draft,
        plateau: Plateau::new(recipe.learning_rate),
        history: Vec::new(),
        frames: 0,
        seconds: 0.0,
    });
    let resumed_epochs = progress.history.len();
    let rounding =
        preprocessor.format.map(|format| (input, Format { scale: format.scale * preprocessor.scale, ..format }));
    let loading = if options.front_end.is_some() { Preprocessor::IDENTITY } else { preprocessor };
    let targets = train.targets.as_ref().filter(|_| regression);
    let targets = targets.map(|targets| targets::Scaling::fit(targets, architecture, &preprocessor));
    let feed = Feed { preprocessor: loading, shift: recipe.shift, seed: recipe.seed, targets: targets.clone() };
    let validation_frames = frames.1.clone();
    let mut run = Run::new(recipe, [train, test], frames, &progress.draft, feed, rounding);
    while progress.history.len() < recipe.epochs {
        // On one of the pool's threads, a step hands out its tasks with no trip through the pool's queue.
        let epoch = rayon::scope(|_| run.epoch(&mut progress))?;
        progress.history.push(epoch);
        if let Some(checkpoint) = &checkpoint {
            checkpoint.save(&progress).map_err(|source| Error::Checkpoint { path: checkpoint.path.into(), source })?;
        }
        on_epoch(&epoch);
    }

    let kernel = progress.draft.nodes[..input.index()].iter().find_map(|node| match &node.op {
        Op::Weighted(kernel) => Some(kernel.rounded()),
        _ => None,
    });
    let model = targets.into_iter().fold(progress.draft.export(input, &preprocessor), |model, it| it.append(model));
    let recalls = if regression { Vec::new() } else { run.recalls(&mut progress.draft) };
    Ok(Trained {
        model: units.into_iter().fold(model, |model, units| units.prepend(model)),
        kernel,
        fit: Fit::judge(&progress.history, chance as f32, &recalls),
        images_per_second: progress.frames as f64 / progress.seconds,
        history: progress.history,
        quantisation_aware,
        resumed_epochs,
        validation_frames,
    })
}
