//! Windows in which each channel stays apart: max-pool, sum-pool and depthwise convolution.
//!
//! Each lane reduces the taps of one channel, `ports` taps in a cycle. A max-pool passes them down a chain of
//! comparators with a register after each; the last comparator keeps the running maximum.

use super::fifo::{Claims, claimed_fifo};
use super::multiplier::{Multipliers, Partial, adder_tree, digits_for, sum_of_products};
use super::requantiser::{dot_range, offset_range};
use super::rule::{Invalid, at_most, divides, equals, positive, require};
use super::sizes::part_sizes;
use super::totals::{STEPS, Totals};
use super::window::{Emission, Repeat, Scan, Tap, Windows, port_price};
use super::{Axis, Candidate, Contract, Flow, Goal, Pace, Requantiser, Storage, Stream, WindowRoom, wants_dsp};
use crate::circuit::{Net, Range};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reduction {
    Max,
    /// The ports divide the taps.
    Sum,
    /// Weights go by channel, row and column. `in_dsp` of the multipliers are DSP blocks.
    Weighted {
        weights: Vec<i16>,
        in_dsp: usize,
    },
}

/// Gives one beat for every `ceil(taps / ports)` cycles, with the lanes of its input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channelwise {
    pub rows: Axis,
    pub columns: Axis,
    /// The value of the padding.
    pub fill: i64,
    pub reduction: Reduction,
    pub ports: usize,
    /// Its multipliers are all one. Without it, the block gives its plain results.
    pub requantiser: Option<Requantiser>,
    /// With this, any weights are loaded.
    #[serde(default)]
    pub room: Option<WindowRoom>,
    /// The input beats that the line buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

pub fn larger<'b>(a: Net<'b>, b: Net<'b>) -> Net<'b> {
    a.less(b).select(b, a)
}

impl Contract for Channelwise {
    fn title(&self) -> (&'static str, &'static str) {
        match self.reduction {
            Reduction::Max => ("max_pool", "The largest code under each window."),
            Reduction::Sum => ("sum_pool", "The sum under each window."),
            Reduction::Weighted { .. } => ("depthwise", "A depthwise convolution."),
        }
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let input = inputs[0];
        Axis::check_both(self.rows, self.columns, input)?;
        input.check_fill(self.fill)?;
        positive([("ports", self.ports)])?;
        at_most("ports", self.ports, self.taps())?;
        match &self.reduction {
            Reduction::Max => require(self.requantiser.is_none(), "a maximum takes no requantiser")?,
            Reduction::Sum => divides(("ports", self.ports), ("the taps", self.taps()))?,
            Reduction::Weighted { weights, in_dsp } => {
                equals("the number of weights", weights.len(), input.channels * self.taps())?;
                WindowRoom::check(self.room, weights)?;
                at_most("in_dsp", *in_dsp, input.lanes * self.ports)?;
            }
        }
        let pixels = self.rows.outputs * self.columns.outputs;
        self.requantiser.as_ref().map_or(Ok(()), |requantiser| requantiser.check_shift_only(pixels, input.channels))
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let input = inputs[0];
        let range = self.requantiser.as_ref().map_or_else(|| self.result_range(input), |it| it.output);
        Stream { pixels: self.rows.outputs * self.columns.outputs, range, ..input }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        Pace::in_steps(self.scan(inputs[0]).jobs(inputs[0].beats_per_pixel(), |job| job + 1), self.steps())
    }

    fn candidates(&self, inputs: &[Stream], goal: Goal) -> Vec<Candidate<'_>> {
        let lanes =
            part_sizes(inputs[0].channels).chain([inputs[0].lanes]).filter(|&lanes| goal.allows(inputs[0], lanes));
        lanes.filter_map(|lanes| self.candidate(Stream { lanes, ..inputs[0] }, goal)).collect()
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: Some(&mut self.buffer), queue: Some(&mut self.queue) }
    }

    fn set_dsp_blocks(&mut self, count: usize) {
        if let Reduction::Weighted { in_dsp, .. } = &mut self.reduction {
            *in_dsp = count;
        }
    }

    fn method(&self) -> Option<String> {
        (self.ports > 1 || self.is_weighted()).then(|| format!("{} of its taps at once", self.ports))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        let (stream, input) = (streams[0], &inputs[0]);
        let b = input.valid.builder();
        let room = b.wire(Range::BIT);
        let windows =
            self.scan(stream).describe_loading(stream, input, room, self.room.is_some_and(|it| it.loads_fill));
        b.stage(STEPS);
        let fetch = windows.ports[0][0].cycle() - b.pipeline().lookup_cycles;
        let steps = b.burst("fetching", self.steps(), windows.start.flag_until(fetch - 1));
        let last_step = (steps.active & steps.step.last).named("last_step");
        let results = match self.reduction {
            Reduction::Max => b.each("lane", 0..stream.lanes, |lane| self.maximum(&windows, lane)),
            _ => self.sums(stream, &windows, steps.active, last_step),
        };
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: self.steps() };
        let (has_room, output) = claimed_fifo(claims, windows.claim, last_step, &results);
        room.drive(has_room);
        output
    }
}

impl Channelwise {
    fn is_weighted(&self) -> bool {
        matches!(self.reduction, Reduction::Weighted { .. })
    }

    /// The block with the fewest ports that keep the rate on these lanes.
    fn candidate(&self, input: Stream, goal: Goal) -> Option<Candidate<'_>> {
        let (Goal { prices, weights, .. }, taps, lanes, words) =
            (goal, self.taps(), input.lanes, input.beats_per_pixel());
        let most_steps = goal.cycles / (self.rows.outputs * self.columns.outputs * words);
        let allowed = |&ports: &usize| self.reduction != Reduction::Sum || taps.is_multiple_of(ports);
        let ports = part_sizes(taps).filter(allowed).find(|&ports| taps.div_ceil(ports) <= most_steps)?;
        let (steps, count) = (taps.div_ceil(ports), if self.is_weighted() { lanes * ports } else { 0 });
        let dsp_wanted = (words * steps > 1 || self.room.is_some()) && wants_dsp(weights);
        let multipliers = prices.multiplier_use(count, [input.range, weights], digits_for(weights), dsp_wanted);

        let (bits, buffer) = (input.range.bits() as usize, (self.rows.span() * self.columns.input + 4) * words);
        let lane =
            ports * 2 * bits + 2 * goal.sums.bits() as usize + if self.reduction == Reduction::Max { 0 } else { 60 };
        let cells = ports as f64 * port_price(prices, buffer, lanes * bits, steps) + (lanes * lane) as f64;
        Some(Candidate { multipliers, ..Candidate::new(lanes, cells, move || Self { ports, ..self.clone() }) })
    }

    fn taps(&self) -> usize {
        self.rows.taps * self.columns.taps
    }

    fn steps(&self) -> usize {
        self.taps().div_ceil(self.ports)
    }

    fn result_range(&self, input: Stream) -> Range {
        let sum = |channel: usize| match &self.reduction {
            Reduction::Weighted { .. } if let Some(room) = self.room => room.sums(self.taps(), input.range),
            Reduction::Weighted { weights, .. } => {
                dot_range(weights[channel * self.taps()..][..self.taps()].iter().map(|&it| it.into()), input.range)
            }
            _ => dot_range([self.taps() as i64], input.range),
        };
        match self.reduction {
            Reduction::Max => input.range,
            _ => offset_range(self.requantiser.as_ref(), (0..input.channels).map(sum)),
        }
    }

    fn multipliers(&self) -> Option<Multipliers> {
        let Reduction::Weighted { weights, in_dsp } = &self.reduction else { return None };
        let own = || Range::spanning(weights.iter().map(|&weight| weight.into()));
        let digits = digits_for(self.room.map_or_else(own, |room| room.weights));
        Some(Multipliers { in_dsp: *in_dsp, digits })
    }

    fn scan(&self, input: Stream) -> Scan {
        // A step that runs out of taps repeats the last, which changes no maximum and meets a weight of zero.
        let tap = |tap: usize| {
            let tap = tap.min(self.taps() - 1);
            let (row, column) = (tap / self.columns.taps, tap % self.columns.taps);
            Tap { row: row * self.rows.dilation, column: column * self.columns.dilation, word: 0 }
        };
        Scan {
            rows: self.rows,
            columns: self.columns,
            words_per_pixel: input.beats_per_pixel(),
            program: (0..self.steps()).map(|step| (step * self.ports..).take(self.ports).map(tap).collect()).collect(),
            folds: input.beats_per_pixel(),
            reads: self.steps(),
            period: self.steps(),
            emission: Emission::every(1),
            fill: self.fill,
            buffer: self.buffer,
            repeat: Repeat::BY_WORD,
            watched: true,
        }
    }

    fn maximum<'b>(&self, windows: &Windows<'b>, lane: usize) -> Net<'b> {
        let b = windows.start.builder();
        b.stage("A chain of comparators, one for each port. The last keeps the window's maximum.");
        let link = |best, port: usize| larger(best, windows.ports[port][lane]).register(&format!("best{port}"));
        let best = (1..self.ports).fold(windows.ports[0][lane], link);
        let result = b.register("result", best.range(), None);
        result.set(if self.steps() == 1 { best } else { windows.start.select(best, larger(*result, best)) })
    }

    /// Each lane's sum over a window, requantised. `step` marks each step in time to fetch its weights.
    fn sums<'b>(&self, stream: Stream, windows: &Windows<'b>, step: Net<'b>, last_step: Net<'b>) -> Vec<Net<'b>> {
        let (b, output, range) = (step.builder(), self.output(&[stream]), self.result_range(stream));
        let address = b.counter("weight_address", stream.beats_per_pixel() * self.steps(), step).value;
        let sums = b.each("lane", 0..stream.lanes, |lane| self.step_sum(stream, lane, windows, address));
        let totals = Totals { requantiser: self.requantiser.as_ref(), output, range, steps: self.steps(), divisor: 1 };
        totals.describe(&sums, windows.start, last_step)
    }

    /// The sum of one lane's taps in one step, weighted if need be.
    fn step_sum<'b>(&self, stream: Stream, lane: usize, windows: &Windows<'b>, address: Net<'b>) -> Partial<'b> {
        let taps: Vec<_> = windows.ports.iter().map(|word| word[lane]).collect();
        let (Reduction::Weighted { weights, .. }, Some(multipliers)) = (&self.reduction, self.multipliers()) else {
            return adder_tree(taps.into_iter().map(Partial::whole).collect());
        };
        let multiplier = |port: usize| multipliers.get(lane * self.ports + port);
        let weight = |port: usize, word: usize| {
            let (channel, tap) = (word / self.steps() * stream.lanes + lane, word % self.steps() * self.ports + port);
            let weight = weights.get(channel * self.taps() + tap).filter(|_| tap < self.taps());
            weight.map_or(0, |&weight| weight.into()) + multiplier(port).bias()
        };
        let words = stream.beats_per_pixel() * self.steps();
        let columns: Vec<_> = (0..self.ports).map(|port| (0..words).map(|word| weight(port, word)).collect()).collect();
        let b = address.builder();
        b.stage("Looks up the weights of each step.");
        let room = self
            .room
            .map(|room| Vec::from_iter((0..self.ports).map(|port| room.weights.moved(multiplier(port).bias()))));
        let stored = b.parameters("weights", address, &columns, room.as_deref());
        let terms = b.each("port", 0..self.ports, |port| multiplier(port).product(taps[port], stored[port]));
        sum_of_products(terms.concat(), taps[0].cycle())
    }
}
