// Streams frames through @top@, and compares each output beat with the fixed-point reference.
// The first half of the frames go at full rate, and the rest with random pauses on both ports.
//
// Run it in rtl/, where the memory images are. With Icarus, or else with Verilator:
//
//     $ iverilog -o ../bench -f ../integration/@name@.f ../integration/@name@_bench.v && vvp -n ../bench
//     $ verilator --binary --Mdir ../obj_dir -o bench -f ../integration/@name@.f ../integration/@name@_bench.v && ../obj_dir/bench
//
// It prints PASS, or ends with an error. +frames=N stops after N frames.
`timescale 1ns / 1ps

module @name@_bench;
    parameter INPUTS = "../integration/@name@_inputs.hex";
    parameter OUTPUTS = "../integration/@name@_outputs.hex";

    localparam FRAMES = @frames@;
    localparam INPUT_BITS = @input_bits@, INPUT_BEATS = @input_beats@;
    localparam OUTPUT_BITS = @output_bits@, OUTPUT_BEATS = @output_beats@;
    localparam RESET_CYCLES = 16;
    // So many cycles with no output are a hang.
    localparam PATIENCE = @patience@;

    reg aclk = 1'b0, aresetn = 1'b0;
    reg [INPUT_BITS-1:0] s_axis_tdata = 0;
    reg s_axis_tvalid = 1'b0, s_axis_tlast = 1'b0, m_axis_tready = 1'b0;
    wire [OUTPUT_BITS-1:0] m_axis_tdata;
    wire s_axis_tready, m_axis_tvalid, m_axis_tlast, frame_error;

    @top@ network (
        .aclk(aclk), .aresetn(aresetn), .frame_error(frame_error),
        .s_axis_tdata(s_axis_tdata), .s_axis_tvalid(s_axis_tvalid),
        .s_axis_tready(s_axis_tready), .s_axis_tlast(s_axis_tlast),
        .m_axis_tdata(m_axis_tdata), .m_axis_tvalid(m_axis_tvalid),
        .m_axis_tready(m_axis_tready), .m_axis_tlast(m_axis_tlast)
    );

    reg [INPUT_BITS-1:0] inputs [0:FRAMES*INPUT_BEATS-1];
    reg [OUTPUT_BITS-1:0] outputs [0:FRAMES*OUTPUT_BEATS-1];
    integer frames, offered = 0, received = 0, cycle = 0, quiet = 0;
    reg [15:0] random = 16'hace1;

    initial begin
        if (!$value$plusargs("frames=%d", frames) || frames > FRAMES) frames = FRAMES;
        if ($fopen(INPUTS, "r") == 0 || $fopen(OUTPUTS, "r") == 0) $fatal(1, "FAIL: no %s; run this in rtl/", INPUTS);
        $readmemh(INPUTS, inputs);
        $readmemh(OUTPUTS, outputs);
        forever #5 aclk = !aclk;
    end

    always @(posedge aclk) begin
        cycle <= cycle + 1;
        aresetn <= cycle >= RESET_CYCLES;
        random <= {random[14:0], random[15] ^ random[13] ^ random[12] ^ random[10]};
    end

    always @(posedge aclk) if (aresetn && (!s_axis_tvalid || s_axis_tready)) begin
        s_axis_tvalid <= 1'b0;
        if (offered < frames * INPUT_BEATS && (2 * (offered / INPUT_BEATS) < frames || random[0])) begin
            s_axis_tvalid <= 1'b1;
            s_axis_tdata <= inputs[offered];
            s_axis_tlast <= (offered + 1) % INPUT_BEATS == 0;
            offered <= offered + 1;
        end
    end

    always @(posedge aclk) if (aresetn) begin
        m_axis_tready <= 2 * (received / OUTPUT_BEATS) < frames || random[7];
        quiet <= quiet + 1;
        if (quiet > PATIENCE) $fatal(1, "FAIL: no output for %0d cycles", quiet);
        if (frame_error !== 1'b0) $fatal(1, "FAIL: frame_error is %b in cycle %0d", frame_error, cycle);
        if (m_axis_tvalid !== 1'b0) begin
            if (m_axis_tvalid !== 1'b1 || m_axis_tdata !== outputs[received] || ^m_axis_tdata === 1'bx)
                $fatal(1, "FAIL: frame %0d, beat %0d is %h, and the reference gives %h",
                    received / OUTPUT_BEATS, received % OUTPUT_BEATS, m_axis_tdata, outputs[received]);
            if (m_axis_tlast !== ((received + 1) % OUTPUT_BEATS == 0))
                $fatal(1, "FAIL: m_axis_tlast is %b on output beat %0d", m_axis_tlast, received);
            if (m_axis_tready) begin
                received <= received + 1;
                quiet <= 0;
                if (received + 1 >= frames * OUTPUT_BEATS) begin
                    $display("PASS: %0d frames in %0d cycles", frames, cycle - RESET_CYCLES);
                    $finish;
                end
            end
        end
    end
endmodule
