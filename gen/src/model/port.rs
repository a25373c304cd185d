//! How values travel through a stream port, as reports give it.

use serde::{Deserialize, Serialize};
use serde_json::Number;
use std::fmt;
use sw::fixed::{Encoding, Model, Unit};
use sw::graph::Shape;

/// real value = (code - `zero_point`) * `scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub shape: Vec<usize>,
    pub bits: u32,
    pub signed: bool,
    pub lanes: usize,
    pub scale: ByChannel,
    pub zero_point: ByChannel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ByChannel {
    All(Number),
    Each(Vec<Number>),
}

impl ByChannel {
    fn new(numbers: impl Iterator<Item = Option<Number>>) -> Self {
        let mut numbers: Vec<Number> = numbers.map(|number| number.expect("a port's units are finite")).collect();
        if numbers.iter().all(|number| *number == numbers[0]) {
            Self::All(numbers.remove(0))
        } else {
            Self::Each(numbers)
        }
    }

    pub fn get(&self, channel: usize) -> &Number {
        match self {
            Self::All(number) => number,
            Self::Each(numbers) => &numbers[channel],
        }
    }
}

impl fmt::Display for ByChannel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All(number) => number.fmt(f),
            Self::Each(_) => f.write_str("by channel"),
        }
    }
}

impl Port {
    pub fn new(shape: Shape, encoding: Encoding) -> Self {
        let Shape { height, width, channels } = shape;
        let units = || (0..encoding.units.len().max(1)).map(|channel| encoding.unit(channel));
        let zero_point = |Unit { zero_point, .. }| match zero_point as i64 {
            whole if whole as f64 == zero_point => Some(whole.into()),
            _ => Number::from_f64(zero_point),
        };
        Self {
            shape: if shape.pixels() == 1 { vec![channels] } else { vec![height, width, channels] },
            bits: encoding.format.bits(),
            signed: encoding.format.signed(),
            lanes: 1,
            scale: ByChannel::new(units().map(|unit| Number::from_f64(unit.scale))),
            zero_point: ByChannel::new(units().map(zero_point)),
        }
    }

    /// A model's input and its output.
    pub fn both(model: &Model) -> [Self; 2] {
        [Self::new(model.graph.frame(), model.input(0)), Self::new(model.graph.output_frame(), model.output(0))]
    }

    /// The same values on a stream of the design.
    pub fn on(self, stream: hw::blocks::Stream) -> Self {
        Self { bits: stream.range.bits(), signed: stream.range.signed(), lanes: stream.lanes, ..self }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn element_bytes(&self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    /// How many channels there are, if they differ in scale or zero point.
    pub fn differing_channels(&self) -> Option<usize> {
        [&self.scale, &self.zero_point].into_iter().find_map(|numbers| match numbers {
            ByChannel::All(_) => None,
            ByChannel::Each(numbers) => Some(numbers.len()),
        })
    }
}
