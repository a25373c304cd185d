//! Numbers as spreadsheets write them in different countries.

use std::ops::RangeInclusive;

/// The wide forms of ASCII, which Chinese and Japanese keyboards type.
const FULL_WIDTH: RangeInclusive<char> = '\u{ff01}'..='\u{ff5e}';

/// The mark before the fraction. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Decimal {
    Point,
    Comma,
    /// No cell shows which it is, so `1,234` and `1.234` are refused.
    Unknown,
}

impl Decimal {
    /// The mark that this cell proves, if it reads one way only.
    pub fn shown_by(cell: &str) -> Option<Self> {
        if !cell.contains(['.', ',']) {
            return None;
        }
        match (Self::Point.parse(cell), Self::Comma.parse(cell)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    pub fn parse(self, cell: &str) -> Option<f64> {
        match self {
            _ if cell.contains(|letter| FULL_WIDTH.contains(&letter)) => self.parse(&narrow(cell)),
            // Thousands are not grouped before an exponent, so either mark is clear there.
            _ if cell.contains(['e', 'E']) => cell.parse().ok().or_else(|| spelled(&cell.replace('.', ","), ',', '.')),
            Self::Unknown if cell.contains(['.', ',']) => None,
            Self::Comma => spelled(cell, ',', '.'),
            _ => cell.parse().ok().or_else(|| spelled(cell, '.', ',')),
        }
    }
}

/// Whether the cell is a number under either mark. NaN is one, so that it is refused and not taken for a heading.
pub(crate) fn is_number(cell: &str) -> bool {
    Decimal::Point.parse(cell).or_else(|| Decimal::Comma.parse(cell)).is_some()
}

/// Other compatibility forms stay as they are, so that `10²` is not read as 102.
fn narrow(cell: &str) -> String {
    let plain =
        |letter| if FULL_WIDTH.contains(&letter) { char::from((u32::from(letter) - 0xfee0) as u8) } else { letter };
    cell.chars().map(plain).collect()
}

fn spelled(cell: &str, decimal: char, thousands: char) -> Option<f64> {
    let cell = cell.replace('\u{2212}', "-");
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((&cell, ""));
    let mut groups = whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\'']);
    let mut plain = groups.next()?.to_owned();
    let leading = plain.trim_start_matches(['-', '+']);
    let may_group = (1..=3).contains(&leading.len()) && !leading.starts_with('0');
    for group in groups {
        if !(may_group && group.len() == 3 && group.bytes().all(|digit| digit.is_ascii_digit())) {
            return None;
        }
        plain += group;
    }
    if !fraction.is_empty() {
        plain = format!("{plain}.{fraction}");
    }
    plain.parse().ok()
}

#[test]
fn full_width_digits_are_digits_and_raised_ones_are_not() {
    assert_eq!(["－１．５", "２ｅ３", "１０²"].map(|cell| Decimal::Point.parse(cell)), [Some(-1.5), Some(2e3), None]);
}
