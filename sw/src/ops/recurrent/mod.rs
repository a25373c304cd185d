//! GRU and LSTM cells, over a frame's pixels as steps. A layer before them has already weighed each step's input.
//!
//! The first input has a channel for each gate of each unit. Any others are the first [states](Cell::states), which are
//! otherwise zero. The output has each step's hidden state, with each unit's memory after it if that is wanted.

mod cell;
mod export;
mod lower;

pub use cell::Cell;

use super::{Draw, Filters, FixedOperator, Operator, Shapes};
use crate::fixed::{Format, MAX_BITS, Requantise};
use crate::graph::{Shape, Tensor};
use crate::onnx::export::{FixedLayer, Frames, Writer};
use crate::ops::Activation;
use crate::quantise::lower::{Lowering, View};
use crate::validate::{self, Check, require};
use cell::{Arithmetic, Map, Pair};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recurrent {
    pub cell: Cell,
    /// On the hidden state, by [row](Cell::row) and unit.
    pub filters: Filters,
    /// What an LSTM's memory saturates at, on either side.
    pub limit: f32,
    pub gives_memory: bool,
}

/// States are codes of which `2^fraction` means one, and so are the tables' entries. Its sums are the states.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedRecurrent {
    pub cell: Cell,
    /// A row's sum starts from its bias, and is shifted right by `sum_shift`.
    pub weights: Vec<i16>,
    pub biases: Vec<i64>,
    pub sum_shift: u32,
    /// Is taken off the input, which is then shifted left by `input_shift`.
    pub zero: i32,
    pub input_shift: i32,
    pub fraction: u32,
    /// Of a gate's sum. A sigmoid shifts that by one more and adds one, so that `2^(fraction + 1)` means one.
    pub gates: Tanh,
    /// Of an LSTM's memory, which saturates at `limit`.
    pub memories: Tanh,
    pub limit: i32,
    pub gives_memory: bool,
    pub requantise: Requantise,
}

/// The entry for a number shifted right by `shift`, or the nearest. The middle entry is that of zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tanh {
    pub table: Vec<i32>,
    pub shift: u32,
}

impl Tanh {
    /// The index of the first entry.
    fn first(&self) -> i64 {
        -(self.table.len() as i64 / 2)
    }

    fn at(&self, x: i64) -> i64 {
        self.table[((x >> self.shift) - self.first()).clamp(0, self.table.len() as i64 - 1) as usize].into()
    }
}

/// What both kinds of layer have in common.
#[derive(Clone, Copy)]
struct Sizes {
    cell: Cell,
    units: usize,
    gives_memory: bool,
}

impl Sizes {
    fn new(cell: Cell, rows: usize, gives_memory: bool) -> Self {
        Self { cell, units: rows / cell.gates(), gives_memory }
    }

    fn rows(self, gate: usize) -> impl Iterator<Item = usize> {
        (0..self.units).map(move |unit| self.cell.row(self.units, gate, unit))
    }

    /// The states that each unit gives.
    fn given(self) -> usize {
        1 + usize::from(self.gives_memory)
    }

    fn check(self, [weights, biases]: [usize; 2], inputs: &[Shape], output: Shape) -> Check {
        let (Self { cell, units, .. }, input) = (self, inputs[0]);
        let rows = [biases, input.channels] == [cell.gates() * units; 2] && Some(weights) == biases.checked_mul(units);
        require(rows, "there must be an input, a bias and a row of weights for each gate of each unit")?;
        require(
            inputs.len() == 1 || inputs[1..] == vec![Shape::flat(units); cell.states()],
            "a state must be a vector",
        )?;
        let gives = self.given() <= cell.states() && output == Shape { channels: self.given() * units, ..input };
        require(gives, "the output must be the states of each step")
    }

    /// The output frame, in plain loops, and the last states.
    fn run<T: Copy, A: Arithmetic<Vector = Vec<T>>>(self, mut arithmetic: A, elements: usize) -> (Vec<T>, Vec<Vec<T>>) {
        let mut steps = self.cell.run(&mut arithmetic, elements / (self.cell.gates() * self.units));
        let unit = |at: usize| steps[at / self.units][..self.given()].iter().map(move |state| state[at % self.units]);
        ((0..steps.len() * self.units).flat_map(unit).collect(), steps.pop().unwrap_or_default())
    }
}

impl Recurrent {
    fn sizes(&self) -> Sizes {
        Sizes::new(self.cell, self.filters.bias.len(), self.gives_memory)
    }

    /// The outputs for any number of `steps`, from `states`, which it moves on. With none, they start at zero.
    pub(crate) fn resume(&self, steps: &[f32], states: &mut Vec<Vec<f32>>) -> Vec<f32> {
        let inputs = Vec::from_iter([steps].into_iter().chain(states.iter().map(Vec::as_slice)));
        let outputs;
        (outputs, *states) = self.sizes().run(Applied(self, &inputs), steps.len());
        outputs
    }
}

impl FixedRecurrent {
    fn sizes(&self) -> Sizes {
        Sizes::new(self.cell, self.biases.len(), self.gives_memory)
    }

    /// As [`Recurrent::resume`]. It gives the codes, and keeps the states as they are before requantising.
    pub(crate) fn resume(&self, steps: &[i32], states: &mut Vec<Vec<i32>>) -> Vec<i32> {
        let inputs = Vec::from_iter([steps].into_iter().chain(states.iter().map(Vec::as_slice)));
        let (sums, last) = self.sizes().run(Applied(self, &inputs), steps.len());
        *states = last.into_iter().map(|state| state.into_iter().map(|code| code as i32).collect()).collect();
        let channels = self.sizes().given() * self.sizes().units;
        sums.into_iter().enumerate().map(|(at, sum)| self.requantise.apply(sum, 0, at % channels)).collect()
    }
}

/// A layer with one frame of each input.
struct Applied<'a, Layer, T>(&'a Layer, &'a [&'a [T]]);

impl Arithmetic for Applied<'_, Recurrent, f32> {
    type Vector = Vec<f32>;

    fn input(&mut self, step: usize, gate: usize) -> Vec<f32> {
        self.0.sizes().rows(gate).map(|row| self.1[0][step * self.0.filters.bias.len() + row]).collect()
    }

    fn first(&mut self, state: usize) -> Vec<f32> {
        self.1.get(1 + state).map_or(vec![0.0; self.0.sizes().units], |first| first.to_vec())
    }

    fn weigh(&mut self, gate: usize, state: &Vec<f32>) -> Vec<f32> {
        let Filters { weights, bias, .. } = &self.0.filters;
        self.0
            .sizes()
            .rows(gate)
            .map(|row| super::conv::dot(state, &weights[row * state.len()..]) + bias[row])
            .collect()
    }

    fn map(&mut self, map: Map, x: &Vec<f32>) -> Vec<f32> {
        let function = self.0.activation(map);
        x.iter().map(|&x| function.apply(x)).collect()
    }

    fn pair(&mut self, pair: Pair, a: &Vec<f32>, b: &Vec<f32>) -> Vec<f32> {
        let value = |(a, b): (&f32, &f32)| match pair {
            Pair::Add => a + b,
            Pair::Subtract => a - b,
            Pair::Gate => a * b,
        };
        a.iter().zip(b).map(value).collect()
    }
}

impl Recurrent {
    fn activation(&self, map: Map) -> Activation {
        match map {
            Map::Sigmoid => Activation::Sigmoid,
            Map::Tanh | Map::Squash => Activation::Tanh,
            Map::Limit => Activation::Clip { low: -self.limit, high: self.limit },
        }
    }
}

impl Arithmetic for Applied<'_, FixedRecurrent, i32> {
    type Vector = Vec<i64>;

    fn input(&mut self, step: usize, gate: usize) -> Vec<i64> {
        let FixedRecurrent { zero, input_shift, biases, .. } = self.0;
        let value = |row: usize| i64::from(self.1[0][step * biases.len() + row]) - i64::from(*zero);
        self.0.sizes().rows(gate).map(|row| value(row) << input_shift.max(&0) >> -input_shift.min(&0)).collect()
    }

    fn first(&mut self, state: usize) -> Vec<i64> {
        self.1.get(1 + state).map_or(vec![0; self.0.sizes().units], |first| first.iter().map(|&it| it.into()).collect())
    }

    fn weigh(&mut self, gate: usize, state: &Vec<i64>) -> Vec<i64> {
        let FixedRecurrent { weights, biases, sum_shift, .. } = self.0;
        let state = Vec::from_iter(state.iter().map(|&code| code as i32));
        let sum = |row: usize| super::conv::dot_codes(&state, &weights[row * state.len()..]) + biases[row];
        self.0.sizes().rows(gate).map(|row| sum(row) >> sum_shift).collect()
    }

    fn map(&mut self, map: Map, x: &Vec<i64>) -> Vec<i64> {
        let FixedRecurrent { gates, memories, fraction, limit, .. } = self.0;
        let value = |&x: &i64| match map {
            Map::Sigmoid => gates.at(x >> 1) + (1 << fraction),
            Map::Tanh => gates.at(x),
            Map::Limit => x.clamp((-limit).into(), (*limit).into()),
            Map::Squash => memories.at(x),
        };
        x.iter().map(value).collect()
    }

    fn pair(&mut self, pair: Pair, a: &Vec<i64>, b: &Vec<i64>) -> Vec<i64> {
        let value = |(a, b): (&i64, &i64)| match pair {
            Pair::Add => a + b,
            Pair::Subtract => a - b,
            Pair::Gate => (a * b + (1 << self.0.fraction)) >> (self.0.fraction + 1),
        };
        a.iter().zip(b).map(value).collect()
    }
}

impl Operator for Recurrent {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        let Filters { weights, bias, .. } = &self.filters;
        self.sizes().check([weights.len(), bias.len()], inputs, output)?;
        validate::finite(weights).and(validate::finite(bias))?;
        require(self.limit > 0.0 && self.limit.is_finite(), "the memory's limit must be positive")
    }

    fn evaluate(&self, inputs: &[&[f32]], _: Shapes) -> Vec<f32> {
        self.sizes().run(Applied(self, inputs), inputs[0].len()).0
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        lower::lower(self, lowering, tensor)
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], output: Shape) -> Frames {
        export::float(self, writer, inputs, output)
    }

    fn sample(&self, draw: Draw, shapes: Shapes) -> Option<Vec<f32>> {
        Some(self.evaluate(&[draw()], shapes))
    }
}

impl FixedOperator for FixedRecurrent {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        self.sizes().check([self.weights.len(), self.biases.len()], inputs, output)?;
        let shifts = [self.sum_shift, self.input_shift.unsigned_abs(), self.gates.shift, self.memories.shift];
        let bounded =
            self.biases.iter().all(|bias| bias.unsigned_abs() < 1 << 56) && (1..1 << 24).contains(&self.limit);
        require(
            bounded && self.fraction < MAX_BITS && shifts.iter().all(|&it| it <= 30),
            "a cell's numbers are too large",
        )?;
        let sound =
            |it: &Tanh| !it.table.is_empty() && it.table.iter().all(|it| it.unsigned_abs() <= 1 << self.fraction);
        require(
            sound(&self.gates) && (self.cell != Cell::Lstm || sound(&self.memories)),
            "a tanh must lie from -1 to 1",
        )
    }

    fn evaluate(&self, inputs: &[&[i32]], _: Shapes) -> Vec<i64> {
        self.sizes().run(Applied(self, inputs), inputs[0].len()).0
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        let states = export::fixed(self, layer);
        layer.rescale_whole(&states, &self.requantise)
    }

    fn requantise(&self) -> Option<&Requantise> {
        Some(&self.requantise)
    }

    fn reach(&self, inputs: &[Format], _: Shape) -> u64 {
        inputs[1..].iter().map(Format::reach).fold((1 << self.fraction).max(self.limit as u64), u64::max)
    }

    fn weights(&self) -> &[i16] {
        &self.weights
    }
}

#[test]
fn each_cell_carries_its_state_from_step_to_step() {
    let run = |cell: Cell, gates: &[f32]| {
        let (rows, gives_memory) = (cell.gates(), cell == Cell::Lstm);
        let mut filters = Filters { weights: vec![0.0; rows], bias: vec![0.0; rows], steps: None };
        (filters.weights[rows - 1], filters.bias[rows - 1]) = (2.0, 0.5);
        let op = super::Float::Recurrent(Recurrent { cell, filters, limit: 0.7, gives_memory });
        super::both_references(op, 1, [Shape::new(2, 1, rows), Shape::new(2, 1, cell.states())], &gates.repeat(2))
    };
    let close = |found: Vec<f32>, expected: &[f32]| found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    // Each gate is half open, but for the LSTM's input and output gates.
    let first = 0.5 * 0.5f32.tanh();
    assert!(close(run(Cell::Gru, &[0.0; 3]), &[first, 0.5 * (first + (first + 0.5).tanh())]));
    let first = 0.5 * 0.25f32.tanh();
    assert!(close(run(Cell::GruResetAfter, &[0.0; 3]), &[first, 0.5 * (first + (first + 0.25).tanh())]));
    let memory = 0.5f32.tanh();
    assert!(close(run(Cell::Lstm, &[20.0, 0.0, 20.0, 0.0]), &[memory.tanh(), memory, 0.7f32.tanh(), 0.7]));
}
