use super::history::Plateau;
use super::samples::{LINES, Stack, lines, noise};
use super::*;
use crate::fixed::Quantiser;
use crate::float::Op as Float;
use crate::graph::Shape;
use crate::infer;
use crate::kernels::Level;
use crate::ops::{AveragePool, Conv, Dense};
use crate::quantise::{Meaning, Precision, quantise};
use crate::window::{Axis, Window};

fn network(bits: u32) -> Architecture {
    Stack::new(LINES, bits).conv(6, 3, 1).relu().pool().conv(9, 3, 1).relu().pool().dense(3).network
}

fn everything(bits: u32) -> Architecture {
    let stem = Stack::new(LINES, bits).conv(8, 3, 1).with(Layer::BatchNorm(())).relu();
    let block = stem.residual(|block| block.conv(8, 3, 8).relu().conv(8, 1, 1)).relu();
    let pooled = block.with(Layer::Frozen(Float::AveragePool(AveragePool::new(Window::square(Axis::valid(4, 4))))));
    pooled.with(Layer::Dropout { rate: 0.1 }).dense(3).network
}

fn recipe() -> Recipe {
    Recipe { epochs: 9, batch_size: 37, learning_rate: 0.01, ..Recipe::default() }
}

fn run(network: &Architecture, recipe: &Recipe, options: &Options) -> Result<Trained, Error> {
    train(network, recipe, &lines(600, 0.0, 1.0), &lines(150, 0.0, 1.0), options, |_| {})
}

fn accuracy(model: &float::Model, data: &Dataset) -> f64 {
    infer::accuracy(&infer::predictions(&infer::Float::new(model).outputs(data), 3), data.labels.as_ref().unwrap())
}

fn on_threads<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(job)
}

#[test]
fn every_level_and_optimiser_learns() {
    for (level, optimiser) in
        Level::available().flat_map(|level| [(level, Optimiser::RmsProp), (level, Optimiser::Adam)])
    {
        let trained =
            run(&everything(8), &Recipe { simd: Some(level), optimiser, shift: 1, ..recipe() }, &Options::default())
                .unwrap();
        assert!(accuracy(&trained.model, &lines(150, 0.0, 1.0)) > 0.95, "{level} {optimiser:?}: {:?}", trained.history);
        assert!(matches!(trained.fit, Fit::Good { .. }) && !trained.quantisation_aware);
        assert!(trained.model.nodes.iter().all(|node| !matches!(node.op, Float::Affine(_))));
    }
}

#[test]
fn the_model_takes_data_of_any_scale_and_offset() {
    for (background, brightness) in [(0.0, 255.0), (0.0, 1e-9), (1000.0, 2.0), (-3e6, 1e5)] {
        let (frames, test) = (lines(600, background, brightness), lines(150, background, brightness));
        let recipe = Recipe { simd: Some(Level::Portable), epochs: 4, ..recipe() };
        let trained = train(&network(8), &recipe, &frames, &test, &Options::default(), |_| {}).unwrap();
        let outputs = infer::Float::new(&trained.model).outputs(&test);
        let losses = outputs.chunks(3).zip(test.labels.iter().flatten());
        let loss: f32 = losses
            .map(|(scores, &label)| scores.iter().map(|score| score.exp()).sum::<f32>().ln() - scores[label as usize])
            .sum();
        let reported = trained.history[3].test;
        assert!(
            reported.merit() > 0.95 && (loss / 150.0 - reported.loss).abs() < 1e-4,
            "{background} {reported:?} {loss}"
        );
    }
}

#[test]
fn threads_do_not_change_the_weights_and_seeds_do() {
    let model = |threads, seed| {
        let recipe = Recipe { epochs: 2, batch_size: 86, shift: 1, seed, ..recipe() };
        on_threads(threads, || run(&everything(4), &recipe, &Options::default()).unwrap().model)
    };
    assert_eq!(model(1, 0), model(2, 0));
    assert_eq!(model(1, 0), model(7, 0));
    assert_ne!(model(1, 0), model(1, 1));
}

#[test]
fn the_test_set_steers_nothing() {
    let model = |test: Dataset| {
        let recipe = Recipe { patience: 1, ..recipe() };
        train(&network(4), &recipe, &lines(300, 0.0, 1.0), &test, &Options::default(), |_| {}).unwrap().model
    };
    assert_eq!(model(lines(150, 0.0, 1.0)), model(noise(LINES, 40)));
}

#[test]
fn a_step_allocates_nothing() {
    let allocations = |steps| {
        let recipe = Recipe { epochs: 1, steps_per_epoch: Some(steps), shift: 1, ..recipe() };
        on_threads(1, || {
            allocation_counter::measure(|| drop(run(&everything(4), &recipe, &Options::default()).unwrap())).count_total
        })
    };
    allocations(6);
    assert_eq!(allocations(6), allocations(60));
}

#[test]
fn an_interrupted_run_resumes_to_the_same_result() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("checkpoint"), |epoch: usize| folder.path().join(format!("after{epoch}")));
    let recipe =
        Recipe { epochs: 5, steps_per_epoch: Some(11), optimiser: Optimiser::Adam, shift: 1, patience: 1, ..recipe() };
    let (frames, test) = (lines(600, 0.0, 1.0), lines(150, 0.0, 1.0));
    let options = |path| Options { checkpoint: Some(path), ..Options::default() };
    let keep = |epoch: &Epoch| assert!(std::fs::copy(&path, copy(epoch.epoch)).is_ok());
    let unbroken = train(&everything(4), &recipe, &frames, &test, &options(path.clone()), keep).unwrap();
    for epoch in 1..=5 {
        let resumed = run(&everything(4), &recipe, &options(copy(epoch))).unwrap();
        assert_eq!(
            (resumed.resumed_epochs, &resumed.model, &resumed.history),
            (epoch, &unbroken.model, &unbroken.history)
        );
    }
    assert_eq!(
        run(&everything(4), &Recipe { seed: 1, ..recipe.clone() }, &options(copy(1))).unwrap().resumed_epochs,
        0
    );
    assert_eq!(train(&everything(4), &recipe, &test, &test, &options(copy(2)), |_| {}).unwrap().resumed_epochs, 0);
    std::fs::write(&path, "{\"format\": 1, \"jo").unwrap();
    assert_eq!(run(&everything(4), &recipe, &options(path)).unwrap().model, unbroken.model);
}

#[test]
fn narrow_layers_train_on_grids_that_rescale_by_shifts() {
    for bits in [2, 3, 4, 7] {
        let trained = run(&network(bits), &recipe(), &Options::default()).unwrap();
        assert!(trained.quantisation_aware && accuracy(&trained.model, &lines(150, 0.0, 1.0)) > 0.95, "{bits} bits");
        let mut scale = f32::NAN;
        for (tensor, node) in trained.model.nodes.iter().enumerate() {
            if let Float::Quantise(Quantiser { format, .. }) = node.op {
                assert!(tensor == 0 || (format.bits() == bits && format.scale.log2().fract() == 0.0), "{format:?}");
                scale = format.scale;
            } else if let Float::Conv(Conv { filters, .. }) | Float::Dense(Dense { filters }) = &node.op {
                let steps = filters.steps.as_ref().unwrap();
                for (weights, step) in filters.weights.chunks(filters.weights.len() / steps.len()).zip(steps) {
                    let whole = |value: f32| (value - value.round()).abs() < 1e-4;
                    assert!(whole((step * scale).log2()));
                    assert!(
                        weights
                            .iter()
                            .all(|weight| whole(weight / step) && (weight / step).abs() < (1 << (bits - 1)) as f32)
                    );
                }
            }
        }
    }
}

#[test]
fn fixed_point_keeps_what_was_trained() {
    let cases = [(network(2), 0.0, 8), (network(4), 50.0, 5), (everything(4), 0.0, 8), (everything(6), -9.0, 8)];
    for (case, (network, background, input_bits)) in cases.into_iter().enumerate() {
        let (frames, test) = (lines(600, background, 1.0), lines(150, background, 1.0));
        let model = train(&network, &recipe(), &frames, &test, &Options { input_bits, ..Options::default() }, |_| {})
            .unwrap()
            .model;
        let fixed =
            quantise(&model, &frames, &Precision::default(), &[Meaning::Scores { classes: test.classes.len() }])
                .unwrap();
        let (expected, scores) = (infer::Float::new(&model).outputs(&test), fixed.formats[fixed.graph.last()]);
        let errors = infer::Fixed::new(&fixed)
            .outputs(&test)
            .into_iter()
            .zip(&expected)
            .map(|(code, real)| (scores.real(code) - real).abs());
        let error = errors.sum::<f32>() / expected.iter().map(|real| real.abs()).sum::<f32>();
        assert!(accuracy(&model, &test) > 0.95 && error < 0.002, "case {case}: an error of {error}");
        for node in &fixed.graph.nodes {
            let rescales = node.op.requantise().into_iter().flat_map(|requantise| &requantise.rescales);
            let multipliers: Vec<u32> = rescales.map(|rescale| rescale.multiplier.unsigned_abs()).collect();
            assert!(
                multipliers.iter().all(|multiplier| multiplier.count_ones() <= 1),
                "case {case}, {}: {multipliers:?}",
                node.name
            );
        }
    }
}

#[test]
fn a_photocurrent_kernel_is_trained_on_its_levels() {
    let (window, levels) = (Window::square(Axis::valid(3, 1).same(8)), vec![-1.0, -0.2, 0.7]);
    let adc = Format::new(6, true, 0.125, 0);
    let front_end = FrontEnd { window, maps: 2, levels: levels.clone(), programming_error: 0.05, noise: 0.2, adc };
    let (output, options) = (Shape::new(8, 8, 2), Options { front_end: Some(front_end), ..Options::default() });
    for bits in [4, 8] {
        let network = Stack::new(output, bits).conv(8, 3, 1).relu().pool().pool().dense(3).network;
        let trained = run(&network, &recipe(), &options).unwrap();
        let kernel = trained.kernel.unwrap();
        assert!(kernel.len() == 18 && kernel.iter().all(|cell| levels.contains(cell)));
        let brief = Recipe { epochs: 1, steps_per_epoch: Some(1), learning_rate: 1e-9, ..recipe() };
        assert_ne!(run(&network, &brief, &options).unwrap().kernel.unwrap(), kernel);
        let test = lines(150, 0.0, 1.0);
        let dot = |a: &[f32], b: &[f32]| a[0] * b[0];
        let currents =
            (0..150).flat_map(|frame| window.convolve((&test.frame(frame), LINES), output, (&kernel, 1), 0.0, dot));
        let codes: Vec<f32> = currents.map(|current| adc.code(current) as f32).collect();
        assert!(accuracy(&trained.model, &Dataset { shape: output, values: codes.into(), ..test }) > 0.95);
    }
}

#[test]
fn the_rate_halves_after_three_epochs_without_a_rise() {
    let mut plateau = Plateau::new(8.0);
    let rates = [0.5, 0.6, 0.6, 0.4, 0.7, 0.7, 0.7, 0.7, 0.1, 0.1, 0.1, 0.8].map(|accuracy| {
        plateau.observe(accuracy, 3);
        plateau.learning_rate
    });
    assert_eq!(rates, [8.0, 8.0, 8.0, 8.0, 8.0, 8.0, 8.0, 4.0, 4.0, 4.0, 2.0, 2.0]);
}

#[test]
fn a_shift_repeats_the_edge() {
    let mut moved = [0.0; 6];
    preprocess::shift(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], Shape::new(2, 3, 1), [1, -1], &mut moved);
    assert_eq!(moved, [2.0, 3.0, 3.0, 2.0, 3.0, 3.0]);
}

#[test]
fn verdicts_name_the_fault() {
    let wide = Stack::new(LINES, 8).dense(200).relu().dense(3).network;
    let memorised =
        train(&wide, &recipe(), &noise(LINES, 90), &lines(60, 0.0, 1.0), &Options::default(), |_| {}).unwrap();
    assert!(
        memorised.fit.describe(Loss::CrossEntropy).starts_with("The network over-fits: 100.0% on its training frames")
    );
    let linear = run(&Stack::new(LINES, 8).dense(3).network, &recipe(), &Options::default()).unwrap();
    assert!(!matches!(linear.fit, Fit::Good { .. }));
    let judge = |accuracy, losses: [f32; 2]| {
        let score = |loss| Score { loss, accuracy: Some(accuracy) };
        let epoch =
            |loss| Epoch { epoch: 1, learning_rate: 1.0, train: score(loss), validation: None, test: score(loss) };
        Fit::judge(&losses.map(epoch), 0.5, &[])
    };
    assert_eq!(judge(0.7, [0.6, 0.5]), Fit::Underfit { train: 0.7, test: 0.7, still_improving: true });
    assert_eq!(judge(0.7, [0.5, 0.5]), Fit::Underfit { train: 0.7, test: 0.7, still_improving: false });
    assert_eq!(judge(0.51, [0.7, 0.7]), Fit::Chance { train: 0.51, test: 0.51 });
}

#[test]
fn divergence_stops_with_its_cause() {
    let error =
        run(&network(8), &Recipe { learning_rate: 50.0, ..recipe() }, &Options::default()).unwrap_err().to_string();
    assert!(error.starts_with("training diverged in epoch 1, at step 2: "), "{error}");
    assert!(error.ends_with("; a learning rate of 50 is too high, so try 0.001"), "{error}");
}

#[test]
fn jobs_that_cannot_be_trained_are_refused() {
    let data = lines(30, 0.0, 1.0);
    let refusal = |network: &Architecture, recipe: &Recipe, test: &Dataset| {
        train(network, recipe, &data, test, &Options::default(), |_| {}).unwrap_err().to_string()
    };
    let dense = |units| Stack::new(LINES, 8).dense(units).network;
    assert_eq!(
        refusal(&dense(3), &Recipe { batch_size: 0, ..recipe() }, &data),
        "training.batch_size: must be from 1 to 8192, not 0"
    );
    assert_eq!(
        refusal(&dense(2), &recipe(), &data),
        "the training set has the label 2, but the network has only 2 outputs"
    );
    assert_eq!(refusal(&dense(3), &recipe(), &data.select(&[])), "the test set has no frames");
    assert_eq!(refusal(&dense(3), &recipe(), &Dataset { labels: None, ..data.clone() }), "the test set has no labels");
    assert_eq!(
        refusal(&dense(3), &recipe(), &noise(Shape::flat(64), 3)),
        "the test set's frames of 1x1x64 do not fit the network's input of 8x8x1"
    );
    assert!(refusal(&dense(2_000_000_000), &recipe(), &data).starts_with("training would take about"));
}

#[test]
fn one_frame_is_enough() {
    let data = lines(1, 0.0, 1.0);
    let trained = train(&everything(4), &recipe(), &data, &data, &Options::default(), |_| {}).unwrap();
    assert_eq!((trained.history[8].validation, trained.history[8].test.accuracy), (None, Some(1.0)));
}

#[test]
fn naming_one_class_is_no_good_fit_however_common_it_is() {
    let blank = |frames: u32, one_in: u32| Dataset {
        values: vec![0_u8; 64 * frames as usize].into(),
        labels: Some((0..frames).map(|frame| u32::from(frame % one_in == 1)).collect()),
        ..lines(1, 0.0, 1.0)
    };
    let options = Options { groups: Some((0..300).collect()), ..Options::default() };
    for (one_in, test) in [(10, blank(100, 100)), (10, blank(100, 1)), (1, blank(100, 1))] {
        let fit = train(&network(8), &recipe(), &blank(300, one_in), &test, &options, |_| {}).unwrap().fit;
        assert!(matches!(fit, Fit::Chance { test: 0.9.., .. }), "{fit:?}");
    }
    // The third class is rare, and looks like the first.
    let with_rare = |mut set: Dataset| {
        let relabel = |frame: u32| if frame.is_multiple_of(30) { 2 } else { u32::from(frame % 3 == 1) };
        set.labels = Some((0..set.frames() as u32).map(relabel).collect());
        set
    };
    let [frames, test] = [600, 150].map(|frames| with_rare(lines(frames, 0.0, 1.0)));
    let fit = train(&network(8), &recipe(), &frames, &test, &Options::default(), |_| {}).unwrap().fit;
    assert!(matches!(&fit, Fit::MissesClass { test: 0.9.., class, .. } if class == "c"), "{fit:?}");
}

#[test]
fn validation_takes_whole_recordings_and_never_a_whole_class() {
    let groups = Vec::from_iter((0..200).map(|frame| frame % 20));
    let labels = Vec::from_iter(groups.iter().map(|&group| group.min(5)));
    for seed in 0..8 {
        let (trained, held) = validation::divide(&Recipe { seed, ..recipe() }, &labels, &groups);
        assert_eq!((trained.len(), held.len()), (180, 20));
        assert!(held.iter().all(|&frame| labels[frame] == 5 && trained.iter().all(|&at| groups[at] != groups[frame])));
    }
}

#[test]
fn validation_does_not_score_copies_of_training_frames() {
    let copies = noise(LINES, 200).select(&Vec::from_iter((0..800).map(|frame| frame % 200)));
    let wide = Stack::new(LINES, 8).dense(200).relu().dense(3).network;
    let last = train(&wide, &recipe(), &copies, &copies, &Options::default(), |_| {}).unwrap().history[8];
    assert!(last.train.merit() > 0.95 && last.validation.unwrap().merit() < 0.7, "{last:?}");
}

#[test]
fn features_in_different_units_all_count() {
    for (shape, bits) in [(Shape::flat(2), 8), (Shape::new(1, 2, 1), 8), (Shape::flat(2), 4)] {
        let draws = noise(shape, 600);
        let frames = Vec::from_iter((0..600).map(|frame| draws.frame(frame)));
        let data = Dataset {
            values: Vec::from_iter(frames.iter().flat_map(|x| [101_325.0 + 900.0 * x[0], 1e-9 * x[1]])).into(),
            labels: Some(frames.iter().map(|x| u32::from(x[1] > 0.0)).collect()),
            ..draws
        };
        let network = Stack::new(shape, bits).dense(8).relu().dense(3).network;
        let trained = train(&network, &recipe(), &data, &data, &Options::default(), |_| {}).unwrap();
        assert!(accuracy(&trained.model, &data) > 0.95, "{shape}, {bits} bits: {:?}", trained.fit);
    }
}
