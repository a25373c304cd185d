//! How a model's own input and output are laid out, beside the streams' row, column, channel.

use crate::float;
use crate::graph::Shape;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    /// One sample's dimensions, without the batch.
    pub dims: Vec<usize>,
    /// Whether the first of them is the channel. If not, the model's order is the stream's.
    pub channels_first: bool,
}

/// In the order of the graph's inputs and outputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredPorts")]
pub struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredPorts {
    Lists {
        inputs: Vec<Port>,
        outputs: Vec<Port>,
    },
    /// As in the build folders of release 0.1.0.
    OneEach {
        input: Port,
        output: Port,
    },
}

impl From<StoredPorts> for Ports {
    fn from(stored: StoredPorts) -> Self {
        match stored {
            StoredPorts::Lists { inputs, outputs } => Self { inputs, outputs },
            StoredPorts::OneEach { input, output } => Self { inputs: vec![input], outputs: vec![output] },
        }
    }
}

impl Port {
    pub fn channels_last(shape: Shape) -> Self {
        let dims =
            if shape.pixels() == 1 { vec![shape.channels] } else { vec![shape.height, shape.width, shape.channels] };
        Self { dims, channels_first: false }
    }

    pub fn elements(&self) -> usize {
        self.dims.iter().product()
    }

    /// Element `i` of the stream is element `sources[i]` of the model's tensor.
    pub fn sources(&self) -> Vec<u32> {
        let channels = self.dims.first().copied().filter(|_| self.channels_first).unwrap_or(1);
        let pixels = self.elements() / channels;
        (0..self.elements()).map(|at| (at % channels * pixels + at / channels) as u32).collect()
    }

    /// Whole samples, from the model's order to the stream's.
    pub fn to_stream<T: Copy>(&self, samples: &[T]) -> Vec<T> {
        let sources = self.sources();
        samples.chunks(sources.len()).flat_map(|sample| sources.iter().map(|&at| sample[at as usize])).collect()
    }

    /// Whole frames, from the stream's order to the model's.
    pub fn from_stream<T: Copy>(&self, frames: &[T]) -> Vec<T> {
        let (sources, mut samples) = (self.sources(), frames.to_vec());
        for (sample, frame) in samples.chunks_mut(sources.len()).zip(frames.chunks(sources.len())) {
            sources.iter().zip(frame).for_each(|(&at, &value)| sample[at as usize] = value);
        }
        samples
    }
}

impl Ports {
    /// The ports of a network that was not imported.
    pub fn channels_last(model: &float::Model) -> Self {
        let port = |tensor| Port::channels_last(model.shape(tensor));
        Self { inputs: model.input_tensors().map(port).collect(), outputs: model.output_tensors().map(port).collect() }
    }
}
