//! The circuit from a window's inputs to the codes of its outputs.

use super::bits::{Adder, Bits, Number, inverted_if};
use super::digits::Digits;
use super::heap;
use super::levels::{Levels, Word};
use super::sharing::{Graph, Matrix, Source, Sum, Term, signed_digits};
use crate::blocks::{Requantiser, Rescale, dot_range};
use crate::circuit::{Net, Range};
use std::sync::{Arc, Mutex, PoisonError};

/// A design is described several times over, for its schedule, its cost and its files. This many graphs are kept for that.
const REMEMBERED_GRAPHS: usize = 32;

fn solved(matrix: &Matrix, inputs: usize, range: Range) -> Arc<Graph> {
    type Problem = (usize, Range, Matrix);
    static SOLVED: Mutex<Vec<(Problem, Arc<Graph>)>> = Mutex::new(Vec::new());
    let (problem, lock) = ((inputs, range, matrix.clone()), || SOLVED.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some((_, graph)) = lock().iter().find(|(known, _)| *known == problem) {
        return graph.clone();
    }
    let graph = Arc::new(Graph::solve(matrix, inputs, range));
    let mut solved = lock();
    solved.truncate(REMEMBERED_GRAPHS - 1);
    solved.insert(0, (problem, graph.clone()));
    graph
}

pub struct Products<'a> {
    pub matrix: Matrix,
    pub codes: Range,
    pub digits: Digits,
    pub levels: Levels,
    /// Its rescales repeat along the outputs.
    pub requantiser: Option<&'a Requantiser>,
}

impl Products<'_> {
    /// Each output's code, in the cycle of a window's last step. `first` marks its first.
    pub fn describe<'b>(&self, inputs: &[Word<'b>], first: Net<'b>) -> Vec<Word<'b>> {
        let (b, graph) = (first.builder(), solved(&self.matrix, inputs.len(), self.digits.range()));
        b.stage("The sums of shifted inputs that several outputs share.");
        let mut bits = Bits::new(b, self.levels);
        let values = shared_values(&graph, &mut bits, inputs);
        bits.end_sharing();
        let continuing = (!first).named("continuing");
        b.each("output", graph.outputs.iter().enumerate(), |(output, Sum { terms, constant })| {
            let terms: Vec<_> = terms.iter().map(|term| (&values[term.value], term.factor())).collect();
            self.output(output, &terms, *constant, &mut bits, continuing)
        })
    }

    fn output<'b>(
        &self,
        output: usize,
        terms: &[(&Number, i64)],
        constant: i64,
        bits: &mut Bits<'b>,
        continuing: Net<'b>,
    ) -> Word<'b> {
        let (b, digits, levels) = (continuing.builder(), self.digits, self.levels);
        let weights = || self.matrix[output].iter().map(|&(_, weight)| i64::from(weight));
        let moved = |range: Range, by: i64| Range::new(range.low + by, range.high + by);
        let rescale = self.requantiser.map(|it| it.rescale(output));
        // Where the multiplier is a power of two, the offset goes in with the terms.
        let up = rescale.map_or(Some(0), |it| {
            (it.multiplier > 0 && it.multiplier.count_ones() == 1).then(|| it.multiplier.ilog2())
        });
        let offset = rescale.zip(up).map_or(0, |(it, up)| it.offset >> up);

        b.stage("Adds up each output's terms as a heap of bits.");
        let range = moved(dot_range(weights(), self.codes), offset);
        let sum = if digits.steps == 1 {
            heap::sum(bits, terms, constant + offset, range)
        } else {
            let partial = heap::sum(bits, terms, constant, dot_range(weights(), digits.range()));
            let start = offset + digits.base() * weights().sum::<i64>();
            let is_floor = self.requantiser.is_some_and(|it| it.correction.is_none());
            let unwanted = rescale.zip(up).filter(|_| is_floor).map_or(0, |(it, up)| it.shift.saturating_sub(up));
            digits.total(levels, partial, continuing, start, range, unwanted)
        };
        let Some((requantiser, rescale)) = self.requantiser.zip(rescale) else { return sum };
        let scaled = match up {
            Some(up) => Word { net: sum.net.join(b.constant(rescale.offset - (offset << up)), up), ..sum },
            None => {
                b.stage("Multiplies each sum by the constant that rescales it.");
                let factors =
                    signed_digits(rescale.multiplier).map(|(shift, negative)| Term { value: 0, shift, negative });
                let (number, base) = (bits.unsigned(sum, sum.net.range(), 0), sum.net.range().widened().low);
                let terms: Vec<_> = factors.map(|term| (&number, term.factor())).collect();
                let range = moved(dot_range([rescale.multiplier], range), rescale.offset);
                heap::sum(bits, &terms, rescale.offset + base * rescale.multiplier, range)
            }
        };
        self.code(requantiser, rescale, scaled)
    }

    fn code<'b>(&self, requantiser: &Requantiser, Rescale { shift, edge, .. }: Rescale, scaled: Word<'b>) -> Word<'b> {
        let levels = self.levels;
        scaled
            .net
            .builder()
            .stage("Requantises: shifts each sum right, rounds and saturates it, and looks up any activation.");
        let mut value = Word { net: scaled.net >> shift, ..scaled };
        if let Some(correction) = requantiser.correction {
            let on_edge = levels.apply([scaled], |[it]| it.low_bits(shift).less(edge).named("on_edge"));
            value =
                levels.apply([value, on_edge], |[value, on_edge]| correction.apply(value, on_edge).named("rounded"));
        }
        if !requantiser.saturation.holds(value.net.range()) {
            value = levels.apply([value], |[value]| requantiser.saturate(value).named("code"));
        }
        match requantiser.table {
            Some(_) => levels.registered(requantiser.activate(levels.settled(value).within(requantiser.saturation))),
            None => value,
        }
    }
}

/// The bits of each of the graph's values. Those of one depth are made together, so that they can share carry chains.
fn shared_values<'b>(graph: &Graph, bits: &mut Bits<'b>, inputs: &[Word<'b>]) -> Vec<Number> {
    let (mut values, first_level) = (vec![Number::new(); graph.values.len()], inputs[0].level);
    for depth in 0..=graph.values.iter().map(|value| value.depth).fold(0, usize::max) {
        let own = || graph.values.iter().enumerate().filter(move |(_, value)| value.depth == depth);
        let signed = |term: Term| inverted_if(term.negative, &values[term.value]);
        let (mut adders, mut join) = (Vec::new(), false);
        for (at, value) in own() {
            match value.source {
                Source::Pair { low, high } => {
                    let (upper, high) = (&values[low][high.shift as usize..], signed(high));
                    let cell = |at: usize| [upper, &high].map(|number| number.get(at).copied().flatten());
                    let cells = (0..value.range.bits() as usize + upper.len() - values[low].len()).map(cell).collect();
                    adders.push((at, Adder { cells, ..Adder::default() }));
                    join = true;
                }
                Source::Triple(terms) => {
                    let [carry, a, b] = terms.map(|term| signed(term)[0]);
                    adders.push((at, Adder { carry, cells: vec![[a, b], [None; 2]], overflows: false }));
                }
                Source::Input(_) | Source::Bit { .. } => {}
            }
        }
        adders.sort_by_key(|(_, adder)| bits.origin_of(adder));
        let (places, adders): (Vec<_>, Vec<_>) = adders.into_iter().unzip();
        places
            .into_iter()
            .zip(bits.add("shared", first_level + depth, &adders, join))
            .for_each(|(at, sum)| values[at] = sum);
        for (at, value) in own() {
            values[at] = match value.source {
                Source::Input(input) => bits.unsigned(inputs[input], graph.inputs, input),
                Source::Bit { of, index } => vec![values[of].get(index as usize).copied().flatten()],
                Source::Pair { low, high } => [&values[low][..high.shift as usize], &values[at]].concat(),
                Source::Triple(_) => continue,
            };
        }
    }
    values
}
