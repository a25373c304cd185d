//! The chips that a design can be planned for.
//!
//! The figures are those of the family data sheets: Lattice FPGA-DS-02012 (ECP5) and FPGA-DS-02008 (iCE40 UltraPlus),
//! and AMD DS180 (Artix-7) and DS190 (Zynq-7000). Gowin's are those that nextpnr counts.

use crate::cost::Resources;
pub use crate::design::Family;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub name: &'static str,
    pub family: Family,
    pub capacity: Resources,
    /// The arguments that name the device to its family's nextpnr, if it has one.
    pub nextpnr: &'static [&'static str],
    /// Where nextpnr picks no pins itself: the constraint for `aclk`, which is then the only port that gets one.
    pub clock_pin: Option<&'static str>,
}

const fn capacity(logic_cells: usize, flip_flops: usize, dsp_blocks: usize, block_rams: usize) -> Resources {
    Resources { logic_cells, flip_flops, dsp_blocks, block_rams }
}

pub static TARGETS: [Target; 8] = [
    Target {
        name: "ecp5-25k",
        family: Family::Ecp5,
        capacity: capacity(24_288, 24_288, 28, 56),
        nextpnr: &["--25k", "--package", "CABGA381", "--speed", "6"],
        clock_pin: None,
    },
    Target {
        name: "ecp5-45k",
        family: Family::Ecp5,
        capacity: capacity(43_848, 43_848, 72, 108),
        nextpnr: &["--45k", "--package", "CABGA381", "--speed", "6"],
        clock_pin: None,
    },
    Target {
        name: "ecp5-85k",
        family: Family::Ecp5,
        capacity: capacity(83_640, 83_640, 156, 208),
        nextpnr: &["--85k", "--package", "CABGA381", "--speed", "6"],
        clock_pin: None,
    },
    Target {
        name: "gw1n-9c",
        family: Family::Gw1n,
        capacity: capacity(8_640, 6_480, 20, 26),
        nextpnr: &["--device", "GW1NR-LV9QN88PC6/I5", "--vopt", "family=GW1N-9C"],
        clock_pin: Some("IO_LOC \"aclk\" 52;\n"),
    },
    Target {
        name: "gw2a-18c",
        family: Family::Gw2a,
        capacity: capacity(20_736, 15_552, 48, 46),
        nextpnr: &["--device", "GW2AR-LV18QN88C8/I7", "--vopt", "family=GW2A-18C"],
        clock_pin: Some("IO_LOC \"aclk\" 4;\n"),
    },
    Target {
        name: "ice40-up5k",
        family: Family::Ice40,
        capacity: capacity(5_280, 5_280, 8, 30),
        nextpnr: &["--up5k", "--package", "sg48"],
        clock_pin: None,
    },
    Target {
        name: "xc7a35t",
        family: Family::Xilinx7,
        capacity: capacity(20_800, 41_600, 90, 100),
        nextpnr: &[],
        clock_pin: None,
    },
    Target {
        name: "xc7z020",
        family: Family::Xilinx7,
        capacity: capacity(53_200, 106_400, 220, 280),
        nextpnr: &[],
        clock_pin: None,
    },
];

impl Target {
    pub fn named(name: &str) -> Option<Self> {
        TARGETS.iter().find(|target| target.name.eq_ignore_ascii_case(name)).copied()
    }
}
