//! A spec's keys and values as a figure names them.

/// The endings of keys that give a unit.
const UNITS: [(&str, &str); 8] = [
    ("_ms", "ms"),
    ("_s", "s"),
    ("_na", "nA"),
    ("_hz", "Hz"),
    ("_mhz", "MHz"),
    ("_pj", "pJ"),
    ("_degrees", "degrees"),
    ("_bits", "bits"),
];

/// Keys that need other words than their own, with their names and units.
const KNOWN: [(&str, &str, &str); 49] = [
    ("sensor.rise_ms", "rise time constant", "ms"),
    ("sensor.decay_ms", "decay time constant", "ms"),
    ("sensor.slow_decay_ms", "slow decay time constant", "ms"),
    ("sensor.slow_share", "slow part", "share of photocurrent"),
    ("sensor.decay_stretch", "decay stretch exponent", ""),
    ("sensor.slow_rise_ms", "slow rise time constant", "ms"),
    ("sensor.persistent_share", "persistent part", "share of photocurrent"),
    ("sensor.facilitation", "facilitation", "share of first response"),
    ("sensor.facilitation_ms", "facilitation time constant", "ms"),
    ("sensor.nominal_decay_ms", "decay time that scenes are timed for", "ms"),
    ("sensor.start_settled", "pixels settled on the first light", ""),
    ("sensor.subtract_dark", "dark subtraction", ""),
    ("sensor.fixed_array", "one fixed array", ""),
    ("sensor.device_pairs", "pairs of devices", ""),
    ("sensor.drift_variation", "drift exponent variation", "s.d. / mean"),
    ("sensor.drift_time_s", "time since programming", "s"),
    ("sensor.energy.adc_step_pj", "energy of an ADC step", "pJ"),
    ("sensor.energy.bit_pj", "energy to read out a bit", "pJ"),
    ("sensor.energy.mac_pj", "energy of a multiply-accumulate", "pJ"),
    ("data.motion.brightness", "object brightness", "share of full light"),
    ("sensor.memory", "pixel memory", ""),
    ("sensor.variation", "pixel gain variation", "s.d. / mean"),
    ("sensor.dead_pixels", "dead pixels", "share of array"),
    ("sensor.kernel_size", "kernel size", "pixels"),
    ("sensor.maps", "kernel maps", ""),
    ("sensor.stride", "kernel stride", "pixels"),
    ("sensor.levels", "responsivity levels", ""),
    ("sensor.programming_error", "programming error", "s.d. / largest level"),
    ("sensor.adc_bits", "ADC resolution", "bits"),
    ("sensor.adc_full_scale_na", "ADC full scale", "nA"),
    ("sensor.frame_ms", "frame interval", "ms"),
    ("sensor.white", "data value of full light", ""),
    ("data.train", "training set", ""),
    ("data.test", "test set", ""),
    ("data.seed", "data seed", ""),
    ("data.motion.train", "training set size", "frames"),
    ("data.motion.test", "test set size", "frames"),
    ("data.motion.duration_ms", "scene duration", "ms"),
    ("data.motion.travel", "object travel", "share of array side"),
    ("data.motion.size", "object diameter", "share of array side"),
    ("data.motion.noise", "scene noise", "s.d. / full light"),
    ("training.batch_size", "batch size", "frames"),
    ("training.shift", "largest training shift", "pixels"),
    ("training.validation", "validation set", "share of frames"),
    ("precision.input", "input width", "bits"),
    ("precision.weights", "weight width", "bits"),
    ("precision.activations", "activation width", "bits"),
    ("hardware.frames_per_second", "required frame rate", "frames/s"),
    ("hardware.multipliers", "multiplier budget", ""),
];

/// What a key sets, and its unit, which may be empty.
fn quantity(key: &str) -> (String, &'static str) {
    let (name, unit) = match KNOWN.iter().find(|(known, ..)| *known == key) {
        Some(&(_, name, unit)) => (name.to_owned(), unit),
        None => {
            let (stem, unit) =
                UNITS.iter().find_map(|&(ending, unit)| Some((key.strip_suffix(ending)?, unit))).unwrap_or((key, ""));
            let sections = ["sensor.", "data.", "training.", "hardware."];
            let stem = sections.iter().find_map(|section| stem.strip_prefix(section)).unwrap_or(stem);
            let is_width = key.contains("precision.");
            (stem.split('.').map(part).collect::<Vec<_>>().join(" "), if is_width { "bits" } else { unit })
        }
    };
    (capital(&name), unit)
}

/// One step of a key. `layers[0]` is layer 1.
fn part(step: &str) -> String {
    let index = step.strip_prefix("layers[").and_then(|rest| rest.strip_suffix(']')?.parse::<u32>().ok());
    index.map_or_else(|| step.replace('_', " "), |index| format!("layer {}", u64::from(index) + 1))
}

fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// As in `Decay time constant (ms)`.
pub fn axis_label(key: &str) -> String {
    match quantity(key) {
        (name, "") => name,
        (name, unit) => format!("{name} ({unit})"),
    }
}

/// A value of YAML. Numbers, lists and paths stay as they are.
pub fn value(yaml: &str) -> String {
    match yaml {
        "true" => "on".into(),
        "false" => "off".into(),
        "null" => "default".into(),
        _ if yaml.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_') => {
            yaml.replace('_', " ").replace("sobel", "Sobel").replace("laplacian", "Laplacian")
        }
        _ => yaml.into(),
    }
}

/// As in `Decay time constant 20 ms`, for a legend.
pub fn setting(key: &str, yaml: &str) -> String {
    let (name, unit) = quantity(key);
    // A unit of several words defines a ratio, and would read badly after a number.
    match (yaml.parse::<f64>(), unit) {
        (Err(_), _) => format!("{name}: {}", value(yaml)),
        (Ok(_), unit) if unit.is_empty() || unit.contains(' ') => format!("{name} {yaml}"),
        (Ok(_), unit) => format!("{name} {yaml} {unit}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_become_words_with_units() {
        assert_eq!(axis_label("sensor.decay_ms"), "Decay time constant (ms)");
        assert_eq!(axis_label("sensor.read_noise_na"), "Read noise (nA)");
        assert_eq!(axis_label("layers[0].conv.filters"), "Layer 1 conv filters");
        assert_eq!(axis_label("training.learning_rate"), "Learning rate");
        assert_eq!(setting("sensor.adc_bits", "4"), "ADC resolution 4 bits");
        assert_eq!(setting("sensor.kernel", "sobel_x"), "Kernel: Sobel x");
        assert_eq!(setting("sensor.memory", "false"), "Pixel memory: off");
        assert_eq!(setting("data.train", "day_1.npz"), "Training set: day_1.npz");
    }
}
