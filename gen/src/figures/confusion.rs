//! The confusion matrix.

use super::svg::{Anchor, INK, Svg, text_width, widest};
use super::{Figure, csv};
use std::collections::BTreeMap;

/// With more classes, the picture has colour only, and the CSV lists the pairs that occur.
const MOST_NAMED: usize = 40;
/// With more classes, a cell of the picture stands for several.
const MOST_CELLS: usize = 300;
const UNNAMED_SIDE: f64 = 450.0;

/// The number of frames with each pair of true and predicted class.
pub struct Confusion<'a> {
    pub(super) classes: &'a [String],
    counts: BTreeMap<(usize, usize), usize>,
    /// The frames of each true class.
    pub(super) totals: Vec<usize>,
}

/// How strongly a share of a row is coloured. The square root keeps a few errors visible.
fn depth(share: f64) -> f64 {
    if share > 0.0 { 0.05 + 0.95 * share.sqrt() } else { 0.0 }
}

fn colour(share: f64) -> [u8; 3] {
    [8.0, 81.0, 156.0].map(|full: f64| (255.0 + depth(share) * (full - 255.0)) as u8)
}

impl<'a> Confusion<'a> {
    pub fn new(classes: &'a [String], labels: &[u32], predictions: &[u32]) -> Self {
        let (mut counts, mut totals) = (BTreeMap::new(), vec![0; classes.len()]);
        for (&label, &prediction) in labels.iter().zip(predictions) {
            *counts.entry((label as usize, prediction as usize)).or_default() += 1;
            totals[label as usize] += 1;
        }
        Self { classes, counts, totals }
    }

    pub(super) fn count(&self, row: usize, column: usize) -> usize {
        self.counts.get(&(row, column)).copied().unwrap_or(0)
    }

    fn share(&self, row: usize, column: usize) -> f64 {
        self.count(row, column) as f64 / self.totals[row] as f64
    }

    /// In frames.
    pub fn counts(&self) -> Figure {
        let cell = |row, column| self.count(row, column).to_string();
        Figure { svg: self.draw("Confusion matrix, in frames", cell), csv: self.table("count", cell) }
    }

    /// In percent of each true class. A class with no frames has empty cells.
    pub fn normalised(&self) -> Figure {
        let percent = |row: usize, column: usize, decimals: usize| match self.totals[row] {
            0 => String::new(),
            _ => format!("{:.decimals$}", 100.0 * self.share(row, column)),
        };
        let svg = self.draw("Confusion matrix, in percent of the true class", |row, column| percent(row, column, 1));
        Figure { svg, csv: self.table("share of true class (%)", |row, column| percent(row, column, 3)) }
    }

    fn draw(&self, title: &str, text: impl Fn(usize, usize) -> String) -> String {
        let (named, mut svg) = (self.classes.len() <= MOST_NAMED, Svg::default());
        let left = 36.0 + if named { widest(self.classes) } else { text_width(&self.classes.len().to_string()) };
        let top = 14.0;
        let (side, names_height) =
            if named { self.draw_cells(&mut svg, [left, top], text) } else { self.draw_blocks(&mut svg, [left, top]) };
        let (bottom, suffix) = (top + side + 31.0 + names_height, if named { "" } else { " (output number)" });
        svg.turned_text([14.0, top + side / 2.0], Anchor::Middle, 90.0, &format!("True class{suffix}"));
        svg.text([left + side / 2.0, bottom], Anchor::Middle, &format!("Predicted class{suffix}"));
        draw_key(&mut svg, [left + side + 14.0, top], side);
        svg.finish([left + side + 82.0, bottom + 14.0], title)
    }

    /// Returns the side of the matrix, and the further height that turned names take below it.
    fn draw_cells(&self, svg: &mut Svg, [left, top]: [f64; 2], text: impl Fn(usize, usize) -> String) -> (f64, f64) {
        let texts: Vec<String> = self.counts.keys().map(|&(row, column)| text(row, column)).collect();
        let cell = (widest(&texts) + 4.0).max(220.0 / self.classes.len() as f64).max(24.0);
        let (side, longest) = (cell * self.classes.len() as f64, widest(self.classes));
        let (turned, centre) = (longest > cell, |class: usize| (class as f64 + 0.5) * cell);
        for (&(row, column), text) in self.counts.keys().zip(&texts) {
            let (share, corner) = (self.share(row, column), [left + column as f64 * cell, top + row as f64 * cell]);
            let [red, green, blue] = colour(share);
            svg.rectangle(corner, [cell; 2], &format!("#{red:02x}{green:02x}{blue:02x}"), "none");
            let fill = if depth(share) > 0.6 { r##" fill="#fff""## } else { "" };
            svg.styled_text([left + centre(column), top + centre(row)], Anchor::Middle, text, fill);
        }
        svg.rectangle([left, top], [side; 2], "none", INK);
        for (class, name) in self.classes.iter().enumerate() {
            svg.text([left - 6.0, top + centre(class)], Anchor::End, name);
            let at = [left + centre(class), top + side + 11.0];
            if turned { svg.turned_text(at, Anchor::End, 45.0, name) } else { svg.text(at, Anchor::Middle, name) }
        }
        (side, if turned { 0.68 * longest } else { 0.0 })
    }

    /// The same for many classes, as a picture of bounded size.
    fn draw_blocks(&self, svg: &mut Svg, [left, top]: [f64; 2]) -> (f64, f64) {
        let (classes, block) = (self.classes.len(), self.classes.len().div_ceil(MOST_CELLS));
        let totals: Vec<usize> = self.totals.chunks(block).map(|totals| totals.iter().sum()).collect();
        let mut shares = vec![0.0; totals.len() * totals.len()];
        for (&(row, column), &count) in &self.counts {
            shares[row / block * totals.len() + column / block] += count as f64 / totals[row / block] as f64;
        }
        let rgb: Vec<u8> = shares.into_iter().flat_map(colour).collect();
        svg.picture([left, top], [UNNAMED_SIDE; 2], (&rgb, totals.len()), INK);
        for class in [0, classes / 2, classes - 1] {
            let at = UNNAMED_SIDE * (class as f64 + 0.5) / (block * totals.len()) as f64;
            svg.text([left - 6.0, top + at], Anchor::End, &class.to_string());
            svg.text([left + at, top + UNNAMED_SIDE + 11.0], Anchor::Middle, &class.to_string());
        }
        (UNNAMED_SIDE, 0.0)
    }

    fn table(&self, heading: &str, cell: impl Fn(usize, usize) -> String) -> String {
        let classes = self.classes;
        if classes.len() > MOST_NAMED {
            let pair = |&(row, column): &(usize, usize)| {
                vec![classes[row].clone(), classes[column].clone(), cell(row, column)]
            };
            let header = ["true", "predicted", heading].map(String::from).to_vec();
            return csv([header].into_iter().chain(self.counts.keys().map(pair)));
        }
        let rows = classes.iter().enumerate().map(|(row, name)| {
            [name.clone()].into_iter().chain((0..classes.len()).map(|column| cell(row, column))).collect()
        });
        csv([[&["true \\ predicted".to_owned()], classes].concat()].into_iter().chain(rows))
    }
}

/// The colour bar.
fn draw_key(svg: &mut Svg, [left, top]: [f64; 2], height: f64) {
    let rgb: Vec<u8> = (0..=100).rev().flat_map(|percent| colour(f64::from(percent) / 100.0)).collect();
    svg.picture([left, top], [10.0, height], (&rgb, 1), INK);
    for percent in [0.0, 25.0, 50.0, 75.0, 100.0] {
        svg.text([left + 15.0, top + height * (1.0 - percent / 100.0)], Anchor::Start, &percent.to_string());
    }
    svg.turned_text([left + 50.0, top + height / 2.0], Anchor::Middle, 90.0, "Share of the true class (%)");
}
