//! TIFF: a still, or a stack with a frame on each page.

use super::Reader;
use super::frame_list::{FrameList, Raster};
use crate::data::{Fault, refuse};
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::{SampleFormat, Tag};

/// The bits of `NewSubfileType` that mark a thumbnail or a mask.
const NOT_A_FRAME: u32 = 0b101;

pub fn decode(file: Reader, list: &mut FrameList) -> Result<(), Fault> {
    let mut decoder = Decoder::new(file)?;
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let mut pages = 1;
    loop {
        let is_stack = pages > 1 || decoder.more_images();
        page(&mut decoder, list)
            .map_err(|fault| if is_stack { fault.within(format!("page {pages}")) } else { fault })?;
        if !decoder.more_images() {
            return check_series(&description, pages);
        }
        decoder.next_image()?;
        pages += 1;
    }
}

fn page(decoder: &mut Decoder<Reader>, list: &mut FrameList) -> Result<(), Fault> {
    if decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.is_some_and(|kind| kind & NOT_A_FRAME != 0) {
        return Ok(());
    }
    let extra = decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples)?.unwrap_or_default();
    let ends_in_alpha = matches!(extra[..], [1 | 2]);
    let (bits, has_alpha) = match decoder.colortype() {
        Ok(ColorType::Gray(bits) | ColorType::RGB(bits)) => (bits, false),
        Ok(ColorType::Multiband { bit_depth, .. }) => (bit_depth, ends_in_alpha),
        Ok(ColorType::GrayA(bits) | ColorType::RGBA(bits)) => (bits, true),
        _ => refuse!("a TIFF with a palette or another colour space is not read; save it as greyscale or RGB"),
    };
    if ![8, 16, 32, 64].contains(&bits) {
        refuse!("a {bits}-bit TIFF is not read; save it with 8 or 16 bits");
    }
    let (width, height) = decoder.dimensions()?;
    let mut raster = Raster::new(height as usize, width as usize, bits);
    raster.orientation = decoder.find_tag_unsigned(Tag::Orientation)?.unwrap_or(1);
    let is_real = decoder.image_buffer_layout()?.sample_format == SampleFormat::IEEEFP;
    if is_real {
        raster.depth = "floating-point".into();
    }
    raster.opaque = has_alpha.then_some(if is_real { 1.0 } else { f32::from(bits).exp2() - 1.0 });
    list.expect(&raster)?;
    let mut decoded = DecodingResult::U8(Vec::new());
    let layout = decoder.read_image_to_buffer(&mut decoded)?;
    if decoded.as_buffer(0).byte_len() < layout.complete_len {
        refuse!("the image is too large to decode");
    }
    let (samples, planes) = (reals(decoded), layout.planes);
    if planes == 1 {
        return list.push(&raster, &samples, 0.0);
    }
    let pixels = samples.len() / planes;
    let samples = Vec::from_iter((0..samples.len()).map(|at| samples[at % planes * pixels + at / planes]));
    // tifffile saves an array of three or four frames as the planes of one colour image.
    let help = "if its planes are frames, save them as greyscale pages (in tifffile, photometric='minisblack')";
    list.push(&raster, &samples, 0.0).map_err(|fault| Fault(format!("{}; {help}", fault.0)))
}

fn reals(decoded: DecodingResult) -> Vec<f32> {
    macro_rules! cast {
        ($($form:ident),*) => {
            match decoded {
                $(DecodingResult::$form(values) => values.into_iter().map(|value| value as f32).collect(),)*
                DecodingResult::F16(values) => values.into_iter().map(f32::from).collect(),
                DecodingResult::F32(values) => values,
            }
        };
    }
    cast!(U8, U16, U32, U64, I8, I16, I32, I64, F64)
}

/// Refuses pages that are not one whole series. The descriptions that ImageJ, OME and tifffile write say when channels
/// and slices are pages too, and when only the first frame has a page.
fn check_series(description: &str, pages: usize) -> Result<(), Fault> {
    let count = |keys: [&str; 2]| {
        let rest = keys.iter().find_map(|key| description.split_once(key)).map_or("", |(_, rest)| rest);
        rest.split(|letter: char| !letter.is_ascii_digit()).next().and_then(|digits| digits.parse().ok()).unwrap_or(1)
    };
    let [slices, frames]: [usize; 2] = [["\nslices=", " SizeZ=\""], ["\nframes=", " SizeT=\""]].map(count);
    let (images, steps) = (count(["\nimages="; 2]), slices.max(frames));
    if slices.min(frames) > 1 || ((2..pages).contains(&steps) && count(["\nchannels=", " SizeC=\""]) > 1) {
        refuse!("the pages of this hyperstack are of several channels or slices; save one series of frames");
    }
    if images.max(steps) > pages || description.contains("\"truncated\": true") {
        refuse!("this stack has more frames than the {pages} that it lists; save it as one file with a page for each");
    }
    Ok(())
}
