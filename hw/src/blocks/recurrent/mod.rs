//! The recurrent half of a GRU or an LSTM. The layer before it has already weighed each step's input.
//!
//! ```text
//! weighed input ─▶ ring ────────────┐
//!                                   ▼
//!     ┌─▶ state ─▶ lanes of weights ─▶ + ─▶ table ─▶ cell ─┬─▶ FIFO
//!     └────────────────────────────────────────────────────┘
//! ```
//!
//! A step starts once all its input has arrived and its output has room, and then runs for a fixed number of cycles.
//! It takes the rows of the weights in turn, `lanes` weights in a cycle. This file has that sequence, and [`cell`] the
//! arithmetic.

mod cell;

use super::fifo::{Claims, claimed_fifo};
use super::multiplier::digits_for;
use super::requantiser::dot_range;
use super::ring::RingWriter;
use super::rule::{Invalid, at_most, equals, positive, require};
use super::sizes::part_sizes;
use super::stream::all;
use super::{Candidate, Contract, Flow, Goal, Job, Jobs, MultiplierUse, Pace, Storage, Stream};
use crate::circuit::{Net, Range, Watch};
use cell::Control;
use serde::{Deserialize, Serialize};

/// The cycles after a phase, in which its last unit passes through the cell and into the state. No pipeline that the
/// planner uses is longer, so the rate does not depend on its depth.
const PAUSE_CYCLES: usize = 64;
/// The cycles before and after the loading of a first state, in which it leaves its ring and reaches the memories.
const LOAD_MARGIN: usize = 6;
/// From the sequencer's count to the flags that follow it.
const FLAG_CYCLES: usize = 4;

/// A cell's gates are rows of its weights, and channels of its input, in the order given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CellKind {
    /// For each unit: the input, forget and output gates, and the candidate.
    Lstm,
    /// All the reset gates, which apply before the candidates' weights. Then each unit's update gate and candidate.
    Gru,
    /// For each unit: the reset and update gates, and the candidate, whose weighed state the reset applies to.
    GruResetAfter,
}

/// The first input has a pixel for each step. Any others hold the first state, as one pixel: the hidden state, and for
/// an LSTM the memory. Otherwise that is zero. All have one lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recurrent {
    pub kind: CellKind,
    pub units: usize,
    /// By row and unit. A row's sum starts from its bias, and is shifted right by `sum_shift`.
    pub weights: Vec<i16>,
    pub biases: Vec<i64>,
    pub sum_shift: u32,
    /// Is taken off the input, which is then shifted left by `input_shift`.
    pub zero: i64,
    pub input_shift: i32,
    /// A state of `2^fraction` means one.
    pub fraction: u32,
    /// The tanh of a gate's sum, shifted right by `gate_shift`. Its middle entry is that of zero. A sigmoid shifts by
    /// one more, and adds one.
    pub gate_table: Vec<i64>,
    pub gate_shift: u32,
    /// The same for an LSTM's memory, which saturates at `limit` on either side.
    pub memory_table: Vec<i64>,
    pub memory_shift: u32,
    pub limit: i64,
    /// Whether each unit's memory leaves too, in a second lane.
    pub gives_memory: bool,
    /// Whether each frame goes on from the state of the one before. Only reset then clears it.
    #[serde(default)]
    pub continuous: bool,
    /// The weights that are multiplied in one cycle.
    pub lanes: usize,
    /// How many of the multipliers are DSP blocks. The cell's own come last, and all together.
    pub in_dsp: usize,
    /// The output beats that may be under way.
    pub queue: usize,
}

impl Recurrent {
    /// The rows of each run that needs the one before it to be complete.
    fn phases(&self) -> Vec<usize> {
        match self.kind {
            CellKind::Lstm => vec![4 * self.units],
            CellKind::Gru => vec![self.units, 2 * self.units],
            CellKind::GruResetAfter => vec![3 * self.units],
        }
    }

    fn rows(&self) -> usize {
        self.phases().iter().sum()
    }

    /// The cycles that each step leaves for loading a state, which only a frame's first does.
    fn load_cycles(&self, inputs: &[Stream]) -> usize {
        if inputs.len() > 1 { self.units + 2 * LOAD_MARGIN } else { 0 }
    }

    fn step_cycles(&self, inputs: &[Stream], lanes: usize) -> usize {
        self.load_cycles(inputs) + self.rows() * self.units.div_ceil(lanes) + self.phases().len() * PAUSE_CYCLES
    }

    /// From minus one to one.
    fn unit_range(&self) -> Range {
        Range::new(-1 << self.fraction, 1 << self.fraction)
    }

    fn hidden_range(&self, inputs: &[Stream]) -> Range {
        inputs.get(1).map_or(self.unit_range(), |first| first.range.union(self.unit_range()))
    }

    /// Of what each unit keeps for itself: an LSTM's memory, or a GRU's hidden state.
    fn own_range(&self, inputs: &[Stream]) -> Range {
        let memory = Range::new(-self.limit, self.limit);
        match self.kind {
            CellKind::Lstm => inputs.get(2).map_or(memory, |first| first.range.union(memory)),
            _ => self.hidden_range(inputs),
        }
    }

    fn sum_range(&self, inputs: &[Stream]) -> Range {
        let row = |(weights, &bias): (&[i16], &i64)| {
            let Range { low, high } = dot_range(weights.iter().map(|&it| it.into()), self.hidden_range(inputs));
            Range::new(low + bias, high + bias)
        };
        self.weights.chunks(self.units).zip(&self.biases).map(row).fold(Range::BIT, Range::union)
    }
}

/// An input that waits in a ring. A step starts only once all its beats are there, so they are read with no handshake.
struct Queue<'b> {
    /// High while a whole batch waits, beyond those that steps have claimed.
    whole: Net<'b>,
    /// A wire, to be driven high for each beat that is read. That is cycle 0 of `code`.
    take: Net<'b>,
    code: Net<'b>,
}

impl<'b> Queue<'b> {
    /// Holds at least `beats`, in batches of `count`. `claims` marks each step that will read a batch.
    fn new(input: &Flow<'b>, count: usize, beats: usize, claims: Net<'b>) -> Self {
        let b = claims.builder();
        let depth = (beats + RingWriter::late_words(b)).next_power_of_two();
        let (ring, take) = (RingWriter::new(input, Range::below(2 * depth)), b.wire(Range::BIT));
        b.stage("Counts the words that have been read, and the steps and first states that wait.");
        let next = b.counter("next", 2 * depth, take).value;
        ring.keep_from(next, depth);
        let complete = (ring.write & b.counter("beat", count, ring.write).last).register_flag("complete");
        let code = ring.read(depth, next.low_bits(depth.ilog2()).at_cycle(0))[0].register("code");
        Self { whole: b.backlog("batches", depth / count, complete, claims), take, code }
    }
}

/// A flag that is high while `time` passes through each of `spans`, [`FLAG_CYCLES`] after the step's start at most.
fn during<'b>(name: &str, time: Net<'b>, spans: &[[usize; 2]]) -> Net<'b> {
    let b = time.builder();
    let [opens, closes] = [(0, "opens"), (1, "closes")].map(|(end, what)| {
        let any = spans.iter().fold(b.constant(0), |any, span| any | time.equals(span[end] as i64 + 1));
        any.register_flag(&format!("{name}_{what}"))
    });
    let flag = b.register(name, Range::BIT, Some(0));
    flag.set(opens | (*flag & !closes))
}

impl Contract for Recurrent {
    fn title(&self) -> (&'static str, &'static str) {
        if self.kind == CellKind::Lstm { ("lstm", "The cells of an LSTM.") } else { ("gru", "The cells of a GRU.") }
    }

    fn takes_several_inputs(&self) -> bool {
        true
    }

    fn rules(&self, inputs: &[Stream]) -> Result<(), Invalid> {
        let is_lstm = self.kind == CellKind::Lstm;
        positive([("units", self.units), ("lanes", self.lanes)])?;
        at_most("lanes", self.lanes, self.units)?;
        at_most("fraction", self.fraction as usize, 16)?;
        equals("the number of weights", self.weights.len(), self.rows() * self.units)?;
        equals("the number of biases", self.biases.len(), self.rows())?;
        equals("the input's channels", inputs[0].channels, self.rows())?;
        inputs.iter().try_for_each(|input| equals("each input's lanes", input.lanes, 1))?;
        require(!self.continuous || inputs.len() == 1, "a continuous cell takes no first state")?;
        for state in &inputs[1..] {
            equals("the number of inputs", inputs.len(), 2 + usize::from(is_lstm))?;
            equals("a first state's elements", state.elements(), self.units)?;
        }
        require(if is_lstm { self.limit > 0 } else { !self.gives_memory }, "only an LSTM has a memory, and a limit")?;
        let sound =
            |table: &[i64]| !table.is_empty() && self.unit_range().holds(Range::spanning(table.iter().copied()));
        require(sound(&self.gate_table) && (!is_lstm || sound(&self.memory_table)), "a table must lie from -1 to 1")
    }

    fn output(&self, inputs: &[Stream]) -> Stream {
        let (hidden, lanes) = (self.hidden_range(inputs), 1 + usize::from(self.gives_memory));
        let range = if self.gives_memory { hidden.union(self.own_range(inputs)) } else { hidden };
        Stream { pixels: inputs[0].pixels, channels: lanes * self.units, lanes, range }
    }

    fn pace(&self, inputs: &[Stream]) -> Pace {
        let (rows, units, cycles) = (self.rows(), self.units, self.step_cycles(inputs, self.lanes));
        let jobs = Jobs::new(inputs[0].pixels, 1, move |step| Job::passing((step + 1) * rows, (step + 1) * units));
        Pace {
            other_needs: inputs[1..].iter().map(|_| Box::new(move |_| units) as _).collect(),
            cycles_per_job: cycles,
            claim_lead: cycles,
            last_step: cycles - PAUSE_CYCLES + FLAG_CYCLES,
            ..Pace::single_cycle(jobs)
        }
    }

    fn candidates(&self, inputs: &[Stream], Goal { cycles, prices, weights, .. }: Goal) -> Vec<Candidate<'_>> {
        let fewest = part_sizes(self.units).find(|&lanes| inputs[0].pixels * self.step_cycles(inputs, lanes) <= cycles);
        let candidate = |lanes: usize| {
            let (hidden, words) = (self.hidden_range(inputs), self.rows() * self.units.div_ceil(lanes));
            let of_rows = prices.multiplier_use(lanes, [hidden, weights], digits_for(weights), true);
            let multipliers = MultiplierUse { count: of_rows.count + self.cell_multipliers(inputs), ..of_rows };
            let cells = prices.memory(words, lanes * weights.bits() as usize, true) + 700.0 + 60.0 * lanes as f64;
            Candidate { multipliers, ..Candidate::new(1, cells, move || Self { lanes, in_dsp: 0, ..self.clone() }) }
        };
        Vec::from_iter(fewest.map(candidate))
    }

    fn storage(&mut self) -> Storage<'_> {
        Storage { buffer: None, queue: Some(&mut self.queue) }
    }

    fn set_dsp_blocks(&mut self, count: usize) {
        self.in_dsp = count;
    }

    fn method(&self) -> Option<String> {
        Some(format!("{} of a row's weights at once", self.lanes))
    }

    fn circuit<'b>(&self, streams: &[Stream], inputs: &[Flow<'b>]) -> Flow<'b> {
        const START: &str = "A step starts once its input and any first state have arrived, and its output has room.";
        let (b, rows, cycles) = (inputs[0].valid.builder(), self.rows(), self.step_cycles(streams, self.lanes));
        let folds = self.units.div_ceil(self.lanes);
        b.stage(START);
        let [room, start, running, loading, later_phase] = [(); 5].map(|()| b.wire(Range::BIT));
        let next_is_first = if self.continuous {
            let fresh = b.register("next_is_first", Range::BIT, Some(1));
            fresh.set_if(start, 0)
        } else {
            b.counter("next_step", streams[0].pixels, start).value.equals(0).register("next_is_first")
        };
        let first = next_is_first.register_if("first_step", start);
        let bank = b.counter("bank", 2, start).value;
        // While a step does not read its input, the next one's goes on arriving.
        let depth = rows + (rows * (cycles - rows * folds + PAUSE_CYCLES)).div_ceil(cycles) + 2;
        let queues = b.each("input", inputs.iter().enumerate(), |(at, input)| match at {
            0 => Queue::new(input, rows, depth, start),
            _ => Queue::new(input, self.units, 2 * self.units, start & next_is_first),
        });

        let main = if self.kind == CellKind::Gru { later_phase } else { b.constant(1) };
        let control = Control { running: running.at_cycle(0), loading, main, first, bank };
        let (done, results) = self.datapath(streams, &control, &queues);

        b.stage(START);
        let (mut spans, mut end) = (Vec::new(), self.load_cycles(streams));
        for rows in self.phases() {
            spans.push([end, end + rows * folds]);
            end += rows * folds + PAUSE_CYCLES.max(done.cycle() + FLAG_CYCLES + cell::WRITE_CYCLES);
        }
        let step = b.burst("step", end, start);
        let has_state = all(b, queues[1..].iter().map(|queue| queue.whole | !next_is_first));
        start.named("start").drive(step.free() & (queues[0].whole & has_state & room).register_flag("may_start"));
        b.watch(Watch::Busy, step.active);
        b.watch(Watch::Blocked, !step.active & !room);

        b.stage("The parts of a step: the loading of a first state, and the phases in which rows are weighed.");
        let time = step.step.value;
        running.drive(during("running", time, &spans));
        loading.drive(during("loading", time, &[[LOAD_MARGIN, LOAD_MARGIN + self.units]]) & first);
        let later = b.register("later_phase", Range::BIT, Some(0));
        later_phase.drive(later.set(!start & (*later | time.equals(spans[spans.len() - 1][0] as i64))));

        let claims = Claims { outstanding: self.queue, beats: self.units, spacing: cycles };
        let (has_room, output) = claimed_fifo(claims, start, done, &results);
        room.drive(has_room);
        output
    }
}
