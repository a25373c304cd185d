//! A fitted pulse response, as a spec's `sensor:` section and as a figure.

use crate::error::Result;
use crate::figures::{Axis, Figure, Plot, Series, Style, csv, stack};
use crate::folder::{self, Stage};
use crate::progress::Progress;
use std::path::Path;
use sw::sensor::{Estimate, Pulse, Trace};

/// A constant whose standard error is a larger share of it gets a warning.
const TRUSTED_ERROR: f64 = 0.1;
/// A residual this many times the noise has a shape of its own.
const STRUCTURED_RESIDUAL: f64 = 1.5;

/// Writes `sensor.yaml`, `fit.svg` and `fit.csv`, and returns the first's text.
pub fn publish(trace: &Trace, pulse: &Pulse, root: &Path, progress: &dyn Progress) -> Result<String> {
    let section = section(trace, pulse);
    let files = figure(trace, pulse).files("fit").into_iter().chain([("sensor.yaml".into(), section.clone())]);
    folder::mention_edited(&folder::publish(root, Stage::Fit, |out| folder::write_all(out, files))?, progress);
    Ok(section)
}

fn significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

fn section(trace: &Trace, pulse: &Pulse) -> String {
    let line = |key: &str, value: f64, remark: String| {
        format!("  {:<26} # {remark}\n", format!("{key}: {}", significant(value, 3)))
    };
    let fitted = |key: &str, Estimate { value, error }: Estimate| {
        let doubt = if error > TRUSTED_ERROR * value.abs() { "; the trace hardly fixes this" } else { "" };
        let error = if error < 1e3 * value.abs().max(1.0) { significant(error, 1).to_string() } else { "any".into() };
        line(key, value, format!("± {error}{doubt}"))
    };
    let (rise, dark) = (pulse.rise_ms, pulse.dark_current_na);
    let rise = match pulse.is_rise_assumed {
        true => line("rise_ms", rise.value, "assumed, not measured: a fifth of the gap that hides the rise".into()),
        false => fitted("rise_ms", rise),
    };
    let dark = match dark.value < 0.0 {
        true => line(
            "dark_current_na",
            0.0,
            format!("the baseline is {} nA, taken as an offset", significant(dark.value, 3)),
        ),
        false => fitted("dark_current_na", dark),
    };
    let constants = [
        ("decay_ms", Some(pulse.decay_ms)),
        ("decay_stretch", pulse.decay_stretch),
        ("slow_decay_ms", pulse.slow.map(|(constant, _)| constant)),
        ("slow_share", pulse.slow.map(|(_, share)| share)),
        ("slow_rise_ms", pulse.slow_rise_ms),
        ("persistent_share", pulse.persistent_share),
        ("facilitation", pulse.facilitation),
        ("facilitation_ms", pulse.facilitation_ms),
        ("photocurrent_na", Some(pulse.photocurrent_na)),
    ];
    let constants: String = constants.into_iter().filter_map(|(key, estimate)| Some(fitted(key, estimate?))).collect();
    // The notes quote the file's headings, which may hold what YAML forbids or takes for the end of a line.
    let printable =
        |c: char| if c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c) { ' ' } else { c };
    let comment = |note: &String| format!("# {}\n", note.chars().map(printable).collect::<String>());
    let comments: String = trace.notes.iter().chain(&findings(pulse)).map(comment).collect();
    format!("{comments}sensor:\n{rise}{constants}{dark}")
}

/// What the fit found besides the sensor's constants.
fn findings(pulse: &Pulse) -> Vec<String> {
    let (count, [on, off]) = (pulse.light_ms.len(), pulse.light_ms[0]);
    // Three digits of the pulse's length, however late it comes.
    let digits = 3 + (off.abs() / (off - on)).log10().clamp(0.0, 12.0) as usize;
    let light = |[on, off]: [f64; 2]| format!("from {} to {} ms", significant(on, digits), significant(off, digits));
    let percent = |at: usize| significant(100.0 * pulse.peaks[at], 3);
    let mut findings = vec![match count {
        1 => format!("Light {}.", light([on, off])),
        _ => format!(
            "{count} pulses of light, the first {} and the last {}.",
            light([on, off]),
            light(pulse.light_ms[count - 1])
        ),
    }];
    findings.extend((count > 1).then(|| format!("Paired-pulse facilitation index (A2/A1): {}%.", percent(1))));
    findings.extend((count > 2).then(|| format!("The last peak is {}% of the first.", percent(count - 1))));
    findings.extend(pulse.is_reversed.then(|| "The readings are negative; the currents below are their sizes.".into()));
    findings.extend(
        pulse
            .drift_na
            .map(|drift| format!("The baseline drifts by {} nA over the trace.", significant(drift.value, 3))),
    );
    let left_over = pulse.left_over.map(|share| significant(100.0 * share.value, 2));
    findings.extend(
        left_over.map(|percent| format!("At the start, {percent}% of the photocurrent is left from earlier light.")),
    );
    let [residual, noise] = [pulse.residual_na, pulse.noise_na].map(|na| significant(na, 3));
    findings.push(format!("RMS residual {residual} nA, noise {noise} nA."));
    findings.extend(
        (residual > STRUCTURED_RESIDUAL * noise).then(|| "The residual is more than noise: look at its plot.".into()),
    );
    findings
}

fn figure(trace: &Trace, pulse: &Pulse) -> Figure {
    let residuals: Vec<f64> =
        trace.currents_na.iter().zip(&pulse.fitted_na).map(|(measured, fit)| measured - fit).collect();
    let series = |name, style, values: &[f64]| {
        Series::new(name, style, trace.times_ms.iter().copied().zip(values.iter().copied()))
    };
    let plot = |label, series| Plot { x: Axis::linear("Time (ms)"), y: Axis::linear(label), series };
    let fit = vec![series("Measured", Style::Dots, &trace.currents_na), series("Fit", Style::Line, &pulse.fitted_na)];
    let svg = stack(&plot("Current (nA)", fit), &plot("Residual (nA)", vec![series("", Style::Dots, &residuals)]));
    let columns = [&trace.times_ms, &trace.currents_na, &pulse.fitted_na, &residuals];
    let rows =
        (0..residuals.len()).map(|sample| columns.map(|column| significant(column[sample], 9).to_string()).to_vec());
    let header = ["time_ms", "measured_nA", "fit_nA", "residual_nA"].map(String::from).to_vec();
    Figure { svg, csv: csv([header].into_iter().chain(rows)) }
}
