//! A design's stream ports, as every emitted file names them.

use super::{Example, fill};
use hw::blocks::Stream;
use hw::design::Design;

pub(super) struct StreamPort {
    /// Such as `s_axis` or `m1_axis`.
    pub name: String,
    pub is_input: bool,
    /// Among the inputs, or among the outputs.
    pub index: usize,
    pub stream: Stream,
    /// The file that holds its example frames, a beat to a line.
    pub hex_file: String,
    /// Where its codes start in an [`Example`]'s input or output.
    start: usize,
}

impl StreamPort {
    /// The inputs, then the outputs.
    pub fn all(design: &Design) -> Vec<Self> {
        let outputs: Vec<_> = design.outputs.iter().map(|output| output.stream).collect();
        let mut ports = Vec::new();
        for (is_input, side, streams) in [(true, "inputs", &design.inputs), (false, "outputs", &outputs)] {
            for (index, &stream) in streams.iter().enumerate() {
                let name = if is_input { design.input_port(index) } else { design.output_port(index) };
                let hex_file = format!("{}_{}.hex", design.name, if streams.len() == 1 { side } else { &name });
                let start = streams[..index].iter().map(|stream| stream.elements()).sum();
                ports.push(Self { name, is_input, index, stream, hex_file, start });
            }
        }
        ports
    }

    pub fn codes<'a>(&self, example: &'a Example) -> &'a [i32] {
        let frame = if self.is_input { &example.input } else { &example.output };
        &frame[self.start..][..self.stream.elements()]
    }
}

/// Repeats each line of `template` that holds `@s@` for every input, and each that holds `@m@` for every output, with
/// the port's name in that place. Such a line may also ask for the port's `@index@`, `@bits@`, `@beats@` and `@hex@`.
pub(super) fn for_each_port(template: &str, ports: &[StreamPort]) -> String {
    let line = |line: &str| {
        let key = |port: &StreamPort| if port.is_input { "s" } else { "m" };
        let copy = |port: &StreamPort| {
            let (bits, beats) = (port.stream.lanes * port.stream.pitch() as usize, port.stream.beats());
            fill(
                line,
                &[
                    (key(port), &port.name),
                    ("index", &port.index),
                    ("bits", &bits),
                    ("beats", &beats),
                    ("hex", &port.hex_file),
                ],
            )
        };
        let copies = ports.iter().filter(|port| line.contains(&format!("@{}@", key(port)))).map(copy);
        copies.reduce(|lines, line| lines + &line).unwrap_or_else(|| line.to_owned())
    };
    template.split_inclusive('\n').map(line).collect()
}
