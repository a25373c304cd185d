//! What nextpnr reports of a routed design.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Deserialize)]
pub struct Routing {
    fmax: BTreeMap<String, Clock>,
    utilization: BTreeMap<String, Sites>,
    critical_paths: Vec<Path>,
}

#[derive(Deserialize)]
struct Clock {
    achieved: f64,
}

#[derive(Deserialize)]
struct Sites {
    used: usize,
}

#[derive(Deserialize)]
struct Path {
    from: String,
    to: String,
    path: Vec<Segment>,
}

#[derive(Deserialize)]
struct Segment {
    net: Option<String>,
    to: Pin,
}

#[derive(Deserialize)]
struct Pin {
    cell: String,
}

/// The longest path between two registers. Its ends are signals, each under the instances that it is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CriticalPath {
    /// The top level's instance in which it ends.
    pub layer: String,
    pub from: String,
    pub to: String,
}

/// Yosys names a cell or a net after a signal near it, followed by the kinds of the cells on the way there.
fn signal(name: &str) -> &str {
    let last = name.rfind('.').map_or(0, |dot| dot + 1);
    let is_cell_kind = |at: &usize| name.as_bytes()[at + 1..].first().is_some_and(u8::is_ascii_uppercase);
    let kind = name[last..].match_indices('_').map(|(at, _)| last + at).find(is_cell_kind);
    name[..kind.unwrap_or(name.len())].split('$').find(|part| !part.is_empty()).unwrap_or(name)
}

impl Routing {
    pub fn mhz(&self) -> Option<f64> {
        self.fmax.values().map(|clock| clock.achieved).reduce(f64::min)
    }

    pub fn used(&self, kind: &str) -> Option<usize> {
        self.utilization.get(kind).map(|sites| sites.used)
    }

    /// `within` stands before the names of the design's own signals.
    pub fn critical_path(&self, within: &str) -> Option<CriticalPath> {
        let path = &self.critical_paths.iter().find(|path| path.from == path.to && path.from.contains("edge"))?.path;
        let own = |name: &str| signal(name).trim_start_matches(within).to_owned();
        let (from, to) = (own(path.iter().find_map(|segment| segment.net.as_deref())?), own(&path.last()?.to.cell));
        Some(CriticalPath { layer: to.split('.').next()?.into(), from, to })
    }
}

#[cfg(test)]
mod tests {
    use super::signal;

    #[test]
    fn a_cell_is_named_by_its_signal() {
        assert_eq!(signal("Conv_A.conv_0.window.need_TRELLIS_FF_Q_3"), "Conv_A.conv_0.window.need");
        assert_eq!(signal("dense.fifo.level[3]"), "dense.fifo.level[3]");
        assert_eq!(signal("pool.best1_CCU2C_S0$CCU2_COMB0"), "pool.best1");
        assert_eq!(signal("aclk$TRELLIS_IO_IN"), "aclk");
    }
}
