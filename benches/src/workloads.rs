//! The networks and the frames that training and inference are timed on.

use anyhow::{Context, Result, bail};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::path::{Path, PathBuf};
use sw::architecture::Architecture;
use sw::data::Dataset;
use sw::fixed;
use sw::quantise::{Meaning, Precision, quantise};
use sw::train::{Options, Recipe, Trained, train, untrained};
use systole::spec::{Document, Network};

/// A path in the folder of peers and public data that lies beside the workspace.
pub fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path)
}

/// One of `benches/networks`, with some keys changed.
pub fn network(name: &str, changes: &[(&str, &str)]) -> Result<Architecture> {
    let mut document = Document::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("networks/{name}.yaml")))?;
    for (key, value) in changes {
        document.set(key, value)?;
    }
    let Network::Layers(layers) = document.spec()?.network else { bail!("{name} has no layers") };
    Ok(layers.architecture)
}

/// Random bytes with random labels, as the peers are timed on.
pub fn random_frames(network: &Architecture, frames: usize) -> Dataset {
    let (mut random, classes) = (ChaCha8Rng::seed_from_u64(0), network.output_frame().elements() as u32);
    let mut bytes = vec![0_u8; frames * network.frame().elements()];
    random.fill(&mut bytes[..]);
    let labels = Some((0..frames).map(|_| random.random_range(0..classes)).collect());
    Dataset {
        shape: network.frame(),
        values: bytes.into(),
        labels,
        classes: (0..classes).map(|class| class.to_string()).collect(),
        targets: None,
    }
}

/// Trains on all of `frames`, with next to nothing to evaluate.
pub fn train_only(network: &Architecture, frames: &Dataset, recipe: &Recipe) -> Result<Trained> {
    let recipe = Recipe { validation: 0.0, ..recipe.clone() };
    Ok(train(network, &recipe, frames, &frames.select(&[0]), &Options::default(), |_| {})?)
}

/// The network with random weights, at 8 bits.
pub fn quantised(network: &Architecture, frames: &Dataset) -> Result<fixed::Model> {
    let meaning = Meaning::Scores { classes: network.output_frame().channels };
    quantise(&untrained(network, 0), frames, &Precision::default(), &[meaning]).context("calibrating")
}
