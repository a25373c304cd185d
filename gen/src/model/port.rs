//! How values travel through a stream port, as reports give it.

use hw::design::{Bus, Design};
use serde::{Deserialize, Serialize};
use serde_json::Number;
use std::fmt;
use sw::fixed::{Encoding, Format, Model, Unit};
use sw::graph::Shape;

/// A design's ports, in the model's order. In JSON, a side with one port has `input` or `output`, and a side with
/// several has a list, `inputs` or `outputs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "StreamsJson", try_from = "StreamsJson")]
pub struct Streams {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

#[derive(Serialize, Deserialize)]
struct StreamsJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Port>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inputs: Option<Vec<Port>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Port>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outputs: Option<Vec<Port>>,
}

impl From<Streams> for StreamsJson {
    fn from(Streams { inputs, outputs }: Streams) -> Self {
        let [(input, inputs), (output, outputs)] =
            [inputs, outputs].map(|mut side| if side.len() == 1 { (side.pop(), None) } else { (None, Some(side)) });
        Self { input, inputs, output, outputs }
    }
}

impl TryFrom<StreamsJson> for Streams {
    type Error = &'static str;

    fn try_from(StreamsJson { input, inputs, output, outputs }: StreamsJson) -> Result<Self, Self::Error> {
        let side = |one: Option<Port>, several: Option<Vec<Port>>| {
            one.map(|port| vec![port]).or(several).filter(|ports| !ports.is_empty()).ok_or("a side has no port")
        };
        Ok(Self { inputs: side(input, inputs)?, outputs: side(output, outputs)? })
    }
}

impl Streams {
    /// The ports of a model, before there is a design to name them and set their lanes.
    pub fn of(model: &Model) -> Self {
        let graph = &model.graph;
        let inputs = graph.inputs.iter().enumerate().map(|(index, input)| Port {
            name: (graph.inputs.len() > 1).then(|| input.name.clone()),
            ..Port::new(input.shape, model.input(index))
        });
        let outputs = graph.outputs.iter().enumerate().map(|(index, output)| Port {
            name: (graph.outputs.len() > 1).then(|| output.name.clone()),
            ..Port::new(graph.shape(output.tensor), model.output(index))
        });
        Self { inputs: inputs.collect(), outputs: outputs.collect() }
    }

    /// The same values on the streams of `design`.
    pub fn on(self, design: &Design) -> Self {
        let inputs = self.inputs.into_iter().enumerate();
        let outputs = self.outputs.into_iter().enumerate();
        Self {
            inputs: inputs.map(|(at, port)| port.on(design.input_bus(at), design.input_port(at))).collect(),
            outputs: outputs.map(|(at, port)| port.on(design.output_bus(at), design.output_port(at))).collect(),
        }
    }
}

/// real value = (code - `zero_point`) * `scale`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// On a side with several ports: the model's name for this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Likewise, once there is a design: what its signals' names start with, such as `s0_axis`.
    #[serde(rename = "port", default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    pub shape: Vec<usize>,
    pub bits: u32,
    pub signed: bool,
    pub lanes: usize,
    /// `video` for a port with `tuser`, and `tlast` on each line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framing: Option<String>,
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
            name: None,
            prefix: None,
            shape: if shape.pixels() == 1 { vec![channels] } else { vec![height, width, channels] },
            bits: encoding.format.bits(),
            signed: encoding.format.signed(),
            lanes: 1,
            framing: None,
            scale: ByChannel::new(units().map(|unit| Number::from_f64(unit.scale))),
            zero_point: ByChannel::new(units().map(zero_point)),
        }
    }

    /// One that gives the index of a class.
    pub fn class() -> Self {
        Self::new(Shape::flat(1), Encoding { format: Format::new(8, false, 1.0, 0), units: &[] })
    }

    fn on(self, Bus { range, lanes, lines, .. }: Bus, prefix: String) -> Self {
        let (prefix, framing) = (self.name.is_some().then_some(prefix), lines.map(|_| "video".into()));
        Self { prefix, bits: range.bits(), signed: range.signed(), lanes, framing, ..self }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn element_bytes(&self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    pub fn frame_bytes(&self) -> usize {
        self.elements() * self.element_bytes()
    }

    /// How many channels there are, if they differ in scale or zero point.
    pub fn differing_channels(&self) -> Option<usize> {
        [&self.scale, &self.zero_point].into_iter().find_map(|numbers| match numbers {
            ByChannel::All(_) => None,
            ByChannel::Each(numbers) => Some(numbers.len()),
        })
    }
}
