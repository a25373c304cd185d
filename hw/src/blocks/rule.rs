//! How a block says that its parameters are wrong.

use std::fmt::{self, Display};

/// A rule that a parameter breaks, with its value, in one sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid(String);

impl Invalid {
    /// Says where the parameter is.
    pub fn within(self, place: impl Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Invalid {}

pub fn require(holds: bool, rule: impl Display) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(rule.to_string())) }
}

pub fn positive<const N: usize>(values: [(&str, usize); N]) -> Result<(), Invalid> {
    values
        .into_iter()
        .try_for_each(|(name, value)| require(value > 0, format_args!("{name} must be at least 1, not 0")))
}

pub fn at_most(name: &str, value: usize, most: usize) -> Result<(), Invalid> {
    require(value <= most, format_args!("{name} must be at most {most}, not {value}"))
}

pub fn equals(name: &str, value: usize, wanted: usize) -> Result<(), Invalid> {
    require(value == wanted, format_args!("{name} must be {wanted}, not {value}"))
}

pub fn divides((name, value): (&str, usize), (whole, total): (&str, usize)) -> Result<(), Invalid> {
    require(
        total.is_multiple_of(value),
        format_args!("{name} must divide {whole}, and {value} does not divide {total}"),
    )
}
