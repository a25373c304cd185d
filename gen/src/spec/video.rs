//! The timing of a video source that cannot wait.

use super::key::{Key, Mistake};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sw::graph::Shape;

/// A standard mode such as 640x480@60, or a source's own pixel clock and blanking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a mode such as 640x480@60, or `pixel_clock_mhz`, `horizontal_blanking` and `vertical_blanking`"
)]
pub enum VideoTiming {
    Mode(String),
    Own(Blanking),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Blanking {
    pub pixel_clock_mhz: f64,
    /// The pixel clocks from the end of a line to the start of the next.
    pub horizontal_blanking: usize,
    /// The lines from the end of a frame to the start of the next.
    pub vertical_blanking: usize,
}

/// The modes of VESA DMT and CTA-861: the pixel clock in MHz, and the pixels and the lines with their blanking.
const MODES: [(&str, f64, usize, usize); 14] = [
    ("640x480@60", 25.175, 800, 525),
    ("640x480@72", 31.5, 832, 520),
    ("640x480@75", 31.5, 840, 500),
    ("720x480@60", 27.0, 858, 525),
    ("720x576@50", 27.0, 864, 625),
    ("800x600@60", 40.0, 1056, 628),
    ("1024x768@60", 65.0, 1344, 806),
    ("1280x720@30", 74.25, 3300, 750),
    ("1280x720@50", 74.25, 1980, 750),
    ("1280x720@60", 74.25, 1650, 750),
    ("1280x1024@60", 108.0, 1688, 1066),
    ("1920x1080@30", 74.25, 2200, 1125),
    ("1920x1080@50", 148.5, 2640, 1125),
    ("1920x1080@60", 148.5, 2200, 1125),
];

const MOST_BLANKING: usize = 1 << 20;

/// A source's frames, counted in pixel clocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raster {
    pub width: usize,
    pub height: usize,
    /// With their blanking.
    pub line: usize,
    pub lines: usize,
    pub pixel_clock_mhz: f64,
}

impl VideoTiming {
    pub(super) fn check(&mut self, key: &Key) -> Result<(), Mistake> {
        match self {
            Self::Mode(name) => {
                *name = name.to_lowercase().replace(' ', "").trim_end_matches("hz").into();
                let known = MODES.map(|mode| mode.0);
                known.contains(&name.as_str()).then_some(()).ok_or_else(|| {
                    key.mistake(format!("`{name}` is none of the modes {}", known.join(", "))).help(
                        "for another source, give {pixel_clock_mhz: , horizontal_blanking: , vertical_blanking: }",
                    )
                })
            }
            Self::Own(own) => {
                key.field("pixel_clock_mhz").bounded(own.pixel_clock_mhz, 0.001..=2000.0)?;
                key.field("horizontal_blanking").bounded(own.horizontal_blanking, 0..=MOST_BLANKING)?;
                key.field("vertical_blanking").bounded(own.vertical_blanking, 0..=MOST_BLANKING).map(drop)
            }
        }
    }

    /// The frames of a source that sends images of this shape, if this one can.
    pub fn raster(&self, Shape { height, width, .. }: Shape) -> Option<Raster> {
        let (pixel_clock_mhz, line, lines) = match self {
            Self::Own(own) => (own.pixel_clock_mhz, width + own.horizontal_blanking, height + own.vertical_blanking),
            Self::Mode(name) => {
                let mode = MODES.iter().find(|mode| mode.0 == name && name.starts_with(&format!("{width}x{height}@")));
                mode.map(|&(_, mhz, line, lines)| (mhz, line, lines))?
            }
        };
        Some(Raster { width, height, line, lines, pixel_clock_mhz })
    }
}

impl Raster {
    pub fn frames_per_second(self) -> f64 {
        self.pixel_clock_mhz * 1e6 / (self.line * self.lines) as f64
    }

    /// The frame rate of a design that takes a line in a line's time, and so needs to buffer less than one.
    pub fn line_rate(self) -> f64 {
        self.pixel_clock_mhz * 1e6 / (self.line * self.height) as f64
    }

    /// The most pixels by which the source runs ahead of a design that takes them evenly, at `rate` frames a second.
    pub fn backlog(self, rate: f64) -> usize {
        let per_clock = rate * (self.width * self.height) as f64 / (self.pixel_clock_mhz * 1e6);
        let after =
            |lines: usize| (lines * self.width) as f64 - per_clock * ((lines - 1) * self.line + self.width) as f64;
        after(1).max(after(self.height)).ceil() as usize
    }

    pub fn in_cycles(self, clock_mhz: f64) -> hw::sim::Timing {
        let cycles = |pixels: usize| pixels as f64 * clock_mhz / self.pixel_clock_mhz;
        hw::sim::Timing {
            active_cycles: cycles(self.width),
            line_cycles: cycles(self.line),
            frame_cycles: cycles(self.line * self.lines),
        }
    }
}

#[test]
fn each_mode_has_the_rate_in_its_name() {
    for (name, ..) in MODES {
        let [width, height, rate] = Vec::from_iter(name.split(['x', '@']).map(|it| it.parse().unwrap()))[..] else {
            panic!("{name}")
        };
        let raster = VideoTiming::Mode(name.into()).raster(Shape::new(height, width, 1)).unwrap();
        assert!((raster.frames_per_second() / rate as f64 - 1.0).abs() < 0.012, "{name}");
    }
    let vga = VideoTiming::Mode("640x480@60".into()).raster(Shape::new(480, 640, 1)).unwrap();
    assert!((128..=129).contains(&vga.backlog(vga.line_rate())));
    assert_eq!(vga.backlog(vga.frames_per_second()), 26_449);
}
