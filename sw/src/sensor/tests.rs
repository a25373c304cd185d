use super::*;
use crate::data::{Dataset, Motion, NpzWriter, Source, Split, Values};
use crate::graph::Shape;
use std::fs::File;

const ARRAY: Shape = Shape::new(28, 28, 1);

/// No noise, variation or dark current.
fn ideal() -> Sensor {
    let (bandwidth_hz, read_noise_na, variation, programming_error, dark_current_na) = (0.0, 0.0, 0.0, 0.0, 0.0);
    Sensor { bandwidth_hz, read_noise_na, variation, programming_error, dark_current_na, ..Sensor::default() }
}

fn named(name: KernelName, sensor: Sensor) -> Sensor {
    Sensor { kernel: Kernel::Named(name), ..sensor }
}

fn moving(train: usize, test: usize) -> Source {
    Source { motion: Some(Motion { train, test, ..Motion::default() }), ..Source::default() }
}

/// Plays `samples` copies of one sequence of light, in which 1 is full, from a file.
fn play(sensor: &Sensor, array: Shape, light: &[f32], samples: usize) -> Result<Split, crate::data::Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("light.npz");
    let mut file = NpzWriter::new(File::create(&path).unwrap());
    let dims = [samples, light.len() / array.elements(), array.height, array.width, array.channels];
    file.array("x", &dims, &light.repeat(samples)).unwrap();
    file.array("y", &[samples], &vec![0_u8; samples]).unwrap();
    file.finish().unwrap();
    let source = Source { train: Some(path.clone()), test: Some(path), ..Source::default() };
    acquire(&source, Some(&Sensor { white: Some(1.0), ..sensor.clone() }), array, 2, 0)
}

fn codes(sensor: &Sensor, array: Shape, light: &[f32]) -> Vec<f32> {
    play(sensor, array, light, 1).unwrap().test.frame(0)
}

fn all(dataset: &Dataset) -> Vec<f32> {
    (0..dataset.frames()).flat_map(|frame| dataset.frame(frame)).collect()
}

fn mean_and_deviation(values: &[f32]) -> (f64, f64) {
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|&value| (f64::from(value) - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
}

/// The worked case of docs/sensor.md. A spot crosses the middle row of a 3x3 array, a pixel every 20 ms.
/// With an instant rise, and a decay that halves in 20 ms, the row ends at 2.5, 5 and 10 nA.
/// Sobel on five levels has responsivities -1, 0, 1 in the middle row and half that in the others,
/// so the full scale is 20 nA, and a code is 20/127 nA.
#[test]
fn adc_codes_match_the_worked_case() {
    let device = Sensor { rise_ms: 0.0, decay_ms: 20.0 / 2_f32.ln(), levels: Levels::Count(5), ..ideal() };
    let mut light = [0.0; 27];
    (light[3], light[9 + 4], light[18 + 5]) = (1.0, 1.0, 1.0);
    // Right less left: 5, 7.5 and -5 nA in the middle row.
    let expected = [16.0, 24.0, -16.0, 32.0, 48.0, -32.0, 16.0, 24.0, -16.0];
    assert_eq!(codes(&named(KernelName::SobelX, device), Shape::new(3, 3, 1), &light), expected);
}

#[test]
fn each_term_of_the_device_model_gives_its_worked_code() {
    let code = |sensor: Sensor, light: &[f32]| codes(&sensor, Shape::new(1, 1, 1), light)[0];
    // 255 (1 - exp(-20/40)), and 255 exp(-40/50).
    assert_eq!(code(Sensor { rise_ms: 40.0, ..ideal() }, &[0.0, 1.0]), 100.0);
    assert_eq!(code(ideal(), &[1.0, 0.0, 0.0]), 115.0);
    // 255 (0.7 exp(-20/10) + 0.3 exp(-20/200)).
    assert_eq!(code(Sensor { decay_ms: 10.0, slow_decay_ms: Some(200.0), ..ideal() }, &[1.0, 0.0]), 93.0);
    assert_eq!(code(Sensor { memory: false, ..ideal() }, &[1.0, 0.2]), 51.0);
    assert_eq!(code(Sensor { light_exponent: 0.5, ..ideal() }, &[0.36, 0.36]), 153.0);
    // 255 exp(-sqrt(60/50)), and 255 (0.25 + 0.75 exp(-40/50)).
    assert_eq!(code(Sensor { decay_stretch: 0.5, ..ideal() }, &[1.0, 0.0, 0.0, 0.0]), 85.0);
    assert_eq!(code(Sensor { persistent_share: 0.25, ..ideal() }, &[1.0, 0.0, 0.0]), 150.0);
    // 255 (0.7 + 0.3 (1 - exp(-20/40))).
    assert_eq!(code(Sensor { slow_decay_ms: Some(200.0), slow_rise_ms: Some(40.0), ..ideal() }, &[0.0, 1.0]), 209.0);
    // 255 (1 - exp(-40/40)): a sequence starts from darkness, unless it is told otherwise.
    assert_eq!(code(Sensor { rise_ms: 40.0, ..ideal() }, &[1.0, 1.0]), 161.0);
    assert_eq!(code(Sensor { rise_ms: 40.0, start_settled: true, ..ideal() }, &[1.0, 1.0]), 255.0);
    // 255 × 2 / 10, and 255 (2 + 5) / (10 + 5).
    assert_eq!(code(Sensor { dark_current_na: 3000.0, ..ideal() }, &[0.2]), 51.0);
    assert_eq!(code(Sensor { dark_current_na: 5.0, subtract_dark: false, ..ideal() }, &[0.2]), 119.0);
    // -127 × 2 / 10, and 255 (25 - 2) / 25.
    let negative = Sensor { photocurrent_na: -10.0, dark_current_na: 25.0, ..ideal() };
    assert_eq!(code(negative.clone(), &[0.2]), -25.0);
    assert_eq!(code(Sensor { subtract_dark: false, ..negative }, &[0.2]), 235.0);
    assert_eq!(code(Sensor { adc_bits: 12, ..ideal() }, &[0.2]), 819.0);
    assert_eq!(code(Sensor { adc_full_scale_na: Some(1.0), ..ideal() }, &[0.2]), 255.0);
    // 127 (exp(-40/50) - exp(-20/50)).
    assert_eq!(code(Sensor { frame_difference: true, ..ideal() }, &[1.0, 0.0, 0.0]), -28.0);
}

#[test]
fn noise_and_variation_have_their_stated_sizes() {
    let spread_na = |sensor: Sensor| {
        let sensor = Sensor { adc_bits: 16, adc_full_scale_na: Some(65.535), ..sensor };
        let (mean, deviation) =
            mean_and_deviation(&all(&play(&sensor, Shape::new(1, 1, 1), &[1.0], 4000).unwrap().test));
        (mean / 1e3, deviation / 1e3)
    };
    let one_cell = Kernel::Matrix(vec![vec![1.0]]);
    let pair =
        Sensor { kernel: one_cell.clone(), device_pairs: true, levels: Levels::Measured(vec![1.0, 2.0]), ..ideal() };
    let drifting = Sensor { kernel: one_cell.clone(), drift_exponent: 0.05, drift_time_s: 4_f32.exp(), ..ideal() };
    for (sensor, mean_na, deviation_na) in [
        // The dark current goes, with its variation, and its shot noise stays: sqrt(2 q I B) for 1,000 nA and 100 kHz.
        (Sensor { dark_current_na: 990.0, variation: 0.001, bandwidth_hz: 1e5, ..ideal() }, 10.0, 0.179),
        // Two devices, whose largest state is twice the largest level, and which carry 20 and 10 nA.
        (Sensor { programming_error: 0.02, ..pair.clone() }, 10.0, 0.566),
        (Sensor { bandwidth_hz: 1e7, ..pair }, 10.0, 0.31),
        // 10 exp(-0.2 ± 0.06).
        (drifting, 8.2, 0.492),
        (Sensor { read_noise_na: 0.3, ..ideal() }, 10.0, 0.3),
        // sqrt(2 q I B) for 10 nA and 10 MHz.
        (Sensor { bandwidth_hz: 1e7, ..ideal() }, 10.0, 0.179),
        (Sensor { variation: 0.05, ..ideal() }, 10.0, 0.5),
        (Sensor { programming_error: 0.04, kernel: one_cell, ..ideal() }, 10.0, 0.4),
        (Sensor { dead_pixels: 0.2, ..ideal() }, 8.0, 4.0),
    ] {
        let (mean, deviation) = spread_na(sensor);
        assert!(
            (mean / mean_na - 1.0).abs() < 0.02 && (deviation / deviation_na - 1.0).abs() < 0.04,
            "{mean} {deviation}"
        );
    }
}

#[test]
fn the_kernel_sums_as_the_plain_convolution_does() {
    let array = Shape::new(5, 7, 2);
    let light: Vec<f32> = (0..array.elements()).map(|at| (at * 37 % 64) as f32 / 64.0).collect();
    let kernel = Kernel::Matrices(vec![vec![vec![1.0, -2.0, 0.0], vec![3.0, 1.0, -1.0]], vec![vec![0.0, 1.0, 1.0]; 2]]);
    for stride in 1..=4 {
        let sensor = Sensor { kernel: kernel.clone(), stride, adc_bits: 16, ..ideal() };
        let matrix = sensor.program(array).unwrap();
        let dot = |x: &[f32], w: &[f32]| x.iter().zip(w).map(|(x, w)| x * w).sum::<f32>();
        let plain =
            matrix.window.convolve((&light, array), sensor.output(array), (&matrix.responsivities, 2), 0.0, dot);
        let (codes, step) = (codes(&sensor, array, &light), sensor.adc(array, Some(&matrix)).scale);
        assert_eq!(codes.len(), plain.len());
        assert!(codes.iter().zip(plain).all(|(code, sum)| (code - sum / step).abs() < 0.51), "stride {stride}");
    }
}

#[test]
fn a_kernel_takes_the_levels_that_keep_its_shape() {
    let sensor = named(KernelName::Laplacian, ideal());
    let sevenths: Vec<f32> = sensor.program(ARRAY).unwrap().responsivities.iter().map(|r| (r * 7.0).round()).collect();
    assert_eq!(sevenths, [0.0, 1.0, 0.0, 1.0, -4.0, 1.0, 0.0, 1.0, 0.0]);

    let levels = Levels::Measured(vec![40.0, 0.0, 18.0]);
    let sensor = Sensor { kernel: Kernel::Matrix(vec![vec![-2.0, 1.0]]), levels, ..ideal() };
    assert!(sensor.check().unwrap_err().to_string().starts_with("levels: the kernel needs a sign that no level has"));
    let sensor = Sensor { mirror_levels: true, ..sensor };
    assert_eq!(
        sensor.levels_csv(ARRAY, &sensor.program(ARRAY).unwrap()),
        "map,row,column,channel,level,level_value,responsivity\n0,0,0,0,0,-40,-1\n0,0,1,0,3,18,0.45\n"
    );
}

#[test]
fn a_pair_of_devices_takes_its_steps_from_the_potentiation_curve() {
    let levels = Levels::Measured(vec![2.0, 6.0, 8.5, 10.0, 5.0]);
    let sensor = Sensor { kernel: Kernel::Matrix(vec![vec![-2.0, 0.0, 1.0]]), levels, device_pairs: true, ..ideal() };
    let table = sensor.levels_csv(ARRAY, &sensor.program(ARRAY).unwrap());
    let rows: Vec<&str> = table.lines().collect();
    assert!(rows[0].ends_with("level_value,responsivity,positive_step,negative_step"));
    assert_eq!(rows[1..], ["0,0,0,0,0,-8,-1,0,3", "0,0,1,0,4,0,0,0,0", "0,0,2,0,6,4,0.5,1,0"]);
    let signed = Sensor { levels: Levels::Measured(vec![-1.0, 2.0]), ..sensor };
    assert!(signed.check().unwrap_err().to_string().ends_with("which have one sign"));
}

#[test]
fn only_the_test_set_has_drifted() {
    let drifting = Sensor { drift_exponent: 0.5, drift_variation: 0.0, drift_time_s: 25.0, ..ideal() };
    let sensor = Sensor { kernel: Kernel::Matrix(vec![vec![1.0]]), ..drifting };
    let Split { train, test, .. } = play(&sensor, Shape::new(1, 1, 1), &[1.0], 1).unwrap();
    assert_eq!((all(&train), all(&test)), (vec![255.0], vec![51.0]));
}

#[test]
fn a_fixed_array_keeps_its_flaws_and_draws_its_noise_afresh() {
    let flawed =
        Sensor { variation: 0.2, dead_pixels: 0.1, programming_error: 0.1, ..named(KernelName::Sobel, ideal()) };
    let is_steady = |sensor: Sensor| {
        let Split { train, test, .. } = play(&sensor, Shape::new(4, 4, 1), &[0.5; 16], 2).unwrap();
        assert_ne!(train.frame(0), codes(&named(KernelName::Sobel, ideal()), Shape::new(4, 4, 1), &[0.5; 16]));
        [train.frame(0) == train.frame(1), train.frame(0) == test.frame(1)]
    };
    assert_eq!(is_steady(flawed.clone()), [false; 2]);
    assert_eq!(is_steady(Sensor { fixed_array: true, ..flawed.clone() }), [true; 2]);
    assert_eq!(is_steady(Sensor { fixed_array: true, read_noise_na: 1.0, ..flawed }), [false; 2]);
}

#[test]
fn a_scene_lasts_four_decay_times_unless_it_is_set() {
    let lasts = |sensor: Sensor| sensor.duration_ms(&Motion::default());
    assert_eq!(
        [50.0, 9000.0, 1e9, 0.0].map(|decay_ms| lasts(Sensor { decay_ms, ..ideal() })),
        [200.0, 36e3, 36e5, 200.0]
    );
    // 0.7 exp(-t/50) + 0.3 exp(-t/500) is 1/e at 88.5 ms.
    assert!((lasts(Sensor { slow_decay_ms: Some(500.0), ..ideal() }) / 4.0 - 88.5).abs() < 1.0);
    assert_eq!(ideal().duration_ms(&Motion { duration_ms: Some(7.0), ..Motion::default() }), 7.0);
    assert_eq!(lasts(Sensor { nominal_decay_ms: Some(3.0), ..ideal() }), 12.0);
}

#[test]
fn a_slow_device_watches_slower_scenes_unless_the_speed_is_set() {
    let fast = Sensor { frame_difference: true, ..ideal() };
    let slow = Sensor { rise_ms: 256.0, decay_ms: 6400.0, ..fast.clone() };
    let of_motion = |sensor| acquire(&moving(8, 8), Some(sensor), ARRAY, 8, 0).unwrap().test;
    assert_eq!(of_motion(&slow), of_motion(&fast));
    // The slow device gets frames of 640 ms: 127 (1 - exp(-2.5)) (exp(-0.2) - exp(-0.1)).
    let of_clip = |sensor| codes(&sensor, Shape::new(1, 1, 1), &[1.0, 0.0, 0.0]);
    assert_eq!([fast, slow.clone(), Sensor { frame_ms: Some(20.0), ..slow }].map(of_clip), [[-28.0], [-10.0], [0.0]]);
}

#[test]
fn stacked_frames_span_the_decay_time_or_the_clip() {
    // Two pixels of two channels, over seven frames.
    let light = Vec::from_iter((0..28).map(|at| (10 * (at / 4) + at % 4) as f32 / 255.0));
    let stack = |decay_ms| {
        let [_, sensor] = Sensor { decay_ms, frame_ms: Some(20.0), ..ideal() }.conventional(3);
        codes(&sensor, Shape::new(1, 2, 2), &light)
    };
    assert_eq!(stack(10.0), [40, 41, 50, 51, 60, 61, 42, 43, 52, 53, 62, 63].map(|code| code as f32));
    assert_eq!(stack(80.0)[..6], [20.0, 21.0, 40.0, 41.0, 60.0, 61.0]);
    assert_eq!(stack(9000.0)[..6], [0.0, 1.0, 30.0, 31.0, 60.0, 61.0]);
}

#[test]
fn a_changed_device_keeps_the_programmed_adc_and_the_scenes() {
    let (source, nominal) = (moving(8, 8), named(KernelName::SobelX, ideal()));
    let (experiment, matrix) =
        (Experiment::new(&source, &nominal, ARRAY, 8, 0).unwrap(), nominal.program(ARRAY).unwrap());
    let (before, programmed) = (experiment.codes(&matrix).unwrap().test, experiment.programmed(matrix));
    let test = |sensor: Sensor| programmed.test_set(&source, &sensor, 8).unwrap();
    assert_eq!(test(nominal.clone()), before);
    let halved = all(&test(Sensor { photocurrent_na: 5.0, ..nominal.clone() }));
    assert!(halved.iter().zip(all(&before)).all(|(half, whole)| (2.0 * half - whole).abs() <= 1.0));
    let slower = Sensor { decay_ms: 500.0, ..nominal };
    let same_speed =
        Source { motion: Some(Motion { duration_ms: Some(200.0), ..source.motion.clone().unwrap() }), ..moving(8, 8) };
    assert_eq!(test(slower.clone()), acquire(&same_speed, Some(&slower), ARRAY, 8, 0).unwrap().test);
}

#[test]
fn a_frozen_sensor_never_sees_the_object() {
    let dark = Motion { train: 8, test: 8, background: [0.0; 2], noise: [0.0; 2], ..Motion::default() };
    let source = Source { motion: Some(dark), ..Source::default() };
    let frozen = Sensor { rise_ms: 1e9, decay_ms: 1e9, ..ideal() };
    assert!(all(&acquire(&source, Some(&frozen), ARRAY, 8, 0).unwrap().test).iter().all(|&code| code == 0.0));
    assert_eq!(codes(&frozen, Shape::new(1, 1, 1), &[1.0, 0.0]), [0.0]);
}

/// The text is what release 0.1.0 stored in a build, and the codes are what it made of this light.
#[test]
fn a_sensor_stored_by_the_first_release_keeps_its_codes() {
    let stored = r#"{"sensor":{"memory":true,"rise_ms":30.0,"decay_ms":50.0,"slow_decay_ms":200.0,"slow_share":0.3,
        "light_exponent":1.0,"photocurrent_na":10.0,"dark_current_na":4.0,"bandwidth_hz":100000.0,"read_noise_na":0.05,
        "variation":0.02,"dead_pixels":0.0,"kernel":[[-1.0,2.0]],"kernel_size":3,"maps":1,"stride":1,"levels":15,
        "mirror_levels":false,"programming_error":0.01,"adc_bits":8,"adc_full_scale_na":null,"frame_ms":20.0,
        "frame_difference":false,"white":63.0},"array":{"height":2,"width":3,"channels":1},"matrix":{"window":{
        "rows":{"size":1,"stride":1,"dilation":1,"padding":[0,0]},"columns":{"size":2,"stride":1,"dilation":1,
        "padding":[0,1]}},"groups":1,"responsivities":[-0.42857143,0.85714287]},"seed":0}"#;
    let expected: [i8; 24] =
        [38, 24, -32, 32, 64, -52, 73, 19, -41, 58, 31, -39, 34, 74, -60, 21, 56, -44, 66, 35, -40, 23, 26, -30];
    let light = tempfile::Builder::new().suffix(".npz").tempfile().unwrap();
    let mut file = NpzWriter::new(light.reopen().unwrap());
    file.array("x", &[4, 3, 2, 3], &Vec::from_iter((0..72).map(|at| (at * 37 % 64) as u8))).unwrap();
    file.finish().unwrap();
    let played = |stored: &str| {
        let sensor: Programmed = serde_json::from_str(stored).unwrap();
        all(&sensor.play(crate::data::load(light.path(), sensor.array).unwrap(), &[]).unwrap())
    };
    assert_eq!(played(stored), expected.map(f32::from));
    assert_ne!(played(&stored.replacen("\"memory", "\"subtract_dark\":true,\"memory", 1)), expected.map(f32::from));
}

#[test]
fn measured_levels_are_read_as_people_save_them() {
    for text in [
        "-1.5\n0\n2.25\n",
        "-1.5,0,2.25",
        "level\r\n-1,5\r\n0\r\n2,25",
        "Run 7\n\nstate;Responsivity (A/W)\n1;-1,5\n2;0\n3;2,25",
    ] {
        assert_eq!(levels::parse(text).unwrap(), [-1.5, 0.0, 2.25], "{text}");
    }
    let refusal = levels::parse("0,5\n1,25\n").unwrap_err().0;
    assert_eq!(refusal, "there are 2 columns; head the one that holds the levels `responsivity`");
}

#[test]
fn motion_repeats_for_a_seed_on_any_number_of_threads() {
    let on = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| acquire(&moving(64, 64), None, ARRAY, 8, seed).unwrap())
    };
    let data = on(1, 5);
    assert_eq!(data, on(3, 5));
    assert_ne!(data.train.values, on(1, 6).train.values);
    assert_ne!(data.train.values, data.test.values);
    assert!(matches!(data.train.values, Values::Bytes(_)));
}

#[test]
fn the_trail_lies_behind_the_object() {
    let still = Motion { train: 8, test: 64, background: [0.0; 2], noise: [0.0; 2], margin: 0.5, ..Motion::default() };
    let source = Source { motion: Some(still), ..Source::default() };
    let test = acquire(&source, Some(&ideal()), ARRAY, 8, 0).unwrap().test;
    for (frame, &label) in test.labels.as_ref().unwrap().iter().enumerate() {
        let moment = |along: fn(usize) -> usize| -> f32 {
            test.frame(frame).iter().enumerate().map(|(at, code)| code * (13.5 - along(at) as f32)).sum()
        };
        let (right, down) = (moment(|at| at % 28), moment(|at| at / 28));
        let sign = |part: f32| if part.abs() < 0.4 * right.hypot(down) { 0 } else { part.signum() as i32 };
        let name = match (sign(right), sign(down)) {
            (1, 0) => "left to right".into(),
            (-1, 0) => "right to left".into(),
            (0, 1) => "up to down".into(),
            (0, -1) => "down to up".into(),
            (x, y) => format!("{} and {}", if y > 0 { "down" } else { "up" }, if x > 0 { "right" } else { "left" }),
        };
        assert_eq!(test.classes[label as usize], name);
    }
}

#[test]
fn the_last_instant_of_a_scene_does_not_depend_on_its_class() {
    use pixels::Scene;
    use rand::SeedableRng;
    let last = |class| {
        let scene = motion::Crossing::draw(
            &Motion::default(),
            ARRAY,
            200.0,
            class,
            &mut rand_chacha::ChaCha8Rng::seed_from_u64(3),
        );
        let mut light = vec![0.0; ARRAY.elements()];
        scene.light(scene.duration_ms(), &mut light);
        light
    };
    assert!(last(0).iter().any(|&light| light > 0.4));
    assert!((1..8).all(|class| last(class) == last(0)));
}

#[test]
fn motion_fits_any_array() {
    for array in [Shape::new(1, 1, 1), Shape::new(1, 9, 2), Shape::new(7, 3, 3), Shape::new(64, 96, 1)] {
        let sensor = Sensor { stride: 2, frame_difference: true, ..named(KernelName::Sobel, Sensor::default()) };
        assert_eq!(acquire(&moving(8, 1), None, array, 10, 0).unwrap().train.shape, array);
        let train = acquire(&moving(8, 1), Some(&sensor), array, 8, 0).unwrap().train;
        assert_eq!((train.shape, train.frames(), train.values.is_bytes()), (sensor.output(array), 8, true));
    }
}

#[test]
fn what_the_sensor_cannot_model_is_refused() {
    let refusal = |sensor, light: &[f32]| play(&sensor, Shape::new(1, 1, 1), light, 1).unwrap_err().to_string();
    assert_eq!(refusal(Sensor { variation: 5.0, ..ideal() }, &[1.0]), "sensor.variation: must be from 0 to 1, not 5");
    assert!(refusal(Sensor { rise_ms: f32::NAN, ..ideal() }, &[1.0]).ends_with("not NaN"));
    let ragged = Sensor { kernel: Kernel::Matrix(vec![vec![1.0, 2.0], vec![1.0]]), ..ideal() };
    assert_eq!(refusal(ragged, &[1.0]), "sensor.kernel: each matrix needs 2 rows of 2, as the first row has");
    assert!(refusal(ideal(), &[-1.0]).ends_with("behind a `sensor:` the values are light, which cannot be -1"));
    assert!(refusal(Sensor { frame_difference: true, ..ideal() }, &[1.0]).contains("needs sequences"));
    let refusal = acquire(&moving(10_000_000, 1), None, ARRAY, 8, 0).unwrap_err().to_string();
    assert_eq!(refusal, "cannot simulate 10000000 frames of 28x28x1: a set may hold at most 4294967296 values");
}
