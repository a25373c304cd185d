// Models of the ECP5's multiplier and block RAM, in the modes that Systole and Yosys use. Yosys brings none.
// They follow the behaviour of Lattice's simulation library. The test fills in each @list@ of pins or parameters.

module MULT18X18D(input @A18@, @B18@, @C18@, SIGNEDA, SIGNEDB, SOURCEA, SOURCEB, CLK0, CE0, RST0, output @P36@);
    parameter REG_INPUTA_CLK = "NONE", REG_INPUTB_CLK = "NONE", REG_OUTPUT_CLK = "NONE";
    reg [17:0] a_held = 0, b_held = 0;
    reg [35:0] p_held = 0;
    wire [17:0] a = REG_INPUTA_CLK == "CLK0" ? a_held : {@A18@}, b = REG_INPUTB_CLK == "CLK0" ? b_held : {@B18@};
    wire [35:0] p = {{18{SIGNEDA & a[17]}}, a} * {{18{SIGNEDB & b[17]}}, b};
    always @(posedge CLK0) if (CE0) {a_held, b_held, p_held} <= RST0 ? 72'd0 : {@A18@, @B18@, p};
    assign {@P36@} = SOURCEA || SOURCEB ? 36'bx : REG_OUTPUT_CLK == "CLK0" ? p_held : p;
endmodule

module DP16KD(
    input @DIA18@, @DIB18@, @ADA14@, @ADB14@, @CSA3@, @CSB3@, CEA, OCEA, CLKA, WEA, RSTA, CEB, OCEB, CLKB, WEB, RSTB,
    output @DOA18@, @DOB18@
);
    parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18, REGMODE_A = "NOREG", REGMODE_B = "NOREG";
    parameter CLKAMUX = "", CLKBMUX = "", CSDECODE_A = "", CSDECODE_B = "", GSR = "", RESETMODE = "";
    parameter ASYNC_RESET_RELEASE = "", WRITEMODE_A = "", WRITEMODE_B = "";
    parameter [319:0] @INITVAL_=0@;
    localparam [20479:0] INIT = {@INITVAL_@};

    reg [17:0] rows [0:1023];
    reg [35:0] a = 0, b = 0, a_late = 0, b_late = 0;
    wire [13:0] address_a = {@ADA14@}, address_b = {@ADB14@};
    wire [35:0] data = {@DIB18@, @DIA18@};
    integer i;
    initial for (i = 0; i < 1024; i = i + 1) rows[i] = INIT[20 * i +: 18];

    // Words of under nine bits leave out each ninth bit of a row.
    function integer place(input [13:0] address, input integer width, input integer index);
        place = width >= 18 ? index % 18 : 9 * address[3] + (width == 9 ? 0 : address[2:0] / width * width) + index;
    endfunction
    function [9:0] row(input [13:0] address, input integer width, input integer index);
        row = width == 36 ? {address[13:5], index >= 18} : address[13:4];
    endfunction
    function [35:0] word(input [13:0] address, input integer width);
        integer j;
        begin
            word = 0;
            for (j = 0; j < width; j = j + 1) word[j] = rows[row(address, width, j)][place(address, width, j)];
        end
    endfunction

    // Port A alone writes. For words of 18 or 36 bits, the low address bits enable each nine.
    always @(posedge CLKA) begin
        if (CEA && !WEA) a <= word(address_a, DATA_WIDTH_A);
        if (CEA && WEA) for (i = 0; i < DATA_WIDTH_A; i = i + 1)
            if (DATA_WIDTH_A < 18 || address_a[i / 9])
                rows[row(address_a, DATA_WIDTH_A, i)][place(address_a, DATA_WIDTH_A, i)] <= data[i];
        if (OCEA) a_late <= a;
    end
    always @(posedge CLKB) begin
        if (CEB) b <= WEB ? 36'bx : word(address_b, DATA_WIDTH_B);
        if (OCEB) b_late <= b;
    end

    // At 36 bits port B reads through both ports' pins, and each half follows the register mode of its own pins.
    wire [35:0] for_a = DATA_WIDTH_B == 36 ? (REGMODE_A == "OUTREG" ? b_late : b) : (REGMODE_A == "OUTREG" ? a_late : a);
    wire [35:0] for_b = REGMODE_B == "OUTREG" ? b_late : b;
    assign {@DOA18@} = for_a[17:0];
    assign {@DOB18@} = DATA_WIDTH_B == 36 ? for_b[35:18] : for_b[17:0];
endmodule
