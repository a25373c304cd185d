//! The framing of an input that takes AXI4-Stream video.

use super::Bus;
use super::ports::{Beats, Framed};
use crate::blocks::Flow;
use crate::circuit::{Net, Range};

/// High in the cycle after a sender has taken back a beat that was not accepted, as one does that cannot wait.
pub fn overrun<'b>(valid: Net<'b>, ready: Net<'b>) -> Net<'b> {
    valid.builder().stage("Notices a source that has dropped a beat, because it could not wait.");
    ((valid & !ready).register_flag("held_back") & !valid).register_flag("overrun")
}

/// Makes whole frames of whole lines.
///
/// A short line or frame is filled up with zeros. Beats past a line's end, and between a frame's end and the next
/// `tuser`, are dropped. After an `overrun` the frame is given up at once, and so is any whose first beat is waiting:
/// filling it would hold the source back through the next frame too.
pub fn whole_frames<'b>(bus: Bus, Beats { flow: input, last, user }: &Beats<'b>, overrun: Net<'b>) -> Framed<'b> {
    let (b, last, user) = (last.builder(), *last, user.expect("video has tuser"));
    b.stage("Counts beats and lines, fills short ones up with zeros, and drops what lies outside them.");
    let flag = |name| b.register(name, Range::BIT, Some(0));
    let (in_frame, lost, skipping) = (flag("in_frame"), flag("lost"), flag("skipping"));
    let (filling, filling_frame) = (flag("filling"), flag("filling_frame"));

    let is_open = (!*filling & !*lost).named("is_open");
    let passes = (input.valid & is_open & (*in_frame ^ user) & !*skipping).named("passes");
    let is_outside = !*in_frame | *filling_frame | *skipping;
    let drops = (input.valid & (*lost | (!user & is_outside))).named("drops");
    let output = Flow::new(input.data.iter().map(|&lane| filling.select(0, lane)).collect(), passes | *filling);
    let (taken, sent) = (passes & output.ready, (output.valid & output.ready).named("sent"));
    input.ready.drive(taken | drops);

    let beat = b.counter("beat", bus.packet_beats(), sent);
    let line = b.counter("line", bus.beats() / bus.packet_beats(), sent & beat.last);
    let (line_ends, frame_ends) = (sent & beat.last, sent & beat.last & line.last);
    let gives_up = (*in_frame & !*filling & (*lost | (input.valid & user))).named("gives_up");
    in_frame.set_if(sent, !(beat.last & line.last));
    filling_frame.set(gives_up | (*filling_frame & !frame_ends));
    let goes_on = *filling & !frame_ends & (*filling_frame | !line_ends);
    filling.set(gives_up | goes_on | (taken & last & !beat.last));
    skipping.set((taken & !last & beat.last & !line.last) | (*skipping & !gives_up & !(drops & last)));
    lost.set(overrun | (*lost & (input.valid | (*in_frame & !*filling_frame))));

    let error = ((taken & (last ^ beat.last)) | gives_up | drops | overrun).register_flag("misplaced_marker");
    Framed { flow: output, error, dropped: Some((drops & user).register_flag("first_dropped")) }
}
