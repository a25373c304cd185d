//! A row of blocks under construction, and the gearboxes between them.

use hw::blocks::sizes::{divisors, gcd};
use hw::blocks::{Block, Fifo, Gearbox, Stream};

pub struct Chain {
    pub blocks: Vec<Block>,
    /// What comes out of the last block.
    pub stream: Stream,
    /// The cycles that a frame may take.
    cycles: usize,
    /// Whether the last gearbox widened the stream.
    widened: bool,
}

impl Chain {
    pub fn new(stream: Stream, cycles: usize) -> Self {
        Self { blocks: Vec::new(), stream, cycles, widened: false }
    }

    pub fn push(&mut self, block: Block) {
        self.stream = block.output(&[self.stream]);
        self.blocks.push(block);
    }

    /// Says that the stream comes from these blocks.
    pub fn follow(&mut self, blocks: &[Block]) {
        self.widened = matches!(blocks.last(), Some(Block::Gearbox(_)));
    }

    /// Whether a frame passes in time on so many lanes.
    fn keeps_up(&self, lanes: usize) -> bool {
        Stream { lanes, ..self.stream }.beats() <= self.cycles
    }

    pub fn set_lanes(&mut self, lanes: usize) {
        let Stream { lanes: from, channels, .. } = self.stream;
        let (narrow, wide) = (from.min(lanes), from.max(lanes));
        if !wide.is_multiple_of(narrow) && wide < channels {
            let common = gcd(narrow, wide);
            let between = if self.keeps_up(common) { common } else { (wide / common * narrow).min(channels) };
            self.gearbox(between);
        } else if wide > channels
            && !(wide.is_multiple_of(narrow) && (narrow >= channels || channels.is_multiple_of(narrow)))
        {
            self.gearbox(if narrow < channels { channels } else { wide / gcd(narrow, wide) * narrow });
        }
        if from != lanes {
            self.gearbox(lanes);
        }
    }

    fn gearbox(&mut self, lanes: usize) {
        let widens = lanes > self.stream.lanes;
        if !widens {
            self.before_slow_block(true);
        }
        self.widened = widens;
        self.push(Gearbox { lanes }.into());
    }

    /// Prepares for a block that takes several cycles over a beat. A gearbox that gathers those beats would have to
    /// wait for it, if it `holds` the beat meanwhile, or if a pixel's short last beat is gathered sooner. A FIFO parts them.
    pub fn before_slow_block(&mut self, holds: bool) {
        if self.widened && (holds || self.stream.has_spare_lanes()) {
            self.push(Fifo { depth: 0 }.into());
        }
    }

    /// The fewest lanes that keep up, with part of a pixel in a beat or with a part of a `row` of pixels.
    pub fn port_lanes(&self, row: usize) -> Option<usize> {
        let pixels = || divisors(row).map(|pixels| pixels * self.stream.channels).find(|&lanes| self.keeps_up(lanes));
        self.fewest_lanes(self.stream.channels).or_else(pixels)
    }

    /// The fewest lanes that divide `count` and keep up.
    pub fn fewest_lanes(&self, count: usize) -> Option<usize> {
        divisors(count).find(|&lanes| self.keeps_up(lanes))
    }
}
