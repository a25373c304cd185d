//! The machine against the plain interpreter, on random netlists.

use super::Level;
use super::machine::{LANES, Machine, Probe, Program};
use super::netlist::{Kind, Netlist};
use super::random;
use crate::circuit::{Module, Op, Range};
use crate::hdl::Circuit;
use proptest::prelude::*;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rust_hdl_core::prelude::simulate;

const CYCLES: usize = 768;

/// The input fields of one lane in each cycle. Lanes differ only in the port `data`.
fn stimulus(module: &Module, seed: u64, lane: usize) -> Vec<Vec<Vec<i64>>> {
    let mut randoms = [0, 1 + lane as u64].map(|stream| ChaCha8Rng::seed_from_u64(seed ^ stream));
    let mut port = |port: &crate::circuit::Port| {
        let random = &mut randoms[usize::from(port.name == "data")];
        port.fields.iter().map(|&net| random::value(random, module.nets[net].range)).collect()
    };
    (0..CYCLES).map(|_| module.inputs.iter().map(&mut port).collect()).collect()
}

fn running(cycle: usize) -> bool {
    cycle % 150 > 2
}

/// The output fields in each cycle.
fn in_interpreter(module: &Module, inputs: &[Vec<Vec<i64>>]) -> Vec<Vec<i64>> {
    let mut circuit = Circuit::new(module);
    let step = |(cycle, ports): (usize, &Vec<Vec<i64>>)| {
        circuit.set_aclk(false);
        circuit.set_aresetn(running(cycle));
        module.inputs.iter().zip(ports).for_each(|(port, fields)| circuit.set(&port.name, fields));
        assert!(simulate(&mut circuit, 4));
        let outputs = module.outputs.iter().flat_map(|port| circuit.get(&port.name)).collect();
        circuit.set_aclk(true);
        outputs
    };
    inputs.iter().enumerate().map(step).collect()
}

/// By lane, the output fields in each cycle.
fn in_machine(module: &Module, inputs: &[Vec<Vec<Vec<i64>>>], level: Level) -> Vec<Vec<Vec<i64>>> {
    let mut netlist = Netlist::new();
    let placed = netlist.place(module);
    placed.port("data").unwrap().iter().for_each(|tap| netlist.nodes[tap.node].kind = Kind::Input { data: true });
    let fields = module.outputs.iter().flat_map(|port| &port.fields);
    let probes: Vec<_> = fields.map(|&net| Probe { tap: placed.net(net), control: false }).collect();
    let program = Program::new(netlist, &probes, inputs.len() > 1).unwrap();
    let mut machine = Machine::new(&program, None, level);
    let mut outputs = vec![vec![Vec::new(); CYCLES]; inputs.len()];
    for start in (0..CYCLES).step_by(program.cycles) {
        let cycles = start..start + program.cycles;
        machine.set(Netlist::ARESETN, cycles.clone().map(|cycle| running(cycle).into()));
        for (index, port) in module.inputs.iter().enumerate() {
            let lanes = if port.name == "data" { inputs } else { &inputs[..1] };
            for (field, &net) in port.fields.iter().enumerate() {
                let row = |cycle: usize| lanes.iter().map(move |lane| lane[cycle][index][field]);
                machine.set(placed.net(net), cycles.clone().flat_map(row));
            }
        }
        machine.run_control();
        machine.run_data();
        for (cycle, probe) in cycles.flat_map(|cycle| (0..probes.len()).map(move |probe| (cycle, probe))) {
            let mut row = vec![0; inputs.len()];
            machine.row(probe, cycle - start, &mut row);
            outputs.iter_mut().zip(row).for_each(|(lane, value)| lane[cycle].push(value));
        }
    }
    outputs
}

fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    levels
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn machine_equals_the_interpreter_cycle_for_cycle(seed: u64, size in 1..80_usize) {
        let module = random::module(seed, size);
        let inputs: Vec<_> = (0..LANES).map(|lane| stimulus(&module, seed, lane)).collect();
        let expected = [0, 13, LANES - 1].map(|lane| (lane, in_interpreter(&module, &inputs[lane])));
        for level in levels() {
            prop_assert!(in_machine(&module, &inputs[..1], level)[0] == expected[0].1, "one stream, {level:?}");
            let found = in_machine(&module, &inputs, level);
            for (lane, expected) in &expected {
                prop_assert!(&found[*lane] == expected, "lane {lane}, {level:?}");
            }
        }
    }
}

#[test]
fn combinational_loop_is_refused() {
    let mut module = random::module(0, 1);
    let net = module.outputs[0].fields[0];
    (module.nets[net].op, module.nets[net].range) = (Op::Add(net, net), Range::BIT);
    let mut netlist = Netlist::new();
    let probe = Probe { tap: netlist.place(&module).net(net), control: false };
    let error = Program::new(netlist, &[probe], false).err().unwrap();
    assert_eq!(error.to_string(), "the circuit has a combinational loop");
}

/// A Verilog test bench that prints the outputs of each cycle.
fn verilog_bench(module: &Module, inputs: &[Vec<Vec<i64>>]) -> String {
    let bus = |fields: &[i64]| format!("{{63'd{}, 63'd{}}}", fields[1] & i64::MAX, fields[0] & i64::MAX);
    let cycle = |(cycle, ports): (usize, &Vec<Vec<i64>>)| {
        let (control, data, running) = (bus(&ports[0]), bus(&ports[1]), u8::from(running(cycle)));
        format!(
            "control = {control}; data = {data}; aresetn = {running}; #1 $display(\"%h\", out); aclk = 1; #1 aclk = 0;\n"
        )
    };
    format!(
        "module bench; reg aclk = 0, aresetn; reg [125:0] control, data; wire [{}:0] out;
         random circuit(aclk, aresetn, control, data, out); initial begin {} end endmodule",
        64 * module.outputs[0].fields.len() - 1,
        inputs.iter().enumerate().map(cycle).collect::<String>()
    )
}

/// Makes a line's register or RAM start at zero, as in the interpreter.
fn starting_at_zero(line: &str) -> String {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        // The interpreter's reset has been low before its first cycle.
        [.., "reg", "resetting;"] => line.replace(';', " = 1;\n"),
        ["reg", .., last] | ["(*", "keep", "*)", "reg", .., last] if !last.starts_with('[') => {
            line.replace(';', " = 0;\n")
        }
        ["(*", "no_rw_check", .., name, _] => {
            format!("{line} initial begin: zero_{name} integer i; for (i = 0; i < 64; i = i + 1) {name}[i] = 0; end\n")
        }
        _ => format!("{line}\n"),
    }
}

#[test]
#[ignore = "needs Icarus"]
fn verilog_equals_the_interpreter_cycle_for_cycle() {
    for seed in 0..6 {
        let (module, folder) = (random::module(seed, 50), tempfile::tempdir().unwrap());
        let inputs = stimulus(&module, seed, 0);
        let run = |command: &str| {
            let done = std::process::Command::new("sh").args(["-c", command]).current_dir(&folder).output().unwrap();
            assert!(done.status.success(), "seed {seed}: {}", String::from_utf8_lossy(&done.stderr));
            String::from_utf8(done.stdout).unwrap()
        };
        for (name, text) in crate::hdl::verilog(&module) {
            std::fs::write(folder.path().join(name), text.lines().map(starting_at_zero).collect::<String>()).unwrap();
        }
        std::fs::write(folder.path().join("bench.v"), verilog_bench(&module, &inputs)).unwrap();
        let printed = run("iverilog -o bench bench.v random*.v && vvp -n bench");
        let hex =
            |fields: Vec<i64>| fields.iter().rev().map(|field| format!("{field:016x}")).collect::<String>() + "\n";
        assert!(printed == in_interpreter(&module, &inputs).into_iter().map(hex).collect::<String>(), "seed {seed}");
    }
}
