use crate::compare::{assert_close, quantise, rounds};
use proptest::prelude::*;
use prost::Message;
use rand::seq::{IndexedMutRandom, IndexedRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::fs;
use std::path::Path;
use sw::data::Dataset;
use sw::fixed::{Format, Rounding};
use sw::float::{self, Op};
use sw::graph::Shape;
use sw::infer::Float;
use sw::onnx::proto::{self, Attribute, Entry, Kind, Node, Tensor, Type};
use sw::onnx::{Error, Imported, Port, Ports, Preprocessing, export_float, import, import_bytes};
use sw::ops::Layout;
use sw::quantise::{Precision, own_input_range, random_frames};
use sw::random::{cases, drawn, sketches};

pub fn open(model: &proto::Model) -> Result<Imported, Error> {
    import_bytes(model.encode_to_vec(), Path::new("m.onnx"), &Preprocessing::default())
}

fn exported(model: &float::Model) -> proto::Model {
    proto::Model::decode(&export_float(model, &Ports::channels_last(model))[..]).unwrap()
}

/// A node named after its output.
pub fn node(operator: &str, inputs: &[&str], output: &str, attributes: &[Attribute]) -> Node {
    let inputs = inputs.iter().map(|&input| input.into()).collect();
    let (name, attributes) = (output.into(), attributes.to_vec());
    Node { inputs, outputs: vec![output.into()], name, operator: operator.into(), attributes, ..Node::default() }
}

fn ints(name: &str, ints: &[i64]) -> Attribute {
    Attribute { name: name.into(), kind: Kind::Ints.into(), ints: ints.into(), ..Attribute::default() }
}

pub fn reals(name: &str, dims: &[i64], floats: &[f32]) -> Tensor {
    Tensor {
        name: name.into(),
        dims: dims.into(),
        data_type: Type::Float.into(),
        floats: floats.into(),
        ..Tensor::default()
    }
}

/// A graph from `input`, whose samples have `dims`, to `output`.
pub fn graph(dims: &[usize], nodes: Vec<Node>, initializers: Vec<Tensor>) -> proto::Model {
    let port = Port { dims: dims.into(), channels_first: false };
    let empty = export_float(
        &float::Model::new(Shape::flat(port.elements())),
        &Ports { inputs: vec![port.clone()], outputs: vec![port] },
    );
    let model = proto::Model::decode(&empty[..]).unwrap();
    proto::Model { graph: Some(proto::Graph { nodes, initializers, ..model.graph.unwrap() }), ..model }
}

fn mutate(model: &mut proto::Model, random: &mut ChaCha8Rng) -> Option<()> {
    let graph = model.graph.as_mut()?;
    let number = *[0, 1, 2, 3, -1, -2, 7, 100, 1 << 27, 1 << 40, i64::MAX, i64::MIN].choose(random)?;
    let donor = graph.nodes.choose(random)?.clone();
    let operators = "Conv MaxPool Gemm MatMul Concat Slice Gather Expand Squeeze Unsqueeze Flatten Transpose Shape Pad \
        ReduceMean GlobalMaxPool BatchNormalization Range Where Softmax DequantizeLinear ConstantOfShape Sub Reshape \
        ConvTranspose Split Resize ReduceSum ArgMax PRelu Mul LogSoftmax GRU LSTM DepthToSpace Div";
    let node = graph.nodes.choose_mut(random)?;
    match random.random_range(0..9) {
        0 => {
            (node.operator, node.attributes) =
                (operators.split(' ').nth(random.random_range(0..36))?.into(), Vec::new())
        }
        1 => *node.inputs.choose_mut(random)? = donor.inputs.choose(random)?.clone(),
        2 => node.inputs.push(donor.inputs.choose(random)?.clone()),
        3 => drop(node.inputs.pop()),
        4 => *node.attributes.choose_mut(random)?.ints.choose_mut(random)? = number,
        5 => node.attributes.choose_mut(random)?.int = Some(number),
        6 => graph.initializers.choose_mut(random)?.dims.insert(0, number.rem_euclid(2)),
        7 => {
            let tensor = graph.initializers.choose_mut(random)?;
            let count = random.random_range(0..5);
            *tensor = reals(&tensor.name, &[count as i64], &vec![number as f32; count]);
        }
        _ => {
            let dims = &mut graph.inputs[0].value_type.as_mut()?.tensor.as_mut()?.shape.as_mut()?.dims;
            dims.choose_mut(random)?.value = Some(number);
        }
    }
    Some(())
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn an_export_imports_as_the_same_function(sketch in sketches(7), quantised: bool) {
        let (model, data) = sketch.float(quantised);
        let is_spelt_out = |op: &Op| match op {
            Op::Quantise(quantiser) => quantiser.rounding != Rounding::HalfEven,
            op => matches!(op, Op::Bipolar(_)),
        };
        prop_assume!(!model.nodes.iter().any(|node| is_spelt_out(&node.op)));
        let whole = Preprocessing { keep_softmax: true, ..Preprocessing::default() };
        let Imported { model: again, ports, .. } = import_bytes(exported(&model).encode_to_vec(), Path::new("m.onnx"), &whole)?;
        let inputs: Vec<f32> = (0..data.frames()).flat_map(|at| data.frame(at)).collect();
        let outputs = Float::new(&again).outputs(&Dataset::unlabelled(again.frame(), ports.inputs[0].to_stream(&inputs)));
        assert_close(&ports.outputs[0].from_stream(&outputs), &Float::new(&model).outputs(&data), rounds(&model), "the outputs");
    }

    #[test]
    fn damaged_files_are_refused_or_give_a_sound_model(sketch in sketches(7), seed: u64) {
        let (mut random, whole) = (ChaCha8Rng::seed_from_u64(seed), exported(&sketch.float(true).0));
        for round in 0..30 {
            let mut model = whole.clone();
            (0..round % 4).for_each(|_| _ = mutate(&mut model, &mut random));
            let mut bytes = model.encode_to_vec();
            if round % 4 == 0 {
                *bytes.choose_mut(&mut random).unwrap() = random.random();
            }
            let Ok(Imported { model, .. }) = import_bytes(bytes, Path::new("m.onnx"), &Preprocessing::default()) else {
                continue;
            };
            if model.nodes.iter().all(|node| node.shape.elements() < 200) {
                _ = quantise(&model, &random_frames(model.frame(), [-1.0, 1.0], 2), &Precision::default());
            }
        }
    }
}

#[test]
fn every_truncation_is_refused() {
    let bytes = exported(&drawn(sketches(7), 3).float(true).0).encode_to_vec();
    let refused = |end| import_bytes(bytes[..end].to_vec(), Path::new("m.onnx"), &Preprocessing::default()).is_err();
    assert!((0..bytes.len()).all(refused));
}

#[test]
fn one_message_lists_every_unsupported_node() {
    let nodes = vec![
        node("Tan", &["input"], "tan", &[]),
        node("Pow", &["tan", "input"], "power", &[]),
        node("Einsum", &["power"], "mix", &[]),
        node("Pad", &["mix"], "pad", &[Attribute::new("mode", "mean")]),
        node("Relu", &["pad"], "output", &[ints("leak", &[1])]),
        node("RNN", &["input"], "unread", &[]),
    ];
    assert_eq!(
        open(&graph(&[2, 4, 4], nodes, Vec::new())).unwrap_err().to_string(),
        r#"m.onnx: Systole cannot build 5 of its nodes:
  tan (Tan): this operator is not supported
  power (Pow): both operands depend on the model's input, and one must be a constant
  mix (Einsum): this operator is not supported
  pad (Pad): the mode "mean" is not supported; use one of constant, edge, reflect, symmetric, wrap
  output (Relu): the attribute `leak` is not supported"#
    );
}

#[test]
fn cycles_and_oversized_models_are_refused() {
    let message = |dims: &[usize], nodes, constants| open(&graph(dims, nodes, constants)).unwrap_err().to_string();
    let cycle = vec![node("Add", &["input", "output"], "sum", &[]), node("Relu", &["sum"], "output", &[])];
    assert_eq!(message(&[4], cycle, Vec::new()), "m.onnx: its graph has a cycle, which the node \"sum\" waits on");
    let add = vec![node("Add", &["input", "c"], "output", &[])];
    assert_eq!(
        message(&[4], add.clone(), vec![reals("c", &[1 << 20, 1 << 20], &[1.0])]),
        "m.onnx: the tensor \"c\": a tensor of shape [1048576, 1048576] is over the limit of 67108864 elements"
    );
    assert_eq!(
        message(&[4], add, vec![reals("c", &[1 << 20], &[1.0])]),
        "m.onnx: the tensor \"c\": it has the shape [1048576], and holds 1 values"
    );
    let empty_opsets = [0x42, 0].repeat(1 << 21);
    assert_eq!(
        import_bytes(empty_opsets, Path::new("m.onnx"), &Preprocessing::default()).unwrap_err().to_string(),
        "m.onnx: it has over 1048576 nodes, names and attributes"
    );
}

#[test]
fn weight_files_must_lie_in_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside.bin"));
    fs::create_dir(&folder).unwrap();
    for path in [&folder.join("weights.bin"), &outside] {
        fs::write(path, bytemuck::cast_slice(&[9.0f32, 2.0, 3.0, 9.0])).unwrap();
    }
    let load = |location: &str, length: &str| {
        let entries = [("location", location), ("offset", "4"), ("length", length)];
        let external_data = entries.map(|(key, value)| Entry { key: key.into(), value: value.into() }).into();
        let weights = Tensor { external: true, external_data, ..reals("c", &[2], &[]) };
        let model = graph(&[2], vec![node("Mul", &["input", "c"], "output", &[])], vec![weights]);
        fs::write(folder.join("m.onnx"), model.encode_to_vec()).unwrap();
        import(&folder.join("m.onnx"), &Preprocessing::default()).map_err(|error| error.to_string())
    };
    assert_eq!(load("weights.bin", "8").unwrap().model.reference(&[1.0, 1.0])[1], [2.0, 3.0]);
    assert!(
        load("weights.bin", "80").unwrap_err().ends_with("cut short: it has 16 bytes, and 80 are wanted from byte 4")
    );
    let mut escapes = vec!["../outside.bin", outside.to_str().unwrap()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link.bin")).unwrap();
        escapes.push("link.bin");
    }
    for location in escapes {
        assert!(load(location, "8").unwrap_err().ends_with("it lies outside the model's folder"), "{location}");
    }
}

#[test]
fn transposes_cancel_and_only_a_channel_first_flat_output_is_reordered() {
    let conv = [
        node("Transpose", &["input"], "first", &[ints("perm", &[0, 3, 1, 2])]),
        node("Conv", &["first", "w"], "conv", &[]),
    ];
    let model = |last: &[Node]| {
        let constants = vec![reals("w", &[2, 3, 1, 1], &[0.5; 6]), reals("d", &[40, 1], &[0.5; 40])];
        open(&graph(&[4, 5, 3], [&conv, last].concat(), constants)).unwrap()
    };
    let dense = model(&[node("Flatten", &["conv"], "flat", &[]), node("MatMul", &["flat", "d"], "output", &[])]);
    assert_eq!((dense.model.frame(), dense.model.nodes.len()), (Shape::new(4, 5, 3), 2));
    let map = model(&[node("Identity", &["conv"], "output", &[])]);
    assert_eq!(
        (map.model.nodes.len(), map.ports.outputs[0].clone()),
        (1, Port { dims: vec![2, 4, 5], channels_first: true })
    );
    let flat = model(&[node("Flatten", &["conv"], "output", &[])]);
    assert!(matches!(flat.model.nodes[1].op, Op::Layout(Layout::Reorder { .. })));
}

#[test]
fn preprocessing_leaves_padding_at_the_models_zero() {
    let conv = node("Conv", &["input", "w"], "output", &[ints("pads", &[1, 1])]);
    let bytes = graph(&[2, 3], vec![conv], vec![reals("w", &[1, 2, 3], &[1.0; 6])]).encode_to_vec();
    let preprocessing = Preprocessing { scale: vec![0.5], offset: vec![-1.0, -2.0], ..Default::default() };
    let Imported { model, ports, .. } = import_bytes(bytes, Path::new("m.onnx"), &preprocessing).unwrap();
    let raw = ports.inputs[0].to_stream(&[2.0, 4.0, 6.0, 10.0, 20.0, 30.0]);
    assert_eq!(model.reference(&raw).pop().unwrap(), [12.0, 27.0, 24.0]);
}

#[test]
fn qonnx_keeps_its_widths_and_needs_no_data() {
    let qonnx = |operator, inputs, output| Node {
        domain: "qonnx.custom_op.general".into(),
        ..node(operator, inputs, output, &[])
    };
    let nodes = vec![
        qonnx("Quant", &["input", "half", "zero", "two"], "x"),
        qonnx("BipolarQuant", &["w", "two"], "signs"),
        node("MatMul", &["x", "signs"], "output", &[]),
    ];
    let mut constants = [("half", 0.5), ("zero", 0.0), ("two", 2.0)].map(|(name, x)| reals(name, &[], &[x])).to_vec();
    constants.push(reals("w", &[3, 1], &[-0.1, 0.0, 0.7]));
    let model = open(&graph(&[3], nodes, constants)).unwrap().model;
    assert_eq!(model.reference(&[-9.0, 0.25, 0.3]).pop().unwrap(), [2.0]);
    assert_eq!(own_input_range(&model), Some(vec![[-0.5, 0.5]]));
    let fixed = quantise(&model, &random_frames(model.frame(), [-0.5, 0.5], 8), &Precision::default()).unwrap();
    assert_eq!(fixed.formats[1], Format { low: -1, high: 1, scale: 0.5, zero_point: 0 });
    assert_eq!(fixed.graph.nodes[1].op.weights(), [-1, 1, 1]);
}

#[test]
fn a_batch_normalisation_that_gives_its_statistics_is_in_training_mode() {
    let mut norm = node("BatchNormalization", &["input", "one", "one", "one", "one"], "output", &[]);
    let constants = || vec![reals("one", &[3], &[1.0; 3])];
    assert!(open(&graph(&[3], vec![norm.clone()], constants())).is_ok());
    norm.outputs.extend(["mean".into(), "variance".into()]);
    assert!(open(&graph(&[3], vec![norm], constants())).unwrap_err().to_string().contains("it is in training mode"));
}
