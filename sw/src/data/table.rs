//! CSV and TSV files as people save them: any usual separator, with titles, empty rows and decimal commas.

use super::number::Decimal;
pub(crate) use super::number::is_number;
use super::{Error, Fault, limits, quote, reading, refuse};
use csv::StringRecord;
use std::path::Path;

/// On a tie, the earlier wins: a comma may also be a decimal mark.
const SEPARATORS: [u8; 5] = *b"\t;|, ";
/// The header and the first values lie within this many rows of the top.
const HEAD_ROWS: usize = 500;
const HEAD_BYTES: usize = 1 << 20;
const MAX_ROW_BYTES: usize = 4 << 20;

/// Runs `read` on a file's text: UTF-8, or UTF-16 with a byte-order mark.
pub(crate) fn with_text<T>(path: &Path, read: impl FnOnce(&str) -> Result<T, Fault>) -> Result<T, Error> {
    reading(path, || {
        let size = path.metadata()?.len();
        limits::admit(size, size)?;
        read(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)
    })
}

pub(crate) struct Table<'a> {
    text: &'a str,
    separator: u8,
    decimal: Decimal,
    /// The column names; empty if the file has none.
    pub header: Vec<String>,
    /// The line of the header, or of the last line before the values.
    header_line: usize,
}

/// A row with something in it, less any empty cells at its end.
#[derive(Default)]
pub(crate) struct Row {
    record: StringRecord,
    pub line: usize,
    pub width: usize,
}

pub(crate) struct Rows<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    separator: u8,
    /// The rows up to this line are passed over.
    after_line: usize,
    /// The offset at which `row` starts.
    start: usize,
    row: Row,
}

impl<'a> Table<'a> {
    /// The header is the first row that `is_header` knows, or else the last row of words above the numbers.
    pub fn new(text: &'a str, is_header: impl Fn(&[String]) -> bool) -> Result<Self, Fault> {
        if text.split(['\r', '\n']).any(|line| line.len() > MAX_ROW_BYTES) {
            refuse!("a row is longer than the limit of {} MiB", MAX_ROW_BYTES >> 20);
        }
        let mut best = None;
        for separator in SEPARATORS {
            let ((known, numbers), header_line, header) = layout(&head(text, separator)?, &is_header);
            // Split at its spaces, a title may look like a header.
            let score = (known && separator != b' ', numbers);
            if best.as_ref().is_none_or(|(best, _)| score > *best) {
                best = Some((score, Self { text, separator, decimal: Decimal::Point, header, header_line }));
            }
        }
        let (_, mut table) = best.expect("there are separators");
        table.decimal = table.decimal()?;
        Ok(table)
    }

    /// The rows below the header.
    pub fn rows(&self) -> Rows<'a> {
        Rows::new(self.text, self.separator, self.header_line)
    }

    pub fn number(&self, row: &Row, column: usize) -> Result<f64, Fault> {
        let cell = row.cell(column);
        let complaint = match self.decimal.parse(cell) {
            Some(number) if (number as f32).is_finite() => return Ok(number),
            Some(_) => format!("{} is not a finite number", quote(cell)),
            None if cell.is_empty() => "the cell is empty".into(),
            None if !is_number(cell) => format!("{} is not a number", quote(cell)),
            None if self.decimal == Decimal::Unknown => {
                format!(
                    "the mark in {} may be for decimals or thousands; use commas between cells and points for decimals",
                    quote(cell)
                )
            }
            None => format!("{} has another decimal mark than the numbers before it", quote(cell)),
        };
        refuse!("{}: {complaint}", self.place(row, column))
    }

    pub fn place(&self, row: &Row, column: usize) -> String {
        let name = self.header.get(column).filter(|name| !name.is_empty());
        let name = name.map(|name| format!(" ({})", quote(name))).unwrap_or_default();
        format!("line {}, column {}{name}", row.line, column + 1)
    }

    /// Refuses a row that has more cells than `width`, or too few to reach it.
    pub fn check_width(&self, row: &Row, width: usize) -> Result<(), Fault> {
        if row.width > width || row.record.len() < width {
            let model = if self.header.is_empty() { "the first row" } else { "the header" };
            refuse!("line {}: the row has {} cells, and {model} has {width}", row.line, row.width);
        }
        Ok(())
    }

    fn decimal(&self) -> Result<Decimal, Fault> {
        let may_group: &[char] = match self.separator {
            b',' => &['"'],
            b';' => &[',', '.'],
            _ => &[','],
        };
        if !self.text.contains(may_group) {
            return Ok(Decimal::Point);
        }
        // Whether each column has had a number with no mark, one with a point, and one with a comma.
        let (mut rows, mut seen) = (self.rows(), Vec::new());
        while let Some(row) = rows.next()? {
            if let Some(decimal) = row.cells().find_map(Decimal::shown_by) {
                return Ok(decimal);
            }
            seen.resize(seen.len().max(row.width), [false; 3]);
            for (seen, cell) in
                seen.iter_mut().zip(row.cells()).filter(|(_, cell)| !cell.contains(['e', 'E']) && is_number(cell))
            {
                seen[if cell.contains(',') { 2 } else { cell.contains('.').into() }] = true;
            }
        }
        // Every mark has three digits after it. Spreadsheets use semicolons where the comma marks decimals.
        let (has_commas, has_mix) = (seen.iter().any(|seen| seen[2]), seen.iter().any(|seen| seen[0] && seen[1]));
        Ok(match (self.separator == b';', has_commas, has_mix) {
            (true, true, _) => Decimal::Comma,
            (true, _, true) | (false, true, _) => Decimal::Unknown,
            _ => Decimal::Point,
        })
    }
}

/// The first rows, each with its line.
fn head(text: &str, separator: u8) -> Result<Vec<(usize, Vec<String>)>, Fault> {
    let (mut rows, mut head) = (Rows::new(text, separator, 0), Vec::new());
    while head.len() < HEAD_ROWS && (rows.start < HEAD_BYTES || head.len() < 3) {
        let Some(row) = rows.next()? else { break };
        head.push((row.line, row.cells().map(String::from).collect()));
    }
    Ok(head)
}

/// Whether the header is a known one and how many numbers fit under it, then the header's line and names.
fn layout(rows: &[(usize, Vec<String>)], is_header: impl Fn(&[String]) -> bool) -> ((bool, usize), usize, Vec<String>) {
    let numbers = |cells: &[String]| cells.iter().filter(|cell| is_number(cell)).count();
    let is_values = |cells: &[String]| 2 * numbers(cells) > cells.len();
    let width = rows.last().map_or(0, |(_, cells)| cells.len());
    let known = (0..rows.len()).find(|&at| {
        let below = rows.get(at + 1).map_or(0, |(_, cells)| cells.len());
        is_header(&rows[at].1) && 2 * rows[at].1.len() > below
    });
    let header = known.or_else(|| {
        let first = rows.iter().position(|(_, cells)| is_values(cells))?;
        // pandas numbers the columns that have no names.
        let counts_up = rows[first].1.iter().zip(0..).all(|(cell, column): (_, u32)| *cell == column.to_string());
        if counts_up && width > 2 && rows.len() > first + 1 { Some(first) } else { first.checked_sub(1) }
    });
    let (line, names) = header.map(|at| rows[at].clone()).unwrap_or_default();
    let fitting = |cells: &&Vec<String>| names.is_empty() || cells.len() == names.len();
    let score = rows.iter().filter(|(at, _)| *at > line).map(|(_, cells)| cells).filter(fitting).map(|c| numbers(c));
    let score = (known.is_some(), score.sum());
    let is_title = known.is_none() && names.len() != width;
    (score, line, if is_title { Vec::new() } else { names })
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.record.get(column).map_or("", |cell| cell.trim().trim_matches('"'))
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width).map(|column| self.cell(column))
    }
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, separator: u8, after_line: usize) -> Self {
        // `numpy.savetxt` starts its header with `# `.
        let text = text.strip_prefix("# ").unwrap_or(text).as_bytes();
        let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text);
        Self { text, reader, separator, after_line, start: 0, row: Row { line: 1, ..Row::default() } }
    }

    pub fn next(&mut self) -> Result<Option<&Row>, Fault> {
        loop {
            let offset = self.reader.position().byte() as usize;
            if !self.reader.read_record(&mut self.row.record)? {
                return Ok(None);
            }
            // The reader's own line count misses blank lines and lone carriage returns.
            let start = offset + self.text[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            let passed = &self.text[self.start..start];
            let count = |end: u8| passed.iter().filter(|&&byte| byte == end).count();
            self.row.line += count(b'\n').max(count(b'\r'));
            self.start = start;
            if self.separator == b' ' {
                self.row.record = self.row.record.iter().filter(|cell| !cell.is_empty()).collect();
            }
            let last = (0..self.row.record.len()).rfind(|&column| !self.row.cell(column).is_empty());
            if let Some(last) = last.filter(|_| self.row.line > self.after_line) {
                self.row.width = last + 1;
                return Ok(Some(&self.row));
            }
        }
    }
}
