//! Splits a deep memory that is not in block RAM, so that its read takes both of its cycles.

use crate::circuit::{Builder, Contents, Instance, Memory, MemoryStyle, Module, Op};

/// The most words that gates, and LUT RAM, look up in one short cycle.
const ROM_BANK_WORDS: usize = 128;
const RAM_BANK_WORDS: usize = 64;

fn bank_words(memory: &Memory) -> usize {
    if memory.is_rom() { ROM_BANK_WORDS } else { RAM_BANK_WORDS }
}

/// Replaces each such memory of the module with an instance.
pub(super) fn split_deep_memories(module: &mut Module) {
    let is_deep = |it: &Memory| {
        let is_block = matches!(it.style, MemoryStyle::Block(_) | MemoryStyle::SinglePort);
        it.output_register && it.depth > bank_words(it) && !is_block && (!it.is_rom() || it.enable.is_none())
    };
    let deep: Vec<_> = (0..module.memories.len()).filter(|&index| is_deep(&module.memories[index])).collect();
    for &index in &deep {
        let (memory, instance) = (&module.memories[index], module.instances.len());
        let mut inputs = vec![vec![memory.address]];
        inputs.extend(memory.enable.map(|enable| vec![enable]));
        if let Contents::Ram { address, enable, data } = &memory.contents {
            inputs.extend([vec![*address], vec![*enable], data.clone()]);
        }
        let banked = banked(memory, module, &inputs);
        module.instances.push(Instance { name: memory.name.clone(), module: banked, inputs });
        for net in &mut module.nets {
            if let Op::Read { memory, field } = net.op
                && memory == index
            {
                net.op = Op::Output { instance, port: 0, field };
            }
        }
    }
    if !deep.is_empty() {
        *module = std::mem::take(module).finished();
    }
}

/// `inputs` are the nets of `parent` that drive each port.
fn banked(memory: &Memory, parent: &Module, inputs: &[Vec<usize>]) -> Module {
    let (words, fields) = (bank_words(memory), memory.fields.len());
    let mut module = Builder::elaborate(|b| {
        let wires =
            |nets: &Vec<usize>| Vec::from_iter(nets.iter().map(|&net| b.wire(parent.nets[net].range.widened())));
        let mut outside = Vec::from_iter(inputs.iter().map(wires)).into_iter();
        b.module(
            "banks",
            "banked_memory",
            &format!("A memory of {} words, in banks of {words}.", memory.depth),
            || {
                let mut port = |name: &str| b.input_bus(name, &outside.next().unwrap_or_default(), None);
                let address = port("address")[0];
                let enable = memory.enable.map_or(b.constant(1), |_| port("enable")[0]);
                let write = (!memory.is_rom()).then(|| (port("write_address")[0], port("write")[0], port("data")));
                b.stage("Reads every bank, and then chooses among their words.");
                let banks = b.each("bank", 0..memory.depth.div_ceil(words), |bank| match (&memory.contents, &write) {
                    (Contents::Rom(values), _) => {
                        let value = |word: usize, field: usize| {
                            values[(bank * words + word).min(memory.depth - 1) * fields + field]
                        };
                        let columns = (0..fields).map(|field| (0..words).map(|word| value(word, field)).collect());
                        b.rom("words", address.low_bits(words.ilog2()), &Vec::from_iter(columns))
                    }
                    (_, write) => {
                        let (at, on, data) = write.as_ref().expect("a RAM has a write port");
                        let is_written = *on & (*at >> words.ilog2()).low_bits(bank_bits(memory)).equals(bank as i64);
                        b.ram(
                            "words",
                            words,
                            data,
                            (at.low_bits(words.ilog2()), is_written),
                            (address.low_bits(words.ilog2()), enable),
                        )
                    }
                });
                let bank = (address >> words.ilog2()).register_if("bank", enable);
                let word = b.each("field", memory.fields.iter().enumerate(), |(field, &range)| {
                    let chosen = bank.choose(&Vec::from_iter(banks.iter().map(|word| word[field]))).within(range);
                    chosen.register_if("word", enable)
                });
                b.output_bus("word", &word, None);
            },
        );
    });
    module.memories.iter_mut().for_each(|bank| bank.style = memory.style);
    module
}

fn bank_bits(memory: &Memory) -> u32 {
    memory.depth.div_ceil(bank_words(memory)).next_power_of_two().ilog2()
}
