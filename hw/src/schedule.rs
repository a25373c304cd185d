//! A design's rate and latency, and the buffer sizes that keep that rate.
//!
//! Buffers are sized for a *steady schedule*, in which every block spreads its jobs, and every stream its beats,
//! evenly over the frame period, each as early as its inputs allow. Blocks start a job as soon as they can, and only
//! ever wait for beats or for room. So they run no later than in that schedule, and since stalls change when things
//! happen but never in which order, no stall can deadlock them.

use crate::blocks::{Block, Job, LONG_FIFO_CYCLES, Pace, Storage, Stream};
use crate::circuit::Pipeline;
use crate::design::{Design, Intake, Layer};

/// From a beat's arrival to the start of the job that needs it, and from a job's end to the reuse of its words.
const NOTICE_CYCLES: f64 = 4.0;

/// Time that a beat may wait in a queue beyond the schedule: in gearboxes, and until its room is given back.
const QUEUE_SLACK_CYCLES: f64 = 10.0;

/// What extra registers add to each of those two.
const EXTRA_CYCLES: f64 = 2.0;

/// Beats of two widths cannot both be evenly spread.
const SLACK_BEATS: usize = 2;

/// More than the error of the arithmetic here, and far less than a cycle.
const ROUNDING_CYCLES: f64 = 1e-4;

/// The estimate of latency follows at most this many of a block's jobs, evenly spaced.
const MOST_JOBS_FOLLOWED: usize = 1 << 16;

/// The cycles that a frame takes in the slowest of a block and those `before` it.
fn slowest(block: &Block, inputs: &[Stream], before: &[usize]) -> usize {
    let pace = block.pace(inputs);
    before.iter().copied().fold(
        inputs
            .iter()
            .map(|input| input.beats() * pace.cycles_per_beat)
            .fold(pace.jobs.count * pace.cycles_per_job, usize::max),
        usize::max,
    )
}

/// From a job's end until its last beat can leave the block.
fn latency(block: &Block, inputs: &[Stream], pace: &Pace, pipeline: Pipeline) -> usize {
    (pace.last_step + block.latency(inputs, pipeline)).saturating_sub(pace.cycles_per_job)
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

/// The earliest start of a block's first job from which, spread evenly, no job has to wait for any input.
fn first_start(pace: &Pace, inputs: &[Timing], period: f64) -> f64 {
    let start = |(index, input): (usize, &Timing)| {
        let (in_beat, per_job) = (period / input.stream.beats() as f64, period / pace.jobs.count as f64);
        let lead = pace.jobs.extremes().map(|at| pace.needs(index, at) as f64 * in_beat - at as f64 * per_job);
        input.arrives + lead.fold(f64::MIN, f64::max)
    };
    inputs.iter().enumerate().map(start).fold(f64::MIN, f64::max)
}

/// Where paths join, each waits in its FIFO until the block has what it needs of them all.
fn size_waiting(layer: &mut Layer, paths: &[Timing], period: f64) {
    let pace = layer.blocks[0].pace(&Vec::from_iter(paths.iter().map(|path| path.stream)));
    let joined = first_start(&pace, paths, period) - period / pace.jobs.count as f64 - ROUNDING_CYCLES;
    for (input, path) in layer.inputs.iter_mut().zip(paths) {
        if let Some(Block::Fifo(fifo)) = input.blocks.last_mut() {
            fifo.depth += ((joined - path.arrives) * path.stream.beats() as f64 / period).ceil() as usize;
            fifo.depth += pace.waiting_pixels * path.stream.beats_per_pixel();
        }
    }
}

/// Sizes the storage of a row of blocks.
fn size(blocks: &mut [Block], inputs: Vec<Timing>, period: f64, pipeline: Pipeline) -> Timing {
    blocks.iter_mut().fold(inputs, |inputs, block| vec![size_block(block, &inputs, period, pipeline)])[0]
}

fn size_block(block: &mut Block, inputs: &[Timing], period: f64, pipeline: Pipeline) -> Timing {
    let streams: Vec<_> = inputs.iter().map(|input| input.stream).collect();
    let (stream, pace) = (block.output(&streams), block.pace(&streams));
    let extra = if pipeline.extra_registers { EXTRA_CYCLES } else { 0.0 };
    let (notice, queue_slack) = (NOTICE_CYCLES + extra, QUEUE_SLACK_CYCLES + extra);
    let first_start = first_start(&pace, inputs, period) + notice;
    // The queue has no size yet, and may turn out long.
    let long_queue = if block.storage().queue.is_some() { LONG_FIFO_CYCLES } else { 0 };
    let latency = latency(block, &streams, &pace, pipeline) + long_queue;
    let Pace { jobs, cycles_per_job, claim_lead, .. } = pace;
    let [in_beat, out_beat, per_job] = [streams[0].beats(), stream.beats(), jobs.count].map(|it| period / it as f64);
    let most =
        |value: &dyn Fn(usize, Job) -> f64| jobs.extremes().map(|at| value(at, jobs.get(at))).fold(f64::MIN, f64::max);
    let emitting = |value: &dyn Fn(usize, Job) -> f64| {
        most(&|at, job| if job.emitted > jobs.emitted_before(at) { value(at, job) } else { f64::MIN })
    };

    let end = |at: usize| first_start + at as f64 * per_job + cycles_per_job as f64;
    let offset = emitting(&|at, _| end(at) + latency as f64 - (jobs.emitted_before(at) + 1) as f64 * out_beat);

    let mut leaves = if inputs.len() == 1 {
        inputs[0].leaves
    } else {
        inputs.iter().map(|input| input.arrives).fold(f64::MIN, f64::max)
    };
    let Storage { buffer, queue } = block.storage();
    if let Some(buffer) = buffer {
        *buffer = most(&|at, job| (end(at) + notice - leaves) / in_beat - job.keeps as f64).ceil() as usize;
    }
    if let Some(queue) = queue {
        let sent = |at: usize| (end(at) - claim_lead as f64 - queue_slack - offset) / out_beat;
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

/// The cycle by which so many of a frame's beats have passed.
fn arrival(bursts: &[Burst], beats: usize) -> usize {
    let burst = bursts[bursts.partition_point(|burst| burst.beats < beats)];
    burst.end - (burst.beats - beats)
}

/// When a block sends the first frame, given when that arrives.
fn first_frame(block: &Block, streams: &[Stream], inputs: &[Vec<Burst>], pipeline: Pipeline) -> Vec<Burst> {
    let pace = block.pace(streams);
    let (latency, jobs, cycles_per_job) = (latency(block, streams, &pace, pipeline), &pace.jobs, pace.cycles_per_job);
    let followed = jobs.count.min(MOST_JOBS_FOLLOWED);
    let (mut done, mut end, mut bursts) = (0, 0, Vec::<Burst>::new());
    for until in (1..=followed).map(|step| step * jobs.count / followed) {
        let (job, last) = (jobs.get(until - 1), bursts.last().copied().unwrap_or_default());
        let free = end + (until - 1 - done) * cycles_per_job;
        let start = inputs
            .iter()
            .enumerate()
            .map(|(index, input)| arrival(input, pace.needs(index, until - 1)))
            .fold(free, usize::max);
        (done, end) = (until, start + cycles_per_job);
        if job.emitted > last.beats {
            bursts.push(Burst { beats: job.emitted, end: (end + latency).max(last.end + job.emitted - last.beats) });
        }
    }
    bursts
}

impl Design {
    pub fn cycles_per_frame(&self) -> usize {
        self.fold(Stream::beats, &mut slowest).into_iter().fold(1, usize::max)
    }

    /// Sizes every line buffer and FIFO, so that the design keeps the rate of its slowest block.
    pub fn size_buffers(&mut self) {
        let (period, pipeline) = (self.cycles_per_frame() as f64, self.pipeline);
        let steady = |stream| Timing { stream, arrives: 0.0, leaves: 0.0 };
        let mut tensors = Vec::from_iter(self.inputs.iter().copied().map(steady));
        for (tensor, intake) in tensors.iter_mut().zip(&mut self.interface.inputs) {
            if let Some(Intake { bus, blocks }) = intake {
                *tensor = size(blocks, vec![steady(bus.stream())], period, pipeline);
            }
        }
        for layer in &mut self.layers {
            let paths = layer
                .inputs
                .iter_mut()
                .map(|input| size(&mut input.blocks, vec![tensors[input.tensor]], period, pipeline));
            let paths: Vec<_> = paths.collect();
            if paths.len() > 1 {
                size_waiting(layer, &paths, period);
            }
            tensors.push(size(&mut layer.blocks, paths, period, pipeline));
        }
        for output in &mut self.outputs {
            size(&mut output.blocks, vec![tensors[output.tensor]], period, pipeline);
        }
    }

    /// From the first input beat to the last output beat, in an empty pipeline; an estimate.
    pub fn latency_cycles(&self) -> usize {
        let input = |stream: Stream| vec![Burst { beats: stream.beats(), end: stream.beats() }];
        self.fold(input, &mut |block, streams, inputs| first_frame(block, streams, inputs, self.pipeline))
            .iter()
            .flatten()
            .map(|burst| burst.end + 1)
            .max()
            .unwrap_or(0)
    }
}
