//! How frames lie on a design's ports, where that is not as its layers take and give them.

use super::Design;
use crate::blocks::{Block, Stream};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    /// By input. A port with no entry carries its tensor's own stream.
    pub inputs: Vec<Option<Intake>>,
    /// By output. The [`Output`](super::Output)'s blocks give the bus its lanes.
    pub outputs: Vec<Option<Bus>>,
    /// A design has it if any block has room for loaded numbers.
    pub weights: Option<WeightPort>,
}

/// The port `w_axis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeightPort {
    /// The bytes in a beat.
    pub lanes: usize,
    /// An image that starts with any other is for another design.
    pub signature: u32,
}

impl WeightPort {
    /// For an image of one beat.
    pub fn bus(self) -> Bus {
        Bus::of(Stream { pixels: 1, channels: self.lanes, lanes: self.lanes, range: Range::of_width(8, false) })
    }
}

/// An input port, and the blocks that make its tensor's stream from [`Bus::stream`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intake {
    pub bus: Bus,
    pub blocks: Vec<Block>,
}

/// A frame on an AXI4-Stream port. Its elements fill the beats with no gaps, and zeros fill the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bus {
    pub elements: usize,
    pub lanes: usize,
    pub range: Range,
    /// For video: the lines of a frame, each of which is whole beats. The port then has `tuser`.
    pub lines: Option<usize>,
    /// Whether an output has `tkeep`.
    pub has_keep: bool,
}

impl Bus {
    /// The stream as it is. Any spare lanes count as elements.
    pub fn of(stream: Stream) -> Self {
        Self {
            elements: stream.beats() * stream.lanes,
            lanes: stream.lanes,
            range: stream.range,
            lines: None,
            has_keep: false,
        }
    }

    /// The lanes that ever hold an element, as blocks take them.
    pub fn stream(self) -> Stream {
        let channels = if self.elements.is_multiple_of(self.lanes) { self.lanes } else { self.elements };
        Stream { pixels: self.elements / channels, channels, lanes: self.lanes.min(channels), range: self.range }
    }

    pub fn beats(self) -> usize {
        self.elements.div_ceil(self.lanes)
    }

    /// The beats up to each `tlast`.
    pub fn packet_beats(self) -> usize {
        self.beats() / self.lines.unwrap_or(1)
    }

    pub fn pitch(self) -> u32 {
        self.stream().pitch()
    }

    /// The width of `tdata`.
    pub fn bits(self) -> usize {
        self.lanes * self.pitch() as usize
    }

    /// The lanes that hold elements in a frame's last beat.
    pub fn last_lanes(self) -> usize {
        self.elements - (self.beats() - 1) * self.lanes
    }
}

/// `s_axis`, or on a side with several ports `s0_axis`, `s1_axis` and so on. `side` is `s` or `m`.
pub fn port_name(side: char, port: usize, count: usize) -> String {
    format!("{side}{}_axis", super::number(port, count))
}

impl Design {
    fn intake(&self, port: usize) -> Option<&Intake> {
        self.interface.inputs.get(port)?.as_ref()
    }

    pub fn input_bus(&self, port: usize) -> Bus {
        self.intake(port).map_or(Bus::of(self.inputs[port]), |intake| intake.bus)
    }

    /// What an input port carries, and the blocks between that and its tensor.
    pub fn input_row(&self, port: usize) -> (Stream, &[Block]) {
        self.intake(port).map_or((self.inputs[port], &[]), |intake| (intake.bus.stream(), &intake.blocks))
    }

    pub fn output_bus(&self, port: usize) -> Bus {
        self.interface.outputs.get(port).copied().flatten().unwrap_or(Bus::of(self.outputs[port].stream))
    }
}
