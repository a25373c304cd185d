//! The files that a design becomes. Each function returns paths within the build folder, with their text.

mod datasheet;
mod header;
mod integration;
mod literal;
mod ports;
mod rust_blocks;
mod rust_crate;

use crate::plan::Plan;
use hw::circuit::Module;
use sw::fixed::Model;

pub type Files = Vec<(String, String)>;

/// The most frames that the test bench and the crate's tests replay.
pub const EXAMPLE_FRAMES: usize = 4;
/// The examples are text, so frames with more codes than this between them are fewer.
const EXAMPLE_CODES: usize = 1 << 20;

/// How many examples to give: at least one at full rate, and one under pauses.
pub fn example_frames(model: &Model) -> usize {
    let codes = model.graph.frame().elements() + model.graph.output_frame().elements();
    (EXAMPLE_CODES / codes).clamp(2, EXAMPLE_FRAMES)
}

/// A frame's input codes, and the codes that the design must give for it. Those of several ports lie back to back.
pub struct Example {
    pub input: Vec<i32>,
    pub output: Vec<i32>,
}

/// `rtl/`, `rust_hdl/` and `integration/`. `top` is the plan's design, elaborated, and there is at least one example.
pub fn files(plan: &Plan, top: &Module, model: &Model, classes: &[String], examples: &[Example]) -> Files {
    let rtl = hw::hdl::verilog(top);
    let image = plan.design.weight_image().unwrap_or_default();
    let mut integration = integration::files(plan, &rtl, &image, examples);
    integration.push(("datasheet.md".into(), datasheet::datasheet(plan, model, classes)));
    integration.push((format!("{}.h", plan.design.name), header::header(plan, model, classes, image.len())));
    let folders = [("integration", integration), ("rust_hdl", rust_crate::files(plan, top, examples)), ("rtl", rtl)];
    let within = |(folder, files): (&'static str, Files)| {
        files.into_iter().map(move |(name, text)| (format!("{folder}/{name}"), text))
    };
    folders.into_iter().flat_map(within).collect()
}

/// So many cycles with no output are a hang.
fn patience(plan: &Plan) -> usize {
    1000 + 8 * (plan.latency_cycles + plan.cycles_per_frame) + 2 * plan.timing.unwrap_or_default().frame_cycles as usize
}

/// Puts each value in place of its `@key@`. Values are not searched for further keys.
fn fill(template: &str, values: &[(&str, &dyn std::fmt::Display)]) -> String {
    let mut parts = template.split('@');
    let mut text = parts.next().unwrap_or_default().to_owned();
    while let Some(part) = parts.next() {
        match values.iter().find(|(key, _)| *key == part) {
            Some((_, value)) => text += &format!("{value}{}", parts.next().unwrap_or_default()),
            None => text += &format!("@{part}"),
        }
    }
    text
}

/// Lines of `per_line` numbers.
fn rows(numbers: &[impl ToString], per_line: usize) -> String {
    let line = |line: &[_]| line.iter().map(ToString::to_string).reduce(|text, number| text + " " + &number);
    numbers.chunks(per_line).filter_map(line).map(|line| line + "\n").collect()
}
