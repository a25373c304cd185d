//! Frames side by side.

use super::axis::number;
use super::svg::{Anchor, Svg, widest};
use super::{Figure, csv};
use sw::graph::Shape;

const TILE_SIDE: f64 = 84.0;
const GAP: f64 = 6.0;
const LINE_HEIGHT: f64 = 16.0;
const MOST_CHANNELS: usize = 4;
/// The most pixels along a tile's side, and the most values in one figure.
const MOST_SIDE: usize = 2 * TILE_SIDE as usize;
const MOST_VALUES: usize = 250_000;

/// One frame. Three channels with no negative value show as colour; otherwise the first four stand side by side.
#[derive(Clone, Debug)]
pub struct Tile {
    /// Goes above the frame; it may be empty.
    pub caption: String,
    pub shape: Shape,
    pub values: Vec<f32>,
}

impl Tile {
    /// No more of the frame than a sheet can show, so that many tiles of large frames take little memory.
    pub fn reduced(&self) -> Self {
        self.within(MOST_VALUES)
    }

    /// The channels that are shown, as the means of square blocks of pixels if there are more than `most` values.
    fn within(&self, most: usize) -> Self {
        // A flat frame shows as one row.
        let from = if self.shape.pixels() == 1 { Shape::new(1, self.shape.channels, 1) } else { self.shape };
        let channels = from.channels.min(MOST_CHANNELS);
        let reduced = |block: usize| Shape::new(from.height.div_ceil(block), from.width.div_ceil(block), channels);
        let longest = from.height.max(from.width);
        let block = (longest.div_ceil(MOST_SIDE)..longest).find(|&block| reduced(block).elements() <= most);
        let (block, shape) = block.map_or((longest, reduced(longest)), |block| (block, reduced(block)));
        let mut sums = vec![(0.0, 0.0); shape.elements()];
        for (row, line) in self.values.chunks(from.width * from.channels).enumerate() {
            for (column, pixel) in line.chunks(from.channels).enumerate() {
                let sums = &mut sums[(row / block * shape.width + column / block) * channels..][..channels];
                sums.iter_mut().zip(pixel).for_each(|(sum, &value)| *sum = (sum.0 + f64::from(value), sum.1 + 1.0));
            }
        }
        let values = sums.into_iter().map(|(sum, count)| (sum / count) as f32).collect();
        Self { caption: self.caption.clone(), shape, values }
    }
}

/// Tiles in rows of `columns`, on one scale: grey, or blue to red about zero if a value is negative.
pub fn sheet(tiles: &[Tile], columns: usize) -> Figure {
    sheets(&[("", tiles)], columns)
}

/// Several sheets one above another, each with its heading and its own scale.
/// Large frames are reduced, in the picture and in the CSV alike.
pub fn sheets(sections: &[(&str, &[Tile])], columns: usize) -> Figure {
    let share = MOST_VALUES / sections.iter().map(|(_, tiles)| tiles.len()).sum::<usize>().max(1);
    let reduce = |tiles: &[Tile]| Vec::from_iter(tiles.iter().map(|tile| tile.within(share)));
    let sections = Vec::from_iter(sections.iter().map(|&(heading, tiles)| (heading, reduce(tiles))));
    let (mut svg, mut size) = (Svg::default(), [300.0, GAP]);
    let mut rows = vec![["section", "tile", "caption", "channel", "row"].map(String::from).to_vec()];
    let captions = widest(sections.iter().flat_map(|(_, tiles)| tiles).map(|tile| &tile.caption));
    for (heading, tiles) in &sections {
        draw(&mut svg, &mut size, (heading, tiles), columns.max(1), captions);
        for (index, Tile { caption, shape, values }) in tiles.iter().enumerate() {
            for channel in 0..shape.channels {
                for (row, line) in values.chunks(shape.width * shape.channels).enumerate() {
                    let place =
                        [heading.to_string(), index.to_string(), caption.clone(), channel.to_string(), row.to_string()];
                    rows.push(
                        place
                            .into_iter()
                            .chain(line[channel..].iter().step_by(shape.channels).map(f32::to_string))
                            .collect(),
                    );
                }
            }
        }
    }
    let widths = sections.iter().flat_map(|(_, tiles)| tiles).map(|tile| tile.shape.width);
    rows[0].extend((0..widths.max().unwrap_or(0)).map(|column| format!("column {column}")));
    Figure { svg: svg.finish(size, "Frames"), csv: csv(rows) }
}

/// Draws a section below `size`, which grows to hold it. Columns are as wide as `captions`, so that sections line up.
fn draw(svg: &mut Svg, size: &mut [f64; 2], (heading, tiles): (&str, &[Tile]), columns: usize, captions: f64) {
    let values = || tiles.iter().flat_map(|tile| tile.values.iter().copied());
    let (signed, peak) = (values().any(|value| value < 0.0), values().map(f32::abs).fold(f32::MIN_POSITIVE, f32::max));
    let pictures: Vec<Picture> = tiles.iter().map(|tile| Picture::new(tile, signed, peak)).collect();
    let extent = |axis: usize| pictures.iter().map(|picture| picture.extent[axis]).fold(0.0, f64::max);
    let (pitch, peak) = (extent(0).max(captions) + GAP, number(format!("{peak:.2e}").parse().unwrap_or_default()));
    let key = if signed { format!("blue −{peak}, white 0, red {peak}") } else { format!("black 0, white {peak}") };
    let right = (GAP + pitch * columns.min(tiles.len()) as f64).max(widest([&format!("{heading}    {key}")]) + 40.0);
    svg.styled_text([GAP, size[1] + 8.0], Anchor::Start, heading, r#" font-weight="bold""#);
    svg.styled_text([right - GAP, size[1] + 8.0], Anchor::End, &key, r##" fill="#666""##);
    *size = [size[0].max(right), size[1] + LINE_HEIGHT + 2.0];
    for (tiles, pictures) in tiles.chunks(columns).zip(pictures.chunks(columns)) {
        if tiles.iter().any(|tile| !tile.caption.is_empty()) {
            size[1] += LINE_HEIGHT;
        }
        for (column, (tile, Picture { extent: [width, height], rgb, columns })) in
            tiles.iter().zip(pictures).enumerate()
        {
            let (x, y) = (GAP + pitch * column as f64 + (pitch - GAP - width) / 2.0, size[1]);
            svg.text([x + width / 2.0, y - 9.0], Anchor::Middle, &tile.caption);
            svg.picture([x, y], [*width, *height], (rgb, *columns), "#999");
        }
        size[1] += extent(1) + GAP;
    }
    size[1] += GAP;
}

struct Picture {
    extent: [f64; 2],
    rgb: Vec<u8>,
    columns: usize,
}

impl Picture {
    fn new(tile: &Tile, signed: bool, peak: f32) -> Self {
        let shape = tile.shape;
        let in_colour = shape.channels == 3 && !signed;
        let planes = if in_colour { 1 } else { shape.channels };
        let mut rgb = Vec::new();
        for line in tile.values.chunks(shape.width * shape.channels) {
            for (plane, pixel) in (0..planes).flat_map(|plane| line.chunks(shape.channels).map(move |p| (plane, p))) {
                let level = pixel[plane] / peak;
                let shade = |full: [f32; 3]| full.map(|full| 1.0 + level.abs() * (full - 1.0));
                let colour = match (in_colour, signed) {
                    (true, _) => [0, 1, 2].map(|channel| pixel[channel] / peak),
                    (_, true) => shade(if level < 0.0 { [0.02, 0.25, 0.6] } else { [0.65, 0.03, 0.08] }),
                    _ => [level; 3],
                };
                rgb.extend(colour.map(|part| (255.0 * part).round() as u8));
            }
        }
        // Some viewers smooth any image, so small frames are enlarged here.
        let zoom = (2.0 * TILE_SIDE / shape.height.max(shape.width) as f64).ceil() as usize;
        let widen = |line: &[u8]| line.chunks(3).flat_map(|pixel| pixel.repeat(zoom)).collect::<Vec<u8>>();
        let rgb: Vec<u8> = rgb.chunks(3 * shape.width * planes).flat_map(|line| widen(line).repeat(zoom)).collect();
        let pixel = TILE_SIDE / shape.height.max(shape.width) as f64;
        let extent = [shape.width * planes, shape.height].map(|pixels| (pixel * pixels as f64).max(12.0));
        Self { extent, rgb, columns: zoom * shape.width * planes }
    }
}
