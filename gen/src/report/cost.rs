//! The cost of an inference, in words and as a table.

use super::numbers::{count, rate};
use crate::model::Costs;
use sw::sensor::{Cost, Energy};

pub const HEADINGS: [&str; 4] = ["ADC conversions", "Bits read out", "Digital MACs", "Estimated energy (nJ)"];

/// The cells under [`HEADINGS`].
pub fn cells(cost: &Cost) -> [String; 4] {
    [count(cost.adc_conversions), count(cost.bits_read_out), count(cost.digital_macs), rate(cost.estimated_energy_nj)]
}

/// What the energy figures rest on.
pub fn basis(&Energy { adc_step_pj, bit_pj, mac_pj }: &Energy) -> String {
    format!(
        "Energy is an estimate for one inference, at {adc_step_pj} pJ an ADC step, {bit_pj} pJ a bit and {mac_pj} pJ a \
         multiply-accumulate (`sensor.energy`). It leaves out the pixels' bias, memories, clocks and leakage."
    )
}

fn named(costs: &Costs) -> impl Iterator<Item = (String, &Cost)> {
    let name = |frames| match frames {
        1 => "Conventional, one frame or difference".to_owned(),
        _ => format!("Conventional, {frames} stacked frames"),
    };
    let conventional = costs.conventional.iter().map(move |other| (name(other.frames), &other.cost));
    [("This sensor".to_owned(), &costs.sensor)].into_iter().chain(conventional)
}

/// A row for each sensor, under a row of headings.
pub fn rows(costs: &Costs) -> Vec<Vec<String>> {
    let header = ["Sensor"].into_iter().chain(HEADINGS).map(String::from).collect();
    let row = |(name, cost)| [name].into_iter().chain(cells(cost)).collect();
    [header].into_iter().chain(named(costs).map(row)).collect()
}

/// A line for each sensor, with a topic for the first.
pub fn lines(costs: &Costs) -> impl Iterator<Item = (&'static str, String)> {
    let line = |(name, cost)| {
        let [conversions, bits, macs, energy] = cells(cost);
        format!("{name}: {conversions} ADC conversions, {bits} bits, {macs} MACs; an estimated {energy} nJ")
    };
    ["cost"].into_iter().chain(std::iter::repeat("")).zip(named(costs).map(line))
}
