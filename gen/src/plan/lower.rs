//! The blocks that can compute each operator of the fixed-point model. Their sizes are left for the planner to choose.

use super::room::{Room, widest_sums};
use hw::blocks::{
    Append, ArgMax, Array, Axis, Block, CellKind, Channelwise, Codes, Concat, Conv, ConvShape, Correction, Elementwise,
    Factor, Gather, GlobalPool, Interpolate, Multiply, Recurrent, Reduction, Reorder, Requantiser, Rescale, Reshape,
    Resize, Softmax, Stream, Tiled, Transform, WindowRoom, dot_range, wants_dsp,
};
use hw::circuit::Range;
use sw::fixed::{Format, Model, Op, Requantise, Rounding};
use sw::graph::{Node, Shape, Tensor};
use sw::ops::{Cell, FixedConv, FixedInterpolate, FixedPrelu, FixedRecurrent, FixedSoftmax, Layout};

/// A node of the model, with all that does not depend on its rate.
pub struct Lowered<'a> {
    pub node: &'a Node<Op>,
    pub input: Shape,
    /// What the layer is called in reports.
    pub kind: &'static str,
    /// The planner takes the cheapest.
    pub ways: Vec<Way>,
    /// Holds zero and every weight.
    pub weights: Range,
    /// Holds the node's sums before they are requantised.
    pub sums: Range,
    /// The signed digits of its weights, or of the ones that an average pool adds.
    pub digits: usize,
    /// The width of a sum times its multiplier.
    pub product_bits: u32,
    /// The cycles that a frame takes in a block that also waits for its own results, at its smallest; or zero.
    pub waiting_cycles: usize,
}

/// One way to build a layer.
pub struct Way {
    /// Lays the one input out for `block`.
    pub before: Vec<Block>,
    pub block: Block,
    /// What `block` leaves to do, such as requantising.
    pub after: Vec<Block>,
    /// For a tiled convolution: the ranges of the weights and of the sums in `block`, which are not the layer's.
    pub tiled: Option<[Range; 2]>,
    /// Whether it has no multipliers, and its weights are wiring.
    pub wired: bool,
}

impl From<Block> for Way {
    fn from(block: Block) -> Self {
        Self { before: Vec::new(), block, after: Vec::new(), tiled: None, wired: false }
    }
}

impl Way {
    /// This way, and if it is a convolution of codes in `input`, those that tile it.
    fn with_tilings(self, input: Range) -> Vec<Self> {
        let Block::Conv(conv) = &self.block else { return vec![self] };
        // Weights of one or two bits need hardly any multiplier, and tiling would widen them.
        if !wants_dsp(conv.weight_range()) {
            return vec![self];
        }
        let by_pixel =
            self.after.iter().any(|block| matches!(block, Block::Elementwise(it) if it.requantiser.by_pixel));
        let way = |Tiled { before, conv, mut after, sums }| {
            // Codes take less memory than sums, so they are made before the tiles are put back into rows.
            let place = after.len() - usize::from(!by_pixel);
            after.splice(place..place, self.after.iter().cloned());
            Self { before, tiled: Some([conv.weight_range(), sums]), block: conv.into(), after, wired: false }
        };
        let tiled: Vec<_> = conv.tilings(input).into_iter().map(way).collect();
        std::iter::once(self).chain(tiled).collect()
    }
}

impl<'a> Lowered<'a> {
    pub fn new(model: &'a Model, tensor: Tensor, room: Option<&Room>) -> Self {
        let node = &model.graph[tensor];
        let (input, output) = (model.graph.shape(node.inputs[0]), node.shape);
        let ranges: Vec<_> = node.inputs.iter().map(|&tensor| range(model.formats[tensor])).collect();
        let requantiser = node.op.requantise().map(|it| requantiser(it, range(model.formats[tensor])));
        let requantiser = requantiser.map(|own| room.iter().fold(own, |own, room| room.requantiser(own)));
        let parts =
            Parts { room: room.map(|room| room.window), ..Parts::new(node, input, ranges[0], requantiser.clone()) };
        let parts = parts.with_history(model.graph.continuous);
        let plain = |block: Block| vec![Way::from(block)];
        let streams = Vec::from_iter(node.inputs.iter().zip(&ranges).map(|(&tensor, &range)| {
            let shape = model.graph.shape(tensor);
            Stream { pixels: shape.pixels(), channels: shape.channels, lanes: 1, range }
        }));
        let (mut sums, mut waiting_cycles) = (sums(node, &ranges), 0);
        // For a block that gives its plain sums.
        let mut rescaled = |block: Block| {
            sums = block.output(&streams).range;
            vec![Way { after: Vec::from_iter(parts.rescaler()), ..block.into() }]
        };

        let (kind, mut ways) = match &node.op {
            Op::Conv(FixedConv { groups, .. }) if *groups > 1 && [input.channels, output.channels] == [*groups; 2] => {
                let weights = node.op.weights().to_vec();
                ("depthwise conv", vec![parts.channelwise(Reduction::Weighted { weights, in_dsp: 0 })])
            }
            // A tile would hold a sample's output back until later samples have come.
            Op::Conv(FixedConv { groups, .. }) if model.graph.continuous => {
                ("conv", vec![parts.conv(input.channels, *groups)])
            }
            Op::Conv(FixedConv { groups, .. }) => ("conv", parts.conv(input.channels, *groups).with_tilings(ranges[0])),
            Op::Dense(_) => {
                let before =
                    Vec::from_iter((input.pixels() > 1).then(|| Reshape { channels: input.elements() }.into()));
                ("dense", vec![Way { before, ..parts.conv(input.elements(), 1) }])
            }
            Op::MaxPool(pool) => {
                (if pool.window.taps() == 1 { "pad" } else { "max-pool" }, vec![parts.pool(Reduction::Max)])
            }
            Op::SumPool(_) => ("average pool", vec![parts.pool(Reduction::Sum)]),
            Op::Sum(_) => {
                (if ranges.len() == 1 { "rescale" } else { "add" }, parts.rescaler().map_or(Vec::new(), plain))
            }
            Op::Layout(Layout::Concat) if ranges.len() > 1 => ("concat", plain(Concat.into())),
            &Op::Layout(Layout::Append { turns }) if ranges.len() > 1 => ("append", plain(Append { turns }.into())),
            Op::Layout(Layout::Concat | Layout::Append { .. } | Layout::Reshape) => {
                ("reshape", plain(Reshape { channels: output.channels }.into()))
            }
            Op::Layout(Layout::Reorder { sources }) => {
                let block = Reorder { sources: sources.clone(), channels: output.channels, buffer: 0, queue: 0 };
                ("reorder", plain(block.into()))
            }
            &Op::Resize(sw::ops::Resize { rows, columns }) => {
                ("upsampling", plain(Resize { rows, columns, width: input.width, buffer: 0, queue: 0 }.into()))
            }
            Op::Layout(Layout::Gather(gather)) => {
                let sw::ops::Gather { rows, columns, channels } = gather.clone();
                ("gather", plain(Gather { rows, columns, channels, lanes: 1, buffer: 0, queue: 0 }.into()))
            }
            Op::Product(product) => {
                let [zero, other] = product.zeros.map(i64::from);
                (
                    "multiply",
                    rescaled(Multiply { zero, factor: Factor::Input { zero: other }, in_dsp: 0, queue: 0 }.into()),
                )
            }
            Op::Prelu(FixedPrelu { zero, slopes, one, .. }) => {
                let factor = Factor::BySign { slopes: widened(slopes), one: (*one).into() };
                ("PReLU", rescaled(Multiply { zero: (*zero).into(), factor, in_dsp: 0, queue: 0 }.into()))
            }
            Op::Interpolate(op) => {
                let (FixedInterpolate { down, firsts, weights, bits, .. }, width) = (op.clone(), input.width);
                let block = Interpolate { down, width, firsts, weights, bits, in_dsp: 0, buffer: 0, queue: 0 };
                ("interpolation", rescaled(block.into()))
            }
            &Op::Softmax(FixedSoftmax { ref powers, shift, bits, .. }) => {
                ("softmax", rescaled(Softmax { powers: widened(powers), shift, bits, queue: 0 }.into()))
            }
            Op::ArgMax(op) => ("arg-max", rescaled(ArgMax { last: op.last, queue: 0 }.into())),
            Op::Recurrent(op) => {
                let block = Block::from(recurrent(op, model.graph.continuous));
                waiting_cycles = input.pixels() * block.pace(&streams).cycles_per_job;
                (if op.cell == Cell::Lstm { "LSTM cells" } else { "GRU cells" }, rescaled(block))
            }
        };
        let loaded = room.map(|room| room.window.weights).filter(|_| !node.op.weights().is_empty());
        let sums = loaded.map_or(sums, |weights| widest_sums(node, &ranges, weights));
        let weights = loaded.unwrap_or_else(|| weight_range(node.op.weights()));
        let product_bits = sums.bits() + requantiser.map_or(0, |it| it.multipliers().bits());
        ways.extend(ways.first().map_or(Vec::new(), |way| super::wiring::ways(way, input.channels, sums)));
        let digits = match &node.op {
            Op::SumPool(pool) => pool.window.taps() * input.channels,
            op => hw::blocks::digit_count(op.weights()),
        };
        Self { node, input, kind, ways, weights, sums, digits, product_bits, waiting_cycles }
    }

    /// What the layer computes, and how `blocks` do it.
    pub fn describe(&self, blocks: &[Block]) -> String {
        let size =
            self.node.op.window().map_or(String::new(), |(it, _)| format!("{}x{} ", it.rows.size, it.columns.size));
        let how: String =
            blocks.iter().filter_map(|block| block.method()).map(|method| format!("; {method}")).collect();
        format!("{size}{}, {} to {}{how}", self.kind, self.input, self.node.shape)
    }
}

fn weight_range(weights: &[i16]) -> Range {
    Range::spanning(weights.iter().map(|&weight| weight.into()).chain([0]))
}

/// The range of a node's sums, for inputs in these ranges.
fn sums(node: &Node<Op>, inputs: &[Range]) -> Range {
    match (&node.op, node.op.weights()) {
        (Op::SumPool(pool), _) => dot_range([pool.window.taps() as i64], inputs[0]),
        (_, []) => Range::new(inputs.iter().map(|it| it.low).sum(), inputs.iter().map(|it| it.high).sum()),
        (_, weights) => weights
            .chunks(weights.len() / node.shape.channels)
            .map(|filter| dot_range(filter.iter().map(|&weight| weight.into()), inputs[0]))
            .fold(Range::BIT, Range::union),
    }
}

/// What the blocks of several operators are made from.
struct Parts<'a> {
    node: &'a Node<Op>,
    rows: Axis,
    columns: Axis,
    fill: i64,
    requantiser: Option<Requantiser>,
    room: Option<WindowRoom>,
}

impl<'a> Parts<'a> {
    fn new(node: &'a Node<Op>, input: Shape, codes: Range, requantiser: Option<Requantiser>) -> Self {
        let Some((window, fill)) = node.op.window() else {
            return Self { node, rows: Axis::POINT, columns: Axis::POINT, fill: codes.low, requantiser, room: None };
        };
        let axis = |sw::window::Axis { size, stride, dilation, padding }, input, outputs| Axis {
            input,
            outputs,
            taps: size,
            stride,
            dilation,
            padding: padding[0],
            continuous: false,
        };
        let rows = axis(window.rows, input.height, node.shape.height);
        Self {
            node,
            rows,
            columns: axis(window.columns, input.width, node.shape.width),
            fill: fill.into(),
            requantiser,
            room: None,
        }
    }

    /// On a continuous signal, the padding before the rows holds those of earlier frames.
    fn with_history(self, is_continuous: bool) -> Self {
        Self { rows: Axis { continuous: is_continuous && self.rows.padding > 0, ..self.rows }, ..self }
    }

    fn rescaler(&self) -> Option<Block> {
        self.requantiser.clone().map(|requantiser| Elementwise { requantiser, serial: false, queue: 0 }.into())
    }

    /// `block` takes the requantiser if that only shifts, and `suits` it. Otherwise a rescaler follows.
    fn requantised(&self, suits: fn(&Requantiser) -> bool, block: impl FnOnce(Option<Requantiser>) -> Block) -> Way {
        let own = self.requantiser.clone().filter(|it| it.left_shift() == Some(0) && suits(it));
        Way { after: Vec::from_iter(self.rescaler().filter(|_| own.is_none())), ..block(own).into() }
    }

    fn conv(&self, channels: usize, groups: usize) -> Way {
        let Self { node, rows, columns, fill, room, .. } = *self;
        let shape = ConvShape { rows, columns, channels, filters: node.shape.channels, groups, stacked: false };
        let (weights, transform, array) = (node.op.weights().to_vec(), Transform::Direct, Array::SMALLEST);
        self.requantised(
            |it| !it.by_pixel,
            |requantiser| {
                Conv { shape, weights, fill, transform, array, requantiser, room, buffer: 0, queue: 0 }.trimmed().into()
            },
        )
    }

    fn channelwise(&self, reduction: Reduction) -> Way {
        let Self { rows, columns, fill, room, .. } = *self;
        self.requantised(
            |_| true,
            |requantiser| {
                Channelwise { rows, columns, fill, reduction, ports: 1, requantiser, room, buffer: 0, queue: 0 }.into()
            },
        )
    }

    fn pool(&self, reduction: Reduction) -> Way {
        let whole = |axis: Axis| (axis.outputs, axis.taps, axis.span(), axis.padding) == (1, axis.input, axis.input, 0);
        if !whole(self.rows) || !whole(self.columns) {
            return self.channelwise(reduction);
        }
        self.requantised(|_| false, |_| GlobalPool { maximum: reduction == Reduction::Max, queue: 0 }.into())
    }
}

fn widened<T: Copy + Into<i64>>(numbers: &[T]) -> Vec<i64> {
    numbers.iter().map(|&number| number.into()).collect()
}

fn recurrent(op: &FixedRecurrent, continuous: bool) -> Recurrent {
    Recurrent {
        kind: match op.cell {
            Cell::Lstm => CellKind::Lstm,
            Cell::Gru => CellKind::Gru,
            Cell::GruResetAfter => CellKind::GruResetAfter,
        },
        units: op.biases.len() / op.cell.gates(),
        weights: op.weights.clone(),
        biases: op.biases.clone(),
        sum_shift: op.sum_shift,
        zero: op.zero.into(),
        input_shift: op.input_shift,
        fraction: op.fraction,
        gate_table: widened(&op.gates.table),
        gate_shift: op.gates.shift,
        memory_table: widened(&op.memories.table),
        memory_shift: op.memories.shift,
        limit: op.limit.into(),
        gives_memory: op.gives_memory,
        continuous,
        lanes: 1,
        in_dsp: 0,
        queue: 0,
    }
}

pub fn requantiser(requantise: &Requantise, output: Range) -> Requantiser {
    let rescale = |it: &sw::fixed::Rescale| Rescale {
        multiplier: it.multiplier.into(),
        offset: it.offset,
        shift: it.shift,
        edge: it.edge,
    };
    Requantiser {
        rescales: requantise.rescales.iter().map(rescale).collect(),
        by_pixel: requantise.by_pixel,
        correction: requantise.correction.and_then(correction),
        saturation: Range::new(requantise.low.into(), requantise.high.into()),
        table: requantise.table.as_deref().map(widened),
        output,
        room: None,
    }
    .simplified()
}

pub fn range(format: Format) -> Range {
    Range::new(format.low.into(), format.high.into())
}

fn correction(sw::fixed::Correction { rounding, zero_point }: sw::fixed::Correction) -> Option<Correction> {
    let zero = i64::from(zero_point);
    let [even, odd] = if zero % 2 == 0 { [Codes::Even, Codes::Odd] } else { [Codes::Odd, Codes::Even] };
    let codes = match rounding {
        Rounding::HalfEven => odd,
        Rounding::HalfAwayFromZero => Codes::Below(zero + 1),
        Rounding::HalfTowardZero => Codes::From(zero + 1),
        Rounding::Floor => return None,
        Rounding::Ceiling => Codes::All,
        Rounding::AwayFromZero => Codes::From(zero),
        Rounding::TowardZero => Codes::Below(zero),
        Rounding::ToOdd => even,
    };
    Some(Correction { on_edge: rounding.is_nearest(), codes })
}
