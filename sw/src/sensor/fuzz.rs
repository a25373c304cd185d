//! Damages files of levels and of pulses at random.

use super::{Levels, Sensor, Trace, TraceFormat};
use crate::data::damage::{config, damaged};
use proptest::prelude::*;

fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let pulse = (0..24).map(|ms| format!("{ms};{},5\n", [0, 0, 0, 5, 7, 8, 4, 2, 1].get(ms).unwrap_or(&0)));
    vec![
        ("levels.csv", b"value\n-1,5\n0\n2\n".to_vec()),
        ("pulse.csv", format!("time;current\nms;nA\n{}", pulse.collect::<String>()).into_bytes()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: config().cases / 4, ..config() })]

    #[test]
    fn a_damaged_file_is_refused_or_gives_usable_numbers((name, bytes) in damaged(samples())) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        if name == "levels.csv" {
            let mut sensor = Sensor { levels: Levels::File(name.into()), ..Sensor::default() };
            if sensor.resolve(folder.path()).is_ok() && sensor.check().is_ok() {
                prop_assert!(sensor.responsivities().iter().all(|level| level.abs() <= 1.0));
            }
        } else if let Ok(pulse) = Trace::read(&path, &TraceFormat::default()).and_then(|trace| trace.fit(None)) {
            prop_assert!(pulse.decay_ms.value.is_finite() && pulse.fitted_na.iter().all(|na| na.is_finite()));
        }
    }
}
