//! Drives and checks the runs that share one machine.

use super::expected::Expected;
use super::harness::{Harness, OutputPort, StreamProbes};
use super::machine::{LANES, Machine};
use super::monitor::{Monitor, Position};
use super::netlist::Netlist;
use super::pace::{Clocked, Pauses};
use super::{Bench, Fault, FifoPeak, Outcome, Place, Problem, Reference, Sink};
use std::ops::Range;

const RESET_CYCLES: u64 = 16;
/// A longer output goes to the sink in pieces.
const LONGEST_PIECE: usize = 1 << 16;

/// The frames of a batch. Each lane takes the next `rounds` of them.
#[derive(Clone)]
pub(super) struct BatchFrames {
    pub frames: Range<usize>,
    pub rounds: usize,
}

impl BatchFrames {
    fn frame(&self, lane: usize, round: usize) -> usize {
        self.frames.start + lane * self.rounds + round
    }
}

/// A slice of cycles.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    /// Since power-up.
    start: u64,
    pub cycles: usize,
}

impl Slice {
    /// The slice's cycles that come after reset.
    pub fn running(self) -> Range<usize> {
        RESET_CYCLES.saturating_sub(self.start) as usize..self.cycles
    }

    /// Since reset.
    pub fn time(self, cycle: usize) -> u64 {
        (self.start + cycle as u64).saturating_sub(RESET_CYCLES)
    }
}

/// The faults so far.
struct Findings {
    share: BatchFrames,
    /// By frame of the share.
    wrong: Vec<bool>,
    /// With the index of its port.
    first: Option<(Fault, usize)>,
}

impl Findings {
    fn report(&mut self, (port, place): (usize, &Place), (lane, round): (usize, usize), cycle: u64, problem: Problem) {
        let frame = self.share.frame(lane, round.min(self.share.rounds - 1)).min(self.share.frames.end - 1);
        self.wrong[frame - self.share.frames.start] = true;
        if self.first.as_ref().is_none_or(|(first, first_port)| (frame, port) < (first.frame, *first_port)) {
            self.first = Some((Fault { place: place.clone(), frame, cycle, problem }, port));
        }
    }
}

struct Sender {
    position: Position,
    pauses: Pauses,
    /// For video that keeps a source's timing.
    clocked: Option<Clocked>,
}

struct Receiver<'a> {
    port: &'a OutputPort,
    /// The probe of its `tvalid`.
    valid: usize,
    pauses: Pauses,
    /// Whether it still waits for the design to back up.
    holding: bool,
    /// By lane: the codes that the sink has yet to get.
    codes: Vec<Vec<i32>>,
}

pub(super) struct Batch<'a> {
    harness: &'a Harness,
    pub machine: Machine<'a>,
    /// The last that ran.
    pub slice: Slice,
    /// By input port.
    senders: Vec<Sender>,
    /// Those of `w_axis`.
    loading: Pauses,
    /// Whether the design had its weights by the last slice.
    has_weights: bool,
    /// By output port.
    receivers: Vec<Receiver<'a>>,
    monitors: Vec<Monitor<'a>>,
    expected: Expected<'a>,
    findings: Findings,
    share: BatchFrames,
    sink: Option<Sink<'a>>,
    fifos: Vec<FifoPeak>,
    first_beat: u64,
    patience: u64,
    /// The cycles since any beat passed, to the slice, and the most that there have been before one.
    quiet: u64,
    longest_quiet: u64,
}

impl<'a> Batch<'a> {
    pub fn new(bench: &Bench<'a>, harness: &'a Harness, share: BatchFrames, reference: Reference<'a>) -> Self {
        let start = share.frames.start as u64;
        let pauses = |side: u64, port: usize| {
            Pauses::new(bench.stalls.map(|seed| seed.wrapping_mul(2) ^ side ^ start << 32 ^ (port as u64) << 24))
        };
        let sender = |port: usize| Sender {
            position: Position::default(),
            pauses: pauses(0, port),
            clocked: bench.timing.and_then(|timing| Clocked::new(timing, harness.sources[port].bus)),
        };
        let receiver = |stream: &'a StreamProbes| {
            let (port, holding) = (stream.output.as_ref()?, bench.stalls.is_some());
            Some(Receiver {
                port,
                valid: stream.valid,
                pauses: pauses(1, port.index),
                holding,
                codes: vec![Vec::new(); LANES],
            })
        };
        Self {
            harness,
            machine: Machine::new(&harness.program, Some(start), bench.level),
            slice: Slice { start: 0, cycles: 0 },
            senders: (0..harness.sources.len()).map(sender).collect(),
            loading: pauses(0, harness.sources.len()),
            has_weights: harness.loader.is_none(),
            receivers: harness.ports.iter().filter_map(receiver).collect(),
            monitors: harness.ports.iter().map(Monitor::new).collect(),
            sink: bench.sink,
            findings: Findings { share: share.clone(), wrong: vec![false; share.frames.len()], first: None },
            expected: Expected::new(reference, share.clone(), &harness.ports),
            share,
            fifos: harness.levels.iter().map(|(fifo, _)| fifo.clone()).collect(),
            first_beat: u64::MAX,
            patience: harness.patience + bench.timing.map_or(0, |timing| timing.frame_cycles as u64),
            quiet: 0,
            longest_quiet: 0,
        }
    }

    /// Runs one more slice, unless every stream has ended or the circuit hangs.
    pub fn advance(&mut self) -> bool {
        let oldest = self.monitors.iter().map(|monitor| monitor.position.round).min().unwrap_or_default();
        if oldest >= self.share.rounds || self.quiet > self.patience {
            return false;
        }
        self.expected.release_rounds_before(self.senders.iter().map(|it| it.position.round).fold(oldest, usize::min));
        self.slice = Slice { start: self.slice.start + self.slice.cycles as u64, cycles: self.harness.program.cycles };
        self.set_control();
        self.machine.run_control();
        (0..self.senders.len()).for_each(|port| self.set_data(port));
        self.machine.run_data();
        self.has_weights |= self.harness.loader.iter().any(|loader| self.any(loader.ready));
        let accepted = self.harness.sources.iter().map(|source| source.accepted);
        let accepted = accepted.chain(self.harness.loader.iter().map(|it| it.accepted)).any(|probe| self.any(probe));
        let moved = (0..self.monitors.len()).fold(accepted, |moved, port| self.check(port) | moved);
        self.longest_quiet = self.longest_quiet.max(if moved { self.quiet } else { 0 });
        self.quiet = if moved { 0 } else { self.quiet + self.slice.cycles as u64 };
        self.check_top();
        for (fifo, &(_, probe)) in self.fifos.iter_mut().zip(&self.harness.levels) {
            let peak = self.machine.control(probe)[self.slice.running()].iter().copied().fold(0, i32::max);
            fifo.peak = fifo.peak.max(peak as usize);
        }
        true
    }

    fn any(&self, probe: usize) -> bool {
        self.machine.control(probe).iter().fold(0, |any, bit| any | bit) != 0
    }

    fn set_control(&mut self) {
        let running = self.slice.running();
        let cycles = || (0..running.end).map(|cycle| cycle >= running.start);
        self.machine.set(Netlist::ARESETN, cycles().map(i64::from));
        for (source, Sender { pauses, clocked, .. }) in self.harness.sources.iter().zip(&mut self.senders) {
            let mut is_willing = || clocked.as_mut().map_or_else(|| pauses.next(), |it| self.has_weights && it.next());
            self.machine.set(source.willing, cycles().map(|running| (running && is_willing()).into()));
        }
        if let Some(loader) = &self.harness.loader {
            self.machine.set(loader.willing, cycles().map(|running| (running && self.loading.next()).into()));
        }
        for Receiver { port, pauses, holding, .. } in &mut self.receivers {
            self.machine.set(port.ready, cycles().map(|running| (running && !*holding && pauses.next()).into()));
        }
    }

    /// Between beats, `tdata` holds the largest code, which no layer may take in.
    fn set_data(&mut self, port: usize) {
        let (source, sent) = (&self.harness.sources[port], self.senders[port].position);
        let (lanes, stream, mut position) = (self.harness.program.lanes, self.harness.carried[port], sent);
        let (idle, rounds) = ([stream.range.high as i32; LANES], self.share.rounds);
        for (field, &input) in source.data.iter().enumerate() {
            let mut beat = None;
            position = sent;
            for cycle in 0..self.slice.cycles {
                if self.machine.control(source.offered)[cycle] == 0 || position.round >= rounds {
                    self.machine.set_row(input, cycle, &idle[..lanes]);
                    continue;
                }
                let row = beat.get_or_insert_with(|| {
                    let mut row = [0; LANES];
                    if let Some(element) = position.elements(stream).nth(field) {
                        row.iter_mut()
                            .zip(self.expected.get(position.round, port))
                            .for_each(|(code, frame)| *code = frame.get(element));
                    }
                    row
                });
                self.machine.set_row(input, cycle, &row[..lanes]);
                if self.machine.control(source.accepted)[cycle] != 0 {
                    (beat, position) = (None, position.next(stream));
                    self.first_beat = self.first_beat.min(self.slice.time(cycle));
                }
            }
        }
        (sent.round..position.round).for_each(|round| self.expected.release(round, port));
        self.senders[port].position = position;
    }

    /// Checks the beats that pass a port, and at the top level those that wait too. Returns whether any passed.
    fn check(&mut self, index: usize) -> bool {
        let (monitor, machine, share) = (&mut self.monitors[index], &self.machine, self.share.clone());
        let (port, mut moved) = (monitor.port, false);
        let (shown, passes) = (
            machine.control(if port.output.is_some() { port.valid } else { port.passes }),
            machine.control(port.passes),
        );
        for cycle in (0..shown.len()).filter(|&cycle| shown[cycle] != 0) {
            let (position, time) = (monitor.position, self.slice.time(cycle));
            let mut report =
                |lane, problem| self.findings.report((index, &port.place), (lane, position.round), time, problem);
            if position.round >= share.rounds {
                report(0, Problem::ExtraBeat);
                break;
            }
            let expected = self.expected.get(position.round, port.tensor);
            monitor.compare(machine, cycle, expected, &mut report);
            let ends = || position.next(port.stream).round > position.round;
            monitor.misplaced_marker(machine, cycle).into_iter().for_each(|problem| report(0, problem));
            if passes[cycle] == 0 {
                continue;
            }
            if let Some((sink, output)) = self.sink.zip(port.output.as_ref()) {
                let (outputs, elements) =
                    (&mut self.receivers[output.index].codes[..expected.len()], position.elements(port.stream));
                let mut row = [0; LANES];
                for &probe in &port.data[..elements.len()] {
                    machine.row(probe, cycle, &mut row[..outputs.len()]);
                    outputs.iter_mut().zip(row).for_each(|(codes, code)| codes.push(code as i32));
                }
                let is_due = |codes: &Vec<i32>| ends() || codes.len() >= LONGEST_PIECE;
                for (lane, codes) in outputs.iter_mut().enumerate().take_while(|(_, codes)| is_due(codes)) {
                    sink(output.index, share.frame(lane, position.round), elements.end - codes.len(), codes);
                    codes.clear();
                }
            }
            monitor.pass(machine, self.slice, cycle);
            if monitor.position.round > position.round {
                self.expected.release(position.round, port.tensor);
            }
            moved = true;
        }
        monitor.end_slice(machine, self.slice);
        moved
    }

    fn check_top(&mut self) {
        let (first, alarm) = (self.monitors.len() - self.receivers.len(), Place::Port("frame_error".into()));
        let withdrawals = self.receivers.iter().zip(first..).map(|(receiver, index)| {
            (receiver.port.withdrawn, index, &self.harness.ports[index].place, Problem::Withdrawn)
        });
        let clocked = self.harness.sources.iter().zip(&self.senders).filter(|(_, sender)| sender.clocked.is_some());
        let clocked = Vec::from_iter(clocked.map(|(source, _)| (source.held_back, Place::Port(source.name.clone()))));
        let delays = clocked.iter().map(|(probe, place)| (*probe, first, place, Problem::HoldsBack));
        let refusal = Place::Port("weights_error".into());
        let delays =
            delays.chain(self.harness.loader.iter().map(|it| (it.error, first, &refusal, Problem::FalseAlarm)));
        for (probe, index, place, problem) in
            withdrawals.chain(delays).chain([(self.harness.frame_error, first, &alarm, Problem::FalseAlarm)])
        {
            if let Some(cycle) = self.machine.control(probe).iter().position(|&bit| bit != 0) {
                let round = self.monitors[index].position.round;
                self.findings.report((index, place), (0, round), self.slice.time(cycle), problem);
            }
        }
        // Each time that the design has backed up, one more output starts to take beats.
        let backed_up = self.quiet > (2 * self.longest_quiet + 256).min(self.harness.patience / 2);
        if let Some(port) = self.receivers.iter().position(|it| it.holding && backed_up && self.any(it.valid)) {
            self.receivers[port].holding = false;
        }
    }

    /// Names the first stream that has beats still to send, and offers none.
    fn report_hang(&mut self) {
        let BatchFrames { frames, rounds } = self.share.clone();
        let owing = || self.monitors.iter().enumerate().filter(|(_, monitor)| monitor.position.round < rounds);
        let Some((index, monitor)) = owing().find(|(_, it)| !self.any(it.port.valid)).or_else(|| owing().next_back())
        else {
            return;
        };
        let delivered = owing().map(|(_, monitor)| monitor.position.round).min().unwrap_or(rounds);
        if self.findings.first.is_none() {
            let time = self.slice.time(self.slice.cycles) - self.quiet.min(self.slice.time(self.slice.cycles));
            self.findings.report((index, &monitor.port.place), (0, monitor.position.round), time, Problem::Hangs);
        }
        (0..frames.len()).for_each(|frame| self.findings.wrong[frame] |= frame % rounds >= delivered);
    }

    pub fn outcome(mut self) -> Outcome {
        self.report_hang();
        let (share, outputs) = (&self.share, || self.monitors.iter().filter(|monitor| monitor.port.output.is_some()));
        let runs = share.frames.len().div_ceil(share.rounds) as u64;
        let first_end = outputs().filter_map(|output| output.frame_ends().next()).max();
        Outcome {
            frames: share.frames.len(),
            mismatches: self.findings.wrong.iter().filter(|&&wrong| wrong).count(),
            fault: self.findings.first.map(|(fault, _)| fault),
            cycles: runs * outputs().flat_map(Monitor::frame_ends).max().unwrap_or(0),
            cycles_per_frame: outputs().map(|output| output.per_frame()[0]).fold(0.0, f64::max),
            latency_cycles: first_end.map_or(0, |end| end.saturating_sub(self.first_beat).saturating_sub(1)),
            layers: self.monitors.iter().filter_map(Monitor::activity).collect(),
            fifos: self.fifos,
        }
    }
}
