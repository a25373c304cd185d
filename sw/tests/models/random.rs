//! Random float networks over every operation, and frames for them.

use proptest::test_runner::{Config, RngSeed};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sw::data::Dataset;
use sw::fixed::{self, Format, Quantiser, Rounding};
use sw::float::{Model, Op};
use sw::graph::{Shape, Tensor};
use sw::ops::{Activation, Affine, AveragePool, Bipolar, Conv, Dense, Filters, Layout, MaxPool, Pad, Resize};
use sw::quantise::{Meaning, Precision, random_frames};
use sw::window::{Axis, Window};

pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, max_shrink_iters: 0, ..Config::default() }
}

struct Builder {
    random: ChaCha8Rng,
    model: Model,
    /// Whether to add quantisers and quantised weights.
    quantised: bool,
}

impl Builder {
    fn values(&mut self, count: usize, reach: f32) -> Vec<f32> {
        (0..count).map(|_| self.random.random_range(-reach..reach)).collect()
    }

    fn push(&mut self, inputs: &[Tensor], shape: Shape, op: Op) -> Tensor {
        self.model.push(format!("n{}", self.model.nodes.len()), inputs, shape, op)
    }

    fn axis(&mut self, input: usize) -> Axis {
        let (size, stride) = (self.random.random_range(1..=3), self.random.random_range(1..=2));
        let padding = [0; 2].map(|_| self.random.random_range(0..size));
        let axis = Axis { size, stride, dilation: self.random.random_range(1..=2), padding };
        let sees_input = |at| (0..size).any(|tap| axis.source(input, at, tap).is_some());
        if axis.outputs(input).is_some_and(|outputs| (0..outputs).all(sees_input)) { axis } else { self.axis(input) }
    }

    fn window(&mut self, input: Shape) -> Window {
        Window { rows: self.axis(input.height), columns: self.axis(input.width) }
    }

    fn filters(&mut self, count: usize, length: usize) -> Filters {
        let mut weights = self.values(count * length, 2.0 / (length as f32).sqrt());
        let steps: Vec<f32> = (0..count).map(|_| self.random.random_range(0.02..0.1)).collect();
        let steps = (self.quantised && self.random.random()).then_some(steps);
        for (filter, step) in weights.chunks_mut(length).zip(steps.iter().flatten()) {
            filter.iter_mut().for_each(|weight| *weight = (*weight / step).round() * step);
        }
        if self.random.random_ratio(1, 8) {
            weights[..length].fill(0.0);
        }
        Filters { weights, bias: self.values(count, 0.5), steps }
    }

    fn pointwise(&mut self, x: Tensor) -> Tensor {
        let shape = self.model.shape(x);
        let op = match self.random.random_range(0..if self.quantised { 12 } else { 8 }) {
            0 | 1 => Op::Activation(Activation::Relu),
            2 => Op::Activation(Activation::LeakyRelu { slope: self.random.random_range(-0.2..0.5) }),
            3 => Op::Activation(Activation::Clip { low: self.random.random_range(-1.0..0.2), high: 0.9 }),
            4 => Op::Activation(*[Activation::Sigmoid, Activation::Tanh].choose(&mut self.random).unwrap()),
            5 | 6 => {
                Op::Affine(Affine { scale: self.values(shape.channels, 2.0), offset: self.values(shape.channels, 1.0) })
            }
            7 => Op::Affine(Affine {
                scale: vec![0.7; shape.channels],
                offset: self.values(1, 1.0).repeat(shape.channels),
            }),
            8 => Op::Bipolar(Bipolar { scale: self.random.random_range(0.5..1.0) }),
            _ => {
                let (bits, signed) = (self.random.random_range(2..=8), self.random.random());
                let scale = self.random.random_range(2.0..6.0) / (1 << bits) as f32;
                let format = Format::new(bits, signed, scale, self.random.random_range(0..=1));
                let rounding = *[Rounding::HalfEven; 16].iter().chain(&Rounding::ALL).choose(&mut self.random).unwrap();
                Op::Quantise(Quantiser { format, rounding })
            }
        };
        self.push(&[x], shape, op)
    }

    /// Layers that keep the shape of `x`; perhaps none.
    fn branch(&mut self, mut x: Tensor) -> Tensor {
        let shape = self.model.shape(x);
        if self.random.random() {
            let window = Window::square(Axis { padding: [1, 1], ..Axis::valid(3, 1) });
            let filters = self.filters(shape.channels, 9 * shape.channels);
            x = self.push(&[x], shape, Op::Conv(Conv { window, groups: 1, filters }));
        }
        if self.random.random() { self.pointwise(x) } else { x }
    }

    fn layer(&mut self, x: Tensor) -> Tensor {
        let input = self.model.shape(x);
        let window = self.window(input);
        let slid = |window: Window, channels| window.output(input, channels).unwrap();
        let (shape, op) = match self.random.random_range(0..16) {
            0..=2 => {
                let groups = *[1, input.channels].choose(&mut self.random).unwrap();
                let count = groups * self.random.random_range(1..=if groups == 1 { 5 } else { 2 });
                let filters = self.filters(count, window.taps() * input.channels / groups);
                (slid(window, count), Op::Conv(Conv { window, groups, filters }))
            }
            3 => (Shape::flat(4), Op::Dense(Dense { filters: self.filters(4, input.elements()) })),
            4 => (slid(window, input.channels), Op::MaxPool(MaxPool { window })),
            5 => {
                let counted = |axis: Axis| axis.padding.map(|padding| self.random.random_range(0..=padding));
                let counted_padding = [window.rows, window.columns].map(counted);
                (slid(window, input.channels), Op::AveragePool(AveragePool { window, counted_padding }))
            }
            6 => {
                let pad = |axis: Axis| Axis { padding: axis.padding, ..Axis::valid(1, 1) };
                let window = Window { rows: pad(window.rows), columns: pad(window.columns) };
                let value = *[0.0, 0.0, -0.8, 3.0].choose(&mut self.random).unwrap();
                (slid(window, input.channels), Op::Pad(Pad { window, value }))
            }
            7 => (Shape::flat(input.elements()), Op::Layout(Layout::Reshape)),
            8 => {
                let sources =
                    (0..input.elements()).map(|at| at % input.pixels() * input.channels + at / input.pixels());
                let sources = sources.map(|source| source as u32).collect();
                (Shape::flat(input.elements()), Op::Layout(Layout::Reorder { sources }))
            }
            12 if input.pixels() < 20 => {
                let resize = Resize { rows: self.random.random_range(1..=3), columns: self.random.random_range(1..=2) };
                (
                    Shape::new(input.height * resize.rows, input.width * resize.columns, input.channels),
                    Op::Resize(resize),
                )
            }
            kind @ (9..=11) if input.channels < 16 => {
                let inputs = [self.branch(x), self.branch(x)];
                let joined = Shape { channels: 2 * input.channels, ..input };
                let (shape, op) = if kind == 9 { (joined, Op::Layout(Layout::Concat)) } else { (input, Op::Add) };
                return self.push(&inputs, shape, op);
            }
            _ => return self.pointwise(x),
        };
        self.push(&[x], shape, op)
    }
}

pub fn network(seed: u64, quantised: bool) -> (Model, Dataset) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let input = Shape::new(random.random_range(1..7), random.random_range(1..7), random.random_range(1..4));
    let range = *[[-1.0, 1.0], [0.0, 2.0], [0.0, 255.0], [-3.0, -2.0]].choose(&mut random).unwrap();
    let layers = random.random_range(1..8);
    let mut builder = Builder { random, model: Model::new(input), quantised };
    if range[1] == 255.0 {
        let op = Op::Affine(Affine { scale: vec![0.01; input.channels], offset: vec![-0.424; input.channels] });
        builder.push(&[Tensor::INPUT], input, op);
    }
    (0..layers).fold(builder.model.last(), |x, _| builder.layer(x));
    (builder.model, random_frames(input, range, 32))
}

pub fn frames(shape: Shape, values: Vec<f32>) -> Dataset {
    Dataset { shape, values: values.into(), labels: None, classes: Vec::new() }
}

/// With one scale for all outputs.
pub fn quantise(model: &Model, data: &Dataset, precision: &Precision) -> Result<fixed::Model, sw::quantise::Error> {
    sw::quantise::quantise(
        model,
        data,
        precision,
        &Vec::from_iter(model.output_spans().iter().map(|span| Meaning::Scores { classes: span.len() })),
    )
}

pub fn fixed_outputs(model: &fixed::Model, data: &Dataset) -> Vec<f32> {
    sw::infer::Fixed::new(model).reals(data)
}

/// The RMS difference over the RMS of `expected`, which counts as at least 0.01: some networks give only zeros.
pub fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    let noise: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (noise / expected.iter().map(|x| x * x + 1e-4).sum::<f32>()).sqrt()
}

/// Equal to ONNX's own tolerance. If `rounds`, `f32` may also tip one value in a hundred over a quantiser's edge.
pub fn assert_close(found: &[f32], expected: &[f32], rounds: bool, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let close = |a: f32, b: f32| a == b || (a - b).abs() / (0.02 + b.abs()) < 1e-3;
    let differ: Vec<_> = found.iter().zip(expected).filter(|&(&a, &b)| !close(a, b)).collect();
    let tipped = rounds && differ.len() * 100 <= found.len() && relative_error(found, expected) < 0.02;
    assert!(differ.is_empty() || tipped, "{what}: {} of {} differ, first {:?}", differ.len(), found.len(), differ[0]);
}

pub fn rounds(model: &Model) -> bool {
    model.nodes.iter().any(|node| matches!(node.op, Op::Quantise(_) | Op::Bipolar(_)))
}
