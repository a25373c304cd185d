//! What tuning found, as a spec, a table and a plot.

use super::Setting;
use crate::error::{At, Error, Result};
use crate::figures::{Axis, Figure, Plot, Series, Style};
use crate::hardware::Hardware;
use crate::report::numbers::{count, rate};
use crate::spec::Document;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Marks a file that may be replaced.
const HEADER: &str = "# Written by systole tune.";

/// One precision, trained or calibrated.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Empty for the spec as it is.
    pub settings: Vec<Setting>,
    /// On the validation frames, in percent, and the standard error of its difference from float's.
    pub score: f64,
    pub uncertainty: f64,
    pub is_within_loss: bool,
    /// The plan, or why there is none.
    pub design: std::result::Result<Hardware, String>,
    pub(super) merit: f64,
}

pub struct Tuned {
    /// The spec, with the settings of `best`.
    pub document: Document,
    pub best: Trial,
    pub trials: Vec<Trial>,
    /// The score of the spec's own network in float, what that measures, and on how many frames.
    pub float: f64,
    pub measure: &'static str,
    pub frames: usize,
    pub(super) has_goal: bool,
}

impl Trial {
    pub fn in_words(&self) -> String {
        let design = self.design.as_ref().map_or("no design".into(), |design| {
            format!(
                "about {} frames/s in {} logic cells",
                rate(design.frames_per_second),
                count(design.resources.logic_cells)
            )
        });
        format!("{design}, {:.2}%{}", self.score, if self.is_within_loss { "" } else { ", which loses too much" })
    }
}

/// The files that go with a tuned spec.
fn figure_paths(spec: &Path) -> [PathBuf; 2] {
    ["trials.svg", "trials.csv"].map(|extension| spec.with_extension(extension))
}

/// Fails if writing a tuned spec there would replace a file that tuning did not write.
pub fn check_output(path: &Path) -> Result<()> {
    let is_own = std::fs::read(path).is_ok_and(|bytes| bytes.starts_with(HEADER.as_bytes()));
    let taken =
        figure_paths(path).into_iter().chain([path.into()]).find(|file| !is_own && file.symlink_metadata().is_ok());
    taken.map_or(Ok(()), |file| {
        Err(Error::input(format!("{} exists already", file.display())).help("give another name with -o"))
    })
}

impl Tuned {
    /// The chosen settings, by layer, under a heading.
    pub fn table(&self) -> Vec<Vec<String>> {
        let cell = |value: Option<u32>| value.map_or("-".into(), |value| value.to_string());
        let row = |it: &Setting| vec![it.name.clone(), cell(it.weights), cell(it.activations), cell(it.sparsity)];
        let heading = ["layer", "weight bits", "activation bits", "pruned (%)"].map(String::from).into();
        std::iter::once(heading).chain(self.best.settings.iter().map(row)).collect()
    }

    pub fn summary(&self) -> String {
        let Self { float, measure, frames, .. } = self;
        let (best, own) = (self.best.in_words(), self.trials[0].in_words());
        format!(
            "Tuned: {best}.\nBefore: {own}.\nThat is the {measure} on {} validation frames; float has {float:.2}%.",
            count(*frames)
        )
    }

    /// The score of each trial against its speed, or with a goal its size.
    pub fn figure(&self) -> Figure {
        let point = |trial: &Trial| {
            let design = trial.design.as_ref().ok()?;
            Some((
                if self.has_goal { design.resources.logic_cells as f64 } else { design.frames_per_second },
                trial.score,
            ))
        };
        let others = |within: bool| {
            self.trials.iter().filter(move |it| it.is_within_loss == within && it.settings != self.best.settings)
        };
        let mut series = vec![
            Series::new("Chosen", Style::Markers, point(&self.best)),
            Series::new("Within the loss", Style::Markers, others(true).filter_map(point)),
            Series::new("Loses too much", Style::Markers, others(false).filter_map(point)),
        ];
        series.retain(|series| !series.points.is_empty());
        let x = Axis::log(if self.has_goal { "Logic cells, estimated" } else { "Frame rate, estimated (frames/s)" });
        Plot { x, y: Axis::linear(format!("Validation {} (%)", self.measure)), series }.figure()
    }

    /// Writes the spec, and the plot beside it. Returns the plot's path.
    pub fn write(&self, path: &Path) -> Result<PathBuf> {
        check_output(path)?;
        let notes: String = self.summary().lines().map(|line| format!("# {line}\n")).collect();
        let (spec, [(_, svg), (_, csv)]) =
            (format!("{HEADER}\n{notes}{}", self.document.to_yaml(path)?), self.figure().files(""));
        let (folder, [svg_path, csv_path]) =
            (std::path::absolute(path).at(path)?.with_file_name(""), figure_paths(path));
        std::fs::create_dir_all(&folder).at(&folder)?;
        for (path, text) in [(path, spec), (&svg_path, svg), (&csv_path, csv)] {
            let mut file =
                tempfile::Builder::new().make_in(&folder, |name| std::fs::File::create_new(name)).at(&folder)?;
            file.write_all(text.as_bytes()).and_then(|()| file.persist(path).map_err(|error| error.error)).at(path)?;
        }
        Ok(svg_path)
    }
}
