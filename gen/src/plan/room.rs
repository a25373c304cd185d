//! What each layer of a loadable design has room for. That follows from the network's architecture and widths, so that
//! any training of it fits.

use super::Error;
use super::lower::{range, requantiser};
use hw::blocks::{Correction, Requantiser, Rescale, RescaleRoom, WindowRoom, dot_range};
use hw::circuit::Range;
use serde::{Deserialize, Serialize};
use sw::fixed::{MAX_BITS, MAX_MULTIPLIER_BITS, Model, Op, RECODING_BITS};
use sw::graph::{Node, Tensor};

/// Two stages of a shifter tell so many shifts apart.
const SHIFTS: i64 = 16;
/// The multipliers that calibration gives narrow layers, and those of a model's own scales.
const NARROW_MULTIPLIER_BITS: u32 = 3;
const OWN_MULTIPLIER_BITS: u32 = 16;
/// From this many bits on, calibration leaves only shifts.
const WIDE_BITS: u32 = 6;

/// Asks for a design whose weights, biases and shifts arrive on `w_axis`.
#[derive(Clone, Debug)]
pub struct Loadable {
    /// By layer.
    pub rooms: Vec<Room>,
    /// The bytes in a beat.
    pub lanes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub window: WindowRoom,
    /// The padding's value, where that is not loaded.
    pub fill: Option<i32>,
    /// The output's codes.
    pub codes: Range,
    pub rescale: Option<RescaleRoom>,
    pub correction: Option<Correction>,
    pub has_table: bool,
}

/// The width of signed weights. An odd width above five is taken for the next, which one training may not fill.
fn weight_bits(weights: &[i16]) -> u32 {
    let bits = Range::spanning(weights.iter().map(|&it| it.into()).chain([-2])).bits();
    if bits > 5 { bits.next_multiple_of(2) } else { bits }
}

/// The bits of the largest magnitude among a node's multipliers, or zero if all are powers of two.
fn multiplier_bits(node: &Node<Op>) -> u32 {
    let multipliers = || node.op.requantise().into_iter().flat_map(|it| &it.rescales).map(|it| it.multiplier);
    let only_shift = multipliers().all(|it| it > 0 && it.count_ones() == 1);
    let odd = |it: i32| it.unsigned_abs().checked_shr(it.trailing_zeros()).unwrap_or(1);
    if only_shift { 0 } else { multipliers().map(|it| odd(it).ilog2() + 1).fold(0, u32::max) }
}

/// How many terms a node adds up.
fn terms(node: &Node<Op>) -> usize {
    match (&node.op, node.op.weights().len()) {
        (Op::SumPool(pool), _) => pool.window.taps(),
        (_, 0) => node.inputs.len(),
        (_, weights) => weights / node.shape.channels,
    }
}

/// What a node's sums may be, for any weights that it has room for.
pub(super) fn widest_sums(node: &Node<Op>, inputs: &[Range], weights: Range) -> Range {
    let input = inputs.iter().copied().fold(inputs[0], Range::union);
    let weights = if node.op.weights().is_empty() { Range::new(1, 1) } else { weights };
    WindowRoom { weights, loads_fill: false }.sums(terms(node), input)
}

/// The shift that does about as much as a rescale.
fn octaves(Rescale { multiplier, shift, .. }: &Rescale) -> Option<i64> {
    Some(i64::from(*shift) - i64::from(multiplier.unsigned_abs().checked_ilog2()?))
}

/// The room for each layer of a model. It grows where this training has a number far from the usual.
pub fn rooms(model: &Model) -> Result<Vec<Room>, Error> {
    let graph = &model.graph;
    let is_known = |op: &Op| {
        matches!(
            op,
            Op::Conv(_) | Op::Dense(_) | Op::MaxPool(_) | Op::SumPool(_) | Op::Sum(_) | Op::Layout(_) | Op::Resize(_)
        )
    };
    if let Some((tensor, node)) = graph.layers().find(|(_, node)| !is_known(&node.op)) {
        let kind = super::lower::Lowered::new(model, tensor, None).kind;
        return Err(Error::NotLoadable { layer: node.name.clone(), kind });
    }
    // The last layers multiply, so that the ports can keep their scales for other weights. Weights that are free to take
    // up any scale need no multiplier for that.
    let rescaling = |(port, output): (usize, Tensor)| {
        let is_plain = model.output(port).units.is_empty() && model.formats[output].bits() == MAX_BITS;
        let is_free = move |node: &Node<Op>| {
            is_plain && weight_bits(node.op.weights()) >= WIDE_BITS && multiplier_bits(node) == 0
        };
        model.own_sources(output).into_iter().flatten().filter(move |&source| !is_free(&graph[source]))
    };
    let last = Vec::from_iter(graph.output_tensors().enumerate().flat_map(rescaling));
    let has_own_scales = graph.layers().any(|(tensor, node)| {
        !last.contains(&tensor) && !node.op.weights().is_empty() && multiplier_bits(node) > NARROW_MULTIPLIER_BITS
    });
    let room = |(tensor, node): (Tensor, &Node<Op>)| {
        let widths = [weight_bits(node.op.weights()), model.formats[tensor].bits()];
        let is_narrow = widths[usize::from(node.op.weights().is_empty())..].iter().any(|&bits| bits < WIDE_BITS);
        let needs = [
            (is_narrow, NARROW_MULTIPLIER_BITS),
            (last.contains(&tensor), RECODING_BITS),
            (has_own_scales, OWN_MULTIPLIER_BITS),
        ];
        let needed = needs.into_iter().filter(|it| it.0).map(|it| it.1).fold(multiplier_bits(node), u32::max);
        let sizes = [0, NARROW_MULTIPLIER_BITS, RECODING_BITS, OWN_MULTIPLIER_BITS];
        Room::new(model, tensor, sizes.into_iter().find(|&bits| bits >= needed).unwrap_or(MAX_MULTIPLIER_BITS))
    };
    Ok(graph.layers().map(room).collect())
}

fn input_codes(model: &Model, node: &Node<Op>) -> Vec<Range> {
    node.inputs.iter().map(|&input| range(model.formats[input]).widened()).collect()
}

/// The value of a node's padding, if it has any.
fn fill(node: &Node<Op>) -> Option<i32> {
    node.op.window().filter(|(window, _)| window.is_padded()).map(|(_, fill)| fill)
}

impl Room {
    fn new(model: &Model, tensor: Tensor, multiplier_bits: u32) -> Self {
        let (node, codes) = (&model.graph[tensor], range(model.formats[tensor]).widened());
        let (inputs, weights) = (input_codes(model, node), Range::of_width(weight_bits(node.op.weights()), true));
        // The lowest code pads a maximum, and stands for zero after a ReLU. Any other depends on the training.
        let is_trained = model.graph.node(node.inputs[0]).is_none() && !matches!(node.op, Op::MaxPool(_));
        let loads_fill = fill(node).is_some_and(|fill| is_trained || i64::from(fill) != inputs[0].low);
        let own = node.op.requantise().map(|it| requantiser(it, codes));
        let rescale = own.as_ref().map(|own| {
            let (spread, output_bits) =
                (i64::from(terms(node).ilog2()), i64::from(own.saturation.bits().max(codes.bits())));
            let least = match node.op.weights() {
                [] => spread - SHIFTS / 2,
                // An output of 16 bits leaves so many spare that it is seldom finer than a sum.
                _ if output_bits == 16 && multiplier_bits == 0 => i64::from(weights.bits() + inputs[0].bits()) - 16,
                _ => {
                    i64::from(weights.bits() + inputs[0].bits())
                        - if output_bits < 16 { output_bits } else { output_bits - 5 }
                        - SHIFTS / 2
                }
            };
            let usual = Range::new(least, least + SHIFTS - 1);
            let octaves = own.rescales.iter().filter_map(octaves).fold(usual, |all, it| all.union(Range::new(it, it)));
            let (multipliers, lift) = match multiplier_bits {
                0 => (Range::new(1 << (-octaves.low).max(0), 1 << (-octaves.low).max(0)), (-octaves.low).max(0)),
                bits => {
                    let most = own.rescales.iter().map(|it| it.multiplier.abs()).fold(1 << bits, i64::max);
                    (Range::new(-most, most), i64::from(bits) - 1)
                }
            };
            let shifts = Range::new((octaves.low + lift).max(0), (octaves.high + lift).max(SHIFTS - 1));
            let sums = dot_range([multipliers.high], widest_sums(node, &inputs, weights));
            // A block that does not start its sums at the offsets can afford another bit for them.
            let bits =
                sums.bits().max(output_bits as u32) + u32::from(multipliers.high > 1) + u32::from(!sums.signed());
            let (all, saturation) =
                (if own.table.is_some() { own.saturation.widened() } else { codes }, own.saturation);
            // Whether a clip lies within a narrow tensor's codes depends on the training.
            let may_clip = all.bits() < MAX_BITS;
            let mut room = RescaleRoom {
                multipliers,
                shifts,
                sums: Range::of_width(bits.min(61), true),
                codes: all,
                loads_low: own.table.is_none() && (saturation.low != all.low || may_clip && all.signed()),
                loads_high: own.table.is_none() && (saturation.high != all.high || may_clip),
            };
            let fitted = fit(own.clone(), room);
            room.shifts = room.shifts.union(Range::spanning(fitted.rescales.iter().map(|it| it.shift.into())));
            room.multipliers = room.multipliers.union(Range::spanning(fitted.rescales.iter().map(|it| it.multiplier)));
            RescaleRoom { sums: room.sums.union(offset_sums(node, &inputs, &fitted)).widened(), ..room }
        });
        Self {
            window: WindowRoom { weights, loads_fill },
            fill: fill(node).filter(|_| !loads_fill),
            codes,
            rescale,
            correction: own.as_ref().and_then(|it| it.correction),
            has_table: own.is_some_and(|it| it.table.is_some()),
        }
    }

    /// A layer's requantiser, as this room holds it.
    pub(super) fn requantiser(&self, mut own: Requantiser) -> Requantiser {
        // With no sums on an edge, a correction there does nothing.
        if own.correction.is_none() && self.correction.is_some_and(|it| it.on_edge) {
            own.rescales.iter_mut().for_each(|it| it.edge = 0);
            own.correction = self.correction;
        }
        self.rescale.map_or(own.clone(), |room| fit(own, room))
    }

    /// Why a layer of another training does not fit, if it does not. Its inputs fit their own layers' room.
    pub fn refusal(&self, model: &Model, tensor: Tensor) -> Option<String> {
        let (node, codes) = (&model.graph[tensor], range(model.formats[tensor]));
        let kind =
            |range: Range| format!("{} {} bits", range.bits(), if range.signed() { "signed" } else { "unsigned" });
        let weights = Range::spanning(node.op.weights().iter().map(|&it| it.into()).chain([0]));
        if !self.window.weights.holds(weights) {
            return Some(format!(
                "its weights take {}, and the design has {}",
                kind(weights),
                kind(self.window.weights)
            ));
        } else if !self.codes.holds(codes) {
            return Some(format!("its outputs take {}, and the design has {}", kind(codes), kind(self.codes)));
        } else if let Some((own, fixed)) = fill(node).zip(self.fill).filter(|(own, fixed)| own != fixed) {
            return Some(format!("it pads with the code {own}, and the design with {fixed}"));
        }
        let (own, room) = (self.requantiser(requantiser(node.op.requantise()?, self.codes)), self.rescale?);
        let outside = |field: fn(&Rescale) -> i64, range: Range| {
            own.rescales.iter().any(|it| !(range.low..=range.high).contains(&field(it)))
        };
        let Range { low, high } = own.saturation;
        let is_bounded = (room.loads_low || low == room.codes.low) && (room.loads_high || high == room.codes.high);
        let rules = [
            (own.table.is_some() != self.has_table, "its activation is not of the design's kind"),
            (own.correction != self.correction, "it rounds in another way than the design"),
            (
                own.rescales.iter().any(|it| it.multiplier.count_ones() != 1) && room.multipliers.constant().is_some(),
                "its scales need a multiplier, and the design only shifts",
            ),
            (
                outside(|it| it.multiplier, room.multipliers),
                "the scale of a filter's sums is too coarse for the design's shifter",
            ),
            (
                outside(|it| it.shift.into(), room.shifts),
                "the scale of a filter's sums is too fine for the design's shifter",
            ),
            (
                !room.sums.holds(offset_sums(node, &input_codes(model, node), &own)),
                "a bias is too large for the design's sums",
            ),
            (
                !self.has_table && !is_bounded || !room.codes.holds(own.saturation),
                "its activation saturates where the design's cannot",
            ),
        ];
        rules.into_iter().find(|rule| rule.0).map(|rule| rule.1.into())
    }
}

/// The same function with its multipliers and shifts raised into `room`, as far as they can be.
fn fit(mut requantiser: Requantiser, room: RescaleRoom) -> Requantiser {
    for Rescale { multiplier, offset, shift, edge } in &mut requantiser.rescales {
        let up = match room.multipliers.constant().zip(multiplier.checked_ilog2()) {
            Some((only, own)) => only.ilog2().saturating_sub(own),
            None => (room.shifts.low as u32).saturating_sub(*shift),
        };
        let raised = |value: i64| value.saturating_mul(1 << up).clamp(-1 << 61, 1 << 61);
        (*multiplier, *offset, *edge, *shift) = (raised(*multiplier), raised(*offset), raised(*edge), *shift + up);
    }
    Requantiser { room: Some(room), ..requantiser }
}

/// Holds the offsets, and where the multipliers are one the sums that start from them.
fn offset_sums(node: &Node<Op>, inputs: &[Range], requantiser: &Requantiser) -> Range {
    let offsets = Range::spanning(requantiser.rescales.iter().map(|it| it.offset));
    let own = |channel: usize| match node.op.weights().chunks(terms(node)).nth(channel) {
        _ if requantiser.left_shift() != Some(0) => offsets,
        Some(filter) => {
            let (sum, offset) =
                (dot_range(filter.iter().map(|&it| it.into()), inputs[0]), requantiser.rescale(channel).offset);
            Range::new(sum.low + offset, sum.high + offset)
        }
        None => {
            let sum = widest_sums(node, inputs, Range::BIT);
            Range::new(sum.low + offsets.low, sum.high + offsets.high)
        }
    };
    (0..node.shape.channels).map(own).fold(offsets, Range::union)
}
