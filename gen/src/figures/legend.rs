//! A legend in rows at the top of a picture.

use super::axis::number;
use super::svg::{Anchor, INK, Svg, text_width};

const LINE_HEIGHT: f64 = 18.0;
const SAMPLE_WIDTH: f64 = 22.0;

pub struct Legend {
    left: f64,
    width: f64,
    next: [f64; 2],
    /// The middle of the last row, and the right edge.
    pub extent: [f64; 2],
}

impl Legend {
    pub fn new(left: f64, width: f64) -> Self {
        Self { left, width, next: [left, 0.75 * LINE_HEIGHT], extent: [0.0; 2] }
    }

    /// Writes an entry's text, and returns the ends of the place for its sample.
    pub fn entry(&mut self, svg: &mut Svg, text: &str) -> [[f64; 2]; 2] {
        let (width, [mut x, mut y]) = (SAMPLE_WIDTH + 6.0 + text_width(text), self.next);
        if x > self.left && x + width > self.left + self.width {
            (x, y) = (self.left, y + LINE_HEIGHT);
        }
        svg.text([x + SAMPLE_WIDTH + 6.0, y], Anchor::Start, text);
        (self.next, self.extent) = ([x + width + 12.0, y], [y, self.extent[1].max(x + width)]);
        [[x, y], [x + SAMPLE_WIDTH, y]]
    }

    pub fn chance(&mut self, svg: &mut Svg, percent: f64) {
        let rounded = format!("{percent:.2e}").parse().unwrap_or(percent);
        let ends = self.entry(svg, &format!("Chance, {}%", number(rounded)));
        svg.chance_line(ends);
    }

    pub fn error_bar(&mut self, svg: &mut Svg, definition: &str) {
        let ends = self.entry(svg, definition);
        svg.error_bar(ends, INK);
    }
}
