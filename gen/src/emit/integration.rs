//! What a Verilog project needs beside the RTL: a file list, clock constraints and a test bench.

use super::ports::{StreamPort, for_each_port};
use super::{Example, Files, fill, patience};
use crate::plan::Plan;
use hw::design::Bus;

pub(super) fn files(plan: &Plan, rtl: &Files, image: &[u8], examples: &[Example]) -> Files {
    let design = &plan.design;
    let (name, mhz) = (&design.name, plan.clock_mhz);
    let sources = rtl.iter().filter(|(file, _)| file.ends_with(".v")).map(|(file, _)| format!("{file}\n"));
    let clock = format!("create_clock -name aclk -period {:.3} [get_ports aclk]\n", 1e3 / mhz);
    let ports = StreamPort::all(design);
    let timing = plan.timing.unwrap_or_default();
    let [active, line, frame] =
        [timing.active_cycles, timing.line_cycles, timing.frame_cycles].map(|it| format!("{it:.6}"));
    let bench = fill(
        &for_each_port(include_str!("templates/bench.v"), design),
        &[
            ("name", name),
            ("top", &design.top()),
            ("frames", &examples.len()),
            ("patience", &patience(plan)),
            ("image_beats", &design.interface.weights.map_or(0, |port| image.len() / port.lanes)),
            ("active_cycles", &active),
            ("line_cycles", &line),
            ("frame_cycles", &frame),
        ],
    );
    let frames = |port: &StreamPort| {
        (port.hex_file.clone(), examples.iter().map(|example| beats(port.bus, port.codes(example))).collect())
    };
    let files = [
        (format!("{name}.f"), sources.collect()),
        (format!("{name}.sdc"), clock.clone()),
        (format!("{name}.xdc"), clock),
        (format!("{name}.lpf"), format!("FREQUENCY PORT \"aclk\" {mhz} MHz;\n")),
        (format!("{name}.pcf"), format!("set_frequency aclk {mhz}\n")),
        (format!("{name}.tcl"), fill(include_str!("templates/vivado.tcl"), &[("top", &design.top())])),
        (format!("{name}_bench.v"), bench),
    ];
    let image = Vec::from_iter(image.iter().map(|&byte| i32::from(byte)));
    let weights =
        design.interface.weights.map(|port| (format!("{name}_weights.hex"), beats(port.bus(), &image).repeat(2)));
    files.into_iter().chain(ports.iter().map(frames)).chain(weights).collect()
}

/// A frame as one line of hexadecimal `tdata` for each beat.
fn beats(bus: Bus, codes: &[i32]) -> String {
    let digits = bus.pitch() as usize / 4;
    let lane = |code: Option<&i32>| format!("{:08x}", code.unwrap_or(&0)).split_off(8 - digits);
    let beat = |codes: &[i32]| (0..bus.lanes).rev().map(|at| lane(codes.get(at))).collect::<String>() + "\n";
    codes.chunks(bus.lanes).map(beat).collect()
}
