//! Linear interpolation between neighbouring rows or columns, from a line buffer.

use super::arithmetic::multiply_add;
use super::fifo::{Claims, claimed_fifo};
use super::multiplier::{Multipliers, digits_for};
use super::reads::Reads;
use super::rule::{Invalid, at_most, divides, equals, positive};
use super::sizes::part_sizes;
use super::{Candidate, Contract, Flow, Goal, Pace, Storage, Stream};
use crate::circuit::Range;
use serde::{Deserialize, Serialize};

/// Output row or column `i` is `a * 2^bits + (b - a) * weights[i]`, where `a` is the input's at `firsts[i]` and `b` the
/// next. It gives a beat in every second cycle, with the lanes of its input and a multiplier for each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interpolate {
    /// Whether it goes from row to row.
    pub down: bool,
    /// The pixels in a row of the input.
    pub width: usize,
    pub firsts: Vec<u32>,
    /// From 0 to `2^bits`.
    pub weights: Vec<u32>,
    pub bits: u32,
    /// How many of the multipliers are DSP blocks.
    pub in_dsp: usize,
    /// The input beats that the line buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Interpolate {
    /// The length of the input's axis that it goes along, and that of the other.
    fn lengths(&self, input: Stream) -> [usize; 2] {
        let height = input.pixels / self.width;
        if self.down { [height, self.width] } else { [self.width, height] }
    }

    fn reads(&self, input: Stream) -> Reads {
        let (pixel, other) = (input.beats_per_pixel() as i64, self.lengths(input)[1] as i64);
        let row = self.width as i64 * pixel;
        let (along, across) = if self.down { (row, pixel) } else { (pixel, row) };
        let moving = self.firsts.iter().map(|&first| i64::from(first) * along).collect();
        let still = (0..other).map(|at| at * across).collect();
        let (rows, columns) = if self.down { (moving, still) } else { (still, moving) };
        Reads::new(rows, columns, (0..pixel).flat_map(|word| [word, word + along]).collect(), input.beats())
    }

    fn weight_range(&self) -> Range {
        Range::spanning(self.weights.iter().map(|&weight| weight.into()))
    }
}

impl Contract for Interpolate {
    fn title(&self) -> (&'static str, &'static str) {
        ("interpolate", "Interpolates between neighbouring rows or columns.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let input = inputs[0];
        positive([("width", self.width), ("the number of firsts", self.firsts.len())])?;
        divides(("width", self.width), ("the input's pixels", input.pixels))?;
        equals("the number of weights", self.weights.len(), self.firsts.len())?;
        at_most("bits", self.bits as usize, 16)?;
        at_most("a weight", self.weight_range().high as usize, 1 << self.bits)?;
        at_most("in_dsp", self.in_dsp, input.lanes)?;
        let last = self.lengths(input)[0] - 1;
        self.firsts.iter().try_for_each(|&first| at_most("the index after a first", first as usize + 1, last))
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let (input, Range { low, high }) = (inputs[0], inputs[0].range);
        let range = Range::new(low << self.bits, high << self.bits);
        Stream { pixels: self.firsts.len() * self.lengths(input)[1], range, ..input }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace { cycles_per_job: 2, claim_lead: 2, last_step: 1, ..Pace::single_cycle(self.reads(inputs[0]).jobs(2)) }
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let (Range { low, high }, weights) = (inputs[0].range, self.weight_range());
        let candidate = |lanes: usize| {
            let input = Stream { lanes, ..inputs[0] };
            (goal.allows(input, lanes) && 2 * self.output(&[input]).beats() <= goal.cycles).then(|| {
                let (bits, factors) =
                    (lanes * input.range.bits() as usize, [Range::new(low - high, high - low), weights]);
                let cells = self.reads(input).price(goal.prices, bits) + 4.0 * bits as f64;
                let multipliers = goal.prices.multiplier_use(lanes, factors, digits_for(weights), self.bits > 4);
                Candidate { multipliers, ..Candidate::new(lanes, cells, || Self { in_dsp: 0, ..self.clone() }) }
            })
        };
        part_sizes(inputs[0].channels).find_map(candidate).into_iter().chain(candidate(inputs[0].lanes)).collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn set_dsp_blocks(&mut self, count: usize) {
        self.in_dsp = count;
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (b, stream, range) = (inputs[0].valid.builder(), streams[0], self.output(streams).range);
        let room = b.wire(Range::BIT);
        let (read, word) = self.reads(stream).describe(self.buffer, &inputs[0], room);

        b.stage("Follows the reads, of which every second completes a beat, and finds that beat's weight.");
        let completes = (read & b.counter("second", 2, read).last).named("completes");
        let beats = stream.beats_per_pixel() * if self.down { self.width } else { 1 };
        let step = completes.register_flag("completed");
        let position = b.counter("position", self.firsts.len(), step & b.counter("output_beat", beats, step).last);
        let multipliers = Multipliers { in_dsp: self.in_dsp, digits: digits_for(self.weight_range()) };
        let results = b.each("lane", word.iter().enumerate(), |(lane, &second)| {
            b.stage("Adds a share of the difference between the two words to the first.");
            let multiplier = multipliers.get(lane);
            let weights = self.weights.iter().map(|&weight| i64::from(weight) + multiplier.bias()).collect();
            let first = second.register_if("first", read).at_cycle(second.cycle());
            let (difference, weight) =
                ((second - first).register("difference"), b.lookup("weights", position.value, &[weights]));
            multiply_add(multiplier, difference, weight[0], first << self.bits).within(range)
        });
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 2 };
        let (has_room, output) = claimed_fifo(claims, completes, completes, &results);
        room.drive(has_room);
        output
    }
}
