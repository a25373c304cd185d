//! Scenes in front of a sensor, turned into data sets.

use super::draws::{Draws, Purpose, stream};
use super::motion::Crossing;
use super::readout::Reading;
use super::sequence::Sequence;
use super::{Matrix, Programmed, Sensor};
use crate::data::{
    Clips, DIRECTIONS, Dataset, Error, Invalid, MAX_BYTES, Motion, Provenance, Source, Split, Values, name_outputs,
    require,
};
use crate::graph::Shape;
use rayon::prelude::*;

/// How many values are simulated at a time, across the threads.
const BATCH_ELEMENTS: usize = 1 << 20;
/// The frames whose mean current sets the shot noise in training.
const NOISE_FRAMES: usize = 64;
const TRAIN: usize = 0;
pub(super) const TEST: usize = 1;

/// The frames that the digital network takes: simulated motion or files, through the sensor if there is one.
/// Motion with no sensor uses the default one. Behind a trained kernel, see [`Experiment`].
pub fn acquire(
    source: &Source,
    sensor: Option<&Sensor>,
    input: Shape,
    outputs: usize,
    seed: u64,
) -> Result<Split, Error> {
    if sensor.is_none() && source.motion.is_none() {
        source.check().map_err(|invalid| invalid.within("data"))?;
        return source.frames(input, outputs, source.seed.unwrap_or(seed));
    }
    let experiment = Experiment::new(source, &sensor.cloned().unwrap_or_default(), input, outputs, seed)?;
    let untrained = || Invalid { key: "kernel", message: "it has not been trained yet".into() }.within("sensor");
    experiment.codes(&experiment.sensor.program(input).ok_or_else(untrained)?)
}

/// A sensor and the training and test scenes before it.
///
/// Unless the array is fixed, every frame has its own draw of the pixels' gains, the dead pixels and the cells,
/// so accuracy is a mean over devices that training has not seen. The cells have drifted only for the test set.
pub struct Experiment {
    /// With `white` filled in.
    pub sensor: Sensor,
    pub array: Shape,
    pub(super) sets: [Scenes; 2],
    pub(super) classes: Vec<String>,
    pub(super) provenance: Provenance,
    pub(super) seed: u64,
    /// The median time between the frames of the training set's animations, if it has any.
    pub(super) usual_frame_ms: Option<f32>,
}

pub(super) enum Scenes {
    Motion { motion: Motion, duration_ms: f32, frames: usize },
    Recorded(Clips),
}

impl Experiment {
    pub fn new(source: &Source, sensor: &Sensor, array: Shape, outputs: usize, seed: u64) -> Result<Self, Error> {
        source.check().map_err(|invalid| invalid.within("data"))?;
        sensor.check().map_err(|invalid| invalid.within("sensor"))?;
        let (mut sensor, seed) = (sensor.clone(), source.seed.unwrap_or(seed));
        let Some(motion) = &source.motion else {
            let Split { train, test, provenance } = source.clips(array, outputs, seed)?;
            for (set, path) in [(&train, &source.train), (&test, &source.test)] {
                let path = path.as_ref().or(source.train.as_ref()).expect("a checked source has motion or files");
                sensor.check_light(set).map_err(|fault| fault.at(path))?;
            }
            sensor.white.get_or_insert_with(|| train.white());
            let (classes, usual_frame_ms) = (train.classes.clone(), train.median_frame_ms());
            let sets = [train, test].map(Scenes::Recorded);
            return Ok(Self { sensor, array, sets, classes, provenance, seed, usual_frame_ms });
        };
        let message = format_args!("there are eight directions, and the network has {outputs} outputs");
        require(outputs >= DIRECTIONS.len(), "motion", message).map_err(|invalid| invalid.within("data"))?;
        let duration_ms = sensor.duration_ms(motion);
        let sets =
            [motion.train, motion.test].map(|frames| Scenes::Motion { motion: motion.clone(), duration_ms, frames });
        let classes = name_outputs(DIRECTIONS.map(|(name, _)| name.to_owned()).to_vec(), outputs);
        Ok(Self { sensor, array, sets, classes, provenance: Provenance::default(), seed, usual_frame_ms: None })
    }

    /// What the ADC gives behind `matrix`.
    pub fn codes(&self, matrix: &Matrix) -> Result<Split, Error> {
        self.both(Some(matrix))
    }

    /// The pixels' currents before the kernel and the noise, as shares of [`Sensor::unit_na`].
    pub fn currents(&self) -> Result<Split, Error> {
        self.both(None)
    }

    /// The currents and the codes of the first test frame of each class, for at most `classes` classes.
    pub fn preview(&self, matrix: &Matrix, classes: usize) -> Result<[Dataset; 2], Error> {
        let labels = self.labels(TEST).unwrap_or_default();
        let first = |class| labels.iter().position(|&label| label as usize == class);
        let frames: Vec<usize> = (0..self.classes.len()).filter_map(first).take(classes).collect();
        Ok([self.record(TEST, &frames, None)?, self.record(TEST, &frames, Some(matrix))?])
    }

    /// The RMS noise of one of the kernel's outputs, for cells at half the largest level under the mean current.
    /// It is a share of [`Sensor::unit_na`].
    pub fn typical_noise(&self) -> f32 {
        let (sensor, frames) = (&self.sensor, self.frames(TRAIN).min(NOISE_FRAMES));
        let flow = |frame| self.watch(TRAIN, frame, &mut self.draws(TRAIN, frame)).flow.iter().sum::<f32>();
        let mean = (0..frames).map(flow).sum::<f32>() / (frames * self.array.pixels()) as f32;
        let flow = sensor.cells(false).typical_size() * sensor.window(self.array).taps() as f32 * mean;
        sensor.noise_variance(flow).sqrt()
    }

    pub fn programmed(&self, matrix: Matrix) -> Programmed {
        let Self { array, seed, usual_frame_ms, .. } = *self;
        let has_clips =
            matches!(&self.sets[TRAIN], Scenes::Recorded(clips) if (0..clips.len()).any(|clip| clips.steps(clip) > 1));
        Programmed { sensor: self.sensor.clone(), array, matrix, seed, usual_frame_ms, has_clips }
    }

    fn labels(&self, set: usize) -> Option<Vec<u32>> {
        match &self.sets[set] {
            Scenes::Motion { frames, .. } => Some((0..DIRECTIONS.len() as u32).cycle().take(*frames).collect()),
            Scenes::Recorded(recorded) => recorded.labels.clone(),
        }
    }

    fn frames(&self, set: usize) -> usize {
        match &self.sets[set] {
            Scenes::Motion { frames, .. } => *frames,
            Scenes::Recorded(recorded) => recorded.len(),
        }
    }

    fn both(&self, matrix: Option<&Matrix>) -> Result<Split, Error> {
        let (train, test) = (self.whole(TRAIN, matrix)?, self.whole(TEST, matrix)?);
        Ok(Split { train, test, provenance: self.provenance.clone() })
    }

    pub(super) fn whole(&self, set: usize, matrix: Option<&Matrix>) -> Result<Dataset, Error> {
        self.record(set, &Vec::from_iter(0..self.frames(set)), matrix)
    }

    /// Some frames of a set: codes behind a matrix, or else currents.
    fn record(&self, set: usize, frames: &[usize], matrix: Option<&Matrix>) -> Result<Dataset, Error> {
        let stacked = self.sensor.stacked(self.array);
        let shape = if matrix.is_some() { self.sensor.output(self.array) } else { stacked };
        let (cells, adc) = (self.sensor.cells(set == TEST), self.sensor.adc(self.array, matrix));
        let (size, total) = (shape.elements(), frames.len().saturating_mul(shape.elements()));
        let refuse = |message: &str| Error::Simulation(format!("{} frames of {shape}: {message}", frames.len()));
        if total as u64 > MAX_BYTES {
            return Err(refuse(&format!("a set may hold at most {MAX_BYTES} values")));
        }
        let (mut values, mut batch) = (Values::default(), Vec::new());
        for frames in frames.chunks(BATCH_ELEMENTS.div_ceil(size)) {
            batch.resize(frames.len() * size, 0.0);
            batch.par_chunks_mut(size).zip(frames).for_each(|(output, &frame)| {
                let mut draws = self.draws(set, frame);
                let reading = self.watch(set, frame, &mut draws);
                match matrix {
                    Some(matrix) => self.sensor.convert(&reading, (stacked, matrix, cells, adc), &mut draws, output),
                    None => output.copy_from_slice(&reading.signal),
                }
            });
            values.extend(&batch, total).map_err(|fault| refuse(&fault.0))?;
        }
        let labels = self.labels(set).map(|labels| frames.iter().map(|&frame| labels[frame]).collect());
        Ok(Dataset { shape, values, labels, classes: self.classes.clone(), targets: None })
    }

    fn watch(&self, set: usize, frame: usize, draws: &mut Draws) -> Reading {
        let sensor = &self.sensor;
        match &self.sets[set] {
            Scenes::Motion { motion, duration_ms, .. } => {
                let mut random = stream(self.seed, Purpose::Scene, set, frame);
                let scene = Crossing::draw(motion, self.array, *duration_ms, frame % DIRECTIONS.len(), &mut random);
                sensor.watch(&scene, sensor.motion_frame_ms(*duration_ms), self.array, draws)
            }
            Scenes::Recorded(clips) => {
                let scene = Sequence::new(clips, frame, sensor, self.usual_frame_ms);
                sensor.watch(&scene, scene.frame_ms, self.array, draws)
            }
        }
    }

    fn draws(&self, set: usize, frame: usize) -> Draws {
        Draws::new(self.seed, set, frame, self.sensor.fixed_array)
    }
}
