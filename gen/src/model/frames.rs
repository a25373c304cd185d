//! From a user's frames to those that a network takes.

use super::Models;
use crate::error::{Error, Result};
use std::path::Path;
use sw::data::{Dataset, Frames, Samples};
use sw::graph::{Graph, Shape};
use sw::onnx::{Port, Ports};
use sw::quantise;
use sw::{fixed, float};

impl Models<'_> {
    /// Frames as the network takes them. Labels that are not the network's classes are left out, as are targets that it could not give.
    pub fn read(self, frames: Frames<'_>) -> Result<Dataset> {
        let Self { float, summary, .. } = self;
        let frame = summary.sensor.as_ref().map_or(float.frame(), |sensor| sensor.array);
        let mut inputs = summary.schema.load_by_input(frames, &input_names(float), frame)?;
        let first = &mut inputs[0];
        first.labels.take_if(|labels| !labels.are_among(&summary.classes));
        let is_numbered = summary.classes.iter().enumerate().all(|(output, class)| *class == output.to_string());
        if summary.training.is_none() && first.images && is_numbered && !summary.schema.classes_listed {
            first.check_order(&summary.classes)?;
        }
        let targets = first.take_targets(float.output_frame()).ok();
        match &summary.sensor {
            Some(sensor) if !first.codes => Ok(sensor.play(inputs.remove(0), &summary.classes)?),
            _ => Ok(Dataset { targets, ..to_dataset(inputs, float, &summary.layouts, &summary.classes)? }),
        }
    }

    /// How many values of `data` saturate at the inputs. Fails if they are plainly in other units. Messages call the
    /// data `name`.
    pub fn saturated_inputs(self, data: &Dataset, name: &Path) -> Result<usize> {
        saturated_inputs(self.fixed, &self.summary.data.input_ranges, data, name)
    }
}

pub(super) fn input_names(model: &float::Model) -> Vec<&str> {
    model.inputs.iter().map(|input| input.name.as_str()).collect()
}

/// Each input's part of the frames.
fn by_input<'a, Op>(graph: &'a Graph<Op>, data: &'a Dataset) -> impl Iterator<Item = std::borrow::Cow<'a, Dataset>> {
    graph.inputs.iter().zip(graph.input_spans()).map(|(input, span)| data.input(span.start, input.shape))
}

/// The least and the greatest value of each input.
pub(super) fn input_ranges(model: &float::Model, data: &Dataset) -> Vec<[f32; 2]> {
    by_input(model, data).map(|input| input.values.range()).collect()
}

/// `calibrated` holds the range of each input's real calibration frames, or is empty.
pub(super) fn saturated_inputs(
    model: &fixed::Model,
    calibrated: &[[f32; 2]],
    data: &Dataset,
    name: &Path,
) -> Result<usize> {
    let inputs = &model.graph.inputs;
    let count = |(port, data): (usize, std::borrow::Cow<'_, Dataset>)| {
        quantise::saturated(model.input(port), calibrated.get(port).copied(), &data).map_err(|units| {
            let which = if inputs.len() > 1 { format!(", input `{}`", inputs[port].name) } else { String::new() };
            Error::input(format!("{}{which}: {units}", name.display())).help(units.advice())
        })
    };
    by_input(&model.graph, data).enumerate().map(count).sum()
}

/// Whole frames in stream order, from each input's samples in the model's own layout.
pub(super) fn to_dataset(
    inputs: Vec<Samples>,
    model: &float::Model,
    layouts: &Ports,
    classes: &[String],
) -> Result<Dataset> {
    let inputs = inputs.into_iter().zip(&layouts.inputs).zip(&model.inputs);
    let sets = inputs.map(|((samples, layout), input)| in_stream_order(samples, layout, input.shape, classes));
    sets.collect::<Result<_>>().map(Dataset::joined)
}

fn in_stream_order(mut samples: Samples, port: &Port, input: Shape, classes: &[String]) -> Result<Dataset> {
    let axes = |dims: &[usize]| Vec::from_iter(dims.iter().copied().filter(|&dim| dim != 1));
    let (found, wanted) = (axes(&samples.dims), axes(&port.dims));
    let flat = found.iter().product::<usize>() == port.elements() && (found.len() == 1 || wanted.len() == 1);
    if !samples.images && (found == wanted || flat) {
        if port.channels_first && found != wanted && input.channels > 1 && input.pixels() > 1 {
            let (path, dims) = (samples.path.display(), &port.dims);
            return Err(Error::input(format!(
                "{path}: a flat row is ambiguous for this model: rows have the channel fastest, and the model takes \
                 {dims:?}, with the channel slowest"
            ))
            .help("save the frames as a .npz array in the model's own shape, with the batch first"));
        }
        if port.channels_first {
            samples.reorder(&port.sources());
        }
        samples.dims = vec![port.elements()];
    } else if !samples.images && *port != Port::channels_last(input) {
        let (path, found, wanted) = (samples.path.display(), &samples.dims, &port.dims);
        return Err(Error::input(format!("{path}: a sample has the shape {found:?}, and the model takes {wanted:?}"))
            .help("give the frames in the model's own layout, with the batch first"));
    }
    Ok(samples.into_dataset(input, classes)?)
}
