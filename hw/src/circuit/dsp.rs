//! A DSP block, as a module of its own so that the Verilog can put a chip's primitive in its place.

use super::{Builder, Module, Net, Op, Range, align};

const KIND: &str = "dsp_multiplier";

/// The ranges of the ports `left`, `right` and `product`.
#[derive(Clone, Copy, Debug)]
pub struct DspPorts {
    pub factors: [Range; 2],
    pub product: Range,
}

impl Builder {
    /// The product, two cycles later: a DSP block registers both its factors and its result.
    pub fn dsp_product<'b>(&'b self, left: Net<'b>, right: Net<'b>) -> Net<'b> {
        let mut factors = [left, right];
        align(&mut factors);
        let name = self.full_name(self.level(), "dsp");
        self.module(&name, KIND, "A DSP block, with its input and output registers.", || {
            self.stage("Registers the factors, and then their product.");
            let [left, right] = [("left", factors[0]), ("right", factors[1])]
                .map(|(name, factor)| self.input(name, factor).register(&format!("{name}_factor")));
            self.output("product", (left * right).register("result"))
        })
    }
}

impl Module {
    /// If the module is a DSP block.
    pub fn dsp_ports(&self) -> Option<DspPorts> {
        let multiplies = self.kind == KIND && self.nets.iter().any(|net| matches!(net.op, Op::Multiply(..)));
        multiplies.then(|| {
            let range = |port: &super::Port| self.nets[port.fields[0]].range;
            DspPorts { factors: [0, 1].map(|side| range(&self.inputs[side])), product: range(&self.outputs[0]) }
        })
    }
}
