//! Damages good files at random.

use super::*;
use crate::data::damage::{config, damaged};
use proptest::prelude::*;

fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let frames = npy("<f2", "True", "(2, 2, 2)", &[1; 16]);
    vec![
        ("set.npz", npz(&[("x", &frames), ("y", &npy(">U1", "False", "(2,)", b"\0\0\0a\0\0\0b"))])),
        ("x.npy.gz", gzip(&frames)),
        ("x.npy", frames),
        ("y.npy", npy(">U1", "False", "(2, 1)", b"\0\0\0a\0\0\0b")),
        ("idx", vec![0, 0, 0x0B, 2, 0, 0, 0, 1, 0, 0, 0, 4, 0, 1, 0, 2, 0, 3, 255, 4]),
        ("set.csv", b"Title\n,p1,p0,p2,p3,label\n0,1,\"2,5\",3,4,a\n1,5,6,7,8,b\n".to_vec()),
        ("set/a/1.png", include_bytes!("grey.jpg").to_vec()),
        ("set/a/1.png", clips::gif()),
        ("set/a/1.png", clips::apng(true)),
        ("set/a/1.png", clips::stack::<tiff::encoder::colortype::Gray16>(&[&[1; 4], &[2; 4]], clips::NO_TAG)),
        ("set/a/1.png", png(2, ::png::ColorType::Rgba, ::png::BitDepth::Eight, &[255; 16])),
    ]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_damaged_file_is_refused_or_read_as_a_whole_set((name, bytes) in damaged(samples())) {
        let files = Files::new();
        files.write("x.npy", npy("|u1", "False", "(2, 4)", &[0; 8]));
        files.write(name, bytes);
        if let Ok(dataset) = files.read(&name.replace("y.npy", "x.npy").replace("/a/1.png", ""), SQUARE) {
            prop_assert!(dataset.frames() > 0 && dataset.values.len() == 4 * dataset.frames());
            prop_assert!((0..dataset.frames()).flat_map(|frame| dataset.frame(frame)).all(f32::is_finite));
            if let Some(labels) = &dataset.labels {
                prop_assert!(labels.len() == dataset.frames() && labels.iter().all(|&label| label < 3));
            }
        }
    }
}
