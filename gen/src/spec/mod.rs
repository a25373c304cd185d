//! The spec: a [`Document`] as the user wrote it, and the checked [`Spec`] that the stages take.

mod document;
mod file;
mod hardware;
mod key;
mod layer;
mod lenient;
mod lower;
mod video;
mod yaml;

pub use document::{Document, EXAMPLE};
pub use file::{HardwareSettings, OutputKind, StreamKind, WeightKind};
pub use video::{Blanking, Raster, VideoTiming};

use file::{File, Input, LayerPrecision};
use key::{Key, Mistake};
use lower::{MAX_CHANNELS, MAX_ELEMENTS, MAX_SIDE, Overrides};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use sw::architecture::{Architecture, Bits, Layer};
use sw::data::{Invalid, Source};
use sw::graph::Shape;
use sw::onnx::Preprocessing;
use sw::quantise::{self, DEFAULT_BITS, Precision};
use sw::sensor::{Levels, Sensor};
use sw::train::{Loss, Recipe, is_quantisation_aware};

/// Leaves room for the layers' names in the names of files.
const MAX_NAME: usize = 64;

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub network: Network,
    pub data: Option<Source>,
    /// Whether a final softmax is computed.
    pub keep_softmax: bool,
    pub precision: Precision,
    pub hardware: HardwareSettings,
    /// The files that were read to make it.
    sources: Vec<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
pub enum Network {
    Layers(Box<Layers>),
    Model(ModelFile),
}

/// A network to train.
#[derive(Clone, Debug, Serialize)]
pub struct Layers {
    /// The shape of the data's frames, before any sensor.
    pub array: Shape,
    pub sensor: Option<Sensor>,
    pub architecture: Architecture,
    pub recipe: Recipe,
    /// Whether the layers end in a softmax, which the architecture leaves out.
    pub softmax: bool,
    /// The same layers behind conventional sensors, to compare costs with.
    #[serde(skip)]
    pub conventional: Vec<(Sensor, Architecture)>,
}

/// A trained network to import.
#[derive(Clone, Debug, Serialize)]
pub struct ModelFile {
    #[serde(skip)]
    pub path: PathBuf,
    /// The file's contents, if they are in memory.
    #[serde(skip)]
    pub bytes: Option<Arc<[u8]>>,
    #[serde(flatten)]
    pub preprocessing: Preprocessing,
    /// For calibration on random values.
    pub range: Option<[f32; 2]>,
}

/// The JSON Schema of a spec.
pub fn schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<File>().to_value()
}

fn within(section: &str) -> impl Fn(Invalid) -> Mistake {
    move |invalid| Key::parse(section).join(invalid.key).mistake(invalid.message)
}

/// Fails on the first key that is given, and has no meaning here.
fn forbid<const N: usize>(keys: [(&str, bool); N], reason: &str) -> Result<(), Mistake> {
    keys.iter().find(|(_, given)| *given).map_or(Ok(()), |(key, _)| Err(Key::parse(key).mistake(reason)))
}

impl Spec {
    fn new(mut file: File, path: &Path) -> Result<Self, Mistake> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().chars().take(MAX_NAME).collect();
        let name = file.name.take().unwrap_or(stem);
        if name.trim().is_empty() || name.chars().count() > MAX_NAME {
            return Err(Key::parse("name").mistake(format!("must have 1 to {MAX_NAME} characters")));
        }

        let (widths, mut hardware) =
            (file.precision.take().unwrap_or_default(), file.hardware.take().unwrap_or_default());
        forbid([("hardware.host", hardware.host.is_some())], "`systole build --hardware-from` sets this")?;
        hardware.check()?;
        let key = Key::parse("precision");
        let input = widths.input.map(|bits| key.field("input").bounded(bits, BITS)).transpose()?;
        let all =
            LayerPrecision { weights: widths.weights, activations: widths.activations, sparsity: widths.sparsity };
        all.check(&key)?;
        widths.layers.iter().try_for_each(|(name, layer)| layer.check(&key.field("layers").field(name)))?;
        let bits = all.over(Bits { weights: DEFAULT_BITS, activations: DEFAULT_BITS });

        let mut data = file.data.take();
        if let Some(data) = &mut data {
            if file.model.is_some() && data.train.is_none() {
                (data.train, data.train_labels) = (data.test.take(), data.test_labels.take());
            }
            data.check().map_err(within("data"))?;
            data.resolve(folder);
        }
        if data.as_ref().is_some_and(|data| data.targets.is_some()) && file.model.is_none() {
            let loss = *file.training.get_or_insert_default().loss.get_or_insert(Loss::MeanSquaredError);
            forbid(
                [("data.targets", loss != Loss::MeanSquaredError)],
                "this is for a regression, and the loss is a classifier's",
            )?;
        }
        if file.training.as_ref().is_some_and(Recipe::is_regression) {
            let for_classes = [
                ("sensor", file.sensor.is_some()),
                ("data.motion", data.as_ref().is_some_and(|data| data.motion.is_some())),
                ("data.classes", data.as_ref().is_some_and(|data| data.classes.is_some())),
                ("hardware.output", hardware.output == Some(OutputKind::Class)),
            ];
            forbid(for_classes, "this is for a classifier, and the loss is a regression's")?;
        }
        let mut sources = vec![path.to_owned()];
        if let Some(Levels::File(levels)) = file.sensor.as_ref().map(|sensor| &sensor.levels) {
            sources.push(folder.join(levels));
        }
        let pruned = widths
            .layers
            .iter()
            .find(|(_, layer)| layer.sparsity.is_some())
            .map(|(name, _)| key.field("layers").field(name));
        if let Some(key) = pruned.or(all.sparsity.map(|_| key.clone())).filter(|_| file.model.is_some()) {
            return Err(key
                .field("sparsity")
                .mistake("this is for a network to train; a `model` keeps the zeros that it has"));
        }
        let sparsity = all.sparsity.unwrap_or(0.0);
        let mut overrides = Overrides { precision: widths.layers, hardware: hardware.layers, sparsity };
        let keep_softmax = file.keep_softmax == Some(true);
        let network = match &file.model {
            Some(model) => Network::Model(ModelFile::new(folder.join(model), file, data.as_ref())?),
            None => Network::Layers(Box::new(Layers::new(file, folder, bits, &mut overrides)?)),
        };
        if let Network::Layers(layers) = &network {
            forbid([("keep_softmax", keep_softmax && !layers.softmax)], "the layers do not end in a softmax")?;
            layers.check_widths(input.unwrap_or(DEFAULT_BITS), &overrides)?;
        }
        hardware.layers = overrides.hardware;
        let layers = overrides.precision.into_iter().map(|(name, LayerPrecision { weights, activations, .. })| {
            (name, quantise::LayerPrecision { weights, activations })
        });
        let precision = Precision {
            input,
            weights: all.weights,
            activations: all.activations,
            layers: layers.collect(),
            ..Precision::default()
        };
        Ok(Self { name, network, data, keep_softmax, precision, hardware, sources })
    }

    /// Every file and folder that a build reads.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.sources.clone();
        files.extend(self.data.iter().flat_map(Source::paths));
        if let Network::Model(ModelFile { path, .. }) = &self.network {
            files.extend(sw::onnx::weight_files(path).into_iter().chain([path.clone()]));
        }
        files
    }
}

const BITS: std::ops::RangeInclusive<u32> = 2..=sw::fixed::MAX_BITS;

impl LayerPrecision {
    fn check(self, key: &Key) -> Result<(), Mistake> {
        key.field("sparsity").bounded(self.sparsity.unwrap_or(0.0), 0.0..=0.99)?;
        let widths = [("weights", self.weights), ("activations", self.activations)];
        widths
            .into_iter()
            .try_for_each(|(name, bits)| key.field(name).bounded(bits.unwrap_or(DEFAULT_BITS), BITS).map(drop))
    }

    fn over(self, bits: Bits) -> Bits {
        Bits {
            weights: self.weights.unwrap_or(bits.weights),
            activations: self.activations.unwrap_or(bits.activations),
        }
    }
}

impl Layers {
    fn new(file: File, folder: &Path, bits: Bits, overrides: &mut Overrides) -> Result<Self, Mistake> {
        let layers = file.layers.ok_or_else(|| {
            Key::default().mistake("needs `layers`, or a trained `model`").help("`systole init` writes a starter spec")
        })?;
        let Input { height, width, channels, scale, offset, range, size } = file.input.unwrap_or_default();
        forbid([("input.size", size.is_some())], "this is for a trained `model`; set `height` and `width`")?;
        let for_models =
            [("input.scale", scale.is_some()), ("input.offset", offset.is_some()), ("input.range", range.is_some())];
        forbid(for_models, "this is for a trained `model`; training scales the data by itself")?;
        let key = Key::parse("input");
        let (height, width) = height.zip(width).ok_or_else(|| {
            key.mistake("needs `height` and `width`").help("for example, `input: {height: 28, width: 28, channels: 1}`")
        })?;
        let array = Shape::new(
            key.field("height").bounded(height, 1..=MAX_SIDE)?,
            key.field("width").bounded(width, 1..=MAX_SIDE)?,
            key.field("channels").bounded(channels.unwrap_or(1), 1..=MAX_CHANNELS)?,
        );
        if array.elements() > MAX_ELEMENTS {
            return Err(key.mistake(format!("a frame has at most {MAX_ELEMENTS} values, not {array}")));
        }

        let mut sensor = file.sensor;
        if let Some(sensor) = &mut sensor {
            sensor.resolve(folder).map_err(|error| Key::parse("sensor.levels").mistake(error.to_string()))?;
            sensor.check().map_err(within("sensor"))?;
        }
        let recipe = file.training.unwrap_or_default();
        recipe.check().map_err(within("training"))?;

        let input = sensor.as_ref().map_or(array, |sensor| sensor.output(array));
        let (architecture, softmax) = lower::lower(&layers, input, (bits, recipe.is_regression()), overrides)?;
        let behind = |other: Sensor| {
            let (network, _) =
                lower::lower(&layers, other.output(array), (bits, false), &mut Overrides::default()).ok()?;
            Some((other, network))
        };
        let conventional =
            sensor.iter().flat_map(|own| own.conventional(Sensor::USUAL_STACK)).filter_map(behind).collect();
        Ok(Self { array, sensor, architecture, recipe, softmax, conventional })
    }

    /// Quantisation-aware training gives each pool and lone activation the width of the layer before it.
    fn check_widths(&self, input_bits: u32, overrides: &Overrides) -> Result<(), Mistake> {
        let is_pruned = |op: &Layer| matches!(op, Layer::Weighted(layer) if layer.sparsity > 0.0);
        let is_float = self.recipe.quantisation_aware == Some(false);
        let prunes = self.architecture.nodes.iter().any(|node| is_pruned(&node.op));
        forbid([("training.quantisation_aware", is_float && prunes)], "`sparsity` needs quantisation-aware training")?;
        let has_width = |op: &Layer| matches!(op, Layer::Weighted(_) | Layer::Add { .. });
        let mut others = self.architecture.nodes.iter().filter(|node| !has_width(&node.op));
        let set = others.find(|node| overrides.precision.contains_key(&node.name));
        set.filter(|_| is_quantisation_aware(&self.architecture, &self.recipe, input_bits)).map_or(Ok(()), |node| {
            let message = "this has no effect in quantisation-aware training; set it on the layer before";
            Err(Key::parse("precision.layers").field(&node.name).mistake(message))
        })
    }

    pub fn classes(&self) -> usize {
        self.architecture.output_frame().channels
    }
}

impl ModelFile {
    fn new(path: PathBuf, file: File, data: Option<&Source>) -> Result<Self, Mistake> {
        let Input { height, width, channels, scale, offset, range, size } = file.input.unwrap_or_default();
        let for_layers = [
            ("layers", file.layers.is_some()),
            ("training", file.training.is_some()),
            ("sensor", file.sensor.is_some()),
            ("input.channels", channels.is_some()),
            ("data.targets", data.is_some_and(|data| data.targets.is_some())),
            ("data.motion", data.is_some_and(|data| data.motion.is_some())),
        ];
        forbid(for_layers, "this is for a network to train, and `model` is trained already")?;
        forbid(
            [("input.height", height.is_some()), ("input.width", width.is_some())],
            "this is for a network to train; the size of a `model` is set by `size: [HEIGHT, WIDTH]`",
        )?;
        let calibrates = data.is_some_and(|data| data.test.is_some() || data.test_fraction.is_some());
        forbid(
            [("input.range", range.is_some() && calibrates)],
            "this would take the place of the calibration frames",
        )?;
        if range.is_some_and(|[low, high]| low >= high) {
            return Err(Key::parse("input.range").mistake("the low end must be below the high end"));
        }
        let [scale, offset] = [scale, offset].map(|values| values.map(Vec::from).unwrap_or_default());
        Ok(Self {
            path,
            bytes: None,
            preprocessing: Preprocessing { scale, offset, size, keep_softmax: file.keep_softmax == Some(true) },
            range,
        })
    }
}

#[cfg(test)]
mod tests;
