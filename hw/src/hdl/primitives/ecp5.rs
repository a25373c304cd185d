//! Lattice ECP5: MULT18X18D and DP16KD, each of whose pins is a port of its own.

use super::{BlockRam, Cells, constant, instance, lines};

pub(super) static CELLS: Cells = Cells { request: "SYSTOLE_ECP5", dsp, block_ram };

/// The pins `port`0 and up, on `bus` from its bit `first`.
fn pins(port: &str, count: usize, bus: &str, first: usize) -> String {
    lines((0..count).map(|pin| format!(".{port}{pin}({bus}[{}])", first + pin)), 4)
}

fn tied_low(port: &str, count: usize) -> String {
    lines((0..count).map(|pin| format!(".{port}{pin}(1'b0)")), 9)
}

/// nextpnr times the block only with both inputs and the output registered on CLK0, and no pipeline register.
fn dsp([left, right]: [bool; 2]) -> String {
    let parameters = ["INPUTA", "INPUTB", "OUTPUT"].map(|register| format!(".REG_{register}_CLK(\"CLK0\")"));
    let pins = [
        ".CLK0(aclk), .CE0(1'b1), .RST0(1'b0), .SOURCEA(1'b0), .SOURCEB(1'b0)".into(),
        format!(".SIGNEDA(1'b{}), .SIGNEDB(1'b{})", u8::from(left), u8::from(right)),
        pins("A", 18, "left__pins", 0),
        pins("B", 18, "right__pins", 0),
        tied_low("C", 18),
        pins("P", 36, "product__pins", 0),
    ];
    instance("MULT18X18D", &parameters, "block", &pins)
}

/// Port A writes and port B reads. At 36 bits each takes the data pins of both, A's for the low half.
fn block_ram(block: &BlockRam<'_>) -> String {
    let BlockRam { name, bits, read_enable: read, write_enable: write, input, output, .. } = block;
    let mode = if block.output_register { "OUTREG" } else { "NOREG" };
    let mut parameters =
        vec![format!(".DATA_WIDTH_A({bits}), .DATA_WIDTH_B({bits}), .REGMODE_A(\"{mode}\"), .REGMODE_B(\"{mode}\")")];
    parameters.extend(block.rows().map(|(row, bits)| {
        let padded: Vec<_> = bits.chunks(18).flat_map(|word| [word, &[false; 2]].concat()).collect();
        format!(".INITVAL_{row:02X}({})", constant(&padded))
    }));
    let mut all = vec![
        format!(".CLKA(aclk), .CEA({write}), .WEA(1'b1), .OCEA({read}), .RSTA(1'b0), {}", tied_low("CSA", 3)),
        format!(".CLKB(aclk), .CEB({read}), .WEB(1'b0), .OCEB({read}), .RSTB(1'b0), {}", tied_low("CSB", 3)),
        pins("ADA", 14, &block.write_address, 0),
        pins("ADB", 14, &block.read_address, 0),
        pins("DIA", 18, input, 0),
        pins("DIB", 18, input, 18),
    ];
    all.extend(match *bits {
        36 => vec![pins("DOA", 18, output, 0), pins("DOB", 18, output, 18)],
        bits => vec![pins("DOB", bits, output, 0)],
    });
    instance("DP16KD", &parameters, name, &all)
}
