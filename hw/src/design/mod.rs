//! A whole network as blocks, and its top-level module.

mod check;
pub mod family;
mod placement;
mod ports;

pub use family::Family;
pub use placement::Placement;

use crate::blocks::{Block, Flow, Stream, input_port};
use crate::circuit::{Builder, Module};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Design {
    /// A legal Verilog name. The top level is `{name}_top`.
    pub name: String,
    /// Neither port has spare lanes.
    pub input: Stream,
    pub output: Stream,
    /// Each reads only the input and earlier layers.
    pub layers: Vec<Layer>,
    /// What stands between the last layer and the output port.
    pub tail: Vec<Block>,
    pub placement: Placement,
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
    /// 0 is the design's input, and `i + 1` the output of layer `i`.
    pub tensor: usize,
    /// How that tensor arrives.
    pub stream: Stream,
    /// What it passes through first.
    pub blocks: Vec<Block>,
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
fn describer<'b>() -> impl FnMut(&Block, &[Stream], &[Flow<'b>]) -> Flow<'b> {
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
            let (stream, flow) = self.fold((0..inputs.len()).map(enter).collect(), &mut describer());
            flow.leave(Some(stream.pitch()))
        })
    }

    /// The layer as a module on its own, just as it stands in the design.
    pub fn elaborate(&self, placement: Placement) -> Module {
        placement.apply(Builder::elaborate(|b| {
            self.describe(&self.inputs.iter().map(|input| Flow::outside(b, input.stream)).collect::<Vec<_>>());
        }))
    }
}

impl Design {
    /// The instances of the top level that are not layers, whose names no layer may take.
    pub const OWN_INSTANCES: [&str; 3] = ["input_stage", "output_stage", "output_buffer"];

    /// The name of the top-level module.
    pub fn top(&self) -> String {
        format!("{}_top", self.name)
    }

    /// The stream of each tensor: the input, then each layer's output.
    pub fn streams(&self) -> Vec<Stream> {
        std::iter::once(self.input).chain(self.layers.iter().map(Layer::output)).collect()
    }

    /// Passes a value for the input through all blocks, and returns that of the output.
    pub fn fold<T: Clone>(&self, input: T, step: &mut impl FnMut(&Block, &[Stream], &[T]) -> T) -> T {
        let mut tensors = vec![(self.input, input)];
        for layer in &self.layers {
            tensors.push(layer.fold(layer.inputs.iter().map(|input| tensors[input.tensor].1.clone()).collect(), step));
        }
        through(&self.tail, tensors.split_off(self.layers.len()), step).1
    }

    /// # Panics
    /// With the rule that is broken, if the design does not pass [`Self::check`].
    pub fn elaborate(&self) -> Module {
        self.check().unwrap_or_else(|invalid| panic!("{invalid}"));
        let doc = format!("The network {}, between two AXI4-Stream ports. All layers run at once.", self.name);
        let module = Builder::elaborate(|b| {
            let (outside, last) = (Flow::outside(b, self.input), b.wire(crate::circuit::Range::BIT));
            b.module(&self.top(), &self.top(), &doc, || {
                let input = outside.enter("s_axis", Some(self.input.pitch()));
                let (frames, error) = ports::framer(self.input, &input, b.input("s_axis_tlast", last));
                ports::send(self.output, &self.describe_layers(frames));
                b.output("frame_error", error);
            });
        });
        self.placement.apply(module)
    }

    pub fn elaborate_layer(&self, layer: usize) -> Module {
        self.layers[layer].elaborate(self.placement)
    }

    fn describe_layers<'b>(&self, input: Flow<'b>) -> Flow<'b> {
        let fork = |tensor: usize, name: &str, flow: Flow<'b>| {
            let readers = self.layers.iter().flat_map(|layer| &layer.inputs).filter(|input| input.tensor == tensor);
            flow.fork(name, readers.count().max(1))
        };
        let mut branches = vec![fork(0, "input", input)];
        for layer in &self.layers {
            let inputs: Vec<_> = layer.inputs.iter().map(|input| branches[input.tensor].remove(0)).collect();
            branches.push(fork(branches.len(), &layer.name, layer.describe(&inputs)));
        }
        let last = (self.layers.last().map_or(self.input, Layer::output), branches[self.layers.len()].remove(0));
        if self.tail.is_empty() {
            return last.1;
        }
        last.1.valid.builder().module("output_stage", "output_stage", "Lays the result out for the port.", || {
            through(&self.tail, vec![(last.0, last.1.enter("s_axis", None))], &mut describer()).1.leave(None)
        })
    }
}
