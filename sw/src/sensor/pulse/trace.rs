//! A trace of current against time, out of a file that may hold several.

use super::columns::{Column, Time, choose};
use super::headings::Headings;
use super::layout::{Block, blocks, cell_with_unit};
use super::readings::{Sample, is_missing, sift};
use super::units::TIME;
use super::workbook;
use crate::data::table::{is_number, with_text};
use crate::data::{Error, Fault, quote, reading, refuse};
use std::path::{Path, PathBuf};

const SAMPLES: std::ops::RangeInclusive<usize> = 20..=2_000_000;
/// A file may hold this many traces, or pieces of one between comments.
const MAX_BLOCKS: usize = 1000;

/// What the file does not say, or says wrongly, and the part of it to read.
#[derive(Clone, Debug, Default)]
pub struct TraceFormat {
    /// A unit, or a multiple of one such as `1e-6A`.
    pub time_unit: Option<String>,
    pub current_unit: Option<String>,
    /// The column of current, by its heading or else its number from 1.
    pub column: Option<String>,
    pub time_column: Option<String>,
    /// Which of the traces that follow each other or fill several sheets, from 1.
    pub trace: Option<usize>,
    /// The first and last time to keep, with a unit or in the file's.
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub path: PathBuf,
    /// In ascending order.
    pub times_ms: Vec<f64>,
    pub currents_na: Vec<f64>,
    /// Sentences on the columns and units that were used, and the readings that were left out.
    pub notes: Vec<String>,
}

/// Samples in the file's units, over which the time never goes back.
struct Sweep {
    /// Where it starts.
    place: String,
    columns: (Time, Column),
    samples: Vec<Sample>,
}

impl Trace {
    pub fn read(path: &Path, format: &TraceFormat) -> Result<Self, Error> {
        let is = |extension: &str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
        let trace = if is("xlsx") || is("xlsm") {
            reading(path, || {
                let sheets = workbook::sheets(path)?;
                parse(sheets.iter().map(|(name, text)| (Some(name.as_str()), text.as_str())), format)
            })
        } else {
            with_text(path, |text| parse([(None, text)], format))
        };
        Ok(Self { path: path.to_owned(), ..trace? })
    }
}

/// Reads a file's text, or each of a workbook's named sheets.
pub(super) fn parse<'a>(
    sheets: impl IntoIterator<Item = (Option<&'a str>, &'a str)>,
    format: &TraceFormat,
) -> Result<Trace, Fault> {
    let (mut sweeps, mut unread) = (Vec::new(), None);
    for (name, text) in sheets {
        let sheet = name.map(|name| format!("sheet {}, ", quote(name))).unwrap_or_default();
        let (mut headings, blocks, first) = (None::<Headings>, blocks(text), sweeps.len());
        if blocks.len() > MAX_BLOCKS {
            refuse!("a file may have at most {MAX_BLOCKS} tables of readings");
        }
        for block in blocks {
            // After a comment, the table goes on under the same headings.
            let own = Headings::of(&block).map(|own| (choose(&block, &own, format), own));
            let earlier = headings.take().filter(|earlier| earlier.columns.len() == block.width());
            let is_header =
                |own: &Headings| own.columns.iter().any(|column| column.names_time() || column.time_unit().is_some());
            let (columns, used) = match (own, earlier) {
                (Some((columns, own)), earlier) if earlier.is_none() || is_header(&own) => (columns, own),
                (_, earlier) => {
                    let used = earlier.unwrap_or_else(|| Headings::blank(&block));
                    (choose(&block, &used, format), used)
                }
            };
            headings = Some(used);
            match columns {
                Ok(columns) => read_block(&block, columns, (&sheet, first), &mut sweeps)?,
                // Other tables, such as settings, may stand beside the trace.
                Err(fault) if unread.as_ref().is_none_or(|(size, _)| block.size() > *size) => {
                    unread = Some((block.size(), fault))
                }
                Err(_) => {}
            }
        }
        if let Some(cell) = sweeps.is_empty().then(|| cell_with_unit(text)).flatten() {
            let message = format!(
                "cells such as {} hold units; keep only the numbers, and put units in the headings",
                quote(&cell)
            );
            unread = Some((text.len(), Fault(message)));
        }
    }
    let longest = sweeps.iter().map(|sweep| sweep.samples.len()).max();
    let places: Vec<String> = sweeps.iter().skip(1).take(1).map(|sweep| sweep.place.clone()).collect();
    sweeps.retain(|sweep| sweep.samples.len() >= *SAMPLES.start());
    let (count, least) = (sweeps.len(), SAMPLES.start());
    let mut notes = Vec::new();
    let sweep = match (count, format.trace, unread) {
        (0, _, Some((_, fault))) => return Err(fault),
        (0, ..) if !places.is_empty() => {
            refuse!("{}: the time goes backwards; it must rise over {least} rows", places[0])
        }
        (0, ..) => refuse!(
            "a trace needs {least} rows of time and current, and this has {}",
            longest.map_or("fewer".into(), |rows| rows.to_string())
        ),
        (1, None | Some(1), _) => sweeps.remove(0),
        (_, Some(number), _) if (1..=count).contains(&number) => sweeps.remove(number - 1),
        (_, Some(number), _) => refuse!("there is no trace {number}; the file has {count}"),
        (_, None, _) => {
            let [first, second] = [0, 1].map(|at| &sweeps[at].place);
            refuse!(
                "there are {count} traces, the first from {first} and the next from {second}; choose one by adding: --trace 1"
            )
        }
    };
    if !places.is_empty() || sweep.place.starts_with("sheet") {
        notes.push(format!("The trace has {} rows, from {}.", sweep.samples.len(), sweep.place));
    }
    sweep.into_trace(format, notes)
}

/// Adds the block's rows to the last of the sheet's sweeps, which start at `first`, or to new ones.
fn read_block(
    block: &Block,
    columns: (Time, Column),
    (sheet, first): (&str, usize),
    sweeps: &mut Vec<Sweep>,
) -> Result<(), Fault> {
    block.with_table(|table| {
        let (mut rows, mut count) = (table.rows(), 0.0);
        let mut goes_on = sweeps[first..].last().is_some_and(|sweep| sweep.columns == columns);
        while let Some(row) = rows.next()? {
            let time = match &columns.0 {
                Time::Clock([start, step]) => start + step * count,
                // A total, or the end of a shorter trace beside others.
                Time::Column(time)
                    if !is_number(row.cell(time.index)) && !row.cell(time.index).contains(char::is_numeric) =>
                {
                    continue;
                }
                Time::Column(time) if is_missing(row.cell(time.index)) => continue,
                Time::Column(time) => table.number(row, time.index)?,
            };
            if row.width > block.width() && row.cells().skip(block.width()).all(is_number) {
                table.check_width(row, block.width())?;
            }
            let at = columns.1.index;
            let current = if is_missing(row.cell(at)) { f64::NAN } else { table.number(row, at)? };
            let before = sweeps.last().and_then(|sweep| sweep.samples.last());
            if !goes_on || before.is_some_and(|before| time < before.0) {
                if sweeps.len() == MAX_BLOCKS {
                    refuse!("{}: the time keeps going backwards; it must rise", sweeps[1].place);
                }
                sweeps.push(Sweep {
                    place: format!("{sheet}line {}", row.line),
                    columns: columns.clone(),
                    samples: Vec::new(),
                });
            }
            let samples = &mut sweeps.last_mut().expect("there is a sweep").samples;
            if samples.len() == *SAMPLES.end() {
                refuse!("a trace may have at most {} samples", SAMPLES.end());
            }
            samples.push((time, current));
            (goes_on, count) = (true, count + 1.0);
        }
        Ok(())
    })
}

impl Sweep {
    fn into_trace(self, format: &TraceFormat, mut notes: Vec<String>) -> Result<Trace, Fault> {
        let Self { columns: (time, current), mut samples, .. } = self;
        let (ms, time) = match time {
            Time::Column(Column { size, description, .. }) => (size, description),
            Time::Clock([_, step]) => (1e3, format!("a sample every {step} s")),
        };
        notes.extend([format!("Time: {time}."), format!("Current: {}.", current.description)]);
        let bound = |option: &str, given: &Option<String>, otherwise: f64| {
            let Some(given) = given else { return Ok(otherwise) };
            let found = given.parse::<f64>().ok().or_else(|| Some(TIME.amount(given)? / ms));
            found.ok_or_else(|| Fault(format!("--{option}: {} is no time, such as 2.5 or 40ms", quote(given))))
        };
        let window = bound("from", &format.from, f64::NEG_INFINITY)?..=bound("to", &format.to, f64::INFINITY)?;
        let (first, last) = (samples[0].0, samples[samples.len() - 1].0);
        samples.retain(|(time, _)| window.contains(time));
        if samples.len() < *SAMPLES.start() {
            refuse!(
                "--from and --to leave {} rows of the times {first} to {last}, and a trace needs {}",
                samples.len(),
                SAMPLES.start()
            );
        }
        let dropped = sift(&mut samples).join(", ");
        if samples.len() < *SAMPLES.start() {
            refuse!("a trace needs {} readings, and this has {} besides {dropped}", SAMPLES.start(), samples.len());
        }
        notes.extend((!dropped.is_empty()).then(|| format!("Readings left out: {dropped}.")));
        let (times_ms, currents_na) =
            samples.into_iter().map(|(time, reading)| (time * ms, reading * current.size)).unzip();
        Ok(Trace { path: PathBuf::new(), times_ms, currents_na, notes })
    }
}
