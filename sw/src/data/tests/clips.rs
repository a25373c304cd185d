use super::*;
use tiff::encoder::{TiffEncoder, TiffValue, colortype};
use tiff::tags::Tag;

pub fn stack<C: colortype::ColorType>(pages: &[&[C::Inner]], tag: Option<(Tag, impl TiffValue + Copy)>) -> Vec<u8>
where
    [C::Inner]: TiffValue,
{
    let mut bytes = std::io::Cursor::new(Vec::new());
    let mut file = TiffEncoder::new(&mut bytes).unwrap();
    for page in pages {
        let mut image = file.new_image::<C>(2, 2).unwrap();
        tag.into_iter().for_each(|(tag, value)| image.encoder().write_tag(tag, value).unwrap());
        image.write_data(page).unwrap();
    }
    bytes.into_inner()
}

pub const NO_TAG: Option<(Tag, u16)> = None;
/// What each animation below shows. Its second frame changes one pixel, and lasts twice as long as the others.
const SHOWN: [[u8; 4]; 4] = [[1, 2, 3, 4], [1, 2, 3, 9], [1, 2, 3, 9], [7, 2, 3, 4]];

pub fn gif() -> Vec<u8> {
    let palette = Vec::from_iter((0..16).flat_map(|level| [level; 3]));
    let mut file = ::gif::Encoder::new(Vec::new(), 2, 2, &palette).unwrap();
    let frame = |side, pixels: &[u8], delay| ::gif::Frame {
        delay,
        ..::gif::Frame::from_indexed_pixels(side, side, pixels, Some(0))
    };
    file.write_frame(&frame(2, &SHOWN[0], 3)).unwrap();
    file.write_frame(&::gif::Frame { top: 1, left: 1, dispose: ::gif::DisposalMethod::Previous, ..frame(1, &[9], 7) })
        .unwrap();
    file.write_frame(&frame(2, &[7, 0, 0, 0], 4)).unwrap();
    file.into_inner().unwrap()
}

pub fn apng(cover: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = ::png::Encoder::new(&mut bytes, 2, 2);
    encoder.set_color(::png::ColorType::GrayscaleAlpha);
    encoder.set_animated(3, 0).unwrap();
    encoder.set_sep_def_img(cover).unwrap();
    encoder.set_blend_op(::png::BlendOp::Over).unwrap();
    let mut file = encoder.write_header().unwrap();
    if cover {
        file.write_image_data(&[255; 8]).unwrap();
    }
    file.write_image_data(&[1, 255, 2, 255, 3, 255, 4, 255]).unwrap();
    file.set_frame_dimension(1, 1).and_then(|()| file.set_frame_position(1, 1)).unwrap();
    file.set_frame_delay(2, 30).and_then(|()| file.set_dispose_op(::png::DisposeOp::Previous)).unwrap();
    file.write_image_data(&[9, 255]).unwrap();
    file.set_frame_position(0, 0).and_then(|()| file.set_frame_dimension(2, 2)).unwrap();
    file.set_frame_delay(1, 30).unwrap();
    file.write_image_data(&[7, 255, 0, 0, 0, 0, 0, 0]).unwrap();
    file.finish().unwrap();
    bytes
}

fn clips(files: &Files, name: &str, schema: &Schema) -> Result<Clips, Error> {
    let samples = schema.load(&files.path().join(name), SQUARE)?;
    let classes = samples.classes(3)?;
    samples.into_clips(SQUARE, &classes)
}

#[test]
fn a_folder_a_stack_and_an_animation_give_the_same_clip() {
    let files = Files::new();
    for (name, frame) in ["Frame 8", "frame 9", "frame 10", "frame 011"].into_iter().zip(SHOWN) {
        files.write(&format!("set/a/folder/{name}.png"), grey(frame));
    }
    files.write("set/a/stack.TIF", stack::<colortype::Gray8>(&SHOWN.each_ref().map(|frame| &frame[..]), NO_TAG));
    files.write("set/b/1.gif", gif());
    files.write("set/b/2.png", apng(false));
    files.write("set/b/3.apng", apng(true));
    files.write("set/b/still.png", grey([5; 4]));
    let clips = clips(&files, "set", &Schema::default()).unwrap();
    assert_eq!((&clips.labels, clips.steps(5)), (&Some(vec![0, 0, 1, 1, 1, 1]), 1));
    for clip in 0..5 {
        let frames = Vec::from_iter((0..clips.steps(clip)).map(|step| pixels(&clips, clip, step)));
        assert_eq!(frames, SHOWN.map(|frame| frame.map(f32::from)), "clip {clip}");
    }
    let times = Vec::from_iter((0..6).map(|clip| clips.frame_ms(clip).map(f32::round)));
    assert_eq!(times, [None, None, Some(35.0), Some(33.0), Some(33.0), None]);
    assert_eq!(files.read("set", SQUARE).unwrap().frames(), 21);
    assert_eq!(files.read("set/b/1.gif", SQUARE).unwrap().values, Values::Bytes(SHOWN.concat()));
}

#[test]
fn after_training_on_clips_a_folder_with_no_class_is_a_clip() {
    let files = Files::new();
    for name in ["0/1", "0/2", "0/3", "1/1", "1/2"] {
        files.write(&format!("set/{name}.png"), grey([0; 4]));
    }
    let lengths = |name, trained_on_clips| {
        let clips = clips(&files, name, &Schema { clips: trained_on_clips, ..Schema::default() }).unwrap();
        (Vec::from_iter((0..clips.len()).map(|clip| clips.steps(clip))), clips.labels.is_some())
    };
    assert_eq!(lengths("set", true), (vec![3, 2], false));
    assert_eq!(lengths("set/0", true), (vec![3], false));
    assert_eq!(lengths("set", false), (vec![1; 5], true));
}

#[test]
fn frames_whose_order_is_in_doubt_are_refused() {
    let files = Files::new();
    for time in ["0.5", "0.25"] {
        files.write(&format!("set/a/clip/t{time}.png"), grey([0; 4]));
    }
    assert!(clips(&files, "set", &Schema::default()).unwrap_err().to_string().contains("the point may mark decimals"));
    for name in ["2", "10"] {
        files.write(&format!("loose/{name}.png"), grey([0; 4]));
    }
    let train_labels = Some(files.write("y.npy", npy("|u1", "False", "(2,)", &[0, 1])));
    let refusal = Source { train_labels, ..files.source("loose") }.samples(SQUARE).unwrap_err().to_string();
    assert!(refusal.contains("one order as text and in another by number"), "{refusal}");
}

#[test]
fn tiff_stills_keep_their_values() {
    let values = |bytes| read("a.tiff", bytes).map(|set| set.frame(0));
    assert_eq!(values(stack::<colortype::Gray16>(&[&[0, 1, 300, 65535]], NO_TAG)), Ok(vec![0.0, 1.0, 300.0, 65535.0]));
    let reals = [0.5, -2.0, 1e-9, 3e7];
    assert_eq!(values(stack::<colortype::Gray32Float>(&[&reals], NO_TAG)), Ok(reals.into()));
    assert_eq!(values(stack::<colortype::RGB8>(&[&[6; 12]], NO_TAG)), Ok(vec![6.0; 4]));
    assert_eq!(
        values(stack::<colortype::Gray32Float>(&[&reals, &[0.0, 0.0, f32::NAN, 0.0]], NO_TAG)).unwrap_err(),
        "a.tiff: page 2: the pixel in row 1, column 0 is NaN; every value must be a finite number"
    );
}

#[test]
fn images_are_turned_upright() {
    let upright = [
        [1, 2, 3, 4],
        [2, 1, 4, 3],
        [4, 3, 2, 1],
        [3, 4, 1, 2],
        [1, 3, 2, 4],
        [3, 1, 4, 2],
        [4, 2, 3, 1],
        [2, 4, 1, 3],
    ];
    for (expected, code) in upright.into_iter().zip(1_u16..) {
        let file = stack::<colortype::Gray8>(&[&[1, 2, 3, 4]], Some((Tag::Orientation, code)));
        assert_eq!(read("a.tif", file).unwrap().values, Values::Bytes(expected.into()), "orientation {code}");
    }
    let exif = b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let (start, rest) = include_bytes!("grey.jpg").split_at(2);
    assert_eq!(read("a.jpg", [start, exif, rest].concat()).unwrap().values, Values::Bytes(vec![160, 10, 240, 80]));
}

#[test]
fn a_microscopes_stack_is_read_whole_or_refused() {
    let frames = |description| {
        let file = stack::<colortype::Gray8>(&[&[0; 4][..]; 4], Some((Tag::ImageDescription, description)));
        read("a.tif", file).map(|set| set.frames())
    };
    assert_eq!(frames("ImageJ=1.54\nimages=4\nslices=4\n"), Ok(4));
    // tifffile calls the pages channels unless it is told otherwise.
    assert_eq!(frames("ImageJ=1.11a\nimages=4\nchannels=4\n"), Ok(4));
    assert!(frames("ImageJ=1.54\nimages=4\nchannels=2\nframes=2\n").unwrap_err().contains("hyperstack"));
    assert!(frames("ImageJ=1.54\nimages=9\n").unwrap_err().contains("more frames than the 4 that it lists"));
    assert_eq!(frames(r#"<OME><Pixels SizeC="3" SizeT="4" SizeZ="1"/></OME>"#), Ok(4));
    assert!(frames(r#"<OME><Pixels SizeC="2" SizeT="2" SizeZ="1"/></OME>"#).unwrap_err().contains("hyperstack"));
}

#[test]
fn hot_pixels_do_not_set_white_and_small_objects_do() {
    let white = |background: f32, bright: &[usize]| {
        let mut values = Vec::from_iter((0..3 * 400).map(|at| background * (at % 3) as f32 / 2.0));
        bright.iter().for_each(|&at| values[at] = 60000.0);
        let (values, frames) = (std::sync::Arc::new(values.into()), vec![vec![0], vec![1, 2]]);
        Clips { shape: Shape::new(20, 20, 1), labels: None, classes: Vec::new(), values, frames, frame_ms: Vec::new() }
            .white()
    };
    assert_eq!(white(900.0, &[]), 900.0);
    assert_eq!(white(900.0, &[0, 777]), 900.0);
    assert_eq!(white(900.0, &[45, 46, 445, 446, 845, 846]), 900.0);
    assert_eq!(white(900.0, &[45, 46, 65, 66]), 60000.0);
    assert_eq!(white(0.0, &[45]), 60000.0);
}
