//! The input ports' codes, and stand-ins for data.

use super::calibrate::{Calibration, Range, has_whole_numbers, magnitude, moments, overall, sample, union};
use super::exact::Multiples;
use super::format::{Histogram, spanning};
use super::fuse::{Stage, Step, apply, uniform};
use super::precision::Width;
use super::stages::Stages;
use crate::data::Dataset;
use crate::fixed::{Encoding, Format, MAX_BITS, PortCodes, Quantiser, Rounding, Unit};
use crate::graph::{Shape, Tensor, part};
use crate::{float, infer};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The input saturates only at far outliers.
const CAUTION: f64 = 64.0;
/// The most steps between zero and the data.
const FARTHEST: f32 = (1 << 21) as f32;
const SAMPLED_VALUES: usize = 1 << 20;
const BYTES: Range = [0.0, 255.0];
const SIGNED_BYTES: Range = [-128.0, 127.0];
/// An input that is scaled before it is quantised, and spans about a byte, is a sensor's bytes.
const BYTE_SPANS: std::ops::Range<f32> = 100.0..600.0;
/// Moves the edge between two codes off a threshold, so that a value exactly on it falls on the model's side.
const EDGE_OFFSET: f64 = 1.0 / (1u64 << 36) as f64;
/// A channel with a unit of its own has room for this share of its range on either side.
const MARGIN: f32 = 0.25;
/// An end of the data is a tail if so many of its last values span more than this share of the range.
const TAIL_VALUES: usize = 8;
const LEAST_TAIL: f32 = 0.03;
/// One scale serves all channels while its rounding moves no output by this share of its deviation.
const HARMLESS: f64 = 0.01;
/// Up to one value in this many may lie on a threshold by chance.
const CHANCE_HITS: usize = 256;
const COMPARED_FRAMES: usize = 256;

pub struct InputPort {
    pub format: Format,
    pub units: Vec<Unit>,
    /// Whether the codes are the data's own values.
    pub exact: bool,
    /// Whether it depends on the input's width.
    pub has_width: bool,
}

impl InputPort {
    fn new(format: Format, units: Vec<Unit>) -> Self {
        Self { format, units, exact: false, has_width: true }
    }

    /// This port, unless it must have other codes.
    pub fn or_as(self, codes: Option<&PortCodes>) -> Self {
        match codes.cloned() {
            Some(PortCodes { format, units }) if (format, &units) != (self.format, &self.units) => {
                Self { has_width: false, ..Self::new(format, units) }
            }
            _ => Self { has_width: self.has_width && codes.is_none(), ..self },
        }
    }

    /// `values` as the hardware knows them.
    fn rounded(&self, values: &[f32]) -> Vec<f32> {
        let encoding = Encoding { format: self.format, units: &self.units };
        encoding.reals(&encoding.codes(values))
    }
}

/// The format of `bits` whose codes are the whole numbers of `range`, if they fit.
fn raw_format(range: Range, bits: u32) -> Option<Format> {
    Some(Format::new(bits, range[0] < 0.0, 1.0, 0)).filter(|raw| range.iter().all(|&x| raw.holds(x as i32)))
}

/// The format for `values`, which are a sample of data that spans `range`.
fn fitted_format(values: &[f32], range: Range, bits: u32) -> Format {
    // Data far from zero, such as temperatures in kelvin, does not spend codes on reaching it.
    let (nearest, width) = (0f32.max(range[0]).min(range[1]), range[1] - range[0]);
    let origin = if (width..width * FARTHEST / (1 << bits) as f32).contains(&nearest.abs()) { nearest } else { 0.0 };
    let (values, range): (Vec<f32>, _) = (values.iter().map(|x| x - origin).collect(), range.map(|x| x - origin));
    let mut histogram = Histogram::new(&values, &[1.0], range);
    histogram.expect(range);
    let format = histogram.best_format(bits, None, CAUTION);
    Format { zero_point: format.zero_point - (origin / format.scale).round() as i32, ..format }
}

/// `range`, with room at an end where the values thin out, since other frames will pass such an end. The room is the
/// span of the last few values there. Data that fills its range, as images do, gets none.
fn with_room_for_tails(values: &[f32], range: Range) -> Range {
    let (mut values, width) = (values.to_vec(), range[1] - range[0]);
    let Some(from_top) = values.len().checked_sub(TAIL_VALUES) else { return range };
    let inner = [TAIL_VALUES - 1, from_top].map(|rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1);
    let room = |end: usize| {
        let room = (range[end] - inner[end]).abs().min(MARGIN * range[end].abs());
        if room > LEAST_TAIL * width { room } else { 0.0 }
    };
    [range[0] - room(0), range[1] + room(1)]
}

/// One format of `bits` for a network's input. Whole numbers that fit are their own codes.
pub fn input_format(data: &Dataset, bits: u32) -> Format {
    let range = data.values.range();
    raw_format(range, bits).filter(|_| has_whole_numbers(data, 0..data.shape.elements())).unwrap_or_else(|| {
        let frames = sample(data, (SAMPLED_VALUES / data.shape.elements()).max(1));
        fitted_format(&(0..frames.frames()).flat_map(|index| frames.frame(index)).collect::<Vec<_>>(), range, bits)
    })
}

/// The stage that quantises the input before anything else reads it, and its steps as far as that quantiser.
fn first_quantiser<'a>(stages: &'a Stages, input: Tensor) -> Option<(&'a Stage<'a>, &'a [Step<'a>])> {
    let destination = stages.destination(input);
    let stage = &stages.graph[stages.only_reader(destination)?].op;
    let last = stage.tail.iter().position(|step| !step.clamps()).filter(|&at| stage.tail[at].format().is_some())?;
    let by_channel = destination == input || uniform(&stage.scale) && uniform(&stage.offset);
    (stage.head().is_pointwise() && by_channel && !stage.scale.contains(&0.0)).then(|| (stage, &stage.tail[..=last]))
}

/// Ports whose codes step where `quantiser` does, after the affine map of `stage`. The first has a code for each of
/// the quantiser's. The second divides those finely, for data that lies on the thresholds.
fn ports_for(stage: &Stage, quantiser: Quantiser, channels: usize) -> [InputPort; 2] {
    let Quantiser { format: own, rounding } = quantiser;
    // Where the port's edges lie, and how many codes it needs beyond the quantiser's.
    let (edge, spare) = match (rounding, own.low >= own.zero_point) {
        (Rounding::HalfAwayFromZero, true) => (EDGE_OFFSET, 0),
        (Rounding::HalfTowardZero, true) => (-EDGE_OFFSET, 0),
        _ if rounding.is_nearest() => (0.0, 0),
        (Rounding::Floor, _) | (Rounding::TowardZero, true) => (EDGE_OFFSET - 0.5, 0),
        (Rounding::Ceiling, _) | (Rounding::AwayFromZero, true) => (0.5 - EDGE_OFFSET, 0),
        _ => (EDGE_OFFSET - 0.5, 1),
    };
    let port = move |parts: i32| {
        let (edge, low) = if parts == 1 { (edge, own.low - spare) } else { (0.0, own.low * parts) };
        let codes = Format { low, high: own.high * parts, ..own };
        let format = Format::new(codes.bits(), codes.signed(), own.scale, own.zero_point);
        let unit = |at: usize| {
            let (gain, offset) = (stage.scale[at % stage.scale.len()], stage.offset[at % stage.offset.len()]);
            let step = f64::from(own.scale) / f64::from(parts);
            let zero_point = offset / step + f64::from(own.zero_point) * f64::from(parts) + edge;
            let mirrored = f64::from(codes.low + codes.high) - zero_point;
            Unit { scale: step / gain.abs(), zero_point: if gain < 0.0 { mirrored } else { zero_point } }
        };
        let mut units: Vec<Unit> = (0..channels).map(unit).collect();
        units.truncate(if units.iter().all(|unit| *unit == format.into()) { 0 } else { channels });
        InputPort { format, units, exact: false, has_width: false }
    };
    [port(1), port(1 << MAX_BITS.saturating_sub(own.bits()))]
}

/// The port that moves the fewest calibration values across a threshold of the model's first quantiser.
fn own_port(calibration: &Calibration, input: Tensor, stage: &Stage, steps: &[Step]) -> Option<InputPort> {
    let quantiser = match steps[steps.len() - 1] {
        Step::Quantise(quantiser) => quantiser,
        // A sign is one bit, whose two codes stand for values as large as the data's.
        _ => {
            let largest = stage.scale[0].abs() as f32 * magnitude(overall(&calibration.ranges[input]));
            let scale = Some((2.0 * largest).log2().ceil().exp2()).filter(|scale| scale.is_normal()).unwrap_or(2.0);
            Quantiser { format: Format::new(1, false, scale, 1), rounding: Rounding::Floor }
        }
    };
    let values = &calibration.values(input)[..calibration.values(input).len().min(SAMPLED_VALUES)];
    let results = |values: &[f32]| -> Vec<f32> {
        let lines = stage.scale.iter().zip(&stage.offset).cycle();
        values.iter().zip(lines).map(|(x, (&scale, &offset))| apply(steps, x * scale as f32 + offset as f32)).collect()
    };
    let moved = |port: &InputPort, values: &[f32]| {
        results(&port.rounded(values)).into_iter().zip(results(values)).filter(|(a, b)| a != b).count()
    };
    let channels = calibration.model.shape(input).channels;
    let [plain, fine] = ports_for(stage, quantiser, channels);
    let grid = Multiples::of_values(values);
    let needs_fine = if grid.high - grid.low < f64::from(1 << MAX_BITS) * grid.step {
        // Data on a grid may meet any threshold, so some whole and half steps stand in for it.
        let (own, steps) = (quantiser.format, (-8..=8).flat_map(|halves| std::iter::repeat_n(halves, channels)));
        let lines = stage.scale.iter().zip(&stage.offset).cycle();
        let input = |(halves, (scale, offset)): (i32, (&f64, &f64))| {
            (f64::from(halves) * f64::from(own.scale) / 2.0 - offset) / scale
        };
        moved(&plain, &Vec::from_iter(steps.zip(lines).map(|it| input(it) as f32))) > 0
    } else {
        moved(&plain, values) > (values.len() / CHANCE_HITS).max(moved(&fine, values))
    };
    let port = if needs_fine { fine } else { plain };
    Some(port).filter(|port| port.format.bits() <= MAX_BITS)
}

/// A unit for each channel, in codes of `shared`. Padding holds one code in all channels, so then zero does too.
fn units_by_channel(calibration: &Calibration, input: Tensor, shared: Format) -> Vec<Unit> {
    let stages = &calibration.stages;
    let pads = |&reader: &Tensor| stages.graph[reader].op.head().pads();
    let padded = stages.sharers(input).iter().flat_map(|&tensor| &stages.readers[tensor]).any(pads);
    let (signed, codes) = (overall(&calibration.ranges[input])[0] < 0.0, f64::from(shared.high - shared.low));
    let unit = |&[least, most]: &Range| {
        let margin = MARGIN * (most - least);
        let (low, high) = (if least >= 0.0 { (least - margin).max(0.0) } else { least - margin }, most + margin);
        let reach = magnitude([low, high]);
        let [low, high] = if padded { [if signed { -reach } else { 0.0 }, reach] } else { [low, high] }.map(f64::from);
        let scale = if high > low { (high - low) / codes } else { f64::from(spanning([0.0, reach], 7, None).scale) };
        let zero_point = if padded && signed { (codes / 2.0).ceil() } else { (-low / scale).round() };
        let zero_point = if high > low || padded { zero_point } else { zero_point + (codes / 2.0).ceil() };
        Unit { scale, zero_point: zero_point + f64::from(shared.low) }
    };
    calibration.ranges[input].iter().map(unit).collect()
}

/// The most that rounding `input` by `port` moves an output of the float model, as a share of its deviation.
fn output_error(calibration: &Calibration, input: Tensor, port: &InputPort) -> f64 {
    let (model, network) = (calibration.model, infer::Float::new(calibration.model));
    let count = (calibration.values(input).len() / model.shape(input).elements()).min(COMPARED_FRAMES);
    let piece = |rounded: bool, frame: usize, tensor: Tensor| {
        let size = model.shape(tensor).elements();
        let values = &calibration.values(tensor)[frame * size..][..size];
        if rounded && tensor == input { port.rounded(values) } else { values.to_vec() }
    };
    let [exact, rounded] = [false, true].map(|rounded| {
        let values = (0..count).flat_map(|frame| model.input_tensors().flat_map(move |it| piece(rounded, frame, it)));
        network.outputs(&Dataset::unlabelled(model.frame(), values.collect()))
    });
    let errors: Vec<f32> = exact.iter().zip(rounded).map(|(exact, rounded)| rounded - exact).collect();
    let by_channel = |values: &[f32]| -> Vec<(f64, f64)> {
        let (ports, size) = (model.output_tensors().zip(model.output_spans()), model.output_frame().elements());
        ports.flat_map(|(output, span)| moments(&part(values, size, &span), model.shape(output).channels)).collect()
    };
    let shares = by_channel(&exact).into_iter().zip(by_channel(&errors)).filter(|(signal, _)| signal.1 > 0.0);
    shares.map(|(signal, (bias, deviation))| bias.hypot(deviation) / signal.1).fold(0.0, f64::max)
}

pub fn input_port(calibration: &Calibration, input: Tensor, width: &Width) -> InputPort {
    let (stages, range) = (&calibration.stages, overall(&calibration.ranges[input]));
    let own = first_quantiser(stages, input).and_then(|(stage, steps)| {
        // Where the model scales its input first, a width that is set is the port's.
        let port =
            InputPort { has_width: width.set && !stage.is_unscaled(), ..own_port(calibration, input, stage, steps)? };
        (!port.has_width || port.format.bits() == width.bits).then_some(port)
    });
    // A quantised model's arithmetic starts from the data's own numbers, however wide they are.
    let widest = if stages.quantised && !width.set && own.is_none() { MAX_BITS } else { width.bits };
    let raw = (width.bits..=widest).find_map(|bits| raw_format(range, bits)).filter(|_| calibration.whole[input]);
    let is_raw = |port: &InputPort| port.units.is_empty() && (port.format.scale, port.format.zero_point) == (1.0, 0);
    match (own.filter(|own| raw.is_none() || is_raw(own)), raw) {
        (Some(own), _) => return own,
        (None, Some(raw)) => return InputPort { exact: true, ..InputPort::new(raw, Vec::new()) },
        (None, None) => {}
    }
    let values = calibration.values(input);
    let expected = if calibration.frames.is_some() { with_room_for_tails(values, range) } else { range };
    let format = fitted_format(values, expected, width.bits);
    let shared = InputPort::new(format, Vec::new());
    let by_channel = InputPort::new(format, units_by_channel(calibration, input, format));
    let gains = by_channel.units.iter().any(|unit| 2.0 * unit.scale < f64::from(format.scale));
    let loss = if gains && calibration.frames.is_some() { output_error(calibration, input, &shared) } else { 0.0 };
    if loss > HARMLESS && 2.0 * output_error(calibration, input, &by_channel) < loss { by_channel } else { shared }
}

/// For each input, the values that its first quantiser tells apart, if the model sets every format between its layers
/// itself and so needs no calibration data.
pub fn own_input_range(model: &float::Model) -> Option<Vec<Range>> {
    let stages = Stages::new(model);
    let settled = stages.graph.layers().all(|(output, node)| {
        node.op.head().keeps_format()
            || node.op.is_affine()
            || node.op.own_format().is_some()
            || stages.next_quantiser(output).is_some()
            || stages.is_final(output)
    });
    model.input_tensors().map(|input| quantised_range(&stages, input).filter(|_| settled)).collect()
}

fn quantised_range(stages: &Stages, input: Tensor) -> Option<Range> {
    let first =
        stages.stage(*stages.readers[stages.destination(input)].first()?).filter(|it| it.head().is_pointwise())?;
    let format = first.tail.iter().find(|step| !step.clamps()).copied().and_then(Step::format)?;
    let ends = [format.low, format.high].map(|code| f64::from(format.real(code)));
    let channels = first.scale.iter().zip(&first.offset).filter(|(scale, _)| **scale != 0.0);
    let inputs = channels.flat_map(|(scale, offset)| ends.map(|end| ((end - offset) / scale) as f32));
    let [low, high] = inputs.map(|x| [x, x]).reduce(union)?;
    let scaled = stages.next_quantiser(input).is_none();
    let near = |bytes: &Range| (bytes[0] + bytes[1] - low - high).abs() < 128.0;
    let bytes = [BYTES, SIGNED_BYTES].into_iter().find(near).filter(|_| scaled && BYTE_SPANS.contains(&(high - low)));
    Some(bytes.unwrap_or([low, high]))
}

/// Seeded frames that are uniform over `range` and reach both of its ends. Over the range of a byte they are bytes.
pub fn random_frames(shape: Shape, [low, high]: Range, count: usize) -> Dataset {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let rest = std::iter::repeat_with(|| low + (high - low) * random.random::<f32>());
    let values = [low, high].into_iter().chain(rest).take(count * shape.elements());
    Dataset::unlabelled(
        shape,
        values.map(|x| if [BYTES, SIGNED_BYTES].contains(&[low, high]) { x.round() } else { x }).collect(),
    )
}

#[test]
fn only_data_that_thins_out_gets_room() {
    let even = Vec::from_iter((-500..=500).map(|at| at as f32 / 500.0));
    assert_eq!(with_room_for_tails(&even, [-1.0, 1.0]), [-1.0, 1.0]);
    let tailed = [&even[..], &[1.5, 2.0]].concat();
    assert_eq!(with_room_for_tails(&tailed, [-1.0, 2.0]), [-1.0, 2.5]);
}
