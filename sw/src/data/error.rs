//! What can be wrong with data, and with the settings that describe it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// Each of these is caused by bad input.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {message}", path.display())]
    File { path: PathBuf, message: String },
    #[error("{section}.{invalid}")]
    Setting { section: &'static str, invalid: Invalid },
    #[error("cannot simulate {0}")]
    Simulation(String),
}

/// A setting that breaks a rule. `key` is its dotted path within its section of the spec.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {message}")]
pub struct Invalid {
    pub key: &'static str,
    pub message: String,
}

impl Invalid {
    pub(crate) fn within(self, section: &'static str) -> Error {
        Error::Setting { section, invalid: self }
    }
}

pub(crate) fn require(holds: bool, key: &'static str, message: impl ToString) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { key, message: message.to_string() }) }
}

pub(crate) fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Invalid> {
    require(range.contains(&value), key, format_args!("must be from {} to {}, not {value}", range.start(), range.end()))
}

/// What a reader found wrong, before the file's name is put in front of it.
#[derive(Debug)]
pub(crate) struct Fault(pub String);

impl Fault {
    pub fn at(self, path: &Path) -> Error {
        Error::File { path: path.to_owned(), message: self.0 }
    }

    pub fn within(self, place: impl Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

impl<E: std::error::Error> From<E> for Fault {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// Runs a reader, and names `path` in its error.
pub(crate) fn reading<T>(path: &Path, read: impl FnOnce() -> Result<T, Fault>) -> Result<T, Error> {
    read().map_err(|fault| fault.at(path))
}

/// Returns a formatted [`Fault`].
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::data::Fault(format!($($message)*)))
    };
}
pub(crate) use refuse;

/// A user's text for a message: in backticks, short, and with no control characters.
pub(crate) fn quote(text: &str) -> String {
    let shown: String = text.chars().take(40).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(40).is_some() { "..." } else { "" })
}
