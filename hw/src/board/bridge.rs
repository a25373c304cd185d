//! Between a serial line and a design's streams.
//!
//! ```text
//! rx -> receiver -> frame memory -> beats -> design -> bytes, checksum -> transmitter -> tx
//! ```
//!
//! A frame reaches the design only once it is whole, so neither a slow design nor a host that stops half way can
//! upset it. Bytes that arrive between a request's end and the end of its reply are ignored.

use super::protocol::{COUNT, COUNTED_FRAMES, ESCAPE, FLIP, LAST, NUMBER_BYTES, START, WEIGHTS};
use super::{Link, uart};
use crate::circuit::{Builder, Net, Range, Register};

/// One direction of a stream; `data` holds a beat's bytes.
pub struct Beats<'b> {
    pub data: Vec<Net<'b>>,
    pub valid: Net<'b>,
    pub last: Net<'b>,
}

impl<'b> Beats<'b> {
    fn leave(&self, name: &str) -> Self {
        let b = self.valid.builder();
        let data = b.output_bus(&format!("{name}_data"), &self.data, None);
        Self {
            data,
            valid: b.output(&format!("{name}_valid"), self.valid),
            last: b.output(&format!("{name}_last"), self.last),
        }
    }
}

/// What the bridge reads of a design.
pub struct Network<'b> {
    pub frames_ready: Net<'b>,
    pub results: Beats<'b>,
    /// If it loads its weights: `w_axis_tready`, `weights_ready` and `weights_error`.
    pub loader: Option<[Net<'b>; 3]>,
}

pub struct Bridge<'b> {
    pub tx: Net<'b>,
    pub frames: Beats<'b>,
    pub results_ready: Net<'b>,
    pub weights: Option<Beats<'b>>,
}

/// What comes off the line. Each but `byte` is high for one cycle.
struct Received<'b> {
    byte: Net<'b>,
    is_data: Net<'b>,
    start: Net<'b>,
    weights: Net<'b>,
    last: Net<'b>,
    count: Net<'b>,
}

fn flag<'b>(b: &'b Builder, name: &str) -> Register<'b> {
    b.register(name, Range::BIT, Some(0))
}

fn decode<'b>((byte, received): (Net<'b>, Net<'b>), is_listening: Net<'b>) -> Received<'b> {
    let b = byte.builder();
    b.stage("Undoes the escapes, and tells commands from data.");
    let escaped = flag(b, "escaped");
    let [start, escape, weights, last, count] =
        [START, ESCAPE, WEIGHTS, LAST, COUNT].map(|code| byte.equals(i64::from(code)));
    escaped.set_if(received, escape);
    let heard = |name: &str, is_it: Net<'b>| (received & is_listening & is_it).register_flag(name);
    Received {
        byte: escaped.select(byte ^ i64::from(FLIP), byte).register_if("plain", received),
        is_data: heard("is_data", !start & !escape & !(*escaped & (weights | last | count))),
        start: heard("is_start", start),
        weights: heard("is_weights", *escaped & weights),
        last: heard("is_last", *escaped & last),
        count: heard("is_count", *escaped & count),
    }
}

/// Returns the frame's beats; and whether a byte is stored, whether that is the last, and whether beats are still to come.
fn frame_memory<'b>(link: &Link, line: &Received<'b>, start: Net<'b>, ready: Net<'b>) -> (Beats<'b>, [Net<'b>; 3]) {
    let b = start.builder();
    b.stage("Counts the frame's bytes into the memory.");
    let filling = flag(b, "filling");
    let store = (line.is_data & *filling).named("store");
    let place = b.restarting_counter("place", link.frame_bytes, start | store, start);
    let full = (store & place.last).named("full");
    filling.set(start | (*filling & !full & !line.weights & !line.count));

    b.stage("Once the frame is whole, sends it to the design, beat by beat.");
    let (playing, valid, fetched) = (flag(b, "playing"), flag(b, "valid"), flag(b, "fetched"));
    let fetch = (*playing & !*valid & !*fetched).named("fetch");
    let address = b.counter("address", link.frame_bytes, fetch);
    let word = b.ram("frame", link.frame_bytes, &[line.byte], (place.value, store), (address.value, fetch))[0];
    let shifted = std::iter::successors(Some(word), |&byte| Some(byte.register_if("beat", *fetched)));
    let mut data = Vec::from_iter(shifted.skip(1).take(link.beat_bytes));
    data.reverse();
    let last = address.last.register_if("last", fetch);
    fetched.set(fetch);
    valid.set((*fetched & b.counter("lane", link.beat_bytes, *fetched).last) | (*valid & !ready));
    playing.set(full | (*playing & !(*valid & ready & last)));
    (Beats { data, valid: *valid, last }, [store, full, *playing])
}

/// Returns the image's bytes, and whether the design has just judged it.
fn image<'b>(line: &Received<'b>, [ready, is_loaded, has_failed]: [Net<'b>; 3]) -> (Beats<'b>, Net<'b>) {
    let b = ready.builder();
    b.stage("Passes an image's bytes on as they come, and waits for the design to judge it.");
    let (loading, is_last, offered, waiting) =
        (flag(b, "loading"), flag(b, "ends"), flag(b, "offered"), flag(b, "waiting"));
    let (ends, judged) = (*offered & ready & *is_last, (*waiting & (is_loaded | has_failed)).named("judged"));
    loading.set(line.weights | (*loading & !ends & !line.start & !line.count));
    is_last.set(line.last | (*is_last & !ends & !line.weights));
    offered.set((line.is_data & *loading) | (*offered & !ready));
    waiting.set(ends | (*waiting & !judged));
    (Beats { data: vec![line.byte], valid: *offered, last: *is_last }, judged)
}

pub fn bridge<'b>(b: &'b Builder, link: &Link, rx: Net<'b>, network: &Network<'b>) -> Bridge<'b> {
    b.module("bridge", "uart_bridge", "Carries frames from a serial line to a stream, and results back.", || {
        let bytes = uart::receiver(b, link.period, b.input("rx", rx));
        let frames_ready = b.input("frames_ready", network.frames_ready);
        let results = Beats {
            data: b.input_bus("results_data", &network.results.data, None),
            valid: b.input("results_valid", network.results.valid),
            last: b.input("results_last", network.results.last),
        };
        let names = ["weights_taken", "weights_ready", "weights_error"];
        let loader = network.loader.map(|nets| std::array::from_fn(|at| b.input(names[at], nets[at])));
        let [_, is_loaded, has_failed] = loader.unwrap_or([0, 1, 0].map(|level| b.constant(level)));

        let answering = flag(b, "answering");
        let line = decode(bytes, !*answering);
        let (start, count) = (line.start & is_loaded, line.count & is_loaded);
        let (stored, [store, full, playing]) = frame_memory(link, &line, start, frames_ready);
        let (weights, judged) = loader.map(|loader| image(&line, loader)).unzip();
        let judged = judged.unwrap_or(b.constant(0));

        b.stage("Offers frames at full rate, and counts the cycles between the ends of those in the middle.");
        let (feeding, timing) = (flag(b, "feeding"), flag(b, "timing"));
        let fed = *feeding & frames_ready;
        let beat = b.counter("fed_beat", link.frame_bytes / link.beat_bytes, fed);
        feeding.set(
            count | (*feeding & !(fed & beat.last & b.counter("fed_frame", 2 * COUNTED_FRAMES, fed & beat.last).last)),
        );
        let ends = (*timing & results.valid & results.last).register_flag("frame_ends");
        let ended = b.counter("ended", 2 * COUNTED_FRAMES, ends);
        let timed = (ends & ended.last).named("timed");
        timing.set(count | (*timing & !timed));
        let is_counted = ended.value.among(COUNTED_FRAMES / 2..3 * COUNTED_FRAMES / 2).register_flag("is_counted");
        let number = b.register("number", Range::of_width(8 * NUMBER_BYTES as u32, false), None);
        let is_cleared = (count | judged).named("is_cleared");
        number.set_if(is_cleared | is_counted, is_cleared.select(judged & has_failed, *number + 1));
        let frames = Beats { valid: stored.valid | *feeding, last: feeding.select(beat.last, stored.last), ..stored };

        b.stage("Sends the results or the number byte by byte, and then the checksum of both directions.");
        let (reporting, checking, line_ready) = (flag(b, "reporting"), flag(b, "checking"), b.wire(Range::BIT));
        let sum = b.register("sum", Range::of_width(16, false), Some(0));
        let is_due = |name: &str, has_byte: Net<'b>| (has_byte & line_ready).register_flag(name) & line_ready;
        let (send_result, send_number) =
            (is_due("has_result", results.valid & !*timing), is_due("has_number", *reporting));
        let send_sum = is_due("has_sum", *checking & !playing & !*feeding);
        let (part, digit) =
            (b.counter("part", results.data.len(), send_result), b.counter("digit", NUMBER_BYTES, send_number));
        let half = b.counter("half", 2, send_sum);
        let digits = Vec::from_iter((0..NUMBER_BYTES as u32).map(|byte| (*number >> (8 * byte)).low_bits(8)));
        let value = reporting.select(digit.value.choose(&digits), part.value.choose(&results.data));
        let sent = checking.select(half.value.select(*sum >> 8, sum.low_bits(8)), value).register("sent");
        let (tx, ready) = uart::transmitter(b, link.period, sent, send_result | send_number | send_sum);
        line_ready.drive(ready);
        let (taken, reported, done) = (send_result & part.last, send_number & digit.last, send_sum & half.last);
        reporting.set(timed | judged | (*reporting & !reported));
        checking.set((taken & results.last) | reported | (*checking & !done));
        answering.set(full | is_cleared | (*answering & !done));
        let (restarts, added) =
            (start | is_cleared, sum.bit(0).join(*sum >> 1, 15) + answering.select(sent, line.byte));
        sum.set_if(restarts | store | send_result | send_number, restarts.select(i64::from(link.signature), added));

        Bridge {
            tx: b.output("tx", tx),
            frames: frames.leave("frames"),
            results_ready: b.output("results_ready", taken | *timing),
            weights: weights.map(|weights| weights.leave("weights")),
        }
    })
}
