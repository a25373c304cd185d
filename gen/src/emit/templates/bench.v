// Streams frames through @top@, and compares each output beat with the fixed-point reference.
// The first half of the frames go at full rate, and the rest with random pauses on every port.
// In place of full rate, a video source with a timing keeps that timing, and must never be held back.
// @w@ takes the weights first, and again while the frames with pauses are under way.
//
// Run it in rtl/, where the memory images are. With Icarus, or else with Verilator:
//
//     $ iverilog -o ../bench -f ../integration/@name@.f ../integration/@name@_bench.v && vvp -n ../bench
//     $ verilator --binary --Mdir ../obj_dir -o bench -f ../integration/@name@.f ../integration/@name@_bench.v && ../obj_dir/bench
//
// It prints PASS, or ends with an error. +frames=N stops after N frames, and +steady leaves out the pauses.
`timescale 1ns / 1ps

module @name@_bench;
    localparam FRAMES = @frames@;
    localparam RESET_CYCLES = 16;
    // So many cycles with no output are a hang.
    localparam PATIENCE = @patience@;

    reg aclk = 1'b0, aresetn = 1'b0;
    integer frames, steady, cycle = 0, quiet = 0;
    wire frame_error;
    wire [@bits@-1:0] @s@_tdata;
    wire @s@_tvalid, @s@_tready, @s@_tlast, @s@_tuser;
    wire [@bits@-1:0] @m@_tdata;
    wire @m@_tvalid, @m@_tready, @m@_tlast, @m@_first, @m@_done;
    wire @mv@_tuser;
    wire [@bytes@-1:0] @mk@_tkeep;
    wire [@bits@-1:0] @w@_tdata;
    wire @w@_tvalid, @w@_tready, @w@_tlast, @w@_tuser, weights_ready, weights_error;
    reg @w@_done = 1'b0;
    wire running = &{
        @w@_done,
        aresetn};

    @top@ network (
        .@s@_tdata(@s@_tdata), .@s@_tvalid(@s@_tvalid), .@s@_tready(@s@_tready), .@s@_tlast(@s@_tlast),
        .@sv@_tuser(@sv@_tuser),
        .@m@_tdata(@m@_tdata), .@m@_tvalid(@m@_tvalid), .@m@_tready(@m@_tready), .@m@_tlast(@m@_tlast),
        .@mv@_tuser(@mv@_tuser),
        .@mk@_tkeep(@mk@_tkeep),
        .@w@_tdata(@w@_tdata), .@w@_tvalid(@w@_tvalid), .@w@_tready(@w@_tready), .@w@_tlast(@w@_tlast), .weights_ready(weights_ready), .weights_error(weights_error),
        .aclk(aclk), .aresetn(aresetn), .frame_error(frame_error)
    );

    @name@_source #("../integration/@hex@", @bits@, @beats@, @packet@, FRAMES, @index@, @video@) @s@ (aclk, running, frames, steady, @s@_tdata, @s@_tvalid, @s@_tready, @s@_tlast, @s@_tuser);
    @name@_sink #("../integration/@hex@", @bits@, @beats@, @packet@, FRAMES, @index@) @m@ (aclk, aresetn, frames, steady, @m@_tdata, @m@_tvalid, @m@_tready, @m@_tlast, @m@_first, @m@_done);

    wire is_pausing = &{
        @s@.frame >= steady,
        steady < frames};
    @name@_source #("../integration/@name@_weights.hex", @bits@, @image_beats@, @image_beats@, 2, 99) @w@ (aclk, aresetn, is_pausing ? 2 : 1, 1, @w@_tdata, @w@_tvalid, @w@_tready, @w@_tlast, @w@_tuser);

    initial begin
        if (!$value$plusargs("frames=%d", frames) || frames > FRAMES) frames = FRAMES;
        steady = $test$plusargs("steady") ? frames : (frames + 1) / 2;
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
        if (aresetn && @mv@_tvalid && @mv@_tuser !== @mv@_first) $fatal(1, "FAIL: @mv@_tuser is wrong in cycle %0d", cycle);
        if (aresetn && @mk@_tvalid && @mk@_tkeep !== {@bytes@{1'b1}} >> (@mk@_tlast ? @bytes@ - @kept@ : 0)) $fatal(1, "FAIL: @mk@_tkeep is wrong in cycle %0d", cycle);
        if (aresetn && @w@_tvalid && @w@_tready) quiet <= 0;
        if (aresetn && weights_ready) @w@_done <= 1'b1;
        if (aresetn && weights_error !== 1'b0) $fatal(1, "FAIL: the image on @w@ is refused in cycle %0d", cycle);
        if (quiet > PATIENCE) $fatal(1, "FAIL: no output for %0d cycles", quiet);
        if (aresetn && frame_error !== 1'b0) $fatal(1, "FAIL: frame_error is %b in cycle %0d", frame_error, cycle);
        if (all_done) begin
            $display("PASS: %0d frames in %0d cycles", frames, cycle - RESET_CYCLES - 1);
            $finish;
        end
    end
endmodule

// Sends the beats of FILE to one input port, with tlast after every PACKET of them.
module @name@_source #(parameter FILE = "", BITS = 8, BEATS = 1, PACKET = 1, FRAMES = 1, PORT = 0, VIDEO = 0) (
    input aclk, input aresetn, input [31:0] frames, input [31:0] steady,
    output reg [BITS-1:0] tdata = 0, output reg tvalid = 1'b0, input tready, output reg tlast = 1'b0, output reg tuser = 1'b0
);
    // A video source's timing in cycles, or zeros: a line's pixels, a whole line, and a whole frame.
    localparam real ACTIVE_CYCLES = @active_cycles@, LINE_CYCLES = @line_cycles@, FRAME_CYCLES = @frame_cycles@;
    localparam TIMED = VIDEO != 0 && FRAME_CYCLES > 0.0;

    reg [BITS-1:0] beats [0:FRAMES*BEATS-1];
    integer offered = 0, cycle = 0, random = 1 + 2 * PORT;
    wire [31:0] frame = offered / BEATS, line = offered % BEATS / PACKET, beat = offered % PACKET;
    wire is_due = !TIMED || cycle >= frame * FRAME_CYCLES + line * LINE_CYCLES + beat * ACTIVE_CYCLES / PACKET;

    initial begin
        if ($fopen(FILE, "r") == 0) $fatal(1, "FAIL: no %s; run this in rtl/", FILE);
        $readmemh(FILE, beats);
    end

    always @(posedge aclk) if (aresetn) begin
        random <= random * 1103515245 + 12345;
        cycle <= cycle + 1;
        if (TIMED && tvalid && !tready && offered <= steady * BEATS) $fatal(1, "FAIL: beat %0d is held back, on %m", offered - 1);
        if (!tvalid || tready) begin
            tvalid <= 1'b0;
            if (frame < frames && (frame < steady ? is_due : random[20])) begin
                tvalid <= 1'b1;
                tdata <= beats[offered];
                tlast <= beat == PACKET - 1;
                tuser <= line == 0 && beat == 0;
                offered <= offered + 1;
            end
        end
    end
endmodule

// Takes the beats of one output port, and compares them with FILE.
module @name@_sink #(parameter FILE = "", BITS = 8, BEATS = 1, PACKET = 1, FRAMES = 1, PORT = 0) (
    input aclk, input aresetn, input [31:0] frames, input [31:0] steady,
    input [BITS-1:0] tdata, input tvalid, output reg tready = 1'b0, input tlast, output first, output done
);
    reg [BITS-1:0] beats [0:FRAMES*BEATS-1];
    integer received = 0, random = 2 + 2 * PORT;
    assign first = received % BEATS == 0;
    assign done = received >= frames * BEATS;

    initial begin
        if ($fopen(FILE, "r") == 0) $fatal(1, "FAIL: no %s; run this in rtl/", FILE);
        $readmemh(FILE, beats);
    end

    always @(posedge aclk) if (aresetn) begin
        random <= random * 1103515245 + 12345;
        tready <= received / BEATS < steady || random[20];
        if (tvalid !== 1'b0) begin
            if (done) $fatal(1, "FAIL: a beat follows the last frame, on %m");
            if (tvalid !== 1'b1 || tdata !== beats[received] || ^tdata === 1'bx)
                $fatal(1, "FAIL: frame %0d, beat %0d is %h, and the reference gives %h, on %m",
                    received / BEATS, received % BEATS, tdata, beats[received]);
            if (tlast !== ((received + 1) % PACKET == 0)) $fatal(1, "FAIL: tlast is %b in beat %0d, on %m", tlast, received);
            if (tready) received <= received + 1;
        end
    end
endmodule
