//! In which cycles the test bench's side of a port is willing.

use crate::design::Bus;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Spells of work and of rest, mostly short. With no seed, there is no rest.
pub(super) struct Pauses {
    random: Option<ChaCha8Rng>,
    willing: bool,
    left: u32,
}

impl Pauses {
    pub fn new(seed: Option<u64>) -> Self {
        Self { random: seed.map(ChaCha8Rng::seed_from_u64), willing: true, left: 0 }
    }

    pub fn next(&mut self) -> bool {
        let Some(random) = &mut self.random else { return true };
        if self.left == 0 {
            let longest = 1 << random.random_range(0..7);
            (self.willing, self.left) = (!self.willing, random.random_range(1..=longest));
        }
        self.left -= 1;
        self.willing
    }
}

/// A video source's timing, in cycles of the design's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Timing {
    /// A line without its blanking.
    pub active_cycles: f64,
    pub line_cycles: f64,
    pub frame_cycles: f64,
}

/// A source that offers each beat in the cycle in which it is due.
pub(super) struct Clocked {
    timing: Timing,
    bus: Bus,
    beats: usize,
    cycle: u64,
}

impl Clocked {
    /// If the bus carries video.
    pub fn new(timing: Timing, bus: Bus) -> Option<Self> {
        bus.lines.map(|_| Self { timing, bus, beats: 0, cycle: 0 })
    }

    pub fn next(&mut self) -> bool {
        let (Timing { active_cycles, line_cycles, frame_cycles }, line) = (self.timing, self.bus.packet_beats());
        let (frame, beat) = (self.beats / self.bus.beats(), self.beats % self.bus.beats());
        let start = frame as f64 * frame_cycles + (beat / line) as f64 * line_cycles;
        let is_due = start + (beat % line) as f64 * active_cycles / line as f64 <= self.cycle as f64;
        (self.beats, self.cycle) = (self.beats + usize::from(is_due), self.cycle + 1);
        is_due
    }
}
