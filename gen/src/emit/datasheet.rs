//! One page for the engineer who wires the design in.

use super::fill;
use super::integration::beat_bits;
use crate::model::Port;
use crate::plan::{LayerPlan, Plan};
use hw::blocks::{Block, Stream};
use sw::fixed::Model;
use sw::graph::Tensor;

pub(super) fn datasheet(plan: &Plan, model: &Model, classes: &[String]) -> String {
    let design = &plan.design;
    let ports = Port::both(model);
    let [input, scores] = [(&ports[0], Tensor::INPUT), (&ports[1], model.graph.last())].map(|(port, tensor)| {
        let meaning = if port.differing_channels().is_some() { "by channel, as below".into() } else { value(port, 0) };
        (model.graph.shape(tensor).to_string(), meaning)
    });
    let output = if design.tail.contains(&Block::Winner) {
        ("1".into(), "the index of the first largest score".into())
    } else {
        scores
    };
    let layer = |layer: &LayerPlan| {
        let LayerPlan { name, description, cycles, multipliers, .. } = layer;
        format!("| {} | {} | {cycles} | {multipliers} |\n", code(name), code(description))
    };
    let heading = if ports[1].elements() == 1 { "Above a half" } else { "Output" };
    let classes: String =
        classes.iter().enumerate().map(|(index, name)| format!("| {index} | {} |\n", code(name))).collect();
    fill(
        include_str!("templates/datasheet.md"),
        &[
            ("name", &design.name),
            ("top", &design.top()),
            ("input_bits", &beat_bits(design.input)),
            ("output_bits", &beat_bits(design.output)),
            ("input", &stream_row(design.input, input)),
            ("output", &stream_row(design.output, output)),
            ("channels", &(channels("Input", &ports[0]) + &channels("Output", &ports[1]))),
            (
                "classes",
                &if classes.is_empty() { classes } else { format!("\n| {heading} | Class |\n|---|---|\n{classes}") },
            ),
            ("cycles", &plan.cycles_per_frame),
            ("latency", &plan.latency_cycles),
            ("mhz", &plan.clock_mhz),
            ("rate", &format!("{:.1}", plan.frames_per_second())),
            ("multipliers", &plan.multipliers),
            ("resources", &plan.resources.by_name().map(|(name, count)| format!("{count} {name}")).join(", ")),
            ("family", &format!("{:?}", design.placement.costed_family())),
            ("layers", &plan.layers.iter().map(layer).collect::<String>()),
        ],
    )
}

/// What a code of one channel means.
fn value(port: &Port, channel: usize) -> String {
    format!("(code - {}) * {}", port.zero_point.get(channel), port.scale.get(channel)).replace("- -", "+ ")
}

/// A table of the port's channels, if they differ.
fn channels(side: &str, port: &Port) -> String {
    let rows = |count: usize| (0..count).map(|at| format!("| {at} | {} |\n", value(port, at))).collect::<String>();
    port.differing_channels()
        .map_or(String::new(), |count| format!("\n| {side} channel | Value |\n|---|---|\n{}", rows(count)))
}

fn stream_row(stream: Stream, (shape, meaning): (String, String)) -> String {
    let sign = if stream.range.signed() { "signed" } else { "unsigned" };
    let (bits, pitch, beats) = (stream.range.bits(), stream.pitch(), stream.beats());
    format!("{shape} | {bits}-bit {sign}, in {pitch} bits | {} | {beats} | {meaning}", stream.lanes)
}

/// Any text, as code in a table's cell.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(char::is_control, " ").replace('`', "'").replace('\\', "/").replace('|', "\\|"))
}
