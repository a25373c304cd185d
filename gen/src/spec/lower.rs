//! From a spec's `layers` to the graph that the trainer takes, checking shapes and limits on the way.

use super::file::{LayerHardware, LayerPrecision};
use super::key::{Key, Mistake, suggestion};
use super::layer::{Activation, Enlarge, LayerEntry, Padding, PaddingRule, Pair, Pool, Residual, Shared};
use std::collections::BTreeMap;
use sw::architecture::{Architecture, Bits, Layer as Op};
use sw::float;
use sw::graph::{Shape, Tensor};
use sw::ops::{AveragePool, Layout, MaxPool, Resize};
use sw::window::{Axis, Window};

pub const MAX_SIDE: usize = 16_384;
pub const MAX_CHANNELS: usize = 16_384;
const MAX_WINDOW: usize = 256;
const MAX_LAYERS: usize = 256;
const MAX_WEIGHTS: usize = 1 << 24;
/// In all the tensors of one frame.
pub const MAX_ELEMENTS: usize = 1 << 24;

/// The overrides by layer name, to which those written on a layer are added.
#[derive(Default)]
pub struct Overrides {
    pub precision: BTreeMap<String, LayerPrecision>,
    pub hardware: BTreeMap<String, LayerHardware>,
    /// For the layers that have none of their own.
    pub sparsity: f32,
}

/// The graph, and whether it is followed by a softmax.
pub fn lower(
    layers: &[LayerEntry],
    input: Shape,
    (bits, regression): (Bits, bool),
    overrides: &mut Overrides,
) -> Result<(Architecture, bool), Mistake> {
    let key = Key::parse("layers");
    let mut lowering = Lowering {
        graph: Architecture::new(input),
        bits,
        overrides,
        counts: BTreeMap::new(),
        weights: 0,
        elements: 0,
        softmax: None,
    };
    let output = lowering.chain(layers, &key, Tensor::INPUT)?;
    let shape = lowering.graph.shape(output);
    let last = layers.len().checked_sub(1).map_or(key.clone(), |last| key.index(last));
    if regression && lowering.weights == 0 {
        return Err(last.mistake("the network has no weights to train"));
    } else if let Some(softmax) = lowering.softmax.as_ref().filter(|_| regression) {
        return Err(softmax.mistake("softmax is for a classifier, and this is a regression"));
    } else if !regression && (lowering.weights == 0 || shape.pixels() != 1 || shape.channels < 2) {
        return Err(last
            .mistake(format!("the network ends in {shape} values, and a classifier needs one score for each class"))
            .help("end with `- dense: {units: N}`, where N is the number of classes, at least 2; a regression needs `training.loss: mean_squared_error`"));
    }
    lowering.check_overrides()?;
    Ok((lowering.graph, lowering.softmax.is_some()))
}

struct Lowering<'a> {
    graph: Architecture,
    bits: Bits,
    overrides: &'a mut Overrides,
    /// How many layers of each kind have been named.
    counts: BTreeMap<&'static str, usize>,
    weights: usize,
    elements: usize,
    softmax: Option<Key>,
}

impl Lowering<'_> {
    fn chain(&mut self, layers: &[LayerEntry], key: &Key, mut tensor: Tensor) -> Result<Tensor, Mistake> {
        for (index, layer) in layers.iter().enumerate() {
            let next = layers[index + 1..].iter().find(|layer| !matches!(layer, LayerEntry::Dropout(_)));
            let flat = self.graph.shape(tensor).pixels() == 1 || matches!(next, Some(LayerEntry::Dense(_)));
            if matches!(layer, LayerEntry::Flatten(_)) && !flat {
                return Err(key.index(index).mistake("only dropout and dense layers may follow `flatten`"));
            }
            tensor = self.layer(layer, &key.index(index), tensor)?;
        }
        Ok(tensor)
    }

    fn layer(&mut self, layer: &LayerEntry, at: &Key, input: Tensor) -> Result<Tensor, Mistake> {
        let shape = self.graph.shape(input);
        let whole = Window { rows: Axis::valid(shape.height, 1), columns: Axis::valid(shape.width, 1) };
        match layer {
            LayerEntry::Conv(conv) => {
                let key = at.field("conv");
                let filters = key.field("filters").bounded(conv.filters, 1..=MAX_CHANNELS)?;
                let window = window(&key, shape, ("kernel", conv.kernel), conv.stride, conv.dilation, conv.padding)?;
                self.weighted(&key, "conv", conv.shared(), input, filters, Some((window, 1)))
            }
            LayerEntry::DepthwiseConv(conv) => {
                let key = at.field("depthwise_conv");
                let each = conv.depth_multiplier.unwrap_or(1);
                let each = key.field("depth_multiplier").bounded(each, 1..=MAX_CHANNELS / shape.channels)?;
                let window = window(&key, shape, ("kernel", conv.kernel), conv.stride, conv.dilation, conv.padding)?;
                let filters = each * shape.channels;
                self.weighted(&key, "depthwise", conv.shared(), input, filters, Some((window, shape.channels)))
            }
            LayerEntry::Dense(dense) => {
                let key = at.field("dense");
                let units = key.field("units").bounded(dense.units, 1..=MAX_CHANNELS)?;
                self.weighted(&key, "dense", dense.shared(), input, units, None)
            }
            LayerEntry::MaxPool(pool) => {
                let window = pool_window(&at.field("max_pool"), shape, pool)?;
                self.pool(at, &pool.name, input, window, Op::Frozen(float::Op::MaxPool(MaxPool { window })))
            }
            LayerEntry::AveragePool(pool) => {
                let window = pool_window(&at.field("average_pool"), shape, pool)?;
                self.pool(at, &pool.name, input, window, Op::Frozen(float::Op::AveragePool(AveragePool::new(window))))
            }
            LayerEntry::GlobalMaxPool(pool) => {
                self.pool(at, &pool.name, input, whole, Op::Frozen(float::Op::MaxPool(MaxPool { window: whole })))
            }
            LayerEntry::GlobalAveragePool(pool) => {
                self.pool(at, &pool.name, input, whole, Op::Frozen(float::Op::AveragePool(AveragePool::new(whole))))
            }
            LayerEntry::BatchNorm(norm) => {
                let name = self.name("batch_norm", &norm.name);
                self.push(at, name, &[input], shape, Op::BatchNorm(()))
            }
            LayerEntry::Dropout(dropout) if (0.0..1.0).contains(&dropout.rate) => {
                let name = self.name("dropout", &None);
                self.push(at, name, &[input], shape, Op::Dropout { rate: dropout.rate })
            }
            LayerEntry::Dropout(_) => Err(at.join("dropout.rate").mistake("must be from 0 to below 1")),
            LayerEntry::Activation(activation) => {
                let name = self.name("activation", &None);
                self.activation(at, name, input, Some(*activation))
            }
            LayerEntry::Flatten(_) => Ok(input),
            LayerEntry::Residual(block) => self.residual(&at.field("residual"), block, input),
            LayerEntry::Concat(block) => self.concat(&at.field("concat"), block, input),
            LayerEntry::Upsample(layer) => {
                let ([rows, columns], shape) = enlarged(&at.field("upsample"), shape, layer)?;
                let name = self.name("upsample", &layer.name);
                self.push(at, name, &[input], shape, Op::Frozen(float::Op::Resize(Resize { rows, columns })))
            }
            LayerEntry::DepthToSpace(layer) => self.depth_to_space(&at.field("depth_to_space"), layer, input),
        }
    }

    fn name(&mut self, kind: &'static str, given: &Option<String>) -> String {
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        given.clone().unwrap_or_else(|| format!("{kind}{count}"))
    }

    fn push(&mut self, key: &Key, name: String, inputs: &[Tensor], shape: Shape, op: Op) -> Result<Tensor, Mistake> {
        self.elements += shape.elements();
        if let Some(softmax) = &self.softmax {
            Err(softmax.mistake("softmax can only be the network's last step"))
        } else if self.graph.nodes.iter().any(|node| node.name == name) {
            Err(key.field("name").mistake(format!("two layers are named `{name}`")))
        } else if self.counts.values().sum::<usize>() > MAX_LAYERS {
            Err(key.mistake(format!("a network has at most {MAX_LAYERS} layers")))
        } else if self.elements > MAX_ELEMENTS {
            Err(key.mistake(format!("its {shape} output takes the layers past {MAX_ELEMENTS} values a frame")))
        } else {
            Ok(self.graph.push(name, inputs, shape, op))
        }
    }

    fn pool(
        &mut self,
        key: &Key,
        name: &Option<String>,
        input: Tensor,
        window: Window,
        op: Op,
    ) -> Result<Tensor, Mistake> {
        let (name, shape) = (self.name("pool", name), self.graph.shape(input));
        self.push(key, name, &[input], output(window, shape, shape.channels), op)
    }

    /// A convolution with its window and groups, or else a dense layer.
    fn weighted(
        &mut self,
        key: &Key,
        kind: &'static str,
        shared: Shared<'_>,
        input: Tensor,
        filters: usize,
        convolution: Option<(Window, usize)>,
    ) -> Result<Tensor, Mistake> {
        let (name, from) = (self.name(kind, shared.name), self.graph.shape(input));
        if let Some(precision) = shared.precision {
            precision.check(&key.field("precision"))?;
            let by_name = self.overrides.precision.entry(name.clone()).or_default();
            by_name.weights = by_name.weights.or(precision.weights);
            by_name.activations = by_name.activations.or(precision.activations);
            by_name.sparsity = by_name.sparsity.or(precision.sparsity);
        }
        if let Some(hardware) = shared.hardware {
            hardware.check(&key.field("hardware"))?;
            self.overrides.hardware.entry(name.clone()).or_insert(hardware);
        }
        let bits = self.bits_of(&name);
        let (op, shape, inputs) = match convolution {
            Some((window, groups)) => {
                (Op::conv(window, groups, bits), output(window, from, filters), window.taps() * from.channels / groups)
            }
            None => (Op::dense(bits), Shape::flat(filters), from.elements()),
        };
        let sparsity = self.overrides.precision.get(&name).and_then(|it| it.sparsity);
        let op = op.pruned(sparsity.unwrap_or(self.overrides.sparsity));
        self.weights += inputs * filters;
        if self.weights > MAX_WEIGHTS {
            let message = format!("its {} weights take the network past {MAX_WEIGHTS}", inputs * filters);
            return Err(key.mistake(message).help("weights stay on the chip; pool first, or use fewer filters"));
        }
        let mut tensor = self.push(key, name.clone(), &[input], shape, op)?;
        if shared.batch_norm {
            tensor = self.push(key, format!("{name}_norm"), &[tensor], shape, Op::BatchNorm(()))?;
        }
        self.activation(&key.field("activation"), format!("{name}_activation"), tensor, shared.activation)
    }

    fn check_overrides(&self) -> Result<(), Mistake> {
        let check = |section: &str, given: Vec<&String>, kinds: &str, adjustable: fn(&Op) -> bool| {
            let names: Vec<_> = self.graph.nodes.iter().filter(|it| adjustable(&it.op)).map(|it| &it.name).collect();
            given.into_iter().find(|name| !names.contains(name)).map_or(Ok(()), |name| {
                let message = format!("no {kinds} is named `{name}`");
                Err(Key::parse(section).field(name).mistake(message).help(suggestion(name, &names)))
            })
        };
        let weighted = |op: &Op| matches!(op, Op::Weighted(_));
        check("precision.layers", self.overrides.precision.keys().collect(), "layer", |_| true)?;
        let pruned = self.overrides.precision.iter().filter(|(_, layer)| layer.sparsity.is_some());
        check("precision.layers", pruned.map(|(name, _)| name).collect(), "conv or dense layer", weighted)?;
        check("hardware.layers", self.overrides.hardware.keys().collect(), "conv or dense layer", weighted)
    }

    fn bits_of(&self, name: &str) -> Bits {
        self.overrides.precision.get(name).map_or(self.bits, |precision| precision.over(self.bits))
    }

    fn activation(
        &mut self,
        key: &Key,
        name: String,
        input: Tensor,
        given: Option<Activation>,
    ) -> Result<Tensor, Mistake> {
        let function = match given.unwrap_or(Activation::Linear) {
            Activation::Linear => return Ok(input),
            Activation::Softmax => {
                self.softmax = Some(key.clone());
                return Ok(input);
            }
            Activation::Relu => sw::ops::Activation::Relu,
            Activation::Relu6 => sw::ops::Activation::Clip { low: 0.0, high: 6.0 },
            Activation::LeakyRelu => sw::ops::Activation::LeakyRelu { slope: 0.2 },
            Activation::Sigmoid => sw::ops::Activation::Sigmoid,
            Activation::Tanh => sw::ops::Activation::Tanh,
        };
        self.push(key, name, &[input], self.graph.shape(input), Op::Frozen(float::Op::Activation(function)))
    }

    fn depth_to_space(&mut self, key: &Key, layer: &Enlarge, input: Tensor) -> Result<Tensor, Mistake> {
        let from = self.graph.shape(input);
        let ([rows, columns], _) = enlarged(key, from, layer)?;
        if !from.channels.is_multiple_of(rows * columns) {
            let message = format!("its input's {} channels do not fill blocks of {rows}x{columns}", from.channels);
            return Err(key
                .mistake(message)
                .help(format!("give the layer before a multiple of {} filters", rows * columns)));
        }
        let (name, (op, shape)) = (self.name("depth_to_space", &layer.name), Op::depth_to_space(from, [rows, columns]));
        self.push(key, name, &[input], shape, op)
    }

    /// The ends of a block's main path and of its skip path.
    fn paths(&mut self, key: &Key, kind: &str, block: &Residual, input: Tensor) -> Result<[Tensor; 2], Mistake> {
        let main = self.chain(&block.layers, &key.field("layers"), input)?;
        if main == input {
            return Err(key.field("layers").mistake(format!("a {kind} block needs a layer")));
        }
        Ok([main, self.chain(&block.shortcut, &key.field("shortcut"), input)?])
    }

    fn concat(&mut self, key: &Key, block: &Residual, input: Tensor) -> Result<Tensor, Mistake> {
        let ends = self.paths(key, "concat", block, input)?;
        let [main, skipped] = ends.map(|end| self.graph.shape(end));
        if (main.height, main.width) != (skipped.height, skipped.width) {
            let help = "use `padding: same` inside, and undo each pool with an `upsample`, on sides that it divides";
            return Err(key.mistake(format!("its layers give {main}, which cannot be joined to {skipped}")).help(help));
        }
        let (name, shape) =
            (self.name("concat", &block.name), Shape { channels: main.channels + skipped.channels, ..main });
        let joined = self.push(key, name.clone(), &ends, shape, Op::Frozen(float::Op::Layout(Layout::Concat)))?;
        self.activation(&key.field("activation"), format!("{name}_activation"), joined, block.activation)
    }

    fn residual(&mut self, key: &Key, block: &Residual, input: Tensor) -> Result<Tensor, Mistake> {
        let [main, skip] = self.paths(key, "residual", block, input)?;
        let (shape, skipped) = (self.graph.shape(main), self.graph.shape(skip));
        if shape != skipped {
            let (filters, stride) = (shape.channels, self.graph.shape(input).height.div_ceil(shape.height));
            return Err(key.mistake(format!("its layers give {shape}, which cannot be added to {skipped}")).help(format!(
                "use `padding: same` inside, and `shortcut: [conv: {{filters: {filters}, kernel: 1, stride: {stride}}}]`"
            )));
        }
        let name = self.name("residual", &block.name);
        let bits = self.bits_of(&name).activations;
        let sum = self.push(key, name.clone(), &[main, skip], shape, Op::Add { bits })?;
        self.activation(&key.field("activation"), format!("{name}_activation"), sum, block.activation)
    }
}

fn output(window: Window, input: Shape, channels: usize) -> Shape {
    window.output(input, channels).expect("the window was checked against its input")
}

/// A layer's factors, and `input` grown by them.
fn enlarged(key: &Key, input: Shape, layer: &Enlarge) -> Result<([usize; 2], Shape), Mistake> {
    let [rows, columns] = layer.size.map_or([2; 2], Pair::each);
    let most = |side: usize| MAX_WINDOW.min(MAX_SIDE / side).max(1);
    let rows = key.field("size").bounded(rows, 1..=most(input.height))?;
    let columns = key.field("size").bounded(columns, 1..=most(input.width))?;
    Ok(([rows, columns], Shape::new(input.height * rows, input.width * columns, input.channels)))
}

fn pool_window(key: &Key, input: Shape, pool: &Pool) -> Result<Window, Mistake> {
    let size = pool.size.unwrap_or(Pair::Both(2));
    window(key, input, ("size", size), pool.stride.or(Some(size)), None, pool.padding)
}

fn window(
    key: &Key,
    input: Shape,
    (size_name, size): (&str, Pair),
    stride: Option<Pair>,
    dilation: Option<Pair>,
    padding: Padding,
) -> Result<Window, Mistake> {
    let axis = |at: usize, extent: usize| {
        let option = |name: &str, pair: Option<Pair>| {
            key.field(name).bounded(pair.map_or(1, |pair| pair.each()[at]), 1..=MAX_WINDOW)
        };
        let axis = Axis::valid(option(size_name, Some(size))?, option("stride", stride)?);
        let axis = Axis { dilation: option("dilation", dilation)?, ..axis };
        let padding = match padding {
            Padding::Rule(PaddingRule::Valid) => [0, 0],
            Padding::Rule(PaddingRule::Same) => axis.same(extent).padding,
            Padding::Even(pair) => [pair.each()[at]; 2],
            Padding::Sides(sides) => sides[at],
        };
        key.field("padding").bounded(padding[0].max(padding[1]), 0..=axis.span() - 1)?;
        Ok(Axis { padding, ..axis })
    };
    let window = Window { rows: axis(0, input.height)?, columns: axis(1, input.width)? };
    let (rows, columns) = (window.rows.span(), window.columns.span());
    window.output(input, 1).map(|_| window).ok_or_else(|| {
        key.field(size_name)
            .mistake(format!("a {rows}x{columns} window does not fit its {}x{} input", input.height, input.width))
            .help(format!(
                "use {size_name} {} or less, or `padding: same` here or on the layers before",
                input.height.min(input.width)
            ))
    })
}
