//! The check of fixed point against float, and the search for widths.

use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use sw::data::Dataset;
use sw::fixed::{Encoding, Format};
use sw::float::{Model, Op};
use sw::graph::{Shape, Tensor};
use sw::infer::{self, Fixed, Float};
use sw::ops::{Activation, Affine, Dense, Filters, Layout};
use sw::quantise::{
    Error, Evidence, Fitted, LayerPrecision, Meaning, Measure, Precision, Setting, fit, hold_out, random_frames,
    saturated, stand_in,
};
use sw::random::cases;

fn normal(seed: u64, count: usize) -> Vec<f32> {
    ChaCha8Rng::seed_from_u64(seed).sample_iter(StandardNormal).take(count).collect()
}

fn push(model: &mut Model, name: &str, op: Op) -> Tensor {
    model.then(name, model.output_frame(), op)
}

pub fn dense(model: &mut Model, name: &str, input: Tensor, units: usize) -> Tensor {
    let (length, seed) = (model.shape(input).elements(), model.nodes.len() as u64);
    let weights = normal(seed, units * length).into_iter().map(|w| w * (1.5 / length as f32).sqrt()).collect();
    let filters =
        Filters { weights, bias: normal(seed + 99, units).into_iter().map(|b| 0.1 * b).collect(), steps: None };
    model.push(name, &[input], Shape::flat(units), Op::Dense(Dense { filters }))
}

/// Appends dense layers of these sizes, with a ReLU between each two.
fn perceptron(mut model: Model, sizes: &[usize]) -> Model {
    for (at, &units) in sizes.iter().enumerate() {
        if at > 0 {
            push(&mut model, &format!("relu{at}"), Op::Activation(Activation::Relu));
        }
        let input = model.last();
        dense(&mut model, &format!("dense{}", at + 1), input, units);
    }
    model
}

pub fn fitted(model: &Model, data: &Dataset, precision: &Precision, meaning: Meaning) -> Result<Fitted, Error> {
    let [train, test] = hold_out(model, data, None)?.unwrap();
    let evidence = Evidence { calibration: &train, is_random: false, test: Some(&test) };
    fit(model, evidence, precision, &[meaning], &|_| {})
}

fn worst_error(float: &Model, fitted: &Fitted, data: &Dataset) -> f64 {
    let (expected, found) = (Float::new(float).outputs(data), Fixed::new(&fitted.model).reals(data));
    worst_share(&found, &expected, float.output_frame().channels)
}

/// The largest RMS error of a channel, as a share of its deviation.
pub fn worst_share(found: &[f32], expected: &[f32], channels: usize) -> f64 {
    let error = |channel: usize| {
        let pairs =
            || expected.iter().zip(found).skip(channel).step_by(channels).map(|(&a, &b)| (f64::from(a), f64::from(b)));
        let mean = pairs().map(|(a, _)| a).sum::<f64>() / pairs().count() as f64;
        (pairs().map(|(a, b)| (a - b).powi(2)).sum::<f64>() / pairs().map(|(a, _)| (a - mean).powi(2)).sum::<f64>())
            .sqrt()
    };
    (0..channels).map(error).fold(0.0, f64::max)
}

/// A deviation from 0.001 to 10,000, and a mean of up to 200 deviations.
fn unit() -> impl Strategy<Value = (f32, f32)> {
    (-3..=4i32, prop::sample::select(&[0.0f32, 2.0, -10.0, 200.0][..])).prop_map(|(power, mean)| {
        let deviation = 10f32.powi(power);
        (mean * deviation, deviation)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 50, ..cases(60) })]

    #[test]
    fn any_units_and_tails_stay_within_five_percent(
        features in prop::collection::vec(unit(), 2..8),
        outputs in prop::collection::vec(unit(), 1..4),
        depth in 1..4usize,
        heavy_tails: bool,
    ) {
        let mut model = Model::new(Shape::flat(features.len()));
        let (scale, offset) = features.iter().map(|(mean, deviation)| (deviation.recip(), -mean / deviation)).unzip();
        push(&mut model, "scaler", Op::Affine(Affine { scale, offset }));
        let mut model = perceptron(model, &[vec![24; depth - 1], vec![outputs.len()]].concat());
        let (offset, scale) = outputs.iter().copied().unzip();
        push(&mut model, "units", Op::Affine(Affine { scale, offset }));
        let data = |seed: u64| {
            let value = |(at, x): (usize, f32)| {
                let (mean, deviation) = features[at % features.len()];
                mean + deviation * if heavy_tails && at % 997 == 0 { 25f32.copysign(x) } else { x }
            };
            Dataset::unlabelled(model.frame(), normal(seed, 4000 * features.len()).into_iter().enumerate().map(value).collect())
        };
        let fitted = fitted(&model, &data(1), &Precision::default(), Meaning::Values)?;
        let error = worst_error(&model, &fitted, &data(if heavy_tails { 1 } else { 2 }));
        prop_assert!(fitted.check.holds() && error < 0.05, "{error}, {:?}", fitted.check);
    }
}

#[test]
fn ports_keep_one_scale_where_it_serves() {
    let model = perceptron(Model::new(Shape::flat(6)), &[16, 3]);
    let data = random_frames(model.frame(), [-1.0, 1.0], 256);
    let Fitted { model, grown, .. } = fitted(&model, &data, &Precision::default(), Meaning::Values).unwrap();
    assert!(model.input(0).units.is_empty() && model.output(0).units.is_empty() && grown.is_empty());
}

#[test]
fn joined_heads_keep_their_own_units() {
    let mut model = perceptron(Model::new(Shape::flat(6)), &[16]);
    let hidden = model.last();
    let pressure = dense(&mut model, "pressure", hidden, 1);
    let pressure = model.push(
        "pascals",
        &[pressure],
        Shape::flat(1),
        Op::Affine(Affine { scale: vec![40.0], offset: vec![101_325.0] }),
    );
    dense(&mut model, "logit", hidden, 1);
    let chance = push(&mut model, "chance", Op::Activation(Activation::Sigmoid));
    model.push("both", &[pressure, chance], Shape::flat(2), Op::Layout(Layout::Concat));
    let data = random_frames(model.frame(), [-1.0, 1.0], 256);
    let fitted = fitted(&model, &data, &Precision::default(), Meaning::Values).unwrap();
    assert!(worst_error(&model, &fitted, &data) < 0.05);
}

#[test]
fn an_alarm_that_was_calibrated_on_quiet_data_can_fire() {
    for (function, joined) in [(Activation::Sigmoid, false), (Activation::Tanh, false), (Activation::Sigmoid, true)] {
        let mut model = Model::new(Shape::flat(16));
        let filters = || Filters { weights: vec![1.0; 16], bias: vec![-11.0], steps: None };
        model.push("logit", &[Tensor::INPUT], Shape::flat(1), Op::Dense(Dense { filters: filters() }));
        if joined {
            model.push("other", &[Tensor::INPUT], Shape::flat(1), Op::Dense(Dense { filters: filters() }));
            model.push("both", &[Tensor::new(1), Tensor::new(2)], Shape::flat(2), Op::Layout(Layout::Concat));
        }
        push(&mut model, "alarm", Op::Activation(function));
        let quiet = random_frames(model.frame(), [-1.0, 1.0], 256);
        let fitted = fitted(&model, &quiet, &Precision::default(), Meaning::Values).unwrap();
        let loud = Dataset::unlabelled(model.frame(), (0..=100).flat_map(|level| [level as f32 / 100.0; 16]).collect());
        assert!(
            Fixed::new(&fitted.model).reals(&loud).last() > Some(&0.99) && worst_error(&model, &fitted, &loud) < 0.05
        );
    }
}

#[test]
fn a_missing_value_marker_spoils_no_other_frame_or_is_named() {
    let model = perceptron(Model::new(Shape::flat(8)), &[32, 2]);
    let with = |marker: f32| {
        let mut values = normal(1, 16_000);
        values[8 * 1234 + 5] = marker;
        Dataset::unlabelled(model.frame(), values)
    };
    let others = Dataset::unlabelled(model.frame(), normal(2, 4000));
    for precision in [Precision::default(), Precision::uniform(8)] {
        for marker in [-99.0, -9999.0, 1e9] {
            match fitted(&model, &with(marker), &precision, Meaning::Values) {
                Ok(fitted) => assert!(worst_error(&model, &fitted, &others) < 0.05, "{marker}: {:?}", fitted.check),
                Err(Error::NoWidths { far: Some(far), .. }) if marker != -99.0 => {
                    assert_eq!((far.value, far.channel, far.frames), (marker, 5, 1));
                }
                Err(error) => panic!("{marker}: {error}"),
            }
        }
    }
}

/// A classifier with centred scores, and frames that it labels itself.
fn classifier() -> (Model, Dataset) {
    let mut model = perceptron(Model::new(Shape::flat(12)), &[32, 32, 5]);
    let mut data = random_frames(model.frame(), [0.0, 255.0], 2000);
    let scores = Float::new(&model).outputs(&data);
    let mean = |class| scores.iter().skip(class).step_by(5).sum::<f32>() / data.frames() as f32;
    push(
        &mut model,
        "centre",
        Op::Affine(Affine { scale: vec![1.0; 5], offset: (0..5).map(|class| -mean(class)).collect() }),
    );
    data.labels = Some(infer::predictions(&Float::new(&model).outputs(&data), 5));
    (model, data)
}

#[test]
fn set_widths_are_obeyed_and_the_advice_mends_their_loss() {
    let ((model, data), scores) = (classifier(), Meaning::Scores { classes: 5 });
    let mut precision = Precision::uniform(14);
    precision.layers.insert("dense2".into(), LayerPrecision { weights: None, activations: Some(2) });
    let Fitted { model: fixed, check, advice, grown, .. } = fitted(&model, &data, &precision, scores).unwrap();
    assert!(!check.holds() && grown.is_empty() && fixed.formats[2].bits() == 2);
    assert_eq!(Vec::from_iter(advice.iter().map(|it| &it.setting)), [&Setting::Activations("dense2".into())]);
    assert!(fitted(&model, &data, &precision.with(&advice), scores).unwrap().check.holds());
}

#[test]
fn only_the_layer_that_needs_it_grows() {
    // The first layer's outputs are a small signal on a large constant, which the second takes away.
    let mut model = perceptron(Model::new(Shape::flat(6)), &[8]);
    push(&mut model, "lift", Op::Affine(Affine { scale: vec![1.0; 8], offset: vec![60.0; 8] }));
    push(&mut model, "relu", Op::Activation(Activation::Relu));
    push(&mut model, "drop", Op::Affine(Affine { scale: vec![1.0; 8], offset: vec![-60.0; 8] }));
    let input = model.last();
    dense(&mut model, "out", input, 2);
    let data = random_frames(model.frame(), [-1.0, 1.0], 512);
    let fitted = fitted(&model, &data, &Precision::default(), Meaning::Values).unwrap();
    let widest = fitted.grown.iter().max_by_key(|change| change.bits).unwrap();
    assert_eq!(widest.setting, Setting::Activations("dense1".into()), "{:?}", fitted.grown);
    assert!(widest.bits <= 13 && fitted.grown.iter().all(|change| change.setting != Setting::Input));
    assert!(worst_error(&model, &fitted, &data) < 0.05);
}

#[test]
fn a_rare_class_is_kept() {
    // Class 1 wins only where feature 0 passes feature 1 by less than half an 8-bit step, in one frame in 250.
    let mut model = Model::new(Shape::flat(2));
    let filters = Filters { weights: vec![0.0, 0.0, 1.0, -1.0], bias: vec![0.0, -0.012], steps: None };
    model.push("scores", &[Tensor::INPUT], Shape::flat(2), Op::Dense(Dense { filters }));
    let pair = |(frame, x): (usize, f32)| [x + if frame % 250 == 0 { 0.016 } else { -0.5 }, x];
    let data = Dataset::unlabelled(model.frame(), normal(1, 10_000).into_iter().enumerate().flat_map(pair).collect());
    let scores = Meaning::Scores { classes: 2 };
    let narrow = fitted(&model, &data, &Precision::uniform(8), scores).unwrap().check;
    assert_eq!(
        narrow.worst().map(|finding| (&finding.measure, finding.holds())),
        Some((&Measure::Class("1".into()), false))
    );
    let grown = Fixed::new(&fitted(&model, &data, &Precision::default(), scores).unwrap().model).outputs(&data);
    assert!(infer::predictions(&grown, 2).iter().sum::<u32>() >= 34);
}

#[test]
fn rare_events_calibrate_wherever_they_lie() {
    let model = perceptron(Model::new(Shape::flat(4)), &[8, 2]);
    for frame in 0..8 {
        let mut values = normal(1, 800);
        values[4 * frame] = 40.0;
        let [train, test] = hold_out(&model, &Dataset::unlabelled(model.frame(), values), None).unwrap().unwrap();
        assert_eq!(train.values.range()[1], 40.0);
        assert!(test.frames() >= 75 && train.frames() + test.frames() == 200);
    }
    assert!(hold_out(&model, &random_frames(model.frame(), [0.0, 1.0], 63), None).unwrap().is_none());
}

#[test]
fn settings_with_no_effect_are_refused() {
    let float = perceptron(Model::new(Shape::flat(4)), &[8, 2]);
    let mut quantised = Model::new(Shape::flat(1));
    push(&mut quantised, "codes", Op::Quantise(Format::new(4, true, 0.25, 0).into()));
    let filters = Filters { weights: vec![0.5], bias: vec![0.0], steps: Some(vec![0.5]) };
    push(&mut quantised, "dense", Op::Dense(Dense { filters }));
    let layer = |name: &str, weights, activations| Precision {
        layers: [(name.into(), LayerPrecision { weights, activations })].into(),
        ..Precision::default()
    };
    let refusals = [
        (
            &float,
            layer("dense2", None, Some(4)),
            "layers.dense2.activations has no effect, because that layer gives the output",
        ),
        (
            &quantised,
            layer("dense", Some(4), None),
            "layers.dense.weights has no effect, because the model quantises those",
        ),
        (
            &quantised,
            layer("codes", Some(4), None),
            "layers.codes.weights has no effect, because that layer has no weights",
        ),
        (
            &quantised,
            layer("codes", None, Some(6)),
            "layers.codes.activations has no effect, because the model quantises",
        ),
        (&quantised, Precision { weights: Some(4), ..Precision::default() }, "weights has no effect"),
        (&quantised, Precision { input: Some(6), ..Precision::default() }, "input has no effect"),
    ];
    for (model, precision, message) in refusals {
        let error = stand_in(model, &[[-1.0, 1.0]], &precision).unwrap_err().to_string();
        assert!(error.starts_with(&format!("precision.{message}")), "{error}");
    }
    assert_eq!(stand_in(&float, &[[-1.0, 1.0]], &layer("relu1", None, Some(4))).unwrap().formats[1].bits(), 4);
}

#[test]
fn data_in_other_units_is_told_from_data_that_saturates() {
    let [bytes, signed, unit] =
        [(false, 1.0), (true, 1.0), (false, 1.0 / 255.0)].map(|(signed, scale)| Format::new(8, signed, scale, 0));
    let outcome = |format, range| {
        let data = random_frames(Shape::flat(10), range, 100);
        saturated(Encoding { format, units: &[] }, None, &data).map_err(|units| units.advice())
    };
    for (format, range, cure) in [
        (unit, [0.0, 255.0], "divide it by 255"),
        (bytes, [0.0, 1.0], "multiply it by 255"),
        (signed, [0.0, 255.0], "subtract 128 from it"),
        (bytes, [-128.0, 127.0], "add 128 to it"),
        (bytes, [-2.0, 2.0], "scale it as the calibration data was"),
    ] {
        assert!(outcome(format, range).unwrap_err().starts_with(cure), "{range:?}");
    }
    assert_eq!(
        [outcome(bytes, [0.0, 255.0]), outcome(bytes, [0.0, 0.0]), outcome(unit, [0.0, 1.0])],
        [Ok(0), Ok(0), Ok(0)]
    );
    assert!((150..250).contains(&outcome(unit, [0.0, 1.25]).unwrap()));
}
