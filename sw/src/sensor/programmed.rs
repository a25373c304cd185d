//! A sensor as a build keeps it.

use super::experiment::{Scenes, TEST};
use super::{Experiment, Matrix, Sensor};
use crate::data::{Dataset, Error, Provenance, Samples, Source, require};
use crate::graph::Shape;
use serde::{Deserialize, Deserializer, Serialize};

/// A sensor with its kernel programmed, which can watch further files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Programmed {
    #[serde(deserialize_with = "stored_sensor")]
    pub(super) sensor: Sensor,
    pub array: Shape,
    pub(super) matrix: Matrix,
    pub(super) seed: u64,
    /// The median time between the frames of the training set's animations, if it had any.
    pub(super) usual_frame_ms: Option<f32>,
    #[serde(default)]
    pub(super) has_clips: bool,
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
        let Self { sensor, array, matrix, seed, usual_frame_ms, .. } = self.clone();
        let path = samples.path.clone();
        let light = samples.into_clips(array, classes)?;
        sensor.check_light(&light).map_err(|fault| fault.at(&path))?;
        let (sets, provenance) = ([light.select(&[]), light].map(Scenes::Recorded), Provenance::default());
        let experiment =
            Experiment { sensor, array, sets, classes: classes.to_vec(), provenance, seed, usual_frame_ms };
        experiment.whole(TEST, Some(&matrix))
    }

    /// The codes of the test set of `source` once the device has become `changed`. The programmed levels stay, and so
    /// do the ADC's range, the value of full light and the scenes' timing, unless `changed` sets them.
    pub fn test_set(&self, source: &Source, changed: &Sensor, outputs: usize) -> Result<Dataset, Error> {
        let (full_scale_na, signed) = self.sensor.adc_range(self.array, Some(&self.matrix));
        let sensor = Sensor {
            adc_full_scale_na: changed.adc_full_scale_na.or(Some(full_scale_na)),
            white: changed.white.or(self.sensor.white),
            nominal_decay_ms: changed.nominal_decay_ms.or(Some(self.sensor.nominal_ms())),
            ..changed.clone()
        };
        let message = "with this sign the ADC gives other codes than the network was trained on";
        require(sensor.adc_range(self.array, Some(&self.matrix)).1 == signed, "photocurrent_na", message)
            .map_err(|invalid| invalid.within("sensor"))?;
        let experiment = Experiment::new(source, &sensor, self.array, outputs, self.seed)?;
        let test = experiment.whole(TEST, Some(&self.matrix))?;
        experiment.provenance.check_repeats(test.frames())?;
        Ok(test)
    }

    /// Says how fast the clips that it was trained on are played, if the spec does not.
    pub fn clip_timing(&self) -> Option<String> {
        let ms = self.sensor.clip_frame_ms(self.usual_frame_ms);
        let speed = match self.usual_frame_ms {
            Some(_) => format!("as their animations say, typically a frame every {ms:.1} ms"),
            None => format!("at a frame every {ms:.1} ms, which suits the sensor's decay"),
        };
        (self.has_clips && self.sensor.frame_ms.is_none())
            .then(|| format!("Clips are played {speed}; `sensor.frame_ms` sets another speed"))
    }
}
