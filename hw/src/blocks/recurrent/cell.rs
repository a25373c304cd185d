//! The arithmetic of a recurrent step: the sum of each row, its gate, and the new state of each unit.

use super::{CellKind, Queue, Recurrent};
use crate::blocks::Stream;
use crate::blocks::arithmetic::{look_up, multiply_add, saturated};
use crate::blocks::multiplier::{Multiplier, Multipliers, digits_for, sum_of_products};
use crate::circuit::{Net, Range, align};

/// From a unit's result until it can be read from the state.
pub const WRITE_CYCLES: usize = 2;
/// The state's memory has two banks, which the steps write in turn, and this one for a GRU's state after its reset.
const RESET_BANK: i64 = 2;

/// What the sequencer tells the datapath. But for `running` and `loading`, these change only while it is empty.
pub struct Control<'b> {
    /// High for each fold of each row, in cycle 0.
    pub running: Net<'b>,
    /// High for each unit of a first state.
    pub loading: Net<'b>,
    /// Low in the phase of a GRU's reset gates.
    pub main: Net<'b>,
    /// High in a frame's first step.
    pub first: Net<'b>,
    /// The bank that holds the state of the step before.
    pub bank: Net<'b>,
}

/// The write port of the memories that hold the state.
struct Writes<'b> {
    /// By lane.
    enables: Vec<Net<'b>>,
    address: Net<'b>,
    hidden: Net<'b>,
    own_enable: Net<'b>,
    unit: Net<'b>,
    own: Net<'b>,
}

/// A row's sum over the state, which holds for one cycle.
struct Row<'b> {
    ends: Net<'b>,
    /// Whether it is a candidate, and whether it completes its unit.
    is_candidate: Net<'b>,
    ends_unit: Net<'b>,
    sum: Net<'b>,
}

fn tanh<'b>(name: &str, index: Net<'b>, table: &[i64]) -> Net<'b> {
    look_up(name, index, -(table.len() as i64 / 2), table)
}

impl Recurrent {
    fn fold_bits(&self) -> u32 {
        self.units.div_ceil(self.lanes).next_power_of_two().ilog2()
    }

    fn banks(&self) -> usize {
        if self.kind == CellKind::Gru { 4 } else { 2 }
    }

    /// Those of the cell, which multiply a gate by a value. One of over 18 bits counts for each part.
    pub(super) fn cell_multipliers(&self, inputs: &[Stream]) -> usize {
        let (own, one) = (self.own_range(inputs), 1 << self.fraction);
        let change = Range::new(own.low - one, own.high + one);
        let values = match self.kind {
            CellKind::Lstm => vec![own, self.unit_range(), self.unit_range()],
            CellKind::Gru => vec![change],
            CellKind::GruResetAfter => {
                let Range { low, high } = self.sum_range(inputs);
                vec![change, Range::new(low >> self.sum_shift, high >> self.sum_shift)]
            }
        };
        values.iter().map(|value| value.bits().div_ceil(18) as usize).sum()
    }

    /// Returns a flag for each unit's result, and that result's lanes. `queues` go by input.
    pub(super) fn datapath<'b>(
        &self,
        streams: &[Stream],
        control: &Control<'b>,
        queues: &[Queue<'b>],
    ) -> (Net<'b>, Vec<Net<'b>>) {
        let b = control.running.builder();
        let writes = Writes {
            enables: (0..self.lanes).map(|_| b.wire(Range::BIT)).collect(),
            address: b.wire(Range::below(self.banks() << self.fold_bits())),
            hidden: b.wire(self.hidden_range(streams)),
            own_enable: b.wire(Range::BIT),
            unit: b.wire(Range::below(self.units)),
            own: b.wire(self.own_range(streams)),
        };
        let is_zero = if streams.len() == 1 { control.first } else { b.constant(0) };
        let row = self.weigh(streams, control, &writes, is_zero);

        b.stage("Takes the row's weighed input from its ring.");
        let due = row.sum.cycle() - 1 - queues[0].code.cycle();
        queues[0].take.drive(row.ends.flag_until(due).untimed());
        let input = (queues[0].code.later(due) - self.zero).register("input");
        let input =
            if self.input_shift < 0 { input >> -self.input_shift as u32 } else { input << self.input_shift as u32 };

        b.stage("Reads what the unit keeps for itself.");
        let unit = b.counter("unit", self.units, row.ends_unit.flag_until(row.sum.cycle())).value;
        let (depth, write) = (self.units.next_power_of_two().max(2), (writes.unit, writes.own_enable));
        let own = b.ram("own", depth, &[writes.own], write, (unit, b.constant(1)))[0].register("own_read");
        let own = is_zero.select(0, own).register("own_state");

        let mut results = self.cell(streams, control, &row, input, own);
        let done = row.ends_unit.flag_until(align(&mut results).expect("results come from a pipeline"));
        self.store(control, queues, &writes, done.untimed(), results.map(Net::untimed));
        (done & control.main, results[..1 + usize::from(self.gives_memory)].to_vec())
    }

    fn weigh<'b>(&self, streams: &[Stream], control: &Control<'b>, writes: &Writes<'b>, is_zero: Net<'b>) -> Row<'b> {
        let (&Control { running, main, bank, .. }, folds) = (control, self.units.div_ceil(self.lanes));
        let b = running.builder();
        b.stage("Counts the folds of a row and the rows of a unit, and looks up the weights.");
        let fold = b.counter("fold", folds, running);
        let ends = (running & fold.last).named("row_ends");
        let gates = self.phases()[self.phases().len() - 1] / self.units;
        let is_candidate = b.counter("gate", gates, ends & main).last;
        let weights = Range::spanning(self.weights.iter().map(|&weight| weight.into()));
        let multipliers = Multipliers { in_dsp: self.in_dsp, digits: digits_for(weights) };
        let column = |lane: usize| {
            let weight = |word: usize| {
                let weight =
                    self.weights[word / folds * self.units..][..self.units].get(word % folds * self.lanes + lane);
                weight.map_or(0, |&weight| weight.into()) + multipliers.get(lane).bias()
            };
            (0..self.rows() * folds).map(weight).collect()
        };
        let word = b.counter("weight_address", self.rows() * folds, running).value;
        let weights = b.lookup("weights", word, &Vec::from_iter((0..self.lanes).map(column)));

        b.stage("Reads the state, a lane from each memory. Lanes that hold no unit count as zero.");
        let bank = if self.kind == CellKind::Gru { is_candidate.select(RESET_BANK, bank) } else { bank };
        let address = bank.join(fold.value, self.fold_bits()).at_cycle(0).register("state_address");
        let state = b.each("lane", 0..self.lanes, |lane| {
            let (depth, write) = (self.banks() << self.fold_bits(), (writes.address, writes.enables[lane]));
            let word = b.ram("state", depth, &[writes.hidden], write, (address, b.constant(1)))[0].register("read");
            let is_spare = if (folds - 1) * self.lanes + lane < self.units { b.constant(0) } else { fold.last };
            (is_zero | is_spare).select(0, word).register("hidden")
        });
        let cycle = state[0].cycle().max(weights[0].cycle());
        let product = |lane: usize| multipliers.get(lane).product(state[lane].until(cycle), weights[lane].until(cycle));
        let sum = sum_of_products(b.each("lane", 0..self.lanes, product).concat(), cycle);

        b.stage("Adds up a row's folds, from its bias.");
        let due = sum.value.cycle().saturating_sub(b.pipeline().lookup_cycles);
        let row = b.counter("row", self.rows(), ends.flag_until(due)).value;
        let bias = b.lookup("biases", row, std::slice::from_ref(&self.biases))[0];
        let total = b.register("total", self.sum_range(streams), None);
        let total = total.set(sum.add_to(fold.value.equals(0).register("first_fold").select(bias, *total)));
        Row {
            ends,
            is_candidate,
            ends_unit: (ends & (is_candidate | !main)).named("unit_ends"),
            sum: total >> self.sum_shift,
        }
    }

    /// A unit's hidden state, and what it keeps for itself. They hold when its last row has passed.
    fn cell<'b>(
        &self,
        streams: &[Stream],
        control: &Control<'b>,
        row: &Row<'b>,
        input: Net<'b>,
        own: Net<'b>,
    ) -> [Net<'b>; 2] {
        const GATES: &str = "Looks up the row's tanh, which with one added is a sigmoid. A unit's earlier gates wait.";
        let (b, one) = (input.builder(), 1_i64 << self.fraction);
        b.stage(GATES);
        let sum = (input + row.sum).register("gate_sum") >> self.gate_shift;
        let value = tanh("gates", row.is_candidate.select(sum, sum >> 1).register("halved"), &self.gate_table);
        let mut gates = vec![(value + one).register("gate0")];
        for before in 1..self.rows() / self.units {
            gates.push(gates[before - 1].register_if(&format!("gate{before}"), row.ends).at_cycle(gates[0].cycle()));
        }
        let in_dsp = self.in_dsp >= self.lanes + self.cell_multipliers(streams);
        let multiplier =
            if in_dsp { Multiplier::Dsp } else { Multiplier::Logic { digits: digits_for(Range::new(0, 2 * one)) } };
        let gated = |name: &str, gate: Net<'b>, value: Net<'b>| {
            b.module(&format!("{name}_gate"), "gate", "Multiplies a value by a gate, and rounds.", || {
                let (gate, value) = (b.input("gate", gate), b.input("value", value));
                b.stage("Multiplies, and adds half of the result's last bit.");
                let gate = if in_dsp { gate } else { (gate + multiplier.bias()).register("digits") };
                let product = multiply_add(multiplier, value, gate, b.constant(one)) >> (self.fraction + 1);
                b.output("gated", product.within(value.range().union(Range::BIT)))
            })
        };
        let hidden = match self.kind {
            CellKind::Lstm => {
                let (kept, added) = (gated("forget", gates[2], own), gated("input", gates[3], value));
                b.stage("The new memory, and its tanh.");
                let memory =
                    saturated("memory", (kept + added).register("memory_sum"), Range::new(-self.limit, self.limit));
                let squashed = tanh("memories", memory >> self.memory_shift, &self.memory_table);
                return [gated("output", gates[1], squashed), memory];
            }
            CellKind::Gru => {
                b.stage("One multiplier serves the reset gate in the first phase, and the update gate in the second.");
                let candidate = control.main.select(value, 0).register("candidate");
                let gate = control.main.select(gates[1], gates[0]).register("phase_gate");
                candidate + gated("present", gate, (own - candidate).register("change"))
            }
            CellKind::GruResetAfter => {
                let sum = input + gated("reset", gates[2], row.sum);
                b.stage("The candidate.");
                let candidate = tanh("candidates", sum.register("candidate_sum") >> self.gate_shift, &self.gate_table);
                candidate + gated("update", gates[1], (own - candidate).register("change"))
            }
        };
        [hidden.within(self.hidden_range(streams)).register("new_state"); 2]
    }

    /// Writes each unit's `results`, or the first state, into the memories.
    fn store<'b>(
        &self,
        control: &Control<'b>,
        queues: &[Queue<'b>],
        writes: &Writes<'b>,
        done: Net<'b>,
        results: [Net<'b>; 2],
    ) {
        let (b, &Control { loading, main, bank, .. }) = (done.builder(), control);
        b.stage("Writes each unit's new state, or its first, into the bank and the lane where it belongs.");
        queues[1..].iter().for_each(|queue| queue.take.drive(loading));
        let arrives = |queue: &Queue<'b>| loading.at_cycle(0).flag_until(queue.code.cycle()).untimed();
        let loaded = queues.get(1).map_or(b.constant(0), arrives);
        let ports = [(writes.hidden, "hidden", 1), (writes.own, "own", queues.len() - 1)];
        for ((port, name, input), result) in ports.into_iter().zip(results) {
            let first = queues.get(input).filter(|_| queues.len() > 1).map_or(result, |queue| queue.code.untimed());
            port.drive(loaded.select(first, result).register(&format!("write_{name}")));
        }
        let write = (done | loaded).register_flag("write");
        writes.own_enable.drive(((done & main) | loaded).register_flag("own_write"));
        let unit = b.counter("write_unit", self.units, write);
        let lane = b.register("write_lane", Range::below(self.lanes), Some(0));
        let fold = b.register("write_fold", Range::below(1 << self.fold_bits()), Some(0));
        let fold_ends = lane.equals(self.lanes as i64 - 1);
        lane.set_if(write, (unit.last | fold_ends).select(0, *lane + 1));
        fold.set_if(write & (unit.last | fold_ends), unit.last.select(0, *fold + 1));
        let bank = loaded.select(bank, main.select(!bank, RESET_BANK)).register("write_bank");
        writes.address.drive(bank.join(*fold, self.fold_bits()));
        writes.unit.drive(unit.value);
        writes.enables.iter().zip(0..).for_each(|(enable, at): (_, i64)| enable.drive(write & lane.equals(at)));
    }
}
