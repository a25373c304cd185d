//! Between a serial line and a design's two streams.
//!
//! ```text
//! rx -> receiver -> frame memory -> beats -> design -> bytes, checksum -> transmitter -> tx
//! ```
//!
//! A frame reaches the design only once it is whole, so neither a slow design nor a host that stops half way can
//! upset it. Bytes that arrive between a frame's end and the end of its reply are ignored.

use super::protocol::{ESCAPE, FLIP, START};
use super::{Link, uart};
use crate::circuit::{Builder, Net, Range};

/// One direction of a stream; `data` holds a beat's bytes.
pub struct Beats<'b> {
    pub data: Vec<Net<'b>>,
    pub valid: Net<'b>,
    pub last: Net<'b>,
}

pub struct Bridge<'b> {
    pub tx: Net<'b>,
    pub frames: Beats<'b>,
    pub results_ready: Net<'b>,
}

pub fn bridge<'b>(b: &'b Builder, link: &Link, rx: Net<'b>, frames_ready: Net<'b>, results: &Beats<'b>) -> Bridge<'b> {
    b.module("bridge", "uart_bridge", "Carries frames from a serial line to a stream, and results back.", || {
        let (byte, received) = uart::receiver(b, link.period, b.input("rx", rx));
        let frames_ready = b.input("frames_ready", frames_ready);
        let results = Beats {
            data: b.input_bus("results_data", &results.data, None),
            valid: b.input("results_valid", results.valid),
            last: b.input("results_last", results.last),
        };
        let flag = |name| b.register(name, Range::BIT, Some(0));

        b.stage("Undoes the escapes, and counts the frame's bytes into the memory.");
        let (filling, escaped, answering) = (flag("filling"), flag("escaped"), flag("answering"));
        let place = b.register("place", Range::below(link.frame_bytes + 1), Some(0));
        let (is_start, is_escape) = (byte.equals(i64::from(START)), byte.equals(i64::from(ESCAPE)));
        let start = (received & is_start & !*answering).named("start");
        let store = (received & *filling & !is_start & !is_escape).named("store");
        let full = (store & place.equals(link.frame_bytes as i64 - 1)).named("full");
        let stored = escaped.select(byte ^ i64::from(FLIP), byte);
        escaped.set_if(received, is_escape);
        filling.set(start | *filling & !full);
        place.set_if(start | store, (start | full).select(0, *place + 1));

        b.stage("Stores the frame, and once it is whole sends it to the design, beat by beat.");
        let (playing, valid, fetched) = (flag("playing"), flag("valid"), flag("fetched"));
        let fetch = (*playing & !*valid & !*fetched).named("fetch");
        let address = b.counter("address", link.frame_bytes, fetch);
        let write = (place.within(address.value.range()), store);
        let word = b.ram("frame", link.frame_bytes, &[stored], write, (address.value, fetch))[0];
        let mut data: Vec<_> = std::iter::successors(Some(word), |&byte| Some(byte.register_if("beat", *fetched)))
            .skip(1)
            .take(link.beat_bytes)
            .collect();
        data.reverse();
        let last = address.last.register_if("last", fetch);
        fetched.set(fetch);
        valid.set(*fetched & b.counter("lane", link.beat_bytes, *fetched).last | *valid & !frames_ready);
        playing.set(full | *playing & !(*valid & frames_ready & last));

        b.stage("Sends the results byte by byte, and then the checksum of both directions.");
        let (checking, line_ready) = (flag("checking"), b.wire(Range::BIT));
        let sum = b.register("sum", Range::of_width(16, false), Some(0));
        let (send_result, send_sum) = (results.valid & line_ready, *checking & !*playing & line_ready);
        let part = b.counter("part", results.data.len(), send_result);
        let half = b.counter("half", 2, send_sum);
        let result = part.value.choose(&results.data);
        let sent = checking.select(half.value.select(*sum >> 8, sum.low_bits(8)), result);
        let (tx, ready) = uart::transmitter(b, link.period, sent, send_result | send_sum);
        line_ready.drive(ready);
        let (results_ready, done) = (send_result & part.last, send_sum & half.last);
        checking.set(results_ready & results.last | *checking & !done);
        answering.set(full | *answering & !done);
        let added = sum.bit(0).join(*sum >> 1, 15) + store.select(stored, result);
        sum.set_if(start | store | send_result, start.select(i64::from(link.signature), added));

        let frames = Beats {
            data: b.output_bus("frames_data", &data, None),
            valid: b.output("frames_valid", *valid),
            last: b.output("frames_last", last),
        };
        Bridge { tx: b.output("tx", tx), frames, results_ready: b.output("results_ready", results_ready) }
    })
}
