//! Named percentages, each with its interval, in rows.

use super::legend::Legend;
use super::plot::COLOURS;
use super::svg::{Anchor, GRID, INK, Svg, text_width, widest};

const WIDTH: f64 = 300.0;
const ROW_HEIGHT: f64 = 20.0;

pub struct Intervals<'a> {
    pub title: &'a str,
    /// Of the percentages, and of the rows.
    pub labels: [&'a str; 2],
    /// What the intervals are, for the legend.
    pub bars: &'a str,
    /// What guessing scores.
    pub chance: f64,
    /// A name, with the percentage and the ends of its interval.
    pub rows: Vec<(String, [f64; 3])>,
}

impl Intervals<'_> {
    pub fn svg(&self) -> String {
        let (left, mut svg) = (widest(self.rows.iter().map(|(name, _)| name)) + 36.0, Svg::default());
        let mut legend = Legend::new(left, WIDTH);
        legend.chance(&mut svg, self.chance);
        if self.rows.iter().any(|(_, [_, low, high])| low < high) {
            legend.error_bar(&mut svg, self.bars);
        }
        let (top, height) = (legend.extent[0] + 14.0, (ROW_HEIGHT * self.rows.len() as f64).max(100.0));
        let (bottom, right) = (top + height, left + WIDTH + 6.0 + text_width("100.0"));
        let place = |percent: f64| left + 8.0 + (WIDTH - 16.0) * percent.clamp(0.0, 100.0) / 100.0;
        for tick in [0.0, 20.0, 40.0, 60.0, 80.0, 100.0] {
            svg.line(&[[place(tick), top], [place(tick), bottom]], GRID, "");
            svg.line(&[[place(tick), bottom], [place(tick), bottom + 4.0]], INK, "");
            svg.text([place(tick), bottom + 14.0], Anchor::Middle, &tick.to_string());
        }
        svg.chance_line([top, bottom].map(|y| [place(self.chance), y]));
        for (at, (name, percent)) in self.rows.iter().enumerate() {
            let (y, [x, low, high]) = (top + height * (at as f64 + 0.5) / self.rows.len() as f64, percent.map(place));
            svg.text([left - 6.0, y], Anchor::End, name);
            if low < high {
                svg.error_bar([[low, y], [high, y]], COLOURS[0]);
            }
            svg.element(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{}"/>"#, COLOURS[0]));
            svg.text([right, y], Anchor::End, &format!("{:.1}", percent[0]));
        }
        svg.rectangle([left, top], [WIDTH, height], "none", INK);
        svg.turned_text([14.0, top + height / 2.0], Anchor::Middle, 90.0, self.labels[1]);
        svg.text([left + WIDTH / 2.0, bottom + 34.0], Anchor::Middle, self.labels[0]);
        svg.finish([right.max(legend.extent[1]) + 18.0, bottom + 48.0], self.title)
    }
}
