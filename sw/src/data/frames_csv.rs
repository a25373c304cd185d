//! Tables with a frame in each row.

use super::samples::Contents;
use super::table::{Row, Table, is_number};
use super::targets::found;
use super::{Fault, Labels, MAX_FRAME_ELEMENTS, Schema, Values, quote, refuse};
use std::collections::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

const LABEL_NAMES: [&str; 3] = ["label", "labels", "class"];
/// The column of a regression that names none.
const TARGET_NAMES: [&str; 3] = ["target", "targets", "label"];
/// Columns that number the rows.
const INDEX_NAMES: [&str; 3] = ["id", "index", "unnamed: 0"];
const RECORDING_NAME: &str = "recording";
const SUMMARY_NAMES: [&str; 5] = ["total", "totals", "sum", "mean", "average"];

fn is_one_of(names: &[&str], cell: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(cell))
}

fn label_column(header: &[String]) -> Option<usize> {
    LABEL_NAMES.iter().find_map(|name| header.iter().position(|cell| is_one_of(&[name], cell)))
}

/// The columns of a regression's targets. `None` if it names none, and no column has a usual name.
fn target_columns(header: &[String], names: &[String]) -> Option<Result<Vec<usize>, Fault>> {
    let usual = TARGET_NAMES.iter().find_map(|name| header.iter().position(|cell| is_one_of(&[name], cell)));
    match names {
        [] => usual.map(|column| Ok(vec![column])),
        _ => Some(named_columns(header, names, "which `data.targets` names")),
    }
}

/// `elements` is what the network takes. `expected` has the columns that it was trained on, if they had names.
pub(super) fn read(text: &str, elements: usize, expected: &Schema) -> Result<Contents, Fault> {
    let names = expected.columns.as_deref();
    let firsts = [&expected.columns, &expected.targets].into_iter().filter_map(|names| names.as_ref()?.first());
    let known = Vec::from_iter(firsts.filter(|name| !is_number(name)).map(|name| folded(name)));
    let table = Table::new(text, |cells| {
        cells.len() > 1 && (label_column(cells).is_some() || cells.iter().any(|cell| known.contains(&folded(cell))))
    })?;
    let label = label_column(&table.header).filter(|_| expected.targets.is_none());
    let wanted = expected.targets.as_ref().and_then(|names| target_columns(&table.header, names));
    let target_columns = wanted.iter().flatten().flatten().copied().collect::<Vec<_>>();
    let mut targets = wanted.map(|columns| columns.map(|_| Values::default()));
    let mut recording = table.header.iter().position(|cell| cell.eq_ignore_ascii_case(RECORDING_NAME));
    let (mut values, mut labels, mut recordings) = (Values::default(), Labels::default(), Labels::default());
    let (mut columns, mut frame, mut width) = (Vec::new(), Vec::new(), table.header.len());
    let mut summary = None;
    let mut rows = table.rows();
    while let Some(row) = rows.next()? {
        if columns.is_empty() {
            if !table.header.is_empty() && is_units(row, label) {
                continue;
            }
            width = if width == 0 { row.width } else { width };
            columns = value_columns(&table.header, &target_columns, row, width, elements)?;
            if let Some(names) = names.filter(|_| column_names(&table.header, &columns).is_some()) {
                columns = named_columns(&table.header, names, "which the network's own data has")?;
            }
            // Targets that are not found have been taken for a part of the frame.
            if let Some(Err(fault)) = targets.take_if(|found| found.is_err() && columns.len() != elements) {
                return Err(fault);
            }
            recording.take_if(|column| columns.contains(column));
        }
        table.check_width(row, width)?;
        frame.clear();
        for &column in &columns {
            frame.push(table.number(row, column)? as f32);
        }
        values.extend(&frame, 0)?;
        targets = targets.map(|so_far| {
            let mut so_far = so_far?;
            target_columns.iter().try_for_each(|&column| so_far.extend(&[table.number(row, column)? as f32], 0))?;
            Ok(so_far)
        });
        if let Some(column) = recording {
            recordings.push(row.cell(column), || table.place(row, column))?;
        }
        if let Some(label) = label {
            labels.push(row.cell(label), || table.place(row, label))?;
            if is_one_of(&SUMMARY_NAMES, row.cell(label)) {
                summary = Some((summary.is_none(), row.line, quote(row.cell(label))));
            }
        }
    }
    if let Some((true, line, name)) = summary {
        refuse!("line {line}: the one row labelled {name} looks like a summary and not a frame; delete it");
    }
    if values.is_empty() {
        refuse!("there are no rows of numbers");
    }
    let frames = values.len() / columns.len();
    Ok(Contents {
        labels: label.map(|_| labels),
        targets: targets.map(|values| found(values.map(|values| (vec![frames, target_columns.len()], values)))),
        recordings: recording.map(|_| recordings),
        columns: column_names(&table.header, &columns),
        ..Contents::new(vec![frames, columns.len()], values)
    })
}

/// Whether the row gives the columns' units.
fn is_units(row: &Row, label: Option<usize>) -> bool {
    !row.cells().any(is_number) && !label.is_some_and(|label| row.cell(label).starts_with(char::is_alphanumeric))
}

/// One spelling of a column's name, whatever its case, spacing and encoding of accents.
fn folded(name: &str) -> String {
    name.nfkc().filter(|letter| !letter.is_whitespace() && *letter != '_').flat_map(char::to_lowercase).collect()
}

/// `None` where the columns have no names, or only the numbers that pandas gives them.
fn column_names(header: &[String], columns: &[usize]) -> Option<Vec<String>> {
    let names: Vec<String> = columns.iter().map(|&column| header.get(column).cloned()).collect::<Option<_>>()?;
    names.iter().enumerate().any(|(at, name)| !name.is_empty() && *name != at.to_string()).then_some(names)
}

/// The column of each name; `source` says where the names come from. Where several have one name, they count in the file's order.
fn named_columns(header: &[String], names: &[String], source: &str) -> Result<Vec<usize>, Fault> {
    let mut spellings: HashMap<String, Vec<usize>> = HashMap::new();
    header.iter().enumerate().for_each(|(column, name)| spellings.entry(folded(name)).or_default().push(column));
    let mut columns = Vec::new();
    for name in names {
        let alike = spellings.entry(folded(name)).or_default();
        if alike.is_empty() {
            refuse!("there is no column {}, {source}; columns are matched by name", quote(name));
        }
        // `T` and `t` may be two columns.
        columns.push(alike.remove(alike.iter().position(|&column| header[column] == *name).unwrap_or(0)));
    }
    if let Some(name) = names.iter().find(|name| spellings[&folded(name)].iter().any(|&left| header[left] == **name)) {
        refuse!("there is one column {} too many, so it is not clear which to take", quote(name));
    }
    Ok(columns)
}

/// The columns that hold the frame, in its order.
fn value_columns(
    header: &[String],
    targets: &[usize],
    first: &Row,
    width: usize,
    elements: usize,
) -> Result<Vec<usize>, Fault> {
    let name = |column: usize| header.get(column).map(String::as_str);
    let is_index = |column| name(column).is_some_and(|name| is_one_of(&INDEX_NAMES, name));
    let label = label_column(header);
    let mut columns: Vec<usize> = (0..width).filter(|&column| Some(column) != label && !is_index(column)).collect();
    let targets: HashSet<&usize> = targets.iter().collect();
    columns.retain(|column| !targets.contains(column));
    // Spare columns are notes, the recording, or the unnamed index that pandas and R write first.
    let is_recording = |column| name(column).is_some_and(|name| name.eq_ignore_ascii_case(RECORDING_NAME));
    let is_spare =
        |column| !is_number(first.cell(column)) || is_recording(column) || (column == 0 && name(0) == Some(""));
    if columns.iter().filter(|&&column| !is_spare(column)).count() == elements {
        columns.retain(|&column| !is_spare(column));
    }
    if !(1..=MAX_FRAME_ELEMENTS).contains(&columns.len()) {
        refuse!("line {}: a frame needs from 1 to {MAX_FRAME_ELEMENTS} columns of values", first.line);
    }
    // Names such as `pixel7` give the order, whatever the order of the columns.
    let numbered = |column| {
        let stem = name(column)?.trim_end_matches(|c: char| c.is_ascii_digit());
        Some((stem, name(column)?[stem.len()..].parse::<usize>().ok()?))
    };
    let stem = numbered(columns[0]).map(|(stem, _)| stem);
    if stem.is_some() && columns.iter().all(|&column| numbered(column).map(|(stem, _)| stem) == stem) {
        columns.sort_by_cached_key(|&column| numbered(column));
    }
    Ok(columns)
}
