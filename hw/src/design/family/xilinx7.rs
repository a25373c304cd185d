//! AMD 7 series: Artix-7 and Zynq-7000. Block RAMs count in halves of 18 kbit.

use super::{CellNames, CellsEach, Delays, Fabric, FamilyData, Tools};
use crate::circuit::BlockShape;

pub static DATA: FamilyData = FamilyData {
    fabric: Fabric {
        lut_inputs: 6,
        has_lut_ram: true,
        narrow_factor_bits: 18,
        wide_factor_bits: 25,
        has_unsigned_dsp: false,
        widest_ram: BlockShape { words: 512, bits: 36 },
        narrowest_ram_bits: 1,
    },
    rom_cells: |depth, width| width * depth.div_ceil(64),
    ram_cells: |depth, width| match depth.div_ceil(64) {
        _ if depth <= 32 => 4 * width.div_ceil(6),
        banks => banks * (4 * width.div_ceil(3) + 1) + width * (banks + 2) / 4,
    },
    single_port_rams: 0,
    cells_each: CellsEach {
        bus_lut: 0.52,
        control_lut: 0.7,
        adder_bit: 0.66,
        adder: 0.8,
        rom_cell: 1.05,
        ram_cell: 0.55,
        lone_flip_flop: 0.06,
    },
    // A guess, at three quarters of the ECP5's: no design has been routed for these chips.
    delays: Delays {
        register: 1.1,
        lut: 0.7,
        adder: 1.1,
        adder_bit: 0.03,
        fanout: 0.1,
        long_wire: 0.9,
        unregistered_ram: 1.6,
        crowding: 0.15,
    },

    flip_flop_price: 0.25,
    most_spilled_bytes: 1536,
    routable: [0.75, 0.75],
    usual_clock_mhz: 100.0,
    tools: Tools {
        synth: "synth_xilinx -flatten -noiopad",
        cell_names: CellNames {
            logic_cells: &[
                ("LUT", 1),
                ("INV", 1),
                ("SRL", 1),
                ("RAM32M", 4),
                ("RAM64M", 4),
                ("RAM32X1D", 2),
                ("RAM64X1D", 2),
                ("RAM128X1D", 4),
                ("RAM32X1S", 1),
                ("RAM64X1S", 1),
                ("RAM128X1S", 2),
                ("RAM256X1S", 4),
            ],
            flip_flops: &[("FD", 1)],
            dsp_blocks: &[("DSP48E1", 1)],
            block_rams: &[("RAMB18E1", 1), ("RAMB36E1", 2)],
        },
        primitives: None,
        router: None,
    },
};
