//! The boards, their pins, and the few lines of Verilog that join those to a board top.
//!
//! The pins are those of the makers' own files: `doc/constraints/ulx3s_v20.lpf` in emard/ulx3s,
//! `icebreaker/icebreaker.pcf` in icebreaker-fpga/icebreaker-verilog-examples, and `uart/src/top.cst` in
//! sipeed/TangNano-20K-example.

use super::BAUD;
use super::pll::{Clock, Pll};

#[derive(Debug, PartialEq)]
pub struct Board {
    pub name: &'static str,
    /// The chips that it is sold with, the default first.
    pub targets: &'static [&'static str],
    pub oscillator_mhz: u32,
    /// For the program that packs its bitstream.
    pub packer_options: &'static [&'static str],
    /// What openFPGALoader calls it.
    pub loader_name: &'static str,
    /// Whether the button is high while it is pressed.
    button_is_high: bool,
    /// The sites of [`Self::ports`].
    sites: [&'static str; 4],
    /// Pins that are only pulled up.
    idle_sites: &'static [&'static str],
    constraints: Constraints,
    pll: Pll,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Constraints {
    Cst,
    Lpf,
    Pcf,
}

const ULX3S: Board = Board {
    name: "ulx3s",
    targets: &["ecp5-85k", "ecp5-45k", "ecp5-25k"],
    oscillator_mhz: 25,
    packer_options: &[],
    loader_name: "ulx3s",
    button_is_high: false,
    sites: ["G2", "D6", "M1", "L4"],
    // `wifi_gpio0` up to version 3.0 of the board, and from 3.1.6. If it is low, the ESP32 may load a bitstream of its own.
    idle_sites: &["L2", "F1"],
    constraints: Constraints::Lpf,
    pll: Pll::Ecp5,
};

pub const BOARDS: [Board; 4] = [
    ULX3S,
    // The 12F is the 25F's die under another ID code.
    Board { name: "ulx3s-12f", targets: &["ecp5-25k"], packer_options: &["--idcode", "0x21111043"], ..ULX3S },
    Board {
        name: "icebreaker",
        targets: &["ice40-up5k"],
        oscillator_mhz: 12,
        packer_options: &[],
        loader_name: "ice40_generic",
        button_is_high: false,
        sites: ["35", "10", "6", "9"],
        idle_sites: &[],
        constraints: Constraints::Pcf,
        pll: Pll::Ice40,
    },
    Board {
        name: "tangnano20k",
        targets: &["gw2a-18c"],
        oscillator_mhz: 27,
        packer_options: &[],
        loader_name: "tangnano20k",
        button_is_high: true,
        sites: ["4", "88", "70", "69"],
        idle_sites: &[],
        constraints: Constraints::Cst,
        pll: Pll::Gowin,
    },
];

/// Reset lasts `2^RESET_BITS` cycles, which also outlasts the iCE40's wait for its block RAM after configuration.
const RESET_BITS: u32 = 12;

impl Board {
    pub fn named(name: &str) -> Option<&'static Self> {
        BOARDS.iter().find(|board| board.name == name)
    }

    /// The nearest clock that the board can make.
    pub fn clock(&self, wanted_mhz: f64) -> Clock {
        self.pll.nearest(self.oscillator_mhz.into(), wanted_mhz)
    }

    fn idle_ports(&self) -> Vec<String> {
        self.idle_sites.iter().map(|site| format!("pulled_up_{}", site.to_ascii_lowercase())).collect()
    }

    /// `rx` is the line from the host.
    fn ports(&self) -> [&'static str; 4] {
        ["clock", if self.button_is_high { "button" } else { "button_n" }, "rx", "tx"]
    }

    /// The text of the constraint file.
    pub fn pins(&self) -> String {
        let pull = |port: &str| match port {
            "clock" => "NONE",
            "button" => "DOWN",
            _ => "UP",
        };
        let place = |(port, site): (&str, &str)| match self.constraints {
            Constraints::Cst => {
                format!("IO_LOC \"{port}\" {site};\nIO_PORT \"{port}\" IO_TYPE=LVCMOS33 PULL_MODE={};\n", pull(port))
            }
            Constraints::Lpf => {
                let pull = pull(port);
                format!(
                    "LOCATE COMP \"{port}\" SITE \"{site}\";\nIOBUF PORT \"{port}\" PULLMODE={pull} IO_TYPE=LVCMOS33;\n"
                )
            }
            Constraints::Pcf => format!("set_io {port} {site}\n"),
        };
        let clock = match self.constraints {
            Constraints::Cst => String::new(),
            Constraints::Lpf => format!("FREQUENCY PORT \"clock\" {} MHZ;\n", self.oscillator_mhz),
            Constraints::Pcf => format!("set_frequency clock {}\n", self.oscillator_mhz),
        };
        let idle_ports = self.idle_ports();
        let idle = idle_ports.iter().map(String::as_str).zip(self.idle_sites.iter().copied());
        self.ports().into_iter().zip(self.sites).chain(idle).map(place).chain([clock]).collect()
    }

    /// The Verilog module `name`, which holds `top`. It resets that until the clock is steady, and while the button is
    /// pressed.
    pub fn shell(&self, name: &str, top: &str, clock: Clock) -> String {
        let (board, oscillator, mhz, button) = (self.name, self.oscillator_mhz, clock.mhz, self.ports()[1]);
        let pll = self.pll.verilog(oscillator, clock);
        let idle: String = self.idle_ports().iter().map(|port| format!(", input wire {port}")).collect();
        let not = if self.button_is_high { "!" } else { "" };
        format!(
            "`timescale 1ns / 1ps

/// The pins of the {board}: a {oscillator} MHz oscillator, a reset button, and a serial line at {BAUD} baud.
/// The design runs at {mhz:.3} MHz. To simulate it, drive `clock` at that rate.
module {name}(input wire clock, input wire {button}, input wire rx, output wire tx{idle});
    wire aclk, locked;
{pll}
    reg [1:0] released = 0;
    reg [{RESET_BITS}:0] wait_count = 0;
    wire aresetn = wait_count[{RESET_BITS}];

    always @(posedge aclk) begin
        released <= {{released[0], locked && {not}{button}}};
        if (!released[1]) wait_count <= 0;
        else if (!aresetn) wait_count <= wait_count + 1;
    end

    {top} top(.aclk(aclk), .aresetn(aresetn), .rx(rx), .tx(tx));
endmodule
"
        )
    }
}
