//! How near a regression comes to its targets.

use crate::figures::{Axis, Plot, Series, Style, Tile, sheets};
use serde::{Deserialize, Serialize};
use std::fmt;
use sw::data::Dataset;
use sw::{fixed, float};

const IMAGES_SHOWN: usize = 6;
const TARGETS_PLOTTED: usize = 6;
const POINTS_PLOTTED: usize = 500;
const TARGETS_LISTED: usize = 8;

/// What the outputs are, and their errors on the whole test set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regression {
    /// A name for each channel of the output.
    pub targets: Vec<String>,
    /// If the outputs are images: the range that their PSNR is against.
    pub peak: Option<f64>,
    pub float: Errors,
    pub fixed: Errors,
}

/// In the targets' own units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    pub rmse: f64,
    pub rmse_by_target: Vec<f64>,
    /// Only for images, and not where there is no error.
    pub psnr_db: Option<f64>,
}

/// Sums the squared errors of frames as they come.
pub(crate) struct Squares<'a> {
    targets: &'a Dataset,
    /// By channel.
    sums: Vec<f64>,
    frames: usize,
}

impl<'a> Squares<'a> {
    pub fn new(targets: &'a Dataset) -> Self {
        Self { targets, sums: vec![0.0; targets.shape.channels], frames: 0 }
    }

    /// Takes the outputs for the next frames.
    pub fn add(&mut self, outputs: &[f32]) {
        for output in outputs.chunks(self.targets.shape.elements()) {
            for (at, (found, wanted)) in output.iter().zip(self.targets.frame(self.frames)).enumerate() {
                self.sums[at % self.targets.shape.channels] += (f64::from(*found) - f64::from(wanted)).powi(2);
            }
            self.frames += 1;
        }
    }

    pub fn errors(&self, peak: Option<f64>) -> Errors {
        let count = (self.frames * self.targets.shape.pixels()) as f64;
        let rmse = (self.sums.iter().sum::<f64>() / count / self.sums.len() as f64).sqrt();
        Errors {
            rmse,
            rmse_by_target: self.sums.iter().map(|sum| (sum / count).sqrt()).collect(),
            psnr_db: peak.map(|peak| 20.0 * (peak / rmse).log10()).filter(|psnr| psnr.is_finite()),
        }
    }
}

impl Errors {
    pub(crate) fn of(outputs: &[f32], targets: &Dataset, peak: Option<f64>) -> Self {
        let mut squares = Squares::new(targets);
        squares.add(outputs);
        squares.errors(peak)
    }
}

/// Four significant digits.
fn rounded(value: f64) -> String {
    let text = format!("{value:.3e}");
    text.parse::<f64>()
        .ok()
        .filter(|value| (1e-4..1e7).contains(value) || *value == 0.0)
        .map_or(text, |it| it.to_string())
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RMSE {}", rounded(self.rmse))?;
        self.psnr_db.map_or(Ok(()), |psnr| write!(f, " (PSNR {psnr:.2} dB)"))
    }
}

/// 1 for images from 0 to 1, 255 for bytes, and otherwise the span of their values.
fn peak(images: &Dataset) -> f64 {
    match images.values.range() {
        [0.0..=1.0, ..=1.0] => 1.0,
        _ if images.values.is_bytes() => 255.0,
        [least, most] => f64::from(most) - f64::from(least),
    }
}

impl Regression {
    /// `outputs` are the float model's and the fixed-point one's for the test set, whose targets are `wanted`.
    pub(super) fn new(names: &[String], wanted: &Dataset, outputs: &[Vec<f32>; 2]) -> Self {
        let shape = wanted.shape;
        let numbered = || (0..shape.channels).map(|channel| format!("output {channel}")).collect();
        let targets = if names.len() == shape.channels { names.into() } else { numbered() };
        let peak = (shape.height.min(shape.width) > 1).then(|| peak(wanted));
        let [float, fixed] = outputs.each_ref().map(|outputs| Errors::of(outputs, wanted, peak));
        Self { targets, peak, float, fixed }
    }

    /// The same networks' errors on another set, if it has targets.
    pub(crate) fn on(self, float: &float::Model, fixed: &fixed::Model, test: &Dataset) -> Option<Self> {
        Some(Self::new(&self.targets, test.targets.as_ref()?, &super::score::outputs(float, fixed, test)))
    }

    /// The fixed-point error of each of the first targets, if there are several that may differ in their units.
    pub fn by_target(&self) -> Option<String> {
        let each = self.targets.iter().zip(&self.fixed.rmse_by_target).take(TARGETS_LISTED);
        let mut each = Vec::from_iter(each.map(|(name, &rmse)| format!("{name} {}", rounded(rmse))));
        each.extend(
            (self.targets.len() > TARGETS_LISTED).then(|| format!("and {} more", self.targets.len() - TARGETS_LISTED)),
        );
        (each.len() > 1 && self.peak.is_none()).then(|| format!("RMSE in fixed point: {}", each.join(", ")))
    }

    /// Some of the `outputs` for the test set: as images beside their targets, or else plotted against them.
    pub(super) fn figures(&self, test: &Dataset, wanted: &Dataset, outputs: &[f32]) -> Vec<(String, String)> {
        let (shape, frames) = (wanted.shape, test.frames());
        if self.peak.is_some() {
            let (shown, [least, most]) = ((0..frames).step_by(frames.div_ceil(IMAGES_SHOWN)), wanted.values.range());
            let tile = |caption: &str, shape, values| Tile { caption: caption.into(), shape, values }.reduced();
            let held = |frame: usize| {
                outputs[frame * shape.elements()..][..shape.elements()].iter().map(|it| it.clamp(least, most))
            };
            let inputs = Vec::from_iter(shown.clone().map(|frame| tile("", test.shape, test.frame(frame))));
            let given = shown.clone().map(|frame| tile("output", shape, held(frame).collect()));
            let both = Vec::from_iter(given.chain(shown.map(|frame| tile("target", shape, wanted.frame(frame)))));
            let sections = [("Inputs", &inputs[..]), ("Outputs above their targets", &both)];
            return sheets(&sections, inputs.len()).files("figures/outputs").into();
        }
        let count = frames * shape.pixels();
        let plot = |(channel, name): (usize, &String)| {
            let point = |pixel: usize| {
                let (at, mut target) = (pixel * shape.channels + channel, [0.0]);
                wanted.values.read(at, &mut target);
                (f64::from(target[0]), f64::from(outputs[at]))
            };
            let points = Vec::from_iter((0..count).step_by(count.div_ceil(POINTS_PLOTTED)).map(point));
            let ends = [f64::min, f64::max].map(|end| points.iter().map(|it| it.0).reduce(end).unwrap_or_default());
            let exact = Series::new("No error", Style::Line, ends.map(|end| (end, end)));
            let series = vec![Series::new("Test frames", Style::Dots, points), exact];
            let (x, y) = (Axis::linear(format!("Target: {name}")), Axis::linear("Fixed-point output"));
            Plot { x, y, series }.figure().files(&format!("figures/outputs_{channel}"))
        };
        self.targets.iter().enumerate().take(TARGETS_PLOTTED).flat_map(plot).collect()
    }
}
