//! Windows in which each channel stays apart: max-pool, sum-pool and depthwise convolution.
//!
//! Each lane reduces the taps of one channel, `ports` taps in a cycle. A max-pool passes them down a chain of
//! comparators with a register after each; the last comparator keeps the running maximum.

use super::fifo::{Claims, claimed_fifo};
use super::multiplier::{Multipliers, Partial, adder_tree, digits_for, tree_cycles};
use super::requantiser::{dot_range, offset_range};
use super::rule::{Invalid, at_most, divides, equals, positive, require};
use super::window::{Emission, READ_CYCLES, Scan, Tap};
use super::{Axis, Flow, Pace, Requantiser, Stream};
use crate::circuit::{LOOKUP_CYCLES, Net, Range};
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
    /// The input beats that the line buffer holds.
    pub buffer: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

pub fn larger<'b>(a: Net<'b>, b: Net<'b>) -> Net<'b> {
    a.less(b).select(b, a)
}

impl Channelwise {
    pub(super) fn check(&self, input: Stream) -> Result<(), Invalid> {
        Axis::check_both(self.rows, self.columns, input)?;
        input.check_fill(self.fill)?;
        positive([("ports", self.ports)])?;
        at_most("ports", self.ports, self.taps())?;
        match &self.reduction {
            Reduction::Max => require(self.requantiser.is_none(), "a maximum takes no requantiser")?,
            Reduction::Sum => divides(("ports", self.ports), ("the taps", self.taps()))?,
            Reduction::Weighted { weights, in_dsp } => {
                equals("the number of weights", weights.len(), input.channels * self.taps())?;
                at_most("in_dsp", *in_dsp, input.lanes * self.ports)?;
            }
        }
        let pixels = self.rows.outputs * self.columns.outputs;
        self.requantiser.as_ref().map_or(Ok(()), |requantiser| requantiser.check_shift_only(pixels, input.channels))
    }

    fn taps(&self) -> usize {
        self.rows.taps * self.columns.taps
    }

    fn steps(&self) -> usize {
        self.taps().div_ceil(self.ports)
    }

    fn result_range(&self, input: Stream) -> Range {
        let sum = |channel: usize| match &self.reduction {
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

    pub fn output(&self, input: Stream) -> Stream {
        let range = self.requantiser.as_ref().map_or_else(|| self.result_range(input), |it| it.output);
        Stream { pixels: self.rows.outputs * self.columns.outputs, range, ..input }
    }

    fn multipliers(&self, input: Stream) -> Option<Multipliers> {
        let Reduction::Weighted { weights, in_dsp } = &self.reduction else { return None };
        let digits = digits_for(Range::spanning(weights.iter().map(|&weight| weight.into())));
        Some(Multipliers { count: input.lanes * self.ports, in_dsp: *in_dsp, digits })
    }

    /// From a step's words to their maximum or sum.
    fn step_cycles(&self, input: Stream) -> usize {
        match self.reduction {
            Reduction::Max => self.ports - 1,
            _ => self.multipliers(input).map_or(tree_cycles(self.ports, 0), |it| it.cycles(self.ports)),
        }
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
        }
    }

    fn requantiser_cycles(&self) -> usize {
        self.requantiser.as_ref().map_or(0, Requantiser::cycles)
    }

    pub fn pace(&self, input: Stream) -> Pace {
        Pace {
            jobs: self.scan(input).jobs(input.beats_per_pixel(), |job| job + 1),
            cycles_per_job: self.steps(),
            claim_lead: self.steps(),
            latency: READ_CYCLES + self.step_cycles(input) + self.requantiser_cycles() + 3,
        }
    }

    pub fn describe<'b>(&self, stream: Stream, input: &Flow<'b>) -> Flow<'b> {
        let b = input.valid.builder();
        let room = b.wire(Range::BIT);
        let windows = self.scan(stream).describe(stream, input, room);
        let (output, range, steps) = (self.output(stream), self.result_range(stream), self.steps());

        b.stage("Follows each window down the pipeline, to fetch its weights and mark its first and last steps.");
        let weights_due =
            b.burst("fetching", steps, windows.start.delay_flag("weights_due", READ_CYCLES - LOOKUP_CYCLES - 1));
        let weight_address = b.counter("weight_address", stream.beats_per_pixel() * steps, weights_due.active).value;
        let offset_due = windows.start.delay_flag("offset_due", READ_CYCLES + self.step_cycles(stream) - LOOKUP_CYCLES);
        let first = offset_due.delay("first_step", LOOKUP_CYCLES);
        let shift_due =
            (weights_due.active & weights_due.step.last).delay_flag("last_step", self.step_cycles(stream) + 1);
        let write = shift_due.delay_flag("valid", LOOKUP_CYCLES + self.requantiser_cycles());
        let counted = [("offset", offset_due), ("shift", shift_due)];
        let addresses = self.requantiser.as_ref().map(|it| counted.map(|(name, due)| it.address(name, output, due)));

        let lane = |lane: usize| {
            let taps: Vec<_> = windows.ports.iter().map(|word| word[lane]).collect();
            let result = b.register("result", range, None);
            if self.reduction == Reduction::Max {
                b.stage("A chain of comparators, one for each port. The last keeps the window's maximum.");
                let link = |best, (delay, tap): (usize, &Net<'b>)| {
                    larger(best, tap.delay(&format!("tap{}", delay + 1), delay)).register(&format!("best{}", delay + 1))
                };
                let best = taps[1..].iter().enumerate().fold(taps[0], link);
                result.set(if steps == 1 { best } else { first.select(best, larger(*result, best)) });
                return *result;
            }
            let sum = adder_tree(self.terms(stream, lane, &taps, weight_address), self.step_cycles(stream));
            b.stage("Adds up a window's steps, from any offset that the requantiser has.");
            let requantise = self.requantiser.as_ref().zip(addresses).map(|(it, at)| (it, it.lane(output, lane), at));
            let offset = requantise.as_ref().map_or(b.constant(0), |(_, rescales, [address, _])| {
                b.lookup("offsets", *address, &[rescales.iter().map(|rescale| rescale.offset).collect()])[0]
            });
            result.set(sum.add_to(if steps == 1 { offset } else { first.select(offset, *result) }));
            requantise.map_or(*result, |(it, rescales, [_, address])| it.narrow(&rescales, address, *result))
        };
        let results = b.each("lane", 0..stream.lanes, lane);
        let claims = Claims { outstanding: self.queue, beats: 1, spacing: steps };
        let (has_room, output) = claimed_fifo(claims, windows.claim, write, &results);
        room.drive(has_room);
        output
    }

    /// One lane's taps, weighted if need be.
    fn terms<'b>(&self, stream: Stream, lane: usize, taps: &[Net<'b>], address: Net<'b>) -> Vec<Partial<'b>> {
        let (Reduction::Weighted { weights, .. }, Some(multipliers)) = (&self.reduction, self.multipliers(stream))
        else {
            return taps.iter().map(|&tap| Partial::whole(tap)).collect();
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
        let stored = b.lookup("weights", address, &columns);
        b.each("port", 0..self.ports, |port| multiplier(port).product(taps[port], stored[port])).concat()
    }
}
