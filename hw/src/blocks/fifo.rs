//! FIFOs and the skid buffer.
//!
//! Arrays never stall. A block claims room in its FIFO before it starts the work that fills that room, so that
//! nothing but this FIFO and the block's first stage sees `ready`.

use super::{Candidate, Contract, Flow, Goal, Invalid, Pace, Storage, Stream};
use crate::circuit::{Net, Range, SMALL_MEMORY_WORDS, Watch, align};
use serde::{Deserialize, Serialize};

/// A claim shows in `room` this many cycles later, and with extra registers one more each way.
const CLAIM_CYCLES: usize = 3;

/// How much longer a beat takes through a FIFO that may be in block RAM.
pub const LONG_FIFO_CYCLES: usize = 2;

/// A FIFO on its own, between two blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fifo {
    /// The beats that it holds at least.
    pub depth: usize,
}

impl Contract for Fifo {
    fn title(&self) -> (&'static str, &'static str) {
        ("buffer", "Holds beats until the next block takes them.")
    }

    fn rules(&self, _: &[Stream]) -> Result<(), Invalid> {
        Ok(())
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        inputs[0]
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace::beat_by_beat(inputs[0].beats(), 1)
    }

    fn candidates(&self, inputs: &[Stream], _: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, [inputs[0].lanes])
    }

    fn takes_several_pixels(&self) -> bool {
        true
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: None, queue: Some(&mut self.depth) }
    }

    fn circuit<'b>(&self, _: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        fifo(self.depth, &inputs[0])
    }
}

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

/// The end of a block's pipeline: a FIFO that takes `data` for each `valid`, into room that `claim` reserved.
///
/// `valid` and the lanes are delayed to the latest of them. Returns the registered `room`, which allows a claim, and
/// the output.
pub fn claimed_fifo<'b>(claims: Claims, claim: Net<'b>, valid: Net<'b>, data: &[Net<'b>]) -> (Net<'b>, Flow<'b>) {
    let (b, mut data) = (claim.builder(), data.to_vec());
    b.stage("Marks the results as they reach the FIFO.");
    let cycle = align(&mut data).expect("results come from a pipeline");
    let (claim, write) = (claim.untimed().extra_flag("claiming"), valid.flag_until(cycle).untimed());
    let data: Vec<_> = data.into_iter().map(Net::untimed).collect();
    let headroom =
        claims.beats * (CLAIM_CYCLES + 2 * usize::from(b.pipeline().extra_registers)).div_ceil(claims.spacing);
    let depth = (claims.outstanding.max(claims.beats) + headroom - claims.beats).next_power_of_two().max(4);
    let doc = format!("A FIFO of {depth} beats, whose room is claimed ahead of the data.");
    let (room, output) = b.module("fifo", "fifo", &doc, || {
        let (claim, write, data) = (b.input("claim", claim), b.input("write", write), b.input_bus("data", &data, None));
        let (output, cycles) = ring(depth, write, &data);

        b.stage("Counts the beats that are claimed and not yet sent, and so whether another claim fits.");
        let level = b.register("level", Range::below(depth + 1), Some(0));
        let sent = (output.valid & output.ready).register_flag("sent");
        let beats = claims.beats as i64;
        level.set(*level + claim.register_flag("claimed").select(sent.select(beats - 1, beats), sent.select(-1, 0)));
        b.watch(Watch::Level { depth }, *level);
        let room = level.less((depth - headroom + 1) as i64).register_flag("has_room");
        (b.output("room", room), output.at_cycle(cycle + cycles).leave(None))
    });
    (room.extra_flag("room"), output)
}

/// The memory of a FIFO. Returns its output, and the cycles from a write until that beat can leave.
fn ring<'b>(depth: usize, write: Net<'b>, data: &[Net<'b>]) -> (Flow<'b>, usize) {
    let b = write.builder();
    b.stage("A ring of beats, which is read as soon as the registers after it are free.");
    let (read, free) = (b.wire(Range::BIT).named("read"), b.wire(Range::BIT).named("free"));
    let [head, tail] = [("head", read), ("tail", write)].map(|(name, step)| b.counter(name, depth, step).value);
    let (stored, valid) = (!head.equals(tail), b.register("valid", Range::BIT, Some(0)));
    read.drive(stored & free);
    valid.set_if(free, stored);
    let word = b.ram("beats", depth, data, (tail, write), (head, free));
    if depth <= SMALL_MEMORY_WORDS || b.pipeline().lookup_cycles == 1 {
        let output = Flow::new(word, *valid);
        free.drive(!*valid | output.ready);
        return (output, 2);
    }
    // A block RAM needs its output register, and an enable that comes straight from a register.
    let fetched = b.register("fetched", Range::BIT, Some(0));
    fetched.set_if(free, *valid);
    let data = b.each("lane", word, |lane| lane.register_if("beat", free));
    (skid_buffer("output_buffer", &Flow { data, valid: *fetched, ready: free }), 2 + LONG_FIFO_CYCLES)
}

/// A FIFO that holds at least `depth` beats, with `ready` and `valid` straight from registers.
pub fn fifo<'b>(depth: usize, input: &Flow<'b>) -> Flow<'b> {
    let room = input.valid.builder().wire(Range::BIT);
    let write = input.accept(room).at_cycle(0);
    let data: Vec<_> = input.data.iter().map(|lane| lane.at_cycle(0)).collect();
    let (has_room, output) = claimed_fifo(Claims { outstanding: depth, beats: 1, spacing: 1 }, write, write, &data);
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
