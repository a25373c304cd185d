use super::{Fixed, Float, accuracy, predictions};
use crate::fixed::{Format, Model};
use crate::float;
use crate::graph::{Shape, Tensor};
use crate::kernels::Level;
use crate::ops::Conv;
use crate::random::{cases, sketches, sketches_with_ports};
use crate::train::samples::noise;
use crate::window::{Axis, Window};
use proptest::prelude::*;

const FRAMES: usize = 19;

/// Each vector level with a frame in each lane, and the best with frames in tiles.
fn arrangements() -> impl Iterator<Item = (Level, bool)> {
    Level::available().map(|level| (level, false)).chain([(Level::best(), true)])
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn fixed_point_equals_the_reference(sketch in prop_oneof![3 => sketches(4), 1 => sketches_with_ports(4)]) {
        let (model, frames) = sketch.fixed(FRAMES);
        let (inputs, traces) = (frames.concat(), Vec::from_iter(frames.iter().map(|frame| model.reference(frame))));
        for (level, tiled) in arrangements() {
            for (tensor, codes) in Fixed::arranged(&model, level, tiled).trace(&inputs).into_iter().enumerate() {
                let expected: Vec<i32> = traces.iter().flat_map(|trace| trace[tensor].clone()).collect();
                prop_assert_eq!(codes, expected, "tensor {} on {}", tensor, level);
            }
        }
    }

    #[test]
    fn float_agrees_with_the_reference(sketch in prop_oneof![3 => sketches(6), 1 => sketches_with_ports(4)]) {
        let model = sketch.float(false).0;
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
