//! The modules that stand around the layers: those at the ports, where `tlast` is checked and made, and forks.

use super::{Bus, Output, describe_in_turn, through, video};
use crate::blocks::{Block, Flow, Stream, all, skid_buffer};
use crate::circuit::{Builder, Net, Range};

/// A stream with the markers of a port.
#[derive(Clone)]
pub struct Beats<'b> {
    pub flow: Flow<'b>,
    pub last: Net<'b>,
    /// Only video has it.
    pub user: Option<Net<'b>>,
}

impl<'b> Beats<'b> {
    pub fn outside(b: &'b Builder, bus: Bus) -> Self {
        let flow = Flow::new((0..bus.lanes).map(|_| b.wire(bus.range)).collect(), b.wire(Range::BIT));
        Self { flow, last: b.wire(Range::BIT), user: bus.lines.map(|_| b.wire(Range::BIT)) }
    }

    pub fn enter(&self, port: &str, bus: Bus) -> Self {
        let (b, flow) = (self.last.builder(), self.flow.enter(port, Some(bus.pitch())));
        let last = b.input(&format!("{port}_tlast"), self.last);
        Self { flow, last, user: self.user.map(|user| b.input(&format!("{port}_tuser"), user)) }
    }

    pub fn leave(&self, port: &str, bus: Bus) -> Self {
        let (b, flow) = (self.last.builder(), self.flow.leave_by(port, Some(bus.pitch())));
        let last = b.output(&format!("{port}_tlast"), self.last);
        Self { flow, last, user: self.user.map(|user| b.output(&format!("{port}_tuser"), user)) }
    }

    fn registered(&self, name: &str) -> Self {
        let data = self.flow.data.iter().copied().chain([self.last]).chain(self.user).collect();
        let mut flow = skid_buffer(name, &Flow { data, ..self.flow });
        let markers = flow.data.split_off(self.flow.data.len());
        Self { flow, last: markers[0], user: markers.get(1).copied() }
    }
}

/// A stream of whole frames.
pub struct Framed<'b> {
    pub flow: Flow<'b>,
    /// High for a cycle after a marker that was out of place.
    pub error: Net<'b>,
    /// For video: high for a cycle after a frame's first beat is dropped.
    pub dropped: Option<Net<'b>>,
}

/// Makes every frame whole, so that the layers can count beats, and passes it through the blocks of its input.
/// With `open`, it takes beats only while that is high.
pub fn input_stage<'b>(
    name: &str,
    bus: Bus,
    (stream, blocks): (Stream, &[Block]),
    input: &Beats<'b>,
    open: Option<Net<'b>>,
) -> Framed<'b> {
    let b = input.last.builder();
    b.module(name, "input_stage", "Makes every frame whole, and flags those that were not.", || {
        let (input, is_open) =
            (input.enter("s_axis", bus), open.map_or(b.constant(1), |open| b.input("is_open", open)));
        let inside = Flow::new(input.flow.data[..stream.lanes].to_vec(), input.flow.valid & is_open);
        let (valid, ready) = (input.flow.valid, inside.ready);
        input.flow.ready.drive(ready & is_open);
        let buffered = Beats { flow: inside, ..input }.registered("input_buffer");
        let Framed { flow, error, dropped } = match bus.lines {
            Some(_) => video::whole_frames(bus, &buffered, video::overrun(valid, ready)),
            None => whole_frames(bus, &buffered),
        };
        let (stream, flow) = through(blocks, vec![(stream, flow.with_range(stream.range))], &mut describe_in_turn());
        let (flow, error) = (flow.leave(Some(stream.pitch())), b.output("frame_error", error));
        Framed { flow, error, dropped: open.and(dropped).map(|dropped| b.output("frame_dropped", dropped)) }
    })
}

/// A frame that ends early is filled up with zeros, while the input waits. One that lacks its `tlast` ends at its
/// proper length.
fn whole_frames<'b>(bus: Bus, Beats { flow: input, last, .. }: &Beats<'b>) -> Framed<'b> {
    let (b, last) = (last.builder(), *last);
    b.stage("Counts the frame's beats, and after an early tlast sends zeros for the rest.");
    let filling = b.register("filling", Range::below(bus.beats().min(2)), Some(0));
    let flow = Flow::new(input.data.iter().map(|&lane| filling.select(0, lane)).collect(), input.valid | *filling);
    let (taken, sent) = (input.accept(flow.ready & !*filling), flow.valid & flow.ready);
    let beat = b.counter("beat", bus.beats(), sent);
    filling.set_if(sent, (*filling | last) & !beat.last);
    Framed { flow, error: (taken & (last ^ beat.last)).register_flag("misplaced_last"), dropped: None }
}

/// Joins the flags of several input stages.
pub fn any_error<'b>(name: &str, errors: &[Net<'b>]) -> Net<'b> {
    let b = errors[0].builder();
    b.module(name, "frame_errors", "Flags a misplaced marker on any input.", || {
        b.stage("Registers the flag.");
        let errors = errors.iter().enumerate().map(|(port, &error)| b.input(&format!("error_{port}"), error));
        b.output("frame_error", errors.fold(b.constant(0), |any, error| any | error).register_flag("any_error"))
    })
}

/// Passes a tensor's stream through the blocks of its output. Returns the port, which comes from registers, and the
/// bits of any `tkeep`.
pub fn output_stage<'b>(
    name: &str,
    (output, bus): (&Output, Bus),
    stream: Stream,
    flow: &Flow<'b>,
) -> (Beats<'b>, Option<Vec<Net<'b>>>) {
    let b = flow.valid.builder();
    b.module(name, "output_stage", "Lays the result out for the port, and marks its beats.", || {
        let input = flow.enter("s_axis", Some(stream.pitch()));
        let (_, mut flow) = through(&output.blocks, vec![(stream, input)], &mut describe_in_turn());
        b.stage("Counts the output's beats, to mark them and to clear the spare lanes of the last.");
        let sent = flow.valid & flow.ready;
        let last = b.counter("output_beat", bus.packet_beats(), sent).last;
        let user = bus.lines.map(|lines| {
            let (first, line) = (b.register("first_beat", Range::BIT, Some(1)), b.counter("line", lines, sent & last));
            first.set_if(sent, last & line.last);
            *first
        });
        flow.data.iter_mut().skip(bus.last_lanes()).for_each(|lane| *lane = last.select(0, *lane));
        let Beats { mut flow, last, user } = Beats { flow, last, user }.registered("output_buffer");
        flow.data.resize(bus.lanes, b.constant(0));
        let port = Beats { flow: flow.with_range(bus.range), last, user }.leave("m_axis", bus);
        let kept = |byte: usize| if byte < bus.last_lanes() * bus.pitch() as usize / 8 { b.constant(1) } else { !last };
        let keep = Vec::from_iter((0..bus.bits() / 8).map(kept));
        (port, bus.has_keep.then(|| b.output_bus("m_axis_tkeep", &driven_bits(&keep), None)))
    })
}

/// Wires for these bits, so that even a constant one passes through the modules above.
pub fn driven_bits<'b>(bits: &[Net<'b>]) -> Vec<Net<'b>> {
    let wire = |&bit: &Net<'b>| {
        let wire = bit.builder().wire(Range::BIT);
        wire.drive(bit);
        wire
    };
    bits.iter().map(wire).collect()
}

/// Copies a stream to several readers, each of which takes a beat when it can.
pub fn fork<'b>(name: &str, stream: Stream, flow: &Flow<'b>, readers: usize) -> Vec<Flow<'b>> {
    let (b, pitch) = (flow.valid.builder(), Some(stream.pitch()));
    b.module(name, "stream_fork", &format!("Copies a stream to {readers} readers."), || {
        let input = flow.enter("s_axis", pitch);
        b.stage("Notes which readers have taken the beat. It passes once each has.");
        let all_served = b.wire(Range::BIT);
        input.ready.drive(all_served);
        let branch = |reader: usize| {
            let taken = b.register("taken", Range::BIT, Some(0));
            let flow = Flow::new(input.data.clone(), input.valid & !*taken);
            let served = *taken | flow.ready;
            taken.set(input.valid & served & !all_served);
            (flow.leave_by(&format!("m{reader}_axis"), pitch), served)
        };
        let (flows, served): (Vec<_>, Vec<_>) = b.each("reader", 0..readers, branch).into_iter().unzip();
        all_served.drive(all(b, served));
        flows
    })
}
