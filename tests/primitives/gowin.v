// Models of Gowin's multiplier and block RAM, in the modes that Systole uses. Yosys brings none.
// They follow the behaviour of Gowin's simulation library. The test fills in each @list@ of parameters.

module MULT18X18(input [17:0] A, SIA, B, SIB, input ASIGN, BSIGN, ASEL, BSEL, CE, CLK, RESET, output [35:0] DOUT);
    parameter AREG = 0, BREG = 0, OUT_REG = 0;
    reg [17:0] a_held = 0, b_held = 0;
    reg [35:0] p_held = 0;
    wire [17:0] a_in = ASEL ? SIA : A, b_in = BSEL ? SIB : B, a = AREG ? a_held : a_in, b = BREG ? b_held : b_in;
    wire [35:0] p = {{18{ASIGN & a[17]}}, a} * {{18{BSIGN & b[17]}}, b};
    always @(posedge CLK) if (CE || RESET) {a_held, b_held, p_held} <= RESET ? 72'd0 : {a_in, b_in, p};
    assign DOUT = OUT_REG ? p_held : p;
endmodule

module SDPX9B(
    input CLKA, CEA, CLKB, CEB, OCE, RESETA, RESETB, input [13:0] ADA, ADB, input [2:0] BLKSELA, BLKSELB,
    input [35:0] DI, output [35:0] DO
);
    parameter READ_MODE = 0, BIT_WIDTH_0 = 36, BIT_WIDTH_1 = 36;
    parameter [287:0] @INIT_RAM_=0@;
    reg [18431:0] bits = {@INIT_RAM_@};
    reg [35:0] read = 0, late = 0;
    integer i;

    // A word's address counts in bytes of nine bits. Its lowest bits enable the bytes of a wider word.
    always @(posedge CLKA) if (CEA && BLKSELA == 0) for (i = 0; i < BIT_WIDTH_0 / 9; i = i + 1)
        if (BIT_WIDTH_0 == 9 || ADA[i]) bits[ADA / (BIT_WIDTH_0 / 9 * 8) * BIT_WIDTH_0 + 9 * i +: 9] <= DI[9 * i +: 9];
    always @(posedge CLKB) begin
        if (CEB && BLKSELB == 0) read <= bits[ADB / (BIT_WIDTH_1 / 9 * 8) * BIT_WIDTH_1 +: BIT_WIDTH_1];
        if (OCE) late <= read;
        if (RESETB) {read, late} <= 0;
    end
    assign DO = READ_MODE ? late : read;
endmodule
