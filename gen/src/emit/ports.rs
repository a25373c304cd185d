//! A design's stream ports, as every emitted file names them.

use super::{Example, fill};
use crate::model::Port;
use hw::design::{Bus, Design};
use sw::fixed::Model;
use sw::graph::Shape;

pub(super) struct StreamPort {
    /// Such as `s_axis` or `m1_axis`.
    pub name: String,
    pub is_input: bool,
    /// Among the inputs, or among the outputs.
    pub index: usize,
    pub bus: Bus,
    /// The file that holds its example frames, a beat to a line.
    pub hex_file: String,
    /// Where its codes start in an [`Example`]'s input or output.
    start: usize,
}

/// The keys that make a template's line repeat, and the ports that each stands for: inputs, outputs, those of each
/// that carry video, and outputs with `tkeep`.
type Kind = (&'static str, fn(&StreamPort) -> bool);
const KINDS: [Kind; 5] = [
    ("s", |port| port.is_input),
    ("m", |port| !port.is_input),
    ("sv", |port| port.is_input && port.bus.lines.is_some()),
    ("mv", |port| !port.is_input && port.bus.lines.is_some()),
    ("mk", |port| port.bus.has_keep),
];

impl StreamPort {
    /// The inputs, then the outputs.
    pub fn all(design: &Design) -> Vec<Self> {
        let inputs = Vec::from_iter((0..design.inputs.len()).map(|port| design.input_bus(port)));
        let outputs = Vec::from_iter((0..design.outputs.len()).map(|port| design.output_bus(port)));
        let mut ports = Vec::new();
        for (is_input, side, buses) in [(true, "inputs", &inputs), (false, "outputs", &outputs)] {
            for (index, &bus) in buses.iter().enumerate() {
                let name = if is_input { design.input_port(index) } else { design.output_port(index) };
                let hex_file = format!("{}_{}.hex", design.name, if buses.len() == 1 { side } else { &name });
                let start = buses[..index].iter().map(|bus| bus.elements).sum();
                ports.push(Self { name, is_input, index, bus, hex_file, start });
            }
        }
        ports
    }

    pub fn codes<'a>(&self, example: &'a Example) -> &'a [i32] {
        let frame = if self.is_input { &example.input } else { &example.output };
        &frame[self.start..][..self.bus.elements]
    }

    pub fn gives_class(&self, design: &Design) -> bool {
        !self.is_input && design.outputs[self.index].gives_class()
    }

    /// The model's name for what the port carries, the shape of that, and what its codes mean.
    pub fn tensor<'m>(&self, design: &Design, model: &'m Model) -> (&'m str, Shape, Port) {
        let (graph, index) = (&model.graph, self.index);
        let (name, shape, encoding) = match self.is_input {
            true => (&graph.inputs[index].name, graph.inputs[index].shape, model.input(index)),
            false => (&graph.outputs[index].name, graph.shape(graph.outputs[index].tensor), model.output(index)),
        };
        if self.gives_class(design) {
            (name, Shape::flat(1), Port::class())
        } else {
            (name, shape, Port::new(shape, encoding))
        }
    }
}

/// Repeats each line of `template` that holds one of the [`KINDS`], such as `@s@`, for every port of that kind, with the
/// port's name in that place. Such a line may also ask for the port's other keys below.
/// A line that holds `@w@` stays only if the weights are loaded.
pub(super) fn for_each_port(template: &str, design: &Design) -> String {
    let ports = StreamPort::all(design);
    let line = |line: &str| {
        let Some((key, is_of_kind)) = KINDS.into_iter().find(|(key, _)| line.contains(&format!("@{key}@"))) else {
            let weights =
                design.interface.weights.map(|port| fill(line, &[("w", &"w_axis"), ("bits", &port.bus().bits())]));
            return if line.contains("@w@") { weights.unwrap_or_default() } else { line.to_owned() };
        };
        let copy = |port @ StreamPort { bus, .. }: &StreamPort| {
            fill(
                line,
                &[
                    (key, &port.name),
                    ("index", &port.index),
                    ("bits", &bus.bits()),
                    ("bytes", &(bus.bits() / 8)),
                    ("beats", &bus.beats()),
                    ("packet", &bus.packet_beats()),
                    ("video", &u8::from(bus.lines.is_some())),
                    ("marks", &if bus.lines.is_some() { "line" } else { "frame" }),
                    ("kept", &(bus.last_lanes() * bus.pitch() as usize / 8)),
                    ("hex", &port.hex_file),
                ],
            )
        };
        ports.iter().filter(|port| is_of_kind(port)).map(copy).collect()
    };
    template.split_inclusive('\n').map(line).collect()
}
