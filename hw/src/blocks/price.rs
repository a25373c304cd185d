//! A common measure for logic, memories and multipliers, by which the planner compares candidates.
//!
//! These are rough figures in logic cells. Whether a design fits is judged on its netlist, by `hw::cost`.

use crate::circuit::{Range, single_port_rams};
use crate::design::Placement;

#[derive(Clone, Copy, Debug)]
pub struct Prices {
    /// Holds the price of a block RAM.
    pub placement: Placement,
    /// The price of a DSP block.
    pub multiplier: f64,
    /// Whether a multiplier in logic pays that price too, as it does under a budget.
    pub counts_logic: bool,
    /// The DSP blocks that earlier layers have left.
    pub dsp_blocks: usize,
}

/// The multipliers of a block.
#[derive(Clone, Copy, Debug, Default)]
pub struct MultiplierUse {
    pub count: usize,
    /// DSP blocks are handed out in batches of this many, such as a row of an array.
    pub batch: usize,
    /// The cells for one in logic; none where only a DSP block will do.
    pub logic_cells: Option<f64>,
    pub may_use_dsp: bool,
}

impl MultiplierUse {
    /// The price of those in logic, when so many are DSP blocks.
    pub fn cells(self, in_dsp: usize) -> f64 {
        (self.count - in_dsp) as f64 * self.logic_cells.unwrap_or(IMPOSSIBLE)
    }

    /// How many of them so many DSP blocks can take.
    pub fn within(self, dsp_blocks: usize) -> usize {
        self.count.min(dsp_blocks / self.batch * self.batch)
    }
}

/// Whether products with these weights are worth a DSP block. Those of one or two bits take a LUT for each bit.
pub fn wants_dsp(weights: Range) -> bool {
    weights.high - weights.low >= 4
}

const SINGLE_PORT_BLOCKS: usize = 4;
/// What it takes to pick a table's words off the bus that loads it.
const TABLE_CELLS: f64 = 4.0;

/// Dearer than anything that can be built.
const IMPOSSIBLE: f64 = 1e15;

impl Prices {
    pub fn memory(self, depth: usize, width: usize, rom: bool) -> f64 {
        let family = self.placement.costed_family();
        if rom && depth == 1 {
            0.0
        } else if self.placement.in_block(depth, width, rom) {
            (family.block_rams(depth, width, rom) * self.placement.cells_per_block) as f64
        } else {
            family.memory_cells(depth, width, rom) as f64
        }
    }

    /// For loaded weights. A chip's few single-port RAMs each count as several block RAMs.
    pub fn table(self, depth: usize, width: usize) -> f64 {
        let own = if depth == 1 { self.flip_flops(width) } else { self.memory(depth, width, false) };
        let large = (SINGLE_PORT_BLOCKS * single_port_rams(depth, width) * self.placement.cells_per_block) as f64;
        TABLE_CELLS + if self.placement.costed_family().single_port_rams() > 0 { own.min(large) } else { own }
    }

    pub fn flip_flops(self, count: usize) -> f64 {
        let prices = self.placement.families().iter().map(|family| family.data().flip_flop_price);
        count as f64 * prices.fold(f64::MAX, f64::min)
    }

    /// Whether both factors fit a DSP block.
    pub fn fits_dsp(self, factors: [Range; 2]) -> bool {
        self.placement.families().iter().all(|family| family.fits_dsp(factors))
    }

    /// Multipliers of `left` by `digits` base-4 digits. Yosys keeps narrow products out of DSP blocks.
    pub fn multiplier_use(self, count: usize, factors: [Range; 2], digits: u32, dsp_wanted: bool) -> MultiplierUse {
        let [left, right] = factors.map(|factor| factor.bits() as usize);
        let digits = digits as usize;
        let cells = (digits * (left + 2) + (digits - 1) * (left + 2)) as f64 + self.flip_flops(digits * left);
        let may_use_dsp = dsp_wanted && self.fits_dsp(factors) && left.min(right) > 2 && left + right > 10;
        MultiplierUse {
            count: count * left.div_ceil(18) * right.div_ceil(18),
            batch: 1,
            logic_cells: Some(cells),
            may_use_dsp,
        }
    }

    /// How many of these multipliers are best made DSP blocks.
    pub fn in_dsp(self, multipliers: MultiplierUse) -> usize {
        let worth_it = self.counts_logic || multipliers.logic_cells.is_none_or(|cells| cells > self.multiplier);
        if multipliers.may_use_dsp && worth_it { multipliers.within(self.dsp_blocks) } else { 0 }
    }

    /// The price of these multipliers, shared as well as may be between DSP blocks and logic.
    pub fn multipliers(self, multipliers: MultiplierUse) -> f64 {
        let in_dsp = self.in_dsp(multipliers);
        let charged = if self.counts_logic { multipliers.count } else { in_dsp };
        charged as f64 * self.multiplier + multipliers.cells(in_dsp)
    }
}
