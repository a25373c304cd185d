//! Runs models in float and in fixed point, and compares their outputs.

use sw::data::Dataset;
use sw::fixed;
use sw::float::{Model, Op};
use sw::quantise::{Meaning, Precision};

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
    let close = |a: f32, b: f32| a == b || a.is_nan() && b.is_nan() || (a - b).abs() / (0.02 + b.abs()) < 1e-3;
    let differ: Vec<_> = found.iter().zip(expected).filter(|&(&a, &b)| !close(a, b)).collect();
    let tipped = rounds && differ.len() * 100 <= found.len() && relative_error(found, expected) < 0.02;
    assert!(differ.is_empty() || tipped, "{what}: {} of {} differ, first {:?}", differ.len(), found.len(), differ[0]);
}

pub fn rounds(model: &Model) -> bool {
    model.nodes.iter().any(|node| match &node.op {
        Op::Function(function) => rounds(&function.terms),
        op => matches!(op, Op::Quantise(_) | Op::Bipolar(_) | Op::ArgMax(_)),
    })
}
