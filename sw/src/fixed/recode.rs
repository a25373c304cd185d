//! Gives an output other codes, once the model is made.

use super::{Encoding, Format, MAX_BITS, Model, Op, Requantise, Rescale, Unit};
use crate::graph::Tensor;
use crate::ops::Sum;

/// The bits of the multipliers that recoding makes, without their sign.
pub const RECODING_BITS: u32 = 14;

/// From one channel's old code to its new one, before rounding.
#[derive(Clone, Copy, PartialEq)]
struct Line {
    gain: f64,
    offset: f64,
}

impl Line {
    fn code(self, code: i32, format: Format) -> i32 {
        ((f64::from(code) * self.gain + self.offset).round() as i32).clamp(format.low, format.high)
    }

    /// One rescale for `old` and then this line.
    fn after(self, old: Rescale) -> Rescale {
        let step = (-f64::from(old.shift)).exp2();
        let gain = f64::from(old.multiplier) * step * self.gain;
        let offset = ((old.offset as f64 + 0.5) * step - 0.5) * self.gain + self.offset + 0.5;
        let size = if gain == 0.0 { self.gain * step } else { gain.abs() };
        let shift = (f64::from(RECODING_BITS - 1) - size.log2().floor()).clamp(0.0, 40.0);
        Rescale::new((gain * shift.exp2()).round() as i32, (offset * shift.exp2()).floor() as i64, shift as u32)
    }
}

impl Op {
    fn requantise_mut(&mut self) -> Option<&mut Requantise> {
        match self {
            Self::Conv(op) => Some(&mut op.requantise),
            Self::Dense(op) => Some(&mut op.requantise),
            Self::SumPool(op) => Some(&mut op.requantise),
            Self::Sum(op) => Some(&mut op.requantise),
            _ => None,
        }
    }
}

impl Model {
    /// `tensor`, and those whose codes reach it unchanged, back to the layers that make them. None if any of those
    /// codes go elsewhere too, come from an input, or are rounded coarsely.
    pub fn own_sources(&self, tensor: Tensor) -> Option<Vec<Tensor>> {
        let (node, readers) = (self.graph.node(tensor)?, self.graph.readers());
        let moves = matches!(node.op, Op::MaxPool(_) | Op::Layout(_) | Op::Resize(_));
        if !moves {
            // Recoding skips the old rounding, so that must be too fine to matter.
            let is_fine = |it: &mut Requantise| {
                it.table.is_some()
                    || self.formats[tensor].bits() >= 8 && it.correction.is_none_or(|it| it.rounding.is_nearest())
            };
            return node.op.clone().requantise_mut().is_some_and(is_fine).then(|| vec![tensor]);
        }
        let before = node.inputs.iter().map(|&input| self.own_sources(input).filter(|_| readers[input].len() == 1));
        Some([vec![tensor], before.collect::<Option<Vec<_>>>()?.concat()].concat())
    }

    /// Makes an output give the codes of `to`, which saturate. The layers that round that output do it, where they can;
    /// otherwise a further layer does, which is called `name`.
    pub fn recode_output(&mut self, port: usize, to: Encoding<'_>, name: &str) {
        let (from, mut tensor) = (self.output(port), self.graph.outputs[port].tensor);
        let line = |channel: usize| {
            let (Unit { scale, zero_point }, new) = (from.unit(channel), to.unit(channel));
            Line { gain: scale / new.scale, offset: new.zero_point - zero_point * scale / new.scale }
        };
        let mut lines = Vec::from_iter((0..self.graph.shape(tensor).channels).map(line));
        lines.truncate(if lines.iter().all(|line| *line == lines[0]) { 1 } else { lines.len() });
        let by_channel = self.graph[tensor].op.requantise().is_some_and(|it| it.table.is_none() && !it.by_pixel);
        let sources = self.own_sources(tensor).filter(|_| lines.len() == 1 || by_channel).unwrap_or_else(|| {
            let old @ Format { low, high, .. } = self.formats[tensor];
            let rescales = vec![Rescale::new(1, 0, 0)];
            let requantise = Requantise { rescales, by_pixel: false, correction: None, low, high, table: None };
            let (shape, outputs) = (self.graph.shape(tensor), self.graph.outputs.clone());
            let last = self.push(name, &[tensor], shape, Op::Sum(Sum { requantise }), old);
            self.float_tensors.swap(tensor.index(), last.index());
            (self.graph.outputs, tensor) = (outputs, last);
            self.graph.outputs[port].tensor = last;
            vec![last]
        });
        for source in sources {
            let from = std::mem::replace(&mut self.formats[source.index()], to.format);
            let op = &mut self.graph[source].op;
            if let Op::MaxPool(pool) = op {
                pool.fill = lines[0].code(pool.fill, to.format);
            }
            op.requantise_mut().into_iter().for_each(|requantise| requantise.recode(&lines, from, to.format));
            self.float_tensors[source.index()].take_if(|it| source != tensor && !it.gains.is_empty());
        }
        self.output_units.resize(self.graph.outputs.len(), Vec::new());
        self.output_units[port] = to.units.to_vec();
    }
}

impl Requantise {
    /// There is one line, or one for each channel.
    fn recode(&mut self, lines: &[Line], from: Format, format: Format) {
        if let Some(table) = &mut self.table {
            return table.iter_mut().for_each(|code| *code = lines[0].code(*code, format));
        }
        let rescale = |at: usize| lines[at % lines.len()].after(self.rescales[at % self.rescales.len()]);
        self.rescales = (0..lines.len().max(self.rescales.len())).map(rescale).collect();
        // The ends of 16 bits only bound the codes, where a narrower format's may be the model's own clip.
        let is_open = |bound: i32, end: i32| bound == end && from.bits() >= MAX_BITS;
        let low = lines.iter().map(|line| line.code(self.low, format)).fold(format.high, i32::min);
        let high = lines.iter().map(|line| line.code(self.high, format)).fold(format.low, i32::max);
        self.low = if is_open(self.low, from.low) { format.low } else { low };
        self.high = if is_open(self.high, from.high) { format.high } else { high };
        self.correction = None;
    }
}
