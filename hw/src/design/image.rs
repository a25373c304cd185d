//! The bytes that load a design's tables.
//!
//! An image is the design's signature, its own length, each table from its last word to its first, zeros up to a whole
//! number of beats, and a CRC-32 of all that. Each word fills whole bytes, and starts with the highest.

use super::{Family, WeightPort};
use crate::circuit::{MemoryStyle, Pipeline, Range, SMALL_MEMORY_WORDS, Table, single_port_rams};

pub(super) const HEADER_WORD: Range = Range::of_width(32, false);
/// The loader takes the signature and the length as tables of one word. It has judged the one by the end of the other.
pub(super) const HEADER_TABLES: usize = 2;

/// The CRC's register after any image that is whole.
pub(super) const CRC_RESIDUE: i64 = 0xdebb_20e3;

/// Moves the register of the CRC-32 of zlib and Ethernet on by a byte, which has been added to its low bits.
pub(super) fn crc_step(register: u32) -> u32 {
    (0..8).fold(register, |crc, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320))
}

/// The bytes of each of a table's words. A table lasts long enough for the loader to look up the next one's size.
pub(super) fn word_bytes(table: &Table, pipeline: Pipeline) -> usize {
    table.width().div_ceil(8).max((pipeline.lookup_cycles + 1).div_ceil(table.depth))
}

/// The header's tables, and then the layers'.
pub(super) fn with_header(port: WeightPort, tables: Vec<Table>) -> Vec<Table> {
    let word = |value: u32| Table { depth: 1, fields: vec![HEADER_WORD], values: vec![value.into()] };
    [word(port.signature), word(0)].into_iter().chain(tables).collect()
}

/// `tables` start [with the header's](with_header).
pub(super) fn image(port: WeightPort, tables: &[Table], pipeline: Pipeline) -> Vec<u8> {
    let mut image = Vec::new();
    for table in tables {
        let length = word_bytes(table, pipeline);
        for word in table.values.chunks(table.fields.len()).rev() {
            let field = |(&value, range): (&i64, &Range)| (0..range.bits()).map(move |bit| (value >> bit & 1) as u8);
            image.resize(image.len() + length, 0);
            let end = image.len() - 1;
            word.iter()
                .zip(&table.fields)
                .flat_map(field)
                .enumerate()
                .for_each(|(at, bit)| image[end - at / 8] |= bit << (at % 8));
        }
    }
    let (length, header) = ((image.len() + 4).next_multiple_of(port.lanes), 2 * word_bytes(&tables[0], pipeline));
    image.resize(length - 4, 0);
    image[header - 4..header].copy_from_slice(&(length as u32).to_be_bytes());
    image.extend((!image.iter().fold(u32::MAX, |crc, &byte| crc_step(crc ^ u32::from(byte)))).to_le_bytes());
    image
}

/// Hands a family's single-port RAMs to the tables where each saves most block RAMs. Only a loaded table can use one,
/// since a bitstream cannot fill it.
pub(super) fn styles(tables: &[Table], family: Option<Family>) -> Vec<MemoryStyle> {
    let mut styles = vec![MemoryStyle::Auto; tables.len()];
    let Some(family) = family else { return styles };
    let costs = tables
        .iter()
        .map(|it| (family.block_rams(it.depth, it.width(), false), single_port_rams(it.depth, it.width())));
    let mut costs = Vec::from_iter(
        costs.enumerate().filter(|(at, (blocks, rams))| *blocks > *rams && tables[*at].depth > SMALL_MEMORY_WORDS),
    );
    costs.sort_by_key(|&(_, (blocks, rams))| std::cmp::Reverse(64 * blocks / rams));
    let mut spare = family.single_port_rams();
    for (index, (_, rams)) in costs {
        if rams <= spare {
            (styles[index], spare) = (MemoryStyle::SinglePort, spare - rams);
        }
    }
    styles
}

#[test]
fn the_crc_is_that_of_zlib() {
    let crc = |bytes: &[u8]| bytes.iter().fold(u32::MAX, |crc, &byte| crc_step(crc ^ u32::from(byte)));
    assert_eq!(!crc(b"123456789"), 0xcbf4_3926);
    assert_eq!(i64::from(crc(b"123456789\x26\x39\xf4\xcb")), CRC_RESIDUE);
}
