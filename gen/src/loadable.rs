//! Designs whose weights are loaded, and other weights for such a design.

use crate::error::{Error, Result};
use crate::fingerprint;
use crate::hardware::Hardware;
use crate::model::Models;
use crate::plan::{self, Loadable, Plan, Request, Room};
use crate::spec::{HardwareSettings, Spec};
use hw::circuit::{MemoryStyle, single_port_rams};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use sw::fixed::{Model, Op, PortCodes};
use sw::graph::{Node, Tensor};
use sw::quantise::Change;

const PORT: &str = "w_axis";

/// The port `w_axis` and its image, as reports give them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    /// The bytes in a beat.
    pub lanes: usize,
    /// The length of `weights.bin`.
    pub bytes: usize,
    /// A digest of the Verilog, with which each image for it starts.
    pub signature: u32,
    /// The iCE40 SPRAM blocks that hold weights.
    pub single_port_rams: usize,
}

/// All that it takes to plan an earlier loadable design again, for other weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    name: String,
    signature: u32,
    pub(crate) inputs: Vec<PortCodes>,
    pub(crate) outputs: Vec<PortCodes>,
    /// The widths that its accuracy check made larger.
    pub(crate) grown: Vec<Change>,
    /// The shapes of the inputs, and which tensors are outputs.
    ports: String,
    layers: Vec<HostLayer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct HostLayer {
    name: String,
    outline: String,
    room: Room,
}

/// What a layer does, but for its numbers.
fn outline(model: &Model, Node { inputs, shape, op, .. }: &Node<Op>) -> String {
    let kind = match op {
        Op::Conv(conv) if conv.groups > 1 => format!("a conv in {} groups", conv.groups),
        Op::Conv(_) => "a conv".into(),
        Op::Dense(_) => "a dense layer".into(),
        Op::MaxPool(_) => "a max-pool".into(),
        Op::SumPool(_) => "an average pool".into(),
        Op::Sum(_) => if inputs.len() > 1 { "a sum" } else { "a rescale" }.into(),
        other => format!("a rearrangement (of pattern {:04x})", fingerprint::short(other)),
    };
    let window = op.window().map_or(String::new(), |(it, _)| {
        let [size, stride, dilation] =
            [|it: sw::window::Axis| it.size, |it: sw::window::Axis| it.stride, |it: sw::window::Axis| it.dilation]
                .map(|field| format!("{}x{}", field(it.rows), field(it.columns)));
        format!(" of {size}, stride {stride}, dilation {dilation} and padding {:?},", it.padding())
    });
    let source = |&input: &Tensor| format!("{} (tensor {})", model.graph.shape(input), input.index());
    format!("{kind}{window} from {} to {shape}", Vec::from_iter(inputs.iter().map(source)).join(" and "))
}

fn ports(model: &Model) -> String {
    let inputs = model.graph.input_tensors().map(|it| model.graph.shape(it).to_string());
    let outputs = model.graph.output_tensors().map(|it| model.graph.shape(it).to_string());
    format!("takes {} and gives {}", Vec::from_iter(inputs).join(", "), Vec::from_iter(outputs).join(", "))
}

pub(crate) fn does_not_fit(cause: impl std::fmt::Display) -> Error {
    Error::does_not_fit(format!("these weights do not fit the earlier design: {cause}"))
        .help("keep its architecture, and set `precision` to its widths; or build a new design without --hardware-from")
}

impl Host {
    pub fn new(Models { fixed, summary, .. }: Models<'_>, hardware: &Hardware) -> Result<Self> {
        let Some(Weights { signature, .. }) = hardware.weights else {
            return Err(Error::input("the earlier design's weights are fixed in its Verilog")
                .help("build it with `hardware.weights: loadable`"));
        };
        if let Some(host) = &hardware.settings.host {
            return Ok(Self::clone(host));
        }
        let layer = |(node, room): (&Node<Op>, Room)| HostLayer {
            name: node.name.clone(),
            outline: outline(fixed, node),
            room,
        };
        Ok(Self {
            name: summary.name.clone(),
            signature,
            inputs: (0..fixed.graph.inputs.len()).map(|port| fixed.input(port).into()).collect(),
            outputs: (0..fixed.graph.outputs.len()).map(|port| fixed.output(port).into()).collect(),
            grown: summary.fidelity.iter().flat_map(|fidelity| fidelity.grown.clone()).collect(),
            ports: ports(fixed),
            layers: fixed.graph.nodes.iter().zip(plan::rooms(fixed)?).map(layer).collect(),
        })
    }

    /// Fails unless `model` has the design's inputs and outputs.
    pub(crate) fn check_ports(&self, model: &Model) -> Result<()> {
        let own = ports(model);
        if own == self.ports {
            Ok(())
        } else {
            Err(does_not_fit(format!("the network {own}, and the design {}", self.ports)))
        }
    }

    fn check(&self, model: &Model) -> Result<()> {
        self.check_ports(model)?;
        for ((tensor, node), HostLayer { outline: wanted, room, .. }) in model.graph.layers().zip(&self.layers) {
            let own = outline(model, node);
            let differs = (own != *wanted).then(|| format!("it is {own}, and the design has {wanted}"));
            if let Some(cause) = differs.or_else(|| room.refusal(model, tensor)) {
                return Err(does_not_fit(format!("{}: {cause}", node.name)));
            }
        }
        let counts = [model.graph.nodes.len(), self.layers.len()];
        let cause = format!("the network has {} layers, and the design {}", counts[0], counts[1]);
        if counts[0] == counts[1] { Ok(()) } else { Err(does_not_fit(cause)) }
    }
}

impl Spec {
    /// Makes this a spec for other weights for the loadable design of an earlier build, whose `hardware` section takes
    /// the place of its own.
    pub fn use_hardware_of(&mut self, models: Models<'_>, hardware: &Hardware) -> Result<()> {
        let host = Some(Box::new(Host::new(models, hardware)?));
        self.hardware = HardwareSettings { host, ..hardware.settings.clone() };
        Ok(())
    }
}

/// Adds to a request what loadable weights need. Returns the model to plan, in which no tensor's range depends on the
/// training.
pub(crate) fn prepare<'m>(
    model: &'m Model,
    settings: &HardwareSettings,
    request: &mut Request,
) -> Result<Cow<'m, Model>> {
    if !settings.is_loadable() {
        return Ok(Cow::Borrowed(model));
    }
    let mut planned = model.clone();
    let rooms = match &settings.host {
        Some(host) => {
            host.check(model)?;
            request.name.clone_from(&host.name);
            planned
                .graph
                .nodes
                .iter_mut()
                .zip(&host.layers)
                .for_each(|(node, layer)| node.name.clone_from(&layer.name));
            host.layers.iter().map(|layer| layer.room.clone()).collect()
        }
        None => plan::rooms(model)?,
    };
    for (format, Room { codes, .. }) in planned.formats[model.graph.inputs.len()..].iter_mut().zip(&rooms) {
        (format.low, format.high) = (codes.low as i32, codes.high as i32);
    }
    let bits = request.ports.widths.remove(PORT).unwrap_or(8);
    if !bits.is_multiple_of(8) {
        return Err(
            plan::Error::Port { port: PORT.into(), rule: format!("{bits} bits are no whole number of bytes") }.into()
        );
    }
    request.loadable = Some(Loadable { rooms, lanes: bits / 8 });
    Ok(Cow::Owned(planned))
}

/// Gives a loadable design its signature, and returns its image. Fails if the signature is not the earlier design's.
pub(crate) fn sign(Plan { design, .. }: &mut Plan, settings: &HardwareSettings) -> Result<Option<(Weights, Vec<u8>)>> {
    let Some(mut port) = design.interface.weights else { return Ok(None) };
    let (top, mut rams) = (design.elaborate(), 0);
    port.signature = fingerprint::word(&hw::hdl::verilog(&top));
    if settings.host.as_ref().is_some_and(|host| host.signature != port.signature) {
        return Err(Error::does_not_fit("this version of Systole writes other Verilog than the earlier design has")
            .help("make the image with the version that built that design, or build a new design"));
    }
    design.interface.weights = Some(port);
    top.visit(&mut |module| {
        let own = module.memories.iter().filter(|memory| memory.style == MemoryStyle::SinglePort);
        rams += own.map(|memory| single_port_rams(memory.depth, memory.width())).sum::<usize>();
    });
    let described = |bytes| Weights { lanes: port.lanes, bytes, signature: port.signature, single_port_rams: rams };
    Ok(design.weight_image().map(|image| (described(image.len()), image)))
}
