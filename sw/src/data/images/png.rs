//! PNG, still or animated.

use super::Reader;
use super::canvas::{Canvas, Disposal, Patch};
use super::frame_list::{FrameList, Raster};
use crate::data::Fault;
use png::{BitDepth, BlendOp, DisposeOp};

pub fn decode(file: Reader, list: &mut FrameList) -> Result<(), Fault> {
    let mut decoder = png::Decoder::new(file);
    // Palettes and fewer bits become 8-bit values on the same scale.
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info()?;
    let ((colour, depth), info) = (reader.output_color_type(), reader.info());
    let (channels, wide) = (colour.samples(), depth == BitDepth::Sixteen);
    let opaque = (channels % 2 == 0).then_some(if wide { 65535.0 } else { 255.0 });
    let raster = Raster { opaque, ..Raster::new(info.height as usize, info.width as usize, depth as u8) }
        .with_exif(info.exif_metadata.as_deref());
    list.expect(&raster)?;
    let (animation, has_cover) = (info.animation_control, info.frame_control.is_none());
    let mut raw = vec![0; reader.output_buffer_size().unwrap_or_default()];
    let mut next = || -> Result<_, Fault> {
        let frame = reader.next_frame(&mut raw)?;
        // The rows of an interlaced frame lie as far apart as those of the whole image.
        let pitch = if reader.info().interlaced { raw.len() / raster.height } else { frame.line_size };
        let mut samples = Vec::new();
        for line in raw.chunks(pitch).take(frame.height as usize).map(|line| &line[..frame.line_size]) {
            match wide {
                true => samples.extend(line.as_chunks().0.iter().map(|&raw| f32::from(u16::from_be_bytes(raw)))),
                false => samples.extend(line.iter().map(|&raw| f32::from(raw))),
            }
        }
        Ok((samples, reader.info().frame_control.unwrap_or_default()))
    };
    let Some(animation) = animation else { return list.push(&raster, &next()?.0, 0.0) };
    if has_cover {
        // An image for viewers that cannot animate, which is not part of the animation.
        next()?;
    }
    let mut canvas = Canvas::new(raster.height, raster.width, channels);
    for _ in 0..animation.num_frames {
        let (samples, control) = next()?;
        let patch = Patch {
            top: control.y_offset as usize,
            left: control.x_offset as usize,
            width: control.width as usize,
            samples: &samples,
            blend: opaque.filter(|_| control.blend_op == BlendOp::Over),
            disposal: match control.dispose_op {
                DisposeOp::None => Disposal::Keep,
                DisposeOp::Background => Disposal::Clear,
                DisposeOp::Previous => Disposal::Restore,
            },
        };
        let ticks_per_second = if control.delay_den == 0 { 100.0 } else { f64::from(control.delay_den) };
        list.push(&raster, &canvas.paint(&patch)?, f64::from(control.delay_num) / ticks_per_second)?;
    }
    Ok(())
}
