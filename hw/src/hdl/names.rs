//! Keeps any text legal and inert in Verilog.

use std::collections::HashMap;

/// Reserved in Verilog or SystemVerilog, or by Icarus or Verilator.
const KEYWORDS: &str = "accept_on alias always always_comb always_ff always_latch and assert assign assume automatic \
    before begin bind bins binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker class \
    clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign default defparam \
    design disable dist do edge else end endcase endchecker endclass endclocking endconfig endfunction endgenerate \
    endgroup endinterface endmodule endpackage endprimitive endprogram endproperty endsequence endspecify endtable \
    endtask enum event eventually expect export extends extern final first_match for force foreach forever fork \
    forkjoin function generate genvar global highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies \
    import incdir include initial inout input inside instance int integer interconnect interface intersect join \
    join_any join_none large let liblist library local localparam logic longint macromodule mailbox matches medium \
    modport module nand negedge nettype new nexttime nmos nor noshowcancelled not notif0 notif1 null or output package \
    packed parameter pmos posedge primitive priority process program property protected pull0 pull1 pulldown pullup \
    pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randomize randsequence rcmos real realtime ref reg \
    reject_on release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 s_always s_eventually s_nexttime \
    s_until s_until_with scalared semaphore sequence shortint shortreal showcancelled signed small soft solve specify \
    specparam static std string strong strong0 strong1 struct super supply0 supply1 sync_accept_on sync_reject_on \
    table tagged task this throughout time timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior \
    trireg type typedef union unique unique0 unsigned until until_with untyped use uwire var vectored virtual void \
    wait wait_order wand weak weak0 weak1 while wildcard wire with within wone wor wreal xnor xor";

/// Leaves room for a prefix and a suffix in the name of a file.
const MAX_WISH: usize = 128;

/// A legal Verilog name that resembles `text`, and holds no doubled underscore.
pub fn identifier(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        format!("n{name}")
    } else if KEYWORDS.split(' ').any(|keyword| keyword == name) {
        format!("{name}_net")
    } else {
        name
    }
}

/// `text` as lines of comment. The third slash keeps tools from taking a line for a directive.
pub fn comment(text: &str) -> String {
    let line = |line: &str| format!("/// {}", line.replace(char::is_control, " "));
    text.lines().map(|text| line(text).trim_end_matches([' ', '\\']).to_owned() + "\n").collect()
}

/// Hands out [identifiers](identifier) that differ in more than case, so that they can name files too.
#[derive(Default)]
pub struct Names {
    /// For each name, the last number that was tried after it.
    taken: HashMap<String, usize>,
}

impl Names {
    pub fn claim(&mut self, wish: &str) -> String {
        let stem = identifier(&String::from_iter(wish.chars().take(MAX_WISH)));
        let mut name = stem.clone();
        while self.taken.contains_key(&name.to_ascii_lowercase()) {
            let number = self.taken.entry(stem.to_ascii_lowercase()).or_default();
            *number += 1;
            name = format!("{stem}_{number}");
        }
        self.taken.insert(name.to_ascii_lowercase(), 0);
        name
    }
}
