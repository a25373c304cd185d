//! Whether frames suit a model's input port: how many of their values saturate, and whether they are in other units.

use super::calibrate::{EMPTY, Range, union};
use crate::data::Dataset;
use crate::fixed::Encoding;
use std::fmt;

/// Data is in other units if this share of its values, zeros aside, lies a whole range outside the port's.
const FAR_SHARE: f64 = 1.0 / 3.0;
/// One channel is in other units if it has this many values, and this share of them lies so far outside.
const CHANNEL_VALUES: usize = 8;
const CHANNEL_SHARE: f64 = 0.9;
/// Bytes have the other sign if this share of them, zeros aside, is out of the port's range.
const WRONG_SIGN_SHARE: f64 = 0.05;
/// Data is too small if it spans less than this share of the port's range, and rounding it loses much.
const SMALL_SPAN: f32 = 1.0 / 32.0;
const LARGE_ROUNDING: f64 = 0.1;
/// A port of fewer bits may saturate by design, so its range alone says nothing of the data's.
const TELLING_BITS: u32 = 6;

/// Data that is plainly not what a model was calibrated for.
#[derive(Debug, PartialEq, thiserror::Error)]
pub struct OtherUnits {
    /// The channel, unless it is all of them.
    pub channel: Option<usize>,
    pub found: Range,
    pub expected: Range,
}

impl fmt::Display for OtherUnits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.channel.map_or("its values run".into(), |channel| format!("channel {channel} runs"));
        let [[a, b], [c, d]] = [self.found, self.expected].map(|range| range.map(short));
        write!(f, "the data seems to be in other units: {subject} from {a} to {b}, and the model takes {c} to {d}")
    }
}

/// To four significant figures.
fn short(value: f32) -> f32 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

impl OtherUnits {
    /// What most likely puts the data right.
    pub fn advice(&self) -> String {
        let ([low, high], [least, most]) = (self.found, self.expected);
        let (bytes, signed_bytes) =
            (low >= 0.0 && high > 2.0 && high <= 255.0, (-128.0..0.0).contains(&low) && high <= 127.0);
        let (action, option) = match self.channel {
            Some(channel) => return format!("check the unit of channel {channel}, and the order of the columns"),
            None if bytes && (least, most) == (-128.0, 127.0) => ("subtract 128 from it", "--input-offset -128"),
            None if signed_bytes && high > 8.0 && (least, most) == (0.0, 255.0) => {
                ("add 128 to it", "--input-offset 128")
            }
            None if bytes && least > -0.5 && most < 2.0 => ("divide it by 255", "--input-scale 0.00392157"),
            None if low >= 0.0 && high <= 1.0 && least >= 0.0 && (100.0..300.0).contains(&most) => {
                ("multiply it by 255", "--input-scale 255")
            }
            None => ("scale it as the calibration data was scaled", "--input-scale and --input-offset"),
        };
        format!("{action}; an imported model can do that itself if it is built with {option}")
    }
}

#[derive(Clone, Copy)]
struct Tally {
    range: Range,
    nonzero: usize,
    saturated: usize,
    far: usize,
}

/// How many values of `data` saturate at `port`. `calibrated` is the range of the model's calibration
/// data, if that was real.
pub fn saturated(port: Encoding, calibrated: Option<Range>, data: &Dataset) -> Result<usize, OtherUnits> {
    let (format, channels) = (port.format, data.shape.channels);
    let telling = format.bits() >= TELLING_BITS;
    let held = |channel: usize| [format.low, format.high].map(|code| port.real(channel, code));
    let usual = |channel| if telling { held(channel) } else { union(held(channel), calibrated.unwrap_or(EMPTY)) };
    let limits: Vec<(Range, Range, f32)> =
        (0..channels).map(|at| (held(at), usual(at), port.unit(at).scale as f32)).collect();
    let mut tallies = vec![Tally { range: EMPTY, nonzero: 0, saturated: 0, far: 0 }; channels];
    let mut frame = vec![0.0; data.shape.elements()];
    // Data that every channel holds whole has nothing to count.
    let found = data.values.range();
    let is_held = limits.iter().all(|&([low, high], ..)| low <= found[0] && found[1] <= high);
    for index in 0..if is_held { 0 } else { data.frames() } {
        data.read(index, &mut frame);
        for pixel in frame.chunks(channels) {
            for ((tally, &([low, high], [least, most], step)), &x) in tallies.iter_mut().zip(&limits).zip(pixel) {
                tally.range = union(tally.range, [x, x]);
                tally.nonzero += usize::from(x != 0.0);
                tally.saturated += usize::from((x < low - 0.75 * step) | (x > high + 0.75 * step));
                tally.far += usize::from((x != 0.0) & ((x < 2.0 * least - most) | (x > 2.0 * most - least)));
            }
        }
    }
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>() as f64;
    let expected = limits.iter().fold(EMPTY, |all, limits| union(all, limits.1));
    let (nonzero, saturated) = (total(|tally| tally.nonzero), total(|tally| tally.saturated));

    let is_byte_port = port.units.is_empty() && format.bits() == 8 && (format.scale, format.zero_point) == (1.0, 0);
    let other_bytes = if format.signed() { 0.0..=255.0 } else { -128.0..=127.0 };
    let wrong_sign =
        is_byte_port && found.iter().all(|end| other_bytes.contains(end)) && saturated > WRONG_SIGN_SHARE * nonzero;
    let is_small = port.units.is_empty() && found[1] - found[0] < SMALL_SPAN * (expected[1] - expected[0]);
    let is_far = |tally: &Tally| {
        tally.nonzero >= CHANNEL_VALUES && tally.far as f64 > CHANNEL_SHARE * data.values.len() as f64 / channels as f64
    };
    if telling || calibrated.is_some() {
        if wrong_sign || total(|tally| tally.far) > FAR_SHARE * nonzero || is_small && rounding_is_large(port, data) {
            return Err(OtherUnits { channel: None, found, expected });
        } else if let Some(channel) = tallies.iter().position(is_far) {
            return Err(OtherUnits {
                channel: Some(channel),
                found: tallies[channel].range,
                expected: limits[channel].1,
            });
        }
    }
    Ok(saturated as usize)
}

/// Whether the port's rounding is large beside the data's own size.
fn rounding_is_large(port: Encoding, data: &Dataset) -> bool {
    let (mut noise, mut signal) = (0.0, 0.0);
    for frame in (0..data.frames()).map(|index| data.frame(index)) {
        for (x, rounded) in frame.iter().zip(port.reals(&port.codes(&frame))) {
            (noise, signal) = (noise + f64::from(x - rounded).powi(2), signal + f64::from(*x).powi(2));
        }
    }
    noise > LARGE_ROUNDING * LARGE_ROUNDING * signal
}
