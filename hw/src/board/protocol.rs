//! The bytes on the serial line, as the host sees them.
//!
//! A request is [`START`], then one frame's beats with [`START`] and [`ESCAPE`] escaped. The reply is the output's
//! beats, then two bytes of a checksum over both frames that starts from the design's signature.
//!
//! A command is [`ESCAPE`] and a letter. Its reply is a number of [`NUMBER_BYTES`], and the checksum of that.

/// Begins a frame, and drops any part of one before it.
pub const START: u8 = 0x7e;
/// The next byte is a command, or has [`FLIP`] inverted.
pub const ESCAPE: u8 = 0x7d;
pub const FLIP: u8 = 0x20;
/// Does nothing between requests.
pub const FILLER: u8 = 0xff;

/// The bytes that follow are an image of the weights. The reply is 0 if the design takes it, and 1 if not.
pub const WEIGHTS: u8 = b'W';
/// The next byte is the image's last.
pub const LAST: u8 = b'L';
/// Runs twice [`COUNTED_FRAMES`] at full rate. The reply is the cycles that those in the middle took.
pub const COUNT: u8 = b'C';
pub const COUNTED_FRAMES: usize = 8;
pub const NUMBER_BYTES: usize = 4;

fn escaped(bytes: &[u8]) -> impl Iterator<Item = u8> {
    bytes.iter().flat_map(|&byte| if matches!(byte, START | ESCAPE) { vec![ESCAPE, byte ^ FLIP] } else { vec![byte] })
}

pub fn request(frame: &[u8]) -> Vec<u8> {
    [START].into_iter().chain(escaped(frame)).collect()
}

pub fn load(image: &[u8]) -> Vec<u8> {
    let (rest, last) = image.split_at(image.len().saturating_sub(1));
    [ESCAPE, WEIGHTS].into_iter().chain(escaped(rest)).chain([ESCAPE, LAST]).chain(escaped(last)).collect()
}

/// The reply's last two bytes.
pub fn checksum(signature: u16, input: &[u8], output: &[u8]) -> [u8; 2] {
    input.iter().chain(output).fold(signature, |sum, &byte| sum.rotate_right(1).wrapping_add(byte.into())).to_le_bytes()
}
