//! Whether each block of a design can be built, and each stream is what its reader takes it to be.

use super::{Design, Layer};
use crate::blocks::rule::{at_most, positive, require};
use crate::blocks::{Block, Invalid, Stream};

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
        self.input.check()?;
        let mut tensors = vec![self.input];
        for layer in &self.layers {
            tensors
                .push(layer.check(&tensors).map_err(|invalid| invalid.within(format_args!("layer {}", layer.name)))?);
        }
        let output = row(&self.tail, tensors.split_off(self.layers.len())).map_err(|invalid| invalid.within("tail"))?;
        same("the design's output", self.output, output)
    }
}
