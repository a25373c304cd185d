use super::{Fixed, Float, accuracy, predictions};
use crate::fixed::{Correction, Format, Model, Op, Requantise, Rescale, Rounding};
use crate::float;
use crate::graph::{Shape, Tensor};
use crate::kernels::Level;
use crate::ops::{Conv, FixedConv, FixedDense, FixedMaxPool, Layout, Sum, SumPool};
use crate::train::samples::{noise, random_groups, random_network, random_shape, random_window};
use crate::train::untrained;
use crate::window::{Axis, Window};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const FRAMES: usize = 19;

/// Builds a random model whose every layer is scaled to use its codes.
struct Builder {
    random: ChaCha8Rng,
    model: Model,
    /// The widest code or weight.
    bits: u32,
}

impl Builder {
    fn format(&mut self) -> Format {
        let bits = if self.random.random() { self.bits } else { self.random.random_range(1..=self.bits) };
        Format::new(bits, self.random.random(), 1.0, 0)
    }

    /// Often at an end of the range.
    fn code(&mut self, format: Format) -> i32 {
        [format.low, format.high, self.random.random_range(format.low..=format.high)]
            [self.random.random_range(0..5_usize).min(2)]
    }

    fn weights(&mut self, count: usize) -> Vec<i16> {
        (0..count).map(|_| self.code(Format::new(self.bits, true, 1.0, 0)) as i16).collect()
    }

    /// For sums of about `sum_bits`.
    fn requantise(&mut self, sum_bits: u32, shape: Shape, output: Format) -> Requantise {
        let by_pixel = self.random.random_bool(0.1);
        let count =
            [1, if by_pixel { shape.pixels() } else { shape.channels }][self.random.random_range(0..4_usize).min(1)];
        let multiplier_bits = [0, 0, 3, 15][self.random.random_range(0..4)];
        let shift = (sum_bits + multiplier_bits).saturating_sub(output.bits());
        let rescale = |_| Rescale {
            multiplier: if multiplier_bits == 0 {
                1
            } else {
                self.random.random_range(-1 << multiplier_bits..1 << multiplier_bits)
            },
            offset: self.random.random_range(i64::from(output.low) << shift..=i64::from(output.high) << shift),
            shift,
            edge: self.random.random_range(0..=1 << shift),
        };
        let rescales = (0..count).map(rescale).collect();
        let table =
            self.random.random_bool(0.1).then(|| (output.low..=output.high).map(|_| self.code(output)).collect());
        let rounding = Rounding::ALL[self.random.random_range(0..Rounding::ALL.len())];
        let correction = self.random.random_bool(0.2).then(|| Correction { rounding, zero_point: self.code(output) });
        Requantise { rescales, by_pixel, correction, low: output.low, high: output.high, table }
    }

    fn layer(&mut self) {
        let last = self.model.graph.last();
        let (input, from, to) = (self.model.graph.shape(last), self.model.formats[last], self.format());
        let (window, fill, bits) = (random_window(&mut self.random, input), self.code(from), from.bits());
        let pooled = window.output(input, input.channels).unwrap();
        let mut inputs = vec![last];
        let (shape, op) = match self.random.random_range(0..8) {
            0..3 => {
                let groups = random_groups(&mut self.random, input.channels);
                let shape = Shape { channels: groups * self.random.random_range(1..=14 / groups.min(7)), ..pooled };
                let weights = self.weights(shape.channels * window.taps() * input.channels / groups);
                (
                    shape,
                    Op::Conv(FixedConv {
                        window,
                        groups,
                        weights,
                        fill,
                        requantise: self.requantise(bits + self.bits + 2, shape, to),
                    }),
                )
            }
            3 => {
                let shape = Shape::flat(self.random.random_range(1..20));
                let weights = self.weights(shape.channels * input.elements());
                (shape, Op::Dense(FixedDense { weights, requantise: self.requantise(bits + self.bits + 3, shape, to) }))
            }
            4 => (pooled, Op::MaxPool(FixedMaxPool { window, fill })),
            5 => (pooled, Op::SumPool(SumPool { window, fill, requantise: self.requantise(bits + 2, pooled, to) })),
            6 => {
                inputs.extend(
                    self.model
                        .graph
                        .tensors()
                        .find(|&tensor| self.model.graph.shape(tensor) == input && self.random.random()),
                );
                (input, Op::Sum(Sum { requantise: self.requantise(bits + 1, input, to) }))
            }
            _ => (Shape::flat(input.elements()), Op::Layout(Layout::Reshape)),
        };
        self.model.formats.push(if op.requantise().is_some() { to } else { from });
        self.model.float_tensors.push(None);
        self.model.graph.push("layer", &inputs, shape, op);
    }
}

/// Each vector level with a frame in each lane, and the best with frames in tiles.
fn arrangements() -> impl Iterator<Item = (Level, bool)> {
    Level::available().map(|level| (level, false)).chain([(Level::best(), true)])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(0), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn fixed_point_equals_the_reference(seed: u64, bits in prop::sample::select(vec![4, 8, 8, 8, 12, 16]), layers in 1..5) {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let model = Model { formats: vec![], ..Model::new(random_shape(&mut random), Format::new(1, false, 1.0, 0)) };
        let mut builder = Builder { random, model, bits };
        let (format, size) = (builder.format(), builder.model.graph.frame().elements());
        builder.model.formats.push(format);
        (0..layers).for_each(|_| builder.layer());
        let inputs: Vec<i32> = (0..FRAMES * size).map(|_| builder.code(format)).collect();
        let model = builder.model;
        let traces: Vec<_> = inputs.chunks(size).map(|frame| model.reference(frame)).collect();
        for (level, tiled) in arrangements() {
            for (tensor, codes) in Fixed::arranged(&model, level, tiled).trace(&inputs).into_iter().enumerate() {
                let expected: Vec<i32> = traces.iter().flat_map(|trace| trace[tensor].clone()).collect();
                prop_assert_eq!(codes, expected, "tensor {} on {}", tensor, level);
            }
        }
    }

    #[test]
    fn float_agrees_with_the_reference(seed: u64) {
        let mut model = untrained(&random_network(seed), seed);
        model.push("rare", &[model.last(); 2], Shape::flat(6), float::Op::Layout(Layout::Concat));
        let data = noise(model.frame(), FRAMES);
        let traces: Vec<_> = (2..FRAMES).map(|frame| model.reference(&data.frame(frame))).collect();
        for (level, tiled) in arrangements() {
            for (tensor, values) in Float::arranged(&model, level, tiled).tensors(&data, 2..FRAMES).into_iter().enumerate() {
                let expected: Vec<f32> = traces.iter().flat_map(|trace| trace[tensor].clone()).collect();
                prop_assert_eq!(values.len(), expected.len());
                prop_assert!(values.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "tensor {} on {}", tensor, level);
            }
        }
    }
}

#[test]
fn frames_of_many_tiles_agree_with_the_reference() {
    let rows = Axis { size: 5, stride: 2, dilation: 1, padding: [3, 1] };
    let window = Window { rows, columns: Axis { size: 3, stride: 1, dilation: 2, padding: [1, 4] } };
    let input = Shape::new(71, 37, 2);
    let filters = crate::ops::Filters { weights: noise(Shape::flat(90), 1).frame(0), bias: vec![0.5; 3], steps: None };
    let mut model = float::Model::new(input);
    model.push(
        "conv",
        &[Tensor::INPUT],
        window.output(input, 3).unwrap(),
        float::Op::Conv(Conv { window, groups: 1, filters }),
    );
    let data = noise(input, 3);
    let expected = Float::new(&model).outputs(&data);
    let tiled = Float::arranged(&model, Level::best(), true);
    assert!(tiled.outputs(&data).iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4));
    let survey = tiled.survey(&data, &[model.last()]);
    let highest = expected.iter().step_by(3).copied().fold(f32::MIN, f32::max);
    assert!((survey.extremes[1][0][1].value - highest).abs() < 1e-4 && survey.peaks[0].len() == 3);
}

#[test]
fn data_of_every_type_is_coded_in_the_input_format() {
    let formats = vec![Format::new(6, true, 3.0, -2)];
    let model = Model { formats, ..Model::new(Shape::flat(2), Format::new(1, false, 1.0, 0)) };
    let outputs = |values| Fixed::new(&model).outputs(&crate::data::Dataset { values, ..noise(Shape::flat(2), 1) });
    assert_eq!(outputs(vec![10_u8, 255].into()), [1, 31]);
    assert_eq!(outputs(vec![-10_i8, -128].into()), [-5, -32]);
    assert_eq!(outputs(vec![4.5_f32, 7.5].into()), [0, 0]);
}

#[test]
fn the_first_of_equal_scores_wins() {
    let winners = predictions(&[1, 5, 5, 7, 0, 7], 3);
    assert_eq!((accuracy(&winners, &[1, 2]), winners), (0.5, vec![1, 0]));
}
