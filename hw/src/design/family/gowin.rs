//! Gowin GW1N and GW2A, which differ in their speed.
//!
//! nextpnr times neither a DSP block nor the wires to it. Gowin's DS226 gives a GW2A's 2.4 ns from its input registers
//! to its output, and no highest clock. The ceilings here are Systole's own: that time and about 4 ns for a wire across
//! the chip, and twice both for the slower GW1N.

use super::{CellNames, CellsEach, Delays, Fabric, FamilyData, Router, Tools, ecp5};
use crate::circuit::{BlockShape, Library};

pub static GW1N: FamilyData = data(
    "synth_gowin -family gw1n -nowidelut",
    Delays {
        register: 1.8,
        lut: 1.0,
        adder: 1.6,
        adder_bit: 0.05,
        fanout: 0.18,
        long_wire: 1.0,
        unregistered_ram: 2.6,
        crowding: 0.2,
    },
    &["-d", "GW1N-9C", "-o"],
    [50.0, 75.0],
);

pub static GW2A: FamilyData = data(
    "synth_gowin -family gw2a -nowidelut",
    Delays {
        register: 1.5,
        lut: 0.8,
        adder: 1.3,
        adder_bit: 0.035,
        fanout: 0.15,
        long_wire: 0.8,
        unregistered_ram: 2.0,
        crowding: 0.2,
    },
    &["-d", "GW2A-18C", "-o"],
    [100.0, 150.0],
);

const fn data(
    synth: &'static str,
    delays: Delays,
    packer_arguments: &'static [&'static str],
    [usual_clock_mhz, dsp_mhz]: [f64; 2],
) -> FamilyData {
    FamilyData {
        fabric: Fabric { widest_ram: BlockShape { words: 512, bits: 36 }, narrowest_ram_bits: 9, ..ecp5::FABRIC },
        rom_cells: |depth, width| width * (depth.div_ceil(16) * 7 - 3) / 4,
        ram_cells: ecp5::ram_cells,
        single_port_rams: 0,
        cells_each: CellsEach {
            bus_lut: 0.9,
            control_lut: 1.0,
            adder_bit: 1.1,
            adder: 0.5,
            rom_cell: 0.85,
            ram_cell: 0.8,
            lone_flip_flop: 0.0,
        },
        delays,

        flip_flop_price: 0.7,
        most_spilled_bytes: 1024,
        routable: [0.5, 0.6],
        usual_clock_mhz,
        tools: Tools {
            synth,
            cell_names: CellNames {
                logic_cells: &[("LUT", 1), ("ALU", 1), ("RAM16SDP", 6)],
                flip_flops: &[("DFF", 1)],
                dsp_blocks: &[("MULT", 1)],
                block_rams: &[("SDP", 1), ("SP", 1), ("DP", 1), ("pROM", 1)],
            },
            primitives: Some(Library::Gowin),
            router: Some(Router {
                nextpnr: &["nextpnr-himbaechel", "nextpnr-himbaechel-gowin"],
                placers: &["heap"],
                pins: 60,
                constraints: ["cst", "--vopt=cst="],
                routed_option: "--write",
                packed_cell: None,
                packer: ("gowin_pack", packer_arguments),
                bitstream_extension: "fs",
                dsp_mhz,
                block_ram_mhz: f64::INFINITY,
            }),
        },
    }
}
