//! `hardware.output: pixels`: images that come out as plain bytes.

use crate::error::{Error, Result};
use crate::plan::is_image;
use crate::spec::{HardwareSettings, OutputKind};
use sw::data::Dataset;
use sw::fixed::{Encoding, Format, Model, Unit};
use sw::graph::part;
use sw::infer;

/// The frames from which black and white are guessed.
const SURVEYED_FRAMES: usize = 8;

/// Black and white in the usual convention that `values` follow.
fn usual_range(values: &[f32]) -> [f32; 2] {
    let share = |is_beyond: fn(f32) -> bool| values.iter().filter(|&&it| is_beyond(it)).count() * 50 > values.len();
    match () {
        () if share(|value| value.abs() > 4.0) => [0.0, 255.0],
        () if share(|value| value < -0.3) => [-1.0, 1.0],
        () => [0.0, 1.0],
    }
}

/// Recodes each output that is an image, if the settings ask for that. With no `frames`, the range is of no account.
pub(super) fn apply(model: &mut Model, settings: &HardwareSettings, frames: Option<&Dataset>) -> Result<()> {
    if settings.output != Some(OutputKind::Pixels) {
        return Ok(());
    }
    let images = model.graph.output_tensors().enumerate().filter(|&(_, tensor)| is_image(model.graph.shape(tensor)));
    let images = Vec::from_iter(images.map(|(port, _)| port));
    if images.is_empty() {
        return Err(Error::input("hardware.output: `pixels` needs an output that is an image").help("use `scores`"));
    }
    let few = frames.map(|frames| frames.select(&Vec::from_iter(0..frames.frames().min(SURVEYED_FRAMES))));
    let values = few.map(|few| infer::Fixed::new(model).reals(&few));
    for port in images {
        let (size, span) = (model.graph.output_frame().elements(), &model.graph.output_spans()[port]);
        let seen = values.as_ref().map(|values| usual_range(&part(values, size, span)));
        let [black, white] = settings.pixel_range.or(seen).unwrap_or([0.0, 255.0]).map(f64::from);
        let unit = Unit { scale: (white - black) / 255.0, zero_point: 0.0 - black * 255.0 / (white - black) };
        let format = Format::new(8, false, unit.scale as f32, unit.zero_point.round().clamp(0.0, 255.0) as i32);
        let channels = model.graph.shape(model.graph.outputs[port].tensor).channels;
        let units = vec![unit; if unit == format.into() { 0 } else { channels }];
        let name = format!("{}_pixels", model.graph.outputs[port].name);
        model.recode_output(port, Encoding { format, units: &units }, &name);
    }
    model.validate().map_err(|invalid| Error::input(format!("hardware.pixel_range does not suit the model: {invalid}")))
}
