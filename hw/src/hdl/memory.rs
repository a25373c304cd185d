//! The Verilog of one memory: an array that any tool takes, and beside it any primitives.

use super::primitives::MemoryText;
use super::wires::{hex, span};
use crate::circuit::{Contents, Memory, MemoryStyle, Primitives, Range};

/// A deeper ROM is read from a file.
const DEEPEST_INLINE_ROM: usize = 16;

/// The bits of each of a ROM's words, the lowest first.
pub(super) fn rom_words(memory: &Memory) -> Option<Vec<Vec<bool>>> {
    let Contents::Rom(values) = &memory.contents else { return None };
    let field = |(&value, range): (&i64, &Range)| (0..range.bits()).map(move |bit| value >> bit & 1 == 1);
    let word = |word: &[i64]| word.iter().zip(&memory.fields).flat_map(field).collect();
    Some(values.chunks(memory.fields.len()).map(word).collect())
}

fn attributes(is_rom: bool, style: MemoryStyle) -> &'static str {
    match (is_rom, style) {
        (_, MemoryStyle::Loaded) | (true, MemoryStyle::Auto) => "",
        (_, MemoryStyle::SinglePort) => "(* ram_style = \"huge\" *) ",
        (true, MemoryStyle::Block(_)) => "(* rom_style = \"block\" *) ",
        // Yosys reads `rom_block` first. Vivado reads only `rom_style`, where gates are called distributed.
        (true, MemoryStyle::Distributed | MemoryStyle::Logic) => {
            "(* rom_block = \"logic\", rom_style = \"distributed\" *) "
        }
        (false, MemoryStyle::Auto) => "(* no_rw_check *) ",
        (false, MemoryStyle::Block(_)) => "(* no_rw_check, ram_style = \"block\" *) ",
        (false, MemoryStyle::Distributed) => "(* no_rw_check, ram_style = \"distributed\" *) ",
        (false, MemoryStyle::Logic) => "(* no_rw_check, ram_style = \"registers\" *) ",
    }
}

/// The statements, and the name and text of any image that they read.
pub(super) fn statements(
    memory: &MemoryText<'_>,
    style: MemoryStyle,
    primitives: Option<Primitives>,
    module_name: &str,
) -> (String, Option<(String, String)>) {
    let MemoryText { name, depth, width, word, ref address, .. } = *memory;
    let mut text = format!("{}reg {}{name} [0:{}];\n", attributes(memory.rom.is_some(), style), span(width), depth - 1);
    let mut image = None;
    if let Some(words) = memory.rom.map(|words| words.iter().map(|bits| hex(bits))) {
        if depth <= DEEPEST_INLINE_ROM {
            let line = |(address, word)| format!("    {name}[{address}] = {width}'h{word};\n");
            text += &format!("initial begin\n{}end\n", words.enumerate().map(line).collect::<String>());
        } else {
            let file = format!("{module_name}__{name}.mem");
            text += &format!("initial $readmemh(\"{file}\", {name});\n");
            image = Some((file, words.map(|word| word + "\n").collect()));
        }
    }
    let mut address = address.clone();
    let mut clocked = Vec::from_iter(memory.write.iter().map(|write| match style {
        MemoryStyle::SinglePort => {
            let bits = span(super::address_bits(depth) as usize);
            text += &format!("wire {bits}{name}__address = ({}) ? {} : {address};\n", write.enable, write.address);
            address = format!("{name}__address");
            format!("if ({}) {name}[{address}] <= {};\n    else", write.enable, write.data)
        }
        _ => format!("if ({}) {name}[{}] <= {};", write.enable, write.address, write.data),
    }));
    let mut source = format!("{name}[{address}]");
    for register in &["read", "output"][..1 + usize::from(memory.output_register)] {
        text += &format!("reg {}{name}__{register};\n", span(width));
        clocked.push(format!("{}{name}__{register} <= {source};", memory.condition()));
        source = format!("{name}__{register}");
    }
    text += &format!("always @(posedge aclk) begin\n    {}\nend\nassign {word} = {source};\n", clocked.join("\n    "));
    if let (Some(primitives), MemoryStyle::Block(shape)) = (primitives, style) {
        text = primitives.or_else(&primitives.memory(memory, shape), &text);
    }
    (text, image)
}
