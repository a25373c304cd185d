//! Lines and points on x-y axes.

use super::axis::Scale;
use super::legend::Legend;
use super::svg::{Anchor, GRID, INK, Svg, widest};
use super::{Axis, Figure, csv};

/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
pub(super) const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
/// Markers and dashes keep the series apart in grey print.
const MARKERS: [&str; 4] =
    ["m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "m-3-3h6v6h-6z", "m0-4l4 7h-8z", "m0-4l4 4l-4 4l-4-4z"];
const DASHES: [&str; 4] = ["none", "6 3", "2 2", "8 3 2 3"];
const PANEL: [f64; 2] = [360.0, 220.0];
/// A longer series is drawn thinned; its CSV keeps every point.
const MOST_DRAWN: usize = 4000;

#[derive(Clone, Debug, Default)]
pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

#[derive(Clone, Debug)]
pub struct Series {
    /// Shown in the legend, unless it is empty.
    pub name: String,
    pub style: Style,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Line,
    Markers,
    LineAndMarkers,
    /// For many measured points.
    Dots,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    /// Drawn as a bar either side of `y`. The y axis says what it is.
    pub spread: Option<f64>,
}

impl Series {
    pub fn new(name: impl Into<String>, style: Style, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = points.into_iter().map(|(x, y)| Point { x, y, spread: None }).collect();
        Self { name: name.into(), style, points }
    }
}

/// Named curves over epochs 1, 2, 3 and so on.
pub fn by_epoch(y: Axis, curves: &[(&str, Vec<f64>)]) -> Figure {
    let series = curves.iter().map(|(name, values)| {
        let style = if values.len() < 8 { Style::LineAndMarkers } else { Style::Line };
        Series::new(*name, style, (1..).map(f64::from).zip(values.iter().copied()))
    });
    Plot { x: Axis::linear("Epoch"), y, series: series.collect() }.figure()
}

/// Draws `top` above a shorter `bottom` with the same x axis, such as a fit above its residual.
pub fn stack(top: &Plot, bottom: &Plot) -> String {
    draw(&[(top, PANEL[1]), (bottom, 0.4 * PANEL[1])])
}

impl Plot {
    pub fn figure(&self) -> Figure {
        let has_spread = self.bars().is_some();
        let row = |cells: [String; 4]| cells.into_iter().take(3 + usize::from(has_spread)).collect();
        let header = ["series", &self.x.label, &self.y.label, self.y.bars.as_deref().unwrap_or("standard deviation")]
            .map(String::from);
        let points = self.series.iter().flat_map(|series| {
            series.points.iter().map(|&Point { x, y, spread }| {
                let spread = spread.map(|spread| (spread as f32).to_string()).unwrap_or_default();
                [series.name.clone(), self.x.cell(x), self.y.cell(y), spread]
            })
        });
        Figure { svg: draw(&[(self, PANEL[1])]), csv: csv([header].into_iter().chain(points).map(row)) }
    }

    /// What the error bars are, if there are any.
    fn bars(&self) -> Option<&str> {
        let definition = self.y.bars.as_deref().unwrap_or("± one standard deviation");
        self.points().any(|point| point.spread.is_some()).then_some(definition)
    }

    fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flat_map(|series| &series.points)
    }

    fn draw_series(&self, svg: &mut Svg, place: impl Fn(f64, f64) -> [f64; 2]) {
        for (index, series) in self.series.iter().enumerate() {
            // On named positions, series stand side by side.
            let spacing = if self.x.names.is_empty() { 0.0 } else { 0.4 / self.series.len() as f64 };
            let shift = spacing * (index as f64 - (self.series.len() - 1) as f64 / 2.0);
            let thinned = series.points.iter().step_by(series.points.len().div_ceil(MOST_DRAWN).max(1));
            let mut places = Vec::new();
            for &Point { x, y, spread } in thinned.filter(|point| self.x.shows(point.x) && self.y.shows(point.y)) {
                places.push(place(x + shift, y));
                if let Some(spread) = spread {
                    let ends = [y - spread, y + spread].map(|y| place(x + shift, y));
                    svg.error_bar(ends, COLOURS[index % COLOURS.len()]);
                }
            }
            self.mark(svg, index, &places, &places);
        }
    }

    fn mark(&self, svg: &mut Svg, index: usize, line: &[[f64; 2]], markers: &[[f64; 2]]) {
        let (style, colour) = (self.series[index].style, COLOURS[index % COLOURS.len()]);
        if matches!(style, Style::Line | Style::LineAndMarkers) {
            let lines_before = self.series[..index].iter().filter(|series| series.style == Style::Line).count();
            let dashes = if style == Style::Line { DASHES[lines_before % DASHES.len()] } else { "none" };
            svg.line(
                line,
                colour,
                &format!(r#" stroke-width="1.6" stroke-linejoin="round" stroke-dasharray="{dashes}""#),
            );
        }
        let (marker, paint) = match style {
            Style::Line => return,
            Style::Dots => {
                ("h.1", format!(r#"stroke="{colour}" stroke-width="2.2" stroke-linecap="round" opacity=".55""#))
            }
            _ => (MARKERS[index % MARKERS.len()], format!(r#"fill="{colour}""#)),
        };
        let path: String = markers.iter().map(|[x, y]| format!("M{x:.1} {y:.1}{marker}")).collect();
        svg.element(format!(r#"<path d="{path}" {paint}/>"#));
    }

    /// Draws the legend in rows from the top of the picture, and returns its height and right edge.
    fn draw_legend(&self, svg: &mut Svg, left: f64) -> [f64; 2] {
        let mut legend = Legend::new(left, PANEL[0]);
        for (index, series) in self.series.iter().enumerate().filter(|(_, series)| !series.name.is_empty()) {
            let [from, to] = legend.entry(svg, &series.name);
            self.mark(svg, index, &[from, to], &[[(from[0] + to[0]) / 2.0, from[1]]]);
        }
        self.y.chance.into_iter().for_each(|chance| legend.chance(svg, chance));
        self.bars().into_iter().for_each(|definition| legend.error_bar(svg, definition));
        legend.extent
    }
}

/// Draws panels of these heights one above another, with the first's x axis and legend.
fn draw(panels: &[(&Plot, f64)]) -> String {
    let first = panels[0].0;
    let x = first.x.fit(panels.iter().flat_map(|(plot, _)| plot.points()).map(|point| point.x), 8);
    let fit = |&(plot, height): &(&Plot, f64)| {
        let ends = |point: &Point| [-1.0, 1.0].map(|side| point.y + side * point.spread.unwrap_or(0.0));
        plot.y.fit(plot.points().flat_map(ends), (height / 30.0).max(5.0) as usize)
    };
    let ys: Vec<Scale> = panels.iter().map(fit).collect();
    let left = 36.0 + widest(ys.iter().flat_map(|y| &y.ticks).map(|(_, text)| text));
    let across = [left, left + PANEL[0]];
    let mut svg = Svg::default();
    let [mut bottom, legend_right] = first.draw_legend(&mut svg, left);
    for (&(plot, height), y) in panels.iter().zip(&ys) {
        let top = bottom + 14.0;
        bottom = top + height;
        for (tick, text) in &y.ticks {
            let at = y.place(*tick, [bottom, top]);
            svg.line(&across.map(|x| [x, at]), GRID, "");
            svg.line(&[[left - 4.0, at], [left, at]], INK, "");
            svg.text([left - 7.0, at], Anchor::End, text);
        }
        for at in x.ticks.iter().map(|(tick, _)| x.place(*tick, across)) {
            svg.line(&[[at, bottom], [at, bottom + 4.0]], INK, "");
        }
        svg.rectangle([left, top], [PANEL[0], height], "none", INK);
        svg.turned_text([14.0, top + height / 2.0], Anchor::Middle, 90.0, &plot.y.label);
        if let Some(chance) = plot.y.chance {
            svg.chance_line(across.map(|x| [x, y.place(chance, [bottom, top])]));
        }
        plot.draw_series(&mut svg, |at_x, at_y| [x.place(at_x, across), y.place(at_y, [bottom, top])]);
    }
    let longest = widest(x.ticks.iter().map(|(_, text)| text));
    let crowded = longest * x.ticks.len() as f64 > PANEL[0];
    for (tick, text) in &x.ticks {
        let at = [x.place(*tick, across), bottom + 14.0];
        if crowded { svg.turned_text(at, Anchor::End, 60.0, text) } else { svg.text(at, Anchor::Middle, text) }
    }
    bottom += 34.0 + if crowded { 0.87 * longest } else { 0.0 };
    svg.text([left + PANEL[0] / 2.0, bottom], Anchor::Middle, &first.x.label);
    svg.finish([across[1].max(legend_right) + 18.0, bottom + 14.0], &format!("{} by {}", first.y.label, first.x.label))
}
