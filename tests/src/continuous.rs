//! A causal network that is fed in pieces equals the same network on the whole signal, in software and in hardware.

use crate::circuits::planned;
use hw::circuit::Pipeline;
use hw::sim::Bench;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sw::data::Dataset;
use sw::float::{Model, Op};
use sw::graph::{Shape, Tensor};
use sw::infer::{Fixed, Float, Traces};
use sw::ops::{Activation, AveragePool, Cell, Conv, Dense, Filters, Gather, Layout, MaxPool, Pad, Recurrent, Resize};
use sw::quantise::{Meaning, Precision, quantise, random_frames};
use sw::signal::{Network, causal, joined};
use sw::window::{Axis, Window};

const PIECES: usize = 24;
const STILL: Axis = Axis::valid(1, 1);

/// Draws the same layers and weights for any length of signal.
struct Grower {
    rng: ChaCha8Rng,
    model: Model,
    /// Whether time goes along the columns, as it does in TensorFlow Lite.
    across: bool,
}

impl Grower {
    fn new(seed: u64, input: Shape, across: bool) -> Self {
        let input = if across { Shape::new(1, input.height, input.channels) } else { input };
        Self { rng: ChaCha8Rng::seed_from_u64(seed), model: Model::new(input), across }
    }

    fn push(&mut self, inputs: &[Tensor], shape: Shape, op: Op) -> Tensor {
        self.model.push(format!("layer{}", self.model.nodes.len()), inputs, shape, op)
    }

    fn filters(&mut self, count: usize, length: usize) -> Filters {
        let mut draw = |count| (0..count).map(|_| self.rng.random_range(-1.5..1.5) / (length as f32).sqrt()).collect();
        Filters { weights: draw(count * length), bias: draw(count), steps: None }
    }

    fn slide(&mut self, x: Tensor, time: Axis, channels: usize, op: impl FnOnce(&mut Self, Window) -> Op) -> Tensor {
        let input = self.model.shape(x);
        let bands = if input.width > 1 && time.size > 1 { Axis::valid(3, 1).same(input.width) } else { STILL };
        let [rows, columns] = if self.across { [STILL, time] } else { [time, bands] };
        let op = op(self, Window { rows, columns });
        self.push(&[x], Window { rows, columns }.output(input, channels).unwrap(), op)
    }

    fn conv(&mut self, x: Tensor, time: Axis, filters: usize, groups: usize) -> Tensor {
        let depth = self.model.shape(x).channels / groups;
        self.slide(x, time, filters, |it, window| {
            Op::Conv(Conv { window, groups, filters: it.filters(filters, window.taps() * depth) })
        })
    }

    fn map(&mut self, x: Tensor, activation: Activation) -> Tensor {
        self.push(&[x], self.model.shape(x), Op::Activation(activation))
    }

    /// The steps of `x` in this order.
    fn take(&mut self, x: Tensor, steps: impl Iterator<Item = usize>) -> Tensor {
        let Shape { width, channels, .. } = self.model.shape(x);
        let size = if self.across { channels } else { width * channels };
        let [time, bands] = [Vec::from_iter(steps.map(|it| it * size)), (0..size).step_by(channels).collect()];
        let [rows, columns] = if self.across { [bands, time] } else { [time, bands] };
        let shape = Shape::new(rows.len(), columns.len(), channels);
        let [rows, columns, channels] =
            [rows, columns, (0..channels).collect()].map(|it| it.into_iter().map(|at| at as u32).collect());
        self.push(&[x], shape, Op::Layout(Layout::Gather(Gather { rows, columns, channels })))
    }

    /// `may_halve` allows strides of 2.
    fn layer(&mut self, x: Tensor, may_halve: bool) -> Tensor {
        let (input, size, filters) = (self.model.shape(x), self.rng.random_range(2..=4), self.rng.random_range(2..=5));
        let (channels, steps) = (input.channels, if self.across { input.width } else { input.height });
        let bare = Axis { dilation: [1, 2, 3, 8][self.rng.random_range(0..4)], ..Axis::valid(size, 1) };
        let history = bare.span() - 1;
        let padded = Axis { padding: [history, 0], ..bare };
        let pad = |it: &mut Self, before| {
            it.slide(x, Axis { padding: [before, 0], ..STILL }, channels, |_, window| {
                Op::Pad(Pad { window, value: 0.0 })
            })
        };
        match self.rng.random_range(0..10) {
            0 => self.conv(x, padded, channels, channels),
            1 => self.slide(x, padded, channels, |_, window| Op::MaxPool(MaxPool { window })),
            2 => self.slide(x, padded, channels, |_, window| {
                Op::AveragePool(AveragePool { window, counted_padding: window.padding() })
            }),
            3 => {
                let mut longer = pad(self, history);
                if self.rng.random() {
                    longer = self.map(longer, Activation::Tanh);
                }
                self.conv(longer, bare, filters, 1)
            }
            4 => {
                let longer = self.conv(x, Axis { padding: [history; 2], ..bare }, filters, 1);
                let longer = self.map(longer, Activation::Relu);
                self.take(longer, 0..steps)
            }
            5 => {
                let gates = [Activation::Tanh, Activation::Sigmoid].map(|activation| {
                    let sums = self.conv(x, padded, channels, 1);
                    self.map(sums, activation)
                });
                let gated = self.push(&gates, input, Op::Mul);
                self.push(&[x, gated], input, Op::Add)
            }
            6 if may_halve => {
                let fewer = self.conv(x, Axis { stride: 2, ..padded }, filters, 1);
                let [rows, columns] = if self.across { [1, 2] } else { [2, 1] };
                self.push(&[fewer], Shape { channels: filters, ..input }, Op::Resize(Resize { rows, columns }))
            }
            7 if input.pixels() == steps => {
                let cell = [Cell::Lstm, Cell::Gru, Cell::GruResetAfter][size - 2];
                let gates = self.conv(x, STILL, cell.gates() * filters, 1);
                let weights = self.filters(cell.gates() * filters, filters);
                let op = Op::Recurrent(Recurrent { cell, filters: weights, limit: 2.0, gives_memory: false });
                self.push(&[gates], Shape { channels: filters, ..input }, op)
            }
            8 if !self.across || steps > 1 => {
                let later = pad(self, size);
                let later = self.take(later, 0..steps);
                self.push(&[x, later], input, Op::Add)
            }
            _ => self.conv(x, padded, filters, 1),
        }
    }
}

/// A seed's network on so many pieces at once.
fn network(seed: u64, pieces: usize) -> Model {
    let (steps, across) = ([1, 4, 3, 6, 16][seed as usize % 5], seed % 3 == 1 && !seed.is_multiple_of(5));
    let input = Shape::new(pieces * steps, if seed % 6 == 2 { 3 } else { 1 }, 1 + seed as usize % 3);
    let mut grower = Grower::new(seed, input, across);
    (0..=seed % 4).fold(Tensor::INPUT, |x, _| grower.layer(x, steps.is_multiple_of(2)));
    grower.model
}

fn check(seed: u64) {
    let (model, whole) = (causal(&network(seed, 1)).unwrap(), network(seed, PIECES));
    let data = random_frames(model.frame(), [-1.0, 1.0], PIECES);
    let signal = joined(&model, &data, PIECES);
    let (found, expected) = (Float::new(&model).outputs(&data), whole.output_of(&whole.reference(&signal.frame(0))));
    assert!(found.len() == expected.len() && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4));

    let long = Model { continuous: false, ..model.resized(PIECES, 1) };
    let long = quantise(&long, &signal, &Precision::default(), &[Meaning::Values]).unwrap();
    let mut fixed = long.resized(1, PIECES);
    fixed.graph.continuous = true;
    fixed.validate().unwrap();
    let engine = Fixed::new(&fixed);
    assert_eq!(engine.outputs(&data), long.graph.output_of(&long.reference(&long.encode(&signal.frame(0)))));

    let mut plan = planned(&fixed, if seed % 11 == 5 { seed + 1 } else { seed }).unwrap().1;
    plan.design.pipeline = Pipeline::DEPTHS[seed as usize / 4 % 4];
    plan.design.size_buffers();
    let (top, endless) = (plan.design.elaborate(), data.select(&Vec::from_iter((0..PIECES).cycle().take(40 * PIECES))));
    let (bench, traces) = (Bench::new(&plan.design, &top).as_single_stream(), Traces::new(&engine, &endless));
    assert_eq!(bench.with_stalls(seed).run(2 * PIECES, &|frame| traces.get(frame)).unwrap().fault, None);
    let steady = bench.run(endless.frames(), &|frame| traces.get(frame)).unwrap();
    assert_eq!(steady.fault, None);
    assert!(steady.cycles_per_frame < 1.02 * plan.cycles_per_frame as f64, "{}", steady.cycles_per_frame);
}

#[test]
fn pieces_equal_the_whole_signal() {
    let cases = std::env::var("SYSTOLE_CASES").map_or(60, |cases| cases.parse().unwrap());
    let failed = Vec::from_iter((0..cases).filter(|&seed| std::panic::catch_unwind(|| check(seed)).is_err()));
    assert_eq!(failed, Vec::<u64>::new());
}

#[test]
fn each_frames_last_step_can_be_picked() {
    let grown = |steps: usize, picked: Vec<usize>| {
        let mut grower = Grower::new(0, Shape::new(steps, 1, 2), false);
        let sums = grower.conv(Tensor::INPUT, Axis { padding: [8, 0], ..Axis::valid(9, 1) }, 3, 1);
        grower.take(sums, picked.into_iter());
        grower.model
    };
    let (model, whole) = (causal(&grown(4, vec![3])).unwrap(), grown(12, vec![3, 7, 11]));
    assert_eq!(model.resized(3, 1).nodes, whole.nodes);
    let signal = random_frames(whole.frame(), [-1.0, 1.0], 1).frame(0);
    let found = Float::new(&model).outputs(&Dataset::unlabelled(model.frame(), signal.clone()));
    assert!(found.iter().zip(whole.output_of(&whole.reference(&signal))).all(|(a, b)| (a - b).abs() < 1e-5));
}

#[test]
fn what_needs_later_samples_or_a_frames_end_is_refused() {
    let cause = |grow: &dyn Fn(&mut Grower, Tensor) -> Tensor| {
        let mut grower = Grower::new(0, Shape::new(8, 1, 2), false);
        grow(&mut grower, Tensor::INPUT);
        causal(&grower.model).unwrap_err().cause
    };
    let conv = |axis: Axis| cause(&|it, x| it.conv(x, axis, 2, 1));
    let advice = "pad it by 2 before the signal and by none after";
    assert_eq!(conv(Axis::valid(3, 1).same(8)), format!("it reads 1 past the newest sample; {advice}"));
    assert_eq!(conv(Axis::valid(3, 1)), format!("it gives 6 outputs for 8 samples; {advice}"));
    assert!(conv(Axis { padding: [1, 0], ..Axis::valid(3, 3) }).contains("does not divide"));
    assert!(conv(Axis::valid(8, 1)).contains("whole frame"));
    let dense = |it: &mut Grower, x| {
        let filters = it.filters(2, 16);
        it.push(&[x], Shape::flat(2), Op::Dense(Dense { filters }))
    };
    assert!(cause(&dense).contains("whole frame"));
    for picked in [vec![0], (0..8).rev().collect(), (0..4).collect(), (1..8).collect()] {
        assert!(cause(&|it, x| it.take(x, picked.iter().copied())).contains("by their place"));
    }
    let less_the_last = |it: &mut Grower, x| {
        let last = it.take(x, 7..8);
        let spread = it.take(last, [0; 8].into_iter());
        it.push(&[x, spread], Shape::new(8, 1, 2), Op::Add)
    };
    assert!(cause(&less_the_last).contains("do not keep step"));
}
