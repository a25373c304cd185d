//! The few SVG elements that the figures use. Lengths are CSS pixels.

use base64::prelude::{BASE64_STANDARD, Engine};

pub const FONT_SIZE: f64 = 12.0;
pub const INK: &str = "#222";
pub const GRID: &str = "#e6e6e6";

#[derive(Default)]
pub struct Svg(String);

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// A generous estimate, since the viewer picks the font.
pub fn text_width(text: &str) -> f64 {
    shorten(text).chars().map(|c| if c > '\u{2e7f}' { 1.0 } else { 0.56 }).sum::<f64>() * FONT_SIZE
}

pub fn widest<'a>(texts: impl IntoIterator<Item = &'a String>) -> f64 {
    texts.into_iter().map(|text| text_width(text)).fold(0.0, f64::max)
}

fn shorten(text: &str) -> String {
    const LONGEST: usize = 72;
    if text.chars().nth(LONGEST).is_some() {
        text.chars().take(LONGEST - 1).chain(['…']).collect()
    } else {
        text.into()
    }
}

fn escape(text: &str) -> String {
    let printable = shorten(text).replace(|c: char| c.is_control() || ('\u{fffe}'..='\u{ffff}').contains(&c), " ");
    printable.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Svg {
    pub fn element(&mut self, element: String) {
        self.0 += &element;
        self.0.push('\n');
    }

    /// `y` is the middle of the letters.
    pub fn text(&mut self, [x, y]: [f64; 2], anchor: Anchor, text: &str) {
        self.styled_text([x, y], anchor, text, "");
    }

    /// Text turned anticlockwise about its anchor.
    pub fn turned_text(&mut self, [x, y]: [f64; 2], anchor: Anchor, degrees: f64, text: &str) {
        self.styled_text([x, y], anchor, text, &format!(r#" transform="rotate(-{degrees} {x:.1} {y:.1})""#));
    }

    pub fn styled_text(&mut self, [x, y]: [f64; 2], anchor: Anchor, text: &str, attributes: &str) {
        let anchor = ["start", "middle", "end"][anchor as usize];
        let (baseline, text) = (y + 0.35 * FONT_SIZE, escape(text));
        self.element(format!(r#"<text x="{x:.1}" y="{baseline:.1}" text-anchor="{anchor}"{attributes}>{text}</text>"#));
    }

    pub fn line(&mut self, points: &[[f64; 2]], colour: &str, attributes: &str) {
        let points: Vec<String> = points.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
        self.element(format!(r#"<polyline points="{}" fill="none" stroke="{colour}"{attributes}/>"#, points.join(" ")));
    }

    /// The dashed line of what guessing scores.
    pub fn chance_line(&mut self, ends: [[f64; 2]; 2]) {
        self.line(&ends, "#666", r#" stroke-dasharray="4 3""#);
    }

    /// A bar with a cap at each end, along either axis.
    pub fn error_bar(&mut self, [from, to]: [[f64; 2]; 2], colour: &str) {
        let [across, down] = if from[0] == to[0] { [3.0, 0.0] } else { [0.0, 3.0] };
        let cap = |[x, y]: [f64; 2]| [[x - across, y - down], [x + across, y + down]];
        self.line(&[cap(from), [from, to], cap(to)].concat(), colour, "");
    }

    /// Stretches a picture over a framed rectangle. `rgb` holds rows of `columns` pixels.
    pub fn picture(
        &mut self,
        [x, y]: [f64; 2],
        [width, height]: [f64; 2],
        (rgb, columns): (&[u8], usize),
        frame: &str,
    ) {
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, columns as u32, (rgb.len() / 3 / columns) as u32);
        encoder.set_color(png::ColorType::Rgb);
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(rgb));
        written.expect("the pixels fill the image");
        self.element(format!(
            "<image x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" preserveAspectRatio=\"none\" \
             image-rendering=\"optimizeSpeed\" href=\"data:image/png;base64,{}\"/>",
            BASE64_STANDARD.encode(png)
        ));
        self.rectangle([x, y], [width, height], "none", frame);
    }

    pub fn rectangle(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], fill: &str, stroke: &str) {
        self.element(format!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}" stroke="{stroke}"/>"#
        ));
    }

    pub fn finish(self, [width, height]: [f64; 2], title: &str) -> String {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
             viewBox=\"0 0 {width:.0} {height:.0}\" role=\"img\" font-family=\"Helvetica, Arial, sans-serif\" \
             font-size=\"{FONT_SIZE}\" fill=\"{INK}\">\n<title>{}</title>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}</svg>\n",
            escape(title),
            self.0
        )
    }
}
