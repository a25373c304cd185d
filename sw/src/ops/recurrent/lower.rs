//! Chooses a recurrent layer's codes. Every scale is a power of two away from another, so the cell only shifts.

use super::{Cell, FixedRecurrent, Recurrent, Tanh};
use crate::fixed::{Format, MAX_BITS, Op};
use crate::graph::Tensor;
use crate::quantise::calibrate::{magnitude, overall};
use crate::quantise::lower::{Lowering, View};
use crate::quantise::rounding::{limit, nearest};
use crate::quantise::target::Target;

/// A state has this many fraction bits more than the activations have bits, since its errors add up from step to step.
/// A table's index has as many fewer, and a gate's sum as many more than that index.
const GUARD_BITS: u32 = 2;
const MOST_INDEX_FRACTION: u32 = 10;
const MOST_SHIFT: f64 = 30.0;
const LARGEST_STATE: f64 = ((1 << 24) - 1) as f64;
/// A first state may be this many times as large as any that calibration saw.
const STATE_HEADROOM: f64 = 2.0;

/// The tanh of numbers in steps of `step`, in `2 * half` entries that each serve `2^shift` of them.
fn tanh(step: f64, shift: u32, half: i32, fraction: u32) -> Tanh {
    let each = f64::from(shift).exp2();
    let entry = |index: i32| (step * (f64::from(index) * each + (each - 1.0) / 2.0)).tanh() * f64::from(1 << fraction);
    Tanh { table: (-half..half).map(|index| entry(index).round() as i32).collect(), shift }
}

pub fn lower(layer: &Recurrent, lowering: &mut Lowering, tensor: Tensor) -> View {
    let node = &lowering.stages().graph[tensor];
    // Either question may give the input other codes, which then answer both.
    lowering.zero_code(node.inputs[0]);
    let (step, zero) = (lowering.one_scale(node.inputs[0]), lowering.zero_code(node.inputs[0]));
    let weight_bits = lowering.take(lowering.widths.weights(tensor));
    let bits = lowering.take(lowering.widths.activations(tensor)).max(2 * GUARD_BITS);
    let seen = |state: usize| {
        let ranges = node.inputs.get(1 + state).map(|&first| lowering.calibration.channel_ranges(first));
        ranges.map_or(0.0, |ranges| f64::from(magnitude(overall(ranges))))
    };
    // A step adds at most one to a memory.
    let memory = (STATE_HEADROOM * seen(1) + node.shape.pixels() as f64).min(layer.limit.into());
    let hidden = if seen(0) > 1.0 { STATE_HEADROOM * seen(0) } else { 1.0 };
    let is_lstm = layer.cell == Cell::Lstm;
    // A large state keeps its range, and gives up fraction bits for that.
    let room = (LARGEST_STATE / if is_lstm { memory.max(hidden) } else { hidden }).log2() as u32;
    let index_fraction = (bits - GUARD_BITS).min(MOST_INDEX_FRACTION);
    let fraction = (bits + GUARD_BITS).min(MAX_BITS - 1).min(room.max(index_fraction));
    let one = f64::from(1 << fraction);

    let input_shift = (step.log2().floor() + f64::from(index_fraction + GUARD_BITS)).clamp(-MOST_SHIFT, MOST_SHIFT);
    let unit = step / input_shift.exp2();
    let largest = layer.filters.weights.iter().fold(1e-3, |largest, weight| weight.abs().max(largest));
    let sum_shift = (limit(weight_bits) * unit * one / f64::from(largest)).log2().floor().clamp(0.0, MOST_SHIFT);
    let in_sums = |real: f32| f64::from(real) / unit * sum_shift.exp2();
    let weights = layer.filters.weights.iter().map(|&it| nearest(in_sums(it) / one, weight_bits) as i16).collect();
    let biases =
        layer.filters.bias.iter().map(|&it| in_sums(it).round() as i64 + (1 << sum_shift as u32 >> 1)).collect();

    // A tanh is within a thousandth of its ends beyond 4, and within a millionth beyond 8.
    let half = if bits <= 10 { 4 } else { 8 } << index_fraction;
    let gates = tanh(unit, GUARD_BITS, half, fraction);
    let memories = if is_lstm { tanh(one.recip(), fraction - index_fraction, half, fraction) } else { Tanh::default() };

    let [hidden, memory] = [hidden, memory].map(|reach| {
        let high = (reach * one).round().clamp(1.0, LARGEST_STATE) as i32;
        Format { low: -high, high, scale: one.recip() as f32, zero_point: 0 }
    });
    let mut inputs = vec![lowering.views[node.inputs[0]].tensor];
    for (&first, format) in node.inputs[1..].iter().zip([hidden, memory]) {
        inputs.push(lowering.convert(first, &lowering.views[first].clone(), &Target::plain(format, bits)).tensor);
    }

    let (&Recurrent { cell, gives_memory, .. }, limit) = (layer, memory.high);
    let (sum_shift, input_shift) = (sum_shift as u32, input_shift as i32);
    let op = |requantise| {
        Op::Recurrent(FixedRecurrent {
            cell,
            weights,
            biases,
            sum_shift,
            zero,
            input_shift,
            fraction,
            gates,
            memories,
            limit,
            gives_memory,
            requantise,
        })
    };
    if gives_memory {
        // One format of the usual width would lose the hidden state to the memory's range.
        return lowering.emit_codes(tensor, &inputs, if memory.high > hidden.high { memory } else { hidden }, op);
    }
    let states = View::new(tensor, node.shape.channels, &Target::plain(hidden, bits));
    lowering.emit_sums(tensor, &inputs, &states, [hidden.low, hidden.high].map(f64::from), op)
}
