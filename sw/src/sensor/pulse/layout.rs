//! Where the tables of numbers lie in an instrument's export, among its preambles, headings and comments.

use super::units::{CURRENT, TIME};
use crate::data::Fault;
use crate::data::table::{Table, is_number};
use std::collections::VecDeque;

const SEPARATORS: [u8; 5] = *b"\t;|, ";
/// The separator is judged on this many rows, and this many are kept of a preamble.
const HEAD_ROWS: usize = 2000;
/// Fewer rows than this belong to a preamble, unless they hold nothing but numbers.
const LEAST_ROWS: usize = 8;

pub(super) type Cells = Vec<String>;

/// An unbroken run of rows of numbers.
pub(super) struct Block<'a> {
    /// The rows between this block and the one before.
    pub above: Vec<Cells>,
    pub first_rows: Vec<Cells>,
    pub separator: u8,
    text: &'a str,
    line: usize,
}

struct Row {
    cells: Cells,
    /// Offsets in the text.
    start: usize,
    end: usize,
}

/// The rows that have something in them, less any empty cells at their ends.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    // Line by line, so that a stray quote in a preamble cannot take in the readings as one cell.
    let mut start = 0;
    text.split_inclusive(['\r', '\n']).filter_map(move |line| {
        let (mut is_quoted, end) = (false, start + line.len());
        let parts = line.split(|c| {
            is_quoted ^= c == '"';
            c == char::from(separator) && !is_quoted
        });
        let cells = parts.map(|cell| cell.trim().trim_matches('"').trim().to_owned());
        let mut cells: Cells = cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let start = std::mem::replace(&mut start, end);
        (!cells.is_empty()).then_some(Row { cells, start, end })
    })
}

fn is_readings(cells: &[String]) -> bool {
    cells.iter().find(|cell| !cell.is_empty()).is_some_and(|cell| is_number(cell))
        || cells.iter().filter(|cell| is_number(cell)).nth(1).is_some()
}

/// The first separator that splits most of the rows of readings. A comma may also be a decimal mark.
fn separator(text: &str) -> u8 {
    let splits = |row: &Row| row.cells.len() > 1 && is_readings(&row.cells);
    let counts = SEPARATORS.map(|separator| rows(text, separator).take(HEAD_ROWS).filter(splits).count());
    let most = counts.into_iter().max().unwrap_or(0);
    SEPARATORS[counts.iter().position(|count| 2 * count > most).unwrap_or(0)]
}

/// A cell such as `2.5 nA` in the middle of the text, where the readings should be.
pub(super) fn cell_with_unit(text: &str) -> Option<String> {
    let has_unit = |cell: &String| {
        cell.contains(char::is_numeric) && [TIME, CURRENT].iter().any(|quantity| quantity.amount(cell).is_some())
    };
    let middle = text.lines().nth(text.lines().count() / 2)?;
    SEPARATORS.into_iter().find_map(|separator| rows(middle, separator).next()?.cells.into_iter().find(has_unit))
}

pub(super) fn blocks(text: &str) -> Vec<Block<'_>> {
    let (separator, mut blocks) = (separator(text), Vec::new());
    let (mut rows, mut above) = (rows(text, separator).peekable(), VecDeque::new());
    let (mut line, mut counted) = (1, 0);
    while rows.peek().is_some() {
        let mut readings = std::iter::from_fn(|| rows.next_if(|row| is_readings(&row.cells)));
        let mut first: Vec<Row> = readings.by_ref().take(2 * LEAST_ROWS).collect();
        let end = readings.last().map(|row| row.end).or(first.last().map(|row| row.end));
        // Headings may hold numbers too, but not in the first column of numbers.
        let column = first.last().and_then(|row| row.cells.iter().position(|cell| is_number(cell))).unwrap_or(0);
        let start = first.iter().position(|row| row.cells.get(column).is_some_and(|cell| is_number(cell)));
        let is_plain = |row: &Row| row.cells.len() > 1 && row.cells.iter().all(|cell| is_number(cell));
        let is_table = |&start: &usize| first.len() - start >= LEAST_ROWS || first[start..].iter().all(is_plain);
        let readings = first.split_off(start.filter(is_table).unwrap_or(first.len()));
        above.extend(first.into_iter().map(|row| row.cells));
        if let (Some(&Row { start, .. }), Some(end)) = (readings.first(), end) {
            let count = |end: char| text[counted..start].matches(end).count();
            (line, counted) = (line + count('\n').max(count('\r')), start);
            let first_rows = readings.into_iter().map(|row| row.cells).collect();
            blocks.push(Block {
                above: above.drain(..).collect(),
                first_rows,
                separator,
                text: &text[start..end],
                line,
            });
        }
        above.extend(rows.next().map(|row| row.cells));
        above.drain(..above.len().saturating_sub(HEAD_ROWS));
    }
    blocks
}

impl Block<'_> {
    pub fn width(&self) -> usize {
        self.first_rows.iter().map(Vec::len).max().unwrap_or(0)
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    /// The column's cells in the first rows.
    pub fn column(&self, column: usize) -> impl Iterator<Item = &str> {
        self.first_rows.iter().map(move |row| row.get(column).map_or("", String::as_str))
    }

    pub fn has_numbers(&self, column: usize) -> bool {
        self.column(column).skip(self.first_rows.len() / 2).any(is_number)
    }

    /// Runs `read` on the block as a table under one plain header, with its rows on their own lines.
    pub fn with_table<T>(&self, read: impl FnOnce(&Table) -> Result<T, Fault>) -> Result<T, Fault> {
        let names: Cells = (0..self.width().max(2)).map(|column| format!("c{column}")).collect();
        let header = names.join(&char::from(self.separator).to_string()) + "\n";
        let text = match self.line {
            1 => self.text.to_owned(),
            line => "\n".repeat(line - 2) + &header + self.text,
        };
        let mut table = Table::new(&text, |cells| cells == names)?;
        table.header.clear();
        read(&table)
    }
}
