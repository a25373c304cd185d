//! Scenes in front of a sensor, turned into data sets.

use super::draws::{Draws, Purpose, stream};
use super::pixels::Scene;
use super::readout::Reading;
use super::{DIRECTIONS, Matrix, Motion, Sensor};
use crate::data::{
    Clips, Dataset, Error, Fault, Invalid, MAX_BYTES, Provenance, Samples, Source, Split, Values, name_outputs, require,
};
use crate::graph::Shape;
use crate::train::FrontEnd;
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize};

/// How many values are simulated at a time, across the threads.
const BATCH_ELEMENTS: usize = 1 << 20;
/// The frames whose mean current sets the shot noise in training.
const NOISE_FRAMES: usize = 64;
const TRAIN: usize = 0;
const TEST: usize = 1;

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
/// Unless the array is fixed, every frame meets its own draw of the pixels' gains, the dead pixels and the cells,
/// so accuracy is a mean over devices that training has not seen. Only the test set meets the cells' drift.
pub struct Experiment {
    /// With `white` filled in. The scenes stay as they are if it is changed.
    pub sensor: Sensor,
    pub array: Shape,
    sets: [Scenes; 2],
    classes: Vec<String>,
    provenance: Provenance,
    seed: u64,
}

/// A sensor with its kernel programmed, which can watch further files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Programmed {
    #[serde(deserialize_with = "stored_sensor")]
    sensor: Sensor,
    pub array: Shape,
    matrix: Matrix,
    seed: u64,
}

/// A build stores every key. Release 0.1.0 lacked these two, and its networks were trained on the codes that they give.
fn stored_sensor<'de, D: Deserializer<'de>>(stored: D) -> Result<Sensor, D::Error> {
    let mut keys = serde_json::Map::deserialize(stored)?;
    keys.entry("subtract_dark").or_insert(false.into());
    keys.entry("start_settled").or_insert(true.into());
    serde_json::from_value(keys.into()).map_err(serde::de::Error::custom)
}

impl Programmed {
    /// The ADC's codes for frames or sequences of light. The test file gives the test set's own codes.
    pub fn play(&self, samples: Samples, classes: &[String]) -> Result<Dataset, Error> {
        let Self { sensor, array, matrix, seed } = self.clone();
        let path = samples.path.clone();
        let light = samples.into_clips(array, classes)?;
        sensor.check_light(&light).map_err(|fault| fault.at(&path))?;
        let sets = [light.select(&[]), light].map(Scenes::Recorded);
        let provenance = Provenance::default();
        Ok(Experiment { sensor, array, sets, classes: classes.to_vec(), provenance, seed }.codes(&matrix)?.test)
    }
}

enum Scenes {
    Motion { motion: Motion, duration_ms: f32, frames: usize },
    Recorded(Clips),
}

/// One sample of recorded frames. Each is held for the `frame_ms` that end at its own time.
struct Sequence<'a> {
    clips: &'a Clips,
    clip: usize,
    steps: usize,
    sensor: &'a Sensor,
}

impl Scene for Sequence<'_> {
    fn duration_ms(&self) -> f32 {
        (self.steps - 1) as f32 * self.sensor.frame_ms
    }

    fn step_ms(&self) -> f32 {
        self.sensor.frame_ms
    }

    /// A still scene has always been there, and a sequence starts from darkness.
    fn light_before(&self, light: &mut [f32]) {
        if self.steps == 1 { self.light(0.0, light) } else { light.fill(0.0) }
    }

    fn lead_ms(&self) -> f32 {
        if self.steps == 1 { 0.0 } else { self.sensor.frame_ms }
    }

    fn light(&self, at_ms: f32, light: &mut [f32]) {
        let step = ((at_ms / self.sensor.frame_ms).round() as usize).min(self.steps - 1);
        self.clips.read(self.clip, step, light);
        let white = self.sensor.white.unwrap_or(1.0);
        light.iter_mut().for_each(|light| *light /= white);
    }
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
            let classes = train.classes.clone();
            return Ok(Self { sensor, array, sets: [train, test].map(Scenes::Recorded), classes, provenance, seed });
        };
        let message = format_args!("there are eight directions, and the network has {outputs} outputs");
        require(outputs >= DIRECTIONS.len(), "motion", message).map_err(|invalid| invalid.within("data"))?;
        let duration_ms = motion.duration_before(&sensor);
        let sets =
            [motion.train, motion.test].map(|frames| Scenes::Motion { motion: motion.clone(), duration_ms, frames });
        let classes = name_outputs(DIRECTIONS.map(|(name, _)| name.to_owned()).to_vec(), outputs);
        Ok(Self { sensor, array, sets, classes, provenance: Provenance::default(), seed })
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

    /// The kernel as the trainer sees it. Its noise is that of cells at half the largest level under the mean current.
    pub fn front_end(&self) -> FrontEnd {
        let (sensor, window) = (&self.sensor, self.sensor.window(self.array));
        let (frames, cells) = (self.frames(TRAIN).min(NOISE_FRAMES), sensor.cells(false));
        let flow = |frame| self.watch(TRAIN, frame, &mut self.draws(TRAIN, frame)).flow.iter().sum::<f32>();
        let mean = (0..frames).map(flow).sum::<f32>() / (frames * self.array.pixels()) as f32;
        let flow = cells.typical_size() * window.taps() as f32 * mean;
        FrontEnd {
            window,
            maps: sensor.maps,
            levels: sensor.responsivities(),
            programming_error: cells.error(),
            noise: sensor.noise_variance(flow).sqrt(),
            adc: sensor.adc(self.array, None),
        }
    }

    pub fn programmed(&self, matrix: Matrix) -> Programmed {
        Programmed { sensor: self.sensor.clone(), array: self.array, matrix, seed: self.seed }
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
        let whole = |set: usize| self.record(set, &Vec::from_iter(0..self.frames(set)), matrix);
        Ok(Split { train: whole(TRAIN)?, test: whole(TEST)?, provenance: self.provenance.clone() })
    }

    /// Some frames of a set: codes behind a matrix, or else currents.
    fn record(&self, set: usize, frames: &[usize], matrix: Option<&Matrix>) -> Result<Dataset, Error> {
        let shape = if matrix.is_some() { self.sensor.output(self.array) } else { self.array };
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
                    Some(matrix) => self.sensor.convert(&reading, (self.array, matrix, cells, adc), &mut draws, output),
                    None => output.copy_from_slice(&reading.signal),
                }
            });
            values.extend(&batch, total).map_err(|fault| refuse(&fault.0))?;
        }
        let labels = self.labels(set).map(|labels| frames.iter().map(|&frame| labels[frame]).collect());
        Ok(Dataset { shape, values, labels, classes: self.classes.clone() })
    }

    fn watch(&self, set: usize, frame: usize, draws: &mut Draws) -> Reading {
        let sensor = &self.sensor;
        match &self.sets[set] {
            Scenes::Motion { motion, duration_ms, .. } => {
                let mut random = stream(self.seed, Purpose::Scene, set, frame);
                let scene = motion.scene(self.array, *duration_ms, frame % DIRECTIONS.len(), &mut random);
                sensor.watch(&scene, self.array, draws)
            }
            Scenes::Recorded(clips) => {
                sensor.watch(&Sequence { clips, clip: frame, steps: clips.steps(frame), sensor }, self.array, draws)
            }
        }
    }

    fn draws(&self, set: usize, frame: usize) -> Draws {
        Draws::new(self.seed, set, frame, self.sensor.fixed_array)
    }
}

impl Sensor {
    fn check_light(&self, recorded: &Clips) -> Result<(), Fault> {
        let lowest = recorded.lowest();
        if lowest < 0.0 {
            return Err(Fault(format!("behind a `sensor:` the values are light, which cannot be {lowest}")));
        }
        if self.frame_difference && recorded.has_stills() {
            return Err(Fault("`frame_difference` needs sequences, shaped (samples, steps, height, width)".into()));
        }
        Ok(())
    }
}
