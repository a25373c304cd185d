//! A design on a development board, behind a serial line.

mod bridge;
mod pins;
mod pll;
pub mod protocol;
mod simulated;
mod uart;

pub use pins::{BOARDS, Board};
pub use pll::Clock;
pub use simulated::Simulated;

use crate::circuit::{Builder, Module, Net, Port, Range};
use crate::cost::Resources;
use crate::design::Family;
use bridge::{Beats, Network};

pub const BAUD: u32 = 1_000_000;

/// What the bridge needs to know of the line and of the design's input.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// Clock cycles in one bit, at least 4.
    pub period: usize,
    pub beat_bytes: usize,
    /// Whole beats.
    pub frame_bytes: usize,
    /// Tells this design from others, so that a host notices a board that holds another.
    pub signature: u16,
}

/// What to leave free for the bridge and the reset: a little more than they take, for frames of this size.
pub fn room(family: Family, frame_bytes: usize) -> Resources {
    Resources { logic_cells: 560, flip_flops: 360, dsp_blocks: 0, block_rams: family.block_rams(frame_bytes, 8, false) }
}

/// `design` behind the bridge, as the module `kind`. Its ports are the serial lines `rx` and `tx`.
pub fn top(kind: &str, design: &Module, link: &Link) -> Module {
    let bytes =
        |ports: &[Port], name: &str| ports.iter().find(|port| port.name == name).map_or(1, |port| port.pitch / 8);
    let (bytes_in, bytes_out) = (bytes(&design.inputs, "s_axis_tdata"), bytes(&design.outputs, "m_axis_tdata"));
    Builder::elaborate(|b| {
        let outside = b.wire(Range::BIT);
        b.module("board", kind, "The network behind a serial line.", || {
            let rx = b.input("rx", outside);
            let ports = b.instance("network", design);
            let bit = |name: &str| ports[name][0];
            let lanes = ports["m_axis_tdata"].iter();
            let data = lanes.flat_map(|&lane| (0..bytes_out).map(move |byte| (lane >> (8 * byte)).low_bits(8)));
            let results = Beats { data: data.collect(), valid: bit("m_axis_tvalid"), last: bit("m_axis_tlast") };

            let loader = ports
                .contains_key("w_axis_tready")
                .then(|| ["w_axis_tready", "weights_ready", "weights_error"].map(bit));
            let bridge = bridge::bridge(b, link, rx, &Network { frames_ready: bit("s_axis_tready"), results, loader });
            if let Some(Beats { data, valid, last }) = bridge.weights {
                bit("w_axis_tdata").drive(data[0]);
                bit("w_axis_tvalid").drive(valid);
                bit("w_axis_tlast").drive(last);
            }
            for (lane, bytes) in ports["s_axis_tdata"].iter().zip(bridge.frames.data.chunks(bytes_in as usize)) {
                lane.drive(bytes.iter().rev().fold(b.constant(0), |high: Net<'_>, &low| high.join(low, 8)));
            }
            bit("s_axis_tvalid").drive(bridge.frames.valid);
            bit("s_axis_tlast").drive(bridge.frames.last);
            bit("m_axis_tready").drive(bridge.results_ready);
            b.output("tx", bridge.tx);
        });
    })
}

#[cfg(test)]
mod tests;
