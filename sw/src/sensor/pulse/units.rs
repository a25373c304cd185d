//! Units of time and current, as headings and options spell them.

use unicode_normalization::UnicodeNormalization;

pub(super) struct Quantity {
    /// Each unit's spellings in lower case, and its size in milliseconds or nanoamperes.
    units: &'static [(&'static [&'static str], f64)],
}

pub(super) const TIME: Quantity = Quantity {
    units: &[
        (&["s", "sec", "secs", "second", "seconds"], 1e3),
        (&["ms", "msec", "millisecond", "milliseconds"], 1.0),
        (&["us", "usec", "microsecond", "microseconds"], 1e-3),
        (&["ns", "nsec", "nanosecond", "nanoseconds"], 1e-6),
        (&["min", "mins", "minute", "minutes"], 6e4),
        (&["h", "hr", "hour", "hours"], 3.6e6),
    ],
};

pub(super) const CURRENT: Quantity = Quantity {
    units: &[
        (&["a", "amp", "amps", "ampere", "amperes", "ampdc", "adc"], 1e9),
        (&["ma", "milliamps", "milliamperes"], 1e6),
        (&["ua", "microamps", "microamperes"], 1e3),
        (&["na", "nanoamps", "nanoamperes"], 1.0),
        (&["pa", "picoamps", "picoamperes"], 1e-3),
        (&["fa", "femtoamps", "femtoamperes"], 1e-6),
    ],
};

pub(super) const VOLTAGE: Quantity = Quantity { units: &[(&["v", "mv", "uv", "volt", "volts", "voltdc"], 1.0)] };

/// In lower case, with no spaces or brackets, and one spelling of micro, minus, times and raised digits.
fn plain(text: &str) -> String {
    let letter = |c: char| match c {
        'μ' => Some('u'),
        '−' | '–' => Some('-'),
        '×' | '*' | '·' => Some('x'),
        c => Some(c).filter(|&c| !c.is_whitespace() && !"()[]{}".contains(c)),
    };
    // Origin's escapes for a Greek letter and a superscript.
    text.replace("\\g(m)", "u").replace("\\+", "^").to_lowercase().nfkc().filter_map(letter).collect()
}

/// The value of `10^-9`, `x10-9`, `1e-9` or `E-9`, once it is [`plain`].
fn power_of_ten(text: &str) -> Option<f64> {
    let text = text.trim_matches('x');
    let exponent = ["10^", "1e", "1.0e", "e", "10"].iter().find_map(|start| text.strip_prefix(start))?;
    exponent.starts_with('-').then(|| format!("1e{exponent}").parse().ok())?
}

impl Quantity {
    fn scaled(&self, text: &str, factor: impl Fn(&str) -> Option<f64>) -> Option<f64> {
        let text = plain(text);
        let spellings = self.units.iter().flat_map(|(names, size)| names.iter().map(move |name| (name, size)));
        spellings.into_iter().find_map(|(name, size)| {
            let rest =
                text.strip_suffix(name).or_else(|| text.strip_prefix(name).filter(|rest| rest.starts_with('x')))?;
            if rest.is_empty() { Some(*size) } else { Some(size * factor(rest)?) }
        })
    }

    /// The size of a unit that is the whole text, such as `nA`, `(ms)` or `10^-9 A`.
    pub fn unit(&self, text: &str) -> Option<f64> {
        // These look like units of current, and mean pascals, a missing value and a converter.
        let is_other = ["Pa", "NA", "ADC"].contains(&text.trim_matches(|c: char| !c.is_alphanumeric()));
        self.scaled(text, power_of_ten).filter(|_| !is_other)
    }

    /// The size of a unit or of any multiple of one, such as `2.5 uA`.
    pub fn amount(&self, text: &str) -> Option<f64> {
        self.scaled(text, |factor| power_of_ten(factor).or_else(|| factor.parse().ok())).filter(|size| size.is_finite())
    }

    /// The unit in a heading's brackets or at its end, as written, and its size. A lone letter outside brackets counts
    /// only if the heading `is_named` for the quantity: `Device A` has no unit.
    pub fn unit_in<'a>(&self, heading: &'a str, is_named: bool) -> Option<(&'a str, f64)> {
        let starts = heading.char_indices().filter(|(_, c)| " _/,([{".contains(*c)).map(|(at, c)| (at, c, at + 1));
        let mut ends = starts.flat_map(|(at, mark, start)| {
            let bracket = heading[start..].find([')', ']', '}']).filter(|_| "([{".contains(mark));
            [(at, mark, start, heading.len())].into_iter().chain(bracket.map(|end| (at, mark, start, start + end)))
        });
        ends.find_map(|(at, mark, start, end)| {
            let (name, unit) = (&heading[..at], heading[start..end].trim_matches(|c| " ()[]{}".contains(c)));
            let is_bracketed = "([{".contains(mark) || heading[start..].trim_start().starts_with(['(', '[', '{']);
            let after_number =
                !is_bracketed && name.rsplit([' ', '=']).next().is_some_and(|word| word.parse::<f64>().is_ok());
            // Outside the unit, a power of ten may multiply either the values or the unit.
            let outside = format!("{name}|{}", &heading[end..]).to_lowercase().replace(' ', "");
            let has_factor =
                ["10^", "10−", "10-", "1e", "x10", "×10", "*10"].iter().any(|factor| outside.contains(factor));
            let is_letter = unit.len() == 1 && !is_bracketed && !is_named;

            self.unit(unit).filter(|_| !(after_number || has_factor || is_letter)).map(|size| (unit, size))
        })
    }
}
