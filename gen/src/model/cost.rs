//! What an inference costs behind the spec's sensor, and behind a conventional one.

use crate::spec::Layers;
use serde::{Deserialize, Serialize};
use sw::architecture::{Architecture, Layer, Weighted};
use sw::sensor::{Cost, Energy, Sensor};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Costs {
    pub sensor: Cost,
    /// The same layers behind each conventional sensor that they can follow.
    pub conventional: Vec<Conventional>,
    pub constants: Energy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conventional {
    /// The frames that are converted for an inference. A frame difference is taken before the ADC, and counts as one.
    pub frames: usize,
    #[serde(flatten)]
    pub cost: Cost,
}

impl Costs {
    /// `None` if the spec has no `sensor:` section.
    pub fn of(layers: &Layers) -> Option<Self> {
        let own = layers.sensor.as_ref()?;
        let cost = |sensor: &Sensor, network| sensor.cost(layers.array, macs(network));
        let conventional = layers.conventional.iter();
        Some(Self {
            sensor: cost(own, &layers.architecture),
            conventional: conventional
                .map(|(sensor, network)| Conventional { frames: sensor.stacked_frames, cost: cost(sensor, network) })
                .collect(),
            constants: own.energy,
        })
    }
}

/// Multiply-accumulates in one frame, padded taps included.
pub fn macs(network: &Architecture) -> u64 {
    let by_node = network.nodes.iter().map(|node| {
        let input = network.shape(node.inputs[0]);
        let for_each_output = match node.op {
            Layer::Weighted(Weighted { window: Some(window), groups, .. }) => window.taps() * input.channels / groups,
            Layer::Weighted(_) => input.elements(),
            _ => 0,
        };
        for_each_output as u64 * node.shape.elements() as u64
    });
    by_node.sum()
}
