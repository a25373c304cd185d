//! FIFOs and the skid buffer.
//!
//! Arrays never stall. A block claims room in its FIFO before it starts the work that fills that room, so that
//! nothing but this FIFO and the block's first stage sees `ready`.

use super::Flow;
use crate::circuit::{Net, Range, Watch};

/// A claim shows in `room` this many cycles later.
const CLAIM_CYCLES: usize = 3;

/// How a block claims room.
#[derive(Clone, Copy)]
pub struct Claims {
    /// The beats that may be claimed and not yet sent. The FIFO is rounded up to a power of two.
    pub outstanding: usize,
    /// The beats of one claim.
    pub beats: usize,
    /// The fewest cycles from one claim to the next.
    pub spacing: usize,
}

/// A FIFO that takes `data` whenever `write` is high, into room that `claim` reserved no later than that.
///
/// Returns the registered `room`, which allows a claim, and the output. A beat takes two cycles to cross.
pub fn claimed_fifo<'b>(claims: Claims, claim: Net<'b>, write: Net<'b>, data: &[Net<'b>]) -> (Net<'b>, Flow<'b>) {
    let b = claim.builder();
    let headroom = claims.beats * CLAIM_CYCLES.div_ceil(claims.spacing);
    let depth = (claims.outstanding.max(claims.beats) + headroom - claims.beats).next_power_of_two().max(4);
    b.module("fifo", "fifo", &format!("A FIFO of {depth} beats, whose room is claimed ahead of the data."), || {
        let (claim, write, data) = (b.input("claim", claim), b.input("write", write), b.input_bus("data", data, None));
        b.stage("A ring of beats. Its read register is the output, and is refilled as soon as it is free.");
        let read = b.wire(Range::BIT).named("read");
        let [head, tail] = [("head", read), ("tail", write)].map(|(name, step)| b.counter(name, depth, step).value);
        let valid = b.register("valid", Range::BIT, Some(0));
        let output = Flow::new(b.ram("beats", depth, &data, (tail, write), (head, read)), *valid);
        let (stored, free) = (!head.equals(tail), !*valid | output.ready);
        read.drive(stored & free);
        valid.set_if(free, stored);

        b.stage("Counts the beats that are claimed and not yet sent, and so whether another claim fits.");
        let level = b.register("level", Range::below(depth + 1), Some(0));
        let sent = (*valid & output.ready).delay_flag("sent", 1);
        let beats = claims.beats as i64;
        level.set(*level + claim.delay_flag("claimed", 1).select(sent.select(beats - 1, beats), sent.select(-1, 0)));
        b.watch(Watch::Level { depth }, *level);
        let room = level.less((depth - headroom + 1) as i64).delay_flag("has_room", 1);
        (b.output("room", room), output.leave(None))
    })
}

/// A FIFO that holds at least `depth` beats, with `ready` and `valid` straight from registers.
pub fn fifo<'b>(depth: usize, input: &Flow<'b>) -> Flow<'b> {
    let room = input.valid.builder().wire(Range::BIT);
    let write = input.accept(room);
    let (has_room, output) =
        claimed_fifo(Claims { outstanding: depth, beats: 1, spacing: 1 }, write, write, &input.data);
    room.drive(has_room);
    output
}

/// Registers `data`, `valid` and `ready`. Passes a beat each cycle, one cycle late.
pub fn skid_buffer<'b>(name: &str, input: &Flow<'b>) -> Flow<'b> {
    let b = input.valid.builder();
    b.module(name, "skid_buffer", "Registers a stream in both directions.", || {
        let input = input.enter("s_axis", None);
        b.stage("The output register, and a spare for the beat that arrives as the output stalls.");
        let valid = b.register("valid", Range::BIT, Some(0));
        let spare_empty = b.register("spare_empty", Range::BIT, Some(1));
        let ready = b.wire(Range::BIT);
        let free = !*valid | ready;
        input.ready.drive(*spare_empty);
        valid.set_if(free, input.valid | !*spare_empty);
        spare_empty.set(free | (*spare_empty & !input.valid));
        let lane = |&lane: &Net<'b>| {
            spare_empty.select(lane, lane.register_if("spare", *spare_empty)).register_if("data", free)
        };
        Flow { data: b.each("lane", &input.data, lane), valid: *valid, ready }.leave(None)
    })
}
