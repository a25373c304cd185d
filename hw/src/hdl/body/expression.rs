//! The Verilog expression for one net's logic.

use super::Writer;
use crate::circuit::{Module, NetId, Op, Range};
use crate::hdl::Inverting;
use crate::hdl::wires::span;

/// A longer expression gets a wire of its own.
const LONGEST_OPERAND: usize = 48;

/// A wider one is written as a subtraction. For `<`, Yosys taps the carry chain in the middle, which cuts it in two.
const WIDEST_PLAIN_COMPARISON: u32 = 4;

/// By net: whether an adder reads it, with nothing but copies between them.
pub(super) fn feeds_adder(module: &Module) -> Vec<bool> {
    let mut feeds = vec![false; module.nets.len()];
    for (net, definition) in module.nets.iter().enumerate().rev() {
        let is_adder = matches!(definition.op, Op::Add(..) | Op::AddCarry(..) | Op::Subtract(..) | Op::Less(..));
        if is_adder || (feeds[net] && matches!(definition.op, Op::Copy(_))) {
            definition.op.operands().for_each(|operand| feeds[operand] = true);
        }
    }
    feeds
}

impl Writer<'_> {
    /// The logic that gives the low `width` bits of a net.
    pub(super) fn expression(&mut self, net: NetId, width: u32) -> String {
        if let Some(adder) = Inverting::of(self.module, net).filter(|_| width > 1) {
            return self.inverting_adder(adder, width);
        }
        let (nets, feeds_adder) = (&self.module.nets, self.feeds_adder[net]);
        // Yosys merges adders in a row into one of several operands, which takes three times the cells. This parts them.
        let apart = |sum: String| if feeds_adder { format!("~(~({sum}))") } else { sum };
        let mut infix = |operator: &str, nets: &[NetId]| {
            nets.iter().map(|&net| self.operand(net, width)).collect::<Vec<_>>().join(operator)
        };
        match nets[net].op {
            Op::Xor(a, b) if width == 1 && nets[b].op == Op::Constant(1) => match self.operand(a, 1) {
                inverted if inverted.starts_with('!') => inverted[1..].to_owned(),
                plain => format!("!{plain}"),
            },
            Op::Add(a, b) => apart(infix(" + ", &[a, b])),
            Op::AddCarry(a, b, carry) => apart(infix(" + ", &[a, b, carry])),
            Op::Subtract(a, b) => apart(infix(" - ", &[a, b])),
            Op::And(a, b) => infix(" & ", &[a, b]),
            Op::Or(a, b) => infix(" | ", &[a, b]),
            Op::Xor(a, b) => infix(" ^ ", &[a, b]),
            Op::Multiply(a, b) => self.signed_infix(" * ", [a, b], |range, signed| {
                (range.bits() + u32::from(signed && !range.signed())).min(width)
            }),
            Op::Equal(a, b) | Op::Less(a, b) => {
                let is_less = matches!(nets[net].op, Op::Less(..));
                let common = self.range(a).widened().union(self.range(b).widened()).bits();
                if is_less && common > WIDEST_PLAIN_COMPARISON {
                    return self.borrow(a, b, common);
                }
                self.signed_infix(if is_less { " < " } else { " == " }, [a, b], |_, _| common)
            }
            Op::Mux { select, one, zero } => {
                format!("{} ? {} : {}", self.operand(select, 1), self.operand(one, width), self.operand(zero, width))
            }
            Op::Input => panic!("{}: nothing drives the net {:?}", self.module.kind, nets[net].name),
            _ => unreachable!("sources and wiring have no expression"),
        }
    }

    fn inverting_adder(&mut self, Inverting { operands, carry, restart }: Inverting, width: u32) -> String {
        let number = |value: i64| format!("{width}'h{:x}", value & (i64::MAX >> (63 - width)));
        let [(a, invert_a), (b, invert_b)] = operands.map(|(net, mask)| {
            let bits = self.resized(net, width);
            (self.wires.read(&bits), number(mask))
        });
        let carry = carry.map_or("1'd0".into(), |carry| self.value(carry, 1));
        let (keep, start) = restart.map_or(("1'd1".into(), 0), |(keep, start)| {
            let bits = self.bits(keep);
            (self.wires.read(&bits), start)
        });
        let (sum, bits) = self.declare("wire", &format!("{}_out", self.subject), width as usize);
        let module = self.body.adder.insert(format!("{}__adder", self.name));
        let parameters = format!("{width}, {invert_a}, {invert_b}, {}", number(start));
        let pins = format!(".a({a}),\n    .b({b}),\n    .keep_b({keep}), .carry({carry}), .sum({sum})");
        self.body.code += &format!("{module} #({parameters}) {sum}__adder (\n    {pins}\n);\n");
        self.wires.read(&bits)
    }

    /// The sign of `a - b`.
    fn borrow(&mut self, a: NetId, b: NetId, width: u32) -> String {
        let [a, b] = [a, b].map(|net| {
            let bits = self.resized(net, width + 1);
            self.wires.read(&bits)
        });
        let (name, bits) = self.wires.add(&format!("{}_margin", self.subject), width as usize + 1);
        self.body.code += &format!("wire {}{name} = {a} - {b};\n", span(bits.len()));
        self.wires.read(&bits[width as usize..])
    }

    /// An operation that is signed if either operand is.
    fn signed_infix(&mut self, operator: &str, nets: [NetId; 2], width: impl Fn(Range, bool) -> u32) -> String {
        let signed = nets.iter().any(|&net| self.range(net).signed());
        let operands = nets.map(|net| {
            let bits = self.resized(net, width(self.range(net), signed));
            let text = self.wires.read(&bits);
            if signed { format!("$signed({text})") } else { text }
        });
        operands.join(operator)
    }

    /// The logic of a nameless net, for its only reader to write out in place.
    fn inlined(&mut self, net: NetId, width: u32) -> Option<String> {
        let definition = &self.module.nets[net];
        if self.bits[net].is_some() || self.readers[net] != 1 || !self.labels[net].is_empty() {
            return None;
        }
        match definition.op {
            _ if width > definition.range.bits() => None,
            Op::Copy(a) => self.inlined(a, width),
            Op::ShiftRight(..) | Op::Join { .. } => None,
            _ => Some(self.expression(net, width)),
        }
    }

    /// A net at a width, as it can stand beside any operator.
    fn operand(&mut self, net: NetId, width: u32) -> String {
        let bits = match self.inlined(net, width) {
            // A product takes its width from the signal that it is assigned to.
            Some(text) if text.len() > LONGEST_OPERAND || text.contains('*') => self.wire(net, width, &text),
            Some(text) if text.contains(' ') => return format!("({text})"),
            Some(text) => return text,
            None => self.resized(net, width),
        };
        self.wires.read(&bits)
    }

    /// A net at a width, as it can stand alone.
    pub(super) fn value(&mut self, net: NetId, width: u32) -> String {
        self.inlined(net, width).unwrap_or_else(|| self.operand(net, width))
    }
}
