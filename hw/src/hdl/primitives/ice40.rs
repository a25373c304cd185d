//! Lattice iCE40. Yosys 0.69 overwrites the parameters of an instantiated SB_MAC16, so this describes one for it to infer.

use crate::circuit::{DspPorts, Range};
use crate::hdl::wires::span;

/// Yosys leaves a factor's register outside the block if one of its bits is constant, as is the sign that an unsigned
/// factor gets beside a signed one. So that sign is a signal which is zero once reset is over.
pub(super) fn dsp(DspPorts { factors, product }: DspPorts) -> String {
    let signed = factors.iter().any(|factor| factor.signed());
    let kind = if signed { "reg signed" } else { "reg" };
    let register = |(name, range): (&str, Range)| {
        let gets_sign = signed && !range.signed();
        let (bits, value) = if gets_sign { (1, format!("{{!aresetn, {name}}}")) } else { (0, name.into()) };
        let span = span(range.bits() as usize + bits);
        format!("{kind} {span}{name}__factor;\nalways @(posedge aclk) {name}__factor <= {value};\n")
    };
    let inputs: String = ["left", "right"].into_iter().zip(factors).map(register).collect();
    let result = format!("(* keep *) reg {}product__result;\n", span(product.bits() as usize));
    inputs
        + &result
        + "always @(posedge aclk) product__result <= left__factor * right__factor;\nassign product = product__result;\n"
}
