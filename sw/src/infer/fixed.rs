//! Fixed-point models, on integer dot-product instructions.

use super::codes::{Codes, fill, ranges};
use super::groups::{Idle, Runner};
use super::tiles::{Tiles, has_large_frames, stored_values};
use crate::data::{Dataset, Values};
use crate::fixed::{Encoding, Model, Op, Requantise};
use crate::graph::{Graph, Node, Tensor};
use crate::kernels::{Buffer, Channels, Integers, Level, Links, NarrowRescale, Packing, Product};
use crate::ops::{FixedConv, FixedMaxPool, SumPool};
use crate::signal::Signal;
use std::ops::Range;

/// Every op that sums is a product: pools and adds have a weight of 1 on each channel.
struct Sums {
    integers: Integers,
    product: Product,
    /// The weights, or where their sums would pass 32 bits, their digits from the lowest up.
    digits: Vec<Vec<u32>>,
    digit_bits: u32,
    /// By channel: what the sum of stored codes lacks of the sum of codes.
    corrections: Vec<i64>,
    narrow: Option<NarrowRescale>,
}

enum FixedKernel {
    Sums(Box<Sums>),
    MaxPool(Integers, Links),
    /// A model for one tile of a large frame.
    Tiled(Tiles, Box<Model>),
    Reference,
}

/// The most parts that a weight is cut into.
const MOST_DIGITS: u32 = 8;

/// One of the `count` digits of a 16-bit weight. Only the highest has a sign.
fn digit(weight: i16, at: u32, count: u32) -> i16 {
    let bits = i16::BITS / count;
    let rest = weight >> (at * bits);
    if at + 1 == count { rest } else { rest & ((1 << bits) - 1) }
}

/// The same rescales for sums of stored codes, each up to `bounds` in size, if they fit 32 bits.
fn narrow(how: &Requantise, corrections: &[i64], bounds: &[i64], output: Codes) -> Option<NarrowRescale> {
    if how.table.is_some() || how.correction.is_some() || (how.by_pixel && how.rescales.len() > 1) {
        return None;
    }
    let zeros = vec![0; output.packing.stored_channels()];
    let (mut multipliers, mut offsets, mut shifts) = (vec![1; zeros.len()], zeros.clone(), zeros);
    for (channel, (&correction, &bound)) in corrections.iter().zip(bounds).enumerate() {
        let rescale = how.rescales[channel % how.rescales.len()];
        let (multiplier, shift) = (i128::from(rescale.multiplier), Some(rescale.shift).filter(|&shift| shift < 32)?);
        let offset =
            i128::from(rescale.offset) + i128::from(correction) * multiplier - (i128::from(output.base) << shift);
        i32::try_from(i128::from(bound) * multiplier.abs() + offset.abs()).ok()?;
        (multipliers[channel], offsets[channel], shifts[channel]) = (rescale.multiplier, offset as i32, shift as i32);
    }
    let multipliers = multipliers.iter().any(|&multiplier| multiplier != 1).then_some(multipliers);
    Some(NarrowRescale { multipliers, offsets, shifts, low: how.low - output.base, high: how.high - output.base })
}

impl FixedKernel {
    /// `None` if the node that gives `output` cannot be cut into tiles.
    fn tiled(model: &Model, output: Tensor) -> Option<Self> {
        let node = &model.graph[output];
        let (input, mut op) = (node.inputs[0], node.op.clone());
        let tiles = Tiles::new(op.window()?.0, [model.graph.shape(input), node.shape])?;
        if let Op::Conv(FixedConv { window, .. })
        | Op::MaxPool(FixedMaxPool { window, .. })
        | Op::SumPool(SumPool { window, .. }) = &mut op
        {
            *window = tiles.window();
        }
        let (by_pixel, mut tile) =
            (op.requantise().is_some_and(|it| it.by_pixel), Model::new(tiles.input, model.formats[input]));
        tile.push("", &[Tensor::INPUT], tiles.output, op, model.formats[output]);
        (!by_pixel).then(|| Self::Tiled(tiles, Box::new(tile)))
    }

    /// `None` if the node's codes or sums are too wide for the kernels.
    fn new(node: &Node<Op>, inputs: &[Codes], output: Codes, level: Level) -> Option<Self> {
        let (input, pack) = (inputs[0], inputs[0].packing.pack);
        if pack == 1 || inputs.iter().any(|codes| codes.packing.pack != pack) {
            return None;
        }
        let (integers, shape) = (Integers::new(level, pack == 4), input.packing.shape);
        let windowed = |window, linked: bool| Links::window(window, shape, node.shape, linked);
        // Padding that is stored as zero adds nothing to a sum.
        let summed = fill(&node.op).is_some_and(|fill| fill != input.base);
        let (links, groups) = match &node.op {
            Op::Conv(FixedConv { window, groups, .. }) => (windowed(*window, summed), *groups),
            Op::Dense(_) => (Links::dense(shape), 1),
            Op::SumPool(SumPool { window, .. }) => (windowed(*window, summed), shape.channels),
            Op::Sum(_) => {
                let (taps, pixels) = (inputs.len() as u32, shape.pixels() as u32);
                let by_output = (0..pixels).map(|pixel| (0..taps).map(|tap| (tap, tap * pixels + pixel)).collect());
                (
                    Links { by_output: by_output.collect(), taps: inputs.len(), inputs: inputs.len() * shape.pixels() },
                    shape.channels,
                )
            }
            Op::MaxPool(FixedMaxPool { window, .. }) if (output.packing.pack, output.base) == (pack, input.base) => {
                return Some(Self::MaxPool(integers, windowed(*window, true)));
            }
            _ => return None,
        };
        let channels = Channels { inputs: shape.channels, outputs: node.shape.channels, groups, pack };
        let ones = vec![1; if node.op.weights().is_empty() { links.taps * shape.channels } else { 0 }];
        let own = if ones.is_empty() { node.op.weights() } else { &ones };
        let over_filters = |term: &dyn Fn(i16, Codes) -> i64| -> Vec<i64> {
            let sum = |filter: &[i16]| {
                filter.iter().zip(inputs.iter().cycle()).map(|(&weight, &codes)| term(weight, codes)).sum()
            };
            own.chunks(links.taps * channels.depth()).map(sum).collect()
        };
        let corrections = over_filters(&|weight, codes| i64::from(weight) * i64::from(codes.base));
        let bounds =
            |at, count| over_filters(&|weight, codes| i64::from(digit(weight, at, count)).abs() * codes.largest);
        let fits = |&count: &u32| (0..count).all(|at| bounds(at, count).iter().all(|&bound| bound <= i32::MAX.into()));
        let count = [1, 2, 4, MOST_DIGITS].into_iter().take(if pack == 2 { 4 } else { 1 }).find(fits)?;
        let (product, bits) = (Product::forward(&links, channels), 32 / pack);
        let packed = |at: u32| {
            let mut words = vec![0; product.weight_words()];
            for (place, &weight) in channels.places(links.taps).zip(own) {
                words[place / pack] |=
                    (digit(weight, at, count) as u32 & u32::MAX >> (32 - bits)) << (place % pack * bits);
            }
            words
        };
        let (digits, digit_bits) = ((0..count).map(packed).collect(), i16::BITS / count);
        let narrow = narrow(node.op.requantise()?, &corrections, &bounds(0, 1), output);
        let narrow = narrow.filter(|_| count == 1 && output.packing.pack == pack);
        Some(Self::Sums(Box::new(Sums { integers, product, digits, digit_bits, corrections, narrow })))
    }
}

/// A fixed-point model, ready to run.
pub struct Fixed<'a> {
    pub(super) model: &'a Model,
    level: Level,
    codes: Vec<Codes>,
    stages: Vec<FixedKernel>,
    idle: Idle,
}

impl<'a> Fixed<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self::with_level(model, Level::best())
    }

    /// # Panics
    /// If the processor lacks the level.
    pub fn with_level(model: &'a Model, level: Level) -> Self {
        let values = model.graph.tensors().map(|tensor| stored_values(model.graph.shape(tensor))).sum();
        Self::arranged(model, level, has_large_frames(&model.graph, values, |op| Some(op.window()?.0)))
    }

    /// With `large`, frames run one at a time, in tiles.
    pub(super) fn arranged(model: &'a Model, level: Level, large: bool) -> Self {
        let graph = &model.graph;
        let bytes = graph.nodes.iter().flat_map(|node| node.op.weights()).all(|&weight| i8::try_from(weight).is_ok());
        let stored = |(tensor, range)| {
            let packing = Integers::new(level, bytes).packing(graph.shape(tensor));
            Codes::new(range, if large { Packing { lanes: 1, ..packing } } else { packing })
        };
        let codes: Vec<Codes> = graph.tensors().zip(ranges(model)).map(stored).collect();
        let stage = |(output, node): (Tensor, &Node<Op>)| {
            let inputs: Vec<Codes> = node.inputs.iter().map(|&tensor| codes[tensor]).collect();
            let stage = if large {
                FixedKernel::tiled(model, output)
            } else {
                FixedKernel::new(node, &inputs, codes[output], level)
            };
            stage.unwrap_or(FixedKernel::Reference)
        };
        Self { model, level, stages: graph.layers().map(stage).collect(), codes, idle: Idle::default() }
    }

    /// The codes of the output frames of all frames, back to back.
    pub fn outputs(&self, data: &Dataset) -> Vec<i32> {
        if self.model.graph.continuous {
            return Signal::new(self.model).outputs(data.frames(), |frame| self.model.encode(&data.frame(frame)));
        }
        self.output_frames(data.frames(), self.encoder(data))
    }

    /// The real values of [`Self::outputs`].
    pub fn reals(&self, data: &Dataset) -> Vec<f32> {
        self.model.decode(&self.outputs(data))
    }

    /// By tensor, the inputs first: its codes for `frames`, back to back. Each frame runs with no history.
    pub fn tensors(&self, data: &Dataset, frames: Range<usize>) -> Vec<Vec<i32>> {
        self.all_tensors(frames, self.encoder(data))
    }

    /// As [`Self::tensors`], for frames that are codes already.
    pub fn trace(&self, frames: &[i32]) -> Vec<Vec<i32>> {
        self.all_tensors(0..frames.len() / self.model.graph.frame().elements(), copier(frames))
    }

    /// Gives the codes of one of the frames of `data`.
    fn encoder(&self, data: &Dataset) -> impl Fn(usize, &mut [i32]) + Sync {
        fn convert<T: Copy>(values: &[T], index: usize, frame: &mut [i32], code: impl Fn(T) -> i32) {
            let values = &values[index * frame.len()..];
            frame.iter_mut().zip(values).for_each(|(to, &value)| *to = code(value));
        }
        let (model, Encoding { format, units }) = (self.model, self.model.input(0));
        let table: [i32; 384] = std::array::from_fn(|at| format.code(at as f32 - 128.0));
        move |index, frame| match &data.values {
            _ if !units.is_empty() || model.graph.inputs.len() > 1 => {
                frame.copy_from_slice(&model.encode(&data.frame(index)));
            }
            Values::Bytes(bytes) => convert(bytes, index, frame, |byte| table[usize::from(byte) + 128]),
            Values::SignedBytes(bytes) => convert(bytes, index, frame, |byte| table[(i32::from(byte) + 128) as usize]),
            Values::Reals(reals) => convert(reals, index, frame, |real| format.code(real)),
        }
    }
}

/// Gives one of `frames`.
fn copier(frames: &[i32]) -> impl Fn(usize, &mut [i32]) + Sync {
    |index, frame| frame.copy_from_slice(&frames[index * frame.len()..][..frame.len()])
}

impl Runner for Fixed<'_> {
    type Element = i32;
    type Op = Op;

    fn graph(&self) -> &Graph<Op> {
        &self.model.graph
    }

    fn lanes(&self) -> usize {
        self.codes[0].packing.lanes
    }

    fn idle(&self) -> &Idle {
        &self.idle
    }

    /// Each tensor has one more pixel, for its padding. The last two buffers hold an add's inputs, and sums.
    fn buffers(&self) -> Vec<Buffer> {
        let tensors = self.codes.iter().map(|codes| codes.packing.words() + codes.packing.pixel_words());
        let widest = self.codes.iter().map(|codes| codes.packing.words() * codes.packing.pack).max().unwrap_or(0);
        tensors.chain([widest, widest * MOST_DIGITS as usize]).map(Buffer::new).collect()
    }

    fn write(&self, tensor: Tensor, words: &mut [u32], lane: usize, frame: &[i32]) {
        self.codes[tensor].write(words, lane, frame);
    }

    fn read(&self, tensor: Tensor, words: &[u32], lane: usize, frame: &mut [i32]) {
        self.codes[tensor].read(words, lane, frame);
    }

    fn run(&self, buffers: &mut [Buffer], frames: usize, visit: &mut dyn FnMut(Tensor, &[u32])) {
        let (tensors, [stacked, wide]) = buffers.split_last_chunk_mut().expect("there are two spare buffers");
        for ((tensor, node), stage) in self.model.graph.layers().zip(&self.stages) {
            let (from, to) = (self.codes[node.inputs[0]], self.codes[tensor]);
            let words = from.packing.words();
            if let Some(fill) = fill(&node.op) {
                tensors[node.inputs[0]][words..].fill(from.word(fill));
            }
            let (earlier, later) = tensors.split_at_mut(tensor.index());
            let (mut input, output) = (&*earlier[node.inputs[0]], &mut *later[0]);
            match stage {
                FixedKernel::Sums(sums) => {
                    if let [_, second] = node.inputs[..] {
                        stacked[..words].copy_from_slice(&input[..words]);
                        stacked[words..2 * words].copy_from_slice(&earlier[second][..words]);
                        input = stacked;
                    }
                    let Sums { integers, product, digits, digit_bits, corrections, narrow } = &**sums;
                    if let Some(narrow) = narrow {
                        integers.product(product, &digits[0], input, narrow, output);
                    } else if let Some(how) = node.op.requantise() {
                        let size = to.packing.words() * to.packing.pack;
                        let sums = &mut wide[..size * digits.len()];
                        for (weights, sums) in digits.iter().zip(sums.chunks_mut(size)) {
                            integers.sums(product, weights, input, sums);
                        }
                        integers.requantise(how, corrections, (sums, *digit_bits), (to.packing, to.base), output);
                    }
                }
                FixedKernel::MaxPool(integers, links) => integers.max_pool(links, from.packing.pitch(), input, output),
                FixedKernel::Tiled(tiles, model) => self.run_plainly(tensor, tensors, frames, |inputs| {
                    let tile = Fixed::arranged(model, self.level, false);
                    let run =
                        |codes: Vec<i32>| tile.output_frames(codes.len() / tiles.input.elements(), copier(&codes));
                    tiles.run(inputs[0], fill(&node.op).unwrap_or(model.formats[0].low), run)
                }),
                FixedKernel::Reference => {
                    self.run_plainly(tensor, tensors, frames, |inputs| self.model.evaluate(node, inputs));
                }
            }
            visit(tensor, &tensors[tensor]);
        }
    }
}
