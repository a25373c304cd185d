// Streams frames through @top@, and compares each output beat with the fixed-point reference.
// The first half of the frames go at full rate, and the rest with random pauses on every port.
//
// Run it in rtl/, where the memory images are. With Icarus, or else with Verilator:
//
//     $ iverilog -o ../bench -f ../integration/@name@.f ../integration/@name@_bench.v && vvp -n ../bench
//     $ verilator --binary --Mdir ../obj_dir -o bench -f ../integration/@name@.f ../integration/@name@_bench.v && ../obj_dir/bench
//
// It prints PASS, or ends with an error. +frames=N stops after N frames.
`timescale 1ns / 1ps

module @name@_bench;
    localparam FRAMES = @frames@;
    localparam RESET_CYCLES = 16;
    // So many cycles with no output are a hang.
    localparam PATIENCE = @patience@;

    reg aclk = 1'b0, aresetn = 1'b0;
    integer frames, cycle = 0, quiet = 0;
    wire frame_error;
    wire [@bits@-1:0] @s@_tdata;
    wire @s@_tvalid, @s@_tready, @s@_tlast;
    wire [@bits@-1:0] @m@_tdata;
    wire @m@_tvalid, @m@_tready, @m@_tlast, @m@_done;

    @top@ network (
        .@s@_tdata(@s@_tdata), .@s@_tvalid(@s@_tvalid), .@s@_tready(@s@_tready), .@s@_tlast(@s@_tlast),
        .@m@_tdata(@m@_tdata), .@m@_tvalid(@m@_tvalid), .@m@_tready(@m@_tready), .@m@_tlast(@m@_tlast),
        .aclk(aclk), .aresetn(aresetn), .frame_error(frame_error)
    );

    @name@_source #("../integration/@hex@", @bits@, @beats@, FRAMES, @index@) @s@ (aclk, aresetn, frames, @s@_tdata, @s@_tvalid, @s@_tready, @s@_tlast);
    @name@_sink #("../integration/@hex@", @bits@, @beats@, FRAMES, @index@) @m@ (aclk, aresetn, frames, @m@_tdata, @m@_tvalid, @m@_tready, @m@_tlast, @m@_done);

    initial begin
        if (!$value$plusargs("frames=%d", frames) || frames > FRAMES) frames = FRAMES;
        forever #5 aclk = !aclk;
    end

    wire all_done = &{
        @m@_done,
        aresetn};

    always @(posedge aclk) begin
        cycle <= cycle + 1;
        aresetn <= cycle >= RESET_CYCLES;
        quiet <= quiet + 1;
        if (aresetn && @m@_tvalid && @m@_tready) quiet <= 0;
        if (quiet > PATIENCE) $fatal(1, "FAIL: no output for %0d cycles", quiet);
        if (aresetn && frame_error !== 1'b0) $fatal(1, "FAIL: frame_error is %b in cycle %0d", frame_error, cycle);
        if (all_done) begin
            $display("PASS: %0d frames in %0d cycles", frames, cycle - RESET_CYCLES - 1);
            $finish;
        end
    end
endmodule

// Sends the beats of FILE to one input port.
module @name@_source #(parameter FILE = "", BITS = 8, BEATS = 1, FRAMES = 1, PORT = 0) (
    input aclk, input aresetn, input [31:0] frames,
    output reg [BITS-1:0] tdata = 0, output reg tvalid = 1'b0, input tready, output reg tlast = 1'b0
);
    reg [BITS-1:0] beats [0:FRAMES*BEATS-1];
    integer offered = 0, random = 1 + 2 * PORT;

    initial begin
        if ($fopen(FILE, "r") == 0) $fatal(1, "FAIL: no %s; run this in rtl/", FILE);
        $readmemh(FILE, beats);
    end

    always @(posedge aclk) begin
        random <= random * 1103515245 + 12345;
        if (aresetn && (!tvalid || tready)) begin
            tvalid <= 1'b0;
            if (offered < frames * BEATS && (2 * (offered / BEATS) < frames || random[20])) begin
                tvalid <= 1'b1;
                tdata <= beats[offered];
                tlast <= (offered + 1) % BEATS == 0;
                offered <= offered + 1;
            end
        end
    end
endmodule

// Takes the beats of one output port, and compares them with FILE.
module @name@_sink #(parameter FILE = "", BITS = 8, BEATS = 1, FRAMES = 1, PORT = 0) (
    input aclk, input aresetn, input [31:0] frames,
    input [BITS-1:0] tdata, input tvalid, output reg tready = 1'b0, input tlast, output done
);
    reg [BITS-1:0] beats [0:FRAMES*BEATS-1];
    integer received = 0, random = 2 + 2 * PORT;
    assign done = received >= frames * BEATS;

    initial begin
        if ($fopen(FILE, "r") == 0) $fatal(1, "FAIL: no %s; run this in rtl/", FILE);
        $readmemh(FILE, beats);
    end

    always @(posedge aclk) if (aresetn) begin
        random <= random * 1103515245 + 12345;
        tready <= 2 * (received / BEATS) < frames || random[20];
        if (tvalid !== 1'b0) begin
            if (done) $fatal(1, "FAIL: a beat follows the last frame, on %m");
            if (tvalid !== 1'b1 || tdata !== beats[received] || ^tdata === 1'bx)
                $fatal(1, "FAIL: frame %0d, beat %0d is %h, and the reference gives %h, on %m",
                    received / BEATS, received % BEATS, tdata, beats[received]);
            if (tlast !== ((received + 1) % BEATS == 0)) $fatal(1, "FAIL: tlast is %b in beat %0d, on %m", tlast, received);
            if (tready) received <= received + 1;
        end
    end
endmodule
