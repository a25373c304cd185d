//! The clock that a board's PLL makes from its oscillator.
//!
//! The dividers' limits are those of each chip's own calculator: `ecppll`, `icepll` and `gowin_pll`.

use super::BAUD;

/// How far the serial line's rate may be out, which leaves as much again to the host.
const BAUD_TOLERANCE: f64 = 0.015;
/// The bridge samples each bit in its middle, which takes this many cycles.
const LEAST_PERIOD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pll {
    Ecp5,
    Gowin,
    Ice40,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    pub mhz: f64,
    /// Of the input, the feedback and the output. With none, the oscillator is the clock.
    dividers: Option<[u32; 3]>,
}

impl Clock {
    /// The cycles in one bit on the serial line.
    pub fn period(self) -> usize {
        (self.mhz * 1e6 / f64::from(BAUD)).round() as usize
    }
}

impl Pll {
    /// Every clock that it can make.
    fn clocks(self, oscillator: f64) -> Vec<Clock> {
        let (least_compared, most_feedback, outputs, [least_vco, most_vco]) = match self {
            Self::Ecp5 => (3.125, 80, Vec::from_iter(1..=128), [400.0, 800.0]),
            Self::Gowin => (3.0, 64, vec![2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128], [500.0, 1250.0]),
            Self::Ice40 => (10.0, 128, vec![2, 4, 8, 16, 32, 64], [533.0, 1066.0]),
        };
        let mut clocks = Vec::new();
        for input in 1..=(oscillator / least_compared) as u32 {
            for (feedback, &output) in (1..=most_feedback).flat_map(|it| outputs.iter().map(move |output| (it, output)))
            {
                // An iCE40's loop closes around the oscillator, and the others' around the output.
                let locked = oscillator * f64::from(feedback) / f64::from(input);
                let (vco, mhz, least) = match self {
                    Self::Ice40 => (locked, locked / f64::from(output), 16.0),
                    _ => (locked * f64::from(output), locked, 10.0),
                };
                // The ends of the oscillator's range are left out, for a margin.
                if vco > least_vco && vco < most_vco && mhz >= least {
                    clocks.push(Clock { mhz, dividers: Some([input, feedback, output]) });
                }
            }
        }
        clocks
    }

    /// The clock nearest to `wanted` that suits the serial line.
    pub fn nearest(self, oscillator: f64, wanted: f64) -> Clock {
        let suits = |clock: &Clock| {
            let error = clock.mhz * 1e6 / (clock.period() as f64 * f64::from(BAUD)) - 1.0;
            clock.period() >= LEAST_PERIOD && error.abs() <= BAUD_TOLERANCE
        };
        let plain = Clock { mhz: oscillator, dividers: None };
        let nearer =
            |best: Clock, it: Clock| if (it.mhz - wanted).abs() < (best.mhz - wanted).abs() - 1e-9 { it } else { best };
        self.clocks(oscillator).into_iter().filter(suits).fold(plain, nearer)
    }

    /// Verilog that drives `aclk` and `locked` from `clock`. A simulator has no PLL, and passes the clock on.
    pub fn verilog(self, oscillator: u32, clock: Clock) -> String {
        let plain = "    assign aclk = clock;\n    assign locked = 1'b1;\n";
        let Some([input, feedback, output]) = clock.dividers else { return plain.into() };
        let cell = match self {
            Self::Ecp5 => format!(
                "(* ICP_CURRENT = \"12\", LPF_RESISTOR = \"8\", MFG_ENABLE_FILTEROPAMP = \"1\", MFG_GMCREF_SEL = \"2\" *)
    EHXPLLL #(.CLKI_DIV({input}), .CLKFB_DIV({feedback}), .CLKOP_DIV({output}), .CLKOP_CPHASE({}), .CLKOP_ENABLE(\"ENABLED\"),
        .FEEDBK_PATH(\"CLKOP\")
    ) pll (.CLKI(clock), .CLKFB(aclk), .CLKOP(aclk), .LOCK(locked), .RST(1'b0), .STDBY(1'b0), .ENCLKOP(1'b0), .PLLWAKESYNC(1'b0),
        .PHASESEL0(1'b0), .PHASESEL1(1'b0), .PHASEDIR(1'b1), .PHASESTEP(1'b1), .PHASELOADREG(1'b1));",
                output / 2
            ),
            Self::Gowin => format!(
                "rPLL #(.DEVICE(\"GW2A-18C\"), .FCLKIN(\"{oscillator}\"), .IDIV_SEL({}), .FBDIV_SEL({}), .ODIV_SEL({output})
    ) pll (.CLKIN(clock), .CLKOUT(aclk), .LOCK(locked), .CLKFB(1'b0), .RESET(1'b0), .RESET_P(1'b0),
        .FBDSEL(6'd0), .IDSEL(6'd0), .ODSEL(6'd0), .PSDA(4'd0), .DUTYDA(4'd0), .FDLY(4'd0));",
                input - 1,
                feedback - 1
            ),
            // The loop filter's first range is for comparing at under 17 MHz.
            Self::Ice40 => format!(
                "SB_PLL40_PAD #(.FEEDBACK_PATH(\"SIMPLE\"), .DIVR(4'd{}), .DIVF(7'd{}), .DIVQ(3'd{}), .FILTER_RANGE(3'd1)
    ) pll (.PACKAGEPIN(clock), .PLLOUTGLOBAL(aclk), .LOCK(locked), .RESETB(1'b1), .BYPASS(1'b0));",
                input - 1,
                feedback - 1,
                output.ilog2()
            ),
        };
        format!("`ifdef SYNTHESIS\n    {cell}\n`else\n{plain}`endif\n")
    }
}
