//! Picks, repeats and reorders elements, from a buffer that holds no more than their order needs.

use super::fifo::{Claims, claimed_fifo};
use super::reads::Reads;
use super::rule::{Invalid, at_most, positive, require};
use super::sizes::{divisors, part_sizes};
use super::{Candidate, Contract, Flow, Goal, Pace, Storage, Stream};
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

/// The output's element at a row, a column and a channel is the input's at the sum of their three offsets. It sends a
/// beat in every cycle, each of which comes from one beat of the input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gather {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub channels: Vec<u32>,
    /// Of the output.
    pub lanes: usize,
    /// The input beats that the buffer spans.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Gather {
    /// Whether each row and each column starts a beat of the input.
    fn takes(&self, input: Stream) -> bool {
        let mut offsets = self.rows.iter().chain(&self.columns);
        !input.has_spare_lanes() && offsets.all(|&offset| (offset as usize).is_multiple_of(input.lanes))
    }

    /// Whether each output beat of `lanes` lies in one beat of the input.
    fn gives(&self, input: Stream, lanes: usize) -> bool {
        let beat = |offset: u32| offset as usize / input.lanes;
        self.channels.chunks(lanes).all(|offsets| offsets.iter().all(|&offset| beat(offset) == beat(offsets[0])))
    }

    fn reads(&self, input: Stream, lanes: usize) -> Reads {
        let beats = |offsets: &[u32], step| {
            Vec::from_iter(offsets.iter().step_by(step).map(|&offset| i64::from(offset) / input.lanes as i64))
        };
        Reads::new(beats(&self.rows, 1), beats(&self.columns, 1), beats(&self.channels, lanes), input.beats())
    }

    /// One lane of the output, from the `word` that was read for the pixel's `beat`.
    fn pick<'b>(&self, lane: usize, beat: Net<'b>, word: &[Net<'b>]) -> Net<'b> {
        let source = |offsets: &[u32]| offsets[lane.min(offsets.len() - 1)] as usize % word.len();
        let sources: Vec<usize> = self.channels.chunks(self.lanes).map(source).collect();
        let used = Vec::from_iter((0..word.len()).filter(|source| sources.contains(source)));
        let indices = sources.iter().map(|source| used.partition_point(|other| other < source) as i64).collect();
        let index = beat.builder().lookup("sources", beat, &[indices])[0];
        let mut choices = Vec::from_iter(used.into_iter().map(|source| word[source]));
        for level in 0..choices.len().next_power_of_two().ilog2().div_ceil(2) {
            let digit = (index >> (2 * level)).low_bits(2);
            let choose = |(at, four)| digit.choose(four).register(&format!("level{level}_choice{at}"));
            choices = choices.chunks(4).enumerate().map(choose).collect();
        }
        choices[0]
    }
}

impl Contract for Gather {
    fn title(&self) -> (&'static str, &'static str) {
        ("gather", "Picks, repeats and reorders its input's elements.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let (input, Self { rows, columns, channels, lanes, .. }) = (inputs[0], self);
        positive([("rows", rows.len()), ("columns", columns.len()), ("channels", channels.len()), ("lanes", *lanes)])?;
        at_most("lanes", *lanes, channels.len())?;
        let last = [rows, columns, channels].map(|offsets| offsets.iter().max().map_or(0, |&offset| offset as usize));
        at_most("the sum of the offsets", last.iter().sum(), input.elements() - 1)?;
        require(self.takes(input), "the input's lanes must divide its channels, and each row's and column's offset")?;
        require(self.gives(input, *lanes), "each beat of the output must lie in one of the input")
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let pixels = self.rows.len() * self.columns.len();
        Stream { pixels, channels: self.channels.len(), lanes: self.lanes, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace::single_cycle(self.reads(inputs[0], self.lanes).jobs(1))
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let output = self.output(inputs);
        let candidate = |wide: usize| {
            let input = Stream { lanes: wide, ..inputs[0] };
            (goal.allows(input, wide) && self.takes(input)).then_some(())?;
            let lanes = part_sizes(output.channels).find(|&it| goal.allows(output, it) && self.gives(input, it))?;
            let bits = wide * input.range.bits() as usize;
            let cells = self.reads(input, lanes).price(goal.prices, bits) + bits as f64;
            Some(Candidate::new(wide, cells, move || Self { lanes, ..self.clone() }))
        };
        divisors(inputs[0].channels).find_map(candidate).into_iter().chain(candidate(inputs[0].lanes)).collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let b = inputs[0].valid.builder();
        let room = b.wire(Range::BIT);
        let (read, word) = self.reads(streams[0], self.lanes).describe(self.buffer, &inputs[0], room);
        b.stage("Picks each lane of the output from the word.");
        let beat = b.counter("output_beat", self.output(streams).beats_per_pixel(), read).value;
        let lanes = b.each("output", 0..self.lanes, |lane| self.pick(lane, beat, &word));
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 1 };
        let (has_room, output) = claimed_fifo(claims, read, read, &lanes);
        room.drive(has_room);
        output
    }
}
