//! The emitted files, in the tools that users give them to.

use crate::networks::random_model;
use crate::simulator::small_network;
use crate::tools::{attempt, shell, write};
use hw::circuit::Op;
use hw::target::TARGETS;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use sw::fixed::Model;
use systole::emit::{self, EXAMPLE_FRAMES, Example, Files};
use systole::plan::{Plan, Request, plan};

/// Names that are keywords, directives or markup somewhere.
const AWKWARD_NAMES: [&str; 6] = ["mod", "verilator lint_off `x */ \\", "aclk", "\"\n| é @top@", "Self", "input"];

pub fn emit(network: &(Model, Vec<Vec<i32>>), request: &Request) -> (Plan, Files) {
    let plan = plan(&network.0, request).unwrap();
    let files = files_of(network, &plan);
    (plan, files)
}

pub fn files_of((model, frames): &(Model, Vec<Vec<i32>>), plan: &Plan) -> Files {
    let example =
        |frame: &Vec<i32>| Example { input: frame.clone(), output: model.graph.output_of(&model.reference(frame)) };
    let examples: Vec<_> = frames[..EXAMPLE_FRAMES].iter().map(example).collect();
    emit::files(plan, &plan.design.elaborate(), model, &[], &examples)
}

fn random(seed: u64, name: &str) -> Files {
    let mut network = random_model(seed, EXAMPLE_FRAMES);
    let names = AWKWARD_NAMES.iter().cycle().skip(seed as usize);
    network.0.graph.nodes.iter_mut().zip(names).for_each(|(node, name)| node.name = (*name).into());
    emit(&network, &Request { name: name.into(), multipliers: Some(8 + 5 * (seed as usize % 4)), ..Request::default() })
        .1
}

fn small(name: &str) -> Files {
    emit(&small_network(EXAMPLE_FRAMES), &Request { name: name.into(), multipliers: Some(8), ..Request::default() }).1
}

pub fn folder(files: Files) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), files);
    folder
}

/// The command for a simulator, from the header of the test bench.
pub fn bench_command(folder: &Path, name: &str, simulator: &str) -> String {
    let bench = std::fs::read_to_string(folder.join(format!("integration/{name}_bench.v"))).unwrap();
    format!(
        "cd rtl && {simulator}{}",
        bench.lines().find_map(|line| line.split_once(&format!("$ {simulator}"))).unwrap().1
    )
}

#[test]
fn designs_share_no_file_or_module_name() {
    let mut names = HashSet::new();
    for design in ["a", "a_conv", "a_top", "small"] {
        for (path, text) in small(design).into_iter().filter(|(path, _)| path.starts_with("rtl/")) {
            let module = path.strip_prefix("rtl/").unwrap().strip_suffix(".v");
            assert!(
                module.is_none_or(|module| ["(", " #("]
                    .iter()
                    .any(|ports| text.contains(&format!("\nmodule {module}{ports}")))),
                "{path}"
            );
            assert!(names.insert(path.to_lowercase()), "{path}");
        }
    }
}

#[test]
fn each_register_has_a_name_of_its_own_and_a_comment_on_its_stage() {
    let mut faults = BTreeSet::new();
    for seed in 0..40 {
        let request = Request { multipliers: Some(8 << (seed % 5)), output_class: seed % 7 == 0, ..Request::default() };
        plan(&random_model(seed, 1).0, &request).unwrap().design.elaborate().visit(&mut |module| {
            let ports = module.inputs.iter().chain(&module.outputs).map(|port| &port.name);
            let mut names: HashSet<_> = ports.chain(module.memories.iter().map(|memory| &memory.name)).collect();
            for net in module.nets.iter().filter(|net| matches!(net.op, Op::Register { .. })) {
                if !names.insert(&net.name) || net.stage.is_none() {
                    faults.insert(format!("{}.{}", module.kind, net.name));
                }
            }
        });
    }
    assert_eq!(faults, BTreeSet::new());
}

#[test]
fn a_layer_has_only_modules_that_bear_its_name() {
    for seed in 0..8 {
        for (path, text) in
            random(seed, "net").iter().filter(|(path, _)| path.starts_with("rtl/") && path.ends_with(".v"))
        {
            assert!(text.starts_with("`timescale"), "{path}");
            let Some(layer) = path.trim_end_matches(".v").split("__").nth(1) else { continue };
            let mut used = text.lines().filter_map(|line| line.trim().strip_prefix("net__"));
            assert!(used.all(|module| module.starts_with(&format!("{layer}__"))), "{path}");
        }
    }
}

#[test]
#[ignore = "needs Icarus and Verilator"]
fn random_designs_lint_clean_and_pass_their_benches_in_icarus() {
    for seed in 0..16 {
        let folder = folder(random(seed, "net"));
        let lint = attempt(folder.path(), "cd rtl && verilator --lint-only -Wall --quiet -f ../integration/net.f");
        assert_eq!(lint, (true, String::new()), "seed {seed}: {}", lint.1);
        let (passed, printed) = attempt(folder.path(), &bench_command(folder.path(), "net", "iverilog"));
        assert!(passed && printed.starts_with("PASS: 4 frames"), "seed {seed}: {printed}");
    }
}

#[test]
#[ignore = "needs Icarus and Verilator"]
fn two_designs_live_in_one_project_and_a_bench_can_fail() {
    let folder = folder([small("first"), random(3, "second")].concat());
    for simulator in ["iverilog", "verilator"] {
        let both = if simulator == "iverilog" { "-s first_bench" } else { "--top-module first_bench" };
        let command = bench_command(folder.path(), "first", simulator);
        let command = command.replacen(" -f ", &format!(" {both} -f ../integration/second.f -f "), 1);
        assert!(shell(folder.path(), &command).contains("PASS: 4 frames"));
    }
    shell(folder.path(), "sed -i '$y/0123456789abcdef/123456789abcdef0/' integration/first_outputs.hex");
    for bench in ["cd rtl && vvp -n ../bench", "cd rtl && ../obj_dir/bench"] {
        let (passed, printed) = attempt(folder.path(), bench);
        assert!(!passed && printed.contains("FAIL: frame 3"), "{printed}");
    }
}

#[test]
#[ignore = "needs Icarus, cocotb and cocotbext-axi"]
fn cocotb_gets_the_expected_frames_under_pauses() {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("cocotb/stream.py");
    shell(folder(small("net")).path(), &format!("python3 -B '{}' . net", script.display()));
}

#[test]
#[ignore = "needs Yosys"]
fn yosys_maps_multipliers_to_dsp_blocks_and_large_memories_to_block_ram() {
    let flows = [
        ("ecp5", "synth_ecp5 -run :map_ffram", "t:MULT18X18D", "t:*DP16KD t:PDPW16KD"),
        ("ice40", "synth_ice40 -dsp -run :map_ffram", "t:SB_MAC16", "t:SB_RAM40_4K"),
        ("xc7", "synth_xilinx -flatten -run :map_ffram", "t:DSP48E1", "t:RAMB18E1 t:RAMB36E1"),
    ];
    for (family, synth, dsp, ram) in flows {
        let target =
            TARGETS.into_iter().find(|target| target.name.starts_with(family) && target.capacity.dsp_blocks > 0);
        let network = small_network(EXAMPLE_FRAMES);
        let layer_multipliers = crate::networks::small_arrays(&network.0);
        let (plan, files) =
            emit(&network, &Request { name: "net".into(), layer_multipliers, target, ..Request::default() });
        let (blocks, rams) = (plan.resources.dsp_blocks, plan.resources.block_rams);
        assert!(blocks > 0 && rams > 0, "{family}");
        let checks =
            format!("select -assert-count {blocks} {dsp}; select -assert-min 1 {ram}; select -assert-max {rams} {ram}");
        let leftovers = "select -assert-none t:$mul t:$macc* t:$mem_v2 a:r*m_style=block %i";
        shell(
            folder(files).path(),
            &format!("cd rtl && yosys -q -p '{synth} -top net_top; {checks}; {leftovers}' *.v"),
        );
    }
}

#[test]
#[ignore = "compiles the emitted crate, which needs the registry, and needs Icarus"]
fn emitted_crate_passes_its_tests_and_its_layers_work_in_a_hand_written_design() {
    let (model, frames) = small_network(EXAMPLE_FRAMES);
    let request = Request { name: "net".into(), multipliers: Some(8), ..Request::default() };
    let (plan, mut files) = emit(&(model.clone(), frames.clone()), &request);
    let (frame, pooled, bits) = (&frames[0], &model.reference(&frames[0])[2], 8 * plan.design.streams()[2].lanes);
    let constants = format!(
        "const FRAME: &[u64] = &{frame:?}; const POOLED: &[u64] = &{pooled:?}; const POOL_BITS: usize = {bits};"
    );
    files.push(("rust_hdl/tests/by_hand.rs".into(), include_str!("../rust_hdl/by_hand.rs").to_owned() + &constants));
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/emitted");
    let cargo = |command: &str| format!("cd rust_hdl && cargo {command} --target-dir '{}'", target.display());
    let project = folder(files);
    let printed = shell(project.path(), &cargo("test"));
    assert!(printed.contains("ok. 3 passed") && printed.contains("ok. 2 passed"), "{printed}");
    assert!(!printed.contains(") generated"), "the crate has warnings: {printed}");

    // Each edit comes on top of those before it, and either works or fails with this message.
    let edits = [
        ("top.rs", "s/lookup_cycles: 2/lookup_cycles: 3/", None),
        ("top.rs", "/self.pool.s_axis_tvalid.next/d", Some("OpenSignal")),
        (
            "layers/dense.rs",
            "s/dsp_rows: [0-9]*/dsp_rows: 99/",
            Some("layer dense: dense: array: dsp_rows must be at most"),
        ),
    ];
    for (file, edit, message) in edits {
        let (passed, printed) = attempt(
            project.path(),
            &format!("sed -i '{edit}' rust_hdl/src/{file} && {}", cargo("test --test replay frames_give")),
        );
        assert!(
            passed == message.is_none() && printed.contains(message.unwrap_or("ok. 1 passed")),
            "{edit}: {printed}"
        );
    }
    let printed = shell(folder(random(13, "awkward")).path(), &cargo("test"));
    assert!(printed.contains("ok. 3 passed") && !printed.contains(") generated"), "{printed}");
}
