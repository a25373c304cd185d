//! The forms that other tools give an ONNX file, and the size of its input.

use crate::compare::{assert_close, relative_error};
use crate::onnx::{graph, node, open, reals};
use crate::runtime::{models, python, read};
use prost::Message;
use rand::seq::IndexedMutRandom;
use rand::{Rng, SeedableRng};
use std::fs;
use std::path::Path;
use sw::data::Dataset;
use sw::graph::Shape;
use sw::onnx::proto::{self, Attribute, Entry, Function, Node, Tensor};
use sw::onnx::{Imported, Preprocessing, import, import_bytes};

/// The float model's outputs for the frames beside the file at `path`, in the file's own layout.
pub fn outputs(Imported { model, ports, .. }: &Imported, path: &Path) -> Vec<f32> {
    let data = Dataset::unlabelled(model.frame(), ports.inputs[0].to_stream(&read(path, "x")));
    ports.outputs[0].from_stream(&sw::infer::Float::new(model).outputs(&data))
}

fn answer(model: &proto::Model, frame: &[f32]) -> Vec<f32> {
    let model = open(model).unwrap().model;
    model.output_of(&model.reference(frame))
}

fn within(domain: &str, node: Node) -> Node {
    Node { domain: domain.into(), ..node }
}

fn function(name: &str, nodes: Vec<Node>, defaults: Vec<Attribute>) -> Function {
    let (inputs, outputs) = (vec!["x".into()], vec!["y".into()]);
    Function { name: name.into(), domain: "own".into(), inputs, outputs, nodes, defaults, ..Function::default() }
}

/// `Twice` calls `Leak` with the slope of its own call, and then with the default. All use the names `x` and `y`.
fn with_functions() -> proto::Model {
    let slope = |name: &str| Attribute { name: name.into(), reference: "slope".into(), ..Attribute::default() };
    let leak = vec![node("LeakyRelu", &["x"], "y", &[slope("alpha")])];
    let twice = [node("Leak", &["x"], "half", &[slope("slope")]), node("Leak", &["half"], "y", &[])];
    let functions = vec![
        function("Leak", leak, vec![Attribute::new("slope", 0.5)]),
        function("Twice", twice.map(|it| within("own", it)).into(), Vec::new()),
    ];
    let nodes = vec![
        within("own", node("Twice", &["input"], "half", &[Attribute::new("slope", 0.25)])),
        within("own", node("Twice", &["half"], "output", &[])),
    ];
    proto::Model { functions, ..graph(&[2], nodes, Vec::new()) }
}

#[test]
fn functions_nest_and_take_their_calls_attributes() {
    assert_eq!(answer(&with_functions(), &[-32.0, 3.0]), [-1.0, 3.0]);
    let names = Vec::from_iter(open(&with_functions()).unwrap().model.nodes.into_iter().map(|node| node.name));
    assert_eq!(names, ["half/half/y", "half/y/y", "output/half/y", "output/y/y"]);
}

#[test]
fn functions_that_never_end_are_refused() {
    let call = |level: usize, input, output| within("own", node(&format!("F{level}"), &[input], output, &[]));
    let message = |functions| {
        let model = proto::Model { functions, ..graph(&[2], vec![call(0, "input", "output")], Vec::new()) };
        open(&model).unwrap_err().to_string()
    };
    assert!(message(vec![function("F0", vec![call(0, "x", "y")], Vec::new())]).contains("\"F0\" calls itself"));
    let doubling =
        |at: usize| function(&format!("F{at}"), vec![call(at + 1, "x", "t"), call(at + 1, "t", "y")], Vec::new());
    assert!(message((0..30).map(doubling).collect()).contains("its functions expand to over 16384 nodes"));
}

#[test]
fn damaged_functions_are_refused_or_give_a_sound_model() {
    let (whole, mut random) = (with_functions().encode_to_vec(), rand_chacha::ChaCha8Rng::seed_from_u64(0));
    for _ in 0..20_000 {
        let mut bytes = whole.clone();
        *bytes.choose_mut(&mut random).unwrap() = whole[random.random_range(0..whole.len())];
        if let Ok(Imported { model, .. }) = import_bytes(bytes, Path::new("m.onnx"), &Preprocessing::default()) {
            model.validate().unwrap();
        }
    }
}

#[test]
fn quant_needs_no_domain() {
    let constants = [("half", 0.5), ("zero", 0.0), ("bits", 3.0)].map(|(name, x)| reals(name, &[], &[x])).to_vec();
    let model = graph(&[2], vec![node("Quant", &["input", "half", "zero", "bits"], "output", &[])], constants);
    assert_eq!(answer(&model, &[0.7, 9.0]), [0.5, 1.5]);
}

#[test]
fn external_data_with_no_length_takes_what_its_shape_needs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("weights"), bytemuck::cast_slice(&[9.0f32, 2.0, 3.0, 9.0])).unwrap();
    let entries = [("location", "weights"), ("offset", "4")];
    let external_data = entries.map(|(key, value)| Entry { key: key.into(), value: value.into() }).into();
    let weights = Tensor { external: true, external_data, ..reals("c", &[2], &[]) };
    let bytes = graph(&[2], vec![node("Mul", &["input", "c"], "output", &[])], vec![weights]).encode_to_vec();
    let imported = import_bytes(bytes, &folder.path().join("m.onnx"), &Preprocessing::default()).unwrap();
    assert_eq!(imported.model.reference(&[1.0, 1.0])[1], [2.0, 3.0]);
}

#[test]
fn one_refusal_has_every_cause_and_each_domain() {
    let nodes = vec![
        within("com.microsoft", node("Attention", &["input", "short"], "a;b", &[])),
        within("own", node("Relu", &["a;b", "absent"], "output", &[])),
    ];
    assert_eq!(
        open(&graph(&[3, 0], nodes, vec![reals("short", &[2], &[1.0])])).unwrap_err().to_string(),
        "m.onnx: the tensor \"short\": it has the shape [2], and holds 1 values
  nothing gives the tensor \"absent\"
  the input \"input\": its shape [1, 3, ?] has no fixed size; set one, as in --input-size 64 or `input.size`
  Attention_0 (com.microsoft.Attention): this operator is not supported
  output (own.Relu): this operator is not supported"
    );
}

#[test]
fn a_size_fills_free_axes_or_replaces_those_beside_the_channels() {
    let frame = |dims: &[usize], last: bool, size: &str| {
        let spatial = dims.len() as i64 - 1;
        let order = Vec::from_iter([0, spatial + 1].into_iter().chain(1..=spatial));
        let first = node("Transpose", &["input"], "x", &[Attribute::new("perm", order)]);
        let conv = node("Conv", &[if last { "x" } else { "input" }, "w"], "output", &[]);
        let weights = reals("w", &[1, 3, 1, 1][..dims.len() + 1], &[1.0; 3]);
        let bytes = graph(dims, vec![first, conv], vec![weights]).encode_to_vec();
        let preprocessing = Preprocessing { size: serde_json::from_str(size).unwrap(), ..Preprocessing::default() };
        let imported = import_bytes(bytes, Path::new("m.onnx"), &preprocessing).map_err(|error| error.to_string())?;
        Ok::<_, String>(imported.model.frame())
    };
    assert_eq!(frame(&[3, 0, 0], false, "[5, 7]"), Ok(Shape::new(5, 7, 3)));
    assert_eq!(frame(&[3, 4, 0], false, "7"), Ok(Shape::new(4, 7, 3)));
    assert_eq!(frame(&[0, 3], true, r#"{"input": 9}"#), Ok(Shape::new(9, 1, 3)));
    // The channels are not the shortest axis here, and one new length equals their number.
    assert_eq!(frame(&[3, 2, 2], false, "[3, 7]"), Ok(Shape::new(3, 7, 3)));
    assert_eq!(frame(&[2, 2, 3], true, "[7, 3]"), Ok(Shape::new(7, 3, 3)));
    for (size, cause) in [("5", "does not suit"), ("[0, 5]", "at least 1"), (r#"{"x": [5, 7]}"#, "a size is set for")] {
        assert!(frame(&[3, 4, 4], false, size).unwrap_err().contains(cause), "{size}");
    }
}

#[test]
#[ignore = "needs Python with onnx, onnxruntime and qonnx"]
fn dialects_agree_with_the_tools_that_write_them() {
    let folder = tempfile::tempdir().unwrap();
    python("dialects.py", &["100".as_ref(), folder.path().as_ref()]);
    assert_eq!(models(folder.path()).len(), 100);
    for path in models(folder.path()) {
        let (name, expected) = (path.file_name().unwrap().to_string_lossy(), read(&path, "y"));
        let found = outputs(&import(&path, &Preprocessing::default()).unwrap(), &path);
        if name.starts_with("last") {
            assert_close(&found, &expected, false, &name);
        }
        // The runtime's integer kernels round a little differently, and Systole does not round by each frame's range.
        assert!(relative_error(&found, &expected) < 0.03, "{name}: {}", relative_error(&found, &expected));
    }
}
