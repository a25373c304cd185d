//! Serial bytes: a start bit, eight data bits from the lowest, and a stop bit. Each lasts `period` cycles.

use crate::circuit::{Builder, Net, Range};

const BYTE: Range = Range::of_width(8, false);

/// Returns a byte, and a flag that is high for the one cycle in which it is valid. `line` may be asynchronous.
/// A glitch, or a byte with no stop bit, is dropped.
pub fn receiver<'b>(b: &'b Builder, period: usize, line: Net<'b>) -> (Net<'b>, Net<'b>) {
    b.module("receiver", "uart_receiver", "Takes bytes off a serial line.", || {
        b.stage("Waits for a start bit, and then samples the middle of each bit.");
        let low = (!b.input("line", line)).register_flag("low_d1").register_flag("low_d2");
        let busy = b.register("busy", Range::BIT, Some(0));
        let timer = b.register("timer", Range::below(period), Some(0));
        let index = b.register("index", Range::new(0, 10), Some(0));
        let byte = b.register("shifted", BYTE, Some(0));

        let sample = (*busy & timer.equals(0)).named("sample");
        let (start, stop) = (index.equals(0), index.equals(9));
        busy.set(busy.select(!(sample & (stop | start & !low)), low));
        timer.set(busy.select(sample.select(period as i64 - 1, *timer - 1), period as i64 / 2 - 1));
        index.set(busy.select(*index + sample, 0));
        byte.set_if(sample & !stop, (!low).join(*byte >> 1, 7));
        (b.output("data", *byte), b.output("valid", (sample & stop & !low).register_flag("received")))
    })
}

/// Returns the line, and a flag that is high while a byte can be taken. `send` is high only with that flag.
pub fn transmitter<'b>(b: &'b Builder, period: usize, byte: Net<'b>, send: Net<'b>) -> (Net<'b>, Net<'b>) {
    b.module("transmitter", "uart_transmitter", "Puts bytes on a serial line.", || {
        let (byte, send) = (b.input("data", byte), b.input("send", send));
        b.stage("Shifts the byte out between its start and stop bits.");
        let busy = b.register("busy", Range::BIT, Some(0));
        let bits = b.register("bits", Range::of_width(9, false), Some(0x1ff));

        let step = b.counter("timer", period, *busy).last;
        let done = step & b.counter("index", 10, step).last;
        busy.set(send | *busy & !done);
        bits.set_if(send | step, send.select(byte << 1, b.constant(1).join(*bits >> 1, 8)));
        (b.output("line", bits.bit(0)), b.output("ready", !*busy))
    })
}
