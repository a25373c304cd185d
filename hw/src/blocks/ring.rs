//! The side of a line buffer that takes a stream and writes its beats in turn.

use super::Flow;
use crate::circuit::{Net, Range, Register};

pub struct RingWriter<'b> {
    /// The input's `ready`, for the block to set.
    pub has_space: Register<'b>,
    /// High while a word is written. With extra registers, that is the cycle after its beat.
    pub write: Net<'b>,
    /// Counts those words.
    pub written: Net<'b>,
    pub data: Vec<Net<'b>>,
}

impl<'b> RingWriter<'b> {
    /// The count wraps within `pointer`.
    pub fn new(input: &Flow<'b>, pointer: Range) -> Self {
        let b = input.valid.builder();
        b.stage("Counts the words that are written into the ring.");
        let has_space = b.register("has_space", Range::BIT, Some(0));
        let write = input.accept(*has_space).extra_flag("write").named("write");
        let written = b.register("written", pointer, Some(0));
        written.set_if(write, *written + 1);
        let data = b.each("lane", &input.data, |lane| lane.extra_register("input"));
        Self { has_space, write, written: *written, data }
    }

    /// The word at `address`, from a copy of the ring. `depth` is a power of two.
    pub fn read(&self, depth: usize, address: Net<'b>) -> Vec<Net<'b>> {
        let write = (self.written.low_bits(depth.ilog2()), self.write);
        address.builder().pipelined_ram("lines", depth, &self.data, write, address)
    }
}
