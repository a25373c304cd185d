use crate::draw::{config, numbers, range};
use crate::harness::trial;
use hw::blocks::{Block, CellKind, Recurrent, Stream};
use hw::circuit::Range;
use proptest::prelude::*;
use proptest::sample::select;

/// The inputs, and a block whose input and sums both span about as much as its tables.
fn recurrent() -> impl Strategy<Value = (Vec<Stream>, Recurrent)> {
    let kinds = select(&[CellKind::Lstm, CellKind::Gru, CellKind::GruResetAfter][..]);
    let sizes = (1..=6_usize, 1..=9_usize, 1..=9_usize, 3..=12_u32, 2..=40_usize);
    let ranges = [range(10), range(9), range(12), range(14)];
    (kinds, sizes, ranges, [numbers(), numbers(), numbers()], any::<[bool; 2]>(), 0..16_usize).prop_map(
        |(kind, (steps, units, lanes, fraction, entries), ranges, numbers, [stateful, gives_memory], in_dsp)| {
            let ([input, weights, hidden, memory], is_lstm) = (ranges, kind == CellKind::Lstm);
            let (rows, one) = (units * if is_lstm { 4 } else { 3 }, 1 << fraction);
            let mut inputs = vec![Stream { pixels: steps, channels: rows, lanes: 1, range: input }];
            let states = [hidden, memory].map(|range| Stream { pixels: 1, channels: units, lanes: 1, range });
            inputs.extend(&states[..if stateful { 1 + usize::from(is_lstm) } else { 0 }]);
            let table = |skipped| numbers[2].within(Range::new(-one, one)).skip(skipped).take(entries).collect();
            let block = Recurrent {
                kind,
                units,
                weights: numbers[0].weights(weights, rows * units),
                biases: numbers[1].within(Range::new(-500, 500)).take(rows).collect(),
                sum_shift: (weights.bits() + fraction).saturating_sub(5),
                zero: input.low.midpoint(input.high),
                input_shift: 6 - input.bits() as i32,
                fraction,
                gate_table: table(0),
                gate_shift: 1,
                memory_table: table(7),
                memory_shift: fraction - 3,
                limit: 3 * one / 2,
                gives_memory: gives_memory && is_lstm,
                continuous: false,
                lanes: lanes.min(units),
                in_dsp,
                queue: 0,
            };
            (inputs, block)
        },
    )
}

/// The output for one frame of each input.
fn plain(it: &Recurrent, frames: &[Vec<i64>]) -> Vec<i64> {
    let (units, one) = (it.units, 1 << it.fraction);
    let entry =
        |table: &[i64], index: i64| table[(index + table.len() as i64 / 2).clamp(0, table.len() as i64 - 1) as usize];
    let tanh = |sum: i64| entry(&it.gate_table, sum >> it.gate_shift);
    let gated = |sum: i64, value: i64| ((tanh(sum >> 1) + one) * value + one) >> (it.fraction + 1);
    let weigh = |row: usize, state: &[i64]| {
        let products = it.weights[row * units..].iter().zip(state).map(|(&weight, code)| i64::from(weight) * code);
        (products.sum::<i64>() + it.biases[row]) >> it.sum_shift
    };
    let [mut hidden, mut memory] = [1, 2].map(|input| frames.get(input).cloned().unwrap_or(vec![0; units]));
    let mut outputs = Vec::new();
    for codes in frames[0].chunks(it.biases.len()) {
        let input = |row: usize| (codes[row] - it.zero) << it.input_shift.max(0) >> -it.input_shift.min(0);
        let before = hidden.clone();
        let sum = |row: usize| input(row) + weigh(row, &before);
        for unit in 0..units {
            let updated =
                |update: usize, candidate: i64| tanh(candidate) + gated(sum(update), before[unit] - tanh(candidate));
            hidden[unit] = match it.kind {
                CellKind::Lstm => {
                    let [input, forget, output, candidate] = [0, 1, 2, 3].map(|gate| sum(4 * unit + gate));
                    memory[unit] =
                        (gated(forget, memory[unit]) + gated(input, tanh(candidate))).clamp(-it.limit, it.limit);
                    gated(output, entry(&it.memory_table, memory[unit] >> it.memory_shift))
                }
                CellKind::Gru => {
                    let (reset, row) =
                        (Vec::from_iter((0..units).map(|at| gated(sum(at), before[at]))), units + 2 * unit);
                    updated(row, input(row + 1) + weigh(row + 1, &reset))
                }
                CellKind::GruResetAfter => {
                    updated(3 * unit + 1, input(3 * unit + 2) + gated(sum(3 * unit), weigh(3 * unit + 2, &before)))
                }
            };
            outputs.extend(&[hidden[unit], memory[unit]][..1 + usize::from(it.gives_memory)]);
        }
    }
    outputs
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn each_step_follows_from_the_one_before((inputs, block) in recurrent(), trial in trial()) {
        trial.run_several(&inputs, Block::Recurrent(block.clone()), |frames| plain(&block, frames))?;
    }
}
