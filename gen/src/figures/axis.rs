//! An axis: its range, and round numbers to mark along it.

#[derive(Clone, Debug, Default)]
pub struct Axis {
    /// With its unit, as in `Time (ms)`.
    pub label: String,
    /// Logarithmic; points that are not positive are left out of the picture.
    pub log: bool,
    /// If any are given, the value `i` stands for the name `i`.
    pub names: Vec<String>,
    /// On a y axis in percent: what guessing scores, drawn as a line.
    pub chance: Option<f64>,
    /// On a y axis: what the error bars are, for the legend. Unless given, they are one standard deviation.
    pub bars: Option<String>,
}

/// An axis fitted to its values.
pub(super) struct Scale {
    log: bool,
    /// In decades if `log`.
    range: [f64; 2],
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn linear(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    pub fn log(label: impl Into<String>) -> Self {
        Self { log: true, ..Self::linear(label) }
    }

    pub fn named(label: impl Into<String>, names: Vec<String>) -> Self {
        Self { names, ..Self::linear(label) }
    }

    pub fn with_chance(self, percent: f64) -> Self {
        Self { chance: Some(percent), ..self }
    }

    pub fn with_bars(self, definition: impl Into<String>) -> Self {
        Self { bars: Some(definition.into()), ..self }
    }

    pub(super) fn shows(&self, value: f64) -> bool {
        value.is_finite() && !(self.log && value <= 0.0)
    }

    pub(super) fn cell(&self, value: f64) -> String {
        self.names.get(value as usize).cloned().unwrap_or_else(|| (value as f32).to_string())
    }

    pub(super) fn fit(&self, values: impl Iterator<Item = f64>, most_ticks: usize) -> Scale {
        if !self.names.is_empty() {
            let ticks = self.names.iter().enumerate().map(|(at, name)| (at as f64, name.clone())).collect();
            return Scale { log: false, range: [-0.5, self.names.len() as f64 - 0.5], ticks };
        }
        let values: Vec<f64> = values.chain(self.chance).filter(|&value| self.shows(value)).collect();
        let placed = || values.iter().map(|&value| if self.log { value.log10() } else { value });
        let (low, high) = (placed().reduce(f64::min).unwrap_or(0.0), placed().reduce(f64::max).unwrap_or(1.0));
        let around_one_value = if self.log { 0.35 } else { 0.1 * high.abs().max(0.1) };
        let margin = if high - low > 1e-6 * high.abs() { 0.05 * (high - low) } else { around_one_value };
        let range = [low - margin, high + margin];
        let ticks = if self.log {
            log_ticks(range, most_ticks)
        } else {
            linear_ticks(range, most_ticks, values.iter().all(|value| value.fract() == 0.0))
        };
        Scale { log: self.log, range, ticks: ticks.into_iter().map(|tick| (tick, number(tick))).collect() }
    }
}

impl Scale {
    /// Where `value` lies between the axis's ends, which are drawn at `from` and `to`.
    pub fn place(&self, value: f64, [from, to]: [f64; 2]) -> f64 {
        let value = if self.log { value.max(f64::MIN_POSITIVE).log10() } else { value };
        from + (to - from) * ((value - self.range[0]) / (self.range[1] - self.range[0])).clamp(0.0, 1.0)
    }
}

fn linear_ticks([low, high]: [f64; 2], most: usize, whole: bool) -> Vec<f64> {
    let least = ((high - low) / most as f64).max(f64::from(whole));
    let decade = 10_f64.powf(least.log10().floor());
    let step =
        [1.0, 2.0, 5.0].map(|step| step * decade).into_iter().find(|&step| step >= least).unwrap_or(10.0 * decade);
    ((low / step).ceil() as i64..=(high / step).floor() as i64).map(|count| count as f64 * step).collect()
}

fn log_ticks([low, high]: [f64; 2], most: usize) -> Vec<f64> {
    let at = |steps: &[f64]| -> Vec<f64> {
        let decades = low.floor() as i32..=high.ceil() as i32;
        let ticks = decades.flat_map(|decade| steps.iter().map(move |step| step * 10_f64.powi(decade)));
        ticks.filter(|tick| (low..=high).contains(&tick.log10())).collect()
    };
    let (fine, decades) = (at(&[1.0, 2.0, 5.0]), at(&[1.0]));
    match fine.len() {
        0..=2 => linear_ticks([10_f64.powf(low), 10_f64.powf(high)], most, false),
        count if count <= most + 1 => fine,
        _ => decades.iter().copied().step_by(decades.len().div_ceil(most)).collect(),
    }
}

/// A short form of a round number, with a typographic minus.
pub(super) fn number(value: f64) -> String {
    let short: f64 = format!("{value:.8e}").parse().unwrap_or(value);
    let plain = short == 0.0 || (1e-4..1e6).contains(&short.abs());
    (if plain { short.to_string() } else { format!("{short:e}") }).replace('-', "−")
}
