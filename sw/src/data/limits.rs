//! How much data the readers take.

use super::{Fault, refuse};

/// The most that one file or image folder may hold, once decompressed.
pub const MAX_BYTES: u64 = 4 << 30;
pub const MAX_FRAME_ELEMENTS: usize = 1 << 24;
pub(super) const MAX_SAMPLES: usize = 1 << 24;
pub const MAX_CLASSES: usize = 1 << 16;

/// Above `ALWAYS_ADMITTED` bytes, data that is compressed more than this is taken for a decompression bomb.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_ADMITTED: u64 = 256 << 20;

/// Refuses `stored` bytes that claim to decode to too many, before any are decoded.
pub(super) fn admit(decoded: u64, stored: u64) -> Result<(), Fault> {
    if decoded > MAX_BYTES {
        refuse!("it claims {} MiB of data, and the limit is {} MiB", decoded >> 20, MAX_BYTES >> 20);
    }
    if decoded > ALWAYS_ADMITTED && decoded / MAX_EXPANSION > stored {
        refuse!(
            "its {stored} bytes claim to hold {} MiB; above {} MiB, data may be compressed at most {MAX_EXPANSION} to 1",
            decoded >> 20,
            ALWAYS_ADMITTED >> 20
        );
    }
    Ok(())
}
