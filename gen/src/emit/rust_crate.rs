//! A Cargo crate with the design as rust_hdl blocks: a module for each layer, and a copy of the blocks' own source.

use super::literal::literal;
use super::ports::{StreamPort, for_each_port};
use super::rust_blocks::{Part, top_block, type_name, typed_block};
use super::{Example, Files, fill, patience, rows};
use crate::plan::Plan;
use hw::circuit::{Instance, Module};
use hw::design::{Design, Layer};
use hw::hdl::Names;

/// Rust's keywords, and names that a file may not have on Windows.
const RESERVED: &str = "abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield aux con nul prn";

const NUMBERS_PER_LINE: usize = 24;
/// The crate's tests replay about this many cycles times nets, and at least one frame.
const TEST_WORK: usize = 400_000_000;

pub(super) fn files(plan: &Plan, top: &Module, examples: &[Example]) -> Files {
    let design = &plan.design;
    let package = format!("{}_hdl", design.name.to_ascii_lowercase());
    let (mut files, modules) = (Files::new(), module_names(&design.layers));
    let (mut parts, mut stages) = (Vec::new(), String::new());
    let (mut fields, mut types) = (Names::default(), Names::default());
    // The last two mean something to `#[hdl_gen]`.
    let own = ["aclk", "aresetn", "next", "val"];
    top.inputs
        .iter()
        .chain(&top.outputs)
        .map(|port| &port.name[..])
        .chain(own)
        .for_each(|port| drop(fields.claim(port)));
    for instance in &top.instances {
        let path = if let Some(at) = design.layers.iter().position(|layer| layer.name == instance.name) {
            let (module, name) = (&modules[at], type_name(&modules[at]) + "Layer");
            files.extend(layer_files(&design.layers[at], module, &name, instance));
            format!("layers::{module}::{name}")
        } else {
            let name = types.claim(&type_name(&instance.name)).replace('_', "Number");
            stages += &format!("\n/// {}\n{}\n", instance.module.doc, typed_block(&name, instance));
            format!("stages::{name}")
        };
        parts.push(Part { field: rust_name(&mut fields, &instance.name), path });
    }

    let mut nets = 0;
    top.visit(&mut |module| nets += module.nets.len());
    let examples = &examples[..(TEST_WORK / (nets * plan.cycles_per_frame).max(1)).clamp(1, examples.len())];
    let parameters =
        literal(&Design { layers: Vec::new(), ..design.clone() }, 4, &mut number_files("src", "top", &mut files));
    let lines = |line: fn(&String) -> String| modules.iter().map(line).collect::<String>();
    let values: &[(&str, &dyn std::fmt::Display)] = &[
        ("package", &package),
        ("name", &design.name),
        ("version", &env!("CARGO_PKG_VERSION")),
        ("rust_version", &env!("CARGO_PKG_RUST_VERSION")),
        ("design", &parameters.replacen("layers: vec![]", "layers", 1)),
        ("layers", &lines(|module| format!("        crate::layers::{module}::layer(),\n"))),
        ("modules", &lines(|module| format!("pub mod {module};\n"))),
        ("block", &top_block(top, &parts)),
        ("stages", &stages),
        ("patience", &patience(plan)),
    ];
    let templates = [
        ("Cargo.toml", include_str!("templates/manifest.toml")),
        ("README.md", include_str!("templates/readme.md")),
        ("src/lib.rs", include_str!("templates/lib.rs.in")),
        ("src/top.rs", include_str!("templates/top.rs.in")),
        (
            "src/layers/mod.rs",
            "//! One module for each layer, with its parameters and its rust_hdl block.\n\n@modules@",
        ),
        (
            "src/stages.rs",
            "//! The blocks that stand around the layers: at the ports, and where a stream forks.\n\nuse crate::prelude::*;\n@stages@",
        ),
        ("tests/replay.rs", include_str!("templates/replay.rs.in")),
    ];
    let ports = StreamPort::all(design);
    files.extend(templates.map(|(path, template)| (path.into(), fill(&for_each_port(template, design), values))));
    let frame = |example| ports.iter().map(move |port| rows(port.codes(example), usize::MAX));
    files.push(("tests/frames.txt".into(), examples.iter().flat_map(frame).collect()));
    files.extend(hw::sources().into_iter().map(|(path, text)| (format!("src/systole/{path}"), text.to_owned())));
    files
}

fn module_names(layers: &[Layer]) -> Vec<String> {
    let mut names = Names::default();
    layers.iter().map(|layer| rust_name(&mut names, &layer.name)).collect()
}

fn rust_name(names: &mut Names, wish: &str) -> String {
    match wish.to_ascii_lowercase() {
        name if RESERVED.split(' ').any(|word| word == name) => names.claim(&format!("{name}_layer")),
        name => names.claim(&name),
    }
}

/// Puts long lists of numbers in files beside a module in `folder`.
fn number_files<'a>(folder: &'a str, module: &'a str, files: &'a mut Files) -> impl FnMut(&str, &[i64]) -> String {
    let mut names = Names::default();
    move |field, numbers| {
        let file = format!("{module}.{}.txt", names.claim(field).trim_end_matches("_net"));
        files.push((format!("{folder}/{file}"), rows(numbers, NUMBERS_PER_LINE)));
        format!("numbers(include_str!({file:?}))")
    }
}

fn layer_files(layer: &Layer, module: &str, name: &str, instance: &Instance) -> Files {
    let mut files = Files::new();
    let parameters = literal(layer, 4, &mut number_files("src/layers", module, &mut files));
    let text = fill(
        include_str!("templates/layer.rs.in"),
        &[
            ("doc", &layer.doc.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' }).collect::<String>()),
            ("layer", &parameters),
            ("block", &typed_block(name, instance)),
        ],
    );
    files.push((format!("src/layers/{module}.rs"), text));
    files
}
