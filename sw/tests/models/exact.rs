//! Quantised networks whose arithmetic is exact in `f32`. Fixed point must give their very values.

use proptest::prelude::*;
use sw::data::Dataset;
use sw::fixed::{Format, Quantiser, Rounding};
use sw::float::{Model, Op};
use sw::graph::{Shape, Tensor};
use sw::infer;
use sw::ops::{Activation, Affine, AveragePool, Bipolar, Conv, Filters, Layout, MaxPool};
use sw::quantise::{Meaning, Precision, quantise, random_frames};
use sw::random::cases;
use sw::window::{Axis, Window};

/// What follows a layer.
#[derive(Clone, Debug)]
enum Rounder {
    Quantiser(Quantiser),
    Sign,
    Nothing,
}

#[derive(Clone, Debug)]
enum Layer {
    Conv { padded: bool, bias: bool },
    Residual,
    Concat(Quantiser),
    MaxPool,
    Average { padded: bool },
    Affine { by_channel: bool },
    Flatten,
}

fn quantiser() -> impl Strategy<Value = Quantiser> {
    let rounding = prop::sample::select(&Rounding::ALL[..7]);
    (2..=6u32, any::<bool>(), 0..4u32, 0..3i32, prop::bool::weighted(0.2), rounding).prop_map(
        |(bits, signed, fraction, zero_point, thirds, rounding)| {
            let scale = if thirds { 0.75 } else { 1.0 } / (1 << fraction) as f32;
            Quantiser { format: Format::new(bits, signed, scale, zero_point.min(1 + i32::from(!signed))), rounding }
        },
    )
}

fn layer() -> impl Strategy<Value = (Layer, Option<Activation>, Rounder)> {
    let layer = prop_oneof![
        3 => any::<(bool, bool)>().prop_map(|(padded, bias)| Layer::Conv { padded, bias }),
        2 => Just(Layer::Residual),
        1 => quantiser().prop_map(Layer::Concat),
        1 => Just(Layer::MaxPool),
        1 => any::<bool>().prop_map(|padded| Layer::Average { padded }),
        1 => any::<bool>().prop_map(|by_channel| Layer::Affine { by_channel }),
        1 => Just(Layer::Flatten),
    ];
    let activations =
        vec![Activation::Relu, Activation::Clip { low: -0.5, high: 2.75 }, Activation::LeakyRelu { slope: 0.25 }];
    let rounder = prop_oneof![
        6 => quantiser().prop_map(Rounder::Quantiser),
        1 => Just(Rounder::Sign),
        2 => Just(Rounder::Nothing),
    ];
    (layer, prop::option::of(prop::sample::select(activations)), rounder)
}

fn push(model: &mut Model, inputs: &[Tensor], shape: Shape, op: Op) -> Tensor {
    model.push(format!("n{}", model.nodes.len()), inputs, shape, op)
}

fn pointwise(model: &mut Model, x: Tensor, op: Op) -> Tensor {
    push(model, &[x], model.shape(x), op)
}

fn conv(model: &mut Model, x: Tensor, padded: bool, bias: bool) -> Tensor {
    let (input, salt) = (model.shape(x), model.nodes.len());
    let window = Window::square(if padded { Axis::valid(2, 1).same(4) } else { Axis::valid(1, 1) });
    let (count, length) = (input.channels.min(3), window.taps() * input.channels);
    let steps: Vec<f32> = (0..count).map(|at| 0.25 / (1 + at % 2) as f32).collect();
    let weights = (0..count * length).map(|at| (((at + salt) * 7919 % 13) as f32 - 6.0) * steps[at / length]).collect();
    let bias = (0..count).map(|at| if bias { at as f32 * 0.125 - 0.25 } else { 0.0 }).collect();
    let filters = Filters { weights, bias, steps: Some(steps) };
    push(model, &[x], window.output(input, count).unwrap(), Op::Conv(Conv { window, groups: 1, filters }))
}

fn network(first: &Rounder, scaled: bool, layers: &[(Layer, Option<Activation>, Rounder)]) -> Model {
    let mut model = Model::new(Shape::new(4, 3, 2));
    let round = |model: &mut Model, x, rounder: &Rounder| match rounder {
        Rounder::Quantiser(quantiser) => pointwise(model, x, Op::Quantise(*quantiser)),
        Rounder::Sign => pointwise(model, x, Op::Bipolar(Bipolar { scale: 0.5 })),
        Rounder::Nothing => x,
    };
    let scaling = Op::Affine(Affine { scale: vec![2.0, -0.5], offset: vec![-1.0, 0.25] });
    let x = if scaled { pointwise(&mut model, Tensor::INPUT, scaling) } else { Tensor::INPUT };
    let (mut x, mut was_rounded) = (round(&mut model, x, first), true);
    for (layer, activation, rounder) in layers {
        let (shape, m) = (model.shape(x), &mut model);
        let window = |padded| Window::square(Axis { padding: [usize::from(padded); 2], ..Axis::valid(3, 1) });
        x = match *layer {
            Layer::Conv { padded, bias } => conv(m, x, padded, bias),
            Layer::Residual if shape.channels <= 3 => {
                let branch = conv(m, x, true, true);
                push(m, &[branch, x], shape, Op::Add)
            }
            Layer::Concat(quantiser) => {
                let branch = conv(m, x, false, false);
                let branch = pointwise(m, branch, Op::Quantise(quantiser));
                let joined = Shape { channels: shape.channels + m.shape(branch).channels, ..shape };
                push(m, &[x, branch], joined, Op::Layout(Layout::Concat))
            }
            Layer::MaxPool => push(m, &[x], shape, Op::MaxPool(MaxPool { window: window(true) })),
            Layer::Average { padded } if padded || shape.width == 3 => {
                let pool = AveragePool { window: window(padded), counted_padding: [[0; 2]; 2] };
                push(m, &[x], pool.window.output(shape, shape.channels).unwrap(), Op::AveragePool(pool))
            }
            Layer::Affine { by_channel } => {
                let scale = (0..shape.channels).map(|at| if by_channel { [0.5, -1.0, 1.5][at % 3] } else { 0.5 });
                pointwise(m, x, Op::Affine(Affine { scale: scale.collect(), offset: vec![0.125; shape.channels] }))
            }
            _ => push(m, &[x], Shape::flat(shape.elements()), Op::Layout(Layout::Reshape)),
        };
        // A mean is not exact until it is rounded, and a leaky ReLU's table holds only so many sums.
        let is_leaky = matches!(activation, Some(Activation::LeakyRelu { .. }));
        let is_mean = matches!(layer, Layer::Average { .. });
        x = activation.filter(|_| !(is_leaky && is_mean)).map_or(x, |it| pointwise(m, x, Op::Activation(it)));
        let must_round = matches!(rounder, Rounder::Nothing) && (is_mean || is_leaky || !was_rounded);
        let fallback = Rounder::Quantiser(Format::new(5, true, 0.25, 1).into());
        was_rounded = must_round || !matches!(rounder, Rounder::Nothing);
        x = round(m, x, if must_round { &fallback } else { rounder });
    }
    model
}

/// Random values, or multiples of 1/16, which often lie exactly on a threshold.
fn data(shape: Shape, on_thresholds: bool) -> [Dataset; 2] {
    let all = random_frames(shape, [-3.0, 3.0], 64);
    let values = |frames: std::ops::Range<usize>| frames.flat_map(|at| all.frame(at));
    let snap = |x: f32| if on_thresholds { (x * 16.0).round() / 16.0 } else { x };
    [0..32, 32..64].map(|range| Dataset::unlabelled(shape, values(range).map(snap).collect()))
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 2000, ..cases(1000) })]

    #[test]
    fn fixed_point_equals_the_model(
        first in prop_oneof![4 => quantiser().prop_map(Rounder::Quantiser), 1 => Just(Rounder::Sign)],
        scaled: bool,
        on_thresholds: bool,
        layers in prop::collection::vec(layer(), 0..5),
    ) {
        let float = network(&first, scaled, &layers);
        let [calibration, test] = data(float.frame(), on_thresholds);
        let fixed = quantise(&float, &calibration, &Precision::default(), &[Meaning::Values])?;
        let expected: Vec<f32> = (0..test.frames()).flat_map(|at| float.reference(&test.frame(at)).pop().unwrap()).collect();
        let found = infer::Fixed::new(&fixed).reals(&test);
        let wrong = found.iter().zip(&expected).filter(|(found, expected)| found != expected).count();
        prop_assert_eq!(wrong, 0, "of {}", expected.len());
    }
}

#[test]
fn a_sign_is_one_bit_and_zero_is_positive() {
    let mut float = Model::new(Shape::flat(4));
    pointwise(&mut float, Tensor::INPUT, Op::Bipolar(Bipolar { scale: 1.0 }));
    let calibration = random_frames(float.frame(), [-1.0, 1.0], 8);
    let fixed = quantise(&float, &calibration, &Precision::default(), &[Meaning::Values]).unwrap();
    assert_eq!(fixed.input(0).format.bits(), 1);
    let signs = infer::Fixed::new(&fixed).reals(&Dataset::unlabelled(float.frame(), vec![-1e-6, 0.0, 1e-6, -300.0]));
    assert_eq!(signs, [-1.0, 1.0, 1.0, -1.0]);
}
