//! Drives and checks the runs that share one machine.

use super::expected::Expected;
use super::harness::Harness;
use super::machine::{LANES, Machine};
use super::monitor::{Monitor, Position};
use super::netlist::Netlist;
use super::{Bench, Fault, FifoPeak, Outcome, Problem, Reference, Sink};
use crate::blocks::Stream;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;

const RESET_CYCLES: u64 = 16;
/// A longer output goes to the sink in pieces.
const LONGEST_PIECE: usize = 1 << 16;

/// The frames of a batch. Each lane takes the next `rounds` of them.
#[derive(Clone)]
pub(super) struct Share {
    pub frames: Range<usize>,
    pub rounds: usize,
}

impl Share {
    fn frame(&self, lane: usize, round: usize) -> usize {
        self.frames.start + lane * self.rounds + round
    }
}

/// A block of cycles.
#[derive(Clone, Copy)]
pub(super) struct Block {
    /// Since power-up.
    start: u64,
    pub cycles: usize,
}

impl Block {
    /// The block's cycles that come after reset.
    pub fn running(self) -> Range<usize> {
        RESET_CYCLES.saturating_sub(self.start) as usize..self.cycles
    }

    /// Since reset.
    pub fn time(self, cycle: usize) -> u64 {
        (self.start + cycle as u64).saturating_sub(RESET_CYCLES)
    }
}

/// One side's willingness: spells of work and of rest, mostly short.
struct Pauses {
    random: Option<ChaCha8Rng>,
    willing: bool,
    left: u32,
}

impl Pauses {
    fn new(seed: Option<u64>) -> Self {
        Self { random: seed.map(ChaCha8Rng::seed_from_u64), willing: true, left: 0 }
    }

    fn next(&mut self) -> bool {
        let Some(random) = &mut self.random else { return true };
        if self.left == 0 {
            let longest = 1 << random.random_range(0..7);
            (self.willing, self.left) = (!self.willing, random.random_range(1..=longest));
        }
        self.left -= 1;
        self.willing
    }
}

/// The faults so far.
struct Findings {
    share: Share,
    /// By frame of the share.
    wrong: Vec<bool>,
    /// With the index of its port.
    first: Option<(Fault, usize)>,
}

impl Findings {
    fn report(
        &mut self,
        (port, layer): (usize, &Option<String>),
        (lane, round): (usize, usize),
        cycle: u64,
        problem: Problem,
    ) {
        let frame = self.share.frame(lane, round.min(self.share.rounds - 1)).min(self.share.frames.end - 1);
        self.wrong[frame - self.share.frames.start] = true;
        if self.first.as_ref().is_none_or(|(first, first_port)| (frame, port) < (first.frame, *first_port)) {
            self.first = Some((Fault { layer: layer.clone(), frame, cycle, problem }, port));
        }
    }
}

pub(super) struct Batch<'a> {
    harness: &'a Harness,
    pub machine: Machine<'a>,
    /// The last that ran.
    pub block: Block,
    input: Stream,
    sent: Position,
    pauses: [Pauses; 2],
    /// Whether the sink still waits for the design to back up.
    holding: bool,
    monitors: Vec<Monitor<'a>>,
    expected: Expected<'a>,
    findings: Findings,
    share: Share,
    sink: Option<Sink<'a>>,
    /// By lane: the output's codes that the sink has yet to get.
    outputs: Vec<Vec<i32>>,
    fifos: Vec<FifoPeak>,
    first_beat: Option<u64>,
    /// The cycles since any beat passed, to the block, and the most that there have been before one.
    quiet: u64,
    longest_quiet: u64,
}

impl<'a> Batch<'a> {
    pub fn new(bench: &Bench<'a>, harness: &'a Harness, share: Share, reference: Reference<'a>) -> Self {
        let start = share.frames.start as u64;
        Self {
            harness,
            machine: Machine::new(&harness.program, Some(start), bench.level),
            block: Block { start: 0, cycles: 0 },
            input: bench.design.input,
            sent: Position::default(),
            pauses: [0, 1].map(|side| Pauses::new(bench.stalls.map(|seed| seed.wrapping_mul(2) ^ side ^ start << 32))),
            holding: bench.stalls.is_some(),
            monitors: harness.ports.iter().map(Monitor::new).collect(),
            sink: bench.sink,
            outputs: vec![Vec::new(); LANES],
            findings: Findings { share: share.clone(), wrong: vec![false; share.frames.len()], first: None },
            expected: Expected::new(reference, share.clone()),
            share,
            fifos: harness.levels.iter().map(|(fifo, _)| fifo.clone()).collect(),
            first_beat: None,
            quiet: 0,
            longest_quiet: 0,
        }
    }

    /// Runs one more block, unless every stream has ended or the circuit hangs.
    pub fn advance(&mut self) -> bool {
        let oldest = self.monitors.iter().map(|monitor| monitor.position.round).min().unwrap_or_default();
        if oldest >= self.share.rounds || self.quiet > self.harness.patience {
            return false;
        }
        self.expected.release_rounds_before(oldest.min(self.sent.round));
        self.block = Block { start: self.block.start + self.block.cycles as u64, cycles: self.harness.program.cycles };
        self.set_control();
        self.machine.run_control();
        self.set_data();
        self.machine.run_data();
        let moved =
            (0..self.monitors.len()).fold(self.any(self.harness.accepted), |moved, port| self.check(port) | moved);
        self.longest_quiet = self.longest_quiet.max(if moved { self.quiet } else { 0 });
        self.quiet = if moved { 0 } else { self.quiet + self.block.cycles as u64 };
        self.check_top();
        for (fifo, &(_, probe)) in self.fifos.iter_mut().zip(&self.harness.levels) {
            let peak = self.machine.control(probe)[self.block.running()].iter().copied().fold(0, i32::max);
            fifo.peak = fifo.peak.max(peak as usize);
        }
        true
    }

    fn any(&self, probe: usize) -> bool {
        self.machine.control(probe).iter().fold(0, |any, bit| any | bit) != 0
    }

    fn set_control(&mut self) {
        let (running, holding) = (self.block.running(), self.holding);
        let cycles = || (0..running.end).map(|cycle| cycle >= running.start);
        let [source, sink] = &mut self.pauses;
        self.machine.set(Netlist::ARESETN, cycles().map(i64::from));
        self.machine.set(self.harness.willing, cycles().map(|running| (running && source.next()).into()));
        self.machine.set(self.harness.ready, cycles().map(|running| (running && !holding && sink.next()).into()));
    }

    /// Between beats, `tdata` holds the largest code, which no layer may take in.
    fn set_data(&mut self) {
        let (lanes, mut position) = (self.harness.program.lanes, self.sent);
        let (idle, rounds) = ([self.input.range.high as i32; LANES], self.share.rounds);
        for (field, &input) in self.harness.data.iter().enumerate() {
            let mut beat = None;
            position = self.sent;
            for cycle in 0..self.block.cycles {
                if self.machine.control(self.harness.offered)[cycle] == 0 || position.round >= rounds {
                    self.machine.set_row(input, cycle, &idle[..lanes]);
                    continue;
                }
                let row = beat.get_or_insert_with(|| {
                    let mut row = [0; LANES];
                    if let Some(element) = position.elements(self.input).nth(field) {
                        row.iter_mut()
                            .zip(self.expected.get(position.round, 0))
                            .for_each(|(code, frame)| *code = frame.get(element));
                    }
                    row
                });
                self.machine.set_row(input, cycle, &row[..lanes]);
                if self.machine.control(self.harness.accepted)[cycle] != 0 {
                    (beat, position) = (None, position.next(self.input));
                    self.first_beat.get_or_insert(self.block.time(cycle));
                }
            }
        }
        (self.sent.round..position.round).for_each(|round| self.expected.release(round, 0));
        self.sent = position;
    }

    /// Checks the beats that pass a port, and at the top level those that wait too. Returns whether any passed.
    fn check(&mut self, index: usize) -> bool {
        let (monitor, machine, share) = (&mut self.monitors[index], &self.machine, self.share.clone());
        let (port, mut moved) = (monitor.port, false);
        let is_top = port.layer.is_none();
        let (shown, passes) =
            (machine.control(if is_top { port.valid } else { port.passes }), machine.control(port.passes));
        for cycle in (0..shown.len()).filter(|&cycle| shown[cycle] != 0) {
            let (position, time) = (monitor.position, self.block.time(cycle));
            let mut report =
                |lane, problem| self.findings.report((index, &port.layer), (lane, position.round), time, problem);
            if position.round >= share.rounds {
                report(0, Problem::ExtraBeat);
                break;
            }
            let expected = self.expected.get(position.round, if is_top { usize::MAX } else { index + 1 });
            monitor.compare(machine, cycle, expected, &mut report);
            let ends = || position.next(port.stream).round > position.round;
            if is_top && (machine.control(self.harness.last)[cycle] != 0) != ends() {
                report(0, Problem::MisplacedLast);
            }
            if passes[cycle] == 0 {
                continue;
            }
            if let Some(sink) = self.sink.filter(|_| is_top) {
                let (outputs, elements) = (&mut self.outputs[..expected.len()], position.elements(port.stream));
                let mut row = [0; LANES];
                for &probe in &port.data[..elements.len()] {
                    machine.row(probe, cycle, &mut row[..outputs.len()]);
                    outputs.iter_mut().zip(row).for_each(|(codes, code)| codes.push(code as i32));
                }
                let is_due = |codes: &Vec<i32>| ends() || codes.len() >= LONGEST_PIECE;
                for (lane, codes) in outputs.iter_mut().enumerate().take_while(|(_, codes)| is_due(codes)) {
                    sink(share.frame(lane, position.round), elements.end - codes.len(), codes);
                    codes.clear();
                }
            }
            monitor.pass(machine, self.block, cycle);
            if monitor.position.round > position.round {
                self.expected.release(position.round, index + 1);
            }
            moved = true;
        }
        monitor.end_block(machine, self.block);
        moved
    }

    fn check_top(&mut self) {
        let top = self.monitors.len() - 1;
        for (probe, problem) in
            [(self.harness.withdrawn, Problem::Withdrawn), (self.harness.frame_error, Problem::FalseAlarm)]
        {
            if let Some(cycle) = self.machine.control(probe).iter().position(|&bit| bit != 0) {
                self.findings.report(
                    (top, &None),
                    (0, self.monitors[top].position.round),
                    self.block.time(cycle),
                    problem,
                );
            }
        }
        let backed_up = self.quiet > (2 * self.longest_quiet + 256).min(self.harness.patience / 2);
        self.holding &= !(backed_up && self.any(self.monitors[top].port.valid));
    }

    /// A hang lies with the first port that owes beats and offers none.
    fn report_hang(&mut self) {
        let Share { frames, rounds } = self.share.clone();
        let owing = || self.monitors.iter().enumerate().filter(|(_, monitor)| monitor.position.round < rounds);
        let Some((index, monitor)) = owing().find(|(_, it)| !self.any(it.port.valid)).or_else(|| owing().next_back())
        else {
            return;
        };
        let delivered = owing().map(|(_, monitor)| monitor.position.round).min().unwrap_or(rounds);
        if self.findings.first.is_none() {
            let time = self.block.time(self.block.cycles) - self.quiet.min(self.block.time(self.block.cycles));
            self.findings.report((index, &monitor.port.layer), (0, monitor.position.round), time, Problem::Hangs);
        }
        (0..frames.len()).for_each(|frame| self.findings.wrong[frame] |= frame % rounds >= delivered);
    }

    pub fn outcome(mut self) -> Outcome {
        self.report_hang();
        let (share, top) = (&self.share, &self.monitors[self.monitors.len() - 1]);
        let runs = share.frames.len().div_ceil(share.rounds) as u64;
        Outcome {
            frames: share.frames.len(),
            mismatches: self.findings.wrong.iter().filter(|&&wrong| wrong).count(),
            fault: self.findings.first.map(|(fault, _)| fault),
            cycles: runs * top.frame_ends().last().unwrap_or_default(),
            cycles_per_frame: top.per_frame()[0],
            latency_cycles: top
                .frame_ends()
                .next()
                .zip(self.first_beat)
                .map_or(0, |(end, start)| end.saturating_sub(start + 1)),
            layers: self.monitors.iter().filter_map(Monitor::activity).collect(),
            fifos: self.fifos,
        }
    }
}
