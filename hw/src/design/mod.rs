//! A whole network as blocks, and its top-level module.

mod banks;
mod check;
mod door;
pub mod family;
mod image;
mod interface;
mod loader;
mod placement;
mod ports;
mod video;

pub use crate::circuit::BlockShape;
pub use family::{Fabric, Family};
pub use interface::{Bus, Intake, Interface, WeightPort, port_name};
pub use placement::Placement;

use crate::blocks::{Block, Flow, Stream, input_port};
use crate::circuit::{Builder, Module, Pipeline, Range, Table};
use crate::hdl::Names;
use door::{Door, Exit};
use ports::{Beats, Framed};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Design {
    /// A legal Verilog name. The top level is `{name}_top`.
    pub name: String,
    /// The streams of the input tensors, which have no spare lanes.
    pub inputs: Vec<Stream>,
    /// Each reads only the inputs and earlier layers.
    pub layers: Vec<Layer>,
    pub outputs: Vec<Output>,
    pub pipeline: Pipeline,
    pub placement: Placement,
    #[serde(default)]
    pub interface: Interface,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// A legal Verilog name, unique in the design.
    pub name: String,
    /// What the layer computes.
    pub doc: String,
    pub inputs: Vec<Input>,
    /// The first takes all inputs, and each of the others the one before it.
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// The design's inputs come first, and then each layer's output.
    pub tensor: usize,
    /// How that tensor arrives.
    pub stream: Stream,
    /// What it passes through first.
    pub blocks: Vec<Block>,
}

/// An output port of the design.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub tensor: usize,
    /// What stands between that tensor and the port.
    pub blocks: Vec<Block>,
    /// What the port carries.
    pub stream: Stream,
}

impl Output {
    /// Whether the port gives the index of the tensor's largest element, in place of the tensor.
    pub fn gives_class(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Winner(_)))
    }
}

/// The part of a name that tells one of `count` ports from the others.
fn number(port: usize, count: usize) -> String {
    if count == 1 { String::new() } else { port.to_string() }
}

/// Passes `values`, which stand for streams, through a row of blocks.
fn through<T>(
    blocks: &[Block],
    inputs: Vec<(Stream, T)>,
    step: &mut impl FnMut(&Block, &[Stream], &[T]) -> T,
) -> (Stream, T) {
    let mut outputs = blocks.iter().fold(inputs, |inputs, block| {
        let (streams, values): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        vec![(block.output(&streams), step(block, &streams, &values))]
    });
    outputs.swap_remove(0)
}

/// Describes blocks in turn, and numbers them.
fn describe_in_turn<'b>() -> impl FnMut(&Block, &[Stream], &[Flow<'b>]) -> Flow<'b> {
    let mut numbers = 0..;
    move |block, streams, flows| block.describe(numbers.next().unwrap_or_default(), streams, flows)
}

impl Layer {
    /// Passes a value for each input through the layer's blocks.
    pub fn fold<T>(&self, inputs: Vec<T>, step: &mut impl FnMut(&Block, &[Stream], &[T]) -> T) -> (Stream, T) {
        let prepare = |(input, value): (&Input, T)| through(&input.blocks, vec![(input.stream, value)], step);
        let inputs = self.inputs.iter().zip(inputs).map(prepare).collect();
        through(&self.blocks, inputs, step)
    }

    pub fn output(&self) -> Stream {
        self.fold(vec![(); self.inputs.len()], &mut |_, _, _| ()).0
    }

    fn describe<'b>(&self, inputs: &[Flow<'b>]) -> Flow<'b> {
        inputs[0].valid.builder().module(&self.name, &self.name, &self.doc, || {
            let enter = |at: usize| inputs[at].enter(&input_port(at), Some(self.inputs[at].stream.pitch()));
            let (stream, flow) = self.fold((0..inputs.len()).map(enter).collect(), &mut describe_in_turn());
            flow.leave(Some(stream.pitch()))
        })
    }
}

impl Design {
    /// The name of the top-level module.
    pub fn top(&self) -> String {
        format!("{}_top", self.name)
    }

    /// `s_axis`, or with several inputs `s0_axis`, `s1_axis` and so on.
    pub fn input_port(&self, port: usize) -> String {
        port_name('s', port, self.inputs.len())
    }

    /// `m_axis`, or with several outputs `m0_axis`, `m1_axis` and so on.
    pub fn output_port(&self, port: usize) -> String {
        port_name('m', port, self.outputs.len())
    }

    /// The stream of each tensor: the inputs, then each layer's output.
    pub fn streams(&self) -> Vec<Stream> {
        self.inputs.iter().copied().chain(self.layers.iter().map(Layer::output)).collect()
    }

    /// How many layers' inputs and output ports read a tensor.
    fn readers(&self, tensor: usize) -> usize {
        let layers = self.layers.iter().flat_map(|layer| &layer.inputs).map(|input| input.tensor);
        layers.chain(self.outputs.iter().map(|output| output.tensor)).filter(|&read| read == tensor).count()
    }

    /// Passes a value for each input through all blocks, and returns those of the outputs.
    pub fn fold<T: Clone>(
        &self,
        input: impl Fn(Stream) -> T,
        step: &mut impl FnMut(&Block, &[Stream], &[T]) -> T,
    ) -> Vec<T> {
        let rows = (0..self.inputs.len()).map(|port| self.input_row(port));
        let mut tensors = Vec::from_iter(rows.map(|(it, blocks)| through(blocks, vec![(it, input(it))], step)));
        for layer in &self.layers {
            tensors.push(layer.fold(layer.inputs.iter().map(|input| tensors[input.tensor].1.clone()).collect(), step));
        }
        self.outputs
            .iter()
            .map(|output| through(&output.blocks, vec![tensors[output.tensor].clone()], step).1)
            .collect()
    }

    /// The top-level module, which holds only instances and the wires between them.
    ///
    /// # Panics
    /// With the rule that is broken, if the design does not pass [`Self::check`].
    pub fn elaborate(&self) -> Module {
        self.place(self.elaborate_unplaced())
    }

    /// Makes the memories of an [unplaced](Self::elaborate_unplaced) circuit what the design's [`Placement`] says.
    pub fn place(&self, unplaced: Module) -> Module {
        let mut module = self.placement.apply(unplaced);
        if self.pipeline.extra_registers {
            module.visit_mut(&mut banks::split_deep_memories);
        }
        module
    }

    /// The top-level module, with the style of its memories left open.
    pub fn elaborate_unplaced(&self) -> Module {
        self.elaborate_with_tables().0
    }

    /// The bytes for `w_axis`, if the weights are loaded.
    pub fn weight_image(&self) -> Option<Vec<u8>> {
        self.interface.weights.map(|port| image::image(port, &self.elaborate_with_tables().1, self.pipeline))
    }

    fn elaborate_with_tables(&self) -> (Module, Vec<Table>) {
        let mut tables = Vec::new();
        self.check().unwrap_or_else(|invalid| panic!("{invalid}"));
        let doc = format!("The network {}, between AXI4-Stream ports. All layers run at once.", self.name);
        let mut module = Builder::elaborate_with(self.pipeline, |b| {
            let inputs: Vec<_> = (0..self.inputs.len()).map(|port| Beats::outside(b, self.input_bus(port))).collect();
            let weights = self.interface.weights.map(|port| Beats::outside(b, port.bus()));
            tables = b.module(&self.top(), &self.top(), &doc, || self.describe(b, &inputs, weights.as_ref()));
        });
        // The ports' stages take reset at once. No beat can reach a layer in the one cycle that it then lags by.
        let is_layer = |name: &str| self.layers.iter().any(|layer| layer.name == name);
        for layer in module.instances.iter_mut().filter(|it| self.pipeline.extra_registers && is_layer(&it.name)) {
            layer.module.visit_mut(&mut |module| module.late_reset = true);
        }
        (module, tables)
    }

    /// `inputs` and `weights` are those ports, as they are outside. Returns the tables that are loaded.
    fn describe<'b>(&self, b: &'b Builder, inputs: &[Beats<'b>], weights: Option<&Beats<'b>>) -> Vec<Table> {
        let (streams, mut names) = (self.streams(), Names::default());
        self.layers.iter().for_each(|layer| drop(names.claim(&layer.name)));
        // By tensor: a stream for each reader that has yet to take one.
        let mut branches: Vec<Vec<Flow<'b>>> = Vec::new();
        let fork = |names: &mut Names, tensor: usize, name: &str, flow: Flow<'b>| match self.readers(tensor) {
            1 => vec![flow],
            readers => ports::fork(&names.claim(&format!("{name}_fork")), streams[tensor], &flow, readers),
        };

        let (mut errors, mut doors, mut exits) = (Vec::new(), Vec::new(), Vec::new());
        for (index, outside) in inputs.iter().enumerate() {
            let (bus, name) = (self.input_bus(index), format!("input{}", number(index, inputs.len())));
            let (port, stage) = (outside.enter(&self.input_port(index), bus), names.claim(&format!("{name}_stage")));
            let open = weights.map(|_| b.wire(Range::BIT));
            let Framed { flow, error, dropped } = ports::input_stage(&stage, bus, self.input_row(index), &port, open);
            doors.extend(open.map(|open| Door { bus, beats: port, open, dropped }));
            branches.push(fork(&mut names, index, &name, flow));
            errors.push(error);
        }
        for layer in &self.layers {
            let inputs: Vec<_> = layer.inputs.iter().map(|input| branches[input.tensor].remove(0)).collect();
            branches.push(fork(&mut names, branches.len(), &layer.name, layer.describe(&inputs)));
        }
        for (index, output) in self.outputs.iter().enumerate() {
            let name = names.claim(&format!("output{}_stage", number(index, self.outputs.len())));
            let (port, input) = (self.output_port(index), branches[output.tensor].remove(0));
            let bus = self.output_bus(index);
            let (beats, keep) = ports::output_stage(&name, (output, bus), streams[output.tensor], &input);
            beats.leave(&port, bus);
            keep.iter().for_each(|keep| drop(b.output_bus(&format!("{port}_tkeep"), keep, None)));
            exits.push(Exit { bus, beats });
        }
        let error =
            if let [only] = errors[..] { only } else { ports::any_error(&names.claim("frame_errors"), &errors) };
        b.output("frame_error", error);
        let Some((port, beats)) = self.interface.weights.zip(weights) else { return Vec::new() };
        let (tables, beats) = (image::with_header(port, b.tables()), beats.enter("w_axis", port.bus()));
        let loader = loader::weight_stage(&names.claim("weight_stage"), (port, &beats), &tables, (&doors, &exits));
        let styles = image::styles(&tables[image::HEADER_TABLES..], self.placement.family);
        b.connect_tables(&loader.bus, image::HEADER_TABLES, &styles);
        b.output("weights_ready", loader.ready);
        b.output("weights_error", loader.error);
        tables
    }
}
