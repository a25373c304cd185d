//! The modules that stand around the layers: those at the ports, where `tlast` is checked and made, and forks.

use super::{Output, describe_in_turn, through};
use crate::blocks::{Flow, Stream, all, skid_buffer};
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
pub fn input_stage<'b>(name: &str, stream: Stream, input: &Flow<'b>, last: Net<'b>) -> (Flow<'b>, Net<'b>) {
    let b = last.builder();
    b.module(name, "input_stage", "Makes every frame whole, and flags those that were not.", || {
        let pitch = Some(stream.pitch());
        let (input, last) = registered("input_buffer", &input.enter("s_axis", pitch), b.input("s_axis_tlast", last));
        b.stage("Counts the frame's beats, and after an early tlast sends zeros for the rest.");
        let filling = b.register("filling", Range::BIT, Some(0));
        let output =
            Flow::new(input.data.iter().map(|&lane| filling.select(0, lane)).collect(), input.valid | *filling);
        let (taken, sent) = (input.accept(output.ready & !*filling), output.valid & output.ready);
        let beat = b.counter("beat", stream.beats(), sent);
        filling.set_if(sent, (*filling | last) & !beat.last);
        let error = (taken & (last ^ beat.last)).register_flag("misplaced_last");
        (output.with_range(stream.range).leave(pitch), b.output("frame_error", error))
    })
}

/// Joins the flags of several input stages.
pub fn any_error<'b>(name: &str, errors: &[Net<'b>]) -> Net<'b> {
    let b = errors[0].builder();
    b.module(name, "frame_errors", "Flags a misplaced tlast on any input.", || {
        b.stage("Registers the flag.");
        let errors = errors.iter().enumerate().map(|(port, &error)| b.input(&format!("error_{port}"), error));
        b.output("frame_error", errors.fold(b.constant(0), |any, error| any | error).register_flag("any_error"))
    })
}

/// Passes a tensor's stream through the blocks of its output. The stream and its `tlast` come from registers.
pub fn output_stage<'b>(name: &str, output: &Output, stream: Stream, flow: &Flow<'b>) -> (Flow<'b>, Net<'b>) {
    let b = flow.valid.builder();
    b.module(name, "output_stage", "Lays the result out for the port, and marks each frame's last beat.", || {
        let input = flow.enter("s_axis", Some(stream.pitch()));
        let (stream, flow) = through(&output.blocks, vec![(stream, input)], &mut describe_in_turn());
        b.stage("Counts the output's beats, to make tlast.");
        let last = b.counter("output_beat", stream.beats(), flow.valid & flow.ready).last;
        let (flow, last) = registered("output_buffer", &flow, last);
        (flow.leave(Some(stream.pitch())), b.output("m_axis_tlast", last))
    })
}

/// Copies a stream to several readers, each of which takes a beat when it can.
pub fn fork<'b>(name: &str, stream: Stream, flow: &Flow<'b>, readers: usize) -> Vec<Flow<'b>> {
    let (b, pitch) = (flow.valid.builder(), Some(stream.pitch()));
    b.module(name, "stream_fork", &format!("Copies a stream to {readers} readers."), || {
        let input = flow.enter("s_axis", pitch);
        b.stage("Notes which readers have taken the beat. It passes once each has.");
        let all_served = b.wire(Range::BIT);
        input.ready.drive(all_served);
        let branch = |reader: usize| {
            let taken = b.register("taken", Range::BIT, Some(0));
            let flow = Flow::new(input.data.clone(), input.valid & !*taken);
            let served = *taken | flow.ready;
            taken.set(input.valid & served & !all_served);
            (flow.leave_by(&format!("m{reader}_axis"), pitch), served)
        };
        let (flows, served): (Vec<_>, Vec<_>) = b.each("reader", 0..readers, branch).into_iter().unzip();
        all_served.drive(all(b, served));
        flows
    })
}
