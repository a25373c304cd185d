//! Good files with random damage, for the readers' tests. `PROPTEST_CASES` lengthens a run.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const TOKENS: [&[u8]; 18] = [
    b",",
    b";",
    b"\n",
    b"\r",
    b"\"",
    b" ",
    b"\t",
    b"-",
    b".",
    b"0",
    b"1e38",
    b"4294967296",
    b"nan",
    b"label",
    b"\xff\xff",
    b"\0",
    b"U",
    b"\xc2\xb5",
];

pub fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(2000, |cases| cases.parse().unwrap());
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() }
}

/// One of these named files, with a few bytes removed or inserted in up to three places.
pub fn damaged(files: Vec<(&'static str, Vec<u8>)>) -> impl Strategy<Value = (&'static str, Vec<u8>)> {
    let inserted = prop_oneof![select(&TOKENS[..]).prop_map(<[u8]>::to_vec), prop::collection::vec(any::<u8>(), 0..3)];
    let edits = prop::collection::vec((any::<Index>(), 0..4_usize, inserted), 1..4);
    (select(files), edits).prop_map(|((name, mut bytes), edits)| {
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + removed), inserted);
        }
        (name, bytes)
    })
}
