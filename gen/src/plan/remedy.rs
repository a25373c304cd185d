//! What would meet a request that is refused. Each remedy has been tried by planning it.

use super::search::Search;
use super::{Plan, Request};
use hw::target::{TARGETS, Target};
use sw::fixed::Model;

/// The other chips that could hold the weights: those of the same family first, and the smallest first.
fn other_targets(model: &Model, own: Target) -> Vec<Target> {
    let layer_bits = |weights: &[i16]| {
        weights.len() * weights.iter().map(|it| it.unsigned_abs()).max().map_or(0, |it| it.max(1).ilog2() as usize + 1)
    };
    let weight_bits: usize = model.graph.nodes.iter().map(|node| layer_bits(node.op.weights())).sum();
    let could_hold = |target: &Target| {
        let (fabric, capacity) = (target.family.fabric(), target.capacity);
        weight_bits
            <= capacity.block_rams * fabric.widest_ram.words * fabric.widest_ram.bits
                + (capacity.logic_cells << fabric.lut_inputs)
    };
    let mut targets: Vec<_> = TARGETS.into_iter().filter(|target| *target != own && could_hold(target)).collect();
    targets.retain(|target| target.family != own.family || target.capacity.logic_cells > own.capacity.logic_cells);
    targets.sort_by_key(|target| (target.family != own.family, target.capacity.logic_cells));
    targets
}

/// For a design that `needed` more of a resource than was `available`.
pub fn for_size(model: &Model, request: &Request, needed: usize, available: usize) -> String {
    let fits = |request: &Request| Search::new(model, request).is_ok_and(|search| search.fits());
    if request.max_utilisation.is_some() && fits(&Request { max_utilisation: None, ..request.clone() }) {
        return "It fits without max_utilisation".into();
    }
    let cut =
        format!("take {}% of them away, with fewer filters or bits", (100 * (needed - available)).div_ceil(needed));
    let mut others = request.target.into_iter().flat_map(|own| other_targets(model, own));
    match others.find(|&target| fits(&Request { target: Some(target), ..request.clone() })) {
        Some(target) => format!("It fits {}; or {cut}", target.name),
        None => format!("It fits no chip that Systole knows, so {cut}"),
    }
}

/// The least clock at which the fastest design for the request's chip gives `rate`, if that design reaches it.
pub fn clock_for(model: &Model, request: &Request, rate: f64) -> Option<f64> {
    let max_adder_graphs = request.max_adder_graphs.or(Some(1.0));
    let fastest =
        Request { frames_per_second: None, latency_ns: None, clock_mhz: None, max_adder_graphs, ..request.clone() };
    let plan = request.target.and_then(|_| Search::new(model, &fastest).ok()?.plan().ok())?;
    Some((rate * plan.cycles_per_frame as f64 / 1e6).ceil()).filter(|&mhz| Some(mhz) <= plan.fmax_mhz)
}

/// For a `slow` plan that does not reach `rate`.
pub fn for_rate(model: &Model, request: &Request, slow: &Plan, rate: f64) -> String {
    let reaching = |request: Request| Search::new(model, &request).ok()?.plan().ok().filter(|it| it.reaches(rate));
    if let Some(mhz) = request.clock_mhz.and_then(|_| clock_for(model, request, rate)) {
        return format!("A clock of {mhz} MHz reaches it");
    }
    if request.multipliers.is_some() {
        if let Some(plan) = reaching(Request { multipliers: Some(usize::MAX - 1), ..request.clone() }) {
            return format!("With no cap, {} multipliers reach it", plan.multipliers);
        }
        if reaching(Request { multipliers: None, ..request.clone() }).is_some() {
            return "With no cap on multipliers, adder graphs reach it".into();
        }
    }
    let mut others = request.target.into_iter().flat_map(|own| other_targets(model, own));
    let clock_mhz = Some(slow.clock_mhz);
    match others.find(|&target| reaching(Request { target: Some(target), clock_mhz, ..request.clone() }).is_some()) {
        Some(target) => format!("At that clock, {} reaches it", target.name),
        None => format!(
            "It would take a clock of {:.0} MHz, or a network with {:.0}% less work",
            (rate * slow.cycles_per_frame as f64 / 1e6).ceil(),
            (100.0 * (1.0 - slow.frames_per_second() / rate)).ceil()
        ),
    }
}
