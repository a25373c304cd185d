//! The ports' formats and sizes, for the C program that feeds a design.

use super::fill;
use super::ports::StreamPort;
use crate::model::ByChannel;
use crate::plan::Plan;
use sw::fixed::Model;

pub(super) fn header(plan: &Plan, model: &Model, classes: &[String], image_bytes: usize) -> String {
    let (name, upper) = (&plan.design.name, plan.design.name.to_ascii_uppercase());
    let port = |port: &StreamPort| {
        let (bus, (_, shape, described)) = (port.bus, port.tensor(&plan.design, model));
        let (bytes, all) = (bus.pitch() as usize / 8, bus.range);
        let sign = if all.signed() { "" } else { "u" };
        let kind = if bytes == 3 { "typedef int32_t".into() } else { format!("typedef {sign}int{}_t", 8 * bytes) };
        let [low, high] = [all.low, all.high].map(|code| code.clamp(-i64::from(i32::MAX), i32::MAX.into()));
        let function = if port.is_input { ENCODE } else { DECODE };
        fill(
            &[PORT, function].concat(),
            &[
                ("port", &format!("{name}_{}", port.name)),
                ("PORT", &format!("{upper}_{}", port.name.to_ascii_uppercase())),
                ("height", &shape.height),
                ("width", &shape.width),
                ("channels", &shape.channels),
                ("elements", &bus.elements),
                ("bits", &all.bits()),
                ("signed", &u8::from(all.signed())),
                ("low", &low),
                ("high", &high),
                ("bytes", &bytes),
                ("lanes", &bus.lanes),
                ("beat", &(bus.bits() / 8)),
                ("frame", &(bus.elements * bytes)),
                ("padded", &(bus.beats() * bus.bits() / 8)),
                ("typedef", &kind),
                ("units", &described.differing_channels().unwrap_or(1)),
                ("scales", &numbers(&described.scale, described.differing_channels())),
                ("zeros", &numbers(&described.zero_point, described.differing_channels())),
            ],
        )
    };
    let names: String = classes.iter().map(|class| format!(" \\\n    {},", string(class))).collect();
    let classes = match classes.len() {
        0 => String::new(),
        count => format!("\n#define {upper}_CLASSES {count}\n#define {upper}_CLASS_NAMES {{{names} \\\n}}\n"),
    };
    let weights = plan.design.interface.weights.map_or(String::new(), |port| {
        let sizes = [("BEAT_BYTES", port.lanes), ("IMAGE_BYTES", image_bytes), ("SIGNATURE", port.signature as usize)];
        sizes
            .into_iter()
            .fold("\n".into(), |text, (what, value)| text + &format!("#define {upper}_W_AXIS_{what} {value}u\n"))
    });
    fill(
        include_str!("templates/header.h"),
        &[
            ("top", &plan.design.top()),
            ("NAME", &upper),
            ("cycles", &plan.cycles_per_frame),
            ("hz", &(plan.clock_mhz * 1e6).round()),
            ("classes", &classes),
            ("weights", &weights),
            ("ports", &StreamPort::all(&plan.design).iter().map(port).collect::<String>()),
        ],
    )
}

const PORT: &str = include_str!("templates/header_port.h");

const ENCODE: &str = "
/* The nearest code, with ties to even, for an element of a frame. */
static inline @port@_code @port@_encode(double value, size_t element) {
    static const double scale[] = @PORT@_SCALES, zero_point[] = @PORT@_ZERO_POINTS;
    size_t at = element % @PORT@_UNITS;
    double whole = floor(zero_point[at]), code = nearbyint(value / scale[at] + (zero_point[at] - whole)) + whole;
    return (@port@_code)fmin(fmax(code, @PORT@_LEAST), @PORT@_MOST);
}
";

const DECODE: &str = "
/* The real value of an element of a frame. */
static inline double @port@_decode(@port@_code code, size_t element) {
    static const double scale[] = @PORT@_SCALES, zero_point[] = @PORT@_ZERO_POINTS;
    return (code - zero_point[element % @PORT@_UNITS]) * scale[element % @PORT@_UNITS];
}
";

fn numbers(numbers: &ByChannel, channels: Option<usize>) -> String {
    Vec::from_iter((0..channels.unwrap_or(1)).map(|channel| numbers.get(channel).to_string())).join(", ")
}

/// Any text, as a C string.
fn string(text: &str) -> String {
    let byte = |byte: u8| match byte {
        b' ' | b'_' | b'-' | b'.' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(byte).collect::<String>())
}
