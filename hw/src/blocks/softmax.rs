//! The softmax of each pixel's channels, with a table and a divider, and no multiplier.
//!
//! ```text
//! codes ─▶ FIFO ─▶ largest - code ─▶ table ─▶ FIFO ─▶ divider ─▶ quotients
//!   └─▶ largest ─────┘                 └─▶ sum ─────────┘
//! ```

use super::arithmetic::look_up;
use super::channelwise::larger;
use super::fifo::{Claims, claimed_fifo};
use super::rule::{Invalid, at_most, equals, require};
use super::{Candidate, Contract, Flow, Goal, Job, Jobs, Pace, Storage, Stream};
use crate::circuit::{Net, Range, Watch};
use serde::{Deserialize, Serialize};

/// From the entry of a pixel's last element into its FIFO until that room can be claimed again, with some to spare.
const RETURN_CYCLES: usize = 16;

/// Each element's power is `powers[(largest - code) >> shift]`, or the last of them. The output is that power times
/// `2^bits`, over the sum of its pixel's, rounded down. It takes one element in every cycle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Softmax {
    /// None is negative, and the first is positive.
    pub powers: Vec<i64>,
    pub shift: u32,
    pub bits: u32,
    /// The output beats that may be under way.
    pub queue: usize,
}

/// One element, and the total of its pixel.
struct Totalled<'b> {
    step: Net<'b>,
    value: Net<'b>,
    total: Net<'b>,
}

/// Holds each pixel's `count` values back until `combine` has made their total, which lies in `range`. A value enters
/// for each `step`, which `room` allows. One leaves, some cycles later, whenever the returned wire is high.
fn with_totals<'b>(
    (step, value, room): (Net<'b>, Net<'b>, Net<'b>),
    count: usize,
    (name, range, combine): (&str, Range, fn(Net<'b>, Net<'b>) -> Net<'b>),
) -> (Totalled<'b>, Net<'b>) {
    let b = step.builder();
    b.stage(&format!("Finds each pixel's {name}, while its elements wait in a FIFO."));
    let place = b.counter(&format!("{name}_in"), count, step);
    let (first, ends) = (place.value.equals(0).register(&format!("{name}_starts")), step & place.last);
    let total = b.register(name, range, None);
    let total = total.set_if(step, first.select(value, combine(*total, value)));
    let lag = total.cycle() - step.cycle() + RETURN_CYCLES;
    let claims = |outstanding, spacing| Claims { outstanding, beats: 1, spacing };
    let (values_fit, values) = claimed_fifo(claims(count + lag, 1), step, step, &[value]);
    let (totals_fit, totals) = claimed_fifo(claims(lag / count + 3, count), ends, ends, &[total]);
    room.drive(values_fit & totals_fit);

    b.stage(&format!("Takes each element with its pixel's {name}."));
    let (onward, cycle) = (b.wire(Range::BIT), totals.valid.cycle());
    let take = values.accept(totals.valid.untimed() & onward).untimed();
    let take = take.named(&format!("{name}_take"));
    totals.ready.drive(take & b.counter(&format!("{name}_out"), count, take).last);
    let [value, total] = [(&values, "element"), (&totals, "total")]
        .map(|(flow, what)| flow.data[0].at_cycle(cycle).register(&format!("{name}_{what}")));
    (Totalled { step: take.at_cycle(cycle), value, total }, onward)
}

/// `(part << bits) / whole`, one bit in each cycle. `part` is at most `whole`.
fn quotient<'b>(part: Net<'b>, whole: Net<'b>, bits: u32) -> Net<'b> {
    let (b, remainders) = (part.builder(), Range::new(0, whole.range().high));
    b.stage("Divides, from the top bit down: a bit is set where the divisor can be taken off the remainder.");
    let (mut remainder, mut quotient) = (part, b.constant(0));
    for bit in (0..=bits).rev() {
        let difference = remainder - whole;
        let short = difference.negative();
        quotient = quotient.join(!short, 1).register(&format!("quotient{bit}"));
        remainder = short.select(remainder, difference).within(remainders).register(&format!("remainder{bit}")) << 1;
    }
    quotient
}

impl Contract for Softmax {
    fn title(&self) -> (&'static str, &'static str) {
        ("softmax", "The softmax of each pixel's channels.")
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        equals("the input's lanes", inputs[0].lanes, 1)?;
        at_most("bits", self.bits as usize, 24)?;
        let sound = self.powers.first() > Some(&0) && self.powers.iter().all(|&power| power >= 0);
        require(sound, "the first power must be positive, and none negative")
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { range: Range::new(0, 1 << self.bits), ..inputs[0] }
    }

    /// A job is a pixel. Its elements pass the table and then the divider, once the last has arrived.
    fn pace(&self, inputs: &[Stream]) -> Pace {
        let count = inputs[0].channels;
        let jobs = Jobs::new(inputs[0].pixels, 1, move |pixel| Job::passing((pixel + 1) * count, (pixel + 1) * count));
        Pace { cycles_per_job: count, claim_lead: count, last_step: 2 * (count - 1), ..Pace::single_cycle(jobs) }
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        Candidate::only(self, goal.allows(inputs[0], 1).then_some(1))
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: None, queue: Some(&mut self.queue) }
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (b, Stream { channels, range, .. }) = (inputs[0].valid.builder(), streams[0]);
        b.stage("Takes an element whenever there is room for it.");
        let room = b.wire(Range::BIT);
        let take = inputs[0].accept(room).named("take").at_cycle(0);
        let code = inputs[0].data[0].at_cycle(0).register("code");
        let (codes, room) = with_totals((take, code, room), channels, ("largest", range, larger));

        b.stage("Looks up the power of each element's distance from the largest.");
        let distance = (codes.total - codes.value).within(Range::new(0, range.high - range.low)).register("distance");
        let power = look_up("powers", distance >> self.shift, 0, &self.powers);
        let sums = Range::new(0, power.range().high * channels as i64);
        let (powers, room) = with_totals((codes.step, power, room), channels, ("sum", sums, |a, b| a + b));

        let share = quotient(powers.value, powers.total, self.bits).within(self.output(streams).range);
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: 1 };
        let (has_room, output) = claimed_fifo(claims, powers.step, powers.step, &[share]);
        room.drive(has_room);
        b.watch(Watch::Busy, powers.step);
        b.watch(Watch::Blocked, !room);
        output
    }
}
