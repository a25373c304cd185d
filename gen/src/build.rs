//! A whole build in memory, with no folder.

use crate::emit::Files;
use crate::error::Result;
use crate::hardware::{self, Hardware};
use crate::model::{self, Scored};
use crate::plan::Plan;
use crate::predict::{self, Engine, Prediction};
use crate::progress::{Progress, Silent};
use crate::report::Report;
use crate::simulation::{self, Simulated, Simulation, Stimulus};
use crate::spec::Spec;
use std::borrow::Cow;
use sw::data::Frames;

/// A network in float and in fixed point, and the design for it. The [crate's example](crate) shows its use.
pub struct Build {
    pub model: Scored,
    pub plan: Plan,
    pub hardware: Hardware,
}

impl Build {
    /// Trains or imports the spec's network, makes it fixed point, and plans its hardware.
    pub fn new(spec: &Spec, progress: &dyn Progress) -> Result<Self> {
        hardware::check_before_training(spec, progress)?;
        let model = model::make(spec, None, progress)?;
        progress.start("Hardware", 0);
        let (plan, hardware) = hardware::plan(&spec.name, &model.fixed, &spec.hardware)?;
        Ok(Self { model, plan, hardware })
    }

    pub fn predict(&self, frames: Frames<'_>, engine: Engine<'_>) -> Result<Prediction> {
        predict::run(self.model.models(), frames, engine, &Silent)
    }

    /// Simulates `frames`, or else the test set. Fails if the circuit differs from the integer reference.
    pub fn simulate(
        &self,
        frames: Option<Frames<'_>>,
        options: simulation::Options<'_>,
        progress: &dyn Progress,
    ) -> Result<Simulated<'_>> {
        let models = self.model.models();
        let stimulus = match frames {
            Some(frames) => Stimulus::read(models, frames)?,
            None => Stimulus::test_set(Cow::Borrowed(&self.model.test)),
        };
        let simulated = simulation::run(models, &self.hardware, &self.plan.design, stimulus, options, progress)?;
        simulated.result.check().map(|()| simulated)
    }

    /// The Verilog, the rust_hdl crate, the integration files and the figures, by their paths in a build folder.
    pub fn files(&self) -> Result<Files> {
        let Scored { fixed, test, files, .. } = &self.model;
        Ok([files.clone(), hardware::files(&self.plan, &self.hardware, fixed, test)?].concat())
    }

    pub fn report(&self, simulation: Option<&Simulation>) -> Report {
        Report::new(self.model.summary.clone(), Some(self.hardware.clone()), simulation.cloned(), None)
    }
}
