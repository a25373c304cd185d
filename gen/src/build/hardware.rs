//! The hardware stage: the plan, and the files that follow from it.

use crate::emit::{self, Example};
use crate::error::{At, Error, Result};
use crate::figures::{Axis, Figure, Plot, Series, Style};
use crate::fingerprint;
use crate::folder::{self, Folder, Stage};
use crate::model::{self, Port, Summary};
use crate::plan::{self, LayerPlan, Plan, Request};
use crate::progress::Progress;
use crate::spec::{self, Output, Spec};
use hw::cost::Resources;
use hw::design::Design;
use serde::{Deserialize, Serialize};
use sw::fixed::{Encoding, Format, Model};
use sw::graph::Shape;
use sw::infer;

const DESIGN: &str = ".systole/design.json";

/// A plan, as reports give it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hardware {
    pub multipliers: usize,
    pub macs_per_frame: usize,
    pub cycles_per_frame: usize,
    /// Measured if there has been a simulation, and else the plan's estimate.
    pub latency_cycles: usize,
    pub clock_mhz: f64,
    /// At `clock_mhz`.
    pub frames_per_second: f64,
    pub target: Option<String>,
    /// An estimate.
    pub resources: Resources,
    pub top: String,
    pub input: Port,
    pub output: Port,
    /// Seeds the checksum of a board's replies.
    pub signature: u16,
    /// The spec's `hardware` section, with the command line's changes.
    pub settings: spec::Hardware,
    pub layers: Vec<Layer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    /// Its instance in the top module.
    pub module: String,
    #[serde(flatten)]
    pub plan: LayerPlan,
}

impl Hardware {
    pub fn gives_class(&self) -> bool {
        self.settings.output == Some(Output::Class)
    }

    /// The integer reference's tensors for one frame. The last is what the output port must give.
    pub(super) fn expected(&self, engine: &infer::Fixed<'_>, input: &[i32]) -> Vec<Vec<i32>> {
        let mut tensors = engine.trace(input);
        if self.gives_class() {
            let scores = &tensors[tensors.len() - 1];
            tensors.push(vec![infer::predictions(scores, scores.len())[0] as i32]);
        }
        tensors
    }
}

pub(crate) fn plan(name: &str, model: &Model, settings: &spec::Hardware) -> Result<(Plan, Hardware)> {
    if model.graph.inputs.len() > 1 || model.graph.outputs.len() > 1 {
        return Err(Error::input("a build has one input and one output"));
    }
    let [input, scores] = Port::both(model);
    if settings.output == Some(Output::Class) && (scores.elements() < 2 || scores.differing_channels().is_some()) {
        return Err(Error::input("hardware.output: `class` needs two scores or more, all in one unit")
            .help("use `scores`; a single probability names class 1 when it is above a half"));
    }
    let (target, board) = (settings.target(), settings.board());
    let bridge =
        board.and(target).map(|target| hw::board::room(target.family, input.elements() * input.element_bytes()));
    let request = Request {
        name: name.into(),
        multipliers: settings.multipliers,
        target,
        frames_per_second: settings.frames_per_second,
        clock_mhz: board.map(|board| board.clock_mhz.into()).or(settings.clock_mhz),
        max_utilisation: settings.max_utilisation,
        reserved: bridge.unwrap_or_default(),
        layer_multipliers: settings.layers.iter().map(|(name, layer)| (name.clone(), layer.multipliers)).collect(),
        output_class: settings.output == Some(Output::Class),
    };
    let plan = plan::plan(model, &request).map_err(Error::input)?;
    let class = Encoding { format: Format::new(8, false, 1.0, 0), units: &[] };
    let output = if request.output_class { Port::new(Shape::flat(1), class) } else { scores };
    let layers = plan.design.layers.iter().zip(&plan.layers);
    let hardware = Hardware {
        multipliers: plan.multipliers,
        macs_per_frame: model.macs_per_frame() as usize,
        cycles_per_frame: plan.cycles_per_frame,
        latency_cycles: plan.latency_cycles,
        clock_mhz: plan.clock_mhz,
        frames_per_second: plan.frames_per_second(),
        target: target.map(|target| target.name.into()),
        resources: plan.resources,
        top: plan.design.top(),
        input: input.on(plan.design.inputs[0]),
        output: output.on(plan.design.outputs[0].stream),
        signature: fingerprint::short(&plan.design),
        settings: settings.clone(),
        layers: layers.map(|(layer, plan)| Layer { module: layer.name.clone(), plan: plan.clone() }).collect(),
    };
    Ok((plan, hardware))
}

/// The plan for a spec, with no data and no training. Its resources move a little once the weights are real.
pub fn foresee(spec: &Spec) -> Result<Hardware> {
    plan(&spec.name, &model::stand_in(spec)?, &spec.hardware).map(|(_, hardware)| hardware)
}

pub fn refresh(folder: &mut Folder, settings: &spec::Hardware, progress: &dyn Progress) -> Result<()> {
    let inputs = fingerprint::of(&(settings, fingerprint::of_program()));
    if folder.is_fresh(Stage::Hardware, &inputs) {
        progress.note("The hardware is up to date");
        return Ok(());
    }
    let stage = folder.run(Stage::Hardware, &inputs, |folder, out| {
        progress.start("Hardware", 0);
        let (summary, (_, model)) = (folder.required::<Summary>(Stage::Model)?, model::load_weights(folder)?);
        let (plan, hardware) = plan(&summary.name, &model, settings)?;
        let (frames, engine) =
            (model::stored_frames(folder, &summary, model.graph.frame())?, infer::Fixed::new(&model));
        let example = |frame| {
            let input = model.encode(&frames.frame(frame));
            Example { output: hardware.expected(&engine, &input).pop().unwrap_or_default(), input }
        };
        let examples: Vec<_> = (0..frames.frames().min(emit::example_frames(&model))).map(example).collect();
        let files = emit::files(&plan, &plan.design.elaborate(), &model, &summary.classes, &examples);
        for (name, text) in files.into_iter().chain(scaling(&model, &plan)?.files("figures/scaling")) {
            folder::write(&out.join(name), text)?;
        }
        folder::write(&out.join(DESIGN), serde_json::to_vec(&plan.design).map_err(Error::failed)?)?;
        Ok(hardware)
    });
    stage.map(drop)
}

pub fn load_design(folder: &Folder) -> Result<Design> {
    let path = folder.path(Stage::Hardware, DESIGN);
    serde_json::from_slice(&std::fs::read(&path).at(&path)?).map_err(|_| folder::unreadable(&path))
}

/// Frame rate against multipliers, from an eighth of the plan's to eight times as many.
fn scaling(model: &Model, plan: &Plan) -> Result<Figure> {
    let budgets = [1, 2, 4, 8, 16, 32, 64].map(|eighths| (plan.multipliers * eighths).div_ceil(8));
    let point =
        |(multipliers, cycles): (usize, usize)| (multipliers.max(1) as f64, plan.clock_mhz * 1e6 / cycles as f64);
    let others = plan::scaling(model, &budgets).map_err(Error::input)?.into_iter().map(point);
    let series = vec![
        Series::new("Other budgets", Style::LineAndMarkers, others),
        Series::new("This design", Style::Markers, [point((plan.multipliers, plan.cycles_per_frame))]),
    ];
    Ok(Plot {
        x: Axis::log("Multipliers"),
        y: Axis::log(format!("Frame rate at {} MHz (frames/s)", plan.clock_mhz)),
        series,
    }
    .figure())
}
