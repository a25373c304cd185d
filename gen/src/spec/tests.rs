use super::*;
use proptest::prelude::*;
use sw::architecture::Layer;

const CLEAN: &str = "\
input: {height: 8, width: 8}
layers:
  - conv: {filters: 4, kernel: 3, padding: same, batch_norm: true, activation: relu}
  - max_pool: {size: 2}
  - conv: {filters: 6, kernel: 3, padding: same, batch_norm: true, activation: relu}
  - dense: {units: 10}
hardware: {multipliers: 1000}
";

fn read(text: &str) -> crate::Result<Spec> {
    Document::parse(Path::new("net.yaml"), text)?.spec()
}

fn architecture(spec: Spec) -> Architecture {
    let Network::Layers(layers) = spec.network else { panic!("the spec has layers") };
    layers.architecture
}

fn rendered(text: &str) -> String {
    read(text).unwrap_err().render(false)
}

/// The message, the underlined text and the help.
fn complaint(text: &str) -> String {
    let shown = rendered(text);
    let lines: Vec<_> = shown.lines().collect();
    let marked =
        lines.windows(2).flat_map(|pair| pair[0].chars().zip(pair[1].chars())).filter(|(_, below)| *below == '^');
    let help = shown.split_once("help: ").map_or("", |(_, help)| help);
    format!(
        "{} | {} | {help}",
        &lines[0]["error: ".len()..],
        String::from_iter(marked.map(|(letter, _)| letter)).trim()
    )
}

#[test]
fn an_unknown_key_is_underlined_in_place() {
    let expected = "\
error: layers[1].max_pool.sise: unknown key `sise`
 --> net.yaml:4:16
  |
4 |   - max_pool: {sise: 2}
  |                ^^^^
  |
  = help: did you mean `size`?";
    assert_eq!(rendered(&CLEAN.replace("size", "sise")), expected);
}

#[test]
fn each_mistake_names_its_key_its_text_and_its_fix() {
    #[rustfmt::skip]
    let cases = [
        ("hardware", "hardwear", "hardwear: unknown key `hardwear` | hardwear | did you mean `hardware`?"),
        ("- dense", "- dens", "layers[3]: unknown choice `dens` | dens | did you mean `dense`?"),
        ("relu", "rellu", "layers[0].conv.activation: unknown choice `rellu` | rellu | did you mean `relu`?"),
        ("filters: 4", "filters: 2000000000", "layers[0].conv.filters: must be from 1 to 16384, not 2000000000 | 2000000000 | "),
        ("filters: 4", "filters: 4.5", "layers[0].conv.filters: expected a whole number, not negative; found floating point `4.5` | 4.5 | "),
        ("filters: 4", "filters: -4", "layers[0].conv.filters: expected a whole number, not negative; found integer `-4` | -4 | "),
        ("kernel: 3", "kernel: big", "layers[0].conv.kernel: expected a whole number, or [rows, columns] | big | "),
        ("norm: true", "norm: 2", "layers[0].conv.batch_norm: expected true or false; found integer `2` | 2 | "),
        ("{size: 2}", "2", "layers[1].max_pool: expected a section of `key: value` pairs; found integer `2` | 2 | "),
        ("{multipliers: 1000}", "small", "hardware: expected a section of `key: value` pairs; found string \"small\" | small | "),
        ("dense: {units: 10}", "dense", "layers[3].dense: needs `units` | dense | "),
        ("dense: {units: 10}", "dense:\n    units: 10", "layers[3]: expected one name, with its options indented further below it; found map | dense | "),
        ("filters: 4, ", "", "layers[0].conv: needs `filters` | conv | "),
        ("size: 2", "size: [9, 2]", "layers[1].max_pool.size: a 9x2 window does not fit its 8x8 input | size | use size 8 or less, or `padding: same` here or on the layers before"),
        ("size: 2", "size: 2, stride: 0", "layers[1].max_pool.stride: must be from 1 to 256, not 0 | 0 | "),
        ("relu", "softmax", "layers[0].conv.activation: softmax can only be the network's last step | softmax | "),
        ("dense: {units: 10}", "batch_norm", "layers[3]: the network ends in 4x4x6 values, and a classifier needs one score for each class | batch_norm | end with `- dense: {units: N}`, where N is the number of classes, at least 2; a regression needs `training.loss: mean_squared_error`"),
        ("max_pool: {size: 2}", "residual: {layers: [conv: {filters: 5, kernel: 1, stride: 2}]}", "layers[1].residual: its layers give 4x4x5, which cannot be added to 8x8x4 | residual | use `padding: same` inside, and `shortcut: [conv: {filters: 5, kernel: 1, stride: 2}]`"),
        ("multipliers: 1000", "layers: {conv3: {multipliers: 2}}", "hardware.layers.conv3: no conv or dense layer is named `conv3` | conv3 | did you mean `conv2`?"),
        ("hardware: {multipliers: 1000}", "# é\nprecision: {weights: 17}", "precision.weights: must be from 2 to 16, not 17 | 17 | "),
        ("hardware: {multipliers: 1000}", "model: net.onnx", "layers: this is for a network to train, and `model` is trained already | layers | "),
        ("  - max_pool", "\t- max_pool", "YAML is indented with spaces, and this is a tab | - max_pool | "),
    ];
    for (clean, wrong, expected) in cases {
        assert_eq!(complaint(&CLEAN.replacen(clean, wrong, 1)), expected);
    }
    assert!(complaint(&format!("{CLEAN}hardware: {{}}")).starts_with("`hardware` is given twice"));
    assert_eq!(
        complaint("# nothing\n"),
        "net.yaml: needs `layers`, or a trained `model` |  | `systole init` writes a starter spec"
    );
}

#[test]
fn a_spec_as_people_type_it_reads_like_the_clean_one() {
    let typed = "---
input: {height: '8', width: 8.0, channels: }
layers:
  - conv: &same {filters: 4, kernel_size: [3, 3], padding: Same, batch_norm: yes, activation: ReLU}
  - max_pool
  - conv: {<<: *same, filters: \"6\"}
  - flatten:
  - dense: {units: 1e1, activation: softmax}
hardware:
  multipliers:\u{a0}1_000
training:
---
";
    let (clean, typed) = (read(CLEAN).unwrap(), read(typed).unwrap());
    assert_eq!(clean.hardware, typed.hardware);
    assert_eq!(architecture(clean), architecture(typed));
}

#[test]
fn any_number_of_values_may_be_loosely_typed() {
    let layer = |[one, same]: [&str; 2]| format!("  - conv: {{filters: {one}, kernel: {one}, padding: {same}}}\n");
    let with = |spelling| CLEAN.replace("  - max_pool: {size: 2}\n", &layer(spelling).repeat(250));
    assert_eq!(architecture(read(&with(["'1'", "SAME"])).unwrap()), architecture(read(&with(["1", "same"])).unwrap()));
}

#[test]
fn names_and_paths_keep_their_spelling() {
    let spec = read(&format!("{CLEAN}name: 12\ndata: {{train: Set.NPZ, classes: [Cat, '07', Yes]}}")).unwrap();
    let data = spec.data.unwrap();
    assert_eq!((spec.name.as_str(), data.train), ("12", Some("Set.NPZ".into())));
    assert_eq!(data.classes.unwrap(), ["Cat", "07", "Yes"].map(|name| sw::data::Class::Name(name.into())));
    assert!(read(&format!("{CLEAN}data: Motion")).unwrap().data.unwrap().motion.is_some());
}

#[test]
fn files_as_windows_saves_them_read_like_the_clean_one() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("\u{feff}# 5 µs\n{CLEAN}").replace('\n', "\r\n");
    let latin = [b"# 5 \xb5s\n", CLEAN.as_bytes()].concat();
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect(), latin] {
        let path = folder.path().join("net.yaml");
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(architecture(Document::open(&path).unwrap().spec().unwrap()), architecture(read(CLEAN).unwrap()));
    }
}

#[test]
fn blocks_lower_to_a_graph_with_their_own_precision() {
    let spec = read(
        "input: {height: 9, width: 9, channels: 3}
layers:
  - depthwise_conv: {kernel: 3, depth_multiplier: 2, stride: 2, padding: same, precision: {weights: 3}}
  - residual:
      layers: [conv: {filters: 4, kernel: [1, 3], padding: same, name: wide, hardware: {multipliers: 5}}]
      shortcut: [conv: {filters: 4, kernel: 1}]
      activation: relu
  - global_average_pool
  - dropout: {rate: 0.25}
  - dense: {units: 2}
precision: {weights: 6, layers: {residual1: {activations: 5}}}",
    )
    .unwrap();
    assert_eq!(spec.hardware.layers["wide"].multipliers, 5);
    assert_eq!(spec.precision.layers["depthwise1"].weights, Some(3));
    let nodes = architecture(spec).nodes;
    let outline: Vec<_> = nodes
        .iter()
        .map(|node| {
            format!("{} {:?} {}", node.name, Vec::from_iter(node.inputs.iter().map(|input| input.index())), node.shape)
        })
        .collect();
    let expected = "depthwise1 [0] 5x5x6, wide [1] 5x5x4, conv2 [1] 5x5x4, residual1 [2, 3] 5x5x4, \
        residual1_activation [4] 5x5x4, pool1 [5] 1x1x4, dropout1 [6] 1x1x4, dense1 [7] 1x1x2";
    assert_eq!(outline.join(", "), expected);
    assert!(matches!(
        nodes[0].op,
        Layer::Weighted(sw::architecture::Weighted { groups: 3, bits: Bits { weights: 3, activations: 8 }, .. })
    ));
    assert!(matches!(
        nodes[1].op,
        Layer::Weighted(sw::architecture::Weighted { groups: 1, bits: Bits { weights: 6, activations: 8 }, .. })
    ));
    assert_eq!(nodes[3].op, Layer::Add { bits: 5 });
}

#[test]
fn any_key_can_be_set_from_outside() {
    let mut document =
        Document::parse(Path::new("net.yaml"), &CLEAN.replace("max_pool: {size: 2}", "max_pool")).unwrap();
    for (key, value) in
        [("layers[0].conv.filters", "7"), ("layers.1.max_pool.size", "[4, 2]"), ("precision.input", "6")]
    {
        document.set(key, value).unwrap();
    }
    assert_eq!(document.spec().unwrap().precision.input, Some(6));
    assert_eq!(architecture(document.spec().unwrap()).nodes[3].shape, Shape::new(2, 4, 7));
    assert_eq!(
        document.set("layers[9].conv", "1").unwrap_err().to_string(),
        "the spec has no place for `layers[9].conv`"
    );
    document.set("training.epoch", "2").unwrap();
    assert_eq!(document.spec().unwrap_err().to_string(), "net.yaml: training.epoch: unknown key `epoch`");
}

#[test]
fn input_past_the_limits_is_refused() {
    let level = |level: usize| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(1000));
    let with_layers = |layers: &str| CLEAN.replace("  - max_pool: {size: 2}\n", layers);
    let cases = [
        (format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>()), "past 10000 values"),
        (long_text, "or 262144 bytes"),
        ("a: &a [*a]".into(), "nests at most 32 deep"),
        ("- ".repeat(50_000), "nests at most 32 deep"),
        ("[".repeat(100_000), "at most 2048 brackets"),
        (with_layers(&"  - batch_norm\n".repeat(300)), "at most 256 layers"),
        (with_layers(&"  - batch_norm\n".repeat(9000)), "at most 256 layers"),
        (with_layers(&"  - dense: {units: 16000}\n".repeat(2)), "weights take the network past 16777216"),
        (CLEAN.replace("8, width: 8", "4000, width: 4000"), "past 16777216 values a frame"),
        (CLEAN.replace("1000", ".inf"), "a number must be finite"),
    ];
    for (text, expected) in cases {
        let error = read(&text).unwrap_err();
        assert!(error.status() == 2 && error.to_string().contains(expected), "{expected}: {error}");
    }
}

#[test]
fn the_manuals_specs_are_valid() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/spec.md")).unwrap();
    let blocks = manual.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    assert_eq!(blocks.filter(|block| !block.starts_with('#')).filter(|block| read(block).is_ok()).count(), 2);
}

#[test]
fn the_schema_describes_the_sections() {
    let schema = schema();
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(schema["definitions"]["Conv"]["required"], serde_json::json!(["filters", "kernel"]));
    assert!(schema["definitions"]["Sensor"]["properties"]["decay_ms"]["description"].is_string());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]

    /// `PROPTEST_CASES` makes this a long fuzzing run.
    #[test]
    fn a_damaged_spec_is_read_or_refused_with_a_printable_error(
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..6_usize, prop::sample::select(&PIECES[..])), 1..4),
        example: bool,
    ) {
        let mut words: Vec<&str> = if example { EXAMPLE } else { CLEAN }.split_inclusive([' ', '\n', ',', '{']).collect();
        for (at, removed, piece) in edits {
            let at = at.index(words.len());
            words.splice(at..(at + removed / 2).min(words.len()), [piece]);
        }
        let text = words.concat();
        if read(&text).is_err() {
            prop_assert!(rendered(&text).starts_with("error: "));
        }
    }
}

const PIECES: [&str; 32] = [
    "0,",
    "1,",
    "255,",
    "-1,",
    "1e30,",
    "18446744073709551615,",
    "16384,",
    "[1, 2],",
    "~,",
    "é,",
    "\"",
    "\n",
    "\r",
    "\t",
    "- ",
    "&a ",
    "*a ",
    "<<: ",
    "!tag ",
    "? ",
    "{",
    "}",
    "[",
    "---\n",
    "stride: ",
    "dilation: ",
    "padding: ",
    "residual: ",
    "flatten\n",
    "name: ",
    "average_pool: ",
    "depthwise_conv: ",
];
