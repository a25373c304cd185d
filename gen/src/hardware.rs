//! From a fixed-point model and a spec's `hardware` section to a design, and the files that follow from it.

use crate::emit::{self, Example, Files};
use crate::error::{Error, Result};
use crate::figures::{Axis, Figure, Plot, Series, Style};
use crate::loadable::{self, Weights};
use crate::model::{self, Port, Streams};
use crate::plan::{self, LayerPlan, Plan, Ports, Request};
use crate::progress::Progress;
use crate::spec::{HardwareSettings, Network, OutputKind, Spec};
use crate::{fingerprint, video};
use hw::cost::Resources;
use serde::{Deserialize, Serialize};
use sw::data::Dataset;
use sw::fixed::Model;
use sw::infer;

/// A plan, as reports give it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hardware {
    pub multipliers: usize,
    pub macs_per_frame: usize,
    pub cycles_per_frame: usize,
    /// Measured if there has been a simulation, and else the plan's estimate.
    pub latency_cycles: usize,
    pub clock_mhz: f64,
    /// An estimate of the highest clock; none for a chip that is not routed.
    pub fmax_mhz: Option<f64>,
    /// At `clock_mhz`.
    pub frames_per_second: f64,
    pub target: Option<String>,
    /// An estimate.
    pub resources: Resources,
    pub top: String,
    #[serde(flatten)]
    pub streams: Streams,
    /// If they are loadable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<Weights>,
    /// The contents of `weights.bin`, which reports leave out.
    #[serde(skip)]
    pub weight_image: Vec<u8>,
    /// The video source's, in cycles of `clock_mhz`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub video_timing: Option<hw::sim::Timing>,
    /// Seeds the checksum of a board's replies.
    pub signature: u16,
    /// Whether a board counts its own cycles. Those of release 0.2.0 do not.
    #[serde(default)]
    pub counts_cycles: bool,
    /// The spec's `hardware` section, with the command line's changes.
    pub settings: HardwareSettings,
    pub layers: Vec<PlannedLayer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedLayer {
    /// Its instance in the top module.
    pub module: String,
    #[serde(flatten)]
    pub plan: LayerPlan,
}

impl Hardware {
    pub fn gives_class(&self) -> bool {
        self.settings.output == Some(OutputKind::Class)
    }

    /// The clock that the spec asks for, by itself or by a frame rate or a latency.
    pub fn wanted_mhz(&self) -> Option<f64> {
        let by_rate = self.settings.frames_per_second.map(|rate| rate * self.cycles_per_frame as f64 / 1e6);
        let by_latency = self.settings.latency_ns.map(|nanoseconds| 1e3 * self.latency_cycles as f64 / nanoseconds);
        let is_set = self.settings.clock_mhz.is_some() || self.settings.board.is_some() || self.video_timing.is_some();
        is_set.then_some(self.clock_mhz).or(by_rate.into_iter().chain(by_latency).reduce(f64::max))
    }

    /// The integer reference's tensors for one frame, and then the winning class if the design gives that.
    pub(crate) fn expected(&self, traces: &infer::Traces<'_>, frame: usize) -> Vec<Vec<i32>> {
        let mut tensors = traces.get(frame);
        if self.gives_class() {
            let scores = &tensors[tensors.len() - 1];
            tensors.push(vec![infer::predictions(scores, scores.len())[0] as i32]);
        }
        tensors
    }
}

impl From<plan::Error> for Error {
    fn from(error: plan::Error) -> Self {
        use plan::Error::{ClockTooFast, DoesNotFit, TooFewMultipliers, TooLate, TooSlow};
        match error {
            TooFewMultipliers { .. } | DoesNotFit { .. } | TooSlow { .. } | TooLate { .. } | ClockTooFast { .. } => {
                Self::does_not_fit(error)
            }
            _ => Self::input(error),
        }
    }
}

/// Chooses the design, and sums it up.
pub fn plan(name: &str, model: &Model, settings: &HardwareSettings) -> Result<(Plan, Hardware)> {
    let mut streams = Streams::of(model);
    check_streams(&streams, settings)?;
    let (target, board) = (settings.target(), settings.board());
    let bridge = board.and(target).map(|target| hw::board::room(target.family, streams.inputs[0].frame_bytes()));
    let mut request = Request {
        name: name.into(),
        multipliers: settings.multipliers,
        target,
        frames_per_second: settings.frames_per_second,
        latency_ns: settings.latency_ns,
        clock_mhz: settings.clock_mhz(),
        max_utilisation: settings.max_utilisation,
        max_adder_graphs: settings.max_adder_graphs,
        reserved: bridge.unwrap_or_default(),
        layer_multipliers: settings.layers.iter().map(|(name, layer)| (name.clone(), layer.multipliers)).collect(),
        output_class: settings.output == Some(OutputKind::Class),
        ports: Ports { widths: settings.ports.clone(), video: settings.is_video(), backlog: None },
        loadable: None,
    };
    let planned = loadable::prepare(model, settings, &mut request)?;
    let mut plan = match video::raster(model, settings)? {
        Some(raster) => video::plan(&planned, &request, raster)?,
        None => plan::plan(&planned, &request)?,
    };
    let (weights, image) = loadable::sign(&mut plan, settings)?.unzip();
    if request.output_class {
        streams.outputs[0] = Port::class();
    }
    let layers = plan.design.layers.iter().zip(&plan.layers);
    let hardware = Hardware {
        multipliers: plan.multipliers,
        macs_per_frame: model.macs_per_frame() as usize,
        cycles_per_frame: plan.cycles_per_frame,
        latency_cycles: plan.latency_cycles,
        clock_mhz: plan.clock_mhz,
        fmax_mhz: plan.fmax_mhz,
        frames_per_second: plan.frames_per_second(),
        target: target.map(|target| target.name.into()),
        resources: plan.resources,
        top: plan.design.top(),
        streams: streams.on(&plan.design),
        video_timing: plan.timing,
        signature: weights.map_or_else(|| fingerprint::short(&plan.design), |it| it.signature as u16),
        weights,
        weight_image: image.unwrap_or_default(),
        counts_cycles: board.is_some(),
        settings: settings.clone(),
        layers: layers.map(|(layer, plan)| PlannedLayer { module: layer.name.clone(), plan: plan.clone() }).collect(),
    };
    Ok((plan, hardware))
}

/// Fails if the settings ask for what the model's inputs and outputs do not allow.
fn check_streams(Streams { inputs, outputs }: &Streams, settings: &HardwareSettings) -> Result<()> {
    let sides = [(inputs.len(), "inputs"), (outputs.len(), "outputs")];
    let several = sides.into_iter().find(|(count, _)| *count > 1);
    let refusal = |what: &str, (count, side): (usize, &str)| {
        Error::input(format!("{what} one input and one output, and the model has {count} {side}"))
    };
    let gives_class = settings.output == Some(OutputKind::Class);
    match several {
        Some(side) if settings.board.is_some() => Err(refusal("hardware.board: a board's UART bridge carries", side)
            .help("use --target for the board's chip, and wire the streams in a design of your own")),
        Some(side) if gives_class => Err(refusal("hardware.output: `class` needs", side).help("use `scores`")),
        None if gives_class && (outputs[0].elements() < 2 || outputs[0].differing_channels().is_some()) => {
            Err(Error::input("hardware.output: `class` needs two scores or more, all in one unit")
                .help("use `scores`; a single probability names class 1 when it is above a half"))
        }
        _ => Ok(()),
    }
}

/// The plan for a spec, with no data and no training. Its resources move a little once the weights are real.
pub fn estimate(spec: &Spec) -> Result<Hardware> {
    // Only trained weights can be held to an earlier design.
    let settings = HardwareSettings { host: None, ..spec.hardware.clone() };
    plan(&spec.name, &model::stand_in(spec)?, &settings).map(|(_, hardware)| hardware)
}

/// Fails where `plan` would, and before any time is spent on training.
pub(crate) fn check_before_training(spec: &Spec, progress: &dyn Progress) -> Result<()> {
    if matches!(spec.network, Network::Layers(_)) {
        progress.start("Checking that the hardware can be built", 0);
        match &spec.hardware.host {
            Some(host) => host.check_ports(&model::stand_in(spec)?)?,
            None => drop(estimate(spec)?),
        }
    }
    Ok(())
}

/// The Verilog, the rust_hdl crate, the integration files and a figure, by their paths in a build folder. Their test
/// benches replay the first frames of `test`.
pub fn files(plan: &Plan, hardware: &Hardware, model: &Model, test: &Dataset) -> Result<Files> {
    let engine = infer::Fixed::new(model);
    let traces = infer::Traces::new(&engine, test);
    let example = |frame| {
        let input = model.encode(&test.frame(frame));
        let mut tensors = hardware.expected(&traces, frame);
        let class = hardware.gives_class().then(|| tensors.pop()).flatten();
        Example { output: class.unwrap_or_else(|| model.graph.output_of(&tensors)), input }
    };
    let examples: Vec<_> = (0..test.frames().min(emit::example_frames(model))).map(example).collect();
    let mut files = emit::files(plan, &plan.design.elaborate(), model, &test.classes, &examples);
    files.extend(scaling(model, plan)?.files("figures/scaling"));
    Ok(files)
}

/// Frame rate against multipliers, from an eighth of the plan's to eight times as many.
fn scaling(model: &Model, plan: &Plan) -> Result<Figure> {
    // Each budget takes a search, which lasts seconds for a million weights.
    let is_large = model.graph.nodes.iter().map(|node| node.op.weights().len()).sum::<usize>() > 1 << 20;
    let eighths: &[usize] = if is_large { &[2, 32] } else { &[1, 2, 4, 8, 16, 32, 64] };
    let budgets = Vec::from_iter(eighths.iter().map(|eighths| (plan.multipliers * eighths).div_ceil(8)));
    let point =
        |(multipliers, cycles): (usize, usize)| (multipliers.max(1) as f64, plan.clock_mhz * 1e6 / cycles as f64);
    let others = plan::scaling(model, &budgets)?.into_iter().map(point);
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
