//! The boards, their pins, and the few lines of Verilog that join those to a board top.
//!
//! The pins are those of the makers' own files: `doc/constraints/ulx3s_v20.lpf` in emard/ulx3s,
//! `icebreaker/icebreaker.pcf` in icebreaker-fpga/icebreaker-verilog-examples, and `uart/src/top.cst` in
//! sipeed/TangNano-20K-example.

use super::BAUD;

#[derive(Debug, PartialEq)]
pub struct Board {
    pub name: &'static str,
    /// The chips that it is sold with, the default first.
    pub targets: &'static [&'static str],
    /// Its oscillator, which clocks the design.
    pub clock_mhz: u32,
    /// What openFPGALoader calls it.
    pub loader_name: &'static str,
    /// Whether the button is high while it is pressed.
    button_is_high: bool,
    /// The sites of [`Self::ports`].
    sites: [&'static str; 4],
    constraints: Constraints,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Constraints {
    Cst,
    Lpf,
    Pcf,
}

pub const BOARDS: [Board; 3] = [
    Board {
        name: "ulx3s",
        targets: &["ecp5-85k", "ecp5-45k", "ecp5-25k"],
        clock_mhz: 25,
        loader_name: "ulx3s",
        button_is_high: false,
        sites: ["G2", "D6", "M1", "L4"],
        constraints: Constraints::Lpf,
    },
    Board {
        name: "icebreaker",
        targets: &["ice40-up5k"],
        clock_mhz: 12,
        loader_name: "ice40_generic",
        button_is_high: false,
        sites: ["35", "10", "6", "9"],
        constraints: Constraints::Pcf,
    },
    Board {
        name: "tangnano20k",
        targets: &["gw2a-18c"],
        clock_mhz: 27,
        loader_name: "tangnano20k",
        button_is_high: true,
        sites: ["4", "88", "70", "69"],
        constraints: Constraints::Cst,
    },
];

/// Reset lasts `2^RESET_BITS` cycles, which also outlasts the iCE40's wait for its block RAM after configuration.
const RESET_BITS: u32 = 12;

impl Board {
    pub fn named(name: &str) -> Option<&'static Self> {
        BOARDS.iter().find(|board| board.name == name)
    }

    /// Clock cycles in one bit on the serial line.
    pub fn period(&self) -> usize {
        (self.clock_mhz * 1_000_000 / BAUD) as usize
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
            Constraints::Lpf => format!("FREQUENCY PORT \"clock\" {} MHZ;\n", self.clock_mhz),
            Constraints::Pcf => format!("set_frequency clock {}\n", self.clock_mhz),
        };
        self.ports().into_iter().zip(self.sites).map(place).chain([clock]).collect()
    }

    /// The Verilog module `name`, which holds `top` and resets it at power-on and while the button is pressed.
    pub fn shell(&self, name: &str, top: &str) -> String {
        let (board, mhz, button) = (self.name, self.clock_mhz, self.ports()[1]);
        let not = if self.button_is_high { "!" } else { "" };
        format!(
            "`timescale 1ns / 1ps

/// The pins of the {board}: a {mhz} MHz clock, a reset button, and a serial line at {BAUD} baud.
module {name}(input wire clock, input wire {button}, input wire rx, output wire tx);
    reg [1:0] released = 0;
    reg [{RESET_BITS}:0] wait_count = 0;
    wire aresetn = wait_count[{RESET_BITS}];

    always @(posedge clock) begin
        released <= {{released[0], {not}{button}}};
        if (!released[1]) wait_count <= 0;
        else if (!aresetn) wait_count <= wait_count + 1;
    end

    {top} top(.aclk(clock), .aresetn(aresetn), .rx(rx), .tx(tx));
endmodule
"
        )
    }
}
