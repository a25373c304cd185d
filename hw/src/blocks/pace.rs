//! When a block reads and writes: what the schedule needs to know of it.

/// The smallest piece of work that a block starts on its own.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// How many of the frame's beats must have arrived on the first input.
    pub needs: usize,
    /// The first input beat that is held while the job runs; negative in the frame before.
    pub keeps: i64,
    /// How many of the frame's output beats are complete after it.
    pub emitted: usize,
}

impl Job {
    /// A job that holds no input.
    pub fn passing(needs: usize, emitted: usize) -> Self {
        Self { needs, keeps: needs as i64, emitted }
    }
}

/// One frame's jobs, in order. A large frame has many millions, so each is worked out when it is asked for.
pub struct Jobs {
    pub count: usize,
    /// Among the first `regular` jobs, each field grows by a fixed step from any job to the one `period` later.
    period: usize,
    regular: usize,
    job: Box<dyn Fn(usize) -> Job>,
}

impl Jobs {
    /// Jobs that follow one pattern, `period` jobs long, through the whole frame.
    pub fn new(count: usize, period: usize, job: impl Fn(usize) -> Job + 'static) -> Self {
        Self { count, period, regular: count, job: Box::new(job) }
    }

    /// The pattern ends after so many jobs.
    pub fn regular_until(self, regular: usize) -> Self {
        Self { regular, ..self }
    }

    /// `change` must keep the pattern.
    pub fn map(self, change: impl Fn(Job) -> Job + 'static) -> Self {
        let job = self.job;
        Self { job: Box::new(move |index| change(job(index))), ..self }
    }

    pub fn get(&self, index: usize) -> Job {
        (self.job)(index)
    }

    /// The output beats that are complete before a job.
    pub fn emitted_before(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.get(before).emitted)
    }

    /// The jobs among which any linear function of a job's index and fields has its maximum: the pattern's first and
    /// last turns, and all that follows it.
    pub fn extremes(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.period).chain(self.regular.saturating_sub(self.period).max(self.period)..self.count)
    }
}

pub struct Pace {
    pub jobs: Jobs,
    /// For each input after the first: the beats that each job needs of it. They need not keep step with the first's,
    /// but follow the pattern of the jobs.
    pub other_needs: Vec<Box<dyn Fn(usize) -> usize>>,
    /// The pixels that each input's FIFO must hold beyond the schedule, in a block with several.
    pub waiting_pixels: usize,
    pub cycles_per_job: usize,
    /// The cycles that it takes over each input beat, whatever its jobs.
    pub cycles_per_beat: usize,
    /// How long before its end a job first claims room for its output.
    pub claim_lead: usize,
    /// The step of a job, from 0, that gives its last beat. The circuit says how long that beat then takes to leave.
    pub last_step: usize,
}

impl Pace {
    /// How many of the frame's beats must have arrived on one input before a job.
    pub fn needs(&self, input: usize, job: usize) -> usize {
        input.checked_sub(1).map_or_else(|| self.jobs.get(job).needs, |other| self.other_needs[other](job))
    }

    /// Jobs of one cycle.
    pub fn single_cycle(jobs: Jobs) -> Self {
        Self {
            jobs,
            other_needs: Vec::new(),
            waiting_pixels: 0,
            cycles_per_job: 1,
            cycles_per_beat: 1,
            claim_lead: 1,
            last_step: 0,
        }
    }

    /// Jobs of so many cycles, which claim room as they start and give a beat as they end.
    pub fn in_steps(jobs: Jobs, steps: usize) -> Self {
        Self { cycles_per_job: steps, claim_lead: steps, last_step: steps - 1, ..Self::single_cycle(jobs) }
    }

    /// A job for each beat, which it passes on.
    pub fn beat_by_beat(beats: usize, cycles_per_job: usize) -> Self {
        let jobs = Jobs::new(beats, 1, |beat| Job::passing(beat + 1, beat + 1));
        Self { cycles_per_job, claim_lead: cycles_per_job, ..Self::single_cycle(jobs) }
    }

    /// A job for each beat, of which only the frame's last `outputs` give a beat.
    pub fn reducing(beats: usize, outputs: usize) -> Self {
        let silent = beats - outputs;
        let jobs = Jobs::new(beats, 1, move |beat| Job::passing(beat + 1, (beat + 1).saturating_sub(silent)));
        Self::single_cycle(jobs.regular_until(silent))
    }
}
