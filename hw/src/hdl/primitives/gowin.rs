//! Gowin GW1N and GW2A: MULT18X18 and SDPX9B.

use super::{BlockRam, Cells, constant, instance};

pub(super) static CELLS: Cells = Cells { request: "SYSTOLE_GOWIN", dsp, block_ram };

fn dsp([left, right]: [bool; 2]) -> String {
    let pins = [
        ".CLK(aclk), .CE(1'b1), .RESET(1'b0), .ASEL(1'b0), .BSEL(1'b0), .SIA(18'd0), .SIB(18'd0)".into(),
        format!(".ASIGN(1'b{}), .BSIGN(1'b{})", u8::from(left), u8::from(right)),
        ".A(left__pins), .B(right__pins), .DOUT(product__pins)".into(),
    ];
    instance("MULT18X18", &[".AREG(1'b1), .BREG(1'b1), .OUT_REG(1'b1)".into()], "block", &pins)
}

/// Port A writes and port B reads.
fn block_ram(block: &BlockRam<'_>) -> String {
    let BlockRam { name, bits, read_enable: read, write_enable: write, input, output, .. } = block;
    let mode = u8::from(block.output_register);
    let mut parameters = vec![format!(".BIT_WIDTH_0({bits}), .BIT_WIDTH_1({bits}), .READ_MODE(1'b{mode})")];
    parameters.extend(block.rows().map(|(row, bits)| format!(".INIT_RAM_{row:02X}({})", constant(bits))));
    let pins = [
        format!(".CLKA(aclk), .CEA({write}), .RESETA(1'b0), .BLKSELA(3'd0)"),
        format!(".CLKB(aclk), .CEB({read}), .OCE({read}), .RESETB(1'b0), .BLKSELB(3'd0)"),
        format!(".ADA({}), .DI({input})", block.write_address),
        format!(".ADB({}), .DO({output})", block.read_address),
    ];
    instance("SDPX9B", &parameters, name, &pins)
}
