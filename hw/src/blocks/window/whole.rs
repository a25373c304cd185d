//! A window that is read all at once, from beats of one or more whole pixels.

use super::{Axis, Emission, Repeat, Scan, Tap, port_price};
use crate::blocks::rule::{Invalid, at_most, divides};
use crate::blocks::sizes::{divisors, gcd};
use crate::blocks::{Prices, Stream};

/// Each has its own copy of the line buffer.
const MOST_PORTS: usize = 128;

/// A kernel's two axes. A frame of one column is taken as one row, so that a beat can hold several of its pixels.
#[derive(Clone, Copy)]
pub struct Kernel {
    rows: Axis,
    columns: Axis,
}

impl Kernel {
    pub fn new(rows: Axis, columns: Axis) -> Self {
        if columns == Axis::POINT && !rows.continuous {
            Self { rows: columns, columns: rows }
        } else {
            Self { rows, columns }
        }
    }

    /// The pixels in an output beat, for so many in an input beat.
    pub fn outputs(self, pixels: usize) -> usize {
        pixels / gcd(pixels, self.columns.stride)
    }

    pub fn check(self, pixels: usize) -> Result<(), Invalid> {
        divides(("the pixels in a beat", pixels), ("those in a row", self.columns.input))?;
        divides(("the pixels in an output beat", self.outputs(pixels)), ("those in its row", self.columns.outputs))?;
        at_most("the window's beats", self.ports(pixels), MOST_PORTS)
    }

    /// At least as many as the window has.
    pub fn ports(self, pixels: usize) -> usize {
        let Axis { taps, stride, .. } = self.columns;
        let span = self.columns.span() + (self.outputs(pixels) - 1) * stride;
        self.rows.taps * (taps * self.outputs(pixels)).min((span + 2 * (pixels - 1)) / pixels)
    }

    /// The beats of a frame, in the input or the output, whichever has more.
    pub fn beats(self, pixels: usize) -> usize {
        let Self { rows, columns } = self;
        (rows.input * columns.input / pixels).max(rows.outputs * columns.outputs / self.outputs(pixels))
    }

    /// The fewest pixels in a beat that pass a frame in so many cycles.
    pub fn fewest_pixels(self, cycles: usize) -> Option<usize> {
        divisors(self.columns.input).find(|&pixels| self.beats(pixels) <= cycles && self.check(pixels).is_ok())
    }

    /// Whether each pixel is its own window.
    pub fn is_pointwise(self) -> bool {
        [self.rows, self.columns].iter().all(|it| (it.taps, it.stride, it.padding, it.outputs) == (1, 1, 0, it.input))
    }

    pub fn meets_padding(self) -> bool {
        let is_padded = |it: &Axis| it.padding > 0 || (it.outputs - 1) * it.stride + it.span() > it.input;
        [self.rows, self.columns].iter().any(is_padded)
    }

    /// The price of the line buffer, where a beat of `input` is stored as so many words.
    pub fn price(self, prices: Prices, input: Stream, words: usize) -> f64 {
        let pixels = input.pixels_per_beat();
        let beats = ((self.rows.span() - 1) * self.columns.input + self.columns.span()) / pixels + 8;
        let bits = input.lanes * (input.range.bits() as usize).div_ceil(words);
        let ports = if self.is_pointwise() { 0 } else { self.ports(pixels) };
        ports as f64 * port_price(prices, beats * words + 8, bits, 1)
    }

    pub fn window(self, pixels: usize) -> WholeWindow {
        let (Self { rows, columns }, outputs) = (self, self.outputs(pixels));
        let (padding, mut taps) = (columns.padding.div_ceil(pixels), Vec::new());
        let mut place = |output: usize, tap: usize| {
            let across = output * columns.stride + tap % columns.taps * columns.dilation;
            let across = across + padding * pixels - columns.padding;
            let tap = Tap { row: tap / columns.taps * rows.dilation, column: across / pixels, word: 0 };
            let port = taps.iter().position(|&known| known == tap).unwrap_or_else(|| {
                taps.push(tap);
                taps.len() - 1
            });
            port * pixels + across % pixels
        };
        let count = rows.taps * columns.taps;
        let places = (0..outputs).map(|output| (0..count).map(|tap| place(output, tap)).collect()).collect();
        let columns = Axis {
            input: columns.input / pixels,
            outputs: columns.outputs / outputs,
            taps: taps.iter().map(|tap| tap.column + 1).fold(1, usize::max),
            stride: outputs * columns.stride / pixels,
            dilation: 1,
            padding,
            continuous: false,
        };
        WholeWindow { rows, columns, taps, places }
    }
}

/// The beats that one output beat depends on.
pub struct WholeWindow {
    rows: Axis,
    /// In beats.
    columns: Axis,
    /// By port.
    taps: Vec<Tap>,
    /// By pixel of the output beat and tap of the kernel: the pixel under it, counting through the ports.
    pub places: Vec<Vec<usize>>,
}

impl WholeWindow {
    /// Each beat is stored as so many words, which are read in turn. `buffer` is in words.
    pub fn scan(&self, words: usize, fill: i64, buffer: usize) -> Scan {
        Scan {
            rows: self.rows,
            columns: self.columns,
            words_per_pixel: words,
            program: vec![self.taps.clone()],
            repeat: Repeat::BY_WORD,
            folds: 1,
            reads: words,
            period: words,
            emission: Emission::every(1),
            fill,
            buffer,
            watched: true,
        }
    }
}
