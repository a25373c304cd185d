//! The valid/ready stream that joins all blocks.

use super::rule::{Invalid, at_most, positive, require};
use crate::circuit::{Builder, Net, Range};
use serde::{Deserialize, Serialize};

/// The layout of a frame on a stream.
///
/// A pixel takes `ceil(channels / lanes)` beats. The spare lanes of its last beat hold values that mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    pub pixels: usize,
    pub channels: usize,
    pub lanes: usize,
    pub range: Range,
}

impl Stream {
    pub fn check(self) -> Result<(), Invalid> {
        positive([("a stream's pixels", self.pixels), ("a stream's lanes", self.lanes)])?;
        at_most("a stream's lanes", self.lanes, self.channels)
    }

    /// The padding is one of the stream's codes.
    pub(super) fn check_fill(self, fill: i64) -> Result<(), Invalid> {
        let Range { low, high } = self.range;
        require((low..=high).contains(&fill), format_args!("fill must be from {low} to {high}, not {fill}"))
    }

    pub fn beats_per_pixel(self) -> usize {
        self.channels.div_ceil(self.lanes)
    }

    pub fn beats(self) -> usize {
        self.pixels * self.beats_per_pixel()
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
        let b = self.valid.builder();
        let ready = b.outer_wire(Range::BIT);
        self.ready.drive(b.input("m_axis_tready", ready));
        Self {
            data: b.output_bus("m_axis_tdata", &self.data, pitch),
            valid: b.output("m_axis_tvalid", self.valid),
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

    /// Copies the stream to several receivers, each of which takes a beat when it can.
    pub fn fork(self, name: &str, receivers: usize) -> Vec<Self> {
        if receivers == 1 {
            return vec![self];
        }
        let b = self.valid.builder();
        b.stage(&format!("Copies {name} to {receivers} readers. Its beat passes once each has taken it."));
        let all_served = b.wire(Range::BIT);
        self.ready.drive(all_served);
        let branch = |_| {
            let taken = b.register(&format!("{name}_taken"), Range::BIT, Some(0));
            let flow = Self::new(self.data.clone(), self.valid & !*taken);
            let served = *taken | flow.ready;
            taken.set(self.valid & served & !all_served);
            (flow, served)
        };
        let (flows, served): (Vec<_>, Vec<_>) = b.each("reader", 0..receivers, branch).into_iter().unzip();
        all_served.drive(all(b, served));
        flows
    }
}

pub fn all<'b>(b: &'b Builder, bits: impl IntoIterator<Item = Net<'b>>) -> Net<'b> {
    bits.into_iter().fold(b.constant(1), |all, bit| all & bit)
}

/// The name of a module's input stream.
pub fn input_port(index: usize) -> String {
    if index == 0 { "s_axis".into() } else { format!("s{index}_axis") }
}
