//! How long stages tell a caller where they are. The library never prints.

pub trait Progress: Sync {
    /// A task starts, and the one before it has ended. `steps` is zero when unknown.
    fn start(&self, _task: &str, _steps: usize) {}

    /// The task has done `steps` in all.
    fn advance(&self, _steps: usize, _detail: &str) {}

    /// Something that the user should read.
    fn note(&self, _text: &str) {}
}

pub struct Silent;

impl Progress for Silent {}

/// `text` without the control characters by which a name from a user's file could steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), " ")
}
