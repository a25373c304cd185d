//! JPEG.

use super::Reader;
use super::frame_list::{FrameList, Raster};
use crate::data::Fault;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{colorspace::ColorSpace, options::DecoderOptions};

pub fn decode(file: Reader, list: &mut FrameList) -> Result<(), Fault> {
    // Without strict mode, a file that is cut short is filled in with grey.
    let options = DecoderOptions::default().set_strict_mode(true).jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(file, options);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let raster = Raster::new(height, width, 8).with_exif(decoder.exif().map(Vec::as_slice));
    list.expect(&raster)?;
    list.push(&raster, &Vec::from_iter(decoder.decode()?.into_iter().map(f32::from)), 0.0)
}
