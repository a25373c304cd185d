//! A chip's own DSP blocks and block RAMs, with their registers switched on. Synthesis does not infer those registers.
//!
//! Names that hold a doubled underscore are private to this text, since no other signal has one.

pub(crate) mod chain;
mod ecp5;
mod gowin;
mod ice40;

use super::wires::{hex, span};
use crate::circuit::{BlockShape, DspPorts, Library, Primitives, Range};

/// The address pins of a block RAM, on which narrower addresses stand at the top.
const ADDRESS_PINS: u32 = 14;
/// The pins of a DSP block's factor.
const FACTOR_PINS: u32 = 18;
/// A block's contents are given in this many parameters, of 288 bits each.
const CONTENT_ROWS: usize = 64;

/// How one family's primitives are instantiated.
struct Cells {
    /// The macro that asks for them in a design with no target.
    request: &'static str,
    /// On `left__pins`, `right__pins` and `product__pins`, given whether each factor is signed.
    dsp: fn([bool; 2]) -> String,
    block_ram: fn(&BlockRam<'_>) -> String,
}

fn cells(library: Library) -> Option<&'static Cells> {
    match library {
        Library::Ecp5 => Some(&ecp5::CELLS),
        Library::Gowin => Some(&gowin::CELLS),
        Library::Ice40 => None,
    }
}

/// One block of a memory. Its buses are wires, of the full width of their pins.
struct BlockRam<'a> {
    name: String,
    bits: usize,
    output_register: bool,
    /// Those of a ROM, nine bits to a byte, and the first in the lowest place.
    contents: Vec<bool>,
    read_address: String,
    read_enable: &'a str,
    write_address: String,
    write_enable: String,
    input: String,
    output: String,
}

impl BlockRam<'_> {
    /// The number and the bits of each row of the contents that is not all zeros.
    fn rows(&self) -> impl Iterator<Item = (usize, &[bool])> {
        self.contents.chunks(288).enumerate().filter(|(_, row)| row.contains(&true))
    }
}

impl Primitives {
    /// The macro under which the Verilog takes the primitives.
    pub fn guard(self) -> &'static str {
        cells(self.library).filter(|_| self.on_request).map_or("SYNTHESIS", |cells| cells.request)
    }

    pub(super) fn or_else(self, own: &str, portable: &str) -> String {
        format!("`ifdef {}\n{own}`else\n{portable}`endif\n", self.guard())
    }

    /// The body of a DSP block's module.
    pub(super) fn dsp(self, ports @ DspPorts { factors, product }: DspPorts) -> String {
        let Some(cells) = cells(self.library) else { return ice40::dsp(ports) };
        let pins = |(name, range): (&str, Range)| {
            let value = if range.signed() { format!("$signed({name})") } else { name.into() };
            format!("wire [{}:0] {name}__pins = {value};\n", FACTOR_PINS - 1)
        };
        let inputs: String = ["left", "right"].into_iter().zip(factors).map(pins).collect();
        let cell = (cells.dsp)(factors.map(Range::signed));
        format!("{inputs}wire [35:0] product__pins;\n{cell}assign product = product__pins[{}:0];\n", product.bits() - 1)
    }

    /// The blocks of a memory, which drive its word.
    pub(super) fn memory(self, memory: &MemoryText<'_>, shape: BlockShape) -> String {
        let MemoryText { name, depth, width, ref enable, output_register, .. } = *memory;
        let cells = cells(self.library).expect("only a library with cells is given to memories");
        let (is_rom, banks, low_bits) = (memory.write.is_none(), depth.div_ceil(shape.words), shape.words.ilog2());
        let pitch = if is_rom { width } else { width.next_multiple_of(shape.bits) };
        let (blocks, bank_bits) = (shape.blocks(depth, width, is_rom), banks.next_power_of_two().ilog2());

        // Below a write address are the enables of its bytes.
        let byte_enables = if shape.bits >= 18 { (1 << (shape.bits / 9)) - 1 } else { 0 };
        let addresses = [("read", &memory.address, 0)].into_iter();
        let mut text = String::new();
        for (side, address, low) in addresses.chain(memory.write.iter().map(|it| ("write", &it.address, byte_enables)))
        {
            text += &format!("wire {}{name}__{side} = {address};\n", span((low_bits + bank_bits) as usize));
            let (top, spare) = (format!("{name}__{side}[{}:0]", low_bits - 1), ADDRESS_PINS - low_bits);
            let pins = if spare == 0 { top } else { format!("{{{top}, {spare}'d{low}}}") };
            text += &format!("wire [{}:0] {name}__{side}_pins = {pins};\n", ADDRESS_PINS - 1);
        }
        text.extend(
            memory.write.iter().map(|write| format!("wire [{}:0] {name}__data = {};\n", pitch - 1, write.data)),
        );

        for block in 0..blocks {
            let (first, block) = (block * shape.bits, format!("{name}__block{block}"));
            let slice = format!("{name}__data[{}:{}]", first % pitch + shape.bits - 1, first % pitch);
            let input = if is_rom { "36'd0" } else { &slice };
            text += &format!("wire [35:0] {block}_in = {input};\nwire [35:0] {block}_out;\n");
            let write_enable = memory.write.as_ref().map_or("1'b0".into(), |write| match banks {
                1 => write.enable.clone(),
                _ => format!("({}) && ({name}__write >> {low_bits}) == {}", write.enable, first / pitch),
            });
            text += &(cells.block_ram)(&BlockRam {
                bits: shape.bits,
                output_register,
                contents: memory.rom.map_or(Vec::new(), |words| contents(words, shape, first)),
                read_address: format!("{name}__read_pins"),
                read_enable: enable.as_deref().unwrap_or("1'b1"),
                write_address: format!("{name}__{}_pins", if is_rom { "read" } else { "write" }),
                write_enable,
                input: format!("{block}_in"),
                output: format!("{block}_out"),
                name: block,
            });
        }

        let outputs = (0..blocks).rev().map(|block| format!("{name}__block{block}_out[{}:0]", shape.bits - 1));
        text += &format!("wire [{}:0] {name}__banks = {{{}}};\n", blocks * shape.bits - 1, lines(outputs, 3));
        let mut choices: Vec<_> =
            (0..banks).map(|bank| format!("{name}__banks[{}:{}]", bank * pitch + width - 1, bank * pitch)).collect();
        if banks > 1 {
            let bank = format!("{name}__read >> {low_bits}");
            let [first, second] = [1, 2].map(|cycle| format!("{name}__bank_d{cycle}"));
            text += &format!("reg [{}:0] {first}, {second};\n", bank_bits - 1);
            let (condition, late) = (memory.condition(), if output_register { &second } else { &first });
            text += &format!(
                "always @(posedge aclk) {condition}begin\n    {first} <= {bank};\n    {second} <= {first};\nend\n"
            );
            for bit in 0..bank_bits {
                let choose = |pair: &[String]| match pair {
                    [zero, one] => format!("({late}[{bit}] ? {one}\n    : {zero})"),
                    _ => pair[0].clone(),
                };
                choices = choices.chunks(2).map(choose).collect();
            }
        }
        text + &format!("assign {} = {};\n", memory.word, choices[0])
    }
}

/// A memory's size, and its signals as expressions.
pub(super) struct MemoryText<'a> {
    pub name: &'a str,
    pub depth: usize,
    pub width: usize,
    pub output_register: bool,
    /// The bits of each word, the lowest first.
    pub rom: Option<&'a [Vec<bool>]>,
    pub address: String,
    pub enable: Option<String>,
    pub write: Option<WriteText>,
    /// The wire that it drives.
    pub word: &'a str,
}

pub(super) struct WriteText {
    pub address: String,
    pub enable: String,
    pub data: String,
}

impl MemoryText<'_> {
    /// What stands before a statement that reads the memory.
    pub fn condition(&self) -> String {
        self.enable.as_ref().map_or(String::new(), |enable| format!("if ({enable}) "))
    }
}

/// What the block holds that gives a ROM's bits from `first` on, counting through its banks.
fn contents(words: &[Vec<bool>], shape: BlockShape, first: usize) -> Vec<bool> {
    let (width, mut contents) = (words[0].len(), vec![false; CONTENT_ROWS * 288]);
    for address in 0..shape.words {
        for (bit, column) in (first..first + shape.bits).enumerate() {
            let place = address * shape.bits + bit;
            // Words of under nine bits leave out the ninth of each byte.
            let place = if shape.bits < 9 { place + place / 8 } else { place };
            contents[place] = words.get(column / width * shape.words + address).is_some_and(|it| it[column % width]);
        }
    }
    contents
}

/// A list, with so many items on each line.
fn lines(items: impl IntoIterator<Item = String>, per_line: usize) -> String {
    Vec::from_iter(Vec::from_iter(items).chunks(per_line).map(|line| line.join(", "))).join(",\n    ")
}

/// An instance, whose parameters and pins come in lines.
fn instance(cell: &str, parameters: &[String], name: &str, pins: &[String]) -> String {
    format!("{cell} #(\n    {}\n) {name} (\n    {}\n);\n", parameters.join(",\n    "), pins.join(",\n    "))
}

fn constant(bits: &[bool]) -> String {
    format!("{}'h{}", bits.len(), hex(bits))
}
