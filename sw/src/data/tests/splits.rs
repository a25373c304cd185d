use super::*;
use proptest::prelude::*;
use std::collections::BTreeSet;

fn first_pixels(set: &Dataset, pixel: usize) -> BTreeSet<u8> {
    (0..set.frames()).map(|frame| set.frame(frame)[pixel] as u8).collect()
}

/// Five recordings in each of two classes. A frame's pixels are its recording and its step.
fn recordings(path: impl Fn(u8, u8, u8) -> String) -> Files {
    let files = Files::new();
    for (recording, step) in (0..10).flat_map(|recording| (0..4).map(move |step| (recording, step))) {
        files.write(&path(recording % 2, recording, step), grey([recording + 1, step, 0, 0]));
    }
    files
}

fn in_folders(class: u8, recording: u8, step: u8) -> String {
    format!("set/{class}/take {recording}/{step}.png")
}

#[test]
fn a_recording_stays_on_one_side() {
    let layouts: [fn(u8, u8, u8) -> String; 3] = [
        in_folders,
        |class, recording, step| format!("set/{class}/clips/{recording}/{step}.png"),
        |class, subject, step| format!("set/{class}/subject {subject}/take {}/{step}.png", step / 2),
    ];
    for (layout, seed) in layouts.into_iter().zip(0..) {
        let files = recordings(layout);
        let Split { train, test, provenance } = files.source("set").frames(SQUARE, 2, seed).unwrap();
        assert_eq!((train.frames(), test.frames(), test.commonest_share()), (32, 8, 0.5));
        assert!(first_pixels(&train, 0).is_disjoint(&first_pixels(&test, 0)));
        let groups = provenance.groups.unwrap();
        let pairs: BTreeSet<_> = (0..32).map(|frame| (groups[frame], train.frame(frame)[0] as u8)).collect();
        assert_eq!((pairs.len(), BTreeSet::from_iter(&groups).len()), (8, 8));

        let Split { train, test, .. } = files.source("set").clips(SQUARE, 2, seed).unwrap();
        let subjects = |set: &Clips| BTreeSet::from_iter((0..set.len()).map(|clip| pixels(set, clip, 0)[0] as u8));
        assert!(subjects(&test).len() == 2 && subjects(&train).is_disjoint(&subjects(&test)));
    }
}

#[test]
fn a_copied_recording_stays_with_its_original_and_a_blank_frame_joins_nothing() {
    let files = recordings(in_folders);
    for recording in 0..10 {
        files.write(&in_folders(recording % 2, recording, 9), grey([0; 4]));
        for step in 0..2 {
            files.write(&in_folders(recording % 2, recording + 20, step), grey([recording + 1, step, 0, 0]));
        }
    }
    let Split { train, test, .. } = files.source("set").frames(SQUARE, 2, 0).unwrap();
    assert_eq!((train.frames(), test.frames()), (58, 12));
    assert!(first_pixels(&train, 0).is_disjoint(&first_pixels(&test, 0)));
}

#[test]
fn a_class_with_one_recording_is_refused() {
    let files = recordings(|class, recording, step| in_folders(class, recording * class, 4 * recording + step));
    let refusal = files.source("set").frames(SQUARE, 2, 0).unwrap_err().to_string();
    assert!(refusal.contains("the class `0` has only one recording"), "{refusal}");
}

#[test]
fn tables_and_archives_may_name_their_recordings() {
    let files = Files::new();
    let rows = (0..40).map(|row| format!("{},{},{},{row},0,0\n", row / 4, row / 20, row / 4));
    files.write("set.csv", format!("Recording,label,a,b,c,d\n{}", rows.collect::<String>()));
    let column = |of: fn(u8) -> u8| npy("|u1", "False", "(40,)", &Vec::from_iter((0..40).map(of)));
    let x = npy("|u1", "False", "(40, 4)", &Vec::from_iter((0..40).flat_map(|row| [row / 4, row, 0, 0])));
    files.write("set.npz", npz(&[("x", &x), ("y", &column(|row| row / 20)), ("groups", &column(|row| row / 4))]));
    for name in ["set.csv", "set.npz"] {
        let Split { train, test, .. } = files.source(name).frames(SQUARE, 2, 0).unwrap();
        assert!(test.frames() == 8 && first_pixels(&train, 0).is_disjoint(&first_pixels(&test, 0)), "{name}");
    }
}

#[test]
fn repeats_are_counted_whatever_their_type_and_many_are_refused() {
    let files = Files::new();
    files.write("train.csv", "label,a,b,c,d\n0,1,2,3,0\n1,5,6,7,8\n");
    let repeats = |rows: &str| {
        let test = Some(files.write("test.csv", format!("label,a,b,c,d\n0,0.5,0,0,0\n0,9,9,9,9\n{rows}")));
        let parts = Source { test, ..files.source("train.csv") }.frames(SQUARE, 2, 0).unwrap();
        (parts.provenance.repeated_frames, parts.check_repeats().is_ok())
    };
    assert_eq!(repeats("1,1.0,2,3,-0.0\n1,5,6,7,9"), (1, true));
    assert_eq!(repeats("0,1,2,3,0\n1,5,6,7,8"), (2, false));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn equal_frames_stay_together_and_none_is_lost(
        mut samples in prop::collection::vec((0..12_u8, 0..3_u32), 1..40), labelled: bool, seed: u64,
    ) {
        samples.iter_mut().for_each(|sample| sample.1 *= u32::from(labelled));
        let (values, labels): (Vec<u8>, Vec<u32>) = samples.iter().copied().unzip();
        let all = Dataset {
            shape: Shape::flat(1),
            values: values.into(),
            labels: labelled.then_some(labels),
            classes: Vec::new(),
targets: None,
        };
        let Split { train, test, .. } = split(all, 0.3, seed);
        let (trained, tested) = (first_pixels(&train, 0), first_pixels(&test, 0));
        prop_assert!(trained.is_disjoint(&tested) && !trained.is_empty());
        prop_assert!(labelled || tested.is_empty() == (trained.len() + tested.len() == 1));
        let sample = |set: &Dataset, at: usize| (set.frame(at)[0] as u8, set.labels.as_ref().map_or(0, |all| all[at]));
        let mut found = Vec::from_iter([&train, &test].into_iter().flat_map(|set| (0..set.frames()).map(|at| sample(set, at))));
        found.sort();
        samples.sort();
        prop_assert_eq!(found, samples);
    }
}
