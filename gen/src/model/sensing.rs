//! The sensor's part in a build: it gives the trainer its frames, and takes back a trained kernel.

use crate::error::{Error, Result};
use crate::figures::{Figure, Tile, sheets};
use crate::spec::{Layers, Network, Spec};
use sw::data::{Dataset, Source, Split};
use sw::sensor::{Experiment, Matrix, Programmed, Sensor, acquire};
use sw::train::FrontEnd;

const CLASSES_SHOWN: usize = 8;
const MAPS_SHOWN: usize = 4;

pub struct Sensing {
    experiment: Option<Experiment>,
    /// For a kernel that is to be trained; the frames are then the pixels' currents.
    pub front_end: Option<FrontEnd>,
}

/// A sensor whose kernel is programmed, and the names and contents of the files that show it.
type Settled = (Programmed, Vec<(String, String)>);

impl Sensing {
    /// The sensor that watches the spec's data. Simulated motion has the default one unless the spec gives another.
    pub fn sensor(spec: &Spec) -> Option<Sensor> {
        let Network::Layers(layers) = &spec.network else { return None };
        layers.sensor.clone().or_else(|| spec.data.as_ref()?.motion.as_ref().map(|_| Sensor::default()))
    }

    /// Reads or simulates the frames to train on.
    pub fn start(spec: &Spec, layers: &Layers) -> Result<(Self, Split)> {
        let source = source(spec)?;
        let (array, classes, seed) = (layers.array, layers.classes(), layers.recipe.seed);
        let Some(sensor) = &Self::sensor(spec) else {
            let data = match layers.recipe.is_regression() {
                true => source.frames_with_targets(array, layers.architecture.output_frame(), seed)?,
                false => acquire(source, None, array, classes, seed)?,
            };
            return Ok((Self { experiment: None, front_end: None }, data));
        };
        let experiment = Experiment::new(source, sensor, array, classes, seed)?;
        let data = sensor.program(array).map_or_else(|| experiment.currents(), |matrix| experiment.codes(&matrix))?;
        let front_end = sensor.kernel.is_trained().then(|| FrontEnd {
            window: sensor.window(array),
            maps: sensor.maps,
            levels: sensor.responsivities(),
            programming_error: sensor.cell_error(),
            noise: experiment.typical_noise(),
            adc: sensor.adc(array, None),
        });
        Ok((Self { experiment: Some(experiment), front_end }, data))
    }

    /// The test set of `spec`, for a network that was trained behind `programmed` under other conditions.
    pub fn test_set(spec: &Spec, layers: &Layers, programmed: Option<&Programmed>) -> Result<Dataset> {
        if let Some((programmed, changed)) = programmed.zip(Self::sensor(spec)) {
            return Ok(programmed.test_set(source(spec)?, &changed, layers.classes())?);
        }
        let (_, data) = Self::start(spec, layers)?;
        data.check_repeats()?;
        Ok(data.test)
    }

    /// Programs the spec's kernel, or else the `trained` one; the currents in `data` then become its codes.
    /// The last argument gives the stem of the figure's files, and the name of the table of levels.
    pub fn settle(
        &self,
        trained: Option<Vec<f32>>,
        data: &mut Split,
        [figure, levels]: [&str; 2],
    ) -> Result<Option<Settled>> {
        let Some(experiment @ Experiment { sensor, array, .. }) = &self.experiment else { return Ok(None) };
        let trained = trained.map(|responsivities| Matrix { window: sensor.window(*array), groups: 1, responsivities });
        if let Some(matrix) = &trained {
            *data = experiment.codes(matrix)?;
        }
        let Some(matrix) = trained.or_else(|| sensor.program(*array)) else { return Ok(None) };
        let mut files = before_and_after(experiment, &matrix)?.files(figure).to_vec();
        files.extend((!sensor.kernel.is_none()).then(|| (levels.into(), sensor.levels_csv(*array, &matrix))));
        Ok(Some((experiment.programmed(matrix), files)))
    }
}

fn source(spec: &Spec) -> Result<&Source> {
    spec.data.as_ref().ok_or_else(|| {
        Error::input("the spec has no `data` to train on").help("add `data: {train: FILE}` or `data: {motion: {}}`")
    })
}

fn before_and_after(experiment: &Experiment, matrix: &Matrix) -> Result<Figure> {
    let [currents, codes] = experiment.preview(matrix, CLASSES_SHOWN)?;
    let tile = |(frame, &label): (usize, &u32)| {
        Tile {
            caption: currents.classes[label as usize].clone(),
            shape: currents.shape,
            values: currents.frame(frame).iter().map(|share| share * experiment.sensor.unit_na()).collect(),
        }
        .reduced()
    };
    let before: Vec<Tile> = currents.labels.iter().flatten().enumerate().map(tile).collect();
    let maps = 0..codes.shape.channels.min(MAPS_SHOWN);
    let after: Vec<Tile> =
        maps.flat_map(|map| (0..codes.frames()).map(move |frame| (frame, map))).map(|at| plane(&codes, at)).collect();
    let heading = if codes.shape.channels > 1 { "ADC codes, a row for each map" } else { "ADC codes" };
    let current = if experiment.sensor.subtract_dark { "Photocurrent (nA)" } else { "Pixel current (nA)" };
    Ok(sheets(&[(current, &before), (heading, &after)], before.len()))
}

fn plane(codes: &Dataset, (frame, map): (usize, usize)) -> Tile {
    let values = codes.frame(frame).into_iter().skip(map).step_by(codes.shape.channels).collect();
    Tile { caption: String::new(), shape: sw::graph::Shape { channels: 1, ..codes.shape }, values }.reduced()
}
