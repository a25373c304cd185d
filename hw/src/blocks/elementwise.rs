//! Adds its input streams element by element, and requantises the sums with any multipliers.

use super::fifo::{Claims, claimed_fifo};
use super::multiplier::{Multiplier, Partial, digit_bias, digit_product, digits_for, sum_of_products};
use super::rule::{Invalid, equals};
use super::sizes::part_sizes;
use super::stream::all;
use super::{Candidate, Contract, Flow, Goal, Pace, Requantiser, Storage, Stream};
use crate::circuit::{Net, Range, Watch};
use serde::{Deserialize, Serialize};

/// All inputs have the same lanes. Takes a beat in every cycle unless it multiplies serially.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Elementwise {
    pub requantiser: Requantiser,
    /// Reuses one adder in each lane for every two bits of the multipliers.
    pub serial: bool,
    /// The output beats that may be under way.
    pub queue: usize,
}

#[derive(Clone, Copy)]
enum Scaling {
    Shift(u32),
    Serial { digits: u32 },
    Parallel { digits: u32 },
}

impl Elementwise {
    fn scaling(&self) -> Scaling {
        let digits = digits_for(self.requantiser.multipliers());
        match self.requantiser.left_shift() {
            Some(bits) => Scaling::Shift(bits),
            None if self.serial => Scaling::Serial { digits },
            None => Scaling::Parallel { digits },
        }
    }

    fn cycles_per_beat(&self) -> usize {
        if let Scaling::Serial { digits } = self.scaling() { digits as usize } else { 1 }
    }
}

impl Contract for Elementwise {
    fn title(&self) -> (&'static str, &'static str) {
        ("rescale", "Adds its inputs, and requantises the sums.")
    }

    fn takes_several_inputs(&self) -> bool {
        true
    }

    fn takes_several_pixels(&self) -> bool {
        true
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        Stream::check_alike(inputs)?;
        let Stream { pixels, channels, .. } = inputs[0];
        inputs.iter().try_for_each(|input| equals("each input's channels", input.channels, channels))?;
        self.requantiser.check(pixels, channels)
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        Stream { range: self.requantiser.output, ..inputs[0] }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let other_needs = inputs[1..].iter().map(|_| Box::new(|beat: usize| beat + 1) as _).collect();
        Pace { other_needs, ..Pace::beat_by_beat(inputs[0].beats(), self.cycles_per_beat()) }
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let (input, factors) = (inputs[0], [goal.sums, self.requantiser.multipliers()]);
        let (digits, multiplies) = (digits_for(factors[1]), self.requantiser.left_shift().is_none());
        let candidate = |(lanes, serial): (usize, bool)| {
            let cycles = Stream { lanes, ..input }.beats() * if serial { digits as usize } else { 1 };
            let cells = lanes * (100 + goal.sums.bits() as usize * if serial { 6 } else { 2 });
            (cycles <= goal.cycles).then(|| Candidate {
                multipliers: goal.prices.multiplier_use(
                    if multiplies && !serial { lanes } else { 0 },
                    factors,
                    digits,
                    false,
                ),
                pauses_input: serial,
                ..Candidate::new(lanes, cells as f64, move || Self { serial, ..self.clone() })
            })
        };
        let lanes = part_sizes(input.channels).chain([input.lanes]);
        lanes.flat_map(|lanes| [(lanes, false), (lanes, multiplies)]).filter_map(candidate).collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: None, queue: Some(&mut self.queue) }
    }

    fn method(&self) -> Option<String> {
        self.serial.then(|| "serial rescaler".into())
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (b, stream) = (inputs[0].valid.builder(), streams[0]);
        b.stage("Takes a beat from every input at once, when there is room for the result, and follows it down.");
        let (room, take) = (b.wire(Range::BIT), b.wire(Range::BIT).named("take"));
        let work = b.burst("working", self.cycles_per_beat(), take);
        let is_free = room & work.free();
        take.drive(all(b, inputs.iter().map(|input| input.valid)) & is_free);
        inputs.iter().for_each(|input| input.ready.drive(if inputs.len() == 1 { is_free } else { take }));
        b.watch(Watch::Busy, work.active);
        b.watch(Watch::Blocked, !room);

        let (take, digit) = (take.at_cycle(0), work.step.value.at_cycle(1));
        let address = self.requantiser.address("input", stream, take).register_if("address", take);
        let lane = |lane: usize| {
            b.stage("Adds the inputs, and looks up the sum's multiplier.");
            let rescales = self.requantiser.lane(stream, lane);
            let terms = b.each("input", inputs, |input| input.data[lane].register_if("term", take));
            let sum = terms.into_iter().fold(b.constant(0), |sum, term| sum + term).register("sum");
            let sum = sum.until(address.cycle() + b.pipeline().lookup_cycles);
            let multiplier = |digits: u32| {
                let (bias, room) = (digit_bias(digits), self.requantiser.room.map(|room| room.multipliers));
                let column = rescales.iter().map(|it| it.multiplier + bias).collect();
                b.parameters_for(sum, ("multipliers", address), column, room.map(|room| room.moved(bias)))
            };
            let product = match self.scaling() {
                Scaling::Shift(bits) => Partial::whole(sum << bits),
                Scaling::Serial { digits } => serial_product(sum, multiplier(digits), digits, digit.until(sum.cycle())),
                Scaling::Parallel { digits } => {
                    sum_of_products(Multiplier::Logic { digits }.product(sum, multiplier(digits)), sum.cycle())
                }
            };
            b.stage("Adds the offset to the product.");
            let (offsets, room) = (rescales.iter().map(|it| it.offset).collect(), self.requantiser.room);
            let offset = b.parameters_for(product.value, ("offsets", address), offsets, room.map(|room| room.sums));
            self.requantiser.narrow(&rescales, address, product.add_to(offset).register("scaled"))
        };
        let codes = b.each("lane", 0..stream.lanes, lane);
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: self.cycles_per_beat() };
        let (has_room, output) = claimed_fifo(claims, take, take, &codes);
        room.drive(has_room);
        output
    }
}

/// Multiplies from the top digit down, one for each `step`.
fn serial_product<'b>(left: Net<'b>, right: Net<'b>, digits: u32, step: Net<'b>) -> Partial<'b> {
    left.builder().stage("Multiplies by one base-4 digit in each cycle, from the top down.");
    let choices: Vec<_> = (0..digits).rev().map(|digit| (right >> (2 * digit)).low_bits(2)).collect();
    let term = digit_product(left, step.choose(&choices)).register("partial");
    let (values, bias) = (left.range(), digit_bias(digits));
    let extremes = [right.range().low - bias, right.range().high - bias];
    let range = Range::spanning(extremes.into_iter().flat_map(|right| [right * values.low, right * values.high]));
    let product = left.builder().register("product", range, None);
    let product = product
        .set(term.add_to(step.equals(0).register("first_digit").select(0, (*product << 2).modulo(range.bits()))));
    Partial::whole(product.later(digits as usize - 1))
}
