//! Which columns hold the time and the current, and in which units.

use super::TraceFormat;
use super::headings::{Heading, Headings};
use super::layout::Block;
use super::units::{CURRENT, Quantity, TIME};
use crate::data::{Fault, quote, refuse};
use unicode_normalization::UnicodeNormalization;

/// A message lists this many columns at most.
const LISTED: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Column {
    pub index: usize,
    /// The size of its unit, in milliseconds or nanoamperes.
    pub size: f64,
    /// Such as "column 2 (`Id`) in A".
    pub description: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Time {
    Column(Column),
    /// The first time and the step, in seconds.
    Clock([f64; 2]),
}

struct Choice<'a> {
    headings: &'a [Heading],
    /// The columns that hold numbers.
    numbers: Vec<usize>,
    /// What the file does not say, and the option that would.
    missing: Vec<(String, String)>,
}

/// Refuses a file that leaves any of it open, with all the options to add.
pub(super) fn choose(block: &Block, headings: &Headings, format: &TraceFormat) -> Result<(Time, Column), Fault> {
    let numbers = (0..headings.columns.len()).filter(|&column| block.has_numbers(column)).collect();
    let mut choice = Choice { headings: &headings.columns, numbers, missing: Vec::new() };
    let clock = headings.clock.filter(|_| format.time_column.is_none());
    let given = |wanted: &Option<String>| wanted.as_deref().map(|wanted| choice.find(wanted)).transpose();
    let (given_time, given_current) = (given(&format.time_column)?, given(&format.column)?);
    let is_counter = |column| {
        block
            .column(column)
            .zip(block.column(column).skip(1))
            .all(|(a, b)| a.parse::<u64>().is_ok_and(|a| b.parse() == Ok(a.wrapping_add(1))))
    };
    let mut times = given_time.map_or_else(|| choice.times(given_current), |column| vec![column]);
    times.retain(|_| clock.is_none());
    let others = choice.numbers.iter().copied().filter(|&column| !times.contains(&column) && !is_counter(column));
    let (currents, is_sure) =
        given_current.map_or_else(|| choice.currents(others.collect()), |column| (vec![column], true));
    let Some(&current) = currents.first() else {
        refuse!(
            "a trace needs a column of time and one of current, as numbers; this has {}",
            choice.list(&choice.numbers)
        );
    };
    if !is_sure {
        let doubt = format!("which column is the photocurrent, of {}", choice.list(&currents));
        choice.missing.push((doubt, format!("--column {}", choice.selector(current))));
    }
    let time = match clock {
        Some(clock) => Time::Clock(clock),
        None => {
            let time = choice.time(&times, current)?;
            let unit = choice.headings[time].time_unit();
            Time::Column(choice.column(time, ("time", &TIME, "s"), format.time_unit.as_deref(), unit)?)
        }
    };
    let unit = choice.headings[current].current_unit();
    let current = choice.column(current, ("current", &CURRENT, "A"), format.current_unit.as_deref(), unit)?;
    if !choice.missing.is_empty() {
        let (doubts, options): (Vec<_>, Vec<_>) = choice.missing.into_iter().unzip();
        refuse!(
            "the file does not say {}; add, with the values that apply: {}",
            doubts.join(", or "),
            options.join(" ")
        );
    }
    Ok((time, current))
}

impl Choice<'_> {
    /// By its heading, with or without the unit, or else by its number from 1.
    fn find(&self, wanted: &str) -> Result<usize, Fault> {
        let wanted = &wanted.nfkc().collect::<String>();
        let named = |part: fn(&str) -> &str| -> Vec<usize> {
            let is_it = |&column: &usize| part(&self.headings[column].name).trim().eq_ignore_ascii_case(wanted.trim());
            self.numbers.iter().copied().filter(is_it).collect()
        };
        let mut found = named(|name| name);
        if found.is_empty() {
            found = named(|name| name.split(['(', '[', '/']).next().unwrap_or(name));
        }
        let numbered = wanted.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        match (&found[..], numbered.filter(|column| self.numbers.contains(column))) {
            (&[column], _) | ([], Some(column)) => Ok(column),
            ([], None) => refuse!("no column of numbers is {}; there are {}", quote(wanted), self.list(&self.numbers)),
            _ => refuse!("{} heads {}; give one's number", quote(wanted), self.list(&found)),
        }
    }

    /// The columns that may be the time: the first of two, if nothing says.
    fn times(&self, current: Option<usize>) -> Vec<usize> {
        let numbers = || self.numbers.iter().copied().filter(|&column| Some(column) != current);
        let merit = |column: usize| (self.headings[column].names_time(), self.headings[column].time_unit().is_some());
        let best = numbers().map(merit).max().filter(|&best| best != (false, false));
        let is_current = |&column: &usize| {
            self.headings[column].current_unit().is_some() || self.headings[column].current_rank().is_some()
        };
        match best {
            Some(best) => numbers().filter(|&column| merit(column) == best).collect(),
            None if self.numbers.len() == 2 => numbers().filter(|column| !is_current(column)).take(1).collect(),
            None => Vec::new(),
        }
    }

    /// The best of `columns` for the photocurrent, and whether it is clearly the best.
    fn currents(&self, mut columns: Vec<usize>) -> (Vec<usize>, bool) {
        let merit = |&column: &usize| {
            let heading = &self.headings[column];
            let (has_unit, rank) = (heading.current_unit().is_some(), heading.current_rank());
            let is_current = (has_unit || rank.is_some()) && !heading.is_other_current() && !heading.is_voltage();
            // A plain `Current` says no more than a unit does.
            is_current.then(|| (2 - rank.unwrap_or(2), has_unit))
        };
        let best = columns.iter().map(merit).max().flatten();
        columns.retain(|column| merit(column) == best);
        let is_sure = matches!(columns[..], [only] if !self.headings[only].is_other_current());
        (columns, is_sure)
    }

    /// Where each trace has its own column of times, that is the nearest to the left of the current.
    fn time(&mut self, times: &[usize], current: usize) -> Result<usize, Fault> {
        let others: Vec<usize> = self.numbers.iter().copied().filter(|&column| column != current).collect();
        let are_pairs = times.windows(2).all(|pair| pair[1] > pair[0] + 1);
        let candidates = if times.is_empty() { &others } else { times };
        match (candidates, times.iter().rfind(|&&time| time < current)) {
            ([], _) => refuse!("there is no column of times, as numbers"),
            (&[time], _) if time == current => refuse!("the time and the current cannot be the same column"),
            (&[time], _) if !times.is_empty() => Ok(time),
            (_, Some(&time)) if are_pairs => Ok(time),
            (&[first, ..], _) => {
                let doubt = format!("which column is the time, of {}", self.list(candidates));
                self.missing.push((doubt, format!("--time-column {}", self.selector(first))));
                Ok(first)
            }
        }
    }

    fn column(
        &mut self,
        index: usize,
        (name, quantity, usual): (&str, &Quantity, &str),
        given: Option<&str>,
        stated: Option<(&str, f64)>,
    ) -> Result<Column, Fault> {
        let (label, mut unit) = (self.label(index), stated);
        if let Some(given) = given {
            let Some(size) = quantity.amount(given).filter(|&size| size != 0.0 && (size > 0.0 || name != "time"))
            else {
                refuse!(
                    "--{name}-unit: {} is no unit of {name}, such as {usual}, m{usual} or 1e-6{usual}",
                    quote(given)
                );
            };
            unit = Some((given, size));
        } else if unit.is_none() && name == "current" && self.headings[index].is_voltage() {
            let doubt = format!("what current one unit of the voltage in {label} stands for");
            self.missing.push((doubt, "--current-unit 1e-6A".into()));
        } else if unit.is_none() {
            self.missing.push((format!("the unit of {name} in {label}"), format!("--{name}-unit {usual}")));
        }
        let (unit, size) = unit.unwrap_or_default();
        Ok(Column { index, size, description: format!("{label} in {}", quote(unit).trim_matches('`')) })
    }

    fn label(&self, column: usize) -> String {
        let name = &self.headings[column].name;
        format!("column {}{}", column + 1, if name.is_empty() { String::new() } else { format!(" ({})", quote(name)) })
    }

    fn list(&self, columns: &[usize]) -> String {
        let labels: Vec<String> = columns.iter().take(LISTED).map(|&column| self.label(column)).collect();
        labels.join(", ") + if columns.len() > LISTED { " and more" } else { "" }
    }

    /// A word that picks the column, and that needs no quotes in a shell: its name, or else its number.
    fn selector(&self, column: usize) -> String {
        let name = &self.headings[column].name;
        let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_word && self.find(name).is_ok_and(|found| found == column) {
            name.clone()
        } else {
            (column + 1).to_string()
        }
    }
}
