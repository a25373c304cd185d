//! The two ends of a design, where `tlast` is checked and made.

use crate::blocks::{Flow, Stream, skid_buffer};
use crate::circuit::{Net, Range};

/// Registers a stream together with its `tlast`.
fn registered<'b>(name: &str, flow: &Flow<'b>, last: Net<'b>) -> (Flow<'b>, Net<'b>) {
    let b = last.builder();
    let mut output = skid_buffer(name, &Flow { data: [&flow.data[..], &[last]].concat(), ..*flow });
    let last = output.data.pop().unwrap_or(b.constant(0));
    (output, last)
}

/// Makes every frame whole, so that the layers can count beats.
///
/// A frame that ends early is filled up with zeros, while the input waits. One that lacks its `tlast` ends at its
/// proper length. The returned flag is high for one cycle after either.
pub fn framer<'b>(stream: Stream, input: &Flow<'b>, last: Net<'b>) -> (Flow<'b>, Net<'b>) {
    let b = last.builder();
    b.module("input_stage", "framer", "Makes every frame whole, and flags those that were not.", || {
        let (input, last) = registered("input_buffer", &input.enter("s_axis", None), b.input("s_axis_tlast", last));
        b.stage("Counts the frame's beats, and after an early tlast sends zeros for the rest.");
        let filling = b.register("filling", Range::BIT, Some(0));
        let output =
            Flow::new(input.data.iter().map(|&lane| filling.select(0, lane)).collect(), input.valid | *filling);
        let (taken, sent) = (input.accept(output.ready & !*filling), output.valid & output.ready);
        let beat = b.counter("beat", stream.beats(), sent);
        filling.set_if(sent, (*filling | last) & !beat.last);
        let error = (taken & (last ^ beat.last)).delay_flag("misplaced_last", 1);
        (output.with_range(stream.range).leave(None), b.output("frame_error", error))
    })
}

/// Drives the design's `m_axis` ports, all from registers.
pub fn send(stream: Stream, flow: &Flow<'_>) {
    let b = flow.valid.builder();
    b.stage("Counts the output's beats, to make tlast.");
    let last = b.counter("output_beat", stream.beats(), flow.valid & flow.ready).last;
    let (output, last) = registered("output_buffer", flow, last);
    output.leave(Some(stream.pitch()));
    b.output("m_axis_tlast", last);
}
