//! Plans a design for a video source.

use crate::error::{Error, Result};
use crate::plan::{self, Plan, Ports, Request, is_image};
use crate::spec::{HardwareSettings, Raster};
use hw::design::{Family, port_name};
use sw::fixed::Model;
use sw::graph::Shape;

/// The source's frames, if the settings give its timing. Fails if the model's inputs do not suit the settings.
pub(crate) fn raster(model: &Model, settings: &HardwareSettings) -> Result<Option<Raster>> {
    let images = |shapes: &mut dyn Iterator<Item = Shape>| Vec::from_iter(shapes.filter(|&shape| is_image(shape)));
    let inputs = images(&mut model.graph.inputs.iter().map(|input| input.shape));
    let outputs = images(&mut model.graph.output_tensors().map(|tensor| model.graph.shape(tensor)));
    if settings.is_video() && inputs.is_empty() && (outputs.is_empty() || settings.video_timing.is_some()) {
        return Err(Error::input("hardware.stream: `video` is for images, and the model takes none"));
    }
    let Some(timing) = &settings.video_timing else { return Ok(None) };
    let raster = timing.raster(inputs[0]);
    match inputs.iter().find(|&&shape| raster.is_none() || timing.raster(shape) != raster) {
        Some(Shape { width, height, .. }) => Err(Error::input(format!(
            "hardware.video_timing: the model takes images {width} wide and {height} high, and the source sends others"
        ))
        .help("set the input's size; or count what is cropped as blanking, with `pixel_clock_mhz`, `horizontal_blanking` and `vertical_blanking`")),
        None => Ok(raster),
    }
}

/// The least clock at which each video input takes a line's beats as they come.
fn least_clock_mhz(model: &Model, request: &Request, raster: Raster) -> f64 {
    let inputs = model.graph.inputs.iter().enumerate().filter(|(_, input)| is_image(input.shape));
    let beats_per_pixel = inputs.map(|(port, input)| {
        let bits = input.shape.channels * model.input(port).format.bits().next_multiple_of(8) as usize;
        let width = request.ports.widths.get(&port_name('s', port, model.graph.inputs.len()));
        bits as f64 / width.copied().unwrap_or(bits) as f64
    });
    raster.pixel_clock_mhz * beats_per_pixel.fold(0.0, f64::max)
}

/// A design that keeps up with each line or, if none can, one that catches up between frames from a longer FIFO.
pub(crate) fn plan(model: &Model, request: &Request, raster: Raster) -> Result<Plan> {
    let least = least_clock_mhz(model, request, raster);
    if let Some(mhz) = request.clock_mhz.filter(|&mhz| mhz < least) {
        return Err(Error::input(format!(
            "hardware.clock_mhz: the source sends {least} million beats a second during a line, and {mhz} MHz is too slow"
        ))
        .help("raise the clock, or widen the input with hardware.ports"));
    }
    let usual = request.target.map_or(Family::UNTARGETED[0], |target| target.family).data().usual_clock_mhz;
    let at = |rate: f64| {
        let rate = rate.max(request.frames_per_second.unwrap_or(0.0));
        let ports = Ports { backlog: Some(raster.backlog(rate)), ..request.ports.clone() };
        let clock_mhz = request.clock_mhz.or((usual < least).then_some(least));
        plan::plan(model, &Request { frames_per_second: Some(rate), clock_mhz, ports, ..request.clone() })
    };
    let plan = match at(raster.line_rate()) {
        Err(plan::Error::TooSlow { .. }) => at(raster.frames_per_second()),
        planned => planned,
    }?;
    Ok(Plan { timing: Some(raster.in_cycles(plan.clock_mhz)), ..plan })
}
