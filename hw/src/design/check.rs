//! Whether each block of a design can be built, and each stream is what its reader takes it to be.

use super::{Design, Layer, Output};
use crate::blocks::rule::{at_most, positive, require};
use crate::blocks::{Block, Invalid, Stream};
use crate::circuit::Pipeline;
use crate::hdl::Names;

/// Checks a row of blocks, and returns its output.
fn row(blocks: &[Block], mut streams: Vec<Stream>) -> Result<Stream, Invalid> {
    for block in blocks {
        block.check(&streams)?;
        streams = vec![block.output(&streams)];
    }
    Ok(streams[0])
}

fn same(name: &str, given: Stream, sent: Stream) -> Result<(), Invalid> {
    require(given == sent, format_args!("{name} must be {sent:?}, as it is sent, not {given:?}"))
}

fn check_pipeline(
    Pipeline { multiplier_cycles, lookup_cycles, adders_per_cycle, .. }: Pipeline,
) -> Result<(), Invalid> {
    require(multiplier_cycles >= 2, format_args!("multiplier_cycles must be at least 2, not {multiplier_cycles}"))?;
    positive([("lookup_cycles", lookup_cycles), ("adders_per_cycle", adders_per_cycle)])
}

impl Layer {
    /// Returns the layer's output, given the tensors before it.
    fn check(&self, tensors: &[Stream]) -> Result<Stream, Invalid> {
        positive([("the number of inputs", self.inputs.len()), ("the number of blocks", self.blocks.len())])?;
        let mut streams = Vec::new();
        for input in &self.inputs {
            at_most("an input's tensor", input.tensor, tensors.len() - 1)?;
            same("an input's stream", input.stream, tensors[input.tensor])?;
            streams.push(row(&input.blocks, vec![input.stream])?);
        }
        row(&self.blocks, streams)
    }
}

impl Design {
    pub fn check(&self) -> Result<(), Invalid> {
        positive([("the number of inputs", self.inputs.len()), ("the number of outputs", self.outputs.len())])?;
        check_pipeline(self.pipeline).map_err(|invalid| invalid.within("pipeline"))?;
        for (port, &input) in self.inputs.iter().enumerate() {
            input.check().map_err(|invalid| invalid.within(self.input_port(port)))?;
        }
        let (mut tensors, mut names) = (self.inputs.clone(), Names::default());
        for layer @ Layer { name, .. } in &self.layers {
            require(names.claim(name) == *name, format_args!("{name:?} is no Verilog name, or names two layers"))?;
            tensors.push(layer.check(&tensors).map_err(|invalid| invalid.within(format_args!("layer {name}")))?);
        }
        for (port, output) in self.outputs.iter().enumerate() {
            output.check(&tensors).map_err(|invalid| invalid.within(self.output_port(port)))?;
        }
        (0..tensors.len()).try_for_each(|it| require(self.readers(it) > 0, format_args!("nothing reads tensor {it}")))
    }
}

impl Output {
    fn check(&self, tensors: &[Stream]) -> Result<(), Invalid> {
        at_most("the tensor", self.tensor, tensors.len() - 1)?;
        same("the stream", self.stream, row(&self.blocks, vec![tensors[self.tensor]])?)
    }
}
