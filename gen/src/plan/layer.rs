//! Turns one node of the fixed-point model into blocks that keep a given rate.

use super::array::ArraySearch;
use super::chain::Chain;
use super::price::{MultiplierUse, Offer, Prices, cheapest, gcd, part_sizes};
use hw::blocks::{
    Axis, Block, Channelwise, Codes, Conv, ConvShape, Correction, Elementwise, GlobalPool, Reduction, Reorder,
    Requantiser, Rescale, Stream, digits_for, dot_range,
};
use hw::circuit::Range;
use sw::fixed::{Format, Model, Op, Rounding};
use sw::graph::{Node, Shape};
use sw::ops::{FixedConv, FixedMaxPool, Layout, SumPool};
use sw::window::Window;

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

/// A node, with what is worth working out only once.
pub struct Task<'a> {
    pub node: &'a Node<Op>,
    pub input: Shape,
    pub requantiser: Option<Requantiser>,
    /// Holds zero and every weight.
    weights: Range,
    /// The range of the node's sums before they are requantised.
    pub sums: Range,
}

/// A layer's blocks.
pub struct Built {
    pub inputs: Vec<Vec<Block>>,
    pub blocks: Vec<Block>,
    pub output: Stream,
    /// Those of the first block.
    pub multipliers: MultiplierUse,
    pub rescaling_multipliers: usize,
}

impl Built {
    pub fn multiplier_count(&self) -> usize {
        self.multipliers.count + self.rescaling_multipliers
    }

    /// Puts so many of the first block's multipliers in DSP blocks: a whole number of lots.
    pub fn set_dsp_blocks(&mut self, count: usize) {
        match &mut self.blocks[0] {
            Block::Conv(conv) => conv.array.dsp_rows = count / conv.array.columns,
            Block::Channelwise(Channelwise { reduction: Reduction::Weighted { in_dsp, .. }, .. }) => *in_dsp = count,
            _ => {}
        }
    }
}

impl<'a> Task<'a> {
    pub fn new(model: &'a Model, index: usize) -> Self {
        let node = &model.graph.nodes[index];
        let requantiser = node.op.requantise().map(|requantise| {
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
                table: requantise.table.as_ref().map(|table| table.iter().map(|&code| code.into()).collect()),
                output: range(model.formats[index + 1]),
            }
            .simplified()
        });
        let inputs = || node.inputs.iter().map(|&tensor| range(model.formats[tensor]));
        let (weights, input) = (node.op.weights(), range(model.formats[node.inputs[0]]));
        let sums = match &node.op {
            Op::Conv(_) | Op::Dense(_) => weights
                .chunks(weights.len() / node.shape.channels)
                .map(|filter| dot_range(filter.iter().map(|&weight| weight.into()), input))
                .fold(Range::BIT, Range::union),
            Op::SumPool(SumPool { window, .. }) => dot_range([window.taps() as i64], input),
            _ => Range::new(inputs().map(|it| it.low).sum(), inputs().map(|it| it.high).sum()),
        };
        let weights = Range::spanning(weights.iter().map(|&weight| weight.into()).chain([0]));
        Self { node, input: model.graph.shape(node.inputs[0]), requantiser, weights, sums }
    }

    /// The cheapest blocks that take at most `cycles` for a frame, if any are that fast.
    pub fn build(&self, inputs: &[Stream], cycles: usize, prices: Prices) -> Option<Built> {
        let mut chains: Vec<_> = inputs.iter().map(|&stream| Chain::new(stream, cycles)).collect();
        let site = Site { task: self, cycles, prices };
        let mut rescaling_multipliers = 0;
        let (block, multipliers) = match &self.node.op {
            Op::Conv(FixedConv { window, groups, fill, .. })
                if *groups > 1 && [self.input.channels, self.node.shape.channels] == [*groups; 2] =>
            {
                let weights = self.node.op.weights().to_vec();
                site.channelwise(&mut chains[0], *window, *fill, Reduction::Weighted { weights, in_dsp: 0 })?
            }
            Op::Conv(FixedConv { window, groups, fill, .. }) => {
                site.conv(&mut chains[0], site.axes(*window), *groups, *fill)?
            }
            Op::Dense(_) => {
                chains[0].reshape(self.input.elements())?;
                site.conv(&mut chains[0], [Axis::POINT; 2], 1, inputs[0].range.low as i32)?
            }
            Op::MaxPool(FixedMaxPool { window, fill }) => site.pool(&mut chains[0], *window, *fill, Reduction::Max)?,
            Op::SumPool(SumPool { window, fill, .. }) => site.pool(&mut chains[0], *window, *fill, Reduction::Sum)?,
            Op::Sum(_) => {
                let (block, count) = site.elementwise(&mut chains)?;
                rescaling_multipliers = count;
                (block, MultiplierUse::default())
            }
            Op::Resize(_) => return None,
            Op::Layout(layout) => (site.layout(&mut chains, layout)?, MultiplierUse::default()),
        };
        if chains.len() > 1 {
            chains.iter_mut().for_each(|chain| chain.push(Block::Fifo { depth: 0 }));
        }
        let mut after =
            [Chain::new(block.output(&chains.iter().map(|chain| chain.stream).collect::<Vec<_>>()), cycles)];
        let plain_sums = matches!(
            block,
            Block::Conv(Conv { requantiser: None, .. })
                | Block::Channelwise(Channelwise { requantiser: None, .. })
                | Block::GlobalPool(_)
        );
        if plain_sums && self.requantiser.is_some() {
            let (block, count) = site.elementwise(&mut after)?;
            rescaling_multipliers = count;
            after[0].push(block);
        }
        let [Chain { mut blocks, stream: output, .. }] = after;
        blocks.insert(0, block);
        let inputs = chains.into_iter().map(|chain| chain.blocks).collect();
        Some(Built { inputs, blocks, output, multipliers, rescaling_multipliers })
    }
}

/// A task under a deadline and prices.
struct Site<'a> {
    task: &'a Task<'a>,
    cycles: usize,
    prices: Prices,
}

impl Site<'_> {
    fn axes(&self, window: Window) -> [Axis; 2] {
        let (input, output) = (self.task.input, self.task.node.shape);
        [(window.rows, input.height, output.height), (window.columns, input.width, output.width)].map(
            |(axis, input, outputs)| Axis {
                input,
                outputs,
                taps: axis.size,
                stride: axis.stride,
                dilation: axis.dilation,
                padding: axis.padding[0],
            },
        )
    }

    /// The requantiser, if it needs no multiplier.
    fn shifting_requantiser(&self) -> Option<Requantiser> {
        self.task.requantiser.clone().filter(|requantiser| requantiser.left_shift() == Some(0))
    }

    fn conv(
        &self,
        chain: &mut Chain,
        [rows, columns]: [Axis; 2],
        groups: usize,
        fill: i32,
    ) -> Option<(Block, MultiplierUse)> {
        let (task, input) = (self.task, chain.stream);
        let shape = ConvShape { rows, columns, channels: input.channels, filters: task.node.shape.channels, groups };
        let sum_bits = task.sums.bits() as usize;
        let search =
            ArraySearch { shape, input, weights: task.weights, sum_bits, cycles: self.cycles, prices: self.prices };
        let Offer { choice: array, multipliers, .. } = search.best()?;
        chain.set_lanes(array.lanes);
        let requantiser = self.shifting_requantiser().filter(|requantiser| !requantiser.by_pixel);
        let weights = task.node.op.weights().to_vec();
        Some((
            Block::Conv(Conv { shape, weights, fill: fill.into(), array, requantiser, buffer: 0, queue: 0 }),
            multipliers,
        ))
    }

    fn pool(
        &self,
        chain: &mut Chain,
        window: Window,
        fill: i32,
        reduction: Reduction,
    ) -> Option<(Block, MultiplierUse)> {
        let whole = |axis: Axis| {
            (axis.outputs, axis.taps, axis.padding) == (1, axis.input, 0) && (axis.dilation == 1 || axis.taps == 1)
        };
        if !self.axes(window).into_iter().all(whole) {
            return self.channelwise(chain, window, fill, reduction);
        }
        Some((
            Block::GlobalPool(GlobalPool { maximum: reduction == Reduction::Max, queue: 0 }),
            MultiplierUse::default(),
        ))
    }

    fn channelwise(
        &self,
        chain: &mut Chain,
        window: Window,
        fill: i32,
        reduction: Reduction,
    ) -> Option<(Block, MultiplierUse)> {
        let (task, input, prices, taps) = (self.task, chain.stream, self.prices, window.taps());
        let (bits, sum_bits) = (input.range.bits() as usize, task.sums.bits() as usize);
        let weighted = matches!(reduction, Reduction::Weighted { .. });
        let offer = |lanes: usize| {
            let words = input.channels.div_ceil(lanes);
            let most_steps = self.cycles / (task.node.shape.pixels() * words);
            let fast_enough = |&ports: &usize| taps.div_ceil(ports) <= most_steps;
            let ports = part_sizes(taps)
                .filter(|&ports| reduction != Reduction::Sum || taps.is_multiple_of(ports))
                .find(fast_enough)?;
            let (steps, count) = (taps.div_ceil(ports), if weighted { lanes * ports } else { 0 });
            let dsp_wanted = words * steps > 1 && task.weights.high - task.weights.low >= 4;
            let multipliers =
                prices.multiplier_use(count, [input.range, task.weights], digits_for(task.weights), dsp_wanted);
            let buffer = (window.rows.span() * task.input.width + 4) * words;
            let lane = (ports * 2 * bits + 2 * sum_bits) as f64 + if task.requantiser.is_some() { 60.0 } else { 0.0 };
            let cells = ports as f64 * prices.port(buffer, lanes * bits, steps)
                + lanes as f64 * lane
                + prices.gearbox(input.lanes, lanes, bits);
            Some(Offer::new((lanes, ports), multipliers, cells, prices))
        };
        let lanes = part_sizes(input.channels).chain([input.lanes]).filter(|&lanes| chain.keeps_up(lanes));
        let Offer { choice: (lanes, ports), multipliers, .. } = cheapest(lanes.filter_map(offer))?;
        chain.set_lanes(lanes);
        let ([rows, columns], requantiser) = (self.axes(window), self.shifting_requantiser());
        let block =
            Channelwise { rows, columns, fill: fill.into(), reduction, ports, requantiser, buffer: 0, queue: 0 };
        Some((Block::Channelwise(block), multipliers))
    }

    /// The block, and the multipliers that it counts as.
    fn elementwise(&self, chains: &mut [Chain]) -> Option<(Block, usize)> {
        let (requantiser, input, prices) = (self.task.requantiser.clone()?, chains[0].stream, self.prices);
        let (sum_bits, digits) = (self.task.sums.bits() as usize, digits_for(requantiser.multipliers()));
        let multiplies = requantiser.left_shift().is_none();
        let offer = |(lanes, serial): (usize, bool)| {
            let cycles = Stream { lanes, ..input }.beats() * if serial { digits as usize } else { 1 };
            let count = if multiplies && !serial { lanes } else { 0 };
            let multipliers = prices.multiplier_use(count, [self.task.sums, requantiser.multipliers()], digits, false);
            let gearboxes: f64 = chains.iter().map(|it| prices.gearbox(it.stream.lanes, lanes, sum_bits)).sum();
            let cells = (lanes * (100 + sum_bits * if serial { 6 } else { 2 })) as f64 + gearboxes;
            (cycles <= self.cycles).then(|| Offer::new((lanes, serial), multipliers, cells, prices))
        };
        let options =
            part_sizes(input.channels).chain([input.lanes]).flat_map(|lanes| [(lanes, false), (lanes, multiplies)]);
        let Offer { choice: (lanes, serial), multipliers, .. } = cheapest(options.filter_map(offer))?;
        chains.iter_mut().for_each(|chain| chain.set_lanes(lanes));
        // Where paths join, each has a FIFO anyway.
        if let (true, [chain]) = (serial, chains) {
            chain.before_slow_block(false);
        }
        Some((Block::Elementwise(Elementwise { requantiser, serial, queue: 0 }), multipliers.count))
    }

    fn layout(&self, chains: &mut [Chain], layout: &Layout) -> Option<Block> {
        let output = self.task.node.shape;
        match layout {
            Layout::Concat if chains.len() > 1 => {
                let common = chains.iter().fold(0, |common, chain| gcd(common, chain.stream.channels));
                let lanes = Chain::new(Stream { channels: output.channels, ..chains[0].stream }, self.cycles)
                    .fewest_lanes(common)?;
                chains.iter_mut().for_each(|chain| chain.set_lanes(lanes));
                Some(Block::Concat)
            }
            Layout::Concat | Layout::Reshape => {
                chains[0].reshape(output.channels)?;
                Some(Block::Reshape { channels: output.channels })
            }
            Layout::Reorder { sources } => {
                chains[0].set_lanes(chains[0].fewest_lanes(1).filter(|_| sources.len() <= self.cycles)?);
                Some(Block::Reorder(Reorder {
                    sources: sources.clone(),
                    channels: output.channels,
                    buffer: 0,
                    queue: 0,
                }))
            }
        }
    }
}
