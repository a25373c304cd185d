//! The precisions to try, from the spec's own down: each gives up the one bit, or the few weights, that save most adders
//! for the noise that they add.

use crate::error::Result;
use crate::model;
use crate::spec::{Document, Network};
use sw::fixed::Model;
use sw::graph::Tensor;
use sw::quantise::DEFAULT_BITS;

const FEWEST_BITS: u32 = 2;

/// The percentages of a layer's weights that may be pruned.
const SPARSITIES: [u32; 11] = [0, 25, 40, 50, 60, 70, 75, 80, 85, 90, 95];

/// How much harm pruning and coarse activations are taken to do, beside coarse weights. No one guess suits all networks.
#[derive(Clone, Copy)]
pub struct Guess {
    pruning: f64,
    activations: f64,
}

pub const GUESSES: [Guess; 3] = [
    Guess { pruning: 1.0, activations: 1.0 },
    Guess { pruning: 0.3, activations: 4.0 },
    Guess { pruning: 4.0, activations: 0.3 },
];

/// What can be set of one layer.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub name: String,
    pub weights: Option<u32>,
    pub activations: Option<u32>,
    /// In percent.
    pub sparsity: Option<u32>,
}

pub struct Descent {
    start: Vec<Setting>,
    /// By layer: its products in a frame, and the layer whose activations it reads, or else their bits.
    work: Vec<(f64, std::result::Result<usize, u32>)>,
}

/// `document`, with these settings.
pub fn with(document: &Document, settings: &[Setting]) -> Result<Document> {
    let mut document = document.clone();
    for Setting { name, weights, activations, sparsity } in settings {
        let sparsity = sparsity.map(|percent| (f64::from(percent) / 100.0).into());
        let values: [(_, Option<serde_json::Value>); 3] = [
            ("weights", weights.map(Into::into)),
            ("activations", activations.map(Into::into)),
            ("sparsity", sparsity),
        ];
        for (key, value) in values.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            document.put(&format!("precision.layers.{name}.{key}"), value)?;
        }
    }
    Ok(document)
}

impl Descent {
    pub fn new(document: &Document) -> Result<Self> {
        let spec = document.spec()?;
        let (model, prunes) = (
            model::stand_in(&spec)?,
            matches!(&spec.network, Network::Layers(it) if it.recipe.quantisation_aware != Some(false)),
        );
        let accepts = |setting: Setting| with(document, &[setting]).and_then(|it| model::stand_in(&it.spec()?)).is_ok();
        let setting = |(tensor, node): (Tensor, &sw::graph::Node<sw::fixed::Op>)| {
            let none = Setting { name: node.name.clone(), weights: None, activations: None, sparsity: None };
            let largest = node.op.weights().iter().map(|weight| weight.unsigned_abs()).max();
            let weights = largest.map(|it| (it.max(1).ilog2() + 2).min(DEFAULT_BITS));
            let weights = weights.filter(|_| accepts(Setting { weights: Some(FEWEST_BITS), ..none.clone() }));
            let activations =
                node.op.requantise().map(|_| model.formats[tensor].bits().clamp(FEWEST_BITS, DEFAULT_BITS));
            let activations =
                activations.filter(|_| accepts(Setting { activations: Some(FEWEST_BITS), ..none.clone() }));
            Setting { weights, activations, sparsity: weights.filter(|_| prunes).map(|_| 0), ..none }
        };
        let start: Vec<_> = model.graph.layers().map(setting).collect();
        let work = |node: &sw::graph::Node<sw::fixed::Op>| {
            ((node.op.weights().len() * node.shape.pixels()) as f64, source(&model, &start, node.inputs[0]))
        };
        Ok(Self { work: model.graph.nodes.iter().map(work).collect(), start })
    }

    /// In proportion to the adders' cells.
    fn cost(&self, settings: &[Setting]) -> f64 {
        let layer = |(setting, &(products, source)): (&Setting, &(f64, std::result::Result<usize, u32>))| {
            let input = source.map_or_else(|bits| bits, |layer| settings[layer].activations.unwrap_or(DEFAULT_BITS));
            // A weight has about a signed digit for every three bits, and pruning takes first those that have fewest.
            let (digits, kept) = (f64::from(setting.weights.unwrap_or(DEFAULT_BITS)) * 0.31, 1.0 - setting.pruned());
            products * f64::from(input + 1) * digits.min(kept * (digits + 0.2).max(1.0))
        };
        settings.iter().zip(&self.work).map(layer).sum()
    }

    /// Each step from the start to the fewest bits and weights. Layers with nothing to set are left out.
    pub fn path(&self, guess: Guess) -> Vec<Vec<Setting>> {
        let step = |settings: &Vec<Setting>| {
            let cost = self.cost(settings);
            let moved = |(layer, setting): (usize, Setting)| {
                let mut next = settings.clone();
                let harm = setting.noise(guess) - settings[layer].noise(guess);
                next[layer] = setting;
                ((cost - self.cost(&next)) / harm, next)
            };
            let moves = settings.iter().enumerate().flat_map(|(layer, it)| it.steps().map(move |step| (layer, step)));
            moves.map(moved).filter(|(gain, _)| *gain > 0.0).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, next)| next)
        };
        let is_set = |it: &Setting| it.weights.or(it.activations).is_some();
        std::iter::successors(Some(self.start.clone()), step)
            .map(|it| it.into_iter().filter(is_set).collect())
            .collect()
    }
}

/// The layer whose `activations` set a tensor's width, or else that width.
fn source(model: &Model, settings: &[Setting], tensor: Tensor) -> std::result::Result<usize, u32> {
    let layer = tensor.index().checked_sub(model.graph.inputs.len()).ok_or(model.formats[tensor].bits())?;
    if settings[layer].activations.is_some() {
        Ok(layer)
    } else {
        source(model, settings, model.graph[tensor].inputs[0])
    }
}

impl Setting {
    fn pruned(&self) -> f64 {
        f64::from(self.sparsity.unwrap_or(0)) / 100.0
    }

    /// As a share of the signal's power. Training makes up for most of what pruning takes.
    fn noise(&self, guess: Guess) -> f64 {
        let rounding = |bits: Option<u32>| bits.map_or(0.0, |bits| 3.0 * 0.25_f64.powi(bits as i32));
        let pruning = 0.04 * self.pruned().powi(3) / (1.0 - self.pruned());
        rounding(self.weights) + guess.activations * rounding(self.activations) + guess.pruning * pruning
    }

    /// The settings that are one step coarser. Pruning few weights may save nothing, so it has several steps.
    fn steps(&self) -> impl Iterator<Item = Self> {
        let fewer = |bits: Option<u32>| bits.filter(|&bits| bits > FEWEST_BITS).map(|bits| bits - 1);
        let sparser = SPARSITIES.into_iter().filter(|&percent| self.sparsity.is_some_and(|own| percent > own));
        let weights = fewer(self.weights).map(|bits| Self { weights: Some(bits), ..self.clone() });
        let activations = fewer(self.activations).map(|bits| Self { activations: Some(bits), ..self.clone() });
        sparser.map(|percent| Self { sparsity: Some(percent), ..self.clone() }).chain(weights).chain(activations)
    }
}
