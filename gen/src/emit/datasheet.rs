//! One page for the engineer who wires the design in.

use super::fill;
use super::ports::{StreamPort, for_each_port};
use crate::model::Port;
use crate::plan::{LayerPlan, Plan};
use sw::fixed::Model;

const SEVERAL_PORTS: &str = "
The ports need not keep step, but the design holds less than a frame of most streams. Serve all of them at once: a
sender that finishes a frame on one port before it starts on the next, or a receiver that does, can wait for ever.
";

pub(super) fn datasheet(plan: &Plan, model: &Model, classes: &[String]) -> String {
    let design = &plan.design;
    let (graph, streams) = (&model.graph, StreamPort::all(design));
    let (mut rows, mut channel_tables) = (String::new(), String::new());
    for StreamPort { name, is_input, index, stream, .. } in &streams {
        let (own_name, shape, encoding) = match is_input {
            true => (&graph.inputs[*index].name, graph.inputs[*index].shape, model.input(*index)),
            false => (&graph.outputs[*index].name, graph.shape(graph.outputs[*index].tensor), model.output(*index)),
        };
        let port = Port::new(shape, encoding);
        let (shape, meaning) = match port.differing_channels() {
            _ if !is_input && design.outputs[*index].gives_class() => {
                ("1".into(), "the index of the first largest score".into())
            }
            Some(count) => {
                channel_tables += &format!("\n| Channel of `{name}` | Value |\n|---|---|\n");
                channel_tables.extend((0..count).map(|channel| format!("| {channel} | {} |\n", value(&port, channel))));
                (shape.to_string(), "by channel, as below".into())
            }
            None => (shape.to_string(), value(&port, 0)),
        };
        let sign = if stream.range.signed() { "signed" } else { "unsigned" };
        let codes = format!("{}-bit {sign}, in {} bits", stream.range.bits(), stream.pitch());
        rows += &format!(
            "| `{name}` | {} | {shape} | {codes} | {} | {} | {meaning} |\n",
            code(own_name),
            stream.lanes,
            stream.beats()
        );
    }
    let layer = |layer: &LayerPlan| {
        let LayerPlan { name, description, cycles, multipliers, .. } = layer;
        format!("| {} | {} | {cycles} | {multipliers} |\n", code(name), code(description))
    };
    let heading = if graph.output_frame().elements() == 1 { "Above a half" } else { "Output" };
    let classes: String =
        classes.iter().enumerate().map(|(index, name)| format!("| {index} | {} |\n", code(name))).collect();
    fill(
        &for_each_port(include_str!("templates/datasheet.md"), &streams),
        &[
            ("name", &design.name),
            ("top", &design.top()),
            ("several", &if streams.len() > 2 { SEVERAL_PORTS } else { "" }),
            ("streams", &rows),
            ("channels", &channel_tables),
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

/// Any text, as code in a table's cell.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(char::is_control, " ").replace('`', "'").replace('\\', "/").replace('|', "\\|"))
}
