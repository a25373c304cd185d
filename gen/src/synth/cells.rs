//! From the tools' own cell names to the planner's four resources.

use hw::cost::Resources;
use hw::target::Family;
use std::collections::BTreeMap;

pub type Cells = BTreeMap<String, usize>;

/// Sums the cells whose names start with each prefix, times what one of them takes.
fn total(cells: &Cells, kinds: &[(&str, usize)]) -> usize {
    let size = |name: &str| kinds.iter().find(|(prefix, _)| name.starts_with(prefix)).map_or(0, |(_, size)| *size);
    cells.iter().map(|(name, count)| count * size(name)).sum()
}

/// After Yosys, and before any packing.
pub fn synthesised(cells: &Cells, family: Family) -> Resources {
    let names = &family.data().tools.cell_names;
    Resources {
        logic_cells: total(cells, names.logic_cells),
        flip_flops: total(cells, names.flip_flops),
        dsp_blocks: total(cells, names.dsp_blocks),
        block_rams: total(cells, names.block_rams),
    }
}
