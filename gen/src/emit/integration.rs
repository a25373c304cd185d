//! What a Verilog project needs beside the RTL: a file list, clock constraints and a test bench.

use super::ports::{StreamPort, for_each_port};
use super::{Example, Files, fill, patience};
use crate::plan::Plan;
use hw::blocks::Stream;

pub(super) fn files(plan: &Plan, rtl: &Files, examples: &[Example]) -> Files {
    let design = &plan.design;
    let (name, mhz) = (&design.name, plan.clock_mhz);
    let sources = rtl.iter().filter(|(file, _)| file.ends_with(".v")).map(|(file, _)| format!("{file}\n"));
    let clock = format!("create_clock -name aclk -period {:.3} [get_ports aclk]\n", 1e3 / mhz);
    let ports = StreamPort::all(design);
    let bench = fill(
        &for_each_port(include_str!("templates/bench.v"), &ports),
        &[("name", name), ("top", &design.top()), ("frames", &examples.len()), ("patience", &patience(plan))],
    );
    let frames = |port: &StreamPort| {
        (port.hex_file.clone(), examples.iter().map(|example| beats(port.stream, port.codes(example))).collect())
    };
    let files = [
        (format!("{name}.f"), sources.collect()),
        (format!("{name}.sdc"), clock.clone()),
        (format!("{name}.xdc"), clock),
        (format!("{name}.lpf"), format!("FREQUENCY PORT \"aclk\" {mhz} MHz;\n")),
        (format!("{name}.pcf"), format!("set_frequency aclk {mhz}\n")),
        (format!("{name}_bench.v"), bench),
    ];
    files.into_iter().chain(ports.iter().map(frames)).collect()
}

/// A frame as one line of hexadecimal `tdata` for each beat.
fn beats(stream: Stream, codes: &[i32]) -> String {
    let digits = stream.pitch() as usize / 4;
    let lane = |&code: &i32| format!("{code:08x}").split_off(8 - digits);
    codes.chunks(stream.lanes).map(|beat| beat.iter().rev().map(lane).collect::<String>() + "\n").collect()
}
