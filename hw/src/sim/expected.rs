//! The reference's tensors for the frames that are under way, which is most of what a simulation holds in memory.

use super::Reference;
use super::batch::BatchFrames;
use super::harness::StreamProbes;
use crate::design::Design;
use std::collections::BTreeMap;

/// One frame's tensor, as offsets from its least code in as few bytes as they need.
pub(super) enum Codes {
    Bytes(i32, Vec<u8>),
    Pairs(i32, Vec<u16>),
    Whole(Vec<i32>),
}

impl Codes {
    fn new(codes: Vec<i32>) -> Self {
        let (low, high) = codes.iter().fold((i32::MAX, i32::MIN), |(low, high), &code| (code.min(low), code.max(high)));
        match high.abs_diff(low) {
            0..=0xff => Self::Bytes(low, codes.iter().map(|code| (code - low) as u8).collect()),
            0x100..=0xffff => Self::Pairs(low, codes.iter().map(|code| (code - low) as u16).collect()),
            _ => Self::Whole(codes),
        }
    }

    pub fn get(&self, element: usize) -> i32 {
        match self {
            Self::Bytes(low, offsets) => low + i32::from(offsets[element]),
            Self::Pairs(low, offsets) => low + i32::from(offsets[element]),
            Self::Whole(codes) => codes[element],
        }
    }
}

pub(super) struct Expected<'a> {
    reference: Reference<'a>,
    share: BatchFrames,
    /// By tensor: whether an output port carries it.
    kept: Vec<bool>,
    /// By round, tensor and lane. Lanes past the last frame are left out.
    rounds: BTreeMap<usize, Vec<Vec<Codes>>>,
}

impl<'a> Expected<'a> {
    pub fn new(reference: Reference<'a>, share: BatchFrames, ports: &[StreamProbes]) -> Self {
        let mut kept = vec![false; ports.iter().map(|port| port.tensor + 1).fold(0, usize::max)];
        ports.iter().filter(|port| port.output.is_some()).for_each(|port| kept[port.tensor] = true);
        Self { reference, share, kept, rounds: BTreeMap::new() }
    }

    /// About what one lane holds: a frame that is leaving, and the one that follows it.
    pub fn lane_bytes(design: &Design) -> usize {
        let streams = design.streams().into_iter();
        2 * streams.map(|it| it.pixels * it.channels * (it.pitch() as usize / 8).next_power_of_two()).sum::<usize>()
    }

    pub fn get(&mut self, round: usize, tensor: usize) -> &[Codes] {
        let tensors = self.rounds.entry(round).or_insert_with(|| {
            let mut tensors = Vec::from_iter(self.kept.iter().map(|_| Vec::new()));
            for frame in self.share.frames.clone().skip(round).step_by(self.share.rounds) {
                let own = (self.reference)(frame);
                assert_eq!(own.len(), tensors.len(), "the reference gives each of the design's tensors");
                tensors.iter_mut().zip(own).for_each(|(lanes, tensor)| lanes.push(Codes::new(tensor)));
            }
            tensors
        });
        &tensors[tensor]
    }

    /// Frees a tensor that has passed. Those that an output port carries stay.
    pub fn release(&mut self, round: usize, tensor: usize) {
        if let Some(tensors) = self.rounds.get_mut(&round).filter(|_| !self.kept[tensor]) {
            tensors[tensor].clear();
        }
    }

    pub fn release_rounds_before(&mut self, oldest: usize) {
        self.rounds.retain(|&round, _| round >= oldest);
    }
}
