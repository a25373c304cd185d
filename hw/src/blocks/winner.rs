//! The index of a frame's largest element; the first of them in a tie.

use super::{Flow, Stream};
use crate::circuit::Range;

pub fn output(input: Stream) -> Stream {
    Stream { pixels: 1, channels: 1, lanes: 1, range: Range::below(input.beats().max(2)) }
}

/// Takes one element in every cycle.
pub fn describe<'b>(stream: Stream, input: &Flow<'b>) -> Flow<'b> {
    let (b, score) = (input.valid.builder(), input.data[0]);
    b.stage("Keeps the best element so far and its index, which is the output after the frame's last.");
    let valid = b.register("valid", Range::BIT, Some(0));
    let ready = b.wire(Range::BIT);
    let free = !*valid | ready;
    let take = input.accept(free);
    let index = b.counter("index", stream.beats(), take);
    let best = b.register("best", stream.range, None);
    let leads = take & (index.value.equals(0) | best.less(score));
    best.set_if(leads, score);
    valid.set_if(free, input.valid & index.last);
    Flow { data: vec![index.value.register_if("winner", leads)], valid: *valid, ready }
}
