//! Models with several inputs and outputs.

use crate::compare::quantise;
use crate::fidelity::{dense, worst_share};
use proptest::prelude::*;
use std::path::Path;
use sw::data::Dataset;
use sw::float::{Model, Op};
use sw::graph::{Input, Output, Shape, part};
use sw::infer::{Fixed, Float};
use sw::onnx::{Ports, Preprocessing, export_float, import_bytes};
use sw::ops::{Activation, Affine, Layout};
use sw::quantise::{Evidence, Meaning, Precision, fit, random_frames};
use sw::random::{cases, sketches_with_ports};

/// Readings near 300 and settings near zero, to scores, a pressure, and the hidden layer that both come from.
fn two_in_three_out() -> (Model, Dataset) {
    let inputs =
        [("readings", 5), ("settings", 2)].map(|(name, size)| Input { name: name.into(), shape: Shape::flat(size) });
    let mut model = Model::with_inputs(inputs.into());
    let [readings, settings] = Vec::from_iter(model.input_tensors())[..] else { unreachable!() };
    let centred = model.push(
        "centre",
        &[readings],
        Shape::flat(5),
        Op::Affine(Affine { scale: vec![0.1; 5], offset: vec![-30.0; 5] }),
    );
    let both = model.push("both", &[centred, settings], Shape::flat(7), Op::Layout(Layout::Concat));
    dense(&mut model, "hidden", both, 12);
    let hidden = model.then("tanh", Shape::flat(12), Op::Activation(Activation::Tanh));
    let scores = dense(&mut model, "scores", hidden, 3);
    dense(&mut model, "head", hidden, 1);
    let pressure =
        model.then("pascals", Shape::flat(1), Op::Affine(Affine { scale: vec![50.0], offset: vec![101_325.0] }));
    let outputs = [("scores", scores), ("pressure", pressure), ("features", hidden)];
    model.outputs = outputs.map(|(name, tensor)| Output { name: name.into(), tensor }).into();
    let unit = random_frames(model.frame(), [-1.0, 1.0], 300);
    let values =
        (0..300).flat_map(|at| unit.frame(at)).enumerate().map(|(at, x)| if at % 7 < 5 { 300.0 + 10.0 * x } else { x });
    (model, Dataset::unlabelled(unit.shape, values.collect()))
}

#[test]
fn each_port_keeps_its_name_and_its_own_scale() {
    let (float, data) = two_in_three_out();
    let (evidence, meanings) = (Evidence { calibration: &data, is_random: false, test: None }, [Meaning::Values; 3]);
    let fitted = fit(&float, evidence, &Precision::default(), &meanings, &|_| {}).unwrap();
    let fixed = &fitted.model;
    assert_eq!(
        Vec::from_iter(fixed.graph.outputs.iter().map(|it| it.name.as_str())),
        ["scores", "pressure", "features"]
    );
    assert!(fitted.check.holds() && fitted.check.findings.iter().any(|it| it.output.as_deref() == Some("pressure")));
    let (expected, found) = (Float::new(&float).outputs(&data), Fixed::new(fixed).reals(&data));
    assert_eq!(found[..16], fixed.decode(&fixed.graph.output_of(&fixed.reference(&fixed.encode(&data.frame(0))))));
    for span in float.output_spans() {
        assert!(worst_share(&part(&found, 16, &span), &part(&expected, 16, &span), span.len()) < 0.05);
    }
    assert_eq!(&sw::store::from_bytes(&sw::store::to_bytes(&float, fixed)).unwrap().1, fixed);
}

#[test]
fn several_ports_come_back_from_onnx() {
    let (float, data) = two_in_three_out();
    let bytes = export_float(&float, &Ports::channels_last(&float));
    let again = import_bytes(bytes.clone(), Path::new("m.onnx"), &Preprocessing::default()).unwrap().model;
    assert_eq!((&again.inputs, &again.outputs[1].name), (&float.inputs, &float.outputs[1].name));
    assert_eq!(again.output_of(&again.reference(&data.frame(0))), float.output_of(&float.reference(&data.frame(0))));
    let scaled = Preprocessing { scale: vec![2.0], ..Preprocessing::default() };
    assert!(import_bytes(bytes, Path::new("m.onnx"), &scaled).unwrap_err().to_string().contains("several inputs"));
}

proptest! {
    #![proptest_config(cases(200))]

    /// Any tensor may be an output: an input, one that is read, or one that is an output already.
    #[test]
    fn networks_with_several_ports_are_close_to_float(sketch in sketches_with_ports(6)) {
        let (float, data) = sketch.float(false);
        let fixed = quantise(&float, &data, &Precision::uniform(14))?;
        let (expected, found) = (Float::new(&float).outputs(&data), Fixed::new(&fixed).reals(&data));
        for span in float.output_spans() {
            let [found, expected] = [&found, &expected].map(|all| part(all, float.output_frame().elements(), &span));
            prop_assert!(crate::compare::relative_error(&found, &expected) < 0.01, "{span:?}");
        }
    }
}
