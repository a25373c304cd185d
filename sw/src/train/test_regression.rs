use super::samples::{Stack, noise};
use super::*;
use crate::graph::Shape;
use crate::infer;
use crate::ops::Activation;

fn recipe(epochs: usize) -> Recipe {
    let loss = Some(Loss::MeanSquaredError);
    Recipe { loss, epochs, batch_size: 32, learning_rate: 0.01, optimiser: Optimiser::Adam, ..Recipe::default() }
}

/// Frames that `input` makes of values from -1 to 1, and the targets that `target` makes of those.
fn set(
    shapes: [Shape; 2],
    frames: usize,
    input: fn(&[f32]) -> Vec<f32>,
    target: fn(&[f32]) -> Vec<f32>,
) -> [Dataset; 2] {
    let draws = noise(shapes[0], frames);
    let each = |of: fn(&[f32]) -> Vec<f32>| (0..frames).flat_map(|at| of(&draws.frame(at))).collect();
    let targets = Some(Dataset::unlabelled(shapes[1], each(target)).into());
    let all = Dataset { targets, ..Dataset::unlabelled(shapes[0], each(input)) };
    [0..frames * 3 / 4, frames * 3 / 4..frames].map(|part| all.select(&Vec::from_iter(part)))
}

/// The trained model's RMS error in each channel, in the targets' own units.
fn errors(network: &Architecture, recipe: &Recipe, [data, test]: &[Dataset; 2]) -> Vec<f32> {
    let trained = train(network, recipe, data, test, &Options::default(), |_| {}).unwrap();
    assert!(matches!(trained.fit, Fit::Good { .. }) && trained.history[0].test.accuracy.is_none(), "{:?}", trained.fit);
    let (outputs, targets) = (infer::Float::new(&trained.model).outputs(test), test.targets.as_ref().unwrap());
    let wanted = Vec::from_iter((0..test.frames()).flat_map(|at| targets.frame(at)));
    let channels = targets.shape.channels;
    let squares = |channel| (channel..wanted.len()).step_by(channels).map(|at| (outputs[at] - wanted[at]).powi(2));
    (0..channels).map(|at| (squares(at).sum::<f32>() * channels as f32 / wanted.len() as f32).sqrt()).collect()
}

#[test]
fn features_and_targets_may_be_in_any_units() {
    let input = |x: &[f32]| vec![101_325.0 + 900.0 * x[0], 1e-9 * x[1], 3.0 * x[2]];
    let target = |x: &[f32]| vec![300.0 + 5.0 * (x[0] + x[1].abs()), 1e-6 * x[1] * x[2]];
    let network = Stack::new(Shape::flat(3), 8).dense(32).relu().dense(2).network;
    let errors = errors(&network, &recipe(40), &set([Shape::flat(3), Shape::flat(2)], 2000, input, target));
    assert!(errors[0] < 0.15 && errors[1] < 3e-8, "{errors:?}");
}

#[test]
fn a_last_activation_reaches_targets_outside_its_range() {
    let data = set([Shape::flat(2), Shape::flat(1)], 1000, <[f32]>::to_vec, |x| vec![100.0 * x[0] - 20.0]);
    for function in [Activation::Relu, Activation::Sigmoid, Activation::Tanh] {
        let hidden = Stack::new(Shape::flat(2), 8).dense(16).relu().dense(1);
        let errors = errors(&hidden.with(Layer::Frozen(float::Op::Activation(function))).network, &recipe(30), &data);
        assert!(errors[0] < 4.0, "{function:?}: {errors:?}");
    }
}

#[test]
fn a_correction_to_the_input_is_learnt_in_its_units_at_any_width() {
    let input = |x: &[f32]| x.iter().map(|x| (1000.0 + 100.0 * x).round()).collect();
    // Each pixel fills its block, whose right half is a fifth of the pixel's own swing brighter.
    let target = |x: &[f32]| (0..64).map(|at| 1000.0 + x[at / 16 * 4 + at % 8 / 2] * [100.0, 120.0][at % 2]).collect();
    let data = set([Shape::new(4, 4, 1), Shape::new(8, 8, 1)], 600, input, target);
    for (bits, limit) in [(8, 1.0), (6, 3.0)] {
        let correction = |stack: Stack| stack.conv(4, 3, 1).depth_to_space();
        let stack =
            Stack::new(data[0].shape, bits).branches(correction, |skip| skip.upsample(2, 2), Layer::Add { bits });
        let errors = errors(&stack.network, &recipe(30), &data);
        assert!(errors[0] < limit, "{bits} bits: {errors:?}");
    }
}

#[test]
fn threads_change_nothing_and_targets_must_suit_the_output() {
    let [data, test] = set([Shape::new(4, 4, 1); 2], 200, <[f32]>::to_vec, |x| x.iter().rev().copied().collect());
    let network =
        |filters| Stack::new(data.shape, 8).concat(|it| it.pool().conv(3, 3, 1).upsample(2, 2)).conv(filters, 3, 1);
    let run = |filters, threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| train(&network(filters).network, &recipe(2), &data, &test, &Options::default(), |_| {}))
    };
    assert_eq!(run(1, 1).unwrap().model, run(1, 3).unwrap().model);
    assert_eq!(run(2, 1).unwrap_err().to_string(), "the training set needs a target of 4x4x2 for each frame");
}
