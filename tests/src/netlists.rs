//! The chips' own primitives, and whole netlists after synthesis, in Icarus.

use crate::emitted::{emit, folder};
use crate::simulator::small_network;
use crate::tools::{attempt, shell, write};
use hw::circuit::{Builder, Module, Net, Pipeline, Range};
use hw::design::{Family, Placement};
use hw::hdl::Circuit;
use hw::target::Target;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::path::Path;
use systole::emit::EXAMPLE_FRAMES;
use systole::plan::Request;

/// Writes `models.v`: the cells that Yosys has no models of.
fn write_models(folder: &Path, family: Family) {
    let mut text = match family {
        Family::Ecp5 => include_str!("../primitives/ecp5.v"),
        Family::Gw1n | Family::Gw2a => include_str!("../primitives/gowin.v"),
        _ => "",
    }
    .to_owned();
    let list = |count: usize, item: &dyn Fn(usize) -> String| Vec::from_iter((0..count).rev().map(item)).join(", ");
    for (buses, count) in [("A B C DIA DIB DOA DOB", 18), ("ADA ADB", 14), ("CSA CSB", 3), ("P", 36)] {
        for bus in buses.split(' ') {
            text = text.replace(&format!("@{bus}{count}@"), &list(count, &|pin| format!("{bus}{pin}")));
        }
    }
    for (name, value) in [("INITVAL_", ""), ("INITVAL_", "=0"), ("INIT_RAM_", ""), ("INIT_RAM_", "=0")] {
        text = text.replace(&format!("@{name}{value}@"), &list(64, &|row| format!("{name}{row:02X}{value}")));
    }
    write(folder, vec![("models.v".into(), text)]);
}

/// Synthesises the Verilog in `folder/rtl`, and leaves `netlist.v` and the models of its cells in `folder`.
fn synthesise(folder: &Path, family: Family, read_options: &str, top: &str, checks: &str) {
    let libraries: &[&str] = match family {
        Family::Ecp5 => &["lattice/common_sim.vh", "lattice/ccu2c_sim.vh"],
        Family::Ice40 => &["ice40/cells_sim.v"],
        _ => &["gowin/cells_sim.v"],
    };
    let copies: String = libraries.iter().map(|file| format!("; write_file -a ../models.v +/{file}")).collect();
    let synth = family.tools().unwrap().synth;
    write_models(folder, family);
    let script = format!(
        "read_verilog {read_options} *.v; {synth} -top {top}; {checks}; splitnets; write_verilog -noattr ../netlist.v"
    );
    // Icarus 11 fails on one unused model's `$error`, and on Gowin's path delays.
    shell(
        folder,
        &format!(
            "cd rtl && yosys -q -p \"{script}{copies}\" && sed -i '/unsupported COMB mode/d; /^\\s*specify/,/endspecify/d' ../models.v"
        ),
    );
}

const ICARUS: &str = "iverilog -g2012 -DNO_ICE40_DEFAULT_ASSIGNMENTS -DNO_INCLUDES -o bench";

#[test]
#[ignore = "needs Yosys and Icarus"]
fn a_netlist_with_its_primitives_gives_the_reference_under_stalls() {
    let cases = [
        (
            "ecp5-25k",
            "t:MULT18X18D r:REG_INPUTA_CLK=CLK0 %i r:REG_OUTPUT_CLK=CLK0 %i",
            "t:DP16KD r:REGMODE_B=OUTREG %i",
        ),
        (
            "ice40-up5k",
            "t:SB_MAC16 r:A_REG=1'b1 %i r:B_REG=1'b1 %i r:PIPELINE_16x16_MULT_REG1=1'b1 %i",
            "t:SB_RAM40_4K",
        ),
        ("gw2a-18c", "t:MULT18X18 r:AREG=1'b1 %i r:OUT_REG=1'b1 %i", "t:SDPX9B r:READ_MODE=1'b1 %i"),
    ];
    for (target, dsp, ram) in cases {
        let network = small_network(EXAMPLE_FRAMES);
        let layer_multipliers = crate::networks::small_arrays(&network.0);
        let request =
            Request { name: "net".into(), layer_multipliers, target: Target::named(target), ..Request::default() };
        let (plan, files) = emit(&network, &request);
        let (folder, used) = (folder(files), plan.resources);
        assert!(used.dsp_blocks > 0 && used.block_rams > 0, "{target}");
        let checks =
            format!("select -assert-count {} {dsp}; select -assert-count {} {ram}", used.dsp_blocks, used.block_rams);
        synthesise(folder.path(), plan.design.placement.costed_family(), "", "net_top", &checks);
        // A whole Gowin netlist gives no output on Yosys's models of its cells, so only its blocks are counted.
        if !target.starts_with("gw") {
            passes_its_bench(folder.path());
        }
    }
}

#[track_caller]
fn passes_its_bench(folder: &Path) {
    let run = format!("{ICARUS} -s net_bench netlist.v models.v integration/net_bench.v && cd rtl && vvp -n ../bench");
    let printed = shell(folder, &run);
    assert!(printed.contains("PASS: 4 frames"), "{printed}");
}

#[test]
#[ignore = "needs Yosys and Icarus"]
fn so_does_an_adder_graph_on_the_ecp5s_carry_cells() {
    let model = crate::wiring::perceptron(5);
    let frames =
        (1..=EXAMPLE_FRAMES as i32).map(|frame| (0..12).map(|at| at * at * frame * 37 % 256).collect()).collect();
    let network = (model, frames);
    for cycles in [1, 4] {
        let frames_per_second = Some(1e8 / f64::from(cycles));
        let request =
            Request { name: "net".into(), frames_per_second, target: Target::named("ecp5-25k"), ..Request::default() };
        let (plan, files) = emit(&network, &request);
        assert!(plan.multipliers == 0 && files.iter().any(|(_, text)| text.contains("CCU2C")));
        let folder = folder(files);
        synthesise(folder.path(), Family::Ecp5, "", "net_top", "select -assert-none t:MULT18X18D");
        passes_its_bench(folder.path());
    }
}

/// The words and bits of memories that between them take each shape of block, with one bank and with several.
const MEMORIES: [(usize, u32); 8] =
    [(300, 40), (1500, 36), (700, 17), (3000, 17), (2000, 9), (4000, 3), (8000, 2), (20_000, 1)];
const STEPS: usize = 400;

/// ROMs and RAMs with and without an output register, and DSP blocks of each signedness. `words` has all their outputs.
fn hard_blocks(family: Family) -> Module {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let module = Builder::elaborate_with(Pipeline::USUAL, |b| {
        let outside = b.wire(Range::of_width(60, false));
        b.module("blocks", "blocks_top", "", || {
            b.stage("The blocks.");
            let input = b.input("stimulus", outside);
            let (enable, write, data) = (input.bit(0), input.bit(1), input >> 18);
            let mut words: Vec<Net<'_>> = Vec::new();
            for (number, (depth, bits)) in MEMORIES.into_iter().enumerate() {
                // A few addresses, from all over the memory, so that most reads meet a word that has been written.
                let places: Vec<_> = (0..16).map(|_| b.constant(random.random_range(0..depth as i64))).collect();
                let address = |first: u32| (input >> first).low_bits(4).choose(&places).within(Range::below(depth));
                let contents = (0..depth).map(|_| random.random_range(0..1 << bits)).collect();
                let rom = b.rom(&format!("rom{number}"), address(2), &[contents])[0];
                let ram = b.ram(
                    &format!("ram{number}"),
                    depth,
                    &[data.low_bits(bits)],
                    (address(6), write),
                    (address(2), enable),
                )[0];
                words.extend(if number % 2 == 0 {
                    [rom.register("rom_late"), ram]
                } else {
                    [rom, ram.register_if("late", enable)]
                });
            }
            for (left, right) in
                [((18, false), (18, false)), ((18, true), (9, false)), ((5, false), (7, true)), ((9, true), (18, true))]
            {
                let factor = |first: u32, (bits, signed)| (input >> first).within(Range::of_width(bits, signed));
                words.push(b.dsp_product(factor(10, left), factor(30, right)));
            }
            b.output_bus("words", &words, Some(40));
        });
    });
    Placement { family: Some(family), cells_per_block: 0 }.apply(module)
}

/// Whether `sources` give what Systole's interpreter does.
fn follows_the_interpreter(module: &Module, folder: &Path, sources: &str) -> bool {
    let (mut random, mut circuit) = (ChaCha8Rng::seed_from_u64(2), Circuit::new(module));
    let step = |step: usize| {
        // No word is read as it is written, or before it has been.
        let (read, write) =
            (random.random_range(0..16), if step < 16 { step as i64 } else { random.random_range(0..16) });
        let enables = if step < 16 {
            2
        } else if step < 18 {
            1
        } else {
            random.random_range(0..if read == write { 3 } else { 4 })
        };
        let stimulus = random.random_range(0..1 << 50) << 10 | write << 6 | read << 2 | enables;
        circuit.set("stimulus", &[stimulus]);
        circuit.clock();
        let words: String =
            circuit.get("words").iter().rev().map(|word| format!("{:010x}", word & ((1 << 40) - 1))).collect();
        format!("{words}{stimulus:015x}\n")
    };
    let (vectors, bits): (String, _) = ((0..STEPS).map(step).collect(), 40 * module.outputs[0].fields.len());
    let bench = format!(
        "module bench;
            reg aclk = 0;
            reg [{bits} + 59:0] vectors [0:{STEPS} - 1], vector;
            wire [{bits} - 1:0] words;
            integer step, wrong = 0;
            blocks_top blocks(.aclk(aclk), .aresetn(1'b1), .stimulus(vector[59:0]), .words(words));
            initial begin
                $readmemh(\"vectors.hex\", vectors);
                for (step = 0; step < {STEPS}; step = step + 1) begin
                    vector = vectors[step];
                    #1 aclk = 1;
                    #1 aclk = 0;
                    wrong = wrong + (step >= 18 && words !== vector >> 60);
                end
                $display(\"%0d wrong\", wrong);
            end
        endmodule"
    );
    write(folder, vec![("vectors.hex".into(), vectors), ("bench.v".into(), bench)]);
    shell(folder, &format!("{ICARUS} -s bench bench.v models.v {sources} && vvp -n bench"))
        .lines()
        .any(|line| line == "0 wrong")
}

fn with_rtl(module: &Module) -> tempfile::TempDir {
    folder(hw::hdl::verilog(module).into_iter().map(|(name, text)| (format!("rtl/{name}"), text)).collect())
}

#[test]
#[ignore = "needs Icarus"]
fn each_shape_of_primitive_follows_the_circuit() {
    for (family, register) in
        [(Family::Ecp5, "s/REGMODE_A(.OUTREG/REGMODE_A(\"NOREG/"), (Family::Gw2a, "s/BREG(1.b1/BREG(0/")]
    {
        let module = hard_blocks(family);
        let folder = with_rtl(&module);
        write_models(folder.path(), family);
        assert!(follows_the_interpreter(&module, folder.path(), "-DSYNTHESIS rtl/*.v"), "{family:?}");
        assert!(attempt(folder.path(), &format!("sed -i '{register}' rtl/*.v")).0);
        assert!(!follows_the_interpreter(&module, folder.path(), "-DSYNTHESIS rtl/*.v"), "{family:?}");
    }
}

/// Yosys's own mapping has run on many boards, so this checks the models' layout of addresses and contents.
#[test]
#[ignore = "needs Yosys and Icarus"]
fn the_ecp5_models_also_run_the_blocks_that_yosys_infers() {
    let module = hard_blocks(Family::Ecp5);
    let folder = with_rtl(&module);
    let checks = "select -assert-none r:REGMODE_B=OUTREG; select -assert-min 16 t:DP16KD";
    synthesise(folder.path(), Family::Ecp5, "-nosynthesis", "blocks_top", checks);
    assert!(follows_the_interpreter(&module, folder.path(), "netlist.v"));
}
