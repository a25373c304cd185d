//! Accuracy on public data.

use crate::peers::pytorch;
use anyhow::Result;
use benches::workloads::{network, shared};
use std::path::PathBuf;
use sw::architecture::Architecture;
use sw::data::{Dataset, NpzWriter, Source, Split};
use sw::infer::{self, Fixed, Float};
use sw::quantise::{Meaning, Precision, quantise};
use sw::train::{Options, Recipe, train};

const CLASSES: usize = 10;

/// Where Debian's `dataset-fashion-mnist` puts it.
const FASHION: &str = "/usr/share/datasets/fashion-mnist";

fn with_ten_outputs(name: &str, bits: u32) -> Result<Architecture> {
    let bits = bits.to_string();
    let mut network = network(name, &[("precision.weights", &bits), ("precision.activations", &bits)])?;
    network.nodes.last_mut().into_iter().for_each(|scores| scores.shape.channels = CLASSES);
    Ok(network)
}

fn load(folder: PathBuf, network: &Architecture) -> Result<Split> {
    Ok(sw::sensor::acquire(&Source { train: Some(folder), ..Source::default() }, None, network.frame(), CLASSES, 0)?)
}

fn percent<T: PartialOrd + Copy + Into<f64>>(outputs: &[T], test: &Dataset) -> f64 {
    100.0 * infer::accuracy(&infer::predictions(outputs, CLASSES), test.labels.as_deref().unwrap_or_default())
}

pub fn beside_pytorch(name: &str, epochs: usize) -> Result<()> {
    println!("MNIST test accuracy of {name} after {epochs} epochs: Systole, PyTorch");
    let network = with_ten_outputs(name, 8)?;
    let (data, file) = (load(shared("data/mnist"), &network)?, tempfile::NamedTempFile::new()?);
    let mut npz = NpzWriter::new(file.as_file());
    for (part, set) in [("train", &data.train), ("test", &data.test)] {
        let pixels: Vec<u8> = (0..set.frames()).flat_map(|frame| set.frame(frame)).map(|pixel| pixel as u8).collect();
        npz.array(&format!("x_{part}"), &[set.frames(), set.shape.height, set.shape.width, 1], &pixels)?;
        npz.array(&format!("y_{part}"), &[set.frames()], set.labels.as_deref().unwrap_or_default())?;
    }
    npz.finish()?;
    let mut means = [0.0; 2];
    for seed in 0..3 {
        let recipe = Recipe { epochs, seed, ..Recipe::default() };
        let trained = train(&network, &recipe, &data.train, &data.test, &Options::default(), |_| {})?;
        let ours = percent(&Float::new(&trained.model).outputs(&data.test), &data.test);
        let arguments = [&*file.path().to_string_lossy(), "--epochs", &epochs.to_string(), "--seed", &seed.to_string()];
        let theirs = 100.0 * pytorch("accuracy", &network, &arguments, "accuracy")?;
        println!("  seed {seed}  {ours:.2}%  {theirs:.2}%");
        means = [means[0] + ours / 3.0, means[1] + theirs / 3.0];
    }
    println!("  mean    {:.2}%  {:.2}%", means[0], means[1]);
    Ok(())
}

pub fn fashion() -> Result<()> {
    println!("Fashion-MNIST test accuracy of small after 12 epochs, in fixed point");
    for bits in [8, 4] {
        let network = with_ten_outputs("small", bits)?;
        let (data, recipe) = (load(FASHION.into(), &network)?, Recipe { epochs: 12, ..Recipe::default() });
        let trained = train(&network, &recipe, &data.train, &data.test, &Options::default(), |_| {})?;
        let fixed = quantise(
            &trained.model,
            &data.train,
            &Precision { weights: Some(bits), activations: Some(bits), ..Precision::default() },
            &[Meaning::Scores { classes: 10 }],
        )?;
        println!("  {bits} bits  {:.2}%", percent(&Fixed::new(&fixed).outputs(&data.test), &data.test));
    }
    Ok(())
}
