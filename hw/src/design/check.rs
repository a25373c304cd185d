//! Whether each block of a design can be built, and each stream is what its reader takes it to be.

use super::{Bus, Design, Layer, Output};
use crate::blocks::rule::{at_most, divides, equals, positive, require};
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
            let check = || {
                input.check().and(self.input_bus(port).check())?;
                let (stream, blocks) = self.input_row(port);
                same("the stream", input, row(blocks, vec![stream])?)
            };
            check().map_err(|invalid| invalid.within(self.input_port(port)))?;
        }
        let (mut tensors, mut names) = (self.inputs.clone(), Names::default());
        for layer @ Layer { name, .. } in &self.layers {
            require(names.claim(name) == *name, format_args!("{name:?} is no Verilog name, or names two layers"))?;
            tensors.push(layer.check(&tensors).map_err(|invalid| invalid.within(format_args!("layer {name}")))?);
        }
        for (port, output) in self.outputs.iter().enumerate() {
            output.check(&tensors, self.output_bus(port)).map_err(|invalid| invalid.within(self.output_port(port)))?;
        }
        (0..tensors.len()).try_for_each(|it| require(self.readers(it) > 0, format_args!("nothing reads tensor {it}")))
    }
}

impl Bus {
    fn check(self) -> Result<(), Invalid> {
        positive([("elements", self.elements), ("lanes", self.lanes)])?;
        self.lines
            .map_or(Ok(()), |lines| divides(("lines times lanes", lines * self.lanes), ("elements", self.elements)))
    }
}

impl Output {
    fn check(&self, tensors: &[Stream], bus: Bus) -> Result<(), Invalid> {
        bus.check()?;
        if bus != Bus::of(self.stream) {
            equals("the bus's elements", bus.elements, self.stream.elements())?;
        }
        equals("the stream's lanes", self.stream.lanes, bus.stream().lanes)?;
        require(bus.range.holds(self.stream.range), "the bus's range must hold the stream's")?;
        at_most("the tensor", self.tensor, tensors.len() - 1)?;
        same("the stream", self.stream, row(&self.blocks, vec![tensors[self.tensor]])?)
    }
}
