use crate::compare::{fixed_outputs, quantise, relative_error};
use proptest::prelude::*;
use sw::data::{Dataset, Values};
use sw::fixed::{self, Format, Op};
use sw::float;
use sw::graph::{Node, Shape, Tensor};
use sw::ops::{
    Activation, Affine, Bipolar, Conv, Dense, Filters, FixedConv, FixedInterpolate, FixedPrelu, Product, SumPool,
};
use sw::quantise::{LayerPrecision, Precision, input_format, measure, own_input_range, random_frames};
use sw::random::{cases, sketches};
use sw::window::{Axis, Window};

fn codes(model: &fixed::Model, frame: &[f32]) -> Vec<Vec<i32>> {
    model.reference(&model.encode(frame))
}

fn widths(bits: [u32; 3]) -> Precision {
    let [input, weights, activations] = bits.map(Some);
    Precision { input, weights, activations, ..Precision::default() }
}

/// How many codes a node's output can be from the float network's, saturation aside, if its inputs are within
/// `errors` codes. Each weight is within one step of the float one, and meets codes within the input's span of their
/// mean; a multiplier is within 1/256 of the true one; the output rounds by half a code, and so may the float network.
fn bound(model: &fixed::Model, node: &Node<Op>, errors: &[f64]) -> f64 {
    let incoming = node.inputs.iter().map(|&input| errors[input].max(0.5) + 0.5);
    let Some(requantise) = node.op.requantise() else { return incoming.fold(0.0, f64::max) };
    let (error, input) = (incoming.sum::<f64>(), model.formats[node.inputs[0]]);
    let span = f64::from(input.high - input.low);
    let through = |at: usize| {
        let sum = match &node.op {
            Op::Sum(_) => error,
            // Each factor's error meets the other at its largest.
            Op::Product(Product { zeros, .. }) => {
                let reach =
                    |side: usize| model.formats[node.inputs[side]].reach() as f64 + f64::from(zeros[side].abs());
                error * (reach(0) + reach(1) + error)
            }
            Op::Prelu(FixedPrelu { slopes, one, .. }) => (f64::from(slopes[at].abs().max(*one)) + 1.0) * error + span,
            Op::Interpolate(FixedInterpolate { bits, .. }) => error * f64::from(1 << bits) + span,
            // These are held to the float model as a whole, by the tests that follow.
            Op::Softmax(_) | Op::Recurrent(_) => f64::MAX,
            Op::SumPool(SumPool { window, .. }) => error * window.taps() as f64,
            op => {
                let filter = op.weights().chunks(op.weights().len() / node.shape.channels).nth(at).unwrap();
                filter.iter().map(|&w| (f64::from(w).abs() + 1.0) * error + span).sum()
            }
        };
        let rescale = requantise.rescales[at % requantise.rescales.len()];
        sum * f64::from(rescale.multiplier).abs() / f64::from(rescale.shift).exp2()
    };
    let worst = (0..requantise.rescales.len().max(node.shape.channels)).map(through).fold(0.0, f64::max);
    let index = worst + f64::from(requantise.high - requantise.low) / 256.0 + 1.0;
    let steepest = |table: &Vec<i32>| table.windows(2).map(|pair| pair[0].abs_diff(pair[1])).max().unwrap_or(0);
    requantise.table.as_ref().map_or(index, |table| f64::from(steepest(table) + 1) * (index + 1.0) + 1.0)
}

proptest! {
    #![proptest_config(cases(400))]

    /// Holds layer by layer, and so by induction for the output.
    #[test]
    fn fixed_point_stays_within_the_derived_bound(
        sketch in sketches(7), quantised: bool, input in 4..=12u32, weights in 6..=16u32, activations in 2..=12u32,
    ) {
        let (float, data) = sketch.float(quantised);
        let fixed = quantise(&float, &data, &widths([input, weights, activations]))?;
        prop_assert_eq!(fixed.float_tensors.last().unwrap().as_ref().map(|theirs| theirs.gains.len()), Some(0));
        for frame in (0..4).map(|index| data.frame(index)) {
            let (reals, codes) = (float.reference(&frame), codes(&fixed, &frame));
            let mut errors = Vec::new();
            for (tensor, format) in fixed.graph.tensors().zip(&fixed.formats) {
                let allowed = fixed.graph.node(tensor).map_or(0.502, |node| bound(&fixed, node, &errors));
                let Some(theirs) = &fixed.float_tensors[tensor] else {
                    errors.push(allowed);
                    continue;
                };
                let mut worst = 0.0f64;
                for (at, (&code, &real)) in codes[tensor].iter().zip(&reals[theirs.tensor]).enumerate() {
                    let [low, high] = [-10_000, 10_000].map(|code| f64::from(fixed.real(tensor, at, code)));
                    let exact = (f64::from(real) - low) / (high - low) * 20_000.0 - 10_000.0;
                    let error = (exact.clamp(format.low.into(), format.high.into()) - f64::from(code)).abs();
                    prop_assert!(error <= allowed, "{tensor:?}, element {at}: {error} codes, over {allowed}");
                    worst = worst.max((exact - f64::from(code)).abs());
                }
                errors.push(worst);
            }
        }
    }

    #[test]
    fn wide_codes_are_close_to_float(sketch in sketches(7)) {
        let (float, data) = sketch.float(false);
        let errors = measure(&float, &quantise(&float, &data, &Precision::uniform(14))?, &data);
        let output = errors.last().unwrap();
        prop_assert!(output.relative_error.unwrap_or(0.0) < 0.01 && output.saturated == 0.0, "{errors:?}");
    }

    /// The frames are those that it was calibrated on, so nothing but rounding and the odd clipped code is in the way.
    #[test]
    fn eight_bits_are_close_to_float(sketch in sketches(7)) {
        let (float, data) = sketch.float(false);
        let fixed = quantise(&float, &data, &Precision::uniform(8))?;
        let error = relative_error(&fixed_outputs(&fixed, &data), &sw::infer::Float::new(&float).outputs(&data));
        // The relative errors of a product's two factors add up.
        let factors = 1 + float.nodes.iter().filter(|node| node.op == float::Op::Mul).count();
        prop_assert!(error < 0.05 * factors as f32, "{error}: {:?}", measure(&float, &fixed, &data));
    }

    #[test]
    fn any_width_gives_a_valid_model(sketch in sketches(7), quantised: bool, bits in [1..=16u32, 1..=16u32, 1..=16u32]) {
        let (float, data) = sketch.float(quantised);
        let [input, weights, activations] = bits;
        quantise(&float, &data, &widths([input, weights, activations]))?.validate()?;
    }
}

fn filters(count: usize, length: usize) -> Filters {
    let weights = (0..count * length).map(|at| (at as f32 * 2.4).sin().powi(3) / (length as f32).sqrt()).collect();
    Filters { weights, bias: (0..count).map(|at| 0.1 * (at as f32).cos()).collect(), steps: None }
}

/// Bytes, scaled, through a convolution and a depthwise one to a dense layer. Channel `c` between the convolutions is
/// `imbalance^c` times as large, which changes nothing in real numbers.
fn depthwise_network(imbalance: f32) -> (float::Model, Dataset) {
    let (input, map) = (Shape::new(6, 6, 1), Shape::new(6, 6, 4));
    let window = Window::square(Axis::valid(3, 1).same(6));
    let (mut first, mut second) = (filters(4, 9), filters(4, 9));
    for channel in 0..4 {
        let factor = imbalance.powi(channel as i32);
        first.bias[channel] *= factor;
        first.weights[9 * channel..][..9].iter_mut().for_each(|weight| *weight *= factor);
        second.weights[9 * channel..][..9].iter_mut().for_each(|weight| *weight /= factor);
    }
    let mut model = float::Model::new(input);
    model.push(
        "scale",
        &[Tensor::INPUT],
        input,
        float::Op::Affine(Affine { scale: vec![1.0 / 64.0], offset: vec![-2.0] }),
    );
    model.push("conv", &[Tensor::new(1)], map, float::Op::Conv(Conv { window, groups: 1, filters: first }));
    model.push("relu", &[Tensor::new(2)], map, float::Op::Activation(Activation::Relu));
    model.push("depthwise", &[Tensor::new(3)], map, float::Op::Conv(Conv { window, groups: 4, filters: second }));
    model.push(
        "scores",
        &[Tensor::new(4)],
        Shape::flat(5),
        float::Op::Dense(Dense { filters: filters(5, map.elements()) }),
    );
    (model, random_frames(input, [0.0, 255.0], 300))
}

#[test]
fn bytes_feed_the_first_layer_and_every_rescale_is_a_shift() {
    let (float, data) = depthwise_network(1.0);
    let fixed = quantise(&float, &data, &Precision::default()).unwrap();
    assert_eq!(fixed.formats[0], Format::new(8, false, 1.0, 0));
    assert_eq!(fixed.formats.iter().map(Format::bits).collect::<Vec<_>>(), [8, 8, 8, 16]);
    assert!(matches!(fixed.graph.nodes[0].op, Op::Conv(FixedConv { fill: 128, .. })));
    for node in &fixed.graph.nodes {
        assert!(node.op.requantise().unwrap().rescales.iter().all(|rescale| rescale.multiplier == 1));
        assert!(node.op.weights().iter().all(|weight| weight.abs() <= 127));
    }
}

#[test]
fn unbalanced_channels_cost_no_accuracy() {
    let error = |imbalance| {
        let (float, data) = depthwise_network(imbalance);
        measure(&float, &quantise(&float, &data, &Precision::default()).unwrap(), &data)[2].relative_error.unwrap()
    };
    assert!(error(1.0) < 0.03 && error(20.0) < 1.5 * error(1.0), "{} and {}", error(1.0), error(20.0));
}

#[test]
fn two_frames_are_too_few_to_equalise_on() {
    let (input, hidden) = (Shape::flat(8), Shape::flat(32));
    let mut float = float::Model::new(input);
    float.push("hidden", &[Tensor::INPUT], hidden, float::Op::Dense(Dense { filters: filters(32, 8) }));
    float.push("relu", &[Tensor::new(1)], hidden, float::Op::Activation(Activation::Relu));
    float.push("scores", &[Tensor::new(2)], Shape::flat(4), float::Op::Dense(Dense { filters: filters(4, 32) }));
    let fixed = quantise(&float, &random_frames(input, [-1.0, 1.0], 2), &Precision::default()).unwrap();
    assert!(fixed.float_tensors[1].as_ref().unwrap().gains.is_empty());
}

#[test]
fn few_thresholds_are_kept_exactly() {
    let ternary = Format { low: -1, high: 1, scale: 0.5, zero_point: 0 };
    let shape = Shape::flat(1);
    let data = Dataset { values: Values::Bytes((0..=255).collect()), ..random_frames(shape, [0.0; 2], 0) };
    let lines = [(1.0 / 128.0, -1.0), (-0.0123, 1.7), (0.31, -40.0), (1e-7, -1.005e-5)];
    for (scale, offset) in lines {
        for last in [float::Op::Quantise(ternary.into()), float::Op::Bipolar(Bipolar { scale: 0.5 })] {
            let mut float = float::Model::new(shape);
            float.push(
                "line",
                &[Tensor::INPUT],
                shape,
                float::Op::Affine(Affine { scale: vec![scale], offset: vec![offset] }),
            );
            float.push("quantiser", &[Tensor::new(1)], shape, last);
            let fixed = quantise(&float, &data, &Precision::default()).unwrap();
            for x in 0..=255 {
                assert_eq!(ternary.real(fixed.reference(&[x])[1][0]), float.reference(&[x as f32])[2][0], "at {x}");
            }
        }
    }
}

#[test]
fn scores_after_narrow_quantised_weights_need_no_multiplier() {
    let (input, weights) = (Shape::flat(3), vec![0.3, -0.9, 0.6, 2.1, 0.0, -0.3]);
    let filters = Filters { weights, bias: vec![0.1; 2], steps: Some(vec![0.3; 2]) };
    let mut float = float::Model::new(input);
    float.push("scores", &[Tensor::INPUT], Shape::flat(2), float::Op::Dense(Dense { filters }));
    let precision = Precision { input: Some(8), ..Precision::uniform(4) };
    let fixed = quantise(&float, &random_frames(input, [0.0, 255.0], 16), &precision).unwrap();
    assert!(fixed.graph.nodes[0].op.requantise().unwrap().rescales.iter().all(|r| r.multiplier.count_ones() == 1));
}

#[test]
fn bad_requests_name_their_cause() {
    let (float, data) = depthwise_network(1.0);
    let message = |data: &Dataset, precision: &Precision| quantise(&float, data, precision).unwrap_err().to_string();
    let mut precision = Precision::default();
    assert_eq!(message(&data, &Precision::uniform(17)), "precision: 17 bits is out of range; use 1 to 16");
    assert_eq!(message(&data.select(&[]), &precision), "there are no frames to calibrate on");
    assert_eq!(
        message(&random_frames(Shape::flat(3), [0.0, 1.0], 1), &precision),
        "the calibration frames are 1x1x3, and the network takes 6x6x1"
    );
    precision.layers.insert("cnov".into(), LayerPrecision::default());
    assert_eq!(
        message(&data, &precision),
        "precision: the network has no layer named `cnov`; its layers are scale, conv, relu, depthwise, scores"
    );
}

#[test]
fn input_far_from_zero_keeps_its_resolution() {
    let format = input_format(&random_frames(Shape::flat(8), [290.0, 310.0], 32), 8);
    assert!(format.scale < 0.08 && (format.real(format.code(300.0)) - 300.0).abs() < 0.04, "{format:?}");
}

#[test]
fn a_quantised_input_keeps_its_scale_without_data() {
    let (shape, own) = (Shape::flat(4), Format::new(8, true, 0.58, 83));
    let mut float = float::Model::new(shape);
    float.push("quantiser", &[Tensor::INPUT], shape, float::Op::Quantise(own.into()));
    let frames = random_frames(shape, own_input_range(&float).unwrap()[0], 8);
    assert_eq!(quantise(&float, &frames, &Precision::default()).unwrap().formats, [own; 2]);
}
