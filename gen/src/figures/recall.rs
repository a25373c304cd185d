//! The share of each class's frames that are named correctly.

use super::legend::Legend;
use super::plot::COLOURS;
use super::svg::{Anchor, GRID, INK, Svg, widest};
use super::{Confusion, Figure, csv};

/// With more classes, the picture has the worst ones. The CSV has all.
const MOST_SHOWN: usize = 40;
const WIDTH: f64 = 300.0;
const ROW_HEIGHT: f64 = 20.0;

struct Row<'a> {
    class: &'a str,
    frames: usize,
    /// In percent: the recall, and the ends of its interval.
    percent: [f64; 3],
}

/// Wilson's 95% score interval, which holds for few frames and near 100% too.
fn with_interval(correct: usize, frames: usize) -> [f64; 3] {
    const Z: f64 = 1.959_964;
    let (correct, frames) = (correct as f64, frames as f64);
    let half = Z * (correct * (frames - correct) / frames + Z * Z / 4.0).sqrt();
    let end = |side: f64| ((correct + Z * Z / 2.0 + side * half) / (frames + Z * Z)).clamp(0.0, 1.0);
    [correct / frames, end(-1.0), end(1.0)].map(|share| 100.0 * share)
}

/// A row for each class that has test frames.
pub fn recall(confusion: &Confusion) -> Figure {
    let tested = confusion.classes.iter().zip(&confusion.totals).enumerate().filter(|(_, (_, frames))| **frames > 0);
    let mut rows: Vec<Row> = tested
        .map(|(at, (class, &frames))| Row { class, frames, percent: with_interval(confusion.count(at, at), frames) })
        .collect();
    let header = ["class", "test frames", "recall (%)", "95% interval from (%)", "95% interval to (%)"];
    let cells = |row: &Row| {
        [row.class.to_owned(), row.frames.to_string()]
            .into_iter()
            .chain(row.percent.map(|x| format!("{x:.2}")))
            .collect()
    };
    let csv = csv([header.map(String::from).to_vec()].into_iter().chain(rows.iter().map(cells)));
    let (classes, mut label) = (rows.len(), "Recall (%)".to_owned());
    if classes > MOST_SHOWN {
        rows.sort_by(|a, b| a.percent[0].total_cmp(&b.percent[0]));
        rows.truncate(MOST_SHOWN);
        label = format!("Recall (%), the {MOST_SHOWN} lowest of {classes} classes");
    }
    Figure { svg: draw(&rows, 100.0 / classes.max(1) as f64, &label), csv }
}

fn draw(rows: &[Row], chance: f64, label: &str) -> String {
    let names: Vec<String> = rows.iter().map(|row| format!("{} (n = {})", row.class, row.frames)).collect();
    let (left, mut svg) = (widest(&names) + 36.0, Svg::default());
    let mut legend = Legend::new(left, WIDTH);
    legend.chance(&mut svg, chance);
    legend.error_bar(&mut svg, "95% Wilson interval");
    let (top, height) = (legend.extent[0] + 14.0, (ROW_HEIGHT * rows.len() as f64).max(100.0));
    let (bottom, place) = (top + height, |percent: f64| left + 8.0 + (WIDTH - 16.0) * percent / 100.0);
    for tick in [0.0, 20.0, 40.0, 60.0, 80.0, 100.0] {
        svg.line(&[[place(tick), top], [place(tick), bottom]], GRID, "");
        svg.line(&[[place(tick), bottom], [place(tick), bottom + 4.0]], INK, "");
        svg.text([place(tick), bottom + 14.0], Anchor::Middle, &tick.to_string());
    }
    svg.chance_line([top, bottom].map(|y| [place(chance), y]));
    for (at, (row, name)) in rows.iter().zip(&names).enumerate() {
        let (y, [x, low, high]) = (top + height * (at as f64 + 0.5) / rows.len() as f64, row.percent.map(place));
        svg.text([left - 6.0, y], Anchor::End, name);
        svg.error_bar([[low, y], [high, y]], COLOURS[0]);
        svg.element(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{}"/>"#, COLOURS[0]));
    }
    svg.rectangle([left, top], [WIDTH, height], "none", INK);
    svg.turned_text([14.0, top + height / 2.0], Anchor::Middle, 90.0, "True class");
    svg.text([left + WIDTH / 2.0, bottom + 34.0], Anchor::Middle, label);
    svg.finish([(left + WIDTH).max(legend.extent[1]) + 18.0, bottom + 48.0], "Recall by class")
}
