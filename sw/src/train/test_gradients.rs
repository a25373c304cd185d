use super::draft::{Draft, Op, Parameters};
use super::engine::{Engine, Feed, Frames};
use super::preprocess::Preprocessor;
use super::samples::{Stack, noise};
use super::targets::Scaling;
use super::winograd::Winograd;
use crate::architecture::{Architecture, Layer};
use crate::data::Dataset;
use crate::float;
use crate::graph::{Shape, Tensor};
use crate::kernels::{Channels, Level, Links, OptimiserStep, Reals};
use crate::ops::{Activation, AveragePool, MaxPool};
use crate::random::{cases, sketches};
use crate::window::{Axis, Window};
use proptest::prelude::*;

/// Not a whole number of groups at any level.
const FRAMES: usize = 21;

struct Problem {
    draft: Draft,
    data: Dataset,
    scaling: Option<Scaling>,
}

fn parameters(draft: &mut Draft) -> impl Iterator<Item = &mut Parameters> {
    draft.nodes.iter_mut().flat_map(|node| match &mut node.op {
        Op::Weighted(layer) => vec![&mut layer.weights, &mut layer.bias],
        Op::BatchNorm(layer) => vec![&mut layer.gain, &mut layer.offset],
        _ => vec![],
    })
}

impl Problem {
    fn new(architecture: &Architecture) -> Self {
        let mut draft = Draft::new(architecture.frame());
        draft.append(architecture, 7);
        // With no bias, a ReLU behind a dead one would sit on its kink.
        for offsets in parameters(&mut draft).skip(1).step_by(2) {
            offsets.values.iter_mut().zip(1..).for_each(|(offset, at)| *offset = (at as f32).sin() / 8.0);
        }
        // A network that ends in an image is a regression.
        let (output, channels) = (architecture.output_frame(), 0..architecture.output_frame().channels);
        let (centres, scales) = channels.map(|at| (0.1 * at as f32, 0.5 + 0.25 * at as f32)).unzip();
        let targets =
            (output.pixels() > 1).then(|| noise(output, FRAMES + 1).select(&Vec::from_iter(1..=FRAMES)).into());
        let scaling = targets.is_some().then_some(Scaling { centres, scales, variance: 0.7 });
        Self { draft, data: Dataset { targets, ..noise(architecture.frame(), FRAMES) }, scaling }
    }

    fn engine(&self, level: Level) -> Engine {
        Engine::new(
            &self.draft,
            Reals::new(level),
            Feed { preprocessor: Preprocessor::IDENTITY, shift: 0, seed: 0, targets: self.scaling.clone() },
            2 * FRAMES,
        )
    }

    /// The mean loss of a step that moves nothing, and leaves a quarter of each gradient as its running mean: the
    /// momentum is a half, and the batch half full.
    fn step(&self, engine: &mut Engine, draft: &mut Draft) -> f64 {
        engine.prepare(draft, Some(0));
        let batch = Frames { data: &self.data, indices: &Vec::from_iter(0..FRAMES) };
        engine.step(draft, batch, OptimiserStep { rate: 0.0, momentum: 0.5, square_decay: 0.5 }, 0).loss / FRAMES as f64
    }

    fn gradients(&self, engine: &mut Engine) -> Vec<Vec<f64>> {
        let mut draft = self.draft.clone();
        self.step(engine, &mut draft);
        parameters(&mut draft).map(|part| part.means.iter().map(|&mean| 4.0 * f64::from(mean)).collect()).collect()
    }

    /// Compares some gradients of each layer with the slopes on either side. A nudge that crosses the kink of a ReLU
    /// or a pool gives a false slope, so smaller ones are tried.
    fn check_finite_differences(&self, level: Level) {
        let engine = &mut self.engine(level);
        let loss = self.step(engine, &mut self.draft.clone());
        for (part, gradient) in self.gradients(engine).iter().enumerate() {
            let typical = norm(gradient.iter().copied()) / (gradient.len() as f64).sqrt();
            for at in (0..gradient.len()).rev().step_by(gradient.len().div_ceil(7)) {
                let matches = [2e-3, 4e-4, 1e-4].into_iter().any(|size: f32| {
                    let [below, above] = [-size, size].map(|nudge| {
                        let mut draft = self.draft.clone();
                        parameters(&mut draft).nth(part).unwrap().values[at] += nudge;
                        (self.step(engine, &mut draft) - loss) / f64::from(nudge)
                    });
                    let slack = 0.01 * typical + 1e-7 / f64::from(size);
                    (below.min(above) - slack..below.max(above) + slack).contains(&gradient[at])
                });
                assert!(matches, "{level}, part {part}, element {at}");
            }
        }
    }

    fn check_bf16_against_f32(&self) {
        let [exact, reduced] = [Level::Avx512, Level::Avx512Bf16].map(|level| self.gradients(&mut self.engine(level)));
        let whole = norm(exact.iter().flatten().copied());
        for (part, (exact, reduced)) in exact.iter().zip(&reduced).enumerate() {
            let (size, error) = (norm(exact.iter().copied()), norm(exact.iter().zip(reduced).map(|(a, b)| a - b)));
            assert!(error < 0.05 * size + 0.01 * whole, "part {part}: an error of {error} in {size}, of {whole}");
        }
    }

    fn check_loss_against_reference(&self, level: Level) {
        let model = self.draft.export(Tensor::INPUT, &Preprocessor::IDENTITY);
        let losses = self.data.labels.iter().flatten().enumerate().map(|(frame, &label)| {
            let scores = model.reference(&self.data.frame(frame)).pop().unwrap();
            if let Some((targets, Scaling { centres, scales, variance })) =
                self.data.targets.as_ref().zip(self.scaling.as_ref())
            {
                let wanted = targets.frame(frame).into_iter().zip(centres.iter().zip(scales).cycle());
                let errors = wanted.zip(&scores).map(|((target, (centre, scale)), y)| y - (target - centre) * scale);
                return errors.map(|error| error * error).sum::<f32>() / scores.len() as f32 / variance;
            }
            scores.iter().map(|score| score.exp()).sum::<f32>().ln() - scores[label as usize]
        });
        let (expected, mut engine) = (losses.sum::<f32>() / FRAMES as f32, self.engine(level));
        engine.prepare(&mut self.draft.clone(), None);
        let loss = engine.evaluate(Frames { data: &self.data, indices: &Vec::from_iter(0..FRAMES) }).score().loss;
        assert!(
            (loss - expected).abs() < if level == Level::Avx512Bf16 { 1e-2 } else { 1e-5 },
            "{level}: {loss} for {expected}"
        );
    }
}

fn norm(slopes: impl Iterator<Item = f64>) -> f64 {
    slopes.map(|slope| slope * slope).sum::<f64>().sqrt()
}

/// The same network with no kinks for rounding to move values across.
fn smooth(architecture: &Architecture) -> Architecture {
    let mut smooth = architecture.clone();
    for node in &mut smooth.nodes {
        match node.op {
            Layer::Frozen(float::Op::Activation(_)) => node.op = Layer::Frozen(float::Op::Activation(Activation::Tanh)),
            Layer::Frozen(float::Op::MaxPool(MaxPool { window })) => {
                node.op = Layer::Frozen(float::Op::AveragePool(AveragePool::new(window)))
            }
            _ => {}
        }
    }
    smooth
}

fn check(architecture: &Architecture) {
    let problem = Problem::new(architecture);
    for level in Level::available() {
        problem.check_loss_against_reference(level);
        if level == Level::Avx512Bf16 {
            Problem::new(&smooth(architecture)).check_bf16_against_f32();
        } else {
            problem.check_finite_differences(level);
        }
    }
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn gradients_match_finite_differences(sketch in sketches(7)) {
        check(&sketch.architecture());
    }
}

#[test]
fn images_out_match_finite_differences() {
    for (channels, filters) in [(1, 4), (3, 5), (2, 7)] {
        let stem = || Stack::new(Shape::new(4, 6, channels), 8);
        let correction = |stack: Stack| stack.conv(filters, 3, 1).relu().conv(4 * channels, 3, 1).depth_to_space();
        check(&stem().branches(correction, |skip| skip.upsample(2, 2), Layer::Add { bits: 8 }).network);
        let inner = |stack: Stack| stack.pool().conv(filters + 1, 3, 1).relu().upsample(2, 2);
        check(&stem().conv(filters, 3, 1).relu().concat(inner).conv(channels, 3, 1).upsample(1, 3).network);
        check(&stem().concat(|stack| stack.conv(4 * filters - channels, 1, 1).relu()).depth_to_space().relu().network);
    }
}

#[test]
fn minimal_filtering_matches_finite_differences() {
    for (kernel, width, padding) in [(5, 14, [2, 2]), (3, 14, [1, 1]), (4, 13, [0, 0]), (6, 9, [5, 1])] {
        let window = Window { rows: Axis::valid(3, 1).same(4), columns: Axis { padding, ..Axis::valid(kernel, 1) } };
        let stack = Stack::new(Shape::new(4, width, 2), 8).conv(30, 1, 1).relu();
        let (input, bits) = (stack.shape(), stack.bits);
        let stack = stack.then(Layer::conv(window, 1, bits), 35);
        let links = Links::window(window, input, stack.shape(), false).count();
        let channels = Channels { inputs: 30, outputs: 35, groups: 1, pack: 2 };
        assert!(Winograd::plan(window, [input, stack.shape()], channels, links, 9).is_some(), "kernel {kernel}");
        check(&stack.relu().pool().dense(3).network);
    }
}
