//! One page for the engineer who wires the design in.

use super::fill;
use super::ports::{StreamPort, for_each_port};
use crate::model::Port;
use crate::plan::{LayerPlan, Plan};
use hw::design::Family;
use sw::fixed::Model;

/// Five times as long as an iCE40's block RAM reads zero after configuration.
const ICE40_RESET_MICROSECONDS: f64 = 15.0;

const SEVERAL_PORTS: &str = "
The ports need not keep step, but the design holds less than a frame of most streams. Serve all of them at once: a
sender that finishes a frame on one port before it starts on the next, or a receiver that does, can wait for ever.
";

const FRAMES: &str = "\
A frame whose `tlast` comes early is filled up with zeros, and still gives an output. One that lacks its `tlast` ends at
its proper length.
";

const VIDEO: &str = "\
A short line or frame of video is filled up with zeros, and still gives an output. Beats past the end of a line or a frame
are dropped, and the next `tuser` starts a frame afresh.
";

const CONTINUOUS: &str = "\
Frames are consecutive pieces of one signal. Layers keep their history from each to the next, and only reset clears it.
";

pub(super) fn datasheet(plan: &Plan, model: &Model, classes: &[String]) -> String {
    let design = &plan.design;
    let (graph, streams) = (&model.graph, StreamPort::all(design));
    let (mut rows, mut channel_tables) = (String::new(), String::new());
    for stream @ StreamPort { name, bus, .. } in &streams {
        let (own_name, shape, port) = stream.tensor(design, model);
        let (shape, meaning) = match port.differing_channels() {
            _ if stream.gives_class(design) => ("1".into(), "the index of the first largest score".into()),
            Some(count) => {
                channel_tables += &format!("\n| Channel of `{name}` | Value |\n|---|---|\n");
                channel_tables.extend((0..count).map(|channel| format!("| {channel} | {} |\n", value(&port, channel))));
                (shape.to_string(), "by channel, as below".into())
            }
            None => (shape.to_string(), value(&port, 0)),
        };
        let sign = if bus.range.signed() { "signed" } else { "unsigned" };
        let codes = format!("{}-bit {sign}, in {} bits", bus.range.bits(), bus.pitch());
        rows += &format!(
            "| `{name}` | {} | {shape} | {codes} | {} | {} | {meaning} |\n",
            code(own_name),
            bus.lanes,
            bus.beats()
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
        &for_each_port(include_str!("templates/datasheet.md"), design),
        &[
            ("name", &design.name),
            ("top", &design.top()),
            ("several", &if streams.len() > 2 { SEVERAL_PORTS } else { "" }),
            ("reset", &reset(plan)),
            ("framing", &(framing(plan, &streams) + if graph.continuous { CONTINUOUS } else { "" })),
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

/// How long reset must last.
fn reset(plan: &Plan) -> String {
    let cycles = (ICE40_RESET_MICROSECONDS * plan.clock_mhz).ceil().max(16.0);
    let wait = format!(
        "{ICE40_RESET_MICROSECONDS} microseconds ({cycles} cycles at {} MHz), since block RAM reads zero at first",
        plan.clock_mhz
    );
    match plan.design.placement.family {
        Some(Family::Ice40) => format!("16 cycles, and after configuration for {wait}"),
        None => format!("16 cycles, and after an iCE40's configuration for {wait}"),
        Some(_) => "16 cycles after power-up".into(),
    }
}

/// What becomes of misplaced markers, and what a video source may count on.
fn framing(plan: &Plan, ports: &[StreamPort]) -> String {
    let has_input = |is_video: bool| ports.iter().any(|port| port.is_input && port.bus.lines.is_some() == is_video);
    let timing = plan.timing.map(|timing| {
        format!(
            "At {} MHz or more, a source with a line in every {:.1} cycles and a frame in every {:.0} is never held back, as\n\
             long as each output's beats are taken as they come. The FIFO for that is in `input_stage`.\n",
            plan.clock_mhz, timing.line_cycles, timing.frame_cycles
        )
    });
    let parts = [has_input(false).then_some(FRAMES), has_input(true).then_some(VIDEO), timing.as_deref()];
    parts.into_iter().flatten().collect()
}

/// What a code of one channel means.
fn value(port: &Port, channel: usize) -> String {
    format!("(code - {}) * {}", port.zero_point.get(channel), port.scale.get(channel)).replace("- -", "+ ")
}

/// Any text, as code in a table's cell.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(char::is_control, " ").replace('`', "'").replace('\\', "/").replace('|', "\\|"))
}
