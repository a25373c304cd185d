use super::samples::{LINES, Stack, lines};
use super::*;
use crate::infer;
use crate::quantise::{Meaning, Precision, quantise};

/// The fixed-point weights of each layer, and their accuracy.
fn trained(sparsity: f32, cost_penalty: f32) -> (Vec<Vec<i16>>, f64) {
    let mut network = Stack::new(LINES, 8).conv(6, 3, 1).relu().pool().conv(9, 3, 1).relu().pool().dense(3).network;
    network.nodes.iter_mut().for_each(|node| node.op = node.op.clone().pruned(sparsity));
    let recipe =
        Recipe { epochs: 24, batch_size: 37, learning_rate: 0.01, patience: 24, cost_penalty, ..Recipe::default() };
    let (frames, test) = (lines(600, 0.0, 1.0), lines(150, 0.0, 1.0));
    let model = train(&network, &recipe, &frames, &test, &Options::default(), |_| {}).unwrap().model;
    let fixed = quantise(&model, &frames, &Precision::default(), &[Meaning::Scores { classes: 3 }]).unwrap();
    let predictions = infer::predictions(&infer::Fixed::new(&fixed).reals(&test), 3);
    let weights = fixed.graph.nodes.iter().map(|node| node.op.weights().to_vec()).filter(|it| !it.is_empty());
    (weights.collect(), infer::accuracy(&predictions, test.labels.as_ref().unwrap()))
}

#[test]
fn pruned_weights_are_zero_in_fixed_point() {
    let (layers, accuracy) = trained(0.6, 0.0);
    assert!(accuracy > 0.95, "{accuracy}");
    for weights in layers {
        let share = weights.iter().filter(|&&weight| weight == 0).count() as f64 / weights.len() as f64;
        assert!((0.6..0.65).contains(&share), "{share}");
    }
}

#[test]
fn a_penalty_on_cost_narrows_the_weights() {
    let bits = |cost_penalty: f32| {
        let (layers, accuracy) = trained(0.0, cost_penalty);
        assert!(accuracy > 0.95, "{accuracy} at {cost_penalty}");
        let width =
            |weight: &i16| weight.unsigned_abs().checked_ilog2().map_or(0, |top| top + 1 - weight.trailing_zeros());
        layers[..2].concat().iter().map(width).sum::<u32>()
    };
    let [free, light, heavy] = [0.0, 0.01, 1.0].map(bits);
    assert!(light < free * 3 / 4 && heavy < light * 3 / 4, "{free} {light} {heavy}");
}
