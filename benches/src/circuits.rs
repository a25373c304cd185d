//! The circuits that elaboration and simulation are timed on.

use crate::workloads::{network, quantised, random_frames};
use anyhow::Result;
use sw::fixed::Model;
use systole::plan::{Plan, Request, plan};

/// Each network with its multipliers.
pub const CIRCUITS: [(&str, usize); 3] = [("small", 28), ("small", 156), ("full", 156)];

const FRAMES: usize = 2000;

/// A network with random weights, as the design `net`, and a test set of random codes.
pub struct Circuit {
    pub model: Model,
    pub plan: Plan,
    pub frames: Vec<Vec<i32>>,
}

impl Circuit {
    pub fn new(name: &str, multipliers: usize) -> Result<Self> {
        let network = network(name, &[])?;
        let data = random_frames(&network, FRAMES);
        let model = quantised(&network, &data)?;
        let plan = plan(&model, &Request { name: "net".into(), multipliers: Some(multipliers), ..Request::default() })?;
        let codes = |frame| model.encode(&data.frame(frame));
        Ok(Self { frames: (0..FRAMES).map(codes).collect(), model, plan })
    }
}
