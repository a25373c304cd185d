//! The names and units of a block's columns, from wherever an instrument puts them.

use super::layout::{Block, Cells};
use super::units::{CURRENT, Quantity, TIME, VOLTAGE};
use crate::data::table::is_number;
use unicode_normalization::UnicodeNormalization;

/// The names lie within this many rows above the readings.
const NAME_ROWS: usize = 8;
const TIME_WORDS: [&str; 9] = ["time", "t", "timestamp", "elapsed", "zeit", "temps", "tiempo", "时间", "時間"];
/// The words for a current, from the best match for a photocurrent to the worst.
const CURRENT_WORDS: [&[&str]; 3] = [
    &["photocurrent", "iph"],
    &["drain", "draini", "id", "ids", "isd"],
    &["current", "curr", "i", "reading", "strom", "courant", "corriente", "电流", "電流"],
];
/// The words for a current that is not the device's response.
const OTHER_CURRENTS: [&str; 11] =
    ["gate", "gatei", "ig", "igs", "leak", "leakage", "led", "laser", "range", "compliance", "limit"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Heading {
    pub name: String,
    /// A unit that the file gives apart from the name.
    unit: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Headings {
    pub columns: Vec<Heading>,
    /// For a file with no column of times: the first time and the step, in seconds.
    pub clock: Option<[f64; 2]>,
}

fn has_word(text: &str, words: &[&str]) -> bool {
    text.split(|c: char| !c.is_alphabetic()).any(|word| words.iter().any(|known| known.eq_ignore_ascii_case(word)))
}

fn is_unit(text: &str) -> bool {
    [TIME, CURRENT, VOLTAGE].iter().any(|quantity| quantity.unit(text).is_some())
}

impl Heading {
    fn unit_of(&self, quantity: &Quantity, is_named: bool) -> Option<(&str, f64)> {
        // A lone letter is more likely the name of a column than its unit.
        let alone = |text| quantity.unit(text).map(|size| (text, size));
        let name_alone = || alone(&self.name).filter(|_| self.name.len() > 1 || self.name == "s");
        alone(&self.unit).or_else(|| quantity.unit_in(&self.name, is_named)).or_else(name_alone)
    }

    pub fn time_unit(&self) -> Option<(&str, f64)> {
        self.unit_of(&TIME, self.names_time())
    }

    pub fn current_unit(&self) -> Option<(&str, f64)> {
        self.unit_of(&CURRENT, self.current_rank().is_some())
    }

    pub fn is_voltage(&self) -> bool {
        self.unit_of(&VOLTAGE, true).is_some()
    }

    pub fn names_time(&self) -> bool {
        has_word(&self.name, &TIME_WORDS) && self.current_unit().is_none()
    }

    /// How well the name fits a photocurrent, if it is that of a current; lower is better.
    pub fn current_rank(&self) -> Option<usize> {
        let rank = CURRENT_WORDS.iter().position(|words| has_word(&self.name, words));
        rank.filter(|_| !has_word(&self.name, &["voltage"]))
    }

    pub fn is_other_current(&self) -> bool {
        has_word(&self.name, &OTHER_CURRENTS) && self.current_rank().is_none_or(|rank| rank > 1)
    }
}

/// A row as names for the block's columns. A unit that the separator has cut off, as in `Time, s`, is joined on again.
fn as_names(row: &[String], block: &Block) -> Cells {
    let mut names = Cells::new();
    let cells = row.iter().map(|cell| cell.trim_start_matches(['#', '%']).trim()).enumerate();
    let cells: Vec<&str> = cells
        .filter(|(at, cell)| *at > 0 || block.separator != b' ' || !cell.is_empty())
        .map(|(_, cell)| cell)
        .collect();
    for (at, cell) in cells.iter().enumerate() {
        let is_spare = names.len() + cells.len() - at > block.width();
        match names.last_mut() {
            Some(name) if is_spare && !is_unit(name) && (is_unit(cell) || cell.starts_with(['(', '['])) => {
                *name += &if cell.starts_with(['(', '[']) { format!(" {cell}") } else { format!(" ({cell})") };
            }
            _ => names.push(cell.nfkc().collect()),
        }
    }
    names
}

impl Headings {
    /// `None` if nothing above the block heads its columns.
    pub fn of(block: &Block) -> Option<Self> {
        let numbers: Vec<usize> = (0..block.width()).filter(|&column| block.has_numbers(column)).collect();
        let near = &block.above[block.above.len().saturating_sub(NAME_ROWS)..];
        let near: Vec<Cells> = near.iter().map(|row| as_names(row, block)).collect();
        let headed = |row: &Cells| -> Vec<Heading> {
            let name = |column| row.get(column).cloned().unwrap_or_default();
            (0..block.width()).map(|column| Heading { name: name(column), unit: String::new() }).collect()
        };
        let is_units = |row: &Cells| {
            let cells = || numbers.iter().filter_map(|&column| row.get(column)).filter(|cell| !cell.is_empty());
            cells().any(|cell| is_unit(cell)) && 2 * cells().filter(|cell| is_unit(cell)).count() > cells().count()
        };
        let merit = |&at: &usize| {
            let columns = headed(&near[at]);
            let any = |is_it: fn(&Heading) -> bool| numbers.iter().any(|&column| is_it(&columns[column]));
            let has_time = any(|heading| heading.time_unit().is_some() || heading.names_time());
            let has_current = any(|heading| heading.current_unit().is_some() || heading.current_rank().is_some());
            // A setting, such as `Time,14:02`, and a title leave columns unnamed or give them values.
            let is_value = |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit());
            let is_full = near[at].len() > numbers.last().map_or(0, |&last| last).max(1) || near[at].len() == 2;
            let is_setting = near[at].iter().any(is_value) && at + 1 < near.len() && !is_units(&near[at + 1]);
            (is_full, !is_units(&near[at]), !is_setting, usize::from(has_time) + usize::from(has_current), at)
        };
        let at = (0..near.len()).max_by_key(merit).filter(|&at| near[at].len() > 1);
        let mut headings = Self { columns: headed(at.map_or(&Cells::new(), |at| &near[at])), clock: None };
        for row in &near[at.unwrap_or(near.len())..] {
            let is_names = Some(row) == at.map(|at| &near[at]);
            // One unit among comments may be a word, such as the `A` of a sample's name.
            if is_units(row) || (!is_names && Some(row) == at.and_then(|at| near.get(at + 1))) {
                let cells = headings.columns.iter_mut().zip(row).filter(|(_, cell)| is_unit(cell));
                cells
                    .filter(|(heading, _)| heading.unit.is_empty())
                    .for_each(|(heading, cell)| heading.unit = cell.clone());
            }
        }
        headings.keithley(block);
        headings.easyexpert(block);
        headings.labview(block);
        headings.oscilloscope(block);
        headings.columns.iter().any(|heading| *heading != Heading::default()).then_some(headings)
    }

    pub fn blank(block: &Block) -> Self {
        Self { columns: vec![Heading::default(); block.width()], clock: None }
    }

    /// A source meter's buffer has a `Unit` column after each value, and a `Relative Time` in seconds.
    fn keithley(&mut self, block: &Block) {
        for column in 1..self.columns.len() {
            let name = self.columns[column].name.to_lowercase();
            if name == "unit" || name == "units" {
                self.columns[column - 1].unit = block.column(column).next().unwrap_or_default().into();
            } else if name == "relative time" && self.columns.iter().any(|heading| heading.name == "Reading") {
                self.columns[column].unit = "s".into();
            }
        }
    }

    /// A B1500 lists its units in the preamble, in the order of a list of names or else of the columns.
    fn easyexpert(&mut self, block: &Block) {
        let list = |key: &str| {
            let row = block.above.iter().rfind(|row| row.get(1).is_some_and(|cell| cell.ends_with(key)))?;
            Some(row[2..].to_vec())
        };
        let Some(units) = list("List.Datum.Unit") else { return };
        let in_order = || self.columns.iter().skip(1).map(|heading| heading.name.clone()).collect();
        let names = list("List.Datum.Name").unwrap_or_else(in_order);
        for (name, unit) in names.iter().zip(&units).filter(|_| units.len() <= names.len()) {
            self.columns
                .iter_mut()
                .filter(|heading| heading.name == *name)
                .for_each(|heading| heading.unit = unit.clone());
        }
    }

    /// A LabVIEW measurement file gives units by channel, and may leave its `X_Value` column empty.
    fn labview(&mut self, block: &Block) {
        let row = |key: &str| block.above.iter().rfind(|row| row[0] == key && row.len() > 1);
        let (Some(names), Some(dimension)) = (row("X_Value"), row("X_Dimension")) else { return };
        for (column, (heading, name)) in self.columns.iter_mut().zip(names).enumerate() {
            let of_channel = row("Y_Unit_Label").and_then(|units| units.get(column)).cloned().unwrap_or_default();
            let unit = if name == "X_Value" && dimension[1] == "Time" { "s".into() } else { of_channel };
            *heading = Heading { name: name.clone(), unit };
        }
        if !block.has_numbers(0) {
            self.clock = row("X0").zip(row("Delta_X")).and_then(|(start, step)| clock(&start[1], &step[1]));
        }
    }

    /// Tektronix gives the units as settings, above the samples or beside them. Rigol numbers its samples.
    fn oscilloscope(&mut self, block: &Block) {
        let setting =
            |key: &str| block.above.iter().chain(&block.first_rows).rfind(|row| row[0] == key && row.len() > 1);
        let mut numbers = (0..block.width())
            .filter(|&column| block.has_numbers(column) && column != 1 || self.columns[column].name.starts_with("CH"));
        let (time, channels) = (numbers.next(), numbers.collect::<Vec<_>>());
        if let (Some(time), Some(across), Some(up)) = (time, setting("Horizontal Units"), setting("Vertical Units")) {
            self.columns[time].unit = across[1].clone();
            let units = up[1..].iter().take_while(|cell| !cell.is_empty() && !is_number(cell));
            channels.into_iter().zip(units).for_each(|(column, unit)| self.columns[column].unit = unit.clone());
        }
        if let [.., names, units] = &block.above[..]
            && let ([.., first, second], [.., start, step]) = (&names[..], &units[..])
            && (first == "Start" && second == "Increment")
        {
            for ((heading, name), unit) in self.columns.iter_mut().zip(names).zip(units) {
                *heading = Heading { name: name.clone(), unit: unit.clone() };
            }
            self.clock = clock(start, step);
        }
    }
}

fn clock(start: &str, step: &str) -> Option<[f64; 2]> {
    let number = |cell: &str| cell.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
    Some([number(start)?, number(step)?])
}
