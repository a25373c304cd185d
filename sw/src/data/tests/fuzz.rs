//! Damages good files at random. `PROPTEST_CASES` lengthens the run.

use super::*;
use crate::sensor::{Levels, Sensor, Trace, TraceFormat};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const TOKENS: [&[u8]; 18] = [
    b",",
    b";",
    b"\n",
    b"\r",
    b"\"",
    b" ",
    b"\t",
    b"-",
    b".",
    b"0",
    b"1e38",
    b"4294967296",
    b"nan",
    b"label",
    b"\xff\xff",
    b"\0",
    b"U",
    b"\xc2\xb5",
];

fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let frames = npy("<f2", "True", "(2, 2, 2)", &[1; 16]);
    let pulse = (0..24).map(|ms| format!("{ms};{},5\n", [0, 0, 0, 5, 7, 8, 4, 2, 1].get(ms).unwrap_or(&0)));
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
        ("levels.csv", b"value\n-1,5\n0\n2\n".to_vec()),
        ("pulse.csv", format!("time;current\nms;nA\n{}", pulse.collect::<String>()).into_bytes()),
        ("set/a/1.png", png(2, ::png::ColorType::Rgba, ::png::BitDepth::Eight, &[255; 16])),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(2000, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(0),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_refused_or_read_as_a_whole_set(
        (name, mut bytes) in select(samples()),
        edits in prop::collection::vec((any::<Index>(), 0..4_usize, prop_oneof![
            select(&TOKENS[..]).prop_map(<[u8]>::to_vec),
            prop::collection::vec(any::<u8>(), 0..3),
        ]), 1..4),
    ) {
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + removed), inserted);
        }
        let files = Files::new();
        files.write("x.npy", npy("|u1", "False", "(2, 4)", &[0; 8]));
        let path = files.write(name, bytes);
        if name == "pulse.csv" {
            if let Ok(pulse) = Trace::read(&path, &TraceFormat::default()).and_then(|trace| trace.fit(None)) {
                prop_assert!(pulse.decay_ms.value.is_finite() && pulse.fitted_na.iter().all(|na| na.is_finite()));
            }
        } else if name == "levels.csv" {
            let mut sensor = Sensor { levels: Levels::File(name.into()), ..Sensor::default() };
            if sensor.resolve(files.path()).is_ok() && sensor.check().is_ok() {
                prop_assert!(sensor.responsivities().iter().all(|level| level.abs() <= 1.0));
            }
        } else if let Ok(dataset) = files.read(&name.replace("y.npy", "x.npy").replace("/a/1.png", ""), SQUARE) {
            prop_assert!(dataset.frames() > 0 && dataset.values.len() == 4 * dataset.frames());
            prop_assert!((0..dataset.frames()).flat_map(|frame| dataset.frame(frame)).all(f32::is_finite));
            if let Some(labels) = &dataset.labels {
                prop_assert!(labels.len() == dataset.frames() && labels.iter().all(|&label| label < 3));
            }
        }
    }
}
