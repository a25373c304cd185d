//! The side of a line buffer that takes a stream and writes its beats in turn.

use super::Flow;
use crate::circuit::{Builder, Net, Range, Register};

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
        Self::keeping(input, pointer, |beat| beat)
    }

    /// Writes only some beats: `kept` turns the flag of each beat into that of those.
    pub fn keeping(input: &Flow<'b>, pointer: Range, kept: impl FnOnce(Net<'b>) -> Net<'b>) -> Self {
        let b = input.valid.builder();
        b.stage("Counts the words that are written into the ring.");
        let has_space = b.register("has_space", Range::BIT, Some(0));
        let write = kept(input.accept(*has_space)).extra_flag("write").named("write");
        let written = b.register("written", pointer, Some(0));
        written.set_if(write, *written + 1);
        let data = b.each("lane", &input.data, |lane| lane.extra_register("input"));
        Self { has_space, write, written: *written, data }
    }

    /// The beats that may be taken before `has_space` shows them, if it is set straight from `written`.
    pub fn late_words(b: &Builder) -> usize {
        2 + usize::from(b.pipeline().extra_registers)
    }

    /// Sets `has_space` so that no word is overwritten from the count `first` on, which wraps as `written` does.
    pub fn keep_from(&self, first: Net<'b>, depth: usize) {
        let held = (self.written - first).within(self.written.range());
        self.has_space.set(held.less((depth + 1 - Self::late_words(first.builder())) as i64));
    }

    /// The word at `address`, from a copy of the ring. `depth` is a power of two.
    pub fn read(&self, depth: usize, address: Net<'b>) -> Vec<Net<'b>> {
        let write = (self.written.low_bits(depth.ilog2()), self.write);
        address.builder().pipelined_ram("lines", depth, &self.data, write, address)
    }
}
