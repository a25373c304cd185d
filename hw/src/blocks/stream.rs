//! The valid/ready stream that joins all blocks.

use super::rule::{Invalid, divides, equals, positive, require};
use crate::circuit::{Builder, Net, Range};
use serde::{Deserialize, Serialize};

/// The layout of a frame on a stream.
///
/// A pixel takes `ceil(channels / lanes)` beats. The spare lanes of its last beat hold values that mean nothing. With
/// more lanes than channels, a beat holds several whole pixels, and a frame whole beats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    pub pixels: usize,
    pub channels: usize,
    pub lanes: usize,
    pub range: Range,
}

impl Stream {
    pub fn check(self) -> Result<(), Invalid> {
        positive([
            ("a stream's pixels", self.pixels),
            ("a stream's channels", self.channels),
            ("a stream's lanes", self.lanes),
        ])?;
        if self.lanes > self.channels {
            divides(("a stream's channels", self.channels), ("any larger number of lanes", self.lanes))?;
            divides(("the pixels in a beat", self.pixels_per_beat()), ("a stream's pixels", self.pixels))?;
        }
        Ok(())
    }

    /// The inputs of one block have the same pixels and lanes.
    pub(super) fn check_alike(inputs: &[Self]) -> Result<(), Invalid> {
        inputs.iter().try_for_each(|input| {
            equals("each input's pixels", input.pixels, inputs[0].pixels)?;
            equals("each input's lanes", input.lanes, inputs[0].lanes)
        })
    }

    /// The padding is one of the stream's codes.
    pub(super) fn check_fill(self, fill: i64) -> Result<(), Invalid> {
        let Range { low, high } = self.range;
        require((low..=high).contains(&fill), format_args!("fill must be from {low} to {high}, not {fill}"))
    }

    pub fn elements(self) -> usize {
        self.pixels * self.channels
    }

    pub fn beats_per_pixel(self) -> usize {
        self.channels.div_ceil(self.lanes)
    }

    pub fn beats(self) -> usize {
        self.pixels / self.pixels_per_beat() * self.beats_per_pixel()
    }

    pub fn pixels_per_beat(self) -> usize {
        (self.lanes / self.channels).max(1)
    }

    /// The same beats, with every `count` pixels taken as one.
    pub fn grouped(self, count: usize) -> Self {
        Self { pixels: self.pixels / count, channels: self.channels * count, ..self }
    }

    pub fn has_spare_lanes(self) -> bool {
        self.beats() * self.lanes > self.elements()
    }

    /// The bits from one lane to the next at the ports of a layer or a design: whole bytes.
    pub fn pitch(self) -> u32 {
        self.range.bits().next_multiple_of(8)
    }
}

/// The nets of a stream. A beat passes in each cycle where `valid` and `ready` are both high.
#[derive(Clone)]
pub struct Flow<'b> {
    pub data: Vec<Net<'b>>,
    pub valid: Net<'b>,
    /// A wire that the receiver drives.
    pub ready: Net<'b>,
}

impl<'b> Flow<'b> {
    pub fn new(data: Vec<Net<'b>>, valid: Net<'b>) -> Self {
        Self { data, valid, ready: valid.builder().wire(Range::BIT) }
    }

    /// A stream that comes from outside the design.
    pub fn outside(b: &'b Builder, stream: Stream) -> Self {
        Self::new((0..stream.lanes).map(|_| b.wire(stream.range)).collect(), b.wire(Range::BIT))
    }

    /// Says in which cycle of its job a block's output can leave.
    pub fn at_cycle(self, cycle: usize) -> Self {
        Self { valid: self.valid.at_cycle(cycle), ..self }
    }

    /// Drives `ready`, and returns whether a beat passes.
    pub fn accept(&self, ready: Net<'b>) -> Net<'b> {
        self.ready.drive(ready);
        self.valid & ready
    }

    /// Brings the stream into the current module through the ports `{port}_tdata`, `_tvalid` and `_tready`.
    pub fn enter(&self, port: &str, pitch: Option<u32>) -> Self {
        let b = self.valid.builder();
        let data = b.input_bus(&format!("{port}_tdata"), &self.data, pitch);
        let inner = Self::new(data, b.input(&format!("{port}_tvalid"), self.valid));
        self.ready.drive(b.output(&format!("{port}_tready"), inner.ready));
        inner
    }

    /// Sends the stream out of the current module through the ports `m_axis_tdata`, `_tvalid` and `_tready`.
    pub fn leave(&self, pitch: Option<u32>) -> Self {
        self.leave_by("m_axis", pitch)
    }

    pub fn leave_by(&self, port: &str, pitch: Option<u32>) -> Self {
        let b = self.valid.builder();
        let ready = b.outer_wire(Range::BIT);
        self.ready.drive(b.input(&format!("{port}_tready"), ready));
        Self {
            data: b.output_bus(&format!("{port}_tdata"), &self.data, pitch),
            valid: b.output(&format!("{port}_tvalid"), self.valid),
            ready,
        }
    }

    /// Gives every lane the width of `range`, even one that is constant.
    pub fn with_range(self, range: Range) -> Self {
        let lane = |value: &Net<'b>| {
            let lane = value.builder().wire(range);
            lane.drive(*value);
            lane
        };
        Self { data: self.data.iter().map(lane).collect(), ..self }
    }
}

pub fn all<'b>(b: &'b Builder, bits: impl IntoIterator<Item = Net<'b>>) -> Net<'b> {
    bits.into_iter().fold(b.constant(1), |all, bit| all & bit)
}

/// The name of a module's input stream.
pub fn input_port(index: usize) -> String {
    if index == 0 { "s_axis".into() } else { format!("s{index}_axis") }
}
