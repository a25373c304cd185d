//! Why a run cannot start or go on.

use super::{Options, Recipe};
use crate::architecture::{Architecture, Layer};
use crate::data::{Dataset, Invalid};
use crate::graph::Shape;
use std::path::PathBuf;

/// The most memory that a run may be expected to take.
const MAX_GIB: f64 = 16.0;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("training.{0}")]
    Recipe(#[from] Invalid),
    #[error("the {0} set has no frames")]
    Empty(&'static str),
    #[error("the {0} set has no labels")]
    Unlabelled(&'static str),
    #[error("the {0} set needs a target of {1} for each frame")]
    Targets(&'static str, Shape),
    #[error("the {set} set has the label {label}, but the network has only {outputs} outputs")]
    Label { set: &'static str, label: u32, outputs: usize },
    #[error("the {set} set's frames of {frames} do not fit the network's input of {input}")]
    Shape { set: &'static str, frames: Shape, input: Shape },
    #[error(
        "the network has one output, and cross-entropy needs one for each class; give the last layer 2 units or more"
    )]
    OneOutput,
    #[error("the photocurrent kernel's levels must be numbers in ascending order, at least one")]
    Levels,
    #[error(
        "training would take about {gib:.0} GiB, and the limit is {MAX_GIB}; use a smaller input, batch or network"
    )]
    TooLarge { gib: f64 },
    #[error(
        "training diverged in epoch {epoch}, at step {step}: the loss reached {loss:.3e}, and the largest weights \
         ({weight:.3e}) are in {layer}; {advice}"
    )]
    Diverged { epoch: usize, step: usize, loss: f32, layer: String, weight: f32, advice: String },
    #[error("cannot write the checkpoint {}: {source}", path.display())]
    Checkpoint { path: PathBuf, source: std::io::Error },
}

/// Refuses a job that cannot be trained.
pub fn check(
    architecture: &Architecture,
    recipe: &Recipe,
    data: [&Dataset; 2],
    options: &Options,
) -> Result<(), Error> {
    recipe.check()?;
    let (input, outputs) = (architecture.frame(), architecture.output_frame().elements());
    if outputs < 2 && !recipe.is_regression() {
        return Err(Error::OneOutput);
    }
    if options.front_end.as_ref().is_some_and(|front| front.levels.is_empty() || !front.levels.is_sorted()) {
        return Err(Error::Levels);
    }
    for (set, frames) in ["training", "test"].into_iter().zip(data) {
        let fed = options.front_end.as_ref().map_or(Some(frames.shape), |front| front.output(frames.shape));
        if fed != Some(input) || frames.shape != data[0].shape {
            return Err(Error::Shape { set, frames: frames.shape, input });
        }
        if recipe.is_regression() {
            let wanted = (architecture.output_frame(), frames.frames());
            match frames.targets.as_ref().map(|targets| (targets.shape, targets.frames())) {
                _ if frames.frames() == 0 => return Err(Error::Empty(set)),
                found if found != Some(wanted) => return Err(Error::Targets(set, wanted.0)),
                _ => continue,
            }
        }
        let label = *frames.labels.as_ref().ok_or(Error::Unlabelled(set))?.iter().max().ok_or(Error::Empty(set))?;
        if label as usize >= outputs {
            return Err(Error::Label { set, label, outputs });
        }
    }
    let gib = bytes(architecture, recipe.batch_size.min(data[0].frames())) / f64::from(1 << 30);
    if gib > MAX_GIB { Err(Error::TooLarge { gib }) } else { Ok(()) }
}

/// A generous estimate, which also keeps every offset in the kernels within 32 bits.
fn bytes(architecture: &Architecture, batch_size: usize) -> f64 {
    let frames = batch_size.next_multiple_of(16) as f64;
    let tensor = |shape: Shape| 8.0 * frames * shape.pixels() as f64 * shape.channels.next_multiple_of(4) as f64;
    let nodes = architecture.nodes.iter().map(|node| {
        let input = architecture.shape(node.inputs[0]);
        let (taps, copies) = match &node.op {
            Layer::Weighted(layer) => layer.window.map_or((input.pixels(), 8.0), |it| (it.taps(), 8.0 + frames / 4.0)),
            Layer::Frozen(op) => (op.window().map_or(0, |window| window.taps()), 0.0),
            _ => (0, 0.0),
        };
        let weights = input.channels.next_multiple_of(4) as f64 * node.shape.channels as f64;
        tensor(node.shape) + taps as f64 * (48.0 * node.shape.pixels() as f64 + 4.0 * copies * weights)
    });
    tensor(architecture.frame()) + nodes.sum::<f64>()
}
