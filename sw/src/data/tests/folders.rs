use super::*;
use ::png::{BitDepth, ColorType};

fn folders() -> Files {
    let files = Files::new();
    files.write("set/up/a.png", grey([1, 2, 3, 4]));
    files.write("set/down/day 2/b.PNG", png(2, ColorType::Rgba, BitDepth::Eight, &[9, 9, 9, 255].repeat(4)));
    for stray in [".DS_Store", "up/.DS_Store", "up/._a.png", "up/Thumbs.db", "__MACOSX/up/a.png", "README.md", "up.zip"]
    {
        files.write(&format!("set/{stray}"), "stray");
    }
    files
}

#[test]
fn folders_name_the_classes_and_strays_are_passed_over() {
    let dataset = folders().read("set", SQUARE).unwrap();
    assert_eq!(dataset.values, Values::Bytes(vec![9, 9, 9, 9, 1, 2, 3, 4]));
    assert_eq!((dataset.labels.unwrap(), &dataset.classes[..2]), (vec![0, 1], &["down".to_owned(), "up".into()][..]));
    assert_eq!(folders().read("set", Shape::new(2, 2, 3)).unwrap().frame(1)[..6], [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]);
}

#[test]
fn sixteen_bit_images_keep_their_values() {
    let files = Files::new();
    files.write("set/a.png", png(2, ColorType::Grayscale, BitDepth::Sixteen, &[0, 1, 1, 0, 255, 255, 0, 0]));
    assert_eq!(files.read("set", SQUARE).unwrap().values, Values::Reals(vec![1.0, 256.0, 65535.0, 0.0]));
}

#[test]
fn a_jpeg_is_read_whole_or_not_at_all() {
    let (files, jpeg) = (Files::new(), include_bytes!("grey.jpg"));
    files.write("set/a.jpg", jpeg);
    assert_eq!(files.read("set", SQUARE).unwrap().values, Values::Bytes(vec![10, 80, 160, 240]));
    files.write("set/b.jpg", &jpeg[..jpeg.len() - 20]);
    assert!(files.read("set", SQUARE).unwrap_err().starts_with("set/b.jpg: "));
}

#[test]
fn train_and_test_folders_are_the_two_sets() {
    let files = Files::new();
    files.write("train/a/1.png", grey([1; 4]));
    files.write("train/b/1.png", grey([2; 4]));
    files.write("Test/b/1.png", grey([3; 4]));
    let source = Source { train: Some(files.path().into()), ..Source::default() };
    let Split { train, test, .. } = source.frames(SQUARE, 2, 0).unwrap();
    assert_eq!((train.frames(), test.frame(0), test.labels), (2, vec![3.0; 4], Some(vec![1])));
}

#[test]
fn a_bad_image_is_refused_by_name() {
    for (name, bytes, message) in [
        (
            "c.png",
            png(3, ColorType::Grayscale, BitDepth::Eight, &[0; 9]),
            "the image has height 3 and width 3, and the input has 2 and 2",
        ),
        (
            "c.png",
            png(2, ColorType::Rgb, BitDepth::Eight, &[1, 2, 3].repeat(4)),
            "the image has 3 channels, and the input has 1",
        ),
        (
            "c.png",
            png(2, ColorType::GrayscaleAlpha, BitDepth::Eight, &[7; 8]),
            "the image has transparent pixels; save it on a background",
        ),
        ("c.jpg", Vec::new(), "this is not a PNG, JPEG, TIFF or GIF image"),
        ("c.mp4", Vec::new(), "only PNG, JPEG, TIFF and GIF files are read; convert this one"),
    ] {
        let files = folders();
        files.write(&format!("set/up/{name}"), bytes);
        assert_eq!(files.read("set", SQUARE), Err(format!("set/up/{name}: {message}")));
    }
}

#[test]
fn a_validation_folder_is_the_test_set_and_no_class() {
    let files = Files::new();
    for (name, level) in [("train/a", 1), ("train/b", 2), ("val/b", 3)] {
        files.write(&format!("set/{name}/1.png"), grey([level; 4]));
    }
    let test = files.source("set").frames(SQUARE, 2, 0).unwrap().test;
    assert_eq!((test.frame(0), test.classes), (vec![3.0; 4], vec!["a".into(), "b".into()]));
}

#[test]
fn mixed_depths_are_refused_within_a_set_and_between_sets() {
    let files = folders();
    let deep = png(2, ColorType::Grayscale, BitDepth::Sixteen, &[0; 8]);
    files.write("deep/up/a.png", &deep);
    let source = Source { test: Some(files.path().join("deep")), ..files.source("set") };
    let refusal = source.samples(SQUARE).unwrap_err().to_string();
    assert!(refusal.contains("deep: this is 16-bit and the network's own images are 8-bit"), "{refusal}");
    files.write("set/up/c.png", deep);
    assert!(
        files
            .read("set", SQUARE)
            .unwrap_err()
            .starts_with("set/up/c.png: this is 16-bit and set/down/day 2/b.PNG is 8")
    );
}

#[test]
fn an_imported_models_folders_must_have_one_order() {
    let is_clear = |folders: &str, outputs: usize| {
        let files = Files::new();
        folders.split(' ').for_each(|name| drop(files.write(&format!("set/{name}/a.png"), grey([0; 4]))));
        let (samples, _) = files.source("set").samples(SQUARE).unwrap();
        let classes = Some(folders.split(' ').map(|name| Class::Name(name.into())).collect());
        assert!(Source { classes, ..files.source("set") }.classes(&samples, outputs).is_ok());
        files.source("set").classes(&samples, outputs).is_ok()
    };
    assert!(is_clear("0 1 2 3 4 5 6 7 8 9", 10) && is_clear("3 7", 10) && is_clear("Zebra ant bee", 3));
    assert!(is_clear("00 01 02 03 04 05 06 07 08 09 10 11", 12) && is_clear("00 07 11", 12));
    assert!(!is_clear("0 1 2 3 4 5 6 7 8 9 10 11", 12) && !is_clear("0 1 2", 12) && !is_clear("0 1 02", 3));
    assert!(!is_clear("cat dog", 10) && !is_clear("e\u{301}te\u{301} hiver", 2));
}
