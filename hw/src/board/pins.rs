//! The boards, their pins, and the few lines of Verilog that join those to a board top.
//!
//! The pins are those of the makers' own files: `doc/constraints/ulx3s_v20.lpf` in emard/ulx3s, and
//! `icebreaker/icebreaker.pcf` in icebreaker-fpga/icebreaker-verilog-examples.

use super::BAUD;

#[derive(Debug, PartialEq)]
pub struct Board {
    pub name: &'static str,
    /// The chips that it is sold with, the default first.
    pub targets: &'static [&'static str],
    /// Its oscillator, which clocks the design.
    pub clock_mhz: u32,
    /// The sites of [`PORTS`].
    sites: [&'static str; 4],
    constraints: Constraints,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Constraints {
    Lpf,
    Pcf,
}

/// The button is low while pressed, and `rx` is the line from the host.
const PORTS: [&str; 4] = ["clock", "button_n", "rx", "tx"];

pub const BOARDS: [Board; 2] = [
    Board {
        name: "ulx3s",
        targets: &["ecp5-85k", "ecp5-45k", "ecp5-25k"],
        clock_mhz: 25,
        sites: ["G2", "D6", "M1", "L4"],
        constraints: Constraints::Lpf,
    },
    Board {
        name: "icebreaker",
        targets: &["ice40-up5k"],
        clock_mhz: 12,
        sites: ["35", "10", "6", "9"],
        constraints: Constraints::Pcf,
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

    /// The text of the constraint file.
    pub fn pins(&self) -> String {
        let place = |(port, site): (&&str, &str)| match self.constraints {
            Constraints::Lpf => {
                let pull = if *port == "clock" { "NONE" } else { "UP" };
                format!(
                    "LOCATE COMP \"{port}\" SITE \"{site}\";\nIOBUF PORT \"{port}\" PULLMODE={pull} IO_TYPE=LVCMOS33;\n"
                )
            }
            Constraints::Pcf => format!("set_io {port} {site}\n"),
        };
        let clock = match self.constraints {
            Constraints::Lpf => format!("FREQUENCY PORT \"clock\" {} MHZ;\n", self.clock_mhz),
            Constraints::Pcf => format!("set_frequency clock {}\n", self.clock_mhz),
        };
        PORTS.iter().zip(self.sites).map(place).chain([clock]).collect()
    }

    /// The Verilog module `name`, which holds `top` and resets it at power-on and while the button is pressed.
    pub fn shell(&self, name: &str, top: &str) -> String {
        let (board, mhz) = (self.name, self.clock_mhz);
        format!(
            "`timescale 1ns / 1ps

/// The pins of the {board}: a {mhz} MHz clock, a reset button, and a serial line at {BAUD} baud.
module {name}(input wire clock, input wire button_n, input wire rx, output wire tx);
    reg [1:0] released = 0;
    reg [{RESET_BITS}:0] wait_count = 0;
    wire aresetn = wait_count[{RESET_BITS}];

    always @(posedge clock) begin
        released <= {{released[0], button_n}};
        if (!released[1]) wait_count <= 0;
        else if (!aresetn) wait_count <= wait_count + 1;
    end

    {top} top(.aclk(clock), .aresetn(aresetn), .rx(rx), .tx(tx));
endmodule
"
        )
    }
}
