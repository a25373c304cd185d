//! An adder that inverts some of its operands' bits, or that can take a constant in place of one operand. An ECP5's
//! carry cells do both for nothing, but Yosys gives each such bit a LUT, so there the cells are instantiated.

use crate::circuit::{Library, Module, NetId, Op, Primitives};
use crate::hdl::comment;

/// Yosys makes a narrower adder from LUTs, which take the inverters in.
const NARROWEST: u32 = 3;

/// The operands of such an adder, each with the bits of it to invert, and its carry.
pub struct Inverting {
    pub operands: [(NetId, i64); 2],
    pub carry: Option<NetId>,
    /// While this net is low, the constant stands in for the second operand, which is a shifted total.
    pub restart: Option<(NetId, i64)>,
}

impl Inverting {
    /// If `net` is one, and the module's primitives have cells for it.
    pub fn of(module: &Module, net: NetId) -> Option<Self> {
        let (nets, has_cells) = (&module.nets, module.primitives?.library == Library::Ecp5);
        let (operands, carry) = match nets[net].op {
            Op::Add(a, b) => ([a, b], None),
            Op::AddCarry(a, b, carry) => ([a, b], Some(carry)),
            _ => return None,
        };
        let masked = |operand: NetId| match nets[operand].op {
            Op::Xor(bits, mask)
                if let Op::Constant(mask @ 0..) = nets[mask].op
                    && !nets[bits].range.signed() =>
            {
                (bits, mask)
            }
            _ => (operand, 0),
        };
        let (operands, restart) = match nets[operands[1]].op {
            Op::Mux { select, one, zero }
                if let Op::Constant(start) = nets[zero].op
                    && matches!(nets[one].op, Op::ShiftRight(..)) =>
            {
                ([operands[0], one], Some((select, start)))
            }
            _ => (operands, None),
        };
        let operands = operands.map(masked);
        let saves = restart.is_some() || operands.iter().any(|it| it.1 != 0);
        (has_cells && nets[net].range.bits() >= NARROWEST && saves).then_some(Self { operands, carry, restart })
    }
}

/// The text of its module.
pub fn definition(name: &str, primitives: Primitives) -> String {
    // A cell passes the carry on where its operands differ, as its table's top eight bits say. Else it gives its first.
    let cells = "    localparam CELLS = (WIDTH + 1) / 2;
    localparam [2 * CELLS - 1:0] FLIP_A = INVERT_A, FLIP_BOTH = INVERT_A ^ INVERT_B, FLIP_START = INVERT_A ^ START;
    wire [2 * CELLS - 1:0] left = a, right = b, result;
    wire [CELLS:0] carries;
    genvar i;
    generate for (i = 0; i < 2 * CELLS; i = i + 2) begin : pair
        CCU2C #(
            .INIT0({FLIP_BOTH[i] ? 4'h9 : 4'h6, FLIP_START[i] ? 4'h5 : 4'ha, 4'h0, FLIP_A[i] ? 4'h5 : 4'ha}),
            .INJECT1_0(\"NO\"),
            .INIT1({FLIP_BOTH[i + 1] ? 4'h9 : 4'h6, FLIP_START[i + 1] ? 4'h5 : 4'ha, 4'h0, FLIP_A[i + 1] ? 4'h5 : 4'ha}),
            .INJECT1_1(\"NO\")
        ) cells (
            .A0(left[i]), .B0(right[i]), .C0(keep_b), .D0(1'b1), .S0(result[i]), .CIN(carries[i / 2]),
            .A1(left[i + 1]), .B1(right[i + 1]), .C1(keep_b), .D1(1'b1), .S1(result[i + 1]), .COUT(carries[i / 2 + 1])
        );
    end endgenerate
    assign carries[0] = carry;
    assign sum = result[WIDTH - 1:0];
";
    // The double inversion keeps Yosys from merging adders in a row.
    let portable =
        "    assign sum = ~(~((a ^ INVERT_A) + (keep_b ? b ^ INVERT_B : START) + {{(WIDTH - 1){1'b0}}, carry}));\n";
    let header = "#(
    parameter WIDTH = 2,
    parameter [WIDTH - 1:0] INVERT_A = 0, INVERT_B = 0, START = 0
) (
    input wire [WIDTH - 1:0] a,
    input wire [WIDTH - 1:0] b,
    input wire keep_b,
    input wire carry,
    output wire [WIDTH - 1:0] sum
);";
    let doc =
        comment("An adder that first inverts some bits of its operands. While keep_b is low, START stands in for b.");
    format!("{doc}module {name} {header}\n{}endmodule\n", primitives.or_else(cells, portable))
}
