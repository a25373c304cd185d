//! Keeps the fixed-point model of a loadable design in one form, whatever its training.

use crate::error::Result;
use crate::loadable::{Host, does_not_fit};
use crate::spec::Spec;
use sw::data::Dataset;
use sw::fixed::{MAX_BITS, Model, PortCodes};
use sw::quantise::{Precision, Setting};
use sw::{float, graph, infer};

/// The frames on which outputs are compared before and after they take an earlier design's codes.
const COMPARED_FRAMES: usize = 256;
/// The most that this may change an output, as a share of its RMS.
const MOST_ERROR: f64 = 0.02;

/// The spec's widths. For an earlier design, also its ports' codes and the widths that grew in it.
pub(super) fn precision(spec: &Spec, float: &float::Model) -> Precision {
    let Some(host) = &spec.hardware.host else { return spec.precision.clone() };
    let is_known = |setting: &Setting| match setting {
        Setting::Weights(layer) | Setting::Activations(layer) => float.nodes.iter().any(|node| node.name == *layer),
        _ => false,
    };
    let grown = Vec::from_iter(host.grown.iter().filter(|change| is_known(&change.setting)).cloned());
    let suits = |(input, codes): (&graph::Input, &PortCodes)| [0, input.shape.channels].contains(&codes.units.len());
    let inputs = if float.inputs.iter().zip(&host.inputs).all(suits) { host.inputs.clone() } else { Vec::new() };
    let is_plain = |codes: &&PortCodes| codes.units.is_empty() && codes.format.bits() == MAX_BITS;
    let outputs = host.outputs.iter().map(|codes| Some(codes).filter(is_plain).map(|codes| codes.format)).collect();
    Precision { inputs, outputs, ..spec.precision.with(&grown) }
}

/// Gives the outputs the codes of the earlier design's ports. Fails if those cannot carry the values for `frames`.
pub(super) fn take_ports(model: &mut Model, host: &Host, frames: &Dataset, are_pixels: bool) -> Result<()> {
    host.check_ports(model)?;
    let frames = frames.select(&Vec::from_iter(0..frames.frames().min(COMPARED_FRAMES)));
    let before = infer::Fixed::new(model).reals(&frames);
    for (port, codes) in host.outputs.iter().enumerate() {
        if PortCodes::from(model.output(port)) != *codes {
            model.recode_output(port, codes.encoding(), &format!("{}_rescale", model.graph.outputs[port].name));
        }
    }
    model.validate().map_err(does_not_fit)?;
    let (after, size) = (infer::Fixed::new(model).reals(&frames), model.graph.output_frame().elements());
    for (output, span) in model.graph.outputs.iter().zip(model.graph.output_spans()).filter(|_| !are_pixels) {
        let [before, after] = [&before, &after].map(|values| graph::part(values, size, &span));
        let error: f64 = before.iter().zip(after).map(|(a, b)| f64::from(a - b).powi(2)).sum();
        let share = (error / before.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>()).sqrt();
        if share > MOST_ERROR {
            let (name, percent) = (&output.name, 100.0 * share);
            return Err(does_not_fit(format!("the scale and range of its port change `{name}` by {percent:.0}%")));
        }
    }
    Ok(())
}
