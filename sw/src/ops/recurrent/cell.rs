//! The equations of the cells, written once for real numbers, for codes and for ONNX nodes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cell {
    /// Its gates are the input, forget and output gates, and the candidate.
    Lstm,
    /// Its gates are the reset and update gates, and the candidate. The reset applies before the candidate's weights.
    Gru,
    /// The same with the reset after the candidate's weights and bias, as PyTorch and Keras have it.
    GruResetAfter,
}

/// The functions of one vector.
#[derive(Clone, Copy)]
pub enum Map {
    Sigmoid,
    Tanh,
    /// Saturates an LSTM's memory.
    Limit,
    /// The tanh of that memory.
    Squash,
}

#[derive(Clone, Copy)]
pub enum Pair {
    Add,
    Subtract,
    /// Multiplies the second by the first, which is a sigmoid's output.
    Gate,
}

/// What a cell computes with. A vector has a value for each unit.
pub trait Arithmetic {
    type Vector: Clone;

    /// One gate's part of a step's input.
    fn input(&mut self, step: usize, gate: usize) -> Self::Vector;
    /// The first hidden state for 0, and the first memory for 1.
    fn first(&mut self, state: usize) -> Self::Vector;
    /// One gate's weights times `state`, plus its bias.
    fn weigh(&mut self, gate: usize, state: &Self::Vector) -> Self::Vector;
    fn map(&mut self, map: Map, x: &Self::Vector) -> Self::Vector;
    fn pair(&mut self, pair: Pair, a: &Self::Vector, b: &Self::Vector) -> Self::Vector;
}

/// `map` of a gate's input plus `weighed`.
fn activate<A: Arithmetic>(of: &mut A, (step, gate): (usize, usize), map: Map, weighed: &A::Vector) -> A::Vector {
    let input = of.input(step, gate);
    let sum = of.pair(Pair::Add, &input, weighed);
    of.map(map, &sum)
}

impl Cell {
    pub fn gates(self) -> usize {
        if self == Self::Lstm { 4 } else { 3 }
    }

    /// A hidden state, and for an LSTM a memory.
    pub fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }

    /// Where a unit's gate lies among the input's channels and the rows of the weights: in the order of their use.
    pub fn row(self, units: usize, gate: usize, unit: usize) -> usize {
        match (self, gate) {
            (Self::Gru, 0) => unit,
            (Self::Gru, _) => units + 2 * unit + gate - 1,
            _ => unit * self.gates() + gate,
        }
    }

    /// The [states](Self::states) after each step.
    pub(super) fn run<A: Arithmetic>(self, of: &mut A, steps: usize) -> Vec<Vec<A::Vector>> {
        let mut states = Vec::from_iter((0..self.states()).map(|state| of.first(state)));
        let step = |step| {
            states = self.step(of, step, &states);
            states.clone()
        };
        (0..steps).map(step).collect()
    }

    fn step<A: Arithmetic>(self, of: &mut A, step: usize, states: &[A::Vector]) -> Vec<A::Vector> {
        let (hidden, last) = (&states[0], self.gates() - 1);
        let gate = |gate| {
            let weighed = of.weigh(gate, hidden);
            activate(of, (step, gate), Map::Sigmoid, &weighed)
        };
        let gates = Vec::from_iter((0..last).map(gate));
        let weighed = match self {
            Self::Lstm => of.weigh(last, hidden),
            Self::Gru => {
                let reset = of.pair(Pair::Gate, &gates[0], hidden);
                of.weigh(last, &reset)
            }
            Self::GruResetAfter => {
                let weighed = of.weigh(last, hidden);
                of.pair(Pair::Gate, &gates[0], &weighed)
            }
        };
        let candidate = activate(of, (step, last), Map::Tanh, &weighed);
        if self == Self::Lstm {
            let (added, kept) =
                (of.pair(Pair::Gate, &gates[0], &candidate), of.pair(Pair::Gate, &gates[1], &states[1]));
            let sum = of.pair(Pair::Add, &kept, &added);
            let memory = of.map(Map::Limit, &sum);
            let squashed = of.map(Map::Squash, &memory);
            return vec![of.pair(Pair::Gate, &gates[2], &squashed), memory];
        }
        let change = of.pair(Pair::Subtract, hidden, &candidate);
        let kept = of.pair(Pair::Gate, &gates[1], &change);
        vec![of.pair(Pair::Add, &candidate, &kept)]
    }
}
