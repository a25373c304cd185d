//! Chooses the hardware for a fixed-point model: the fastest within a multiplier budget or a chip, or the smallest
//! that reaches a frame rate.
//!
//! All layers run at once, so a design is as fast as its slowest. The planner therefore searches over the frame
//! period, and for each period gives every layer the cheapest blocks that keep it.

mod chain;
mod chip;
mod draft;
mod latency;
mod layer;
mod lower;
mod ports;
mod remedy;
mod room;
mod search;
mod wiring;

pub use ports::{Ports, is_image};
pub use room::{Loadable, Room, rooms};

use draft::{Built, Drafter};
use hw::blocks::Prices;
use hw::circuit::Module;
use hw::cost::{Resources, estimate};
use hw::design::{Design, Placement};
use hw::target::Target;
use rayon::prelude::*;
use search::Search;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use sw::fixed::Model;

/// The budget when a request has no target, budget or frame rate. A model that needs more gets twice what it needs.
pub const DEFAULT_MULTIPLIERS: usize = 64;

/// Unless a speed is asked for, a chip gives no more of its logic to convolutions' adder graphs. Their many short nets
/// crowd its wires: with half of an ECP5 in them, nextpnr's router made no headway in five minutes.
const USUAL_ADDER_GRAPHS: f64 = 0.2;

/// With no target: what a multiplier and a block RAM are worth in logic cells, about as chips provide them.
const USUAL_PRICES: Prices = Prices {
    placement: Placement { family: None, cells_per_block: 100 },
    multiplier: 250.0,
    counts_logic: true,
    dsp_blocks: usize::MAX,
};

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub name: String,
    /// Caps all multipliers, in DSP blocks and in logic.
    pub multipliers: Option<usize>,
    pub target: Option<Target>,
    /// Asks for the smallest design that reaches this rate, in place of the fastest.
    pub frames_per_second: Option<f64>,
    /// Asks for the smallest design whose last output follows a frame's first input within this time.
    pub latency_ns: Option<f64>,
    /// The pipelines are as deep as it needs. With a target and no rate, the default is the highest that is estimated.
    pub clock_mhz: Option<f64>,
    /// The share of each of the target's resources that the design may take.
    pub max_utilisation: Option<f64>,
    /// The share of the target's logic cells that convolutions may take as adder graphs.
    pub max_adder_graphs: Option<f64>,
    /// What else the target has to hold.
    pub reserved: Resources,
    /// By node name: that layer runs as fast as so many multipliers allow.
    pub layer_multipliers: BTreeMap<String, usize>,
    /// Sends the winning class in place of the scores, on each output.
    pub output_class: bool,
    pub ports: Ports,
    /// With none, the weights are fixed, and a layer may be made of them.
    pub loadable: Option<Loadable>,
}

impl Request {
    fn has_speed(&self) -> bool {
        self.frames_per_second.is_some() || self.latency_ns.is_some()
    }

    /// The price that convolutions may have as adder graphs, with a flip-flop and a quarter for each logic cell.
    fn room_for_wiring(&self) -> f64 {
        let share = self.max_adder_graphs.unwrap_or(if self.has_speed() { f64::INFINITY } else { USUAL_ADDER_GRAPHS });
        let price = |it: Target| it.capacity.logic_cells as f64 * (1.0 + 1.25 * it.family.data().flip_flop_price);
        self.target.map_or(f64::INFINITY, |target| share * price(target))
    }

    /// Adder graphs have no multipliers, so a budget of those alone would not bound them.
    fn allows_wiring(&self) -> bool {
        self.loadable.is_none() && (self.target.is_some() || (self.multipliers.is_none() && self.has_speed()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub design: Design,
    pub cycles_per_frame: usize,
    /// An estimate; simulation measures it.
    pub latency_cycles: usize,
    pub multipliers: usize,
    /// An estimate, for the target's family or else for ECP5.
    pub resources: Resources,
    pub clock_mhz: f64,
    /// An estimate of the highest clock, for the same family. There is none for chips that are not routed.
    pub fmax_mhz: Option<f64>,
    pub layers: Vec<LayerPlan>,
    /// That of the video source, if the design is planned for one.
    #[serde(default)]
    pub timing: Option<hw::sim::Timing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerPlan {
    pub name: String,
    pub description: String,
    /// What a frame takes if nothing holds the layer up.
    pub cycles: usize,
    pub macs: usize,
    pub multipliers: usize,
    pub resources: Resources,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(
        "{budget} multipliers are too few: each of the {needed} layers with weights needs its own; give at least {needed}"
    )]
    TooFewMultipliers { budget: usize, needed: usize },
    #[error(
        "the smallest design needs {needed} {resource}, and {target} has room for {available}; {layer} takes most, \
         {share}. {remedy}"
    )]
    DoesNotFit {
        target: &'static str,
        resource: &'static str,
        needed: usize,
        available: usize,
        layer: String,
        share: usize,
        remedy: String,
    },
    #[error(
        "{wanted} frames/s is out of reach at {clock_mhz} MHz: the fastest design {limit} gives {reached:.0}, \
         held back by {layer}. {remedy}"
    )]
    TooSlow { wanted: f64, clock_mhz: f64, reached: f64, limit: String, layer: String, remedy: String },
    #[error(
        "{wanted} MHz is out of reach on {target}: with its deepest pipelines the design runs at about {reached:.0} MHz, \
         held back by {limit}. Lower clock_mhz to that, or leave it out"
    )]
    ClockTooFast { wanted: f64, target: &'static str, reached: f64, limit: String },
    #[error(
        "a latency of {wanted} ns is out of reach: the quickest design takes about {reached} ns, in {cycles} cycles at \
         {clock_mhz} MHz. Ask for that, or give the network fewer layers, weights or bits"
    )]
    TooLate { wanted: f64, reached: f64, cycles: usize, clock_mhz: f64 },
    #[error("{layer}: rescaling its sums takes {bits} bits, and hardware has {limit}; give it or its input fewer bits")]
    TooWide { layer: String, bits: u32, limit: u32 },
    #[error("{layer}: a layer of this kind ({kind}) has its numbers in its circuit; use `hardware.weights: fixed`")]
    NotLoadable { layer: String, kind: &'static str },
    #[error("hardware.ports.{port}: {rule}")]
    Port { port: String, rule: String },
    #[error("there is no layer `{0}` to give multipliers to")]
    NoSuchLayer(String),
    #[error("{0}: a layer with weights needs at least one multiplier")]
    LayerNeedsMultiplier(String),
}

pub fn plan(model: &Model, request: &Request) -> Result<Plan, Error> {
    let plan = Search::new(model, request)?.plan().map_err(|mut error| {
        if let Error::DoesNotFit { needed, available, remedy, .. } = &mut error {
            *remedy = remedy::for_size(model, request, *needed, *available);
        }
        error
    })?;
    let Some(wanted) = request.frames_per_second.filter(|&wanted| !plan.reaches(wanted)) else { return Ok(plan) };
    // A rate is planned at the family's usual clock, unless it needs a higher one.
    if let Some(mhz) = (request.clock_mhz.is_none() && request.latency_ns.is_none())
        .then(|| remedy::clock_for(model, request, wanted))
        .flatten()
    {
        return self::plan(model, &Request { clock_mhz: Some(mhz), ..request.clone() });
    }
    let limit = match (request.target, request.multipliers) {
        (Some(target), _) => format!("that fits {}", target.name),
        (None, Some(multipliers)) => format!("on {multipliers} multipliers"),
        (None, None) => "of any size".into(),
    };
    let layer = plan
        .layers
        .iter()
        .max_by_key(|layer| (layer.multipliers, layer.cycles))
        .map_or(String::new(), |it| it.name.clone());
    let remedy = remedy::for_rate(model, request, &plan, wanted);
    Err(Error::TooSlow { wanted, clock_mhz: plan.clock_mhz, reached: plan.frames_per_second(), limit, layer, remedy })
}

/// The multipliers and the cycles a frame of the fastest design within each budget that is large enough.
pub fn scaling(model: &Model, budgets: &[usize]) -> Result<Vec<(usize, usize)>, Error> {
    let request = Request::default();
    let drafter = Drafter::new(model, &request, USUAL_PRICES)?;
    let mut points: Vec<_> =
        budgets.par_iter().filter_map(|&budget| drafter.fastest_within(budget, USUAL_PRICES).ok()).collect();
    points.dedup();
    Ok(points)
}

fn layer_resources(design: &Design, top: &Module) -> Vec<Resources> {
    let layers = top.instances.iter().filter(|instance| design.layers.iter().any(|layer| layer.name == instance.name));
    layers.map(|instance| estimate(&instance.module, design.placement.costed_family())).collect()
}

impl Plan {
    fn new(
        model: &Model,
        Built { draft, design, module, resources, .. }: Built,
        clock_mhz: f64,
        fmax_mhz: Option<f64>,
    ) -> Self {
        let layer = |(index, resources): (usize, Resources)| {
            let (node, layer) = (&model.graph.nodes[index], &design.layers[index]);
            LayerPlan {
                name: node.name.clone(),
                description: layer.doc.clone(),
                cycles: layer.cycles_per_frame(),
                macs: node.op.weights().len() * node.shape.pixels(),
                multipliers: draft.layers[index].multiplier_count(),
                resources,
            }
        };
        Self {
            cycles_per_frame: design.cycles_per_frame(),
            latency_cycles: design.latency_cycles(),
            multipliers: draft.multipliers(),
            resources,
            clock_mhz,
            fmax_mhz,
            layers: layer_resources(&design, &module).into_iter().enumerate().map(layer).collect(),
            design,
            timing: None,
        }
    }

    fn reaches(&self, frames_per_second: f64) -> bool {
        self.cycles_per_frame <= (self.clock_mhz * 1e6 / frames_per_second) as usize
    }

    /// At [`Self::clock_mhz`].
    pub fn frames_per_second(&self) -> f64 {
        self.clock_mhz * 1e6 / self.cycles_per_frame as f64
    }
}
