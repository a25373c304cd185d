//! The report in words and tables, for the terminal and for the page.

use super::Report;
use super::numbers::{count, duration, percent, rate, usage};
use crate::hardware::Hardware;
use crate::loadable::Weights;
use crate::model::{Calibration, Errors, Fidelity, Regression};
use crate::synth::Synthesis;
use hw::cost::Resources;
use hw::target::Target;
use std::path::Path;
use sw::quantise::Finding;

const WIDTHS_SHOWN: usize = 8;

/// Aligns the first column to the left, and the others to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let rest = row.iter().zip(&widths).skip(1).map(|(cell, &width)| format!("  {cell:>width$}"));
        format!("{:1$}{2}", row[0], widths[0], rest.collect::<String>()).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Each resource by name, with its share of the target.
pub fn resources(used: Resources, target: Option<Target>) -> [(&'static str, String); 4] {
    let capacity = target.map(|target| target.capacity.by_name());
    std::array::from_fn(|at| (used.by_name()[at].0, usage(used.by_name()[at].1, capacity.map(|all| all[at].1))))
}

fn speed(hardware: &Hardware) -> String {
    format!(
        "{} cycles a frame on {} multipliers, latency {} cycles; {} frames/s and {} if clocked at {} MHz",
        count(hardware.cycles_per_frame),
        hardware.multipliers,
        count(hardware.latency_cycles),
        rate(hardware.frames_per_second),
        duration(1e3 * hardware.latency_cycles as f64 / hardware.clock_mhz),
        hardware.clock_mhz
    )
}

fn size(hardware: &Hardware) -> String {
    let parts = resources(hardware.resources, hardware.settings.target()).map(|(name, used)| format!("{used} {name}"));
    let clock = hardware.fmax_mhz.map_or(String::new(), |mhz| format!("; up to about {mhz} MHz"));
    let rams = hardware.weights.map(|weights| weights.single_port_rams).filter(|&rams| rams > 0);
    let rams = rams.map_or(String::new(), |rams| format!(", {rams} SPRAM blocks"));
    format!("{}{rams} on {}{clock}", parts.join(", "), hardware.target.as_deref().unwrap_or("an ECP5"))
}

pub fn plan_table(hardware: &Hardware) -> String {
    let row = |name: &str, figures: [usize; 3], resources: Resources| {
        let figures = figures.into_iter().chain(resources.by_name().map(|(_, used)| used));
        std::iter::once(name.to_owned()).chain(figures.map(count)).collect()
    };
    let headings = ["layer", "MACs", "cycles", "multipliers"].into_iter();
    let mut rows = vec![headings.chain(hardware.resources.by_name().map(|(name, _)| name)).map(String::from).collect()];
    rows.extend(
        hardware
            .layers
            .iter()
            .map(|layer| &layer.plan)
            .map(|it| row(&it.name, [it.macs, it.cycles, it.multipliers], it.resources)),
    );
    rows.push(row(
        "design",
        [hardware.macs_per_frame, hardware.cycles_per_frame, hardware.multipliers],
        hardware.resources,
    ));
    format!("{}\nrate        {}\nestimate    {}\n", table(&rows), speed(hardware), size(hardware))
}

pub fn calibration(report: &Report) -> String {
    let frames = count(report.data.train_frames);
    match report.data.calibration {
        Calibration::TrainingSet => format!("Calibrated on {frames} frames that are apart from the test set."),
        Calibration::TestSet => format!("Calibrated on all {frames} frames, with none held out; --test gives others."),
        Calibration::RandomInputs => "Calibrated on random inputs.".into(),
        Calibration::ModelsOwn => "The model's own scales and bit widths are kept.".into(),
    }
}

/// The frames that accuracy is measured on.
pub fn scored_frames(report: &Report) -> String {
    let frames = count(report.data.test_frames);
    match report.data.calibration {
        Calibration::TestSet => format!("the {frames} frames that calibrated it, which are not held out"),
        _ => format!("{frames} test frames"),
    }
}

/// The check of fixed point against float, and what it changed.
pub fn fidelity(report: &Report) -> String {
    let Some(Fidelity { check, grown, far_value, .. }) = &report.fidelity else {
        let cause = match (report.data.input_ranges.first(), report.data.calibration) {
            (Some(_), _) => "there are too few frames; give more with --data",
            (None, Calibration::RandomInputs | Calibration::ModelsOwn) => {
                "there are no real frames; give some with --data"
            }
            (None, _) => "these weights are from an earlier release; build them again",
        };
        return format!("Accuracy is unchecked, because {cause}.");
    };
    // Shows the findings on held-out frames, and any other that fails.
    let shown = |finding: &&Finding| finding.held_out || !finding.holds();
    let mut findings: Vec<String> = check.findings.iter().filter(shown).map(ToString::to_string).collect();
    findings.extend(check.findings.first().filter(|_| findings.is_empty()).map(ToString::to_string));
    let mut text = format!("Against float, at worst: {}.", findings.join("; "));
    if !grown.is_empty() {
        let mut widths: Vec<String> = grown.iter().take(WIDTHS_SHOWN).map(ToString::to_string).collect();
        widths.extend((grown.len() > WIDTHS_SHOWN).then(|| format!("and {} more", grown.len() - WIDTHS_SHOWN)));
        text += &format!(" Widths that grew, in bits: {}.", widths.join(", "));
        text.extend(far_value.iter().map(|far| format!(" Note that {far}.")));
    }
    text
}

pub const SOFTMAX: &str = "The final softmax is left out: the outputs are its inputs, and the highest one wins.";

pub fn saturation(values: usize) -> String {
    format!("{} input values lie outside the port's range, and saturate", count(values))
}

/// How some outputs compare with their labels or targets, as the end of a sentence.
pub fn score(accuracy: Option<f64>, errors: Option<&Errors>) -> String {
    let accuracy = accuracy.map(|accuracy| format!("; accuracy {}", percent(accuracy)));
    accuracy.or(errors.map(|errors| format!("; {errors}"))).unwrap_or_default()
}

/// Says how many test frames are not held out, if any.
pub fn repeats(report: &Report) -> Option<String> {
    let (repeated, frames) = (report.data.repeated_frames.filter(|&repeated| repeated > 0)?, report.data.test_frames);
    Some(format!("{} of the {} test frames repeat frames of the training set", count(repeated), count(frames)))
}

pub fn summary(report: &Report) -> String {
    let mut lines: Vec<_> = report.warnings.iter().map(|warning| ("warning", warning.clone())).collect();
    if let (Some(float), Some(fixed)) = (report.accuracy.float, report.accuracy.fixed) {
        let (float, fixed) = (percent(float), percent(fixed));
        lines.push(("accuracy", format!("float {float}, fixed point {fixed} on {}", scored_frames(report))));
    }
    if let Some(regression @ Regression { float, fixed, .. }) = &report.regression {
        lines.push(("error", format!("float {float}, fixed point {fixed} on {}", scored_frames(report))));
        lines.extend(regression.by_target().map(|line| ("by target", line)));
    }
    lines.extend(repeats(report).map(|line| ("data", line)));
    lines.push(("check", fidelity(report)));
    lines.extend(report.softmax_left_out.then(|| ("output", SOFTMAX.into())));
    lines.push(match &report.training {
        Some(training) => (
            "training",
            format!("{} images/s. {}", rate(training.images_per_second), training.fit.describe(training.loss)),
        ),
        None => ("scales", calibration(report)),
    });
    lines.extend(report.cost.iter().flat_map(super::cost::lines));
    if let Some(hardware) = &report.hardware {
        lines.extend([("hardware", speed(hardware)), ("estimate", size(hardware))]);
        lines.extend(hardware.weights.map(|Weights { bytes, signature, .. }| {
            (
                "weights",
                format!("weights.bin has {} bytes, for the design with the signature {signature:08x}", count(bytes)),
            )
        }));
    }
    if let Some(simulation) = &report.simulation {
        let score = score(simulation.accuracy, simulation.errors.as_ref());
        let verdict = format!(
            "{} frames, {} mismatches with the integer reference{score}",
            count(simulation.frames),
            simulation.mismatches
        );
        lines.push(("simulation", if simulation.frames == 0 { "skipped".into() } else { verdict }));
        if simulation.stalled_frames > 0 {
            let frames = count(simulation.stalled_frames);
            lines.push(("stalls", format!("{frames} of those frames went through with every port pausing at random")));
        }
        if simulation.timed_frames > 0 && simulation.mismatches == 0 {
            let frames = simulation.timed_frames;
            lines.push(("video", format!("{frames} went through in the source's timing, and no beat was held back")));
        }
        lines.extend((simulation.saturated_inputs > 0).then(|| ("input", saturation(simulation.saturated_inputs))));
    }
    lines.iter().map(|(topic, line)| format!("{topic:12}{line}\n")).collect()
}

/// The estimates beside what the tools found, under a row of headings.
pub fn synthesis_rows(hardware: &Hardware, synthesis: &Synthesis) -> Vec<Vec<String>> {
    let stage = if synthesis.fmax_mhz.is_some() { "routed" } else { "synthesis only" };
    let mut rows = vec![vec![synthesis.target.clone(), "estimate".into(), stage.into()]];
    let [estimated, found] =
        [synthesis.estimate, synthesis.resources].map(|it| resources(it, Target::named(&synthesis.target)));
    rows.extend(
        estimated.into_iter().zip(found).map(|((name, estimated), (_, found))| vec![name.into(), estimated, found]),
    );
    if let Some(fmax) = synthesis.fmax_mhz {
        let estimate = synthesis.estimated_mhz.unwrap_or(hardware.clock_mhz);
        let row = |name: &str, at: &dyn Fn(f64) -> f64| vec![name.into(), rate(at(estimate)), rate(at(fmax))];
        rows.push(row("Fmax (MHz)", &|mhz| mhz));
        rows.push(row("frames/s", &|mhz| mhz * 1e6 / hardware.cycles_per_frame as f64));
        rows.push(row("latency (ns)", &|mhz| 1e3 * hardware.latency_cycles as f64 / mhz));
    }
    rows
}

pub fn synthesis_table(report: &Report, folder: &Path) -> String {
    let (Some(hardware), Some(synthesis)) = (&report.hardware, &report.synthesis) else { return String::new() };
    let mut text = table(&synthesis_rows(hardware, synthesis));
    text.extend(synthesis.limit().map(|limit| format!("\nThe clock is held back by {limit}.\n")));
    if let (Some(board), Some(bitstream)) = (hardware.settings.board(), &synthesis.bitstream) {
        let bitstream = folder.join(bitstream);
        text += &format!("\nTiming is met at the board's {:.2} MHz. Load it and run it with:\n", hardware.clock_mhz);
        text += &format!("  openFPGALoader -b {} {}\n", board.loader_name, bitstream.display());
        text += &format!("  systole predict {} --port PORT --data FILE -o OUT.npy\n", folder.display());
    }
    text
}
