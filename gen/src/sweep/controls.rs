//! The spec's sensor beside simpler ones, to show what its memory and its kernel each add.

use super::comparison::{Comparison, Control};
use super::run::{MAX_RUNS, Run, seeded};
use super::store::Outcome;
use super::{Batch, Swept};
use crate::error::{Error, Result};
use crate::folder::{Inputs, Stage};
use crate::model::{Sensing, macs};
use crate::progress::Progress;
use crate::report::cost;
use crate::spec::{Document, Network, Spec};
use rayon::prelude::*;
use sw::graph::Shape;
use sw::sensor::{Cost, Energy, Kernel, KernelName, Sensor};

#[derive(Clone, Copy, Debug)]
pub struct Controls {
    /// How many frames the conventional sensor stacks.
    pub stack: usize,
}

impl Controls {
    pub fn run(&self, document: &Document, batch: &Batch, progress: &dyn Progress) -> Result<Swept> {
        let spec = document.spec()?;
        let (Some(own), Network::Layers(layers)) = (Sensing::sensor(&spec), &spec.network) else {
            return Err(Error::input("controls compare sensors, and the spec has none")
                .help("give a spec with `layers` and a `sensor:` section, which `systole fit` writes"));
        };
        Inputs::new(spec.files()).check_folder(&batch.root, &[Stage::Controls])?;
        let sensors = self.sensors(&own, layers.array);
        if sensors.len() * batch.seeds > MAX_RUNS {
            return Err(Error::input(format!("the controls may have at most {MAX_RUNS} runs")));
        }
        let (mut controls, mut runs, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for (point, (name, sensor)) in sensors.into_iter().enumerate() {
            // Other constants of energy need no new runs.
            let trained = Sensor { energy: Energy::default(), ..sensor.clone() };
            let mut document = document.clone();
            document.put("sensor", serde_json::to_value(trained).map_err(Error::failed)?)?;
            let specs = seeded(&document, batch.seeds).unwrap_or_else(|error| {
                notes.push(format!("{name} was left out: {error}."));
                Vec::new()
            });
            let cost = specs.first().and_then(|spec| cost_of(&sensor, spec));
            runs.extend(specs.into_iter().map(|spec| (point, name.clone(), spec)));
            controls.push(Control { name, is_spec: sensor == own, cost });
        }
        let runs = runs.into_par_iter().map(|(point, name, spec)| Run::new(point, vec![name], spec, None, false));
        let tabulate = |runs: &[Run], outcomes: &[Outcome]| Comparison { controls, runs, outcomes }.tables();
        let mut swept = batch.complete(runs.collect(), Stage::Controls, progress, tabulate)?;
        let method = "Accuracy is in fixed point, as the mean of the seeds with its 95% confidence interval.";
        let basis = [method.into(), cost::basis(&own.energy)].into_iter().filter(|_| batch.shard.is_none());
        swept.notes.extend(notes.into_iter().chain(basis));
        Ok(swept)
    }

    /// Each control's name and sensor. One of the first four is the spec's own.
    fn sensors(&self, own: &Sensor, array: Shape) -> Vec<(String, Sensor)> {
        let (window, is_trained) = (own.window(array), own.kernel.is_trained());
        let or_own = |is_own: bool, other: Sensor| if is_own { own.clone() } else { other };
        let sobel =
            Kernel::Named(if is_trained && own.maps > array.channels { KernelName::Sobel } else { KernelName::SobelX });
        let fixed = or_own(!own.kernel.is_none() && !is_trained, own.with_kernel(sobel));
        let side = if own.kernel.is_none() { own.kernel_size } else { window.rows.size.max(window.columns.size) };
        let trained = Sensor {
            kernel_size: side,
            maps: fixed.output(array).channels,
            ..own.with_kernel(Kernel::Named(KernelName::Trained))
        };
        let [difference, stacked] = own.conventional(self.stack);
        vec![
            (
                "No kernel".into(),
                or_own(own.kernel.is_none(), Sensor { stride: 1, ..own.with_kernel(Kernel::default()) }),
            ),
            ("Plain blur".into(), own.with_kernel(Kernel::Matrix(vec![vec![1.0; side.max(3)]; side.max(3)]))),
            ("Fixed kernel".into(), fixed),
            ("Trained kernel".into(), or_own(is_trained, trained)),
            ("No memory".into(), Sensor { memory: false, ..own.clone() }),
            ("Conventional, frame difference".into(), difference),
            (format!("Conventional, {} stacked frames", self.stack), stacked),
        ]
    }
}

fn cost_of(sensor: &Sensor, spec: &Spec) -> Option<Cost> {
    let Network::Layers(layers) = &spec.network else { return None };
    Some(sensor.cost(layers.array, macs(&layers.architecture)))
}
