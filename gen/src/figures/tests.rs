use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use sw::graph::Shape;

fn ticks(axis: &Axis, values: &[f64]) -> Vec<String> {
    axis.fit(values.iter().copied(), 7).ticks.into_iter().map(|(_, text)| text).collect()
}

#[test]
fn ticks_are_round_numbers() {
    assert_eq!(ticks(&Axis::linear(""), &[-0.1, 0.42]), ["−0.1", "0", "0.1", "0.2", "0.3", "0.4"]);
    assert_eq!(ticks(&Axis::linear(""), &[1.0, 2.0, 3.0]), ["1", "2", "3"]);
    assert_eq!(ticks(&Axis::log(""), &[0.0, 5.0, 100.0]), ["5", "10", "20", "50", "100"]);
    assert_eq!(ticks(&Axis::log(""), &[1e-6, 1e-3]), ["1e−6", "1e−5", "0.0001", "0.001"]);
}

#[test]
fn the_csv_holds_what_is_drawn() {
    let figure = by_epoch(Axis::linear("Loss"), &[("train", vec![0.5, 0.25]), ("test", vec![0.75])]);
    assert_eq!(figure.csv, "series,Epoch,Loss\ntrain,1,0.5\ntrain,2,0.25\ntest,1,0.75\n");
    let figure = Confusion::new(&["a".into(), "b".into()], &[0, 0, 0, 1], &[0, 1, 1, 1]).counts();
    assert_eq!(figure.csv, "true \\ predicted,a,b\na,1,2\nb,0,1\n");
}

#[test]
fn names_stay_text() {
    let figure = Confusion::new(&["<script>&\0".into(), "=SUM(1,2)".into(), "-1".into()], &[0, 1], &[1, 0]).counts();
    assert!(figure.svg.contains(">&lt;script&gt;&amp; <") && !figure.svg.contains("<script"));
    assert!(figure.csv.ends_with("\"'=SUM(1,2)\",1,0,0\n-1,0,0,0\n"), "{}", figure.csv);
}

#[test]
fn a_signed_frame_is_blue_below_zero_and_red_above() {
    let figure = sheet(&[Tile { caption: "edge".into(), shape: Shape::new(1, 3, 1), values: vec![-4.0, 0.0, 4.0] }], 8);
    let encoded = figure.svg.split("base64,").nth(1).unwrap().split('"').next().unwrap();
    let png = std::io::Cursor::new(BASE64_STANDARD.decode(encoded).unwrap());
    let mut pixels = vec![0; 168 * 56 * 3];
    png::Decoder::new(png).read_info().unwrap().next_frame(&mut pixels).unwrap();
    assert_eq!([0, 56, 112].map(|column| &pixels[3 * column..][..3]), [[5, 64, 153], [255; 3], [166, 8, 20]]);
    assert!(figure.csv.ends_with(",0,edge,0,0,-4,0,4\n"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn any_values_give_finite_coordinates(points in prop::collection::vec((prop::num::f32::ANY, prop::num::f32::ANY), 0..5), log: bool) {
        let series = Series::new("", Style::LineAndMarkers, points.iter().map(|&(x, y)| (x.into(), y.into())));
        let svg = Plot { x: Axis::linear("x"), y: Axis { log, ..Axis::linear("y") }, series: vec![series] }.figure().svg;
        prop_assert!(!svg.contains("NaN") && !svg.contains("inf") && svg.len() < 10_000, "{svg}");
    }
}

#[test]
fn a_plot_defines_its_bars_and_shows_chance() {
    let points = vec![Point { x: 1.0, y: 90.0, spread: Some(2.0) }];
    let y = Axis::linear("Accuracy (%)").with_chance(12.5).with_bars("95% interval");
    let figure =
        Plot { x: Axis::linear("x"), y, series: vec![Series { name: "a".into(), style: Style::Markers, points }] }
            .figure();
    assert!(
        [">Chance, 12.5%<", ">95% interval<", ">20<"].iter().all(|text| figure.svg.contains(text)),
        "{}",
        figure.svg
    );
    assert_eq!(figure.csv, "series,x,Accuracy (%),95% interval\na,1,90,2\n");
}

#[test]
fn recall_and_the_normalised_matrix_go_by_true_class() {
    let (classes, labels) = (["a", "b", "unused"].map(String::from), [vec![0; 10], vec![1; 4]].concat());
    let confusion = Confusion::new(&classes, &labels, &[vec![0; 8], vec![1; 6]].concat());
    let rows = "a,80.000,20.000,0.000\nb,0.000,100.000,0.000\nunused,,,\n";
    assert!(confusion.normalised().csv.ends_with(rows) && confusion.normalised().svg.contains(">80.0<"));
    let Figure { svg, csv } = recall(&confusion);
    assert!(csv.ends_with("\na,10,80.00,49.02,94.33\nb,4,100.00,51.01,100.00\n"), "{csv}");
    assert!(svg.contains(">Chance, 50%<") && svg.contains(">a (n = 10)<"));
}

#[test]
fn figures_stay_small_whatever_the_frames_and_classes() {
    let noise =
        |count: usize| (0..count as u32).map(|at| at.wrapping_mul(2_654_435_761).rotate_left(9).wrapping_mul(at));
    for (shape, tiles) in [(Shape::new(1080, 1920, 1), 2), (Shape::new(90, 90, 6), 72), (Shape::flat(500_000), 2)] {
        let tile =
            Tile { caption: "a".into(), shape, values: noise(shape.elements()).map(|x| x as f32 / 4e9).collect() };
        let Figure { svg, csv } = sheet(&vec![tile; tiles], 12);
        assert!(svg.len() < 1_500_000 && csv.len() < 3_500_000, "{shape}: {} and {}", svg.len(), csv.len());
    }
    let classes = Vec::from_iter((0..20_000).map(|class| class.to_string()));
    let [labels, predictions] = [0, 7].map(|shift| Vec::from_iter(noise(50_000).map(|x| (x >> shift) % 20_000)));
    let confusion = Confusion::new(&classes, &labels, &predictions);
    assert!([confusion.counts(), recall(&confusion)].iter().all(|figure| figure.svg.len() < 400_000));
}

#[test]
fn a_large_frame_shows_as_the_means_of_its_blocks() {
    let values = Vec::from_iter((0..2 * 335).map(|at| (at % 335) as f32));
    let tile = Tile { caption: String::new(), shape: Shape::new(2, 335, 1), values }.reduced();
    assert_eq!((tile.shape, tile.values[1], tile.values[167]), (Shape::new(1, 168, 1), 2.5, 334.0));
}
