//! `report.html`: one page, with no scripts and nothing to fetch.

use super::numbers::{count, percent, rate};
use super::{Report, cost, text};
use crate::hardware::Hardware;
use crate::model::{Port, Streams};
use crate::simulation::Simulation;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::collections::BTreeMap;

/// SVG by the stem of its file.
type Figures<'a> = BTreeMap<&'a str, &'a str>;

pub fn page(report: &Report, svg: &Figures<'_>) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (report.name) " - Systole" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (report.name) }
                p.quiet { "Built by Systole " (env!("CARGO_PKG_VERSION")) @if let Some(top) = &report.top { ". Top module " code { (top) } } "." }
                @for warning in &report.warnings { p.warning { (warning) } }
                (cards(report))
                @if let Some(repeats) = text::repeats(report) { p { (repeats) "." } }
                p { (text::fidelity(report)) @if report.softmax_left_out { " " (text::SOFTMAX) } }
                @if let (Some(hardware), Some(simulation)) = (&report.hardware, &report.simulation) {
                    (pipeline(hardware, simulation))
                    @if let Some(synthesis) = &report.synthesis {
                        h2 { "Synthesis" }
                        p { "By " (synthesis.tools.join(" and ")) @if let Some(board) = &synthesis.board { ", with the UART bridge for the " (board) } "." }
                        (grid(&text::synthesis_rows(hardware, synthesis)))
                    }
                }
                @if let Some(training) = &report.training {
                    h2 { "Training" }
                    p {
                        "Trained to epoch " (training.history.len()) " at " (rate(training.images_per_second)) " images/s"
                        @if training.quantisation_aware { ", quantisation-aware" } ". " (training.fit.describe(training.loss))
                    }
                    (figures(svg, &[("loss", ""), ("accuracy", ""), ("learning_rate", "")]))
                }
                @if svg.contains_key("confusion") {
                    h2 { "Test set" }
                    (figures(svg, &[
                        ("confusion_normalised", "Fixed point, on the whole test set. Each row adds up to 100%."),
                        ("confusion", "The same, in frames."),
                        ("recall", "The share of each class's test frames that fixed point names correctly."),
                        ("misclassified", "The first misclassified frames: the true class, and the one given."),
                    ]))
                }
                @if let Some(regression) = &report.regression {
                    h2 { "Test set" }
                    p {
                        "The outputs of fixed point, and their targets."
                        @if let Some(peak) = regression.peak { " PSNR is against a peak of " (peak) "." }
                        @if let Some(each) = regression.by_target() { " " (each) "." }
                    }
                    (figures(svg, &Vec::from_iter(svg.keys().filter(|stem| stem.starts_with("outputs")).map(|&stem| (stem, "")))))
                }
                @if svg.contains_key("kernel") {
                    h2 { "Sensor" }
                    (figures(svg, &[("kernel", "Frames before and after the photocurrent kernel.")]))
                }
                @if let Some(costs) = &report.cost {
                    h2 { "Cost of an inference" }
                    (grid(&cost::rows(costs)))
                    p { (cost::basis(&costs.constants)) }
                }
                (quantisation(report))
                @if svg.contains_key("scaling") {
                    h2 { "Frame rate against multipliers" }
                    (figures(svg, &[("scaling", "From the planner's schedule, at this design's clock and with no chip's limits.")]))
                }
                (ports(&report.streams))
            }
        }
    };
    page.into_string()
}

fn card(class: &str, figure: String, caption: String) -> Markup {
    html! { div class=(class) { strong { (figure) } small { (caption) } } }
}

fn cards(report: &Report) -> Markup {
    html! {
        div.cards {
            @if let (Some(float), Some(fixed)) = (report.accuracy.float, report.accuracy.fixed) {
                (card("", percent(fixed), format!("in fixed point on {}; float {}", text::scored_frames(report), percent(float))))
            }
            @if let Some(regression) = &report.regression {
                (card("", regression.fixed.to_string(), format!("in fixed point on {}; float {}", text::scored_frames(report), regression.float)))
            }
            @match report.fidelity.as_ref().map(|fidelity| fidelity.holds) {
                Some(true) => (card("good", "Follows float".into(), "fixed point passes its check".into())),
                Some(false) => (card("bad", "Loses to float".into(), "at the widths that are set".into())),
                None => (card("", "Unchecked".into(), "fixed point has not been compared with float".into())),
            }
            @if let (Some(hardware), Some(simulation)) = (&report.hardware, &report.simulation) {
                @match (simulation.frames, simulation.mismatches) {
                    (0, _) => (card("", "Not simulated".into(), "run systole sim".into())),
                    (frames, 0) => (card("good", "Bit-exact".into(), format!("with the fixed-point model in every layer, on {} simulated frames", count(frames)))),
                    (frames, wrong) => (card("bad", format!("{wrong} wrong"), format!("of {} simulated frames", count(frames)))),
                }
                (card("", count(hardware.cycles_per_frame), format!("cycles a frame; latency {} cycles", count(hardware.latency_cycles))))
                @match report.synthesis.as_ref().filter(|it| it.board.is_none()).and_then(|it| it.fmax_mhz.zip(it.frames_per_second)) {
                    Some((mhz, frames)) => (card("", rate(frames), format!("frames/s at the routed {mhz:.1} MHz"))),
                    None => (card("", rate(hardware.frames_per_second), format!("frames/s if clocked at {} MHz", hardware.clock_mhz))),
                }
                @let each = hardware.macs_per_frame as f64 / (hardware.cycles_per_frame * hardware.multipliers.max(1)) as f64;
                (card("", count(hardware.multipliers), format!("multipliers, at {each:.2} multiply-accumulates a cycle each")))
            }
        }
    }
}

/// Shares of a whole, each with its class.
fn bar(parts: &[(&str, f64)]) -> Markup {
    let title: Vec<_> = parts.iter().map(|(name, share)| format!("{name} {:.0}%", 100.0 * share)).collect();
    html! {
        div.bar title=(title.join(", ")) {
            @for (name, share) in parts { span class=(name) style={ "width:" (percent(*share)) } {} }
        }
    }
}

fn pipeline(hardware: &Hardware, simulation: &Simulation) -> Markup {
    let slowest = hardware.layers.iter().map(|layer| &layer.plan).rev().max_by_key(|layer| (layer.cycles, layer.macs));
    let slowest = slowest.filter(|layer| layer.cycles == hardware.cycles_per_frame);
    html! {
        h2 { "Pipeline" }
        p {
            "All layers run at once. "
            @match slowest {
                Some(layer) => { "The bottleneck is " b { (layer.name) } ". " }
                None => "The bottleneck is a stream, and no layer. ",
            }
            "Resources are estimates for " (hardware.target.as_deref().unwrap_or("an ECP5")) "."
            @if let Some(error) = simulation.float_error {
                " The simulated outputs' RMS error against float is " (percent(error)) " of their RMS."
            }
        }
        @if let Some(mismatch) = &simulation.first_mismatch { p.warning { (mismatch) } }
        div.scroll { table.wide {
            thead { tr {
                th { "Layer" } th { "MACs" } th { "Cycles" }
                th.left { @for state in ["busy", "starved", "blocked"] { span.key.(state) {} (state) } }
                th { "Largest FIFO's peak" } th { "Multipliers" }
                @for (name, _) in hardware.resources.by_name() { th { (name[..1].to_uppercase()) (name[1..]) } }
            } }
            tbody { @for layer in &hardware.layers {
                @let seen = simulation.layers.iter().find(|seen| seen.layer == layer.module);
                @let fifos = simulation.fifos.iter().filter(|fifo| fifo.path.split('.').next() == Some(&layer.module));
                @let layer = &layer.plan;
                tr.bottleneck[slowest == Some(layer)] {
                    td { b { (layer.name) } small { (layer.description) } }
                    td { (count(layer.macs)) }
                    td { (count(layer.cycles)) }
                    td { @match seen.filter(|seen| seen.busy + seen.starved + seen.blocked > 0.0) {
                        Some(seen) => {
                            @let share = |cycles: f64| cycles / (seen.busy + seen.starved + seen.blocked);
                            (bar(&[("busy", share(seen.busy)), ("blocked", share(seen.blocked)), ("starved", share(seen.starved))]))
                        }
                        None => (bar(&[("busy", layer.cycles as f64 / hardware.cycles_per_frame as f64)])),
                    } }
                    td { @if let Some(fifo) = fifos.max_by_key(|fifo| fifo.depth) { (fifo.peak) " / " (fifo.depth) } }
                    td { (layer.multipliers) }
                    @for (_, used) in layer.resources.by_name() { td { (count(used)) } }
                }
            } }
            tfoot { tr {
                td { "Whole design" } td { (count(hardware.macs_per_frame)) } td { (count(hardware.cycles_per_frame)) }
                td {} td {} td { (hardware.multipliers) }
                @for (_, used) in text::resources(hardware.resources, hardware.settings.target()) { td { (used) } }
            } }
        } }
    }
}

fn quantisation(report: &Report) -> Markup {
    let worst = report.quantisation.iter().filter_map(|layer| layer.relative_error).fold(0.05, f64::max);
    html! {
        h2 { "Quantisation" }
        p {
            (text::calibration(report)) " The error is the RMS difference from the float network as a share of its RMS, "
            "with that of earlier layers included. Saturated values lie outside the layer's format."
        }
        div.scroll { table {
            thead { tr { th { "Layer" } th { "Error" } th {} th { "Saturated" } } }
            @for layer in &report.quantisation { tr {
                td { (layer.name) }
                td { (layer.relative_error.map(percent).unwrap_or_default()) }
                td { div.bar { span.busy style={ "width:" (percent(layer.relative_error.unwrap_or_default() / worst)) } {} } }
                td { (percent(layer.saturated)) }
            } }
        } }
    }
}

fn ports(Streams { inputs, outputs }: &Streams) -> Markup {
    let row = |port: &Port, lone_prefix: &str| {
        let shape: Vec<_> = port.shape.iter().map(usize::to_string).collect();
        let name = match (&port.prefix, &port.name) {
            (Some(prefix), Some(name)) => format!("{prefix} ({name})"),
            (_, name) => name.as_deref().unwrap_or(lone_prefix).into(),
        };
        vec![
            name,
            shape.join(" x "),
            format!("{} {}", port.bits, if port.signed { "signed" } else { "unsigned" }),
            port.lanes.to_string(),
            port.scale.to_string(),
            port.zero_point.to_string(),
        ]
    };
    let mut rows = vec![["Stream", "Shape", "Bits", "Lanes", "Scale", "Zero point"].map(String::from).into()];
    rows.extend(inputs.iter().map(|port| row(port, "s_axis")).chain(outputs.iter().map(|port| row(port, "m_axis"))));
    html! {
        h2 { "Ports" }
        (grid(&rows))
        @if inputs.iter().chain(outputs).any(|port| port.differing_channels().is_some()) {
            p { "report.json and the data sheet give each channel's scale and zero point." }
        }
    }
}

/// The first row holds the headings.
fn grid(rows: &[Vec<String>]) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for heading in &rows[0] { th { (heading) } } } }
            @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } }
        } }
    }
}

/// Those of the named figures that the build has, with their captions.
fn figures(svg: &Figures<'_>, wanted: &[(&str, &str)]) -> Markup {
    html! {
        div.figures { @for (stem, caption) in wanted { @if let Some(svg) = svg.get(*stem) {
            figure { (PreEscaped(svg)) figcaption { (caption) } }
        } } }
    }
}
