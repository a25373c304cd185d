//! Features in different units, such as a pressure beside a current, brought to one range for training.

use crate::data::Dataset;
use crate::float::{Model, Op};
use crate::graph::{Shape, Tensor};
use crate::ops::{Affine, Layout};

/// Features are in different units if one spans less than this share of the range of them all.
const LEAST_SPAN: f32 = 1.0 / 16.0;

/// `value * scale + offset` for each feature.
pub struct Units {
    /// The frame with its features as the channels.
    features: Shape,
    scale: Vec<f32>,
    offset: Vec<f32>,
}

impl Units {
    /// `None` where one scale serves. The features are the channels, or the values of a frame that is one line.
    /// The features of a regression's table always get their own.
    pub fn fit(data: &Dataset) -> Option<Self> {
        let is_line = data.shape.channels == 1 && data.shape.height.min(data.shape.width) == 1;
        let features = if is_line { Shape::flat(data.shape.elements()) } else { data.shape };
        let always = data.targets.is_some() && data.shape.pixels() == 1;
        if features.channels == 1 || data.values.is_bytes() && !always {
            return None;
        }
        let [lowest, highest] = data.values.range();
        let spans = Vec::from_iter(data.ranges(features.channels).iter().map(|[low, high]| high - low));
        if !always && !spans.iter().any(|&span| span > 0.0 && span < LEAST_SPAN * (highest - lowest)) {
            return None;
        }
        // A feature that never varied has taught the network nothing, so it is left out.
        let unit = |&span: &f32| if span > 0.0 { (2.0 - span.log2().round()).clamp(-100.0, 100.0).exp2() } else { 0.0 };
        let scale: Vec<f32> = spans.iter().map(unit).collect();
        let mut sums = vec![0.0; features.channels];
        for frame in (0..data.frames()).map(|index| data.frame(index)) {
            for pixel in frame.chunks(features.channels) {
                sums.iter_mut().zip(pixel).for_each(|(sum, &value)| *sum += f64::from(value));
            }
        }
        let count = (data.frames() * features.pixels()) as f64;
        let offset = sums.iter().zip(&scale).map(|(sum, scale)| -(sum / count) as f32 * scale).collect();
        Some(Self { features, scale, offset })
    }

    pub fn apply(&self, data: &Dataset) -> Dataset {
        let mut values = vec![0.0; data.values.len()];
        data.values.read(0, &mut values);
        for (value, (scale, offset)) in values.iter_mut().zip(self.scale.iter().zip(&self.offset).cycle()) {
            *value = *value * scale + offset;
        }
        let (labels, classes, targets) = (data.labels.clone(), data.classes.clone(), data.targets.clone());
        Dataset { shape: data.shape, values: values.into(), labels, classes, targets }
    }

    /// Makes a model of the scaled frames take the data's own values.
    pub fn prepend(self, scaled: Model) -> Model {
        let (Self { features, scale, offset }, frame) = (self, scaled.frame());
        let mut model = Model::new(frame);
        if features != frame {
            model.push("input features", &[Tensor::INPUT], features, Op::Layout(Layout::Reshape));
        }
        model.then("input units", features, Op::Affine(Affine { scale, offset }));
        if features != frame {
            model.then("input frame", frame, Op::Layout(Layout::Reshape));
        }
        let first = model.last().index();
        for node in scaled.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|input| Tensor::new(first + input.index())).collect();
            model.push(node.name, &inputs, node.shape, node.op);
        }
        model
    }
}
