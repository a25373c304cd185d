//! A design's rate and latency, and the buffer sizes that keep that rate.
//!
//! Buffers are sized for a *steady schedule*, in which every block spreads its jobs, and every stream its beats,
//! evenly over the frame period, each as early as its inputs allow. Blocks start a job as soon as they can, and only
//! ever wait for beats or for room. So they run no later than in that schedule, and since stalls change when things
//! happen but never in which order, no stall can deadlock them.

use crate::blocks::{Block, Job, Pace, Stream};
use crate::design::{Design, Layer};

/// From a beat's arrival to the start of the job that needs it, and from a job's end to the reuse of its words.
const NOTICE_CYCLES: f64 = 4.0;

/// Time that a beat may wait in a queue beyond the schedule: in gearboxes, and until its room is given back.
const QUEUE_SLACK_CYCLES: f64 = 10.0;

/// Beats of two widths cannot both be evenly spread.
const SLACK_BEATS: usize = 2;

/// The estimate of latency follows at most this many of a block's jobs, evenly spaced.
const MOST_JOBS_FOLLOWED: usize = 1 << 16;

/// The cycles that a frame takes in the slowest of a block and those `before` it.
fn slowest(block: &Block, inputs: &[Stream], before: &[usize]) -> usize {
    let pace = block.pace(inputs);
    before.iter().copied().fold((pace.jobs.count * pace.cycles_per_job).max(inputs[0].beats()), usize::max)
}

impl Layer {
    /// The cycles that the layer needs for a frame, if nothing holds it up.
    pub fn cycles_per_frame(&self) -> usize {
        self.fold(vec![1; self.inputs.len()], &mut slowest).1
    }
}

/// Beat `b` of a stream's `n` passes at `offset + (b + 1) * period / n`.
#[derive(Clone, Copy)]
struct Timing {
    stream: Stream,
    /// The offset at which beats reach the next block.
    arrives: f64,
    /// The offset at which they left the last block that can hold them.
    leaves: f64,
}

/// When the last of several streams arrives.
fn latest(streams: &[Timing]) -> f64 {
    streams.iter().map(|stream| stream.arrives).fold(f64::MIN, f64::max)
}

/// Sizes the storage of a row of blocks.
fn size(blocks: &mut [Block], inputs: Vec<Timing>, period: f64) -> Timing {
    blocks.iter_mut().fold(inputs, |inputs, block| vec![size_block(block, &inputs, period)])[0]
}

fn size_block(block: &mut Block, inputs: &[Timing], period: f64) -> Timing {
    let streams: Vec<_> = inputs.iter().map(|input| input.stream).collect();
    let (stream, Pace { jobs, cycles_per_job, claim_lead, latency }) = (block.output(&streams), block.pace(&streams));
    let [in_beat, out_beat, per_job] = [streams[0].beats(), stream.beats(), jobs.count].map(|it| period / it as f64);
    let most =
        |value: &dyn Fn(usize, Job) -> f64| jobs.extremes().map(|at| value(at, jobs.get(at))).fold(f64::MIN, f64::max);
    let emitting = |value: &dyn Fn(usize, Job) -> f64| {
        most(&|at, job| if job.emitted > jobs.emitted_before(at) { value(at, job) } else { f64::MIN })
    };

    let arrives = latest(inputs);
    let first_start = arrives + NOTICE_CYCLES + most(&|at, job| job.needs as f64 * in_beat - at as f64 * per_job);
    let end = |at: usize| first_start + at as f64 * per_job + cycles_per_job as f64;
    let offset = emitting(&|at, _| end(at) + latency as f64 - (jobs.emitted_before(at) + 1) as f64 * out_beat);

    let mut leaves = if inputs.len() == 1 { inputs[0].leaves } else { arrives };
    let (buffer, queue) = block.storage_mut();
    if let Some(buffer) = buffer {
        *buffer = most(&|at, job| (end(at) + NOTICE_CYCLES - leaves) / in_beat - job.keeps as f64).ceil() as usize;
    }
    if let Some(queue) = queue {
        let sent = |at: usize| (end(at) - claim_lead as f64 - QUEUE_SLACK_CYCLES - offset) / out_beat;
        *queue = emitting(&|at, job| job.emitted as f64 - sent(at)).ceil() as usize + SLACK_BEATS;
        leaves = offset;
    }
    Timing { stream, arrives: offset, leaves }
}

/// Beats that pass in consecutive cycles.
#[derive(Clone, Copy, Default)]
struct Burst {
    /// How many of the frame's beats have passed at its end.
    beats: usize,
    end: usize,
}

/// The cycle by which `part` in `whole` of a frame's beats have passed.
fn arrival(bursts: &[Burst], part: usize, whole: usize) -> usize {
    let beats = (part * bursts[bursts.len() - 1].beats).div_ceil(whole);
    let burst = bursts[bursts.partition_point(|burst| burst.beats < beats)];
    burst.end - (burst.beats - beats)
}

/// When a block sends the first frame, given when that arrives.
fn first_frame(block: &Block, streams: &[Stream], inputs: &[Vec<Burst>]) -> Vec<Burst> {
    let Pace { jobs, cycles_per_job, latency, .. } = block.pace(streams);
    let followed = jobs.count.min(MOST_JOBS_FOLLOWED);
    let (mut done, mut end, mut bursts) = (0, 0, Vec::<Burst>::new());
    for until in (1..=followed).map(|step| step * jobs.count / followed) {
        let (job, last) = (jobs.get(until - 1), bursts.last().copied().unwrap_or_default());
        let free = end + (until - 1 - done) * cycles_per_job;
        let start = inputs.iter().map(|input| arrival(input, job.needs, streams[0].beats())).fold(free, usize::max);
        (done, end) = (until, start + cycles_per_job);
        if job.emitted > last.beats {
            bursts.push(Burst { beats: job.emitted, end: (end + latency).max(last.end + job.emitted - last.beats) });
        }
    }
    bursts
}

impl Design {
    pub fn cycles_per_frame(&self) -> usize {
        self.fold(self.input.beats(), &mut slowest)
    }

    /// Sizes every line buffer and FIFO, so that the design keeps the rate of its slowest block.
    pub fn size_buffers(&mut self) {
        let period = self.cycles_per_frame() as f64;
        let mut tensors = vec![Timing { stream: self.input, arrives: 0.0, leaves: 0.0 }];
        for layer in &mut self.layers {
            let paths =
                layer.inputs.iter_mut().map(|input| size(&mut input.blocks, vec![tensors[input.tensor]], period));
            let paths: Vec<_> = paths.collect();
            let joined = latest(&paths);
            // Where paths join, each waits for the latest in its FIFO. Concat takes whole pixels in turn.
            let pixels = if layer.blocks[0] == Block::Concat { 2 } else { 0 };
            for (input, path) in layer.inputs.iter_mut().zip(&paths) {
                if let Some(Block::Fifo { depth }) = input.blocks.last_mut() {
                    *depth += ((joined - path.arrives) * path.stream.beats() as f64 / period).ceil() as usize;
                    *depth += pixels * path.stream.beats_per_pixel();
                }
            }
            tensors.push(size(&mut layer.blocks, paths, period));
        }
        size(&mut self.tail, tensors.split_off(self.layers.len()), period);
    }

    /// From the first input beat to the last output beat, in an empty pipeline; an estimate.
    pub fn latency_cycles(&self) -> usize {
        let input = Burst { beats: self.input.beats(), end: self.input.beats() };
        self.fold(vec![input], &mut first_frame).last().map_or(0, |last| last.end + 1)
    }
}
