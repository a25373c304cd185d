//! Follows one stream, and compares it with the reference.

use super::batch::Slice;
use super::expected::Codes;
use super::harness::StreamProbes;
use super::machine::{LANES, Machine};
use super::{Activity, Place, Problem};
use crate::blocks::Stream;
use std::ops::Range;

/// A place on a stream.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// How many frames have passed.
    pub round: usize,
    pixel: usize,
    channel: usize,
}

impl Position {
    /// The frame's elements that this beat holds.
    pub fn elements(self, stream: Stream) -> Range<usize> {
        let first = self.pixel * stream.channels;
        first + self.channel..first + stream.channels.max(stream.lanes).min(self.channel + stream.lanes)
    }

    /// Within the frame.
    fn beat(self, stream: Stream) -> usize {
        self.pixel / stream.pixels_per_beat() * stream.beats_per_pixel() + self.channel / stream.lanes
    }

    pub fn next(self, stream: Stream) -> Self {
        if self.channel + stream.lanes < stream.channels {
            Self { channel: self.channel + stream.lanes, ..self }
        } else if self.pixel + stream.pixels_per_beat() < stream.pixels {
            Self { pixel: self.pixel + stream.pixels_per_beat(), channel: 0, ..self }
        } else {
            Self { round: self.round + 1, pixel: 0, channel: 0 }
        }
    }
}

/// Cycles since reset: in all, busy and blocked.
type Tally = [u64; 3];

pub(super) struct Monitor<'a> {
    pub port: &'a StreamProbes,
    pub position: Position,
    /// Up to the present slice.
    tally: Tally,
    /// Up to and with each frame's last beat.
    frame_ends: Vec<Tally>,
}

impl<'a> Monitor<'a> {
    pub fn new(port: &'a StreamProbes) -> Self {
        Self { port, position: Position::default(), tally: [0; 3], frame_ends: Vec::new() }
    }

    /// Compares the beat in `cycle` with each run's `expected` tensor, and reports the lanes that differ.
    pub fn compare(
        &self,
        machine: &Machine<'_>,
        cycle: usize,
        expected: &[Codes],
        mut report: impl FnMut(usize, Problem),
    ) {
        let mut row = [0; LANES];
        for (element, &probe) in self.position.elements(self.port.stream).zip(&self.port.data) {
            machine.row(probe, cycle, &mut row[..expected.len()]);
            for (lane, (&found, tensor)) in row.iter().zip(expected).enumerate() {
                let expected = tensor.get(element).into();
                if found != expected {
                    report(lane, Problem::Differs { element, expected, found });
                }
            }
        }
    }

    /// What is wrong with the markers and the spare lanes of an output port's beat in `cycle`, if anything.
    pub fn misplaced_marker(&self, machine: &Machine<'_>, cycle: usize) -> Option<Problem> {
        let (output, elements) = (self.port.output.as_ref()?, self.position.elements(self.port.stream));
        let (beat, bytes) = (self.position.beat(self.port.stream), elements.len() * output.bus.pitch() as usize / 8);
        let filled = if beat + 1 == output.bus.beats() { output.bus.last_lanes() } else { output.bus.lanes };
        let is = |probe: usize, level: bool| (machine.control(probe)[cycle] != 0) == level;
        let is_zero = |&probe: &usize| {
            let mut lane = [0];
            machine.row(probe, cycle, &mut lane);
            lane == [0]
        };
        let checks = [
            ("tlast", is(output.last, (beat + 1).is_multiple_of(output.bus.packet_beats()))),
            ("tuser", output.user.is_none_or(|user| is(user, beat == 0))),
            ("tkeep", output.keep.iter().enumerate().all(|(byte, &keep)| is(keep, byte < bytes))),
            ("the padding", self.port.data[filled..].iter().all(is_zero)),
        ];
        checks.into_iter().find(|(_, holds)| !holds).map(|(marker, _)| Problem::Misplaced(marker))
    }

    /// Steps past the beat in `cycle`.
    pub fn pass(&mut self, machine: &Machine<'_>, slice: Slice, cycle: usize) {
        self.position = self.position.next(self.port.stream);
        if self.position.round > self.frame_ends.len() {
            self.frame_ends.push(self.tally_before(machine, slice, cycle + 1));
        }
    }

    pub fn end_slice(&mut self, machine: &Machine<'_>, slice: Slice) {
        self.tally = self.tally_before(machine, slice, slice.cycles);
    }

    fn tally_before(&self, machine: &Machine<'_>, slice: Slice, cycle: usize) -> Tally {
        let count = |probe| machine.control(probe)[..cycle].iter().sum::<i32>() as u64;
        [slice.time(cycle), self.tally[1] + count(self.port.busy), self.tally[2] + count(self.port.blocked)]
    }

    /// The cycles up to and with the last beat of each frame so far.
    pub fn frame_ends(&self) -> impl Iterator<Item = u64> {
        self.frame_ends.iter().map(|tally| tally[0])
    }

    /// All, busy and blocked cycles for a frame, over the middle half of the run, when it neither fills nor drains.
    pub fn per_frame(&self) -> [f64; 3] {
        let (ends, from) = (&self.frame_ends, self.frame_ends.len() / 4);
        let steady = |to: usize| [0, 1, 2].map(|at| (ends[to][at] - ends[from][at]) as f64 / (to - from) as f64);
        match ends[..] {
            [] => [0.0; 3],
            [only] => only.map(|cycles| cycles as f64),
            _ => steady(ends.len() - 1 - from),
        }
    }

    pub fn activity(&self) -> Option<Activity> {
        // Where many frames are under way at once, a layer works on one long before it leaves. So all frames count here.
        let ([all, _, blocked], frames) = (self.per_frame(), self.frame_ends.len());
        let busy = self.frame_ends.last().map_or(0.0, |tally| tally[1] as f64 / frames as f64).min(all);
        let blocked = blocked.min(all - busy);
        let Place::Layer(layer) = &self.port.place else { return None };
        Some(Activity { layer: layer.clone(), busy, starved: all - busy - blocked, blocked })
    }
}
