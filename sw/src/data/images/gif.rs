//! GIF, still or animated.

use super::Reader;
use super::canvas::{Canvas, Disposal, Patch};
use super::frame_list::{FrameList, Raster};
use crate::data::Fault;
use gif::DisposalMethod;

const OPAQUE: Option<f32> = Some(255.0);

pub fn decode(file: Reader, list: &mut FrameList) -> Result<(), Fault> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    options.check_frame_consistency(true);
    let mut decoder = options.read_info(file)?;
    let raster = Raster { opaque: OPAQUE, ..Raster::new(decoder.height().into(), decoder.width().into(), 8) };
    list.expect(&raster)?;
    let mut canvas = Canvas::new(raster.height, raster.width, 4);
    while let Some(frame) = decoder.read_next_frame()? {
        let patch = Patch {
            top: frame.top.into(),
            left: frame.left.into(),
            width: frame.width.into(),
            samples: &Vec::from_iter(frame.buffer.iter().map(|&raw| f32::from(raw))),
            blend: OPAQUE,
            disposal: match frame.dispose {
                DisposalMethod::Any | DisposalMethod::Keep => Disposal::Keep,
                DisposalMethod::Background => Disposal::Clear,
                DisposalMethod::Previous => Disposal::Restore,
            },
        };
        list.push(&raster, &canvas.paint(&patch)?, f64::from(frame.delay) / 100.0)?;
    }
    Ok(())
}
