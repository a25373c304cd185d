//! Gives a design's ports the widths and the framing that were asked for.

use super::chain::Chain;
use super::lower::range;
use super::{Error, Request};
use hw::blocks::sizes::{divisors, gcd};
use hw::blocks::{Block, Fifo, Reshape, Stream};
use hw::circuit::Range;
use hw::design::{Bus, Design, Family, Intake, WeightPort, port_name};
use std::collections::BTreeMap;
use sw::fixed::Model;
use sw::graph::{Shape, Tensor};

/// The widest stream of Xilinx's AXI DMA, which takes only powers of two.
const WIDEST_DMA_BITS: usize = 1024;
/// The beats that a source sends while one passes the registers before its FIFO, and room to spare.
const SPARE_BEATS: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct Ports {
    /// The bits of `tdata`, by port name.
    pub widths: BTreeMap<String, usize>,
    /// Whether images travel as AXI4-Stream video.
    pub video: bool,
    /// For a video source that cannot wait: the most pixels by which it runs ahead of the request's frame rate.
    pub backlog: Option<usize>,
}

/// Whether a tensor is a picture, and not a list or a sequence.
pub fn is_image(shape: Shape) -> bool {
    shape.width > 1
}

/// What is settled about one port before its lanes are.
#[derive(Clone)]
struct Wish {
    /// On one lane.
    bus: Bus,
    channels: usize,
    lanes: Option<usize>,
    for_dma: bool,
}

#[derive(Clone)]
pub struct Wishes {
    inputs: Vec<Wish>,
    outputs: Vec<Wish>,
    backlog: Option<usize>,
    weights: Option<WeightPort>,
}

impl Wish {
    fn new(name: String, shape: Shape, range: Range, request: &Request) -> Result<Self, Error> {
        let lines = (request.ports.video && is_image(shape)).then_some(shape.height);
        let for_dma = lines.is_none() && request.target.is_some_and(|target| target.family == Family::Xilinx7);
        let width = request.ports.widths.get(&name).copied();
        let has_keep = lines.is_none() && (for_dma || width.is_some());
        // A code of three bytes takes a fourth, where the width calls for that.
        let is_widened = range.bits().div_ceil(8) == 3 && width.map_or(for_dma, |bits| !bits.is_multiple_of(24));
        let range = if is_widened { Range::of_width(32, range.signed()) } else { range };
        let bus = Bus { elements: shape.elements(), lanes: 1, range, lines, has_keep };
        let (pitch, line) = (bus.bits(), bus.packet_beats());
        let rule = match width {
            Some(bits) if !bits.is_multiple_of(pitch) => {
                format!("{bits} bits hold no whole number of {pitch}-bit codes")
            }
            Some(bits) if lines.is_some() && !line.is_multiple_of(bits / pitch) => {
                format!("a line of {line} codes fills no whole number of beats of {} codes", bits / pitch)
            }
            _ => return Ok(Self { bus, channels: shape.channels, lanes: width.map(|bits| bits / pitch), for_dma }),
        };
        Err(Error::Port { port: name, rule })
    }

    fn most_lanes(&self) -> usize {
        self.lanes.unwrap_or(if self.for_dma { WIDEST_DMA_BITS / self.bus.bits() } else { self.bus.elements })
    }

    /// The port for a stream of so many lanes. Video has whole pixels in a beat.
    fn bus(&self, lanes: usize) -> Bus {
        let lanes = match self.bus.lines {
            _ if self.lanes.is_some() => self.most_lanes(),
            Some(_) => {
                let pixels = divisors(self.bus.packet_beats() / self.channels);
                pixels.map(|pixels| pixels * self.channels).find(|&it| it >= lanes).unwrap_or(self.bus.packet_beats())
            }
            None if self.for_dma => lanes.next_power_of_two().min(self.most_lanes()),
            None => lanes,
        };
        Bus { lanes, ..self.bus }
    }
}

/// Changes the lanes of a stream whose elements have no gaps between them.
fn regroup(chain: &mut Chain, lanes: usize) {
    let (from, elements) = (chain.stream.lanes, chain.stream.elements());
    if from != lanes {
        let both = from / gcd(from, lanes) * lanes;
        chain.push(Reshape { channels: if elements.is_multiple_of(both) { both } else { elements } }.into());
        chain.set_lanes(lanes);
    }
}

impl Wishes {
    pub fn new(model: &Model, request: &Request) -> Result<Self, Error> {
        let graph = &model.graph;
        let (inputs, outputs) = (Vec::from_iter(graph.input_tensors()), Vec::from_iter(graph.output_tensors()));
        let names = |side, count| (0..count).map(move |port| port_name(side, port, count));
        let known = Vec::from_iter(names('s', inputs.len()).chain(names('m', outputs.len())));
        if let Some(port) = request.ports.widths.keys().find(|port| !known.contains(port)) {
            let rule = format!("the design has no such port, only {}", known.join(", "));
            return Err(Error::Port { port: port.clone(), rule });
        }
        let wish = |(name, &tensor): (String, &Tensor)| match graph.shape(tensor) {
            shape if request.output_class && name.starts_with('m') => {
                Wish::new(name, Shape::flat(1), Range::below(shape.elements().max(2)), request)
            }
            shape => Wish::new(name, shape, range(model.formats[tensor]), request),
        };
        let mut all = known.into_iter().zip(inputs.iter().chain(&outputs)).map(wish).collect::<Result<Vec<_>, _>>()?;
        let weights = request.loadable.as_ref().map(|it| WeightPort { lanes: it.lanes, signature: 0 });
        Ok(Self { outputs: all.split_off(inputs.len()), inputs: all, weights, backlog: request.ports.backlog })
    }

    /// The beats of the slowest port, at its widest.
    pub fn least_period(&self) -> usize {
        self.inputs.iter().chain(&self.outputs).map(|it| it.bus.elements.div_ceil(it.most_lanes())).fold(1, usize::max)
    }

    /// Puts the ports around a design whose layers are chosen.
    pub fn attach(&self, design: &mut Design) {
        let cycles = design.cycles_per_frame().max(self.least_period());
        let intake = |(wish, &stream): (&Wish, &Stream)| {
            let bus = Bus { has_keep: false, ..wish.bus(stream.lanes) };
            let mut chain = Chain::new(bus.stream(), cycles);
            if bus.lines.and(self.backlog).is_some() {
                chain.push(Fifo { depth: 0 }.into());
            }
            regroup(&mut chain, stream.lanes);
            chain.push(Reshape { channels: stream.channels }.into());
            (bus != Bus::of(stream)).then_some(Intake { bus, blocks: chain.blocks })
        };
        design.interface.inputs = self.inputs.iter().zip(&design.inputs).map(intake).collect();
        for (wish, output) in self.outputs.iter().zip(&mut design.outputs) {
            let bus = wish.bus(output.stream.lanes);
            let mut chain = Chain::new(output.stream, cycles);
            chain.follow(&output.blocks);
            regroup(&mut chain, bus.stream().lanes);
            design.interface.outputs.push(Some(bus).filter(|&bus| bus != Bus::of(output.stream)));
            output.blocks.extend(chain.blocks);
            output.stream = chain.stream;
        }
        design.interface.weights = self.weights;
    }

    /// Sizes all of a design's buffers, with room at the inputs for any backlog.
    pub fn size_buffers(&self, design: &mut Design) {
        design.size_buffers();
        for (wish, intake) in self.inputs.iter().zip(&mut design.interface.inputs) {
            if let Some((Intake { bus, blocks }, pixels)) = intake.as_mut().zip(self.backlog)
                && let (Some(_), Block::Fifo(fifo)) = (bus.lines, &mut blocks[0])
            {
                fifo.depth += (pixels * wish.channels).div_ceil(bus.lanes) + SPARE_BEATS;
            }
        }
    }
}
