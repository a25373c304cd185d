//! Values that are far from those that are usual still have codes.

use sw::data::Dataset;
use sw::float::{Model, Op};
use sw::graph::{Input, Shape, Tensor};
use sw::infer::Fixed;
use sw::ops::{Cell, Filters, Layout, Recurrent};
use sw::quantise::{Meaning, Precision, quantise, random_frames};

#[test]
fn a_large_memory_keeps_its_range_at_any_width() {
    let input = |(name, size): (&str, usize)| Input { name: name.into(), shape: Shape::flat(size) };
    let mut model = Model::with_inputs([("gates", 4), ("hidden", 1), ("memory", 1)].map(input).into());
    let filters = Filters { weights: vec![0.0; 4], bias: vec![0.0; 4], steps: None };
    let layer = Recurrent { cell: Cell::Lstm, filters, limit: f32::MAX, gives_memory: true };
    model.push("cells", &Vec::from_iter(model.input_tensors()), Shape::flat(2), Op::Recurrent(layer));
    let data = Dataset::unlabelled(model.frame(), vec![0.5, 20.0, 0.5, 0.5, 0.5, 900.5]);
    for bits in [8, 16] {
        let fixed = quantise(&model, &data, &Precision::uniform(bits), &[Meaning::Values]).unwrap();
        assert!((Fixed::new(&fixed).reals(&data)[1] - 900.0).abs() < 10.0, "{bits} bits");
    }
}

#[test]
fn a_class_that_calibration_never_met_can_win() {
    let (shape, mut model) = (Shape::flat(3), Model::new(Shape::flat(3)));
    let probabilities = model.then("softmax", shape, Op::Softmax);
    model.push("both", &[probabilities, Tensor::INPUT], Shape::flat(6), Op::Layout(Layout::Concat));
    let drawn = random_frames(shape, [0.0, 1.0], 32);
    let usual = (0..32).flat_map(|at| [9.0 * drawn.frame(at)[0], 9.0, drawn.frame(at)[2]]).collect();
    let [usual, rare] = [usual, vec![0.0, 0.0, 9.0]].map(|values| Dataset::unlabelled(shape, values));
    let fixed = quantise(&model, &usual, &Precision::uniform(12), &[Meaning::Values]).unwrap();
    assert!(Fixed::new(&fixed).reals(&rare)[2] > 0.5);
}
