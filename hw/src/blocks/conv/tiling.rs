//! Minimal filtering in two dimensions, as a row of blocks.
//!
//! ```text
//! combine rows ─▶ (combine columns) ─▶ stacked conv ─▶ (combine columns) ─▶ combine rows ─▶ untile
//! ```
//!
//! F(m,3) makes m neighbouring outputs from m + 2 products, one in each *phase*. Each phase is a group of the conv.
//! Along a row, the conv's own F(2,3) may take the place of the two inner blocks.

use super::transform::TapGroup;
use super::{Conv, ConvShape, Transform};
use crate::blocks::{Addend, Axis, Block, Combine, Untile, WindowRoom, dot_range};
use crate::circuit::Range;

/// The rows and columns of the tiles that are worth trying.
const TILES: [(usize, usize); 8] = [(2, 1), (3, 1), (4, 1), (2, 2), (3, 2), (4, 2), (3, 3), (4, 4)];
/// Where the polynomials are evaluated. The last phase is for infinity.
const POINTS: [i64; 5] = [0, 1, -1, 2, -2];
/// Wider codes would not leave a product within one multiplier.
const MOST_INPUT_BITS: u32 = 12;
/// No chip holds so many weights once tiling has made several times as many of them.
const MOST_WEIGHTS: usize = 1 << 18;

/// Blocks that together compute one convolution. The last is an [`Untile`].
#[derive(Clone, Debug)]
pub struct Tiled {
    pub before: Vec<Block>,
    pub conv: Conv,
    pub after: Vec<Block>,
    /// Holds the sums of `conv`.
    pub sums: Range,
}

struct Phase {
    /// The factor of each of a tile's inputs, of each of a group's taps, and of the phase's sum in each output.
    inputs: Vec<i64>,
    taps: [i64; 3],
    outputs: Vec<i64>,
    /// The groups of taps that have a weight in this phase.
    groups: Vec<TapGroup>,
}

/// F(m,3) along one axis.
struct Filtering {
    axis: Axis,
    outputs: usize,
    phases: Vec<Phase>,
    /// The most groups in a phase. The others are filled up with weights of zero.
    terms: usize,
    divisor: i64,
}

/// The coefficients, from the lowest, of the product of `x - root` over the roots.
fn polynomial(roots: impl Iterator<Item = i64>) -> Vec<i64> {
    roots.fold(vec![1], |old, root| {
        let at = |power: Option<usize>| power.and_then(|power| old.get(power)).copied().unwrap_or(0);
        (0..=old.len()).map(|power| at(power.checked_sub(1)) - root * at(Some(power))).collect()
    })
}

/// Powers of two, of either sign, that add up to `value`: the fewest.
fn signed_powers(value: i64) -> Vec<i64> {
    if value == 0 {
        return Vec::new();
    }
    let lowest = 1 << value.trailing_zeros();
    let power = if (value / lowest) & 3 == 3 { -lowest } else { lowest };
    [vec![power], signed_powers(value - power)].concat()
}

impl Filtering {
    /// None unless it takes fewer products than the taps do.
    fn new(axis: Axis, outputs: usize) -> Option<Self> {
        let points = &POINTS[..=outputs];
        let divisor = [2, -6, -24][outputs - 2];
        let finite = points.iter().map(|&point| {
            let others = points.iter().copied().filter(move |&other| other != point);
            let powers = |count: u32| (0..count).map(move |power| point.pow(power));
            (
                polynomial(others.clone()),
                powers(3).collect(),
                powers(outputs as u32).collect(),
                others.map(|it| point - it).product(),
            )
        });
        let last = |count: usize| (1..=count).map(|place| (place == count).into()).collect::<Vec<i64>>();
        let infinite = (polynomial(points.iter().copied()), last(3), last(outputs), 1);
        let phase = |(inputs, taps, outputs, denominator): (Vec<i64>, Vec<i64>, Vec<i64>, i64)| {
            // The weights take the factor that keeps the arithmetic whole, but for a power of two that would widen them.
            let factor = divisor / denominator;
            let widens = factor.abs() * taps.iter().map(|it| it.abs()).sum::<i64>() > 9;
            let in_outputs = if widens { 1 << factor.trailing_zeros() } else { 1 };
            let taps = [0, 1, 2].map(|tap| taps[tap] * factor / in_outputs);
            let groups = TapGroup::all(axis).filter(|group| group.meets(taps)).collect();
            Phase { inputs, taps, outputs: outputs.iter().map(|it| it * in_outputs).collect(), groups }
        };
        let phases: Vec<_> = finite.chain([infinite]).map(phase).filter(|phase| !phase.groups.is_empty()).collect();
        let terms = phases.iter().map(|phase| phase.groups.len()).max()?;
        let saves =
            axis.outputs >= outputs && phases.len() * terms * axis.outputs.div_ceil(outputs) < axis.taps * axis.outputs;
        saves.then_some(Self { axis, outputs, phases, terms, divisor })
    }

    fn tiles(&self) -> usize {
        self.axis.outputs.div_ceil(self.outputs)
    }

    /// The inputs that make one term of a phase: their places in the tile's window, and their factors.
    fn inputs(&self, phase: &Phase, term: usize) -> Vec<(usize, i64)> {
        let group = phase.groups.get(term).unwrap_or(&phase.groups[0]);
        let powers =
            |(index, &factor)| signed_powers(factor).into_iter().map(move |it| (group.place(self.axis, index), it));
        phase.inputs.iter().enumerate().flat_map(powers).collect()
    }

    /// The phases that make one output, and their factors.
    fn outputs(&self, output: usize) -> impl Iterator<Item = (usize, i64)> {
        self.phases.iter().map(move |phase| phase.outputs[output]).enumerate().filter(|(_, factor)| *factor != 0)
    }

    /// The room that a conv needs once this has transformed its weights. None if they could be too wide.
    fn room(&self, conv: &Conv) -> Option<Option<WindowRoom>> {
        let Some(room) = conv.room else { return Some(None) };
        let weights = self.phases.iter().map(|phase| dot_range(phase.taps, room.weights)).reduce(Range::union)?;
        (weights.bits() <= i16::BITS).then_some(Some(WindowRoom { weights, loads_fill: false }))
    }

    fn weight(phase: &Phase, term: usize, of_tap: impl Fn(usize) -> i16) -> i64 {
        let taps = phase.groups.get(term).into_iter().flat_map(|group| group.taps(phase.taps));
        taps.map(|(tap, factor)| factor * i64::from(of_tap(tap))).sum()
    }
}

/// An axis whose elements are taken one at a time.
fn each_of(count: usize) -> Axis {
    Axis { input: count, outputs: count, ..Axis::POINT }
}

fn combine(rows: Axis, columns: Axis, sums: Vec<Vec<Addend>>, fill: i64, range: Range) -> Combine {
    Combine {
        rows,
        columns,
        fill,
        loads_fill: false,
        sums,
        divisor: 1,
        range,
        ports: 1,
        requantiser: None,
        buffer: 0,
        queue: 0,
    }
}

/// The side of a transform that comes before the products. Its window is as large as its addends need.
fn forward(rows: Axis, columns: Axis, sums: Vec<Vec<Addend>>, fill: i64, input: Range) -> Combine {
    let span = |place: fn(&Addend) -> usize| sums.iter().flatten().map(place).fold(0, usize::max) + 1;
    let rows = Axis { taps: span(|it| it.row), dilation: 1, ..rows };
    let columns = Axis { taps: span(|it| it.column), dilation: 1, ..columns };
    let ranges = sums.iter().map(|sum| dot_range(sum.iter().map(|it| it.factor), input));
    let range = ranges.fold(Range::BIT, Range::union);
    combine(rows, columns, sums, fill, range)
}

/// The other side, for so many tiles. In each, a phase has `pixels` pixels, and so has an output.
fn inverse(filtering: &Filtering, tiles: usize, pixels: usize, input: Range, range: Range) -> Combine {
    let sum = |at: usize| {
        let addend = |(phase, factor)| Addend { row: 0, column: phase * pixels + at % pixels, factor };
        filtering.outputs(at / pixels).map(addend).collect()
    };
    let (taps, sums) = (filtering.phases.len() * pixels, (0..filtering.outputs * pixels).map(sum).collect());
    let columns = Axis { input: taps, taps, ..Axis::POINT };
    Combine { divisor: filtering.divisor, ..combine(each_of(tiles), columns, sums, input.low, range) }
}

/// Every combination of so many of each, with the last changing fastest.
fn indices<const N: usize>(counts: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..counts.iter().product()).map(move |mut flat: usize| {
        let mut indices = [0; N];
        for (index, count) in indices.iter_mut().zip(counts).rev() {
            (*index, flat) = (flat % count, flat / count);
        }
        indices
    })
}

impl Conv {
    /// The ways to compute this convolution with fewer products, for codes in `input`.
    pub fn tilings(&self, input: Range) -> Vec<Tiled> {
        let suits = self.shape.groups == 1 && input.bits() <= MOST_INPUT_BITS && self.weights.len() <= MOST_WEIGHTS;
        TILES.into_iter().filter(|_| suits).filter_map(|(rows, columns)| self.tiled(input, rows, columns)).collect()
    }

    fn tiled(&self, input: Range, rows: usize, columns: usize) -> Option<Tiled> {
        let down = Filtering::new(self.shape.rows, rows)?;
        let across = if columns > 1 { Some(Filtering::new(self.shape.columns, columns)?) } else { None };
        let (first, mut conv) = self.with_rows_combined(&down, input, columns)?;
        let (tiles, mut sums) = (down.tiles() * conv.shape.columns.outputs / columns, conv.sum_range(first.range));
        let last = inverse(&down, tiles, columns, sums, self.plain_sum_range(input));
        let (height, width) = (self.shape.rows.outputs, self.shape.columns.outputs);
        let mut after = vec![
            Combine { requantiser: self.requantiser.clone(), ..last }.into(),
            Untile { rows, columns, height, width, buffer: 0, queue: 0 }.into(),
        ];
        let (range, mut before) = (first.range, vec![first.into()]);
        match across {
            Some(_) if columns == 2 => conv.transform = Transform::MinimalRows,
            Some(across) => {
                let (second, inner) = conv.with_columns_combined(&across, range)?;
                let inner_sums = inner.sum_range(second.range);
                after.insert(0, inverse(&across, tiles * down.phases.len(), 1, inner_sums, sums).into());
                before.push(second.into());
                (conv, sums) = (inner, inner_sums);
            }
            None => {}
        }
        Some(Tiled { before, conv, after, sums })
    }

    /// The block that transforms the rows, and the conv that follows it. The block also adds the padding at each side,
    /// up to a whole number of tiles that are `tile_columns` wide.
    fn with_rows_combined(&self, down: &Filtering, input: Range, tile_columns: usize) -> Option<(Combine, Self)> {
        let ConvShape { rows, columns, channels, filters, .. } = self.shape;
        let (groups, outputs) = (down.phases.len(), columns.outputs.next_multiple_of(tile_columns));
        let width = (outputs - 1) * columns.stride + columns.span();
        let sum = |[phase, term]: [usize; 2]| {
            down.inputs(&down.phases[phase], term)
                .into_iter()
                .map(|(row, factor)| Addend { row, column: 0, factor })
                .collect()
        };
        let block = forward(
            Axis { outputs: down.tiles(), stride: down.outputs * rows.stride, ..rows },
            Axis { outputs: width, stride: 1, ..columns },
            indices([groups, down.terms]).map(sum).collect(),
            self.fill,
            input,
        );
        let row_weights = columns.taps * channels;
        let weight = |[phase, filter, term, place]: [usize; 4]| {
            let of_row = |row: usize| self.weights[(filter * rows.taps + row) * row_weights + place];
            i16::try_from(Filtering::weight(&down.phases[phase], term, of_row)).ok()
        };
        let weights = indices([groups, filters, down.terms, row_weights]).map(weight).collect::<Option<_>>()?;
        let shape = ConvShape {
            rows: Axis { taps: down.terms, ..each_of(down.tiles()) },
            columns: Axis { input: width, outputs, padding: 0, ..columns },
            channels: groups * channels,
            filters: groups * filters,
            groups,
            stacked: true,
        };
        let (block, room) = (Combine { loads_fill: self.loads_fill(), ..block }, down.room(self)?);
        Some((block, Self { shape, weights, room, fill: 0, transform: Transform::Direct, requantiser: None, ..*self }))
    }

    /// The same for the columns of a stacked conv.
    fn with_columns_combined(&self, across: &Filtering, input: Range) -> Option<(Combine, Self)> {
        let ConvShape { rows, columns, channels, filters, groups, .. } = self.shape;
        let (stack, phases) = (groups * rows.taps, across.phases.len());
        let sum = |[group, phase, row, term]: [usize; 4]| {
            let addend = |(place, factor)| Addend { row: 0, column: place * stack + group * rows.taps + row, factor };
            across.inputs(&across.phases[phase], term).into_iter().map(addend).collect()
        };
        let stride = across.outputs * columns.stride * stack;
        let block = forward(
            each_of(rows.input),
            Axis { input: columns.input * stack, outputs: across.tiles(), stride, ..Axis::POINT },
            indices([groups, phases, rows.taps, across.terms]).map(sum).collect(),
            0,
            input,
        );
        let (depth, group_filters) = (channels / groups, filters / groups);
        let weight = |[group, phase, filter, row, term, channel]: [usize; 6]| {
            let first = ((group * group_filters + filter) * rows.taps + row) * columns.taps;
            let of_column = |column: usize| self.weights[(first + column) * depth + channel];
            i16::try_from(Filtering::weight(&across.phases[phase], term, of_column)).ok()
        };
        let weights = indices([groups, phases, group_filters, rows.taps, across.terms, depth]).map(weight);
        let shape = ConvShape {
            rows: Axis { taps: rows.taps * across.terms, ..rows },
            columns: each_of(across.tiles()),
            channels: channels * phases,
            filters: filters * phases,
            groups: groups * phases,
            stacked: true,
        };
        Some((
            block,
            Self {
                shape,
                weights: weights.collect::<Option<_>>()?,
                room: across.room(self)?,
                requantiser: None,
                ..*self
            },
        ))
    }
}
