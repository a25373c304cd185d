//! The share of each class's frames that are named correctly.

use super::{Confusion, Figure, Intervals, csv};

/// With more classes, the picture has the worst ones. The CSV has all.
const MOST_SHOWN: usize = 40;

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
    let chart = Intervals {
        title: "Recall by class",
        labels: [&label, "True class"],
        bars: "95% Wilson interval",
        chance: 100.0 / classes.max(1) as f64,
        rows: rows.iter().map(|row| (format!("{} (n = {})", row.class, row.frames), row.percent)).collect(),
    };
    Figure { svg: chart.svg(), csv }
}
