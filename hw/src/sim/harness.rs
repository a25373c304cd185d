//! Puts stream sources and probes around a design, and compiles the whole.

use super::machine::{Probe, Program};
use super::netlist::{Kind, Netlist, NodeValue, Placed};
use super::{Error, FifoPeak, Place, waveform};
use crate::blocks::Stream;
use crate::circuit::{Builder, Counter, Module, Range, Watch};
use crate::design::{Bus, Design, WeightPort};

/// No beat for this long is a hang. A layer that works without sending walks through its memories, so each of their
/// words adds to the time.
const PATIENCE_CYCLES: u64 = 50_000;
const PATIENCE_CYCLES_PER_WORD: u64 = 256;

/// The probes on a stream.
pub(super) struct StreamProbes {
    pub place: Place,
    /// The reference's tensor that it must carry.
    pub tensor: usize,
    pub output: Option<OutputPort>,
    pub stream: Stream,
    pub data: Vec<usize>,
    pub valid: usize,
    /// High when a beat passes.
    pub passes: usize,
    pub busy: usize,
    pub blocked: usize,
}

/// What an output port of the design has beyond a layer's stream.
pub(super) struct OutputPort {
    pub index: usize,
    pub bus: Bus,
    pub ready: NodeValue,
    pub last: usize,
    pub user: Option<usize>,
    /// One for each byte, if the port has `tkeep`.
    pub keep: Vec<usize>,
    pub withdrawn: usize,
}

/// What drives an input port of the design.
pub(super) struct Source {
    pub name: String,
    pub bus: Bus,
    /// Whether it would start to offer a beat.
    pub willing: NodeValue,
    pub data: Vec<NodeValue>,
    pub offered: usize,
    pub accepted: usize,
    pub held_back: usize,
}

/// What sends the weights, once, after reset.
pub(super) struct Loader {
    pub willing: NodeValue,
    pub accepted: usize,
    /// The design's `weights_ready` and `weights_error`.
    pub ready: usize,
    pub error: usize,
}

/// A [`NodeValue`] here is an input of the program, and a number is one of its probes.
pub(super) struct Harness {
    pub program: Program,
    pub sources: Vec<Source>,
    /// What each input port carries.
    pub carried: Vec<Stream>,
    pub loader: Option<Loader>,
    /// Each layer's output, then the design's outputs.
    pub ports: Vec<StreamProbes>,
    pub frame_error: usize,
    pub levels: Vec<(FifoPeak, usize)>,
    pub patience: u64,
    pub signals: Option<waveform::Scope>,
}

/// Offers `frames` frames, and holds each beat until it is taken.
fn source(bus: Bus, frames: usize) -> Module {
    Builder::elaborate(|b| {
        let outside = b.wire(Range::BIT);
        b.module("source", "source", "", || {
            let (willing, ready) = (b.input("willing", outside), b.input("ready", outside));
            let waiting = b.register("waiting", Range::BIT, Some(0));
            let sent = b.register("sent", Range::below(frames + 1), Some(0));
            let valid = (*waiting | willing) & sent.less(frames as i64);
            let Counter { value: beat, last } = b.counter("beat", bus.packet_beats(), valid & ready);
            let ends = last & b.counter("line", bus.lines.unwrap_or(1), valid & ready & last).last;
            let first = b.register("first", Range::BIT, Some(1));
            waiting.set(valid & !ready);
            first.set_if(valid & ready, ends);
            sent.set_if(valid & ready & ends, *sent + 1);
            b.output("valid", valid);
            b.output("last", last);
            b.output("user", *first);
            b.output("beat", beat);
        });
    })
}

fn fields(placed: &Placed<'_>, port: &str) -> Result<Vec<NodeValue>, Error> {
    placed.port(port).ok_or_else(|| Error::Missing(format!("port {port} on {}", placed.module.kind)))
}

fn bit(placed: &Placed<'_>, port: &str) -> Result<NodeValue, Error> {
    Ok(fields(placed, port)?[0])
}

/// Every watched net in and below a module, with the path of its module.
fn watches(placed: &Placed<'_>, path: &str) -> Vec<(String, Watch, NodeValue)> {
    let own = placed.module.watches.iter().map(|&(watch, net)| (path.to_owned(), watch, placed.net(net)));
    let below = placed
        .module
        .instances
        .iter()
        .zip(&placed.instances)
        .flat_map(|(instance, inner)| watches(inner, format!("{path}.{}", instance.name).trim_start_matches('.')));
    own.chain(below).collect()
}

struct Wiring {
    netlist: Netlist,
    probes: Vec<Probe>,
}

impl Wiring {
    fn probe(&mut self, tap: NodeValue, control: bool) -> usize {
        self.probes.push(Probe { tap, control });
        self.probes.len() - 1
    }

    /// High when all of `high` are high and all of `low` are low, and never in reset.
    fn when(&mut self, high: &[NodeValue], low: &[NodeValue]) -> usize {
        let tap = high.iter().fold(Netlist::ARESETN, |all, &bit| self.netlist.gate(Kind::And, all, bit));
        let tap = low.iter().fold(tap, |all, &bit| self.netlist.gate(Kind::Less, bit, all));
        self.probe(tap, true)
    }

    /// Also returns the number of the beat that is on offer.
    fn source(&mut self, top: &Placed<'_>, name: &str, bus: Bus, frames: usize) -> Result<(Source, NodeValue), Error> {
        let module = source(bus, frames);
        let (source, port) = (self.netlist.place(&module), |signal: &str| bit(top, &format!("{name}_{signal}")));
        let (offered, room) = (bit(&source, "valid")?, port("tready")?);
        self.netlist.connect(port("tvalid")?, offered);
        self.netlist.connect(port("tlast")?, bit(&source, "last")?);
        if bus.lines.is_some() {
            self.netlist.connect(port("tuser")?, bit(&source, "user")?);
        }
        self.netlist.connect(bit(&source, "ready")?, room);
        let data = fields(top, &format!("{name}_tdata"))?;
        data.iter().for_each(|field| self.netlist.nodes[field.node].kind = Kind::Input { data: true });
        let port = Source {
            name: name.into(),
            bus,
            willing: bit(&source, "willing")?,
            data,
            offered: self.when(&[offered], &[]),
            accepted: self.when(&[offered, room], &[]),
            held_back: self.when(&[offered], &[room]),
        };
        Ok((port, bit(&source, "beat")?))
    }

    /// The weights are the same in every lane, so they are no data to the simulator.
    fn loader(&mut self, top: &Placed<'_>, port: WeightPort, image: &[u8]) -> Result<Loader, Error> {
        let bus = Bus { elements: image.len(), ..port.bus() };
        let (Source { willing, accepted, data, .. }, beat) = self.source(top, "w_axis", bus, 1)?;
        for (lane, &field) in data.iter().enumerate() {
            let bytes = image[lane..].iter().step_by(bus.lanes).map(|&byte| byte.into()).chain(std::iter::repeat(0));
            let byte =
                self.netlist.push(Kind::Rom(bytes.take(bus.beats().next_power_of_two()).collect()), &[beat], bus.range);
            self.netlist.connect(field, byte);
        }
        let (ready, error) = (bit(top, "weights_ready")?, bit(top, "weights_error")?);
        Ok(Loader { willing, accepted, ready: self.when(&[ready], &[]), error: self.when(&[error], &[]) })
    }

    fn output(&mut self, top: &Placed<'_>, name: &str, index: usize, bus: Bus) -> Result<OutputPort, Error> {
        let port = |signal: &str| bit(top, &format!("{name}_{signal}"));
        let (valid, ready) = (port("tvalid")?, port("tready")?);
        let waiting = self.netlist.gate(Kind::Less, ready, valid).earlier(1);
        let keep = if bus.has_keep { fields(top, &format!("{name}_tkeep"))? } else { Vec::new() };
        Ok(OutputPort {
            index,
            bus,
            ready,
            user: bus.lines.map(|_| port("tuser")).transpose()?.map(|user| self.probe(user, true)),
            keep: keep.into_iter().map(|bit| self.probe(bit, true)).collect(),
            last: self.probe(port("tlast")?, true),
            withdrawn: self.when(&[waiting], &[valid]),
        })
    }

    fn port(
        &mut self,
        placed: &Placed<'_>,
        place: Place,
        tensor: usize,
        stream: Stream,
    ) -> Result<StreamProbes, Error> {
        let name = if let Place::Port(name) = &place { name.clone() } else { "m_axis".into() };
        let (valid, ready) = (bit(placed, &format!("{name}_tvalid"))?, bit(placed, &format!("{name}_tready"))?);
        // The first block that is watched does the layer's work. Without one, the layer's stream tells.
        let watched = |wanted| watches(placed, "").into_iter().find(|found| found.1 == wanted).map(|found| found.2);
        let busy = watched(Watch::Busy).unwrap_or_else(|| self.netlist.gate(Kind::And, valid, ready));
        let blocked = watched(Watch::Blocked).unwrap_or(valid);
        Ok(StreamProbes {
            place,
            tensor,
            output: None,
            stream,
            data: fields(placed, &format!("{name}_tdata"))?.into_iter().map(|field| self.probe(field, false)).collect(),
            valid: self.when(&[valid], &[]),
            passes: self.when(&[valid, ready], &[]),
            busy: self.when(&[busy], &[]),
            blocked: self.when(&[blocked], &[busy]),
        })
    }
}

impl Harness {
    /// For runs of `frames` frames.
    pub fn new(design: &Design, top: &Module, frames: usize, in_lanes: bool, waveform: bool) -> Result<Self, Error> {
        let mut wiring = Wiring { netlist: Netlist::new(), probes: Vec::new() };
        let placed = wiring.netlist.place(top);
        let source =
            |port| wiring.source(&placed, &design.input_port(port), design.input_bus(port), frames).map(|it| it.0);
        let sources = (0..design.inputs.len()).map(source).collect::<Result<_, _>>()?;
        let weights = design.interface.weights.zip(design.weight_image());
        let loader = weights.map(|(port, image)| wiring.loader(&placed, port, &image)).transpose()?;

        let (mut ports, mut tensors) = (Vec::new(), design.inputs.len()..);
        for (layer, tensor) in design.layers.iter().zip(&mut tensors) {
            let instance = top.instances.iter().position(|instance| instance.name == layer.name);
            let instance = instance.ok_or_else(|| Error::Missing(format!("layer {}", layer.name)))?;
            ports.push(wiring.port(
                &placed.instances[instance],
                Place::Layer(layer.name.clone()),
                tensor,
                layer.output(),
            )?);
        }
        for (index, output) in design.outputs.iter().enumerate() {
            let (name, class) = (design.output_port(index), output.gives_class().then(|| tensors.next()).flatten());
            let port =
                wiring.port(&placed, Place::Port(name.clone()), class.unwrap_or(output.tensor), output.stream)?;
            let output = wiring.output(&placed, &name, index, design.output_bus(index))?;
            ports.push(StreamProbes { output: Some(output), ..port });
        }
        let level = |(path, watch, net)| match watch {
            Watch::Level { depth } => Some((FifoPeak { path, depth, peak: 0 }, wiring.probe(net, true))),
            Watch::Busy | Watch::Blocked => None,
        };
        let mut words = 0;
        top.visit(&mut |module| words += module.memories.iter().map(|memory| memory.depth as u64).sum::<u64>());
        Ok(Self {
            levels: watches(&placed, "").into_iter().filter_map(level).collect(),
            sources,
            carried: (0..design.inputs.len()).map(|port| design.input_row(port).0).collect(),
            loader,
            ports,
            frame_error: wiring.when(&[bit(&placed, "frame_error")?], &[]),
            patience: PATIENCE_CYCLES + PATIENCE_CYCLES_PER_WORD * words,
            signals: waveform.then(|| waveform::Scope::new(&top.kind, &placed, &mut |tap| wiring.probe(tap, false))),
            program: Program::new(wiring.netlist, &wiring.probes, in_lanes)?,
        })
    }
}
