//! The port `w_axis`: takes an [image](super::image) between frames, checks it, and writes it into the tables.

use super::WeightPort;
use super::door::{self, Door, Exit};
use super::image::{CRC_RESIDUE, HEADER_WORD, crc_step, word_bytes};
use super::ports::Beats;
use crate::circuit::{LoadBus, Net, Range, Table};

pub struct Loader<'b> {
    pub bus: LoadBus<'b>,
    pub ready: Net<'b>,
    pub error: Net<'b>,
}

/// An image, a byte at a time.
struct Bytes<'b> {
    byte: Net<'b>,
    valid: Net<'b>,
    /// High with the last byte.
    ends: Net<'b>,
}

/// `tables` start with the header's.
pub fn weight_stage<'b>(
    name: &str,
    (port, beats): (WeightPort, &Beats<'b>),
    tables: &[Table],
    (doors, exits): (&[Door<'b>], &[Exit<'b>]),
) -> Loader<'b> {
    let b = beats.last.builder();
    b.module(name, "weight_stage", "Loads an image of the weights between frames, and checks it.", || {
        let Beats { flow, last, .. } = beats.enter("w_axis", port.bus());
        b.stage("Holds new frames back while an image waits or loads, and while there are no weights.");
        let flag = |name| b.register(name, Range::BIT, Some(0));
        let (loaded, failed, in_image, finishing) =
            (flag("loaded"), flag("failed"), flag("in_image"), flag("finishing"));
        let hold = b.register("hold", Range::BIT, Some(1));
        hold.set(flow.valid | *in_image | !*loaded);
        let is_empty = door::drain(doors, exits, *hold);

        b.stage("Takes the image's beats once the design is empty, and passes on a byte in each cycle.");
        let ready = flag("ready");
        let take = flow.accept(*ready).named("take");
        let parts = b.burst("unpacking", port.lanes, take);
        let has_room = if port.lanes == 1 { !(take & last) } else { !take & parts.free() };
        ready.set(is_empty & *hold & (flow.valid | *in_image) & !*finishing & has_room);
        let lanes = b.each("lane", &flow.data, |lane| lane.register_if("taken", take));
        let bytes = Bytes {
            byte: parts.step.value.choose(&lanes).register("data"),
            valid: parts.active.register_flag("has_byte"),
            ends: (parts.active & parts.step.last & *finishing).register_flag("ends"),
        };

        let judging = bytes.ends.register_flag("ended").register_flag("judging");
        let is_own = flag("is_own");
        let (bus, is_complete) = sequence(&bytes, tables);
        b.stage(
            "Writes nothing unless the image starts with this design's signature, and uses it only if it is whole.",
        );
        let is_signed =
            (bus.writes(0) & bus.field(0, HEADER_WORD).equals(i64::from(port.signature))).named("is_signed");
        let is_good = (*is_own & is_complete & is_intact(&bytes, judging)).named("is_good");
        is_own.set((*is_own | is_signed) & !judging);
        in_image.set((*in_image | take) & !judging);
        finishing.set((*finishing | (take & last)) & !judging);
        loaded.set((*loaded & !*is_own) | (judging & is_good));
        failed.set((judging & !is_good) | (*failed & !take));
        Loader {
            bus: LoadBus { write: bus.write & *is_own, ..bus }.leave(),
            ready: b.output("weights_ready", *loaded & !*in_image),
            error: b.output("weights_error", *failed),
        }
    })
}

/// Returns the bus, and whether the last image to end had filled every table.
fn sequence<'b>(&Bytes { byte, valid, ends }: &Bytes<'b>, tables: &[Table]) -> (LoadBus<'b>, Net<'b>) {
    let b = byte.builder();
    b.stage("Counts down the bytes of a word and the words of a table, and looks up the size of the next table.");
    let size =
        |table: &Table| [word_bytes(table, b.pipeline()) as i64 - 1, table.depth as i64 - 1, (table.depth == 1).into()];
    let sizes = Vec::from_iter(tables.iter().map(size));
    let most = |column: usize| Range::new(0, sizes.iter().map(|size| size[column]).fold(1, i64::max));
    let table = b.register("number", Range::below(tables.len() + 1), Some(0));
    let following = |column: usize| (1..=tables.len() + 1).map(|at| sizes[at.min(tables.len() - 1)][column]).collect();
    let next = b.lookup("next_sizes", table.at_cycle(0), &[0, 1, 2].map(following));
    let next = Vec::from_iter(next.into_iter().map(Net::untimed));
    let [left, address, is_last_word] = [(0, "bytes_left"), (1, "address"), (2, "is_last_word")]
        .map(|(at, name)| b.register(name, most(at), Some(sizes[0][at])));
    let bytes = b.register("word_bytes", most(0), Some(sizes[0][0]));
    let (word_ends, is_done) =
        (b.register("word_ends", Range::BIT, Some(0)), b.register("is_done", Range::BIT, Some(0)));

    let (step, table_ends) = ((valid & !*is_done).named("step"), (*word_ends & *is_last_word).named("table_ends"));
    let refill = is_last_word.select(next[0], *bytes);
    left.set_if(step | ends, ends.select(sizes[0][0], word_ends.select(refill, *left - 1)));
    word_ends.set_if(step | ends, !ends & word_ends.select(refill.equals(0), left.equals(1)));
    let (word_step, table_step) = ((step & *word_ends) | ends, (step & table_ends) | ends);
    address.set_if(word_step, ends.select(0, is_last_word.select(next[1], *address - 1)));
    is_last_word.set_if(word_step, ends | is_last_word.select(next[2], address.equals(1)));
    bytes.set_if(table_step, ends.select(sizes[0][0], next[0]));
    table.set_if(table_step, ends.select(0, *table + 1));
    is_done.set_if(table_step, !ends & table.equals(tables.len() as i64 - 1));

    b.stage("Gathers the bytes of a word.");
    let (widest, mut newer) = (tables.iter().map(Table::width).fold(0, usize::max), byte);
    let word = b.each("byte", 0..widest.div_ceil(8), |_| {
        newer = newer.register_if("word", valid);
        newer
    });
    let bus = LoadBus { word, address: address.register("word_address"), table: *table, write: step & *word_ends };
    (bus, is_done.register_if("was_done", ends))
}

/// Whether the CRC was right, two cycles after an image's last byte. `restart` comes then.
fn is_intact<'b>(&Bytes { byte, valid, .. }: &Bytes<'b>, restart: Net<'b>) -> Net<'b> {
    let b = byte.builder();
    b.stage("The CRC-32 of the image, a byte at a time.");
    let crc = b.register("crc", HEADER_WORD, Some(HEADER_WORD.high));
    let low = (crc.low_bits(8) ^ byte).named("crc_input");
    let bit = |high: Net<'b>, bit: u32| {
        let inputs = (0..8).filter(|input| crc_step(1 << input) >> bit & 1 == 1);
        high.join(inputs.fold(crc.bit(bit + 8), |sum, input| sum ^ low.bit(input)), 1)
    };
    crc.set_if(valid | restart, restart.select(HEADER_WORD.high, (0..32).rev().fold(b.constant(0), bit)));
    crc.equals(CRC_RESIDUE).register("is_intact")
}
