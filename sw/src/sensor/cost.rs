//! What one inference costs: exact counts, and an estimate of their energy.

use super::{Kernel, Sensor};
use crate::data::{Invalid, within};
use crate::graph::Shape;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_PJ: f64 = 1e9;

/// The energy of each counted operation. The defaults are from published models, which docs/controls.md names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Energy {
    /// The ADC's figure of merit: a conversion takes this times 2 to the power of `adc_bits`.
    pub adc_step_pj: f64,
    /// To send one bit from the sensor to the digital hardware.
    pub bit_pj: f64,
    /// For one multiply-accumulate of the digital network.
    pub mac_pj: f64,
}

impl Default for Energy {
    fn default() -> Self {
        Self { adc_step_pj: 0.1, bit_pj: 10.0, mac_pj: 0.3 }
    }
}

impl Energy {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        within("energy.adc_step_pj", self.adc_step_pj, 0.0..=MAX_PJ)?;
        within("energy.bit_pj", self.bit_pj, 0.0..=MAX_PJ)?;
        within("energy.mac_pj", self.mac_pj, 0.0..=MAX_PJ)
    }
}

/// For one inference, with nothing kept from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub adc_conversions: u64,
    pub bits_read_out: u64,
    /// Those of the photocurrent kernel, to which the estimate gives no energy.
    pub analogue_macs: u64,
    pub digital_macs: u64,
    pub estimated_adc_nj: f64,
    pub estimated_readout_nj: f64,
    pub estimated_network_nj: f64,
    /// The sum of those three.
    pub estimated_energy_nj: f64,
}

impl Sensor {
    /// How many frames a conventional sensor stacks, unless the user says.
    pub const USUAL_STACK: usize = 4;

    /// The cost of this sensor on an array of this shape, before a network of `digital_macs`.
    pub fn cost(&self, array: Shape, digital_macs: u64) -> Cost {
        let adc_conversions = self.output(array).elements() as u64;
        let bits_read_out = adc_conversions * u64::from(self.adc_bits);
        let summed_channels = if self.kernel.is_trained() { array.channels } else { 1 };
        let cells = if self.kernel.is_none() { 0 } else { self.window(array).taps() * summed_channels };
        let Energy { adc_step_pj, bit_pj, mac_pj } = self.energy;
        let [adc, readout, network] =
            [(adc_conversions << self.adc_bits, adc_step_pj), (bits_read_out, bit_pj), (digital_macs, mac_pj)]
                .map(|(count, pj)| count as f64 * pj / 1e3);
        Cost {
            adc_conversions,
            bits_read_out,
            analogue_macs: adc_conversions * cells as u64,
            digital_macs,
            estimated_adc_nj: adc,
            estimated_readout_nj: readout,
            estimated_network_nj: network,
            estimated_energy_nj: adc + readout + network,
        }
    }

    /// The same pixels, noise and ADC, with no memory and no kernel: first with a frame difference, then with `stack`
    /// stacked frames.
    pub fn conventional(&self, stack: usize) -> [Self; 2] {
        [(true, 1), (false, stack)].map(|(frame_difference, stacked_frames)| Self {
            memory: false,
            frame_difference,
            stacked_frames,
            stride: 1,
            ..self.with_kernel(Kernel::default())
        })
    }

    /// With another kernel, and the ADC range that suits it.
    pub fn with_kernel(&self, kernel: Kernel) -> Self {
        Self { kernel, adc_full_scale_na: None, ..self.clone() }
    }
}
