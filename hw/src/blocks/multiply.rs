//! Multiplies two streams element by element, or one by a factor that its sign and its channel choose.

use super::arithmetic::{multiply_add, product_range};
use super::fifo::{Claims, claimed_fifo};
use super::multiplier::{Multipliers, digits_for};
use super::rule::{Invalid, at_most, equals};
use super::sizes::part_sizes;
use super::stream::all;
use super::{Candidate, Contract, Flow, Goal, Pace, Storage, Stream};
use crate::circuit::{Range, Watch};
use serde::{Deserialize, Serialize};

/// What the first input is multiplied by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Factor {
    /// The second input, less this code.
    Input { zero: i64 },
    /// Its channel's slope where it is negative, and `one` elsewhere.
    BySign { slopes: Vec<i64>, one: i64 },
}

/// Takes a beat in every cycle, with a multiplier for each lane, and gives the plain products.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Multiply {
    /// Is taken off the first input.
    pub zero: i64,
    pub factor: Factor,
    /// How many of the multipliers are DSP blocks.
    pub in_dsp: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Multiply {
    fn factors(&self, inputs: &[Stream]) -> [Range; 2] {
        let less = |input: Stream, zero: i64| Range::new(input.range.low - zero, input.range.high - zero);
        let right = match &self.factor {
            Factor::Input { zero } => less(inputs[1], *zero),
            Factor::BySign { slopes, one } => Range::spanning(slopes.iter().chain([one]).copied()),
        };
        [less(inputs[0], self.zero), right]
    }
}

impl Contract for Multiply {
    fn title(&self) -> (&'static str, &'static str) {
        match self.factor {
            Factor::Input { .. } => ("multiply", "Multiplies its two inputs."),
            Factor::BySign { .. } => ("prelu", "Multiplies the negative elements by their channel's slope."),
        }
    }

    fn takes_several_inputs(&self) -> bool {
        matches!(self.factor, Factor::Input { .. })
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        Stream::check_alike(inputs)?;
        at_most("in_dsp", self.in_dsp, inputs[0].lanes)?;
        match &self.factor {
            Factor::Input { .. } => {
                equals("the number of inputs", inputs.len(), 2)?;
                equals("each input's channels", inputs[1].channels, inputs[0].channels)
            }
            Factor::BySign { slopes, .. } => equals("the number of slopes", slopes.len(), inputs[0].channels),
        }
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { range: product_range(self.factors(inputs)), ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let other_needs = inputs[1..].iter().map(|_| Box::new(|beat: usize| beat + 1) as _).collect();
        Pace { other_needs, ..Pace::beat_by_beat(inputs[0].beats(), 1) }
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let (input, factors) = (inputs[0], self.factors(inputs));
        let candidate = |lanes: usize| {
            let cells = 40 + 3 * lanes * product_range(factors).bits() as usize;
            let multipliers = goal.prices.multiplier_use(lanes, factors, digits_for(factors[1]), true);
            Candidate { multipliers, ..Candidate::new(lanes, cells as f64, || Self { in_dsp: 0, ..self.clone() }) }
        };
        part_sizes(input.channels).chain([input.lanes]).filter(|&it| goal.allows(input, it)).map(candidate).collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: None, queue: Some(&mut self.queue) }
    }

    fn set_dsp_blocks(&mut self, count: usize) {
        self.in_dsp = count;
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (b, stream, range) = (inputs[0].valid.builder(), streams[0], self.output(streams).range);
        b.stage("Takes a beat from every input at once, when there is room for the result.");
        let room = b.wire(Range::BIT);
        let take = (all(b, inputs.iter().map(|input| input.valid)) & room).named("take");
        inputs.iter().for_each(|input| input.ready.drive(take));
        b.watch(Watch::Busy, take);
        b.watch(Watch::Blocked, !room);

        let take = take.at_cycle(0);
        let beat = b.counter("beat", stream.beats_per_pixel(), take).value;
        let multipliers = Multipliers { in_dsp: self.in_dsp, digits: digits_for(self.factors(streams)[1]) };
        let products = b.each("lane", 0..stream.lanes, |lane| {
            b.stage("Takes the zeros off the codes, and finds the two factors.");
            let (multiplier, code) = (multipliers.get(lane), |input: usize| inputs[input].data[lane].at_cycle(0));
            let left = (code(0).register("first") - self.zero).register("left_factor");
            let right = match &self.factor {
                Factor::Input { zero } => code(1).register("second") + (multiplier.bias() - zero),
                Factor::BySign { slopes, one } => {
                    let slope = |beat: &[i64]| beat[lane.min(beat.len() - 1)] + multiplier.bias();
                    let slope = b.lookup("slopes", beat, &[slopes.chunks(stream.lanes).map(slope).collect()])[0];
                    left.negative().select(slope, one + multiplier.bias())
                }
            };
            multiply_add(multiplier, left, right.register("right_factor"), b.constant(0)).within(range)
        });
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 1 };
        let (has_room, output) = claimed_fifo(claims, take, take, &products);
        room.drive(has_room);
        output
    }
}
